"""From a run's history to its reduced form, a few records at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from hybridcam.constants import STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.progress import Progress
from nn_tools import history
from nn_tools.comparison import rain, waves
from nn_tools.comparison.measures import MM_PER_DAY, TROPICS
from nn_tools.comparison.run import Globe, Rain, Run
from nn_tools.comparison.series import TOLERANCE, Period, Series
from nn_tools.history import BadValues, Tape
from nn_tools.history.quantities import STATE_NAMES

type Record = tuple[float, float, np.ndarray]  # start, end and values

_SURFACE = ("PRECT", "LHFLX", "SHFLX", "FSNT", "FSNS", "FLNT", "FLNS", "NNOOR", "NNQLIM", "NNQADD")
# The history fields that may stand for each, in order of preference
_SOURCES: dict[str, tuple[str, ...]] = dict(zip(("T", "Q", "PS"), zip(*STATE_NAMES, strict=True), strict=True))
_SOURCES |= {"U": ("U",), "V": ("V", "NNVBSP", "NNVBP")} | {name: (name,) for name in _SURFACE}
_PROFILES = ("T", "Q", "U", "V")
_STEP = 1 / STEPS_PER_DAY


def read_run(folder: Path, days: Period | None = None, progress: Progress | None = None) -> Run:
    source = history.Run(folder)
    tapes = {key: tape for key, names in _SOURCES.items() if (tape := _best(_tapes(source, names)))}
    forcing, notes = source.forcing or None, list(source.notes)
    if not tapes:
        return Run(None, forcing, days=days, notes=notes)
    globe, reader, zonal = _globe(source, tapes), _Reader(), {}
    for done, (key, tape) in enumerate(tapes.items(), 1):
        if means := _series(_by_day(reader.records(tape, lambda values, *_: _zonal_mean(values)))):
            zonal[key] = means
        if progress:
            progress(done, len(tapes) + 1)
    maps = _rain(_tapes(source, ("PRECT",)), globe, reader)
    if reader.first_fault:
        notes.append(f"Each field is used up to its first unusable record: {reader.first_fault[1]}.")
    return Run(globe, forcing, zonal, maps, days, notes)


def _zonal_mean(values: np.ndarray) -> np.ndarray:
    """As a product, which is many times faster than a mean over so short an axis."""
    rows = values.reshape(-1, values.shape[-1]) @ np.full(values.shape[-1], 1, np.float32)
    return np.asarray(rows.reshape(values.shape[:-1]).astype(float) / values.shape[-1])


def _tapes(source: history.Run, names: Iterable[str]) -> list[Tape]:
    return [tape for name in names for tape in source.tapes(name)]


def _sees_every_step(tape: Tape) -> bool:
    return tape.is_mean(tape.names[0]) or tape.interval < _STEP + TOLERANCE


def _best(tapes: Iterable[Tape], interval: float = 1) -> Tape | None:
    """Means before instants, then the most whole days, the most longitudes, and the records nearest this interval."""

    def merit(tape: Tape) -> tuple[bool, int, int, float]:
        name = tape.names[0]
        is_mean = _sees_every_step(tape) if name in _SURFACE else tape.is_mean(name)  # profiles of every step are huge
        days = math.floor(np.sum(tape.end - tape.start) + TOLERANCE)
        return is_mean, days, tape.grid.lon.size, -abs(math.log(tape.interval / interval))

    if chosen := max(tapes, key=merit, default=None):
        chosen.check()
        if not chosen.grid.is_global:
            raise Refusal(
                f"{chosen.files[0].path} does not cover the globe on a Gaussian grid, so it has no global means"
            )
    return chosen


def _globe(source: history.Run, tapes: dict[str, Tape]) -> Globe:
    grid = max((tape.grid for tape in tapes.values()), key=lambda grid: grid.hyam.size)
    for key, tape in tapes.items():
        name, path = tape.names[0], tape.files[0].path
        if tape.grid.lat.size != grid.lat.size or not tape.grid.same_levels(grid):
            raise Refusal(f"{path} is on another grid than the rest of {source.name}")
        if tape.fields[name].dimensions.count("lev") != (key in _PROFILES) or "ilev" in tape.fields[name].dimensions:
            raise Refusal(f"{path}: {name} must be {'on the model levels' if key in _PROFILES else 'a surface field'}")
    columns = max(file.grid.lon.size * int(file.attributes.get("hist_lon_stride", 1)) for file in source.files)
    return Globe(grid.lat, grid.area, columns, grid.levels)


class _Reader:
    """Stops at a record with NaN or a fill value, which is how a crashed SPCAM3 run may end."""

    def __init__(self) -> None:
        self.first_fault: tuple[float, str] | None = None

    def records(self, tape: Tape, reduce: Callable[..., np.ndarray]) -> Iterator[Record]:
        """`reduce` takes a block's values, starts and ends."""
        reached = tape.period[0]
        try:
            for block in tape.read():
                reduced = reduce(block.values[tape.names[0]], block.start, block.end)
                yield from zip(block.start.tolist(), block.end.tolist(), reduced, strict=True)
                reached = float(block.end[-1])
        except BadValues as fault:
            self.first_fault = min(self.first_fault or (math.inf, ""), (reached, str(fault)))


