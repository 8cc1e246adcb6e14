"""Turbulent mixing of momentum, with CAM3's diffusivities (Holtslag and Boville 1993).

As in SPCAM3, only the wind is diffused. Heat and moisture are mixed by the cloud model, or by the network in its place.
"""

import numpy as np

from aquaplanet.physics.surface import SurfaceFluxes
from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    any_lane,
    as_lanes,
    broadcast,
    exp2,
    lane_zeros,
    log2,
    maximum,
    minimum,
    sqrt,
    where,
)
from aquaplanet.thermodynamics import VIRTUAL_FACTOR
from hybridcam.constants import GAS_CONSTANT_DRY, GRAVITY, HEAT_CAPACITY_DRY, LATENT_VAPORISATION, VON_KARMAN

_CRITICAL_RICHARDSON = 0.3
_SURFACE_LAYER = 0.1  # share of the boundary layer's depth
_LOWEST_TOP_PRESSURE = 4e4  # Pa
_MIN_FRICTION_VELOCITY = 0.01  # m/s
_HEIGHT_PER_KELVIN = GAS_CONSTANT_DRY / GRAVITY
_MIXING_LENGTH = 30.0  # m
_MIN_DIFFUSIVITY = 0.01  # m2/s
_MIN_SHEAR_SQUARED = 1e-14  # 1/s2
_BLOCKS = 16  # of 16 columns, that share scratch space


def mix_momentum(
    u: np.ndarray,
    v: np.ndarray,
    temperature: np.ndarray,
    humidity: np.ndarray,
    pressure: np.ndarray,
    interface_pressure: np.ndarray,
    fluxes: SurfaceFluxes,
    dt: float,
) -> np.ndarray:
    """Apply surface stress and diffusion to u and v, (level, column), in place. Returns the boundary layer's height."""
    columns = u.shape[1]
    given = [u, v, temperature, humidity, pressure, interface_pressure, *fluxes, np.empty(columns, np.float32)]
    if spare := -columns % WIDTH:
        given = [each.take(np.arange(columns + spare), axis=-1, mode="clip") for each in given]
    _mix(*(each.reshape(*each.shape[:-1], -1, WIDTH) for each in given), float(dt))
    if spare:
        u[:], v[:] = given[0][:, :columns], given[1][:, :columns]
    return given[-1][:columns]


@formula
def _exner(pressure: Lanes, surface_pressure: Lanes) -> Lanes:
    """Potential temperature over temperature."""
    return exp2(GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY * log2(surface_pressure / pressure))


@formula
def _free_diffusivity(shear_squared: Lanes, frequency_squared: Lanes) -> Lanes:
    """K = l^2 S f(Ri), m2/s."""
    richardson = frequency_squared / shear_squared
    stable = 1 / (1 + 10 * richardson * (1 + 8 * richardson))
    factor_squared = where(richardson < 0, 1 - 18 * richardson, stable * stable)
    return maximum(_MIXING_LENGTH**2 * sqrt(shear_squared * factor_squared), _MIN_DIFFUSIVITY)


@formula
def _mixed_depth(
    u: LaneArray, v: LaneArray, theta: LaneArray, z: LaneArray, pressure: LaneArray, friction: Lanes, excess: Lanes
) -> Lanes:
    """The height of the critical bulk Richardson number, for a parcel `excess` K warmer than the lowest level."""
    depth, below, rising = z[-1], broadcast(0.0), z[-1] > 0
    for k in range(len(z) - 2, -1, -1):
        rising = rising & (pressure[k] >= _LOWEST_TOP_PRESSURE)
        if not any_lane(rising):
            break
        du, dv = u[k] - u[-1], v[k] - v[-1]
        shear = du * du + dv * dv + 100 * friction * friction
        richardson = GRAVITY * (theta[k] - theta[-1] - excess) * (z[k] - z[-1]) / (theta[-1] * shear)
        stops = richardson >= _CRITICAL_RICHARDSON
        crossing = z[k + 1] + (_CRITICAL_RICHARDSON - below) / (richardson - below) * (z[k] - z[k + 1])
        depth, below, rising = where(rising, where(stops, crossing, z[k]), depth), richardson, rising & ~stops
    return depth


@formula
def _velocity_scale(friction: Lanes, stability: Lanes) -> Lanes:
    """u*/phi_m at z/L."""
    unstable = exp2(log2(1 - 15 * minimum(stability, 0.0)) * (1 / 3))
    return friction * where(stability < 0, unstable, 1 / where(stability <= 1, 1 + 5 * stability, 5 + stability))


@formula
def _add_boundary_layer(
    diffusivity: LaneArray,
    u: LaneArray,
    v: LaneArray,
    theta: LaneArray,
    z: LaneArray,
    pressure: LaneArray,
    friction: Lanes,
    buoyancy_flux: Lanes,
) -> Lanes:
    """Raise the diffusivity to K = k w z (1 - z/h)^2, and return h. The buoyancy flux is in K m/s."""
    inverse_obukhov = -GRAVITY * VON_KARMAN * buoyancy_flux / (theta[-1] * friction * friction * friction)
    depth = _mixed_depth(u, v, theta, z, pressure, friction, broadcast(0.0))
    excess = 8.5 * maximum(buoyancy_flux, 0.0) / _velocity_scale(friction, _SURFACE_LAYER * depth * inverse_obukhov)
    depth = _mixed_depth(u, v, theta, z, pressure, friction, excess)
    depth = maximum(maximum(depth, 700 * friction), 2 * z[-1] + 50)

    for k in range(len(z) - 1, 0, -1):
        height = 0.5 * (z[k] + z[k - 1])
        inside = (height < depth) & (pressure[k - 1] >= _LOWEST_TOP_PRESSURE)
        if not any_lane(inside):
            break
        # Above the surface layer, unstable air keeps the velocity scale of that layer's top.
        scale_height = where(buoyancy_flux > 0, minimum(height, _SURFACE_LAYER * depth), height)
        above = 1 - height / depth
        mixing = VON_KARMAN * _velocity_scale(friction, scale_height * inverse_obukhov) * height * above * above
        diffusivity[k] = where(inside, maximum(diffusivity[k], mixing), diffusivity[k])
    return depth


