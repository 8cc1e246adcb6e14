"""Many history files as one ordered stream of time steps, each holding the columns that networks take and give."""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cam_mods.layout import Layout
from cam_mods.radiation.gases import Gases
from hybridcam.climates import GASES, Forcing
from hybridcam.constants import STEP_SECONDS, STEPS_PER_DAY
from hybridcam.errors import Refusal
from nn_tools.history import HistoryFile
from nn_tools.history.fields import RECIPES, TARGET_FIELDS, Recipe, generation, require_field, require_precision
from nn_tools.history.folders import forcing_of, split_into_runs, training_files
from nn_tools.history.grid import DEGREES
from nn_tools.history.quantities import QUANTITIES
from nn_tools.history.series import Series, blocks, merge

Columns = dict[str, np.ndarray]
Runs = dict[str, list[HistoryFile]]

_COLUMNS_PER_READ = 8192


@dataclass(frozen=True)
class Window:
    """The records with start <= time < stop, in model days since 0000-01-01."""

    start: float = -math.inf
    stop: float = math.inf

    def holds(self, step: int) -> bool:
        # The margin, a second, keeps a bound that was rounded on the side that was meant.
        return self.start <= step / STEPS_PER_DAY + 1e-5 < self.stop


ALL_TIMES = Window()


class Record(NamedTuple):
    """One time step of one run, and where its temperature is stored. `step` counts from 0000-01-01."""

    case: str
    step: int
    path: Path
    position: int
    has_physics: bool


def _require_steps(file: HistoryFile) -> None:
    if file.step_seconds not in (None, STEP_SECONDS):
        raise Refusal(f"{file.path} has a time step of {file.step_seconds:g} s, but networks need {STEP_SECONDS} s")
    exact = file.days * STEPS_PER_DAY
    steps = np.rint(exact).astype(np.int64)
    if np.any(np.abs(exact - steps) > 0.02):
        raise Refusal(f"{file.path}: its times are not whole time steps of {STEP_SECONDS} s")
    gaps = np.diff(steps)
    if file.steps is not None and np.any((gaps != np.diff(file.steps)) & (gaps > 0)):
        raise Refusal(f"{file.path}: time and nsteph do not agree with a time step of {STEP_SECONDS} s")
    lengths = gaps if file.bounds is None else np.rint(np.diff(file.bounds)[:, 0] * STEPS_PER_DAY)
    if file.steps is None and file.step_seconds is None and lengths.any() and 1 not in lengths:
        raise Refusal(f"{file.path} states no time step (mdt), and its records are not {STEP_SECONDS} s apart")


def gas_columns(forcing: Forcing, count: int) -> Columns:
    return {name: np.full(count, amount, np.float32) for name, amount in Gases.of(forcing).variables().items()}


def _stored(variables: Collection[str]) -> list[str]:
    """Without the gases, which a run records as attributes."""
    return [name for name in variables if name.lower() not in GASES]


def needed_variables(layout: Layout) -> set[str]:
    return {*layout.variables, *(entry.variable for entry in layout.outputs)}


