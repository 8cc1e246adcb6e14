"""The learning and analysis commands, as a user types them, on real SPCAM3 files."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from case_scripts.cli import create_case_main, main
from case_scripts.namelist import TEMPLATES

SMALL_NETWORK = [
    "space.width=128",
    "space.hidden_layers=4,4",
    "space.learning_rate=[1e-3,1e-3]",
    "space.optimizer=adam",
    "space.dropout=[0,0]",
    "schedule=cosine",
]


@pytest.fixture
def call(monkeypatch, capsys):
    """Runs a command, checks its exit status, and returns what it printed."""

    def run(*arguments, fails=False, entry=main):
        monkeypatch.setattr("sys.argv", ["hybridcam", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            entry()
        printed = capsys.readouterr()
        complaint = f"{printed.err}{stopped.value.code}"
        assert bool(stopped.value.code) == fails, complaint
        return complaint if fails else printed.out

    return run


def test_a_network_trained_on_spcam3_runs_in_the_builtin_host(call, spcam3_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history = sorted((spcam3_data / "history").glob("control*"))
    printed = call("preprocess", *history, "--config", "RH", "--days", ":16", "--out", "set")
    assert "66,560 training and 7,168 validation samples of 64 inputs" in printed
    settings = [word for setting in SMALL_NETWORK for word in ("--set", setting)]
    call("train", "set", "--out", "trials", "--epochs", 4, "--batch-size", 512, "--threads", 1, *settings)
    call("train", "set", "--out", "linear", "--linear")
    call("convert", "trials/trial-0000/model.keras", "--normalization", "set", "--out", "converted")

    evaluate = ["evaluate", "trials", "converted", "linear", "--history", *history[2:], "--days", "16:"]
    trained, converted, linear = json.loads(call(*evaluate, "--json"))
    assert trained["samples"] == 48 * 16 * 32
    for tendency in ("heating", "moistening"):
        assert converted[tendency]["rmse"] == approx(trained[tendency]["rmse"], rel=1e-4)
        assert trained[tendency]["rmse"] < linear[tendency]["rmse"]
    assert f"{linear['heating']['rmse']:.3e}" in call(*evaluate).splitlines()[3]

    case = ["hybrid", "--climate", "control", "--physics", "nn", "--network", "converted", "--grid", "16x32"]
    initial = spcam3_data / "initial/control_spun_up.nc"
    call(*case, "--initial", initial, "--steps", 12, "--set", "nhtfrq=6", entry=create_case_main)
    Path("spcam3").mkdir()
    shutil.copy(history[-1], "spcam3")
    assert "no history to score" in call("score", "hybrid", "--reference", "spcam3", fails=True)
    call("case", "run", "hybrid")
    score = json.loads(call("score", "hybrid", "--reference", "spcam3", "--json"))
    assert (score["state"], score["days_survived"], score["days_recorded"]) == ("completed", 0.25, 0.25)
    assert 0 < score["zonal_temperature"] < 2  # six hours on, the climate is still SPCAM3's


def test_predict_gives_the_answers_of_fkb(call, spcam3_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = np.load(spcam3_data / "fkb_network_pairs.npz")
    predict = ["predict", spcam3_data / "fkb_network", "--inputs", "x.npy", "--out"]
    np.save("x.npy", np.asfortranarray(np.tile(pairs["inputs"], (65, 1)), ">f8"))  # more than one block
    call(*predict, "y.npy")
    error = np.load("y.npy") - np.tile(pairs["outputs"], (65, 1))
    assert np.all(np.abs(error) <= 1e-3 * np.abs(pairs["outputs"]).max(axis=0))
    assert "already exists" in call(*predict, "y.npy", fails=True)
    for rows, cause in [
        (pairs["inputs"][:, :64], "rows of 94"),
        (np.where(np.arange(256)[:, None] == 7, np.nan, pairs["inputs"]), "row 7"),
        (np.array([{}], object), "x.npy is not"),
    ]:
        np.save("x.npy", rows)
        assert cause in call(*predict, "z.npy", fails=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.npy", "y.npy"]


def test_regridded_history_scores_nothing_against_its_source(call, write_history, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write_history(Path("fine"), range(5), lambda day, sigma, lat, lon: 250 + day + lat / 9 + lon / 90)
    call("regrid", source, "--grid", "4X8", "--out", Path("coarse", source.name))
    printed = call("score", "coarse", "--reference", "fine")
    assert re.search(r"^temperature, K +0\.000 +-$", printed, re.MULTILINE)
    assert "compared on 4x8" in printed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("preprocess . --out new", "--config"),
        ("preprocess . --config rh --inputs T --out new", "not both"),
        ("preprocess . --config rh --days 9:3 --out new", "start before it stops"),
        ("preprocess . --config rh --days 3-9 --out new", "such as 10:30"),
        ("train . --out new --set space.widht=[1,2]", "space.widht: unknown setting"),
        ("train . --out new --set epochs", "KEY=VALUE"),
        ("train . --out new --epochs 3 --set epochs=4", "twice"),
        ("train . --out new --set space=3 --set space.width=[1,2]", "space"),
        ("train . --out new --linear --epochs 3", "no training settings"),
        ("convert . --out new.keras --config rh", "no option"),
        ("evaluate . --history missing.nc", "missing.nc"),
        ("score . --reference .", "no history files"),
        ("regrid notes.txt --grid 64 --out new", "such as 64x128"),
        ("regrid notes.txt --grid 64x128 --out new", "not a netCDF file"),
    ],
)
def test_mistakes_are_named_and_make_nothing(call, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("not netCDF")
    assert cause in call(*line.split(), fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_shipped_network_is_known_by_its_name(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.loadtxt(TEMPLATES / "networks/robust/inp_sub.txt")[None])
    assert "1 rows of 58 outputs" in call("predict", "robust", "--inputs", "x.npy", "--out", "y.npy")
