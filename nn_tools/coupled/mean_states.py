"""A run's temperature, humidity and surface pressure over time, reduced to what the coupled scores need."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from nn_tools.coupled.columns import Columns, positions
from nn_tools.history import BadValues, HistoryGrid, Period, Tape
from nn_tools.history.times import TOLERANCE
from nn_tools.regrid.remap import Remap

ERRORS = ("temperature", "humidity", "zonal_temperature", "zonal_humidity")
_UNMERGED_DAYS = 4  # later records are merged into daily means, which bounds the memory for a tape of every step


@dataclass(frozen=True)
class MeanState:
    """A time mean. The last axis holds the sampled longitudes and then the zonal mean."""

    temperature: np.ndarray  # (lev, lat, samples + 1), K
    humidity: np.ndarray  # kg/kg
    surface_pressure: np.ndarray  # (lat, samples + 1), Pa


@dataclass(frozen=True)
class Climate:
    """Records in order of time. A snapshot stands for the time between its bounds."""

    grid: HistoryGrid
    start: np.ndarray  # (record,) days
    end: np.ndarray
    values: np.ndarray  # (record, temperature levels + humidity levels + 1, lat, samples + 1)
    snapshots: bool
    cut_short: str | None  # why later records are unusable

    @property
    def period(self) -> Period:
        return float(self.start[0]), float(self.end[-1])

    def overlap(self, period: Period) -> np.ndarray:
        """The days that each record shares with a period."""
        shared = np.minimum(self.end, period[1]) - np.maximum(self.start, period[0])
        return np.where(shared > TOLERANCE, shared, 0)

    def covers(self, period: Period) -> bool:
        return self.overlap(period).sum() > period[1] - period[0] - 10 * TOLERANCE

    def resolves(self, period: Period) -> bool:
        """Whether whole records make up the period."""
        shared = self.overlap(period)
        return self.covers(period) and bool(np.all((shared == 0) | (shared > self.end - self.start - TOLERANCE)))

    def stretches(self) -> list[Period]:
        """The periods between its gaps."""
        breaks = np.flatnonzero(self.start[1:] > self.end[:-1] + TOLERANCE)
        return list(zip(self.start[[0, *breaks + 1]].tolist(), self.end[[*breaks, -1]].tolist(), strict=True))

    def mean(self, *periods: Period) -> MeanState:
        weights = np.sum([self.overlap(period) for period in periods], axis=0)
        total = np.zeros(self.values.shape[1:])
        for record in np.flatnonzero(weights):
            total += self.values[record] * (weights[record] / weights.sum())
        levels = self.grid.hyam.size
        return MeanState(total[:levels], total[levels:-1], total[-1])


def errors(state: MeanState, truth: MeanState, grid: HistoryGrid) -> list[float]:
    """The four ERRORS: sqrt(sum w e^2), with w the Gaussian weight times the reference's layer thickness, of sum 1."""
    weights = grid.area[:, None] * grid.thickness(truth.surface_pressure)
    columns, zonal = np.s_[grid.is_lower, :, :-1], np.s_[..., -1]
    squares = [(state.temperature - truth.temperature) ** 2, (state.humidity - truth.humidity) ** 2]
    return [
        math.sqrt(np.average(square[part], weights=weights[part])) for part in (columns, zonal) for square in squares
    ]


@dataclass(frozen=True)
class _Stamped:
    """Equal for the same records of unchanged files, so that a reference is read once for many runs."""

    tape: Tape = field(compare=False)
    stamp: tuple


def read_climate(tape: Tape, columns: Columns) -> Climate:
    """Reading ends at the first record with a NaN or fill value, which is how a crashed SPCAM3 run may end."""
    files = tuple((f.path.resolve(), (it := f.path.stat()).st_size, it.st_mtime_ns) for f in tape.files)
    return _read(_Stamped(tape, (files, tape.names, tape.end.size)), columns)


@lru_cache(maxsize=4)
def _read(stamped: _Stamped, columns: Columns) -> Climate:
    tape, grid, remap = stamped.tape, stamped.tape.grid, None
    if [tape.fields[name].dimensions.count("lev") for name in tape.names] != [1, 1, 0]:
        raise Refusal(f"{tape.files[0].path}: {' and '.join(tape.names[:2])} must be profiles, and only they")
    if target := columns.target:
        remap = Remap(GaussianGrid.from_coordinates(grid.lat, grid.lon, tape.files[0].path), target)
        grid = replace(grid, lat=target.latitudes, lon=target.longitudes, area=target.weights / 2)
    shared = positions(grid.lon, np.array(columns.longitudes))
    if shared.size < len(columns.longitudes):
        raise Refusal(f"{tape.files[0].path} lacks some of the longitudes at which the runs are compared")
    records, cut_short = _Records(), None
    try:
        for block in tape.read():
            reduced = []
            for values in block.values.values():
                values = values if values.ndim == 4 else values[:, None]
                values = remap.average(values) if remap else values
                values = values if shared.size == grid.lon.size else values[..., shared]
                zonal = values.mean(axis=-1, keepdims=True, dtype=np.float64)
                reduced.append(np.concatenate([values[..., columns.samples], zonal], axis=-1))
            for record in zip(block.start, block.end, np.concatenate(reduced, axis=1, dtype=np.float32), strict=True):
                records.add(*record)
    except BadValues as fault:
        cut_short = str(fault)
    grid, snapshots = replace(grid, lon=grid.lon[shared][columns.samples]), not tape.is_mean(tape.names[0])
    return Climate(grid, np.array(records.start), np.array(records.end), np.array(records.values), snapshots, cut_short)


class _Records:
    def __init__(self) -> None:
        self.start: list[float] = []
        self.end: list[float] = []
        self.values: list[np.ndarray] = []

    def add(self, start: float, end: float, values: np.ndarray) -> None:
        follows = bool(self.end) and abs(start - self.end[-1]) < TOLERANCE and start > self.start[0] + _UNMERGED_DAYS
        if follows and end < math.floor(self.start[-1] + TOLERANCE) + 1 + TOLERANCE:
            self.values[-1] += (values - self.values[-1]) * np.float32((end - start) / (end - self.start[-1]))
            self.end[-1] = end
        else:
            self.start.append(start)
            self.end.append(end)
            self.values.append(values.copy())
