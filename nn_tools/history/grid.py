"""A file's latitudes, longitudes and levels, whatever their names and order."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from hybridcam.constants import REFERENCE_PRESSURE
from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from hybridcam.levels import CAM_LEVELS, VerticalGrid
from nn_tools.history.netcdf import Axis, find_variable, finite, lost_precision, sorting, text

DEGREES = 1e-3  # coordinates this close are the same
LOWER_SHARE = 0.18  # of the surface pressure. Beneath it lie levels 13-30 of CAM's 30, which the paper scores.
_LARGEST_SIDE = 4096
_HYBRID = "atmosphere_hybrid_sigma_pressure_coordinate"


@dataclass(frozen=True, eq=False)
class HistoryGrid:
    """Latitudes (south to north) and longitudes (east from 0) in degrees, and hybrid levels, top first.

    Pressure is hya*p0 + hyb*ps. A file of surface fields alone may have no levels.
    """

    lat: np.ndarray
    lon: np.ndarray
    area: np.ndarray  # each latitude's share of the area
    hyai: np.ndarray
    hybi: np.ndarray
    hyam: np.ndarray
    hybm: np.ndarray
    p0: float

    def thickness(self, surface_pressure: np.ndarray) -> np.ndarray:
        """Layer thickness in Pa, (..., lev, lat, lon), from surface pressure (..., lat, lon)."""
        fixed, following = np.diff(self.hyai)[:, None, None], np.diff(self.hybi)[:, None, None]
        return fixed * self.p0 + following * surface_pressure[..., None, :, :]

    def pressure(self, surface_pressure: np.ndarray) -> np.ndarray:
        """As `thickness`, for the pressure in the middle of each layer."""
        return self.hyam[:, None, None] * self.p0 + self.hybm[:, None, None] * surface_pressure[..., None, :, :]

    def part(self, levels: slice) -> Self:
        """The grid of some adjacent levels."""
        first, stop, _ = levels.indices(self.hyam.size)
        edges = slice(first, stop + 1)
        return replace(
            self, hyai=self.hyai[edges], hybi=self.hybi[edges], hyam=self.hyam[levels], hybm=self.hybm[levels]
        )

    @property
    def levels(self) -> VerticalGrid:
        return VerticalGrid(tuple(self.hyai), tuple(self.hybi), self.p0)

    @property
    def is_lower(self) -> np.ndarray:
        """For each level, whether it lies at about 200 hPa or beneath."""
        return self.hyam * (self.p0 / REFERENCE_PRESSURE) + self.hybm > LOWER_SHARE

    @property
    def is_global(self) -> bool:
        """Whether it has all latitudes of a Gaussian grid, and longitudes all round, however they were thinned."""
        gaps = np.diff(self.lon, append=self.lon[0] + 360)
        return GaussianGrid(self.lat.size, 1).has_latitudes(self.lat) and gaps.max() < 2 * gaps.min() + DEGREES

    def same_columns(self, other: Self) -> bool:
        return _agree(self.lat, other.lat, DEGREES) and _agree(self.lon, other.lon, DEGREES)

    def same_levels(self, other: Self) -> bool:
        """True also if either has none."""
        return not (self.hyam.size and other.hyam.size) or self.levels.matches(other.levels)


def _agree(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    return a.shape == b.shape and bool(np.all(np.abs(a - b) <= tolerance))


def static(variable: Any, time: str | None) -> np.ndarray:
    """A variable that is constant in time. Joining files with xarray gives it a time axis all the same."""
    return finite(variable, tuple(0 if name == time else slice(None) for name in variable.dimensions) or ...)


def read_grid(dataset: Any, path: Path, time: str | None) -> tuple[HistoryGrid, dict[str, Axis]]:
    """The grid, and its axes by the names lat, lon, lev and ilev. `time` is the file's dimension of time."""
    latitude = find_variable(dataset, ("lat", "latitude"), units="degrees?_?(N|north)", standard_name="latitude")
    longitude = find_variable(dataset, ("lon", "longitude"), units="degrees?_?(E|east)", standard_name="longitude")
    across, along = (_dimensions(variable, time) for variable in (latitude, longitude))
    if "ncol" in dataset.dimensions or len(across) > 1 or (across and across == along):
        raise Refusal(
            f"{path} holds unstructured columns (dimension {', '.join(across) or 'ncol'}); "
            "only grids of latitudes by longitudes can be read, so remap it to a Gaussian grid first"
        )
    for name, dimensions in (("latitudes (lat)", across), ("longitudes (lon)", along)):
        if not dimensions or not 0 < len(dataset.dimensions[dimensions[0]]) <= _LARGEST_SIDE:
            raise Refusal(f"{path} has no axis of 1 to {_LARGEST_SIDE} {name}; a mean or a section cannot be used")
    lat, lon = static(latitude, time), static(longitude, time)
    lon = lon - 360 * np.floor((lon + DEGREES) / 360)
    axes = {"lat": Axis(across[0], sorting(lat)), "lon": Axis(along[0], sorting(lon.round(3), unique=True))}
    lat, lon = lat[axes["lat"].order], lon[axes["lon"].order]
    if lon.size == 1 and getattr(dataset, "hist_lon_stride", 1) < max(lat.size, 2):
        raise Refusal(f"{path} has only one longitude; a zonal mean or a section cannot be used")

    gaussian = GaussianGrid(lat.size, 1)
    if gaussian.has_latitudes(lat):
        area = gaussian.weights
    elif "gw" in dataset.variables and _dimensions(dataset["gw"], time) == across:
        area = static(dataset["gw"], time)[axes["lat"].order]
    else:
        raise Refusal(f"{path} has no area weights (gw), and its latitudes are not those of a global Gaussian grid")
    coefficients, p0, vertical = _read_levels(dataset, path, time)
    return HistoryGrid(lat, lon, area / area.sum(), *coefficients, p0), axes | vertical


