"""Training sets: history streamed into rows of features and targets on disk, with their normalisation."""

import hashlib
import json
import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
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
    compute_features,
    gather_outputs,
)
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.progress import Progress
from nn_tools.samples import ALL_TIMES, History, Record, Window, needed_variables
from nn_tools.training_set.divisors import divisor_floors
from nn_tools.training_set.moments import Moments, MomentSums
from nn_tools.training_set.row_files import start_rows
from nn_tools.training_set.stored import DESCRIPTION, FORMAT, SURFACE, TrainingSet, has_water_budget

# The paper turns both tendencies into W/kg. The scalar outputs, which it lacks, get similar magnitudes.
_OUTPUT_SCALES = {"DT": 1004.0, "DQ": 2.5e6, "PRECT": 1.728e6, "FSNT": 1e-3, "FSNS": 1e-3, "FLNT": 1e-3, "FLNS": 1e-3}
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
    output_scaling: str = "paper",
    relative_humidity: str = "bounded",
    divisor_floor: bool = True,
    progress: Progress | None = None,
) -> TrainingSet:
    """Write the training set `out` in one pass over the history.

    Of each case's records in `window`, the last `validation_share` (0.1) validates, or else `validation_window` does.
    `output_scaling` is "paper" (1004 and 2.5e6) or "std" (one over each output's standard deviation).
    `relative_humidity` is what RH stands for in `config` (by default "rh") or `inputs`.
    """
    out = Path(out)
    require_vacant(out)
    if validation_window and validation_share is not None:
        raise Refusal("give a validation share or validation days, not both")
    validation_share = 0.1 if validation_share is None else validation_share
    if not 0 <= validation_share < 1:
        raise Refusal(f"the validation share must be at least 0 and below 1, not {validation_share}")
    if output_scaling not in ("paper", "std"):
        raise Refusal(f"the output scaling must be paper or std, not {output_scaling!r}")
    source = History(history, longitudes)
    name, layout = choose_layout(config, inputs, outputs, source.levels, source.solin_timing, relative_humidity)
    splits = _split(source, needed_variables(layout), window, validation_share, validation_window)
    samples = {split: len(records) * source.columns for split, records in splits.items()}
    with published(out) as folder:
        folder.mkdir()
        _require_space(out, folder, 4 * sum(samples.values()) * (layout.n_inputs + layout.n_outputs + len(SURFACE)))
        input_moments, output_moments = _write_rows(folder, source, layout, splits, progress)
        scale = np.concatenate([np.full(entry.size, _OUTPUT_SCALES[entry.variable]) for entry in layout.outputs])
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
            "longitudes": source.longitudes,
            "samples": samples,
            "cases": (periods := _periods(source, splits)),
            "input_moments": asdict(input_moments),
            "output_moments": asdict(output_moments),
            "output_scale": scale,
        }
        if divisor_floor:
            description["divisor_floors"] = divisor_floors(layout, input_moments.mean)
        fingerprint = hashlib.sha256(_as_json(description).encode()).hexdigest()[:16]
        notes = source.notes + _input_notes(layout, input_moments.std, description.get("divisor_floors", 0))
        forcings = [source.forcings[case] for case in periods]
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


def _write_rows(
    folder: Path, source: History, layout: Layout, splits: dict[str, list[Record]], progress: Progress | None
) -> tuple[Moments, Moments]:
    """Write both splits, and return the moments of the training inputs and outputs."""
    tables = {"inputs": (compute_features, layout.n_inputs), "outputs": (gather_outputs, layout.n_outputs)}
    sums = {table: MomentSums(width) for table, (_, width) in tables.items()}
    if has_water_budget(layout):
        tables["surface"] = (_surface_rows, len(SURFACE))
    done, total = 0, sum(map(len, splits.values()))
    for split, records in splits.items():
        count = len(records) * source.columns
        with ExitStack() as stack:
            files = {
                table: stack.enter_context(start_rows(folder / f"{split}_{table}.npy", (count, width)))
                for table, (_, width) in tables.items()
            }
            for columns in source.read(records, needed_variables(layout)):
                for table, (make, _) in tables.items():
                    rows = np.ascontiguousarray(make(layout, columns))
                    files[table].write(rows.data)
                    if split == "train" and table in sums:
                        sums[table].add(rows)
                done += 1
                if progress:
                    progress(done, total)
    return sums["inputs"].result(), sums["outputs"].result()


def _surface_rows(layout: Layout, columns: Mapping[str, Any]) -> np.ndarray:
    return np.stack([columns[name] for name in SURFACE], axis=1)


def _periods(source: History, splits: dict[str, list[Record]]) -> dict[str, dict[str, Any]]:
    periods: dict[str, dict[str, Any]] = {}
    for split, records in splits.items():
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
