"""The check that a bundle on disk, run by the compiled core, gives the answers of the model it was made from."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cam_mods.bundle import Bundle, Network
from hybridcam.errors import Refusal

TOLERANCE = 1e-3  # Float32 sums in another order differ by about 1e-6; a wrong layer differs by order one.


Source = Callable[[np.ndarray], np.ndarray]


class Disagreement(Refusal):
    """The network itself has no one finite answer, or the bundle's is not the source's."""


def normalising(bundle: Bundle, model: Source) -> Source:
    """A model of normalised inputs as one of unnormalised inputs."""
    mean, scale = np.asarray(bundle.input_mean, np.float32), np.asarray(bundle.input_scale, np.float32)
    return lambda inputs: model((inputs - mean) / scale)


def verify(folder: Path, bundle: Bundle, source: Source, name: str, inputs: np.ndarray | None = None) -> float:
    """The largest difference as a share of that output's largest value.

    `source` maps unnormalised inputs to scaled outputs. Without `inputs`, seeded random ones with
    the bundle's mean and spread are used.
    """
    if inputs is None:
        noise = np.random.default_rng(0).standard_normal((512, bundle.input_mean.size))
        inputs = (bundle.input_mean + bundle.input_scale * noise).astype(np.float32)
    expected = source(inputs).astype(np.float64)
    if not np.all(np.isfinite(expected)):
        raise Disagreement(f"{name} gives outputs that are not finite for ordinary inputs")
    found = Network(folder).predict(inputs) * np.asarray(bundle.output_scale, np.float64)
    errors = np.abs(found - expected).max(axis=0) / np.maximum(np.abs(expected).max(axis=0), 1e-30)
    if not errors.max() <= TOLERANCE:
        worst = int(np.argmax(errors))
        raise Disagreement(
            f"{name}: the compiled core differs from the source by {errors[worst]:.1e} of output {worst + 1}"
        )
    return float(errors.max())
