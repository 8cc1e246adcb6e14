"""Coupled errors of a run against a reference run, and the reference's own noise floor."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from nn_tools.coupled.coupler_statistics import coupler_means
from nn_tools.coupled.mean_states import (
    STATE_NAMES,
    TOLERANCE,
    Climate,
    MeanState,
    Period,
    Tape,
    find_tape,
    read_climate,
)
from nn_tools.history import HistoryGrid
from nn_tools.results import CoupledScore

SAMPLED_LONGITUDES = 8  # the paper keeps every 16th of 128
SCORED_BELOW = 0.18  # of the surface pressure: levels 13-30 of CAM's 30
FLOOR_SHIFT, ZONAL_FLOOR_SHIFT = 21, 31  # days; 21 is the paper's 1008 steps
ERRORS = ("temperature", "humidity", "zonal_temperature", "zonal_humidity")
_MONTH_STARTS = (0, *accumulate((31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30)))
_MOST_FLOOR_WINDOWS = 24
_PREDICTABLE_DAYS = 14


def score_run(run: Path, reference: Path, *, spinup_days: float = 0) -> CoupledScore:
    """Score the history of one case or run folder against that of another.

    The first `spinup_days` of the reference are left out of its overall mean and of a floor that uses that mean.
    """
    run_tape, reference_tape = find_tape(run), find_tape(reference)
    if reference_tape is None:
        raise Refusal(f"the reference {reference} has no history files; run it first")
    if run_tape is None:
        return CoupledScore(notes=["The run wrote no history."])
    samples, target = _shared_columns(run_tape, reference_tape)
    truth, hybrid = read_climate(reference_tape, samples, target), read_climate(run_tape, samples, target)
    settled = _settled_period(truth, reference, spinup_days)
    if not hybrid.grid.levels.matches(truth.grid.levels):
        raise Refusal(f"{run} and {reference} have different vertical levels")
    notes = [f"Later records are left out: {hybrid.cut_short}."] if hybrid.cut_short else []
    if not hybrid.end.size:
        return CoupledScore(notes=[*notes, "The run wrote no usable record."])

    months = _complete_months(hybrid)
    windows = months or [hybrid.period]
    matched = all(truth.covers(window) for window in windows)
    overall = None if matched else truth.mean(settled)
    errors = np.array([_errors(hybrid.mean(w), overall or truth.mean(w), truth.grid) for w in windows])
    shifted = _shifted_floor(truth, windows) if matched else None
    floor, floor_method = shifted or _block_floor(truth, settled, float(np.mean(np.diff(windows))))

    if target:
        notes.append(f"The grids differ, so both runs are compared on {target}.")
    if run_tape.names != reference_tape.names:
        notes.append(f"The run's {run_tape.names[0]} is compared with the reference's {reference_tape.names[0]}.")
    elif run_tape.names == STATE_NAMES[-1]:
        notes.append("T and Q stand in for the state before the emulated region, which neither run recorded.")
    if hybrid.snapshots:
        notes.append("The run's means are means of snapshots.")
    if matched and not all(truth.resolves(window) for window in windows):
        notes.append("The reference's records are coarser than the windows, and reach beyond them.")
    if not months and not hybrid.covers(hybrid.period):
        notes.append("The run's history has gaps.")
    start, end = hybrid.period
    if matched and abs(start - truth.period[0]) < TOLERANCE and end - start < _PREDICTABLE_DAYS:
        notes.append(
            "So short a run may still share the weather of a reference with the same start, and beat the floor."
        )
    names = [*ERRORS, *(f"floor_{name}" for name in ERRORS)]
    figures: dict[str, Any] = dict(zip(names, errors.mean(axis=0).tolist() + floor, strict=True))
    return CoupledScore(
        **figures | coupler_means(run_tape, end),
        days_recorded=end - start,
        windows=len(windows),
        window=_count(len(months), "calendar month") if months else f"one window of {_count(end - start, 'day')}",
        compared_with=(
            "the same period of the reference"
            if matched
            else f"the reference's mean over {_count(settled[1] - settled[0], 'day')}, as it does not cover the run"
        ),
        floor_method=floor_method,
        notes=notes,
        by_window=[
            {"first_day": window[0], "last_day": window[1], **dict(zip(ERRORS, row.tolist(), strict=True))}
            for window, row in zip(windows, errors, strict=True)
        ],
    )


@dataclass(frozen=True)
class ZonalMean:
    grid: HistoryGrid
    period: Period
    temperature: np.ndarray  # (lev, lat), K
    humidity: np.ndarray  # kg/kg


def zonal_mean(folder: Path, *, period: Period | None = None, spinup_days: float = 0) -> ZonalMean:
    """A run's zonal mean over `period` if it covers that, and otherwise over all that follows its spin-up."""
    tape = find_tape(folder)
    if tape is None:
        raise Refusal(f"{folder} has no history files")
    climate = read_climate(tape, 0)
    if not (period and climate.covers(period)):
        period = _settled_period(climate, folder, spinup_days)
    mean = climate.mean(period)
    return ZonalMean(climate.grid, period, mean.temperature[..., -1], mean.humidity[..., -1])


