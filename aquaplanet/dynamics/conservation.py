"""Global fixers, which give back the mass, water and energy that one step of the dynamics lost, and no more."""

from typing import NamedTuple

import numpy as np

from aquaplanet.dynamics.explicit import BASE_TEMPERATURE, layer_thickness
from aquaplanet.dynamics.slots import block_start, blocks, load, store
from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.grid import HYAM, HYBM, LEVELS, Grid
from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.simd.lanes import Lanes, maximum, minimum
from hybridcam.constants import HEAT_CAPACITY_DRY

_ETA = (HYAM + HYBM).astype(np.float32)


class Totals(NamedTuple):
    """Global means."""

    surface_pressure: float  # Pa
    water: float  # weight of the vapour, Pa
    energy: float  # J per kg of air, less a constant
    adjustable_water: float  # the part of the vapour that the fixer works on, Pa


class Repairs(NamedTuple):
    """What the fixers added in one step."""

    water: float  # share of all vapour
    warming: float  # K


class Fixer:
    def __init__(self, grid: Grid, surface_geopotential: np.ndarray) -> None:
        self._grid = grid
        self._surface_geopotential = surface_geopotential
        self._top_pressure = grid.interface_pressure(np.zeros(1))[0, 0]

    def totals(self, atmosphere: Atmosphere) -> Totals:
        fields = atmosphere.u, atmosphere.v, atmosphere.temperature, atmosphere.humidity
        return self._totals(fields, BASE_TEMPERATURE, atmosphere.humidity, atmosphere.surface_pressure)

    def finish(
        self, fields: tuple[np.ndarray, ...], pressure: np.ndarray, before: Totals, dry_mass: float, result: Atmosphere
    ) -> Repairs:
        """Replace the state in `result` with the new u, v, T - BASE_TEMPERATURE, q and ps, after repairing them."""
        result.surface_pressure[:] = pressure * ((dry_mass + before.water) / self._grid.global_mean(pressure))
        after = self._totals(fields, 0.0, result.humidity, result.surface_pressure)
        lost = before.water - after.water
        share = np.clip(lost / (after.adjustable_water + 1e-30), -1, 1)
        # Only a violent step needs more than the adjustable water; the rest is then spread in proportion.
        scale = np.maximum(before.water, 0) / (after.water + share * after.adjustable_water + 1e-30)
        warming = (before.energy - after.energy) / HEAT_CAPACITY_DRY
        _repair(fields, share, scale, warming, (result.u, result.v, result.temperature, result.humidity))
        return Repairs(lost / (before.water + 1e-30), warming)

    def _totals(self, fields: tuple[np.ndarray, ...], base: float, old: np.ndarray, pressure: np.ndarray) -> Totals:
        columns = _integrate(fields, base, old, pressure)
        _, column_energy, _ = columns
        column_energy += self._surface_geopotential * pressure
        water, energy, adjustable = self._grid.global_mean(columns)
        mass = float(self._grid.global_mean(pressure))
        return Totals(mass, water, energy / (mass - self._top_pressure), adjustable)


@formula
def _adjustable(k: int, humidity: Lanes, old: Lanes) -> Lanes:
    """Water is repaired where transport changed it and, as in CAM, mostly low down: the stratosphere is left alone."""
    return _ETA[k] * minimum(abs(humidity - old), humidity)


@kernel
def _integrate(fields: tuple[np.ndarray, ...], base: float, old: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """Column sums of water, energy and adjustable water, times the layers' thickness."""
    u, v, temperature, humidity = fields
    nlat, nlon = pressure.shape
    sums = np.zeros((2, 3, nlat, nlon), np.float32)  # down to the interfaces above and below, in turn
    for k in range(LEVELS):
        for j in range(nlat):
            for block in blocks(nlon):
                i = block_start(block, nlon)
                at = (k, j, i)
                kinetic = 0.5 * (load(u, at) * load(u, at) + load(v, at) * load(v, at))
                energy = HEAT_CAPACITY_DRY * (load(temperature, at) - base) + kinetic
                amounts = (load(humidity, at), energy, _adjustable(k, load(humidity, at), load(old, at)))
                thickness = layer_thickness(k, load(pressure, (j, i)))
                for n in range(3):
                    store(sums, ((k + 1) % 2, n, j, i), load(sums, (k % 2, n, j, i)) + thickness * amounts[n])
    return sums[LEVELS % 2]


@kernel
def _repair(
    fields: tuple[np.ndarray, ...], share: float, scale: float, warming: float, result: tuple[np.ndarray, ...]
) -> None:
    u, v, temperature, humidity = fields
    new_u, new_v, new_temperature, new_humidity = result
    nlat, nlon = u.shape[1:]
    for k in range(LEVELS):
        for j in range(nlat):
            last_old = load(new_humidity, (k, j, block_start(nlon, nlon)))  # before an overlapping block changes it
            for block in blocks(nlon):
                at = (k, j, block_start(block, nlon))
                q, old = load(humidity, at), last_old if block == len(blocks(nlon)) - 1 else load(new_humidity, at)
                store(new_u, at, load(u, at))
                store(new_v, at, load(v, at))
                store(new_temperature, at, (load(temperature, at) + warming) + BASE_TEMPERATURE)
                store(new_humidity, at, maximum(scale * (q + share * _adjustable(k, q, old)), 0.0))
