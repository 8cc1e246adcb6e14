from dataclasses import astuple, replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from cam_mods.bundle import Network, write_bundle
from cam_mods.coupler import Blowup, Coupler, find_blowup
from cam_mods.layout import compute_features, parse_layout, scatter_outputs, standard_layout
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid
from tests.cam_mods.samples import (
    DT,
    GRID,
    assert_close,
    columns,
    forward,
    input_slice,
    physical_bundle,
    stack,
    unscaled,
)

pytestmark = pytest.mark.usefixtures("both_builds")
STATE = columns(333, seed=1)


def expected(bundle, state=STATE):
    return scatter_outputs(bundle.layout, forward(bundle, compute_features(bundle.layout, state)))


@pytest.mark.parametrize("name", ["sh", "rh", "ev", "pt", "standard175"])
def test_a_step_is_the_network_applied_to_the_features(tmp_path, name):
    bundle = physical_bundle(tmp_path, standard_layout(name, GRID), moistening=1e-13)
    result = Coupler(tmp_path, GRID).step(STATE, DT)
    assert_close(result.heating, expected(bundle)["DT"])
    assert_close(result.moistening, expected(bundle)["DQ"])
    assert not result.water_added.any()
    outside = Network(tmp_path).evaluate(compute_features(bundle.layout, STATE))[1]
    assert outside.any()
    np.testing.assert_array_equal(result.out_of_range, outside)


def test_each_output_of_an_ensemble_is_the_mean_over_the_members_that_predict_it(tmp_path):
    layouts = [standard_layout("pt", GRID), parse_layout("V:3-9 SOLIN", "FSNT DT:10-30", GRID)]
    bundles = [physical_bundle(tmp_path / str(n), layout, n, moistening=1e-13) for n, layout in enumerate(layouts)]
    result = Coupler([tmp_path / "0", tmp_path / "1"], GRID).step(STATE, DT)
    whole, partial = map(expected, bundles)
    assert_close(result.heating[9:], (whole["DT"][9:] + partial["DT"][9:]) / 2)
    assert_close(result.heating[:9], whole["DT"][:9])
    assert_close(result.moistening, whole["DQ"])


@pytest.mark.parametrize(
    ("true", "inputs", "outputs", "cause"),
    [
        ("sh", "Q T PS SOLIN SHFLX LHFLX", "DT DQ", r"input 1 is described as Q\[1\]"),
        ("sh", "T RH PS SOLIN SHFLX LHFLX", "DT DQ", r"input 59 is described as RH\[29\]"),
        ("rh", "T Q PS SOLIN SHFLX LHFLX", "DT DQ", r"described as Q\[\d\]"),
        ("sh", "T Q:30 Q:1-29 SOLIN PS SHFLX LHFLX", "DT DQ", "described as SOLIN"),
        ("pt", "T RH PS SOLIN SHFLX LHFLX DT_PREV DQ_PREV", "DT DQ", "described as PS"),
        ("sh", "T Q PS SOLIN SHFLX LHFLX", "DQ DT", "described as DQ"),
    ],
)
def test_a_description_that_the_normalisation_contradicts_is_refused(tmp_path, true, inputs, outputs, cause):
    physical_bundle(tmp_path, standard_layout(true, GRID))
    (tmp_path / "features.nml").write_text(parse_layout(inputs, outputs, GRID).namelist())
    with pytest.raises(Refusal, match=cause):
        Coupler(tmp_path, GRID)


def test_the_first_step_takes_the_mean_of_previous_tendencies(tmp_path):
    bundle = physical_bundle(tmp_path, standard_layout("pt", GRID))
    first = {name: values for name, values in STATE.items() if not name.endswith("_PREV")}
    means = {
        name: np.tile(bundle.input_mean[input_slice(bundle.layout, name), None], 333) for name in STATE.keys() - first
    }
    assert_close(Coupler(tmp_path, GRID).step(first, DT).heating, expected(bundle, first | means)["DT"])


