"""How far the scheme is from RRTMG, on columns that the fit has not seen."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aquaplanet.grid import LEVELS
from aquaplanet.simd.lanes import WIDTH
from cam_mods.radiation.scheme import Radiation
from hybridcam.constants import GRAVITY, HEAT_CAPACITY_DRY, SECONDS_PER_DAY
from tools.radiation_fit.columns import Columns, midpoints, saturation
from tools.radiation_fit.teacher import rrtmg_fluxes

type Tables = tuple[np.ndarray, np.ndarray] | None  # None: the packaged ones
type Results = tuple[np.ndarray, np.ndarray]  # heating (2, level, column) in K/day, and fluxes (4, column)

FLUX_NAMES = ("FSNT", "FSNS", "FLNT", "FLNS")
FLNT = FLUX_NAMES.index("FLNT")


def scheme_results(columns: Columns, tables: Tables = None) -> Results:
    """The scheme's longwave and shortwave heating, and its fluxes."""
    heating = np.empty((columns.blocks, 2, LEVELS, 1, WIDTH), np.float32)
    fluxes = np.empty((columns.blocks, 4, 1, WIDTH), np.float32)
    for block in range(columns.blocks):
        gases, inputs = columns.block(block)
        outputs = [*heating[block], fluxes[block]]
        Radiation(gases, tables).compute(*inputs, *outputs)
    return np.concatenate(heating[:, :, :, 0], -1) * SECONDS_PER_DAY, np.concatenate(fluxes[:, :, 0], -1)


def rrtmg_results(columns: Columns) -> Results:
    longwave, shortwave = rrtmg_fluxes(columns)
    heating = -np.diff([longwave, shortwave], axis=1) * heating_per_flux(columns)
    return heating, np.array([shortwave[0], shortwave[-1], -longwave[0], -longwave[-1]])


def heating_per_flux(columns: Columns) -> np.ndarray:
    """K/day in each layer for each W/m2 that it absorbs."""
    return GRAVITY * SECONDS_PER_DAY / HEAT_CAPACITY_DRY / np.diff(columns.interface_pressure, axis=0)


def errors(columns: Columns, tables: Tables = None) -> dict[str, float]:
    """RMS errors of heating (K/day, all levels alike) and fluxes (W/m2), and the largest mean error of a level."""
    heating, fluxes = (
        ours - theirs for ours, theirs in zip(scheme_results(columns, tables), rrtmg_results(columns), strict=True)
    )
    total, cloudy = heating.sum(0), (columns.cloud_liquid + columns.cloud_ice).any(0)
    bias = np.abs(total.mean(1))
    return {
        "heating": _rms(total),
        "longwave": _rms(heating[0]),
        "shortwave": _rms(heating[1]),
        "clear": _rms(total[:, ~cloudy]),
        "cloudy": _rms(total[:, cloudy]),
        "bias on levels 1-3": float(bias[:3].max()),
        "bias below": float(bias[3:].max()),
        **{name: _rms(flux) for name, flux in zip(FLUX_NAMES, fluxes, strict=True)},
    }


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def olr_change(before: Columns, after: Columns, tables: Tables = None) -> tuple[float, float]:
    """The mean change in net longwave flux at the top (W/m2), by the scheme and by RRTMG."""
    ours = scheme_results(after, tables)[1][FLNT] - scheme_results(before, tables)[1][FLNT]
    theirs = rrtmg_results(after)[1][FLNT] - rrtmg_results(before)[1][FLNT]
    return float(ours.mean()), float(theirs.mean())


def warmed(columns: Columns, kelvin: float) -> Columns:
    """The sea and the air below 100 hPa warmed alike, at fixed relative humidity and cloud."""
    pressure = midpoints(columns.interface_pressure)
    temperature = columns.temperature + kelvin * (pressure > 1e4)
    humidity = columns.humidity * saturation(temperature, pressure) / saturation(columns.temperature, pressure)
    return replace(
        columns, temperature=temperature, humidity=humidity, surface_temperature=columns.surface_temperature + kelvin
    )


def perturbations(columns: Columns) -> Iterator[tuple[str, Columns]]:
    """Changes of climate and of gases to compare the response to."""
    yield "+4 K", warmed(columns, 4)
    for name, multiples in {
        "CO2 x 0.5": (0.5, 1, 1, 1, 1),
        "CO2 x 2": (2, 1, 1, 1, 1),
        "CO2 x 4": (4, 1, 1, 1, 1),
        "other gases x 0": (1, 0, 0, 0, 0),
        "other gases x 2": (1, 2, 2, 2, 2),
    }.items():
        yield name, replace(columns, gas_amounts=columns.gas_amounts * np.array(multiples)[:, None])
