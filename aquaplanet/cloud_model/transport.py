"""Advection and diffusion of the three scalars, in flux form.

Each direction is a sweep of van Leer's (1977) scheme with the monotonised-central limiter. The first sweep also
compresses the air, as in Easter (1993), so the pair is conservative and monotone and keeps a uniform field uniform.
"""

from aquaplanet.cloud_model.column import Column
from aquaplanet.cloud_model.mixing import horizontal_enhancement
from aquaplanet.cloud_model.state import DESCENT, ENERGY, LEVELS, SCALARS, WIND
from aquaplanet.kernels import formula, subkernel
from aquaplanet.lanes import LaneArray, Lanes, clip, maximum, minimum


@formula
def _half_slope(behind: Lanes, ahead: Lanes) -> Lanes:
    """The change from a cell's centre to its far face, from the differences on either side."""
    return clip(0.25 * (behind + ahead), minimum(maximum(behind, ahead), 0.0), maximum(minimum(behind, ahead), 0.0))


@formula
def _flux_weights(
    carried: Lanes, mixed: Lanes, inverse_mass_behind: Lanes, inverse_mass_ahead: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """A face's flux as weights of the values behind and ahead of it and of their half-slopes."""
    forward, backward = maximum(carried, 0.0), minimum(carried, 0.0)
    return (
        forward + mixed,
        backward - mixed,
        forward * (1 - forward * inverse_mass_behind),
        backward * (-1 - backward * inverse_mass_ahead),
    )


@subkernel
def _sweep_sideways(
    state: LaneArray, column: Column, dx: float, dt: Lanes, diffusivity: LaneArray, rows: LaneArray
) -> None:
    u = state[WIND]
    nx = u.shape[1]
    courant = dt * (1 / dx)
    for k in range(LEVELS):
        conductance = horizontal_enhancement(column.thickness[k], dx) * courant * (0.5 / dx)
        for i in range(nx):  # east faces
            east = i + 1 - nx
            mixed = conductance * (diffusivity[k, i] + diffusivity[k, east])
            rows[0, i], rows[1, i], rows[2, i], rows[3, i] = _flux_weights(courant * u[k, east], mixed, 1.0, 1.0)
            rows[4, i] = 1 / (1 + courant * (u[k, i] - u[k, east]))
        for scalar in range(SCALARS):
            values = state[scalar, k]
            first, second, last = values[0], values[1], values[nx - 1]
            here, ahead = first, second
            slope = _half_slope(here - last, ahead - here)
            last_slope = _half_slope(last - values[nx - 2], here - last)
            inflow = rows[0, nx - 1] * last + rows[1, nx - 1] * here
            inflow += rows[2, nx - 1] * last_slope + rows[3, nx - 1] * slope
            for i in range(nx):
                beyond = values[i + 2] if i + 2 < nx else (first if i + 2 == nx else second)
                slope_ahead = _half_slope(ahead - here, beyond - ahead)
                outflow = rows[0, i] * here + rows[1, i] * ahead
                outflow += rows[2, i] * slope + rows[3, i] * slope_ahead
                values[i] = (here + (inflow - outflow)) * rows[4, i]
                here, ahead, slope, inflow = ahead, beyond, slope_ahead, outflow


@subkernel
def _sweep_downwards(
    state: LaneArray, column: Column, dx: float, dt: Lanes, diffusivity: LaneArray, rows: LaneArray
) -> None:
    u, descent = state[WIND], state[DESCENT]
    nx = u.shape[1]
    courant = dt * (1 / dx)
    slopes, inflows = rows[:SCALARS], rows[SCALARS:]
    for scalar in range(SCALARS):
        for i in range(nx):
            slopes[scalar, i] = inflows[scalar, i] = 0.0
    for k in range(LEVELS):
        # Repeating the lowest layer makes its slope zero; nothing crosses the surface.
        below, beyond = min(k + 1, LEVELS - 1), min(k + 2, LEVELS - 1)
        inverse_mass, inverse_mass_below = 1 / column.mass[k], 1 / column.mass[below]
        conductance = 0.5 * dt * column.face_density[k + 1] * column.face_inverse_spacing[k + 1]
        energy_step, next_energy_step = column.face_energy_step[k + 1], column.face_energy_step[below + 1]
        for i in range(nx):
            carried = dt * descent[k + 1, i]
            mixed = conductance * (diffusivity[k, i] + diffusivity[below, i])
            weights = _flux_weights(carried, mixed, inverse_mass, inverse_mass_below)
            compression = 1 + courant * (u[k, i] - u[k, i + 1 - nx])
            for scalar in range(SCALARS):
                here, ahead = state[scalar, k, i], state[scalar, below, i]
                difference = state[scalar, beyond, i] - ahead
                if scalar == ENERGY:  # each layer counts it from its own reference
                    ahead += energy_step
                    difference += next_energy_step
                slope = _half_slope(ahead - here, difference)
                outflow = weights[0] * here + weights[1] * ahead + weights[2] * slopes[scalar, i] + weights[3] * slope
                state[scalar, k, i] = here * compression + (inflows[scalar, i] - outflow) * inverse_mass
                slopes[scalar, i] = slope
                inflows[scalar, i] = outflow - carried * energy_step if scalar == ENERGY else outflow


@subkernel
def transport(state: LaneArray, column: Column, dx: float, dt: Lanes, diffusivity: LaneArray, rows: LaneArray) -> None:
    _sweep_sideways(state, column, dx, dt, diffusivity, rows)
    _sweep_downwards(state, column, dx, dt, diffusivity, rows)
