"""Small grids, columns and networks, with float64 formulas that share no code with the core."""

from itertools import pairwise

import numpy as np
from scipy import special

from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import BatchNorm, Dense, Dropout
from cam_mods.layout import FLUXES, compute_features
from hybridcam.levels import VerticalGrid

NLEV = 30
_ETA = np.linspace(0.002, 1, NLEV + 1)
GRID = VerticalGrid(_ETA - _ETA**3, _ETA**3)
DT = 1800.0
CHECKED_FLAGS = ["-std=f2008", "-O0", "-fcheck=all,no-array-temps", "-frecursive", "-finit-real=nan"]
WARNING_FLAGS = ["-Wall", "-Wextra", "-Wconversion", "-Wimplicit-procedure", "-pedantic", "-Werror"]

FUNCTIONS = {
    "linear": lambda x, a: x,
    "relu": lambda x, a: np.maximum(x, 0),
    "leakyrelu": lambda x, a: np.where(x > 0, x, a * x),
    "sigmoid": lambda x, a: special.expit(x),
    "tanh": lambda x, a: np.tanh(x),
    "gaussian": lambda x, a: np.exp(-(x**2)),
    "step": lambda x, a: 1.0 * (x > 0),
    "elu": lambda x, a: np.where(x > 0, x, (a or 1) * np.expm1(np.minimum(x, 0))),
    "softplus": lambda x, a: np.logaddexp(x, 0),
    "silu": lambda x, a: x * special.expit(x),
    "gelu": lambda x, a: x * special.ndtr(x),
}


def forward(bundle, inputs):
    x = (np.asarray(inputs, float) - bundle.input_mean) / bundle.input_scale
    for layer in bundle.layers:
        if isinstance(layer, Dense):
            x = FUNCTIONS[layer.activation](x @ layer.kernel + layer.bias, layer.slope)
        elif isinstance(layer, BatchNorm):
            x = (x - layer.mean) / np.sqrt(layer.variance + layer.epsilon) * layer.gamma + layer.beta
    return x / bundle.output_scale


def dense(random, n_in, n_out, activation="linear", slope=0.0):
    kernel = random.normal(size=(n_in, n_out)) / np.sqrt(n_in)
    return Dense(kernel.astype("f4"), random.normal(0, 0.1, n_out).astype("f4"), activation, slope)


def batchnorm(random, n, epsilon=1e-3):
    return BatchNorm(*random.normal(size=(3, n)).astype("f4"), random.uniform(0.1, 2, n).astype("f4"), epsilon)


def stack(widths, seed=0):
    random = np.random.default_rng(seed)
    layers = []
    for n_in, n_out in pairwise(widths[:-1]):
        layers += [dense(random, n_in, n_out, "leakyrelu", 0.25), batchnorm(random, n_out), Dropout(0.125)]
    return [*layers, dense(random, *widths[-2:])]


def unscaled(layers):
    kernels = [layer.kernel for layer in layers if isinstance(layer, Dense)]
    n_in, n_out = len(kernels[0]), kernels[-1].shape[1]
    return Bundle(layers, np.zeros(n_in), np.ones(n_in), np.ones(n_out))


def columns(n, seed=0):
    random = np.random.default_rng(seed)
    eta = (GRID.hyam + GRID.hybm)[:, None]
    fields = {
        "T": 200 + 90 * eta + random.normal(0, 3, (NLEV, n)),
        "Q": (1e-6 + 0.01 * eta**4) * random.uniform(0.2, 1, (NLEV, n)),
        "V": random.normal(0, 8, (NLEV, n)),
        "O3VMR": random.uniform(0, 1e-6, (NLEV, n)),
        "DT_PREV": random.normal(0, 3e-5, (NLEV, n)),
        "DQ_PREV": random.normal(0, 1e-8, (NLEV, n)),
        "PS": random.normal(98500, 800, n),
        "SOLIN": random.uniform(0, 1400, n),
        "SHFLX": random.uniform(0, 60, n),
        "LHFLX": random.uniform(0, 250, n),
        "COSZRS": random.uniform(-1, 1, n),
        "TS": random.uniform(280, 300, n),
    }
    return {name: values.astype("f4") for name, values in fields.items()}


def physical_bundle(path, layout, seed=0, heating=3e-5, moistening=1e-8, layers=None):
    """Write a random network, normalised for `columns`, whose outputs have about these sizes."""
    features = compute_features(layout, columns(300))
    typical = {"DT": heating, "relative": 100 * moistening} | dict.fromkeys(FLUXES, 20)
    sizes = [
        typical.get(e.transform) or typical.get(e.variable, moistening) for e in layout.outputs for _ in range(e.size)
    ]
    bundle = Bundle(
        layers or stack([layout.n_inputs, 40, 40, layout.n_outputs], seed),
        features.mean(axis=0),
        features.std(axis=0),
        1 / np.float32(sizes),
        layout,
        (features.min(axis=0), features.max(axis=0)),
    )
    write_bundle(path, bundle)
    return bundle


def assert_close(actual, expected, tolerance=1e-5):
    """Within a share of the largest expected value."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def input_slice(layout, variable):
    """Where a variable's first entry lies in the input vector, or None."""
    start = 0
    for entry in layout.inputs:
        if entry.variable == variable:
            return slice(start, start + entry.size)
        start += entry.size
    return None
