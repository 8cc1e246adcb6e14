"""A moist, nearly balanced initial state for any grid and sea surface temperature."""

import numpy as np

from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.grid import Grid
from aquaplanet.thermodynamics import saturation_over_water, specific_humidity
from hybridcam.constants import EARTH_RADIUS, EARTH_ROTATION, GAS_CONSTANT_DRY, GRAVITY

SURFACE_PRESSURE = 98480.0  # Pa, the mean of SPCAM3's runs
STRATOSPHERIC_HUMIDITY = 1.2e-6  # kg/kg, as in SPCAM3's long control run
_LAPSE_RATE = 6.5e-3  # K/m
_NOISE = 0.1  # K, which breaks the zonal symmetry


def analytic_start(grid: Grid, sea_surface_temperature: np.ndarray, seed: int) -> Atmosphere:
    """A constant lapse rate under a dry stratosphere, with the zonal wind in thermal-wind balance."""
    pressure = grid.midpoint_pressure(np.full(grid.nlat, SURFACE_PRESSURE))
    sigma, sine = pressure / SURFACE_PRESSURE, grid.sin_latitudes

    surface_air = sea_surface_temperature.mean(axis=1, dtype=np.float64) - 1.5
    troposphere = surface_air * sigma ** (GAS_CONSTANT_DRY * _LAPSE_RATE / GRAVITY)
    stratosphere = 198 + 14 * sine**2 * np.minimum(sigma / 0.05, 1) + 8 * np.maximum(np.log(0.08 / sigma), 0)
    temperature = np.maximum(troposphere, stratosphere)

    relative_humidity = 0.8 * np.clip((sigma - 0.1) / 0.8, 0, 1) ** 0.75 * (troposphere > stratosphere)
    saturated = specific_humidity(saturation_over_water(temperature)[0], pressure)
    humidity = np.maximum(relative_humidity * saturated, STRATOSPHERIC_HUMIDITY)

    # f u = -dPhi/dy, with 1/f brought smoothly to zero within about 15 degrees of the equator
    layer = GAS_CONSTANT_DRY * temperature * grid.layer_thickness(np.full(grid.nlat, SURFACE_PRESSURE)) / pressure
    geopotential = np.cumsum(layer[::-1], axis=0)[::-1] - layer / 2
    slope = np.gradient(geopotential, np.arcsin(sine), axis=1) / EARTH_RADIUS
    u = -slope * sine / (2 * EARTH_ROTATION * (sine**2 + 0.07))

    around = np.ones(grid.nlon)
    noise = _NOISE * np.random.default_rng(seed).standard_normal(grid.shape) * sigma[..., None]
    return Atmosphere(
        u=u[..., None] * around,
        v=np.zeros(grid.shape),
        temperature=temperature[..., None] + noise,
        humidity=humidity[..., None] * around,
        surface_pressure=np.full((grid.nlat, grid.nlon), SURFACE_PRESSURE),
    )
