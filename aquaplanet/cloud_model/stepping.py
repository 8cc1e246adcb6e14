"""The time loop for one block of 16 cloud models.

Each lane takes the steps that its own Courant number allows. A lane that finishes early is set aside while the
others go on, so its result does not depend on its neighbours.

The schemes name their scratch `rows` one index at a time: unpacking a slice makes Numba's loops slower.
"""

import numpy as np

from aquaplanet.cloud_model.column import hydrostatic_column
from aquaplanet.cloud_model.forcing import force_means
from aquaplanet.cloud_model.microphysics import liquid_share, microphysics, saturation_humidity, tabulate
from aquaplanet.cloud_model.mixing import buoyancy_and_mixing
from aquaplanet.cloud_model.momentum import accelerate_flow, adams_bashforth
from aquaplanet.cloud_model.pressure import factorise, project, survey_flow
from aquaplanet.cloud_model.state import (
    CLOUD,
    ENERGY,
    HOST_TEMPERATURE,
    HOST_WIND,
    LEVELS,
    MEAN_ENERGY,
    MEAN_VAPOUR,
    MEAN_WARMTH,
    SEEN_ICE,
    SEEN_LIQUID,
    SEEN_TEMPERATURE,
    SEEN_VAPOUR,
    STATE_FIELDS,
    WARMTH,
    WATER,
)
from aquaplanet.cloud_model.transport import transport
from aquaplanet.simd.kernels import kernel, subkernel
from aquaplanet.simd.lanes import (
    LaneArray,
    Lanes,
    any_lane,
    as_lanes,
    broadcast,
    clip,
    floor,
    lane_zeros,
    maximum,
    minimum,
    where,
)

COURANT_LIMIT = 0.7  # third-order Adams-Bashforth is stable to 0.72
MOST_SUBSTEPS = 16
SAMPLE_INTERVAL = 4  # steps between the samples that radiation sees

# Fields of the work array. Each of the first two holds an earlier step's tendencies of both winds.
_LAST, _EARLIER, _BUOYANCY, _DIFFUSIVITY, _INVERSE_PIVOT, _SPECTRUM, _ROWS, _SET_ASIDE = 0, 2, 4, 5, 6, 7, 8, 9
WORK_FIELDS = _SET_ASIDE + STATE_FIELDS

# Rows of the totals that `advance` returns.
SURFACE_WATER = 0  # kg/m2
SURFACE_ICE = 1  # the frozen part of that
STEPS = 2
TOTALS = 3


@subkernel
def _copy_lanes(chosen: Lanes, source: LaneArray, target: LaneArray) -> None:
    for field in range(STATE_FIELDS):
        for k in range(LEVELS):
            for i in range(source.shape[2]):
                target[field, k, i] = where(chosen, source[field, k, i], target[field, k, i])


@subkernel
def _rescale(fields: LaneArray, first_row: int, factor: Lanes) -> None:
    """Multiply by `factor`; where that is zero the result is zero, whatever was there."""
    for field in range(fields.shape[0]):
        for k in range(first_row, fields.shape[1]):
            for i in range(fields.shape[2]):
                fields[field, k, i] = where(factor == 0, 0.0, factor * fields[field, k, i])


@subkernel
def _sample(
    state: LaneArray, host: LaneArray, saturation: LaneArray, weight: Lanes, group: np.ndarray, seen: LaneArray,
    cover: LaneArray,
) -> None:  # fmt: skip
    """Add to the sums for radiation and for cloud cover, which counts cells over 1e-5 kg/kg or 1% of saturation."""
    top = seen.shape[1] - LEVELS
    for k in range(LEVELS):
        host_temperature = host[HOST_TEMPERATURE, k]
        visible = minimum(0.01 * saturation_humidity(saturation, k, host_temperature, 0.0)[0], 1e-5)
        for i in range(state.shape[2]):
            temperature, cloud = host_temperature + state[WARMTH, k, i], state[CLOUD, k, i]
            liquid = cloud * liquid_share(temperature)
            seen[SEEN_TEMPERATURE, top + k, group[i]] += weight * temperature
            seen[SEEN_VAPOUR, top + k, group[i]] += weight * maximum(state[WATER, k, i] - cloud, 0.0)
            seen[SEEN_LIQUID, top + k, group[i]] += weight * liquid
            seen[SEEN_ICE, top + k, group[i]] += weight * (cloud - liquid)
            cover[k] += where(cloud > visible, weight, 0.0)


@kernel
def shift_reference(state_array: np.ndarray, means_array: np.ndarray, shift_array: np.ndarray) -> None:
    """Add `shift` (level, lane) to everything that is counted from the host's temperature."""
    state, means, shift = as_lanes(state_array), as_lanes(means_array), as_lanes(shift_array)
    for k in range(LEVELS):
        means[MEAN_WARMTH, k] += shift[k]
        means[MEAN_ENERGY, k] += shift[k]
        for i in range(state.shape[2]):
            state[ENERGY, k, i] += shift[k]
            state[WARMTH, k, i] += shift[k]


