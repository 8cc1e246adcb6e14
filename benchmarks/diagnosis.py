"""CPU time of each transform, and of `hybridcam diagnose` for a network of the yardstick's size."""

from benchmarks.yardstick import BATCH, REFERENCE_WIDTHS, median_seconds, yardstick_seconds  # isort: skip

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.analysis import measure
from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import compute_features, parse_layout, standard_layout
from hybridcam.levels import CAM_LEVELS
from tools.made_up_history import truth, write_history


def main() -> None:
    print(f"One yardstick is {yardstick_seconds() * 1e6:.1f} microseconds")
    columns = {name: values.reshape(*values.shape[:-2], -1) for name, values in truth(1, (1, BATCH)).items()}
    for entry in ("T", "RH", "T:buoyancy", "LHFLX:scaled"):
        layout = parse_layout(entry, "DT", CAM_LEVELS)
        seconds = median_seconds(partial(compute_features, layout, columns), 100)
        print(f"{entry:<62}{seconds / BATCH * 1e6:6.2f} microseconds a column")

    layout, random = standard_layout("rh", CAM_LEVELS), np.random.default_rng(0)
    features = compute_features(layout, columns)
    layers = [
        Dense(random.normal(0, shape[0] ** -0.5, shape), np.zeros(shape[1]), "leakyrelu", 0.2)
        for shape in pairwise(REFERENCE_WIDTHS)
    ]
    bundle = Bundle(layers, features.mean(axis=0), features.std(axis=0), np.repeat([1e5, 1e10], 30), layout)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_bundle(folder / "net", bundle)
        history = write_history(folder / "a.nc", range(1, 97), shape=(16, 32))
        diagnose = ("case_scripts", "diagnose", folder / "net", "--history", history)
        measure("diagnose a bundle on two days at 16x32, as JSON", *diagnose, "--json")
        measure("the same, with its page", *diagnose, "--out", folder / "page.html")


if __name__ == "__main__":
    main()
