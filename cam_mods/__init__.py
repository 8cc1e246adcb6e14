"""The Fortran coupler, the CAM source modifications that call it, and its Python binding."""