@formula
def _diffuse(
    u: LaneArray, v: LaneArray, coupling: LaneArray, thickness: LaneArray, carried: LaneArray, first: int, count: int
) -> None:
    """Solve dp_k (x'_k - x_k) = c_k (x'_(k-1) - x'_k) + c_(k+1) (x'_(k+1) - x'_k), with c zero at both ends."""
    levels = len(u)
    for k in range(levels):
        above = max(k - 1, 0)
        for i in range(count):
            j, mass, upper, lower = first + i, thickness[k, i], coupling[k, i], coupling[k + 1, i]
            scale = 1 / (mass + lower + upper * (1 - carried[k, i]))
            carried[k + 1, i] = lower * scale
            u[k, j] = (mass * u[k, j] + upper * u[above, j]) * scale
            v[k, j] = (mass * v[k, j] + upper * v[above, j]) * scale
    for k in range(levels - 2, -1, -1):
        for i in range(count):
            u[k, first + i] += carried[k + 1, i] * u[k + 1, first + i]
            v[k, first + i] += carried[k + 1, i] * v[k + 1, first + i]


@kernel
def _mix(
    u_array: np.ndarray,
    v_array: np.ndarray,
    temperature_array: np.ndarray,
    humidity_array: np.ndarray,
    pressure_array: np.ndarray,
    interface_array: np.ndarray,
    sensible_array: np.ndarray,
    latent_array: np.ndarray,
    stress_x_array: np.ndarray,
    stress_y_array: np.ndarray,
    depth_array: np.ndarray,
    dt: float,
) -> None:
    """Index k of diffusivity and coupling is the interface above level k; theta is virtual potential temperature."""
    u, v, temperature = as_lanes(u_array), as_lanes(v_array), as_lanes(temperature_array)
    humidity, pressure, interface = as_lanes(humidity_array), as_lanes(pressure_array), as_lanes(interface_array)
    sensible, latent, depth = as_lanes(sensible_array), as_lanes(latent_array), as_lanes(depth_array)
    stress_x, stress_y = as_lanes(stress_x_array), as_lanes(stress_y_array)
    levels, blocks = u.shape
    theta, z, thickness = as_lanes(lane_zeros((3, levels, _BLOCKS)))
    z_top, diffusivity, coupling, carried = as_lanes(lane_zeros((4, levels + 1, _BLOCKS)))
    for first in range(0, blocks, _BLOCKS):
        count = min(_BLOCKS, blocks - first)
        for k in range(levels - 1, -1, -1):
            for i in range(count):
                j = first + i
                thickness[k, i] = interface[k + 1, j] - interface[k, j]
                virtual = temperature[k, j] * (1 + VIRTUAL_FACTOR * humidity[k, j])
                rise = _HEIGHT_PER_KELVIN * virtual * thickness[k, i] / pressure[k, j]
                theta[k, i] = virtual * _exner(pressure[k, j], interface[levels, j])
                z[k, i], z_top[k, i] = z_top[k + 1, i] + 0.5 * rise, z_top[k + 1, i] + rise

        for k in range(1, levels):
            for i in range(count):
                j, per_metre = first + i, 1 / (z[k - 1, i] - z[k, i])
                du, dv = (u[k - 1, j] - u[k, j]) * per_metre, (v[k - 1, j] - v[k, j]) * per_metre
                warming = (theta[k - 1, i] - theta[k, i]) / (0.5 * (theta[k - 1, i] + theta[k, i]))
                shear_squared = maximum(du * du + dv * dv, _MIN_SHEAR_SQUARED)
                diffusivity[k, i] = _free_diffusivity(shear_squared, GRAVITY * warming * per_metre)

        for i in range(count):
            j = first + i
            volume = GAS_CONSTANT_DRY * temperature[-1, j] / pressure[-1, j]
            stress = sqrt(stress_x[j] * stress_x[j] + stress_y[j] * stress_y[j])
            friction = maximum(sqrt(stress * volume), _MIN_FRICTION_VELOCITY)
            dry_theta = temperature[-1, j] * _exner(pressure[-1, j], interface[levels, j])
            evaporation = VIRTUAL_FACTOR * dry_theta * latent[j] / LATENT_VAPORISATION
            buoyancy_flux = volume * (sensible[j] / HEAT_CAPACITY_DRY + evaporation)
            depth[j] = _add_boundary_layer(
                diffusivity[:, i], u[:, j], v[:, j], theta[:, i], z[:, i], pressure[:, j], friction, buoyancy_flux
            )
            u[-1, j] += dt * GRAVITY * stress_x[j] / thickness[-1, i]
            v[-1, j] += dt * GRAVITY * stress_y[j] / thickness[-1, i]

        for k in range(1, levels):
            for i in range(count):
                j = first + i
                weight = interface[k, j] / (
                    _HEIGHT_PER_KELVIN * 0.5 * (temperature[k - 1, j] + temperature[k, j])
                )  # g rho
                coupling[k, i] = dt * diffusivity[k, i] * weight * weight / (pressure[k, j] - pressure[k - 1, j])
        _diffuse(u, v, coupling, thickness, carried, first, count)
