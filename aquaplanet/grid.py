"""The Gaussian grid and CAM's 30 hybrid levels. Levels run from the top down, latitudes from south to north."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aquaplanet.constants import REFERENCE_PRESSURE
from cam_mods.errors import Refusal

# Pressure at an interface is HYAI * REFERENCE_PRESSURE + HYBI * surface pressure.
# fmt: off
HYAI = np.array([
    0.0022552, 0.0050317, 0.0101579, 0.0185553, 0.0306691, 0.0458675, 0.0633235, 0.0807014, 0.0949410, 0.1116932,
    0.1314013, 0.1545868, 0.1818634, 0.1745980, 0.1660507, 0.1559952, 0.1441654, 0.1302483, 0.1138756, 0.0946139,
    0.0753445, 0.0576589, 0.0427346, 0.0316427, 0.0252212, 0.0191967, 0.0136180, 0.0085311, 0.0039788, 0.0, 0.0,
])
HYBI = np.array([
    0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
    0.0, 0.0, 0.0, 0.0393548, 0.0856538, 0.1401221, 0.2042012, 0.2795869, 0.3682744, 0.4726106,
    0.5769885, 0.6727870, 0.7536284, 0.8137110, 0.8484946, 0.8811279, 0.9113464, 0.9389012, 0.9635598, 0.9851122, 1.0,
])
# fmt: on
HYAM = 0.5 * (HYAI[1:] + HYAI[:-1])
HYBM = 0.5 * (HYBI[1:] + HYBI[:-1])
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
