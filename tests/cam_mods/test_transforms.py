"""Relative humidity in cold air, plume buoyancy and the scaled latent heat flux."""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, optimize

from cam_mods.bundle import Network, read_layout
from cam_mods.coupler import Coupler
from cam_mods.layout import compute_features, parse_layout, standard_layout
from cam_mods.upstream import upstream_keys
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid
from tests.cam_mods.samples import DT, GRID, assert_close, columns, physical_bundle
from tests.cam_mods.test_layout import relative_humidity

pytestmark = pytest.mark.usefixtures("both_builds")
G, CP, LV = 9.80616, 1004.64, 2.501e6


def features(inputs, state, grid=GRID):
    return compute_features(parse_layout(inputs, "DT", grid), state).T


def test_bounded_humidity_has_a_ceiling_in_cold_air_only_and_no_jump():
    state = columns(4001)
    state["T"][:] = t = np.linspace(150, 310, 4001, dtype="f4")
    wanted = np.geomspace(0.01, 1000, 30)[:, None]
    state["Q"] = (state["Q"] * wanted / relative_humidity(state)).astype("f4")
    bounded, unbounded = features("RH", state), features("Q:rh", state)
    np.testing.assert_array_equal(bounded[unbounded <= 1.2], unbounded[unbounded <= 1.2])
    assert bounded[:, t <= 233.16].max() == np.float32(1.2)
    for level, rh in enumerate(wanted[:, 0]):
        np.testing.assert_allclose(bounded[level], np.interp(t, [233.16, 253.16], [min(rh, 1.2), rh]), atol=2e-6 * rh)


def test_upstream_humidity_collapses_at_185_kelvin():
    state = columns(4)
    state["T"][:] = [290, 185.001, 185, 180]
    upstream, unbounded = features("Q:rh_upstream", state), features("Q:rh", state)
    np.testing.assert_array_equal(upstream[:, :2], unbounded[:, :2])
    vapour_pressure = 461 / 287 * state["Q"][0] * (1e5 * GRID.hyam[0] + GRID.hybm[0] * state["PS"])
    assert (vapour_pressure / upstream[0])[2:] == approx([2.34, 2.27], abs=0.005)


@pytest.mark.parametrize(
    ("kind", "name"), [("bounded", "rh_bounded"), ("unbounded", "rh"), ("upstream", "rh_upstream")]
)
def test_the_shorthand_follows_the_choice_and_an_unmodified_spcam3_has_no_bound(tmp_path, kind, name):
    assert [e.transform for e in parse_layout("RH:2 Q:3:rh", "DT", GRID, relative_humidity=kind).inputs] == [name, "rh"]
    physical_bundle(tmp_path, standard_layout("rh", GRID, relative_humidity=kind))
    assert read_layout(tmp_path).inputs[1].transform == name
    if kind == "bounded":
        with pytest.raises(Refusal, match="bounded in cold air"):
            upstream_keys(tmp_path, "relative")
    else:
        assert upstream_keys(tmp_path, "relative")["inputlength"] == 64


def test_both_against_their_definitions():
    state = columns(1000)
    t, q = state["T"].astype(float), state["Q"].astype(float)
    q_sat = q / relative_humidity(state)
    log_pressure = np.log(1e5 * GRID.hyam[:, None] + GRID.hybm[:, None] * state["PS"])
    scale_height = (287 * (1 - q) + 461 * q) * t / G
    height = integrate.cumulative_trapezoid(scale_height[::-1], -log_pressure[::-1], axis=0, initial=0)[::-1]
    excess = CP * t[-1] + LV * q[-1] - (CP * t + LV * q_sat + G * height)
    buoyancy = G * excess / (CP * t * (1 + LV**2 * q_sat / (461 * CP * t**2)))
    np.testing.assert_allclose(features("T:buoyancy", state), buoyancy, rtol=1e-5, atol=1e-7)

    deficit = q_sat[-1] - q[-1]
    assert 0 < np.mean(deficit < 1e-4) < 0.5
    scaled = state["LHFLX"] / LV / np.where(deficit < 1e-4, 1e-4, deficit)
    expected = [*buoyancy[6:9], scaled, t[7], buoyancy[29]]
    found = features("T:7-9:buoyancy LHFLX:scaled T:8 T:30:buoyancy", state)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


def bolton_humidity(t, p):
    return 0.622 * 611.2 * np.exp(17.67 * (t - 273.15) / (t - 29.65)) / p


@pytest.mark.parametrize("surface", [295, 303])
def test_a_moist_adiabat_is_neutral_and_a_colder_level_is_buoyant(surface):
    grid = VerticalGrid(np.zeros(11), np.linspace(0.7, 1, 11))
    p, t = 1e5 * grid.hybm, np.full(10, float(surface))

    def energy_gain(above, k):
        q = bolton_humidity(np.array([above, t[k + 1]]), p[k : k + 2])
        lift = 287 * np.mean([above, t[k + 1]] * (1 + 0.608 * q)) * np.log(p[k + 1] / p[k])
        return CP * (above - t[k + 1]) + LV * (q[0] - q[1]) + lift

    for k in range(8, -1, -1):
        t[k] = optimize.brentq(energy_gain, 250, 310, args=(k,))
    state = {"T": t[:, None], "Q": bolton_humidity(t, p)[:, None], "PS": [1e5]}
    np.testing.assert_allclose(features("T:buoyancy", state, grid), 0, atol=0.02 * G / 300)
    t[0] -= 1
    assert features("T:1:buoyancy", state, grid).item() == approx(G / t[0], rel=0.05)


def test_a_bulk_flux_scales_to_its_exchange_rate_at_any_temperature():
    t = np.array([280.0, 300.0, 308.0])
    q_sat = bolton_humidity(t, 99e3)
    state = {"T": [t], "Q": [0.8 * q_sat], "PS": [1e5] * 3, "LHFLX": LV * 0.012 * 0.2 * q_sat}
    np.testing.assert_allclose(features("LHFLX:scaled", state, VerticalGrid((0, 0), (0.98, 1))), 0.012, rtol=0.015)


def test_a_bundle_couples_with_them_but_not_in_an_unmodified_spcam3(tmp_path):
    for name, inputs in ("b", "T:buoyancy RH PS SOLIN SHFLX LHFLX"), ("s", "T RH PS SOLIN SHFLX LHFLX:scaled"):
        layout = parse_layout(inputs, "DT DQ", GRID, relative_humidity="unbounded")
        physical_bundle(tmp_path / name, layout)
        assert read_layout(tmp_path / name) == layout
        state, coupler = columns(301), Coupler(tmp_path / name, GRID)
        heating = coupler.step(state, DT).heating
        assert_close(heating, Network(tmp_path / name).predict(compute_features(layout, state))[:, :30].T)
        alone = coupler.step({key: values[..., 300:] for key, values in state.items()}, DT).heating
        np.testing.assert_array_equal(alone, heating[:, 300:])
        with pytest.raises(Refusal, match=r"has no vector with the inputs .*:(buoyancy|scaled)"):
            upstream_keys(tmp_path / name, "relative")


def test_what_they_need_and_how_they_are_named():
    layout = parse_layout("t:30:Buoyancy lhflx:scaled", "DT", GRID)
    assert layout.variables == ("T", "Q", "PS", "LHFLX")
    assert layout.input_labels() == ["BUOYANCY[30]", "LHFLX:scaled"]
    with pytest.raises(Refusal, match="that transform is for LHFLX"):
        parse_layout("SHFLX:scaled", "DT", GRID)
