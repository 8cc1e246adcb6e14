"""The last steps of a hybrid run that blew up: what the network was given, and what it did."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cam_mods.bundle import read_layout
from cam_mods.layout import compute_features
from hybridcam.errors import Refusal
from nn_tools.diagnosis.members import Member
from nn_tools.history import HistoryFile
from nn_tools.history.fields import RECIPES
from nn_tools.history.quantities import PROFILES
from nn_tools.offline.errors import plain
from nn_tools.samples import Columns

# The history field of each variable. A tape with these, at every step, records the approach to a crash.
_INPUTS = {name: recipe.field for name, recipe in RECIPES["region"].items() if recipe.field.endswith("BSP")}
_INPUTS |= {name: name for name in ("SOLIN", "COSZRS", "O3VMR")}
_TENDENCIES = {"DT": "NNDT", "DQ": "NNDQ"}
LEAD_UP_FIELDS = (*_INPUTS.values(), *_TENDENCIES.values())
_LISTED = 8


def _frames(paths: Sequence[Path]) -> Iterator[tuple[int, Columns]]:
    """Each record as columns, with NaN for what it lacks. The values are not checked: wrong ones are the subject."""
    for path in paths:
        with HistoryFile(path) as file:
            shape = file.grid.hyam.size, file.grid.lat.size * file.grid.lon.size
            for i, step in enumerate(np.ravel(file.dataset["nsteph"][:])):
                frame = {}
                for name, field in (_INPUTS | _TENDENCIES).items():
                    size = shape if field in PROFILES or name in _TENDENCIES else shape[1:]
                    # Where the dynamics blew up, the state that they left is all there is.
                    stored = next((key for key in (field, name) if key in file), None)
                    frame[name] = file.dataset[stored][i].reshape(size) if stored else np.full(size, np.nan, "f4")
                yield int(step), frame


class Crash:
    """`place` is the host's record of the crash, `snapshot` its crash file, and `lead_up` a tape of the steps before.

    Arrays over time have the step first. Inputs are those of all the bundles, one after another.
    """

    def __init__(
        self, name: str, place: dict[str, Any], bundles: Sequence[Path], snapshot: Path, lead_up: Sequence[Path] = ()
    ) -> None:
        self.name, self.place = name, place
        self.members = [Member(path, layout) for path in bundles if (layout := read_layout(path))]
        if not self.members:
            raise Refusal(f"{name} has no network to diagnose")
        tags = [f"#{i + 1}" * (len(bundles) > 1) for i in range(len(bundles))]
        self.labels = [x + tag for m, tag in zip(self.members, tags, strict=True) for x in m.layout.input_labels()]
        with HistoryFile(snapshot) as file:
            self.grid = grid = file.grid
            self.field = file.dataset[place["variable"]][0]  # ([level,] lat, lon), as the check found it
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
        features = [compute_features(member.layout, frame) for member in self.members]
        excess = np.hstack([member.excess(x) for member, x in zip(self.members, features, strict=True)])
        outside = np.abs(excess) > 0
        return {
            **{name: frame[name][:, self._column].copy() for name in ("T", "Q", "DT", "DQ")},
            "inputs": np.hstack([x[self._column] for x in features]),
            "excess": excess[self._column].copy(),
            "share_of_columns": np.where(np.isnan(excess).all(axis=0), np.nan, outside.mean(axis=0)),
            "share_of_inputs": outside.mean(axis=1).reshape(self.grid.lat.size, -1),
            "largest_heating": np.abs(frame["DT"]).max(axis=1),
        }

    def departures(self) -> list[dict[str, Any]]:
        """The inputs that were last seen out of range in the crash column: the earliest first, then the farthest."""
        lowest, highest = (np.hstack([getattr(m, side) for m in self.members]) for side in ("lowest", "highest"))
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
                    "lowest": lowest[i],
                    "highest": highest[i],
                    "share_of_columns": self.series["share_of_columns"][known, i][-1],
                }
                entry = {"input": label, "since_step": int(steps[first]), "from_the_start": bool(first == 0)}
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
        level = f", level {place['level']}" if place["level"] else ""
        lines = [
            f"Step {place['step']}: {place['variable']} {value} at latitude {place['lat']:g}, "
            f"longitude {place['lon']:g}{level}",
            f"Inputs outside their training range in that column: {len(departures)} of {len(self.labels)}",
        ]
        if departures:
            first = departures[0]
            names = [entry["input"] for entry in departures if entry["since_step"] == first["since_step"]]
            more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
            when = "Already outside at" if first["from_the_start"] else "The first to leave, in"
            lines.append(f"{when} step {first['since_step']}: {', '.join(names[:_LISTED])}{more}")
        return lines
