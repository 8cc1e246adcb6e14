"""Training sets: history streamed into rows of features and targets on disk, with their normalisation."""

import hashlib
import json
import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from cam_mods.bundle import write_normalisation
from cam_mods.layout import (
    Entries,
    Layout,
    choose_layout,
)
from hybridcam.configurations import ROBUST, robust_definition
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.progress import Progress
from nn_tools.samples import ALL_TIMES, History, Record, Window, histories_by_grid, needed_variables
from nn_tools.training_set.divisors import divisor_floors
from nn_tools.training_set.rows import Splits, write_rows
from nn_tools.training_set.stored import DESCRIPTION, FORMAT, SURFACE, TrainingSet
from nn_tools.training_set.warming import warming_variables

# The paper turns both tendencies into W/kg. The scalar outputs, which it lacks, get similar magnitudes.
_OUTPUT_SCALES = {"DT": 1004.0, "DQ": 2.5e6, "PRECT": 1.728e6, "FSNT": 1e-3, "FSNS": 1e-3, "FLNT": 1e-3, "FLNS": 1e-3}
_OUTPUT_SCALES["relative"] = 2500.0  # as for DQ in air of 1 g/kg
_LEAST_OUTPUT_STD = 1e-12
_MARKS = 16  # for each period, by which `evaluate` knows its records


def preprocess(
    history: Sequence[Path],
    out: Path,
    config: str | None = None,
    *,
    inputs: Entries | None = None,
    outputs: Entries | None = None,
    longitudes: int | None = None,
    validation_share: float | None = None,
    window: Window = ALL_TIMES,
    validation_window: Window | None = None,
    output_scaling: str | None = None,
    relative_humidity: str = "bounded",
    divisor_floor: bool = True,
    parts: Entries | None = None,
    warming: Sequence[float] | None = None,
    progress: Progress | None = None,
) -> TrainingSet:
    """Write the training set `out` in one pass over the history.

    Of each case's records in `window`, the last `validation_share` (0.1) validates, or else `validation_window` does.
    `output_scaling` is "paper" (1004 and 2.5e6) or "std" (one over each output's standard deviation).
    `relative_humidity` is what RH stands for in `config` (by default "rh") or `inputs`.
    `parts` name the physics beside the network. With `warming`, each training sample gets a copy over a sea that is
    warmer by a number of kelvin drawn from that range. These two and `output_scaling` are by default the
    configuration's own; an empty one means none.
    """
    out = Path(out)
    require_vacant(out)
    usual = robust_definition() if (config or "").lower() == ROBUST else {}
    output_scaling = usual.get("output_scaling", "paper") if output_scaling is None else output_scaling
    warming = usual.get("warming", ()) if warming is None else warming
    if validation_window and validation_share is not None:
        raise Refusal("give a validation share or validation days, not both")
    validation_share = 0.1 if validation_share is None else validation_share
    if not 0 <= validation_share < 1:
        raise Refusal(f"the validation share must be at least 0 and below 1, not {validation_share}")
    if output_scaling not in ("paper", "std"):
        raise Refusal(f"the output scaling must be paper or std, not {output_scaling!r}")
    sources = histories_by_grid(history, longitudes)
    source = sources[0]
    name, layout = choose_layout(config, inputs, outputs, source.levels, source.solin_timing, relative_humidity, parts)
    variables = needed_variables(layout) | (warming_variables(layout, warming) if warming else set())
    splits = {each: _split(each, variables, window, validation_share, validation_window) for each in sources}
    samples = {split: sum(len(it[split]) * each.columns for each, it in splits.items()) for split in splits[source]}
    samples["train"] *= 2 if warming else 1
    with published(out) as folder:
        folder.mkdir()
        _require_space(out, folder, 4 * sum(samples.values()) * (layout.n_inputs + layout.n_outputs + len(SURFACE)))
        input_moments, output_moments = write_rows(folder, layout, splits, samples, variables, warming, progress)
        scales = [_OUTPUT_SCALES.get(entry.transform) or _OUTPUT_SCALES[entry.variable] for entry in layout.outputs]
        scale = np.repeat(scales, [entry.size for entry in layout.outputs])
        if output_scaling == "std":
            scale = 1 / np.maximum(output_moments.std, _LEAST_OUTPUT_STD)
        description = {
            "format": FORMAT.version,
            "config": name,
            "inputs": [str(entry) for entry in layout.inputs],
            "outputs": [str(entry) for entry in layout.outputs],
            "grid": asdict(layout.grid),
            "solin_timing": layout.solin_timing,
            "targets": source.generation,
            "longitudes": max(each.longitudes for each in sources),
            "samples": samples,
            "cases": (periods := _periods(splits)),
            "input_moments": asdict(input_moments),
            "output_moments": asdict(output_moments),
            "output_scale": scale,
        }
        if layout.parts:
            description |= {"parts": layout.parts, "spectra": layout.spectral_points()}
        if warming:
            description["warming"] = warming
        if divisor_floor:
            description["divisor_floors"] = divisor_floors(layout, input_moments.mean)
        # The same rows have the same fingerprint in every version of the format.
        fingerprint = hashlib.sha256(_as_json(description | {"format": 1}).encode()).hexdigest()[:16]
        notes = [note for each in sources for note in each.notes]
        notes += _input_notes(layout, input_moments.std, description.get("divisor_floors", 0))
        forcings = [each.forcings[case] for each in sources for case in each.forcings if case in periods]
        distinct = [forcing for i, forcing in enumerate(forcings) if forcing not in forcings[:i]]
        description |= {"fingerprint": fingerprint, "notes": notes, "forcing": distinct}
        (folder / DESCRIPTION).write_text(_as_json(description))
        written = TrainingSet(folder)
        write_normalisation(folder, written.input_mean, written.input_scale, written.output_scale)
    return TrainingSet(out)


