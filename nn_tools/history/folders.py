"""Finding the history among the files of a folder, and telling which run each file belongs to."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from hybridcam.climates import Forcing
from hybridcam.errors import Refusal
from nn_tools.history.fields import TRAINING_FIELDS, is_training_file
from nn_tools.history.file import HistoryFile
from nn_tools.history.forcing import differing_keys, shown
from nn_tools.history.netcdf import open_dataset
from nn_tools.history.quantities import QUANTITIES, STATE_NAMES

_SUFFIXES = (".nc", ".nc4", ".cdf")
_MARKS = QUANTITIES.keys() - {"PS", "TS"}  # which input data, such as aerosol and sea temperatures, lack


def tape_label(path: Path) -> str | None:
    """Such as h1, for a file that is named as CAM names history. It only chooses among files that would all do."""
    match = re.search(r"(?<!\.clm2)\.(h\d)[ai]?\.", path.name)
    return match[1] if match else None


def describe(path: Path) -> HistoryFile:
    with HistoryFile(path) as file:
        return file


def scan(folder: Path, label: str | None = None) -> list[HistoryFile]:
    """The history in a folder and in its run/, described and closed.

    Beside files with CAM's names, others count only if they are sound and of the same case: they may be anything.
    A `label` spares the opening of files that are named as those of other tapes.
    """
    found = [path for inner in (folder / "run", folder) for path in sorted(inner.glob("[!.]*"))]
    paths = list({it.resolve(): it for it in found if it.suffix.lower() in _SUFFIXES and not it.is_dir()}.values())
    if label and label in map(tape_label, paths):
        paths = [path for path in paths if tape_label(path) in (label, None)]
    named = [file for path in paths if tape_label(path) and (file := _examine(path, strict=True))]
    others = [file for path in paths if not tape_label(path) and (file := _examine(path, strict=not named))]
    cases = {None, *(file.stated_case for file in named)}
    return named + [
        file
        for file in others
        if (file.stated_case or "nsteph" in file or _MARKS & file.fields.keys())
        and not file.is_state
        and (not named or file.stated_case in cases)
    ]


def _examine(path: Path, strict: bool) -> HistoryFile | None:
    """If it is `strict`, a file that was meant to be history but cannot be read as such is refused."""
    try:
        return describe(path)
    except Refusal:
        if not strict:
            return None
        with open_dataset(path) as dataset:
            names = set(dataset.variables)
            is_initial = {*STATE_NAMES[-1], "U", "V"} <= names and len(dataset.dimensions.get("time", ())) <= 1
            is_initial = is_initial and not tape_label(path) and "mean" not in str(dataset["T"].__dict__)
            if names & _MARKS and not is_initial:
                raise
    return None


def each_once(paths: Iterable[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        found.setdefault(path.resolve(), path)
    if not found:
        raise Refusal("no history files were given")
    return list(found.values())


def training_files(paths: Iterable[Path], tape: str = "h1") -> list[HistoryFile]:
    """The files given, each once. A folder, either a case or its run/, stands for its files of training fields.

    If those are of several tapes, `tape` says which is meant.
    """
    found: dict[Path, HistoryFile] = {}
    for path in each_once(paths):
        for file in _training_tape(path, tape) if path.is_dir() else [describe(path)]:
            found.setdefault(file.path.resolve(), file)
    return list(found.values())


def history_paths(paths: Iterable[Path], tape: str = "h1") -> list[Path]:
    """The paths of `training_files`."""
    return [file.path for file in training_files(paths, tape)]


def _training_tape(folder: Path, tape: str) -> list[HistoryFile]:
    every = scan(folder, tape)
    if not any(map(is_training_file, every)):
        every = scan(folder)
    files = [file for file in every if any(not file.is_averaged(n) for n in TRAINING_FIELDS if n in file.fields)]
    labels = sorted({label for file in files if is_training_file(file) and (label := tape_label(file.path))})
    chosen = tape if tape in labels or tape != "h1" or not labels else labels[0]
    files = [file for file in files if tape_label(file.path) in (chosen, None)]
    if not any(map(is_training_file, files)):
        files = [file for file in every if tape_label(file.path) == tape] or every  # whose faults will be named
    if not files or (tape != "h1" and tape not in labels):
        raise Refusal(f"{folder} holds no history files (*.nc) of tape {tape}, with the training fields")
    return sorted(files, key=lambda file: file.path)


def split_into_runs(files: Sequence[HistoryFile]) -> dict[str, list[HistoryFile]]:
    """Files of one case and forcing are one run. Its name is the case's, with its forcing if others share that."""
    stated = {(file.path.parent, file.stated_case) for file in files if file.stated_case}
    by_case: dict[str, list[list[HistoryFile]]] = {}
    for file in sorted(files, key=lambda file: (not file.forcing, file.path)):
        # A file that has lost its attributes goes with the others in its folder.
        beside = [] if file.stated_case else [case for folder, case in stated if folder == file.path.parent]
        own = file.case if file.stated_case or tape_label(file.path) else file.path.resolve().parent.name
        runs = by_case.setdefault(beside[0] if len(beside) == 1 else own, [])
        alike = [run for run in runs if not differing_keys(run[0].forcing, file.forcing)]
        if len(alike) > 1:
            alike = [run for run in alike if any(other.path.parent == file.path.parent for other in run)]
            if len(alike) != 1:
                raise Refusal(f"{file.path} records no forcing, and several runs have the case name {file.case!r}")
        if alike:
            alike[0].append(file)
        else:
            runs.append([file])
    named = {}
    for case, runs in by_case.items():
        keys = dict.fromkeys(
            k for one in runs for other in runs for k in differing_keys(one[0].forcing, other[0].forcing)
        )
        for run in runs:
            apart = ", ".join(f"{key}={shown(run[0].forcing[key])}" for key in keys if key in run[0].forcing)
            named[f"{case} ({apart})" if apart else case] = run
    return dict(sorted(named.items()))


def forcing_of(files: Sequence[HistoryFile]) -> Forcing:
    """All that the files of one run record."""
    return {key: value for file in reversed(files) for key, value in file.forcing.items()}
