"""CPU time and memory of the dynamical core with its transport: ./run python -m benchmarks.dynamics"""

from benchmarks.yardstick import median_seconds, yardstick_seconds  # isort: skip

import tracemalloc
from functools import partial

from aquaplanet.dynamics.core import Dynamics
from aquaplanet.grid import Grid
from tools.idealised_flows import DT, advance, moist_storms


def main() -> None:
    advance(*moist_storms(Grid(16, 32)), days=0.1)  # loads the kernels
    print("grid      ms/step  yardsticks  yardstick/us  arrays/MB")
    for nlat in (16, 24, 32, 64):
        grid = Grid(nlat, 2 * nlat)
        atmosphere, _ = moist_storms(grid)
        tracemalloc.start()
        dynamics = Dynamics(grid, DT)
        advance(atmosphere, dynamics, days=0.1)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        step, yardstick = median_seconds(partial(dynamics.step, atmosphere), 48), yardstick_seconds()
        cost = step / grid.ncol / yardstick
        print(f"{nlat}x{grid.nlon:<4} {1e3 * step:9.2f} {cost:11.3f} {1e6 * yardstick:13.1f} {megabytes:10.0f}")


if __name__ == "__main__":
    main()
