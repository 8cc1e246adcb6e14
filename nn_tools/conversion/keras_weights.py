"""The weights in Keras's HDF5 files, and the network that a file of weights alone implies."""

import re
from typing import Any

import h5py
import numpy as np

from cam_mods.layers import ACTIVATIONS, MOST_WEIGHTS
from hybridcam.errors import Refusal
from nn_tools.conversion.framework import keras
from nn_tools.conversion.keras_layers import activation_layer, dense_layer

Weights = dict[str, dict[str, np.ndarray]]  # by layer and then by weight, both in order

_ACTIVATIONS = [name for name in ACTIVATIONS if name not in ("gaussian", "step")]
_ACTIVATION_LAYER = re.compile(r"(activation|leaky_re_lu|re_lu|elu)(_\d+)?")
_HARMLESS_LAYER = re.compile(r"(input|input_layer|dropout|flatten|identity|gaussian_noise)(_\d+)?|.*_input")


def _array(group: h5py.Group, name: str) -> np.ndarray:
    dataset = group[name]
    if dataset.file != group.file or dataset.external or dataset.is_virtual:
        raise Refusal(f"{dataset.name} is stored in another file")
    if dataset.size > MOST_WEIGHTS:
        raise Refusal(f"the model has more than {MOST_WEIGHTS:,} weights")
    return np.asarray(dataset)


def _names(group: h5py.Group, attribute: str) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in group.attrs[attribute]]


def legacy_weights(root: h5py.Group) -> Weights:
    """Keras 2's arrangement, which lists the layers in the model's order."""
    return {
        layer.replace("/", "_"): {name: _array(root[layer], name) for name in _names(root[layer], "weight_names")}
        for layer in _names(root, "layer_names")
    }


def _numbered_weights(root: h5py.Group) -> Weights:
    """Keras 3's arrangement, which numbers the layers of each class and loses the order between classes.

    The n-th batch normalisation is taken to follow the n-th dense layer.
    """

    def place(name: str) -> tuple[int, bool]:
        number = re.search(r"\d*$", name)
        return int(number[0] or 0) if number else 0, not name.startswith("dense")

    weights = {}
    for layer in sorted(root, key=place):
        if "layers" in root[layer]:
            raise Refusal(f"layer {layer!r} is a model within the model, which cannot be converted")
        arrays = root[layer]["vars"]
        weights[layer] = {name: _array(arrays, name) for name in sorted(arrays, key=int)}
    return weights


def parse_activation(text: str | None) -> tuple[str, float]:
    choices = "such as relu, tanh or leakyrelu:0.15"
    if not text:
        raise Refusal(f"it holds weights only, so the hidden layers' activation must be stated, {choices}")
    match = re.fullmatch(r"([a-z]+)(?:[:= ]+(\d*\.?\d+(?:e-?\d+)?))?", text.strip().lower().replace("_", ""))
    if not match or match[1] not in _ACTIVATIONS or (match[2] and match[1] not in ("leakyrelu", "elu")):
        raise Refusal(f"{text!r} is not an activation {choices}; there are {', '.join(_ACTIVATIONS)}")
    if match[1] == "leakyrelu" and not match[2]:
        raise Refusal("leakyrelu needs its slope, as in leakyrelu:0.15")
    if match[1] == "elu" and match[2] and not float(match[2]):
        raise Refusal("elu with an alpha of 0 is relu; give that")
    return match[1], float(match[2] or 0)


def model_from_weights(file: h5py.File, activation: str | None) -> tuple[Any, list[str]]:
    """A chain of the file's layers, with `activation` after every dense layer but the last."""
    ordered = "layer_names" in file.attrs
    if not ordered and "layers" not in file:
        raise Refusal("it holds neither a Keras model nor Keras weights")
    stored = legacy_weights(file) if ordered else _numbered_weights(file["layers"])
    kinds = {layer: _kind(layer, weights, ordered) for layer, weights in stored.items()}
    blocks = _blocks(kinds, ordered)
    name, slope = parse_activation(activation or "linear" * (len(blocks) == 1))
    if len(blocks) == 1 and name != "linear":
        raise Refusal(f"it has no hidden layer to take the activation {activation}")
    layers: list[Any] = []
    for block in blocks:
        for layer in block:
            if kinds[layer] == "dense":
                kernel, *bias = stored[layer].values()
                layers.append(dense_layer(kernel.shape[1], use_bias=bool(bias)))
                if block is not blocks[-1] and all(kinds[other] != "activation" for other in block):
                    layers.append(activation_layer(name, slope))
            else:
                layers.append(keras.layers.BatchNormalization() if stored[layer] else activation_layer(name, slope))
    weights = [values for block in blocks for layer in block for values in stored[layer].values()]
    model = keras.Sequential([keras.Input(weights[0].shape[:1]), *layers])
    model.set_weights(weights)
    hidden = activation or name
    notes = [f"weights only: the layers are taken to be one chain, with {hidden} in all but the last, which is linear"]
    if "norm" in kinds.values():
        place = "" if ordered else " to follow the activation, and"
        notes.append(f"weights only: batch normalisation is taken{place} to have an epsilon of 0.001")
    return model, notes


def _blocks(kinds: dict[str, str], ordered: bool) -> list[list[str]]:
    """The layers that matter, grouped by the dense layer that they follow."""
    dense, norms, activations = ([name for name in kinds if kinds[name] == k] for k in ("dense", "norm", "activation"))
    if not dense:
        raise Refusal("it holds no dense layer")
    if not ordered and len(norms) not in (0, len(dense) - 1):
        raise Refusal(f"the file does not say where layer {norms[0]!r} belongs; save the whole model instead")
    blocks: list[list[str]] = [[]]
    for layer, kind in kinds.items():
        if kind == "dense" and layer != dense[0]:
            blocks.append([])
        if kind != "nothing" and (ordered or kind != "activation"):
            blocks[-1].append(layer)
    if len(activations) >= len(dense) or set(activations) & set(blocks[-1]):
        raise Refusal(f"layer {activations[-1]!r} may be an activation of the outputs; save the whole model instead")
    return blocks


def _kind(layer: str, weights: dict[str, np.ndarray], ordered: bool) -> str:
    """Keras 2 names each weight but lets the user name the layer; Keras 3 names the layer by its class."""
    ranks = [values.ndim for values in weights.values()]
    names = [name.rpartition("/")[2].partition(":")[0] for name in weights]
    if ranks in ([2, 1], [2]) and (names[0] == "kernel" if ordered else layer.startswith("dense")):
        return "dense"
    if ranks == [1] * 4 and (names[0] == "gamma" if ordered else layer.startswith("batch_normalization")):
        return "norm"
    if not weights and _ACTIVATION_LAYER.fullmatch(layer):
        return "activation"
    if not weights and _HARMLESS_LAYER.fullmatch(layer):
        return "nothing"
    raise Refusal(f"what layer {layer!r} does cannot be told from a file of weights; save the whole model instead")
