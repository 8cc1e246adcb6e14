"""Batch systems: the scripts that queue cases and experiments."""
