"""The search, the optimisers, the training step and the life of a trial."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from cam_mods.bundle import Network, read_bundle
from hybridcam.errors import Refusal
from nn_tools.baseline import fit_linear
from nn_tools.conversion.framework import keras, tf
from nn_tools.conversion.keras_layers import to_keras
from nn_tools.search import Budget, SearchSpace, TrainingSettings, draw_trial
from nn_tools.training import train, train_trial
from nn_tools.training.learner import Learner, dropout
from nn_tools.training.optimizers import OPTIMIZERS, update
from nn_tools.training.outcomes import find_bundles
from nn_tools.training.scaling import Scaling
from nn_tools.training_set import preprocess
from tools.made_up_history import write_history


def small(space=(), **options):
    space = {"hidden_layers": (2, 2), "width": (48, 48), "learning_rate": (5e-3, 5e-3), **dict(space)}
    return TrainingSettings(**{"epochs": 4, "batch_size": 128, "space": SearchSpace(**space), **options})


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    history = write_history(folder / "a.nc", range(1, 41), shape=(8, 16))
    return preprocess([history], folder / "set", inputs="T Q V:1-2 SOLIN")


@pytest.fixture(scope="module")
def trial(dataset, tmp_path_factory):
    return train(dataset.folder, tmp_path_factory.mktemp("trials"), 1, small(epochs=12))[0]


def validation(dataset):
    return (np.load(dataset.folder / f"validation_{side}.npy") for side in ("inputs", "outputs"))


def test_draws_fill_table_3_evenly():
    draws = [draw_trial(number).model_dump() for number in range(4000)]
    values = {key: [draw[key] for draw in draws] for key in draws[0]}
    choices = {
        "hidden_layers": range(4, 12),
        "width": range(128, 513),
        "batch_norm": [False, True],
        "optimizer": ["adam", "qhadam", "radam", "rmsprop"],
    }
    for key, expected in choices.items():
        found, counts = np.unique(values[key], return_counts=True)
        assert found.tolist() == list(expected)
        assert stats.chisquare(counts).pvalue > 1e-3
    laws = {
        "dropout": stats.uniform(0, 0.25),
        "leaky_slope": stats.uniform(0, 0.4),
        "learning_rate": stats.loguniform(1e-5, 1e-2),
    }
    for key, law in laws.items():
        assert stats.kstest(values[key], law.cdf).pvalue > 1e-3


def test_a_trial_number_keeps_its_meaning():
    """Searches that users have begun depend on this."""
    assert tuple(draw_trial(5).model_dump().values()) == (7, 278, False, 0.041255, "rmsprop", 0.033533, 0.000584916)
    assert draw_trial(5, seed=1) != draw_trial(5)


@pytest.mark.parametrize("space", [{"width": (9, 8)}, {"optimizer": ()}, {"dropout": (0, 1)}, {"depth": (1, 2)}])
def test_a_senseless_space_is_refused(space):
    with pytest.raises(ValidationError):
        SearchSpace(**space)


def test_budget_caps():
    design = draw_trial(0, space=SearchSpace(hidden_layers=(1, 1), width=(10, 10)))
    assert Budget.of(design, TrainingSettings(), 20500, 5, 5) == (5000, 4, 400)
    assert Budget.of(design, TrainingSettings(samples_per_epoch=900), 20500, 5, 5) == (900, 1, 100)
    assert Budget.of(design, TrainingSettings(max_operations=7 * 6 * 100 * 5000), 20500, 5, 5).steps == 7


GRADIENTS = np.random.default_rng(0).normal(0.5, 1, (40, 5))


def path_of(name):
    state = (np.zeros(5), 0, 0)
    for step, gradient in enumerate(GRADIENTS, 1):
        state = update(*state, gradient, OPTIMIZERS[name](step, 0.01), np.sqrt)
        yield state[0]


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_adam_and_rmsprop_match_keras(name):
    weights = keras.Variable(np.zeros(5, np.float32))
    optimizer = keras.optimizers.get({"class_name": name, "config": {"learning_rate": 0.01}})
    for gradient, ours in zip(GRADIENTS, path_of(name), strict=True):
        optimizer.apply([tf.constant(gradient, tf.float32)], [weights])
        np.testing.assert_allclose(ours, weights.numpy(), atol=5e-6)


def debiased_average(values, beta):
    return np.average(values, axis=0, weights=beta ** np.arange(len(values))[::-1])


def test_qhadam_follows_its_paper():
    weights = np.zeros(5)
    for t, ours in enumerate(path_of("qhadam"), 1):
        numerator = 0.3 * GRADIENTS[t - 1] + 0.7 * debiased_average(GRADIENTS[:t], 0.995)
        weights -= 0.01 * numerator / (np.sqrt(debiased_average(GRADIENTS[:t] ** 2, 0.999)) + 1e-7)
        np.testing.assert_allclose(ours, weights, rtol=1e-9)


def test_radam_follows_its_paper():
    weights = np.zeros(5)
    for t, ours in enumerate(path_of("radam"), 1):
        change = 0.01 * debiased_average(GRADIENTS[:t], 0.9)
        if t > 5:
            # The paper's rho: the length of the simple moving average with the same centre of mass.
            rho = 2 * debiased_average(np.arange(t, 0, -1), 0.999) - 1
            change *= np.sqrt((rho - 4) * (rho - 2) * 1999 / (1995 * 1997 * rho))
            change /= np.sqrt(debiased_average(GRADIENTS[:t] ** 2, 0.999)) + 1e-7
        weights -= change
        np.testing.assert_allclose(ours, weights, rtol=1e-7)


def test_dropout_is_fair_and_uncorrelated():
    random = np.random.default_rng(0)
    keys = (
        random.integers(2**32, size=(4000, 1), dtype=np.uint32),
        random.integers(2**32, size=200, dtype=np.uint32) | 1,
    )
    kept = dropout(tf.ones((4000, 200)), 0.2, *map(tf.constant, keys)).numpy()
    assert set(np.unique(kept)) == {0, 1.25}
    np.testing.assert_allclose(kept.mean(axis=0), 1, atol=0.04)
    assert kept.mean(axis=1).std() == pytest.approx(0.5 / 200**0.5, rel=0.1)
    assert np.corrcoef(kept.T)[np.triu_indices(200, 1)].std() == pytest.approx(4000**-0.5, rel=0.1)


@pytest.mark.parametrize(("loss", "standardised"), [("mse", True), ("mae", False)])
def test_a_step_has_the_loss_and_gradients_of_keras(dataset, loss, standardised):
    space = small({"batch_norm": (True,), "dropout": (0, 0), "optimizer": ("adam",)}).space
    scaling, random = Scaling(dataset, standardised), np.random.default_rng(0)
    learner = Learner(draw_trial(0, space=space), scaling, loss, random)
    learner.restore({"kernel_2": random.normal(0, 0.1, (48, 60)).astype(np.float32) * scaling.varying_outputs})
    inputs, outputs = validation(dataset)
    targets = (outputs * dataset.output_scale).astype(np.float32)
    x, z = scaling.apply(inputs, outputs)
    model = to_keras(learner.layers())
    with tf.GradientTape() as tape:
        expected = tf.reduce_mean(keras.losses.get(loss)(targets, model(x, training=True)))
    gradient = tape.gradient(expected, model.trainable_weights[0].value).numpy()
    assert float(learner.learn([(x, z)], 1, [1e-3], random)) == pytest.approx(float(expected), rel=1e-4)
    # After one step, Adam's momentum is a tenth of the gradient.
    np.testing.assert_allclose(10 * learner.state()["momentum_kernel_0"], gradient, atol=1e-3 * np.abs(gradient).max())


def test_a_network_beats_the_baseline_and_records_its_true_error(dataset, trial, tmp_path):
    inputs, outputs = validation(dataset)
    errors = (Network(trial.folder).predict(inputs) - outputs) * dataset.output_scale
    assert trial.validation_mse == pytest.approx(np.mean(errors**2), rel=1e-3)
    assert trial.validation_mse < 0.3 * fit_linear(dataset.folder, tmp_path / "linear").validation_mse
    # Moistening shrinks 70,000-fold from the surface up, and every level is learned.
    assert np.all(errors[:, 31:].std(axis=0) < 0.6 * (outputs * dataset.output_scale)[:, 31:].std(axis=0))


def test_constants_stay_harmless(dataset, trial):
    inputs, _ = validation(dataset)
    network = Network(trial.folder)
    usual = network.predict(inputs)
    inputs[:, dataset.layout.input_labels().index("V[1]")] = 300
    np.testing.assert_array_equal(network.predict(inputs), usual)
    assert np.all(usual[:, dataset.layout.output_slice("DQ").start] == 0)


def test_the_keras_model_beside_the_bundle_is_the_same_network(dataset, trial):
    inputs, _ = validation(dataset)
    scaled = keras.models.load_model(trial.folder / "model.keras")((inputs - dataset.input_mean) / dataset.input_scale)
    np.testing.assert_allclose(scaled, Network(trial.folder).predict(inputs) * dataset.output_scale, atol=1e-5)


def test_an_interrupted_trial_resumes_to_the_same_bits(dataset, trial, tmp_path):
    steps = []

    def interrupt(done, total):
        steps.append(done)
        if steps == [total * epoch // 12 for epoch in range(1, 6)]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_trial(dataset.folder, tmp_path / "t", 0, small(epochs=12), progress=interrupt)
    assert not (tmp_path / "t").exists()
    train_trial(dataset.folder, tmp_path / "t", 0, small(epochs=12), progress=interrupt)
    assert len(steps) == 13  # Only the interrupted epoch was done twice.
    assert (tmp_path / "t" / "model.txt").read_bytes() == (trial.folder / "model.txt").read_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["t"]


def test_another_process_trains_the_same_network_in_silence(dataset, trial, tmp_path):
    program = (
        "import sys; from nn_tools.training import *; from nn_tools.search import TrainingSettings as S;"
        "train_trial(sys.argv[1], sys.argv[2], 0, S.model_validate_json(sys.argv[3]), threads=1)"
    )
    command = [sys.executable, "-c", program, dataset.folder, tmp_path / "t", json.dumps(trial.provenance["settings"])]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    inputs, _ = validation(dataset)
    ours, theirs = (Network(path).predict(inputs) * dataset.output_scale for path in (trial.folder, tmp_path / "t"))
    np.testing.assert_allclose(ours, theirs, atol=2e-3)  # The number of threads may change the order of sums.


def test_finished_trials_are_kept_and_other_ones_not_overwritten(dataset, trial):
    written = (trial.folder / "model.txt").stat().st_mtime_ns
    assert train(dataset.folder, trial.folder.parent, 1, small(epochs=12)) == [trial]
    with pytest.raises(Refusal, match="other epochs"):
        train(dataset.folder, trial.folder.parent, 2, small(epochs=13))
    with pytest.raises(Refusal, match="already exists"):
        train_trial(dataset.folder, dataset.folder, 0, small())
    assert (trial.folder / "model.txt").stat().st_mtime_ns == written


def test_early_stopping_restores_the_best_weights(tmp_path):
    history = write_history(tmp_path / "a.nc", range(1, 5))
    noise = preprocess([history], tmp_path / "set", inputs="O3VMR", validation_share=0.5)
    space = {"optimizer": ("adam",), "batch_norm": (False,), "dropout": (0, 0)}
    trial = train_trial(noise.folder, tmp_path / "t", 0, small(space, epochs=50, batch_size=16, patience=3))
    losses = [epoch["validation_loss"] for epoch in trial.provenance["epochs"]]
    assert len(losses) == trial.provenance["best_epoch"] + 3 < 50
    inputs, outputs = validation(noise)
    mse = np.mean(((Network(trial.folder).predict(inputs) - outputs) * noise.output_scale) ** 2)
    assert mse == pytest.approx(min(losses), rel=1e-4)
    assert losses[-1] > 1.01 * mse


def test_a_diverged_trial_is_recorded_and_skipped(dataset, tmp_path):
    space = {"learning_rate": (1e15, 1e15), "optimizer": ("adam",), "batch_norm": (False,)}
    (diverged,) = train(dataset.folder, tmp_path, 1, small(space))
    assert (diverged.state, diverged.validation_mse) == ("diverged", None)
    assert [path.name for path in diverged.folder.iterdir()] == ["provenance.json"]
    linear = fit_linear(dataset.folder, tmp_path / "linear").folder
    assert find_bundles([tmp_path]) == find_bundles([diverged.folder, linear]) == [linear]


def test_without_validation_the_training_loss_decides(tmp_path):
    data = preprocess([write_history(tmp_path / "a.nc", [1, 2])], tmp_path / "set", validation_share=0)
    trial = train_trial(data.folder, tmp_path / "t", 3, small(schedule="cosine", batch_size=5000))
    assert (trial.state, trial.validation_mse, len(trial.provenance["epochs"])) == ("trained", None, 4)
    assert read_bundle(trial.folder).layout == data.layout


def test_an_ensemble_shares_one_budget_and_predicts_its_mean(dataset, trial, tmp_path):
    [ensemble] = train(dataset.folder, tmp_path, 1, small(epochs=12, members=3))
    members = sorted(ensemble.folder.glob("member-*"))
    assert [len(read_bundle(member).provenance["epochs"]) for member in members] == [4, 4, 4]
    assert find_bundles([tmp_path]) == find_bundles([ensemble.folder]) == [ensemble.folder]

    inputs, outputs = validation(dataset)
    each = np.array([Network(member).predict(inputs) for member in members]) * dataset.output_scale
    errors = np.square(each - outputs * dataset.output_scale).mean(axis=(1, 2))
    mean = Network(ensemble.folder).predict(inputs) * dataset.output_scale
    np.testing.assert_allclose(mean, each.mean(axis=0), atol=1e-6 * np.abs(each).max())
    assert ensemble.validation_mse == pytest.approx(np.square(mean - outputs * dataset.output_scale).mean(), rel=1e-4)
    assert ensemble.validation_mse < errors.mean()
    assert len(set(errors)) == 3
