"""What the namelist prescribes: sea surface temperature, sunlight and ozone."""

import math
from datetime import timedelta
from functools import cache
from pathlib import Path

import netCDF4
import numpy as np

from aquaplanet.fields import PROFILE, SURFACE, Field
from aquaplanet.grid import Grid
from aquaplanet.settings import Settings
from aquaplanet.storage.sst_file import read_sst
from hybridcam.clock import parse_date, second_of_day
from hybridcam.constants import SECONDS_PER_DAY

OUTPUTS = {
    "SOLIN": Field(SURFACE, "W/m2", "Solar insolation"),
    "COSZRS": Field(SURFACE, "1", "Cosine of the solar zenith angle"),
    "O3VMR": Field(PROFILE, "m3/m3", "Ozone volume mixing ratio"),
    "TS": Field(SURFACE, "K", "Sea surface temperature"),
}

_CELSIUS_ZERO = 273.16  # as in CAM's ocean
_VERNAL_EQUINOX = 80.5  # noon of 21 March, with 1.0 at the start of 1 January


def sea_surface_temperature(grid: Grid, pattern: str, offset: float) -> np.ndarray:
    """K, (lat, lon). 'andkua' is SPCAM3's (Andersen and Kuang 2012); most others are Neale and Hoskins's."""
    latitude, longitude = np.meshgrid(grid.latitudes, (grid.longitudes + 180) % 360 - 180, indexing="ij")
    peak = 5 if pattern in ("andkua", "control5n") else 0
    # 0 at the warmest latitude, and 1 from 60 degrees to the pole
    distance = np.minimum(np.abs(latitude - peak) / np.where(latitude > peak, 60 - peak, 60 + peak), 1)
    z = np.sin(0.5 * np.pi * distance) ** 2
    coolings = {"andkua": (z + z**2) / 2, "qobs": (z + z**2) / 2, "flat": z**2, "peaked": distance, "uniform": 0 * z}
    celsius = 27 * (1 - coolings.get(pattern, z))

    def bump(degrees: np.ndarray, radius: float) -> np.ndarray:
        return np.cos(0.5 * np.pi * np.minimum(np.abs(degrees) / radius, 1)) ** 2

    if pattern == "andkua":
        celsius += 2
    elif pattern in ("1keq", "3keq"):
        celsius += int(pattern[0]) * bump(longitude, 30) * bump(latitude, 15)
    elif pattern == "3kw1":
        celsius += 3 * np.cos(np.radians(longitude)) * bump(latitude, 30)
    return (celsius + offset + _CELSIUS_ZERO).astype(np.float32)


class Sea:
    """The surface of a run: a pattern, or a file's months with CAM's linear interpolation between them."""

    def __init__(self, grid: Grid, settings: Settings, folder: Path) -> None:
        self._clock, offset = settings.clock(), settings.aqua_uniform_sst_degc
        if settings.bndtvs:
            self._days, celsius = read_sst(folder / settings.bndtvs, grid)
            self._maps = celsius + offset + _CELSIUS_ZERO
            if settings.perpetual_run:
                self._maps = self._on(parse_date(settings.perpetual_ymd).dayofyr + 0.5)[None]
        else:
            self._maps = sea_surface_temperature(grid, settings.sst_pattern, offset)[None]
        self.has_seasons = len(self._maps) > 1

    def _on(self, calendar_day: float) -> np.ndarray:
        weights = [np.interp(calendar_day, self._days, unit, period=365) for unit in np.eye(len(self._days))]
        return sum((weight * month for weight, month in zip(weights, self._maps, strict=True) if weight), np.zeros(1))

    def temperature(self, step: int) -> np.ndarray:
        """K, (lat, lon), at the end of a step."""
        date = self._clock.date(step)
        kelvin = self._on(date.dayofyr + second_of_day(date) / SECONDS_PER_DAY) if self.has_seasons else self._maps[0]
        return kelvin.astype(np.float32)


class Sun:
    """Insolation at the top of the atmosphere, from the orbit series of Berger (1978) that CAM uses."""

    def __init__(self, grid: Grid, settings: Settings) -> None:
        self._settings = settings
        self._start = settings.clock().start
        self._perpetual_day = parse_date(settings.perpetual_ymd).dayofyr if settings.perpetual_run else None
        self._latitudes = np.radians(grid.latitudes)[:, None]
        self._longitudes = np.radians(grid.longitudes)

    def position(self, calendar_day: float) -> tuple[float, float]:
        """The declination (radians), and the factor (mean distance / distance)^2."""
        e = self._settings.eccen
        perihelion = math.radians(self._settings.mvelp + 180)
        beta = math.sqrt(1 - e * e)
        at_equinox = 2 * (
            (e / 2 + e**3 / 8) * (1 + beta) * math.sin(perihelion)
            - e**2 / 4 * (1 / 2 + beta) * math.sin(2 * perihelion)
            + e**3 / 8 * (1 / 3 + beta) * math.sin(3 * perihelion)
        )
        anomaly = at_equinox + 2 * math.pi * (calendar_day - _VERNAL_EQUINOX) / 365 - perihelion
        anomaly += (
            (2 * e - e**3 / 4) * math.sin(anomaly)
            + 5 / 4 * e**2 * math.sin(2 * anomaly)
            + 13 / 12 * e**3 * math.sin(3 * anomaly)
        )
        declination = math.asin(math.sin(math.radians(self._settings.obliq)) * math.sin(anomaly + perihelion))
        return declination, ((1 + e * math.cos(anomaly)) / (1 - e * e)) ** 2

    def light(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """Insolation (W/m2) and the cosine of the zenith angle in each column, so many seconds after the start."""
        date = self._start + timedelta(seconds=seconds)
        day_fraction = second_of_day(date) / SECONDS_PER_DAY
        declination, nearness = self.position((self._perpetual_day or date.dayofyr) + day_fraction)
        hour = np.cos(2 * np.pi * day_fraction + self._longitudes)
        cosine = (
            np.sin(self._latitudes) * math.sin(declination) - np.cos(self._latitudes) * math.cos(declination) * hour
        )
        cos_zenith = cosine.astype(np.float32).ravel()
        return np.maximum(cos_zenith, 0) * (1e-3 * self._settings.scon * nearness), cos_zenith


@cache
def _ozone_table(latitudes: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Pressures (Pa), and one row of mixing ratios for each latitude. Both start from zero, as in CAM."""
    with netCDF4.Dataset(Path(__file__).parent / "data" / "ozone.nc") as data:
        data.set_auto_mask(False)
        rows = np.array([np.interp(latitudes, data["lat"][:], level) for level in data["OZONE"][:]]).T
        return np.pad(100 * data["lev"][:], (1, 0)), np.pad(rows, ((0, 0), (1, 0)))


def ozone_profile(latitudes: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """Volume mixing ratio at pressures (Pa) of shape (level, lat, ...), linear in latitude (degrees) and pressure."""
    levels, rows = _ozone_table(tuple(latitudes))
    ozone = np.empty(pressure.shape, np.float32)
    for index, row in enumerate(rows):
        ozone[:, index] = np.interp(pressure[:, index], levels, row)
    return ozone
