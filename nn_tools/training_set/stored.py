"""A training set as it lies on disk."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cam_mods.bundle import Bundle
from cam_mods.layers import Layer
from cam_mods.layout import Layout, parse_layout
from hybridcam.errors import Refusal
from hybridcam.formats import Format
from hybridcam.levels import VerticalGrid
from nn_tools.training_set.moments import Moments
from nn_tools.training_set.row_files import RowFile, in_order

FORMAT = Format("training-set", (lambda record: record,))  # version 2 may name parts
DESCRIPTION = "dataset.json"
SURFACE = ("PS", "LHFLX")  # kept untransformed, for the column's water budget
_LARGEST = 1e12  # beyond any input or output
_ROWS_PER_CHECK = 16384


def has_water_budget(layout: Layout) -> bool:
    transforms = {entry.transform for entry in layout.outputs if entry.variable == "DQ"}
    return set(SURFACE) <= set(layout.variables) and transforms == {"none"}


class TrainingSet:
    """A folder written by `preprocess`."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        path = self.folder / DESCRIPTION
        if not path.is_file():
            raise Refusal(f"{folder} is not a training set: it has no {DESCRIPTION}")
        try:
            self.description: dict[str, Any] = FORMAT.read(path)
            self._interpret(self.description)
        except (ValueError, KeyError, TypeError) as error:
            raise Refusal(f"{path} is damaged ({type(error).__name__}: {error})") from error

    def _interpret(self, stated: dict[str, Any]) -> None:
        self.config: str = stated["config"]
        self.samples: dict[str, int] = stated["samples"]
        self.notes: list[str] = stated["notes"]
        self.origin = {key: stated[key] for key in ("fingerprint", "targets", "longitudes", "samples", "cases")}
        self.origin |= {key: stated[key] for key in ("forcing", "warming") if key in stated}
        grid = VerticalGrid(**stated["grid"])
        vectors = stated["inputs"], stated["outputs"]
        spectra = tuple(np.array(points, np.float32).tobytes() for points in stated.get("spectra", {}).values())
        layout = parse_layout(*vectors, grid, stated["solin_timing"], parts=stated.get("parts", ()))
        self.layout = replace(layout, spectra=spectra)
        self.input_moments, self.output_moments = (
            Moments(**{key: np.array(values, dtype=float) for key, values in stated[side].items()})
            for side in ("input_moments", "output_moments")
        )
        self.output_scale = np.array(stated["output_scale"], dtype=float)
        # Rounded as the core rounds them, so that training and coupling normalise alike.
        self.input_mean = self.input_moments.mean.astype(np.float32)
        std, floors = self.input_moments.std, np.array(stated.get("divisor_floors", 0), dtype=float)
        self.input_scale = np.where(std > 0, np.maximum(std, floors), 1).astype(np.float32)

    def rows(self, split: str, with_surface: bool = False) -> list[RowFile]:
        """The unnormalised inputs and physical outputs of a split, and if asked its PS and LHFLX."""
        widths = {"inputs": self.layout.n_inputs, "outputs": self.layout.n_outputs}
        if with_surface:
            if not has_water_budget(self.layout):
                raise Refusal(
                    f"{self.folder}: precipitation_penalty needs the inputs PS and LHFLX, and the plain output DQ"
                )
            widths["surface"] = len(SURFACE)
        count = self.samples[split]
        return [RowFile(self.folder / f"{split}_{table}.npy", (count, width)) for table, width in widths.items()]

    def require_intact(self, with_surface: bool = False) -> None:
        """Refuse rows that `preprocess` cannot have written. This reads them all."""
        for split in self.samples:
            for file, moments in zip_longest(self.rows(split, with_surface), (self.input_moments, self.output_moments)):
                low, high = (moments.low, moments.high) if moments and split == "train" else (-_LARGEST, _LARGEST)
                if not all(np.all((low <= rows) & (rows <= high)) for [rows] in in_order([file], _ROWS_PER_CHECK)):
                    raise Refusal(f"{file.path} is damaged: it holds NaN or values that were not written to it")

    def bundle(self, layers: Sequence[Layer], provenance: dict[str, Any]) -> Bundle:
        """A bundle of layers that map this set's normalised inputs to its scaled outputs."""
        input_range = (self.input_moments.low, self.input_moments.high)
        return Bundle(
            layers, self.input_mean, self.input_scale, self.output_scale, self.layout, input_range, provenance
        )
