"""The command that compares the climates of runs."""

import json
from pathlib import Path

import click

from case_scripts.commands.options import FOLDER, PATH, Range, json_option
from hybridcam.progress import ProgressBar


@click.command()
@click.argument("cases", metavar="CASE...", nargs=-1, required=True, type=FOLDER)
@click.option(
    "--reference",
    "references",
    multiple=True,
    type=FOLDER,
    metavar="CASE",
    help="The run to judge those of its forcing against. Give one for each climate.",
)
@click.option(
    "--days", type=Range(), help="The model days to average.  [default: all but the first fifth, or the first 30]"
)
@click.option("--out", type=PATH, metavar="DIR", help="The folder to make.  [default: comparison; none with --json]")
@json_option
def compare(
    cases: tuple[Path, ...],
    references: tuple[Path, ...],
    days: tuple[float, float] | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """The whole climate of each CASE on one page, and what is wrong with it.

    Each may be a case, finished or not, or a folder of CAM history files. Repeat the command to update the page.
    """
    from case_scripts.cases.sources import source_of
    from nn_tools.comparison.folder import replaceable_files, write_comparison
    from nn_tools.comparison.matching import compare_runs

    folder = out or (None if as_json else Path("comparison"))
    earlier = folder and replaceable_files(folder, cases, references, days)
    with ProgressBar("Reading history") as progress:
        result = compare_runs([*map(source_of, cases)], [*map(source_of, references)], days=days, progress=progress)
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2))
    else:
        for entry in result.runs:
            against = f" against {entry.reference.name}" if entry.reference else ""
            click.echo("\n  ".join([f"{entry.name} ({entry.climate.name}){against}", *entry.card.lines()]))
    if folder:
        page = write_comparison(result, folder)
        click.echo(f"Wrote {page}" + ", in place of the earlier one of these runs" * bool(earlier), err=as_json)
