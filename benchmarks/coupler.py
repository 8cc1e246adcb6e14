"""The coupler's cost per column, through the calls that hosts and users make: python -m benchmarks.coupler"""

from benchmarks.yardstick import median_seconds, yardstick_seconds  # isort: skip

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from cam_mods.bounds import Bounds
from cam_mods.bundle import Bundle, Network, write_bundle
from cam_mods.coupler import Coupler, find_blowup
from cam_mods.layers import BatchNorm, Dense, Dropout, Layer
from cam_mods.layout import compute_features, standard_layout
from hybridcam.levels import VerticalGrid

ROUNDS = 7
RANDOM = np.random.default_rng(0)
GRID = VerticalGrid((0.0,) * 31, tuple(np.linspace(0.002, 1, 31)))
LAYOUT = standard_layout("rh", GRID)


def columns(n: int) -> dict[str, np.ndarray]:
    profiles = {"T": (190, 300), "Q": (1e-6, 1e-3), "U": (-50, 50), "V": (-20, 20)}
    scalars = {"PS": (9.6e4, 1.01e5), "SOLIN": (0, 1400), "SHFLX": (0, 60), "LHFLX": (0, 250)}
    return {
        name: RANDOM.uniform(*limits, (30, n) if name in profiles else n).astype(np.float32)
        for name, limits in (profiles | scalars).items()
    }


def make_bundle(path: Path, depth: int, width: int) -> Path:
    layers: list[Layer] = []
    for n_in, n_out in pairwise([64, *[width] * depth, 60]):
        kernel = RANDOM.normal(size=(n_in, n_out)) / n_in**0.5
        normalisation = BatchNorm(*RANDOM.uniform(0.5, 1, (4, n_out)))
        layers += [Dense(kernel, RANDOM.normal(size=n_out), "leakyrelu", 0.2), normalisation, Dropout(0.1)]
    layers[-3:] = [Dense(kernel, np.zeros(60))]
    features = compute_features(LAYOUT, columns(512))
    write_bundle(path, Bundle(layers, features.mean(0), features.std(0), np.repeat([1004, 2.5e6], 30), LAYOUT))
    return path


def report(label: str, work: Callable[[], object], n_columns: int) -> None:
    """Each round is timed beside its own yardstick, since a shared processor changes speed."""
    repeats = max(1, min(50, 4096 // n_columns))
    rounds = [(median_seconds(work, repeats) / n_columns, yardstick_seconds(8)) for _ in range(ROUNDS)]
    seconds = statistics.median(seconds for seconds, _ in rounds)
    ratio = statistics.median(seconds / yardstick for seconds, yardstick in rounds)
    print(f"{label:<22}{n_columns:>8}{seconds * 1e6:>12.2f}{ratio:>12.3f}")


def main() -> None:
    print(f"{'':<22}{'columns':>8}{'us/column':>12}{'yardsticks':>12}")
    with tempfile.TemporaryDirectory() as folder:
        for depth, width in (7, 320), (4, 128), (11, 512):
            path = make_bundle(Path(folder, f"{depth}x{width}"), depth, width)
            coupler, network = Coupler(path, GRID), Network(path)
            for n in (8192, 128, 8) if width == 320 else (8192,):
                state = columns(n)
                report(f"{path.name} coupled step", partial(coupler.step, state, 1800), n)
                report(f"{path.name} predict", partial(network.predict, compute_features(LAYOUT, state)), n)
            print(f"{path.name} loads in {median_seconds(partial(Coupler, path, GRID), 3) * 1e3:.0f} ms")
    state = columns(8192)
    report("features", partial(compute_features, LAYOUT, state), 8192)
    report("blow-up check", partial(find_blowup, {name: state[name] for name in ("T", "Q", "U", "V", "PS")}), 8192)
    bounds = Bounds(GRID.p0 * GRID.hyam, GRID.hybm)
    report("bounds, all left", partial(bounds.check, state), 8192)
    report("bounds, kept", partial(bounds.check, state | {"Q": 1e-2 * state["Q"]}), 8192)


if __name__ == "__main__":
    main()
