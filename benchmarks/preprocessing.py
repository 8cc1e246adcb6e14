"""Time and memory of preprocessing, beside just reading the variables, at two sizes ten times apart.

    python -m benchmarks.preprocessing [--samples 18000000] [--config rh] [--longitudes 16] [--train]
    python -m benchmarks.preprocessing --history FILE...

Without --history it writes uncompressed 64x128 history of made-up values into the temporary folder: 750 bytes a
sample, and up to 740 more for the training set. Each job is its own process, and its start-up is counted.
"""

from benchmarks.yardstick import yardstick_seconds  # isort: skip

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import netCDF4

from cam_mods.layout import standard_layout
from hybridcam.levels import CAM_LEVELS
from nn_tools.history.fields import RECIPES
from nn_tools.samples import needed_variables
from nn_tools.training_set import TrainingSet
from tools.made_up_history import write_history

SHAPE = (64, 128)
RECORDS_PER_FILE = 22
# The quickest plain reading found: no masking, and pieces that stay in cache.
READ = """
import sys, netCDF4
for path in sys.argv[2:]:
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        most = max(1, 8192 // (file["lat"].size * file["lon"].size))
        for start in range(0, file["time"].size, most):
            for name in sys.argv[1].split():
                file[name][start : start + most]
"""
WRITE = """
import sys
piece = bytes(2_000_000)
with open(sys.argv[1], "wb") as file:
    for _ in range(int(sys.argv[2]) // len(piece)):
        file.write(piece)
"""
HYBRIDCAM = ["-c", "from case_scripts.cli import main; main()"]


def measure(*arguments: object) -> tuple[float, float]:
    """CPU seconds, the system's included, and peak resident megabytes of a Python process."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def made_up_files(folder: Path, count: int) -> list[Path]:
    paths = [write_history(folder / "0.nc", range(1, RECORDS_PER_FILE + 1), shape=SHAPE)]
    for i in range(1, count):
        paths.append(shutil.copy(paths[0], folder / f"{i}.nc"))
        with netCDF4.Dataset(paths[i], "a") as file:
            file["nsteph"][:] += i * RECORDS_PER_FILE
            file["time"][:] = file["nsteph"][:] / 48
    return paths


def report(paths: list[Path], folder: Path, options: argparse.Namespace) -> None:
    variables = needed_variables(standard_layout(options.config, CAM_LEVELS))
    fields = {name for variable in variables for name in RECIPES["region"][variable].fields}
    read = ("-c", READ, " ".join(fields), *paths)
    for longitudes in (None, *options.longitudes):
        measure(*read)  # so that both jobs find the page cache in the same state
        reading, _ = measure(*read)
        thinning = ["--longitudes", longitudes] if longitudes else []
        out = folder / "set"
        seconds, memory = measure(*HYBRIDCAM, "preprocess", *paths, "--config", options.config, "--out", out, *thinning)
        samples = sum(TrainingSet(out).samples.values())
        print(
            f"{samples:,} samples, {longitudes or 'all'} longitudes: reading {reading:.2f} s, preprocessing "
            f"{seconds:.2f} s ({seconds / reading:.2f} times; {seconds / samples / yardstick_seconds():.3f} yardsticks "
            f"a sample), {memory:.0f} MB"
        )
        size = sum(path.stat().st_size for path in out.iterdir())
        print(f"  only writing as many bytes: {measure('-c', WRITE, out / 'plain', size)[0]:.2f} s")
        if options.train and not longitudes:
            _, memory = measure("-c", TRAIN, out, folder / "trial")
            print(f"  training the largest network of the search space on them: {memory:.0f} MB")
            _, memory = measure("-c", STREAM, out, folder / "trial-small")
            print(f"  a whole epoch of a small network: {memory:.0f} MB")
            for name in ("trial", "trial-small"):
                shutil.rmtree(folder / name)
        shutil.rmtree(out)


_TRIAL = (
    "import sys; from nn_tools.search import *; from nn_tools.training import train_trial;"
    "train_trial(*sys.argv[1:], 0, TrainingSettings(epochs=1, space=SearchSpace({}), {}), threads=1)"
)
TRAIN = _TRIAL.format(
    "hidden_layers=(11, 11), width=(512, 512), batch_norm=(True,)", "samples_per_epoch=45000, validation_samples=5000"
)
STREAM = _TRIAL.format("hidden_layers=(1, 1), width=(8, 8), batch_norm=(False,)", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=1_800_000, help="the larger size")
    parser.add_argument("--config", default="rh")
    parser.add_argument("--longitudes", type=int, nargs="*", default=[16], help="also measure these thinnings")
    parser.add_argument("--train", action="store_true", help="also measure the memory of training")
    parser.add_argument("--history", type=Path, nargs="+")
    options = parser.parse_args()
    print(f"yardstick {yardstick_seconds() * 1e6:.1f} us")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.history:
            report(options.history, folder, options)
            return
        smaller = max(1, round(options.samples / 10 / (RECORDS_PER_FILE * SHAPE[0] * SHAPE[1])))
        paths = made_up_files(folder, 10 * smaller)
        for count in (smaller, 10 * smaller):
            report(paths[:count], folder, options)


if __name__ == "__main__":
    main()
