"""Spherical-harmonic transforms on the linear Gaussian grid, as matrix products.

A spectrum is (order m, degree n, real or imaginary, slot), zero for n < m. Its degrees go two past the triangular
truncation: the components of a vector need one more, and another makes their number even. The functions P(n, m) have
unit square integral over sin(latitude).

A harmonic is even or odd under a half turn of the globe, as m is, and under reflection in the equator, as n - m is.
So a field is folded into four quarters, one for each parity of m and n, which halves the cost of both products.
"""

import numpy as np

from aquaplanet.dynamics.slots import SLOTS, aligned_zeros, load, store
from aquaplanet.grid import Grid
from aquaplanet.simd.kernels import kernel
from aquaplanet.simd.lanes import WIDTH
from hybridcam.constants import EARTH_RADIUS

_BAND = 8  # pairs of orders in one batch of products, which skips the degrees below its first order


class Transform:
    """Each method writes into the arrays given last."""

    def __init__(self, grid: Grid) -> None:
        self.truncation = top = grid.nlat - 1
        self.order = m = np.arange(top + 1.0)[:, None]
        self.degree = n = np.arange(top + 3.0)
        self.resolved = (m <= n) & (n <= top)
        self.laplacian = -n * (n + 1) / EARTH_RADIUS**2
        # sin(latitude) P(n) = below(n) P(n-1) + above(n) P(n+1)
        self.below = np.sqrt(np.maximum(n**2 - m**2, 0) / np.abs(4 * n**2 - 1))
        self.above = np.sqrt(np.maximum((n + 1) ** 2 - m**2, 0) / (4 * (n + 1) ** 2 - 1))

        half = grid.nlat // 2
        angle = m * np.radians(grid.longitudes[: grid.nlon // 2])
        waves = np.stack([np.cos(angle), -np.sin(angle)], axis=1)

        def by_order_parity(matrix: np.ndarray) -> np.ndarray:
            return _single(np.stack([matrix[0::2], matrix[1::2]]).reshape(2, 1, grid.nlat, -1))

        self._to_fourier = by_order_parity(waves / grid.nlon)
        self._from_fourier = by_order_parity(waves * np.where(m > 0, 2, 1)[..., None])[:, :, None]
        self._folded = aligned_zeros(2, 2, SLOTS, half, grid.nlon // 2)
        self._fourier = aligned_zeros(2, 2, half, 2 * SLOTS, half)
        self._spare, self._other_spare, self._zero = self.spectrum(), self.spectrum(), self.spectrum()

        sines, weights = grid.sin_latitudes[:half], grid.weights[:half]
        legendre = self._legendre_functions(sines)
        scalar = _by_parity(legendre * self.resolved[..., None])
        vector = _by_parity(legendre / np.sqrt(1 - sines**2))
        self._scalar_in, self._scalar_out = _single(scalar * weights), _single(scalar)
        self._vector_in, self._vector_out = _single(vector * weights), _single(vector)

        # cos^2(latitude) dP(n)/dsin(latitude) = (n+1) below(n) P(n-1) - n above(n) P(n+1)
        def derivatives(factor: np.ndarray) -> np.ndarray:
            lower, upper = np.roll(factor, 1, axis=1), np.roll(factor, -1, axis=1)
            return _single(np.stack([m * factor, (n - 1) * self.below * lower, -(n + 2) * self.above * upper]))

        scale = self.resolved / EARTH_RADIUS
        self._to_curl = _single(np.stack([m * scale, (n + 1) * self.below * scale, -n * self.above * scale]))
        self._to_gradient = derivatives(scale)
        self._to_wind = derivatives(scale / np.where(n > 0, self.laplacian, np.inf))

    def spectrum(self) -> np.ndarray:
        return aligned_zeros(*self.resolved.shape, 2, SLOTS)

    def analyse(self, field: np.ndarray, spectrum: np.ndarray) -> None:
        self._analyse(field, self._scalar_in, spectrum)

    def synthesise(self, spectrum: np.ndarray, field: np.ndarray) -> None:
        self._synthesise(spectrum, self._scalar_out, field)

    def curl_and_divergence(self, u: np.ndarray, v: np.ndarray, curl: np.ndarray, divergence: np.ndarray) -> None:
        """Spectra from the eastward and northward components on the grid."""
        self._analyse(u, self._vector_in, self._spare)
        self._analyse(v, self._vector_in, self._other_spare)
        _differentiate(self._to_curl, self._spare, self._other_spare, curl, divergence)

    def wind(self, curl: np.ndarray, divergence: np.ndarray, u: np.ndarray, v: np.ndarray) -> None:
        """The inverse of `curl_and_divergence`."""
        self._vector(self._to_wind, curl, divergence, u, v)

    def gradient(self, spectrum: np.ndarray, eastward: np.ndarray, northward: np.ndarray) -> None:
        self._vector(self._to_gradient, self._zero, spectrum, eastward, northward)

    def _vector(
        self, factors: np.ndarray, rotational: np.ndarray, divergent: np.ndarray, u: np.ndarray, v: np.ndarray
    ) -> None:
        _differentiate(factors, rotational, divergent, self._spare, self._other_spare)
        self._synthesise(self._spare, self._vector_out, u)
        self._synthesise(self._other_spare, self._vector_out, v)

    def _analyse(self, field: np.ndarray, legendre: np.ndarray, spectrum: np.ndarray) -> None:
        _fold(field, self._folded)
        rows = self._folded.reshape(2, 2, -1, self._folded.shape[-1])
        np.matmul(self._to_fourier, rows.mT, out=self._fourier.reshape(2, 2, -1, rows.shape[2]))
        fourier, spectrum = self._fourier.mT, _by_parity(spectrum)
        for m in range(0, spectrum.shape[2], _BAND):
            band = np.s_[:, :, m : m + _BAND, m:]
            np.matmul(legendre[band], fourier[band[:3]], out=spectrum[band])

    def _synthesise(self, spectrum: np.ndarray, legendre: np.ndarray, field: np.ndarray) -> None:
        spectrum = _by_parity(spectrum)
        for m in range(0, spectrum.shape[2], _BAND):
            band = np.s_[:, :, m : m + _BAND, m:]
            np.matmul(spectrum[band].mT, legendre[band], out=self._fourier[band[:3]])
        # Slot by slot, because BLAS does not repack matrices this small.
        slots = self._fourier.reshape(2, 2, -1, *self._folded.shape[2:4]).transpose(0, 1, 3, 4, 2)
        np.matmul(slots, self._from_fourier, out=self._folded)
        _unfold(self._folded, field)

    def _legendre_functions(self, sine: np.ndarray) -> np.ndarray:
        """(m, n, latitude), by the recurrence in n from the sectoral functions."""
        values = np.zeros((*self.below.shape, len(sine)))
        values[0, 0] = np.sqrt(0.5)
        for n in range(1, self.truncation + 2):
            previous = sine * values[:n, n - 1] - self.below[:n, n - 1, None] * values[:n, n - 2]
            values[:n, n] = previous / self.below[:n, n, None]
            if n <= self.truncation:
                values[n, n] = np.sqrt((1 + 0.5 / n) * (1 - sine**2)) * values[n - 1, n - 1]
        return np.where(np.abs(values) < 1e-12, 0, values)  # subnormal products are slow


def _single(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, dtype=np.float32)


def _by_parity(array: np.ndarray) -> np.ndarray:
    """View (m, n, ...) as (parity of m, parity of n, m // 2, n // 2, all the rest)."""
    return array.reshape(array.shape[0] // 2, 2, array.shape[1] // 2, 2, -1).transpose(1, 3, 0, 2, 4)


@kernel
def _fold(field: np.ndarray, folded: np.ndarray) -> None:
    rows, columns = folded.shape[3:]
    for k in range(SLOTS):
        for j in range(rows):
            for i in range(columns):
                mirror, opposite = 2 * rows - 1 - j, np.uint64(i + columns)  # unsigned, or the loop is not vectorised
                a, b, c, d = field[k, j, i], field[k, j, opposite], field[k, mirror, i], field[k, mirror, opposite]
                folded[0, 0, k, j, i] = (a + b) + (c + d)
                folded[0, 1, k, j, i] = (a + b) - (c + d)
                folded[1, 0, k, j, i] = (a - b) - (c - d)
                folded[1, 1, k, j, i] = (a - b) + (c - d)


@kernel
def _unfold(folded: np.ndarray, field: np.ndarray) -> None:
    rows, columns = folded.shape[3:]
    for k in range(SLOTS):
        for j in range(rows):
            for i in range(columns):
                mirror, opposite = 2 * rows - 1 - j, np.uint64(i + columns)
                even, odd = folded[0, 0, k, j, i], folded[1, 1, k, j, i]  # in m, and symmetric about the equator
                even_skew, odd_skew = folded[0, 1, k, j, i], folded[1, 0, k, j, i]
                field[k, j, i] = (even + even_skew) + (odd + odd_skew)
                field[k, j, opposite] = (even + even_skew) - (odd + odd_skew)
                field[k, mirror, i] = (even - even_skew) + (odd - odd_skew)
                field[k, mirror, opposite] = (even - even_skew) - (odd - odd_skew)


@kernel
def _differentiate(factors: np.ndarray, a: np.ndarray, b: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    """first = Z b + M a and second = Z a - M b, for a zonal derivative Z and a meridional one M.

    Z x = i of_same x(n) and M x = of_lower x(n-1) + of_upper x(n+1).
    """
    of_same, of_lower, of_upper = factors
    orders, degrees = of_same.shape
    for m in range(orders):
        for n in range(m, degrees - 1):
            lower, upper = max(n - 1, m), n + 1
            below, above = of_lower[m, n], of_upper[m, n]
            for part in range(2):
                zonal = of_same[m, n] if part else -of_same[m, n]
                for k in range(0, SLOTS, WIDTH):
                    along_a = below * load(a, (m, lower, part, k)) + above * load(a, (m, upper, part, k))
                    along_b = below * load(b, (m, lower, part, k)) + above * load(b, (m, upper, part, k))
                    store(first, (m, n, part, k), zonal * load(b, (m, n, 1 - part, k)) + along_a)
                    store(second, (m, n, part, k), zonal * load(a, (m, n, 1 - part, k)) - along_b)
