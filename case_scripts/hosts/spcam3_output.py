"""How far an SPCAM3 run has come, from its log, its restart pointer and any record of a blow-up."""

import math
import os
import re
from datetime import date
from pathlib import Path
from typing import Any

import f90nml

from case_scripts.hosts.base import Progress
from hybridcam.errors import Refusal

_LOG_TAIL_BYTES = 1 << 18
_STEP = re.compile(r"^ *NSTEP = *(\d+)(.*)", re.MULTILINE)
# What CAM prints when its own numerics give up.
_NUMERICAL_ABORT = re.compile(
    "MODEL IS BLOWING UP|Did not complete computations for all departure points|No convergence in dry adiabatic"
)


def _seconds(year: int, month: int, day: int, time_of_day: int) -> int:
    """In CAM's calendar, which has no leap years."""
    return (365 * year + date(1, month, day).toordinal()) * 86400 + time_of_day


def restart_step(run_folder: Path) -> int:
    """The step of the last complete restart file, from the date in its name; 0 if there is none."""
    pointer = run_folder / "rpointer"
    name = pointer.read_text(errors="replace").partition("\n")[0].strip() if pointer.exists() else ""
    if not name:  # CAM empties the file before it writes the name
        return 0
    stamp = re.search(r"\.r\.(\d+)-(\d\d)-(\d\d)-(\d{5})$", name)
    if stamp is None:
        raise Refusal(f"{pointer} does not name a CAM restart file")
    keys = f90nml.read(run_folder / "atm_in")["camexp"]
    ymd = keys["start_ymd"]
    start = _seconds(ymd // 10000, ymd // 100 % 100, ymd % 100, keys.get("start_tod", 0))
    return (_seconds(*map(int, stamp.groups())) - start) // keys["dtime"]


def _recorded_blowup(run_folder: Path) -> dict[str, Any] | None:
    """The earliest record that a rank wrote in full before the run ended."""
    texts = [path.read_text() for path in sorted(run_folder.glob("blowup.*.nml"))]
    records = [dict(f90nml.reads(text)["blowup"]) for text in texts if text.rstrip().endswith("/")]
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
