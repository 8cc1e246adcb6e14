"""A run of either host, finished or not, and its tapes, found by what they hold."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hybridcam.climates import Forcing
from hybridcam.errors import Refusal
from nn_tools.history.file import HistoryFile
from nn_tools.history.folders import describe, each_once, forcing_of, scan, split_into_runs, tape_label
from nn_tools.history.quantities import STATE_NAMES
from nn_tools.history.series import Series, merge
from nn_tools.history.tape import Tape
from nn_tools.history.times import TOLERANCE

type Source = Path | str | Iterable[Path]  # a case, a folder of history, or files

_MONTH = 28.0  # days; intervals from this to 31 are alike


class Run:
    """The history that one run has written so far. It may have none yet."""

    def __init__(self, source: Source, label: str | None = None) -> None:
        """With a `label`, such as "h0", files that are named as those of other tapes need not be opened."""
        paths = each_once([Path(source)] if isinstance(source, Path | str) else source)
        self.name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        if missing := next((path for path in paths if not path.exists()), None):
            raise Refusal(f"{missing} is not a folder or a file; give a case, or its history")
        runs = split_into_runs(
            [file for path in paths for file in (scan(path, label) if path.is_dir() else [describe(path)])]
        )
        if len(runs) > 1:
            raise Refusal(f"{self.name} holds the history of two cases, {' and '.join(list(runs)[:2])}")
        self.case, self.files = next(iter(runs.items()), (paths[0].resolve().name, []))
        self.forcing = forcing_of(self.files)
        self.attributes = {key: value for file in reversed(self.files) for key, value in file.attributes.items()}
        self.ignores_gases = any(file.ignores_gases for file in self.files)
        self.fields = list(dict.fromkeys(n for file in self.files for n, it in file.fields.items() if it.is_readable))
        self.notes: list[str] = []  # on records that a restart replaced
        self._found: dict[tuple, list[Series]] = {}  # most fields of a tape are in the same files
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
        return sorted((tape for tape in tapes if tape.end.size), key=lambda tape: tape.preference)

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
        has_only_rain = self.fields == ["PRECT"]  # its tapes begin before the first monthly mean
        if self.files and not has_only_rain and not any(set(names) <= set(self.fields) for names in STATE_NAMES):
            wanted = "; or ".join(", ".join(names) for names in STATE_NAMES)
            raise Refusal(f"no history tape in {self.name} has the fields that scores need: {wanted}")
        if any(self.tapes(name) for name, _, _ in STATE_NAMES):
            raise Refusal(f"{self.name} has temperature, humidity and surface pressure at different times or places")
        return None

    def _series(self, name: str, any_statistic: bool) -> list[Series]:
        """A field's records on each tape. Files are of one tape unless their columns, statistic or interval differ."""
        files = [file for file in self.files if name in file.fields and file.fields[name].is_readable]
        alike = (any_statistic, *((file, file.fields[name].statistic) for file in files))
        if alike not in self._found:
            self._found[alike] = self._group(files, name, any_statistic)
        return self._found[alike]

    def _group(self, files: list[HistoryFile], name: str, any_statistic: bool) -> list[Series]:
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
    if len(statistics) > 1 or not file.grid.same_columns(first.grid):
        return False
    label = tape_label(file.path)
    others = (other for other in group if label and tape_label(other.path) not in (None, label))
    if any(np.isin(file.days, other.days).any() for other in others):  # such as daily rain on both h0 and h4
        return False
    if file.bounds is None or _interval(file) in (0, _interval(first)):
        return True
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


def scored_run(source: Source) -> Run:
    """A run for its `state_tape`. Where h0 has all that another tape could offer, the others are left unopened."""
    run = Run(source, "h0")
    best = run.tapes(*STATE_NAMES[0])
    is_whole = {tape_label(file.path) for file in run.files} - {None} != {"h0"}
    return run if is_whole or (best and best[0].is_mean(STATE_NAMES[0][0]) and run.forcing) else Run(source)


def run_forcing(source: Source) -> Forcing:
    """The forcing that a run's history records, by the keys of hybridcam.climates. It lacks what is not recorded."""
    return Run(source).forcing
