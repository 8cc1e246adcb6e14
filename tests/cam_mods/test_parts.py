"""The physics beside a network, against budgets and formulas that share no code with the core."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from cam_mods.bundle import Bundle, Network, read_layout, write_bundle
from cam_mods.coupler import Coupler, optional_fields
from cam_mods.layers import Dense
from cam_mods.layout import FLUXES, compute_features, gather_outputs, parse_layout, whole_tendencies, with_known
from cam_mods.radiation.coefficients import read_tables
from cam_mods.upstream import upstream_keys
from hybridcam.errors import Refusal
from tests.cam_mods.samples import DT, GRID, assert_close, columns, physical_bundle
from tests.cam_mods.test_layout import relative_humidity

pytestmark = pytest.mark.usefixtures("both_builds")
CP, LV, LF = 1004.64, 2.501e6, 3.337e5
STATE = columns(333, seed=2)
MASS = (1e5 * np.diff(GRID.hyai)[:, None] + np.diff(GRID.hybi)[:, None] * STATE["PS"].astype(float)) / 9.80616
INPUTS = "T RH DT_PREV:remainder DQ_PREV:5-12:relative DQ_PREV:13-30 SOLIN"
OUTPUTS = "DT DQ:5-12:relative DQ:13-30 FSNT FSNS FLNT FLNS"
EVERY_PART = parse_layout(INPUTS, OUTPUTS, GRID, parts="clear_sky limit_heat condensation rain_deficit energy")


def constant(path, parts, heating=0.0, moistening=0.0):
    bias = np.concatenate([np.broadcast_to(heating, 30), np.broadcast_to(moistening, 30)])
    layout = parse_layout("PS", "DT DQ", GRID, parts=parts)
    write_bundle(path, Bundle([Dense(np.zeros((1, 60)), bias)], np.zeros(1), np.ones(1), np.ones(60), layout))
    return Coupler(path, GRID)


def test_what_training_takes_from_the_targets_a_step_gives_back(tmp_path):
    layout = replace(EVERY_PART, parts=("clear_sky",))
    physical_bundle(tmp_path, layout, moistening=1e-13)
    state = STATE | {"SOLIN": 1400 * np.abs(STATE["COSZRS"]) + 500, "COSZRS": np.abs(STATE["COSZRS"]) / 2 + 0.5}
    result, outputs = (
        Coupler(tmp_path, GRID).step(state, DT),
        Network(tmp_path).predict(compute_features(layout, state)),
    )
    targets = gather_outputs(layout, state | result.fluxes | {"DT": result.heating, "DQ": result.moistening})
    for place in slice(30), slice(30, 38), slice(38, 56), slice(58, 60):
        assert_close(targets[:, place], outputs[:, place])
    assert_close(result.moistening[4:12], outputs[:, 30:38].T * (state["Q"][4:12] + 1e-6))
    whole = whole_tendencies(layout, outputs, state)
    assert_close(whole["DT"], result.heating)
    assert_close(whole["DQ"][:12], result.moistening[:12])


def test_the_memory_is_what_the_clear_sky_leaves_over():
    features, known = compute_features(EVERY_PART, STATE), with_known(EVERY_PART, STATE)
    np.testing.assert_array_equal(features[:, 60:90].T, STATE["DT_PREV"] - known["DT_KNOWN"])
    assert_close(features[:, 90:98].T, STATE["DQ_PREV"][4:12] / (STATE["Q"][4:12] + 1e-6))


def test_the_clear_sky_answers_to_the_gases_and_closes_against_its_fluxes():
    usual, more = (with_known(EVERY_PART, STATE | {"CO2VMR": amount}) for amount in (355e-6, 1420e-6))
    np.testing.assert_array_equal(usual["DT_KNOWN"], with_known(EVERY_PART, STATE)["DT_KNOWN"])
    assert 3 < (usual["FLNT_KNOWN"] - more["FLNT_KNOWN"]).mean() < 12
    fsnt, fsns, flnt, flns = (more[f"{name}_KNOWN"] for name in FLUXES)
    np.testing.assert_allclose(CP * (MASS * more["DT_KNOWN"]).sum(0), fsnt - fsns - flnt + flns, atol=0.01)


def test_the_water_limit_takes_back_the_heat_of_what_it_does_not_condense(tmp_path):
    plain, careful = (
        constant(tmp_path / it, it, 1e-6 * LV / CP, -1e-6).step(STATE, DT) for it in ("none", "limit_heat")
    )
    assert careful.limited.min() > 0.3
    np.testing.assert_array_equal(plain.moistening, careful.moistening)
    assert (CP * plain.heating + LV * plain.moistening).max() > 2.4
    np.testing.assert_allclose(CP * careful.heating + LV * careful.moistening, 0, atol=1e-6)


def test_supersaturation_condenses_on_every_level_with_its_heat(tmp_path):
    wanted = np.random.default_rng(0).uniform(0.5, 1.3, STATE["Q"].shape)
    state = STATE | {"Q": np.float32(STATE["Q"] * wanted / relative_humidity(STATE))}
    result = constant(tmp_path, "condensation").step(state, DT)
    after = state | {"T": state["T"] + DT * result.heating, "Q": state["Q"] + DT * result.moistening}
    assert not result.moistening[wanted < 0.99].any()
    assert (result.moistening < 0).any(axis=1).all()
    np.testing.assert_allclose(relative_humidity(after)[wanted > 1.03], 1, atol=0.02)
    assert_close(CP * result.heating, -LV * result.moistening)
    assert_close(result.precipitation, STATE["LHFLX"] / LV - (MASS * result.moistening).sum(0))


def test_a_deficit_is_carried_until_rain_repays_it_and_is_bounded(tmp_path):
    coupler = constant(tmp_path, "rain_deficit", moistening=np.r_[np.zeros(20), np.full(10, 1.3e-8)])
    made, deficit, history = DT * 1.3e-8 * MASS[20:].sum(0), np.zeros(333), []
    for evaporation in [0 * made] * 3 + [2.5 * made] * 3:
        result = coupler.step(STATE | {"LHFLX": evaporation * LV / DT, "DEFICIT": deficit}, DT)
        stored = DT * (MASS * result.moistening).sum(0) - (result.deficit - deficit)
        np.testing.assert_allclose(stored, evaporation - DT * result.precipitation, atol=1e-6)
        assert_close(LV * result.moistening[20:] + CP * result.heating[20:], np.full((10, 333), LV * 1.3e-8))
        deficit = result.deficit
        history.append((deficit.mean(), DT * result.precipitation.mean()))
    one = made.mean()
    assert 2 * one < 0.2 < 3 * one
    expected = [(one, 0), (2 * one, 0), (0.2, 0), (0.2 - 1.5 * one, 0), (0, 3 * one - 0.2), (0, 1.5 * one)]
    np.testing.assert_allclose(history, expected, atol=1e-4)


def test_with_every_part_a_column_keeps_its_water_and_its_energy(tmp_path):
    physical_bundle(tmp_path, EVERY_PART, moistening=3e-8)
    state = STATE | {"T": STATE["T"] - np.float32(12), "DEFICIT": np.full(333, 0.1)}
    state["Q"] = np.float32(state["Q"] * np.linspace(0.1, 1.2, 333) / relative_humidity(state))
    result = Coupler(tmp_path, GRID).step(state, DT)
    fsnt, fsns, flnt, flns = result.fluxes.values()
    assert result.limited.any() and result.snow.any() and (result.deficit > 0.19).any()
    assert result.precipitation.min() == 0
    assert (state["Q"] + np.float32(DT) * result.moistening).min() > 0
    assert ((fsns >= 0) & (fsns <= fsnt) & (fsnt <= state["SOLIN"])).all()
    water = (MASS * result.moistening).sum(0) - (result.deficit - 0.1) / DT + result.precipitation
    np.testing.assert_allclose(LV * water, state["LHFLX"], atol=0.01)
    supply = state["SHFLX"] + state["LHFLX"] + fsnt - fsns - flnt + flns + LF * result.snow
    np.testing.assert_allclose((MASS * (CP * result.heating + LV * result.moistening)).sum(0), supply, atol=0.01)


@threadpool_limits.wrap(1)
def test_with_every_part_a_column_does_not_depend_on_its_neighbours(tmp_path):
    physical_bundle(tmp_path, EVERY_PART)
    coupler, state = Coupler(tmp_path, GRID), STATE | {"SOLIN": STATE["SOLIN"] * (np.arange(333) % 40 > 20)}
    whole = coupler.step(state, DT)
    for chosen in [7], slice(3, 20), slice(None, None, -1):
        part = coupler.step({name: values[..., chosen] for name, values in state.items()}, DT)
        for name in "heating", "moistening", "precipitation", "deficit":
            np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[..., chosen])


def test_a_value_that_is_not_finite_reaches_the_host(tmp_path):
    physical_bundle(tmp_path, EVERY_PART)
    result = Coupler(tmp_path, GRID).step(STATE | {"DQ_PREV": np.full_like(STATE["Q"], np.nan)}, DT)
    assert np.isnan(result.heating[-1]).all() and np.isnan(result.moistening[-1]).all()


def test_a_bundle_keeps_the_clear_sky_that_it_learned_beside(tmp_path):
    longwave, shortwave = (table.copy() for table in read_tables())
    longwave["continuum"] *= 2
    layout = replace(EVERY_PART, spectra=(longwave.tobytes(), shortwave[:5].tobytes()))
    physical_bundle(tmp_path / "own", layout)
    physical_bundle(tmp_path / "usual", EVERY_PART)
    assert read_layout(tmp_path / "own") == layout != read_layout(tmp_path / "usual")
    assert (with_known(layout, STATE)["FLNS_KNOWN"] < with_known(EVERY_PART, STATE)["FLNS_KNOWN"]).all()
    with pytest.raises(Refusal, match="its parts differ"):
        Coupler([tmp_path / "own", tmp_path / "usual"], GRID)


def test_history_fields_follow_from_the_parts_and_outputs():
    assert optional_fields([EVERY_PART]) == [*FLUXES, "PRECSC", "NNQDEF"]
    assert optional_fields([parse_layout("T", "DT FSNT", GRID, parts="Clear-Sky, condensation")]) == []


@pytest.mark.parametrize(
    ("inputs", "outputs", "parts", "cause"),
    [
        ("T", "DT", "clouds", "unknown part 'clouds'"),
        ("DT_PREV:remainder", "DT", "", "remainder needs the part clear_sky"),
        ("T", "DT DQ FSNT", "energy", "energy needs the outputs"),
        ("T", "DQ:1-9:relative DQ:9-30", "", "lists DQ a second time"),
        ("DT_KNOWN", "DT", "clear_sky", "unknown variable"),
    ],
)
def test_a_layout_that_cannot_work_is_refused(inputs, outputs, parts, cause):
    with pytest.raises(Refusal, match=cause):
        parse_layout(inputs, outputs, GRID, parts=parts)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("-18.969875, ", "", "45 finite numbers"), ("-18.969875", "NaN", "45 finite"), ("'clear_sky'", "''", "without")],
)
def test_damaged_coefficients_are_refused(tmp_path, old, new, cause):
    physical_bundle(tmp_path, parse_layout("T", "DT", GRID, parts="clear_sky"))
    (tmp_path / "features.nml").write_text((tmp_path / "features.nml").read_text().replace(old, new))
    with pytest.raises(Refusal, match=f"features.nml: .*{cause}"):
        Coupler(tmp_path, GRID)


def test_an_unmodified_spcam3_is_not_given_a_bundle_with_parts(tmp_path):
    physical_bundle(tmp_path, parse_layout("T Q PS SOLIN SHFLX LHFLX", "DT DQ", GRID, parts="condensation"))
    with pytest.raises(Refusal, match="needs condensation"):
        upstream_keys(tmp_path, "specific")
