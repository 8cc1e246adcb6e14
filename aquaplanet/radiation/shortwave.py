"""Shortwave transfer by the delta-scaled two-stream equations, with layers joined by the adding method.

The closure is RRTMG's (the practical improved flux method of Zdunkowski et al. 1980). In a layer with absorption depth
a, scattering depth s and asymmetry g, and with x running from 0 at its top to 1 at its base, the diffuse fluxes obey

    d(up)/dx   = (2a + b) up - b down - (s / 2mu - 3sg / 4) beam,       b = 3s (1 - g) / 4,
    d(down)/dx = b up - (2a + b) down + (s / 2mu + 3sg / 4) beam,       beam = exp(-x (a + s) / mu).
"""

import numpy as np

from aquaplanet.radiation.optics import MASS, absorption_depth, attenuation, cloud_depth
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, clip, exp, log, maximum, minimum, sqrt, where

DIFFUSE_ALBEDO = 0.06
LOWEST_SUN = 1e-3  # cosine of the zenith angle

# Rows of the work array.
WORK_FIELDS = 11
(
    _ABSORPTION,
    _SCATTERING,
    _FORWARD,
    _REFLECTED,
    _TRANSMITTED,
    _BEAM_REFLECTED,
    _BEAM_SCATTERED,
    _BEAM_LEFT,
    _BOUNCES,
    _ALBEDO,
    _BEAM_ALBEDO,
) = range(WORK_FIELDS)


@formula
def direct_albedo(cos_zenith: Lanes) -> Lanes:
    """CAM3's albedo of the sea for the direct beam (Briegleb et al. 1986)."""
    ripple = 0.15 * (cos_zenith - 0.1) * (cos_zenith - 0.5) * (cos_zenith - 1.0)
    return 0.026 / (exp(1.7 * log(cos_zenith)) + 0.065) + ripple


@formula
def diffuse_response(absorption: Lanes, backward: Lanes) -> tuple[Lanes, Lanes]:
    """A layer's reflection and transmission of diffuse light, given a and b above."""
    rate = sqrt(4.0 * absorption * (absorption + backward) + 1e-16)
    decay, decayed, _ = attenuation(minimum(rate, 100.0))
    spread = decayed * (1.0 + decay)
    scale = 1.0 / (rate * (1.0 + decay * decay) + (2.0 * absorption + backward) * spread)
    return backward * spread * scale, 2.0 * rate * decay * scale


@formula
def beam_response(
    absorption: Lanes, scattering: Lanes, forward: Lanes, secant: Lanes, reflected: Lanes, transmitted: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The shares of the beam that leave a layer as diffuse light upward and downward, and unscattered.

    `forward` is 3sg / 4. The particular solution is (up, down) times the beam; the layer's diffuse response then
    removes what that solution lets in through the faces.
    """
    backward = 0.75 * scattering - forward
    loss = 2.0 * absorption + backward
    rate_squared = 4.0 * absorption * (absorption + backward)
    slant = (absorption + scattering) * secant + 1e-8
    # The solution has a removable pole where the beam and the diffuse light decay alike: step off it.
    slant = where(abs(rate_squared - slant * slant) < 4e-4 * slant * slant, 1.0005 * slant, slant)
    left, _, _ = attenuation(minimum(slant, 100.0))
    source_up, source_down = 0.5 * secant * scattering - forward, 0.5 * secant * scattering + forward
    scale = 1.0 / (rate_squared - slant * slant)
    up = ((loss - slant) * source_up + backward * source_down) * scale
    down = ((loss + slant) * source_down + backward * source_up) * scale
    return up - reflected * down - transmitted * up * left, down * (left - transmitted) - reflected * up * left, left


@subkernel
def add_shortwave(
    table: np.ndarray,
    gas: LaneArray,
    air: LaneArray,
    water: LaneArray,
    insolation: Lanes,
    cos_zenith: Lanes,
    work: LaneArray,
    net: LaneArray,
) -> None:
    """Add each spectral point's net downward flux to net[point % len(net), interface]."""
    layers = air.shape[0]
    cos_zenith = clip(cos_zenith, LOWEST_SUN, 1.0)
    secant, sea_albedo = 1.0 / cos_zenith, direct_albedo(cos_zenith)
    for g in range(table.size):
        point, row = table[g], g % net.shape[0]
        droplets = np.float32(0.75) * point.cloud_scattering[0] * point.cloud_asymmetry[0]
        small_ice = np.float32(0.75) * point.cloud_scattering[1] * point.cloud_asymmetry[1]
        large_ice = np.float32(0.75) * point.cloud_scattering[2] * point.cloud_asymmetry[2]

        # 1. Each layer on its own. Short loops let the processor overlap one layer's work with the next.
        for k in range(layers):
            work[k, _ABSORPTION] = absorption_depth(point, gas, water, g, k)
            work[k, _SCATTERING] = point.rayleigh * air[k, MASS] + cloud_depth(point.cloud_scattering, water, k)
            work[k, _FORWARD] = cloud_depth((droplets, small_ice, large_ice), water, k)
        for k in range(layers):
            backward = 0.75 * work[k, _SCATTERING] - work[k, _FORWARD]
            work[k, _REFLECTED], work[k, _TRANSMITTED] = diffuse_response(work[k, _ABSORPTION], backward)
        for k in range(layers):
            work[k, _BEAM_REFLECTED], work[k, _BEAM_SCATTERED], work[k, _BEAM_LEFT] = beam_response(
                work[k, _ABSORPTION],
                work[k, _SCATTERING],
                work[k, _FORWARD],
                secant,
                work[k, _REFLECTED],
                work[k, _TRANSMITTED],
            )

        # 2. Upward: the albedo of all that lies below each layer, for diffuse light and for the beam.
        albedo, beam_albedo = DIFFUSE_ALBEDO, sea_albedo
        for k in range(layers - 1, -1, -1):
            bounces = 1.0 / (1.0 - work[k, _REFLECTED] * albedo)
            work[k, _BOUNCES], work[k, _ALBEDO], work[k, _BEAM_ALBEDO] = bounces, albedo, beam_albedo
            returning = work[k, _BEAM_LEFT] * beam_albedo + work[k, _BEAM_SCATTERED] * albedo
            beam_albedo = work[k, _BEAM_REFLECTED] + work[k, _TRANSMITTED] * returning * bounces
            albedo = work[k, _REFLECTED] + work[k, _TRANSMITTED] * work[k, _TRANSMITTED] * albedo * bounces

        # 3. Downward: the beam, kept clear of slow subnormal numbers, and the diffuse light under each layer.
        beam, diffuse = 1.0, 0.0
        sunlight = point.sunlight * insolation
        for k in range(layers):
            made = work[k, _BEAM_SCATTERED] + work[k, _REFLECTED] * work[k, _BEAM_LEFT] * work[k, _BEAM_ALBEDO]
            diffuse = (work[k, _TRANSMITTED] * diffuse + beam * made) * work[k, _BOUNCES]
            beam = maximum(beam * work[k, _BEAM_LEFT], 1e-12)
            net[row, k] += sunlight * (beam * (1.0 - work[k, _BEAM_ALBEDO]) + diffuse * (1.0 - work[k, _ALBEDO]))
