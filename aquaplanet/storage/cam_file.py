"""netCDF-3 files laid out as CAM's, which are valid at every moment of a run.

The netCDF library makes the header. Records are appended here, because the library cannot take records back after a
restart, and counts a record that a full disk has cut short. In this format a record is the big-endian values of each
time-dependent variable in turn, at the end of the file, and bytes 4 to 7 count the records.
"""

import math
import os
import zlib
from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from aquaplanet.cloud_model.state import LEVELS as CLOUD_LEVELS
from aquaplanet.grid import Grid
from aquaplanet.physics.region import Region
from aquaplanet.settings import Settings
from aquaplanet.storage.own_files import COUNT, has_header
from aquaplanet.storage.tapes import FIELDS
from hybridcam.clock import date_number, second_of_day
from hybridcam.constants import REFERENCE_PRESSURE, SECONDS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import published

BOUNDS = "nbnd"  # the dimension of time_bnds, as NCAR's diagnostics want it
_MARK = b"1st time"
_CELL_METHODS = {"A": "time: mean", "I": "time: point", "X": "time: maximum", "M": "time: minimum"}
_COUNTERS = {
    "ndcur": "current day (from base day)",
    "nscur": "current seconds of current day",
    "date": "current date (YYYYMMDD)",
    "datesec": "current seconds of current date",
    "nsteph": "current timestep",
}
_RECORDED_KEYS = (
    "physics", "ncdata", "pertlim", "pertseed", "nlvdry", "sst_pattern", "perpetual_run", "perpetual_ymd",
    "obliq", "eccen", "mvelp", "scon", "co2vmr", "ch4vmr", "n2ovmr", "f11vmr", "f12vmr",
)  # fmt: skip


def run_attributes(settings: Settings, region: Region, sea_digest: str = "") -> dict[str, Any]:
    """The global attributes: the forcing and physics that a run used, under their namelist keys."""
    values = {key: getattr(settings, key) for key in _RECORDED_KEYS} | region.attributes()
    if sea_digest:
        del values["sst_pattern"]
        values["bndtvs"] = sea_digest
    return {
        "Conventions": "CF-1.8",
        "source": "hybridcam aquaplanet",
        "case": settings.caseid,
        "title": settings.ctitle,
        "solin_timing": region.solin_timing,
        "aqua_uniform_sst_degC": settings.aqua_uniform_sst_degc,
        **{key: np.int32(value) if isinstance(value, int) else value for key, value in values.items()},
    }


