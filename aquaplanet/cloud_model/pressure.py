"""The anelastic constraint, d(rho u)/dx + d(rho w)/dz = 0, by a Fourier transform in x and a tridiagonal solve in z.

The transform uses the real modes cos or sin(2 pi m (i + 1/2) / nx). Each is even or odd about the middle of the
domain and about its quarter points, which splits the transform into four small matrix products.
"""

import numpy as np

from aquaplanet.cloud_model.column import Column
from aquaplanet.cloud_model.state import DESCENT, LEVELS, WIND
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, broadcast, maximum


def fourier_modes(nx: int, dx: float) -> tuple[np.ndarray, np.ndarray, tuple[bool, ...]]:
    """The forward and inverse matrices (2, output, input, symmetry), the eigenvalues of -d2/dx2, and `Column.cells`."""
    index = np.arange(nx // 4)[:, None]
    wavenumber = 2 * index + np.array([0, 1, 1, 2])  # cosines, then sines
    phase = 2 * np.pi * wavenumber[:, None, :] * (index + 0.5) / nx
    modes = np.where(np.arange(4) < 2, np.cos(phase), np.sin(phase))
    modes /= np.sqrt(4 * (modes**2).sum(axis=1, keepdims=True))
    modes[0, :, 0] = 0  # the horizontal mean of the pressure moves nothing sideways
    eigenvalues = (2 / dx * np.sin(np.pi * np.maximum(wavenumber, 1) / nx)) ** 2
    matrices = np.array([modes, modes.transpose(1, 0, 2)], np.float32)
    return matrices, eigenvalues.ravel().astype(np.float32), (True,) * nx


@subkernel
def factorise(column: Column, eigenvalues: np.ndarray, inverse_pivot: LaneArray) -> None:
    """Eliminate downwards, carrying each pivot's excess over the coupling below so that nothing cancels."""
    for mode in range(len(eigenvalues)):
        inherited = broadcast(0.0)
        for k in range(LEVELS):
            below = column.face_density[k + 1] * column.face_inverse_spacing[k + 1]
            excess = column.mass[k] * eigenvalues[mode] + inherited
            inverse_pivot[k, mode] = 1 / (excess + below)
            inherited = below * excess * inverse_pivot[k, mode]


@formula
def _butterfly(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Between four mirror-image points and their four symmetric combinations; its own inverse but for a factor."""
    return (a + b) + (c + d), (a + b) - (c + d), (a - b) + (c - d), (a - b) - (c - d)


@formula
def _products(matrix: np.ndarray, values: LaneArray, output: int, quarter: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a = b = c = d = broadcast(0.0)
    for j in range(quarter):
        a += matrix[output, j, 0] * values[4 * j]
        b += matrix[output, j, 1] * values[4 * j + 1]
        c += matrix[output, j, 2] * values[4 * j + 2]
        d += matrix[output, j, 3] * values[4 * j + 3]
    return a, b, c, d


@subkernel
def project(
    state: LaneArray,
    column: Column,
    dx: float,
    matrices: np.ndarray,
    inverse_pivot: LaneArray,
    spectrum: LaneArray,
    rows: LaneArray,
) -> None:
    """Remove the divergent part of the flow: u -= d(phi)/dx, and the mass flux follows from continuity."""
    u, descent = state[WIND], state[DESCENT]
    row, folded, forward, inverse = rows[0], rows[1], matrices[0], matrices[1]
    nx = len(column.cells)
    half, quarter = nx // 2, nx // 4
    for k in range(LEVELS):
        mass_over_dx = column.mass[k] * (1 / dx)
        above = column.face_density[k] * column.face_inverse_spacing[k]
        for i in range(nx):
            row[i] = mass_over_dx * (u[k, i] - u[k, i + 1 - nx]) + (descent[k, i] - descent[k + 1, i])
        for j in range(quarter):
            combined = _butterfly(row[j], row[nx - 1 - j], row[half - 1 - j], row[half + j])
            for symmetry in range(4):
                folded[4 * j + symmetry] = combined[symmetry]
        for j in range(quarter):
            amplitudes = _products(forward, folded, j, quarter)
            for symmetry in range(4):
                mode = 4 * j + symmetry
                spectrum[k, mode] = (amplitudes[symmetry] + above * spectrum[k - 1, mode]) * inverse_pivot[k, mode]
    for k in range(LEVELS - 1, -1, -1):
        below = column.face_density[k + 1] * column.face_inverse_spacing[k + 1]
        for mode in range(nx):
            folded[mode] = spectrum[k, mode] + below * inverse_pivot[k, mode] * spectrum[k + 1, mode]
            spectrum[k, mode] = folded[mode]
        for j in range(quarter):
            a, b, c, d = _products(inverse, folded, j, quarter)
            row[j], row[nx - 1 - j], row[half - 1 - j], row[half + j] = _butterfly(a, b, c, d)
        for i in range(nx):
            u[k, i] -= (row[i] - row[i - 1]) * (1 / dx)
        if k > 0:
            mass_over_dx = column.mass[k] * (1 / dx)
            for i in range(nx):
                descent[k, i] = descent[k + 1, i] + mass_over_dx * (u[k, i + 1 - nx] - u[k, i])


@subkernel
def survey_flow(state: LaneArray, column: Column, dx: float, mean_wind: LaneArray) -> Lanes:
    """Set each level's mean wind, and return a bound on the Courant number per second."""
    u, descent = state[WIND], state[DESCENT]
    nx = len(column.cells)
    rate = broadcast(0.0)
    for k in range(LEVELS):
        total = fastest = strongest = broadcast(0.0)
        for i in range(nx):
            total += u[k, i]
            fastest = maximum(fastest, abs(u[k, i]))
            strongest = maximum(strongest, abs(descent[k + 1, i]))
        mean_wind[k] = total * (1 / nx)
        mass = column.mass[k] if k == LEVELS - 1 else 0.5 * (column.mass[k] + column.mass[k + 1])
        rate = maximum(rate, fastest * (1 / dx) + strongest / mass)
    return rate
