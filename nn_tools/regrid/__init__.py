"""Moving files between Gaussian grids."""

from nn_tools.regrid.files import file_grid, regrid_file

__all__ = ["file_grid", "regrid_file"]
