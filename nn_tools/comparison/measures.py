"""How each number of the catalogue is taken from a run, in the catalogue's units."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hybridcam.constants import HEAT_CAPACITY_DRY, LATENT_VAPORISATION, SECONDS_PER_DAY, WATER_DENSITY
from nn_tools.comparison import circulation, rain, waves
from nn_tools.comparison.columns import PRESSURES, at_pressures, budget_residual
from nn_tools.comparison.run import Lacking, Run
from nn_tools.comparison.series import Series, aligned
from nn_tools.comparison.uncertainty import Estimate, estimate, trend

MM_PER_DAY = WATER_DENSITY * SECONDS_PER_DAY  # in one m/s
TROPICS = 20  # degrees, for the rain belt and the daily cycle
_DRIFT_DAYS = 30
_RADIATIVE_COOLING = {"FLNT": 1, "FLNS": -1, "FSNT": -1, "FSNS": 1}


def weighted_sum(run: Run, **factors: float) -> Series:
    """Of surface fields, by latitude."""
    fields = run.fields(*factors)
    return fields[0].holding(np.tensordot(list(factors.values()), [series.values for series in fields], 1))


def _flux(run: Run, **factors: float) -> Series:
    total = weighted_sum(run, **factors)
    return total.holding(total.values @ run.grid.area)


def _column(run: Run, name: str, factor: float = 1) -> Series:
    """The global mean of a field's integral over mass."""
    series, layers = run.profile(name)
    return series.holding(factor * (series.values * layers.mass()).sum(axis=1) @ run.grid.area)


def _layer(
    run: Run, name: str, top: float, bottom: float, band: tuple[int, int] = (0, 90), factor: float = 1
) -> Series:
    """The mean by mass between two pressures in hPa, over a band of latitude in both hemispheres."""
    series, layers = run.profile(name)
    mass = layers.mass(100 * top, 100 * bottom) * (run.grid.band(*band) + run.grid.band(-band[1], -band[0]))
    if not mass.any():
        raise Lacking(f"levels between {top:g} and {bottom:g} hPa")
    return series.holding(factor * (series.values * mass).sum(axis=(1, 2)) / mass.sum(axis=(1, 2)))


def _residual(run: Run, stores: dict[str, float], supplies: dict[str, float], factor: float = 1) -> Series:
    run.fields(*stores, "PS", *supplies)  # names all that is missing at once
    supply, *parts = aligned(_flux(run, **supplies), *(_column(run, *store) for store in stores.items()))
    if not supply.joined.any():
        raise Lacking(f"two records of {' and '.join(stores)} in a row")
    residual = budget_residual(supply.holding(np.sum([part.values for part in parts], axis=0)), supply)
    return residual.holding(factor * residual.values)


def histograms(run: Run) -> Series:
    if not run.rain.histograms:
        raise Lacking("daily PRECT")
    return run.rain.histograms


def _negative_rain(run: Run) -> Series:
    daily = histograms(run)
    return daily.holding(100 * daily.values[:, 0, rain.NEGATIVE])


def _negative_mean_rain(run: Run) -> Series:
    if not run.rain.negative_share:
        raise Lacking("PRECT in the history")
    return run.rain.negative_share.holding(100 * run.rain.negative_share.values)


# The numbers that are time means of a global series
SERIES: dict[str, Callable[[Run], Series]] = {
    "temperature": lambda run: _layer(run, "T", 200, math.inf),
    "temperature_tropics_aloft": lambda run: _layer(run, "T", 100, 300, (0, 30)),
    "temperature_poles": lambda run: _layer(run, "T", 200, math.inf, (60, 90)),
    "temperature_stratosphere": lambda run: _layer(run, "T", 0, 80),
    "water": lambda run: _column(run, "Q"),
    "water_stratosphere": lambda run: _layer(run, "Q", 0, 80, factor=1e6),
    "rain": partial(_flux, PRECT=MM_PER_DAY),
    "negative_rain": _negative_rain,
    "negative_mean_rain": _negative_mean_rain,
    "evaporation": partial(_flux, LHFLX=SECONDS_PER_DAY / LATENT_VAPORISATION),
    "water_residual": lambda run: _residual(
        run, {"Q": 1}, {"LHFLX": 1 / LATENT_VAPORISATION, "PRECT": -WATER_DENSITY}, SECONDS_PER_DAY
    ),
    "sensible_heat": partial(_flux, SHFLX=1),
    "implied_cooling": lambda run: _residual(
        run, {"T": HEAT_CAPACITY_DRY}, {"SHFLX": 1, "PRECT": LATENT_VAPORISATION * WATER_DENSITY}
    ),
    "radiative_cooling": lambda run: _flux(run, **_RADIATIVE_COOLING),
    "energy_residual": lambda run: _residual(
        run,
        {"T": HEAT_CAPACITY_DRY, "Q": LATENT_VAPORISATION},
        {"SHFLX": 1, "LHFLX": 1} | {name: -sign for name, sign in _RADIATIVE_COOLING.items()},
    ),
    "outgoing_longwave": partial(_flux, FLNT=1),
    "absorbed_shortwave": partial(_flux, FSNT=1),
    "net_top": partial(_flux, FSNT=1, FLNT=-1),
    "out_of_range": partial(_flux, NNOOR=100),
    "water_limited": partial(_flux, NNQLIM=100),
    "water_added": partial(_flux, NNQADD=SECONDS_PER_DAY),
}


