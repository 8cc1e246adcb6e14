"""The scorecard of each configuration in each climate: its median survivor against the reference."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from hybridcam.errors import Refusal
from nn_tools.comparison import Scorecard, median_summary, scorecard, summarize_run
from nn_tools.results import NetworkResult, Study

type Summary = dict[str, Any]
type Cards = dict[tuple[str, str], tuple[int, Scorecard]]  # by configuration and climate, with the number of runs


def _summary(history: Path | None) -> Summary | None:
    with suppress(Refusal):  # the history may have been deleted
        return summarize_run(history) if history else None
    return None


def _survivors(networks: list[NetworkResult], climate: str) -> dict[int, Summary]:
    runs = {index: run for index, each in enumerate(networks) if (run := each.coupled.get(climate)) and run.survived}
    return {index: summary for index, run in runs.items() if (summary := run.summary or _summary(run.history))}


def scorecards(study: Study) -> Cards:
    """A response is judged on the networks that survived both climates, so that it compares like with like."""
    references = {climate: _summary(folder) for climate, folder in study.references.items()}
    cards: Cards = {}
    for name in study.configurations:
        found = {climate: _survivors(study.networks_of(name), climate) for climate in study.climates}
        for climate, runs in found.items():
            if not runs:
                continue
            reference = references.get(climate)
            card = scorecard(median_summary(list(runs.values())), reference)
            if climate != "control" and (both := runs.keys() & found["control"].keys()):
                own, base = (median_summary([found[key][index] for index in both]) for key in (climate, "control"))
                card.responses[:] = scorecard(own, reference, base, references.get("control")).responses
            cards[name, climate] = len(runs), card
    return cards
