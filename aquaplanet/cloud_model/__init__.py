"""The 2-D anelastic cloud-resolving model, advanced for 16 host columns at a time."""
