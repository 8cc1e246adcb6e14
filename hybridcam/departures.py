"""A run's record of when it first left each physical bound: run/bounds.RANK.jsonl, with one departure to a line.

A host that checks the bounds makes its record at the start, so an empty one says that the run has kept them.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from hybridcam.files import write_text


@dataclass(frozen=True)
class Departure:
    bound: str
    step: int
    lat: float
    lon: float
    level: int  # from 1 at the top; 0 for a surface field
    value: float

    def __str__(self) -> str:
        place = f"latitude {self.lat:g}, longitude {self.lon:g}" + f", level {self.level}" * bool(self.level)
        return f"{self.bound}, first in step {self.step} ({self.value:.4g} at {place})"


class Departures(NamedTuple):
    first: list[Departure]  # of each bound that was left, earliest first
    are_all: bool  # there is a record, and it is whole

    @property
    def within_bounds(self) -> bool | None:
        return False if self.first else self.are_all or None


def _records(run_folder: Path) -> list[Path]:
    return sorted(run_folder.glob("bounds.*.jsonl"))


def read_departures(run_folder: Path) -> Departures:
    found, paths = [], _records(run_folder)
    lines = [line for path in paths for line in path.read_bytes().splitlines()]
    for line in lines:
        try:
            stated = json.loads(line)
            found.append(Departure(**{key: kind(stated[key]) for key, kind in Departure.__annotations__.items()}))
        except (ValueError, TypeError, KeyError, OverflowError):  # such as a line that a kill cut short
            continue
    first: dict[str, Departure] = {}
    for departure in sorted(found, key=lambda departure: departure.step):
        first.setdefault(departure.bound, departure)
    return Departures(list(first.values()), bool(paths) and len(found) == len(lines))


def write_departures(run_folder: Path, departures: list[Departure]) -> None:
    """The record of a host that checks all columns on one rank."""
    write_text(run_folder / "bounds.0.jsonl", "".join(json.dumps(asdict(each)) + "\n" for each in departures))


def remove_departures(run_folder: Path) -> None:
    for path in _records(run_folder):
        path.unlink()
