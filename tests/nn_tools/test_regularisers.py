"""Input noise, and the penalty on negative precipitation."""

import netCDF4
import numpy as np
import pytest

from cam_mods.bundle import Network
from cam_mods.coupler import Coupler
from cam_mods.layout import compute_features
from hybridcam.errors import Refusal
from nn_tools.samples import History, needed_variables
from nn_tools.search import SearchSpace, TrainingSettings, draw_trial
from nn_tools.training import train_trial
from nn_tools.training.epochs import Fit
from nn_tools.training.scaling import Scaling
from nn_tools.training.water_budget import WaterBudget
from nn_tools.training_set import preprocess
from tools.made_up_history import write_history

SPACE = SearchSpace(
    hidden_layers=(1, 1),
    width=(48, 48),
    learning_rate=(1e-2, 1e-2),
    batch_norm=(False,),
    dropout=(0, 0),
    optimizer=("adam",),
)


def small(**options):
    return TrainingSettings(epochs=8, batch_size=128, schedule="cosine", space=SPACE, **options)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    path = write_history(tmp_path_factory.mktemp("data") / "a.nc", range(1, 31), shape=(8, 16))
    with netCDF4.Dataset(path, "a") as file:
        file["NNLHFBSP"][:] *= 0.2  # so that many columns moisten by more than they evaporate
    return path


@pytest.fixture(scope="module")
def dataset(history):
    return preprocess([history], history.with_name("set"), inputs="T Q V:1 PS LHFLX", outputs="DQ:3-30 DT")


@pytest.fixture(scope="module")
def trials(dataset):
    return [
        train_trial(dataset.folder, dataset.folder.with_name(f"w{weight}"), 0, small(precipitation_penalty=weight))
        for weight in (0, 30)
    ]


@pytest.fixture(scope="module")
def columns(history, dataset):
    """The validation split."""
    source, variables = History([history]), needed_variables(dataset.layout)
    records = list(source.read(source.select(variables)[-3:], variables))
    return {name: np.concatenate([record[name] for record in records], axis=-1) for name in variables}


def deficit(bundle, dataset, columns):
    """In W/kg, from the precipitation that the compiled coupler diagnoses."""
    precipitation = Coupler(bundle, dataset.layout.grid).step(columns, 1800).precipitation
    return np.maximum(-2.501e6 * precipitation, 0) * 9.80616 / (columns["PS"] - 225.52)


@pytest.mark.parametrize("standardised", [True, False])
def test_the_deficit_is_the_couplers_negative_precipitation(dataset, trials, columns, standardised):
    scaling, inputs = Scaling(dataset, standardised), compute_features(dataset.layout, columns)
    _, z = scaling.apply(inputs.copy(), Network(trials[0].folder).predict(inputs))
    found = WaterBudget(dataset, scaling).deficit(z, np.load(dataset.folder / "validation_surface.npy"))
    assert 0.2 < np.mean(found > 0) < 0.8
    np.testing.assert_allclose(found, deficit(trials[0].folder, dataset, columns), atol=1e-5 * found.max())


def test_the_penalty_curbs_negative_precipitation_and_spares_dry_levels(dataset, trials, columns):
    free, penalised = (deficit(trial.folder, dataset, columns) for trial in trials)
    assert penalised.mean() < 0.2 * free.mean()
    best = trials[1].provenance["epochs"][trials[1].provenance["best_epoch"] - 1]
    assert best["validation_loss"] == pytest.approx(best["validation_mse"] + 30 * np.mean(penalised**2), rel=1e-3)
    assert best["negative_precipitation_share"] == pytest.approx(np.mean(penalised > 0), abs=0.01)
    truth = columns["DQ"][2:10].T
    predicted = Network(trials[1].folder).predict(compute_features(dataset.layout, columns))[:, :8]
    assert np.all(np.abs((predicted - truth).mean(axis=0)) < truth.std(axis=0))


def test_a_penalised_trial_is_not_taken_for_a_plain_one(dataset, trials):
    for trial, weight in zip(trials, (30, 0), strict=True):
        with pytest.raises(Refusal, match="other precipitation_penalty"):
            train_trial(dataset.folder, trial.folder, 0, small(precipitation_penalty=weight))


@pytest.mark.parametrize("lists", [{"inputs": "T Q PS"}, {"outputs": "DT"}])
def test_a_set_without_a_water_budget_is_refused(history, tmp_path, lists):
    data = preprocess([history], tmp_path / "set", longitudes=1, **lists)
    with pytest.raises(Refusal, match="needs the inputs PS and LHFLX, and the plain output DQ"):
        train_trial(data.folder, tmp_path / "t", 0, small(precipitation_penalty=1))
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_noise_has_its_size_repeats_with_the_seed_and_changes_nothing_else(dataset):
    def epoch(noise):
        fit = Fit(dataset, draw_trial(0, space=SPACE), 0, small(input_noise=noise))
        random = np.random.default_rng(1)
        return *map(np.concatenate, zip(*fit._batches(20, random), strict=True)), random.random()

    clean, noisy, again = epoch(0), epoch(0.3), epoch(0.3)
    np.testing.assert_array_equal(noisy[0], again[0])
    np.testing.assert_array_equal(noisy[1], clean[1])
    assert noisy[2] == clean[2]
    varying = np.array(dataset.layout.input_labels()) != "V[1]"
    np.testing.assert_allclose((noisy[0] - clean[0]).std(axis=0), 0.3 * varying, rtol=0.06)


def test_noise_in_training_lowers_the_response_to_noise(dataset, trials, tmp_path):
    noisy = train_trial(dataset.folder, tmp_path / "t", 0, small(input_noise=1))
    inputs = np.load(dataset.folder / "validation_inputs.npy")
    shaken = inputs + 0.1 * dataset.input_scale * np.random.default_rng(0).normal(size=inputs.shape)
    plain, smooth = (
        np.std((network.predict(shaken) - network.predict(inputs)) * dataset.output_scale)
        for network in (Network(trials[0].folder), Network(noisy.folder))
    )
    assert smooth < 0.8 * plain
