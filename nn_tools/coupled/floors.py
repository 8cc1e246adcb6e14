"""What a perfect network would score, estimated from the reference alone."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nn_tools.coupled.mean_states import Climate, errors
from nn_tools.history import Period
from nn_tools.history.times import TOLERANCE

SHIFT, ZONAL_SHIFT = 21, 31  # days; 21 is the paper's 1008 steps
_MONTH_STARTS = (0, *accumulate((31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30)))
_MOST_PAIRS = 24


class Floor(NamedTuple):
    errors: list[float]  # in the order of ERRORS
    method: str


def complete_months(climate: Climate) -> list[Period]:
    start, end = climate.period
    edges = [365.0 * year + day for year in range(int(start // 365), int(end // 365) + 2) for day in _MONTH_STARTS]
    return [month for month in pairwise(edges) if climate.covers(month)]


def shifted_floor(truth: Climate, windows: list[Period], settled: Period) -> Floor | None:
    """The paper's floor: the reference against itself some weeks later, in each settled window that it reaches."""
    floors = []
    for shift in (SHIFT, ZONAL_SHIFT):
        pairs = [
            ((start + shift, end + shift), (start, end)) for start, end in windows if start > settled[0] - TOLERANCE
        ]
        pairs = [pair for pair in pairs if all(map(truth.resolves, pair))]
        if not pairs:
            return None
        floors.append(_mean_errors(truth, pairs).tolist())
    return Floor(
        floors[0][:2] + floors[1][2:],
        f"the reference against itself {SHIFT} days later ({ZONAL_SHIFT} for zonal means)",
    )


def stretch_floor(truth: Climate, settled: Period, matched: bool) -> Floor | None:
    """For monthly windows, from months of the reference that are a month apart and so share no weather.

    With v the variance of a monthly mean, two such months differ by 2v in the square, as a perfect network's month does
    from the reference's. From the reference's mean over n months it differs by v (1 + 1/n).
    """
    length = 30
    months = [(settled[0] + length * i, settled[0] + length * (i + 1)) for i in range(int(np.ptp(settled) // length))]
    if not all(map(truth.resolves, months)):
        months = [it for it in complete_months(truth) if it[0] > settled[0] - TOLERANCE and truth.resolves(it)]
    pairs = list(zip(months[2:], months, strict=False))[-_MOST_PAIRS:]
    if not pairs:
        return None
    method = "months of the reference against those two months earlier"
    if matched:
        return Floor(_mean_errors(truth, pairs).tolist(), method)
    factor = math.sqrt((1 + length / truth.overlap(settled).sum()) / 2)
    return Floor((factor * _mean_errors(truth, pairs)).tolist(), f"{method}, scaled to a month against the mean")


def _mean_errors(truth: Climate, pairs: list[tuple[Period, Period]]) -> np.ndarray:
    return np.mean([errors(truth.mean(later), truth.mean(earlier), truth.grid) for later, earlier in pairs], axis=0)
