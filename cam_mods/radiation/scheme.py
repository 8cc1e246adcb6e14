"""Radiative heating and fluxes for a block of host columns, each with its own cloud-model columns."""

import numpy as np

from cam_mods.library import call, work_array
from cam_mods.radiation.coefficients import read_tables
from cam_mods.radiation.gases import Gases
from hybridcam.constants import BLOCK_WIDTH
from hybridcam.levels import CAM_LEVELS

LEVELS = CAM_LEVELS.nlev


class Radiation:
    """The scheme for given gases. It owns a work array, so one thread at a time may use it.

    `tables` replaces the packaged longwave and shortwave coefficients. With `by_point`, for the fit, `net` keeps each
    spectral point's net downward flux (point, interface, lane), and the outputs of `compute` mean nothing.
    """

    def __init__(
        self, gases: Gases, tables: tuple[np.ndarray, np.ndarray] | None = None, by_point: bool = False
    ) -> None:
        self.gases = gases
        longwave, shortwave = tables or read_tables()
        self._points = np.concatenate([longwave, shortwave])
        self._sizes = longwave.size, shortwave.size, by_point
        self._work = work_array(call("radiation_work_size", LEVELS, 2, max(self._points.size, 1)))
        self.net = np.zeros((self._points.size * by_point, LEVELS + 1, BLOCK_WIDTH), np.float32)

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
        ozone                                             (30, 16)      mol/mol
        surface_temperature, insolation, cos_zenith       (16,)         K; W/m2 on a level surface
        longwave_heating, shortwave_heating               (30, nx, 16)  K/s
        fluxes                                            (4, nx, 16)   W/m2: FSNT, FSNS (down), FLNT, FLNS (up)
        """
        gases = np.array([*self.gases.variables().values()], np.float32).repeat(BLOCK_WIDTH)
        boundary = np.array([surface_temperature, insolation, cos_zenith], np.float32)
        cells = (temperature, humidity, cloud_liquid, cloud_ice, longwave_heating, shortwave_heating)
        nx, arrays = temperature.shape[1], (interface_pressure, ozone, boundary, fluxes, *cells)
        wanted = [(LEVELS + 1,), (LEVELS,), (3,), (4, nx), *[(LEVELS, nx)] * len(cells)]
        for array, shape in zip(arrays, wanted, strict=True):
            if array.shape != (*shape, BLOCK_WIDTH) or array.dtype != np.float32 or not array.flags.c_contiguous:
                raise ValueError(
                    f"radiation needs C-ordered float32 of shape {(*shape, BLOCK_WIDTH)}, not {array.shape}"
                )
        sizes = np.array([LEVELS, nx, *self._sizes], np.intc)
        column = interface_pressure, ozone, gases, boundary
        call("radiate", sizes, self._points, *column, *cells, fluxes, self._work, self.net)


def optical_setup(temperature: np.ndarray, cos_zenith: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The radius of ice (micrometres) for temperatures (level, column), and the sea's albedo for the beam."""
    warmth, sun = (np.ascontiguousarray(values, np.float32) for values in (temperature, cos_zenith))
    radius, albedo = np.empty_like(warmth), np.empty_like(sun)
    call("optical_setup", warmth.size, sun.size // BLOCK_WIDTH, warmth, sun, radius, albedo)
    return radius, albedo
