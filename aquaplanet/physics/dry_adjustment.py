"""Dry convective adjustment, as in CAM3: neighbouring layers that are statically unstable are mixed."""

import numpy as np

from aquaplanet.simd.kernels import kernel
from hybridcam.constants import GAS_CONSTANT_DRY, HEAT_CAPACITY_DRY

_KAPPA = GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY
_TOLERANCE = 2e-5  # K/Pa by which the lapse rate may exceed the dry adiabat
_MAX_SWEEPS = 100


@kernel
def adjust_dry(
    temperature: np.ndarray, humidity: np.ndarray, pressure: np.ndarray, interface_pressure: np.ndarray, interfaces: int
) -> None:
    """Adjust across the top `interfaces` inner interfaces in place, conserving enthalpy and water: (level, column)."""
    for i in range(temperature.shape[1]):
        for _ in range(_MAX_SWEEPS):
            is_stable = True
            for k in range(interfaces):
                upper, lower = temperature[k, i], temperature[k + 1, i]
                spacing = pressure[k + 1, i] - pressure[k, i]
                # Along a dry adiabat, lower - upper = adiabat * (lower + upper).
                adiabat = 0.5 * _KAPPA * spacing / interface_pressure[k + 1, i]
                if lower - upper > adiabat * (lower + upper) + _TOLERANCE * spacing:
                    is_stable = False
                    upper_mass = float(interface_pressure[k + 1, i] - interface_pressure[k, i])
                    lower_mass = float(interface_pressure[k + 2, i] - interface_pressure[k + 1, i])
                    ratio = (1 - adiabat) / (1 + adiabat)
                    lower = (upper_mass * upper + lower_mass * lower) / (upper_mass * ratio + lower_mass)
                    temperature[k, i], temperature[k + 1, i] = ratio * lower, lower
                    water = upper_mass * humidity[k, i] + lower_mass * humidity[k + 1, i]
                    humidity[k, i] = humidity[k + 1, i] = water / (upper_mass + lower_mass)
            if is_stable:
                break
