"""A file's records in order of time, whatever their names, units and stamps."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cftime
import numpy as np

from hybridcam.constants import SECONDS_PER_DAY
from hybridcam.errors import Refusal
from nn_tools.history.netcdf import LARGEST_VALUE, find_variable, finite, load, sorting, text

TOLERANCE = 1e-4  # days
TIME_UNITS = "days since 0000-01-01 00:00:00"


class Times(NamedTuple):
    days: np.ndarray  # when each record ends, in TIME_UNITS
    bounds: np.ndarray | None  # (record, 2)
    positions: np.ndarray  # where each is stored
    stamped_inside: bool  # whether the stored times lie between their bounds, as only those of means should
    joined_by_nco: bool


def time_variable(dataset: Any) -> Any:
    return find_variable(dataset, ("time",), standard_name="time", axis="T", units=r"\w+ since .*")


def bounds_variable(dataset: Any, time: Any) -> Any:
    """By the attribute that names it, and failing that by its shape."""
    candidates = [
        variable
        for variable in dataset.variables.values()
        if variable.ndim == time.ndim + 1
        and set(time.dimensions) < set(variable.dimensions)
        and all(len(dataset.dimensions[name]) == 2 for name in set(variable.dimensions) - set(time.dimensions))
        and np.dtype(variable.dtype).kind in "fiu"
    ]
    return min(candidates, key=lambda variable: variable.name != text(time, "bounds"), default=None)


def read_times(dataset: Any, path: Path) -> Times:
    time = time_variable(dataset)
    if time is None or time.ndim > 1:
        raise Refusal(f"{path} has no time axis (time)")
    calendar = text(time, "calendar") or "noleap"
    if calendar.lower() not in ("noleap", "365_day"):
        raise Refusal(f"{path} uses the {calendar} calendar; CAM's noleap calendar is needed")
    if re.search(r": (\S*/)?ncra ", text(dataset, "history")):
        raise _averaged(path)

    # A host that is writing a record has made room for it, but not yet given it a time.
    written = np.flatnonzero(np.abs(np.atleast_1d(load(time))) <= LARGEST_VALUE).max(initial=-1) + 1
    stamps = _in_days(np.atleast_1d(finite(time, slice(written) if time.ndim else ...)), time, time, path)
    bounds, inside = None, False
    if (variable := bounds_variable(dataset, time)) is not None and written:
        index = tuple(slice(written if name in time.dimensions else None) for name in variable.dimensions)
        stored = finite(variable, index)
        pairs = stored.T if variable.dimensions[-1] in time.dimensions else np.atleast_2d(stored)
        bounds = _in_days(np.sort(pairs, axis=1), variable, time, path)
        if np.any((stamps < bounds[:, 0] - TOLERANCE) | (stamps > bounds[:, 1] + TOLERANCE)):
            raise Refusal(
                f"{path}: {time.name} lies outside its bounds, {variable.name}, so one of them was shifted or averaged "
                "without the other"
            )
        inside = bool(np.any((stamps > bounds[:, 0] + TOLERANCE) & (stamps < bounds[:, 1] - TOLERANCE)))
    days = stamps if bounds is None else bounds[:, 1]
    positions = np.arange(days.size)[sorting(days)]
    bounds = None if bounds is None else bounds[positions]
    has_gaps = bounds is not None and bool(np.any(bounds[1:, 0] > bounds[:-1, 1] + TOLERANCE))
    # NCO 5.1 marks every variable as a mean even when it only joins files, but a true mean leaves gaps between bounds.
    is_marked, joined = "mean" in text(time, "cell_methods"), "ncrcat " in text(dataset, "history")
    if is_marked and not joined and (has_gaps or bounds is None or days.size == 1):
        raise _averaged(path)
    # xarray's means leave no mark, but for those gaps and counters made floats.
    if has_gaps and "datesec" in dataset.variables and dataset["datesec"].dtype.kind == "f":
        raise _averaged(path)
    if bounds is not None and days.size > 1 and np.all(bounds[:, 0] == bounds[:, 1]):
        bounds = None
    return Times(days[positions], bounds, positions, inside, is_marked or joined)


def _averaged(path: Path) -> Refusal:
    return Refusal(
        f"{path}: its times and their bounds were averaged with the fields, as ncra and xarray do, so they no longer "
        "say what period a record covers; give the records as they were before"
    )


def _in_days(values: np.ndarray, variable: Any, time: Any, path: Path) -> np.ndarray:
    """To the second, or to the minute if they were stored in single precision."""
    units = text(variable, "units") or text(time, "units")
    try:
        origin, unit = _origin_and_unit(units)
    except ValueError as error:
        raise Refusal(f"{path}: {variable.name} has units of {units!r}, not such as {TIME_UNITS!r}") from error
    tick = 60 if variable.dtype == np.float32 else 1
    return np.rint((origin + unit * values) / tick) * tick / SECONDS_PER_DAY


@cache
def _origin_and_unit(units: str) -> tuple[float, float]:
    """In seconds."""
    zero, one = cftime.num2date([0, 1], units, "noleap")
    return (zero - cftime.DatetimeNoLeap(0, 1, 1)).total_seconds(), (one - zero).total_seconds()
