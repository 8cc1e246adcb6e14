"""Optical depths of gases and clouds, shared by the longwave and the shortwave.

Arrays here have one layer more than the model: layer 0 is the air above the model top, a cloudless copy of the top
level, as in CAM3. What depends only on pressure is worked out once for all the cloud-model columns of a host column.
"""

import numpy as np

from aquaplanet.radiation.coefficients import PRESSURE_KNOTS
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, clip, exp, log, maximum, sqrt
from aquaplanet.thermodynamics import MOLAR_MASS_RATIO
from hybridcam.constants import GRAVITY

# Effective radii in micrometres. Ice follows CAM3's table by temperature, held within the range of RRTMG's optics.
LIQUID_RADIUS = 10.0  # SPCAM3's value over the ocean
ICE_TEMPERATURES = (194.0, 201.0, 209.0, 214.0, 226.0, 235.0, 240.0, 245.0, 258.0)
ICE_RADII = (13.0, 18.7, 27.8, 31.3, 37.8, 44.8, 52.5, 65.6, 130.0)
_ICE_SLOPES = tuple(np.diff(ICE_RADII) / np.diff(ICE_TEMPERATURES))

_LOG_KNOTS = tuple(np.log(PRESSURE_KNOTS))
_KNOT_SCALES = tuple(1 / np.diff(_LOG_KNOTS))
WARMTH_RANGE = (-1.0, 0.8)

# What `describe_air` knows of each layer.
AIR_FIELDS = 4
MASS, PRESSURE, HEIGHT, UPPER_SHARE = range(AIR_FIELDS)
# What `describe_water` knows of each layer. The last five are in kg/m2, the last two scaled by particle size.
WATER_FIELDS = 7
WARMTH, WARMTH_HEIGHT, VAPOUR, CONTINUUM, DROPLETS, SMALL_ICE, LARGE_ICE = range(WATER_FIELDS)
# What `gas_absorption` gives for each spectral point and layer.
GAS_FIELDS = 3
DRY_DEPTH, TRACE_DEPTH, VAPOUR_ABSORPTION = range(GAS_FIELDS)


@formula
def warmth_of(temperature: Lanes) -> Lanes:
    """The temperature variable of the fits, held at its ends outside 150 to 330 K."""
    return clip(0.01 * temperature - 2.5, WARMTH_RANGE[0], WARMTH_RANGE[1])


@subkernel
def describe_air(interface_pressure: LaneArray, air: LaneArray) -> None:
    """Mass, mid pressure, a scaled log-pressure height, and the weight of the layer above in the top's temperature."""
    for k in range(air.shape[0]):
        bottom = interface_pressure[k]
        top = interface_pressure[k - 1] if k else 0.0 * bottom
        air[k, MASS] = (bottom - top) * (1 / GRAVITY)
        air[k, PRESSURE] = 0.5 * (bottom + top)
        air[k, HEIGHT] = -0.25 * log(air[k, PRESSURE] * (1 / 2e4))
        if k:
            air[k, UPPER_SHARE] = log(air[k, PRESSURE] / top) / log(air[k, PRESSURE] / air[k - 1, PRESSURE])


@subkernel
def gas_absorption(table: np.ndarray, multiples: np.ndarray, air: LaneArray, ozone: LaneArray, gas: LaneArray) -> None:
    """Gas optics at 250 K. ln(absorption) is piecewise linear in ln(pressure); `multiples` are the gas amounts."""
    co2, ch4, n2o, cfc11, cfc12 = multiples
    log_co2 = np.log(co2)
    # The trace gases' bands are partly saturated, so their absorption grows more slowly than their amounts.
    methane, nitrous_oxide = ch4**0.5, n2o**0.6
    for k in range(air.shape[0]):
        log_pressure, height, mass = log(air[k, PRESSURE]), air[k, HEIGHT], air[k, MASS]
        broadening = sqrt(air[k, PRESSURE] * 1e-5 + 0.02)
        ozone_path = mass * maximum(ozone[max(k - 1, 0)], 0.0)
        for g in range(table.size):
            point = table[g]
            power = point.co2_exponent[0] + point.co2_exponent[1] * height + point.co2_exponent[2] * log_co2
            dry = point.dry[0] + power * log_co2
            vapour = point.vapour[0]
            for knot in range(len(_KNOT_SCALES)):
                passed = clip((log_pressure - _LOG_KNOTS[knot]) * _KNOT_SCALES[knot], 0.0, 1.0)
                dry += point.dry[knot + 1] * passed
                vapour += point.vapour[knot + 1] * passed
            trace = broadening * (point.trace[0] * methane + point.trace[1] * nitrous_oxide)
            trace += point.trace[2] * cfc11 + point.trace[3] * cfc12
            gas[g, k, DRY_DEPTH] = mass * exp(dry)
            gas[g, k, TRACE_DEPTH] = mass * trace + ozone_path * exp(point.ozone[0] + point.ozone[1] * height)
            gas[g, k, VAPOUR_ABSORPTION] = exp(vapour)


