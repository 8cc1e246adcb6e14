"""Longwave transfer without scattering over a black sea, with a source linear in optical depth, as in RRTMG.

A layer of slant depth d and transmission t = exp(-d) emits through either face (Clough et al. 1992)

    (1 - t) B + [(1 - t) - 2 ((1 - t) / d - t)] (B_face - B),

where B is the black-body flux at the layer's temperature and B_face that at the face's.
"""

import numpy as np

from aquaplanet.radiation.optics import UPPER_SHARE, VAPOUR, WARMTH, absorption_depth, attenuation, warmth_of
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, minimum
from hybridcam.constants import STEFAN_BOLTZMANN

DIFFUSIVITY = 1.66

# Rows of the work array. Face k is the top of layer k, and the last face is the sea.
WORK_FIELDS = 6
_LAYER_EMISSION, _FACE_EMISSION, _FACE_WARMTH, _TRANSMITTED, _UPWARD_SOURCE, _DOWNWARD = range(WORK_FIELDS)


@formula
def emission_share(planck: np.ndarray, warmth: Lanes) -> Lanes:
    """A spectral point's share of black-body emission. The fit makes the shares add up to one."""
    root = planck[0] + warmth * (planck[1] + warmth * planck[2])
    return root * root


@formula
def _black_body(temperature: Lanes) -> Lanes:
    square = temperature * temperature
    return STEFAN_BOLTZMANN * square * square


@subkernel
def add_longwave(
    table: np.ndarray,
    gas: LaneArray,
    air: LaneArray,
    water: LaneArray,
    temperature: LaneArray,
    i: int,
    surface_temperature: Lanes,
    work: LaneArray,
    net: LaneArray,
) -> None:
    """Add each spectral point's net downward flux in cloud-model column i to net[point % len(net), interface]."""
    layers = air.shape[0]
    vapour_path = 0.0
    for k in range(layers):
        middle, above = temperature[max(k - 1, 0), i], temperature[max(k - 2, 0), i]
        face = middle + air[k, UPPER_SHARE] * (above - middle)
        work[k, _LAYER_EMISSION] = _black_body(middle)
        work[k, _FACE_EMISSION], work[k, _FACE_WARMTH] = _black_body(face), warmth_of(face)
        vapour_path += water[k, VAPOUR]
    work[layers, _FACE_EMISSION] = _black_body(surface_temperature)
    work[layers, _FACE_WARMTH] = warmth_of(surface_temperature)
    moistness = vapour_path / (vapour_path + 40.0) - 0.35

    for g in range(table.size):
        point, row = table[g], g % net.shape[0]
        slant = DIFFUSIVITY * (1.0 + point.diffusivity * moistness)
        for k in range(layers):
            work[k, _TRANSMITTED] = minimum(slant * absorption_depth(point, gas, water, g, k), 1000.0)

        downward = 0.0
        top = work[0, _FACE_EMISSION] * emission_share(point.planck, work[0, _FACE_WARMTH])
        for k in range(layers):
            transmitted, absorbed, lag = attenuation(work[k, _TRANSMITTED])
            middle = work[k, _LAYER_EMISSION] * emission_share(point.planck, water[k, WARMTH])
            bottom = work[k + 1, _FACE_EMISSION] * emission_share(point.planck, work[k + 1, _FACE_WARMTH])
            from_middle, face_weight = 2.0 * lag * middle, absorbed - 2.0 * lag
            downward = downward * transmitted + (from_middle + face_weight * bottom)
            work[k, _TRANSMITTED], work[k, _DOWNWARD] = transmitted, downward
            work[k, _UPWARD_SOURCE] = from_middle + face_weight * top
            top = bottom

        upward = top
        for k in range(layers - 1, -1, -1):
            net[row, k] += work[k, _DOWNWARD] - upward
            upward = upward * work[k, _TRANSMITTED] + work[k, _UPWARD_SOURCE]