def test_water_stays_positive_and_the_budget_closes(tmp_path):
    bundle = physical_bundle(tmp_path, standard_layout("sh", GRID), moistening=3e-6)
    state = STATE | {"Q": STATE["Q"].copy()}
    state["Q"][4, :3] = [0, -1e-7, 1e-13]
    result = Coupler(tmp_path, GRID).step(state, DT)
    wanted = expected(bundle, state)["DQ"]

    after = state["Q"] + np.float32(DT) * result.moistening
    assert after.dtype == np.float32
    assert after.min() > 0.99e-12
    too_dry = state["Q"] + DT * wanted < 0
    assert 0.1 < too_dry.mean() < 0.9
    assert_close(result.limited, too_dry.mean(axis=0))
    assert after[too_dry].max() < 2e-8
    assert_close(result.moistening[~too_dry], wanted[~too_dry])

    mass = (1e5 * np.diff(GRID.hyai)[:, None] + np.diff(GRID.hybi)[:, None] * state["PS"]) / 9.80616
    assert_close(result.water_added, (mass * (result.moistening - wanted)).sum(axis=0))
    assert_close(state["LHFLX"] / 2.501e6 - result.precipitation, (mass * result.moistening).sum(axis=0))


def test_a_column_does_not_depend_on_its_neighbours(tmp_path):
    physical_bundle(tmp_path, standard_layout("ev", GRID), moistening=1e-6, layers=stack([125, 500, 333, 60]))
    with threadpool_limits(1):  # as in both hosts; threads would cut each block into pieces with ends of their own
        coupler = Coupler(tmp_path, GRID)
        together = astuple(coupler.step(STATE, DT))[:6]
        for part in [200], slice(5, 22), slice(7, 60), slice(100, 333), slice(None, None, -1):
            apart = astuple(coupler.step({name: values[..., part] for name, values in STATE.items()}, DT))[:6]
            for whole, piece in zip(together, apart, strict=True):
                np.testing.assert_array_equal(piece, whole[..., part])


def test_the_limit_does_not_hide_a_blowup(tmp_path):
    physical_bundle(tmp_path / "a", parse_layout("PS", "DQ:30", GRID), layers=stack([1, 1]))
    coupler = Coupler(tmp_path / "a", GRID)
    for value in np.nan, np.inf, -np.inf:
        result = coupler.step(STATE | {"PS": np.where(np.arange(333) == 9, value, STATE["PS"])}, DT)
        assert astuple(find_blowup({"DQ": result.moistening[29]}))[:2] == ("DQ", 9)


def test_bundles_that_do_not_suit_the_host_are_refused(tmp_path):
    bundle = physical_bundle(tmp_path / "good", standard_layout("sh", GRID))
    write_bundle(tmp_path / "foreign", unscaled(stack([64, 60])))
    write_bundle(tmp_path / "lagged", replace(bundle, layout=standard_layout("sh", GRID, "lagged")))
    physical_bundle(tmp_path / "idle", parse_layout("T", "PRECT", GRID))
    shifted = VerticalGrid(np.add(GRID.hyai, 1e-4), GRID.hybi)
    for names, grid, cause in [
        (["foreign"], GRID, "no features.nml"),
        (["good"], shifted, "vertical grid"),
        (["good"], VerticalGrid(GRID.hyai[4:], GRID.hybi[4:]), r"host's \(26 levels"),
        (["good", "lagged"], GRID, "solin_timing differs"),
        (["idle"], GRID, "neither DT nor DQ"),
        (["absent"], GRID, "no such folder"),
    ]:
        with pytest.raises(Refusal, match=cause):
            Coupler([tmp_path / name for name in names], grid)

    rounded = VerticalGrid(np.float32(GRID.hyai), np.float32(GRID.hybi))
    assert GRID.matches(rounded)
    assert not GRID.matches(shifted)
    with pytest.raises(Refusal, match="time step"):
        Coupler(tmp_path / "good", rounded).step(STATE, 0)


@pytest.mark.parametrize(
    ("name", "value", "is_blowup"),
    [("T", 100, False), ("T", 99, True), ("T", 401, True), ("V", -400, False), ("V", -401, True), ("Q", 1e9, False)],
)
def test_find_blowup(name, value, is_blowup):
    state = columns(50)
    state[name][12, 40] = value
    assert find_blowup(state) == (Blowup(name, 40, 13, value) if is_blowup else None)
    state["PS"][3] = np.inf
    assert find_blowup({"PS": state["PS"]}) == Blowup("PS", 3, 0, np.inf)
