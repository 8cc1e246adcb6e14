"""Scoring a case, or a bare folder of history, together with what its state says."""

from dataclasses import dataclass
from pathlib import Path

from case_scripts.case import Case, State
from case_scripts.cases.manifest import namelist_of
from hybridcam.constants import SECONDS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP
from nn_tools.coupled import score_run
from nn_tools.results import CoupledScore


@dataclass(frozen=True)
class ScoredRun:
    score: CoupledScore
    state: State | None  # None for a folder that is no case
    days_survived: float


def score_case(run: Path, reference: Path, spinup_days: float) -> ScoredRun:
    score = score_run(run, reference, spinup_days=spinup_days)
    state, days = None, score.days_recorded
    case, other = (Case.open(folder) if (folder / "case.toml").exists() else None for folder in (run, reference))
    if case:
        status = case.status()
        state, days = status.state, status.steps_done * namelist_of(case)[GROUP]["dtime"] / SECONDS_PER_DAY
        if other and case.settings.climate != other.settings.climate:
            score.notes.append(f"The climates differ: {case.settings.climate} against {other.settings.climate}.")
    if not score.windows and state != "crashed":
        raise Refusal(f"{run} has no history to score: run it until its first history interval (nhtfrq) has ended")
    return ScoredRun(score, state, days)