def _split(
    source: History, variables: set[str], window: Window, share: float, validation_window: Window | None
) -> dict[str, list[Record]]:
    records = source.select(variables, window)
    if validation_window:
        validation = source.select(variables, validation_window)
    else:
        validation = []
        for _, group in groupby(records, key=lambda record: record.case):
            of_case = list(group)
            if share:
                validation += of_case[-max(1, math.floor(share * len(of_case) + 0.5)) :]
    train = sorted(set(records) - set(validation))
    if not train:
        raise Refusal(
            f"{source.name}: validation would take every usable record ({len(records)}), leaving none to train on; "
            "give more history, or a validation share of 0"
        )
    return {"train": train, "validation": validation}


def _require_space(out: Path, folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise Refusal(f"{out} needs {size / 1e6:,.1f} MB, but {free / 1e6:,.1f} MB are free; use fewer longitudes")


def _periods(splits: Splits) -> dict[str, dict[str, Any]]:
    periods: dict[str, dict[str, Any]] = {}
    for source, of_source in splits.items():
        for split, records in of_source.items():
            for case, group in groupby(records, key=lambda record: record.case):
                steps = [record.step for record in group]
                marks = source.marks(case, steps[:: -math.ceil(len(steps) / _MARKS)])
                periods.setdefault(case, {})[split] = {
                    "first_day": steps[0] / STEPS_PER_DAY,
                    "last_day": steps[-1] / STEPS_PER_DAY,
                    "records": len(steps),
                    "marks": marks,
                }
    return periods


def _input_notes(layout: Layout, std: np.ndarray, floors: Any) -> list[str]:
    cases = {
        "constant in training, so networks will ignore them": std == 0,
        "divided by a floor, as they vary less than that in training": (std > 0) & (std < floors),
    }
    labels = np.array(layout.input_labels())
    return [f"{what}: {', '.join(labels[chosen])}" for what, chosen in cases.items() if chosen.any()]


def _as_json(description: dict[str, Any]) -> str:
    """One key to a line."""
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, default=np.ndarray.tolist)}" for key, value in description.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"
