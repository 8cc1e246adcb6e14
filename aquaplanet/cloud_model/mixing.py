"""Buoyancy, and Smagorinsky mixing with Deardorff's (1980) stable mixing length and a Prandtl number of one.

K = l^2 sqrt(Ck^3 / Ce (S^2 - N^2)), with Ce = Ce0 (0.19 + 0.51 l / dz) / 0.7. In stable air l = 0.76 sqrt(e) / N and
K = Ck l sqrt(e); solving these together gives l / dz as a linear function of (S^2 - N^2) / N^2.
"""

from aquaplanet.cloud_model.column import Column
from aquaplanet.cloud_model.microphysics import cloud_latent_heat, precipitation_latent_heat, saturation_humidity
from aquaplanet.cloud_model.state import (
    CLOUD,
    DESCENT,
    ENERGY,
    HOST_HUMIDITY,
    HOST_TEMPERATURE,
    LEVELS,
    PRECIPITATION,
    WARMTH,
    WATER,
    WIND,
)
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, any_lane, clip, maximum, minimum, sqrt, where
from aquaplanet.thermodynamics import VIRTUAL_FACTOR
from hybridcam.constants import GRAVITY

SMAGORINSKY = 0.15
_CK = 0.1
_CE = _CK**3 / SMAGORINSKY**4 / 0.7
_LENGTH_SLOPE = (0.76 / _CK) ** 2 * _CK**3 / _CE / 0.51
_SURFACE_DISSIPATION = 3 / 0.7  # times Ce, in the lowest layer
_DIFFUSION_NUMBER = 0.06  # the largest K dt / dz^2 that the momentum scheme can take


@formula
def horizontal_enhancement(thickness: Lanes, dx: float) -> Lanes:
    """Horizontal over vertical diffusivity: the squared aspect ratio of a cell, at most 16."""
    return minimum(dx * dx / (thickness * thickness), 16.0)


@subkernel
def buoyancy_and_mixing(
    state: LaneArray,
    host: LaneArray,
    column: Column,
    saturation: LaneArray,
    dx: float,
    dt: Lanes,
    mean_wind: LaneArray,
    buoyancy: LaneArray,
    diffusivity: LaneArray,
    rows: LaneArray,
) -> None:
    """Set the buoyancy (m/s2) and diffusivity (m2/s) at cell centres. The host mixes by the mean wind's own shear."""
    u, descent = state[WIND], state[DESCENT]
    nx = len(column.cells)
    shear_top, shear_bottom = rows[0], rows[1]  # squared, at corners
    for i in range(nx):
        shear_top[i] = 0.0
    for k in range(LEVELS):
        inverse_spacing, volume = column.face_inverse_spacing[k + 1], column.face_volume[k + 1]
        mean_difference, tilt = mean_wind[k + 1] - mean_wind[k], volume * sqrt(inverse_spacing * (1 / dx))
        for i in range(nx):
            shear = (u[k + 1, i] - u[k, i] - mean_difference) * inverse_spacing
            shear += (descent[k + 1, i] - descent[k + 1, i - 1]) * tilt
            shear_bottom[i] = shear * shear

        above, below = max(k - 1, 0), min(k + 1, LEVELS - 1)
        thickness, temperature = column.thickness[k], host[HOST_TEMPERATURE, k]
        humidity = host[HOST_HUMIDITY, k]
        expansion = GRAVITY * (1 + VIRTUAL_FACTOR * humidity) / temperature
        # N^2 is the vertical difference of virtual temperature, written in the conserved scalars.
        span = 0.5 * (column.thickness[above] + column.thickness[below]) + (below - above - 1) * thickness
        scale = GRAVITY / (temperature * span)
        energy_step = column.face_energy_step[k] + column.face_energy_step[k + 1]
        latent, falling_latent = cloud_latent_heat(temperature), precipitation_latent_heat(temperature)
        saturated, slope = saturation_humidity(saturation, k, temperature, 0.0)
        clear = 1 + VIRTUAL_FACTOR * humidity
        cloudy = (1 + VIRTUAL_FACTOR * saturated + (1 + VIRTUAL_FACTOR) * temperature * slope) / (1 + latent * slope)
        clear_water = VIRTUAL_FACTOR * temperature
        # SPCAM3's form. A parcel argument gives -T for the last term, and so more mixing and thinner low cloud.
        cloudy_water = cloudy * latent - (1 + latent * slope) * temperature
        # Continuity makes dw/dz about -du/dx. Horizontal gradients count sqrt(dx / dz) times, as cells are flat.
        stretching = 2 * (1 / (dx * thickness) + 1 / (dx * dx))
        corner_weight = 0.25 if below - above == 2 else 0.5
        length_scale = thickness * thickness * sqrt(_CK**3 / _CE / (_SURFACE_DISSIPATION if k == below else 1.0))
        largest = _DIFFUSION_NUMBER * thickness * thickness / dt

        for i in range(nx):
            east = i + 1 - nx
            cloud = state[CLOUD, k, i]
            loading = VIRTUAL_FACTOR * (state[WATER, k, i] - humidity - cloud) - cloud - state[PRECIPITATION, k, i]
            buoyancy[k, i] = expansion * state[WARMTH, k, i] + GRAVITY * loading

            falling = state[PRECIPITATION, above, i] - state[PRECIPITATION, below, i]
            energy = state[ENERGY, above, i] - state[ENERGY, below, i] - energy_step + falling_latent * falling
            water = state[WATER, above, i] - state[WATER, below, i]
            stability = scale * (
                where(cloud > 0, cloudy, clear) * energy
                + where(cloud > 0, cloudy_water, clear_water) * water
                - temperature * falling
            )
            convergence = u[k, east] - u[k, i]
            corners = (shear_top[i] + shear_top[east]) + (shear_bottom[i] + shear_bottom[east])
            production = maximum(stretching * convergence * convergence + corner_weight * corners - stability, 0.0)
            if any_lane(production > 0):
                length = clip(_LENGTH_SLOPE * production / maximum(stability, 1e-12) - 0.19 / 0.51, 0.1, 1.0)
                mixing = length_scale * length * length * sqrt(production / (0.19 + 0.51 * length))
                diffusivity[k, i] = minimum(mixing, largest)
            else:
                diffusivity[k, i] = 0.0
        shear_top, shear_bottom = shear_bottom, shear_top
