"""Zonal-mean climates of the references and of the best networks, read from their history."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hybridcam.errors import Refusal
from nn_tools.coupled import ZonalMean, zonal_mean
from nn_tools.history import HistoryGrid, Period
from nn_tools.report.statistics import best_networks
from nn_tools.results import NetworkResult, Study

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

    def read(self, folder: Path, period: Period | None = None, spinup_days: float = 0) -> ZonalMean | None:
        """History that has been deleted or damaged costs the report one panel, and is named there."""
        try:
            mean = zonal_mean(folder, period=period, spinup_days=spinup_days)
            self.grid = self.grid or mean.grid
            if not (mean.grid.levels.matches(self.grid.levels) and mean.grid.lat.size == self.grid.lat.size):
                raise Refusal(f"{folder} is on another grid than the other runs")
        except Refusal as refusal:
            self.problems.append(str(refusal))
            return None
        return mean


def read_zonal_means(study: Study) -> ZonalMeans:
    """As for the scores, a reference is averaged over the coupled runs' period if it covers that."""
    means = ZonalMeans(networks=[(network, {}) for network in best_networks(study)])
    for climate, folder in study.references.items():
        found, period = [], None
        for network, climates in means.networks:
            run = network.coupled.get(climate)
            if run and run.survived and run.history and (mean := means.read(run.history)):
                found.append((climates, mean))
                period = mean.period
        if reference := means.read(folder, period, study.spinup_days):
            for climates, mean in [(means.reference, reference), *found]:
                climates[climate] = np.array([mean.temperature, mean.humidity])
    means.networks = [(network, climates) for network, climates in means.networks if climates]
    return means
