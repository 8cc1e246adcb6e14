"""What a case will write, and whether its disk has room for that."""

import math
import shutil

from case_scripts.case import Case
from case_scripts.cases.manifest import namelist_of
from case_scripts.tapes import clock_of, tape_bytes
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP
from hybridcam.tapes import TAPES

RESTART_COLUMN_BYTES = {"sp": 44_000, "nn": 1_400}
_STATE_COLUMN_BYTES = 121 * 4


def in_units(size: float) -> str:
    power = min(max(int(math.log10(size or 1)) // 3, 1), 4)
    count = size / 1000**power
    return f"{count:,.{int(count < 10)}f} {' kMGT'[power]}B"


def still_to_write(case: Case) -> dict[str, int]:
    """Bytes, by tape or kind of file."""
    keys, settings, done = namelist_of(case)[GROUP], case.settings, case.host.progress().steps_done
    columns = settings.shape[0] * settings.shape[1]
    sizes = {
        f"h{tape}": tape_bytes(keys, tape, settings, settings.steps) - tape_bytes(keys, tape, settings, done)
        for tape in range(TAPES)
    }
    states = clock_of(keys).periods(str(keys.get("inithist")).upper(), done, settings.steps)
    sizes["initial files"] = states * columns * _STATE_COLUMN_BYTES
    sizes["restart"] = columns * RESTART_COLUMN_BYTES[settings.physics]
    return {part: size for part, size in sizes.items() if size > 0}


def described(sizes: dict[str, int]) -> str:
    parts = ", ".join(f"{part} {in_units(size)}" for part, size in sizes.items())
    return f"about {in_units(sum(sizes.values()))} ({parts})"


def require_room(case: Case) -> None:
    sizes, free = still_to_write(case), shutil.disk_usage(case.host.run_folder).free
    if sum(sizes.values()) > free:
        raise Refusal(
            f"{case.folder} would write {described(sizes)}, but its disk has {in_units(free)} free. "
            "Choose another disk or a shorter run, or thin or drop a tape (hist_lon_stride, nhtfrq, fincl2='')"
        )
