"""create_case, and the commands that work on one case."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from case_scripts.commands.options import (
    COUNT,
    EXISTING,
    FILE,
    PATH,
    absolute,
    folder_argument,
    host_option,
    image_option,
    input_data_option,
    json_option,
    stacked,
)
from hybridcam.constants import Physics
from hybridcam.progress import ProgressBar

if TYPE_CHECKING:
    from case_scripts.case import Case


class NetworkFolder(click.Path):
    """`robust` is the shipped network, unless a bundle of that name is at hand."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from case_scripts.cases.creation import network_folder

        return super().convert(network_folder(value), param, ctx)


def _climate(text: str) -> str:
    from case_scripts.settings import parse_climate

    return parse_climate(text)


climate_option = click.option(
    "--climate",
    type=_climate,
    metavar="NAME",
    required=True,
    help="control, or plusNk or minusNk for a sea N K off it.",
)
set_option = click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A namelist override.")


length_options = stacked(
    click.option("--days", type=click.FloatRange(0, 36500, min_open=True), help="Length in days."),
    click.option("--steps", type=COUNT, help="Length in steps of 30 minutes."),
)
case_options = stacked(
    climate_option,
    click.option(
        "--physics",
        type=click.Choice(get_args(Physics), False),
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
    click.option(
        "--initial", type=EXISTING, help="A CAM initial file, or a completed case. [default: a spun-up state]"
    ),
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


def _length(days: float | None, steps: int | None, overrides: str, default_days: float | None = None) -> int:
    from case_scripts.cases.creation import steps_in

    if days and steps:
        raise click.UsageError("Give --days or --steps, not both.")
    days = days or default_days
    if steps:
        return steps
    if not days:
        raise click.UsageError("Give a number of --days or --steps.")
    return steps_in(days, overrides)


def _create(folder: Path, options: dict[str, Any], must_fit: bool) -> tuple["Case", str]:
    """The case, and what it starts from."""
    from case_scripts.cases.creation import create, override_text
    from case_scripts.cases.starts import chosen_start

    overrides = override_text(options["settings"])
    values = {key: options[key] for key in ("host", "climate", "physics", "grid", "ranks", "launcher")}
    values["steps"] = _length(options["days"], options["steps"], overrides, default_days=365)
    values["image"] = absolute(options["image"])
    values["spcam3"] = {key: absolute(options[key]) for key in ("cam_exe", "cam_build", "input_data")}
    values["spcam3"]["upstream_humidity"] = options["upstream_humidity"]
    with chosen_start(options["initial"], options["host"], options["climate"], overrides) as start:
        made = create(folder, values, start.overrides + overrides, start.path, options["networks"], must_fit=must_fit)
    made.note("start", start.description)
    return made, start.description


def _size(case: "Case") -> str:
    from case_scripts.cases.disk import described, still_to_write

    return f"It will write {described(still_to_write(case))}."


@contextmanager
def _step_bar(case: "Case") -> Iterator[Callable[[int], None]]:
    with ProgressBar("{n_fmt}/{total_fmt} steps", done=case.host.progress().steps_done) as bar:
        yield lambda steps_done: bar(steps_done, case.settings.steps)


@click.command()
@folder_argument
@case_options
def create_case(folder: Path, **options: Any) -> None:
    """Make the case folder DIR for one run, of 365 days unless told otherwise."""
    made, start = _create(folder, options, must_fit=True)
    click.echo(f"Created {folder}: {made.settings.steps} steps at {made.settings.grid}, from {start}.")
    click.echo(_size(made))
    click.echo("Start it with `hybridcam case run DIR`, or with its case.submit.")


@click.command()
@case_options
@click.option("--out", type=PATH, metavar="DIR", help="Write atm_in and its inputs there. [default: print atm_in]")
def namelist(out: Path | None, **options: Any) -> None:
    """Generate and check the namelist of a run."""
    from case_scripts.cases.creation import export_namelist

    text = export_namelist(lambda folder: _create(folder, options, must_fit=False)[0], out)
    click.echo(f"Wrote {out / 'run' / 'atm_in'}; start the host in that folder." if out else text.rstrip())


@click.command("spin-up")
@climate_option
@click.option("--days", type=click.IntRange(1, 36500), required=True)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The initial file to make.")
@click.option("--grid", default="16x32", help="Gaussian latitudes x longitudes.")
@click.option("--initial", type=EXISTING, help="Start from this file or completed case. [default: the analytic state]")
@click.option("--ranks", type=COUNT, default=1, help="MPI ranks.")
@click.option("--keep", is_flag=True, help="Keep the case and its daily means beside FILE.")
@click.option("--settle-stratosphere", "settle", is_flag=True, help="Then fill it with water, and run on a quarter.")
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
    from case_scripts.cases.creation import override_text
    from case_scripts.cases.spin_up import SpinUp

    wanted = SpinUp(climate, grid, days, override_text(settings), initial, ranks, _step_bar)
    kept = wanted.make(out, keep=keep, settle=settle)
    click.echo(f"Wrote {out}" + f"; {kept} stays, since it holds files of yours" * bool(kept and not keep))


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
    from case_scripts.cases import runner

    runner.build(_open(folder))
    click.echo(f"Built {folder}")


@case.command()
@folder_argument
@click.option("--ranks", type=COUNT, help="MPI ranks. [default: those of case.toml]")
@click.option("--stop-after", type=COUNT, metavar="STEPS", help="Checkpoint and stop after this many more steps.")
def run(folder: Path, ranks: int | None, stop_after: int | None) -> None:
    """Run the case on this machine, or resume it."""
    from case_scripts.cases import runner

    opened = _open(folder)
    with _step_bar(opened) as watch:
        outcome = runner.run(opened, ranks, stop_after, watch)
        watch(outcome.steps_done)
    click.echo(f"{folder}: {outcome}")


@case.command()
@folder_argument
def submit(folder: Path) -> None:
    """Check the case and queue it on Slurm; without Slurm, run it here."""
    from case_scripts.cases import runner
    from case_scripts.schedulers.scripts import running_image, write_case_scripts

    opened = _open(folder)
    write_case_scripts(opened)
    script = opened.folder / "case.submit"
    if running_image():
        runner.prepare(opened)
        click.echo(f"Slurm is outside the image. To queue the case, run this there:\n  {script}")
    else:
        os.execvp("bash", ["bash", str(script)])


@case.command(hidden=True)
@folder_argument
def prepare(folder: Path) -> None:
    """For case.submit: check, build, and write the batch script."""
    from case_scripts.cases import runner

    runner.prepare(_open(folder))


@case.command()
@folder_argument
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show the state (created, running, stopped, completed, crashed or failed), date, time left and global means."""
    from case_scripts.cases.watching import outlook

    opened = _open(folder)
    now = opened.status()
    more = outlook(opened, now)
    click.echo(
        json.dumps(asdict(now) | asdict(more), indent=1) if as_json else "\n".join([f"{folder}: {now}", *more.lines()])
    )


@case.command()
@folder_argument
@length_options
def extend(folder: Path, days: float | None, steps: int | None) -> None:
    """Make the run longer by so many days or steps."""
    from case_scripts.cases import runner
    from hybridcam.settings import read_settings_text

    opened = _open(folder)
    longer = runner.extend(
        opened, _length(days, steps, read_settings_text(opened.folder / "user_nl_cam")), must_fit=True
    )
    click.echo(f"{folder} now has {longer.settings.steps} steps; run or submit it to continue. {_size(longer)}")


@case.command()
@folder_argument
@click.argument("new", type=PATH)
def clone(folder: Path, new: Path) -> None:
    """Make the case NEW with the settings and inputs of DIR, and none of its output."""
    from case_scripts.cases import creation

    creation.clone(_open(folder), new)
    click.echo(f"Created {new}")
