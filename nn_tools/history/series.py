"""The records of one field over many files, in order of time and each once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hybridcam.constants import SECONDS_PER_DAY
from hybridcam.errors import Refusal
from nn_tools.history.file import HistoryFile


class Place(NamedTuple):
    """Where a record is stored."""

    file: HistoryFile
    position: int


type Series = dict[int, Place]  # by the second at which each record ends


def merge(files: Sequence[HistoryFile], name: str, notes: list[str]) -> Series:
    """A record that is there twice counts once. If the two differ, only a restart can explain that."""
    known: Series = {}
    for file in sorted((file for file in files if file.days.size), key=lambda file: (file.days[0], file.days.size)):
        seconds = np.rint(file.days * SECONDS_PER_DAY).astype(np.int64).tolist()
        own = {second: Place(file, position) for position, second in enumerate(seconds)}
        twice = [Place(file, i) for i, second in enumerate(seconds) if own[second].position != i]
        if twice and not _agree(twice[-1], own[seconds[twice[-1].position]], name):
            raise Refusal(
                f"{file.path} holds the same time twice, with different states; "
                "it joins different runs, or was not finished"
            )
        repeated = [second for second in own if second in known]
        if repeated and not _agree(known[repeated[-1]], own[repeated[-1]], name):
            earlier = known[repeated[-1]].file
            if earlier.days[0] >= file.days[0] or earlier.path.resolve().parent != file.path.resolve().parent:
                raise Refusal(
                    f"{earlier.path} and {file.path} hold different states for the same time of case {file.case!r}; "
                    "leave one out, or give different runs different case names"
                )
            # The restart did not reproduce the first attempt, and it is the one that the run went on from.
            known = {second: place for second, place in known.items() if second < seconds[0]}
            note = f"{file.path.name} replaces the differing records of {earlier.path.name} from its start on"
            notes += [note] * (note not in notes)
        known |= own
    return dict(sorted(known.items()))


def _agree(first: Place, second: Place, name: str) -> bool:
    values = []
    for file, position in (first, second):
        with file.reopened() as opened:
            values.append(opened.read_unchecked(name, slice(position, position + 1)))
    return np.array_equal(values[0], values[1], equal_nan=True)


class Reader:
    """Reads the places of several fields, and keeps open only the files that they are now in."""

    def __init__(self) -> None:
        self._open: dict[HistoryFile, HistoryFile] = {}

    def keep(self, files: Sequence[HistoryFile]) -> None:
        for file in [file for file in self._open if file not in files]:
            self._open.pop(file).close()
        self._open |= {file: file.reopened() for file in dict.fromkeys(files) if file not in self._open}

    def __getitem__(self, file: HistoryFile) -> HistoryFile:
        return self._open[file]


def blocks(
    series: dict[str, Series], seconds: Sequence[int], most: int
) -> Iterator[tuple[slice, dict[str, tuple[HistoryFile, slice]]]]:
    """Stretches of at most `most` of `seconds` that lie together, each with every field's open file and its records."""
    distinct = list({id(places): places for places in series.values()}.values())
    reader, first = Reader(), 0
    try:
        while first < len(seconds):
            starts, count = [places[seconds[first]] for places in distinct], 1
            while count < min(most, len(seconds) - first) and all(
                places[seconds[first + count]] == (file, position + count)
                for places, (file, position) in zip(distinct, starts, strict=True)
            ):
                count += 1
            reader.keep([file for file, _ in starts])
            at = {name: places[seconds[first]] for name, places in series.items()}
            spans = {name: (reader[file], slice(i, i + count)) for name, (file, i) in at.items()}
            yield slice(first, first + count), spans
            first += count
    finally:
        reader.keep([])
