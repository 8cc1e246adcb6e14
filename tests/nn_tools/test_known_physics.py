"""Training beside a known part, on several grids, and on copies in other climates."""

import numpy as np
import pytest
from click.testing import CliRunner

from cam_mods.bundle import read_layout, read_provenance
from cam_mods.layout import compute_features, parse_layout, standard_layout, with_known
from case_scripts.commands import learning
from hybridcam.configurations import robust_definition
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from nn_tools.baseline import fit_linear
from nn_tools.conversion import convert
from nn_tools.offline import evaluate
from nn_tools.training_set import preprocess
from nn_tools.training_set.warming import warmed
from tools.made_up_history import truth, write_history

CP, LV, RD = 1004.64, 2.501e6, 287.04
LAYOUT = parse_layout("T RH DT_PREV:remainder DQ_PREV LHFLX", "DT DQ", CAM_LEVELS, parts="clear_sky")
SIGMA = CAM_LEVELS.hyam + CAM_LEVELS.hybm
MASS = 1e5 * np.diff(np.add(CAM_LEVELS.hyai, CAM_LEVELS.hybi))[:, None] / 9.80616


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return [write_history(tmp_path_factory.mktemp("history") / "control.nc", range(21), radiation=True)]


def feature(name, columns):
    return compute_features(parse_layout(name, "DT", CAM_LEVELS), columns).T


@pytest.fixture(scope="module")
def convecting():
    """Three like columns: a moist adiabat under an isothermal stratosphere, heated by rain of 200 W/m2."""
    columns = {"PS": np.full(3, 1e5), "T": np.full((30, 3), 298.0), "Q": np.full((30, 3), 0.016)}
    for k in range(28, -1, -1):
        below = columns["T"][k + 1]
        saturation = (columns["Q"] / feature("Q:rh", columns))[k + 1] * (SIGMA[k] < 0.93)
        lapse = (RD * below + LV * saturation) / (CP + LV**2 * saturation / (461.5 * below**2))
        columns["T"][k] = np.maximum(below - lapse * np.log(SIGMA[k + 1] / SIGMA[k]), 195)
    columns["Q"] *= 0.8 / feature("Q:rh", columns)
    shape = np.sin(np.pi * np.clip((SIGMA[:, None] - 0.2) / 0.7, 0, 1)) * np.ones(3)
    shape /= (MASS * shape).sum(0)
    columns |= {"DT": 200 / CP * shape, "DQ": -100 / LV * shape, "DT_KNOWN": 0 * shape, "LHFLX": np.full(3, 100)}
    return {name: np.float32(values) for name, values in columns.items()}


def test_no_warming_changes_nothing(convecting):
    for name, values in warmed(LAYOUT, convecting, np.zeros(3, "f4")).items():
        np.testing.assert_allclose(
            values, convecting[name], rtol=1e-4, atol=1e-4 * np.abs(values).max() * (name[0] == "D")
        )


def test_a_warmed_column_stays_on_its_moist_adiabat_and_convects_higher(convecting):
    kelvin = np.float32([-4, 4, 8])
    after = warmed(LAYOUT, convecting, kelvin)
    change, free = after["T"] - convecting["T"], (SIGMA > 0.25) & (SIGMA < 0.9)
    np.testing.assert_allclose(change[-1], kelvin, atol=1e-4)
    assert (change[SIGMA.searchsorted(0.25)] / kelvin > 1.7).all()
    assert not change[:3].any()
    np.testing.assert_allclose(feature("Q:rh", after), 0.8, rtol=1e-4)
    buoyancy = [feature("T:buoyancy", each)[free] for each in (convecting, after)]
    assert np.abs(buoyancy[1] - buoyancy[0]).max() < 0.06  # under 2 K, where the air has warmed by 20
    centre = [(MASS * SIGMA[:, None] * it["DT"])[:14].sum(0) for it in (convecting, after)]
    assert (np.sign(centre[1] - centre[0]) == np.sign(kelvin)).all()


