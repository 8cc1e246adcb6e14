"""The numbers by which a run is judged: their names, their units and what counts as wrong.

Tolerances of the global means are about what one kelvin of warming does to them.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    units: str
    tolerance: float | None = None  # from the reference; None is never judged
    gross: float | None = None  # more than any weather explains, so wrong even where the uncertainty is unknown
    low: str = ""  # what is wrong, in words
    high: str = ""
    ratio: bool = False  # the tolerance and `gross` are factors
    limit: float | None = None  # of its size, where no reference has this number
    cycle: float | None = None  # after which its values repeat
    headline: bool = False  # always on the short scorecard
    slow: bool = False  # it remembers its weather for years, so no run can tell its sampling uncertainty
    by_grid: bool = False  # not comparable between grids
    response: str = ""  # what it is called in a sentence, if its response to a change of climate is judged


def _temperature(key: str, label: str, place: str, tolerance: float, gross: float, **more: Any) -> Metric:
    return Metric(key, label, "K", tolerance, gross, f"{place} is too cold", f"{place} is too warm", **more)


def _flux(key: str, label: str, tolerance: float | None = None, name: str = "", **more: Any) -> Metric:
    gross = tolerance and 8 * tolerance
    return Metric(key, label, "W/m²", tolerance, gross, f"{name} is too small", f"{name} is too large", **more)


def _drift(key: str, label: str, units: str, tolerance: float, low: str, high: str, **more: Any) -> Metric:
    return Metric(
        key, f"Drift of {label}", f"{units} in 30 days", tolerance, low=low, high=high, limit=tolerance, **more
    )


# fmt: off
def _hemisphere(side: str) -> list[Metric]:
    cell, jet, degrees = f"The {side}ern Hadley cell", f"The {side}ern jet", f"°{side[0].upper()}"
    return [
        Metric(f"hadley_strength_{side}", f"Strength of the {side}ern Hadley cell", "10⁹ kg/s", 1.25, None,
               f"{cell} is too weak", f"{cell} is too strong", ratio=True, headline=True),
        Metric(f"hadley_edge_{side}", f"Edge of the {side}ern Hadley cell", degrees, 3, None,
               f"{cell} is too narrow", f"{cell} is too wide", by_grid=True),
        Metric(f"jet_latitude_{side}", f"Latitude of the {side}ern jet at 850 hPa", degrees, 3, None,
               f"{jet} is too near the equator", f"{jet} is too near the pole", by_grid=True),
        Metric(f"jet_speed_{side}", f"Speed of the {side}ern jet at 850 hPa", "m/s", 2, None,
               f"{jet} is too weak at 850 hPa", f"{jet} is too strong at 850 hPa", by_grid=True),
        Metric(f"upper_jet_speed_{side}", f"Speed of the {side}ern jet at 200 hPa", "m/s", 5, None,
               f"{jet} is too weak aloft", f"{jet} is too strong aloft", by_grid=True),
    ]


GROUPS = {
    "Temperature and water": [
        _temperature("temperature", "Temperature below 200 hPa", "The troposphere", 1, 5,
                     headline=True, response="The troposphere's temperature"),
        _temperature("temperature_tropics_aloft", "Temperature at 100-300 hPa, 30S-30N",
                     "The tropical upper troposphere", 2, 8, headline=True, response="The tropical temperature aloft"),
        _temperature("temperature_poles", "Temperature below 200 hPa, beyond 60°", "The polar troposphere", 2, 10),
        _temperature("temperature_stratosphere", "Temperature above 80 hPa", "The stratosphere", 2, 10),
        Metric("water", "Precipitable water", "kg/m²", 1.07, 1.35, "The air is too dry", "The air is too moist",
               ratio=True, headline=True, response="Precipitable water"),
        Metric("water_stratosphere", "Water above 80 hPa", "mg/kg", 2, 3, "The stratosphere is too dry",
               "The stratosphere fills with water", ratio=True, limit=20, headline=True, slow=True),
    ],
    "Drift": [
        _drift("temperature_drift", "temperature below 200 hPa", "K", 0.5, "The troposphere drifts colder",
               "The troposphere drifts warmer", headline=True),
        _drift("temperature_stratosphere_drift", "temperature above 80 hPa", "K", 1, "The stratosphere drifts colder",
               "The stratosphere drifts warmer"),
        _drift("water_drift", "precipitable water", "kg/m²", 1, "The air drifts drier", "The air drifts moister"),
        _drift("water_stratosphere_drift", "water above 80 hPa", "mg/kg", 2, "The stratosphere drifts drier",
               "The stratosphere drifts moister", gross=4, slow=True),
    ],
    "Rain": [
        Metric("rain", "Global-mean rain", "mm/day", 1.03, 1.3, "It rains too little", "It rains too much",
               ratio=True, headline=True, response="Rain"),
        Metric("negative_rain", "Share of the globe with negative daily rain", "%", 1, 3,
               "Rain is negative less widely than in the reference", "Rain is negative over part of the globe",
               limit=1, headline=True),
        Metric("negative_mean_rain", "Share of the globe with negative rain in longer means", "%", 1, 3,
               "Rain is negative less widely than in the reference", "Rain is negative over part of the globe",
               limit=1),
        Metric("wet_days", "Share of days with over 1 mm", "%", 10, None, "It rains too seldom", "It rains too often",
               by_grid=True),
        Metric("rain_99", "99th percentile of daily rain", "mm/day", 1.2, None, "Heavy rain is too weak",
               "Heavy rain is too strong", ratio=True, by_grid=True),
        Metric("rain_99_9", "99.9th percentile of daily rain", "mm/day", 1.2, None, "Extreme rain is too weak",
               "Extreme rain is too strong", ratio=True, by_grid=True, headline=True, response="Extreme rain"),
        Metric("rain_belt_peak", "Peak of zonal-mean rain, 20S-20N", "mm/day", 1.2, None,
               "The tropical rain belt is too weak", "The tropical rain belt is too strong", ratio=True, by_grid=True),
        Metric("rain_belt_latitude", "Centre of rain, 20S-20N", "°N", 2, None,
               "The tropical rain belt is too far south", "The tropical rain belt is too far north"),
        Metric("diurnal_amplitude", "Amplitude of the daily cycle of rain, 20S-20N", "mm/day", 1.5, None,
               "The daily cycle of rain is too weak", "The daily cycle of rain is too strong", ratio=True),
        Metric("diurnal_peak", "Crest of the 24-hour wave of rain, 20S-20N", "h", 2, None,
               "Tropical rain comes too early in the day", "Tropical rain comes too late in the day", cycle=24),
    ],
    "Circulation": [*_hemisphere("north"), *_hemisphere("south")],
    "Equatorial waves": [
        Metric("kelvin_power", "Variance of rain in Kelvin waves", "(mm/day)²", 1.5, None,
               "Kelvin waves are too weak", "Kelvin waves are too strong", ratio=True, by_grid=True, headline=True),
        Metric("kelvin_speed", "Speed of Kelvin waves", "m/s", 1.2, None, "Kelvin waves are too slow",
               "Kelvin waves are too fast", ratio=True, by_grid=True),
    ],
    "Budgets": [
        Metric("evaporation", "Evaporation", "mm/day"),
        Metric("water_residual", "Evaporation less rain less storage", "mm/day", 0.05, 0.5,
               "Water appears from nowhere", "Water vanishes", limit=0.05, headline=True),
        _flux("sensible_heat", "Sensible heat flux", 4, "The sensible heat flux"),
        _flux("implied_cooling", "Radiative cooling that would close the energy budget"),
        _flux("radiative_cooling", "Radiative cooling of the air"),
        Metric("energy_residual", "Energy supplied less storage", "W/m²", 4, 40, "Energy appears from nowhere",
               "Energy vanishes", limit=4),
    ],
    "Top of the atmosphere": [
        _flux("outgoing_longwave", "Outgoing longwave", 4, "The outgoing longwave"),
        _flux("absorbed_shortwave", "Absorbed shortwave", 4, "The absorbed shortwave"),
        _flux("net_top", "Net downward flux at the top", 4, "The net flux at the top", response="The net top flux"),
    ],
    "The coupler": [
        Metric("out_of_range", "Share of inputs outside the training range", "%"),
        Metric("water_limited", "Share of cells in which the water limit acts", "%"),
        Metric("water_added", "Water added by that limit", "mm/day"),
    ],
}
# fmt: on
METRICS = {metric.key: metric for group in GROUPS.values() for metric in group}

# Of two climates that differ only in a uniform warming of the sea
RAIN_SENSITIVITY = Metric("rain_sensitivity", "Rise of rain per kelvin of sea surface", "%/K", headline=True)
CESS_FEEDBACK = Metric("cess_feedback", "Cess feedback", "W/m²/K", headline=True)
LEAST_RAIN_SENSITIVITY = 1  # %/K, where there are no references
RESPONSE_TOLERANCE = 0.25  # of the reference's response, but at least half the number's own tolerance
