"""Radiative heating and fluxes for a block of host columns, each with its own cloud-model columns."""

from typing import NamedTuple

import numpy as np

from aquaplanet.grid import LEVELS
from aquaplanet.radiation import longwave, shortwave
from aquaplanet.radiation.coefficients import read_tables
from aquaplanet.radiation.gases import Gases
from aquaplanet.radiation.longwave import add_longwave
from aquaplanet.radiation.optics import (
    AIR_FIELDS,
    GAS_FIELDS,
    MASS,
    WATER_FIELDS,
    describe_air,
    describe_water,
    gas_absorption,
)
from aquaplanet.radiation.shortwave import add_shortwave
from aquaplanet.simd.kernels import kernel
from aquaplanet.simd.lanes import WIDTH, any_lane, as_lanes, broadcast, lane_zeros, where
from hybridcam.constants import HEAT_CAPACITY_DRY


class _Scratch(NamedTuple):
    air: np.ndarray
    water: np.ndarray
    work: np.ndarray
    longwave_gas: np.ndarray
    shortwave_gas: np.ndarray
    longwave_net: np.ndarray
    shortwave_net: np.ndarray


class Radiation:
    """The scheme for given gases. It owns work arrays, so one thread at a time may use it.

    `tables` replaces the packaged longwave and shortwave coefficients. With `by_point`, `longwave_net` and
    `shortwave_net` keep each spectral point's flux apart, for the fit, and the outputs of `compute` mean nothing.
    """

    def __init__(
        self, gases: Gases, tables: tuple[np.ndarray, np.ndarray] | None = None, by_point: bool = False
    ) -> None:
        self.gases = gases
        self._tables = tables or read_tables()
        layers = LEVELS + 1
        # Net downward flux (point, interface, lane) in the last cloud-model column computed.
        self.longwave_net, self.shortwave_net = (
            lane_zeros((max(table.size if by_point else 1, 1), layers)) for table in self._tables
        )
        longwave_gas, shortwave_gas = (lane_zeros((table.size, layers, GAS_FIELDS)) for table in self._tables)
        self._work = _Scratch(
            lane_zeros((layers, AIR_FIELDS)),
            lane_zeros((layers, WATER_FIELDS)),
            lane_zeros((layers + 1, max(longwave.WORK_FIELDS, shortwave.WORK_FIELDS))),
            longwave_gas,
            shortwave_gas,
            self.longwave_net,
            self.shortwave_net,
        )

    def compute(
        self,
        interface_pressure: np.ndarray,
        temperature: np.ndarray,
        humidity: np.ndarray,
        cloud_liquid: np.ndarray,
        cloud_ice: np.ndarray,
        ozone: np.ndarray,
        surface_temperature: np.ndarray,
        insolation: np.ndarray,
        cos_zenith: np.ndarray,
        longwave_heating: np.ndarray,
        shortwave_heating: np.ndarray,
        fluxes: np.ndarray,
    ) -> None:
        """Fill the last three arrays. All are C-ordered float32 in SI units, with level 0 at the top.

        interface_pressure                                (31, 16)      Pa
        temperature, humidity, cloud_liquid, cloud_ice    (30, nx, 16)  K and kg/kg; negative water counts as none
        ozone                                             (30, 16)      kg/kg
        surface_temperature, insolation, cos_zenith       (16,)         K; W/m2 on a level surface
        longwave_heating, shortwave_heating               (30, nx, 16)  K/s
        fluxes                                            (4, nx, 16)   W/m2: FSNT, FSNS (down), FLNT, FLNS (up)
        """
        cells = (temperature, humidity, cloud_liquid, cloud_ice, longwave_heating, shortwave_heating)
        nx = temperature.shape[1]
        found = [array.shape for array in (interface_pressure, ozone, fluxes, *cells)]
        wanted = [(LEVELS + 1, WIDTH), (LEVELS, WIDTH), (4, nx, WIDTH), *[(LEVELS, nx, WIDTH)] * len(cells)]
        if found != wanted:
            raise ValueError(f"radiation needs arrays of shapes {wanted}, not {found}")
        boundary = np.array([surface_temperature, insolation, cos_zenith], np.float32)
        multiples = self.gases.multiples()
        _compute(*self._tables, multiples, interface_pressure, ozone, boundary, cells, fluxes, self._work)


@kernel
def _compute(
    longwave_table: np.ndarray,
    shortwave_table: np.ndarray,
    multiples: np.ndarray,
    interface_pressure: np.ndarray,
    ozone: np.ndarray,
    boundary: np.ndarray,
    cells: tuple[np.ndarray, ...],
    fluxes: np.ndarray,
    scratch: _Scratch,
) -> None:
    temperature, humidity, liquid, ice, longwave_heating, shortwave_heating = [as_lanes(each) for each in cells]
    air, water, work = as_lanes(scratch.air), as_lanes(scratch.water), as_lanes(scratch.work)
    longwave_net, shortwave_net = as_lanes(scratch.longwave_net), as_lanes(scratch.shortwave_net)
    longwave_gas, shortwave_gas = as_lanes(scratch.longwave_gas), as_lanes(scratch.shortwave_gas)
    surface_temperature, insolation, cos_zenith = as_lanes(boundary)
    shortwave_top, shortwave_surface, longwave_top, longwave_surface = as_lanes(fluxes)
    levels, lit = temperature.shape[0], insolation > 0.0

    describe_air(as_lanes(interface_pressure), air)
    gas_absorption(longwave_table, multiples, air, as_lanes(ozone), longwave_gas)
    if any_lane(lit):
        gas_absorption(shortwave_table, multiples, air, as_lanes(ozone), shortwave_gas)

    for i in range(temperature.shape[1]):
        for net in (longwave_net, shortwave_net):
            for row in range(net.shape[0]):
                for k in range(levels + 1):
                    net[row, k] = broadcast(0.0)
        describe_water(air, temperature, humidity, liquid, ice, i, water)
        add_longwave(longwave_table, longwave_gas, air, water, temperature, i, surface_temperature, work, longwave_net)
        if any_lane(lit):
            add_shortwave(shortwave_table, shortwave_gas, air, water, insolation, cos_zenith, work, shortwave_net)
            for k in range(levels + 1):
                shortwave_net[0, k] = where(lit, shortwave_net[0, k], 0.0)

        for k in range(levels):
            per_heat_capacity = (1 / HEAT_CAPACITY_DRY) / air[k + 1, MASS]
            longwave_heating[k, i] = (longwave_net[0, k] - longwave_net[0, k + 1]) * per_heat_capacity
            shortwave_heating[k, i] = (shortwave_net[0, k] - shortwave_net[0, k + 1]) * per_heat_capacity
        shortwave_top[i], shortwave_surface[i] = shortwave_net[0, 0], shortwave_net[0, levels]
        longwave_top[i], longwave_surface[i] = -longwave_net[0, 0], -longwave_net[0, levels]
