"""A run of either host, finished or not: its tapes, found by what they hold, as streams of canonical records."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybridcam.climates import Forcing
from hybridcam.constants import SECONDS_PER_DAY, STEPS_PER_DAY
from hybridcam.errors import Refusal
from nn_tools.history.file import BadValues, Field, HistoryFile
from nn_tools.history.folders import describe, each_once, forcing_of, scan, split_into_runs, tape_label
from nn_tools.history.quantities import STATE_NAMES
from nn_tools.history.series import Series, blocks, merge
from nn_tools.history.times import TOLERANCE

type Period = tuple[float, float]  # in days since 0000-01-01
type Source = Path | str | Iterable[Path]  # a case, a folder of history, or files

_VALUES_PER_BLOCK = 4_000_000  # of each field
_MONTH = 28.0  # days; intervals from this to 31 are alike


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

    def is_mean(self, name: str) -> bool:
        return self.fields[name].statistic != "point"

    def read(self, period: Period = (-math.inf, math.inf), names: Sequence[str] = ()) -> Iterator[Block]:
        """The records that reach into `period`, a few at a time, with all the fields or those named.

        A record with NaN or a fill value raises BadValues, once all those before it have been given.
        """
        chosen = np.flatnonzero((self.end > period[0] + TOLERANCE) & (self.start < period[1] - TOLERANCE))
        series = {name: self._series[name] for name in names or self.names}
        levels = self.grid.hyam.size if any(len(self.fields[name].dimensions) > 3 for name in series) else 1
        most = max(1, _VALUES_PER_BLOCK // (max(levels, 1) * self.grid.lat.size * self.grid.lon.size))
        checked: set[tuple[Path, str]] = set()

        def block(records: np.ndarray, spans: dict[str, tuple[HistoryFile, slice]]) -> Block:
            values = {name: file.read(name, span) for name, (file, span) in spans.items()}
            for name, (file, _) in spans.items():
                if (file.path, name) not in checked:
                    file.require_magnitude(name, values[name][0])
                    checked.add((file.path, name))
            return Block(self.start[records], self.end[records], values)

        for part, spans in blocks(series, [self._seconds[i] for i in chosen], most):
            try:
                whole = block(chosen[part], spans)
            except BadValues:
                for i, record in enumerate(chosen[part]):
                    single = {name: (file, slice(at.start + i, at.start + i + 1)) for name, (file, at) in spans.items()}
                    yield block(np.array([record]), single)
            else:
                yield whole


class Run:
    """The history that one run has written so far. It may have none yet."""

    def __init__(self, source: Source) -> None:
        paths = each_once([Path(source)] if isinstance(source, Path | str) else source)
        self.name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        if missing := next((path for path in paths if not path.exists()), None):
            raise Refusal(f"{missing} is not a folder or a file; give a case, or its history")
        runs = split_into_runs([file for path in paths for file in (scan(path) if path.is_dir() else [describe(path)])])
        if len(runs) > 1:
            raise Refusal(f"{self.name} holds the history of two cases, {' and '.join(list(runs)[:2])}")
        self.case, self.files = next(iter(runs.items()), (paths[0].resolve().name, []))
        self.forcing = forcing_of(self.files)
        self.attributes = {key: value for file in reversed(self.files) for key, value in file.attributes.items()}
        self.ignores_gases = any(file.ignores_gases for file in self.files)
        self.fields = list(dict.fromkeys(n for file in self.files for n, it in file.fields.items() if it.is_readable))
        self.notes: list[str] = []  # on records that a restart replaced
        self._merged: dict[tuple[HistoryFile, ...], Series] = {}

    def tapes(self, *names: str, any_statistic: bool = False) -> list[Tape]:
        """Every tape with records of all these fields: means before instants, and then in the host's order.

        Maxima and the like count only with `any_statistic`. Call `check` on the one that you choose.
        """
        choices = [self._series(name, any_statistic) for name in names]
        tapes = []
        for series in choices[0]:
            partners = [max(others, key=lambda it: _shared(series, it), default={}) for others in choices[1:]]
            if all(_shared(series, partner) for partner in partners):
                tapes.append(Tape(dict(zip(names, [series, *partners], strict=True))))
        return sorted((tape for tape in tapes if tape.end.size), key=_preference)

    def tape(self, *names: str) -> Tape | None:
        """The first of `tapes`, checked."""
        for tape in self.tapes(*names)[:1]:
            tape.check()
            return tape
        return None

    def state_tape(self) -> Tape | None:
        """The tape whose `names` are temperature, humidity and surface pressure. None if there is no record."""
        for names in STATE_NAMES:
            if tape := self.tape(*names):
                return tape
        for file in self.files:
            for name in (name for names in STATE_NAMES for name in names if name in file):
                if (statistic := file.field(name).statistic) not in _USABLE:
                    raise Refusal(f"{file.path}: {name} is a {statistic} over time, and not a mean or an instant")
        if self.files and not any(set(names) <= set(self.fields) for names in STATE_NAMES):
            wanted = "; or ".join(", ".join(names) for names in STATE_NAMES)
            raise Refusal(f"no history tape in {self.name} has the fields that scores need: {wanted}")
        if any(self.tapes(name) for name, _, _ in STATE_NAMES):
            raise Refusal(f"{self.name} has temperature, humidity and surface pressure at different times or places")
        return None

    def _series(self, name: str, any_statistic: bool) -> list[Series]:
        """A field's records on each tape. Files are of one tape unless their columns, statistic or interval differ."""
        files = [file for file in self.files if name in file.fields and file.fields[name].is_readable]
        groups: list[list[HistoryFile]] = []
        for file in sorted((file for file in files if file.days.size), key=lambda file: -_interval(file)):
            if any_statistic or file.fields[name].statistic in _USABLE:
                group = next((group for group in groups if _continues(file, group, name)), None)
                if group is None:
                    groups.append(group := [])
                group.append(file)
        for key in map(tuple, groups):
            if key not in self._merged:
                # Two runs may share their sunlight, but never their temperature.
                telling = next((t for t, _, _ in STATE_NAMES if all(t in file for file in key)), name)
                self._merged[key] = merge(key, telling, self.notes)
        return [self._merged[tuple(group)] for group in groups]


