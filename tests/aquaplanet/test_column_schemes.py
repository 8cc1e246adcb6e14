"""Dry adjustment, surface fluxes and the boundary layer."""

import netCDF4
import numpy as np
import pytest

from aquaplanet.forcing import sea_surface_temperature
from aquaplanet.grid import Grid
from aquaplanet.physics.boundary_layer import mix_momentum
from aquaplanet.physics.dry_adjustment import adjust_dry
from aquaplanet.physics.surface import SurfaceFluxes, surface_fluxes
from aquaplanet.storage.initial import read_initial
from hybridcam.constants import GAS_CONSTANT_DRY, GRAVITY, HEAT_CAPACITY_DRY, LATENT_VAPORISATION, VON_KARMAN

KAPPA = GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY
GRID = Grid(16, 32)
DT = 1800.0


def single(*values):
    return [np.array(value, np.float32, ndmin=1) for value in values]


def columns(count):
    surface = np.linspace(96000, 102000, count, dtype=np.float32)
    return GRID.midpoint_pressure(surface), GRID.interface_pressure(surface)


def test_dry_adjustment_removes_instability_and_conserves_enthalpy_and_water():
    pressure, interfaces = columns(5)
    random = np.random.default_rng(0)
    temperature = (300 * (pressure / 1e5) ** 0.2 + 6 * random.standard_normal(pressure.shape)).astype(np.float32)
    humidity = random.uniform(0, 0.01, pressure.shape).astype(np.float32)
    thickness = np.diff(interfaces, axis=0).astype(float)
    before = (temperature * thickness).sum(0), (humidity * thickness).sum(0)
    # The scheme's adiabat is a finite difference, which is coarse in the thick layers at the top.
    assert np.diff(temperature * (1e5 / pressure) ** KAPPA, axis=0)[8:].max() > 10

    adjust_dry(temperature, humidity, pressure, interfaces, 29)

    assert np.diff(temperature * (1e5 / pressure) ** KAPPA, axis=0)[8:].max() < 0.25
    np.testing.assert_allclose((temperature * thickness).sum(0), before[0], rtol=1e-6)
    np.testing.assert_allclose((humidity * thickness).sum(0), before[1], rtol=1e-6)


def test_dry_adjustment_leaves_stable_layers_and_those_below_its_range():
    pressure, interfaces = columns(2)
    temperature = np.full(pressure.shape, 250, np.float32)
    temperature[-1] = 300
    humidity = pressure * np.float32(1e-7)
    expected = temperature.copy(), humidity.copy()
    adjust_dry(temperature, humidity, pressure, interfaces, 3)
    np.testing.assert_array_equal((temperature, humidity), expected)


def air_over_sea(wind, warmer, saturation, height=10.0, sea=290.0):
    """Fluxes for air at a height, with a potential temperature `warmer` than the sea's, and the air's density."""
    density = 1.2
    for _ in range(5):
        pressure = 1e5 - GRAVITY * height * density
        temperature = (sea + warmer) * (pressure / 1e5) ** KAPPA
        density = pressure / (GAS_CONSTANT_DRY * temperature)
    humidity = saturation * 0.98 * 640380 * np.exp(-5107.4 / sea) / density
    fluxes = surface_fluxes(*single(0.6 * wind, -0.8 * wind, temperature, humidity, pressure, 1e5, sea), DT)
    return SurfaceFluxes(*(float(flux[0]) for flux in fluxes)), density


def test_neutral_air_at_ten_metres_feels_the_neutral_drag_and_no_heat():
    fluxes, density = air_over_sea(wind=10, warmer=0, saturation=1)
    stress = density * (0.0027 / 10 + 0.000142 + 0.0000764 * 10) * 10**2
    assert (fluxes.stress_x, fluxes.stress_y) == pytest.approx((-0.6 * stress, 0.8 * stress), rel=3e-3)
    assert abs(fluxes.sensible) < 0.01
    assert abs(fluxes.latent) < 0.01


def test_unstable_air_exchanges_more_than_stable_air():
    cold, warm = (air_over_sea(wind=5, warmer=warmer, saturation=0.8, height=60)[0] for warmer in (-3, 3))
    assert cold.sensible > -3 * warm.sensible > 0
    assert cold.latent > 2 * warm.latent > 0
    assert cold.stress_y > 2 * warm.stress_y > 0


def test_dew_takes_no_more_than_the_lowest_layer_holds():
    state = single(150, 0, 300, 0.02, 99250, 1e5, 275)
    limited, free = surface_fluxes(*state, DT), surface_fluxes(*state, 1.0)
    assert limited.latent == pytest.approx(-LATENT_VAPORISATION * 0.02 * 1500 / GRAVITY / DT, rel=1e-5)
    assert limited.latent > free.latent
    assert limited.latent + limited.sensible == pytest.approx(free.latent + free.sensible, rel=1e-5)


def real_step(spcam3_data, step):
    with netCDF4.Dataset(spcam3_data / "first_steps/control.cam2.h1.0000-01-01-00000.nc") as data:
        data.set_auto_mask(False)
        return {
            name: variable[step].reshape(*variable.shape[1:-2], -1)
            for name, variable in data.variables.items()
            if variable.dimensions[-2:] == ("lat", "lon")
        }


