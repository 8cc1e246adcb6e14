"""The history of a made-up climate with random weather and known means, for tests and benchmarks of `compare`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import netCDF4
import numpy as np
from scipy.signal import lfilter

from hybridcam.climates import CONTROL, SST_OFFSET, Forcing
from hybridcam.constants import EARTH_RADIUS, LATENT_VAPORISATION
from hybridcam.grids import GaussianGrid
from hybridcam.levels import CAM_LEVELS

type Tape = tuple[int, Sequence[str]]  # the hours of each mean (0 for a month), and the fields

_STATE = ("NNTBSP", "NNQBSP", "NNPSBSP", "U", "V", "PRECT", "LHFLX", "SHFLX")
HYBRID: list[Tape] = [(0, _STATE), (24, ["PRECT"]), (3, ["PRECT"])]
REFERENCE: list[Tape] = [(24, (*_STATE, "FSNT", "FSNS", "FLNT", "FLNS")), (3, ["PRECT"])]
KELVIN_SPEED, PEAK_HOUR, FEEDBACK = 16.0, 5.0, -2.0  # m/s; local time; W/m2/K
_MONTHS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
_WATTS = LATENT_VAPORISATION / 86400  # in a mm/day


@dataclass(frozen=True)
class MadeUpClimate:
    shape: tuple[int, int] = (16, 16)
    days: int = 120
    seed: int = 0
    warming: float = 0  # of the sea, K
    rain: float = 3.0  # the global mean in mm/day, which evaporation equals
    bias: float = 0  # of temperature, K
    water_aloft: float = 2e-6  # kg/kg above 80 hPa
    negative_beyond: float = 90  # the latitude north of which it rains -1 mm/day

    def _fields(self) -> dict[str, Callable[[int], np.ndarray]]:
        """Each field's mean on a day."""
        grid, random = GaussianGrid(*self.shape), np.random.default_rng(self.seed)
        lat, sigma = grid.latitudes[:, None], (CAM_LEVELS.hyam + CAM_LEVELS.hybm)[:, None, None]
        weather = lfilter([0.6], [1, -0.8], random.normal(size=(self.days, 7)), axis=0)
        cos, ones = np.cos(np.radians(lat)), np.ones(self.shape)
        temperature = 205 + 85 * sigma * (0.7 + 0.3 * cos) + self.warming + self.bias
        humidity = np.where(sigma < 0.08, self.water_aloft, 0.012 * sigma**3 * cos * 1.07**self.warming)
        overturning = np.cos(np.pi * sigma) * np.sin(np.pi * lat / 30) * (np.abs(lat) < 60)

        def zonal_wind(day: int) -> np.ndarray:
            return np.asarray((40 - 35 * sigma) * np.exp(-(((np.abs(lat) - 45 - weather[day, 2]) / 15) ** 2)))

        def rain(day: int) -> np.ndarray:
            phase = 3 * (np.radians(grid.longitudes) - KELVIN_SPEED * 86400 * day / EARTH_RADIUS)
            showers = np.random.default_rng([self.seed, day]).gamma(2, 0.5, self.shape)
            amount = showers * (1 + 0.6 * np.cos(phase) * (np.abs(lat) < 20))
            amount *= self.rain * (1 + 0.01 * weather[day, 4]) / grid.global_mean(amount)
            return np.asarray(np.where(lat > self.negative_beyond, -1, amount) / 86400e3)

        outgoing = 240 - FEEDBACK * self.warming
        return {
            "NNTBSP": lambda day: temperature + 0.1 * weather[day, 0],
            "NNQBSP": lambda day: humidity * (1 + 0.005 * weather[day, 1]),
            "NNPSBSP": lambda day: 1e5 * ones,
            "U": zonal_wind,
            "V": lambda day: overturning * (1 + 0.1 * weather[day, 3]),
            "PRECT": rain,
            "LHFLX": lambda day: _WATTS * self.rain * (1 + 0.01 * weather[day, 4]) * ones,
            "SHFLX": lambda day: (15 + 0.3 * weather[day, 5]) * ones,
            "FSNT": lambda day: (245 + weather[day, 6]) * ones,
            "FSNS": lambda day: (175 + weather[day, 6]) * ones,
            "FLNT": lambda day: outgoing * ones,
            "FLNS": lambda day: (outgoing - 85 - _WATTS * self.rain) * ones,  # which closes the energy budget
        }

    def write(self, folder: Path, tapes: Sequence[Tape] = HYBRID, forcing: Forcing | None = None) -> Path:
        """`forcing` replaces what the files record."""
        folder.mkdir(parents=True, exist_ok=True)
        fields, grid = self._fields(), GaussianGrid(*self.shape)
        for number, (hours, names) in enumerate(tapes):
            edges = np.cumsum([0, *_MONTHS * 100]) if hours == 0 else np.arange(0, self.days + 1e-6, hours / 24)
            edges = edges[edges <= self.days]
            with netCDF4.Dataset(folder / f"made.cam2.h{number}.0000.nc", "w", format="NETCDF3_64BIT_OFFSET") as file:
                recorded = CONTROL | {SST_OFFSET: self.warming} if forcing is None else forcing
                file.setncatts({key: int(it) if isinstance(it, bool) else it for key, it in recorded.items()})
                _define(file, grid, {name: fields[name](0).ndim for name in names})
                for i, (start, end) in enumerate(pairwise(edges)):
                    file["time"][i], file["time_bnds"][i] = end, (start, end)
                    local = 2 * np.pi * ((start + end) / 2 + grid.longitudes / 360 - PEAK_HOUR / 24)
                    for name in names:
                        mean = np.mean([fields[name](day) for day in range(int(start), int(np.ceil(end)))], axis=0)
                        cycle = 1 + 0.2 * np.sinc(end - start) * np.cos(local) if name == "PRECT" and hours else 1
                        file[name][i] = np.broadcast_to(mean * cycle, file[name].shape[1:])
        return folder


def _define(file: netCDF4.Dataset, grid: GaussianGrid, ranks: dict[str, int]) -> None:
    file.case = "made"
    for name, size in {"time": None, "nbnd": 2, "lev": 30, "ilev": 31, "lat": grid.nlat, "lon": grid.nlon}.items():
        file.createDimension(name, size)
    constants = [("lat", "lat", grid.latitudes), ("lon", "lon", grid.longitudes)]
    constants += [(name, "ilev", getattr(CAM_LEVELS, name)) for name in ("hyai", "hybi")]
    constants += [(name, "lev", getattr(CAM_LEVELS, name)) for name in ("hyam", "hybm")]
    for name, dimension, values in constants:
        file.createVariable(name, "f8", (dimension,))[:] = values
    time = {"units": "days since 0000-01-01 00:00:00", "calendar": "noleap", "bounds": "time_bnds"}
    file.createVariable("time", "f8", ("time",)).setncatts(time)
    file.createVariable("time_bnds", "f8", ("time", "nbnd"))
    for name, rank in ranks.items():
        file.createVariable(name, "f4", ("time", *("lev", "lat", "lon")[-rank:])).cell_methods = "time: mean"