@formula
def ice_radius(temperature: Lanes) -> Lanes:
    radius = ICE_RADII[0] + 0.0 * temperature
    for j in range(len(_ICE_SLOPES)):
        span = ICE_TEMPERATURES[j + 1] - ICE_TEMPERATURES[j]
        radius += _ICE_SLOPES[j] * clip(temperature - ICE_TEMPERATURES[j], 0.0, span)
    return radius


@subkernel
def describe_water(
    air: LaneArray,
    temperature: LaneArray,
    humidity: LaneArray,
    liquid: LaneArray,
    ice: LaneArray,
    i: int,
    water: LaneArray,
) -> None:
    """The temperature terms and water paths of cloud-model column i."""
    for k in range(air.shape[0]):
        level = max(k - 1, 0)
        mass, warmth = air[k, MASS], warmth_of(temperature[level, i])
        vapour = clip(humidity[level, i], 0.0, 1.0)
        water[k, WARMTH] = warmth
        water[k, WARMTH_HEIGHT] = warmth * air[k, HEIGHT]
        water[k, VAPOUR] = mass * vapour
        # The self-continuum grows with vapour pressure, and by 2.2% for each kelvin below 296 K.
        kilopascals = vapour * air[k, PRESSURE] * (1e-3 / MOLAR_MASS_RATIO)
        water[k, CONTINUUM] = mass * vapour * kilopascals * exp(2.2 * (0.46 - warmth))
        if k:
            # Ice has a cross-section of nearly 1/radius; the rest is interpolated between the least and greatest size.
            radius = ice_radius(temperature[level, i])
            large = (radius - ICE_RADII[0]) * (1 / (ICE_RADII[-1] - ICE_RADII[0]))
            crystals = mass * clip(ice[level, i], 0.0, 0.1) * ICE_RADII[0] / radius
            water[k, DROPLETS] = mass * clip(liquid[level, i], 0.0, 0.1)
            water[k, SMALL_ICE] = crystals * (1.0 - large)
            water[k, LARGE_ICE] = crystals * large


@formula
def _warming_factor(slopes: np.ndarray, water: LaneArray, k: int) -> Lanes:
    """Nearly exp(2y), and never negative."""
    y = slopes[0] * water[k, WARMTH] + slopes[1] * water[k, WARMTH_HEIGHT]
    root = 1.0 + y * (1.0 + 0.5 * y)
    return root * root


@formula
def cloud_depth(coefficients: np.ndarray, water: LaneArray, k: int) -> Lanes:
    return (
        coefficients[0] * water[k, DROPLETS]
        + coefficients[1] * water[k, SMALL_ICE]
        + coefficients[2] * water[k, LARGE_ICE]
    )


@formula
def absorption_depth(point: np.void, gas: LaneArray, water: LaneArray, g: int, k: int) -> Lanes:
    """The absorption optical depth of layer k at spectral point g."""
    depth = gas[g, k, TRACE_DEPTH] + point["continuum"] * water[k, CONTINUUM]
    depth += cloud_depth(point["cloud_absorption"], water, k)
    depth += gas[g, k, DRY_DEPTH] * _warming_factor(point["dry_warming"], water, k)
    return depth + gas[g, k, VAPOUR_ABSORPTION] * water[k, VAPOUR] * _warming_factor(point["vapour_warming"], water, k)


@formula
def attenuation(depth: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """t = exp(-depth), 1 - t, and (1 - t) / depth - t, for depths up to 1000.

    All three come from the series of exp(depth) to degree 8, so none suffers cancellation in thin layers. They are
    within 6e-4 of the exact values.
    """
    square = depth * depth
    tail = (1 / 720 + depth * (1 / 5040)) + square * (1 / 40320)
    tail = (1 / 2 + depth * (1 / 6)) + square * ((1 / 24 + depth * (1 / 120)) + square * tail)
    growth = depth + square * tail
    transmitted = 1.0 / (1.0 + growth)
    return transmitted, growth * transmitted, depth * tail * transmitted
