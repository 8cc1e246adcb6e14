"""One CAM history file: its grid, time axis and fields, checked and in one dimension order."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cftime
import netCDF4
import numpy as np

from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from hybridcam.levels import VerticalGrid

_FIELD_DIMENSIONS = ("time", "lev", "lat", "lon")
_LARGEST_VALUE = 1e19  # The fill values of CAM (1e36), netCDF (9.97e36) and CMIP (1e20) are all beyond this.
_DAYS = "days since 0000-01-01 00:00:00"
_UNIT_SPELLINGS = {
    "K": {"k", "kelvin", "degk"},
    "kg/kg": {"kg/kg", "kgkg-1", "1"},
    "m3/m3": {"m3/m3", "m3m-3", "mol/mol", "molmol-1", "1"},
    "m/s": {"m/s", "ms-1"},
    "W/m2": {"w/m2", "wm-2"},
    "K/s": {"k/s", "ks-1"},
    "kg/kg/s": {"kg/kg/s", "kgkg-1s-1", "1/s", "s-1"},
    "1": {"1", "none", "unitless", "fraction", "-"},
}


def history_paths(paths: Iterable[Path], tape: str = "h1") -> list[Path]:
    """The files given, each once. A folder, either a case or its run/, stands for its files of one tape."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = [path]
        if path.is_dir():
            files = sorted([*path.glob(f"*.{tape}.*.nc"), *path.glob(f"run/*.{tape}.*.nc")])
            if not files:
                raise Refusal(f"{path} holds no history files named *.{tape}.*.nc")
        for file in files:
            found.setdefault(file.resolve(), file)
    if not found:
        raise Refusal("no history files were given")
    return list(found.values())


@dataclass(frozen=True, eq=False)
class HistoryGrid:
    """Latitudes (south to north) and longitudes in degrees, and hybrid levels with p = hya*p0 + hyb*ps, top first."""

    lat: np.ndarray
    lon: np.ndarray
    area: np.ndarray  # each latitude's share of the globe
    hyai: np.ndarray
    hybi: np.ndarray
    hyam: np.ndarray
    hybm: np.ndarray
    p0: float

    def thickness(self, surface_pressure: np.ndarray) -> np.ndarray:
        """Layer thickness in Pa, (..., lev, lat, lon), from surface pressure (..., lat, lon)."""
        fixed, following = np.diff(self.hyai)[:, None, None], np.diff(self.hybi)[:, None, None]
        return fixed * self.p0 + following * surface_pressure[..., None, :, :]

    @property
    def levels(self) -> VerticalGrid:
        return VerticalGrid(tuple(self.hyai), tuple(self.hybi), self.p0)

    def same_columns(self, other: Self) -> bool:
        return _agree(self.lat, other.lat, 1e-3) and _agree(self.lon, other.lon, 1e-3)


