"""Network bundles: folders that hold a network, its normalisation and what its inputs and outputs mean."""

import ctypes
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cam_mods.bundle_files import Paths, members
from cam_mods.layers import BatchNorm, Dense, Dropout, Layer, format_model, format_numbers
from cam_mods.layout import Layout, read_features_file
from cam_mods.library import Handle, call, call_checked, vocabulary, work_array
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant

_DENSE, _BATCHNORM = 1, 2  # as in hybrid_fkb.F90


@dataclass(frozen=True, eq=False)
class Bundle:
    """outputs = layers((inputs - input_mean)/input_scale)/output_scale

    A foreign folder has no layout. `input_range` is the minimum and maximum of each input over the training set.
    """

    layers: Sequence[Layer]
    input_mean: np.ndarray
    input_scale: np.ndarray
    output_scale: np.ndarray
    layout: Layout | None = None
    input_range: tuple[np.ndarray, np.ndarray] | None = None
    provenance: dict[str, Any] = field(default_factory=dict)


def _write_vectors(folder: Path, **vectors: ArrayLike) -> None:
    for name, values in vectors.items():
        (folder / f"{name}.txt").write_text(format_numbers(values, "\n"))


def write_normalisation(folder: Path, input_mean: ArrayLike, input_scale: ArrayLike, output_scale: ArrayLike) -> None:
    _write_vectors(Path(folder), inp_sub=input_mean, inp_div=input_scale, out_scale=output_scale)


def write_bundle(path: Path, bundle: Bundle) -> None:
    """Write a new bundle folder. It appears only once the core has read it back."""
    path = Path(path)
    require_vacant(path)
    with published(path) as folder:
        folder.mkdir()
        (folder / "model.txt").write_text(format_model(bundle.layers))
        write_normalisation(folder, bundle.input_mean, bundle.input_scale, bundle.output_scale)
        if bundle.input_range is not None:
            _write_vectors(folder, inp_min=bundle.input_range[0], inp_max=bundle.input_range[1])
        if bundle.layout is not None:
            (folder / "features.nml").write_text(bundle.layout.namelist())
        if bundle.provenance:
            (folder / "provenance.json").write_text(json.dumps(bundle.provenance, indent=2) + "\n")
        try:
            Handle("bundle", folder)
        except Refusal as error:
            raise Refusal(f"{path} was not written: {str(error).removeprefix(f'{folder}/')}") from error


def _folder(path: str | Path) -> Path:
    if not Path(path).is_dir():
        raise Refusal(f"{path}: no such folder; a bundle is the folder that holds model.txt")
    return Path(path)


def read_layout(path: str | Path) -> Layout | None:
    """A bundle's layout, or None for a foreign folder. The weights are not read."""
    file = _folder(path) / "features.nml"
    return read_features_file(file) if file.exists() else None


def read_provenance(path: str | Path) -> dict[str, Any]:
    file = _folder(path) / "provenance.json"
    try:
        provenance = json.loads(file.read_bytes()) if file.exists() else {}
    except (OSError, ValueError) as error:
        raise Refusal(f"{file}: {error}") from error
    if not isinstance(provenance, dict):
        raise Refusal(f"{file}: it must hold one JSON object")
    return provenance


def _copy(address: Any, *shape: int) -> np.ndarray:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape).copy()


def _layer(bundle: Handle, position: int) -> Layer:
    sizes, number, arrays = (ctypes.c_int * 4)(), (ctypes.c_float * 1)(), (ctypes.c_void_p * 2)()
    call("bundle_layer", bundle, position, sizes, number, arrays)
    role, n_in, n_out, activation = sizes
    if role == _DENSE:
        name = list(vocabulary("activation"))[activation - 1]
        return Dense(_copy(arrays[1], n_out, n_in).T, _copy(arrays[0], n_out), name, number[0])
    if role == _BATCHNORM:
        beta, gamma, mean, variance = _copy(arrays[1], 4, n_out)
        return BatchNorm(gamma, beta, mean, variance)
    return Dropout(number[0])


def _contents(bundle: Handle) -> tuple[list[Layer], list[Any]]:
    """The layers, and the five vectors of hybrid_bundle_contents with None for any that is absent."""
    sizes, addresses = (ctypes.c_int * 3)(), (ctypes.c_void_p * 5)()
    call("bundle_contents", bundle, sizes, addresses)
    n_layers, n_inputs, n_outputs = sizes
    vectors = [at and _copy(at, n) for at, n in zip(addresses, [n_inputs] * 4 + [n_outputs], strict=True)]
    return [_layer(bundle, position + 1) for position in range(n_layers)], vectors


def read_bundle(path: str | Path) -> Bundle:
    return replace(_as_bundle(Handle("bundle", _folder(path)), path), provenance=read_provenance(path))


def read_normalisation(folder: Path, model_name: str, n_inputs: int, n_outputs: int) -> Bundle:
    """A bundle without layers: the folder's normalisation and layout, checked against a model from elsewhere."""
    return _as_bundle(Handle("bundle", folder, model_name, n_inputs, n_outputs, maker="normalisation"), folder)


def _as_bundle(handle: Handle, path: str | Path) -> Bundle:
    layers, (mean, scale, lowest, highest, output_scale) = _contents(handle)
    input_range = None if lowest is None else (lowest, highest)
    return Bundle(layers, mean, scale, output_scale, read_layout(path), input_range)


class Ensemble:
    """One or more bundles loaded into the core."""

    def __init__(self, paths: Paths) -> None:
        self.paths = [_folder(path) for path in members(paths)]
        self.handle = Handle("ensemble", len(self.paths))
        self.shapes: list[tuple[int, int]] = []
        sizes = (ctypes.c_int * 3)()
        for member, path in enumerate(self.paths, start=1):
            call_checked("ensemble_load", self.handle, member, path, sizes)
            self.shapes.append((sizes[0], sizes[1]))
        self._work_size = sizes[2]
        self.layouts = [read_layout(path) for path in self.paths]

    def work_array(self) -> np.ndarray:
        return work_array(self._work_size)


class Network:
    """A bundle's network for use outside a host, or the mean of several. Threads may share it."""

    def __init__(self, paths: Paths) -> None:
        self._ensemble = ensemble = Ensemble(paths)
        self.n_inputs, self.n_outputs = ensemble.shapes[0]
        self.layout = ensemble.layouts[0]
        meanings = [it and (it.inputs, it.outputs, it.solin_timing, it.parts, it.spectra) for it in ensemble.layouts]
        for path, shape, meaning in zip(ensemble.paths, ensemble.shapes, meanings, strict=True):
            if (shape, meaning) != (ensemble.shapes[0], meanings[0]):
                raise Refusal(
                    f"{path} has other inputs, outputs or parts than {ensemble.paths[0]}, so they have no mean"
                )

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """Physical outputs (sample, output) for unnormalised inputs (sample, input)."""
        return self.evaluate(inputs)[0]

    def evaluate(self, inputs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and for each sample the share of its inputs that lie outside the training range."""
        rows = np.ascontiguousarray(inputs, np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.n_inputs:
            raise Refusal(f"{self._ensemble.paths[0]} takes rows of {self.n_inputs} inputs, not shape {rows.shape}")
        outputs, outside = np.empty((len(rows), self.n_outputs), np.float32), np.empty(len(rows), np.float32)
        sizes = len(rows), self.n_inputs, self.n_outputs
        call("predict", self._ensemble.handle, *sizes, rows, outputs, outside, self._ensemble.work_array())
        return outputs, outside
