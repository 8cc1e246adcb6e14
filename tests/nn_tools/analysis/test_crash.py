"""`hybridcam diagnose`, on networks that are made to blow up or drift in a known way."""

import json
import shutil

import netCDF4
import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx

from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import parse_layout
from case_scripts.cases import runner
from case_scripts.cases.creation import create
from case_scripts.commands.analysis import diagnose
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from nn_tools.diagnosis.members import first_to_leave
from tools.made_up_history import write_history

HEATING = 25 / 1800


def call(*words, status=0):
    result = CliRunner().invoke(diagnose, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """It heats level 3 by 25 K a step, and was "trained" up to 300 K with no such heating."""
    path = tmp_path_factory.mktemp("crash") / "<b>net"
    layout = parse_layout("T:3 DT_PREV:3 PS", "DT:3", CAM_LEVELS)
    layers = [Dense(np.zeros((3, 1), "f4"), np.float32([HEATING]))]
    limits = np.array([100, -1e-3, 5e4]), np.array([300, 1e-3, 2e5])
    write_bundle(path, Bundle(layers, np.zeros(3), np.array([10, 1e-3, 1e3]), np.ones(1), layout, limits))
    return path


@pytest.fixture(scope="module")
def case(bundle):
    values = {"host": "builtin", "climate": "control", "physics": "nn", "grid": "16x32", "steps": 20}
    case = create(
        bundle.with_name("case"), values, "fincl2 = 'T'\nnhtfrq(2) = 2\nhist_lon_stride = 2\n", networks=[bundle]
    )
    with pytest.raises(Refusal, match="has not crashed"):
        call(case.folder, "--json", "--steps", 3)
    with pytest.raises(Refusal, match="has not taken a step"):
        call(case.folder, "--json")
    assert runner.run(case).state == "crashed"
    return case


def test_the_steps_before_a_crash(case, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in case.folder.rglob("*")}
    found = json.loads(call(case.folder, "--steps", 5, "--json", "--out", tmp_path / "page.html"))
    assert before == {path: path.stat().st_mtime_ns for path in case.folder.rglob("*")}
    crash = case.status().crash
    assert found["crash"] == crash
    assert found["steps"] == list(range(crash["step"] - 5, crash["step"] + 1))
    assert found["largest_heating"] == approx([HEATING] * 6)
    temperature = np.array(found["column"]["T"])[:, 2]
    assert temperature[-1] + 25 == approx(crash["value"])
    memory, warmth = found["inputs_out_of_range"]
    assert (memory["input"], memory["from_the_start"], memory["share_of_columns"]) == ("DT_PREV[3]", True, 1)
    assert (warmth["input"], warmth["from_the_start"]) == ("T[3]", False)
    assert warmth["since_step"] == found["steps"][np.argmax(temperature > 300)]
    assert warmth["excess"] == approx((temperature[-1] - 300) / 10)
    assert warmth["pressure"] == approx(14.36, abs=0.01)
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<img"), page.count("<th>T[3]</th>")) == (3, 1)
    assert "Already outside when first seen" in page
    assert "first to leave" not in page


@pytest.mark.parametrize(
    ("times", "already", "line"),
    [
        ({"T": 5, "Q": 3}, [], "The first to leave its range, in step 3: Q"),
        ({"T": 3, "Q": 3, "V": 4}, [], "Left their ranges together, before any other, in step 3: T, Q"),
        ({"T": 2, "DT_PREV": 2}, ["DT_PREV"], "Already outside when first seen, in step 2: DT_PREV"),
    ],
)
def test_only_the_first_is_called_the_first(times, already, line):
    assert first_to_leave(times, already, "in step {}") == [line]


@pytest.fixture(scope="module")
def drifting(bundle):
    """Level 10 warms by 24 K a day. It was "trained" up to 235 K, and level 30 up to 400 K."""
    path = bundle.with_name("warmer")
    layout = parse_layout("T:10 T:30 DT_PREV:10", "DT:10", CAM_LEVELS)
    layers = [Dense(np.zeros((3, 1), "f4"), np.float32([0.5 / 1800]))]
    limits = np.array([100, 100, -1e-3]), np.array([235, 400, 1e-3])
    write_bundle(path, Bundle(layers, np.zeros(3), np.array([10, 10, 1e-3]), np.ones(1), layout, limits))
    values = {"host": "builtin", "climate": "control", "physics": "nn", "grid": "16x32", "steps": 96}
    case = create(bundle.with_name("drifting"), values, "fincl2 = 'NNTBSP:I'\nnhtfrq = -24, 8\n", networks=[path])
    assert runner.run(case).state == "completed"
    return case


def test_a_drift_is_seen_in_the_means_of_the_history(drifting, tmp_path):
    found = json.loads(call(drifting.folder, "--json", "--out", tmp_path / "page.html"))
    assert (found["records"], found["days"], found["variables_not_recorded"]) == ("means", [1, 2], ["DT_PREV"])
    [entry] = found["inputs_out_of_range"]
    assert (entry["input"], entry["side"]) == ("T[10]", "above")
    assert found["share_of_globe"]["T[30]"] == [0, 0]
    assert found["recorded_share_out_of_range"] > 0
    page = (tmp_path / "page.html").read_text()
    assert ("T[10] at 122 hPa is too high" in page, "first to leave" in page) == (True, False)


def test_snapshots_say_where_and_since_when(drifting, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in drifting.folder.rglob("*")}
    found = json.loads(call(drifting.folder, "--snapshots", 12, "--json", "--out", tmp_path / "page.html"))
    assert before == {path: path.stat().st_mtime_ns for path in drifting.folder.rglob("*")}
    with netCDF4.Dataset(drifting.history(1)[0]) as file:  # the same instants, from the run itself
        level, days, area, lat = file["NNTBSP"][:, 9], file["time"][:], file["gw"][:] / 2, file["lat"][:]
    by_latitude = (np.asarray(level) > 235).mean(axis=2)
    assert found["share_of_globe"]["T[10]"] == approx(by_latitude @ np.asarray(area))
    [entry] = found["inputs_out_of_range"]
    assert 0 < entry["since_day"] == approx(days[np.argmax(by_latitude @ np.asarray(area) > 0.01)])
    assert by_latitude[-1, np.abs(lat - entry["latitude"]).argmin()] == by_latitude[-1].max()
    assert entry["value"] == approx(level[-1].max())
    assert found["share_of_globe"]["DT_PREV[10]"] == [0] * 12
    assert "The first to leave its range, by day" in (tmp_path / "page.html").read_text()


def test_a_drift_is_not_judged_by_a_changed_network(drifting, tmp_path):
    copy = shutil.copytree(drifting.folder, tmp_path / "drifting")
    (copy / "inputs" / "network" / "inp_max.txt").write_text("500\n500\n1\n")
    with pytest.raises(Refusal, match="changed after the run began"):
        call(copy, "--json")


def test_a_blow_up_in_the_dynamics_leaves_only_the_state(case, tmp_path):
    copy = shutil.copytree(case.folder, tmp_path / "case")
    with netCDF4.Dataset(copy / "run" / "case.cam2.crash.nc", "a") as file:
        for name in [name for name in file.variables if name.startswith("NN")]:
            file.renameVariable(name, f"XX{name[2:]}")
        file["T"][0, 5:] = np.nan
    printed = call(copy, "--steps", 0, "--json", "--out", tmp_path / "page.html")
    assert "NaN" not in printed
    found = json.loads(printed)
    assert found["largest_heating"] == [None]
    assert [(entry["input"], entry["value"]) for entry in found["inputs_out_of_range"]] == [
        ("T[3]", approx(found["crash"]["value"]))
    ]


def test_a_case_that_has_been_changed_is_refused(case, tmp_path):
    copy = shutil.copytree(case.folder, tmp_path / "case")
    (copy / "inputs" / "network" / "out_scale.txt").write_text("0.1\n")
    with pytest.raises(Refusal, match="did not crash in the same way"):
        call(copy, "--json")


def test_a_bundles_page_and_the_options_that_do_not_go_together(bundle, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history = write_history(tmp_path / "a.nc", range(1, 4))
    assert "Column alone: fastest growth 0.00 per day" in call(bundle, "--history", history, "--latitudes", "-30:")
    page = (tmp_path / "diagnosis.html").read_text()
    assert (page.count("<img"), "<b>net" in page, "&lt;b&gt;net" in page) == (3, False, True)
    with pytest.raises(Refusal, match="already exists"):
        call(bundle, "--history", history)
    assert "needs --history" in call(bundle, "--json", status=2)
    assert "diagnosed alone" in call(case.folder, "--json", "--history", history, status=2)
