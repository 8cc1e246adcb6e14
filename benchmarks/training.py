"""Training speed on one core, beside plain float32 `model.fit` on arrays.

    python -m benchmarks.training [--precision float32] [--epochs 3]

The networks are the yardstick's, 64-320x7-60, with upstream's settings (batches of 5000, shuffling, dropout and Adam),
and one of the shipped size with batches of 512. Ours is timed through `train_trial`, reading its training set from
disk. First epochs, which compile, are left out.
"""

from benchmarks.yardstick import REFERENCE_WIDTHS, yardstick_seconds  # isort: skip

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nn_tools.search import SearchSpace, TrainingSettings
from nn_tools.training import train_trial
from nn_tools.training_set import TrainingSet, preprocess
from tools.made_up_history import write_history

SAMPLES = 45_000
DROPOUT, SLOPE, RATE = 0.125, 0.2, 3e-4


class Size(NamedTuple):
    layers: int
    width: int
    batch: int
    batch_norm: bool


_REFERENCE = len(REFERENCE_WIDTHS) - 2, REFERENCE_WIDTHS[1], 5000
SIZES = [Size(*shape, batch_norm) for shape in (_REFERENCE, (4, 128, 512)) for batch_norm in (False, True)]


def ours(dataset: TrainingSet, out: Path, size: Size, epochs: int, precision: Any) -> tuple[float, float]:
    """CPU seconds for an epoch after the first, and for all else in a trial."""
    only = {
        "hidden_layers": size.layers,
        "width": size.width,
        "dropout": DROPOUT,
        "leaky_slope": SLOPE,
        "learning_rate": RATE,
    }
    space = SearchSpace(batch_norm=(size.batch_norm,), optimizer=("adam",), **{key: (v, v) for key, v in only.items()})
    settings = TrainingSettings(epochs=epochs, batch_size=size.batch, precision=precision, space=space)
    started = time.process_time()
    trial = train_trial(dataset.folder, out, 0, settings)
    total = time.process_time() - started
    epoch = statistics.median(epoch["cpu_seconds"] for epoch in trial.provenance["epochs"][1:])
    return epoch, total - epochs * epoch


def plain(dataset: TrainingSet, size: Size, epochs: int) -> float:
    from nn_tools.conversion.framework import keras

    layers = [keras.Input(REFERENCE_WIDTHS[:1])]
    for width in [size.width] * size.layers:
        layers += [keras.layers.Dense(width, kernel_initializer="normal"), keras.layers.LeakyReLU(SLOPE)]
        layers += [keras.layers.BatchNormalization()] * size.batch_norm + [keras.layers.Dropout(DROPOUT)]
    model = keras.Sequential([*layers, keras.layers.Dense(REFERENCE_WIDTHS[-1], kernel_initializer="normal")])
    model.compile(keras.optimizers.Adam(RATE), "mse")
    x = (np.load(dataset.folder / "train_inputs.npy") - dataset.input_mean) / dataset.input_scale
    y = (np.load(dataset.folder / "train_outputs.npy") * dataset.output_scale).astype(np.float32)
    ends = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.process_time()))
    model.fit(x, y, batch_size=size.batch, epochs=epochs, shuffle=True, verbose=0, callbacks=[clock])
    return float(np.median(np.diff(ends)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, choices=range(2, 6), default=3)
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    options = parser.parse_args()
    started = time.process_time()
    from nn_tools.conversion import framework

    framework.tf.config.set_visible_devices([], "GPU")
    framework.start(threads=1)
    print(f"importing TensorFlow: {time.process_time() - started:.1f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        history = write_history(folder / "history.nc", range(1, SAMPLES // 5000 + 1), shape=(50, 100))
        dataset = preprocess([history], folder / "set", validation_share=0)
        for number, size in enumerate(SIZES):
            before = yardstick_seconds()
            epoch, fixed = ours(dataset, folder / f"trial-{number}", size, options.epochs, options.precision)
            yardstick = (before + yardstick_seconds()) / 2
            theirs = plain(dataset, size, options.epochs)
            print(
                f"{size}: {SAMPLES / epoch:,.0f} samples/s, "
                f"{epoch / SAMPLES / yardstick:.2f} yardsticks of {yardstick * 1e6:.1f} us a sample, "
                f"model.fit {SAMPLES / theirs:,.0f} samples/s, so {theirs / epoch:.2f} times as fast; "
                f"{fixed:.1f} s a trial to compile, write and verify"
            )


if __name__ == "__main__":
    main()
