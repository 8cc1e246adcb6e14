"""The commands that make training sets, and train, convert and test networks."""

import json
import math
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from cam_mods.errors import Refusal
from cam_mods.files import published

EXISTING = click.Path(exists=True, path_type=Path)
NEW = click.Path(path_type=Path)
CONFIGURATIONS = click.Choice(["sh", "rh", "ev", "pt", "standard175"], case_sensitive=False)
COUNT = click.IntRange(min=1)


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


def layout_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--outputs", metavar="LIST", help="Your own outputs, such as 'DT, DQ:6-30'."),
        click.option("--inputs", metavar="LIST", help="Your own inputs, such as 'T, Q:6-30:rh, PS, SOLIN'."),
        click.option("--config", type=CONFIGURATIONS, help="One of the standard sets of inputs and outputs."),
    ):
        command = option(command)
    return command


longitudes_option = click.option(
    "--longitudes", type=COUNT, metavar="N", help="Use N evenly spaced longitudes.  [default: all]"
)
days_option = click.option("--days", type=Range(), help="Use only these model days; a run starts at day 0.")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A callback for (done, total) that shows a bar with the time left, on a terminal only."""
    from tqdm import tqdm

    with tqdm(desc=label, disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}, {remaining} left") as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report


@click.command()
@click.argument("history", nargs=-1, required=True, type=EXISTING)
@layout_options
@click.option("--out", required=True, type=NEW, metavar="DIR", help="The training set to make.")
@longitudes_option
@click.option(
    "--validation-share",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="F",
    help="The last share in time validates; 0 for none.  [default: 0.1]",
)
@days_option
@click.option("--validation-days", type=Range(), help="Validate on these model days instead.")
@click.option(
    "--output-scaling",
    type=click.Choice(["paper", "std"]),
    default="paper",
    help="Scale the outputs by 1004 and 2.5e6, or each by its standard deviation.",
)
def preprocess(
    history: tuple[Path, ...],
    config: str | None,
    inputs: str | None,
    outputs: str | None,
    out: Path,
    longitudes: int | None,
    validation_share: float | None,
    days: tuple[float, float] | None,
    validation_days: tuple[float, float] | None,
    output_scaling: str,
) -> None:
    """Make a training set from HISTORY files or cases.

    The history of several cases gives a set of mixed climates.
    """
    if not (config or inputs):
        raise click.UsageError("give --config, or your own --inputs")
    if config and inputs:
        raise click.UsageError("give --config or --inputs, not both")
    if validation_days and validation_share is not None:
        raise click.UsageError("give --validation-share or --validation-days, not both")
    from nn_tools import training_set
    from nn_tools.samples import Window

    given: dict[str, Any] = {"config": config, "validation_share": validation_share}
    with progress_bar("Reading history") as progress:
        made = training_set.preprocess(
            history,
            out,
            inputs=inputs,
            outputs=outputs,
            longitudes=longitudes,
            output_scaling=output_scaling,
            window=Window(*days or ()),
            validation_window=Window(*validation_days) if validation_days else None,
            progress=progress,
            **{key: value for key, value in given.items() if value is not None},
        )
    click.echo(
        f"Wrote {out}: {made.samples['train']:,} training and {made.samples['validation']:,} validation samples "
        f"of {made.layout.n_inputs} inputs and {made.layout.n_outputs} outputs"
    )
    for note in made.notes:
        click.echo(note)


@click.command()
@click.argument("dataset", type=EXISTING)
@click.option("--out", required=True, type=NEW, metavar="DIR", help="The folder that gets one bundle per trial.")
@click.option("--trials", type=COUNT, default=1, metavar="N", help="Networks to draw and train.")
@click.option("--first", type=click.IntRange(min=0), default=0, metavar="N", help="The number of the first trial.")
@click.option("--epochs", type=COUNT, metavar="N", help="The most epochs per trial.  [default: 100]")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The seed of the search.  [default: 0]")
@click.option("--batch-size", type=COUNT, metavar="N", help="Samples per batch.  [default: 5000]")
@click.option("--patience", type=COUNT, metavar="N", help="Stop after N epochs without gain.  [default: 5]")
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Any other training setting or search range, such as schedule=cosine, space.width=64,128 or space.dropout=0.",
)
@click.option("--threads", type=COUNT, metavar="N", help="Threads to train with.  [default: all cores]")
@click.option("--linear", is_flag=True, help="Fit the linear baseline instead; DIR becomes its bundle.")
def train(
    dataset: Path,
    out: Path,
    trials: int,
    first: int,
    assignments: tuple[str, ...],
    threads: int | None,
    linear: bool,
    **named: int | None,
) -> None:
    """Train networks from a random search on DATASET.

    Running it again resumes an interrupted trial and adds those that are missing.
    """
    values: dict[str, Any] = {key: value for key, value in named.items() if value is not None}
    if linear:
        if values or assignments or trials != 1 or first:
            raise click.UsageError("--linear is a least-squares fit, and takes no training settings")
        from nn_tools.baseline import fit_linear

        with progress_bar("Fitting") as progress:
            results = [fit_linear(dataset, out, progress=progress)]
    else:
        settings = _training_settings(values, assignments)
        from nn_tools import training

        with progress_bar("Training") as progress:
            results = training.train(dataset, out, trials, settings, first=first, threads=threads, progress=progress)
    for trial in results:
        loss = "" if trial.validation_mse is None else f", validation MSE {trial.validation_mse:.4g}"
        click.echo(f"{trial.folder}: {trial.state}{loss}")
    if all(trial.state == "diverged" for trial in results):
        raise Refusal("every trial diverged; add trials, or lower space.learning_rate")


def _literal(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _training_settings(values: dict[str, Any], assignments: tuple[str, ...]) -> Any:
    from case_scripts.toml_files import validated
    from nn_tools.search import TrainingSettings

    space: dict[str, Any] = {}
    values = values | {"space": space}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or key == "space":
            raise Refusal(f"--set {assignment}: write KEY=VALUE, such as loss=mae or space.width=[64,128]")
        if key.startswith("space."):
            value = [_literal(word.strip()) for word in text.strip("[]").split(",")]
            if len(value) == 1 and key not in ("space.optimizer", "space.batch_norm"):
                value *= 2  # one value fixes a range
        else:
            value = _literal(text)
        table = space if key.startswith("space.") else values
        if key.removeprefix("space.") in table:
            raise Refusal(f"the training setting {key} is given twice")
        table[key.removeprefix("space.")] = value
    return validated(TrainingSettings, values, "training settings")


@click.command()
@click.argument("model", type=EXISTING)
@click.option("--out", required=True, type=NEW, metavar="BUNDLE", help="The bundle to make, or a .keras or .h5 file.")
@layout_options
@click.option(
    "--normalization",
    type=EXISTING,
    metavar="DIR",
    help="A training set or bundle with the three normalisation files.  [default: MODEL's folder]",
)
@click.option("--activation", metavar="NAME", help="For a weights-only .h5: such as relu or leakyrelu:0.15.")
@click.option(
    "--solin-timing",
    type=click.Choice(["current", "lagged"]),
    help="The insolation that the network learned; SPCAM3's history is lagged.",
)
def convert(model: Path, out: Path, **description: Any) -> None:
    """Make a bundle from a .keras or .h5 MODEL or an FKB folder.

    With an --out that ends in .keras or .h5, turn a bundle back into a Keras model.
    """
    from nn_tools import conversion

    if out.suffix.lower() in (".keras", ".h5"):
        if any(description.values()):
            raise click.UsageError("writing a Keras file takes no option but --out")
        result = conversion.export_keras(model, out)
    else:
        result = conversion.convert(model, out, **description)
    click.echo(f"Wrote {out}; its outputs differ from the source's by at most {result.largest_error:.1e} (relative)")
    for note in result.notes:
        click.echo(note)


@click.command()
@click.argument("bundle", type=EXISTING)
@click.option("--inputs", required=True, type=EXISTING, metavar="X.npy", help="Rows of unnormalised inputs.")
@click.option("--out", required=True, type=NEW, metavar="Y.npy", help="The file to make: rows of physical outputs.")
def predict(bundle: Path, inputs: Path, out: Path) -> None:
    """Run the network in BUNDLE on rows of inputs."""
    import numpy as np

    from cam_mods.bundle import Network

    if out.exists():
        raise Refusal(f"{out} already exists")
    network = Network(bundle)
    try:
        rows = np.atleast_2d(np.lib.format.open_memmap(inputs, mode="r"))
    except (ValueError, EOFError) as error:
        raise Refusal(f"{inputs} is not a whole .npy file of numbers ({error})") from error
    if rows.dtype.kind not in "fiu" or rows.shape[1:] != (network.n_inputs,):
        raise Refusal(
            f"{inputs} holds {rows.dtype} {rows.shape}, but {bundle} needs rows of {network.n_inputs} numbers"
        )
    with published(out) as scratch, scratch.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), network.n_outputs)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), 16384):
            block = rows[start : start + 16384]
            if not (finite := np.isfinite(block).all(axis=1)).all():
                raise Refusal(f"{inputs}: row {start + finite.argmin()} (counting from 0) holds NaN or infinity")
            file.write(network.predict(block).data)
    click.echo(f"Wrote {out}: {len(rows):,} rows of {network.n_outputs} outputs")


@click.command(cls=ManyHistoryFiles)
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True, type=EXISTING)
@click.option("--history", required=True, multiple=True, type=EXISTING, metavar="FILE...", help="Files or cases.")
@days_option
@longitudes_option
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON, by level and latitude too.")
def evaluate(
    bundles: tuple[Path, ...],
    history: tuple[Path, ...],
    days: tuple[float, float] | None,
    longitudes: int | None,
    as_json: bool,
) -> None:
    """Offline errors of bundles on the history of a reference run.

    A folder of trials stands for all its bundles.
    """
    from nn_tools import offline
    from nn_tools.samples import Window

    with progress_bar("Evaluating") as progress:
        found = offline.find_bundles(bundles)
        results = offline.evaluate(found, history, window=Window(*days or ()), longitudes=longitudes, progress=progress)
    if as_json:
        click.echo(json.dumps(results, indent=2))
        return
    width = max(len("bundle"), *(len(result["bundle"]) for result in results))
    row = f"{{:<{width}}}  {{:>9}}  {{:>17}}  {{:>9}}  {{:>24}}  {{:>9}}  {{:>19}}"
    click.echo(
        row.format(
            "bundle", "samples", "heating RMSE, K/s", "R2", "moistening RMSE, kg/kg/s", "R2", "inputs out of range"
        )
    )
    for result in results:
        figures = [
            "-" if (value := result[tendency][key]) is None else format(value, style)
            for tendency in ("heating", "moistening")
            for key, style in (("rmse", ".3e"), ("r2", ".3g"))
        ]
        click.echo(row.format(result["bundle"], result["samples"], *figures, f"{result['share_out_of_range']:.2%}"))
    for note in dict.fromkeys(note for result in results for note in result["notes"]):
        click.echo(note)


COMMANDS = [preprocess, train, convert, predict, evaluate]
