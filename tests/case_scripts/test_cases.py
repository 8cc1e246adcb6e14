import json
import os
import shutil
import signal

import f90nml
import netCDF4
import numpy as np
import pytest

from case_scripts.case import Case
from case_scripts.cases import runner
from hybridcam.errors import Refusal
from hybridcam.files import sha256
from tests.case_scripts.support import (
    AWKWARD,
    BIN,
    call,
    history,
    hybridcam,
    processes_in,
    start,
    steps_done,
    wait_for,
)


def status(folder):
    return json.loads(hybridcam("case", "status", folder, "--json"))


@pytest.mark.parametrize(
    ("words", "exit_status", "cause"),
    [
        (["--physics", "nn"], 1, "--network"),
        (["--physics", "sp", "--grid", "big"], 1, "64x128"),
        (["--physics", "sp", "--days", "1", "--steps", "1"], 2, "not both"),
        (["--physics", "sp", "--initial", "absent.nc"], 2, "absent.nc"),
        (["--physics", "sp", "--initial", __file__], 1, "test_cases.py"),
        (["--physics", "sp", "--grid", "16x32", "--set", "co2vrm=1e-3"], 1, "co2vrm"),
        (["--physics", "sp", "--days", "0.3"], 1, "14.4 steps"),
        (["--physics", "sp", "--days", "nan"], 1, "not a whole number"),
        (["--physics", "sp", "--grid", "1024x2048"], 1, "from 8 to 256"),
        (["--physics", "sp", "--grid", "256x512", "--days", "36500", "--set", "hist_lon_stride=1,1"], 1, "TB"),
        (["--physics", "sp", "--set", "fincl3=U", "--set", "FINCL3=V"], 1, "fincl3 is given twice"),
        (["--physics", "sp", "--cam-exe", __file__], 1, "--host spcam3"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_nothing(tmp_path, words, exit_status, cause):
    output = call(BIN / "create_case", "case", "--climate", "control", *words, status=exit_status, cwd=tmp_path)
    assert cause in output.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_a_case_describes_itself_and_is_never_overwritten(tmp_path, make_case, calm_bundle):
    folder = make_case(tmp_path / "case", "--set", "nlvdry=4")
    names = {"case.toml", "user_nl_cam", "SourceMods", "case.build", "case.submit", "CaseStatus", "manifest.json"}
    assert names <= {path.name for path in folder.iterdir()}
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["sha256"]["inputs/network/model.txt"] == sha256(calm_bundle / "model.txt")
    assert f90nml.read(folder / "run" / "atm_in")["camexp"]["nlvdry"] == 4
    assert status(folder)["state"] == "created"
    with pytest.raises(Refusal, match="never overwritten"):
        make_case(folder)
    assert json.loads((folder / "manifest.json").read_text()) == manifest


def test_stopping_moving_and_extending_equals_a_clone_run_straight(tmp_path, make_case, no_slurm):
    first = make_case(tmp_path / "first", steps=6)
    assert runner.run(Case.open(first), stop_after=2).state == "stopped"
    moved = first.rename(tmp_path / AWKWARD)
    assert "completed at step 6" in call(moved / "case.submit")
    hybridcam("case", "extend", moved, "--steps", "3")
    assert (status(moved)["state"], steps_done(moved)) == ("stopped", 6)
    hybridcam("case", "clone", moved, tmp_path / "clone")
    for folder in (moved, tmp_path / "clone"):
        assert runner.run(Case.open(folder)).steps_done == 9
    assert history(moved) == history(tmp_path / "clone")

    case = runner.extend(Case.open(moved), 1)
    with (moved / "inputs" / "network" / "inp_sub.txt").open("a") as file:
        file.write("\n")
    with (moved / "user_nl_cam").open("a") as file:
        file.write("co2vmr = 1e-3\n")
    with pytest.raises(Refusal, match=r"co2vmr, inputs/network/inp_sub\.txt changed"):
        runner.run(case)


def test_a_blow_up_is_a_result(tmp_path, make_case, wild_bundle):
    folder = make_case(tmp_path / "case", network=wild_bundle, steps=20)
    assert "crashed" in hybridcam("case", "run", folder)
    now = status(folder)
    assert (now["state"], now["crash"]["variable"]) == ("crashed", "T")
    with pytest.raises(Refusal, match="crashed"):
        runner.extend(Case.open(folder), 1)


def test_a_killed_host_is_a_failure_and_a_killed_driver_leaves_no_orphan(tmp_path, make_case):
    folder = make_case(tmp_path / "case", steps=100_000)
    driver = start("case", "run", folder)
    wait_for(lambda: steps_done(folder))
    [host] = processes_in(folder)
    os.kill(host, signal.SIGSTOP)
    assert Case.open(folder).status().state == "running"
    with pytest.raises(Refusal, match="another process"):
        runner.run(Case.open(folder), patience=0)
    os.kill(host, signal.SIGKILL)
    assert driver.wait() == 1
    now = Case.open(folder).status()
    assert (now.state, now.crash) == ("failed", None)
    assert "signal 9" in now.message

    driver = start("case", "run", folder)
    wait_for(lambda: steps_done(folder) > now.steps_done)
    driver.kill()
    driver.wait()
    wait_for(lambda: not processes_in(folder))
    assert 0 < steps_done(folder) < 100_000


def test_namelist_writes_what_the_host_accepts(tmp_path, calm_bundle):
    words = ["--climate", "plus4k", "--physics", "nn", "--network", calm_bundle, "--grid", "16x32", "--days", "2"]
    hybridcam("namelist", *words, "--out", tmp_path / "out")
    keys = f90nml.read(tmp_path / "out" / "run" / "atm_in")["camexp"]
    assert (keys["aqua_uniform_sst_degc"], keys["nelapse"]) == (4, 96)
    call(BIN / "python", "-m", "aquaplanet", "--check", cwd=tmp_path / "out" / "run")


def test_a_bundle_named_robust_is_not_mistaken_for_the_shipped_one(tmp_path, make_case, calm_bundle, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(calm_bundle, "robust")
    folder = make_case(tmp_path / "case", network="robust")
    assert sha256(folder / "inputs" / "network" / "model.txt") == sha256(calm_bundle / "model.txt")


def test_source_modifications_are_not_ignored_by_the_builtin_host(tmp_path, make_case):
    folder = make_case(tmp_path / "case")
    shutil.copy(__file__, folder / "SourceMods" / "radctl.F90")
    assert "radctl.F90" in call(folder / "case.build", status=1)


def test_status_tells_the_date_the_time_left_and_the_means_that_the_history_has(tmp_path, make_case):
    folder = make_case(
        tmp_path / "case", "--set", "start_ymd=21231", "--set", "fincl1=T,Q,TMQ", "--set", "nhtfrq=1", steps=60
    )
    assert [status(folder)[key] for key in ("model_date", "seconds_left", "global_means")] == [
        "0002-12-31 00:00",
        None,
        None,
    ]
    runner.run(Case.open(folder), stop_after=49)
    now, reported = status(folder), json.loads((folder / "run" / "status.json").read_text())
    assert now["model_date"] == "0003-01-01 00:30"
    assert now["seconds_left"] == pytest.approx(11 * reported["seconds_per_step"], abs=0.06)
    with netCDF4.Dataset(*folder.glob("run/*.h0.*")) as data:
        water, rain = (np.average(data[name][-1].mean(axis=-1), weights=data["gw"][:]) for name in ("TMQ", "PRECT"))
    assert now["global_means"]["water_kg_m2"] == pytest.approx(water, rel=1e-5)
    assert now["global_means"]["precipitation_mm_day"] == pytest.approx(8.64e7 * rain, rel=1e-5)

    # As with SPCAM3, which reports neither: from the history and the log
    (folder / "run" / "status.json").unlink()
    (folder / "CaseStatus").write_text(
        "2030-01-01T23:00:00Z run started: after step 9\n2030-01-02T01:00:00Z run stopped: at step 49\n"
    )
    assert status(folder)["global_means"] == pytest.approx(now["global_means"], rel=1e-5)
    assert "Time left: about 0:33:00" in hybridcam("case", "status", folder)


def test_a_hybrid_run_refuses_spare_ranks_unless_it_began_with_them(tmp_path, make_case):
    with pytest.raises(Refusal, match="at most 1 rank, not 2"):
        make_case(tmp_path / "two", "--ranks", 2)
    folder = make_case(tmp_path / "case")
    with pytest.raises(Refusal, match="at most 1 rank, not 2"):
        runner.run(Case.open(folder), ranks=2)
    runner.run(Case.open(folder), stop_after=1)
    (folder / "case.toml").write_text((folder / "case.toml").read_text().replace("ranks = 1", "ranks = 4"))
    assert runner.run(Case.open(folder)).state == "completed"
