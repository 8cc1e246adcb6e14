"""How rows of a training set become what the optimiser sees, and how its weights become a bundle's again.

The paper's loss is the error of outputs in W/kg, where the stratosphere's moistening varies a thousand times
less than the boundary layer's. A plain output layer makes errors of one size everywhere, which swamps the small ones.
So the last layer is trained as mean + std * z for each output, with the loss unchanged, and mean and std are folded
into its weights afterwards. Every output's error is then in proportion to its own spread.
"""

import numpy as np

from nn_tools.training_set import TrainingSet

_LEAST_SPREAD = 1e-12  # in scaled units; its square still has a reciprocal in float32


class Scaling:
    def __init__(self, dataset: TrainingSet, standardised: bool = True) -> None:
        self.standardised = standardised
        self.varying_inputs = dataset.input_moments.std > 0
        self._input_mean = dataset.input_mean
        self._input_factor = self.varying_inputs / dataset.input_scale

        mean, std = (
            dataset.output_moments.mean * dataset.output_scale,
            dataset.output_moments.std * dataset.output_scale,
        )
        self.varying_outputs = std > 0
        self._centre = mean if standardised else np.where(self.varying_outputs, 0, mean)
        # Scaled output = centre + spread * z.
        self.spread = np.maximum(std, _LEAST_SPREAD) if standardised else np.ones_like(std)
        self._output_mean = (self._centre / dataset.output_scale).astype(np.float32)
        self._output_factor = (self.varying_outputs * dataset.output_scale / self.spread).astype(np.float32)

    def apply(self, inputs: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Normalised inputs and targets for z, in place. Constant elements become zero."""
        inputs -= self._input_mean
        inputs *= self._input_factor
        outputs -= self._output_mean
        outputs *= self._output_factor
        return inputs, outputs

    def first_kernel(self, kernel: np.ndarray) -> np.ndarray:
        """An input that never varied gets no weight, so that it does no harm when it varies in a coupled run."""
        return kernel * self.varying_inputs[:, None]

    def last_layer(self, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias that give scaled outputs, from those that give z."""
        spread = self.spread * self.varying_outputs
        return (kernel * spread).astype(np.float32), (self._centre + bias * spread).astype(np.float32)
