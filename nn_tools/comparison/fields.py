"""What the figures show and the netCDF files hold: one run's fields, each beside its uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from hybridcam.constants import LATENT_VAPORISATION, SECONDS_PER_DAY
from nn_tools.comparison import measures, rain, waves
from nn_tools.comparison.catalogue import METRICS
from nn_tools.comparison.columns import PRESSURES
from nn_tools.comparison.measures import MM_PER_DAY
from nn_tools.comparison.run import Lacking, Run
from nn_tools.comparison.series import Series
from nn_tools.comparison.uncertainty import estimate, mean_field

_EXCEEDED = np.array([20, 10, 5, 2, 1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01])  # per cent of days
_HOURS = np.linspace(0, 24, 49)
_HOVMOLLER_DAYS = 60
_AXES = {
    "lat": ("Latitude", "degrees_north"),
    "lon": ("Longitude", "degrees_east"),
    "pressure": ("Pressure", "hPa"),
    "lev": ("Mean pressure of the model level", "hPa"),
    "rate": ("Daily rain", "mm/day"),
    "exceeded": ("Share of days with more", "%"),
    "hour": ("Local time", "h"),
    "frequency": ("Frequency", "1/day"),
    "wavenumber": ("Zonal wavenumber, eastward", "1"),
    "day": ("Model day at the middle of the record", "day"),
}


@dataclass(frozen=True, eq=False)
class Field:
    axes: dict[str, np.ndarray]
    values: np.ndarray
    uncertainty: np.ndarray | None = None  # NaN where it cannot be estimated
    intervals: np.ndarray | None = None  # (record, start and end) along an axis "day"

    def __sub__(self, other: "Field") -> "Field":
        """On this field's latitudes."""
        assert self.uncertainty is not None and other.uncertainty is not None
        theirs = other.values, other.uncertainty
        if "lat" in self.axes:
            moved = partial(np.interp, self.axes["lat"], other.axes["lat"])
            theirs = np.apply_along_axis(moved, -1, theirs[0]), np.apply_along_axis(moved, -1, theirs[1])
        return Field(self.axes, self.values - theirs[0], np.hypot(self.uncertainty, theirs[1]))


@dataclass(frozen=True)
class Recipe:
    label: str
    units: str
    make: Callable[[Run], Field]


def _mean(series: Series, factor: float = 1, **axes: np.ndarray) -> Field:
    return Field(axes, *mean_field(series.holding(factor * series.values)))


def _over_time(series: Series, **axes: np.ndarray) -> Field:
    return Field({"day": series.middle, **axes}, series.values, intervals=np.c_[series.start, series.end])


def _section(name: str, factor: float, run: Run) -> Field:
    series = measures.section(run, name)
    found = _mean(series, factor, pressure=PRESSURES / 100, lat=run.grid.latitudes)
    levels = run.profile("V" if name == "PSI" else name)[1].middles.mean(axis=0)
    found.values[(PRESSURES[:, None] < levels[0]) | (PRESSURES[:, None] > levels[-1])] = np.nan
    return found


def _low_wind(run: Run) -> Field:
    series = measures.section(run, "U", np.array([850e2]))
    return _mean(series.holding(series.values[:, 0]), lat=run.grid.latitudes)


def _by_latitude(run: Run, **factors: float) -> Field:
    return _mean(run.settled(measures.weighted_sum(run, **factors)), lat=run.grid.latitudes)


def _global_series(key: str, run: Run) -> Field:
    return _over_time(measures.SERIES[key](run))


def _by_level(name: str, factor: float, run: Run) -> Field:
    series, layers = run.profile(name)
    mass = layers.mass() * run.grid.area
    means = series.holding(factor * (series.values * mass).sum(axis=2) / mass.sum(axis=2))
    return _over_time(means, lev=layers.middles.mean(axis=0) @ run.grid.area / 100)


def _distribution(part: int, factor: float, run: Run) -> Field:
    series = run.settled(measures.histograms(run))
    return _mean(series.holding(series.values[:, part, rain.WET]), factor / np.log(rain.BIN_RATIO), rate=rain.CENTRES)


def _extremes(run: Run) -> Field:
    daily = run.settled(measures.histograms(run))
    frequency = daily.holding(daily.values[:, 0])
    found = [estimate(frequency, partial(rain.percentile, percent=100 - share)) for share in _EXCEEDED]
    values, widths = np.array([(one.value, one.uncertainty) for one in found], float).T
    return Field({"exceeded": _EXCEEDED}, values, widths)


def _daily_cycle(run: Run) -> Field:
    series = measures.harmonics(run)
    cycles = np.array([rain.daily_cycle(day, _HOURS) - day[0, 0] for day in series.values])
    return _mean(series.holding(cycles), hour=_HOURS)


