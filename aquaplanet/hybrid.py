"""The emulated region of a hybrid run: the network, through the coupler that CAM also uses."""

from pathlib import Path

import numpy as np

from aquaplanet.grid import HYAI, HYBI
from cam_mods.constants import WATER_DENSITY
from cam_mods.coupler import Coupler
from cam_mods.layout import VerticalGrid


class NetworkPhysics:
    def __init__(self, bundles: list[Path], dt: float) -> None:
        self._coupler = Coupler(bundles, VerticalGrid(tuple(HYAI), tuple(HYBI)))
        self._dt = dt
        self._previous: dict[str, np.ndarray] = {}
        self.variables = self._coupler.variables
        self.solin_timing = self._coupler.solin_timing

    def step(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        result = self._coupler.step({**inputs, **self._previous}, self._dt)
        self._previous = {"DT_PREV": result.heating, "DQ_PREV": result.moistening}
        return {
            "DT": result.heating,
            "DQ": result.moistening,
            "PRECT": result.precipitation / WATER_DENSITY,
            "NNQADD": result.water_added,
            "NNQLIM": result.limited,
            "NNOOR": result.out_of_range,
        }

    def memory(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in self._previous.items() if name in self.variables}

    def restore(self, memory: dict[str, np.ndarray]) -> None:
        self._previous = dict(memory)
