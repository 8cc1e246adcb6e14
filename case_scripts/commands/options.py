"""The kinds of argument and the options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
folder_argument = click.argument("folder", type=PATH, metavar="DIR")
host_option = click.option("--host", type=click.Choice(["builtin", "spcam3"], False), default="builtin")
image_option = click.option("--image", type=PATH, metavar="SIF", help="The Apptainer image for the scripts to use.")
input_data_option = click.option("--input-data", type=FOLDER, help="spcam3: the folder of its input data.")


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def absolute(path: Path | None) -> str | None:
    return str(path.resolve()) if path else None


class NetworkPath(click.Path):
    """A bundle or a case, or the name of the shipped network."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not Path(value).exists():
            from case_scripts.cases.creation import network_folder

            value = network_folder(value)
        return super().convert(value, param, ctx)


NETWORK = NetworkPath(exists=True, file_okay=False, path_type=Path)


class Range(click.ParamType):
    """START:STOP, in model days unless told otherwise; either may be left out."""

    name = "START:STOP"

    def __init__(self, description: str = "days such as 10:30, 10: or :30") -> None:
        self._description = description

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, float]:
        try:
            first, last = value.split(":")
            start, stop = float(first.strip() or -math.inf), float(last.strip() or math.inf)
        except ValueError:
            self.fail(f"{value!r} is not a range of {self._description}", param, ctx)
        if not start < stop:
            self.fail(f"{value!r} must start before it stops", param, ctx)
        return start, stop


class ManyHistoryFiles(click.Command):
    """Lets one --history take all the files after it, as a shell pattern gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread, listing = list[str](), False
        for argument in args:
            if argument.startswith("-"):
                listing = argument.split("=")[0] == "--history"
            elif listing and spread[-1] != "--history":
                spread.append("--history")
            spread.append(argument)
        return super().parse_args(ctx, spread)


days_option = click.option("--days", type=Range(), help="Use only these model days; a run starts at day 0.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
