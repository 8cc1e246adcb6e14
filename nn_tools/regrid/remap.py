"""Conservative remapping of arrays between Gaussian grids."""

from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from hybridcam.grids import GaussianGrid

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SMOOTHING_PASSES = 30  # each leaves at most 0.6 of the error in the coarse cells' means


@cache
def _overlaps(source: GaussianGrid, target: GaussianGrid) -> "csr_array":
    """ESMF's first-order conservative weights, as a (target cell, source cell) matrix.

    The cells are rectangles in the equal-area plane (longitude, sine of latitude), with the Gaussian weights as their
    heights. ESMF's great-circle cells have other areas, and would not keep the integrals that the model computes.
    """
    import esmpy
    from scipy.sparse import csr_array

    def field(grid: GaussianGrid, halo: int) -> "esmpy.Field":
        x = (np.arange(-halo, grid.nlon + halo + 1) - 0.5) / grid.nlon
        y = np.concatenate([[0], np.cumsum(grid.weights)])
        corners = esmpy.StaggerLoc.CORNER
        plane = esmpy.Grid(
            np.array([len(x) - 1, grid.nlat]),
            coord_sys=esmpy.CoordSys.CART,
            staggerloc=[esmpy.StaggerLoc.CENTER, corners],
        )
        plane.get_coords(0, corners)[...] = x[:, None]
        plane.get_coords(1, corners)[...] = y[None, :]
        return esmpy.Field(plane)

    halo = source.nlon // target.nlon + 1  # repeated source columns stand for the periodic boundary
    regrid = esmpy.Regrid(
        field(source, halo), field(target, 0), regrid_method=esmpy.RegridMethod.CONSERVE, factors=True
    )
    factors = regrid.get_weights_dict(deep_copy=True)
    regrid.destroy()
    row, column = np.divmod(factors["col_src"] - 1, source.nlon + 2 * halo)
    cells = (factors["row_dst"] - 1, row * source.nlon + (column - halo) % source.nlon)
    return csr_array((factors["weights"], cells), shape=(target.nlat * target.nlon, source.nlat * source.nlon))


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
        cells = values.reshape(-1, self.source.nlat * self.source.nlon)
        moved = (_overlaps(self.source, self.target) @ cells.T).T
        return moved.reshape(*values.shape[:-2], self.target.nlat, self.target.nlon)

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