def _by_day(records: Iterable[Record]) -> Iterator[Record]:
    """Merges those that follow each other within one day."""
    held: Record | None = None
    for start, end, values in records:
        if held and start - held[1] < TOLERANCE and end < math.floor(held[0] + TOLERANCE) + 1 + TOLERANCE:
            held = held[0], end, held[2] + (values - held[2]) * ((end - start) / (end - held[0]))
            continue
        if held:
            yield held
        held = start, end, values
    if held:
        yield held


def _whole_days(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in _by_day(records) if abs(record[1] - record[0] - 1) < TOLERANCE)


def _series(records: Iterable[Record]) -> Series | None:
    columns = [np.array(column) for column in zip(*records, strict=True)]
    return Series(*columns) if columns else None


def _rain(tapes: list[Tape], globe: Globe, reader: _Reader) -> Rain:
    tapes = [tape for tape in tapes if tape.grid.lat.size == globe.latitudes.size]
    whole = [tape for tape in tapes if _sees_every_step(tape)]
    histograms, tropics, longitudes, negative = [], [], None, None
    if daily := _best(tape for tape in whole if tape.interval < 1 + TOLERANCE):
        longitudes, rows = daily.grid.lon, np.abs(globe.latitudes) <= waves.LATITUDE
        for start, end, values in _whole_days(reader.records(daily, lambda values, *_: MM_PER_DAY * values)):
            histograms.append((start, end, rain.histogram(values, globe.area)))
            tropics += [(start, end, values[rows])] * bool(rows.any())
    elif longer := _best(whole):

        def negative_share(values: np.ndarray, *_: np.ndarray) -> np.ndarray:
            return np.asarray((MM_PER_DAY * values < -rain.TRACE).mean(axis=2) @ globe.area)

        negative = _series(reader.records(longer, negative_share))
    frequent = _best((tape for tape in tapes if tape.interval < 1 / 4 + TOLERANCE), interval=1 / 8)
    harmonics = _cycle(frequent, globe, reader) if frequent else None
    return Rain(_series(histograms), negative, _series(tropics), longitudes, harmonics)


def _cycle(tape: Tape, globe: Globe, reader: _Reader) -> Series | None:
    weights = globe.band(-TROPICS, TROPICS)
    weights *= MM_PER_DAY / weights.sum()

    def harmonics(values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        start = start if tape.is_mean("PRECT") else np.maximum(start, end - _STEP)  # an instant is one step's rain
        return rain.harmonics(weights @ values, tape.grid.lon, (start + end) / 2, end - start)

    return _series(_whole_days(reader.records(tape, harmonics)))
