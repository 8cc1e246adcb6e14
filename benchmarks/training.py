"""Training speed on one core, beside plain `model.fit` on arrays and beside bare matrix products.

    python -m benchmarks.training [--epochs 3]

The network is the yardstick's, 64-320x7-60, with upstream's settings: batches of 5000, shuffling, dropout and Adam.
Ours is timed through `train_trial`, reading its training set from disk. First epochs, which compile, are left out.
"""

from benchmarks.yardstick import REFERENCE_WIDTHS, yardstick_seconds  # isort: skip

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from nn_tools.search import SearchSpace, TrainingSettings
from nn_tools.training import train_trial
from nn_tools.training_set import TrainingSet, preprocess
from tools.made_up_history import write_history

SAMPLES = 45_000
BATCH = 5000
DROPOUT, SLOPE, RATE = 0.125, 0.2, 3e-4
HIDDEN = REFERENCE_WIDTHS[1:-1]


def ours(dataset: TrainingSet, out: Path, batch_norm: bool, epochs: int) -> tuple[float, float]:
    """CPU seconds for an epoch after the first, and for all else in a trial."""
    only = {
        "hidden_layers": len(HIDDEN),
        "width": HIDDEN[0],
        "dropout": DROPOUT,
        "leaky_slope": SLOPE,
        "learning_rate": RATE,
    }
    space = SearchSpace(batch_norm=(batch_norm,), optimizer=("adam",), **{key: (v, v) for key, v in only.items()})
    started = time.process_time()
    trial = train_trial(dataset.folder, out, 0, TrainingSettings(epochs=epochs, batch_size=BATCH, space=space))
    total = time.process_time() - started
    epoch = statistics.median(epoch["cpu_seconds"] for epoch in trial.provenance["epochs"][1:])
    return epoch, total - epochs * epoch


def plain(dataset: TrainingSet, batch_norm: bool, epochs: int) -> float:
    from nn_tools.conversion.framework import keras

    layers = [keras.Input(REFERENCE_WIDTHS[:1])]
    for width in HIDDEN:
        layers += [keras.layers.Dense(width, kernel_initializer="normal"), keras.layers.LeakyReLU(SLOPE)]
        layers += [keras.layers.BatchNormalization()] * batch_norm + [keras.layers.Dropout(DROPOUT)]
    model = keras.Sequential([*layers, keras.layers.Dense(REFERENCE_WIDTHS[-1], kernel_initializer="normal")])
    model.compile(keras.optimizers.Adam(RATE), "mse")
    x = (np.load(dataset.folder / "train_inputs.npy") - dataset.input_mean) / dataset.input_scale
    y = (np.load(dataset.folder / "train_outputs.npy") * dataset.output_scale).astype(np.float32)
    ends = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.process_time()))
    model.fit(x, y, batch_size=BATCH, epochs=epochs, shuffle=True, verbose=0, callbacks=[clock])
    return float(np.median(np.diff(ends)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, choices=range(2, 6), default=3)
    epochs = parser.parse_args().epochs
    started = time.process_time()
    from nn_tools.conversion import framework

    framework.tf.config.set_visible_devices([], "GPU")
    framework.start(threads=1)
    print(f"importing TensorFlow: {time.process_time() - started:.1f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        history = write_history(folder / "history.nc", range(1, SAMPLES // 5000 + 1), shape=(50, 100))
        dataset = preprocess([history], folder / "set", validation_share=0)
        for batch_norm in (False, True):
            before = yardstick_seconds()
            epoch, fixed = ours(dataset, folder / f"trial-{batch_norm}", batch_norm, epochs)
            yardstick = (before + yardstick_seconds()) / 2
            theirs = plain(dataset, batch_norm, epochs)
            print(
                f"batch norm {'on' if batch_norm else 'off'}: {SAMPLES / epoch:,.0f} samples/s, "
                f"{epoch / SAMPLES / yardstick:.2f} yardsticks of {yardstick * 1e6:.1f} us a sample, "
                f"{3 * yardstick * SAMPLES / epoch:.0%} of the matrix-product rate; "
                f"model.fit {SAMPLES / theirs:,.0f} samples/s, so {theirs / epoch:.2f} times as fast; "
                f"{fixed:.1f} s a trial to compile, write and verify"
            )


if __name__ == "__main__":
    main()