_USABLE = ("point", "mean", "unknown")


def _interval(file: HistoryFile) -> float:
    lengths = np.diff(file.days) if file.bounds is None else np.diff(file.bounds)
    longest = round(float(lengths.max(initial=0)), 4)
    return _MONTH if _MONTH <= longest <= 31 else longest


def _continues(file: HistoryFile, group: list[HistoryFile], name: str) -> bool:
    """A run's first record may be short, so a file of another interval belongs too if it precedes all the rest."""
    first = group[0]
    statistics = {each.fields[name].statistic.replace("unknown", "mean") for each in (file, first)}
    if not file.grid.same_columns(first.grid) or (len(statistics) > 1 and _interval(file)):
        return False
    if _interval(file) in (0, _interval(first)) or file.bounds is None:
        return len(statistics) == 1
    starts = (other.days[0] if other.bounds is None else other.bounds[0, 0] for other in group)
    return file.days.size == 1 and abs(file.days[0] - min(starts)) < TOLERANCE


def _shared(series: Series, other: Series) -> int:
    """How many records of two fields have the same columns and bounds."""
    if series is other:
        return len(series) + 1
    pairs = [(series[second], other[second]) for second in series.keys() & other.keys()]
    if not pairs or not pairs[0][0].file.grid.same_columns(pairs[0][1].file.grid):
        return 0
    starts = [[None if file.bounds is None else file.bounds[i, 0] for file, i in pair] for pair in pairs]
    return len(pairs) * all(ours == theirs for ours, theirs in starts)


def _preference(tape: Tape) -> tuple:
    label = min((label for file in tape.files if (label := tape_label(file.path))), default="")
    days = round(float(np.sum(tape.end - tape.start)), 3)
    return not label, not tape.is_mean(tape.names[0]), label, -days, -tape.grid.lon.size, tape.interval


def run_forcing(source: Source) -> Forcing:
    """The forcing that a run's history records, by the keys of hybridcam.climates. It lacks what is not recorded."""
    return Run(source).forcing
