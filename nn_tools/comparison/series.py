"""Values over time, each the mean over an interval of model days."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

type Period = tuple[float, float]  # model days
TOLERANCE = 1e-4  # days


@dataclass(frozen=True, eq=False)
class Series:
    """Records in order of time. They never overlap, but may leave gaps."""

    start: np.ndarray
    end: np.ndarray
    values: np.ndarray  # (record, ...)

    @classmethod
    def daily(cls, values: np.ndarray, first: float = 0) -> Self:
        start = first + np.arange(len(values), dtype=float)
        return cls(start, start + 1, np.asarray(values))

    def __len__(self) -> int:
        return self.start.size

    def __getitem__(self, records: slice | np.ndarray) -> Self:
        return type(self)(self.start[records], self.end[records], self.values[records])

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray(self.end - self.start)

    @property
    def middle(self) -> np.ndarray:
        return np.asarray((self.start + self.end) / 2)

    @property
    def days(self) -> float:
        return float(self.lengths.sum())

    @property
    def joined(self) -> np.ndarray:
        """Whether each record but the last is followed without a gap."""
        return np.asarray(self.start[1:] - self.end[:-1] < TOLERANCE)

    def holding(self, values: np.ndarray) -> Self:
        return replace(self, values=values)

    def mean(self) -> np.ndarray:
        return np.tensordot(self.lengths / self.days, self.values, 1)

    def within(self, period: Period) -> Self:
        """The records whose middle lies in the period."""
        return self[(period[0] <= self.middle) & (self.middle < period[1])]

    def longest_stretch(self) -> Self:
        """The most records that follow each other without a gap."""
        return self[max(np.split(np.arange(len(self)), 1 + np.flatnonzero(~self.joined)), key=len)]

    def integral(self, days: np.ndarray) -> np.ndarray:
        """From before the first record up to each of these times. Gaps add nothing."""
        column = (-1, *[1] * (self.values.ndim - 1))
        amounts = self.values * self.lengths.reshape(column)
        i = np.maximum(np.searchsorted(self.start, days, side="right") - 1, 0)
        begun = np.clip(days - self.start[i], 0, self.lengths[i])
        return np.asarray((amounts.cumsum(axis=0) - amounts)[i] + self.values[i] * begun.reshape(column))

    def over(self, start: np.ndarray, end: np.ndarray) -> Self:
        """The means over other intervals, which the records must cover."""
        lengths = (end - start).reshape(-1, *[1] * (self.values.ndim - 1))
        return type(self)(start, end, (self.integral(end) - self.integral(start)) / lengths)

    def covers(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.asarray(self.holding(np.ones(len(self))).over(start, end).values > 1 - TOLERANCE)


def aligned(*series: Series) -> list[Series]:
    """Each on the intervals of the coarsest, where all of them have records."""
    if not all(series):
        return [one[:0] for one in series]
    coarsest = max(series, key=lambda one: one.days / len(one))
    shared = coarsest[np.all([one.covers(coarsest.start, coarsest.end) for one in series], axis=0)]
    return [one.over(shared.start, shared.end) if shared else one[:0] for one in series]