def test_fluxes_are_spcam3s(spcam3_data):
    real = real_step(spcam3_data, 2)
    lowest = [real[name][-1] for name in ("U", "NNVBSP", "NNTASP", "NNQASP")]
    sea = sea_surface_temperature(GRID, "andkua", 0).ravel()
    fluxes = surface_fluxes(*lowest, GRID.midpoint_pressure(real["NNPSBSP"])[-1], real["NNPSBSP"], sea, DT)
    np.testing.assert_allclose(fluxes.sensible, real["SHFLX"], atol=0.02)
    np.testing.assert_allclose(fluxes.latent, real["LHFLX"], atol=0.05)


def test_spcam3_mixes_no_moisture_outside_the_emulated_region(spcam3_data):
    """The reason that this host's boundary layer acts on the wind alone."""
    real = real_step(spcam3_data, 2)
    np.testing.assert_allclose((real["NNQASP"] - real["NNQBSP"]) / DT, real["PHQ"], atol=2e-12)


def test_boundary_layer_height_is_spcam3s(spcam3_data):
    """The file's height is from the step before its state, which accounts for some scatter."""
    path = spcam3_data / "initial/control_spun_up.nc"
    *profiles, surface = (field.reshape(*field.shape[:-2], -1) for field in vars(read_initial(path)).values())
    pressure, sea = GRID.midpoint_pressure(surface), sea_surface_temperature(GRID, "andkua", 0).ravel()
    fluxes = surface_fluxes(*(profile[-1] for profile in profiles), pressure[-1], surface, sea, DT)
    depth = mix_momentum(*profiles, pressure, GRID.interface_pressure(surface), fluxes, DT)
    with netCDF4.Dataset(path) as data:
        real = data["PBLH"][:].ravel()
    assert depth.mean() == pytest.approx(real.mean(), rel=0.02)
    assert np.sqrt(np.mean((depth - real) ** 2)) < 50


def capped_mixed_layer(count):
    """Dry columns with uniform potential temperature up to level 23, near 1.7 km, and a strong inversion above."""
    pressure, interfaces = columns(count)
    theta = 290 + 15 * np.maximum(22 - np.arange(30), 0)[:, None]
    temperature = (theta * (pressure / interfaces[-1]) ** KAPPA).astype(np.float32)
    layer = GAS_CONSTANT_DRY / GRAVITY * temperature * np.diff(interfaces, axis=0) / pressure
    height = np.cumsum(layer[::-1], axis=0)[::-1] - layer / 2
    return (temperature, np.zeros_like(temperature), pressure, interfaces), height


def random_case(count=70):
    air, _ = capped_mixed_layer(count)
    random = np.random.default_rng(1)
    u, v = (8 * random.standard_normal((2, 30, count))).astype(np.float32)
    scales = np.array([50, 100, 0.2, 0.2])[:, None]
    return u, v, air, SurfaceFluxes(*(scales * random.standard_normal((4, count))).astype(np.float32))


def test_column_momentum_changes_by_the_surface_stress():
    u, v, air, fluxes = random_case()
    before = u.copy(), v.copy()
    mix_momentum(u, v, *air, fluxes, DT)
    mass = np.diff(air[-1], axis=0).astype(float) / GRAVITY
    for old, new, stress in zip(before, (u, v), fluxes[2:], strict=True):
        np.testing.assert_allclose(((new - old) * mass).sum(0) / DT, stress, atol=1e-4)


def test_mixing_without_stress_makes_no_new_extremes_and_dissipates():
    u, v, air, fluxes = random_case()
    before = u.copy()
    mix_momentum(u, v, *air, fluxes._replace(stress_x=0 * u[0], stress_y=0 * u[0]), DT)
    assert (u.max(0) <= before.max(0) + 1e-5).all()
    assert (u.min(0) >= before.min(0) - 1e-5).all()
    assert (((u**2 - before**2) * np.diff(air[-1], axis=0)).sum(0) < 0).all()


def test_a_column_is_mixed_alike_in_any_company():
    u, v, air, fluxes = random_case()
    alone = [np.ascontiguousarray(field[..., 67:68]) for field in (u, v, *air, *fluxes)]
    mix_momentum(u, v, *air, fluxes, DT)
    mix_momentum(*alone[:6], SurfaceFluxes(*alone[6:]), DT)
    np.testing.assert_allclose(alone[0][:, 0], u[:, 67], atol=1e-4)


def test_a_neutral_layer_reaches_the_inversion_and_has_the_k_profile():
    air, height = capped_mixed_layer(1)
    temperature, _, pressure, interfaces = air
    friction, shear, dt = 0.4, 1e-3, 2.0
    stress = friction**2 * pressure[-1] / (GAS_CONSTANT_DRY * temperature[-1])
    u = (shear * height).astype(np.float32)
    before = u.astype(float)

    depth = mix_momentum(u, 0 * u, *air, SurfaceFluxes(*single(0, 0, 0, stress)), dt)

    assert height[22] < depth < height[22] + 0.05 * (height[21] - height[22])
    # Over a short step, what the levels under an interface gain is the flux rho K du/dz through it.
    gain = np.cumsum(((u - before) * np.diff(interfaces, axis=0))[::-1], axis=0)[::-1] / (GRAVITY * dt)
    z = (height[24:] + height[23:-1]) / 2
    density = interfaces[24:-1] / (GAS_CONSTANT_DRY * temperature[24:])
    np.testing.assert_allclose(
        gain[24:] / (density * shear), VON_KARMAN * friction * z * (1 - z / depth) ** 2, rtol=0.02
    )
