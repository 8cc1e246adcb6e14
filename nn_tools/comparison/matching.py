"""Runs grouped into climates by their recorded forcing, with their references and base climate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from hybridcam.climates import CONTROL, SST_OFFSET, Forcing
from hybridcam.errors import Refusal
from hybridcam.formats import Format
from hybridcam.progress import Progress
from nn_tools.comparison.reading import read_run
from nn_tools.comparison.run import Run
from nn_tools.comparison.scorecards import Scorecard, scorecard
from nn_tools.comparison.series import Period
from nn_tools.comparison.summary import Summary, summarize
from nn_tools.history.forcing import differing_keys, shown

FORMAT = Format("comparison")


@dataclass(frozen=True)
class Source:
    """A folder of history, and what else is known of its run."""

    folder: Path
    state: str | None = None  # None for a folder that is no case
    days_survived: float | None = None
    model: str | None = None  # the same for runs of one model, if that is known


@dataclass(eq=False)
class Entry:
    name: str
    source: Source
    run: Run
    summary: Summary
    climate: "Climate" = field(init=False)
    base: "Entry | None" = None  # the same model in the base climate
    card: Scorecard = field(init=False)

    @property
    def reference(self) -> "Entry | None":
        return None if self.climate.reference is self else self.climate.reference

    def to_dict(self) -> dict[str, Any]:
        others = {"reference": self.reference, "base": self.base}
        return (
            {"name": self.name, "folder": str(self.source.folder), "state": self.source.state}
            | {"climate": self.climate.name}
            | {key: other and other.name for key, other in others.items()}
            | {key: value for key, value in self.summary.items() if key not in ("format", "numbers", "needs")}
            | self.card.to_dict()
        )


@dataclass(eq=False)
class Climate:
    forcing: Forcing
    reference: Entry | None = None
    runs: list[Entry] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return [*self.runs, *filter(None, [self.reference])]

    @property
    def name(self) -> str:
        changed = differing_keys(self.forcing, CONTROL)
        names = [f"{self.forcing[k]:+g}K" if k == SST_OFFSET else f"{k} = {shown(self.forcing[k])}" for k in changed]
        return ", ".join(names) or ("Control" if SST_OFFSET in self.forcing else "Sea surface not recorded")


@dataclass(frozen=True)
class Comparison:
    runs: list[Entry]
    references: list[Entry]
    climates: list[Climate]

    def to_dict(self) -> dict[str, Any]:
        parts = {"runs": self.runs, "references": self.references}
        return FORMAT.stamped({key: [entry.to_dict() for entry in entries] for key, entries in parts.items()})


def compare_runs(
    runs: Sequence[Path | Source],
    references: Sequence[Path | Source] = (),
    *,
    days: Period | None = None,
    progress: Progress | None = None,
) -> Comparison:
    sources = [one if isinstance(one, Source) else Source(Path(one)) for one in (*runs, *references)]

    def report(before: int, done: float, total: float) -> None:
        if progress:
            progress(before + done / total, len(sources))

    names = _names([source.folder for source in sources])
    entries = [_entry(names[i], source, days, partial(report, i)) for i, source in enumerate(sources)]
    judged, standards = entries[: len(runs)], entries[len(runs) :]
    climates = _climates(judged, standards)
    _pair(climates)
    for entry in [*standards, *judged]:
        entry.card = _card(entry, bool(standards))
    return Comparison(judged, standards, climates)


def _names(folders: list[Path]) -> list[str]:
    """The shortest ends of their paths that tell them apart."""
    paths = [folder.absolute().parts if folder.name else folder.resolve().parts for folder in folders]

    def name(path: tuple[str, ...]) -> str:
        others = [other for other in paths if other != path]
        depth = next((n for n in range(1, len(path)) if all(other[-n:] != path[-n:] for other in others)), len(path))
        return str(Path(*path[-depth:]))

    return [name(path) for path in paths]


def _entry(name: str, source: Source, days: Period | None, progress: Progress) -> Entry:
    run = read_run(source.folder, days, progress)
    if run.period is None and source.state is None:
        raise Refusal(f"{source.folder} is not a case, and holds no history with temperature, wind, rain or fluxes")
    if run.period and days and run.window[0] >= run.window[1]:
        raise Refusal(
            f"{source.folder} has no history in the days asked for, only from {run.period[0]:g} to {run.period[1]:g}"
        )
    return Entry(name, source, run, summarize(run))


def _climates(runs: list[Entry], references: list[Entry]) -> list[Climate]:
    """In the order of the runs. One that records too little to choose between two climates joins neither."""
    climates: list[Climate] = []
    for entry in [*references, *sorted(runs, key=lambda entry: -len(entry.run.forcing or {}))]:
        forcing = entry.run.forcing or {}
        alike = [climate for climate in climates if not differing_keys(climate.forcing, forcing)]
        if entry in references and alike:
            raise Refusal(
                f"the references {alike[0].entries[0].name} and {entry.name} record no difference in their forcing; "
                "give one for each climate, and the other as a case"
            )
        if len(alike) > 1:
            alike = [climate for climate in alike if climate.forcing == forcing]
        if not alike:
            alike = [Climate(forcing, entry if entry in references else None)]
            climates += alike
        entry.climate = alike[0]
        entry.climate.forcing = forcing | entry.climate.forcing
    for entry in runs:
        entry.climate.runs.append(entry)
    return list(dict.fromkeys(entry.climate for entry in [*runs, *references]))


def _pair(climates: list[Climate]) -> None:
    """The base climate is the one nearest to the control."""
    known = [climate for climate in climates if climate.runs and SST_OFFSET in climate.forcing]
    known.sort(key=lambda climate: (len(differing_keys(climate.forcing, CONTROL)), abs(climate.forcing[SST_OFFSET])))
    for climate in known[1:]:
        for entry in climate.runs:
            model, others = entry.source.model, known[0].runs
            alone = len(climate.runs) == len(others) == 1 and None in (model, others[0].source.model)
            same = (other for other in others if alone or (model and other.source.model == model))
            entry.base = next((other for other in same if other.summary["grid"] == entry.summary["grid"]), None)
            if entry.base is None and entry.run.period:
                entry.run.notes.append(
                    f"It has no response: no run in {known[0].name} is known to be of the same model."
                )


def _card(entry: Entry, has_references: bool) -> Scorecard:
    base, reference, source = entry.base, entry.reference, entry.source
    others = (one.summary if one else None for one in (reference, base, base and base.reference))
    card = scorecard(entry.summary, *others)
    notes, faults = entry.run.notes + card.notes, []
    if source.state == "crashed":
        faults.append(f"The run crashed after {source.days_survived:.3g} days.")
    if entry.run.period is None:
        notes.append("It has no history yet: no interval of its tapes (nhtfrq) has ended.")
    elif reference is None and has_references and entry.climate.reference is None:
        notes.append("No reference is known to have its forcing, so it is judged against none.")
    elif reference and reference.run.period is None:
        notes.append("Its reference has no history yet.")
    elif reference and not all(SST_OFFSET in (one.run.forcing or {}) for one in (entry, reference)):
        notes.append("The run or its reference does not record its sea surface, so they may be of different climates.")
    if reference:
        notes += [f"In the reference itself: {finding}" for finding in reference.card.findings]
    if not entry.climate.runs:
        notes.append("No case is known to have this reference's forcing.")
    return replace(card, notes=notes, faults=faults)
