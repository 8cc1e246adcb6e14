"""On a real Slurm: every disturbance ends in the results of the undisturbed local run."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.case_scripts.support import (
    AWKWARD,
    call,
    forget,
    history,
    hybridcam,
    processes_in,
    queue,
    results,
    steps_done,
    wait_for,
    wait_for_empty_queue,
)

pytestmark = pytest.mark.usefixtures("slurm")


def stages(folder):
    return json.loads(hybridcam("experiment", "status", folder, "--json"))["stages"]


def jobs(stage):
    return [job for job, name, _ in queue() if name.endswith(stage)]


def one_rank(folder):
    path = folder / "experiment.toml"
    path.write_text(path.read_text().replace("[reference]\n", "[reference]\nranks = 1\n"))


def hold_until_asked_to_stop(case):
    """Keep the host from finishing, at no cost, until the wall time's signal has reached it."""
    wait_for(lambda: steps_done(case))
    [host] = processes_in(case / "run")
    os.kill(host, signal.SIGSTOP)

    def asked():
        lines = dict(line.split(":", 1) for line in Path(f"/proc/{host}/status").read_text().splitlines())
        return int(lines["ShdPnd"], 16) >> (signal.SIGTERM - 1) & 1

    wait_for(asked, pause=0.5)
    os.kill(host, signal.SIGCONT)


def test_smoke_as_arrays_with_a_cancelled_stage_in_an_awkward_folder(smoke, tmp_path):
    folder = tmp_path / AWKWARD
    hybridcam("experiment", "init", folder, "--preset", "smoke", "--slurm")
    call("sbatch", "--job-name=other", "--ntasks=2", "--output=/dev/null", "--wrap=sleep 600")
    hybridcam("experiment", "submit", folder)
    submitted = sorted(job for job, _, _ in queue())
    assert "Nothing to submit" in call(folder / "submit.sh")
    assert sorted(job for job, _, _ in queue()) == submitted
    assert stages(folder)["coupled"]["queued"] == 16

    call("scancel", *jobs("training"))
    call(folder / "submit.sh")
    assert [len(jobs(stage)) for stage in ("reference", "training", "coupled", "report")] == [1, 1, 1, 1]

    hybridcam("experiment", "cancel", folder)
    assert [name for _, name, _ in queue()] == ["other"]
    call("scancel", "--name=other")
    call(folder / "submit.sh")
    wait_for_empty_queue()
    assert results(folder) == results(smoke)
    assert "2 rank(s)" in (folder / "reference" / "control" / "CaseStatus").read_text()
    assert list((folder / "logs" / "coupled").glob("slurm-*_0.log"))
    assert "Nothing to submit" in call(folder / "submit.sh")


def test_a_node_lost_in_mid_write_is_a_failure_and_a_time_limit_requeues(smoke, smoke_copy, site_file):
    one_rank(smoke_copy)
    case = smoke_copy / "reference" / "plus4k"
    forget(smoke_copy, "reference/plus4k", "coupled/plus4k-rh-0000")
    shutil.rmtree(case)
    hybridcam("experiment", "submit", smoke_copy)
    wait_for(lambda: steps_done(case))  # from here on, history files are open and half written
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes_in(smoke_copy):
            if b"slurmstepd" not in Path(f"/proc/{process}/comm").read_bytes():
                os.kill(process, number)
    wait_for_empty_queue()
    counts = stages(smoke_copy)
    assert (counts["reference"]["failed"], counts["coupled"]["waiting"]) == (1, 8)  # all that it scores
    assert "have not finished" in (smoke_copy / "report.html").read_text()

    (case / "run" / "status.json").unlink()
    site_file.write_text(site_file.read_text().replace("00:20:00", "00:02:00"))
    hybridcam("experiment", "submit", smoke_copy)
    hold_until_asked_to_stop(case)
    wait_for_empty_queue()
    assert "run stopped" in (case / "CaseStatus").read_text()
    assert history(case) == history(smoke / "reference" / "plus4k")
    assert results(smoke_copy) == results(smoke)


def test_a_full_disk_fails_tasks_and_a_new_submit_finishes_them(smoke, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    call("mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", disk)
    try:
        folder = shutil.copytree(smoke, disk / "smoke")
        forget(folder, "datasets/sh", "coupled/control-ev-0000")
        shutil.rmtree(folder / "datasets" / "sh")
        shutil.rmtree(folder / "coupled" / "control" / "ev-0000")
        with (disk / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - 300_000)
        hybridcam("experiment", "submit", folder)
        wait_for_empty_queue()
        status = json.loads(hybridcam("experiment", "status", folder, "--json"))
        failures = {failure["task"]: failure["message"] for failure in status["failures"]}
        assert "free" in failures["datasets/sh"]
        assert "No space left" in failures["coupled/control-ev-0000"]

        (disk / "ballast").unlink()
        hybridcam("experiment", "submit", folder)
        wait_for_empty_queue()
        assert results(folder) == results(smoke)
        assert not list(folder.rglob(".partial-*"))
    finally:
        call("umount", "--lazy", disk)


def test_a_case_outlasts_its_wall_time_and_is_queued_once(tmp_path, make_case, site_file):
    site_file.write_text(site_file.read_text().replace("00:20:00", "00:02:00"))
    steps = 2400  # several seconds, as progress is reported only once a second
    folder = make_case(tmp_path / AWKWARD, steps=steps)
    assert "Submitted job" in call(folder / "case.submit")
    assert "already in the queue" in hybridcam("case", "submit", folder, status=1)
    hold_until_asked_to_stop(folder)
    wait_for_empty_queue()
    assert "run stopped" in (folder / "CaseStatus").read_text()
    straight = make_case(tmp_path / "straight", steps=steps)
    hybridcam("case", "run", straight)
    assert history(folder) == history(straight)
    assert "nothing to run" in call(folder / "case.submit", status=1)
