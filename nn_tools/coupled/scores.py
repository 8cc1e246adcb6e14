"""Coupled errors of a run against a reference run, beside those of a perfect network."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hybridcam.errors import Refusal
from nn_tools.coupled.bounds import judge_bounds
from nn_tools.coupled.columns import Columns, require_global, shared_columns
from nn_tools.coupled.coupler_statistics import coupler_means
from nn_tools.coupled.floors import Floor, complete_months, shifted_floor, stretch_floor
from nn_tools.coupled.mean_states import ERRORS, Climate, errors, read_climate
from nn_tools.history import HistoryGrid, Period, Run, Tape, forcing_differences
from nn_tools.history.quantities import STATE_NAMES
from nn_tools.history.run import scored_run
from nn_tools.history.times import TOLERANCE
from nn_tools.results import CoupledScore

_PREDICTABLE_DAYS = 14


@dataclass(frozen=True)
class _Comparison:
    """How a run is held against the reference. A twin is scored by the same one."""

    truth: Climate
    settled: Period
    windows: list[list[Period]]  # each is one period, unless the run has gaps

    @property
    def matched(self) -> bool:
        return self.is_within(self.truth)

    def is_within(self, climate: Climate) -> bool:
        return all(climate.covers(period) for window in self.windows for period in window)

    def errors(self, climate: Climate) -> np.ndarray:
        """(window, ERRORS)"""
        overall = None if self.matched else self.truth.mean(self.settled)
        grid = self.truth.grid
        return np.array([errors(climate.mean(*it), overall or self.truth.mean(*it), grid) for it in self.windows])


def score_run(
    run: Path, reference: Path, *, spinup_days: float = 0, twin: Path | None = None, any_forcing: bool = False
) -> CoupledScore:
    """Score the history of one case or run folder against that of another.

    The first `spinup_days` of the reference are left out of its overall mean and of floors made from it alone.
    A `twin` is the reference run again with perturbed weather; its score is the noise floor.
    Runs that record different forcings are refused, unless `any_forcing` is set.
    """
    ours = Run(run)
    score = _scored(ours, run, reference, spinup_days, twin, any_forcing)
    within_bounds, note = judge_bounds(Path(run), ours)
    return replace(score, within_bounds=within_bounds, bounds_note=note)


def _scored(
    ours: Run, run: Path, reference: Path, spinup_days: float, twin: Path | None, any_forcing: bool
) -> CoupledScore:
    theirs = scored_run(reference)
    run_tape, reference_tape = ours.state_tape(), _required_tape(theirs, f"the reference {reference}")
    if run_tape is None:
        return CoupledScore(notes=["No history file (*.nc) of the run holds a record of its state."])
    notes = _forcing_notes(ours, theirs, any_forcing)
    columns = shared_columns(run_tape, reference_tape)
    truth = read_climate(reference_tape, columns)
    settled = _settled_period(truth, reference, spinup_days)
    hybrid = _read_beside(run_tape, columns, truth, f"{run} and {reference}")
    if hybrid.cut_short:
        notes.insert(0, f"Later records are left out: {hybrid.cut_short}.")
    if not hybrid.end.size:
        return CoupledScore(notes=[*notes, "The run wrote no usable record."])

    months = complete_months(hybrid)
    comparison = _Comparison(truth, settled, [[month] for month in months] or [hybrid.stretches()])
    found = comparison.errors(hybrid)
    notes += [*ours.notes, *theirs.notes, *_method_notes(run_tape, reference_tape, columns, hybrid, comparison)]
    floor = _twin_floor(scored_run(twin), theirs, columns, comparison) if twin else None
    if twin and not floor:
        notes.append("The twin does not cover the run's windows.")
    floor = floor or _floor_of_reference(theirs, hybrid, comparison, bool(months))

    (start, end), held = hybrid.period, truth.overlap(settled).sum()
    figures: dict[str, Any] = dict(zip(ERRORS, found.mean(axis=0).tolist(), strict=True))
    figures |= {f"floor_{name}": error for name, error in zip(ERRORS, floor.errors, strict=False)}
    figures |= coupler_means(ours, end)
    return CoupledScore(
        **figures,
        days_recorded=end - start,
        windows=len(comparison.windows),
        window=_count(len(months), "calendar month") if months else f"one window of {_count(end - start, 'day')}",
        compared_with=(
            "the same period of the reference"
            if comparison.matched
            else f"the reference's mean over {_count(held, 'day')}, as it does not cover the run"
        ),
        floor_method=floor.method,
        notes=notes,
        by_window=[
            {"first_day": window[0][0], "last_day": window[-1][1], **dict(zip(ERRORS, row.tolist(), strict=True))}
            for window, row in zip(comparison.windows, found, strict=True)
        ],
    )


def _required_tape(run: Run, called: str) -> Tape:
    if tape := run.state_tape():
        return tape
    raise Refusal(f"{called} has no history " + ("beyond step 0" if run.files else "files (*.nc); run it first"))


def _read_beside(tape: Tape, columns: Columns, truth: Climate, both: str) -> Climate:
    if not tape.grid.same_levels(truth.grid):
        raise Refusal(f"{both} have different vertical levels")
    return read_climate(tape, columns)


def _forcing_notes(run: Run, reference: Run, any_forcing: bool) -> list[str]:
    notes = []
    if differences := "; ".join(forcing_differences(run.forcing, reference.forcing)):
        if not any_forcing:
            raise Refusal(
                f"{run.name} and {reference.name} record different forcings: {differences}. "
                "To compare them all the same, give --any-forcing (any_forcing=True)"
            )
        notes.append(f"The forcings differ: {differences}.")
    for called, each in (("run", run), ("reference", reference)):
        if not each.forcing.keys() & {"sst_pattern", "bndtvs"}:
            notes.append(f"The {called} does not record its forcing, which may therefore differ.")
        if each.ignores_gases:
            notes.append(f"The {called} records gases that its network did not learn, and they had no effect on it.")
    return notes


def _method_notes(run: Tape, reference: Tape, columns: Columns, hybrid: Climate, comparison: _Comparison) -> list[str]:
    notes = []
    if columns.target:
        notes.append(f"The grids differ, so both runs are compared on {columns.target}.")
    elif not run.grid.same_columns(reference.grid):
        notes.append(f"Zonal means are taken over the {len(columns.longitudes)} longitudes that both runs hold.")
    if run.names != reference.names:
        notes.append(f"The run's {run.names[0]} is compared with the reference's {reference.names[0]}.")
    elif run.names == STATE_NAMES[-1]:
        notes.append("T and Q stand in for the state before the emulated region, which neither run recorded.")
    if hybrid.snapshots:
        notes.append("The run's means are means of snapshots.")
    periods = [period for window in comparison.windows for period in window]
    if comparison.matched and not all(map(comparison.truth.resolves, periods)):
        notes.append("The reference's records are coarser than the windows, and reach beyond them.")
    if not hybrid.covers(hybrid.period):
        notes.append("The run's history has gaps, and only what it holds is compared.")
    return notes


def _twin_floor(twin: Run, reference: Run, columns: Columns, comparison: _Comparison) -> Floor | None:
    both = f"the twin {twin.name} and the reference {reference.name}"
    tape = _required_tape(twin, f"the twin {twin.name}")
    if differences := forcing_differences(twin.forcing, reference.forcing):
        raise Refusal(f"{both} record different forcings: {'; '.join(differences)}")
    if len({run.attributes["physics"] for run in (twin, reference) if "physics" in run.attributes}) > 1:
        raise Refusal(f"{both} ran different physics")
    if tape.grid.lat.size != _required_tape(reference, reference.name).grid.lat.size:
        raise Refusal(f"{both} are on different grids")
    require_global(tape)
    climate = _read_beside(tape, columns, comparison.truth, both)
    if climate.cut_short:
        raise Refusal(climate.cut_short)
    if not comparison.is_within(climate):
        return None
    shared = min(climate.end.size, comparison.truth.end.size)
    if np.array_equal(climate.values[:shared], comparison.truth.values[:shared]):
        raise Refusal(f"{both} have the same weather; perturb the twin's start, with pertlim")
    return Floor(comparison.errors(climate).mean(axis=0).tolist(), "the score of the reference's twin")


def _floor_of_reference(reference: Run, hybrid: Climate, comparison: _Comparison, monthly: bool) -> Floor:
    truth, settled, matched = comparison.truth, comparison.settled, comparison.matched
    start, end = hybrid.period
    floor, why = None, "the reference is too short to show one"
    if not reference.forcing.get("perpetual_run", True):
        why = "the reference's seasons would count as noise"
    elif matched and end - start < _PREDICTABLE_DAYS:
        why = "so short a run may still share the reference's weather"
    else:
        if matched and len(comparison.windows[0]) == 1:
            floor = shifted_floor(truth, [period for (period,) in comparison.windows], settled)
        if monthly and not floor:
            floor = stretch_floor(truth, settled, matched)
    return floor or Floor([], f"none, as {why}; a twin of the reference gives one")


@dataclass(frozen=True)
class ZonalMean:
    grid: HistoryGrid
    period: Period
    temperature: np.ndarray  # (lev, lat), K
    humidity: np.ndarray  # kg/kg


def zonal_mean(folder: Path, *, period: Period | None = None, spinup_days: float = 0) -> ZonalMean:
    """A run's zonal mean over `period` if it covers that, and otherwise over all that follows its spin-up."""
    tape = _required_tape(scored_run(folder), str(folder))
    require_global(tape)
    climate = read_climate(tape, Columns(tuple(tape.grid.lon), sampled=False))
    if not (period and climate.covers(period)):
        period = _settled_period(climate, folder, spinup_days)
    mean = climate.mean(period)
    return ZonalMean(climate.grid, period, mean.temperature[..., -1], mean.humidity[..., -1])


def _settled_period(climate: Climate, folder: Path, spinup_days: float) -> Period:
    if climate.cut_short:
        raise Refusal(climate.cut_short)
    start, end = climate.period
    if not 0 <= spinup_days < end - start - TOLERANCE:
        raise Refusal(f"a spin-up of {spinup_days:g} days does not fit the {_count(end - start, 'day')} of {folder}")
    return start + spinup_days, end


def _count(number: float, noun: str) -> str:
    return f"{number:.4g} {noun}" + ("" if f"{number:.4g}" == "1" else "s")
