"""The last steps of a hybrid run that blew up: what the network was given, and what it did."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nn_tools.diagnosis.members import Inputs, first_to_leave, nominal_pressures
from nn_tools.history import HistoryFile
from nn_tools.history.fields import RECIPES
from nn_tools.history.quantities import PROFILES
from nn_tools.offline.errors import plain
from nn_tools.samples import Columns, gas_columns

# The history field of each variable. A tape with these, at every step, records the approach to a crash.
INPUT_FIELDS = {name: recipe.field for name, recipe in RECIPES["region"].items() if recipe.field.endswith("BSP")}
INPUT_FIELDS |= {name: name for name in ("SOLIN", "COSZRS", "O3VMR", "TS")}
_TENDENCIES = {"DT": "NNDT", "DQ": "NNDQ"}
LEAD_UP_FIELDS = (*INPUT_FIELDS.values(), *_TENDENCIES.values())


def _frames(paths: Sequence[Path]) -> Iterator[tuple[int, Columns]]:
    """Each record as columns, with NaN for what it lacks. The values are not checked: wrong ones are the subject."""
    for path in paths:
        with HistoryFile(path) as file:
            shape = file.grid.hyam.size, file.grid.lat.size * file.grid.lon.size
            for i, step in enumerate([] if file.steps is None else file.steps):
                frame = {}
                for name, field in (INPUT_FIELDS | _TENDENCIES).items():
                    size = shape if field in PROFILES or name in _TENDENCIES else shape[1:]
                    # Where the dynamics blew up, the state that they left is all there is.
                    stored = next((key for key in (field, name) if key in file), None)
                    values = file.read_unchecked(stored, slice(i, i + 1)) if stored else np.full(size, np.nan, "f4")
                    frame[name] = values.reshape(size)
                yield int(step), frame | gas_columns(file.forcing, shape[1])


class Crash:
    """`place` is the host's record of the crash, `snapshot` its crash file, and `lead_up` a tape of the steps before.

    Arrays over time have the step first. Inputs are those of all the bundles, one after another.
    """

    def __init__(
        self, name: str, place: dict[str, Any], bundles: Sequence[Path], snapshot: Path, lead_up: Sequence[Path] = ()
    ) -> None:
        self.name, self.place = name, place
        self.inputs = Inputs(name, bundles)
        self.members, self.labels = self.inputs.members, self.inputs.labels
        with HistoryFile(snapshot) as file:
            self.grid = grid = file.grid
            self.field = file.read_unchecked(place["variable"])[0]  # ([level,] lat, lon), as the check found it
        self.pressures = nominal_pressures(grid.levels)
        row, position = np.abs(grid.lat - place["lat"]).argmin(), np.abs(grid.lon - place["lon"]).argmin()
        self._column = row * grid.lon.size + position

        steps, previous = [], {f"{name}_PREV": np.full((grid.hyam.size, 1), np.nan) for name in _TENDENCIES}
        for step, frame in _frames([*lead_up, snapshot]):
            memory = {name: np.broadcast_to(values, frame["T"].shape) for name, values in previous.items()}
            with np.errstate(all="ignore"):
                steps.append({"step": step, **self._reduce(frame | memory)})
            previous = {f"{name}_PREV": frame[name] for name in _TENDENCIES}
        self.series = {key: np.array([step[key] for step in steps]) for key in steps[0]}
        self.steps = self.series["step"]

    def _reduce(self, frame: Columns) -> dict[str, Any]:
        features, excess = self.inputs.examine(frame)
        outside = np.abs(excess) > 0
        return {
            **{name: frame[name][:, self._column].copy() for name in ("T", "Q", "DT", "DQ")},
            "inputs": features[self._column].copy(),
            "excess": excess[self._column].copy(),
            "share_of_columns": np.where(np.isnan(excess).all(axis=0), np.nan, outside.mean(axis=0)),
            "share_of_inputs": outside.mean(axis=1).reshape(self.grid.lat.size, -1),
            "largest_heating": np.abs(frame["DT"]).max(axis=1),
        }

    def departures(self) -> list[dict[str, Any]]:
        """The inputs that were last seen out of range in the crash column: the earliest first, then the farthest."""
        found = []
        for i, label in enumerate(self.labels):
            known = ~np.isnan(self.series["excess"][:, i])
            excess, steps = self.series["excess"][known, i], self.steps[known]
            if excess.size and excess[-1]:
                first = 1 + np.flatnonzero(excess == 0).max(initial=-1)
                figures = {
                    "excess_then": excess[first],
                    "excess": excess[-1],
                    "value": self.series["inputs"][known, i][-1],
                    "lowest": self.inputs.lowest[i],
                    "highest": self.inputs.highest[i],
                    "share_of_columns": self.series["share_of_columns"][known, i][-1],
                }
                entry = {"input": label, "pressure": self.inputs.pressures[i]}
                entry |= {"since_step": int(steps[first]), "from_the_start": bool(first == 0)}
                order = steps[first], -abs(excess[first])
                found.append((order, entry | {key: plain(value) for key, value in figures.items()}))
        return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]

    def to_dict(self) -> dict[str, Any]:
        return {
            "case": self.name,
            "crash": self.place,
            "inputs_out_of_range": self.departures(),
            "steps": self.steps.tolist(),
            "share_out_of_range": plain(self.series["share_of_inputs"].mean(axis=(1, 2))),
            "largest_heating": plain(self.series["largest_heating"].max(axis=1)),
            "column": {name: plain(self.series[name]) for name in ("T", "Q", "DT", "DQ")},
        }

    def summary(self) -> list[str]:
        place, departures = self.place, self.departures()
        value = "was not finite" if place["value"] is None else f"reached {place['value']:.4g}"
        level = f", level {place['level']} ({self.pressures[place['level'] - 1]:.0f} hPa)" if place["level"] else ""
        lines = [
            f"Step {place['step']}: {place['variable']} {value} at latitude {place['lat']:g}, "
            f"longitude {place['lon']:g}{level}",
            f"Inputs outside their training range in that column: {len(departures)} of {len(self.labels)}",
        ]
        times, already = {}, []
        for label, excess in zip(self.labels, self.series["excess"].T, strict=True):
            known, outside = ~np.isnan(excess), np.abs(excess) > 0
            if outside.any():
                times[label] = self.steps[outside.argmax()]
                already += [label] * bool(outside[known][0])
        return lines + first_to_leave(times, already, "in step {}")
