"""Reading a CAM initial file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import netCDF4
import numpy as np

from aquaplanet.dynamics.state import STATE_NAMES, Atmosphere
from aquaplanet.grid import Grid
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS, VerticalGrid

_PLAUSIBLE = {
    "U": (-400, 400, "m/s"),
    "V": (-400, 400, "m/s"),
    "T": (100, 400, "K"),
    "Q": (-1e-3, 0.2, "kg/kg"),  # spectral transforms and regridding leave small negative values
    "PS": (5e4, 1.5e5, "Pa"),
    "PHIS": (-1, 1, "m2/s2, since an aquaplanet has no mountains"),
}


@contextmanager
def opened(path: Path, failure: str) -> Iterator[netCDF4.Dataset]:
    """An input file. A refusal in the block gets the words of `failure` and the file's name in front."""
    try:
        # Read from memory, a netCDF-3 file that is cut short gives an error. Read from disk, it gives zeros.
        with netCDF4.Dataset("input", memory=np.memmap(path, mode="r")) as data:
            yield data
    except (PermissionError, RuntimeError, ValueError):
        raise Refusal(f"{failure} {path}: it is unreadable or cut short") from None
    except (OSError, Refusal) as error:
        raise Refusal(f"{failure} {path}: {getattr(error, 'strerror', None) or error}") from None


def read_initial(path: Path) -> Atmosphere:
    """The state in a file on a Gaussian grid with CAM's 30 levels. Its dimensions may come in any order."""
    with opened(path, "cannot start from") as data:
        if missing := [name for name in (*STATE_NAMES, "lat", "lon", "hyai", "hybi") if name not in data.variables]:
            raise Refusal(f"it has no {', '.join(missing)}")
        _check_grid(data)
        fields = {name: _read_field(data[name]) for name in _PLAUSIBLE if name in data.variables}
    fields["Q"] = np.maximum(fields["Q"], 0)
    return Atmosphere(**{attribute: fields[name] for name, attribute in STATE_NAMES.items()})


def _check_grid(data: netCDF4.Dataset) -> None:
    grid = Grid.from_coordinates(data["lat"][:], data["lon"][:], "its grid")
    if not CAM_LEVELS.matches(VerticalGrid(data["hyai"][:].ravel(), data["hybi"][:].ravel())):
        raise Refusal("its hyai and hybi do not hold CAM's 30 levels")
    if "lev" in data.dimensions and len(data.dimensions["lev"]) != grid.nlev:
        raise Refusal("its lev does not hold CAM's 30 levels")
    if any(np.any(np.diff(data[name][:]) < 0) for name in ("lev", "hybm") if name in data.variables):
        raise Refusal("its levels do not run from the top down; `hybridcam regrid` puts them in order")


def _read_field(variable: netCDF4.Variable) -> np.ndarray:
    wanted = ("lat", "lon") if variable.name in ("PS", "PHIS") else ("lev", "lat", "lon")
    dimensions = [name for name, size in zip(variable.dimensions, variable.shape, strict=True) if size != 1]
    if sorted(dimensions) != sorted(wanted):
        raise Refusal(
            f"{variable.name} must hold one time and vary in {', '.join(wanted)}, not {', '.join(dimensions)}"
        )
    if variable.dtype.kind in "iu" and variable.name != "PHIS":
        raise Refusal(f"{variable.name} is packed into integers, which is too coarse for an initial state")
    values = np.ma.filled(variable[:].astype(np.float64), np.nan).squeeze()
    low, high, units = _PLAUSIBLE[variable.name]
    if (outside := values[~((values >= low) & (values <= high))]).size:
        raise Refusal(f"{variable.name} holds {outside[0]:g}; it must lie between {low:g} and {high:g} {units}")
    return values.transpose([dimensions.index(name) for name in wanted])
