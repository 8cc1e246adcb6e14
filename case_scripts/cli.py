"""The two programs, `hybridcam` and `create_case`."""

import importlib
import sys

import click

from case_scripts.processes import INTERRUPTED, Interrupted
from hybridcam.errors import Refusal, describe

# In the order of the work. Each value is a module of case_scripts.commands.
COMMANDS = {
    "demo": "experiments",
    "experiment": "experiments",
    "case": "cases",
    "namelist": "cases",
    "spin-up": "cases",
    "preprocess": "learning",
    "train": "learning",
    "convert": "learning",
    "predict": "learning",
    "evaluate": "learning",
    "score": "analysis",
    "compare": "compare",
    "diagnose": "analysis",
    "regrid": "analysis",
    "image": "machine",
    "site": "machine",
    "doctor": "machine",
}
CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"case_scripts.commands.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command


@click.group(cls=LazyGroup)
@click.version_option(package_name="hybridcam")
def hybridcam() -> None:
    """Train neural-network parameterizations on a superparameterized aquaplanet, and stress-test them coupled.

    Single runs are made with the create_case program.
    """


def _start(command: click.Command, name: str) -> None:
    try:
        command.main(prog_name=name, **CONTEXT)  # type: ignore[call-overload]
    except (Refusal, OSError) as error:
        sys.exit(f"Error: {describe(error)}")
    except Interrupted as stop:
        click.echo(stop, err=True)
        sys.exit(INTERRUPTED)


def main() -> None:
    _start(hybridcam, "hybridcam")


def create_case_main() -> None:
    from case_scripts.commands.cases import create_case

    _start(create_case, "create_case")
