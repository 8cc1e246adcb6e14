"""The cloud model alone: dry flows with known behaviour, and the microphysical rates."""

import numpy as np
import pytest

from aquaplanet.cloud_model import state as fields
from aquaplanet.cloud_model.hydrometeors import precipitation_rates
from aquaplanet.cloud_model.momentum import adams_bashforth
from aquaplanet.cloud_model.pressure import fourier_modes
from aquaplanet.cloud_model.state import LEVELS
from aquaplanet.cloud_model.stepping import STEPS, SURFACE_ICE, SURFACE_WATER, WORK_FIELDS, advance
from aquaplanet.simd.lanes import lane_zeros
from aquaplanet.thermodynamics import saturation_over_water, specific_humidity
from hybridcam.constants import GAS_CONSTANT_DRY, GRAVITY, HEAT_CAPACITY_DRY

NX = 32


class Box:
    """Sixteen like cloud models at rest in dry air, with evenly spaced levels and a constant lapse rate."""

    def __init__(self, dx, dz, lapse_rate, dt):
        self.dx, self.dt = dx, dt
        self.x = (np.arange(NX) + 0.5 - NX / 2) * dx
        self.z = (np.arange(LEVELS)[::-1, None] + 0.5) * dz
        self.temperature = 300 - lapse_rate * self.z
        thickness = GRAVITY * dz / (GAS_CONSTANT_DRY * self.temperature[::-1, 0])
        interfaces = 1e5 * np.exp(-np.append(0, thickness.cumsum()))[::-1, None]
        self.pressure = np.sqrt(interfaces[1:] * interfaces[:-1])
        self.mass = np.diff(interfaces, axis=0) / GRAVITY
        self.state = lane_zeros((fields.STATE_FIELDS, LEVELS + 1, NX))
        self.means = lane_zeros((fields.MEAN_PROFILES, LEVELS))
        self.host = lane_zeros((fields.HOST_PROFILES, LEVELS + 1))
        self.host[fields.HOST_TEMPERATURE, :LEVELS] = self.temperature
        self.host[fields.PRESSURE, :LEVELS] = self.pressure
        self.host[fields.INTERFACE_PRESSURE] = interfaces

    def __getitem__(self, field):
        return self.state[field, :LEVELS, :, 0].astype(float)

    def __setitem__(self, field, values):
        self.state[field, :LEVELS] = np.broadcast_to(values, (LEVELS, NX))[..., None]

    def warm(self, anomaly):
        self[fields.ENERGY] = self[fields.WARMTH] = anomaly

    def run(self, seconds):
        outputs = lane_zeros((fields.SEEN_FIELDS, LEVELS, NX)), lane_zeros((LEVELS,))
        scratch = lane_zeros((LEVELS, NX)), lane_zeros((WORK_FIELDS, LEVELS + 1, NX))
        modes = fourier_modes(NX, self.dx)
        return advance(self.state, self.means, *outputs, self.host, *scratch, *modes, self.dx, self.dt, 1.0, seconds)


def bubble_box():
    box = Box(dx=250.0, dz=250.0, lapse_rate=GRAVITY / HEAT_CAPACITY_DRY, dt=4.0)
    radius = np.hypot(box.x, box.z - 1500) / 1250
    box.warm(2 * np.cos(np.pi / 2 * np.minimum(radius, 1)) ** 2)
    return box


def test_a_warm_bubble_rises_and_turns_potential_into_kinetic_energy():
    box = bubble_box()
    start = box[fields.ENERGY]
    box.run(300.0)
    warmth = box[fields.ENERGY]

    def height(anomaly):
        return (box.mass * anomaly * box.z).sum() / (box.mass * anomaly).sum()

    assert 400 < height(warmth) - height(start) < 1000
    np.testing.assert_allclose(warmth, warmth[:, ::-1], atol=2e-3)
    assert warmth.min() > -1e-3
    assert warmth.max() < start.max()
    assert (box.mass * warmth).sum() == pytest.approx((box.mass * start).sum(), rel=1e-4)
    density = box.mass / 250
    w = box[fields.DESCENT][1:] / (0.5 * (density[1:] + density[:-1]))
    kinetic = 0.5 * (box.mass * box[fields.WIND] ** 2).sum() + 0.25 * ((box.mass[1:] + box.mass[:-1]) * w**2).sum()
    released = -HEAT_CAPACITY_DRY * (box.mass * (warmth - start) * np.log(box.temperature)).sum()
    assert 0.85 < kinetic / released < 1.0  # mixing takes the rest


def test_the_flow_is_free_of_divergence():
    box = bubble_box()
    box[fields.WIND] = np.random.default_rng(0).normal(size=(LEVELS, NX))
    box.run(40.0)
    sideways = box.mass * (np.roll(box[fields.WIND], -1, axis=1) - box[fields.WIND]) / box.dx
    vertical = np.diff(box.state[fields.DESCENT, :, :, 0], axis=0)
    assert abs(sideways + vertical).max() < 2e-5 * abs(sideways).max()


def test_a_gravity_wave_has_the_frequency_of_linear_theory():
    box = Box(dx=200.0, dz=100.0, lapse_rate=0.0, dt=1.0)  # a fast wave, which the sponge hardly touches
    k, m = 2 * np.pi * 2 / (NX * box.dx), np.pi / (LEVELS * 100)
    scale_height = GAS_CONSTANT_DRY * 300 / GRAVITY
    mode = np.sin(m * box.z) * np.cos(k * box.x) * np.exp(box.z / (2 * scale_height))
    box.warm(0.01 * mode)
    frequency = GRAVITY / np.sqrt(HEAT_CAPACITY_DRY * 300) * k / np.hypot(np.hypot(k, m), 0.5 / scale_height)
    box.run(np.pi / 3 / frequency)
    amplitude = (box.mass * box[fields.ENERGY] * mode).sum() / (box.mass * 0.01 * mode**2).sum()
    assert amplitude == pytest.approx(0.5, abs=0.02)  # cos(60 degrees)


