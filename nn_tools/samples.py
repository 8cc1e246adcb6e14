"""Many history files as one ordered stream of time steps, each holding the columns that networks take and give."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cam_mods.layout import Layout
from hybridcam.constants import STEP_SECONDS, STEPS_PER_DAY
from hybridcam.errors import Refusal
from nn_tools.history import HistoryFile, history_paths
from nn_tools.history.fields import QUANTITIES, RECIPES, Recipe, generation, require_field

Columns = dict[str, np.ndarray]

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
    """Where one time step of one case is stored. `step` counts from 0000-01-01."""

    case: str
    step: int
    path: Path
    position: int
    has_physics: bool


class _Summary:
    """What is kept of a file once it is closed."""

    def __init__(self, path: Path) -> None:
        with HistoryFile(path) as file:
            self.path, self.case, self.grid, self.solin_timing = path, file.case, file.grid, file.solin_timing
            self.generation = generation(file)
            self.records = _records(file)
            self.faults: dict[str, Refusal] = {}
            for name in {name for recipe in RECIPES[self.generation].values() for name in recipe.fields}:
                try:
                    require_field(file, name)
                except Refusal as fault:
                    self.faults[name] = Refusal(str(fault))


def _records(file: HistoryFile) -> list[Record]:
    if file.step_seconds not in (None, STEP_SECONDS):
        raise Refusal(f"{file.path} has a time step of {file.step_seconds:g} s, but networks need {STEP_SECONDS} s")
    exact = file.days * STEPS_PER_DAY
    steps = np.rint(exact).astype(np.int64)
    if np.any(np.abs(exact - steps) > 0.02):
        raise Refusal(f"{file.path}: its times are not whole time steps of {STEP_SECONDS} s")
    if np.any(np.diff(np.sort(steps)) == 0):
        raise Refusal(f"{file.path} holds the same time twice; the file may not have been finished")
    if file.steps is not None and np.any(np.diff(steps) != np.diff(file.steps)):
        raise Refusal(f"{file.path}: time and nsteph do not agree with a time step of {STEP_SECONDS} s")
    if file.steps is None and file.step_seconds is None and steps.size > 1 and np.abs(np.diff(steps)).min() != 1:
        raise Refusal(f"{file.path} states no time step (mdt), and its records are not {STEP_SECONDS} s apart")
    # CAM writes a record for step 0, in which the cloud model does not run.
    numbers = steps if file.steps is None else file.steps
    return sorted(Record(file.case, int(step), file.path, i, bool(numbers[i])) for i, step in enumerate(steps))


def needed_variables(layout: Layout) -> set[str]:
    return {*layout.variables, *(entry.variable for entry in layout.outputs)}


class History:
    """History files in any order. Files with the same `case` attribute are one run; several runs may be mixed."""

    def __init__(self, paths: Iterable[Path], longitudes: int | None = None) -> None:
        self._files = [_Summary(path) for path in history_paths(paths)]
        first = self._files[0]
        for other in self._files[1:]:
            _require_alike(first, other)
        self.grid, self.solin_timing, self.generation = first.grid, first.solin_timing, first.generation
        self.levels = self.grid.levels
        self.name = str(first.path) + (f" and {len(self._files) - 1} more" if len(self._files) > 1 else "")
        self.notes: list[str] = []
        self._recipes = RECIPES[self.generation]

        stored = self.grid.lon.size
        count = stored if longitudes is None else longitudes
        if not 1 <= count <= stored:
            raise Refusal(f"{count} longitudes were asked for, but {first.path} has {stored}")
        spaced = stored % count == 0
        self._longitudes = slice(None, None, stored // count) if spaced else np.arange(count) * stored // count
        self.longitudes, self.columns = count, count * self.grid.lat.size

        self._cases: dict[str, dict[int, Record]] = {}
        for file in sorted((f for f in self._files if f.records), key=lambda f: (f.records[0], len(f.records))):
            self._merge(file)

    def _merge(self, file: _Summary) -> None:
        """Add a file that starts no earlier than those before it. After a restart, it repeats some of their steps."""
        known = self._cases.setdefault(file.case, {})
        repeated = [record for record in file.records if record.step in known]
        if repeated and not np.array_equal(
            self._temperature(repeated[-1]), self._temperature(known[repeated[-1].step])
        ):
            earlier = known[repeated[-1].step].path
            start = file.records[0].step
            began_earlier = any(record.path == earlier and step < start for step, record in known.items())
            if not began_earlier or earlier.resolve().parent != file.path.resolve().parent:
                raise Refusal(
                    f"{earlier} and {file.path} hold different states for the same time of case {file.case!r}; "
                    "leave one out, or give different runs different case names"
                )
            # The restart did not reproduce the first attempt, and it is the one that the run went on from.
            for step in [step for step in known if step >= start]:
                del known[step]
            self.notes.append(f"{file.path.name} replaces the differing records of {earlier.name} from its start on")
        known.update((record.step, record) for record in file.records)

    def _temperature(self, record: Record) -> np.ndarray:
        with HistoryFile(record.path) as file:
            return file.read(self._recipes["T"].field, slice(record.position, record.position + 1))

    def select(self, variables: Collection[str], window: Window = ALL_TIMES) -> list[Record]:
        """The records of the window that give all these variables, by case and time. There is at least one."""
        for file in self._files:
            for name in sorted({name for variable in variables for name in self._recipes[variable].fields}):
                if name in file.faults:
                    raise file.faults[name]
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
        recipes = {variable: self._recipes[variable] for variable in variables}
        wanted = set(records)
        to_read = set(wanted)
        if any(recipe.lagged for recipe in recipes.values()):
            to_read.update(filter(None, map(self._previous, records)))
        last: dict[Recipe, np.ndarray] = {}
        sources = {variable: recipe._replace(lagged=False) for variable, recipe in recipes.items()}
        for record, values in self._stream(sorted(to_read), set(sources.values())):
            if record in wanted:
                yield {
                    variable: (last if recipe.lagged else values)[sources[variable]]
                    for variable, recipe in recipes.items()
                    if self._gives(record, variable)
                }
            last = values

    def _stream(self, records: list[Record], recipes: set[Recipe]) -> Iterator[tuple[Record, dict[Recipe, np.ndarray]]]:
        names = sorted({name for recipe in recipes for name in recipe.fields})
        most = max(1, _COLUMNS_PER_READ // (self.grid.lat.size * self.grid.lon.size))
        for path, in_file in groupby(records, key=lambda record: record.path):
            with HistoryFile(path) as file:
                for block in _adjacent(in_file, most):
                    span = slice(block[0].position, block[-1].position + 1)
                    fields = {name: file.read(name, span, self._longitudes, QUANTITIES[name].valid) for name in names}
                    made = {recipe: _make(recipe, fields) for recipe in recipes}
                    for i, record in enumerate(block):
                        yield record, {recipe: values[i] for recipe, values in made.items()}


def _make(recipe: Recipe, fields: Columns) -> np.ndarray:
    values = fields[recipe.field]
    if recipe.before:
        values -= fields[recipe.before]  # In place: no other recipe uses the state after the step.
        values /= STEP_SECONDS
    return values.reshape(*values.shape[:-2], -1)


def _adjacent(records: Iterable[Record], most: int) -> Iterator[list[Record]]:
    """Runs of records that lie one after another in their file."""
    block: list[Record] = []
    for record in records:
        if block and (len(block) == most or record.position != block[-1].position + 1):
            yield block
            block = []
        block.append(record)
    yield block


def _require_alike(first: _Summary, other: _Summary) -> None:
    differences = {
        "vertical levels": not first.grid.levels.matches(other.grid.levels),
        "latitudes or longitudes": not first.grid.same_columns(other.grid),
        "generations of variable names, whose tendencies mean different things": first.generation != other.generation,
        "timings of SOLIN, as they come from different hosts": first.solin_timing != other.solin_timing,
    }
    for what, differs in differences.items():
        if differs:
            raise Refusal(f"{first.path} and {other.path} have different {what}")
