"""Semi-Lagrangian advection: find where the air at each grid point came from, and fetch its properties from there.

A trajectory is an arc of a great circle. It obeys the stable extrapolation (SETTLS)

    arrival - departure = dt/2 (V(t) at the arrival + (2 V(t) - V(t - dt)) at the departure),

with V = (u, v, d eta/dt). A first guess from the wind at the arrival alone is corrected once.
"""

import numpy as np

from aquaplanet.dynamics.interpolation import Interpolator
from aquaplanet.dynamics.slots import SLOTS, SURFACE, aligned_zeros, block_start, blocks, load, store
from aquaplanet.grid import Grid
from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.simd.lanes import Lanes, clip, maximum, minimum, sqrt, where
from hybridcam.constants import EARTH_RADIUS

MAX_SPEED = 400.0  # m/s; a faster wind component moves air at this speed

# arctan(t) / t as a polynomial in t^2, good to 1e-7 for t up to 1
_ARCTAN = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.arctan(np.sqrt(s)) / np.sqrt(s), 7, domain=(0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


class Advection:
    def __init__(self, grid: Grid, dt: float) -> None:
        self._dt = dt
        self._max_distance = min(MAX_SPEED * dt / EARTH_RADIUS, 0.5)
        self._interpolator = Interpolator(grid, self._max_distance)
        self._sines = grid.sin_latitudes.astype(np.float32)
        self._cosines = np.sqrt(1 - grid.sin_latitudes**2).astype(np.float32)
        self._offsets = aligned_zeros(3, SLOTS, grid.nlat, grid.nlon)
        self._turn = aligned_zeros(2, SLOTS, grid.nlat, grid.nlon)
        self._fetched = aligned_zeros(4, SLOTS, grid.nlat, grid.nlon)

    def trace(self, wind: np.ndarray, extrapolated: np.ndarray) -> None:
        """Find the departure points from V(t) and 2 V(t) - V(t - dt). Overwrites the latter."""
        self._follow(wind, self._dt)
        u, v, eta_rate = extrapolated
        self._interpolator.set_fields(u, v, eta_rate, eta_rate)
        self._interpolator.linear(self._offsets, self._fetched)
        _arrive(self._fetched, self._turn, wind, 1.0, extrapolated)
        self._follow(extrapolated, self._dt / 2)

    def carry(self, fields: np.ndarray, tracer: np.ndarray, sources: np.ndarray, duration: float) -> np.ndarray:
        """Move `fields` (u, v and a scalar) in place and add duration * sources on arrival. Returns the tracer."""
        u, v, scalar = fields
        self._interpolator.set_fields(u, v, scalar, tracer)
        self._interpolator.cubic(self._offsets, self._fetched)
        _arrive(self._fetched, self._turn, sources, duration, fields)
        *_, carried = self._fetched
        return carried[: len(tracer)]

    def _follow(self, wind: np.ndarray, duration: float) -> None:
        _departures(wind, duration, self._max_distance, self._sines, self._cosines, self._offsets, self._turn)


@formula
def _arctan2(y: Lanes, x: Lanes) -> Lanes:
    t = minimum(abs(x), abs(y)) / maximum(maximum(abs(x), abs(y)), 1e-20)
    s, c = t * t, _ARCTAN
    square = s * s
    low, high = c[0] + s * c[1] + square * (c[2] + s * c[3]), c[4] + s * c[5] + square * (c[6] + s * c[7])
    angle = t * (low + square * square * high)
    angle = where(abs(y) > abs(x), np.pi / 2 - angle, angle)
    angle = where(x < 0, np.pi - angle, angle)
    return where(y < 0, -angle, angle)


@kernel
def _departures(
    wind: np.ndarray,
    duration: float,
    max_distance: float,
    sines: np.ndarray,
    cosines: np.ndarray,
    offsets: np.ndarray,
    turn: np.ndarray,
) -> None:
    """Go upwind along great circles. `turn` gets the cosine and sine of the angle by which the compass turns."""
    nlat, nlon = wind.shape[2:]
    for k in range(SURFACE + 1):
        for j in range(nlat):
            sine, cosine = sines[j], cosines[j]
            for block in blocks(nlon):
                i = block_start(block, nlon)
                east = clip(load(wind, (0, k, j, i)) * (-duration / EARTH_RADIUS), -max_distance, max_distance)
                north = clip(load(wind, (1, k, j, i)) * (-duration / EARTH_RADIUS), -max_distance, max_distance)
                square = east * east + north * north
                cos_arc = 1 - square * (1 / 2 - square * (1 / 24))
                sinc_arc = 1 - square * (1 / 6 - square * (1 / 120))
                # The departure point on the unit sphere, with the arrival at longitude 0.
                x = cos_arc * cosine - sinc_arc * north * sine
                y = sinc_arc * east
                z = cos_arc * sine + sinc_arc * north * cosine
                radius = sqrt(x * x + y * y + 1e-20)
                rise = z * cosine - radius * sine  # the sine of the change in latitude
                store(offsets, (0, k, j, i), _arctan2(y, x) * (nlon / (2 * np.pi)))
                store(offsets, (1, k, j, i), rise * (1 + rise * rise * (1 / 6 + rise * rise * (3 / 40))))
                store(offsets, (2, k, j, i), load(wind, (2, k, j, i)) * -duration)
                scale = 1 / (radius * (1 + cos_arc))
                store(turn, (0, k, j, i), (cosine * radius * radius + (1 + sine * z) * x) * scale)
                store(turn, (1, k, j, i), -(sine + z) * y * scale)


@kernel
def _arrive(fetched: np.ndarray, turn: np.ndarray, sources: np.ndarray, weight: float, result: np.ndarray) -> None:
    """result = fetched + weight * sources, with the fetched vector expressed in the arrival's east and north."""
    nlat, nlon = result.shape[2:]
    for k in range(SURFACE + 1):
        for j in range(nlat):
            for block in blocks(nlon):
                i = block_start(block, nlon)
                u, v = load(fetched, (0, k, j, i)), load(fetched, (1, k, j, i))
                cosine, sine = load(turn, (0, k, j, i)), load(turn, (1, k, j, i))
                moved = (cosine * u + sine * v, cosine * v - sine * u, load(fetched, (2, k, j, i)))
                for n in range(3):
                    store(result, (n, k, j, i), moved[n] + weight * load(sources, (n, k, j, i)))
