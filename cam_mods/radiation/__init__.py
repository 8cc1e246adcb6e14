"""The radiation scheme of the core: its coefficients, its gases and its binding."""