@pytest.mark.parametrize("wind", [0.0, 20.0, -50.0, 90.0])
def test_a_uniform_wind_gives_gravity_waves_no_energy(wind):
    box = Box(dx=4000.0, dz=1000.0, lapse_rate=0.0, dt=20.0)
    box.warm(np.random.default_rng(0).normal(0, 0.01, (LEVELS, NX)))
    box[fields.WIND] = box.host[fields.HOST_WIND] = wind
    start = box[fields.ENERGY].var(axis=1) @ box.mass
    for _ in range(48):
        box.run(450.0)
    assert box[fields.ENERGY].var(axis=1) @ box.mass < 0.5 * start  # half of it turns into kinetic energy


def test_transport_carries_a_block_of_vapour_once_round_without_new_extremes():
    box = Box(dx=1000.0, dz=100.0, lapse_rate=0.0, dt=20.0)
    block = 1e-7 * (abs(box.x) < 6000)
    box[fields.WATER], box[fields.WIND] = block, 16.0
    box.host[fields.HOST_WIND] = 16.0
    box.run(2000.0)
    water = box[fields.WATER]
    assert water.min() >= 0
    assert water.max() <= 1.0001e-7
    assert water.mean() == pytest.approx(block.mean(), rel=1e-5)
    upwind = block
    for _ in range(100):
        upwind = upwind + 0.32 * (np.roll(upwind, 1) - upwind)
    assert abs(water - block).mean() < 0.5 * abs(upwind - block).mean()


def test_fast_flow_shortens_the_step_in_its_own_lane_only():
    box, alone = bubble_box(), bubble_box()
    box.state[fields.WIND, :LEVELS, :, 5] = 100.0
    steps = box.run(100.0)[STEPS]
    alone.run(100.0)
    assert steps[5] > 30
    assert (np.delete(steps, 5) == 25).all()
    np.testing.assert_array_equal(np.delete(box.state, 5, axis=-1), np.delete(alone.state, 5, axis=-1))


def test_a_nan_ends_the_loop_and_stays_in_its_lane():
    box = bubble_box()
    box.state[fields.WIND, 20, 3, 7] = np.nan
    box.run(20.0)
    assert (np.isnan(box.means[fields.MEAN_WARMTH]).any(axis=0) == (np.arange(16) == 7)).all()


def test_condensation_leaves_the_air_saturated_and_keeps_its_enthalpy():
    box = Box(dx=1000.0, dz=100.0, lapse_rate=0.005, dt=1.0)

    def saturation(temperature):
        return specific_humidity(saturation_over_water(temperature)[0], box.pressure)

    box[fields.WATER] = 1.1 * saturation(box.temperature)
    box.run(2.0)
    cloud, warmth = box[fields.CLOUD], box[fields.WARMTH]
    assert cloud.min() > 3e-4
    np.testing.assert_allclose(box[fields.WATER] - cloud - saturation(box.temperature + warmth), 0, atol=2e-6)
    np.testing.assert_allclose(HEAT_CAPACITY_DRY * warmth, 2.501e6 * cloud, rtol=1e-3)


def test_rain_reaches_the_ground_at_its_fall_speed():
    box = Box(dx=1000.0, dz=100.0, lapse_rate=0.0, dt=1.0)
    box[fields.WATER] = specific_humidity(saturation_over_water(300.0)[0], box.pressure)
    box[fields.PRECIPITATION] = 5e-4
    box[fields.ENERGY] = -2.501e6 / HEAT_CAPACITY_DRY * 5e-4
    totals = box.run(5.0)
    density = box.mass[-1, 0] / 100
    speed = precipitation_rates(5e-4, 300.0, box.pressure[-1, 0], density)[0]
    assert totals[SURFACE_WATER, 0] == pytest.approx(density * 5e-4 * speed * 5, rel=5e-3)
    assert totals[SURFACE_ICE, 0] < 1e-5 * totals[SURFACE_WATER, 0]


def test_rain_rates_are_the_integrals_over_its_drops():
    amount, density = 1e-3, 1.1
    diameter = np.linspace(0, 0.02, 20001)
    number = 8e6 * np.exp(-((np.pi * 1000 * 8e6 / (density * amount)) ** 0.25) * diameter)
    speed = 842 * diameter**0.8 * np.sqrt(1.29 / density)
    fall, liquid, ice, evaporation = precipitation_rates(amount, 293.0, 9e4, density)
    assert fall == pytest.approx((number * diameter**3 * speed).sum() / (number * diameter**3).sum(), rel=1e-4)
    assert liquid == pytest.approx(np.trapezoid(number * np.pi / 4 * diameter**2 * speed, diameter), rel=1e-4)
    assert ice < 1e-12
    assert 3e-6 < evaporation < 2e-5  # minutes to vanish in perfectly dry air


def test_adams_bashforth_integrates_a_parabola_with_uneven_steps():
    weights = adams_bashforth(2, 3.0, 2.0, 5.0)
    assert np.dot(weights, np.polyval([1, -2, 4], [0, -2, -7])) == pytest.approx(9 - 9 + 12)
    assert adams_bashforth(2, 12.0, 12.0, 12.0) == pytest.approx((23, -16, 5))
    assert adams_bashforth(1, 2.0, 2.0, 0.0) == pytest.approx((3, -1, 0))
