"""Reading CAM's file of sea surface temperatures (bndtvs): SST_cpl for the twelve months, or for one time."""

from contextlib import suppress
from pathlib import Path

import netCDF4
import numpy as np
from cftime import num2date

from aquaplanet.grid import Grid
from aquaplanet.storage.initial import opened
from hybridcam.clock import parse_date
from hybridcam.constants import FREEZING_POINT, SECONDS_PER_DAY
from hybridcam.errors import Refusal

NAME = "SST_cpl"
MAX_VALUES = 20_000_000
_MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_PLAUSIBLE = -30, 60  # degrees Celsius


def read_sst(path: Path, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Calendar days (1.0 starts the year), and degrees Celsius (time, lat, lon), linearly interpolated."""
    with opened(path, "cannot take the sea surface from") as data:
        if missing := [name for name in (NAME, "lat", "lon") if name not in data.variables]:
            raise Refusal(f"it has no {', '.join(missing)}")
        celsius = _read_celsius(data[NAME])
        days = _calendar_days(data) if len(celsius) > 1 else np.ones(1)
        latitudes, longitudes = (np.ma.filled(data[name][:].astype(float), np.nan) for name in ("lat", "lon"))
        _require_globe(latitudes, longitudes, celsius.shape[1:])
    order = np.argsort(latitudes)
    celsius = np.apply_along_axis(lambda row: np.interp(grid.longitudes, longitudes, row, period=360), 2, celsius)
    return days, np.apply_along_axis(lambda line: np.interp(grid.latitudes, latitudes[order], line[order]), 1, celsius)


def _read_celsius(variable: netCDF4.Variable) -> np.ndarray:
    order = [name for name in ("time", "lat", "lon") if name in variable.dimensions]
    if sorted(order) != sorted(variable.dimensions) or order[-2:] != ["lat", "lon"]:
        raise Refusal(f"{NAME} must vary in lat, lon and perhaps time, not {', '.join(variable.dimensions)}")
    sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
    if sizes.get("time", 1) not in (1, 12):
        raise Refusal(f"{NAME} must hold the 12 months of a year, or one time, not {sizes['time']} times")
    if not 0 < variable.size <= MAX_VALUES:
        raise Refusal(f"{NAME} must hold 1 to {MAX_VALUES:,} values, not {variable.size:,}")
    values = np.ma.filled(variable[:].astype(np.float64), np.nan)
    if not np.isfinite(values).all():
        raise Refusal(f"{NAME} has missing values, but an aquaplanet has sea everywhere; fill them")
    if str(getattr(variable, "units", "")).strip().lower() in ("k", "kelvin", "degk", "deg_k"):
        values -= FREEZING_POINT
    low, high = _PLAUSIBLE
    if (outside := values[(values < low) | (values > high)]).size:
        raise Refusal(f"{NAME} holds {outside[0]:g} degrees Celsius, outside {low} to {high}; check its units")
    return values.transpose([variable.dimensions.index(name) for name in order]).reshape(-1, sizes["lat"], sizes["lon"])


def _calendar_days(data: netCDF4.Dataset) -> np.ndarray:
    """Those of CAM's `date` and `datesec`, or else the middle of each month."""
    months, days = list(range(1, 13)), 1 + np.cumsum(_MONTH_DAYS) - _MONTH_DAYS / 2
    if "date" in data.variables:
        try:
            dates = [parse_date(int(date)) for date in data["date"][:]]
        except (TypeError, ValueError, np.ma.MaskError):
            raise Refusal("its date does not hold a date YYYYMMDD for each time") from None
        months, days = [date.month for date in dates], np.array([date.dayofyr for date in dates], float)
        if "datesec" in data.variables:
            days += np.ma.filled(data["datesec"][:], 0) / SECONDS_PER_DAY
    elif "time" in data.variables:
        with suppress(AttributeError, ValueError):  # a time that only counts the months
            time = data["time"]
            months = [date.month for date in num2date(time[:], time.units, getattr(time, "calendar", "noleap"))]
    if months != list(range(1, 13)):
        raise Refusal(f"its times must run from January to December, not over the months {months}")
    return days


def _require_globe(latitudes: np.ndarray, longitudes: np.ndarray, shape: tuple[int, ...]) -> None:
    if latitudes.shape + longitudes.shape != shape or not np.isfinite([*latitudes, *longitudes]).all():
        raise Refusal(f"lat and lon must give the degrees of each row and column of {NAME}")
    spacing = np.diff(np.sort(latitudes)).max(initial=0)
    if not all(-1e-3 <= gap <= spacing for gap in (90 - latitudes.max(), 90 + latitudes.min())):
        raise Refusal(f"its latitudes, {latitudes.min():g} to {latitudes.max():g}, do not cover the globe in degrees")
    around = np.sort(longitudes % 360)
    gaps = np.diff(around, append=around[0] + 360)
    if gaps.max() > 2 * np.median(gaps):
        raise Refusal(f"its longitudes, {longitudes.min():g} to {longitudes.max():g}, do not go around the globe")
