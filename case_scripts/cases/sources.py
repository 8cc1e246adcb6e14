"""What a case tells a comparison beyond its history: how far it got, and which model it is."""

from pathlib import Path

from case_scripts.case import Case, CaseStatus
from case_scripts.cases.manifest import namelist_of
from hybridcam.constants import SECONDS_PER_DAY
from hybridcam.files import sha256
from hybridcam.namelist import GROUP
from nn_tools.comparison.matching import Source


def source_of(folder: Path) -> Source:
    if not (folder / "case.toml").exists():
        return Source(folder)
    case = Case.open(folder)
    status, settings = case.status(), case.settings
    networks = sorted(sha256(file) for name in settings.networks for file in (folder / name).glob("*.txt"))
    model = " ".join([settings.host, settings.physics, *networks])
    return Source(folder, status.state, days_done(case, status), model if networks or not settings.networks else None)


def days_done(case: Case, status: CaseStatus) -> float:
    return float(status.steps_done * namelist_of(case)[GROUP]["dtime"] / SECONDS_PER_DAY)
