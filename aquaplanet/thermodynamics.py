"""Saturation over liquid water and ice: the host's one formula. It works on lanes, numbers and NumPy arrays.

The vapour pressures are Magnus fits, e = e0 exp(a (T - T0) / (T - b)), with the coefficients of ECMWF's model
(Buck 1981 over water, Alduchov and Eskridge 1996 over ice).
"""

from aquaplanet.simd.kernels import formula
from aquaplanet.simd.lanes import Lanes, exp2, maximum
from hybridcam.constants import GAS_CONSTANT_DRY, GAS_CONSTANT_VAPOUR

MOLAR_MASS_RATIO = GAS_CONSTANT_DRY / GAS_CONSTANT_VAPOUR
VIRTUAL_FACTOR = 1 / MOLAR_MASS_RATIO - 1

_TRIPLE_POINT = 273.16
_TRIPLE_POINT_PRESSURE = 611.21
_LOG2_E = 1.4426950408889634


@formula
def _magnus(temperature: Lanes, rate: float, offset: float) -> tuple[Lanes, Lanes]:
    inverse = 1.0 / (temperature - offset)
    pressure = _TRIPLE_POINT_PRESSURE * exp2((rate * _LOG2_E) * (temperature - _TRIPLE_POINT) * inverse)
    return pressure, pressure * (rate * (_TRIPLE_POINT - offset)) * inverse * inverse


@formula
def saturation_over_water(temperature: Lanes) -> tuple[Lanes, Lanes]:
    """Saturation vapour pressure (Pa) and its derivative (Pa/K)."""
    return _magnus(temperature, 17.502, 32.19)


@formula
def saturation_over_ice(temperature: Lanes) -> tuple[Lanes, Lanes]:
    """Saturation vapour pressure (Pa) and its derivative (Pa/K)."""
    return _magnus(temperature, 22.587, -0.7)


@formula
def specific_humidity(vapour_pressure: Lanes, pressure: Lanes) -> Lanes:
    """kg of vapour per kg of moist air, at most 1."""
    return (
        MOLAR_MASS_RATIO
        * vapour_pressure
        / maximum(pressure - (1 - MOLAR_MASS_RATIO) * vapour_pressure, MOLAR_MASS_RATIO * vapour_pressure)
    )
