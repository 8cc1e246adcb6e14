"""One-moment microphysics: all-or-nothing condensation, conversion to precipitation, evaporation and fall.

Phase depends on temperature alone. On each level the logarithms of saturation humidity and of the precipitation rates
are tabulated as parabolas, in the cell's warmth and in the logarithm of its precipitating water, so that a cell
needs one exponential for each.
"""

import math

import numpy as np

from aquaplanet.cloud_model.column import Column
from aquaplanet.cloud_model.hydrometeors import SEA_LEVEL_DENSITY, ice_stickiness, precipitation_rates, rain_share
from aquaplanet.cloud_model.state import (
    CLOUD,
    ENERGY,
    HOST_TEMPERATURE,
    LEVELS,
    PRECIPITATION,
    PRESSURE,
    WARMTH,
    WATER,
)
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import (
    LaneArray,
    Lanes,
    any_lane,
    as_lanes,
    broadcast,
    clip,
    exp2,
    lane_zeros,
    log2,
    maximum,
    minimum,
    rough_exp2,
    rough_log2,
    sqrt,
    where,
)
from aquaplanet.thermodynamics import saturation_over_ice, saturation_over_water, specific_humidity
from hybridcam.constants import HEAT_CAPACITY_DRY, LATENT_FUSION, LATENT_VAPORISATION

SUBLIMATION = (LATENT_VAPORISATION + LATENT_FUSION) / HEAT_CAPACITY_DRY  # K per kg/kg
FUSION = LATENT_FUSION / HEAT_CAPACITY_DRY
AUTOCONVERSION_RATE = 1e-3  # 1/s
LIQUID_THRESHOLD = 1e-3  # kg/kg
ICE_THRESHOLD = 1e-5
ICE_FALL_SPEED = 0.1  # m/s at sea level
TRACE = 1e-8  # less precipitation than this evaporates at once in clear air (kg/kg)

_WARMTH_NODE = 4.0  # saturation is exact at the host's temperature and this far to either side (K)
_AMOUNT_CENTRE, _AMOUNT_NODE = -14.0, 5.0  # rates are exact at these log2(kg/kg): 2e-6, 6e-5 and 2e-3
_FALL, _COLLECT_LIQUID, _COLLECT_ICE, _EVAPORATE = range(4)


@formula
def liquid_share(temperature: Lanes) -> Lanes:
    return clip((temperature - 261.16) * (1 / 9), 0.0, 1.0)


@formula
def cloud_latent_heat(temperature: Lanes) -> Lanes:
    """Over cp, in K per kg/kg."""
    return SUBLIMATION - FUSION * liquid_share(temperature)


@formula
def precipitation_latent_heat(temperature: Lanes) -> Lanes:
    return SUBLIMATION - FUSION * rain_share(temperature)


@subkernel
def _fit_parabolas(table: LaneArray, node: float) -> None:
    """Replace values at -node, 0 and node, along the last axis, by the coefficients of their parabola."""
    for k in range(table.shape[0]):
        for j in range(table.shape[1]):
            low, middle, high = table[k, j, 0], table[k, j, 1], table[k, j, 2]
            table[k, j, 0], table[k, j, 1] = middle, (high - low) * (0.5 / node)
            table[k, j, 2] = (high + low - 2 * middle) * (0.5 / node**2)


@formula
def _parabola(table: LaneArray, k: int, j: int, x: Lanes) -> Lanes:
    return table[k, j, 0] + x * (table[k, j, 1] + x * table[k, j, 2])


@subkernel
def tabulate(host: LaneArray, column: Column) -> tuple[LaneArray, LaneArray]:
    """Parabolas of log2 for saturation (over ice; water less ice) and for the four precipitation rates."""
    saturation, rates = as_lanes(lane_zeros((LEVELS, 2, 3))), as_lanes(lane_zeros((LEVELS, 4, 3)))
    for k in range(LEVELS):
        temperature, pressure = host[HOST_TEMPERATURE, k], host[PRESSURE, k]
        for node in range(3):
            shifted = temperature + (node - 1) * _WARMTH_NODE
            over_ice = log2(specific_humidity(saturation_over_ice(shifted)[0], pressure))
            saturation[k, 0, node] = over_ice
            saturation[k, 1, node] = log2(specific_humidity(saturation_over_water(shifted)[0], pressure)) - over_ice
            amount = broadcast(2 ** (_AMOUNT_CENTRE + (node - 1) * _AMOUNT_NODE))
            exact = precipitation_rates(amount, temperature, pressure, column.mass[k] / column.thickness[k])
            for process in range(4):
                rates[k, process, node] = log2(exact[process])
    _fit_parabolas(saturation, _WARMTH_NODE)
    _fit_parabolas(rates, _AMOUNT_NODE)
    return saturation, rates


@formula
def saturation_humidity(saturation: LaneArray, k: int, phase_temperature: Lanes, warmth: Lanes) -> tuple[Lanes, Lanes]:
    """Saturation humidity on level k (kg/kg) and its derivative (1/K); mixed cloud takes the geometric mean."""
    liquid = liquid_share(phase_temperature)
    humidity = exp2(_parabola(saturation, k, 0, warmth) + liquid * _parabola(saturation, k, 1, warmth))
    return humidity, humidity * math.log(2) * (saturation[k, 0, 1] + liquid * saturation[k, 1, 1])


