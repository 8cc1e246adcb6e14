"""Regrid a CAM initial or history file, keeping its mass, water and heat."""

from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from cam_mods.layout import compute_features, parse_layout
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.grids import GaussianGrid
from nn_tools.history import HistoryFile
from nn_tools.regrid.remap import Remap

SMALLEST_SIDE, LARGEST_SIDE = 4, 2048
_SURFACE_PRESSURES = ("PS", "NNPSBSP", "NNPS")
_WATER = ("Q", "CLDLIQ", "CLDICE")
_SPECTRAL = ("T", "U", "V", "PS", "PHIS")
_SHARING_PASSES = 6
_TRUNCATIONS = ("ntrm", "ntrn", "ntrk")


def file_grid(path: Path) -> tuple[int, int]:
    """The numbers of latitudes and longitudes of a CAM file."""
    with HistoryFile(path, timed=False) as file:
        return file.grid.lat.size, file.grid.lon.size


def regrid_file(source: Path, target: Path, nlat: int, nlon: int) -> None:
    """Write `source` on another Gaussian grid to the new file `target`, with the same variables and format."""
    if min(nlat, nlon) < SMALLEST_SIDE or max(nlat, nlon) > LARGEST_SIDE:
        raise Refusal(f"cannot regrid to {nlat}x{nlon}: each side needs {SMALLEST_SIDE} to {LARGEST_SIDE} points")
    require_vacant(Path(target), folder=False)
    with HistoryFile(source, timed=False) as file, published(Path(target)) as scratch:
        old = file.dataset
        remap = Remap(GaussianGrid.from_coordinates(old["lat"][:], old["lon"][:], source), GaussianGrid(nlat, nlon))
        data_model: Any = "NETCDF3_64BIT_OFFSET" if old.data_model == "NETCDF3_CLASSIC" else old.data_model
        with netCDF4.Dataset(scratch, "w", format=data_model) as new:
            _define(old, new, remap)
            replaced = _grid_variables(old, remap)
            for name, variable in old.variables.items():
                if not _is_field(variable):
                    new[name][...] = replaced.get(name, variable[...])
            for record in range(len(old.dimensions.get("time", [0]))):
                _regrid_record(file, new, remap, record)


def _is_field(variable: Any) -> bool:
    return {"lat", "lon"} <= set(variable.dimensions)


def _grid_variables(old: Any, remap: Remap) -> dict[str, Any]:
    """New values for the variables that describe the grid."""
    grid = remap.target
    linear = "ntrm" in old.variables and np.all(3 * old["ntrm"][...] >= remap.source.nlon)
    truncation = grid.nlon // 2 - 1 if linear else (grid.nlon - 1) // 3
    values = {"lat": grid.latitudes, "lon": grid.longitudes, "gw": grid.weights, "nlon": grid.nlon}
    values |= dict.fromkeys((*_TRUNCATIONS, "wnummax"), truncation)
    for name, variable in old.variables.items():
        if name not in values and len({"lat", "lon"} & set(variable.dimensions)) == 1:
            raise Refusal(
                f"{old.filepath()}: {name} has only one of the dimensions lat and lon, so cannot be regridded"
            )
    return values


def _define(old: Any, new: Any, remap: Remap) -> None:
    new.set_fill_off()
    new.setncatts({key: old.getncattr(key) for key in old.ncattrs() if key != "hist_lon_stride"})
    new.regridded_from = str(remap.source)
    sizes = {"lat": remap.target.nlat, "lon": remap.target.nlon}
    for name, dimension in old.dimensions.items():
        new.createDimension(name, None if dimension.isunlimited() else sizes.get(name, len(dimension)))
    for name, variable in old.variables.items():
        attributes = {key: variable.getncattr(key) for key in variable.ncattrs()}
        dtype = variable.dtype
        if "scale_factor" in attributes or "add_offset" in attributes:  # new values may not fit the old packing
            dtype = np.float32
            for key in ("scale_factor", "add_offset", "_FillValue", "missing_value"):
                attributes.pop(key, None)
        new.createVariable(name, dtype, variable.dimensions, fill_value=attributes.pop("_FillValue", None))
        new[name].setncatts(attributes)


