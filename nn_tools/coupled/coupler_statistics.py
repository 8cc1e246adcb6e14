"""How much a coupled run leaned on the water limit, and how far it strayed from its training data."""

import math
from contextlib import suppress

import numpy as np

from nn_tools.history import BadValues, Run

COUPLER_FIELDS = {"limited_share": "NNQLIM", "water_added": "NNQADD", "out_of_range_share": "NNOOR"}


def coupler_means(run: Run, last_day: float) -> dict[str, float]:
    """Global means up to `last_day` of those fields that the run recorded."""
    found = {}
    for key, name in COUPLER_FIELDS.items():
        total = days = 0.0
        if tape := run.tape(name):
            with suppress(BadValues):
                for start, end, values in tape.read((-math.inf, last_day)):
                    total += (values[name].mean(axis=-1, dtype=np.float64) @ tape.grid.area) @ (end - start)
                    days += (end - start).sum()
        if days:
            found[key] = float(total / days)
    return found
