"""Keras files read as data.

Keras's own loader imports and calls what a file names. Here the description is parsed as JSON, and a fresh model is
built from a fixed table of layers and of their options.
"""

import json
import re
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py

from cam_mods.layers import MOST_WEIGHTS
from hybridcam.errors import Refusal
from nn_tools.conversion.framework import keras
from nn_tools.conversion.keras_layers import dense_layer
from nn_tools.conversion.keras_weights import legacy_weights, model_from_weights

# The options that matter at inference, for each class.
_OPTIONS = {
    "Dense": ("units", "activation", "use_bias"),
    "Activation": ("activation",),
    "LeakyReLU": ("negative_slope",),
    "ReLU": ("max_value", "negative_slope", "threshold"),
    "ELU": ("alpha",),
    "BatchNormalization": ("epsilon", "center", "scale"),
    "Normalization": ("axis", "mean", "variance", "invert"),
    "Rescaling": ("scale", "offset"),
    "Dropout": ("rate",),
}
_NO_EFFECT = ("Identity", "Flatten", "GaussianNoise", "GaussianDropout", "AlphaDropout", "ActivityRegularization")
_ACTIVATION_NAMES = ("linear", "relu", "leaky_relu", "sigmoid", "tanh", "elu", "softplus", "silu", "swish", "gelu")
_LONGEST_DESCRIPTION = 1 << 24


def load_model(path: Path, activation: str | None = None) -> tuple[Any, list[str]]:
    """The file's network as a Sequential model, and notes on what had to be assumed."""
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                if "model_config" not in file.attrs:
                    return model_from_weights(file, activation)
                model = _build(json.loads(file.attrs["model_config"]))
                stored = legacy_weights(file["model_weights"])
            for layer in model.layers:
                if layer.weights:
                    layer.set_weights(list(stored[layer.name].values()))
                if isinstance(layer, keras.layers.Normalization):
                    layer.finalize_state()
        elif zipfile.is_zipfile(path) and path.suffix == ".keras":
            with zipfile.ZipFile(path) as archive, archive.open("config.json") as description:
                model = _build(json.loads(description.read(_LONGEST_DESCRIPTION)))
            model.load_weights(path)
        else:
            raise Refusal("it is not a whole .keras or .h5 file")
        if activation is not None:
            raise Refusal("it states its own activations; an activation is for a file of weights alone")
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from error
    except (OSError, ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise Refusal(f"{path} is damaged or is not a Keras model ({type(error).__name__}: {reason})") from error
    return model, []


def _build(model: dict[str, Any]) -> Any:
    kind, config = model["class_name"], model["config"]
    if kind not in ("Sequential", "Functional", "Model"):
        raise Refusal(
            f"the model is of class {kind}, which is defined by code; only a chain of layers can be converted"
        )
    described = config if isinstance(config, list) else config["layers"]  # a list before Keras 2.2.3
    layers = [_layer(entry) for entry in described if entry["class_name"] != "InputLayer"]
    if kind != "Sequential":
        _require_chain(config)
    first = described[0]["config"]
    shape = first.get("batch_shape") or first.get("batch_input_shape") or config.get("build_input_shape")
    if not shape or len(shape) != 2 or not shape[1]:
        raise Refusal(f"layer {first['name']!r} takes inputs of shape {shape}, not rows of a stated length")
    widths = [shape[1], *(layer.units for layer in layers if isinstance(layer, keras.layers.Dense))]
    if sum(a * b for a, b in pairwise(widths)) > MOST_WEIGHTS:
        raise Refusal(f"the model has more than {MOST_WEIGHTS:,} weights")
    return keras.Sequential([keras.Input((shape[1],)), *layers])


def _layer(entry: dict[str, Any]) -> Any:
    kind, config = entry["class_name"], dict(entry["config"])
    name = config.get("name", kind)
    is_keras = re.match(r"(keras|tf_keras|tensorflow)\b", entry.get("module") or "keras")
    if not is_keras or kind not in (*_OPTIONS, *_NO_EFFECT):
        raise Refusal(f"layer {name!r} is of class {kind}, which a bundle cannot hold")
    label = name.replace("/", "_")
    if kind in _NO_EFFECT:
        return keras.layers.Identity(name=label)
    if config.get("renorm") or (kind == "BatchNormalization" and config.get("axis", -1) not in (1, -1, [1], [-1])):
        raise Refusal(f"layer {name!r} is a kind of batch normalisation that a bundle cannot hold")
    if kind == "LeakyReLU" and "alpha" in config:  # Keras 2's name
        config["negative_slope"] = config["alpha"]
    options = {key: _plain(config[key]) for key in _OPTIONS[kind] if key in config}
    if "activation" in options:
        options["activation"] = _activation(options["activation"], name)
    return (dense_layer if kind == "Dense" else getattr(keras.layers, kind))(name=label, **options)


def _plain(value: Any) -> Any:
    """Keras wraps the arrays and tuples in a description."""
    if isinstance(value, dict) and value.get("class_name") in ("__numpy__", "__tensor__", "__tuple__"):
        return value.get("items") or value["config"]["value"]
    return value


def _activation(given: Any, layer_name: str) -> Any:
    if isinstance(given, dict) and given.get("class_name") in ("LeakyReLU", "ReLU", "ELU"):
        return _layer(given)
    if given is None or (isinstance(given, str) and given in _ACTIVATION_NAMES):
        return given
    shown = given if isinstance(given, str) else f"of class {given['class_name']}"
    raise Refusal(f"layer {layer_name!r} has the activation {shown}, which a bundle cannot hold")


def _require_chain(config: dict[str, Any]) -> None:
    """Each layer of a functional model must be called once, on the layer before it, with no arguments that matter."""
    previous: list[str] = []
    for entry in config["layers"]:
        name, nodes = entry["config"]["name"], entry["inbound_nodes"]
        if _sources(nodes) != previous or re.search(r'"training": (true|1)', json.dumps(nodes)):
            raise Refusal(
                f"layer {name!r} is not simply applied once to the layer before it; only a chain can be converted"
            )
        previous = [name]
    if _sources(config["output_layers"]) != previous:
        raise Refusal(f"the model's outputs are layers {_sources(config['output_layers'])}, not its last layer alone")


def _sources(node: Any) -> list[str]:
    """The layers that a piece of description refers to. Both Keras 2 and 3 write [name, call, tensor, ...]."""
    if isinstance(node, dict):
        return _sources(list(node.values()))
    if not isinstance(node, list):
        return []
    if len(node) >= 3 and isinstance(node[0], str) and isinstance(node[1], int):
        return [node[0]]
    return [name for item in node for name in _sources(item)]
