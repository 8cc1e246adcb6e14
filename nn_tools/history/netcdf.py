"""Opening a netCDF file that must be whole, and what its variables say of themselves."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np

from hybridcam.errors import Refusal

LARGEST_VALUE = 1e19  # The fill values of CAM (1e36), netCDF (9.97e36) and CMIP (1e20) are all beyond this.
PACKING = ("scale_factor", "add_offset")
ROUNDING = re.compile("quantiz|significant_(digit|bit)", re.IGNORECASE)  # attributes that netCDF and NCO leave


class Axis(NamedTuple):
    """A file's own name for a dimension, and the index that puts it in the canonical order."""

    dimension: str
    order: Any  # a slice or an array


def sorting(values: np.ndarray, *, unique: bool = False) -> slice | np.ndarray:
    """The index that sorts values. It is a slice, which copies nothing, wherever one will do."""
    for step in (1, -1):
        if np.all(np.diff(values[::step]) > 0):
            return slice(None, None, step)
    return np.unique(values, return_index=True)[1] if unique else np.argsort(values, kind="stable")


def open_dataset(path: Path) -> Any:
    if not path.is_file():
        raise Refusal(f"{path}: no such history file")
    try:
        dataset = netCDF4.Dataset(path)
    except OSError as error:
        raise Refusal(f"{path} is truncated or is not a netCDF file ({error.strerror})") from error
    dataset.set_auto_mask(False)
    return dataset


def text(owner: Any, attribute: str) -> str:
    return str(owner.getncattr(attribute)).strip() if attribute in owner.ncattrs() else ""


def find_variable(dataset: Any, names: Collection[str], **marks: str) -> Any:
    """The variable with one of these names, or else a coordinate with an attribute that matches its pattern."""
    for name, variable in dataset.variables.items():
        if name.lower() in names:
            return variable
    for variable in dataset.variables.values():
        if variable.ndim <= 1 and any(re.fullmatch(mark, text(variable, key)) for key, mark in marks.items()):
            return variable
    return None


def load(variable: Any, index: Any = ..., *, masked: bool = False) -> np.ndarray:
    """Unpacked values. If they are `masked`, they are floats, and the missing ones are NaN."""
    try:
        variable.set_auto_mask(masked)
        values = variable[index]
    except (OSError, RuntimeError) as error:
        raise Refusal(f"{variable.group().filepath()} is damaged: {variable.name} cannot be read ({error})") from error
    if masked:
        return np.ma.filled(np.ma.asarray(values, np.result_type(values, np.float32)), np.nan)
    return np.asarray(values)


def finite(variable: Any, index: Any = ...) -> np.ndarray:
    """A coordinate's values in double precision."""
    values = load(variable, index).astype(np.float64)
    if not np.all(np.abs(values) <= LARGEST_VALUE):
        raise Refusal(
            f"{variable.group().filepath()}: {variable.name} holds a fill value or NaN; "
            "the file may not have been finished"
        )
    return values


def lost_precision(variable: Any) -> str | None:
    """How a variable's numbers were made smaller, if they were."""
    attributes = variable.ncattrs()
    if np.dtype(variable.dtype).kind in "iu":
        how = "packed into" if set(PACKING) & set(attributes) else "stored as"
        return f"{how} {8 * variable.dtype.itemsize}-bit integers"
    return "rounded to fewer digits" if any(map(ROUNDING.search, attributes)) else None


def require_whole(dataset: Any, path: Path) -> None:
    """netCDF-3 reads zeros past the end of a truncated file, so compare its size with what the header promises."""
    if dataset.data_model.startswith("NETCDF3"):
        size, promised = path.stat().st_size, _classic_size(dataset)
        if size < promised:
            raise Refusal(f"{path} is truncated: it has {size} bytes of at least {promised}")


def _classic_size(dataset: Any) -> int:
    """The least size of a netCDF-3 file with these contents, from the grammar in its format specification."""

    def padded(size: int) -> int:
        return -(-size // 4) * 4

    def attributes(owner: Any) -> int:
        total = 8
        for key in owner.ncattrs():
            value = owner.getncattr(key)
            total += 12 + padded(len(key)) + padded(len(value) if isinstance(value, str) else np.asarray(value).nbytes)
        return total

    lengths = {name: len(dimension) for name, dimension in dataset.dimensions.items()}
    offset = 4 if dataset.data_model == "NETCDF3_CLASSIC" else 8
    size = 24 + attributes(dataset) + sum(8 + padded(len(name)) for name in lengths)
    for name, variable in dataset.variables.items():
        dimensions = variable.dimensions
        size += 16 + offset + padded(len(name)) + 4 * len(dimensions) + attributes(variable)
        size += math.prod(lengths[dimension] for dimension in dimensions) * variable.dtype.itemsize
    return size
