"""The unit of every speed figure: the CPU time per column of the reference network's bare matrix products.

Import this before NumPy, because OpenBLAS reads its settings when it loads.
"""

import os
import statistics
import time
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
for forced_kernel_choice in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(forced_kernel_choice, None)

import numpy as np  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

REFERENCE_WIDTHS = (64, 320, 320, 320, 320, 320, 320, 320, 60)
BATCH = 512


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median CPU time of a call, on this thread."""

    def once() -> float:
        before = time.thread_time()
        work()
        return time.thread_time() - before

    return statistics.median(once() for _ in range(repeats))


def yardstick_seconds(repeats: int = 100) -> float:
    """CPU seconds per column for float32 products through 64-320x7-60, 512 columns at a time, on one thread."""
    random = np.random.default_rng(0)
    shapes = pairwise((BATCH, *REFERENCE_WIDTHS))
    factors = [random.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5) for shape in shapes]
    with threadpool_limits(1):
        return median_seconds(lambda: reduce(np.matmul, factors), repeats) / BATCH


if __name__ == "__main__":
    print(f"{yardstick_seconds() * 1e6:.2f} microseconds")
