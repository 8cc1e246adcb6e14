from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from cam_mods.bundle import Network, read_bundle, write_bundle
from cam_mods.layers import ACTIVATIONS, BatchNorm, Dense, Dropout, fold_batchnorm, format_model
from cam_mods.layout import standard_layout
from cam_mods.library import vocabulary
from hybridcam.errors import Refusal
from tests.cam_mods.samples import (
    GRID,
    assert_close,
    batchnorm,
    dense,
    forward,
    physical_bundle,
    stack,
    unscaled,
)

pytestmark = pytest.mark.usefixtures("both_builds")
INPUTS = np.random.default_rng(1).normal(0, 2, (301, 5)).astype("f4")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def predicted(path, bundle, inputs=INPUTS):
    write_bundle(path, bundle)
    return Network(path).predict(inputs)


def test_a_sample_does_not_depend_on_its_neighbours(tmp_path):
    write_bundle(tmp_path, unscaled(stack([5, 200, 133, 60])))
    with threadpool_limits(1):
        network = Network(tmp_path)
        together = network.predict(INPUTS)
        for part in [200], slice(5, 22), slice(100, 301), slice(None, None, -1):
            np.testing.assert_array_equal(network.predict(INPUTS[part]), together[part])


def test_python_names_the_activations_of_the_core():
    assert tuple(vocabulary("activation")) == ACTIVATIONS


@pytest.mark.parametrize(("name", "slope"), [*((name, 0.0) for name in ACTIVATIONS), ("leakyrelu", 1.5), ("elu", 0.3)])
def test_activations(tmp_path, name, slope):
    bundle = unscaled([Dense(np.ones((1, 1)), np.zeros(1), name, slope)])
    inputs = np.float32([-1e4, -90, *np.linspace(-6, 6, 49), 90, 1e4])[:, None]
    np.testing.assert_allclose(predicted(tmp_path, bundle, inputs), forward(bundle, inputs), rtol=1e-5, atol=2e-7)


@pytest.mark.parametrize("order", ["DNoD", "DoND", "NDND", "DNNDN", "oNNDDo", "D1ND"])
def test_batch_normalisation_anywhere(tmp_path, random, order):
    layers, width = [], 5
    for kind in order:
        if kind in "D1":
            layers.append(dense(random, width, width := 7 if kind == "D" else 1, "tanh"))
        else:
            layers.append(batchnorm(random, width, epsilon=1e-5) if kind == "N" else Dropout(0.5))
    bundle = replace(unscaled(layers), input_mean=random.normal(size=5), output_scale=random.uniform(1, 9, 7))
    assert_close(predicted(tmp_path, bundle), forward(bundle, INPUTS))


def test_folding_keeps_accuracy_when_means_dwarf_the_spread(tmp_path, random):
    large = np.full(5, 65536.0)
    layers = [Dense(np.eye(5), large), BatchNorm(np.ones(5), np.zeros(5), large, np.ones(5)), dense(random, 5, 3)]
    bundle = replace(unscaled(layers), input_mean=large)
    inputs = large + np.round(INPUTS * 8) / 8
    assert_close(predicted(tmp_path, bundle, inputs), forward(bundle, inputs), 1e-6)


def test_fold_batchnorm(random):
    first, second = dense(random, 5, 4), batchnorm(random, 4, epsilon=0.1)
    assert_close(forward(unscaled([fold_batchnorm(first, second)]), INPUTS), forward(unscaled([first, second]), INPUTS))
    with pytest.raises(Refusal, match="relu"):
        fold_batchnorm(replace(first, activation="relu"), second)


def test_batches_single_rows_and_threads_agree(tmp_path):
    together = predicted(tmp_path, unscaled(stack([5, 200, 200, 3])))
    network = Network(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        apart = np.concatenate(list(pool.map(network.predict, INPUTS[:, None])))
    assert_close(apart, together, 2e-6)
    assert network.predict(INPUTS[:0]).shape == (0, 3)
    with pytest.raises(Refusal, match="rows of 5 inputs"):
        network.predict(INPUTS[:, :4])


def test_a_bad_row_spoils_only_itself(tmp_path, random):
    inputs = INPUTS.copy()
    inputs[7, 2] = np.nan
    outputs = predicted(tmp_path, unscaled([dense(random, 5, 9, "relu"), dense(random, 9, 2)]), inputs)
    assert np.flatnonzero(np.isnan(outputs).any(axis=1)).tolist() == [7]


def test_an_ensemble_is_the_mean_of_its_members(tmp_path):
    members = [unscaled(stack(widths, seed)) for seed, widths in enumerate([[5, 3], [5, 90, 3], [5, 8, 8, 3], [5, 2]])]
    paths = [tmp_path / str(n) for n in range(4)]
    for path, member in zip(paths, members, strict=True):
        write_bundle(path, member)
    assert_close(Network(paths[:3]).predict(INPUTS), np.mean([forward(m, INPUTS) for m in members[:3]], axis=0))
    with pytest.raises(Refusal, match="other inputs, outputs or parts"):
        Network(paths)
    with pytest.raises(Refusal, match="no network bundle"):
        Network([])


def test_share_out_of_range(tmp_path):
    bundle = unscaled(stack([5, 2]))
    write_bundle(tmp_path / "assumed", bundle)
    write_bundle(tmp_path / "recorded", replace(bundle, input_range=(-np.ones(5), 2 * np.ones(5))))
    rows = [[0, -1, 2, 0, 0], [-1.5, 3, 0, 0, 0], [6, -6, 4, np.nan, 0]]
    np.testing.assert_allclose(Network(tmp_path / "recorded").evaluate(rows)[1], [0, 0.4, 0.8])
    np.testing.assert_allclose(Network(tmp_path / "assumed").evaluate(rows)[1], [0, 0, 0.6])


def test_a_bundle_comes_back_exactly(tmp_path):
    bundle = replace(physical_bundle(tmp_path / "a", standard_layout("pt", GRID, "lagged")), provenance={"seed": 3})
    write_bundle(tmp_path / "b", bundle)
    copy = read_bundle(tmp_path / "b")
    assert (copy.layout, copy.provenance) == (bundle.layout, {"seed": 3})
    assert format_model(copy.layers) == format_model(bundle.layers)
    for name in "input_mean", "input_scale", "output_scale", "input_range":
        np.testing.assert_array_equal(getattr(copy, name), getattr(bundle, name))


def test_writing_is_whole_or_nothing(tmp_path):
    good = unscaled(stack([5, 2]))
    for bad, cause in [
        (unscaled([Dense(np.full((5, 2), np.nan), np.zeros(2))]), "'nan' in the weights"),
        (replace(good, layout=standard_layout("sh", GRID)), "describes 64 inputs"),
        (replace(good, layers=stack([5, 2]) + stack([3, 2])), "layer 2 has a kernel"),
    ]:
        with pytest.raises(Refusal, match=cause):
            write_bundle(tmp_path / "bundle", bad)
        assert not list(tmp_path.iterdir())
    write_bundle(tmp_path / "bundle", good)
    with pytest.raises(Refusal, match="already exists"):
        write_bundle(tmp_path / "bundle", good)


def test_a_real_network_gives_the_outputs_of_fkb(spcam3_data):
    pairs = np.load(spcam3_data / "fkb_network_pairs.npz")
    network = Network(spcam3_data / "fkb_network")
    assert network.layout is None
    size = np.abs(pairs["outputs"]).max(axis=0)
    assert_close(network.predict(pairs["inputs"]) / size, pairs["outputs"] / size)
