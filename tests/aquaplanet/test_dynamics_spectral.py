"""The transforms and the implicit solver, against formulae on the grid."""

import numpy as np
import pytest
from scipy.special import sph_harm_y

from aquaplanet.dynamics.implicit import COMPRESSION, PRESSURE, ImplicitSolver
from aquaplanet.dynamics.slots import SLOTS, SURFACE
from aquaplanet.dynamics.transforms import Transform
from aquaplanet.grid import LEVELS, Grid
from hybridcam.constants import EARTH_RADIUS, EARTH_ROTATION


@pytest.fixture(params=[8, 18, 32])
def grid(request):
    return Grid(request.param, 2 * request.param)


def fields(grid, count):
    return np.zeros((count, SLOTS, grid.nlat, grid.nlon), np.float32)


def angles(grid):
    return np.meshgrid(np.radians(grid.latitudes), np.radians(grid.longitudes), indexing="ij")


def random_spectrum(transform, seed, size=1.0, slots=SLOTS):
    spectrum = transform.spectrum()
    spectrum[..., :slots] = np.random.default_rng(seed).normal(0, size, spectrum[..., :slots].shape)
    spectrum[~transform.resolved] = spectrum[0, :, 1] = spectrum[0, 0] = 0
    return spectrum


def assert_close(actual, expected, share=2e-5):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


def test_a_coefficient_gives_its_spherical_harmonic(grid):
    transform, (lat, lon), (field,) = Transform(grid), angles(grid), fields(grid, 1)
    top = transform.truncation
    harmonics = [(0, 0), (0, top), (1, 2), (2, 5), (3, top), (top, top)]
    spectrum = transform.spectrum()
    for slot, (m, n) in enumerate(harmonics):
        spectrum[m, n, 0, slot] = 1
    transform.synthesise(spectrum, field)
    for slot, (m, n) in enumerate(harmonics):
        scale = np.sqrt(2 * np.pi) * (-1) ** m * (2 if m else 1)
        assert_close(field[slot], scale * sph_harm_y(n, m, np.pi / 2 - lat, lon).real)


def test_analysis_inverts_synthesis(grid):
    transform, (u, v) = Transform(grid), fields(grid, 2)
    curl, divergence = random_spectrum(transform, 0), random_spectrum(transform, 1)
    first, second = transform.spectrum(), transform.spectrum()
    transform.synthesise(curl, u)
    transform.analyse(u, first)
    assert_close(first, curl)
    transform.wind(curl, divergence, u, v)
    transform.curl_and_divergence(u, v, first, second)
    assert_close(first, curl)
    assert_close(second, divergence)


def test_derivatives_of_a_known_function(grid):
    transform, (lat, lon), (field, east, north) = Transform(grid), angles(grid), fields(grid, 3)
    field[:] = np.sin(lat) * np.cos(lat) ** 2 * np.sin(2 * lon)  # of degree 3
    spectrum, curl, divergence = (transform.spectrum() for _ in range(3))
    transform.analyse(field, spectrum)
    transform.gradient(spectrum, east, north)
    assert_close(east[0] * EARTH_RADIUS, np.sin(2 * lat) * np.cos(2 * lon))
    assert_close(north[0] * EARTH_RADIUS, np.cos(lat) * (1 - 3 * np.sin(lat) ** 2) * np.sin(2 * lon))
    transform.curl_and_divergence(east - 2 * north, north + 2 * east, curl, divergence)
    assert_close(divergence * EARTH_RADIUS**2, -12 * spectrum)
    assert_close(curl * EARTH_RADIUS**2, -24 * spectrum)


def test_the_solver_inverts_the_linear_equations(grid):
    transform, duration = Transform(grid), 1080.0
    u, v, thermal, expansion, potential, east, north = fields(grid, 7)
    solution = [random_spectrum(transform, seed, 1e-6, LEVELS) for seed in (0, 1)]
    solution.append(random_spectrum(transform, 2, 0.1, SURFACE + 1))
    solution[2][..., SURFACE] *= 1e-3
    force = random_spectrum(transform, 3, 10.0, LEVELS)
    transform.wind(solution[0], solution[1], u, v)
    transform.synthesise(solution[1], expansion)
    transform.synthesise(solution[2], thermal)
    transform.synthesise(force, potential)

    given = [transform.spectrum() for _ in range(3)]
    transform.analyse((potential + np.tensordot(PRESSURE, thermal, 1)).astype(np.float32), given[0])
    transform.gradient(given[0], east, north)
    coriolis = (2 * EARTH_ROTATION * grid.sin_latitudes[:, None]).astype(np.float32)
    u, v = u + duration * (east - coriolis * v), v + duration * (north + coriolis * u)
    transform.curl_and_divergence(u, v, given[0], given[1])
    transform.analyse((thermal + duration * np.tensordot(COMPRESSION, expansion, 1)).astype(np.float32), given[2])

    ImplicitSolver(transform, duration).solve(*given, force)
    for found, expected in zip(given, solution, strict=True):
        assert_close(found, expected, 1e-4)
