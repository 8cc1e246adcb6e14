"""Time means, trends and functions of means, each with the uncertainty that the weather leaves in it.

The records are gathered into blocks. Their scatter about a straight line is the weather, and its lag-one
autocorrelation r leaves n (1 - r) / (1 + r) independent blocks out of n. The interval is Student's, at 95%.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from nn_tools.comparison.series import TOLERANCE, Series

SHORTEST = 60  # days; a shorter record cannot show how slowly its weather changes
_BLOCKS = 18
_FEWEST = 3
_FEWEST_FOR_LINE = 5  # with fewer blocks, a drift counts as weather
_FEWEST_INDEPENDENT = 4  # The interval is then over twice the scatter of the blocks themselves.


@dataclass(frozen=True)
class Estimate:
    value: float
    uncertainty: float | None = None  # half the 95% interval; None where it cannot be estimated

    @classmethod
    def of(cls, value: float | np.ndarray, uncertainty: float | np.ndarray) -> Self:
        return cls(float(value), float(uncertainty) if np.isfinite(uncertainty) else None)

    def __sub__(self, other: Self) -> Self:
        """For independent runs. Adding whole intervals in quadrature errs on the wide side."""
        if self.uncertainty is None or other.uncertainty is None:
            return type(self)(self.value - other.value)
        return type(self)(self.value - other.value, math.hypot(self.uncertainty, other.uncertainty))

    def __mul__(self, factor: float) -> Self:
        return type(self)(self.value * factor, None if self.uncertainty is None else self.uncertainty * abs(factor))


def wrapped(difference: float | np.ndarray, cycle: float | None) -> np.ndarray:
    """The shorter way round a cycle, such as the hours of a day."""
    return np.asarray((difference + cycle / 2) % cycle - cycle / 2 if cycle else difference)


def _blocks(series: Series) -> Series:
    parts = [series[records] for records in np.array_split(np.arange(len(series)), min(len(series), _BLOCKS))]
    start, days = np.array([(part.start[0], part.days) for part in parts]).T
    return Series(start, start + days, np.array([part.mean() for part in parts]))


def _slope(series: Series) -> np.ndarray:
    time = series.middle - series.middle.mean()
    return np.tensordot(time / (time @ time), series.values, 1)


def _half_width(blocks: Series, about_line: bool = False) -> np.ndarray:
    """Of the mean, for each element of the values; NaN where it cannot be estimated."""
    n = len(blocks)
    if n < _FEWEST or blocks.days < SHORTEST - TOLERANCE:
        return np.full(blocks.values.shape[1:], np.nan)
    weather, fitted = blocks.values - blocks.values.mean(axis=0), 1
    if about_line or n >= _FEWEST_FOR_LINE:
        weather, fitted = weather - np.multiply.outer(blocks.middle - blocks.middle.mean(), _slope(blocks)), 2
    squares = (weather**2).sum(axis=0)
    r = (weather[1:] * weather[:-1]).sum(axis=0) / (squares + np.finfo(float).tiny)
    r = np.clip(r + (2 + 5 * r) / n, 0, 1)  # a fitted line biases it low
    independent = np.maximum(n * (1 - r) / (1 + r), min(n, _FEWEST_INDEPENDENT))
    return np.asarray(stdtrit(independent - fitted, 0.975) * np.sqrt(squares / (n - fitted) / independent))


def mean_field(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """The time mean of each element, and its uncertainty or NaN."""
    return series.mean(), _half_width(_blocks(series))


def estimate(series: Series, statistic: Callable[[np.ndarray], float] = float, cycle: float | None = None) -> Estimate:
    """A statistic of the time mean. What each block adds to it is found by leaving that block out (the jackknife)."""
    mean, blocks = series.mean(), _blocks(series)
    value = statistic(mean)
    if len(blocks) < _FEWEST:
        return Estimate(float(value))
    shares = blocks.lengths / blocks.days
    rest = [statistic((mean - share * block) / (1 - share)) for share, block in zip(shares, blocks.values, strict=True)]
    changes = wrapped(value - np.array(rest), cycle)
    changes[np.abs(changes) < 1e-12 * abs(value)] = 0
    return Estimate.of(value, _half_width(blocks.holding(changes * (1 - shares) / shares)))


def trend(series: Series) -> Estimate:
    """The least-squares slope, per day, of at least two records."""
    blocks = _blocks(series)
    return Estimate.of(_slope(blocks), _half_width(blocks, about_line=True) / blocks.middle.std())
