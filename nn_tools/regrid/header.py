"""All of a regridded file but its fields' values. Its axes take CAM's names and directions."""

from typing import Any

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from nn_tools.history import HistoryFile
from nn_tools.history.forcing import stated_forcing
from nn_tools.history.netcdf import PACKING, ROUNDING, lost_precision, text
from nn_tools.regrid.remap import Remap

_TRUNCATIONS = ("ntrm", "ntrn", "ntrk", "wnummax")


def write_header(file: HistoryFile, new: Any, remap: Remap) -> None:
    old, grid = file.dataset, remap.target
    old.set_auto_chartostring(False)
    new.set_fill_off()
    new.setncatts({key: value for key, value in file.attributes.items() if key != "hist_lon_stride"})
    if remap.source != grid:
        new.regridded_from = str(remap.source)
        if not stated_forcing(file.attributes):  # its new place and sea surface may not show it
            new.setncatts({key: np.int32(it) if isinstance(it, int) else it for key, it in file.forcing.items()})
    roles = {axis.dimension: role for role, axis in file.axes.items()}
    described = _grid_variables(file, grid)
    sizes = {"time": file.days.size} | {dimension: len(values) for (dimension,), values in described.values()}
    for name, dimension in old.dimensions.items():
        name = roles.get(name, name)
        new.createDimension(
            name, None if name == "time" and dimension.isunlimited() else sizes.get(name, len(dimension))
        )
    for name in sizes.keys() - new.dimensions.keys() - {"time"}:
        new.createDimension(name, sizes[name])

    linear = "ntrm" in file and np.all(3 * old["ntrm"][...] >= remap.source.nlon)
    counts = dict.fromkeys(_TRUNCATIONS, grid.nlon // 2 - 1 if linear else (grid.nlon - 1) // 3) | {"nlon": grid.nlon}
    counts = counts if remap.source != grid else {}
    unneeded = {getattr(old[name], "bounds", "") for name in roles if name in file and roles[name] != "time"}
    constants = {}
    for name, variable in old.variables.items():
        dimensions, own = file.dimensions(name), roles.get(name, name)
        if dimensions in (("lat",), ("lon",)) and text(variable, "units").startswith("degree"):
            own = dimensions[0] if dimensions[0] not in file else own
        if own in described:
            _define(new, own, variable, described[own][0], "f8")
        elif name in file.fields:
            _define(new, name, variable, dimensions)
        elif name not in unneeded:
            if {"lat", "lon"} & set(dimensions) and name not in counts and remap.source != grid:
                raise Refusal(f"{file.path}: {name} has only one of the dimensions lat and lon, so cannot be regridded")
            _define(new, own, variable, dimensions)
            shape = [sizes.get(it, 1) for it in dimensions]
            constants[own] = np.full(shape, counts[name]) if name in counts else file.arranged(name)
    for name, (dimensions, values) in described.items():
        if name not in new.variables:
            new.createVariable(name, "f8", dimensions)
        constants[name] = values
    new.set_auto_chartostring(False)
    for name, values in constants.items():
        new[name][tuple(map(slice, values.shape)) or ...] = values


def _grid_variables(file: HistoryFile, grid: GaussianGrid) -> dict[str, tuple[tuple[str], np.ndarray]]:
    found = {"lat": (("lat",), grid.latitudes), "lon": (("lon",), grid.longitudes), "gw": (("lat",), grid.weights)}
    if file.grid.hyam.size:
        levels = {"hyai": "ilev", "hybi": "ilev", "hyam": "lev", "hybm": "lev"}
        found |= {name: ((dimension,), getattr(file.grid, name)) for name, dimension in levels.items()}
    return found


def _define(new: Any, name: str, old: Any, dimensions: tuple[str, ...], dtype: Any = None) -> None:
    """New values may not fit the old packing, so they are stored in full, with a mark of what they have lost."""
    attributes = {key: value for key, value in old.__dict__.items() if not ROUNDING.search(key)}
    if set(PACKING) & attributes.keys():
        dtype = dtype or np.float32
        attributes = {key: it for key, it in attributes.items() if key not in (*PACKING, "_FillValue", "missing_value")}
    if len(attributes) < len(old.ncattrs()):
        attributes["quantization_of_source"] = lost_precision(old) or "scaled"
    if attributes.get("bounds") and name != "time" and name in dimensions:
        del attributes["bounds"]
    new.createVariable(name, dtype or old.dtype, dimensions, fill_value=attributes.pop("_FillValue", None))
    new[name].setncatts(attributes)
