"""Training in bfloat16, and successive halving."""

import numpy as np
import pytest
from click.testing import CliRunner

from case_scripts.commands.learning import train as train_command
from hybridcam.errors import Refusal
from nn_tools.conversion import framework
from nn_tools.search import SearchSpace, TrainingSettings, draw_trial
from nn_tools.training import train, train_best, train_trial
from nn_tools.training.learner import Learner
from nn_tools.training.scaling import Scaling
from nn_tools.training.trials import train_part
from nn_tools.training.water_budget import WaterBudget
from nn_tools.training_set import preprocess
from nn_tools.training_set.row_files import in_order
from tools.made_up_history import write_history

SPACE = SearchSpace(hidden_layers=(1, 1), width=(24, 24), batch_norm=(False,), learning_rate=(1e-4, 1e-2))


def settings(**options):
    return TrainingSettings(**{"epochs": 4, "batch_size": 128, "space": SPACE, **options})


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return write_history(tmp_path_factory.mktemp("history") / "a.nc", range(1, 41), shape=(8, 16))


@pytest.fixture(scope="module")
def dataset(history):
    return preprocess([history], history.with_name("set"), inputs="T Q SOLIN").folder


@pytest.mark.parametrize("batch_norm", [False, True])
def test_bfloat16_learns_as_float32_does(dataset, tmp_path, batch_norm):
    space = SPACE.model_copy(update={"batch_norm": (batch_norm,), "width": (128, 128), "learning_rate": (5e-3, 5e-3)})
    exact, rough = (
        train_trial(dataset, tmp_path / precision, 0, settings(precision=precision, space=space))
        for precision in ("float32", "bfloat16")
    )
    assert [trial.provenance["precision"] for trial in (exact, rough)] == ["float32", "bfloat16"]
    assert rough.validation_mse == pytest.approx(exact.validation_mse, rel=0.02)


def test_the_processor_chooses_and_a_trial_keeps_what_it_began_with(dataset, tmp_path, monkeypatch):
    for has_it, precision, other in ((False, "float32", "bfloat16"), (True, "bfloat16", "float32")):
        monkeypatch.setattr(framework, "HAS_BFLOAT16", has_it)
        assert len(train_part(dataset, tmp_path / precision, 0, settings(), 1)["epochs"]) == 1
        monkeypatch.setattr(framework, "HAS_BFLOAT16", not has_it)
        assert train_trial(dataset, tmp_path / precision, 0, settings()).provenance["precision"] == precision
        assert train_trial(dataset, tmp_path / precision, 0, settings(precision=precision)).state == "trained"
        with pytest.raises(Refusal, match="other precision"):
            train_trial(dataset, tmp_path / precision, 0, settings(precision=other))


def test_halving_finishes_only_the_leader_and_loses_nothing(dataset, tmp_path):
    whole = train(dataset, tmp_path / "whole", 4, settings())
    losses = [[epoch["validation_loss"] for epoch in trial.provenance["epochs"]] for trial in whole]
    leaders = sorted(range(4), key=lambda number: losses[number][0])[:2]
    winner = min(leaders, key=lambda number: min(losses[number][:2]))

    [best] = train_best(dataset, tmp_path / "halved", 4, 1, settings())
    assert list((tmp_path / "halved").glob("[!.]*")) == [best.folder]
    assert (best.folder / "model.txt").read_bytes() == (whole[winner].folder / "model.txt").read_bytes()
    folders = {number: tmp_path / "halved" / f"trial-{number:04d}" for number in range(4)}
    epochs = [len(train_part(dataset, folder, number, settings(), 1)["epochs"]) for number, folder in folders.items()]
    assert sorted(epochs) == [1, 1, 2, 4]

    rest = train(dataset, tmp_path / "halved", 4, settings())
    assert [trial.validation_mse for trial in rest] == [trial.validation_mse for trial in whole]
    assert train_best(dataset, tmp_path / "halved", 4, 1, settings())[0].number == winner


def test_halving_needs_a_choice_and_something_to_choose_by(history, dataset, tmp_path):
    result = CliRunner().invoke(train_command, [str(dataset), "--out", str(tmp_path / "t"), "--halve-to", "1"])
    assert "needs more trials" in str(result.exception)
    unsplit = preprocess([history], tmp_path / "set", validation_share=0).folder
    with pytest.raises(Refusal, match="no validation samples"):
        train_best(unsplit, tmp_path / "t", 4, 1, settings())
    assert not (tmp_path / "t").exists()


@pytest.mark.parametrize(("number", "precision"), [(0, "float32"), (1, "float32"), (2, "bfloat16"), (3, "bfloat16")])
def test_the_compiler_does_not_change_the_gradients(history, tmp_path, number, precision):
    """RMSprop's momentum is the last gradient. The plain learner runs the same step op by op, in float32."""
    data = preprocess([history], tmp_path / "set", inputs="T Q PS LHFLX")
    space = SearchSpace(hidden_layers=(2, 3), width=(48, 200), batch_norm=(bool(number % 2),), optimizer=("rmsprop",))
    scaling = Scaling(data)
    inputs, outputs, surface = next(in_order(data.rows("train", with_surface=True), 1024))
    batch, gradients = (*scaling.apply(inputs, outputs), surface), []
    for is_compiled in (True, False):
        design, random = draw_trial(number, space=space), np.random.default_rng(0)
        learner = Learner(design, scaling, "mse", random, (30.0, WaterBudget(data, scaling)))
        last = f"kernel_{design.hidden_layers}"  # which starts as zeros
        learner.restore({last: random.normal(0, 0.1, learner.weights()[last].shape)})
        if is_compiled:
            learner.precision = precision
        else:
            learner._compiled_steps = learner._steps
        learner.learn([batch], 1, [0.0], random)
        gradients.append({name: it for name, it in learner.state().items() if name.startswith("momentum_kernel")})
    for name, exact in gradients[1].items():
        error = np.linalg.norm(gradients[0][name] - exact) / np.linalg.norm(exact)
        assert error < (2e-3 if precision == "float32" else 0.2), name