def _agree(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    return a.shape == b.shape and bool(np.all(np.abs(a - b) <= tolerance))


class HistoryFile:
    """An open history file. Use it as a context manager. `timed=False` admits initial files with no time axis."""

    def __init__(self, path: Path, timed: bool = True) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise Refusal(f"{path}: no such history file")
        try:
            self.dataset = netCDF4.Dataset(self.path)
        except OSError as error:
            raise Refusal(f"{path} is truncated or is not a netCDF file ({error.strerror})") from error
        try:
            self.dataset.set_auto_mask(False)
            self._require_whole()
            self.case = str(getattr(self.dataset, "case", "")).strip() or self.path.name.split(".")[0]
            self.solin_timing = str(getattr(self.dataset, "solin_timing", "lagged"))
            self._read_grid()
            if timed:
                self._read_times()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __contains__(self, name: str) -> bool:
        return name in self.dataset.variables

    def close(self) -> None:
        self.dataset.close()

    def is_averaged(self, name: str) -> bool:
        """Whether a field is a statistic over time. CAM3 spells the attribute without its final s."""
        variable = self._variable(name)
        methods = f"{getattr(variable, 'cell_method', '')} {getattr(variable, 'cell_methods', '')}"
        return re.search(r"time:\s*(?!point)\w", methods) is not None

    def require_units(self, name: str, units: str) -> None:
        """Refuse a field that states other units. CAM leaves them out for some fields."""
        stated = str(getattr(self._variable(name), "units", ""))
        spelling = re.sub(r"[\s^*.]", "", stated).lower()
        if spelling and spelling not in _UNIT_SPELLINGS.get(units, {units.lower()}):
            raise Refusal(f"{self.path}: {name} has units of {stated!r}, but must be in {units}")

    def read(
        self,
        name: str,
        records: slice = slice(None),
        longitudes: slice | np.ndarray = slice(None),
        valid: tuple[float, float] = (-_LARGEST_VALUE, _LARGEST_VALUE),
    ) -> np.ndarray:
        """A field as float32 (time, [lev,] lat, lon). Fill values, NaNs and values outside `valid` are refused."""
        variable = self._variable(name)
        stored = variable.dimensions
        order = [dimension for dimension in _FIELD_DIMENSIONS if dimension in stored]
        if sorted(order) != sorted(stored) or not {"time", "lat", "lon"} <= set(stored):
            raise Refusal(f"{self.path}: {name} has dimensions {stored}, but needs time, lat, lon and at most lev")
        values = self._load(variable, tuple(records if dimension == "time" else slice(None) for dimension in stored))
        values = values.transpose([stored.index(dimension) for dimension in order])[..., self._rows, :]
        # Whole rows are read and then thinned: the netCDF library is far slower at strided access.
        values = np.ascontiguousarray(values[..., longitudes], dtype=np.float32)
        if values.size:
            self._require_values(variable, values, records, valid)
        return values

    def _require_values(self, variable: Any, values: np.ndarray, records: slice, valid: tuple[float, float]) -> None:
        low, high = values.min(), values.max()
        stated = {key: variable.getncattr(key) for key in variable.ncattrs()}
        fills = [
            np.float32(fill * stated.get("scale_factor", 1) + stated.get("add_offset", 0))
            for key in ("_FillValue", "missing_value")
            for fill in np.ravel(stated.get(key, []))
        ]
        if valid[0] <= low and high <= valid[1] and not any(low <= fill <= high and fill in values for fill in fills):
            return
        missing = np.isin(values, fills) | ~(np.abs(values) <= _LARGEST_VALUE)
        bad = missing if missing.any() else (values < valid[0]) | (values > valid[1])
        where = tuple(np.argwhere(bad)[0])
        place = f"{self.path}: {variable.name} at day {self.days[records][where[0]]:.4f}"
        if missing.any():
            raise Refusal(f"{place} holds a fill value or NaN ({values[where]:g})")
        raise Refusal(f"{place} is {values[where]:g}, outside {valid[0]:g} to {valid[1]:g}; check its units")

    def _variable(self, name: str) -> Any:
        if name not in self:
            raise Refusal(f"{self.path} has no variable {name}")
        return self.dataset.variables[name]

    def _load(self, variable: Any, index: Any = ...) -> np.ndarray:
        try:
            return np.asarray(variable[index])
        except (OSError, RuntimeError) as error:
            raise Refusal(f"{self.path} is damaged: {variable.name} cannot be read ({error})") from error

    def _coordinate(self, name: str) -> np.ndarray:
        values = self._load(self._variable(name)).astype(np.float64)
        if not np.all(np.abs(values) <= _LARGEST_VALUE):
            raise Refusal(f"{self.path}: {name} holds a fill value or NaN; the file may not have been finished")
        return values

    def _static(self, name: str) -> np.ndarray:
        """A variable that is constant in time. Joining files with xarray gives it a time axis all the same."""
        values = self._coordinate(name)
        return values[0] if self._variable(name).dimensions[:1] == ("time",) else values

    def _read_grid(self) -> None:
        lat = self._static("lat")
        self._rows = slice(None, None, -1 if lat[0] > lat[-1] else 1)
        if "gw" in self:
            area = self._static("gw")[self._rows]
        else:
            gaussian = GaussianGrid(lat.size, 1)
            area = gaussian.weights
            if not gaussian.has_latitudes(lat[self._rows]):
                raise Refusal(f"{self.path} has no area weights (gw), and its latitudes are not Gaussian")
        hyai, hybi, hyam, hybm = (self._static(name) for name in ("hyai", "hybi", "hyam", "hybm"))
        if np.any(np.diff(hyai + hybi) <= 0) or np.any(np.diff(hyam + hybm) <= 0) or hyai.size != hyam.size + 1:
            raise Refusal(f"{self.path}: the levels must be complete and run from the top down")
        p0 = float(self._static("P0")) if "P0" in self else 1e5  # CAM has no other value
        self.grid = HistoryGrid(lat[self._rows], self._static("lon"), area / area.sum(), hyai, hybi, hyam, hybm, p0)

    def _read_times(self) -> None:
        time = self._variable("time")
        units, calendar = getattr(time, "units", ""), getattr(time, "calendar", "noleap")
        if calendar.lower() not in ("noleap", "365_day"):
            raise Refusal(f"{self.path} uses the {calendar} calendar; CAM's noleap calendar is needed")
        try:
            origin, one = cftime.date2num(cftime.num2date([0, 1], units, "noleap"), _DAYS, "noleap")
        except ValueError as error:
            raise Refusal(f"{self.path}: time has units of {units!r}, not such as {_DAYS!r}") from error
        unit = round(float(one - origin) * 86400) / 86400
        self.days = origin + unit * np.atleast_1d(self._coordinate("time"))
        self.bounds = origin + unit * self._coordinate("time_bnds") if "time_bnds" in self else None
        self.steps = np.atleast_1d(self._coordinate("nsteph")).astype(np.int64) if "nsteph" in self else None
        self.step_seconds = float(self._static("mdt")) if "mdt" in self else None

    def _require_whole(self) -> None:
        """netCDF-3 reads zeros past the end of a truncated file, so compare its size with what the header promises."""
        if self.dataset.data_model.startswith("NETCDF3"):
            size, promised = self.path.stat().st_size, _classic_size(self.dataset)
            if size < promised:
                raise Refusal(f"{self.path} is truncated: it has {size} bytes of at least {promised}")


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
