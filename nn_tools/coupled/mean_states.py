"""A run's temperature, humidity and surface pressure over time, reduced to what the coupled scores need."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from nn_tools.history import HistoryFile, HistoryGrid
from nn_tools.regrid.remap import Remap

_PAPER_NAMES = ("NNTBP", "NNQBP", "NNPS")  # in SI units, though that SPCAM3 labels the last two K and W/m2
# Temperature, humidity and surface pressure, in order of preference: SPCAM3's later names, the paper's, and CAM's own.
STATE_NAMES = (("NNTBSP", "NNQBSP", "NNPSBSP"), _PAPER_NAMES, ("T", "Q", "PS"))
TOLERANCE = 1e-4  # days
_UNMERGED_DAYS = 4  # later records are merged into daily means, which bounds the memory for a tape of every step
_VALUES_PER_READ = 4_000_000

Period = tuple[float, float]  # in days since 0000-01-01


@dataclass(frozen=True)
class Tape:
    """The history files of one run that hold its state."""

    files: tuple[Path, ...]
    names: tuple[str, str, str]
    grid: GaussianGrid  # of the files
    model_grid: GaussianGrid  # before a tape's longitudes were thinned
    stamp: tuple[tuple[int, int], ...]  # sizes and times of change, so that a run that grew is read again


def find_tape(folder: Path) -> Tape | None:
    """The first tape with the most preferred names in a case or run folder; None if it has no history yet."""
    folder = Path(folder)
    if not folder.is_dir():
        raise Refusal(f"{folder} is not a folder; give a case, or the folder that holds its history files")
    run = folder / "run" if (folder / "run").is_dir() else folder
    tapes = [files for number in range(6) if (files := tuple(sorted(run.glob(f"*.cam*.h{number}.*.nc"))))]
    choices = []
    for files in tapes:
        with HistoryFile(files[0]) as file:
            if names := next((names for names in STATE_NAMES if all(name in file for name in names)), None):
                grid = GaussianGrid.from_coordinates(file.grid.lat, file.grid.lon, file.path)
                model_grid = GaussianGrid(grid.nlat, grid.nlon * int(getattr(file.dataset, "hist_lon_stride", 1)))
                stamp = tuple((status.st_size, status.st_mtime_ns) for status in map(Path.stat, files))
                choices.append(Tape(files, names, grid, model_grid, stamp))
    if tapes and not choices:
        wanted = "; or ".join(", ".join(names) for names in STATE_NAMES)
        raise Refusal(f"no history tape in {run} has the fields that scores need: {wanted}")
    return min(choices, key=lambda tape: STATE_NAMES.index(tape.names), default=None)


@dataclass(frozen=True)
class MeanState:
    """A time mean. The last axis holds the sampled longitudes and then the zonal mean."""

    temperature: np.ndarray  # (lev, lat, samples + 1), K
    humidity: np.ndarray  # kg/kg
    surface_pressure: np.ndarray  # (lat, samples + 1), Pa


@dataclass(frozen=True)
class Climate:
    """Records in order of time. A snapshot stands for the time since the record before it."""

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

    def mean(self, period: Period) -> MeanState:
        return self.weighted_mean(self.overlap(period))

    def weighted_mean(self, weights: np.ndarray) -> MeanState:
        total = np.zeros(self.values.shape[1:])
        for record in np.flatnonzero(weights):
            total += self.values[record] * (weights[record] / weights.sum())
        levels = self.grid.hyam.size
        return MeanState(total[:levels], total[levels:-1], total[-1])


@lru_cache(maxsize=4)
def read_climate(tape: Tape, samples: int, target: GaussianGrid | None = None) -> Climate:
    """Read a tape at `samples` evenly spaced longitudes, after regridding to `target` if there is one.

    Reading ends at the first record with a NaN or fill value, which is how a crashed SPCAM3 run may end.
    """
    remap = Remap(tape.grid, target or tape.grid)
    kept = np.arange(samples) * remap.target.nlon // max(samples, 1)
    records = _Records()
    first = cut_short = None
    for path in tape.files:
        with HistoryFile(path) as file:
            if first is None:
                first, snapshots = file, not file.is_averaged(tape.names[0])
            elif file.case != first.case:
                raise Refusal(f"{path.parent} holds the history of two cases, {first.case} and {file.case}")
            elif not (file.grid.levels.matches(first.grid.levels) and file.grid.same_columns(first.grid)):
                raise Refusal(f"{path} is on another grid than {first.path}")
            if cut_short := _read_file(file, tape.names, remap, kept, records):
                break
    assert first is not None
    grid = replace(
        first.grid, lat=remap.target.latitudes, lon=remap.target.longitudes[kept], area=remap.target.weights / 2
    )
    return Climate(grid, np.array(records.start), np.array(records.end), np.array(records.values), snapshots, cut_short)


class _Records:
    def __init__(self) -> None:
        self.start: list[float] = []
        self.end: list[float] = []
        self.values: list[np.ndarray] = []
        self.latest = -math.inf

    def add(self, start: float | None, end: float, values: np.ndarray) -> None:
        """Leaves out step 0, which spans no time, and what a restarted run wrote for a second time."""
        start = self.latest if start is None else start
        is_new = start > self.latest - TOLERANCE
        self.latest = max(self.latest, end)
        if not (is_new and TOLERANCE < end - start < math.inf):
            return
        follows = bool(self.end) and abs(start - self.end[-1]) < TOLERANCE and start > self.start[0] + _UNMERGED_DAYS
        if follows and end < math.floor(self.start[-1] + TOLERANCE) + 1 + TOLERANCE:
            self.values[-1] += (values - self.values[-1]) * np.float32((end - start) / (end - self.start[-1]))
            self.end[-1] = end
        else:
            self.start.append(start)
            self.end.append(end)
            self.values.append(values)


def _read_file(
    file: HistoryFile, names: tuple[str, ...], remap: Remap, kept: np.ndarray, records: _Records
) -> str | None:
    """Add a file's records. Returns the reason if one of them could not be used."""
    if names != _PAPER_NAMES:
        for name, units in zip(names, ("K", "kg/kg", "Pa"), strict=True):
            file.require_units(name, units)
    step = max(1, _VALUES_PER_READ // (file.grid.hyam.size * file.grid.lat.size * file.grid.lon.size))
    done = 0
    while done < file.days.size:
        try:
            fields = [file.read(name, slice(done, done + step)) for name in names]
        except Refusal as refusal:
            if step == 1:
                return str(refusal)
            step = 1
            continue
        fields = [remap.average(field if field.ndim == 4 else field[:, None]) for field in fields]
        reduced = [
            np.concatenate([field[..., kept], field.mean(axis=-1, keepdims=True, dtype=np.float64)], axis=-1)
            for field in fields
        ]
        for values in np.concatenate(reduced, axis=1, dtype=np.float32):
            start, end = (None, file.days[done]) if file.bounds is None else file.bounds[done]
            records.add(start, end, values)
            done += 1
    return None
