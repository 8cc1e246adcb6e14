"""Making a small initial file by running the reference model."""

import math
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from case_scripts.case import Case
from case_scripts.cases import runner
from case_scripts.cases.creation import create, steps_in
from case_scripts.cases.manifest import FREE_KEYS
from case_scripts.cases.starts import chosen_start, continued_calendar, write_final_state
from case_scripts.namelist import merged, overrides_text, parse_overrides
from case_scripts.settings import HostName
from hybridcam.climates import CONTROL, named_forcing
from hybridcam.errors import Refusal
from hybridcam.files import file_digest, require_vacant
from hybridcam.formats import changes
from hybridcam.namelist import GROUP, as_list
from hybridcam.settings import lower_case
from hybridcam.tapes import HistorySettings

type Watching = Callable[[Case], AbstractContextManager[Callable[[int], None]]]

_OWN_FILE = re.compile(
    r"(settled-\d+/)?(case\.(toml|build|submit)|CaseStatus|manifest\.json|user_nl_cam|inputs/(initial|sst)\.nc"
    r"|run/(atm_in|atm\.log|status\.json|bounds\.0\.jsonl|\.atm\.lock"
    r"|[^/]+\.cam2\.(r\.npz|(h\d|i)\.[\d-]+\.nc)))"
)


def spin_up_overrides(host: HostName, days: float) -> str:
    """No training tape, and an initial file at the end. SPCAM3 can write one only at the start of a day or month."""
    inithist = "ENDOFRUN" if host == "builtin" else "MONTHLY" if days >= 31 else "DAILY"
    return f"inithist = '{inithist}'\nfincl2 = ''\n"


@dataclass(frozen=True)
class SpinUp:
    climate: str
    grid: str
    days: int
    overrides: str
    initial: Path | None  # None is the analytic state
    ranks: int
    watching: Watching

    def make(self, out: Path, *, keep: bool, settle: bool) -> Path | None:
        """Write `out`, resuming an earlier attempt. Returns the case beside it, if that is kept."""
        from nn_tools.regrid.compression import compress_initial

        require_vacant(out, folder=False)
        folder = out.with_name(f"{out.stem}.spin-up")
        case = self._completed(folder)
        with tempfile.TemporaryDirectory() as temporary:
            if settle:
                case = self._settled(case, Path(temporary) / "settled.nc")
            write_final_state(case, Path(temporary) / "end.nc")
            compress_initial(Path(temporary) / "end.nc", out)
        files = [path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir() or path.is_symlink()]
        if keep or folder.is_symlink() or not all(_OWN_FILE.fullmatch(str(path)) for path in files):
            return folder  # what the user has put there stays
        shutil.rmtree(folder)
        return None

    def _settled(self, case: Case, state: Path) -> Case:
        """The stratosphere is filled and the model runs on, so that the result is a state of its own making."""
        from nn_tools.regrid.stratosphere import settle_stratosphere

        write_final_state(case, state)
        settle_stratosphere(state)
        keys = parse_overrides(self.overrides, "--set")[GROUP]
        keys = {key: value for key, value in keys.items() if key not in (*HistorySettings.model_fields, "inithist")}
        lines = overrides_text({GROUP: keys}) + continued_calendar(case) * (not keys.get("perpetual_run", True))
        onward = replace(self, days=math.ceil(self.days / 4), overrides=lines, initial=state)
        return onward._completed(case.folder / f"settled-{self.days}")

    def _completed(self, folder: Path) -> Case:
        case = self._resumed(Case.open(folder)) if folder.exists() else self._created(folder, must_fit=True)
        with self.watching(case) as watch:
            status = runner.run(case, self.ranks, watch=watch)
        if status.state != "completed":
            raise Refusal(f"{case.folder}: the spin-up {status}")
        return case

    def _created(self, folder: Path, must_fit: bool) -> Case:
        steps = steps_in(self.days, self.overrides)
        values = {"climate": self.climate, "physics": "sp", "grid": self.grid, "steps": steps}
        lines = spin_up_overrides("builtin", self.days) + self.overrides
        if self.initial is None:
            return create(folder, values, lines, must_fit=must_fit)
        with chosen_start(self.initial, "builtin", self.climate, self.overrides) as start:
            return create(folder, values, start.overrides + lines, start.path, must_fit=must_fit)

    def _resumed(self, case: Case) -> Case:
        with tempfile.TemporaryDirectory() as temporary:
            wanted = self._created(Path(temporary) / "case", must_fit=False)
            others = [
                f"{key} {old}, not {new}" for key, (old, new) in changes(_run_of(case), _run_of(wanted), {}).items()
            ]
            if not others and not _same_start(case, wanted):
                others.append(f"another initial state, {case.folder / (case.settings.initial or 'the analytic one')}")
        if (more := wanted.settings.steps - case.settings.steps) < 0:
            others.append(f"{case.settings.steps} steps, not {wanted.settings.steps}")
        if others:
            raise Refusal(f"{case.folder} holds a spin-up with {'; '.join(others)}. Repeat that, or move the folder")
        return runner.extend(case, more, must_fit=True) if more else case


def _run_of(case: Case) -> dict[str, Any]:
    """What a case runs, however that was spelt, but for its length and initial state."""
    keys = CONTROL | {"nhtfrq": -24} | (named_forcing(case.settings.climate) or {})
    keys = merged([{GROUP: keys}, case.overrides()])[GROUP]
    if sea := case.sst_file():
        keys["bndtvs"] = file_digest(case.folder / sea)
    keys |= case.settings.model_dump(include={"host", "physics", "grid"})
    lists = {key: lower_case(as_list(value)) for key, value in keys.items() if key not in FREE_KEYS}
    return {key: values[0] if len(values) == 1 else values for key, values in lists.items()}


def _same_start(first: Case, second: Case) -> bool:
    """To the rounding of single precision, in which two machines may regrid differently."""
    import numpy as np

    from nn_tools.history import HistoryFile

    if not (first.settings.initial and second.settings.initial):
        return first.settings.initial == second.settings.initial
    with (
        HistoryFile(first.folder / first.settings.initial, timed=False) as one,
        HistoryFile(second.folder / second.settings.initial, timed=False) as other,
    ):
        return all(
            np.allclose(one.record(name, 0), other.record(name, 0), rtol=3e-7, atol=1e-12)
            for name in ("T", "Q", "U", "V", "PS")
        )
