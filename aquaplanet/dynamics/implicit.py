"""The implicit part of a step: gravity waves about an isothermal atmosphere at rest, and the Coriolis force.

With x = (T on each level, ln ps), the linear equations are

    dv/dt = -f k x v - grad(PRESSURE x),    dx/dt = -COMPRESSION div(v).

The eigenvectors of PRESSURE COMPRESSION separate the levels. For each of these modes and each order m, the Coriolis
force links vorticity and divergence of neighbouring degrees, which leaves two tridiagonal systems.
"""

import numpy as np

from aquaplanet.dynamics.slots import SLOTS, SURFACE, aligned_zeros, load, store
from aquaplanet.dynamics.transforms import Transform
from aquaplanet.grid import HYAI, HYAM, HYBI, HYBM, LEVELS
from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.simd.lanes import WIDTH, Lanes, broadcast
from hybridcam.constants import EARTH_ROTATION, GAS_CONSTANT_DRY, HEAT_CAPACITY_DRY, REFERENCE_PRESSURE

# A two-time-level scheme is stable only if the reference is warmer than the air.
REFERENCE_TEMPERATURE = 350.0
REFERENCE_THICKNESS = np.diff(HYAI + HYBI) * REFERENCE_PRESSURE
REFERENCE_MIDPOINTS = (HYAM + HYBM) * REFERENCE_PRESSURE


def _linear_operators() -> tuple[np.ndarray, np.ndarray]:
    layers_below = np.triu(np.ones((LEVELS, LEVELS))) - 0.5 * np.eye(LEVELS)
    pressure, compression = np.zeros((2, SLOTS, SLOTS))
    pressure[:LEVELS, :LEVELS] = GAS_CONSTANT_DRY * layers_below * REFERENCE_THICKNESS / REFERENCE_MIDPOINTS
    pressure[:LEVELS, SURFACE] = GAS_CONSTANT_DRY * REFERENCE_TEMPERATURE
    warming = GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY * REFERENCE_TEMPERATURE / REFERENCE_MIDPOINTS
    compression[:LEVELS, :LEVELS] = warming[:, None] * layers_below.T * REFERENCE_THICKNESS
    compression[SURFACE, :LEVELS] = REFERENCE_THICKNESS / REFERENCE_PRESSURE
    return pressure, compression


PRESSURE, COMPRESSION = _linear_operators()


class ImplicitSolver:
    """Solves X - duration L(X) = R for the linear tendencies L above."""

    def __init__(self, transform: Transform, duration: float) -> None:
        # The product is symmetric once the levels are weighted by the root of their mass.
        root = np.sqrt(REFERENCE_THICKNESS / REFERENCE_THICKNESS.mean())
        squared_speeds, vectors = np.linalg.eigh(root[:, None] * (PRESSURE @ COMPRESSION)[:LEVELS, :LEVELS] / root)
        padding = (0, SLOTS - LEVELS)
        self._to_modes = np.pad(root[:, None] * vectors, padding).astype(np.float32)
        self._from_modes = np.pad(vectors.T / root, padding).astype(np.float32, order="C")
        self._pressure = PRESSURE.T.astype(np.float32, order="C")
        self._compression = (duration * COMPRESSION.T).astype(np.float32, order="C")
        self._forcing = (-duration * transform.laplacian).astype(np.float32)[:, None, None]
        self._work = transform.spectrum(), transform.spectrum()

        m, n = transform.order, np.maximum(transform.degree, 1)
        turn = 2 * EARTH_ROTATION * duration
        active = transform.resolved & (transform.degree > 0)
        below = turn * (n + 1) / n * transform.below * np.roll(active, 1, axis=1)
        above = turn * n / (n + 1) * transform.above * np.roll(active, -1, axis=1)
        self._links = (np.stack([below, above]) * active).astype(np.float32)

        # Reciprocal pivots of the elimination, for vorticity and for divergence.
        diagonal = 1 - 1j * turn * m / (n * (n + 1))
        gravity = -(duration**2) * transform.laplacian[:, None] * np.pad(squared_speeds, padding)
        pivots = np.zeros((2, *active.shape, SLOTS), complex)
        for degree in range(1, transform.truncation + 1):
            fill = (below[:, degree] * above[:, degree - 1])[:, None] * pivots[::-1, :, degree - 1]
            fill[1] += gravity[degree]
            pivots[:, :, degree] = active[:, degree, None] / (diagonal[:, degree, None] + fill)
        self._pivots = aligned_zeros(2, *active.shape, 2, SLOTS)
        self._pivots[..., 0, :], self._pivots[..., 1, :] = pivots.real, pivots.imag

    def solve(self, vorticity: np.ndarray, divergence: np.ndarray, thermal: np.ndarray, potential: np.ndarray) -> None:
        """Turn the spectra of R into those of X. The gradient of `potential` is a further, known force."""
        first, second = self._work
        _mix_slots(thermal, self._pressure, first)
        first += potential
        first *= self._forcing
        first += divergence
        _mix_slots(first, self._to_modes, second)
        _mix_slots(vorticity, self._to_modes, first)
        _eliminate(self._links, self._pivots, first, second)
        _mix_slots(first, self._from_modes, vorticity)
        _mix_slots(second, self._from_modes, divergence)
        _mix_slots(divergence, self._compression, first)
        thermal -= first


def _mix_slots(spectrum: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    np.matmul(spectrum.reshape(len(spectrum), -1, SLOTS), matrix, out=result.reshape(len(result), -1, SLOTS))


@formula
def _times(pivots: np.ndarray, which: int, m: int, n: int, k: int, real: Lanes, imaginary: Lanes) -> Lanes:
    a, b = load(pivots, (which, m, n, 0, k)), load(pivots, (which, m, n, 1, k))
    return a * real - b * imaginary, a * imaginary + b * real


@kernel
def _eliminate(links: np.ndarray, pivots: np.ndarray, vorticity: np.ndarray, divergence: np.ndarray) -> None:
    """Solve in place, for vorticity z and divergence d of each vertical mode,

    diagonal z(n) + below d(n-1) + above d(n+1) = Rz,    (diagonal + gravity) d(n) - below z(n-1) - above z(n+1) = Rd.
    """
    orders = links.shape[1]
    for m in range(orders):
        for k in range(0, SLOTS, WIDTH):
            z = d = (broadcast(0.0), broadcast(0.0))
            for n in range(m, orders):
                real, imaginary, below = (m, n, 0, k), (m, n, 1, k), links[0, m, n]
                rest_z = load(vorticity, real) - below * d[0], load(vorticity, imaginary) - below * d[1]
                rest_d = load(divergence, real) + below * z[0], load(divergence, imaginary) + below * z[1]
                z = _times(pivots, 0, m, n, k, rest_z[0], rest_z[1])
                d = _times(pivots, 1, m, n, k, rest_d[0], rest_d[1])
                for part in range(2):
                    store(vorticity, (m, n, part, k), z[part])
                    store(divergence, (m, n, part, k), d[part])
            for n in range(orders - 2, m - 1, -1):
                real, imaginary, above = (m, n, 0, k), (m, n, 1, k), links[1, m, n]
                from_d = _times(pivots, 0, m, n, k, above * d[0], above * d[1])
                from_z = _times(pivots, 1, m, n, k, above * z[0], above * z[1])
                z = load(vorticity, real) - from_d[0], load(vorticity, imaginary) - from_d[1]
                d = load(divergence, real) + from_z[0], load(divergence, imaginary) + from_z[1]
                for part in range(2):
                    store(vorticity, (m, n, part, k), z[part])
                    store(divergence, (m, n, part, k), d[part])
