"""A run as an xarray Dataset, whose fields are read when they are used."""

from typing import Any

import cftime
import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK
from xarray.core import indexing

from hybridcam.errors import Refusal
from nn_tools.history.run import Run, Source
from nn_tools.history.tape import Tape
from nn_tools.history.times import TIME_UNITS


def open_run(case: Source, tape: str | None = None) -> xr.Dataset:
    """The first tape of a case, a folder of history or some files, or else the `tape` named, such as "h1".

    `time` is the middle of each mean, and the instant itself on a tape of instants. `gw` weights latitudes by area, and
    `record_days` weights records by their length.
    """
    run = Run(case)
    tapes = [each for name in run.fields for each in run.tapes(name, any_statistic=True)]
    first = min(
        (each for each in tapes if tape in (None, each.label)),
        key=lambda each: (not each.label, each.label, each.preference),
        default=None,
    )
    if first is None:
        raise Refusal(f"{run.name} has no history records" + f" on tape {tape}" * bool(tape))
    fields: dict[str, Tape] = {}
    for each in tapes:
        same_records = np.isin(each.end, first.end).all() and np.isin(each.start, first.start).all()
        if same_records and each.grid.same_columns(first.grid) and each.label in ("", first.label):
            each.check()
            fields.setdefault(each.names[0], each)
    return xr.open_dataset(_dataset(first, fields, run.attributes), engine=_Ready)  # type: ignore[arg-type]


class _Ready(BackendEntrypoint):
    """Through this, xarray caches what has been read, and lets it be changed in memory."""

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        return filename_or_obj


def _dataset(first: Tape, fields: dict[str, Tape], attributes: dict[str, Any]) -> xr.Dataset:
    grid = max((tape.grid for tape in fields.values()), key=lambda grid: grid.hyam.size)
    has_means = any(tape.is_mean(name) for name, tape in fields.items())
    encoding = {"units": TIME_UNITS, "calendar": "noleap", "dtype": "f8"}

    def dates(days: np.ndarray) -> np.ndarray:
        return cftime.num2date(np.rint(days * 86400).astype(np.int64), TIME_UNITS.replace("days", "seconds"), "noleap")

    time = dates((first.start + first.end) / 2 if has_means else first.end)
    coordinates: dict[str, Any] = {
        "time": ("time", time, {"long_name": "time"}, encoding | {"bounds": "time_bnds"}),
        "time_bnds": (("time", "nbnd"), dates(np.column_stack([first.start, first.end])), {}, encoding),
        "lat": ("lat", grid.lat, {"long_name": "latitude", "units": "degrees_north"}),
        "lon": ("lon", grid.lon, {"long_name": "longitude", "units": "degrees_east"}),
    }
    variables: dict[str, Any] = {
        "gw": ("lat", 2 * grid.area, {"long_name": "area weights"}),
        "record_days": ("time", first.end - first.start, {"long_name": "length of each record in days"}),
    }
    if grid.hyam.size:
        variables["P0"] = ((), grid.p0, {"long_name": "reference pressure", "units": "Pa"})
        for level, a, b in (("lev", "hyam", "hybm"), ("ilev", "hyai", "hybi")):
            nominal = getattr(grid, a) * grid.p0 / 100 + getattr(grid, b) * 1000
            coordinates[level] = (level, nominal, {"long_name": "nominal pressure", "units": "hPa", "positive": "down"})
            variables |= {name: (level, getattr(grid, name)) for name in (a, b)}
    for name, tape in fields.items():
        field = tape.fields[name]
        dimensions = [axis for axis in ("lev", "ilev", "lat", "lon") if axis in field.dimensions]
        values = _Values(tape, first.end, [len(coordinates[axis][1]) for axis in dimensions])
        stated = {"units": field.units, "long_name": field.long_name}
        stated["cell_methods"] = f"time: {field.statistic}" * (field.statistic != "unknown")
        stated = {key: value for key, value in stated.items() if value}
        variables[name] = xr.Variable(["time", *dimensions], indexing.LazilyIndexedArray(values), stated)
    return xr.Dataset(variables, coordinates, attributes)


class _Values(BackendArray):
    """One field at the times `ends`. It is NaN where its tape has no value."""

    def __init__(self, tape: Tape, ends: np.ndarray, sizes: list[int]) -> None:
        self._tape, self._ends = tape, ends
        self.shape, self.dtype = (ends.size, *sizes), np.dtype(np.float32)

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        chosen = [np.arange(size)[index] for size, index in zip(self.shape, key, strict=True)]
        ends = self._ends[np.atleast_1d(chosen[0])]
        held = np.flatnonzero(np.isin(ends, self._tape.end))
        result = np.full([indices.size for indices in chosen], np.nan, np.float32)
        with NETCDF4_PYTHON_LOCK:  # the netCDF library cannot serve two of dask's threads
            for part, values in self._tape.take(self._tape.names[0], np.searchsorted(self._tape.end, ends[held])):
                for axis, index in enumerate(key[1:], 1):
                    values = values[(slice(None),) * axis + (index if isinstance(index, slice) else np.ravel(index),)]
                result[held[part]] = values
        return result.reshape([indices.size for indices in chosen if indices.ndim])
