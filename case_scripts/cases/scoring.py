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


def score_case(
    run: Path, reference: Path, spinup_days: float, twin: Path | None = None, any_forcing: bool = False
) -> ScoredRun:
    score = score_run(run, reference, spinup_days=spinup_days, twin=twin, any_forcing=any_forcing)
    state, days = None, score.days_recorded
    if (run / "case.toml").exists():
        case = Case.open(run)
        status = case.status()
        state, days = status.state, status.steps_done * namelist_of(case)[GROUP]["dtime"] / SECONDS_PER_DAY
    if not score.windows and state != "crashed":
        advice = "Run it until its first history interval (nhtfrq) has ended." if state else ""
        raise Refusal(" ".join([f"{run} has no history to score.", *score.notes, advice]).strip())
    return ScoredRun(score, state, days)