def _hovmoller(run: Run) -> Field:
    maps = run.settled(measures.tropical_rain(run)).longest_stretch()[-_HOVMOLLER_DAYS:]
    assert run.rain.longitudes is not None
    return _over_time(maps.holding(maps.values.mean(axis=1)), lon=run.rain.longitudes)


def _spectrum(part: str, relative: bool, run: Run) -> Field:
    spectrum = waves.wheeler_kiladis(measures.wave_record(run).values)
    power = getattr(spectrum, part)
    axes = {"frequency": spectrum.frequency, "wavenumber": spectrum.wavenumber}
    return Field(axes, spectrum.over_background(power) if relative else power)


RECIPES = {
    **{
        f"series_{key}": Recipe(METRICS[key].label, METRICS[key].units, partial(_global_series, key))
        for key in measures.SERIES
    },
    "temperature_by_level": Recipe("Global-mean temperature", "K", partial(_by_level, "T", 1)),
    "humidity_by_level": Recipe("Global-mean water", "mg/kg", partial(_by_level, "Q", 1e6)),
    "temperature": Recipe("Temperature", "K", partial(_section, "T", 1)),
    "humidity": Recipe("Humidity", "g/kg", partial(_section, "Q", 1e3)),
    "zonal_wind": Recipe("Zonal wind", "m/s", partial(_section, "U", 1)),
    "streamfunction": Recipe("Streamfunction", "10⁹ kg/s", partial(_section, "PSI", 1e-9)),
    "rain": Recipe("Rain", "mm/day", partial(_by_latitude, PRECT=MM_PER_DAY)),
    "evaporation": Recipe("Evaporation", "mm/day", partial(_by_latitude, LHFLX=SECONDS_PER_DAY / LATENT_VAPORISATION)),
    "low_wind": Recipe("Zonal wind at 850 hPa", "m/s", _low_wind),
    "outgoing_longwave": Recipe("Outgoing longwave", "W/m²", partial(_by_latitude, FLNT=1)),
    "absorbed_shortwave": Recipe("Absorbed shortwave", "W/m²", partial(_by_latitude, FSNT=1)),
    "net_top": Recipe("Net downward flux", "W/m²", partial(_by_latitude, FSNT=1, FLNT=-1)),
    "rain_frequency": Recipe("Frequency per e-fold of the rate", "%", partial(_distribution, 0, 100)),
    "rain_amount": Recipe("Amount per e-fold of the rate", "mm/day", partial(_distribution, 1, 1)),
    "rain_extremes": Recipe("Extremes of daily rain", "mm/day", _extremes),
    "daily_cycle": Recipe("Daily cycle of rain, 20S-20N", "mm/day", _daily_cycle),
    "hovmoller": Recipe("Daily rain, 15S-15N", "mm/day", _hovmoller),
}
for _part in "symmetric", "antisymmetric":
    RECIPES[_part] = Recipe(f"{_part.capitalize()} power over the background", "1", partial(_spectrum, _part, True))
    RECIPES[f"{_part}_power"] = Recipe(f"{_part.capitalize()} power", "(mm/day)²", partial(_spectrum, _part, False))


def fields_of(run: Run) -> tuple[dict[str, Field], dict[str, str]]:
    """The fields that the run has, and what each of the others needs."""
    found, needs = {}, {}
    for key, recipe in RECIPES.items():
        try:
            with np.errstate(all="ignore"):
                found[key] = recipe.make(run)
        except Lacking as lack:
            needs[key] = str(lack)
    return found, needs


def difference(one: dict[str, Field], other: dict[str, Field]) -> dict[str, Field]:
    """Of the time means that both have."""
    return {key: field - other[key] for key, field in one.items() if key in other and field.uncertainty is not None}


def plain_units(units: str) -> str:
    """As netCDF's tools spell them."""
    return units.replace("10⁹", "1e9").replace("²", "^2")


def as_dataset(fields: dict[str, Field], prefix: str = "") -> xr.Dataset:
    dataset = xr.Dataset()
    for key, field in fields.items():
        recipe, name = RECIPES[key], prefix + key
        # Tapes differ in their records, so each series has its own time axis.
        dimensions = [f"{key}_day" if axis == "day" else axis for axis in field.axes]
        for dimension, (axis, values) in zip(dimensions, field.axes.items(), strict=True):
            if dimension not in dataset.coords:
                described = dict(zip(("long_name", "units"), _AXES[axis], strict=True))
                dataset.coords[dimension] = dimension, values, described
        attributes = {"long_name": recipe.label, "units": plain_units(recipe.units)}
        dataset[name] = dimensions, field.values, attributes
        if field.uncertainty is not None:
            described = attributes | {"long_name": f"{recipe.label}: half the 95% interval"}
            dataset[f"{name}_uncertainty"] = dimensions, field.uncertainty, described
    return dataset
