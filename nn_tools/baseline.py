"""The linear baseline: least squares with an intercept, written as a bundle of one layer."""

from pathlib import Path

import numpy as np

from cam_mods.bundle import write_bundle
from cam_mods.layers import Dense
from hybridcam.files import require_vacant
from hybridcam.progress import Progress
from nn_tools.training.outcomes import Trial, read_trial
from nn_tools.training.scaling import Scaling
from nn_tools.training_set import TrainingSet
from nn_tools.training_set.row_files import in_order

_ROWS_PER_PIECE = 4096
_RIDGE = 0.1  # noise assumed on an input, as a share of what the floor added to its divisor


def fit_linear(dataset: Path, out: Path, *, progress: Progress | None = None) -> Trial:
    """Solve the normal equations, summed in float64 in one pass over the training set."""
    data, out = TrainingSet(dataset), Path(out)
    require_vacant(out)
    scaling = Scaling(data)
    n = data.layout.n_inputs + 1
    # Products of the columns [inputs, 1, targets] with each other give both the fit and its errors.
    products = {split: np.zeros((n + data.layout.n_outputs,) * 2) for split in data.samples}
    done = 0
    for split, total in products.items():
        for rows in in_order(data.rows(split), _ROWS_PER_PIECE):
            x, z = scaling.apply(*rows)
            table = np.hstack([x, np.ones((len(x), 1)), z])
            total += table.T @ table
            done += len(x)
            if progress:
                progress(done, sum(data.samples.values()))
    if not all(np.isfinite(total).all() for total in products.values()):
        data.require_intact()
    # Least squares would undo the floor under a divisor with a huge weight, which this ridge prevents.
    added = scaling.varying_inputs * (1 - data.input_moments.std.astype(np.float32) / data.input_scale)
    ridge = np.diag(np.append(data.samples["train"] * (_RIDGE * added) ** 2, 0))
    # The inputs may be dependent: ozone has 30 levels, but on a coarse grid fewer latitudes.
    solution = np.linalg.lstsq(products["train"][:n, :n] + ridge, products["train"][:n, n:])[0]
    to_error = np.vstack([solution, -np.eye(data.layout.n_outputs)]) * scaling.spread

    def mse(split: str) -> float | None:
        count = data.samples[split] * data.layout.n_outputs
        return float(np.sum(to_error * (products[split] @ to_error)) / count) if count else None

    provenance = {
        "kind": "linear",
        "state": "trained",
        "config": data.config,
        "data": data.origin,
        "training_mse": mse("train"),
        "validation_mse": mse("validation"),
    }
    layer = Dense(*scaling.last_layer(scaling.first_kernel(solution[:-1]), solution[-1]))
    write_bundle(out, data.bundle([layer], provenance))
    return read_trial(out)
