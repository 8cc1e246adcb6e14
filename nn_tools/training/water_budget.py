"""The water that a network would have to make: its column moistening beyond what the surface evaporates.

The coupler diagnoses precipitation as P = LHFLX/Lv - sum(DQ dp/g), with dp = p0 d(hyai) + PS d(hybi).
"""

from typing import Any

import numpy as np

from cam_mods.layout import scatter_outputs
from hybridcam.constants import GRAVITY, LATENT_VAPORISATION
from nn_tools.training.scaling import Scaling
from nn_tools.training_set import TrainingSet


class WaterBudget:
    """Works on the network's z (see nn_tools.scaling), as arrays of NumPy or TensorFlow."""

    def __init__(self, dataset: TrainingSet, scaling: Scaling) -> None:
        grid = dataset.layout.grid
        # A layer's mass is masses[:, 0] + masses[:, 1]*PS.
        masses = np.stack([grid.p0 * np.diff(grid.hyai), np.diff(grid.hybi)], axis=1) / GRAVITY
        levels_of_outputs = scatter_outputs(dataset.layout, np.eye(dataset.layout.n_outputs))["DQ"].T
        self.is_moistening = levels_of_outputs.any(axis=1)
        per_output = LATENT_VAPORISATION * levels_of_outputs @ masses / dataset.output_scale[:, None]
        kernel, bias = scaling.last_layer(np.eye(len(per_output)), np.zeros(len(per_output)))
        self._slope, self._offset = (kernel @ per_output).astype(np.float32), (bias @ per_output).astype(np.float32)
        self._column_mass = masses.sum(axis=0).astype(np.float32)

    def deficit(self, z: Any, surface: Any) -> Any:
        """max(-Lv P, 0) over the column's mass, in W/kg, for rows of z and of (PS, LHFLX)."""
        pressure, flux = surface[:, 0], surface[:, 1]
        storage = z @ self._slope + self._offset
        excess = storage[:, 0] + storage[:, 1] * pressure - flux
        return (excess + abs(excess)) / (2 * (self._column_mass[0] + self._column_mass[1] * pressure))
