"""Moving files between Gaussian grids."""

from nn_tools.regrid.files import file_grid, regrid_file
from nn_tools.regrid.saturation import cap_supersaturation

__all__ = ["cap_supersaturation", "file_grid", "regrid_file"]
