"""Trajectories and interpolation, in winds whose effect is known."""

import numpy as np
import pytest

from aquaplanet.dynamics.advection import Advection
from aquaplanet.dynamics.slots import SLOTS, SURFACE
from aquaplanet.grid import LEVELS, Grid
from hybridcam.constants import EARTH_RADIUS
from tools.idealised_flows import DT, coordinates, distance, moist_profile


def slotted(grid, *components):
    """Three fields in the core's layout; the surface slot repeats the lowest level."""
    array = np.zeros((3, SLOTS, grid.nlat, grid.nlon), np.float32)
    for slots, component in zip(array, components, strict=True):
        slots[:LEVELS] = component
        slots[SURFACE] = slots[LEVELS - 1]
    return array


def advect(advection, wind, fields, tracer, steps=1):
    advection.trace(wind, wind.copy())
    tracer = tracer.astype(np.float32)
    for _ in range(steps):
        tracer = advection.carry(fields, tracer, wind, 0.0).copy()
    return tracer


@pytest.mark.parametrize("nlat", [32, 34])
def test_solid_rotation_carries_a_bell_over_the_pole(nlat):
    grid, steps = Grid(nlat, 2 * nlat), 72
    _, lat, lon = coordinates(grid)
    speed = np.pi * EARTH_RADIUS / (steps * DT)  # 154 m/s, for half a turn
    wind = slotted(grid, speed * np.sin(lat) * np.cos(lon), -speed * np.sin(lon), 0)

    def bell(centre):
        return np.cos(np.minimum(distance(lat, lon, 0, centre) / 0.8, 1) * np.pi / 2) ** 2

    fields = slotted(grid, 0, 0, bell(1.5 * np.pi))
    tracer = advect(Advection(grid, DT), wind, fields, bell(1.5 * np.pi), steps)
    expected = bell(0.5 * np.pi)
    assert np.abs(fields[2, :LEVELS] - expected).max() < 0.03
    np.testing.assert_allclose(fields[2, SURFACE], fields[2, 0], atol=1e-4)
    assert np.abs(tracer - expected).max() < 0.15  # the limiter flattens the peak
    assert fields[2].min() < -1e-3 < 0 <= tracer.min()


def test_a_vector_keeps_its_direction_over_the_pole():
    """On a great circle, a wind that carries itself stays as it is."""
    grid = Grid(32, 64)
    _, lat, lon = coordinates(grid)
    wind = slotted(grid, 100 * np.sin(lat) * np.cos(lon), -100 * np.sin(lon), 0)
    fields = wind.copy()
    advect(Advection(grid, DT), wind, fields, 0 * lat)
    on_the_circle = np.abs(np.cos(lat) * np.cos(lon))[0] < 1e-6
    assert np.abs(fields - wind)[:2, :, on_the_circle].max() < 0.01
    # Elsewhere it turns from the great circle by the curvature of its path, at most u^2 dt / 2a.
    assert np.hypot(*(fields - wind)[:2]).max() == pytest.approx(100**2 * DT / EARTH_RADIUS / 2, rel=0.02)


@pytest.mark.parametrize("fall", [0.002, -0.002, 0.03])
def test_vertical_motion_shifts_a_cubic_exactly(fall):
    grid = Grid(8, 16)
    eta, _, _ = coordinates(grid)
    fields = slotted(grid, 0, 0, eta**3)
    tracer = advect(Advection(grid, DT), slotted(grid, 0, 0, fall / DT), fields, eta**2)
    inner = np.s_[5:-2]
    np.testing.assert_allclose(fields[2, :LEVELS][inner], (eta[inner] - fall) ** 3, rtol=1e-4)
    np.testing.assert_allclose(tracer[inner], (eta[inner] - fall) ** 2, rtol=1e-4)
    np.testing.assert_allclose(fields[2, SURFACE], eta[-1] ** 3, rtol=1e-6)


def test_waves_do_not_pump_vapour_into_the_stratosphere():
    """Air heaves by 2 hPa twice a day for 120 days, across a kink in the humidity at 120 hPa."""
    grid = Grid(8, 16)
    eta, _, _ = coordinates(grid)
    advection, fields, humidity = Advection(grid, DT), slotted(grid, 0, 0, 0), moist_profile(eta)
    heights = 0.002 * np.sin(2 * np.pi * np.arange(120 * 48 + 1) / 24)
    for fall in np.diff(heights):
        humidity = advect(advection, slotted(grid, 0, 0, fall / DT), fields, humidity)
    np.testing.assert_allclose(humidity[eta < 0.08], 3e-6, rtol=0.01)
