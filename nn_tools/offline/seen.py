"""Whether the records that a bundle is scored on are those that it learned from."""

from collections.abc import Sequence
from typing import Any

from hybridcam.constants import STEPS_PER_DAY
from nn_tools.history import forcing_differences
from nn_tools.samples import History, Record

_SPLITS = {"validation": "validation", "train": "training"}  # validation days may lie among the training days


def seen_records(
    provenance: dict[str, Any], source: History, records: Sequence[Record]
) -> tuple[dict[str, int], list[str]]:
    """How many of the records lie in the bundle's training and its validation periods, and sentences that say so."""
    counts, notes = dict.fromkeys(reversed(_SPLITS.values()), 0), []
    try:
        data = provenance.get("data", {})
        for case in sorted({record.case for record in records}):
            steps = {record.step for record in records if record.case == case}
            for learned, periods in data.get("cases", {}).items():
                is_same = _has_marks(source, case, periods)
                if is_same or (is_same is None and learned == case and _is_alike(data, source, case)):
                    for split in (split for split in _SPLITS if split in periods):
                        first, last = (round(periods[split][key] * STEPS_PER_DAY) for key in ("first_day", "last_day"))
                        if seen := {step for step in steps if first <= step <= last}:
                            steps -= seen
                            counts[_SPLITS[split]] += len(seen)
                            notes.append(_note(len(seen), len(records), case, _SPLITS[split], bool(is_same)))
    except (AttributeError, KeyError, TypeError, ValueError):
        notes.append("its provenance.json does not say in the usual form what it was trained on")
    return counts, notes


def _has_marks(source: History, case: str, periods: dict[str, Any]) -> bool | None:
    """Whether a run is the one that was marked, by the latest marked step that it holds: runs may share a start."""
    marks = {int(step): mark for period in periods.values() for step, mark in period.get("marks", {}).items()}
    found = source.marks(case, marks)
    return found[max(found)] == marks[max(found)] if found else None


def _is_alike(data: dict[str, Any], source: History, case: str) -> bool:
    """All that can be told without marks: the same latitudes and, where that is recorded, the same forcing."""
    records = sum(period["records"] for periods in data["cases"].values() for period in periods.values())
    same_latitudes = sum(data["samples"].values()) == records * data["longitudes"] * source.grid.lat.size
    return same_latitudes and not all(
        forcing_differences(it, source.forcings[case]) for it in data.get("forcing", [{}])
    )


def _note(seen: int, total: int, case: str, kind: str, certain: bool) -> str:
    if certain:
        return f"{seen} of the {total} records are its own {kind} records, from {case}, so this is no independent test"
    return (
        f"{seen} of the {total} records may be its own {kind} records: they have the same case name, {case}, and days"
    )
