"""The host's grid: Gaussian, with CAM's 30 hybrid levels from the top down."""

from dataclasses import dataclass

import numpy as np

from hybridcam.constants import REFERENCE_PRESSURE
from hybridcam.grids import GaussianGrid, require_host_grid
from hybridcam.levels import CAM_LEVELS

# Pressure at an interface is HYAI * REFERENCE_PRESSURE + HYBI * surface pressure.
HYAI, HYBI = np.array(CAM_LEVELS.hyai), np.array(CAM_LEVELS.hybi)
HYAM, HYBM = np.array(CAM_LEVELS.hyam), np.array(CAM_LEVELS.hybm)
LEVELS = len(HYAM)


@dataclass(frozen=True)
class Grid(GaussianGrid):
    """A Gaussian grid with twice as many longitudes as latitudes; the first longitude is 0."""

    nlev = LEVELS
    hyai = HYAI
    hybi = HYBI
    hyam = HYAM
    hybm = HYBM

    def __post_init__(self) -> None:
        require_host_grid(self.nlat, self.nlon)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Shape of a three-dimensional field."""
        return self.nlev, self.nlat, self.nlon

    def interface_pressure(self, surface_pressure: np.ndarray) -> np.ndarray:
        """Pa, with a new first axis of 31 interfaces."""
        return _hybrid(HYAI, HYBI, surface_pressure)

    def place(self, column: int) -> tuple[float, float]:
        """Its latitude and longitude, as messages give them."""
        row, east = divmod(column, self.nlon)
        return round(float(self.latitudes[row]), 2), round(float(self.longitudes[east]), 2)

    def midpoint_pressure(self, surface_pressure: np.ndarray) -> np.ndarray:
        """Pa, with a new first axis of 30 levels."""
        return _hybrid(HYAM, HYBM, surface_pressure)

    def layer_thickness(self, surface_pressure: np.ndarray) -> np.ndarray:
        """Pa, with a new first axis of 30 levels."""
        return _hybrid(np.diff(HYAI), np.diff(HYBI), surface_pressure)


def _hybrid(a: np.ndarray, b: np.ndarray, surface_pressure: np.ndarray) -> np.ndarray:
    """a * p0 + b * ps, in the precision of ps."""
    shape = (-1,) + (1,) * surface_pressure.ndim
    pressure = b.astype(surface_pressure.dtype).reshape(shape) * surface_pressure
    pressure += (a * REFERENCE_PRESSURE).astype(surface_pressure.dtype).reshape(shape)
    return pressure
