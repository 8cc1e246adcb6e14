"""One CAM history file: its grid, times, forcing and fields, checked and in one canonical order."""

import copy
import re
from pathlib import Path
from typing import Any, Self

import numpy as np

from hybridcam.climates import GASES, Forcing
from hybridcam.errors import Refusal
from nn_tools.history import netcdf
from nn_tools.history.description import FIELD_DIMENSIONS, Field, describe_fields
from nn_tools.history.forcing import SEA_SURFACE_FIELDS, namelist_forcing, sea_forcing, stated_forcing
from nn_tools.history.grid import read_grid, static
from nn_tools.history.netcdf import LARGEST_VALUE, Axis
from nn_tools.history.quantities import QUANTITIES, may_mean
from nn_tools.history.times import Times, read_times, time_variable

_ANY_VALUE = (-LARGEST_VALUE, LARGEST_VALUE)


class BadValues(Refusal):
    """A record holds NaN or a fill value, as the last ones of a run that blew up may."""


class HistoryFile:
    """An open history file. Use it as a context manager. `timed=False` admits initial files with no time axis.

    Once closed it still describes the file, and `reopened` reads on. Records are counted in order of time.
    """

    def __init__(self, path: Path, timed: bool = True) -> None:
        self.path = Path(path)
        self.dataset = netcdf.open_dataset(self.path)
        try:
            self._describe(timed)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __contains__(self, name: str) -> bool:
        return name in self._dimensions

    def close(self) -> None:
        if self.dataset is not None:
            self.dataset.close()
        self.dataset = None

    def reopened(self) -> Self:
        again = copy.copy(self)
        again.dataset = netcdf.open_dataset(self.path)
        return again

    def _describe(self, timed: bool) -> None:
        dataset, path = self.dataset, self.path
        netcdf.require_whole(dataset, path)
        self.attributes: dict[str, Any] = dataset.__dict__
        self._dimensions: dict[str, tuple[str, ...]] = dict.fromkeys(dataset.variables, ())
        self.stated_case = netcdf.text(dataset, "case") or None
        self.case = self.stated_case or path.name.split(".")[0]
        self.solin_timing = netcdf.text(dataset, "solin_timing") or "lagged"
        self.ignores_gases = bool(self.attributes.get("nn_ignore_gases"))

        time = time_variable(dataset)
        along = time.dimensions[0] if time is not None and time.ndim else "time"
        for name in {"P0", "mdt"} & self._dimensions.keys():
            if stacked := set(dataset[name].dimensions) - {along}:
                raise Refusal(
                    f"{path} stacks files along a new dimension, {min(stacked)}; join them along time instead"
                )
        self.grid, self.axes = read_grid(dataset, path, along)
        try:
            times = read_times(dataset, path)
        except Refusal:
            if timed:
                raise
            records = len(dataset.dimensions.get(along, [0]))
            times = Times(np.full(records, np.nan), None, np.arange(records), False, False)
        self.days, self.bounds = times.days, times.bounds
        self.axes["time"] = Axis(along, times.positions)
        self.steps = self.step_seconds = None
        if "nsteph" in self and self.days.size:
            self.steps = np.rint(np.ravel(netcdf.load(dataset["nsteph"]))[times.positions]).astype(np.int64)
        if "mdt" in self and self.days.size:
            self.step_seconds = float(static(dataset["mdt"], along))
        roles = {axis.dimension: role for role, axis in self.axes.items()}
        for name, variable in dataset.variables.items():
            self._dimensions[name] = tuple(roles.get(dimension, dimension) for dimension in variable.dimensions)
        self.fields = describe_fields(dataset, self._dimensions, times)
        self.forcing = stated_forcing(self.attributes) or self._shown_forcing()

    def _shown_forcing(self) -> Forcing:
        """For a file that does not state its forcing. What it holds counts for more than the namelist beside it."""
        found = namelist_forcing(self.path, self.stated_case)
        if self.days.size:
            first = self.axes["time"].order[0]
            found |= {gas: float(np.ravel(netcdf.load(self.dataset[gas]))[first]) for gas in GASES if gas in self}
        name = next((name for name in SEA_SURFACE_FIELDS if name in self.fields), None)
        if name and self.days.size and self.fields[name].is_readable:
            sea = self.read_unchecked(name, slice(1))[0]
            if sea.ndim == 2 and np.all((sea > 200) & (sea < 350)):
                shown = sea_forcing(self.grid, sea)
                found = found | shown if len(shown) > 1 else shown | found
        return found

    @property
    def is_state(self) -> bool:
        """Whether it holds the model's state at one instant, as initial and crash files do."""
        is_instant = self.days.size == 1 and (self.bounds is None or self.bounds[0, 0] == self.bounds[0, 1])
        return is_instant and all(n in self.fields and self.fields[n].statistic != "mean" for n in ("T", "Q", "PS"))

    def dimensions(self, name: str) -> tuple[str, ...]:
        """Of any variable, in stored order and by their canonical names."""
        return self._dimensions[name]

    def field(self, name: str) -> Field:
        if name not in self:
            raise Refusal(f"{self.path} has no variable {name}")
        field = self.fields.get(name)
        is_timed = field is not None and ("time" in field.dimensions or self.days.size <= 1)
        if field is None or not field.is_readable or not is_timed:
            has = f"has dimensions {field.dimensions}" if field else "is not a map"
            raise Refusal(f"{self.path}: {name} {has}, but needs time, lat, lon and at most the model's levels")
        return field

    def is_averaged(self, name: str) -> bool:
        """Whether a field is, or may be, a statistic over time."""
        return self.field(name).statistic != "point"

    def require_units(self, name: str, units: str) -> None:
        if not may_mean(stated := self.field(name).units, units):
            raise Refusal(f"{self.path}: {name} has units of {stated!r}, but must be in {units}")

    def read(
        self,
        name: str,
        records: slice = slice(None),
        longitudes: slice | np.ndarray = slice(None),
        valid: tuple[float, float] = _ANY_VALUE,
    ) -> np.ndarray:
        """A field as float32 (time, [lev,] lat, lon). Fill values, NaNs and values outside `valid` are refused."""
        values = self.read_unchecked(name, records, longitudes)
        if values.size:
            self._require_values(name, values, records, valid)
        return values

    def read_unchecked(
        self,
        name: str,
        records: slice = slice(None),
        longitudes: slice | np.ndarray = slice(None),
        *,
        masked: bool = False,
    ) -> np.ndarray:
        """As `read`, for when wrong values are the subject. If it is `masked`, fill values are NaN."""
        field = self.field(name)
        stored = list(field.dimensions)
        values = self.arranged(name, records, masked=masked or bool(field.lost_precision))
        if "time" not in stored:
            values, stored = values[None][records], ["time", *stored]
        values = values.transpose([stored.index(axis) for axis in FIELD_DIMENSIONS if axis in stored])
        # Whole rows are read and then thinned: the netCDF library is far slower at strided access.
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values[..., longitudes], dtype=np.float32)

    def arranged(self, name: str, records: slice = slice(None), *, masked: bool = False) -> np.ndarray:
        """Any variable with its `dimensions`, each in canonical order. If it is `masked`, missing values are NaN."""
        dimensions, positions = self.dimensions(name), self.axes["time"].order[records]
        if np.all(np.diff(positions) == 1):
            positions = slice(positions[0], positions[-1] + 1) if positions.size else slice(0)
        index = tuple(positions if dimension == "time" else slice(None) for dimension in dimensions)
        return self.in_order(netcdf.load(self.dataset[name], index or ..., masked=masked), dimensions)

    def record(self, name: str, number: int) -> np.ndarray:
        """One record of any field in double precision, with lat and lon last and NaN for missing values."""
        dimensions = self.fields[name].dimensions
        values = self.arranged(name, slice(number, number + 1), masked=True).astype(np.float64)
        values = np.moveaxis(values, [dimensions.index("lat"), dimensions.index("lon")], [-2, -1])
        others = [dimension for dimension in dimensions if dimension not in ("lat", "lon")]
        return values.squeeze(others.index("time")) if "time" in others else values

    def in_order(self, values: np.ndarray, dimensions: tuple[str, ...]) -> np.ndarray:
        """Stored values with each axis of space in its canonical order."""
        for axis, dimension in enumerate(dimensions):
            if dimension != "time" and dimension in self.axes:
                values = values[(slice(None),) * axis + (self.axes[dimension].order,)]
        return values

    def _require_values(self, name: str, values: np.ndarray, records: slice, valid: tuple[float, float]) -> None:
        low, high = values.min(), values.max()
        stated = {} if self.fields[name].lost_precision else self.dataset[name].__dict__  # or they are NaN by now
        fills = [np.float32(fill) for key in ("_FillValue", "missing_value") for fill in np.ravel(stated.get(key, []))]
        if not (valid[0] <= low and high <= valid[1]) or any(low <= fill <= high and fill in values for fill in fills):
            missing = np.isin(values, fills) | ~(np.abs(values) <= LARGEST_VALUE)
            bad = missing if missing.any() else (values < valid[0]) | (values > valid[1])
            where = tuple(np.argwhere(bad)[0])
            place = f"{self.path}: {name} at day {self.days[records][where[0]]:.4f}"
            if missing.any():
                raise BadValues(f"{place} holds a fill value or NaN ({values[where]:g})")
            raise Refusal(f"{place} is {values[where]:g}, outside {valid[0]:g} to {valid[1]:g}; check its units")

    def require_quantity(self, name: str) -> None:
        """Refuse a field whose label says that it is in other units than SI, or whose numbers cannot be trusted."""
        field = self.field(name)
        if name in QUANTITIES:
            self.require_units(name, QUANTITIES[name].units)
            if " 8-bit" in (field.lost_precision or "") or "stored as" in (field.lost_precision or ""):
                raise Refusal(f"{self.path}: {name} is {field.lost_precision}, which leaves too little precision")
        joined_after_packing = re.search(r"ncrcat.*(ncpdq|pack)", str(self.attributes.get("history")), re.DOTALL)
        if joined_after_packing and "packed" in (field.lost_precision or ""):
            raise Refusal(
                f"{self.path} was joined by ncrcat from packed files, which gives them all the scale of the first; "
                "unpack them before joining"
            )

    def require_magnitude(self, name: str, values: np.ndarray) -> None:
        """Refuse a record that is in other units whatever its label says, but not one of a run that is blowing up."""
        if name in QUANTITIES:
            units, (low, high) = QUANTITIES[name]
            too_low, too_high = np.mean(values < low) > 0.75, units != "K" and np.mean(values > high) > 0.25
            if too_low or too_high:
                raise Refusal(f"{self.path}: {name} has a mean of {values.mean():g}, so it is not in {units}")
