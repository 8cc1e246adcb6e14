"""A bundle under examination: its network, and how far inputs lie outside what it was trained on."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from cam_mods.bundle import Network, read_bundle, read_layout
from cam_mods.layout import Layout, compute_features, scatter_outputs, whole_tendencies
from hybridcam.constants import REFERENCE_PRESSURE
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid
from nn_tools.samples import Columns

_ASSUMED_RANGE = 5  # deviations about the mean, as in the core, for a bundle that records no range
_LISTED = 8
_CLEAR_SKY_VARIABLES = ("O3VMR", "SOLIN", "COSZRS", "TS")  # beside the state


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
        """Heating and then moistening, (2 * level, column), with the known part but before the water limit."""
        profiles = whole_tendencies(self.layout, self._network.predict(compute_features(self.layout, columns)), columns)
        return np.vstack([profiles["DT"], profiles["DQ"]], dtype=float)

    def predicted(self) -> np.ndarray:
        """1 for each row of `tendencies` that the network predicts, and 0 for the others."""
        profiles = scatter_outputs(self.layout, np.ones((1, self.layout.n_outputs)))
        return np.append(profiles["DT"], profiles["DQ"])

    def excess(self, features: np.ndarray) -> np.ndarray:
        """The signed distance of inputs from their training range, in units of inp_div."""
        return np.asarray((features - np.clip(features, self.lowest, self.highest)) / self._scale)


class Inputs:
    """Those of all a case's bundles, one after another."""

    def __init__(self, name: str, bundles: Sequence[Path]) -> None:
        self.members = [Member(path, layout) for path in bundles if (layout := read_layout(path))]
        if not self.members:
            raise Refusal(f"{name} has no network to diagnose")
        self.labels: list[str] = []
        self.variables: list[str] = []
        self._sources: list[set[str]] = []
        self.pressures: list[float | None] = []  # nominal, in hPa; None for a scalar
        for number, member in enumerate(self.members, 1):
            nominal = nominal_pressures(member.layout.grid).tolist()
            for entry in member.layout.inputs:
                self.labels += [label + f"#{number}" * (len(bundles) > 1) for label in entry.labels()]
                self.variables += [entry.variable] * entry.size
                known = set(_CLEAR_SKY_VARIABLES if entry.transform == "remainder" else ())
                self._sources += [{entry.variable} | known] * entry.size
                self.pressures += nominal[entry.levels] if "[" in entry.labels()[0] else [None]
        self.lowest = np.hstack([member.lowest for member in self.members])
        self.highest = np.hstack([member.highest for member in self.members])

    def examine(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """The values (column, input) and their `excess`. Both are NaN for a variable that is NaN throughout."""
        features = [compute_features(member.layout, columns) for member in self.members]
        excess = np.hstack([member.excess(x) for member, x in zip(self.members, features, strict=True)])
        absent = {name for name, values in columns.items() if np.isnan(values).all()}
        unknown = np.array([not absent.isdisjoint(names) for names in self._sources])
        return np.where(unknown, np.nan, np.hstack(features)), np.where(unknown, np.nan, excess)


def nominal_pressures(levels: VerticalGrid) -> np.ndarray:
    """In hPa, over a surface at 1000 hPa, as in history's `lev`."""
    return (levels.hyam * levels.p0 + levels.hybm * REFERENCE_PRESSURE) / 100


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED} more" * (len(names) > _LISTED)


def first_to_leave(times: dict[str, float], already: Collection[str], when: str) -> list[str]:
    """One line on the earliest of the inputs that were ever outside, given the time at which each first was.

    Those in `already` were outside when first seen, and so may have left before any other.
    """
    if not times:
        return []
    earliest = min(times[name] for name in already or times)
    names = [name for name in already or times if times[name] == earliest]
    if already:
        return [f"Already outside when first seen, {when.format(earliest)}: {listed(names)}"]
    start = "The first to leave its range" if len(names) == 1 else "Left their ranges together, before any other"
    return [f"{start}, {when.format(earliest)}: {listed(names)}"]
