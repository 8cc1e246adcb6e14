"""Fields of one run that share their columns and times, as a stream of canonical records."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybridcam.constants import SECONDS_PER_DAY, STEPS_PER_DAY
from hybridcam.errors import Refusal
from nn_tools.history.description import Field
from nn_tools.history.file import BadValues, HistoryFile
from nn_tools.history.folders import tape_label
from nn_tools.history.series import Series, blocks
from nn_tools.history.times import TOLERANCE

type Period = tuple[float, float]  # in days since 0000-01-01

_VALUES_PER_BLOCK = 4_000_000  # of each field


class Block(NamedTuple):
    """Some records in a row. Each value is float32 (record, [lev,] lat, lon), in SI units."""

    start: np.ndarray  # (record,) days
    end: np.ndarray
    values: dict[str, np.ndarray]


class Tape:
    """Fields that share their columns and times. A record is the mean from `start` to `end`, or the instant `end`.

    Step 0, which spans no time, is left out. There may be gaps between records, but they never overlap.
    """

    def __init__(self, series: dict[str, Series]) -> None:
        self._series, self.names = series, tuple(series)
        first, *others = series.values()
        seconds = [second for second in first if all(second in other for other in others)]
        places = [first[second] for second in seconds]
        end = np.array(seconds) / SECONDS_PER_DAY
        start = np.array([math.nan if file.bounds is None else file.bounds[i, 0] for file, i in places])
        if np.isnan(start).any():  # an instant without bounds stands for the time since the one before
            gaps = np.diff(end) if end.size > 1 else [1 / STEPS_PER_DAY]
            start = np.where(np.isnan(start), np.maximum(end - np.append(gaps[0], np.diff(end)), 0), start)
        used = np.flatnonzero(end - start > TOLERANCE)
        self._seconds, self.start, self.end = [seconds[i] for i in used], start[used], end[used]

        by_field = {name: list(dict.fromkeys(file for file, _ in places.values())) for name, places in series.items()}
        self.fields: dict[str, Field] = {name: files[0].fields[name] for name, files in by_field.items()}
        self.files = list(dict.fromkeys(file for files in by_field.values() for file in files))
        self.grid = max((file.grid for file in self.files), key=lambda grid: grid.hyam.size)
        self._by_field = by_field

    def check(self) -> None:
        """Refuse records whose times, levels or units are not known to be right."""
        for name, files in self._by_field.items():
            for file in files:
                file.require_quantity(name)
                if file.bounds is None and file.is_averaged(name):
                    raise Refusal(
                        f"{file.path} has lost its time bounds (time_bnds), so the period of each record of {name} "
                        "is unknown; keep that variable when you select or convert"
                    )
                if not file.grid.same_levels(self.grid):
                    raise Refusal(f"{file.path} has other vertical levels than the rest of its run")
        if (overlaps := np.flatnonzero(self.start[1:] < self.end[:-1] - TOLERANCE)).size:
            file = self._series[self.names[0]][self._seconds[overlaps[0] + 1]].file
            raise Refusal(f"{file.path}: the time bounds of its records overlap at day {self.end[overlaps[0]]:g}")

    @property
    def period(self) -> Period:
        return float(self.start[0]), float(self.end[-1])

    @property
    def interval(self) -> float:
        """The usual length of a record, in days."""
        return float(np.median(self.end - self.start))

    @property
    def label(self) -> str:
        """Such as h0, if its files are named as CAM names them."""
        return min((label for file in self.files if (label := tape_label(file.path))), default="")

    @property
    def preference(self) -> tuple:
        """Sorts the host's own files before others, means before instants, and then in the host's order."""
        days = round(float(np.sum(self.end - self.start)), 3)
        return not self.label, not self.is_mean(self.names[0]), self.label, -days, -self.grid.lon.size, self.interval

    def is_mean(self, name: str) -> bool:
        return self.fields[name].statistic != "point"

    def read(self, period: Period = (-math.inf, math.inf), names: Sequence[str] = ()) -> Iterator[Block]:
        """The records that reach into `period`, a few at a time, with all the fields or those named.

        A record with NaN or a fill value raises BadValues, once all those before it have been given.
        """
        chosen = np.flatnonzero((self.end > period[0] + TOLERANCE) & (self.start < period[1] - TOLERANCE))
        series = {name: self._series[name] for name in names or self.names}
        checked: set[tuple[Path, str]] = set()

        def block(records: np.ndarray, spans: dict[str, tuple[HistoryFile, slice]]) -> Block:
            values = {name: file.read(name, span) for name, (file, span) in spans.items()}
            for name, (file, _) in spans.items():
                if (file.path, name) not in checked:
                    file.require_magnitude(name, values[name][0])
                    checked.add((file.path, name))
            return Block(self.start[records], self.end[records], values)

        for part, spans in blocks(series, [self._seconds[i] for i in chosen], self._records_per_block(series)):
            try:
                whole = block(chosen[part], spans)
            except BadValues:
                for i, record in enumerate(chosen[part]):
                    single = {name: (file, slice(at.start + i, at.start + i + 1)) for name, (file, at) in spans.items()}
                    yield block(np.array([record]), single)
            else:
                yield whole

    def take(self, name: str, records: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Any records of a field, unchecked and with NaN for missing values. Each slice says which of them follow."""
        seconds = [self._seconds[i] for i in records]
        for part, spans in blocks({name: self._series[name]}, seconds, self._records_per_block([name])):
            file, span = spans[name]
            yield part, file.read_unchecked(name, span, masked=True)

    def _records_per_block(self, names: Iterable[str]) -> int:
        is_deep = any({"lev", "ilev"} & set(self.fields[name].dimensions) for name in names)
        return max(
            1, _VALUES_PER_BLOCK // ((self.grid.hyai.size if is_deep else 1) * self.grid.lat.size * self.grid.lon.size)
        )
