"""The folder of a comparison. Only the same comparison, made again, may replace what it holds."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant, sha256
from nn_tools.comparison.matching import FORMAT, Comparison
from nn_tools.comparison.series import Period

PAGE, RECORD = "comparison.html", "comparison.json"


def _request(runs: Sequence[Path], references: Sequence[Path], days: Period | None) -> dict[str, Any]:
    folders = {"runs": runs, "references": references}
    resolved = {key: [str(path.resolve()) for path in paths] for key, paths in folders.items()}
    return resolved | {"days": days and "{:g}:{:g}".format(*days)}


def replaceable_files(folder: Path, runs: Sequence[Path], references: Sequence[Path], days: Period | None) -> list[str]:
    """The files of an earlier comparison of the same runs and days; none in a vacant place. All else is refused."""
    if not (folder / RECORD).is_file():
        require_vacant(folder)
        return []
    record = FORMAT.read(folder / RECORD, "remove it or choose another folder")
    if record.get("request") != _request(runs, references, days) or not isinstance(record.get("sha256"), dict):
        raise Refusal(
            f"{folder} holds another comparison, which is never overwritten; remove it or choose another name"
        )
    own = [path for path in folder.iterdir() if path.name in record["sha256"]]
    for path in own:
        if sha256(path) != record["sha256"][path.name]:
            raise Refusal(f"{path} was changed after it was written, and is never overwritten; move it away")
    return [*(path.name for path in own), RECORD]


def write_comparison(comparison: Comparison, folder: Path) -> Path:
    """Write the page, with its numbers beside it, and return its path."""
    runs, references = ([e.source.folder for e in entries] for entries in (comparison.runs, comparison.references))
    asked = runs, references, comparison.runs[0].run.days
    if not (earlier := replaceable_files(folder, *asked)):
        with published(folder) as scratch:
            scratch.mkdir()
            _write(comparison, _request(*asked), scratch)
        return folder / PAGE
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as temporary:
        names = _write(comparison, _request(*asked), Path(temporary))
        for name in set(names) - set(earlier):
            require_vacant(folder / name, folder=False)
        for name in set(earlier) - set(names):
            (folder / name).unlink()
        for name in names:
            Path(temporary, name).replace(folder / name)
    return folder / PAGE


def _write(comparison: Comparison, request: dict[str, Any], folder: Path) -> list[str]:
    from nn_tools.comparison import page, tables
    from nn_tools.comparison.fields import fields_of

    fields = {entry: fields_of(entry.run) for entry in [*comparison.runs, *comparison.references]}
    datasets, names = tables.write_datasets(comparison, fields, folder), tables.write_tables(fields, folder)
    (folder / PAGE).write_text(page.render(comparison, fields, datasets, [*names, RECORD]), encoding="utf-8")
    names += [*filter(None, datasets.values()), PAGE]
    digests = {name: sha256(folder / name) for name in names}
    FORMAT.write(folder / RECORD, comparison.to_dict() | {"request": request, "sha256": digests}, indent=1)
    return [*names, RECORD]
