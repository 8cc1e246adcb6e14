"""A run that leaves the physical bounds survives, and says so in its status, its score and its bare history."""

import json
import shutil

import netCDF4
import numpy as np
import pytest

from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import parse_layout
from case_scripts.case import Case
from hybridcam.levels import CAM_LEVELS
from nn_tools.coupled import score_run
from tests.case_scripts.support import BIN, call, hybridcam

STEPS = 12


def create(folder, *options):
    call(BIN / "create_case", folder, "--climate", "control", "--grid", "8x16", "--steps", STEPS, *options)
    return folder


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = create(
        tmp_path_factory.mktemp("bounds") / "sp", "--physics", "sp", "--set", "crm_nx=8", "--set", "fincl1=NNBOUND"
    )
    hybridcam("case", "run", folder)
    return folder


@pytest.fixture(scope="module")
def flooded(reference):
    """A network that doubles the water of level 25 in every step, until that exceeds 0.02, and then removes it."""
    kernel, bias = np.array([[1.0, 1.0]]), np.array([0, -0.02])
    layers = [Dense(kernel, bias, "relu"), Dense(np.array([[1.0], [-1e4]]), np.zeros(1))]
    layout = parse_layout("Q:25", "DQ:25", CAM_LEVELS)
    write_bundle(reference.with_name("net"), Bundle(layers, np.zeros(1), np.ones(1), np.array([1800.0]), layout))
    folder = create(
        reference.with_name("nn"),
        "--physics",
        "nn",
        "--network",
        reference.with_name("net"),
        "--set",
        f"nhtfrq={STEPS}",
    )
    for limit in ("--stop-after", 1), ("--stop-after", 5), ():
        hybridcam("case", "run", folder, *limit)
    return folder


def bare(case, folder):
    folder.mkdir()
    return [shutil.copy(path, folder) for path in case.glob("run/*.h0.*.nc")]


def test_a_reference_run_keeps_them(reference, tmp_path):
    status = Case.open(reference).status()
    assert (status.within_bounds, status.left_bounds) == (True, ())
    bare(reference, tmp_path / "bare")
    assert (
        score_run(reference, reference).within_bounds is score_run(tmp_path / "bare", reference).within_bounds is True
    )


def test_a_runaway_completes_and_is_caught(flooded, reference):
    status = json.loads(hybridcam("case", "status", flooded, "--json"))
    [first] = status["left_bounds"]
    assert (status["state"], status["within_bounds"]) == ("completed", False)
    assert (first["step"], first["level"]) == (3, 25)  # at least 75% of saturation, doubled twice
    assert "3 times saturation below 500 hPa, first in step 3" in hybridcam("case", "status", flooded)
    assert "3 times saturation below 500 hPa, first in step 3" in hybridcam("score", flooded, "--reference", reference)


def test_bare_history_tells_and_without_its_flag_the_means_do(flooded, reference, tmp_path):
    [path] = bare(flooded, tmp_path / "bare")
    score = score_run(tmp_path / "bare", reference)
    assert score.within_bounds is False
    assert "3 times saturation below 500 hPa, first seen between days 0 and 0.25" in score.bounds_note

    with netCDF4.Dataset(path, "a") as file:
        file.renameVariable("NNBOUND", "UNKNOWN")
        with netCDF4.Dataset(min(reference.glob("run/*.h0.*.nc"))) as sound:
            file["NNQBSP"][0] = sound["NNQBSP"][0]
    assert score_run(tmp_path / "bare", reference).within_bounds is None
    with netCDF4.Dataset(path, "a") as file:
        file["LHFLX"][0, 3, 5] = -1000
    score = score_run(tmp_path / "bare", reference)
    assert (score.within_bounds, "latent heat flux" in score.bounds_note) == (False, True)


@pytest.mark.parametrize("record", [None, '{"bound": "humid'])
def test_a_run_whose_first_steps_are_unknown_is_not_vouched_for(reference, tmp_path, record):
    folder = shutil.copytree(reference, tmp_path / "sp")
    (folder / "run" / "bounds.0.jsonl").unlink()
    if record:
        (folder / "run" / "bounds.0.jsonl").write_text(record)
    hybridcam("case", "extend", folder, "--steps", 1)
    hybridcam("case", "run", folder)
    assert Case.open(folder).status().within_bounds is None
