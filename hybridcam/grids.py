"""The Gaussian grid."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from hybridcam.errors import Refusal

MIN_LATITUDES, MAX_LATITUDES = 8, 256
_TOLERANCE = 0.01  # degrees


def require_host_grid(nlat: int, nlon: int) -> None:
    """Refuse a grid on which the builtin host does not run."""
    if nlon != 2 * nlat or nlat % 2 or not MIN_LATITUDES <= nlat <= MAX_LATITUDES:
        raise Refusal(
            f"the grid {nlat}x{nlon} is not supported: it needs an even number of latitudes from "
            f"{MIN_LATITUDES} to {MAX_LATITUDES} and twice as many longitudes, such as 16x32 or 64x128"
        )


@cache
def _quadrature(nlat: int) -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(nlat)


@dataclass(frozen=True)
class GaussianGrid:
    """Gaussian latitudes from south to north, and evenly spaced longitudes from 0."""

    nlat: int
    nlon: int

    @classmethod
    def from_coordinates(cls, latitudes: np.ndarray, longitudes: np.ndarray, source: object) -> Self:
        """The grid with these coordinates in degrees; `source` names them in a refusal."""
        grid = cls(len(latitudes), len(longitudes))
        if not grid.has_latitudes(latitudes):
            raise Refusal(f"{source}: the latitudes are not those of a global Gaussian grid, from south to north")
        if not np.allclose(longitudes, grid.longitudes, rtol=0, atol=_TOLERANCE):
            raise Refusal(f"{source}: the longitudes are not evenly spaced around the globe, starting at 0")
        return grid

    def __str__(self) -> str:
        return f"{self.nlat}x{self.nlon}"

    def has_latitudes(self, degrees: np.ndarray) -> bool:
        return np.allclose(degrees, self.latitudes, rtol=0, atol=_TOLERANCE)

    @property
    def ncol(self) -> int:
        return self.nlat * self.nlon

    @property
    def sin_latitudes(self) -> np.ndarray:
        return _quadrature(self.nlat)[0]

    @property
    def weights(self) -> np.ndarray:
        """Gaussian weights, which sum to 2 (CAM's gw)."""
        return _quadrature(self.nlat)[1]

    @property
    def latitudes(self) -> np.ndarray:
        """Degrees north."""
        return np.degrees(np.arcsin(self.sin_latitudes))

    @property
    def longitudes(self) -> np.ndarray:
        """Degrees east."""
        return np.arange(self.nlon) * (360 / self.nlon)

    def global_mean(self, field: np.ndarray) -> np.ndarray:
        """Area-weighted mean over the last two axes (latitude, longitude), in float64."""
        return field.mean(axis=-1, dtype=np.float64) @ (0.5 * self.weights)