def _dimensions(variable: Any, time: str | None) -> list[str]:
    return [] if variable is None else [name for name in variable.dimensions if name != time]


type _Coefficients = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # hyai, hybi, hyam, hybm
_CAM: _Coefficients = (np.array(CAM_LEVELS.hyai), np.array(CAM_LEVELS.hybi), CAM_LEVELS.hyam, CAM_LEVELS.hybm)


def _read_levels(dataset: Any, path: Path, time: str | None) -> tuple[_Coefficients, float, dict[str, Axis]]:
    variables = dataset.variables
    p0 = next((float(static(variables[name], time)) for name in ("P0", "p0") if name in variables), REFERENCE_PRESSURE)
    nominal = find_variable(dataset, ("lev", "level", "plev"))
    if nominal is not None and not nominal.ndim:
        raise Refusal(f"{path} holds only one level; all of the model's levels are needed")
    interfaces, middles = (_pair(dataset, time, p0, *names) for names in (_INTERFACE_NAMES, _MIDDLE_NAMES))
    edges = interfaces[0] if interfaces and interfaces[1].ndim == 2 else None
    if nominal is None:
        hybrid = (it for it in variables.values() if it.ndim == 1 and text(it, "standard_name") == _HYBRID)
        nominal = next((it for it in hybrid if it.dimensions != (edges,)), None)

    # The fields' own dimension decides their order: CDO keeps the coefficients on another.
    axes, heights = {}, np.empty(0)
    if nominal is not None and not (middles and middles[0] in nominal.dimensions):
        heights = finite(nominal)
        axes["lev"] = Axis(nominal.dimensions[0], sorting(heights))
    elif middles:
        axes["lev"] = Axis(middles[0], sorting(middles[1].sum(axis=0)))
    elif not interfaces:
        return (heights, heights, heights, heights), p0, {}
    else:
        raise Refusal(f"{path} has neither lev nor hyam and hybm, so the order of its levels is unknown")
    if interfaces and edges:
        axes["ilev"] = Axis(edges, sorting(interfaces[1].sum(axis=0)))

    middle = _top_down(middles[1]) if middles else None
    if interfaces:
        edge = _top_down(interfaces[1])
        middle = (edge[:, 1:] + edge[:, :-1]) / 2 if middle is None else middle
    elif _agree(np.sort(heights) / 1000 if middle is None else middle.sum(axis=0), _CAM[2] + _CAM[3], 1e-6):
        return _CAM, p0, axes  # CDO drops the coefficients, but no other levels have these nominal pressures
    else:
        raise Refusal(
            f"{path} has lost the coefficients of its levels (hyai and hybi), as CDO's copies do, and lev does not "
            "hold CAM's 30 model levels; use all model levels, and copy the coefficients back with ncks -A"
        )
    tops, bottoms, between = edge.sum(axis=0)[:-1], edge.sum(axis=0)[1:], middle.sum(axis=0)
    held = len(dataset.dimensions[axes["lev"].dimension])
    if not held == between.size == tops.size or not np.all((tops < between) & (between < bottoms)):
        raise Refusal(f"{path} holds {held} levels, which do not fill the {tops.size} layers of its hyai and hybi")
    found = (edge[0], edge[1], middle[0], middle[1])
    was_rounded = "hyai" in variables and lost_precision(variables["hyai"])
    is_cam = all(_agree(ours, cams, 1e-3 if was_rounded else 1e-7) for ours, cams in zip(found, _CAM, strict=True))
    return _CAM if is_cam else found, p0, axes


# CAM's names, then those of the CF conventions, in which the interfaces are the bounds of each layer.
_INTERFACE_NAMES = (("hyai", "hybi"), ("ap_bnds", "b_bnds"), ("a_bnds", "b_bnds"))
_MIDDLE_NAMES = (("hyam", "hybm"), ("ap", "b"), ("a", "b"))


def _pair(dataset: Any, time: str | None, p0: float, *choices: tuple[str, str]) -> tuple[str, np.ndarray] | None:
    """The dimension of the first pair of coefficients that the file has, and their values with A as a share of p0."""
    for names in choices:
        if all(name in dataset.variables and _dimensions(dataset[name], time) for name in names):
            a, b = (static(dataset[name], time) for name in names)
            if a.shape == b.shape:
                return _dimensions(dataset[names[0]], time)[0], np.stack([a / p0 if a.max() > 1 else a, b])
    return None


def _top_down(pair: np.ndarray) -> np.ndarray:
    """(A and B, level), with the interface that two layers share given once."""
    pair = pair.reshape(2, -1)
    return pair[:, np.unique(pair.sum(axis=0).round(9), return_index=True)[1]]
