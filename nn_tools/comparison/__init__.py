"""The climate of runs beside their references': numbers with uncertainties, and a scorecard that names the faults."""

from pathlib import Path

from nn_tools.comparison.reading import read_run
from nn_tools.comparison.scorecards import Row, Scorecard, scorecard
from nn_tools.comparison.series import Period
from nn_tools.comparison.summary import Summary, median_summary, summarize

__all__ = ["Row", "Scorecard", "Summary", "median_summary", "scorecard", "summarize_run"]


def summarize_run(run: Path, *, days: Period | None = None) -> Summary:
    """The numbers of a case or a folder of history, averaged over `days`, or by default after its spin-up."""
    return summarize(read_run(run, days))
