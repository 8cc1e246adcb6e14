"""Advection and diffusion of the three scalars, in flux form.

Each direction is a sweep of upwind fluxes with a limited antidiffusive correction. Sideways, as in SPCAM3, a cell
may take any value within the range of its four neighbours (Smolarkiewicz and Grabowski 1990), which lets the wind
carry an eddy two cells wide without flattening it. Downwards the limiter is Leonard's (1991). The first sweep also
compresses the air (Easter 1993), so the pair is conservative and keeps a uniform field uniform.
"""

from aquaplanet.cloud_model.column import Column
from aquaplanet.cloud_model.mixing import horizontal_enhancement
from aquaplanet.cloud_model.state import DESCENT, ENERGY, LEVELS, SCALARS, WIND
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, clip, maximum, minimum, where

_ROOM = 0.25  # the share of a layer that the Courant limit and diffusion leave for the vertical correction


@formula
def _correction(
    antidiffusion: LaneArray, upwind: LaneArray, room_above: LaneArray, room_below: LaneArray, west: int, east: int
) -> Lanes:
    """As much of the antidiffusive flux between two cells as both have room for."""
    flux = antidiffusion[west] * (upwind[east] - upwind[west])
    return clip(flux, -minimum(room_above[west], room_below[east]), minimum(room_below[west], room_above[east]))


@subkernel
def _sweep_sideways(
    state: LaneArray, column: Column, dx: float, dt: Lanes, diffusivity: LaneArray, rows: LaneArray
) -> None:
    u = state[WIND]
    nx = len(column.cells)
    courant = dt * (1 / dx)
    from_west, from_east, antidiffusion = rows[0], rows[1], rows[2]  # on east faces
    half_air, inverse_air = rows[3], rows[4]  # in a cell after the sweep; each face may use half of the cell's room
    upwind, room_above, room_below = rows[5], rows[6], rows[7]
    for k in range(LEVELS):
        conductance = horizontal_enhancement(column.thickness[k], dx) * courant * (0.5 / dx)
        for i in range(nx):
            east = i + 1 - nx
            carried, mixed = courant * u[k, east], conductance * (diffusivity[k, i] + diffusivity[k, east])
            from_west[i], from_east[i] = maximum(carried, 0.0) + mixed, minimum(carried, 0.0) - mixed
            antidiffusion[i] = 0.5 * (abs(carried) - carried * carried)
            air = 1 + (courant * u[k, i] - carried)
            half_air[i], inverse_air[i] = 0.5 * air, 1 / air
        for scalar in range(SCALARS):
            values, over, under = state[scalar, k], state[scalar, max(k - 1, 0)], state[scalar, min(k + 1, LEVELS - 1)]
            stepped = 1.0 if scalar == ENERGY else 0.0
            step_over, step_under = stepped * column.face_energy_step[k], stepped * column.face_energy_step[k + 1]
            behind, here = values[nx - 1], values[0]
            inflow = from_west[nx - 1] * behind + from_east[nx - 1] * here
            for i in range(nx):
                ahead, upper, lower = values[i + 1 - nx], over[i] - step_over, under[i] + step_under
                outflow = from_west[i] * here + from_east[i] * ahead
                value = (here + (inflow - outflow)) * inverse_air[i]
                highest = maximum(maximum(maximum(behind, ahead), maximum(upper, lower)), here)
                lowest = minimum(minimum(minimum(behind, ahead), minimum(upper, lower)), here)
                upwind[i] = value
                room_above[i], room_below[i] = half_air[i] * (highest - value), half_air[i] * (value - lowest)
                behind, here, inflow = here, ahead, outflow
            inflow = _correction(antidiffusion, upwind, room_above, room_below, nx - 1, 0)
            for i in range(nx):
                outflow = _correction(antidiffusion, upwind, room_above, room_below, i, i + 1 - nx)
                values[i] = upwind[i] + (inflow - outflow) * inverse_air[i]
                inflow = outflow


@subkernel
def _sweep_downwards(
    state: LaneArray, column: Column, dx: float, dt: Lanes, diffusivity: LaneArray, rows: LaneArray
) -> None:
    u, descent = state[WIND], state[DESCENT]
    nx = len(column.cells)
    courant = dt * (1 / dx)
    differences, inflows = rows[:SCALARS], rows[SCALARS:]  # across the face above
    for scalar in range(SCALARS):
        for i in range(nx):
            differences[scalar, i] = column.face_energy_step[1] if scalar == ENERGY else 0.0
            inflows[scalar, i] = 0.0
    for k in range(LEVELS):
        # Nothing crosses the surface, so the lowest layer can stand in for those below it.
        below, beyond = min(k + 1, LEVELS - 1), min(k + 2, LEVELS - 1)
        inverse_mass, inverse_face_mass = 1 / column.mass[k], 2 / (column.mass[k] + column.mass[below])
        room = _ROOM * minimum(column.mass[k], column.mass[below])
        conductance = 0.5 * dt * column.face_density[k + 1] * column.face_inverse_spacing[k + 1]
        energy_step, next_energy_step = column.face_energy_step[k + 1], column.face_energy_step[below + 1]
        for i in range(nx):
            carried = dt * descent[k + 1, i]
            from_below = minimum(carried, 0.0) - conductance * (diffusivity[k, i] + diffusivity[below, i])
            antidiffusion = 0.5 * (abs(carried) - carried * carried * inverse_face_mass)
            compression = 1 + courant * (u[k, i] - u[k, i + 1 - nx])
            for scalar in range(SCALARS):
                here, ahead = state[scalar, k, i], state[scalar, below, i]
                difference, next_difference = ahead - here, state[scalar, beyond, i] - ahead
                if scalar == ENERGY:  # each layer counts it from its own reference
                    difference += energy_step
                    next_difference += next_energy_step
                bound = room * where(carried > 0, differences[scalar, i], next_difference)
                correction = clip(antidiffusion * difference, minimum(bound, 0.0), maximum(bound, 0.0))
                outflow = carried * here + from_below * difference + correction
                state[scalar, k, i] = here * compression + (inflows[scalar, i] - outflow) * inverse_mass
                differences[scalar, i] = difference
                inflows[scalar, i] = outflow - carried * energy_step if scalar == ENERGY else outflow


@subkernel
def transport(state: LaneArray, column: Column, dx: float, dt: Lanes, diffusivity: LaneArray, rows: LaneArray) -> None:
    _sweep_sideways(state, column, dx, dt, diffusivity, rows)
    _sweep_downwards(state, column, dx, dt, diffusivity, rows)
