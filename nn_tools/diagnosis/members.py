"""A bundle under examination: its network, and how far inputs lie outside what it was trained on."""

from pathlib import Path

import numpy as np

from cam_mods.bundle import Network, read_bundle
from cam_mods.layout import Layout, compute_features, scatter_outputs
from nn_tools.samples import Columns

_ASSUMED_RANGE = 5  # deviations about the mean, as in the core, for a bundle that records no range


class Member:
    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout, self._network = path, layout, Network(path)
        bundle = read_bundle(path)
        self._scale = np.abs(bundle.input_scale)
        self.range_is_recorded = bundle.input_range is not None
        reach = _ASSUMED_RANGE * self._scale
        limits = bundle.input_range or (bundle.input_mean - reach, bundle.input_mean + reach)
        self.lowest: np.ndarray = limits[0]
        self.highest: np.ndarray = limits[1]

    def tendencies(self, columns: Columns) -> np.ndarray:
        """Heating and then moistening, (2 * level, column), before the water limit."""
        profiles = scatter_outputs(self.layout, self._network.predict(compute_features(self.layout, columns)))
        return np.vstack([profiles["DT"], profiles["DQ"]], dtype=float)

    def predicted(self) -> np.ndarray:
        """1 for each row of `tendencies` that the network predicts, and 0 for the others."""
        profiles = scatter_outputs(self.layout, np.ones((1, self.layout.n_outputs)))
        return np.append(profiles["DT"], profiles["DQ"])

    def excess(self, features: np.ndarray) -> np.ndarray:
        """The signed distance of inputs from their training range, in units of inp_div."""
        return np.asarray((features - np.clip(features, self.lowest, self.highest)) / self._scale)
