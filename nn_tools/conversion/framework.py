"""TensorFlow and Keras, imported without their start-up chatter. Import this only where they are needed."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.processor import processor_has


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """TensorFlow's C++ libraries write to descriptor 2 before they have read their own log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # so that trials can share a GPU
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")  # keeps the step's buffers, which malloc would map anew

_collecting = gc.isenabled()
gc.disable()  # The import makes a million objects that stay; looking for garbage among them takes a second.
try:
    with _silenced():
        import keras
        import tensorflow as tf
except ModuleNotFoundError as error:
    raise Refusal(f"this needs TensorFlow ({error}); install hybridcam[cpu] or hybridcam[gpu]") from error
finally:
    if _collecting:
        gc.enable()

HAS_BFLOAT16 = processor_has("avx512_bf16") or processor_has("amx_bf16")
# oneDNN has the faster bfloat16 products. XLA reads its flags once, and aborts at one that its version lacks.
# Its other route to oneDNN, xla_cpu_experimental_onednn_fusion_type, gives wrong gradients with the water penalty.
if HAS_BFLOAT16 and tf.__version__.startswith("2.22.") and "onednn" not in (_flags := os.environ.get("XLA_FLAGS", "")):
    os.environ["XLA_FLAGS"] = f"--xla_cpu_experimental_onednn_custom_call=true {_flags}"

logging.getLogger("tensorflow").setLevel(logging.ERROR)
logging.getLogger("absl").setLevel(logging.ERROR)

__all__ = ["HAS_BFLOAT16", "keras", "on_cpu", "start", "tf"]


def start(threads: int | None = None) -> str:
    """Start TensorFlow's runtime and name the device that will compute. Only a process's first call sets threads."""
    if threads:
        with contextlib.suppress(RuntimeError):  # raised once the runtime has started
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(1)
    with _silenced():
        return "GPU" if tf.config.list_logical_devices("GPU") else "CPU"


def on_cpu(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    """A Keras model as a function in full float32; a GPU may round the factors of a matrix product to ten bits."""

    def predict(x: np.ndarray) -> np.ndarray:
        with tf.device("CPU"):
            return np.asarray(model(x, training=False))

    return predict
