"""The commands that compare, diagnose and regrid."""

import json
from pathlib import Path
from typing import Any

import click

from case_scripts.commands.options import (
    EXISTING,
    FOLDER,
    NETWORK,
    PATH,
    ManyHistoryFiles,
    Range,
    days_option,
    json_option,
)
from hybridcam.errors import Refusal
from hybridcam.files import require_vacant
from hybridcam.progress import ProgressBar


@click.command()
@click.argument("case", type=FOLDER)
@click.option("--reference", required=True, type=FOLDER, metavar="CASE", help="The run to compare with.")
@click.option(
    "--spinup-days",
    type=click.FloatRange(min=0),
    default=0,
    metavar="DAYS",
    help="Leave the reference's first days out of its mean.",
)
@click.option("--twin", type=FOLDER, metavar="CASE", help="The reference with other weather, for the noise floor.")
@click.option("--any-forcing", is_flag=True, help="Compare runs whose forcings differ.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON, in K and kg/kg.")
def score(case: Path, reference: Path, spinup_days: float, twin: Path | None, any_forcing: bool, as_json: bool) -> None:
    """Coupled errors of CASE against a reference run.

    Each may be a case, or a folder of CAM history files.
    """
    from case_scripts.cases.scoring import score_case

    scored = score_case(case, reference, spinup_days, twin, any_forcing)
    result, state, days = scored.score, scored.state, scored.days_survived
    if as_json:
        click.echo(json.dumps(result.to_dict() | {"state": state, "days_survived": days}, indent=2))
        return
    click.echo(f"Days survived: {days:.4g}" + (f" ({state})" if state else ""))
    if result.windows:
        click.echo(f"{'RMSE':<34}{'error':>9}{'noise floor':>13}")
        for label, name, scale in (
            ("temperature, K", "temperature", 1),
            ("humidity, g/kg", "humidity", 1000),
            ("zonal-mean temperature, K", "zonal_temperature", 1),
            ("zonal-mean humidity, g/kg", "zonal_humidity", 1000),
        ):
            floor = getattr(result, f"floor_{name}")
            shown = "-" if floor is None else f"{scale * floor:.3f}"
            click.echo(f"{label:<34}{scale * getattr(result, name):>9.3f}{shown:>13}")
    if result.limited_share is not None and result.water_added is not None:
        added = 86400 * result.water_added
        click.echo(
            f"The water limit acted in {result.limited_share:.2%} of cells and steps, and added {added:.2g} mm/day."
        )
    click.echo("\n".join(result.explanation()))


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--grid", required=True, metavar="NLATxNLON", help="The new Gaussian grid, such as 64x128.")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE", help="The file to make.")
def regrid(file: Path, grid: str, out: Path) -> None:
    """Move a CAM initial or history FILE to another grid.

    Global integrals of mass, water and heat are kept.
    """
    from case_scripts.settings import parse_grid
    from nn_tools.regrid import regrid_file

    try:
        shape = parse_grid(grid)
    except ValueError as error:
        raise Refusal(str(error)) from error
    regrid_file(file, out, *shape)
    click.echo(f"Wrote {out}")


@click.command(cls=ManyHistoryFiles)
@click.argument("folders", metavar="BUNDLE...|CASE", nargs=-1, required=True, type=NETWORK)
@click.option(
    "--history", multiple=True, type=EXISTING, metavar="FILE...", help="Bundles: the source of the mean state."
)
@days_option
@click.option(
    "--latitudes",
    type=Range("latitudes such as -15:15"),
    metavar="SOUTH:NORTH",
    help="Bundles: the band of the mean state.  [default: -15:15]",
)
@click.option(
    "--steps",
    type=click.IntRange(0, 480),
    metavar="N",
    help="A crashed case: run it again to record N steps before the crash; 0 for none.  [default: 48]",
)
@click.option(
    "--snapshots",
    type=click.IntRange(0, 120),
    metavar="N",
    help="A case's drift: run it again to record N instants; 0 uses its history.  [default: 0]",
)
@click.option("--out", type=PATH, metavar="FILE", help="The page to make.  [default: diagnosis.html; none with --json]")
@json_option
def diagnose(
    folders: tuple[Path, ...],
    history: tuple[Path, ...],
    days: tuple[float, float] | None,
    latitudes: tuple[float, float] | None,
    steps: int | None,
    snapshots: int | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """The linear stability of a BUNDLE, or how a CASE crashed or drifts.

    Several bundles stand for their ensemble mean.
    """
    page = out or (None if as_json else Path("diagnosis.html"))
    if page:
        require_vacant(page, folder=False)
    result: Any
    if (folders[0] / "case.toml").is_file():
        if len(folders) > 1 or history or days or latitudes:
            raise click.UsageError("a case is diagnosed alone, without --history, --days or --latitudes")
        from case_scripts.case import Case
        from case_scripts.replay import examine_crash, examine_drift

        if steps is not None and snapshots is not None:
            raise click.UsageError("give --steps for a crash or --snapshots for a drift, not both")
        case = Case.open(folders[0])
        crashed = case.settings.host == "builtin" and case.status().state == "crashed"
        if steps is not None or (crashed and snapshots is None):
            with ProgressBar("Running again") as progress:
                result = examine_crash(case, 48 if steps is None else steps, progress)
        else:
            with ProgressBar("Running again" if snapshots else "Reading history") as progress:
                result = examine_drift(case, snapshots or 0, progress)
    else:
        if not history or steps is not None or snapshots is not None:
            raise click.UsageError(
                f"{folders[0]} is not a case, and a bundle needs --history and takes no --steps or --snapshots"
            )
        from nn_tools.diagnosis.stability import TROPICS, analyse_stability
        from nn_tools.samples import Window

        south, north = latitudes or TROPICS
        band, window = (max(south, -90), min(north, 90)), Window(*days or ())
        with ProgressBar("Reading history") as progress:
            result = analyse_stability(folders, history, latitudes=band, window=window, progress=progress)
    if page:
        from nn_tools.diagnosis.page import write_page

        write_page(result, page)
    click.echo(json.dumps(result.to_dict()) if as_json else "\n".join([*result.summary(), f"Wrote {page}"]))
