"""A run's numbers as a small JSON-ready record, which is all that a scorecard needs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from hybridcam.climates import SST_OFFSET
from hybridcam.formats import Format
from nn_tools.comparison.catalogue import GROUPS, METRICS
from nn_tools.comparison.measures import MEASURES, SERIES
from nn_tools.comparison.run import Lacking, Run
from nn_tools.comparison.uncertainty import Estimate, wrapped
from nn_tools.history.forcing import differing_keys

type Summary = dict[str, Any]
FORMAT = Format("run summary")
_YEAR, _SAME_SEASON = 365, 16  # days


def summarize(run: Run) -> Summary:
    numbers, needs = {}, {}
    for key, metric in METRICS.items():
        try:
            with np.errstate(all="ignore"):
                found = MEASURES[key](run)
            if not math.isfinite(found.value):
                raise Lacking("a field that is not zero")
            numbers[key] = asdict(Estimate(found.value) if metric.slow else found)
        except Lacking as lack:
            needs[key] = str(lack)
    for key in "negative_mean_rain", *(metric.key for metric in GROUPS["The coupler"]):  # no run misses these
        needs.pop(key, None)
    return FORMAT.stamped(
        {
            "grid": run.globe and str(run.globe),
            "forcing": run.forcing,
            "days_recorded": run.period and list(run.period),
            "days_averaged": list(run.window) if numbers else None,
            "precipitation_mm_day": float(SERIES["rain"](run).mean()) if run.zonal.get("PRECT") else None,
            "numbers": numbers,
            "needs": needs,
        }
    )


def number(summary: Summary | None, key: str) -> Estimate | None:
    return Estimate(**summary["numbers"][key]) if summary and key in summary["numbers"] else None


def median_summary(summaries: Sequence[Summary]) -> Summary:
    """The typical run among several of one climate: each number's median over the runs that have it.

    Its uncertainty is that of a typical single run, since the runs' differences are not sampling error.
    """
    longest = max(summaries, key=lambda one: one["days_recorded"][1] if one["days_recorded"] else 0)
    numbers = {}
    for key, metric in METRICS.items():
        if found := [estimate for one in summaries if (estimate := number(one, key))]:
            values = np.array([estimate.value for estimate in found])
            if metric.cycle:
                centre = np.angle(np.exp(2j * np.pi * values / metric.cycle).sum()) * metric.cycle / (2 * np.pi)
                value = (centre + np.median(wrapped(values - centre, metric.cycle))) % metric.cycle
            else:
                value = np.median(values)
            widths = [math.inf if estimate.uncertainty is None else estimate.uncertainty for estimate in found]
            numbers[key] = asdict(Estimate.of(value, statistics.median_low(widths)))
    rains = [one["precipitation_mm_day"] for one in summaries if one["precipitation_mm_day"] is not None]
    return longest | {
        "precipitation_mm_day": statistics.median(rains) if rains else None,
        "numbers": numbers,
        "needs": {key: need for key, need in longest["needs"].items() if key not in numbers},
    }


def warming(summary: Summary, base: Summary) -> float | None:
    """The kelvins by which the sea is warmer, if the two forcings differ in nothing else."""
    one, other = summary["forcing"], base["forcing"]
    return one[SST_OFFSET] - other[SST_OFFSET] if differing_keys(one or {}, other or {}) == [SST_OFFSET] else None


def same_seasons(one: Summary, other: Summary) -> bool:
    """Whether two means cover the same part of the year, where the sun moves."""
    days = [summary["days_averaged"] for summary in (one, other)]
    if not all(days) or all((summary["forcing"] or {}).get("perpetual_run", True) for summary in (one, other)):
        return True
    starts, lengths = [first for first, _ in days], [last - first for first, last in days]
    left_over = [abs(float(wrapped(length, _YEAR))) / length for length in lengths]
    if max(left_over) < 0.1:  # nearly whole years
        return True
    return bool(
        abs(wrapped(starts[0] - starts[1], _YEAR)) <= _SAME_SEASON and abs(lengths[0] - lengths[1]) <= _SAME_SEASON
    )
