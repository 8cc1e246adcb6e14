"""Translation between Keras layers and the layers of a bundle."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cam_mods.layers import BatchNorm, Dense, Dropout, Layer, fold_batchnorm
from hybridcam.errors import Refusal
from nn_tools.conversion.framework import keras

_KERAS_LEAKY_SLOPE = 0.2  # of the function named leaky_relu
_NOT_IN_KERAS = ("gaussian", "step")


def to_keras(layers: Sequence[Layer]) -> Any:
    """A Sequential model with these weights."""
    width = next(len(layer.kernel) for layer in layers if isinstance(layer, Dense))
    made: list[Any] = [keras.Input((width,))]
    weights: list[np.ndarray] = []
    for number, layer in enumerate(layers, start=1):
        if isinstance(layer, Dense):
            if layer.activation in _NOT_IN_KERAS:
                raise Refusal(f"layer {number} has FKB's {layer.activation} activation, which Keras lacks")
            if layer.activation == "leakyrelu" and not 0 <= layer.slope <= 1:
                raise Refusal(f"layer {number} has a leaky slope of {layer.slope:g}, which Keras would apply otherwise")
            apart = layer.activation in ("leakyrelu", "elu")
            made.append(dense_layer(len(layer.bias), activation=None if apart else layer.activation))
            weights += [layer.kernel, layer.bias]
            if apart:
                made.append(activation_layer(layer.activation, layer.slope))
        elif isinstance(layer, BatchNorm):
            made.append(keras.layers.BatchNormalization(epsilon=layer.epsilon))
            weights += [layer.gamma, layer.beta, layer.mean, layer.variance]
        else:
            made.append(keras.layers.Dropout(layer.rate))
    model = keras.Sequential(made)
    model.set_weights(weights)
    return model


def dense_layer(units: int, **options: Any) -> Any:
    return keras.layers.Dense(units, kernel_initializer="zeros", **options)


def activation_layer(name: str, slope: float) -> Any:
    if name == "leakyrelu":
        return keras.layers.LeakyReLU(slope)
    return keras.layers.ELU(slope or 1.0) if name == "elu" else keras.layers.Activation(name)


def from_keras(model: Any) -> list[Layer]:
    """The layers of a Sequential model that `nn_tools.keras_files` has admitted."""
    layers: list[Layer] = []
    width = model.input_shape[-1]
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dense):
            width = layer.units
            layers.append(Dense(layer.kernel.numpy(), _values(layer.bias, 0, width)))
            _activate(layers, width, layer.activation, layer.name)
        elif isinstance(layer, keras.layers.BatchNormalization):
            gamma, beta = _values(layer.gamma, 1, width), _values(layer.beta, 0, width)
            mean, variance = layer.moving_mean.numpy(), layer.moving_variance.numpy()
            layers.append(BatchNorm(gamma, beta, mean, variance, layer.epsilon))
        elif isinstance(layer, keras.layers.Normalization):
            mean, variance = _values(layer.mean, 0, width), _values(layer.variance, 1, width)
            spread = np.maximum(np.sqrt(variance), keras.config.epsilon())
            layers.append(_affine(spread, 0 * mean, mean) if layer.invert else _affine(1 / spread, mean, 0 * mean))
        elif isinstance(layer, keras.layers.Rescaling):
            layers.append(_affine(_values(layer.scale, 1, width), np.zeros(width), _values(layer.offset, 0, width)))
        elif isinstance(layer, keras.layers.Dropout):
            layers.append(Dropout(layer.rate))
        elif not isinstance(layer, keras.layers.Identity):
            _activate(layers, width, layer, layer.name)
    return layers


def _values(given: Any, default: float, width: int) -> np.ndarray:
    return np.broadcast_to(np.ravel(default if given is None else np.asarray(given)), width).astype(np.float64)


def _affine(gain: np.ndarray, before: np.ndarray, after: np.ndarray) -> BatchNorm:
    """(x - before)*gain + after"""
    return BatchNorm(gain, after, before, np.ones_like(gain), epsilon=0.0)


def _activation(given: Any, layer_name: str) -> tuple[str, float]:
    """The bundle's name and number for a Keras activation layer or function."""
    if isinstance(given, keras.layers.Activation):
        return _activation(given.activation, layer_name)
    if isinstance(given, keras.layers.ELU):
        return ("elu", float(given.alpha)) if given.alpha else ("relu", 0.0)
    if isinstance(given, keras.layers.LeakyReLU | keras.layers.ReLU):
        if isinstance(given, keras.layers.ReLU) and (given.max_value is not None or given.threshold):
            raise Refusal(f"layer {layer_name!r} is a ReLU with a cap or a threshold, which a bundle cannot hold")
        if given.negative_slope > 1:
            raise Refusal(f"layer {layer_name!r} has a leaky slope above 1, which a bundle cannot hold")
        return ("leakyrelu", float(given.negative_slope)) if given.negative_slope else ("relu", 0.0)
    return ("leakyrelu", _KERAS_LEAKY_SLOPE) if given.__name__ == "leaky_relu" else (given.__name__, 0.0)


def _activate(layers: list[Layer], width: int, given: Any, layer_name: str) -> None:
    """Apply an activation to the end of the chain. In a bundle it can only be part of a dense layer."""
    name, slope = _activation(given, layer_name)
    if name == "linear":
        return
    last = max((i for i, layer in enumerate(layers) if isinstance(layer, Dense)), default=None)
    dense = None if last is None else layers[last]
    if last is None or not isinstance(dense, Dense) or dense.activation != "linear":
        layers.append(Dense(np.eye(width), np.zeros(width), name, slope))
        return
    between = layers[last + 1 :]
    for layer in between:
        if isinstance(layer, BatchNorm):
            dense = fold_batchnorm(dense, layer)
    dropouts = [layer for layer in between if isinstance(layer, Dropout)]
    layers[last:] = [replace(dense, activation=name, slope=slope), *dropouts]
