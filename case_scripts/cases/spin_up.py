"""Making a small initial file by running the reference model."""

import shutil
from collections.abc import Callable
from pathlib import Path

from case_scripts.case import Case
from case_scripts.cases import runner
from case_scripts.cases.creation import create, steps_in
from case_scripts.namelist import parse_overrides
from case_scripts.settings import HostName
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.namelist import GROUP


def spin_up_overrides(host: HostName, days: float) -> str:
    """No training tape, and an initial file at the end. SPCAM3 can write one only at the start of a day or month."""
    inithist = "ENDOFRUN" if host == "builtin" else "MONTHLY" if days >= 31 else "DAILY"
    return f"inithist = '{inithist}'\nfincl2 = ''\n"


def spin_up_case(out: Path, climate: str, grid: str, days: float, overrides: str, initial: Path | None) -> Case:
    """The case beside `out` that makes it: a new one, or that of an earlier attempt with the same settings."""
    require_vacant(out, folder=False)
    folder = out.with_name(f"{out.stem}.spin-up")
    values = {"climate": climate, "physics": "sp", "grid": grid, "steps": steps_in(days, overrides)}
    overrides = spin_up_overrides("builtin", days) + overrides
    if not folder.exists():
        return create(folder, values, overrides, initial)
    case = Case.open(folder)
    same_keys = parse_overrides(overrides, "--set")[GROUP].items() <= case.overrides()[GROUP].items()
    old = case.settings
    same_start = (old.climate, old.grid, bool(old.initial)) == (climate, grid, bool(initial))
    steps = steps_in(days, overrides)
    if not (same_keys and same_start and old.steps <= steps):
        raise Refusal(f"{folder} holds a spin-up with other settings; repeat those, or remove the folder")
    return runner.extend(case, steps - old.steps) if steps > old.steps else case


def finish_spin_up(case: Case, out: Path, ranks: int, watch: Callable[[int], None], keep: bool, settle: bool) -> None:
    from nn_tools.regrid import cap_supersaturation
    from nn_tools.regrid.compression import compress_initial
    from nn_tools.regrid.stratosphere import settle_stratosphere

    status = runner.run(case, ranks, watch=watch)
    if status.state != "completed":
        raise Refusal(f"{case.folder}: the spin-up {status}")
    with published(out) as scratch:
        compress_initial(case.last_initial_file(), scratch)
        if settle:
            settle_stratosphere(scratch)
        cap_supersaturation(scratch)
    if not keep:
        shutil.rmtree(case.folder)
