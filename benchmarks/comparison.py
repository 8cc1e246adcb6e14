"""CPU time and peak memory of `hybridcam compare`, on made-up history. It needs 2 GB of temporary files."""

from benchmarks.yardstick import median_seconds, yardstick_seconds  # isort: skip

import resource
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.analysis import measure
from nn_tools.comparison import summarize_run
from tools.made_up_climate import REFERENCE, MadeUpClimate


def main() -> None:
    print(f"One yardstick is {yardstick_seconds() * 1e6:.1f} microseconds")
    for shape, days in ((16, 32), 5), ((16, 32), 365), ((64, 128), 365):
        with tempfile.TemporaryDirectory() as scratch:
            folder, size = Path(scratch), f"{days} days at {shape[0]}x{shape[1]}"
            run = MadeUpClimate(shape, days, seed=1).write(folder / "run")
            reference = MadeUpClimate(shape, days).write(folder / "reference", REFERENCE)
            compare = ("case_scripts", "compare", run, "--reference", reference)
            measure(f"compare a hybrid with its reference, {size}, as JSON", *compare, "--json")
            measure("the same, with its page", *compare, "--out", folder / "page")
            print(f"{'peak memory':<62}{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:6.0f} MB")
            for one in run, reference:
                print(
                    f"{'summarize_run of the ' + one.name:<62}{median_seconds(partial(summarize_run, one), 1):6.2f} s"
                )


if __name__ == "__main__":
    main()
