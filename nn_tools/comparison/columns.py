"""Zonal-mean sections (..., level, latitude): their means by mass, their values at fixed pressures, and budgets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hybridcam.constants import GRAVITY, SECONDS_PER_DAY
from hybridcam.levels import VerticalGrid
from nn_tools.comparison.series import Series

# fmt: off
PRESSURES = 100 * np.array([
    5, 7, 10, 15, 20, 30, 40, 50, 70, 85, 100, 125, 150, 175, 200, 250, 300, 350, 400, 450, 500, 550, 600, 650, 700,
    750, 800, 850, 875, 900, 925, 950,
], float)
# fmt: on


def band(area: np.ndarray, south: float, north: float) -> np.ndarray:
    """Each row's area between two latitudes, so that a band is the same on every grid. `area` sums to one."""
    sines = 2 * np.append(0, np.cumsum(area)) - 1
    return np.asarray(np.diff(np.clip(sines, *np.sin(np.radians([south, north])))) / 2)


@dataclass(frozen=True, eq=False)
class Layers:
    interfaces: np.ndarray  # (record, level + 1, latitude), Pa

    @classmethod
    def above(cls, surface_pressure: np.ndarray, levels: VerticalGrid) -> Self:
        fixed, following = levels.p0 * np.array(levels.hyai)[:, None], np.array(levels.hybi)[:, None]
        return cls(fixed + following * surface_pressure[:, None])

    @property
    def middles(self) -> np.ndarray:
        return np.asarray((self.interfaces[:, 1:] + self.interfaces[:, :-1]) / 2)

    def mass(self, top: float = 0, bottom: float = np.inf) -> np.ndarray:
        """The kg/m2 of each layer that lie between two pressures."""
        return np.asarray(np.diff(np.clip(self.interfaces, top, bottom), axis=1) / GRAVITY)


def at_pressures(values: np.ndarray, pressures: np.ndarray, targets: np.ndarray = PRESSURES) -> np.ndarray:
    """Linear in log pressure along axis 1. Beyond the outermost levels their values hold."""
    found = []
    for target in targets:
        below = np.clip((pressures < target).sum(axis=1, keepdims=True), 1, pressures.shape[1] - 1)
        p0, p1, v0, v1 = (np.take_along_axis(a, i, 1) for a in (pressures, values) for i in (below - 1, below))
        p0 = np.maximum(p0, 1e-3)
        found.append(v0 + (v1 - v0) * np.clip(np.log(target / p0) / np.log(p1 / p0), 0, 1))
    return np.concatenate(found, axis=1)


def budget_residual(store: Series, supply: Series) -> Series:
    """The supply per second less the growth of the store, from the middle of each record to that of the next.

    The two have the same records.
    """
    start, end = store.middle[:-1], store.middle[1:]
    growth = np.diff(store.values) / ((end - start) * SECONDS_PER_DAY)
    return Series(start, end, supply.over(start, end).values - growth)[store.joined]
