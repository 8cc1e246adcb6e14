"""A fault of the data or the machine is never recorded as a trial's result, and costs no checkpoint."""

import shutil

import numpy as np
import pytest

from hybridcam.errors import Refusal
from nn_tools.baseline import fit_linear
from nn_tools.training import train, train_trial, trials
from nn_tools.training.checkpoints import checkpoint_path, read_checkpoint
from nn_tools.training_set import preprocess
from tests.nn_tools.test_training import small
from tools.made_up_history import write_history

SETTINGS = small(epochs=3)


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """A set, and a trial on it that was stopped in its second epoch."""
    folder = tmp_path_factory.mktemp("interrupted")
    preprocess([write_history(folder / "a.nc", range(1, 11))], folder / "set", inputs="T SOLIN")

    def interrupt(done, total):
        if done > total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_trial(folder / "set", folder / "t", 0, SETTINGS, progress=interrupt)
    return folder


@pytest.fixture
def folder(interrupted, tmp_path):
    return shutil.copytree(interrupted, tmp_path / "copy")


def test_a_fault_while_the_bundle_is_written_is_raised_and_the_trial_resumes(folder, monkeypatch):
    def fail(path, bundle):
        raise Refusal("the file ends too soon")

    with monkeypatch.context() as patch, pytest.raises(Refusal, match="too soon"):
        patch.setattr(trials, "write_bundle", fail)
        train_trial(folder / "set", folder / "t", 0, SETTINGS)
    assert not (folder / "t").exists()
    steps = []
    assert (
        train_trial(folder / "set", folder / "t", 0, SETTINGS, progress=lambda *done: steps.append(done)).state
        == "trained"
    )
    assert steps == [(6, 6)]


@pytest.mark.parametrize("table", ["train_inputs", "validation_outputs"])
def test_damaged_rows_are_no_divergence(folder, table):
    np.load(folder / "set" / f"{table}.npy", mmap_mode="r+")[::2] = np.nan
    with pytest.raises(Refusal, match=rf"{table}\.npy is damaged"):
        train_trial(folder / "set", folder / "t", 0, SETTINGS)
    with pytest.raises(Refusal, match=rf"{table}\.npy is damaged"):
        fit_linear(folder / "set", folder / "linear")
    assert sorted(path.name for path in folder.glob("*t*") if "lock" not in path.name) == [".t.checkpoint.npz", "set"]


def test_a_checkpoint_of_other_settings_is_kept(folder):
    before = checkpoint_path(folder / "t", 0).read_bytes()
    with pytest.raises(Refusal, match="interrupted trial with other epochs"):
        train_trial(folder / "set", folder / "t", 0, small(epochs=2))
    assert checkpoint_path(folder / "t", 0).read_bytes() == before


def test_a_damaged_checkpoint_is_made_again(folder):
    path, random = checkpoint_path(folder / "t", 0), np.random.default_rng(0)
    whole = path.read_bytes()
    for place in [0, *random.integers(len(whole) - 30, size=40)]:
        for damaged in whole[:place], whole[:place] + random.bytes(len(whole) - place):
            path.write_bytes(damaged)
            assert read_checkpoint(path, {}) is None
    assert len(train_trial(folder / "set", folder / "t", 0, SETTINGS).provenance["epochs"]) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trials": 10**9}, "from 1 to 10,000"),
        ({"first": 10**300}, "numbered from 0"),
        ({"threads": 10**6}, "from 1 to 1,024"),
        ({"settings": small({"hidden_layers": (4, 4), "width": (4096, 4096)})}, "a bundle holds 50,000,000"),
    ],
)
def test_absurd_sizes_are_refused_before_anything_is_made(interrupted, options, cause):
    with pytest.raises(Refusal, match=cause):
        train(interrupted / "set", interrupted / "absurd", **options)
    assert not (interrupted / "absurd").exists()
