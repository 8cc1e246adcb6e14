"""How kernels are compiled, and the value type that advances a block of columns at once."""
