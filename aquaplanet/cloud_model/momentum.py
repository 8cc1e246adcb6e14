"""Momentum: centred flux-form advection, eddy viscosity, surface drag and the sponge, by third-order Adams-Bashforth.

Buoyancy acts forwards in time and the scalars then move with the new flow, which is neutral for gravity waves in still
air. In a wind U it is neutral only if the buoyancy is first carried half a step downwind: without that, a wave of
wavenumber k and intrinsic frequency f grows at the rate f k U dt / 4, by a factor of ten an hour under a jet.
"""

from aquaplanet.cloud_model.column import Column
from aquaplanet.cloud_model.mixing import horizontal_enhancement
from aquaplanet.cloud_model.state import DESCENT, HOST_CROSSWIND, LEVELS, WIND
from aquaplanet.simd.kernels import formula, subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, broadcast, maximum, sqrt

DRAG_COEFFICIENT = 1.3e-3  # of the sea, on departures from the mean wind; the host applies the mean stress


@formula
def adams_bashforth(steps_taken: int, dt: Lanes, last_dt: Lanes, earlier_dt: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Weights (s) of the present tendency and the two before: integrals of their Lagrange polynomials."""
    last = earlier = 0 * dt
    if steps_taken == 1:
        last = -0.5 * dt * dt / last_dt
    elif steps_taken > 1:
        span = last_dt + earlier_dt
        last = -dt * dt * (dt / 3 + span / 2) / (last_dt * earlier_dt)
        earlier = dt * dt * (dt / 3 + last_dt / 2) / (span * earlier_dt)
    return dt - last - earlier, last, earlier


@subkernel
def accelerate_flow(
    state: LaneArray,
    host: LaneArray,
    column: Column,
    dx: float,
    dt: Lanes,
    weights: tuple[Lanes, Lanes, Lanes],
    last: LaneArray,
    earlier: LaneArray,
    buoyancy: LaneArray,
    diffusivity: LaneArray,
    mean_wind: LaneArray,
    wind_forcing: LaneArray,
    rows: LaneArray,
) -> None:
    """Advance WIND and DESCENT without pressure. The present tendencies replace the `earlier` ones."""
    u, descent = state[WIND], state[DESCENT]
    nx = len(column.cells)
    # Fluxes of u and of w: sideways, through the top of their cells, and through the bottom.
    u_side, u_top, u_bottom, w_side, w_top, w_bottom = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    face_buoyancy = rows[6]  # twice its value
    for i in range(nx):
        u_top[i] = 0.0
        w = descent[1, i] * column.face_volume[1]
        w_top[i] = 0.25 * descent[1, i] * w - 2 * column.mass[0] * diffusivity[0, i] * w / (
            column.thickness[0] * column.thickness[0]
        )

    for k in range(LEVELS):
        sideways = horizontal_enhancement(column.thickness[k], dx) * (1 / dx)
        for i in range(nx):
            west, east = u[k, i], u[k, i + 1 - nx]
            u_side[i] = 0.25 * (west + east) * (west + east) - 2 * sideways * diffusivity[k, i] * (east - west)

        if k < LEVELS - 1:
            volume, volume_below = column.face_volume[k + 1], column.face_volume[k + 2]
            density = column.face_density[k + 1]
            conductance = density * column.face_inverse_spacing[k + 1]
            layer_conductance = 2 * column.mass[k + 1] / (column.thickness[k + 1] * column.thickness[k + 1])
            upper_share = column.mass[k] / (column.mass[k] + column.mass[k + 1])
            for i in range(nx):
                upper, lower = u[k, i], u[k + 1, i]
                west, here, below = descent[k + 1, i - 1], descent[k + 1, i], descent[k + 2, i]
                corner = 0.25 * (
                    (diffusivity[k, i - 1] + diffusivity[k + 1, i - 1]) + (diffusivity[k, i] + diffusivity[k + 1, i])
                )
                u_bottom[i] = 0.25 * (west + here) * (upper + lower) - conductance * corner * (lower - upper)
                carrier = lower + upper_share * (upper - lower)
                w_side[i] = 0.5 * carrier * (west + here) - sideways * corner * (here - west)
                w, w_below = here * volume, below * volume_below
                stress = layer_conductance * diffusivity[k + 1, i] * (w_below - w)
                w_bottom[i] = 0.25 * (here + below) * (w + w_below) - stress
                face_buoyancy[i] = buoyancy[k, i] + buoyancy[k + 1, i]
            inverse_spacing, sponge = column.face_inverse_spacing[k + 1], column.sponge[k + 1]
            lift, drift = 0.5 * dt * density, dt * (mean_wind[k] + mean_wind[k + 1]) * (0.125 / dx)
            for i in range(nx):
                here = descent[k + 1, i]
                tendency = (w_side[i] - w_side[i + 1 - nx]) * (1 / dx) + (w_top[i] - w_bottom[i]) * inverse_spacing
                tendency -= sponge * here
                change = weights[0] * tendency + weights[1] * last[1, k, i] + weights[2] * earlier[1, k, i]
                carried = face_buoyancy[i] + drift * (face_buoyancy[i - 1] - face_buoyancy[i + 1 - nx])
                descent[k + 1, i] = here + (change - lift * carried)
                earlier[1, k, i] = tendency
        else:
            drag = DRAG_COEFFICIENT * column.mass[k] / column.thickness[k]
            crosswind = host[HOST_CROSSWIND, k]
            for i in range(nx):
                speed = sqrt(maximum(u[k, i] * u[k, i] + crosswind * crosswind, broadcast(1.0)))
                u_bottom[i] = drag * speed * (u[k, i] - mean_wind[k])

        inverse_mass, sponge, mean, push = 1 / column.mass[k], column.sponge[k], mean_wind[k], dt * wind_forcing[k]
        for i in range(nx):
            tendency = (u_side[i - 1] - u_side[i]) * (1 / dx) + (u_top[i] - u_bottom[i]) * inverse_mass
            tendency -= sponge * (u[k, i] - mean)
            u[k, i] += push + weights[0] * tendency + weights[1] * last[0, k, i] + weights[2] * earlier[0, k, i]
            earlier[0, k, i] = tendency
        u_top, u_bottom, w_top, w_bottom = u_bottom, u_top, w_bottom, w_top
