"""A network in training: its weights, its optimiser's state, and the compiled step that advances both."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cam_mods.layers import BatchNorm, Dense, Dropout, Layer
from nn_tools.conversion.framework import tf
from nn_tools.search import Hyperparameters
from nn_tools.training.optimizers import OPTIMIZERS, Coefficients, update
from nn_tools.training.scaling import Scaling
from nn_tools.training.water_budget import WaterBudget

Arrays = dict[str, np.ndarray]
Batch = tuple[np.ndarray, ...]  # normalised inputs, targets for z, and with a water penalty the rows of (PS, LHFLX)

_NORM_EPSILON = 1e-3  # Keras's default, and the only value FKB knows
_UPSTREAM_SPREAD = 0.05  # of the initial weights that Keras calls "normal"


def steps_per_call(batch_size: int) -> int:
    """A call into TensorFlow costs milliseconds, as much as a small batch does, so each takes several steps."""
    return min(64, max(1, 16384 // batch_size))


class Learner:
    """Arrays are named by kind and layer: kernel_0, bias_0, gamma_0, beta_0, mean_0, variance_0, kernel_1 ..."""

    def __init__(
        self,
        design: Hyperparameters,
        scaling: Scaling,
        loss: str,
        random: np.random.Generator,
        water_penalty: tuple[float, WaterBudget] | None = None,
        precision: str = "float32",
    ) -> None:
        self.precision = precision  # of the products in training; fixed from the first step on
        self.design, self._scaling, self._water_penalty = design, scaling, water_penalty
        self._penalty = tf.square if loss == "mse" else tf.abs
        # The error in z, weighted by these, is the unweighted error in scaled outputs.
        self._loss_weights = (scaling.spread ** (2 if loss == "mse" else 1)).astype(np.float32)
        initial = _initial_weights(design, scaling.varying_inputs.size, scaling.spread.size, random)
        if not scaling.standardised:
            last = initial[f"kernel_{design.hidden_layers}"]
            last += random.normal(0, _UPSTREAM_SPREAD, last.shape) * scaling.varying_outputs
        self._trained = [name for name in initial if not name.startswith(("mean", "variance"))]
        self._weights = list(initial)
        for name in self._trained:
            initial[f"momentum_{name}"] = initial[f"square_{name}"] = np.zeros_like(initial[name])
        self._state = {name: tf.Variable(values) for name, values in initial.items()}
        self._compiled_steps = tf.function(self._steps, jit_compile=True, autograph=False)

    def state(self) -> Arrays:
        """Everything that the next step depends on."""
        return {name: variable.numpy() for name, variable in self._state.items()}

    def weights(self) -> Arrays:
        return {name: self._state[name].numpy() for name in self._weights}

    def restore(self, arrays: Arrays) -> None:
        for name, values in arrays.items():
            self._state[name].assign(values)

    def learn(
        self, batches: Sequence[Batch], first_step: int, rates: Sequence[float], random: np.random.Generator
    ) -> Any:
        """One optimiser step per batch, for at most `steps_per_call` batches. Steps are counted from 1.

        The sum of the batches' losses stays on the device until it is asked for.
        """
        design, size = self.design, len(batches[0][0])
        room = steps_per_call(size)  # Fixed shapes mean that the step is compiled once.
        x, z, *surface = (np.stack([*part, *[part[0]] * (room - len(part))]) for part in zip(*batches, strict=True))
        numbers = np.zeros((room, len(Coefficients._fields) + 1), np.float32)
        for i, rate in enumerate(rates):
            step = first_step + i
            # Batch norm's averages span 100 steps as in Keras, or less of a run so young that those would be stale.
            numbers[i] = *OPTIMIZERS[design.optimizer](step, rate), max(0.01, 10 / (step + 9))
        sample_keys = random.integers(2**32, size=(room, size, 1), dtype=np.uint32)
        unit_keys = random.integers(2**32, size=(room, design.hidden_layers, design.width), dtype=np.uint32) | 1
        return self._compiled_steps(np.array(len(batches), np.int32), x, z, numbers, sample_keys, unit_keys, *surface)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """z, without dropout and with batch norm's averages."""
        return np.asarray(self._forward(tf.constant(x))[0])

    def _forward(self, x: Any, keys: tuple[Any, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """z, and the batch's statistics if this is training, which dropout's keys being given means."""
        design, state, statistics = self.design, self._state, dict[str, Any]()
        precision = self.precision if keys else "float32"

        def dense(x: Any, i: int) -> Any:
            product = tf.cast(x, precision) @ tf.cast(state[f"kernel_{i}"], precision)
            return tf.cast(product, "float32") + state[f"bias_{i}"]

        for i in range(design.hidden_layers):
            x = tf.nn.leaky_relu(dense(x, i), design.leaky_slope)
            if design.batch_norm:
                mean, variance = (
                    tf.nn.moments(tf.stop_gradient(x), 0) if keys else (state[f"mean_{i}"], state[f"variance_{i}"])
                )
                statistics |= {f"mean_{i}": mean, f"variance_{i}": variance}
                x = normalise(x, mean, variance, tf.identity(state[f"gamma_{i}"]), tf.identity(state[f"beta_{i}"]))
            if keys and design.dropout:
                x = dropout(x, design.dropout, keys[0], keys[1][i])
        return dense(x, design.hidden_layers), statistics

    def _steps(self, count: Any, *stacks: Any) -> Any:
        def advance(i: Any, total: Any) -> tuple[Any, Any]:
            return i + 1, total + self._step(*(stack[i] for stack in stacks))

        return tf.while_loop(lambda i, _: i < count, advance, (0, 0.0))[1]

    def _step(self, x: Any, z: Any, numbers: Any, sample_keys: Any, unit_keys: Any, surface: Any = None) -> Any:
        *rule, renewal = tf.unstack(numbers)
        trained = {name: self._state[name] for name in self._trained}
        with tf.GradientTape() as tape:
            predicted, statistics = self._forward(x, (sample_keys, unit_keys))
            loss = tf.reduce_mean(self._penalty(predicted - z) * self._loss_weights)
            if self._water_penalty:
                loss += self._water_loss(predicted, surface, *self._water_penalty)
        gradients = tape.gradient(loss, trained)
        # The optimisers ignore the size of a gradient only while it is well above their epsilon. That of a small
        # output's own weights is not, so its weight in the loss is taken out again.
        for kind in ("kernel", "bias"):
            gradients[f"{kind}_{self.design.hidden_layers}"] /= self._loss_weights
        for name, weights in trained.items():
            variables = (weights, self._state[f"momentum_{name}"], self._state[f"square_{name}"])
            values = update(*variables, gradients[name], Coefficients(*rule), tf.sqrt)
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
        for name, value in statistics.items():
            self._state[name].assign_add(renewal * (value - self._state[name]))
        return loss

    def _water_loss(self, z: Any, surface: Any, weight: float, budget: WaterBudget) -> Any:
        """Against a squared error, the true gradient would dry all levels by like amounts, and so empty the
        stratosphere. Each level's part of it is scaled so that the drying is in proportion to that level's spread.
        """
        pull = self._loss_weights / self._scaling.spread
        pull = (pull / pull[budget.is_moistening].max()).astype(np.float32)
        fixed = tf.stop_gradient(z)
        return weight * tf.reduce_mean(self._penalty(budget.deficit(fixed + (z - fixed) * pull, surface)))

    def layers(self) -> list[Layer]:
        """The network as a bundle holds it, from normalised inputs to scaled outputs."""
        design, weights = self.design, self.weights()
        weights["kernel_0"] = self._scaling.first_kernel(weights["kernel_0"])
        layers: list[Layer] = []
        for i in range(design.hidden_layers):
            layers.append(Dense(weights[f"kernel_{i}"], weights[f"bias_{i}"], "leakyrelu", design.leaky_slope))
            if design.batch_norm:
                gamma, beta, mean, variance = (weights[f"{kind}_{i}"] for kind in ("gamma", "beta", "mean", "variance"))
                layers.append(BatchNorm(gamma, beta, mean, variance, _NORM_EPSILON))
            layers.append(Dropout(design.dropout))
        last = design.hidden_layers
        return [*layers, Dense(*self._scaling.last_layer(weights[f"kernel_{last}"], weights[f"bias_{last}"]))]


@tf.custom_gradient
def normalise(x: Any, mean: Any, variance: Any, gamma: Any, beta: Any) -> Any:
    """Batch normalisation. Its gradient is for a batch's own mean and variance (Ioffe and Szegedy 2015), and takes two
    sums over the batch, where automatic differentiation takes more.
    """
    scale = tf.math.rsqrt(variance + _NORM_EPSILON)
    standard = (x - mean) * scale

    def backward(upstream: Any) -> tuple[Any, ...]:
        of_beta, of_gamma = tf.reduce_sum(upstream, 0), tf.reduce_sum(upstream * standard, 0)
        of_x = (upstream - (of_beta + standard * of_gamma) * (1 / x.shape[0])) * (gamma * scale)
        return of_x, None, None, of_gamma, of_beta

    return standard * gamma + beta, backward


def dropout(x: Any, rate: float, sample_keys: Any, unit_keys: Any) -> Any:
    """Dropout by multiply-shift hashing: a random word times a random odd word is uniform modulo 2^32.

    That is one multiplication per element, the same on every device, and the backward pass needs no stored mask.
    """
    return tf.where(sample_keys * unit_keys >= np.uint32(rate * 2**32), x * (1 / (1 - rate)), 0.0)


def _initial_weights(design: Hyperparameters, n_inputs: int, n_outputs: int, random: np.random.Generator) -> Arrays:
    """Kernels that keep the variance from layer to layer (He et al. 2015), and a last layer of zeros."""
    weights = {}
    for i, shape in enumerate(design.kernel_shapes(n_inputs, n_outputs)):
        hidden = i < design.hidden_layers
        variance = 2 * (1 - design.dropout) / (1 + design.leaky_slope**2) / shape[0] if hidden else 0
        weights[f"kernel_{i}"] = (2 * random.random(shape, np.float32) - 1) * np.float32(np.sqrt(3 * variance))
        weights[f"bias_{i}"] = np.zeros(shape[1], np.float32)
        if hidden and design.batch_norm:
            for kind, value in (("gamma", 1), ("beta", 0), ("mean", 0), ("variance", 1)):
                weights[f"{kind}_{i}"] = np.full(shape[1], value, np.float32)
    return weights
