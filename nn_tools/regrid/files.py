"""Regrid a CAM initial or history file, keeping its mass, water and heat."""

import math
import shutil
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.grids import GaussianGrid
from nn_tools.history import HistoryFile
from nn_tools.regrid.header import write_header
from nn_tools.regrid.remap import Remap
from nn_tools.regrid.saturation import CEILING, saturation_humidity, unsaturated_humidity

SMALLEST_SIDE, LARGEST_SIDE = 4, 2048
_SURFACE_PRESSURES = ("PS", "NNPSBSP", "NNPS")
_WATER = ("Q", "CLDLIQ", "CLDICE")
_SPECTRAL = ("T", "U", "V", "PS", "PHIS")
_MOST_SHARING_PASSES = 100
_VALUES_AT_ONCE = 4_000_000


def file_grid(path: Path) -> tuple[int, int]:
    """The numbers of latitudes and longitudes of a CAM file."""
    with HistoryFile(path, timed=False) as file:
        return file.grid.lat.size, file.grid.lon.size


def regrid_file(source: Path, target: Path, nlat: int, nlon: int, *, initial: bool = False) -> None:
    """Write `source` on a Gaussian grid to the new file `target`, with the same variables and format.

    An initial state, or any file that is said to be `initial`, comes out unsaturated, even on its own grid.
    """
    if min(nlat, nlon) < SMALLEST_SIDE or max(nlat, nlon) > LARGEST_SIDE:
        raise Refusal(f"cannot regrid to {nlat}x{nlon}: each side needs {SMALLEST_SIDE} to {LARGEST_SIDE} points")
    require_vacant(Path(target), folder=False)
    with HistoryFile(source, timed=False) as file, published(Path(target)) as scratch:
        remap = Remap(GaussianGrid.from_coordinates(file.grid.lat, file.grid.lon, source), GaussianGrid(nlat, nlon))
        _require_space(file, remap, Path(target))
        humidity = unsaturated_humidity(file) if initial or file.is_state else None
        data_model: Any = file.dataset.data_model.replace("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET")
        with netCDF4.Dataset(scratch, "w", format=data_model) as new:
            write_header(file, new, remap)
            for number in range(file.days.size):
                record = _Record(file, remap, number, humidity)
                for name, field in file.fields.items():
                    if not number or "time" in field.dimensions:
                        record.write(name, new[name])


def _require_space(file: HistoryFile, remap: Remap, target: Path) -> None:
    variables = [file.dataset[name] for name in file.fields]
    size = (
        sum(math.prod(it.shape) * max(it.dtype.itemsize, 4) for it in variables) * remap.target.ncol / remap.source.ncol
    )
    if size > (free := shutil.disk_usage(target.parent).free):
        raise Refusal(
            f"{file.path} would take {size / 1e9:,.1f} GB on {remap.target}, but {free / 1e9:,.1f} GB are free"
        )


class _Record:
    """Moves the fields of one record. `humidity` is given for an initial state, and stands for its Q."""

    def __init__(self, file: HistoryFile, remap: Remap, number: int, humidity: np.ndarray | None) -> None:
        self._file, self._remap, self._number, self._humidity = file, remap, number, humidity
        self._surface: list[np.ndarray] = []  # pressure, before and after
        if name := next((name for name in _SURFACE_PRESSURES if name in file.fields), None):
            file.require_quantity(name)
            file.require_magnitude(name, before := self._read(name))
            self._surface = [before, self._move(name, before)]

    def write(self, name: str, variable: Any) -> None:
        """A few levels at a time, which bounds the memory on a fine grid."""
        stored, values = variable.dimensions, self._read(name)
        axes = [*(axis for axis in stored if axis not in ("time", "lat", "lon")), "lat", "lon"]
        is_profile = axes == ["lev", "lat", "lon"]
        step = max(1, _VALUES_AT_ONCE // self._remap.target.ncol)
        parts = [slice(k, k + step) for k in range(0, len(values), step)] if is_profile else [slice(None)]
        for levels in parts:
            if self._remap.source == self._remap.target:
                moved = values[levels]
            elif not (is_profile and self._surface):
                moved = self._move(name, values[levels])
            elif name == "Q" and self._humidity is not None:
                moved = self._vapour(values[levels], levels)
            else:
                moved = self._profile(name, values[levels], levels)
            moved = moved.transpose([axes.index(axis) for axis in stored if axis != "time"])
            index = tuple({"time": self._number, "lev": levels}.get(axis, slice(None)) for axis in stored)
            variable[index] = np.ma.masked_invalid(np.rint(moved) if variable.dtype.kind in "iu" else moved)

    def _read(self, name: str) -> np.ndarray:
        """Missing values are NaN, and so leave every cell that they touch missing."""
        if name == "Q" and self._humidity is not None:
            return np.maximum(self._humidity, 0)
        values = self._file.record(name, self._number)
        if name in (*_SPECTRAL, *_WATER, *_SURFACE_PRESSURES) and not np.isfinite(values).all():
            raise Refusal(f"{self._file.path}: {name} holds fill values or NaN")
        return values

    def _profile(self, name: str, values: np.ndarray, levels: slice) -> np.ndarray:
        """It is moved as an amount per area (value times layer thickness), which keeps its global integral."""
        before, after = (self._file.grid.part(levels).thickness(surface) for surface in self._surface)
        return self._move(name, values * before) / after

    def _move(self, name: str, values: np.ndarray) -> np.ndarray:
        """A spectral model rings at every step in its state, so a refined initial state is smooth."""
        if self._humidity is not None and self._remap.refines:
            if name in _WATER:
                return self._remap.smooth_positive(np.maximum(values, 0))
            if name in _SPECTRAL:
                return self._remap.smooth(values, wind=name in ("U", "V"))
        return self._remap.average(values)

    def _vapour(self, source: np.ndarray, levels: slice) -> np.ndarray:
        """Saturation is exponential in temperature, so moving T and Q separately overshoots it beside fronts.

        That excess is shared over its layer.
        """
        grid = self._file.grid.part(levels)
        before, after = (grid.thickness(surface) for surface in self._surface)
        temperature = self._profile("T", self._read("T")[levels], levels)
        ceiling = CEILING * saturation_humidity(temperature, grid.pressure(self._surface[1])) * after
        water = self._move("Q", source * before)
        for _ in range(_MOST_SHARING_PASSES):
            if np.all(water <= ceiling * (1 + 1e-10)):
                break
            water = self._remap.rescale(np.minimum(water, ceiling), source * before)
        return np.minimum(water, ceiling) / after