class CamFormat:
    """The layout of one kind of file: which fields it holds, at which longitudes and how precisely."""

    def __init__(
        self,
        settings: Settings,
        grid: Grid,
        attributes: dict[str, Any],
        statistics: dict[str, str],
        longitude_stride: int = 1,
        precision: str = "f4",
        bounds: str = BOUNDS,
    ) -> None:
        self._settings, self._grid, self._clock = settings, grid, settings.clock()
        self._attributes = attributes | {"hist_lon_stride": np.int32(longitude_stride)}
        self._statistics, self._stride, self._precision = statistics, longitude_stride, precision
        self._bounds = bounds

    def select(self, field: np.ndarray) -> np.ndarray:
        """A view of (..., column) values as (..., lat, lon), at the longitudes that are kept."""
        return field.reshape(*field.shape[:-1], self._grid.nlat, self._grid.nlon)[..., :: self._stride]

    def create(self, path: Path, values: Mapping[str, np.ndarray], start: int, step: int) -> int:
        """Make a file whose first record covers the steps after `start` up to `step`, and return its checksum.

        It appears whole, and replaces only an earlier attempt at itself.
        """
        if path.exists() and not self.wrote(path):
            raise Refusal(f"{path.resolve()} is in the way of the run's own file of that name; move it away")
        with published(path) as scratch:
            scratch.write_bytes(self._header)
            return self.append(scratch, values, start, step, zlib.crc32(self._header[COUNT.stop :]))

    def append(self, path: Path, values: Mapping[str, np.ndarray], start: int, step: int, checksum: int) -> int:
        """Add a record to a file with this checksum, and return the new one."""
        clock, date = self._clock, self._clock.date(step)
        counters = [*divmod(step * clock.step_seconds, SECONDS_PER_DAY), date_number(date), second_of_day(date), step]
        times = np.array([clock.days(step), clock.days(start), clock.days(step)], ">f8"), np.array(counters, ">i4")
        fields = (np.ascontiguousarray(values[name], ">" + self._precision) for name in self._statistics)
        with path.open("r+b") as file:
            records = int.from_bytes(file.read(COUNT.stop)[COUNT])
            file.seek(0, os.SEEK_END)
            for part in chain(times, fields):
                file.write(part.data)
                checksum = zlib.crc32(part.data, checksum)
            file.flush()  # the record counts only once all of it is written
            file.seek(COUNT.start)
            file.write((records + 1).to_bytes(4))
        return checksum

    def wrote(self, path: Path) -> bool:
        """Whether a file is laid out and described as this run's are."""
        return has_header(path, self._header)

    def ends_at(self, path: Path, records: int, size: int) -> bool:
        """Whether so many records of a file that the run `wrote` end at byte `size`, as they did when it wrote them."""
        with netCDF4.Dataset(path) as data, path.open("rb") as file:
            if len(data["time"]) < records:
                return False
            timed = [variable for variable in data.variables.values() if "time" in variable.dimensions]
            file.seek(size - sum(variable.dtype.itemsize * math.prod(variable.shape[1:]) for variable in timed))
            return (
                file.read(24) == np.array([data["time"][records - 1], *data["time_bnds"][records - 1]], ">f8").tobytes()
            )

    @cached_property
    def _header(self) -> bytes:
        data = netCDF4.Dataset("header", "w", format="NETCDF3_64BIT_OFFSET", memory=0)
        data.set_fill_off()
        data.setncatts(self._attributes)
        data.createDimension("time", None)
        data.createDimension(self._bounds, 2)
        constants = self._constants()
        for name, (dimensions, value, _) in constants.items():
            if dimensions == (name,):
                data.createDimension(name, len(value))
        for name, (dimensions, value, attributes) in constants.items():
            data.createVariable(name, np.asarray(value).dtype, dimensions).setncatts(attributes)

        # The order of these variables is the order in which `append` writes them.
        time = {"units": f"days since {self._clock.start.strftime('%Y-%m-%d %H:%M:%S')}", "calendar": "noleap"}
        data.createVariable("time", "f8", ("time",)).setncatts({"long_name": "time", **time, "bounds": "time_bnds"})
        data.createVariable("time_bnds", "f8", ("time", self._bounds)).setncatts(time)
        for name, meaning in _COUNTERS.items():
            data.createVariable(name, "i4", ("time",)).long_name = meaning
        for name, statistic in self._statistics.items():
            field = FIELDS[self._settings.physics][name]
            data.createVariable(name, self._precision, ("time", *field.dimensions, "lat", "lon")).setncatts(
                {"units": field.units, "long_name": field.long_name, "cell_methods": _CELL_METHODS[statistic]}
            )
        for name, (_, value, _) in constants.items():
            data[name][...] = value
        # The library pads what it returns, so a marked time shows where the first record begins.
        data["time"][0] = np.frombuffer(_MARK, ">f8")[0]
        header = bytearray(data.close()).rpartition(_MARK)[0]
        header[COUNT] = bytes(4)
        return bytes(header)

    def _constants(self) -> dict[str, tuple[tuple[str, ...], Any, dict[str, str]]]:
        """The dimensions, values and attributes of the variables that do not depend on time."""
        grid, start = self._grid, self._clock.start
        constants: dict[str, tuple[tuple[str, ...], Any, dict[str, str]]] = {}

        def add(name: str, dimension: str, value: Any, long_name: str, **attributes: str) -> None:
            constants[name] = ((dimension,) if dimension else (), value, {"long_name": long_name, **attributes})

        add("lat", "lat", grid.latitudes, "latitude", units="degrees_north")
        add("lon", "lon", grid.longitudes[:: self._stride], "longitude", units="degrees_east")
        add("gw", "lat", grid.weights, "gauss weights")
        add("P0", "", REFERENCE_PRESSURE, "reference pressure", units="Pa")
        surface_pressure = next((name for name in ("PS", "NNPSBSP") if name in self._statistics), None)
        for level, place, a, b in (("lev", "midpoints", "hyam", "hybm"), ("ilev", "interfaces", "hyai", "hybi")):
            vertical = {"units": "hPa", "positive": "down"}
            if surface_pressure:
                vertical["standard_name"] = "atmosphere_hybrid_sigma_pressure_coordinate"
                vertical["formula_terms"] = f"a: {a} b: {b} p0: P0 ps: {surface_pressure}"
            nominal = 1000 * (getattr(grid, a) + getattr(grid, b))
            add(level, level, nominal, f"hybrid level at {place} (1000*(A+B))", **vertical)
            add(a, level, getattr(grid, a), f"hybrid A coefficient at layer {place}")
            add(b, level, getattr(grid, b), f"hybrid B coefficient at layer {place}")
        if any(name.startswith("CRM_") for name in self._statistics):
            levels, columns = CLOUD_LEVELS, self._settings.crm_nx
            add("crm_z", "crm_z", constants["lev"][1][-levels:], "nominal pressure", units="hPa", positive="down")
            add("crm_x", "crm_x", np.arange(columns) * self._settings.crm_dx / 1000, "distance", units="km")
        add("nbdate", "", np.int32(date_number(start)), "base date (YYYYMMDD)")
        add("nbsec", "", np.int32(second_of_day(start)), "seconds of base date")
        add("mdt", "", np.int32(self._clock.step_seconds), "timestep", units="s")
        return constants
