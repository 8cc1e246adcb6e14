"""Whether a run kept the physical bounds: from its host's record, its history's NNBOUND, or else its means."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from cam_mods.bounds import Bounds, statements
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.departures import read_departures
from hybridcam.errors import Refusal
from nn_tools.history import BadValues, Run, Tape
from nn_tools.history.times import TOLERANCE

_FLUXES = {"LHFLX": "LHFLX", "NNLHFBSP": "LHFLX", "SHFLX": "SHFLX", "NNSHFBSP": "SHFLX"}
_BLOWUP_FILES = ("*.cam2.crash.nc", "blowup.*.nml")

type Finding = tuple[str, float, float]  # a bound, and the first and last day of a record in which it was left


def judge_bounds(folder: Path, run: Run) -> tuple[bool | None, str]:
    """The verdict, which is None if it cannot be told, and a sentence on it."""
    folder = folder / "run" if (folder / "run").is_dir() else folder
    recorded = read_departures(folder)
    if recorded.first:
        return False, _left([str(departure) for departure in recorded.first])
    state, flags = run.state_tape(), run.tapes("NNBOUND", any_statistic=True)
    checked = recorded.are_all or any(_shows_every_step(tape, state) for tape in flags)
    findings = [finding for tape in flags for finding in _flagged(tape)]
    if state and not (checked or findings):
        findings = [*_beyond(state, dict(zip(state.names, ("T", "Q", "PS"), strict=True)))]
        for name, variable in _FLUXES.items():
            findings += [it for tape in run.tapes(name)[:1] for it in _beyond(tape, {name: variable})]
    first: dict[str, str] = {}
    for bound, start, end in sorted(findings, key=lambda finding: finding[2]):
        first.setdefault(bound, f"{bound}, first seen between days {start:.5g} and {end:.5g}")
    if first:
        return False, _left(list(first.values()))
    if any(any(folder.glob(pattern)) for pattern in _BLOWUP_FILES):
        return False, "The run left the physical bounds when it blew up."
    if checked:
        return True, "The run stayed within the physical bounds at every step."
    return None, "The run has no record of the physical bounds at every step; nothing in its history is beyond them."


def _left(details: list[str]) -> str:
    return f"The run left the physical bounds: {'; '.join(details)}."


def _shows_every_step(tape: Tape, state: Tape | None) -> bool:
    """Whether no excursion, at any time of the state's history or in any column, can hide from this tape."""
    is_whole = tape.fields["NNBOUND"].statistic in ("maximum", "mean") or tape.interval < 1 / STEPS_PER_DAY + TOLERANCE
    start, end = (state or tape).period
    covered = np.clip(np.minimum(tape.end, end) - np.maximum(tape.start, start), 0, None).sum()
    has_all_columns = tape.grid.is_global and tape.grid.lon.size >= 2 * tape.grid.lat.size
    is_thinned = any(int(file.attributes.get("hist_lon_stride", 1)) > 1 for file in tape.files)
    return bool(is_whole and covered > end - start - 10 * TOLERANCE and has_all_columns and not is_thinned)


def _flagged(tape: Tape) -> Iterator[Finding]:
    names = dict(enumerate(statements(), start=1)) if tape.fields["NNBOUND"].statistic != "mean" else {}
    with suppress(BadValues):
        for block in tape.read():
            for start, end, flags in zip(block.start, block.end, block.values["NNBOUND"], strict=True):
                numbers = np.unique(flags[flags > 0]).tolist()
                is_exact = all(number in names for number in numbers)  # and not averaged or regridded
                for bound in [names[number] for number in numbers] if is_exact else ["one of them"]:
                    yield bound, start, end


def _beyond(tape: Tape, variables: dict[str, str]) -> Iterator[Finding]:
    """A mean beyond a bound shows that some step was."""
    bounds = Bounds(tape.grid.p0 * tape.grid.hyam, tape.grid.hybm)
    with suppress(Refusal):  # a flux that cannot be read shows nothing, and the score does not need it
        tape.check()
        for block in tape.read():
            for i, (start, end) in enumerate(zip(block.start, block.end, strict=True)):
                columns = {variables[name]: it[i].reshape(*it.shape[1:-2], -1) for name, it in block.values.items()}
                for breach in bounds.check(columns)[1]:
                    yield breach.bound, start, end