def _regrid_record(file: HistoryFile, new: Any, remap: Remap, record: int) -> None:
    moved = _Record(file, remap, record)
    for name, variable in file.dataset.variables.items():
        if not _is_field(variable) or (record and "time" not in variable.dimensions):
            continue
        values = moved.vapour() if name == "Q" and moved.is_initial_state else moved.field(name)
        stored = [dimension for dimension in variable.dimensions if dimension != "time"]
        values = values.transpose([_axes(variable).index(dimension) for dimension in stored])
        if new[name].dtype.kind in "iu":
            values = np.rint(values)
        new[name][_index(variable, record)] = np.ma.masked_invalid(values)


class _Record:
    """The fields of one record on the new grid, with lat and lon last."""

    def __init__(self, file: HistoryFile, remap: Remap, record: int) -> None:
        self.file, self.remap = file, remap
        self.read = partial(_read, file, record=record)
        self.is_initial_state = "time_bnds" not in file and all(name in file for name in ("T", "Q", "PS"))
        self.thickness: list[np.ndarray] = []  # of the layers, before and after
        if pressure := next((name for name in _SURFACE_PRESSURES if name in file), None):
            self.surface = [self.read(pressure), self.field(pressure)]
            self.thickness = [file.grid.thickness(surface) for surface in self.surface]

    def field(self, name: str) -> np.ndarray:
        """A profile is moved as an amount per area (value times layer thickness), which keeps its global integral."""
        if self.thickness and _axes(self.file.dataset[name]) == ["lev", "lat", "lon"]:
            return self._move(name, self.read(name) * self.thickness[0]) / self.thickness[1]
        return self._move(name, self.read(name))

    def _move(self, name: str, values: np.ndarray) -> np.ndarray:
        """A spectral model rings at every step in its state, so a refined initial state is smooth."""
        if self.is_initial_state and self.remap.refines:
            if name in _WATER:
                return self.remap.smooth_positive(np.maximum(values, 0))
            if name in _SPECTRAL:
                return self.remap.smooth(values, wind=name in ("U", "V"))
        return self.remap.average(values)

    def vapour(self) -> np.ndarray:
        """Humidity that is supersaturated only where the source was. The excess is shared over its layer.

        Saturation is exponential in temperature, so moving T and Q separately overshoots it beside fronts.
        """
        source = self.read("Q")
        relative = source / self._saturation(self.read("T"), self.surface[0])
        ceiling = np.maximum(self.remap.largest_nearby(relative), 1) * self._saturation(
            self.field("T"), self.surface[1]
        )
        humidity = np.maximum(self.field("Q"), 0)
        for _ in range(_SHARING_PASSES):
            amount = np.minimum(humidity, ceiling) * self.thickness[1]
            humidity = self.remap.rescale(amount, np.maximum(source * self.thickness[0], 0)) / self.thickness[1]
        return humidity

    def _saturation(self, temperature: np.ndarray, surface_pressure: np.ndarray) -> np.ndarray:
        """In kg/kg. Relative humidity is linear in Q, so this is its inverse at Q = 1."""
        grid, profile = self.file.grid, temperature.reshape(len(temperature), -1)
        layout = parse_layout("Q:rh", "DT, DQ", grid.levels)
        relative = compute_features(layout, {"T": profile, "Q": np.ones_like(profile), "PS": surface_pressure.ravel()})
        return 1 / relative.T.reshape(temperature.shape)


def _axes(variable: Any) -> list[str]:
    """The dimensions of one record, with lat and lon last."""
    return [*(name for name in variable.dimensions if name not in ("time", "lat", "lon")), "lat", "lon"]


def _index(variable: Any, record: int) -> tuple[int | slice, ...]:
    return tuple(record if name == "time" else slice(None) for name in variable.dimensions)


def _read(file: HistoryFile, name: str, record: int) -> np.ndarray:
    """One record in float64. Missing values become NaN, and so leave every cell that they touch missing."""
    variable = file.dataset[name]
    variable.set_auto_mask(True)
    values = np.ma.filled(variable[_index(variable, record)].astype(np.float64), np.nan)
    if name in (*_SPECTRAL, *_WATER, *_SURFACE_PRESSURES) and not np.isfinite(values).all():
        raise Refusal(f"{file.path}: {name} holds fill values or NaN")
    stored = [dimension for dimension in variable.dimensions if dimension != "time"]
    return values.transpose([stored.index(dimension) for dimension in _axes(variable)])
