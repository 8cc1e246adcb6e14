"""History streamed into a training set's tables of rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from cam_mods.layout import Layout, compute_features, gather_outputs, with_known
from hybridcam.progress import Progress
from nn_tools.samples import History, Record
from nn_tools.training_set.moments import Moments, MomentSums
from nn_tools.training_set.row_files import start_rows
from nn_tools.training_set.stored import SURFACE, has_water_budget
from nn_tools.training_set.warming import draw_warming, warmed

type Splits = dict[History, dict[str, list[Record]]]

_COLUMNS_PER_WARMING = 2048  # enough to outweigh NumPy's cost per call, and few enough to stay in cache


def write_rows(
    folder: Path,
    layout: Layout,
    splits: Splits,
    samples: dict[str, int],
    variables: Collection[str],
    warming: Sequence[float],
    progress: Progress | None,
) -> tuple[Moments, Moments]:
    """Write both splits, and return the moments of the training inputs and outputs."""
    tables = {"inputs": (compute_features, layout.n_inputs), "outputs": (gather_outputs, layout.n_outputs)}
    sums = {table: MomentSums(width) for table, (_, width) in tables.items()}
    if has_water_budget(layout):
        tables["surface"] = (_surface_rows, len(SURFACE))
    done = 0
    for split, count in samples.items():
        with ExitStack() as stack:
            files = {
                table: stack.enter_context(start_rows(folder / f"{split}_{table}.npy", (count, width)))
                for table, (_, width) in tables.items()
            }
            for columns in _columns(layout, splits, split, variables, warming if split == "train" else ()):
                for table, (make, _) in tables.items():
                    rows = np.ascontiguousarray(make(layout, columns))
                    files[table].write(rows.data)
                    if split == "train" and table in sums:
                        sums[table].add(rows)
                done += len(rows)
                if progress:
                    progress(done, sum(samples.values()))
    return sums["inputs"].result(), sums["outputs"].result()


def _columns(
    layout: Layout, splits: Splits, split: str, variables: Collection[str], warming: Sequence[float]
) -> Iterator[Mapping[str, Any]]:
    random = np.random.default_rng(0)
    for source, records in splits.items():
        stream = source.read(records[split], variables)
        if not warming:
            yield from (with_known(layout, columns) for columns in stream)
            continue
        for batch in batched(stream, max(1, _COLUMNS_PER_WARMING // source.columns)):
            columns = with_known(layout, {name: np.concatenate([it[name] for it in batch], -1) for name in batch[0]})
            yield columns
            yield warmed(layout, columns, draw_warming(warming, np.asarray(columns["T"])[-1], random))


def _surface_rows(layout: Layout, columns: Mapping[str, Any]) -> np.ndarray:
    return np.stack([columns[name] for name in SURFACE], axis=1)
