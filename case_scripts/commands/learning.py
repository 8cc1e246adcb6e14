"""The commands that make training sets, and train, convert and test networks."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from case_scripts.commands.options import (
    COUNT,
    EXISTING,
    NETWORK,
    PATH,
    ManyHistoryFiles,
    Range,
    days_option,
)
from hybridcam.configurations import RELATIVE_HUMIDITIES, ROBUST, STANDARD_CONFIGURATIONS, robust_definition
from hybridcam.errors import Refusal
from hybridcam.progress import ProgressBar


def layout_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--parts",
            metavar="LIST",
            help="Physics beside the network: clear_sky, limit_heat, condensation, rain_deficit, energy; or none.",
        ),
        click.option("--outputs", metavar="LIST", help="Your own outputs, such as 'DT, DQ:6-30'."),
        click.option("--inputs", metavar="LIST", help="Your own inputs, such as 'T, RH:6-30, PS, SOLIN'."),
        click.option(
            "--config",
            type=click.Choice([*STANDARD_CONFIGURATIONS, ROBUST], False),
            help="One of the standard sets of inputs and outputs.",
        ),
    ):
        command = option(command)
    return command


HUMIDITY = click.Choice(list(RELATIVE_HUMIDITIES), False)
longitudes_option = click.option(
    "--longitudes", type=COUNT, metavar="N", help="Use N evenly spaced longitudes.  [default: all]"
)


@click.command()
@click.argument("history", nargs=-1, required=True, type=EXISTING)
@layout_options
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The training set to make.")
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
    help="Scale the outputs by 1004 and 2.5e6, or each by its standard deviation.  [default: paper; std for robust]",
)
@click.option(
    "--warming",
    type=Range("kelvin such as -6:10"),
    metavar="LEAST:MOST",
    help="Copy each training sample into a climate that is warmer by so many kelvin, by theory.",
)
@click.option("--relative-humidity", type=HUMIDITY, help="What RH stands for in cold air.  [default: bounded]")
@click.option(
    "--divisor-floor/--no-divisor-floor",
    default=True,
    help="Divide an input that hardly varies by a physical floor, not by its deviation.",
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
    output_scaling: str | None,
    parts: str | None,
    warming: tuple[float, float] | None,
    relative_humidity: str | None,
    divisor_floor: bool,
) -> None:
    """Make a training set from HISTORY files or cases.

    The history of several cases gives a set of mixed climates.
    """
    if not config and inputs is None:
        raise click.UsageError("give --config, or your own --inputs")
    if config and inputs is not None:
        raise click.UsageError("give --config or --inputs, not both")
    if validation_days and validation_share is not None:
        raise click.UsageError("give --validation-share or --validation-days, not both")
    from cam_mods.layout import names_rh
    from nn_tools import training_set
    from nn_tools.samples import Window

    if relative_humidity and not names_rh(config, inputs):
        raise click.UsageError("--relative-humidity says what RH stands for, but RH is not among the inputs")
    given: dict[str, Any] = {"validation_share": validation_share, "relative_humidity": relative_humidity}
    with ProgressBar("Reading history") as progress:
        made = training_set.preprocess(
            history,
            out,
            config,
            inputs=inputs,
            outputs=outputs,
            longitudes=longitudes,
            output_scaling=output_scaling,
            divisor_floor=divisor_floor,
            parts=parts,
            warming=warming,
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
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The folder that gets one bundle per trial.")
@click.option("--trials", type=COUNT, default=1, metavar="N", help="Networks to draw and train.")
@click.option("--first", type=click.IntRange(min=0), default=0, metavar="N", help="The number of the first trial.")
@click.option("--halve-to", type=COUNT, metavar="N", help="Finish only the best N, found by successive halving.")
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
    halve_to: int | None,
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
        if values or assignments or trials != 1 or first or halve_to or threads:
            raise click.UsageError("--linear is a least-squares fit, and takes no training settings")
        from nn_tools.baseline import fit_linear

        with ProgressBar("Fitting") as progress:
            results = [fit_linear(dataset, out, progress=progress)]
    else:
        settings = _training_settings(dataset, values, assignments)
        from nn_tools import training

        with ProgressBar("Training") as progress:
            shared: dict[str, Any] = {"settings": settings, "first": first, "threads": threads, "progress": progress}
            if halve_to:
                results = training.train_best(dataset, out, trials, halve_to, **shared)
            else:
                results = training.train(dataset, out, trials, **shared)
    for trial in results:
        loss = "" if trial.validation_mse is None else f", validation MSE {trial.validation_mse:.4g}"
        click.echo(f"{trial.folder}: {trial.state}{loss}")
    if all(trial.state == "diverged" for trial in results):
        raise Refusal("every trial diverged; add trials, or lower space.learning_rate")


def _training_settings(dataset: Path, values: dict[str, Any], assignments: tuple[str, ...]) -> Any:
    """The user's, over the paper's or, for a training set of `robust`, over that configuration's."""
    from hybridcam.settings import overlaid, parse_value, validated
    from nn_tools.search import TrainingSettings
    from nn_tools.training_set import TrainingSet

    space: dict[str, Any] = {}
    values = values | {"space": space}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or key == "space":
            raise Refusal(f"--set {assignment}: write KEY=VALUE, such as loss=mae or space.width=[64,128]")
        if key.startswith("space."):
            value = [parse_value(word.strip()) for word in text.strip("[]").split(",")]
            if len(value) == 1 and key not in ("space.optimizer", "space.batch_norm"):
                value *= 2  # one value fixes a range
        else:
            value = parse_value(text)
        table = space if key.startswith("space.") else values
        if key.removeprefix("space.") in table:
            raise Refusal(f"the training setting {key} is given twice")
        table[key.removeprefix("space.")] = value
    settings = validated(TrainingSettings, values, "training settings")
    if TrainingSet(dataset).config == ROBUST:
        return validated(TrainingSettings, overlaid(robust_definition()["training"], values), "training settings")
    return settings


