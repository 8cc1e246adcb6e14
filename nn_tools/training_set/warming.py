"""Samples of warmer and colder climates, made by theory from those of one climate. docs/training.md has the method.

A column keeps its relative humidity and its stability to a moist adiabat while its sea warms. Its shallow convection
stays in place, and the air above moves up with the isotherms (Singh and O'Gorman 2012).
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from cam_mods.layout import FLUXES, Layout, compute_features, parse_layout, with_known
from hybridcam.constants import GAS_CONSTANT_DRY as RD
from hybridcam.constants import GAS_CONSTANT_VAPOUR as RV
from hybridcam.constants import GRAVITY
from hybridcam.constants import HEAT_CAPACITY_DRY as CP
from hybridcam.constants import LATENT_VAPORISATION as LV
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid

type Columns = dict[str, np.ndarray]

_COLDEST, _WARMEST = -10, 12  # K; a colder sea would fold the lower troposphere over itself
# Heights as p/PS. The rise grows from the second to the third of these, and fades from the fourth to the fifth.
_KNOTS = np.log([1.0, 0.72, 0.40, 0.15, 0.03, 1e-9], dtype=np.float32)
_RISES = np.array([0, 0, 1, 1, 0, 0], np.float32)
_CLOUD_BASE, _BOUNDARY_LAYER = 0.93, 0.88
_FLUX_POWER = 0.7  # of the growth in saturation; it is below 1 as the mass flux weakens (Held and Soden 2006)
_STOPPING_SHORT = 0.8  # see draw_warming
_ALL_LIQUID = 284.0  # K at the lowest level, above which low clouds hold no ice


def warming_variables(layout: Layout, warming: Sequence[float]) -> set[str]:
    """What `warmed` needs beside the layout's own variables. Refuses what it cannot do."""
    if not _COLDEST <= warming[0] < warming[1] <= _WARMEST:
        raise Refusal(
            f"warming must be a rising range within {_COLDEST} to {_WARMEST} K, not {warming[0]:g} to {warming[1]:g}"
        )
    if "clear_sky" not in layout.parts:
        raise Refusal("warming needs the part clear_sky, since radiation does not follow its theory")
    return {"LHFLX", "DT", "DQ"} | ({"DQ_PREV"} if "DT_PREV" in layout.variables else set())


