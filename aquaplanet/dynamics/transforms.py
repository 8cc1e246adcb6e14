"""Spherical-harmonic transforms on the linear Gaussian grid, as matrix products.

A spectrum is (order m, degree n, real or imaginary, slot), zero for n < m. It has one degree more than the triangular
truncation, which the components of a vector need. The functions P(n, m) have unit square integral over sin(latitude).
"""

import numpy as np

from aquaplanet.constants import EARTH_RADIUS
from aquaplanet.dynamics.layout import SLOTS, aligned_zeros, load, store
from aquaplanet.grid import Grid
from aquaplanet.kernels import kernel
from aquaplanet.lanes import WIDTH

_BAND = 8  # orders in one batch of products, which skips the degrees below its first order


class Transform:
    """Each method writes into the arrays given last."""

    def __init__(self, grid: Grid) -> None:
        self.truncation = top = grid.nlat - 1
        self.order = m = np.arange(top + 1.0)[:, None]
        self.degree = n = np.arange(top + 2.0)
        self.resolved = (m <= n) & (n <= top)
        self.laplacian = -n * (n + 1) / EARTH_RADIUS**2
        # sin(latitude) P(n) = below(n) P(n-1) + above(n) P(n+1)
        self.below = np.sqrt(np.maximum(n**2 - m**2, 0) / np.abs(4 * n**2 - 1))
        self.above = np.sqrt(np.maximum((n + 1) ** 2 - m**2, 0) / (4 * (n + 1) ** 2 - 1))

        angle = m * np.radians(grid.longitudes)
        waves = np.stack([np.cos(angle), -np.sin(angle)], axis=1)
        self._to_fourier = _single(waves.reshape(-1, grid.nlon) / grid.nlon)
        self._from_fourier = _single((waves * np.where(m > 0, 2, 1)[..., None]).reshape(-1, grid.nlon))
        self._fourier = aligned_zeros(top + 1, 2 * SLOTS, grid.nlat)
        self._spare, self._other_spare, self._zero = self.spectrum(), self.spectrum(), self.spectrum()

        legendre = self._legendre_functions(grid.sin_latitudes)
        scalar = legendre * self.resolved[..., None]
        vector = legendre / np.sqrt(1 - grid.sin_latitudes**2)
        self._scalar_in, self._scalar_out = _single(scalar * grid.weights), _single(scalar)
        self._vector_in, self._vector_out = _single(vector * grid.weights), _single(vector)

        # cos^2(latitude) dP(n)/dsin(latitude) = (n+1) below(n) P(n-1) - n above(n) P(n+1)
        def derivatives(factor: np.ndarray) -> np.ndarray:
            lower, upper = np.roll(factor, 1, axis=1), np.roll(factor, -1, axis=1)
            return _single(np.stack([m * factor, (n - 1) * self.below * lower, -(n + 2) * self.above * upper]))

        scale = self.resolved / EARTH_RADIUS
        self._to_curl = _single(np.stack([m * scale, (n + 1) * self.below * scale, -n * self.above * scale]))
        self._to_gradient = derivatives(scale)
        self._to_wind = derivatives(scale / np.where(n > 0, self.laplacian, np.inf))

    def spectrum(self) -> np.ndarray:
        return aligned_zeros(self.truncation + 1, self.truncation + 2, 2, SLOTS)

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
        waves, nlon = self._to_fourier.shape
        np.matmul(self._to_fourier, field.reshape(-1, nlon).T, out=self._fourier.reshape(waves, -1))
        fourier, spectrum = self._fourier.mT, spectrum.reshape(*spectrum.shape[:2], -1)
        for m in range(0, len(spectrum), _BAND):
            band = slice(m, m + _BAND)
            np.matmul(legendre[band, m:], fourier[band], out=spectrum[band, m:])

    def _synthesise(self, spectrum: np.ndarray, legendre: np.ndarray, field: np.ndarray) -> None:
        waves, nlon = self._from_fourier.shape
        spectrum = spectrum.reshape(*spectrum.shape[:2], -1).mT
        for m in range(0, len(spectrum), _BAND):
            band = slice(m, m + _BAND)
            np.matmul(spectrum[band, :, m:], legendre[band, m:], out=self._fourier[band])
        np.matmul(self._fourier.reshape(waves, -1).T, self._from_fourier, out=field.reshape(-1, nlon))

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


@kernel
def _differentiate(factors: np.ndarray, a: np.ndarray, b: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    """first = Z b + M a and second = Z a - M b, for a zonal derivative Z and a meridional one M.

    Z x = i factors[0] x(n) and M x = factors[1] x(n-1) + factors[2] x(n+1).
    """
    orders, degrees = factors.shape[1:]
    for m in range(orders):
        for n in range(m, degrees):
            lower, upper = max(n - 1, m), min(n + 1, degrees - 1)
            below, above = factors[1, m, n], factors[2, m, n]
            for part in range(2):
                zonal = factors[0, m, n] if part else -factors[0, m, n]
                for k in range(0, SLOTS, WIDTH):
                    along_a = below * load(a, (m, lower, part, k)) + above * load(a, (m, upper, part, k))
                    along_b = below * load(b, (m, lower, part, k)) + above * load(b, (m, upper, part, k))
                    store(first, (m, n, part, k), zonal * load(b, (m, n, 1 - part, k)) + along_a)
                    store(second, (m, n, part, k), zonal * load(a, (m, n, 1 - part, k)) - along_b)
