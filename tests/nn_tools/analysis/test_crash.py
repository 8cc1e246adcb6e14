"""`hybridcam diagnose`, on a network that is made to blow up in a known way."""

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
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<img"), page.count("<th>T[3]</th>")) == (3, 1)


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
