"""One run's history, reduced to what the diagnostics need."""

import math
from dataclasses import dataclass, field

import numpy as np

from hybridcam.climates import Forcing
from hybridcam.levels import VerticalGrid
from nn_tools.comparison import columns
from nn_tools.comparison.columns import Layers
from nn_tools.comparison.series import Period, Series, aligned

_LONGEST_SPIN_UP, _SPIN_UP_SHARE = 30, 0.2


class Lacking(Exception):
    """A diagnostic cannot be computed. The message completes the words "It needs"."""


@dataclass(frozen=True, eq=False)
class Globe:
    latitudes: np.ndarray
    area: np.ndarray  # each latitude's share
    columns: int  # along each latitude in the model, of which a tape may hold fewer
    levels: VerticalGrid

    def __str__(self) -> str:
        return f"{self.latitudes.size}x{self.columns}"

    def band(self, south: float, north: float) -> np.ndarray:
        return columns.band(self.area, south, north)


@dataclass(frozen=True, eq=False)
class Rain:
    """What needs maps of rain, in mm/day. A series is absent where no tape is frequent enough."""

    histograms: Series | None = None  # daily
    negative_share: Series | None = None  # of longer means, where there are no daily ones
    tropics: Series | None = None  # daily maps of the rows near the equator
    longitudes: np.ndarray | None = None  # of those maps
    harmonics: Series | None = None


@dataclass(frozen=True, eq=False)
class Run:
    globe: Globe | None  # None before the first record
    forcing: Forcing | None  # None if the history does not record it
    zonal: dict[str, Series] = field(default_factory=dict)  # by CAM's names, in SI units, and at most daily
    rain: Rain = Rain()
    days: Period | None = None  # to average, if not the default
    notes: list[str] = field(default_factory=list)

    @property
    def period(self) -> Period | None:
        recorded = [series for series in self.zonal.values() if series]
        if not recorded:
            return None
        return min(float(one.start[0]) for one in recorded), max(float(one.end[-1]) for one in recorded)

    @property
    def window(self) -> Period:
        """The days to average. By default the spin-up is left out: the first fifth, but at most 30 days."""
        first, last = self.period or (0, 0)
        if self.days:
            return max(first, self.days[0]), min(last, self.days[1])
        return first + math.floor(min(_LONGEST_SPIN_UP, _SPIN_UP_SHARE * (last - first))), last

    @property
    def grid(self) -> Globe:
        if self.globe is None:
            raise Lacking("history")
        return self.globe

    def fields(self, *names: str) -> list[Series]:
        """Zonal means with the same records."""
        if absent := [name for name in names if not self.zonal.get(name)]:
            raise Lacking(f"{_listed(absent)} in the history")
        found = aligned(*(self.zonal[name] for name in names)) if len(names) > 1 else [self.zonal[names[0]]]
        if not found[0]:
            raise Lacking(f"{_listed(list(names))} on the same days")
        return found

    def profile(self, name: str) -> tuple[Series, Layers]:
        series, pressure = self.fields(name, "PS")
        return series, Layers.above(pressure.values, self.grid.levels)

    def settled(self, series: Series) -> Series:
        """The records that are averaged."""
        if not (kept := series.within(self.window)):
            raise Lacking("a record in days {:g} to {:g}".format(*(self.days or self.window)))
        return kept


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
