"""Turbulent mixing of momentum, with CAM3's diffusivities (Holtslag and Boville 1993).

As in SPCAM3, only the wind is diffused. Heat and moisture are mixed by the cloud model, or by the network in its place.
"""

import math

import numpy as np

from aquaplanet.physics.surface import SurfaceFluxes
from aquaplanet.simd.kernels import formula, kernel
from aquaplanet.thermodynamics import VIRTUAL_FACTOR
from hybridcam.constants import GAS_CONSTANT_DRY, GRAVITY, HEAT_CAPACITY_DRY, LATENT_VAPORISATION, VON_KARMAN

_CRITICAL_RICHARDSON = 0.3
_SURFACE_LAYER = 0.1  # share of the boundary layer's depth
_LOWEST_TOP_PRESSURE = 4e4  # Pa
_MIN_FRICTION_VELOCITY = 0.01  # m/s
_BLOCK = 64  # columns that share scratch space
# The loops over all levels stay in single precision.
_ONE, _HALF, _GRAVITY, _VIRTUAL = (np.float32(x) for x in (1, 0.5, GRAVITY, VIRTUAL_FACTOR))
_HEIGHT_PER_KELVIN = np.float32(GAS_CONSTANT_DRY / GRAVITY)
_MIXING_LENGTH_SQUARED = np.float32(30.0**2)  # m2
_MIN_DIFFUSIVITY = np.float32(0.01)  # m2/s
_MIN_SHEAR_SQUARED = np.float32(1e-14)  # 1/s2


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
    exner = interface_pressure[-1] / pressure
    np.log(exner, out=exner)
    exner *= GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY
    np.exp(exner, out=exner)
    depth = np.empty(u.shape[1], np.float32)
    _mix(u, v, temperature, humidity, exner, pressure, interface_pressure, *fluxes, np.float32(dt), depth)
    return depth


@formula
def _free_diffusivity(shear_squared: float, frequency_squared: float) -> float:
    """K = l^2 S f(Ri), m2/s."""
    richardson = frequency_squared / shear_squared
    unstable = np.sqrt(_ONE - np.float32(18) * np.minimum(richardson, np.float32(0)))
    stable = _ONE / (_ONE + np.float32(10) * richardson * (_ONE + np.float32(8) * richardson))
    factor = unstable if richardson < 0 else stable
    return max(_MIXING_LENGTH_SQUARED * np.sqrt(shear_squared) * factor, _MIN_DIFFUSIVITY)


@formula
def _mixed_depth(
    u: np.ndarray, v: np.ndarray, theta: np.ndarray, z: np.ndarray, pressure: np.ndarray, friction: float, excess: float
) -> float:
    """The height of the critical bulk Richardson number, for a parcel `excess` K warmer than the lowest level."""
    k, below = len(z) - 1, 0.0
    while k > 0 and pressure[k - 1] >= _LOWEST_TOP_PRESSURE:
        k -= 1
        shear = (u[k] - u[-1]) ** 2 + (v[k] - v[-1]) ** 2 + 100 * friction**2
        richardson = GRAVITY * (theta[k] - theta[-1] - excess) * (z[k] - z[-1]) / (theta[-1] * shear)
        if richardson >= _CRITICAL_RICHARDSON:
            return z[k + 1] + (_CRITICAL_RICHARDSON - below) / (richardson - below) * (z[k] - z[k + 1])
        below = richardson
    return z[k]


@formula
def _velocity_scale(friction: float, stability: float) -> float:
    """u*/phi_m at z/L."""
    if stability < 0:
        return friction * (1 - 15 * stability) ** (1 / 3)
    return friction / (1 + 5 * stability if stability <= 1 else 5 + stability)


@formula
def _add_boundary_layer(
    diffusivity: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    theta: np.ndarray,
    z: np.ndarray,
    pressure: np.ndarray,
    friction: float,
    buoyancy_flux: float,
) -> float:
    """Raise one column's diffusivity to K = k w z (1 - z/h)^2, and return h. The buoyancy flux is in K m/s."""
    inverse_obukhov = -GRAVITY * VON_KARMAN * buoyancy_flux / (theta[-1] * friction**3)
    depth = _mixed_depth(u, v, theta, z, pressure, friction, 0.0)
    if buoyancy_flux > 0:
        excess = 8.5 * buoyancy_flux / _velocity_scale(friction, _SURFACE_LAYER * depth * inverse_obukhov)
        depth = _mixed_depth(u, v, theta, z, pressure, friction, excess)
    depth = max(depth, 700 * friction, 2 * z[-1] + 50)

    outer_velocity = _velocity_scale(friction, _SURFACE_LAYER * depth * inverse_obukhov)
    for k in range(len(z) - 1, 0, -1):
        height = 0.5 * (z[k] + z[k - 1])
        if height >= depth or pressure[k - 1] < _LOWEST_TOP_PRESSURE:
            break
        is_outer = buoyancy_flux > 0 and height >= _SURFACE_LAYER * depth
        velocity = outer_velocity if is_outer else _velocity_scale(friction, height * inverse_obukhov)
        diffusivity[k] = max(diffusivity[k], VON_KARMAN * velocity * height * (1 - height / depth) ** 2)
    return depth