@kernel
def advance(
    state_array: np.ndarray,
    means_array: np.ndarray,
    seen_array: np.ndarray,
    cover_array: np.ndarray,
    host_array: np.ndarray,
    heating_array: np.ndarray,
    work_array: np.ndarray,
    matrices: np.ndarray,
    eigenvalues: np.ndarray,
    cells: tuple[bool, ...],
    dx: float,
    longest_step: float,
    acceleration: float,
    duration: float,
) -> np.ndarray:
    """Advance the state and its means by `duration` seconds of the host's time, and return the totals.

    `heating` (level, group, lane) is in K/s. `seen` and `cover` become time means over this call.
    """
    state, means, seen = as_lanes(state_array), as_lanes(means_array), as_lanes(seen_array)
    cover, host, heating = as_lanes(cover_array), as_lanes(host_array), as_lanes(heating_array)
    work = as_lanes(work_array)
    nx, groups = len(cells), heating.shape[1]
    group = np.arange(nx) * groups // nx
    last, earlier, set_aside = work[_LAST:_EARLIER], work[_EARLIER:_BUOYANCY], work[_SET_ASIDE:]
    buoyancy, diffusivity, inverse_pivot = work[_BUOYANCY], work[_DIFFUSIVITY], work[_INVERSE_PIVOT]
    spectrum, rows = work[_SPECTRUM], work[_ROWS]
    level_means = as_lanes(lane_zeros((2, LEVELS + 1)))
    mean_wind, wind_forcing = as_lanes(lane_zeros((2, LEVELS + 1)))
    totals_array = lane_zeros((TOTALS,))
    totals = as_lanes(totals_array)

    column = hydrostatic_column(host, cells)
    saturation, rates = tabulate(host, column)
    factorise(column, eigenvalues, inverse_pivot)
    zero = broadcast(0.0)
    _rescale(work[_LAST:_BUOYANCY], 0, zero)
    _rescale(seen, seen.shape[1] - LEVELS, zero)
    courant_rate = survey_flow(state, column, dx, mean_wind)
    remaining = broadcast(duration / acceleration)
    fastest_wind = 0.5 * dx / longest_step
    for k in range(LEVELS):
        wind_forcing[k] = (clip(host[HOST_WIND, k], -fastest_wind, fastest_wind) - mean_wind[k]) / remaining
        cover[k] = 0.0

    samples = dt = last_dt = zero
    steps_taken = 0
    finished_early = zero > 0
    while any_lane(remaining > 0):
        active = remaining > 0
        earlier_dt, last_dt = last_dt, dt
        # Written so that a NaN gives the longest step, and the loop always ends.
        allowed = maximum(COURANT_LIMIT / courant_rate, longest_step / MOST_SUBSTEPS)
        allowed = where(allowed < longest_step, allowed, longest_step)
        dt = where(active, remaining / maximum(floor(remaining / allowed + 0.999), 1.0), allowed)

        buoyancy_and_mixing(state, host, column, saturation, dx, dt, mean_wind, buoyancy, diffusivity, rows)
        weights = adams_bashforth(steps_taken, dt, last_dt, earlier_dt)
        accelerate_flow(
            state, host, column, dx, dt, weights, last, earlier, buoyancy, diffusivity, mean_wind, wind_forcing, rows
        )
        last, earlier = earlier, last
        project(state, column, dx, matrices, inverse_pivot, spectrum, rows)
        courant_rate = survey_flow(state, column, dx, mean_wind)
        transport(state, column, dx, dt, diffusivity, rows)
        water, ice = microphysics(state, host, column, saturation, rates, dt, heating, group, level_means, rows)
        weight = where(active, 1.0, 0.0)
        if steps_taken % SAMPLE_INTERVAL == 0:
            _sample(state, host, saturation, weight, group, seen, cover)
            samples += weight
        force_means(state, host, column, level_means, means, dt, acceleration, active)

        totals[SURFACE_WATER] += where(active, acceleration * water, 0.0)
        totals[SURFACE_ICE] += where(active, acceleration * ice, 0.0)
        totals[STEPS] += weight
        steps_taken += 1
        remaining = where(active, remaining - dt, 0.0)
        finishing = active & (remaining <= 0)
        if any_lane(finishing) and any_lane(remaining > 0):
            _copy_lanes(finishing, state, set_aside)
            finished_early = finished_early | finishing
    if any_lane(finished_early):
        _copy_lanes(finished_early, set_aside, state)

    # A step of no length brings cloud and temperature into line with the last forcing.
    microphysics(state, host, column, saturation, rates, zero, heating, group, level_means, rows)
    _rescale(seen, seen.shape[1] - LEVELS, groups / (nx * samples))
    for k in range(LEVELS):
        warmth = vapour = zero
        for i in range(nx):
            warmth += state[WARMTH, k, i]
            vapour += state[WATER, k, i] - state[CLOUD, k, i]
        means[MEAN_WARMTH, k], means[MEAN_VAPOUR, k] = warmth * (1 / nx), vapour * (1 / nx)
        cover[k] = cover[k] / (nx * samples)
    return totals_array