def section(run: Run, name: str, pressures: np.ndarray = PRESSURES) -> Series:
    """The settled records of a zonal mean (pressure, latitude). "PSI" is the streamfunction."""
    series, layers = run.profile("V" if name == "PSI" else name)
    if name == "PSI":
        values, where = circulation.streamfunction(series.values, layers, run.grid.latitudes), layers.interfaces
    else:
        values, where = series.values, layers.middles
    return run.settled(series.holding(at_pressures(values, where, pressures)))


def _mean(key: str, run: Run) -> Estimate:
    return estimate(run.settled(SERIES[key](run)))


def _drift(key: str, run: Run) -> Estimate:
    series = run.settled(SERIES[key](run))
    if len(series) < 2:
        raise Lacking("two records after the spin-up")
    return trend(series) * _DRIFT_DAYS


def _distribution(statistic: Callable[[np.ndarray], float], run: Run) -> Estimate:
    return estimate(run.settled(histograms(run)), lambda mean: statistic(mean[0]))


def _rain_belt(run: Run, centre: bool) -> Estimate:
    series, weights = run.settled(run.fields("PRECT")[0]), run.grid.band(-TROPICS, TROPICS)
    if centre:
        return estimate(series, lambda mean: (mean * weights) @ run.grid.latitudes / (mean @ weights))
    return estimate(series, lambda mean: MM_PER_DAY * mean[weights > 0].max())


def harmonics(run: Run) -> Series:
    if not run.rain.harmonics:
        raise Lacking("PRECT every 6 hours or more often, for a whole day")
    return run.settled(run.rain.harmonics)


def _diurnal_peak(run: Run) -> Estimate:
    amplitude = estimate(harmonics(run), rain.diurnal_amplitude)
    if amplitude.value <= (amplitude.uncertainty or 0):
        raise Lacking("a daily cycle that stands out from the weather")
    return estimate(harmonics(run), rain.diurnal_peak, cycle=24)


def _hadley_strength(side: int, run: Run) -> Estimate:
    psi = section(run, "PSI", np.arange(200e2, 901e2, 100e2))
    return estimate(psi, lambda mean: circulation.hadley_strength(mean, run.grid.latitudes, side) / 1e9)


def _hadley_edge(side: int, run: Run) -> Estimate:
    psi = section(run, "PSI", np.array([500e2]))
    edge = estimate(psi, lambda mean: circulation.hadley_edge(mean[0], run.grid.latitudes, side))
    if math.isnan(edge.value):
        raise Lacking("a Hadley cell with an edge at 500 hPa")
    return edge


def _jet(side: int, pressure: float, part: int, run: Run) -> Estimate:
    wind = section(run, "U", np.array([pressure]))
    found = estimate(wind, lambda mean: circulation.jet(mean[0], run.grid.latitudes, side)[part])
    if math.isnan(found.value):
        raise Lacking(f"westerlies at {pressure / 100:g} hPa")
    return found


def tropical_rain(run: Run) -> Series:
    """Daily maps of the rows near the equator, for the whole run."""
    if run.rain.histograms and not run.rain.tropics:
        raise Lacking(f"latitudes on both sides of the equator, within {waves.LATITUDE}°")
    if not run.rain.tropics:
        raise Lacking("daily PRECT")
    return run.rain.tropics


def wave_record(run: Run) -> Series:
    maps = run.settled(tropical_rain(run)).longest_stretch()
    if len(maps) < waves.WINDOW:
        raise Lacking(f"{waves.WINDOW} days of daily PRECT in a row after the spin-up, and has {len(maps)}")
    if maps.values.shape[2] < (least := min(run.grid.columns, waves.LONGITUDES)):
        raise Lacking(f"daily PRECT at {least} longitudes")
    return maps


def _kelvin(run: Run, speed: bool) -> Estimate:
    maps = wave_record(run)
    band = maps.holding(waves.kelvin_band(maps.values))
    excess = estimate(band, lambda mean: mean[1])
    if not speed:
        return excess
    found, (slowest, fastest) = estimate(band, lambda mean: mean[2] / mean[1]), waves.KELVIN_SPEEDS
    if excess.value <= max(excess.uncertainty or 0, 0.2 * band.mean()[0]) or not slowest <= found.value <= fastest:
        raise Lacking("Kelvin waves that stand out from the westward background")
    return found


MEASURES: dict[str, Callable[[Run], Estimate]] = {
    **{key: partial(_mean, key) for key in SERIES},
    **{
        f"{key}_drift": partial(_drift, key)
        for key in ("temperature", "temperature_stratosphere", "water", "water_stratosphere")
    },
    "wet_days": partial(_distribution, lambda frequency: 100 * rain.share_above(frequency, 1)),
    "rain_99": partial(_distribution, partial(rain.percentile, percent=99)),
    "rain_99_9": partial(_distribution, partial(rain.percentile, percent=99.9)),
    "rain_belt_peak": partial(_rain_belt, centre=False),
    "rain_belt_latitude": partial(_rain_belt, centre=True),
    "diurnal_amplitude": lambda run: estimate(harmonics(run), rain.diurnal_amplitude),
    "diurnal_peak": _diurnal_peak,
    "kelvin_power": partial(_kelvin, speed=False),
    "kelvin_speed": partial(_kelvin, speed=True),
}
for _name, _side in ("north", 1), ("south", -1):
    MEASURES |= {
        f"hadley_strength_{_name}": partial(_hadley_strength, _side),
        f"hadley_edge_{_name}": partial(_hadley_edge, _side),
        f"jet_latitude_{_name}": partial(_jet, _side, 850e2, 0),
        f"jet_speed_{_name}": partial(_jet, _side, 850e2, 1),
        f"upper_jet_speed_{_name}": partial(_jet, _side, 200e2, 1),
    }
