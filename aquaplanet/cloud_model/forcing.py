"""Large-scale forcing, and the mean-state acceleration of Jones, Bretherton and Pritchard (2015).

With acceleration a, the model runs for 1/a of the time, and each step's change in a level's mean is applied a times.
This acts on non-precipitating water and its static energy, so precipitating water counts a times in the budgets.
"""

from aquaplanet.cloud_model.column import Column
from aquaplanet.cloud_model.state import ENERGY, HEATING, LEVELS, MEAN_ENERGY, MEAN_WATER, MOISTENING, WATER
from aquaplanet.simd.kernels import subkernel
from aquaplanet.simd.lanes import LaneArray, Lanes, any_lane, broadcast, maximum, minimum, where


@subkernel
def force_means(
    state: LaneArray, host: LaneArray, column: Column, level_means: LaneArray, means: LaneArray, dt: Lanes,
    acceleration: float, active: Lanes,
) -> None:  # fmt: skip
    """Shift each level uniformly. `means` holds the last step's result, and changes in the `active` lanes only."""
    nx = len(column.cells)
    for k in range(LEVELS):
        energy, water = level_means[0, k], level_means[1, k]
        warming = acceleration * dt * host[HEATING, k] + (acceleration - 1) * (energy - means[MEAN_ENERGY, k])
        wetting = acceleration * dt * host[MOISTENING, k] + (acceleration - 1) * (water - means[MEAN_WATER, k])
        target = maximum(water + wetting, 0.0)
        means[MEAN_ENERGY, k] = where(active, energy + warming, means[MEAN_ENERGY, k])
        means[MEAN_WATER, k] = where(active, target, means[MEAN_WATER, k])
        driest = broadcast(0.0)
        for i in range(nx):
            state[ENERGY, k, i] += warming
            state[WATER, k, i] += wetting
            driest = minimum(driest, state[WATER, k, i])
        if any_lane(driest < 0):  # the rest of the level makes up a cell's deficit
            total = broadcast(1e-30)
            for i in range(nx):
                total += maximum(state[WATER, k, i], 0.0)
            scale = where(driest < 0, nx * target / total, 1.0)
            for i in range(nx):
                state[WATER, k, i] = scale * maximum(state[WATER, k, i], 0.0)
