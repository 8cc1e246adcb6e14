"""create_case, and the commands that work on one case."""

import json
import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cam_mods.constants import CLIMATES
from cam_mods.errors import Refusal
from cam_mods.files import members, published

if TYPE_CHECKING:
    from case_scripts.case import Case

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)


class NetworkFolder(click.Path):
    """`robust` is the shipped network, unless a bundle of that name is at hand."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "robust" and not members(value)[0].joinpath("model.txt").exists():
            from case_scripts.namelist import TEMPLATES

            value = TEMPLATES / "networks" / "robust"
        return super().convert(value, param, ctx)


folder_argument = click.argument("folder", type=PATH, metavar="DIR")
climate_option = click.option("--climate", type=click.Choice(CLIMATES, False), required=True)
host_option = click.option("--host", type=click.Choice(["builtin", "spcam3"], False), default="builtin")
image_option = click.option("--image", type=PATH, metavar="SIF", help="The Apptainer image for the scripts to use.")
set_option = click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A namelist override.")
input_data_option = click.option("--input-data", type=FOLDER, help="spcam3: the folder of its input data.")


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


length_options = stacked(
    click.option("--days", type=click.FloatRange(0, 36500, min_open=True), help="Length in days."),
    click.option("--steps", type=COUNT, help="Length in steps of 30 minutes."),
)
case_options = stacked(
    climate_option,
    click.option(
        "--physics",
        type=click.Choice(["sp", "nn"], False),
        required=True,
        help="sp: the superparameterized reference. nn: a network in its place.",
    ),
    click.option(
        "--network",
        "networks",
        type=NetworkFolder(exists=True, file_okay=False, path_type=Path),
        multiple=True,
        help="A bundle, or `robust` for the shipped one; several are averaged.",
    ),
    click.option("--grid", default="64x128", help="Gaussian latitudes x longitudes."),
    length_options,
    click.option("--initial", type=FILE, help="A CAM initial file on any Gaussian grid. [default: a spun-up state]"),
    host_option,
    set_option,
    click.option("--ranks", type=COUNT, default=1, help="MPI ranks."),
    click.option("--launcher", metavar="COMMAND", help="Starts the ranks, such as 'srun -n {ranks}'."),
    image_option,
    click.option("--cam-exe", type=FILE, help="spcam3: your finished executable."),
    click.option("--cam-build", type=FILE, help="spcam3: your script that builds one."),
    input_data_option,
    click.option(
        "--upstream-humidity",
        type=click.Choice(["specific", "relative"], False),
        help="spcam3: --cam-exe is an unmodified upstream build, compiled for this humidity input.",
    ),
)


def absolute(path: Path | None) -> str | None:
    return str(path.resolve()) if path else None


def _length(days: float | None, steps: int | None, overrides: str, default_days: float | None = None) -> int:
    from case_scripts.case_creation import steps_in

    if days and steps:
        raise click.UsageError("Give --days or --steps, not both.")
    days = days or default_days
    if steps:
        return steps
    if not days:
        raise click.UsageError("Give a number of --days or --steps.")
    if math.isnan(days) or not steps_in(days, overrides):
        raise click.UsageError(f"--days {days:g} does not make one step.")
    return steps_in(days, overrides)


def _create(folder: Path, options: dict[str, Any]) -> "Case":
    from case_scripts.case_creation import create, default_initial, override_text

    overrides = override_text(options["settings"])
    values = {key: options[key] for key in ("host", "climate", "physics", "grid", "ranks", "launcher")}
    values["steps"] = _length(options["days"], options["steps"], overrides, default_days=365)
    values["image"] = absolute(options["image"])
    values["spcam3"] = {key: absolute(options[key]) for key in ("cam_exe", "cam_build", "input_data")}
    values["spcam3"]["upstream_humidity"] = options["upstream_humidity"]
    initial = options["initial"] or (default_initial(options["climate"]) if options["host"] == "builtin" else None)
    return create(folder, values, overrides, initial, options["networks"])


@contextmanager
def _step_bar(case: "Case") -> Iterator[Callable[[int], None]]:
    from case_scripts.progress import progress_bar

    with progress_bar(case.settings.steps, case.host.progress().steps_done, "{n_fmt}/{total_fmt} steps") as bar:
        yield lambda steps_done: bar.update(steps_done - bar.n) if steps_done > bar.n else None


@click.command()
@folder_argument
@case_options
def create_case(folder: Path, **options: Any) -> None:
    """Make the case folder DIR for one run, of 365 days unless told otherwise."""
    made = _create(folder, options)
    click.echo(f"Created {folder}: {made.settings.steps} steps at {made.settings.grid}.")
    click.echo("Start it with `hybridcam case run DIR`, or with its case.submit.")


@click.command()
@case_options
@click.option("--out", type=PATH, metavar="DIR", help="Write atm_in and its inputs there. [default: print atm_in]")
def namelist(out: Path | None, **options: Any) -> None:
    """Generate and check the namelist of a run."""
    import tempfile

    from case_scripts.case_creation import refuse_existing

    if out:
        refuse_existing(out)
    with tempfile.TemporaryDirectory() as temporary:
        made = _create(Path(temporary) / (out.resolve().name if out else "case"), options)
        if not out:
            click.echo((made.folder / "run" / "atm_in").read_text(), nl=False)
            return
        with published(out.resolve()) as scratch:
            shutil.copytree(made.folder / "run", scratch / "run", symlinks=True)
            if (made.folder / "inputs").exists():
                shutil.copytree(made.folder / "inputs", scratch / "inputs")
    click.echo(f"Wrote {out / 'run' / 'atm_in'}; start the host in that folder.")


@click.command("spin-up")
@climate_option
@click.option("--days", type=click.IntRange(1, 36500), required=True)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The initial file to make.")
@click.option("--grid", default="16x32", help="Gaussian latitudes x longitudes.")
@click.option("--initial", type=FILE, help="Start from this file. [default: the analytic state]")
@click.option("--ranks", type=COUNT, default=1, help="MPI ranks.")
@click.option("--keep", is_flag=True, help="Keep the case and its daily means beside FILE.")
@click.option("--settle-stratosphere", "settle", is_flag=True, help="End by filling it with the water found at 55 hPa.")
@set_option
def spin_up(
    climate: str,
    days: int,
    out: Path,
    grid: str,
    initial: Path | None,
    ranks: int,
    keep: bool,
    settle: bool,
    settings: list[str],
) -> None:
    """Make a CAM initial file with the reference model. Resumes if repeated."""
    from case_scripts.case_creation import override_text
    from case_scripts.spin_up import finish_spin_up, spin_up_case

    made = spin_up_case(out, climate, grid, days, override_text(settings), initial)
    with _step_bar(made) as watch:
        finish_spin_up(made, out, ranks, watch, keep, settle)
    click.echo(f"Wrote {out}")


def _open(folder: Path) -> "Case":
    from case_scripts.case import Case

    return Case.open(folder)


@click.group()
def case() -> None:
    """Build, run, queue or inspect a case made by create_case."""


@case.command()
@folder_argument
def build(folder: Path) -> None:
    """Check the case, generate its namelist and make its host ready."""
    from case_scripts import case_runner

    case_runner.build(_open(folder))
    click.echo(f"Built {folder}")


@case.command()
@folder_argument
@click.option("--ranks", type=COUNT, help="MPI ranks. [default: those of case.toml]")
@click.option("--stop-after", type=COUNT, metavar="STEPS", help="Checkpoint and stop after this many more steps.")
def run(folder: Path, ranks: int | None, stop_after: int | None) -> None:
    """Run the case on this machine, or resume it."""
    from case_scripts import case_runner

    opened = _open(folder)
    with _step_bar(opened) as watch:
        outcome = case_runner.run(opened, ranks, stop_after, watch)
        watch(outcome.steps_done)
    click.echo(f"{folder}: {outcome}")


@case.command()
@folder_argument
def submit(folder: Path) -> None:
    """Check the case and queue it on Slurm; without Slurm, run it here."""
    from case_scripts.scripts import running_image, write_case_scripts

    opened = _open(folder)
    write_case_scripts(opened)
    script = opened.folder / "case.submit"
    if running_image():
        _prepare(opened)
        click.echo(f"Slurm is outside the image. To queue the case, run this there:\n  {script}")
    else:
        os.execvp("bash", ["bash", str(script)])


def _prepare(opened: "Case") -> None:
    from case_scripts import case_runner
    from case_scripts.scripts import write_case_scripts

    now = opened.status()
    if now.state in ("completed", "crashed"):
        raise Refusal(f"{opened.folder} has {now}, so there is nothing to run")
    case_runner.build(opened)
    write_case_scripts(opened, ["case.run"])


@case.command(hidden=True)
@folder_argument
def prepare(folder: Path) -> None:
    """For case.submit: check, build, and write the batch script."""
    _prepare(_open(folder))


@case.command()
@folder_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(folder: Path, as_json: bool) -> None:
    """Show the state: created, running, stopped, completed, crashed or failed."""
    now = _open(folder).status()
    click.echo(json.dumps(asdict(now), indent=1) if as_json else f"{folder}: {now}")


@case.command()
@folder_argument
@length_options
def extend(folder: Path, days: float | None, steps: int | None) -> None:
    """Make the run longer by so many days or steps."""
    from case_scripts import case_runner
    from case_scripts.toml_files import read_settings_text

    opened = _open(folder)
    longer = case_runner.extend(opened, _length(days, steps, read_settings_text(opened.folder / "user_nl_cam")))
    click.echo(f"{folder} now has {longer.settings.steps} steps; run or submit it to continue.")


@case.command()
@folder_argument
@click.argument("new", type=PATH)
def clone(folder: Path, new: Path) -> None:
    """Make the case NEW with the settings and inputs of DIR, and none of its output."""
    from case_scripts import case_creation

    case_creation.clone(_open(folder), new)
    click.echo(f"Created {new}")