@click.command()
@click.argument("model", type=EXISTING)
@click.option("--out", required=True, type=PATH, metavar="BUNDLE", help="The bundle to make, or a .keras or .h5 file.")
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
@click.option(
    "--relative-humidity",
    type=HUMIDITY,
    help="What a host gives the network as RH in cold air.  [default: as already described, or unbounded]",
)
def convert(model: Path, out: Path, **description: Any) -> None:
    """Make a bundle from a .keras or .h5 MODEL or an FKB folder.

    With an --out that ends in .keras or .h5, turn a bundle back into a Keras model.
    """
    from nn_tools import conversion

    if out.suffix.lower() in (".keras", ".h5"):
        if any(value is not None for value in description.values()):
            raise click.UsageError("writing a Keras file takes no option but --out")
        result = conversion.export_keras(model, out)
    else:
        result = conversion.convert(model, out, **description)
    click.echo(f"Wrote {out}; its outputs differ from the source's by at most {result.largest_error:.1e} (relative)")
    for note in result.notes:
        click.echo(note)


@click.command()
@click.argument("bundle", type=NETWORK)
@click.option("--inputs", required=True, type=EXISTING, metavar="X.npy", help="Rows of unnormalised inputs.")
@click.option("--out", required=True, type=PATH, metavar="Y.npy", help="The file to make: rows of physical outputs.")
def predict(bundle: Path, inputs: Path, out: Path) -> None:
    """Run the network in BUNDLE on rows of inputs."""
    from nn_tools.offline.prediction import predict_file

    rows, outputs = predict_file(bundle, inputs, out)
    click.echo(f"Wrote {out}: {rows:,} rows of {outputs} outputs")


@click.command(cls=ManyHistoryFiles)
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True, type=NETWORK)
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
    from nn_tools.training.outcomes import find_bundles

    with ProgressBar("Evaluating") as progress:
        found = find_bundles(bundles)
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
        concerned = [result["bundle"] for result in results if note in result["notes"]]
        click.echo(f"{'Each bundle' if 1 < len(concerned) == len(results) else ', '.join(concerned)}: {note}")
