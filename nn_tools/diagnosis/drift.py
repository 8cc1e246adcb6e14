"""Which inputs of a hybrid run lie outside the training range, where, and since when."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.progress import Progress
from nn_tools.diagnosis.crash import INPUT_FIELDS
from nn_tools.diagnosis.members import Inputs, first_to_leave, listed
from nn_tools.history import BadValues, Run, Tape
from nn_tools.history.quantities import STATE_NAMES
from nn_tools.offline.errors import plain
from nn_tools.samples import Columns, gas_columns

WIDESPREAD = 0.01  # of the globe; in any long run a few columns pass the extremes of the training data
MOST_RECORDS = 120
# This step's tendencies are the next one's inputs.
_MEMORY = {"DT_PREV": "NNDT", "DQ_PREV": "NNDQ"}
_LISTED = 3


def _state_tape(run: Run) -> Tape:
    """Instants if they span the run, since they are what the network saw."""
    tapes = [tape for names in STATE_NAMES for tape in run.tapes(*names)]
    if not tapes:
        raise Refusal(f"{run.name} has no record of temperature, humidity and surface pressure yet; try --snapshots")
    longest = max(np.ptp(tape.period) for tape in tapes)
    tape = max(tapes, key=lambda tape: (np.ptp(tape.period) > 0.9 * longest, not tape.is_mean(tape.names[0])))
    tape.check()
    return tape


def _sources(run: Run, state: Tape, variables: set[str]) -> dict[str, tuple[Tape, str]]:
    """The tape and field of each variable that is recorded for the same times and columns as the state."""
    found = {name: (state, field) for name, field in zip(("T", "Q", "PS"), state.names, strict=True)}
    for name in variables - found.keys():
        for field in dict.fromkeys([(INPUT_FIELDS | _MEMORY).get(name, name), name]):
            for tape in run.tapes(field):
                if name not in found and np.array_equal(tape.end, state.end) and tape.grid.same_columns(state.grid):
                    tape.check()
                    found[name] = tape, field
    return found


class Drift:
    """From `history`, a case or a folder. Arrays over time have the record first."""

    def __init__(self, name: str, bundles: Sequence[Path], history: Path, progress: Progress | None = None) -> None:
        self.name, self.inputs, run = name, Inputs(name, bundles), Run(history)
        state = _state_tape(run)
        self.grid, self.of_means, self.members = state.grid, state.is_mean(state.names[0]), self.inputs.members
        if not all(member.layout.grid.matches(state.grid.levels) for member in self.members):
            raise Refusal(f"{run.name} is on other levels than its network")
        chosen = np.unique(np.linspace(0, state.end.size - 1, MOST_RECORDS).round().astype(int))
        records = []
        with suppress(BadValues), np.errstate(all="ignore"):  # a run that blew up is used as far as it is sound
            for frame in self._frames(run, state, chosen):
                values, excess = self.inputs.examine(frame)
                sides = np.where(np.isnan(excess), np.nan, [excess < 0, excess > 0])
                records.append(sides.reshape(2, self.grid.lat.size, self.grid.lon.size, -1).mean(axis=2))
                farthest = np.array([values.argmin(axis=0), values.argmax(axis=0)]), np.arange(values.shape[1])
                self._farthest = values[farthest], excess[farthest]  # each (below or above, input)
                if progress:
                    progress(len(records), chosen.size)
        if not records:
            raise Refusal(f"{run.name} has no record without NaN or fill values")
        self.start, self.end = state.start[chosen[: len(records)]], state.end[chosen[: len(records)]]
        self.by_latitude = np.array(records)  # shares (record, below or above, latitude, input)
        self.by_side = np.einsum("rsli,l->rsi", self.by_latitude, self.grid.area)
        self.shares = self.by_side.sum(axis=1)
        self.recorded_share = self._recorded_share(run) if self.of_means else None
        self.notes: list[str] = []

    def _frames(self, run: Run, state: Tape, chosen: np.ndarray) -> Iterator[Columns]:
        variables = {name for member in self.members for name in member.layout.variables}
        sources = _sources(run, state, variables)
        profiles = {"T", "Q", "O3VMR", *compress(self.inputs.variables, self.inputs.pressures)}
        shape = self.grid.hyam.size, self.grid.lat.size * self.grid.lon.size
        for i in chosen:
            frame = {name: np.full(shape if name in profiles else shape[1], np.nan, "f4") for name in variables}
            for name, (tape, field) in sources.items():
                *_, block = tape.read((state.start[i], state.end[i]), [field])
                frame[name] = block.values[field][-1].reshape(*block.values[field].shape[1:-2], -1)
            yield frame | gas_columns(run.forcing, shape[1])

    def _recorded_share(self, run: Run) -> float | None:
        """The share of inputs that the coupler itself found outside, over the last record."""
        if tape := run.tape("NNOOR"):
            with suppress(BadValues):
                if blocks := [block.values["NNOOR"] for block in tape.read((self.start[-1], self.end[-1]))]:
                    return float(np.concatenate(blocks).mean(axis=(0, 2)) @ tape.grid.area)
        return None

    @property
    def unknown(self) -> list[str]:
        """The variables that the history lacks."""
        return list(dict.fromkeys(np.array(self.inputs.variables)[np.isnan(self.shares[-1])].tolist()))

    def departures(self) -> list[dict[str, Any]]:
        """The inputs that are widely outside in the last record: the earliest first, then the most widespread."""
        found = []
        for i in np.flatnonzero(self.shares[-1] > WIDESPREAD):
            first = 1 + np.flatnonzero(self.shares[:, i] <= WIDESPREAD).max(initial=-1)
            side = int(self.by_side[-1, :, i].argmax())
            by_latitude = self.by_latitude[-1, side, :, i]
            figures = {
                "since_day": self.end[first],
                "share_of_globe": self.shares[-1, i],
                "latitude": self.grid.lat[(by_latitude + 1e-6 * self.grid.area).argmax()],
                "value": self._farthest[0][side, i],
                "excess": self._farthest[1][side, i],
                "lowest": self.inputs.lowest[i],
                "highest": self.inputs.highest[i],
            }
            entry = {"input": self.inputs.labels[i], "pressure": self.inputs.pressures[i]}
            entry |= {"side": ("below", "above")[side], "from_the_start": bool(first == 0)}
            found.append(entry | {key: plain(value) for key, value in figures.items()})
        return sorted(found, key=lambda entry: (entry["since_day"], -entry["share_of_globe"]))

    def to_dict(self) -> dict[str, Any]:
        return {
            "case": self.name,
            "records": "means" if self.of_means else "instants",
            "inputs_out_of_range": self.departures(),
            "variables_not_recorded": self.unknown,
            "recorded_share_out_of_range": self.recorded_share,
            "days": plain(self.end),
            "share_of_globe": dict(zip(self.inputs.labels, plain(self.shares.T), strict=True)),
            "notes": self.notes,
        }

    def summary(self) -> list[str]:
        departures, outside = self.departures(), self.shares > WIDESPREAD
        kind = "time means" if self.of_means else "instants"
        lines = [
            f"From {len(self.end)} {kind} up to day {self.end[-1]:.4g}. Inputs outside their training range over more "
            f"than {WIDESPREAD:.0%} of the globe at the end: {len(departures)} of {np.isfinite(self.shares[-1]).sum()}"
        ]
        for entry in sorted(departures, key=lambda entry: -entry["share_of_globe"])[:_LISTED]:
            level = f" at {entry['pressure']:.0f} hPa" if entry["pressure"] else ""
            since = f"since day {entry['since_day']:.4g}" + " at the latest" * (
                self.of_means or entry["from_the_start"]
            )
            place = f"{entry['share_of_globe']:.0%} of the globe, most of all at latitude {entry['latitude']:.0f}"
            side = "low" if entry["side"] == "below" else "high"
            lines.append(f"{entry['input']}{level} is too {side} over {place}, {since}")
        if self.of_means:
            hidden = (
                "Means hide brief excursions, and so which input left first"
                + f". These lack {listed(self.unknown)}" * bool(self.unknown)
            )
            if self.recorded_share is not None:
                hidden += f". The coupler found {self.recorded_share:.2%} of all inputs outside during the last mean"
            advice = "With the builtin host, --snapshots 40 runs the case again to see instants"
            return [*lines, *self.notes, f"{hidden}. {advice}"]
        labels = np.array(self.inputs.labels)
        times = dict(zip(labels.tolist(), self.end[outside.argmax(axis=0)], strict=True))
        ever = {label: times[label] for label in labels[outside.any(axis=0)].tolist()}
        lines += first_to_leave(ever, labels[outside[0]].tolist(), "by day {:.4g}")
        return lines + self.notes + [f"The history lacks {listed(self.unknown)}"] * bool(self.unknown)
