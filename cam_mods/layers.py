"""The layers that FKB's model.txt can hold, and the writer of that file. The core is its only reader."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from hybridcam.errors import Refusal

# FKB itself takes any name but these for a sigmoid.
FKB_ACTIVATIONS = ("linear", "relu", "leakyrelu", "sigmoid", "tanh", "gaussian", "step")
ACTIVATIONS = (*FKB_ACTIVATIONS, "elu", "softplus", "silu", "gelu")
FKB_EPSILON = 1e-3
MOST_WEIGHTS = 50_000_000  # as in hybrid_fkb.F90


@dataclass(frozen=True, eq=False)
class Dense:
    """activation(x @ kernel + bias). `slope` is leakyrelu's slope or elu's alpha, for which 0 stands for 1."""

    kernel: np.ndarray
    bias: np.ndarray
    activation: str = "linear"
    slope: float = 0.0


@dataclass(frozen=True, eq=False)
class BatchNorm:
    """(x - mean)/sqrt(variance + epsilon)*gamma + beta"""

    gamma: np.ndarray
    beta: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    epsilon: float = FKB_EPSILON

    @property
    def gain(self) -> np.ndarray:
        return self.gamma / np.sqrt(np.asarray(self.variance, float) + self.epsilon)


@dataclass(frozen=True)
class Dropout:
    """The identity at inference."""

    rate: float


Layer = Dense | BatchNorm | Dropout


def fold_batchnorm(dense: Dense, batchnorm: BatchNorm) -> Dense:
    """One layer that does the work of a linear dense layer and the batch normalisation after it."""
    if dense.activation != "linear":
        raise Refusal(f"batch normalisation cannot be folded into a layer with a {dense.activation} activation")
    bias = (np.asarray(dense.bias, float) - batchnorm.mean) * batchnorm.gain + batchnorm.beta
    return replace(dense, kernel=dense.kernel * batchnorm.gain, bias=bias)


def format_numbers(values: ArrayLike, separator: str = "\t") -> str:
    """A line of numbers with the nine digits that bring a float32 back exactly."""
    numbers = np.asarray(values, np.float32).ravel().tolist()
    return separator.join(["%.8e"] * len(numbers)) % tuple(numbers) + "\n"


def format_model(layers: Sequence[Layer]) -> str:
    """The text of model.txt."""
    dense = [layer for layer in layers if isinstance(layer, Dense)]
    if not dense:
        raise Refusal("the network has no dense layer")
    width = len(dense[0].kernel)
    description = [f"input\t{width}\n"]
    normalisations = []
    for number, layer in enumerate(layers, start=1):
        if isinstance(layer, Dense):
            if np.shape(layer.kernel) != (width, len(layer.bias)):
                raise Refusal(f"layer {number} has a kernel of {np.shape(layer.kernel)}, not {width, len(layer.bias)}")
            width = len(layer.bias)
            description += [f"dense\t{width}\n", f"{layer.activation}\t{layer.slope:.9g}\n"]
        elif isinstance(layer, BatchNorm):
            description.append("batchnormalization\t0\n")
            # The format has no epsilon, so gamma makes up for the difference.
            gamma = layer.gain * np.sqrt(np.asarray(layer.variance, float) + FKB_EPSILON)
            normalisations += [layer.beta, gamma, layer.mean, layer.variance]
        else:
            description.append(f"dropout\t{layer.rate:.9g}\n")
    rows = [*(layer.bias for layer in dense), *(np.transpose(layer.kernel) for layer in dense), *normalisations]
    unused_learning_rate = "0.001\n"
    return "".join([f"{len(description)}\n", *description, unused_learning_rate, *map(format_numbers, rows)])
