"""The commands that work on a whole experiment."""

import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from case_scripts.commands.options import (
    COUNT,
    FILE,
    PATH,
    absolute,
    folder_argument,
    host_option,
    image_option,
    input_data_option,
    json_option,
)
from hybridcam.errors import Refusal

if TYPE_CHECKING:
    from case_scripts.experiment.study import Experiment

PRESETS = ("smoke", "demo", "results", "workstation", "paper")

cores_option = click.option("--cores", type=COUNT, help="How many cores to use. [default: all]")
yes_option = click.option("--yes", is_flag=True, help="Set outdated work aside without asking, however much it is.")
prefix_option = click.option("--prefix", hidden=True, help="From the scripts: squeue's lines are on standard input.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would be submitted, and submit nothing.")


def _open(folder: Path) -> "Experiment":
    from case_scripts.experiment.study import Experiment

    return Experiment(folder)


def _by_climate(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for pair in pairs:
        climate, _, name = pair.partition("=")
        if not (climate := climate.strip().lower()) or not name or climate in paths:
            raise click.BadParameter(f"{pair!r}: expected CLIMATE=PATH, such as control=PATH, once for a climate")
        paths[climate] = Path(name).expanduser()
        if not paths[climate].exists():
            raise click.BadParameter(f"{name} does not exist")
    return paths


def _hand_over(opened: "Experiment", script: str, *arguments: str) -> NoReturn:
    from case_scripts.experiment.job_arrays import write_user_scripts
    from case_scripts.site import read_site

    if not (opened.folder / script).exists() or script == "submit.sh":
        write_user_scripts(opened, read_site())
    os.execvp("bash", ["bash", str(opened.folder / script), *arguments])


def _uses_slurm(opened: "Experiment") -> bool:
    return (opened.folder / "slurm" / "plan.sh").exists() and shutil.which("squeue") is not None


def _refuse_failures(failures: dict[str, str] | None) -> None:
    if failures:
        raise Refusal(f"{len(failures)} task(s) failed. Running again retries them and what depends on them")


def _ask_about_outdated_work(opened: "Experiment", yes: bool, dry_run: bool = False) -> None:
    from case_scripts.experiment.driver import outdated_work

    if message := outdated_work(opened):
        if not (yes or dry_run or sys.stdin.isatty()):
            raise Refusal(f"{message} Undo the change, or give --yes")
        click.echo(message)
        if not (yes or dry_run):
            click.confirm("Go on?", abort=True)


def _run(opened: "Experiment", cores: int | None, yes: bool) -> None:
    from case_scripts.experiment.driver import run_here
    from case_scripts.experiment.status import estimate_text, status_of, status_text

    _ask_about_outdated_work(opened, yes)
    start = time.monotonic()
    failures = run_here(opened, cores, lambda tasks: click.echo(estimate_text(opened, tasks)))
    click.echo(status_text(status_of(opened, {})))
    seconds = time.monotonic() - start
    click.echo("There was nothing left to do." if failures is None else f"This run took {seconds:.0f} s.")
    _refuse_failures(failures)


@click.command()
@click.option("--out", type=PATH, default="demo", metavar="DIR", help="The experiment folder.")
@cores_option
@yes_option
def demo(out: Path, cores: int | None, yes: bool) -> None:
    """Run the whole study at a small size and write its report. Resumes if repeated."""
    from case_scripts.experiment.creation import initialise

    if not (out / "experiment.toml").exists():
        initialise(out, "demo", {}, {}, {})
    _run(_open(out), cores, yes)


@click.group()
def experiment() -> None:
    """Set up, run or queue the whole study."""


@experiment.command()
@folder_argument
@click.option("--preset", type=click.Choice(PRESETS, False), required=True)
@click.option("--slurm", is_flag=True, help="Also write submit.sh, status.sh and cancel.sh.")
@image_option
@host_option
@click.option(
    "--reference", multiple=True, callback=_by_climate, metavar="CLIMATE=DIR", help="An existing reference run."
)
@click.option("--initial", multiple=True, callback=_by_climate, metavar="CLIMATE=FILE", help="A CAM initial file.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A change, such as training.networks=10.")
@click.option("--reference-exe", type=FILE, help="spcam3: your executable without the source modifications.")
@click.option("--hybrid-exe", type=FILE, help="spcam3: your executable with them.")
@input_data_option
def init(folder: Path, preset: str, slurm: bool, image: Path | None, host: str, **options: Any) -> None:
    """Make the experiment folder DIR. Its experiment.toml can then be edited."""
    from case_scripts.experiment.creation import initialise, parse_setting
    from case_scripts.experiment.job_arrays import write_user_scripts
    from case_scripts.experiment.status import estimate_text
    from case_scripts.schedulers.scripts import chosen_image
    from case_scripts.site import read_site

    site = read_site()
    chosen_image(absolute(image), site)
    paths = {f"spcam3.{key}": options[key] for key in ("reference_exe", "hybrid_exe", "input_data")} | {"image": image}
    values = {"host": host} | {key: absolute(path) for key, path in paths.items() if path}
    values |= map(parse_setting, options["settings"])
    initialise(folder, preset, values, options["initial"], options["reference"])
    opened = _open(folder)
    click.echo(estimate_text(opened, list(opened.tasks.values())))
    if slurm:
        write_user_scripts(opened, site)
    next_step = f"{folder / 'submit.sh'}, outside any image" if slurm else "`hybridcam experiment run DIR`"
    click.echo(f"Created {folder}. Start it with {next_step}.")


@experiment.command()
@folder_argument
@cores_option
@yes_option
def run(folder: Path, cores: int | None, yes: bool) -> None:
    """Do whatever is missing on this machine."""
    _run(_open(folder), cores, yes)


def _plan(opened: "Experiment", prefix: str | None, dry_run: bool, yes: bool) -> None:
    from case_scripts.experiment.driver import plan_submission
    from case_scripts.experiment.job_arrays import Queue
    from case_scripts.experiment.status import estimate_text

    _ask_about_outdated_work(opened, yes, dry_run)
    tasks, commands = plan_submission(
        opened, Queue.parse(opened, sys.stdin.read(), prefix) if prefix else Queue(), dry_run
    )
    if not tasks:
        click.echo("Nothing to submit: every task is done or in the queue.")
        return
    click.echo(estimate_text(opened, [task for task in tasks if not opened.records.is_finished(task)]))
    if dry_run:
        click.echo("Submitting would run:")
        click.echo("\n".join(f"  {line}" for line in commands if not line.startswith("echo")))


@experiment.command()
@folder_argument
@dry_run_option
@yes_option
def submit(folder: Path, dry_run: bool, yes: bool) -> None:
    """Queue whatever is missing as Slurm job arrays."""
    from case_scripts.experiment.job_arrays import write_user_scripts
    from case_scripts.schedulers.scripts import running_image
    from case_scripts.site import read_site

    opened = _open(folder)
    if _uses_slurm(opened) if dry_run else shutil.which("sbatch"):
        if not dry_run:
            _ask_about_outdated_work(opened, yes)
        _hand_over(opened, "submit.sh", "--dry-run" if dry_run else "--yes")
    if not (dry_run or running_image()):
        raise Refusal("there is no sbatch on this machine; use `hybridcam experiment run` here, or --dry-run")
    write_user_scripts(opened, read_site())
    _plan(opened, None, dry_run=True, yes=yes)
    if running_image():
        click.echo(f"Slurm is outside the image. To submit, run this there:\n  {opened.folder / 'submit.sh'}")


@experiment.command(hidden=True)
@folder_argument
@prefix_option
@dry_run_option
@yes_option
def plan(folder: Path, prefix: str, dry_run: bool, yes: bool) -> None:
    """For submit.sh: write the batch scripts and the commands that submit them."""
    _plan(_open(folder), prefix, dry_run, yes)


@experiment.command(hidden=True)
@folder_argument
@click.argument("name")
@click.argument("index", type=int)
def work(folder: Path, name: str, index: int) -> None:
    """For the batch scripts: do the tasks of one array element."""
    from case_scripts.experiment.driver import run_element

    failures, left = run_element(_open(folder), name, index)
    if left:
        click.echo(f"Not finished, because they failed or lack an input: {', '.join(left)}")
    _refuse_failures(failures)


@experiment.command()
@folder_argument
@json_option
@prefix_option
def status(folder: Path, as_json: bool, prefix: str | None) -> None:
    """Count each stage's tasks by state, and show its time and where the logs are."""
    from case_scripts.experiment.job_arrays import Queue
    from case_scripts.experiment.status import status_of, status_text

    opened = _open(folder)
    if not prefix and _uses_slurm(opened):
        _hand_over(opened, "status.sh", *["--json"] * as_json)
    now = status_of(opened, Queue.parse(opened, sys.stdin.read(), prefix).task_states() if prefix else {})
    click.echo(json.dumps(now, indent=1) if as_json else status_text(now))


@experiment.command()
@folder_argument
def report(folder: Path) -> None:
    """Write report.html from the results so far."""
    from case_scripts.experiment.tasks import Allowance

    opened = _open(folder)
    partial = opened.write_report(Allowance()).state != "done"
    click.echo(f"Wrote {opened.folder / 'report.html'}" + ", from partial results" * partial)


@experiment.command()
@folder_argument
@click.option("--config", metavar="NAME", help="Choose among this configuration's networks. [default: all]")
def best(folder: Path, config: str | None) -> None:
    """Print the folder of the best network, judged in the control climate alone."""
    click.echo(_open(folder).best_bundle(config and config.lower()))


@experiment.command()
@folder_argument
def cancel(folder: Path) -> None:
    """Stop this experiment's Slurm jobs or its local run. Checkpoints are kept."""
    from case_scripts.experiment.driver import stop_local_run
    from case_scripts.schedulers.scripts import running_image

    opened = _open(folder)
    if process := stop_local_run(opened):
        click.echo(f"Asked the local run, process {process}, to stop.")
    elif _uses_slurm(opened):
        _hand_over(opened, "cancel.sh")
    elif running_image() and (opened.folder / "cancel.sh").exists():
        raise Refusal(f"Slurm is outside the image; run {opened.folder / 'cancel.sh'} there")
    else:
        click.echo("Nothing of this experiment is running here.")
