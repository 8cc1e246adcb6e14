"""Conservative remapping of arrays between Gaussian grids."""

from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from hybridcam.grids import GaussianGrid

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SMOOTHING_PASSES = 30  # each leaves at most 0.6 of the error in the coarse cells' means


def _overlaps(source: np.ndarray, target: np.ndarray, period: float = 0) -> "csr_array":
    """The share of each target cell that each source cell covers, from their edges along one axis."""
    from scipy.sparse import csr_array

    shifts = (-period, 0, period) if period else (0,)
    lengths = sum(
        np.maximum(np.minimum(target[1:, None], source[1:] + by) - np.maximum(target[:-1, None], source[:-1] + by), 0)
        for by in shifts
    )
    shares = np.where(lengths > 1e-12, lengths, 0)  # cells that only touch must not pass on a missing value
    return csr_array(shares / shares.sum(axis=1, keepdims=True))


@cache
def _weights(source: GaussianGrid, target: GaussianGrid) -> tuple["csr_array", "csr_array"]:
    """First-order conservative weights (target, source) along latitude and along longitude.

    The cells are rectangles in the equal-area plane (longitude, sine of latitude), with the Gaussian weights as their
    heights. So an overlap is the product of those along each axis, and the model's own integrals are kept exactly.
    """
    sines = [np.cumsum([0, *grid.weights]) for grid in (source, target)]
    turns = [(np.arange(grid.nlon + 1) - 0.5) / grid.nlon for grid in (source, target)]
    return _overlaps(sines[0], sines[1]), _overlaps(turns[0], turns[1], period=1)


def _along(axis: int, weights: "csr_array", values: np.ndarray) -> np.ndarray:
    first = np.moveaxis(values, axis, 0)
    return np.moveaxis((weights @ first.reshape(len(first), -1)).reshape(-1, *first.shape[1:]), 0, axis)


class Remap:
    """Moves arrays shaped (..., lat, lon) between two grids. Gaussian-weighted global means are kept."""

    def __init__(self, source: GaussianGrid, target: GaussianGrid) -> None:
        self.source, self.target = source, target

    @property
    def refines(self) -> bool:
        return (
            self.source != self.target and self.target.nlat >= self.source.nlat and self.target.nlon >= self.source.nlon
        )

    def average(self, values: np.ndarray) -> np.ndarray:
        """The area mean of the source cells under each target cell. It makes no new extremes."""
        if self.source == self.target:
            return values
        meridional, zonal = _weights(self.source, self.target)
        return _along(-1, zonal, _along(-2, meridional, values))

    def smooth(self, values: np.ndarray, *, wind: bool = False) -> np.ndarray:
        """Refine without steps at the edges of the coarse cells, keeping the mean of each of those cells.

        What interpolation misses of the cell means is interpolated in turn (Rymes and Myers' mean-preserving
        iteration); `average` adds the last remainder. `wind` marks a vector component, which changes sign at a pole.
        """
        back = Remap(self.target, self.source)
        fine = self._interpolate(values, wind)
        for _ in range(SMOOTHING_PASSES):
            fine += self._interpolate(values - back.average(fine), wind)
        return fine + self.average(values - back.average(fine))

    def smooth_positive(self, values: np.ndarray) -> np.ndarray:
        """`smooth` for an amount of water: no cell falls below half of what the driest coarse cell nearby holds."""
        return self.rescale(np.maximum(self.smooth(values), -0.5 * self.largest_nearby(-values)), values)

    def largest_nearby(self, values: np.ndarray) -> np.ndarray:
        """On the target grid, the largest value of a source cell and its eight neighbours."""
        from scipy.ndimage import maximum_filter

        return self.average(maximum_filter(values, size=3, mode=["nearest", "wrap"], axes=(-2, -1)))

    def rescale(self, moved: np.ndarray, original: np.ndarray) -> np.ndarray:
        """Multiply each layer of `moved` by the factor that gives it the global mean of `original`."""
        wanted = original.mean(axis=-1) @ self.source.weights
        held = moved.mean(axis=-1) @ self.target.weights
        return moved * np.divide(wanted, held, out=np.zeros_like(held), where=held > 0)[..., None, None]

    def _interpolate(self, values: np.ndarray, wind: bool) -> np.ndarray:
        """Fourier series in longitude, and a cubic spline along the great circle through both poles."""
        waves = np.fft.rfft(values, norm="forward")
        if self.source.nlon % 2 == 0 and self.target.nlon > self.source.nlon:
            waves[..., -1] /= 2  # the shortest wave gains a mirror image
        fine = np.empty((*values.shape[:-2], self.target.nlat, waves.shape[-1]), complex)
        for parity in (0, 1):  # beyond the pole, zonal wave m continues with the sign (-1)^m
            fine[..., parity::2] = self._meridional[parity ^ wind] @ waves[..., parity::2]
        return np.fft.irfft(fine, self.target.nlon, norm="forward")

    @cached_property
    def _meridional(self) -> list[np.ndarray]:
        """Spline matrices (target latitude, source latitude) for profiles that are even and odd about the poles."""
        from scipy.interpolate import CubicSpline

        latitude, unit = self.source.latitudes, np.eye(self.source.nlat)
        circle = np.concatenate([latitude, 180 - latitude[::-1], latitude[:1] + 360])
        return [
            CubicSpline(circle, np.vstack([unit, sign * unit[::-1], unit[:1]]), bc_type="periodic")(
                self.target.latitudes
            )
            for sign in (1, -1)
        ]
