"""How far an SPCAM3 run has come, from its log, its restart pointer and any record of a blow-up."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from case_scripts.hosts.base import Progress
from case_scripts.namelist import read_overrides
from case_scripts.tapes import clock_of
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, read_groups
from hybridcam.settings import read_settings_text

_LOG_TAIL_BYTES = 1 << 18
_STEP = re.compile(r"^ *NSTEP = *(\d+)(.*)", re.MULTILINE)
# What CAM prints when its own numerics give up.
_NUMERICAL_ABORT = re.compile(
    "MODEL IS BLOWING UP|Did not complete computations for all departure points|No convergence in dry adiabatic"
)


def _calendar_keys(run_folder: Path) -> dict[str, Any]:
    """atm_in is generated, so it may be missing or damaged."""
    with suppress(FileNotFoundError, KeyError, Refusal):
        if keys := read_groups(read_settings_text(run_folder / "atm_in"), "atm_in")[GROUP]:
            return keys
    return read_overrides(run_folder.parent / "user_nl_cam").get(GROUP, {})


def restart_step(run_folder: Path) -> int:
    """The step of the last complete restart file, from the date in its name; 0 if there is none."""
    pointer = run_folder / "rpointer"
    name = pointer.read_text(errors="replace").partition("\n")[0].strip() if pointer.exists() else ""
    if not name:  # CAM empties the file before it writes the name
        return 0
    stamp = re.search(r"\.r\.(\d+)-(\d\d)-(\d\d)-(\d{5})$", name)
    if stamp is None:
        raise Refusal(f"{pointer} does not name a CAM restart file")
    year, month, day, second = map(int, stamp.groups())
    clock = clock_of(_calendar_keys(run_folder))
    written = clock_of({"start_ymd": 10000 * year + 100 * month + day, "start_tod": second}).start
    return int((written - clock.start).total_seconds()) // clock.step_seconds


def _recorded_blowup(run_folder: Path) -> dict[str, Any] | None:
    """The earliest record that a rank wrote in full before the run ended."""
    records = []
    for path in sorted(run_folder.glob("blowup.*.nml")):
        with suppress(KeyError, Refusal):
            record = read_groups(read_settings_text(path), path)["blowup"]
            records += [record] * ({"step", "value"} <= record.keys())
    if not records:
        return None
    record = min(records, key=lambda record: record["step"])
    value = float(record["value"])
    return record | {"value": value if math.isfinite(value) else None}


def _tail(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")


def read_progress(run_folder: Path, log: Path, steps: int) -> Progress:
    tail = _tail(log)
    logged = _STEP.findall(tail)
    step, statistics = (int(logged[-1][0]), logged[-1][1]) if logged else (0, "")
    crash = _recorded_blowup(run_folder)
    if crash is None and "NaN" in statistics:
        crash = {"step": step}
    elif crash is None and _NUMERICAL_ABORT.search(tail):
        crash = {"step": step + 1}
    if crash is not None:
        return Progress(max(crash["step"] - 1, 0), crash)
    # The last step counts only once the restart file that follows its history has been written.
    return Progress(max(restart_step(run_folder), min(step, steps - 1)))