def test_a_warmed_column_keeps_its_budgets(convecting):
    after = warmed(LAYOUT, convecting, np.float32([-4, 4, 8]))
    growth = after["LHFLX"] / 100
    assert np.log(growth) / [-4, 4, 8] == pytest.approx(0.7 * LV / (461.5 * 298**2), rel=0.07)
    np.testing.assert_allclose(after["LHFLX"] - LV * (MASS * after["DQ"]).sum(0), 200 * growth, rtol=1e-4)
    np.testing.assert_allclose((MASS * (CP * after["DT"] + LV * after["DQ"])).sum(0), after["LHFLX"], rtol=1e-4)


def test_targets_lack_the_clear_sky_and_evaluation_adds_it_back(history, tmp_path):
    data = preprocess(history, tmp_path / "set", inputs="T SOLIN", outputs="DT FLNT", parts="clear_sky")
    first = {name: values.reshape(*values.shape[:-2], -1) for name, values in truth(1).items()}
    known = with_known(data.layout, first | {"TS": first["T"][-1] + 1})
    targets = np.load(data.folder / "train_outputs.npy")[:32]
    np.testing.assert_allclose(targets[:, :30].T, first["DT"] - known["DT_KNOWN"], atol=2e-8)
    np.testing.assert_allclose(targets[:, 30], first["T"][15] - known["FLNT_KNOWN"], atol=1e-3)
    [errors] = evaluate([fit_linear(data.folder, tmp_path / "linear").folder], history)
    assert abs(errors["heating"]["bias"]) < 0.2 * np.abs(known["DT_KNOWN"]).mean()


def test_robust_is_a_configuration_of_every_command(history, tmp_path):
    def run(command, *words):
        result = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    assert f"{2 * 17 * 32:,} training and 64 validation" in run(
        learning.preprocess, *history, "--config", "Robust", "--out", tmp_path / "set"
    )
    run(learning.train, tmp_path / "set", "--out", tmp_path, "--epochs", 1, "--set", "space.width=8")
    trained = read_provenance(tmp_path / "trial-0000")
    assert read_layout(tmp_path / "trial-0000") == standard_layout("robust", CAM_LEVELS, "lagged")
    assert (trained["config"], trained["hyperparameters"]["width"]) == ("robust", 8)
    assert trained["settings"]["memory_noise"] == robust_definition()["training"]["memory_noise"]
    assert trained["data"]["warming"] == robust_definition()["warming"]

    convert(tmp_path / "trial-0000", tmp_path / "fewer", parts="clear_sky energy")
    assert read_layout(tmp_path / "fewer").parts == ("clear_sky", "energy")
    with pytest.raises(Refusal, match="settled in training"):
        convert(tmp_path / "trial-0000", tmp_path / "none", parts="none")


def test_runs_on_several_grids_make_one_training_set(history, tmp_path):
    finer = write_history(tmp_path / "finer.nc", range(11), case="finer", shape=(8, 16))
    both = preprocess([*history, finer], tmp_path / "both", "rh")
    alone = [preprocess(files, tmp_path / str(i), "rh") for i, files in enumerate([history, [finer]])]
    assert both.origin["cases"].keys() == {"control", "finer"}
    rows = [np.load(it.folder / "train_inputs.npy") for it in (both, *alone)]
    assert sorted(map(bytes, rows[0])) == sorted(map(bytes, np.vstack(rows[1:])))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"config": "rh", "warming": (-4, 4)}, "needs the part clear_sky"),
        ({"config": "robust", "warming": (-40, 4)}, "within -10 to 12 K"),
    ],
)
def test_warming_that_has_no_theory_is_refused(history, tmp_path, options, cause):
    with pytest.raises(Refusal, match=cause):
        preprocess(history, tmp_path / "set", **options)


def test_history_without_the_sea_is_refused_by_name(tmp_path):
    with pytest.raises(Refusal, match=r"old\.nc has no variable TS"):
        preprocess([write_history(tmp_path / "old.nc", range(3))], tmp_path / "set", "rh", parts="clear_sky")
