"""The radiation scheme against known solutions, budgets and invariances."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm

from cam_mods.radiation.coefficients import (
    PACKAGED_FILE,
    PRESSURE_KNOTS,
    emission_shares,
    read_tables,
    table_from,
    write_tables,
)
from cam_mods.radiation.gases import Gases
from cam_mods.radiation.scheme import Radiation, optical_setup
from hybridcam.constants import GRAVITY, HEAT_CAPACITY_DRY
from hybridcam.errors import Refusal
from tools.radiation_fit.columns import random_columns
from tools.radiation_fit.scores import scheme_results

pytestmark = pytest.mark.usefixtures("both_builds")
DIFFUSIVITY, DIFFUSE_ALBEDO, STEFAN_BOLTZMANN = 1.66, 0.06, 5.67e-8
COLUMNS = random_columns(8, seed=7)
EVEN = [0] * (len(PRESSURE_KNOTS) - 1)  # no change with pressure
TRANSPARENT = {"dry": [-80, *EVEN], "vapour": [-80, *EVEN], "ozone": [-80, 0]}


def compute(inputs, radiation=None):
    outputs = [np.full_like(like, np.nan) for like in (inputs[1], inputs[1], inputs[1][:4])]
    (radiation or Radiation(Gases())).compute(*inputs, *outputs)
    return outputs


def with_three_cloud_columns():
    blocks = [COLUMNS.block(index)[1] for index in range(3)]
    return [np.concatenate(parts, 1) if parts[0].ndim == 3 else parts[0] for parts in zip(*blocks, strict=True)]


def grey_tables(absorption):
    point = TRANSPARENT | {"dry": [np.log(absorption), *EVEN], "planck": [1, 0, 0], "sunlight": 1}
    return table_from([point]), table_from([point])


def direct_albedo(mu):
    return 0.026 / (mu**1.7 + 0.065) + 0.15 * (mu - 0.1) * (mu - 0.5) * (mu - 1)


def one_thick_layer(columns):
    """All the air but a millionth lies in the lowest layer, which holds 1e4 kg/m2 and a cloud of 1 kg/m2."""
    interfaces = 1e4 * GRAVITY * np.append(np.linspace(1e-7, 1e-6, 30), 1)[:, None] * np.ones_like(columns.insolation)
    liquid = np.zeros_like(columns.humidity)
    liquid[-1] = 1e-4
    return replace(columns, interface_pressure=interfaces, cloud_liquid=liquid, cloud_ice=0 * liquid)


def test_the_sea_and_the_ice_follow_their_formulae():
    mu, kelvin = np.linspace(0.001, 1, 16), np.array([[150.0, 194, 205, 226, 258, 300]])
    radius, albedo = optical_setup(kelvin, mu)
    np.testing.assert_allclose(albedo, direct_albedo(mu), rtol=1e-5)
    np.testing.assert_allclose(radius, [[13, 13, 23.25, 37.8, 130, 130]], rtol=1e-6)


@pytest.mark.parametrize("depth", np.geomspace(1e-5, 1e4, 10))
def test_a_layer_of_any_depth_attenuates_the_beam_exponentially(depth):
    columns = one_thick_layer(COLUMNS)
    fsns = scheme_results(columns, grey_tables(depth / 1e4))[1][1]
    found = fsns / columns.insolation / (1 - direct_albedo(columns.cos_zenith))
    slant = depth / columns.cos_zenith
    assert (np.abs(found - np.exp(-slant)) < np.where(slant < 1, 1e-5, 6e-4)).all()


@pytest.mark.parametrize(
    ("absorption", "scattering", "secant"),
    [(0, 0.01, 1), (0, 8, 3), (0.1, 2, 1.2), (2, 0.5, 5), (1e-5, 1e-4, 50), (0.5, 0.5, np.sqrt(1.4125))],
    ids=["thin", "conservative", "cloud", "absorbing", "low sun", "at the pole of the solution"],
)
def test_a_layer_solves_the_two_stream_equations(absorption, scattering, secant):
    forward = 0.75 * scattering * 0.45
    backward, source = 0.75 * scattering - forward, scattering * secant / 2
    loss, slant = 2 * absorption + backward, (absorption + scattering) * secant
    across = expm(np.array([[loss, -backward, forward - source], [backward, -loss, source + forward], [0, 0, -slant]]))
    # What leaves the top is such that the sea reflects what reaches it.
    sea = np.array([1, -DIFFUSE_ALBEDO, -direct_albedo(1 / secant)])
    up = -(sea @ across[:, 2]) / (sea @ across[:, 0])
    exact = 1 - up, np.array([-1, 1, 1]) @ across @ [up, 0, 1]

    cloud = {"cloud_absorption": [absorption, 0, 0], "cloud_scattering": [scattering, 0, 0]}
    table = table_from([TRANSPARENT | cloud | {"sunlight": 1, "cloud_asymmetry": [0.45, 0, 0]}])
    ones = np.ones_like(COLUMNS.insolation)
    columns = replace(one_thick_layer(COLUMNS), insolation=ones, cos_zenith=ones / secant)
    found = scheme_results(columns, (table, table))[1][:2, 0]
    np.testing.assert_allclose(found, exact, atol=6e-4 * min(absorption + scattering, 1) + 1e-6)


def test_grey_isothermal_air_matches_the_analytic_fluxes():
    columns = replace(COLUMNS, temperature=np.full_like(COLUMNS.temperature, 250))
    _, (fsnt, fsns, flnt, flns) = scheme_results(columns, grey_tables(5e-5))
    above, total = 5e-5 * columns.interface_pressure[[0, -1]] / GRAVITY
    air, sea = STEFAN_BOLTZMANN * 250.0**4, STEFAN_BOLTZMANN * columns.surface_temperature**4
    # The lowest layer's source bends towards the sea's temperature, which adds a little emission both ways.
    np.testing.assert_allclose(flns, sea - air * -np.expm1(-DIFFUSIVITY * total), atol=0.02)
    upward = air + (sea - air) * np.exp(-DIFFUSIVITY * (total - above))
    np.testing.assert_allclose(flnt, upward - air * -np.expm1(-DIFFUSIVITY * above), atol=0.02)

    albedo = direct_albedo(columns.cos_zenith)
    beam_at_top, beam_at_sea = columns.insolation * np.exp(-np.array([above, total]) / columns.cos_zenith)
    np.testing.assert_allclose(fsns, beam_at_sea * (1 - albedo), atol=0.1)
    np.testing.assert_allclose(fsnt, beam_at_top - beam_at_sea * albedo * np.exp(-2 * (total - above)), atol=0.1)


def test_cloud_that_only_scatters_heats_nothing_and_reflects_as_theory_says():
    point = TRANSPARENT | {"sunlight": 1, "cloud_scattering": [40, 0, 0], "cloud_asymmetry": [0.45, 0, 0]}
    columns = replace(COLUMNS, cloud_liquid=np.full_like(COLUMNS.cloud_liquid, 1e-4))
    heating, (_, fsns, _, _) = scheme_results(columns, (table_from([point]), table_from([point])))
    assert np.abs(heating[1]).max() < 0.01

    # Without absorption, up - down is the same at all depths, and the equations integrate directly.
    backward = 0.75 * 0.55 * 40 * 1e-4 * np.ptp(columns.interface_pressure, axis=0) / GRAVITY
    entering = 0.5 + 0.75 * columns.cos_zenith
    expected = columns.insolation * entering / (backward + 1 / (1 - DIFFUSE_ALBEDO))
    np.testing.assert_allclose(fsns, expected, rtol=1e-3)


def test_heating_closes_against_the_fluxes():
    inputs = with_three_cloud_columns()
    longwave, shortwave, (fsnt, fsns, flnt, flns) = compute(inputs)
    capacity = HEAT_CAPACITY_DRY / GRAVITY * np.diff(inputs[0].astype(float), axis=0)[:, None]
    np.testing.assert_allclose((shortwave * capacity).sum(0), fsnt - fsns, atol=2e-4)
    np.testing.assert_allclose((longwave * capacity).sum(0), flns - flnt, atol=2e-4)


def test_a_column_does_not_depend_on_its_neighbours():
    inputs = with_three_cloud_columns()
    inputs[7][::2], inputs[8][::2] = 0, -0.3
    radiation = Radiation(Gases())
    together = compute(inputs, radiation)
    for lane in range(16):
        column = lane % 3
        alone = [array[:, [column]] if array.ndim == 3 else array for array in inputs]
        found = compute([np.ascontiguousarray(array[..., [lane] * 16]) for array in alone], radiation)
        for one, many in zip(found, together, strict=True):
            assert one[:, 0, 5].tobytes() == many[:, column, lane].tobytes()
    assert not together[1][..., ::2].any() and together[1][0, :, 1::2].all()


@pytest.mark.parametrize("kelvin", [100, 260, 400])
@pytest.mark.parametrize("water", [0, 1e-3, 0.05])
def test_extreme_columns_stay_physical(kelvin, water):
    uniform = np.ones_like(COLUMNS.temperature)
    cos_zenith = np.geomspace(1e-6, 1, COLUMNS.cos_zenith.size)
    columns = replace(COLUMNS, temperature=kelvin * uniform, surface_temperature=kelvin * uniform[0])
    columns = replace(columns, humidity=water * uniform, cloud_liquid=water * uniform, cloud_ice=water * uniform)
    heating, (fsnt, fsns, flnt, flns) = scheme_results(
        replace(columns, cos_zenith=cos_zenith, insolation=1400 * cos_zenith)
    )
    black_body = STEFAN_BOLTZMANN * kelvin**4
    assert (heating[0] < 0.01).all() and (heating[1] > -0.01).all()  # isothermal air can only cool to space
    assert ((flnt > 0) & (flnt < black_body) & (flns > -1e-3) & (flns < flnt)).all()
    assert ((fsns >= 0) & (fsns < fsnt) & (fsnt < 1400 * cos_zenith)).all()


def test_negative_water_counts_as_none():
    def results(amount):
        water = np.full_like(COLUMNS.humidity, amount)
        return scheme_results(replace(COLUMNS, humidity=water, cloud_liquid=water, cloud_ice=water))[0]

    np.testing.assert_array_equal(results(-1e-4), results(0))


def test_arrays_of_the_wrong_shape_are_rejected():
    inputs = with_three_cloud_columns()
    inputs[2] = inputs[2][:, :2].copy()
    with pytest.raises(ValueError, match="shape"):
        compute(inputs)


def test_the_packaged_shares_add_up_to_one():
    longwave, shortwave = read_tables()
    emission = emission_shares(longwave, 50)
    np.testing.assert_allclose([*emission.sum(0), shortwave["sunlight"].sum()], 1, atol=5e-4)


def test_coefficients_survive_their_file_and_another_format_is_refused(tmp_path):
    write_tables(tmp_path / "copy.json", *read_tables())
    assert (tmp_path / "copy.json").read_text() == PACKAGED_FILE.read_text()
    (tmp_path / "later.json").write_text('{"format": 2}')
    with pytest.raises(Refusal, match=r"later\.json has coefficient format 2"):
        read_tables(tmp_path / "later.json")


@pytest.mark.parametrize(
    ("amounts", "key"),
    [({"co2": 355}, "co2vmr"), ({"co2": 1e-4}, "co2vmr"), ({"ch4": -1e-9}, "ch4vmr"), ({"cfc12": np.nan}, "f12vmr")],
)
def test_gases_outside_the_fitted_range_are_refused(amounts, key):
    with pytest.raises(Refusal, match=key):
        Gases(**amounts)


def test_the_ends_of_the_fitted_range_are_accepted():
    assert list(Gases(1420e-6, 3.428e-6, 0, 0.56e-9, 0).variables().values()) == [1420e-6, 3.428e-6, 0, 0.56e-9, 0]
    assert Gases.of({"co2vmr": 177.5e-6}).variables()["CO2VMR"] == 177.5e-6
