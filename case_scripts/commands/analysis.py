"""The commands that compare and regrid model output."""

import json
from pathlib import Path

import click

from cam_mods.errors import Refusal

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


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
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON, in K and kg/kg.")
def score(case: Path, reference: Path, spinup_days: float, as_json: bool) -> None:
    """Coupled errors of CASE against a reference run.

    Each may be a case, or a folder of CAM history files.
    """
    from case_scripts.case import Case
    from case_scripts.namelist import GROUP
    from nn_tools.coupled import score_run

    result = score_run(case, reference, spinup_days=spinup_days)
    state, days = None, result.days_recorded
    cases = [Case.open(folder) if (folder / "case.toml").exists() else None for folder in (case, reference)]
    if cases[0]:
        status = cases[0].status()
        state, days = status.state, status.steps_done * cases[0].namelist()[GROUP]["dtime"] / 86400
        if cases[1] and cases[0].settings.climate != cases[1].settings.climate:
            result.notes.append(
                f"The climates differ: {cases[0].settings.climate} against {cases[1].settings.climate}."
            )
    if not result.windows and state != "crashed":
        raise Refusal(f"{case} has no history to score: run it until its first history interval (nhtfrq) has ended")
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


COMMANDS = [score, regrid]
