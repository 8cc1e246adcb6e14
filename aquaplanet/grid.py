"""The Gaussian grid and CAM's 30 hybrid levels. Levels run from the top down, latitudes from south to north."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cam_mods.constants import REFERENCE_PRESSURE
from cam_mods.errors import Refusal
from cam_mods.levels import CAM_LEVELS

# Pressure at an interface is HYAI * REFERENCE_PRESSURE + HYBI * surface pressure.
HYAI, HYBI = np.array(CAM_LEVELS.hyai), np.array(CAM_LEVELS.hybi)
HYAM, HYBM = np.array(CAM_LEVELS.hyam), np.array(CAM_LEVELS.hybm)
LEVELS = len(HYAM)

MIN_LATITUDES = 8
MAX_LATITUDES = 256


@dataclass(frozen=True)
class Grid:
    """A Gaussian grid with twice as many longitudes as latitudes; the first longitude is 0."""

    nlat: int
    nlon: int

    nlev = LEVELS
    hyai = HYAI
    hybi = HYBI
    hyam = HYAM
    hybm = HYBM

    def __post_init__(self) -> None:
        if self.nlon != 2 * self.nlat or self.nlat % 2 or not MIN_LATITUDES <= self.nlat <= MAX_LATITUDES:
            raise Refusal(
                f"the grid {self.nlat}x{self.nlon} is not supported: it needs an even number of latitudes from "
                f"{MIN_LATITUDES} to {MAX_LATITUDES} and twice as many longitudes, such as 16x32 or 64x128"
            )

    @property
    def ncol(self) -> int:
        return self.nlat * self.nlon

    @property
    def shape(self) -> tuple[int, int, int]:
        """Shape of a three-dimensional field."""
        return self.nlev, self.nlat, self.nlon

    @cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        return np.polynomial.legendre.leggauss(self.nlat)

    @property
    def sin_latitudes(self) -> np.ndarray:
        return self._quadrature[0]

    @property
    def weights(self) -> np.ndarray:
        """Gaussian weights, which sum to 2 (CAM's gw)."""
        return self._quadrature[1]

    @property
    def latitudes(self) -> np.ndarray:
        """Degrees north."""
        return np.degrees(np.arcsin(self.sin_latitudes))

    @property
    def longitudes(self) -> np.ndarray:
        """Degrees east."""
        return np.arange(self.nlon) * (360.0 / self.nlon)

    def global_mean(self, field: np.ndarray) -> np.ndarray:
        """Area-weighted mean over the last two axes (latitude, longitude), in float64."""
        return field.mean(axis=-1, dtype=np.float64) @ (0.5 * self.weights)

    def interface_pressure(self, surface_pressure: np.ndarray) -> np.ndarray:
        """Pa, with a new first axis of 31 interfaces."""
        return _hybrid(HYAI, HYBI, surface_pressure)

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