def draw_warming(warming: Sequence[float], air: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Kelvin for each column, given the temperature of its lowest level.

    The theory knows nothing of ice in low clouds, and the real samples span that change. So most of the copies that
    would cross it stop short: warm columns at its edge, and cold ones where they are.
    """
    kelvin = random.uniform(warming[0], warming[1], air.size)
    short = np.where(air < _ALL_LIQUID, np.minimum(kelvin, 0), np.maximum(kelvin, _ALL_LIQUID - air))
    return np.where(random.random(air.size) < _STOPPING_SHORT, short, kelvin).astype(np.float32)


@cache
def _humidity_layout(grid: VerticalGrid) -> Layout:
    return parse_layout("Q:rh", "DT", grid)


def _saturation(grid: VerticalGrid, temperature: np.ndarray, surface_pressure: np.ndarray) -> np.ndarray:
    unit = {"T": temperature, "Q": np.ones_like(temperature), "PS": surface_pressure}
    return np.ascontiguousarray(1 / compute_features(_humidity_layout(grid), unit).T)


def _lapse_rate(temperature: np.ndarray, saturation: np.ndarray) -> np.ndarray:
    """dT/dln(p) of a moist adiabat."""
    latent = LV * saturation
    return np.asarray((RD * temperature + latent) / (CP + latent * (LV / RV) / temperature**2))


class _Stretch:
    """Takes each of some heights, given as ln(p/PS), from the height that has risen to it by `rise` in ln(p)."""

    def __init__(self, heights: np.ndarray, rise: np.ndarray) -> None:
        heights = np.log(np.maximum(heights, 1e-8), dtype=np.float32)
        knots = _KNOTS[:, None] - _RISES[:, None] * rise
        grown, faded = (np.clip((knots[i] - heights[:, None]) / (knots[i] - knots[i + 1]), 0, 1) for i in (1, 3))
        self.unfaded, self.heights, self.sources = 1 - faded, heights, heights[:, None] + rise * (grown - faded)
        place = np.interp(self.sources, heights, np.arange(heights.size)).astype(np.float32)
        upper = np.minimum(place.astype(np.intp), heights.size - 2)
        self._weight, self._upper = place - upper.astype(np.float32), upper * rise.size + np.arange(rise.size)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        upper, lower = values.take(self._upper), values[1:].take(self._upper)
        return np.asarray(upper + self._weight * (lower - upper))


def warmed(layout: Layout, given: Mapping[str, ArrayLike], kelvin: np.ndarray) -> Columns:
    """The columns over a sea that is warmer by `kelvin`, one value for each. Their known part is taken out."""
    grid, columns = layout.grid, {name: np.asarray(values) for name, values in with_known(layout, given).items()}
    for name in columns.keys() & {"DT", "DT_PREV", *FLUXES}:
        columns[name] = columns[name] - columns[f"{name.removesuffix('_PREV')}_KNOWN"]
    columns |= {name: np.zeros_like(values) for name, values in columns.items() if name.endswith("_KNOWN")}
    temperature, humidity, surface_pressure = columns["T"], columns["Q"], columns["PS"]

    # The anvil keeps its temperature, so it rises by the change in the plume's ln(equivalent potential temperature).
    air = temperature[-1] + kelvin / 2
    latent = LV * humidity[-1] * np.expm1(LV / RV * kelvin / air**2)
    rise = (CP * kelvin + latent) / (RD * air)
    middles = _Stretch(grid.hyam + grid.hybm, rise)

    saturation = _saturation(grid, temperature, surface_pressure)
    old_temperature, old_saturation = middles(temperature), np.exp(middles(np.log(saturation)))
    new_temperature = old_temperature + middles.unfaded * _excess(middles, old_temperature, old_saturation, kelvin)
    new_saturation = _saturation(grid, new_temperature, surface_pressure)
    gain = (new_saturation / old_saturation) ** _FLUX_POWER
    result = columns | {
        "T": new_temperature,
        "Q": middles(humidity / saturation) * new_saturation,
        "LHFLX": columns["LHFLX"] * gain[-1],
        **{name: columns[name] + kelvin for name in columns.keys() & {"TS"}},
        **{name: columns[name] * gain[-1] for name in columns.keys() & {"PRECT"}},
    }
    # A cloud's water follows the adiabat (Betts and Harshvardhan 1987), and its albedo about the root of that.
    level = np.searchsorted(middles.heights, np.log(_BOUNDARY_LAYER))
    old_water, new_water = (
        RD / CP * kelvins[level] - _lapse_rate(kelvins[level], held[level])
        for kelvins, held in ((old_temperature, old_saturation), (new_temperature, new_saturation))
    )
    result |= {name: columns[name] * np.sqrt(new_water / old_water) for name in columns.keys() & {"FSNT", "FSNS"}}
    return result | _tendencies(grid, columns, rise, gain, result["LHFLX"] - columns["LHFLX"])


def _tendencies(
    grid: VerticalGrid, columns: Columns, rise: np.ndarray, gain: np.ndarray, more_evaporation: np.ndarray
) -> Columns:
    """Each flux of water, and of its heat, rises with the air and grows by its level's `gain`."""
    faces, heights, result = _Stretch(np.add(grid.hyai, grid.hybi), rise), np.log(grid.hyam + grid.hybm), {}
    gain = np.vstack([gain[:1], (gain[1:] + gain[:-1]) / 2, gain[-1:]])
    fixed, following = np.diff([grid.hyai, grid.hybi]).astype(np.float32)[:, :, None]
    mass = (float(grid.p0) * fixed + following * columns["PS"]) / GRAVITY
    boundary_layer, troposphere = heights > np.log(_BOUNDARY_LAYER), heights > _KNOTS[3]
    for heating, moistening in ("DT", "DQ"), ("DT_PREV", "DQ_PREV"):
        for name in columns.keys() & {heating, moistening}:
            flux = np.pad(np.cumsum(columns[name] * mass, axis=0), ((1, 0), (0, 0)))
            result[name] = np.diff(gain * faces(flux), axis=0) / mass
        if {heating, moistening} <= columns.keys():
            # Turbulence heats as before, and of the column's supply of energy only evaporation grows.
            result[heating][boundary_layer] = columns[heating][boundary_layer]
            change = CP * (result[heating] - columns[heating]) + LV * (result[moistening] - columns[moistening])
            surplus = (mass * change).sum(axis=0) - more_evaporation
            result[heating][troposphere] -= surplus / (CP * mass[troposphere].sum(axis=0))
    return result


def _excess(stretch: _Stretch, temperature: np.ndarray, saturation: np.ndarray, kelvin: np.ndarray) -> np.ndarray:
    """How much warmer each level is than its source, if each layer departs as before from the moist adiabat."""
    excess = np.broadcast_to(kelvin, temperature.shape).copy()
    thinning = np.exp(stretch.sources - stretch.heights[:, None])
    between, held = (temperature[1:] + temperature[:-1]) / 2, np.sqrt(saturation[1:] * saturation[:-1])
    old_falls = _lapse_rate(between, held) * np.diff(stretch.sources, axis=0)
    held *= np.sqrt(thinning[1:] * thinning[:-1])
    for k in np.flatnonzero(stretch.heights < np.log(_CLOUD_BASE))[::-1]:
        excess[k] = excess[k + 1]
        for _ in range(2):  # the midpoint rule
            warmer = between[k] + (excess[k] + excess[k + 1]) / 2
            lapse_rate = _lapse_rate(warmer, held[k] * np.exp(LV / RV * (1 / between[k] - 1 / warmer)))
            excess[k] = excess[k + 1] + old_falls[k] - lapse_rate * (stretch.heights[k + 1] - stretch.heights[k])
    return excess
