"""Fluxes between ocean and air: CAM3's bulk formulae, with Monin-Obukhov stability iterated twice."""

import math
from typing import NamedTuple

import numpy as np

from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.thermodynamics import VIRTUAL_FACTOR
from hybridcam.constants import GAS_CONSTANT_DRY, GRAVITY, HEAT_CAPACITY_DRY, LATENT_VAPORISATION, VON_KARMAN

_MIN_WIND = 1.0  # m/s
_REFERENCE_HEIGHT = 10.0  # m
_VAPOUR_HEAT_EXCESS = 1810.0 / HEAT_CAPACITY_DRY - 1
# Neutral transfer coefficients at the reference height, each divided by the square root of the drag coefficient
_HEAT_STABLE, _HEAT_UNSTABLE, _MOISTURE = 0.018, 0.0327, 0.0346


class SurfaceFluxes(NamedTuple):
    """What the ocean gives to the air, in each column."""

    sensible: np.ndarray  # W/m2
    latent: np.ndarray  # W/m2
    stress_x: np.ndarray  # N/m2
    stress_y: np.ndarray  # N/m2


@formula
def _root_neutral_drag(wind: float) -> float:
    return math.sqrt(0.0027 / wind + 0.000142 + 0.0000764 * wind)


@formula
def _profile_corrections(stability: float) -> tuple[float, float]:
    """The integrated flux profiles psi of momentum and of scalars, at z/L."""
    if stability >= 0:
        return -5 * stability, -5 * stability
    x = math.sqrt(math.sqrt(1 - 16 * stability))
    scalar = 2 * math.log((1 + x * x) / 2)
    return 2 * math.log((1 + x) / 2) + scalar / 2 - 2 * math.atan(x) + math.pi / 2, scalar


@formula
def _at_height(neutral: float, profile: float) -> float:
    """Move a neutral coefficient from the reference height to the air's height and stability."""
    return neutral / (1 + neutral / VON_KARMAN * profile)


@kernel
def surface_fluxes(
    u: np.ndarray,
    v: np.ndarray,
    temperature: np.ndarray,
    humidity: np.ndarray,
    pressure: np.ndarray,
    surface_pressure: np.ndarray,
    sea_temperature: np.ndarray,
    dt: float,
) -> SurfaceFluxes:
    """Each array has one value per column; the first five are those of the lowest level."""
    heat_flux, water_flux, stress_x, stress_y = np.empty((4, len(u)), np.float32)
    for i in range(len(u)):
        density = pressure[i] / (GAS_CONSTANT_DRY * temperature[i])
        virtual = 1 + VIRTUAL_FACTOR * humidity[i]
        half_layer = (surface_pressure[i] - pressure[i]) / GRAVITY  # kg/m2
        height = half_layer * virtual / density
        theta = temperature[i] * math.exp(
            GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY * math.log(surface_pressure[i] / pressure[i])
        )
        wind = max(math.sqrt(u[i] * u[i] + v[i] * v[i]), _MIN_WIND)
        # The coefficients go with this fit of the vapour density over sea water, so it is part of the scheme.
        sea_humidity = 0.98 * 640380 * math.exp(-5107.4 / sea_temperature[i]) / density
        warmer, moister = theta - sea_temperature[i], humidity[i] - sea_humidity
        log_height = math.log(height / _REFERENCE_HEIGHT)

        # u* = drag * wind, T* = heat * warmer, q* = moisture * moister
        drag = neutral_drag = _root_neutral_drag(wind)
        heat, moisture = _HEAT_STABLE if warmer >= 0 else _HEAT_UNSTABLE, _MOISTURE
        for _ in range(2):
            buoyancy = GRAVITY * (heat * warmer / theta + VIRTUAL_FACTOR * moisture * moister) / virtual
            stability = min(max(VON_KARMAN * height * buoyancy / (drag * wind) ** 2, -10.0), 10.0)
            psi_momentum, psi_scalar = _profile_corrections(stability)
            neutral_wind = wind * _at_height(neutral_drag, log_height - psi_momentum) / neutral_drag
            neutral_drag = _root_neutral_drag(neutral_wind)
            drag = _at_height(neutral_drag, log_height - psi_momentum)
            heat = _at_height(_HEAT_STABLE if stability >= 0 else _HEAT_UNSTABLE, log_height - psi_scalar)
            moisture = _at_height(_MOISTURE, log_height - psi_scalar)

        exchange = density * drag * wind
        sensible = -HEAT_CAPACITY_DRY * (1 + _VAPOUR_HEAT_EXCESS * sea_humidity) * exchange * heat * warmer
        latent = -LATENT_VAPORISATION * exchange * moisture * moister
        # Dew cannot take more water than the lowest layer holds; the rest of that flux becomes sensible heat.
        excess = min(latent + LATENT_VAPORISATION * humidity[i] * 2 * half_layer / dt, 0.0)
        heat_flux[i] = sensible + excess
        water_flux[i] = latent - excess
        stress_x[i] = -exchange * drag * u[i]
        stress_y[i] = -exchange * drag * v[i]
    return SurfaceFluxes(heat_flux, water_flux, stress_x, stress_y)
