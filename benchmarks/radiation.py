"""CPU time of the radiation scheme for one host column and step: 32 cloud-model columns, twice."""

import time

import numpy as np

from benchmarks.yardstick import yardstick_seconds
from cam_mods.radiation.scheme import Radiation
from tools.radiation_fit.columns import random_columns

CLOUD_COLUMNS = 32
CALLS_PER_STEP = 2


def seconds_per_column_step(sunlit: bool) -> float:
    gases, inputs = random_columns(1, seed=0).block(0)
    inputs[1:5] = [array.repeat(CLOUD_COLUMNS, axis=1) for array in inputs[1:5]]
    inputs[7] = inputs[7] * sunlit
    outputs = [np.empty_like(inputs[1]), np.empty_like(inputs[1]), np.empty_like(inputs[1][:4])]
    radiation = Radiation(gases)
    timings = []
    for _ in range(100):
        start = time.thread_time()
        radiation.compute(*inputs, *outputs)
        timings.append(time.thread_time() - start)
    return float(np.median(timings)) * CALLS_PER_STEP / inputs[7].size


if __name__ == "__main__":
    day, night, yardstick = seconds_per_column_step(True), seconds_per_column_step(False), yardstick_seconds()
    print(f"yardstick: {yardstick * 1e6:.1f} us")
    for name, seconds in (("day", day), ("night", night), ("mean", (day + night) / 2)):
        print(f"{name}: {seconds * 1e6:.0f} us per column and step, {seconds / yardstick:.1f} yardsticks")