@formula
def _condense(
    state: LaneArray, nx: int, k: int, host_temperature: Lanes, saturation: LaneArray, dt: Lanes, heating: LaneArray,
    group: np.ndarray, saturated: LaneArray,
) -> None:  # fmt: skip
    """Heat one level, then adjust it to saturation by one Newton step from the last step's cloud and phase."""
    for i in range(nx):
        temperature = host_temperature + state[WARMTH, k, i]
        energy, water, cloud = state[ENERGY, k, i] + dt * heating[group[i]], state[WATER, k, i], state[CLOUD, k, i]
        latent = cloud_latent_heat(temperature)
        guess = energy + precipitation_latent_heat(temperature) * state[PRECIPITATION, k, i] + latent * cloud
        humidity, slope = saturation_humidity(saturation, k, temperature, guess)
        cloud += (water - cloud - humidity) / (1 + latent * slope)
        state[ENERGY, k, i], state[CLOUD, k, i], saturated[i] = energy, maximum(minimum(cloud, water), 0.0), humidity


@subkernel
def microphysics(
    state: LaneArray,
    host: LaneArray,
    column: Column,
    saturation: LaneArray,
    rates: LaneArray,
    dt: Lanes,
    heating: LaneArray,
    group: np.ndarray,
    level_means: LaneArray,
    rows: LaneArray,
) -> tuple[Lanes, Lanes]:
    """Apply radiative `heating` (level, group of columns) and the microphysics, from the top down.

    Sets the means of non-precipitating ENERGY and of WATER. Returns the mean water that reached the surface, and
    its frozen part (kg/m2).
    """
    nx = len(column.cells)
    saturated, falling_precipitation, falling_ice, falling_heat = rows[0], rows[1], rows[2], rows[3]
    for i in range(nx):
        falling_precipitation[i] = falling_ice[i] = falling_heat[i] = 0.0
    for k in range(LEVELS):
        host_temperature, mass = host[HOST_TEMPERATURE, k], column.mass[k]
        inverse_mass, fall_time = 1 / mass, dt / column.thickness[k]
        ice_courant = minimum(fall_time * ICE_FALL_SPEED * sqrt(SEA_LEVEL_DENSITY * column.thickness[k] / mass), 1.0)
        ice_conversion = AUTOCONVERSION_RATE * ice_stickiness(host_temperature)
        _condense(state, nx, k, host_temperature, saturation, dt, heating[k], group, saturated)

        total_energy = total_water = broadcast(0.0)
        for i in range(nx):
            temperature = host_temperature + state[WARMTH, k, i]
            latent, falling_latent = cloud_latent_heat(temperature), precipitation_latent_heat(temperature)
            energy, water, cloud = state[ENERGY, k, i], state[WATER, k, i], state[CLOUD, k, i]
            precipitation = state[PRECIPITATION, k, i]
            fallen = fallen_ice = broadcast(0.0)
            if any_lane(cloud + abs(precipitation) > 0):
                liquid = cloud * liquid_share(temperature)
                ice = cloud - liquid
                cloudy = cloud > 0
                amount = rough_log2(maximum(precipitation, 1e-12)) - _AMOUNT_CENTRE
                # Cloudy air collects and clear air evaporates, so one exponential and one division serve both.
                # Collection is implicit in cloud, and evaporation goes as 1 - q / q_sat.
                either = _parabola(rates, k, _COLLECT_LIQUID, amount), _parabola(rates, k, _EVAPORATE, amount)
                rate = dt * rough_exp2(where(cloudy, *either))
                from_liquid = rate * liquid + dt * AUTOCONVERSION_RATE * maximum(liquid - LIQUID_THRESHOLD, 0.0)
                from_ice = rough_exp2(_parabola(rates, k, _COLLECT_ICE, amount)) * ice
                from_ice = minimum(dt * (from_ice + ice_conversion * maximum(ice - ICE_THRESHOLD, 0.0)), ice)
                drying = rate * maximum(saturated[i] - water, 0.0)
                quotient = where(cloudy, from_liquid, drying) / where(cloudy, 1 + rate, saturated[i])
                converted = where(cloudy, quotient + from_ice, 0.0)
                gained = where(cloudy, converted, -minimum(quotient, 0.5 * precipitation))
                gained = where(precipitation + gained < where(cloudy, 1e-12, TRACE), -precipitation, gained)
                precipitation += gained
                fallen = precipitation * minimum(fall_time * rough_exp2(_parabola(rates, k, _FALL, amount)), 1.0)
                fallen_ice = ice_courant * (ice - from_ice)
                cloud -= converted
                water -= gained

            fallen_heat = falling_latent * fallen + SUBLIMATION * fallen_ice
            ice_gain = falling_ice[i] * inverse_mass - fallen_ice
            precipitation += falling_precipitation[i] * inverse_mass - fallen
            energy += fallen_heat - falling_heat[i] * inverse_mass
            water += ice_gain
            cloud += ice_gain
            falling_precipitation[i], falling_ice[i] = fallen * mass, fallen_ice * mass
            falling_heat[i] = fallen_heat * mass

            cloud_energy = energy + falling_latent * precipitation
            state[ENERGY, k, i], state[WATER, k, i], state[PRECIPITATION, k, i] = energy, water, precipitation
            state[CLOUD, k, i], state[WARMTH, k, i] = cloud, cloud_energy + latent * cloud
            total_energy += cloud_energy
            total_water += water
        level_means[0, k], level_means[1, k] = total_energy * (1 / nx), total_water * (1 / nx)

    reached = released = broadcast(0.0)
    for i in range(nx):
        reached += falling_precipitation[i] + falling_ice[i]
        released += falling_heat[i]
    frozen = clip((released - (SUBLIMATION - FUSION) * reached) * (1 / FUSION), 0.0, reached)
    return reached * (1 / nx), frozen * (1 / nx)
