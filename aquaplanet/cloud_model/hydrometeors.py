"""Rates for rain, snow and graupel with Marshall-Palmer sizes, after Khairoutdinov and Randall (2003), appendix A.

The constants are SPCAM3's. The slope of a species' size distribution is lambda = (pi rho_s N0 / (rho q))^(1/4).
"""

import math
from typing import NamedTuple

from aquaplanet.simd.kernels import formula
from aquaplanet.simd.lanes import Lanes, clip, exp, log, maximum, sqrt
from aquaplanet.thermodynamics import saturation_over_ice, saturation_over_water
from hybridcam.constants import FREEZING_POINT, GAS_CONSTANT_VAPOUR, LATENT_FUSION, LATENT_VAPORISATION

SEA_LEVEL_DENSITY = 1.29  # kg/m3, at which the fall speeds hold


class Species(NamedTuple):
    speed_factor: float  # a particle of diameter D falls at speed_factor * D^speed_exponent
    speed_exponent: float
    intercept: float  # N0 (1/m4)
    density: float  # kg/m3
    shape_factor: float  # 2 pi for a sphere, 4 for a disc
    still_ventilation: float
    moving_ventilation: float
    ice_efficiency: float  # of collecting cloud ice at the freezing point; 1 for cloud liquid
    frozen: float
    gamma_fall: float
    gamma_sweep: float
    gamma_ventilation: float


def _species(speed_factor: float, b: float, *others: float) -> Species:
    return Species(*(speed_factor, b, *others, math.gamma(4 + b), math.gamma(3 + b), math.gamma((5 + b) / 2)))


RAIN = _species(842.0, 0.8, 8e6, 1000.0, 2 * math.pi, 0.78, 0.276, 0.0, 0.0)
SNOW = _species(4.84, 0.25, 3e6, 100.0, 4.0, 0.65, 0.49, 0.1, 1.0)
GRAUPEL = _species(94.5, 0.5, 4e6, 400.0, 4.0, 0.65, 0.49, 0.1, 1.0)


@formula
def rain_share(temperature: Lanes) -> Lanes:
    return clip((temperature - 268.16) * (1 / 15), 0.0, 1.0)


@formula
def ice_stickiness(temperature: Lanes) -> Lanes:
    return exp(0.025 * (temperature - FREEZING_POINT))


@formula
def precipitation_rates(
    amount: Lanes, temperature: Lanes, pressure: Lanes, density: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Rates for `amount` kg/kg of the mixture found at this temperature.

    They are its mass-weighted fall speed (m/s), the shares of cloud liquid and of cloud ice that it collects (1/s),
    and its evaporation into dry air (kg/kg/s).
    """
    rain = rain_share(temperature)
    graupel = (1 - rain) * clip((temperature - 223.16) * (1 / 60), 0.0, 1.0)
    shares = (rain, 1 - rain - graupel, graupel)
    thinness = sqrt(SEA_LEVEL_DENSITY / density)
    warmth = log(temperature / 273)
    sutherland = 393 / (temperature + 120) * exp(1.5 * warmth)
    conductivity, viscosity = 2.4e-2 * sutherland, 1.717e-5 * sutherland
    diffusivity = 2.21e-5 * exp(1.94 * warmth) * 1e5 / pressure
    fall_speed = liquid_collection = ice_collection = evaporation = 0 * temperature
    for index, kind in enumerate((RAIN, SNOW, GRAUPEL)):
        share, b = shares[index], kind.speed_exponent
        log_size = 0.25 * log(maximum(share * amount, 1e-20) * density / (math.pi * kind.density * kind.intercept))
        speed = kind.speed_factor * thinness * exp(b * log_size)  # of a particle of diameter 1 / lambda
        fall_speed = fall_speed + share * speed * (kind.gamma_fall / 6)
        swept = math.pi / 4 * kind.intercept * kind.gamma_sweep * speed * exp(3 * log_size)
        liquid_collection = liquid_collection + swept
        ice_collection = ice_collection + swept * kind.ice_efficiency * ice_stickiness(temperature)

        latent = (LATENT_VAPORISATION + kind.frozen * LATENT_FUSION) / temperature
        saturated = (saturation_over_ice(temperature) if kind.frozen else saturation_over_water(temperature))[0]
        resistance = (latent / GAS_CONSTANT_VAPOUR - 1) * latent / conductivity
        resistance = resistance + GAS_CONSTANT_VAPOUR * temperature / (diffusivity * saturated)
        reynolds = density * speed * exp(log_size) / viscosity
        ventilation = kind.still_ventilation + kind.moving_ventilation * kind.gamma_ventilation * sqrt(reynolds)
        surface = kind.shape_factor * kind.intercept * exp(2 * log_size)
        evaporation = evaporation + surface * ventilation / (density * resistance)
    return fall_speed, liquid_collection, ice_collection, evaporation
