"""`hybridcam compare`: matching runs, the files that it writes, and what it refuses."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import parse_layout
from case_scripts.cases import runner
from case_scripts.cases.creation import create
from case_scripts.commands.compare import compare
from hybridcam.climates import CONTROL
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from nn_tools.comparison.matching import Source, compare_runs
from tools.made_up_climate import MadeUpClimate

RAIN = [(24, ["PRECT"])]


def call(*words):
    result = CliRunner().invoke(compare, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def short_run(folder, forcing=None, days=3, **climate):
    return MadeUpClimate(days=days, **climate).write(folder, RAIN, forcing)


def test_two_climates_give_a_page_with_its_numbers(made, tmp_path):
    references = "--reference", made / "cold_truth", "--reference", made / "warm_truth"
    warm, cold = json.loads(call(made / "warm", made / "cold", *references, "--out", tmp_path, "--json"))["runs"]
    assert (warm["climate"], warm["reference"], warm["base"]) == ("+4K", "warm_truth", "cold")
    assert (cold["climate"], cold["reference"], cold["base"], cold["findings"]) == ("Control", "cold_truth", None, [])
    assert cold["precipitation_mm_day"] == pytest.approx(3, abs=0.02)
    assert warm["responses"]["temperature"]["run"]["value"] == pytest.approx(4, abs=0.1)

    page = (tmp_path / "comparison.html").read_text()
    assert page.index("Rain hardly rises with warming") < page.index("<img")
    assert page.count("<img") == 2 * 9 + 4
    assert "For warm this needs FSNT and FLNT in the history." in page
    assert "http" not in page.split("<img")[0]
    with (tmp_path / "numbers.csv").open(encoding="utf-8") as file:
        rows = {(row["run"], row["kind"], row["number"]): row for row in csv.DictReader(file)}
    assert float(rows["warm", "response", "cess_feedback"]["reference"]) == pytest.approx(-2, abs=0.25)
    assert rows["warm", "mean", "water_stratosphere"]["verdict"] == "wrong"
    with xr.open_dataset(tmp_path / "run-1.nc") as fields:
        assert fields["response_temperature"].values == pytest.approx(4, abs=0.1)
        assert fields["bias_humidity"].sel(pressure=30).values == pytest.approx(0.298, abs=0.002)
        assert 0 < fields["bias_temperature_uncertainty"].max() < 0.5


def test_rain_is_the_mean_of_all_days_whatever_is_averaged(tmp_path):
    run = short_run(tmp_path, days=10)
    with xr.open_dataset(next(run.glob("*.nc")), decode_times=False) as file:
        daily = 86400e3 * file["PRECT"].mean("lon").values @ np.polynomial.legendre.leggauss(16)[1] / 2
    [found] = json.loads(call(run, "--days", "6:", "--json"))["runs"]
    assert found["precipitation_mm_day"] == pytest.approx(daily.mean())
    assert found["numbers"]["rain"]["run"]["value"] == pytest.approx(daily[6:].mean())
    with pytest.raises(Refusal, match="only from 0 to 10"):
        call(run, "--days", "20:", "--json")


def test_runs_are_matched_by_their_forcing_and_never_by_name(tmp_path):
    named_warm = short_run(tmp_path / "plus4k")
    really_warm = short_run(tmp_path / "a" / "control", warming=4)
    gas = short_run(tmp_path / "b" / "control", CONTROL | {"co2vmr": 710e-6})
    unknown = short_run(tmp_path / "unknown", {})
    references = [short_run(tmp_path / "one", warming=4), short_run(tmp_path / "two")]
    found = compare_runs([named_warm, really_warm, gas, unknown], references).to_dict()["runs"]
    assert [(run["name"], run["climate"], run["reference"]) for run in found] == [
        ("plus4k", "Control", "two"),
        ("a/control", "+4K", "one"),
        ("b/control", "co2vmr = 0.00071", None),
        ("unknown", "Sea surface not recorded", None),
    ]
    assert "No reference is known to have its forcing" in found[2]["notes"][0]
    assert "cess_feedback" not in found[2]["responses"]
    [alone] = compare_runs([unknown], references[:1]).runs
    assert "may be of different climates" in alone.card.notes[0]
    with pytest.raises(Refusal, match="record no difference in their forcing"):
        compare_runs([gas], [named_warm, references[1]])


def test_a_response_is_taken_only_between_runs_of_one_model(tmp_path):
    def source(name, model, warming):
        return Source(short_run(tmp_path / name, warming=warming), model=model)

    runs = [source("a", "x", 0), source("b", "y", 0), source("c", "y", -4), source("d", "z", -4)]
    found = compare_runs(runs).runs
    assert [entry.base and entry.base.name for entry in found] == [None, None, "b", None]
    assert "no response" in found[3].card.notes[0]


def test_only_the_same_comparison_replaces_a_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = short_run(Path("=<b>run$"))
    assert call(run).endswith("Wrote comparison/comparison.html\n")
    page = Path("comparison/comparison.html")
    assert "<b>run" not in page.read_text()
    assert "\n'=<b>run$," in Path("comparison/numbers.csv").read_text()
    assert "For =&lt;b&gt;run$ this needs T and PS in the history" in page.read_text()
    Path("comparison/notes.txt").write_text("mine")
    short_run(run, days=5)
    assert "in place of the earlier one" in call(run)
    assert json.loads(Path("comparison/comparison.json").read_text())["runs"][0]["days_recorded"] == [0, 5]
    assert Path("comparison/notes.txt").read_text() == "mine"

    for words in [run, "--days", "2:"], [short_run(Path("other"))]:
        with pytest.raises(Refusal, match="holds another comparison"):
            call(*words)
    with pytest.raises(Refusal, match="already exists"):
        call(run, "--out", "other")
    page.write_text("edited")
    with pytest.raises(Refusal, match="was changed after it was written"):
        call(run)
    assert page.read_text() == "edited"


def test_a_folder_without_history_is_refused(tmp_path):
    with pytest.raises(Refusal, match="holds no history"):
        call(tmp_path, "--json")


def test_a_case_that_crashed_or_has_not_begun_says_so(tmp_path):
    layers = [Dense(np.zeros((1, 1), "f4"), np.float32([25 / 1800]))]
    layout = parse_layout("T:3", "DT:3", CAM_LEVELS)
    write_bundle(tmp_path / "net", Bundle(layers, np.zeros(1), np.ones(1), np.ones(1), layout))
    values = {"host": "builtin", "climate": "control", "physics": "nn", "grid": "8x16", "steps": 20}
    crashed, idle = (create(tmp_path / name, values, "", networks=[tmp_path / "net"]) for name in ("crashed", "idle"))
    assert runner.run(crashed).state == "crashed"
    first, second = json.loads(call(crashed.folder, idle.folder, "--json", "--out", tmp_path / "out"))["runs"]
    assert first["findings"][0].startswith("The run crashed after 0.1")
    assert first["numbers"]["rain_99"]["needs"] == "daily PRECT"
    assert (second["state"], second["precipitation_mm_day"], second["findings"]) == ("created", None, [])
    assert "It has no history yet" in (tmp_path / "out" / "comparison.html").read_text()


@pytest.mark.skipif("HYBRIDCAM_TEST_DATA" not in os.environ, reason="needs real SPCAM3 output")
def test_real_spcam3_history(tmp_path):
    files = sorted(Path(os.environ["HYBRIDCAM_TEST_DATA"], "history").glob("control.*.nc"))
    folder = tmp_path / "control"
    folder.mkdir()
    for path in files:
        shutil.copy(path, folder)
    parts = [xr.load_dataset(path, decode_times=False)[["PRECT", "gw"]] for path in files]
    rain = xr.concat([part["PRECT"] for part in parts], "time").weighted(parts[0]["gw"]).mean()
    [found] = json.loads(call(folder, "--json", "--out", tmp_path / "out"))["runs"]
    assert found["precipitation_mm_day"] == pytest.approx(86400e3 * float(rain), rel=1e-5)
    assert found["numbers"]["jet_speed_north"]["needs"] == "U in the history"
    assert 2 < found["numbers"]["diurnal_peak"]["run"]["value"] < 8  # over the sea it rains most before dawn