@formula
def _diffuse(u: np.ndarray, v: np.ndarray, coupling: np.ndarray, thickness: np.ndarray, carried: np.ndarray) -> None:
    """Solve dp_k (x'_k - x_k) = c_k (x'_(k-1) - x'_k) + c_(k+1) (x'_(k+1) - x'_k), with c zero at both ends."""
    levels = len(u)
    for k in range(levels):
        above = max(k - 1, 0)
        for i in range(_BLOCK):
            scale = _ONE / (thickness[k, i] + coupling[k + 1, i] + coupling[k, i] * (_ONE - carried[k, i]))
            carried[k + 1, i] = coupling[k + 1, i] * scale
            u[k, i] = (thickness[k, i] * u[k, i] + coupling[k, i] * u[above, i]) * scale
            v[k, i] = (thickness[k, i] * v[k, i] + coupling[k, i] * v[above, i]) * scale
    for k in range(levels - 2, -1, -1):
        for i in range(_BLOCK):
            u[k, i] += carried[k + 1, i] * u[k + 1, i]
            v[k, i] += carried[k + 1, i] * v[k + 1, i]


@kernel
def _mix(
    all_u: np.ndarray,
    all_v: np.ndarray,
    temperature: np.ndarray,
    humidity: np.ndarray,
    exner: np.ndarray,
    pressure: np.ndarray,
    interface_pressure: np.ndarray,
    sensible: np.ndarray,
    latent: np.ndarray,
    stress_x: np.ndarray,
    stress_y: np.ndarray,
    dt: float,
    depth: np.ndarray,
) -> None:
    """Index k of diffusivity and coupling is the interface above level k; theta is virtual potential temperature."""
    levels, columns = all_u.shape
    u, v, theta, z, thickness = np.ones((5, levels, _BLOCK), np.float32)
    diffusivity, coupling, carried = np.zeros((3, levels + 1, _BLOCK), np.float32)
    for first in range(0, columns, _BLOCK):
        last = min(first + _BLOCK, columns)
        count = last - first
        z_below = np.zeros(_BLOCK, np.float32)
        for k in range(levels - 1, -1, -1):
            t, q, p = temperature[k, first:last], humidity[k, first:last], pressure[k, first:last]
            top, bottom = interface_pressure[k, first:last], interface_pressure[k + 1, first:last]
            row_u, row_v, row_exner = all_u[k, first:last], all_v[k, first:last], exner[k, first:last]
            for i in range(count):
                u[k, i], v[k, i], thickness[k, i] = row_u[i], row_v[i], bottom[i] - top[i]
            for i in range(count):
                virtual = t[i] * (_ONE + _VIRTUAL * q[i])
                rise = _HEIGHT_PER_KELVIN * virtual * thickness[k, i] / p[i]
                theta[k, i], z[k, i] = virtual * row_exner[i], z_below[i] + _HALF * rise
                z_below[i] += rise

        for k in range(1, levels):
            for i in range(_BLOCK):
                per_metre = _ONE / (z[k - 1, i] - z[k, i])
                du, dv = (u[k - 1, i] - u[k, i]) * per_metre, (v[k - 1, i] - v[k, i]) * per_metre
                warming = (theta[k - 1, i] - theta[k, i]) / (_HALF * (theta[k - 1, i] + theta[k, i]))
                shear_squared = max(du * du + dv * dv, _MIN_SHEAR_SQUARED)
                diffusivity[k, i] = _free_diffusivity(shear_squared, _GRAVITY * warming * per_metre)

        for i in range(count):
            j = first + i
            volume = GAS_CONSTANT_DRY * temperature[-1, j] / pressure[-1, j]
            friction = max(math.sqrt(math.hypot(stress_x[j], stress_y[j]) * volume), _MIN_FRICTION_VELOCITY)
            evaporation = VIRTUAL_FACTOR * temperature[-1, j] * exner[-1, j] * latent[j] / LATENT_VAPORISATION
            buoyancy_flux = volume * (sensible[j] / HEAT_CAPACITY_DRY + evaporation)
            depth[j] = _add_boundary_layer(
                diffusivity[:, i], u[:, i], v[:, i], theta[:, i], z[:, i], pressure[:, j], friction, buoyancy_flux
            )
            u[-1, i] += dt * GRAVITY * stress_x[j] / thickness[-1, i]
            v[-1, i] += dt * GRAVITY * stress_y[j] / thickness[-1, i]

        for k in range(1, levels):
            t_above, t = temperature[k - 1, first:last], temperature[k, first:last]
            p_above, p, top = pressure[k - 1, first:last], pressure[k, first:last], interface_pressure[k, first:last]
            for i in range(count):
                weight = top[i] / (_HEIGHT_PER_KELVIN * _HALF * (t_above[i] + t[i]))  # g rho
                coupling[k, i] = dt * diffusivity[k, i] * weight * weight / (p[i] - p_above[i])

        _diffuse(u, v, coupling, thickness, carried)
        for k in range(levels):
            row_u, row_v = all_u[k, first:last], all_v[k, first:last]
            for i in range(count):
                row_u[i], row_v[i] = u[k, i], v[k, i]
