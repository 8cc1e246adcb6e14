"""Running a crashed hybrid case again, elsewhere, to record every one of its last steps."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from case_scripts.case import Case
from case_scripts.cases.manifest import namelist_of
from case_scripts.hosts.builtin import PROGRAM
from case_scripts.namelist import write_namelist
from case_scripts.processes import end_with_parent
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP
from hybridcam.tapes import PER_TAPE
from nn_tools.diagnosis.crash import LEAD_UP_FIELDS, Crash

_OUTPUT_KEYS = ("fincl", "fexcl", "hist_", "inithist", *PER_TAPE)


def examine_crash(case: Case, steps: int, progress: Callable[[int, int], None] = lambda done, total: None) -> Crash:
    """The crash and the `steps` before it. The case is only read."""
    status = case.status()
    if status.crash is None:
        raise Refusal(f"{case.folder} has not crashed: it is {status}")
    if (case.settings.host, case.settings.physics) != ("builtin", "nn"):
        raise Refusal(f"{case.folder} is not a hybrid run of the builtin host, and only those record their crash")
    bundles = [case.folder / path for path in case.settings.networks]
    snapshot = case.folder / "run" / f"{case.settings.name}.cam2.crash.nc"
    with tempfile.TemporaryDirectory(prefix="hybridcam-replay-") as temporary:
        folder = Path(temporary)
        if steps and status.steps_done:
            _replay(case, bundles, status.crash, steps, folder, progress)
        return Crash(case.settings.name, status.crash, bundles, snapshot, sorted(folder.glob("*.cam2.h0.*.nc")))


def _replay(
    case: Case,
    bundles: list[Path],
    crash: dict[str, Any],
    steps: int,
    folder: Path,
    progress: Callable[[int, int], None],
) -> None:
    """From the start, since a checkpoint holds only for the tapes that it was made with."""
    keys = {key: value for key, value in namelist_of(case)[GROUP].items() if not key.startswith(_OUTPUT_KEYS)}
    keys |= {
        "nn_bundles": [str(path) for path in bundles],
        "ncdata": str(case.folder / case.settings.initial) if case.settings.initial else "",
        "nelapse": crash["step"],
        "empty_htapes": True,
        "fincl1": [f"{name}:I" for name in LEAD_UP_FIELDS],
        "nhtfrq": 1,
        "mfilt": steps,
        "hist_first_step": max(1, crash["step"] - steps),
    }
    if sea := case.sst_file():
        keys["bndtvs"] = str(case.folder / sea)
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
            if status.exists():
                progress(json.loads(status.read_text())["steps_done"], crash["step"])
    if host.returncode:
        raise Refusal(f"{case.folder} could not be run again: {complaint.strip().rpartition('\n')[2]}")
    if json.loads(status.read_text())["crash"] != crash:
        raise Refusal(
            f"{case.folder} did not crash in the same way when run again, so its inputs, the software or the kind of "
            "processor have changed; --steps 0 shows the fatal step alone"
        )
