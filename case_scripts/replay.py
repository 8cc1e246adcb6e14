"""Diagnosing a hybrid case, which may mean running it again, elsewhere, to record what its network saw."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from case_scripts.case import Case
from case_scripts.cases.manifest import namelist_of, require_unchanged
from case_scripts.hosts.builtin import PROGRAM
from case_scripts.namelist import write_namelist
from case_scripts.processes import end_with_parent
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP
from hybridcam.progress import Progress
from hybridcam.tapes import PER_TAPE
from nn_tools.diagnosis.crash import LEAD_UP_FIELDS, Crash
from nn_tools.diagnosis.drift import Drift

_OUTPUT_KEYS = ("fincl", "fexcl", "hist_", "inithist", *PER_TAPE)


def _bundles(case: Case) -> list[Path]:
    return [case.folder / path for path in case.settings.networks]


def examine_crash(case: Case, steps: int, progress: Progress | None = None) -> Crash:
    """The crash and the `steps` before it. The case is only read."""
    status = case.status()
    if status.crash is None:
        raise Refusal(f"{case.folder} has not crashed: it is {status}")
    if (case.settings.host, case.settings.physics) != ("builtin", "nn"):
        raise Refusal(f"{case.folder} is not a hybrid run of the builtin host, and only those record their crash")
    snapshot = case.folder / "run" / f"{case.settings.name}.cam2.crash.nc"
    crash = partial(Crash, case.settings.name, status.crash, _bundles(case), snapshot)
    if not (steps and status.steps_done):
        return crash()
    last = status.crash["step"]
    tape = {"nhtfrq": 1, "mfilt": steps, "hist_first_step": max(1, last - steps)}
    with _replay(case, last, tape, progress) as (folder, repeated):
        if repeated != status.crash:
            raise Refusal(
                f"{case.folder} did not crash in the same way when run again, so its inputs, the software or the kind "
                "of processor have changed; --steps 0 shows the fatal step alone"
            )
        return crash(sorted(folder.glob("*.cam2.h0.*.nc")))


def examine_drift(case: Case, snapshots: int = 0, progress: Progress | None = None) -> Drift:
    """The inputs over the run so far: from its history, or from about so many instants of a second run."""
    status, name = case.status(), case.settings.name
    if case.settings.physics != "nn":
        raise Refusal(f"{case.folder} is not a hybrid run, so it has no network to diagnose; try `hybridcam compare`")
    if not status.steps_done:
        raise Refusal(f"{case.folder} has not taken a step yet")
    require_unchanged(case)
    if not snapshots:
        return Drift(name, _bundles(case), case.folder, progress)
    if case.settings.host != "builtin":
        raise Refusal(f"{case.folder} is not a run of the builtin host, and only those can be run again for snapshots")
    interval = -(-status.steps_done // snapshots)
    last = status.steps_done // interval * interval
    with _replay(case, last, {"nhtfrq": interval, "mfilt": snapshots}, progress) as (folder, crash):
        if crash:
            raise Refusal(
                f"{case.folder} crashed in step {crash['step']} when run again, so the software or the kind of "
                "processor has changed; without --snapshots its own history is used"
            )
        return Drift(name, _bundles(case), folder)


@contextmanager
def _replay(
    case: Case, steps: int, tape: dict[str, int], progress: Progress | None
) -> Iterator[tuple[Path, dict[str, Any] | None]]:
    """A folder with the run's history, and its crash. From the start, since a checkpoint holds only for its tapes."""
    keys = {key: value for key, value in namelist_of(case)[GROUP].items() if not key.startswith(_OUTPUT_KEYS)}
    keys |= {
        "nn_bundles": [str(path) for path in _bundles(case)],
        "ncdata": str(case.folder / case.settings.initial) if case.settings.initial else "",
        "nelapse": steps,
        "empty_htapes": True,
        "fincl1": [f"{name}:I" for name in LEAD_UP_FIELDS],
        **tape,
    }
    if sea := case.sst_file():
        keys["bndtvs"] = str(case.folder / sea)
    with tempfile.TemporaryDirectory(prefix="hybridcam-replay-") as temporary:
        folder = Path(temporary)
        write_namelist(folder / "atm_in", {GROUP: keys})
        status, ends_with_us = folder / "status.json", partial(end_with_parent, os.getpid())
        with subprocess.Popen(
            [*PROGRAM, "--replay"],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=ends_with_us,
        ) as host:
            while host.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    complaint = host.communicate(timeout=0.5)[1]
                if progress and status.exists():
                    progress(json.loads(status.read_text())["steps_done"], steps)
        if host.returncode:
            raise Refusal(f"{case.folder} could not be run again: {complaint.strip().rpartition('\n')[2]}")
        yield folder, json.loads(status.read_text())["crash"]
