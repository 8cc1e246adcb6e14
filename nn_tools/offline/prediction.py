"""A network's outputs for a file of rows."""

from pathlib import Path

import numpy as np

from cam_mods.bundle import Network
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from nn_tools.training_set.row_files import start_rows

_ROWS_PER_BLOCK = 16384


def predict_file(bundle: Path, inputs: Path, out: Path) -> tuple[int, int]:
    """From a .npy file of unnormalised inputs to a new one of physical outputs. Returns its shape."""
    require_vacant(out, folder=False)
    network = Network(bundle)
    try:
        rows = np.atleast_2d(np.lib.format.open_memmap(inputs, mode="r"))
    except (ValueError, EOFError) as error:
        raise Refusal(f"{inputs} is not a whole .npy file of numbers ({error})") from error
    if rows.dtype.kind not in "fiu" or rows.shape[1:] != (network.n_inputs,):
        raise Refusal(
            f"{inputs} holds {rows.dtype} {rows.shape}, but {bundle} needs rows of {network.n_inputs} numbers"
        )
    with published(out) as scratch, start_rows(scratch, (len(rows), network.n_outputs)) as file:
        for start in range(0, len(rows), _ROWS_PER_BLOCK):
            with np.errstate(over="ignore"):
                block = rows[start : start + _ROWS_PER_BLOCK].astype(np.float32, copy=False)
            if not (finite := np.isfinite(block).all(axis=1)).all():
                raise Refusal(
                    f"{inputs}: row {start + finite.argmin()} (counting from 0) holds NaN or infinity as float32"
                )
            file.write(network.predict(block).data)
    return len(rows), network.n_outputs
