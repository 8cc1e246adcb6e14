"""Offline scores against sums written out in full."""

import json
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import parse_layout
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS, VerticalGrid
from nn_tools import offline
from nn_tools.baseline import fit_linear
from nn_tools.offline import evaluate
from nn_tools.samples import Window
from nn_tools.training.outcomes import find_bundles
from nn_tools.training_set import preprocess
from tools.made_up_history import truth, write_history


def passing(path, inputs, outputs, factor=1.0, grid=CAM_LEVELS):
    """A bundle whose outputs are its inputs times a factor."""
    layout = parse_layout(inputs, outputs, grid)
    n = layout.n_inputs
    write_bundle(path, Bundle([Dense(factor * np.eye(n), np.zeros(n))], np.zeros(n), np.ones(n), np.ones(n), layout))
    return path


@pytest.fixture
def history(tmp_path):
    return [write_history(tmp_path / "a.nc", range(1, 6), paper_names=True)]


def test_persistence_scores(history, tmp_path):
    (result,) = evaluate([passing(tmp_path / "b", "DT_PREV DQ_PREV:6-30", "DT DQ:6-30")], history)
    steps = [truth(step) for step in range(1, 6)]
    surface = np.array([step["PS"] for step in steps[1:]], dtype=float)[:, None]
    interfaces = 1e5 * np.array(CAM_LEVELS.hyai)[:, None, None] + np.array(CAM_LEVELS.hybi)[:, None, None] * surface
    weights = np.diff(interfaces, axis=1) * np.polynomial.legendre.leggauss(4)[1][:, None]
    assert result["samples"] == 4 * 32
    for name, key in {"heating": "DT", "moistening": "DQ"}.items():
        values = np.array([step[key] for step in steps], dtype=float)
        actual, predicted = values[1:], values[:-1].copy()
        predicted[:, : 5 if key == "DQ" else 0] = 0
        squares = (predicted - actual) ** 2
        anomaly = actual - np.average(actual, (0, 2, 3), weights, keepdims=True)
        expected = {
            "rmse": np.average(squares, weights=weights) ** 0.5,
            "rmse_lower": np.average(squares[:, 12:], weights=weights[:, 12:]) ** 0.5,
            "bias": np.average(predicted - actual, weights=weights),
            "r2": 1 - np.sum(weights * squares) / np.sum(weights * anomaly**2),
            "rmse_by_level": np.average(squares, (0, 2, 3), weights) ** 0.5,
            "rmse_by_latitude": np.average(squares, (0, 1, 3), weights) ** 0.5,
            "rmse_by_level_and_latitude": np.average(squares, (0, 3), weights) ** 0.5,
        }
        for score, value in expected.items():
            np.testing.assert_allclose(result[name][score], value, rtol=1e-6, err_msg=score)
    assert result["moistening"]["r2_by_level"][0] is None  # The truth there is constant.


def test_a_result_does_not_depend_on_the_other_bundles(history, tmp_path, monkeypatch):
    bundles = [passing(tmp_path / "a", "DT_PREV", "DT"), passing(tmp_path / "b", "V", "DT", 1e-6), tmp_path / "a"]
    alone = [evaluate([bundle], history)[0] for bundle in bundles]
    assert [result["samples"] for result in alone] == [128, 160, 128]
    assert evaluate(bundles, history) == alone
    monkeypatch.setattr(offline.errors, "_BUNDLES_PER_PASS", 2)
    assert evaluate(bundles, history) == alone


def test_an_overflowing_network_has_no_score_but_valid_json(history, tmp_path):
    (result,) = evaluate([passing(tmp_path / "b", "T", "DT", 1e38)], history)
    assert json.loads(json.dumps(result, allow_nan=False))["heating"]["rmse"] is None


def test_bundles_that_do_not_fit_are_refused(history, tmp_path):
    other_levels = replace(CAM_LEVELS, p0=9e4)
    bundle = passing(tmp_path / "b", "T", "DT", grid=other_levels)
    with pytest.raises(Refusal, match="other vertical levels"):
        evaluate([bundle], history)
    (bundle / "features.nml").unlink()
    with pytest.raises(Refusal, match="does not say what its inputs are"):
        evaluate([bundle], history)
    with pytest.raises(Refusal, match="not a bundle"):
        find_bundles([tmp_path / "nothing"])


def test_a_bundles_own_records_are_known_by_their_content(tmp_path):
    source = write_history(tmp_path / "a.nc", range(1, 21))
    data = preprocess([source], tmp_path / "set", "rh", window=Window(0, 11 / 48), validation_share=0.2)
    bundle = fit_linear(data.folder, tmp_path / "linear").folder

    def seen(path, **options):
        (result,) = evaluate([bundle], [path], **options)
        return list(result["records_seen"].values()), " ".join(result["notes"])

    counts, notes = seen(write_history(tmp_path / "renamed.nc", range(4, 21), case="other"), longitudes=2)
    assert counts == [5, 2] and "5 of the 17 records are its own training records" in notes
    assert seen(source, window=Window(11 / 48)) == ([0, 0], "")
    namesake = write_history(tmp_path / "namesake.nc", range(1, 21), warming=4)
    assert seen(namesake) == ([0, 0], "")

    provenance = json.loads((bundle / "provenance.json").read_text())
    for period in provenance["data"]["cases"]["control"].values():
        del period["marks"]  # as the first release wrote it
    (bundle / "provenance.json").write_text(json.dumps(provenance))
    assert seen(source)[0] == [8, 2] and "may be its own training" in seen(namesake)[1]
    assert seen(write_history(tmp_path / "finer.nc", range(1, 21), shape=(6, 8))) == ([0, 0], "")


def test_the_lower_levels_are_chosen_by_pressure(history, tmp_path):
    with xr.open_dataset(history[0]) as data:  # the lowest 20 of the 30 levels, so that 13-30 become 3-20
        data.isel(lev=slice(10, None), ilev=slice(10, None)).to_netcdf(tmp_path / "shallow.nc")
    levels = VerticalGrid(CAM_LEVELS.hyai[10:], CAM_LEVELS.hybi[10:])
    (shallow,) = evaluate([passing(tmp_path / "a", "DT_PREV", "DT", grid=levels)], [tmp_path / "shallow.nc"])
    (whole,) = evaluate([passing(tmp_path / "b", "DT_PREV", "DT")], history)
    assert shallow["heating"]["rmse_lower"] == pytest.approx(whole["heating"]["rmse_lower"], rel=1e-12)