class History:
    """History files in any order, of one run or several. The files of a run have one `case` attribute and forcing.

    `forcings` holds what each run records, by the name that its records bear.
    """

    def __init__(self, paths: Iterable[Path] | Runs, longitudes: int | None = None) -> None:
        self._runs = paths if isinstance(paths, dict) else split_into_runs(training_files(paths))
        files = [file for run in self._runs.values() for file in run]
        self.name = str(files[0].path) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
        self.generation = _generation(files, self.name)
        self._recipes = RECIPES[self.generation]
        first = max(files, key=lambda file: file.grid.hyam.size)
        for file in files:
            _require_alike(first, file)
        self.grid, self.levels, self.solin_timing = first.grid, first.grid.levels, _solin_timing(self._runs)
        self.forcings = {case: forcing_of(run) for case, run in self._runs.items()}
        self.notes: list[str] = []

        stored = self.grid.lon.size
        count = stored if longitudes is None else longitudes
        if not 1 <= count <= stored:
            raise Refusal(f"{count} longitudes were asked for, but {first.path} has {stored}")
        spaced = stored % count == 0
        self._longitudes = slice(None, None, stored // count) if spaced else np.arange(count) * stored // count
        self.longitudes, self.columns = count, count * self.grid.lat.size

        self._marks: dict[tuple[str, int], str] = {}
        self._merged: dict[tuple[HistoryFile, ...], Series] = {}
        self._cases = {case: self._records(case) for case in self._runs}

    def _series(self, case: str, name: str) -> Series:
        files = tuple(file for file in self._runs[case] if name in file)
        if not files:
            raise Refusal(f"{self._runs[case][0].path} has no variable {name}")
        for file in files:
            require_field(file, name)
        if files not in self._merged:
            for file in files:
                _require_steps(file)
            merged = merge(files, name, self.notes)
            self._merged[files] = {round(second / STEP_SECONDS): place for second, place in merged.items()}
        return self._merged[files]

    def _records(self, case: str) -> dict[int, Record]:
        # CAM writes a record for step 0, in which the cloud model does not run.
        return {
            step: Record(case, step, file.path, i, bool(step if file.steps is None else file.steps[i]))
            for step, (file, i) in self._series(case, self._recipes["T"].field).items()
        }

    def select(self, variables: Collection[str], window: Window = ALL_TIMES) -> list[Record]:
        """The records of the window that give all these variables, by case and time. There is at least one."""
        variables = _stored(variables)
        for case, records in self._cases.items():
            for name in sorted({name for variable in variables for name in self._recipes[variable].fields}):
                if lacking := records.keys() - self._series(case, name).keys():
                    day = min(lacking) / STEPS_PER_DAY
                    raise Refusal(f"{records[min(lacking)].path} has no variable {name}, which day {day:g} needs")
        every = sorted(record for case in self._cases.values() for record in case.values() if record.has_physics)
        inside = [record for record in every if window.holds(record.step)]
        usable = [record for record in inside if all(self._gives(record, variable) for variable in variables)]
        if usable:
            return usable
        if inside:
            raise Refusal(
                f"{self.name}: no two records are one time step apart, and some inputs come from the last step"
            )
        if every:
            days = [record.step / STEPS_PER_DAY for record in every]
            raise Refusal(
                f"{self.name}: no records from day {window.start:g} to {window.stop:g}; "
                f"there are days {min(days):g} to {max(days):g}"
            )
        raise Refusal(f"{self.name}: no records after step 0")

    def marks(self, case: str, steps: Iterable[int]) -> dict[int, str]:
        """Digests of the temperatures at longitude 0 in those of the steps that it has: a run's mark under any name."""
        held = sorted(step for step in steps if step in self._cases[case] and abs(self.grid.lon[0]) <= DEGREES)
        name = self._recipes["T"].field
        if unread := [step for step in held if (case, step) not in self._marks]:
            for part, spans in blocks({name: self._series(case, name)}, unread, 1):
                file, span = spans[name]
                values = file.read_unchecked(name, span, slice(1)).astype("<f4")
                self._marks[case, unread[part.start]] = hashlib.sha256(values.tobytes()).hexdigest()[:8]
        return {step: self._marks[case, step] for step in held}

    def _previous(self, record: Record) -> Record | None:
        return self._cases[record.case].get(record.step - 1)

    def _gives(self, record: Record, variable: str) -> bool:
        if not self._recipes[variable].lagged:
            return True
        previous = self._previous(record)
        # Step 0 does compute the surface fluxes that step 1 receives.
        return previous is not None and (previous.has_physics or variable in ("SHFLX", "LHFLX"))

    def read(self, records: Sequence[Record], variables: Collection[str]) -> Iterator[Columns]:
        """One mapping per record, of (level, column) or (column,) arrays. It lacks what would cross a gap."""
        recipes = {variable: self._recipes[variable] for variable in _stored(variables)}
        gases = {case: self._gases(case) if len(recipes) < len(variables) else {} for case in self._cases}
        wanted = set(records)
        to_read = set(wanted)
        if any(recipe.lagged for recipe in recipes.values()):
            to_read.update(filter(None, map(self._previous, records)))
        last: dict[Recipe, np.ndarray] = {}
        sources = {variable: recipe._replace(lagged=False) for variable, recipe in recipes.items()}
        for record, values in self._stream(sorted(to_read), set(sources.values())):
            if record in wanted:
                yield gases[record.case] | {
                    variable: (last if recipe.lagged else values)[sources[variable]]
                    for variable, recipe in recipes.items()
                    if self._gives(record, variable)
                }
            last = values

    def _gases(self, case: str) -> Columns:
        try:
            return gas_columns(self.forcings[case], self.columns)
        except Refusal as refusal:
            raise Refusal(f"{self._runs[case][0].path}: {refusal}") from None

    def _stream(self, records: list[Record], recipes: set[Recipe]) -> Iterator[tuple[Record, dict[Recipe, np.ndarray]]]:
        names = sorted({name for recipe in recipes for name in recipe.fields})
        most = max(1, _COLUMNS_PER_READ // (self.grid.lat.size * self.grid.lon.size))
        unchecked = {(file.path, name) for run in self._runs.values() for file in run for name in TARGET_FIELDS}
        for case, group in groupby(records, key=lambda record: record.case):
            of_case, series = list(group), {name: self._series(case, name) for name in names}
            for part, spans in blocks(series, [record.step for record in of_case], most):
                fields = {
                    n: file.read(n, span, self._longitudes, QUANTITIES[n].valid) for n, (file, span) in spans.items()
                }
                for name, (file, span) in spans.items():
                    if (file.path, name) in unchecked and of_case[part][-1].has_physics:
                        last = slice(span.stop - 1, span.stop)
                        is_whole = self.longitudes == self.grid.lon.size
                        require_precision(file, name, fields[name][-1] if is_whole else file.read(name, last))
                        unchecked.remove((file.path, name))
                made = {recipe: _make(recipe, fields) for recipe in recipes}
                for i, record in enumerate(of_case[part]):
                    yield record, {recipe: values[i] for recipe, values in made.items()}


def histories_by_grid(paths: Iterable[Path], longitudes: int | None = None) -> list[History]:
    """A stream for each horizontal grid among the runs, which must be alike in all else."""
    runs, groups = split_into_runs(training_files(paths)), list[Runs]()
    files = [file for run in runs.values() for file in run]
    for name, run in runs.items():
        alike = (group for group in groups if next(iter(group.values()))[0].grid.same_columns(run[0].grid))
        if (group := next(alike, None)) is None:
            groups.append(group := {})
        group[name] = run
    histories = [History(group, longitudes) for group in groups]
    _generation(files, histories[0].name)
    _solin_timing(runs)
    if other := next((history for history in histories if not history.levels.matches(histories[0].levels)), None):
        raise Refusal(f"{histories[0].name} and {other.name} have different vertical levels")
    return histories


def _make(recipe: Recipe, fields: Columns) -> np.ndarray:
    values = fields[recipe.field]
    if recipe.before:
        values -= fields[recipe.before]  # In place: no other recipe uses the state after the step.
        values /= STEP_SECONDS
    return values.reshape(*values.shape[:-2], -1)


def _generation(files: list[HistoryFile], name: str) -> str:
    found = {key: file for file in files if (key := generation(file))}
    if len(found) > 1:
        raise Refusal(
            f"{' and '.join(str(file.path) for file in found.values())} have different generations of variable names, "
            "whose tendencies mean different things"
        )
    if not found:
        raise Refusal(f"{name} has no variable NNTBSP (or NNTBP), so it is not a tape of training fields")
    return next(iter(found))


def _solin_timing(runs: Runs) -> str:
    """The builtin host states its timing, and SPCAM3 does not. One file that states it speaks for its run."""
    timings = {}
    for files in runs.values():
        file = max(files, key=lambda file: "solin_timing" in file.attributes)
        timings[file.solin_timing] = file.path
    if len(timings) > 1:
        raise Refusal(
            f"{' and '.join(map(str, timings.values()))} have different timings of SOLIN, "
            "as they come from different hosts"
        )
    return next(iter(timings))


def _require_alike(first: HistoryFile, other: HistoryFile) -> None:
    if not first.grid.same_levels(other.grid):
        raise Refusal(f"{first.path} and {other.path} have different vertical levels")
    if not first.grid.same_columns(other.grid):
        raise Refusal(f"{first.path} and {other.path} have different latitudes or longitudes")
