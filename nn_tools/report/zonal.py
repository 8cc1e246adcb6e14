"""Zonal-mean climates of the references and of the best networks, read from their history."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cam_mods.errors import Refusal
from nn_tools.coupled import zonal_mean
from nn_tools.history import HistoryGrid
from nn_tools.report.statistics import best_networks
from nn_tools.results import CLIMATES, NetworkResult, Study

ByClimate = dict[str, np.ndarray]  # temperature and humidity, (2, lev, lat)


@dataclass
class ZonalMeans:
    grid: HistoryGrid | None = None
    reference: ByClimate = field(default_factory=dict)
    networks: list[tuple[NetworkResult, ByClimate]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def pressure(self) -> np.ndarray:
        """Nominal mid-level pressures in hPa."""
        assert self.grid is not None
        return (self.grid.hyam + self.grid.hybm) * self.grid.p0 / 100

    def read(self, folders: dict[str, Path], spinup_days: float = 0) -> ByClimate:
        """History that has been deleted or damaged costs the report one panel, and is named there."""
        means = {}
        for climate, folder in folders.items():
            try:
                grid, *fields = zonal_mean(folder, spinup_days=spinup_days)
                self.grid = self.grid or grid
                if not (grid.same_levels(self.grid) and grid.lat.size == self.grid.lat.size):
                    raise Refusal(f"{folder} is on another grid than the reference")
                means[climate] = np.array(fields)
            except Refusal as refusal:
                self.problems.append(str(refusal))
        return means


def read_zonal_means(study: Study) -> ZonalMeans:
    means = ZonalMeans()
    means.reference = means.read(study.references, study.spinup_days)
    for network in best_networks(study):
        runs = {climate: network.coupled.get(climate) for climate in CLIMATES if climate in means.reference}
        if found := means.read({key: run.history for key, run in runs.items() if run and run.survived and run.history}):
            means.networks.append((network, found))
    return means
