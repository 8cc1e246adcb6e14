"""The whole core: known solutions, budgets, restarts and violent input."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest

from aquaplanet.dynamics.core import Dynamics
from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.grid import Grid
from aquaplanet.thermodynamics import VIRTUAL_FACTOR
from tools import idealised_flows as flows
from tools.idealised_flows import DT, advance, budgets, coordinates, moist_storms, rms

SMALL = Grid(16, 32)


def assert_identical(first, second):
    for name, field in vars(first).items():
        np.testing.assert_array_equal(field, getattr(second, name), err_msg=name)


def test_air_at_rest_stays_at_rest():
    eta, _, _ = coordinates(SMALL)
    start = Atmosphere(0 * eta, 0 * eta, 210 + 90 * eta, flows.moist_profile(eta), np.full(eta.shape[1:], 98000))
    atmosphere = copy.deepcopy(start)
    advance(atmosphere, Dynamics(SMALL, DT), days=2)
    assert np.hypot(atmosphere.u, atmosphere.v).max() < 0.005
    np.testing.assert_allclose(atmosphere.temperature, start.temperature, atol=0.005)
    np.testing.assert_allclose(atmosphere.humidity, start.humidity, rtol=1e-3)


@pytest.mark.parametrize("moist", [False, True])
def test_balanced_jets_stay_balanced(moist):
    """With vapour, the balance holds only if the pressure gradient uses virtual temperature."""
    grid = Grid(32, 64)
    atmosphere, dynamics = flows.baroclinic_jets(grid, perturbed=False)
    eta, lat, _ = coordinates(grid)
    atmosphere.humidity[:] = moist * 0.03 * eta**2 * np.cos(lat) ** 4
    atmosphere.temperature /= 1 + VIRTUAL_FACTOR * atmosphere.humidity
    start = atmosphere.u.copy()
    advance(atmosphere, dynamics, days=2)
    assert rms(grid, atmosphere.u - atmosphere.u.mean(axis=-1, keepdims=True)) < 1e-3
    assert rms(grid, atmosphere.u - start) < 0.1
    assert np.abs(atmosphere.surface_pressure - 1e5).max() < 10


def test_baroclinic_wave_grows_as_in_dinosaur():
    """Dinosaur 1.5.1 at T42, on the same grid and levels, gives 996.98 and 1002.15 hPa on day 5."""
    atmosphere, dynamics = flows.baroclinic_jets(Grid(64, 128), perturbed=True)
    advance(atmosphere, dynamics, days=5)
    anomaly = atmosphere.surface_pressure / 100 - 1000
    assert (anomaly.min(), anomaly.max()) == pytest.approx((-3.02, 2.15), rel=0.1)


def test_held_suarez_forcing_makes_jets_and_trade_winds():
    grid = Grid(24, 48)
    forcing, dynamics = flows.HeldSuarez(grid), Dynamics(grid, DT)
    atmosphere, winds = forcing.start(), []
    for _ in range(60 * flows.STEPS_PER_DAY):
        forcing.apply(atmosphere)
        dynamics.step(atmosphere)
        winds.append(atmosphere.u.mean(axis=-1))
    wind = np.mean(winds[len(winds) // 2 :], axis=0)
    level, row = np.unravel_index(wind.argmax(), wind.shape)
    assert 25 < wind.max() < 50
    assert 25 < abs(grid.latitudes[row]) < 50
    assert 0.1 < (grid.hyam + grid.hybm)[level] < 0.35
    assert wind[-1, np.abs(grid.latitudes) < 20].max() < 0 < 2 < wind[-1].max()


@pytest.mark.parametrize("nlat", [8, 18])
def test_mass_water_and_energy_are_conserved(nlat):
    grid = Grid(nlat, 2 * nlat)
    atmosphere, dynamics = moist_storms(grid)
    atmosphere.humidity[20:, ::3, ::2] = 0
    start = budgets(grid, atmosphere)
    for _ in range(200):
        dynamics.step(atmosphere)
        assert atmosphere.humidity.min() >= 0
    np.testing.assert_allclose(budgets(grid, atmosphere), start, rtol=1e-6)
    np.testing.assert_allclose(atmosphere.humidity[:3], 3e-6, rtol=1e-3)


def test_fixers_keep_what_physics_added():
    atmosphere, dynamics = moist_storms(SMALL)
    dry_mass = budgets(SMALL, atmosphere)[0]
    for _ in range(10):
        dynamics.step(atmosphere)
        atmosphere.temperature += 1
        atmosphere.humidity[-5:] += 1e-3
    after_physics = budgets(SMALL, atmosphere)
    dynamics.step(atmosphere)
    np.testing.assert_allclose(budgets(SMALL, atmosphere), [dry_mass, *after_physics[1:]], rtol=1e-7)
    assert abs(dynamics.repairs.warming) < 0.01
    assert abs(dynamics.repairs.water) < 1e-3


def test_heated_air_rises():
    eta, lat, lon = coordinates(SMALL)
    atmosphere = Atmosphere(0 * eta, 0 * eta, 210 + 90 * eta, 0 * eta, np.full(eta.shape[1:], 1e5))
    dynamics, heating = (
        Dynamics(SMALL, DT),
        np.sin(np.pi * eta) * np.exp(-((flows.distance(lat, lon, 0, 2) / 0.3) ** 2)),
    )
    for _ in range(48):
        atmosphere.temperature += heating / 48
        dynamics.step(atmosphere)
    # In the tropics, ascent offsets heating: omega (kappa T / p - dT/dp) = -Q.
    level = 18
    peak = np.unravel_index(heating[level].argmax(), heating.shape[1:])
    stability = (2 / 7 * (210 + 90 * eta[level][peak]) / eta[level][peak] - 90) / 1e5
    assert dynamics.omega[level][peak] == pytest.approx(-heating[level][peak] / 86400 / stability, rel=0.2)


@pytest.mark.parametrize("steps_before", [0, 1, 4])
def test_restart_is_exact(steps_before):
    atmosphere, dynamics = moist_storms(SMALL)
    for _ in range(steps_before):
        dynamics.step(atmosphere)
    resumed, memory = copy.deepcopy(atmosphere), dynamics.memory()
    advance(atmosphere, dynamics, days=0.1)
    for core in (Dynamics(SMALL, DT), dynamics):
        state = copy.deepcopy(resumed)
        core.restore(memory)
        advance(state, core, days=0.1)
        assert_identical(state, atmosphere)


def test_a_fast_jet_under_violent_heating_stays_bounded():
    grid = Grid(32, 64)
    atmosphere, dynamics = flows.polar_night_jet(grid, 180.0)
    random = np.random.default_rng(0)
    for _ in range(150):
        atmosphere.temperature += 2 * random.standard_normal(grid.shape, np.float32)
        dynamics.step(atmosphere)
    assert 100 < np.hypot(atmosphere.u, atmosphere.v).max() < 220
    assert 120 < atmosphere.temperature.min() < atmosphere.temperature.max() < 360


def test_an_atmosphere_on_another_grid_is_rejected():
    with pytest.raises(ValueError, match="not on this core's grid"):
        Dynamics(Grid(8, 16), DT).step(moist_storms(SMALL)[0])


WILD_INPUT = """
import numpy as np
from aquaplanet.grid import Grid
from tools.idealised_flows import moist_storms

random = np.random.default_rng(0)
for grid in (Grid(8, 16), Grid(18, 36)):
    for name in ("u", "v", "temperature", "humidity", "surface_pressure"):
        for value in (np.nan, np.inf, 0.0, -2e3, 2e3, 1e30):
            atmosphere, dynamics = moist_storms(grid)
            field = getattr(atmosphere, name)
            field[random.random(field.shape) < 0.1] = value
            for _ in range(3):
                dynamics.step(atmosphere)
            assert np.isfinite(value) or not np.isfinite(atmosphere.temperature).all(), (name, value)
"""


def test_wild_input_stays_in_bounds_and_stays_visible(tmp_path, pytestconfig):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1", "HYBRIDCAM_CACHE": str(tmp_path)}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", WILD_INPUT]
    run = subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
