"""The least divisor of each input.

A short run may hold an input nearly still, such as the water of the top levels. Divided by so small a deviation, an
ordinary change of that input would reach the network as thousands.
"""

import numpy as np

from cam_mods.layout import Layout

# In the input's units, by its transform if it has one and else by its variable. docs/training.md gives the reasons.
_FLOORS = {
    "T": 1.0,
    "Q": 1e-6,
    "V": 1.0,
    "O3VMR": 1e-9,
    "DT_PREV": 1e-6,
    "DQ_PREV": 1e-11,
    "PS": 100.0,
    "SOLIN": 10.0,
    "SHFLX": 2.0,
    "LHFLX": 5.0,
    "COSZRS": 0.01,
    "TS": 1.0,
    "relative": 1e-7,
    "remainder": 1e-6,
    "rh": 0.05,
    "rh_bounded": 0.05,
    "rh_upstream": 0.05,
    "buoyancy": 0.005,
    "scaled": 5e-4,
}
_HUMIDITY_CEILING = 1.2  # of rh_bounded, as in hybrid_features.F90
_CEILING_DISTANCE = 5  # divisors


def divisor_floors(layout: Layout, mean: np.ndarray) -> np.ndarray:
    """A floor for each input, given their means."""
    kinds = [e.variable if e.transform == "none" else e.transform for e in layout.inputs for _ in range(e.size)]
    floors = np.array([_FLOORS[kind] for kind in kinds])
    # Any air can cool to saturation, however dry it was in training.
    to_ceiling = (_HUMIDITY_CEILING - mean) / _CEILING_DISTANCE
    return np.where(np.array(kinds) == "rh_bounded", np.maximum(floors, to_ceiling), floors)