def _settled_period(climate: Climate, folder: Path, spinup_days: float) -> Period:
    if climate.cut_short or not climate.end.size:
        raise Refusal(climate.cut_short or f"{folder} has no history beyond step 0")
    start, end = climate.period
    if not 0 <= spinup_days < end - start - TOLERANCE:
        raise Refusal(f"a spin-up of {spinup_days:g} days does not fit the {_count(end - start, 'day')} of {folder}")
    return start + spinup_days, end


def _shared_columns(run: Tape, reference: Tape) -> tuple[int, GaussianGrid | None]:
    """How many longitudes to compare, and the grid to regrid to if the two models' grids differ."""
    target, shared = None, math.gcd(run.grid.nlon, reference.grid.nlon)
    if run.model_grid != reference.model_grid:
        target = min(run.model_grid, reference.model_grid, key=lambda grid: grid.nlat * grid.nlon)
        shared = target.nlon
    return (SAMPLED_LONGITUDES if shared % SAMPLED_LONGITUDES == 0 else shared), target


def _complete_months(climate: Climate) -> list[Period]:
    start, end = climate.period
    edges = [365.0 * year + day for year in range(int(start // 365), int(end // 365) + 2) for day in _MONTH_STARTS]
    return [month for month in pairwise(edges) if climate.covers(month)]


def _errors(state: MeanState, truth: MeanState, grid: HistoryGrid) -> list[float]:
    """The four ERRORS: sqrt(sum w e^2), with w the Gaussian weight times the reference's layer thickness, of sum 1."""
    weights = grid.area[:, None] * grid.thickness(truth.surface_pressure)
    columns, zonal = np.s_[grid.hyam + grid.hybm > SCORED_BELOW, :, :-1], np.s_[..., -1]
    squares = [(state.temperature - truth.temperature) ** 2, (state.humidity - truth.humidity) ** 2]
    return [
        math.sqrt(np.average(square[part], weights=weights[part])) for part in (columns, zonal) for square in squares
    ]


def _shifted_floor(truth: Climate, windows: list[Period]) -> tuple[list[float | None], str] | None:
    """The reference against itself some weeks later, in every window where it reaches that far."""
    floors = []
    for shift in (FLOOR_SHIFT, ZONAL_FLOOR_SHIFT):
        pairs = [((start + shift, end + shift), (start, end)) for start, end in windows]
        errors = [
            _errors(truth.mean(later), truth.mean(window), truth.grid)
            for later, window in pairs
            if truth.resolves(later) and truth.resolves(window)
        ]
        if not errors:
            return None
        floors.append(np.mean(errors, axis=0).tolist())
    method = f"the reference against itself {FLOOR_SHIFT} days later ({ZONAL_FLOOR_SHIFT} for zonal means)"
    return floors[0][:2] + floors[1][2:], method


def _block_floor(truth: Climate, settled: Period, length: float) -> tuple[list[float | None], str]:
    """Each stretch of the reference as long as a window against the rest, or else one half against the other."""
    days = truth.overlap(settled)
    if np.count_nonzero(days) < 2:
        return [None] * len(ERRORS), "none, as the reference has only one record"
    middle = np.cumsum(days) - days / 2
    fitting = int(days.sum() / length + 0.1)  # months differ in length
    if fitting >= 2:
        block = np.where(days > 0, middle // length, -1)
        chosen = [block == number for number in np.unique(block[(block >= 0) & (block < fitting)])]
        chosen = chosen[:_MOST_FLOOR_WINDOWS]
        stretch = _count(np.mean([days[part].sum() for part in chosen]), "day")
        method = f"stretches of {stretch} against the rest of the reference"
    else:
        chosen = [middle < days.sum() / 2]
        method = (
            f"one half of the reference ({_count(days.sum(), 'day')}) against the other; "
            "the halves are shorter than a window, so this is only a rough guide"
        )
    errors = [
        _errors(truth.weighted_mean(days * part), truth.weighted_mean(days * ~part), truth.grid) for part in chosen
    ]
    return np.mean(errors, axis=0).tolist(), method


def _count(number: float, noun: str) -> str:
    return f"{number:.4g} {noun}" + ("" if f"{number:.4g}" == "1" else "s")
