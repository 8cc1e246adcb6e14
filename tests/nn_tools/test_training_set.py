"""Training sets, their streaming, and the linear baseline."""

import json

import netCDF4
import numpy as np
import pytest

from cam_mods.bundle import Network, read_provenance
from cam_mods.layout import compute_features, parse_layout
from cam_mods.library import vocabulary
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from nn_tools.baseline import fit_linear
from nn_tools.conversion import convert
from nn_tools.offline import evaluate
from nn_tools.samples import Window
from nn_tools.search import trial_changes
from nn_tools.training_set import TrainingSet, preprocess, row_files
from nn_tools.training_set.divisors import divisor_floors
from nn_tools.training_set.moments import MomentSums
from tests.cam_mods.samples import columns
from tools.made_up_history import truth, write_history


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return [write_history(tmp_path_factory.mktemp("history") / "control.nc", range(21))]


def table(dataset, name):
    return np.load(dataset.folder / f"{name}.npy")


@pytest.mark.parametrize(
    ("config", "n_inputs", "n_outputs"),
    [("sh", 64, 60), ("RH", 64, 60), ("ev", 125, 60), ("pt", 124, 60), ("standard175", 175, 55)],
)
def test_normalisation_is_that_of_the_training_rows_alone(history, tmp_path, config, n_inputs, n_outputs):
    dataset = preprocess(history, tmp_path / "set", config, validation_share=0.25, divisor_floor=False)
    inputs = table(dataset, "train_inputs").astype(float)
    assert (inputs.shape[1], table(dataset, "validation_outputs").shape) == (n_inputs, (5 * 32, n_outputs))
    spread = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1)
    np.testing.assert_allclose(
        (np.loadtxt(dataset.folder / "inp_sub.txt") - inputs.mean(axis=0)) / spread, 0, atol=1e-5
    )
    np.testing.assert_allclose(np.loadtxt(dataset.folder / "inp_div.txt"), spread, rtol=1e-5)
    assert np.loadtxt(dataset.folder / "out_scale.txt").tolist() == [1004] * 30 + [2.5e6] * (n_outputs - 30)


def test_an_input_that_hardly_varied_cannot_swamp_a_network_or_the_baseline(tmp_path):
    path = write_history(tmp_path / "still.nc", range(21))
    with netCDF4.Dataset(path, "a") as file:
        for name in "NNQBSP", "NNQASP":
            file[name][:, 0] = 1.3e-6 + 1e-4 * file[name][:, 0]
    errors = {}
    for floor in True, False:
        dataset = preprocess([path], tmp_path / f"set{floor}", inputs="Q:1 Q:30 T:30", divisor_floor=floor)
        network = Network(fit_linear(dataset.folder, tmp_path / f"linear{floor}").folder)
        warm = table(dataset, "validation_inputs") + np.array([0.8e-6, 0, 0])
        errors[floor] = (network.predict(warm) - table(dataset, "validation_outputs"))[:, :30].std()
        divisors = np.loadtxt(dataset.folder / "inp_div.txt")
        assert divisors == pytest.approx([1e-6 if floor else 5.3e-11, *dataset.input_moments.std[1:]], rel=0.05, abs=0)
        assert any(note.endswith("than that in training: Q[1]") for note in dataset.notes) == floor
    assert errors[True] < 1e-4 < 1e-3 < errors[False]


def test_every_input_has_a_floor_and_saturation_is_within_five_divisors():
    every = [
        *vocabulary("input"),
        "DT_PREV:remainder DQ_PREV:relative Q:rh Q:rh_upstream T:buoyancy LHFLX:scaled RH:1-2",
    ]
    layout = parse_layout(every, "DT", CAM_LEVELS, parts="clear_sky")
    assert {entry.transform for entry in layout.inputs} == set(vocabulary("transform"))
    floors = divisor_floors(layout, np.append(np.zeros(layout.n_inputs - 1), 0.99))
    ceiling = compute_features(layout, columns(1) | {"T": np.full((30, 1), 180), "Q": np.ones((30, 1))})[0, -2]
    assert floors.min() > 0
    assert floors[-2:] == pytest.approx([ceiling / 5, 0.05])


def test_own_selection_in_own_order(history, tmp_path):
    options = {"inputs": "ps, V:1-2, T:30", "outputs": ["DQ:29-30"], "output_scaling": "std"}
    dataset = preprocess(history, tmp_path / "set", longitudes=2, **options)
    first = {name: values[..., ::4].reshape(-1, 8) for name, values in truth(1).items()}
    np.testing.assert_array_equal(table(dataset, "train_inputs")[:8].T, [*first["PS"], *first["V"][:2], first["T"][29]])
    np.testing.assert_allclose((table(dataset, "train_outputs") * dataset.output_scale).std(axis=0), 1, rtol=1e-5)
    assert (dataset.config, dataset.input_mean[1], dataset.input_scale[1]) == ("custom", 7, 1)
    assert dataset.notes[0].endswith(": V[1]")


def test_each_climate_is_split_in_time(history, tmp_path):
    warm = write_history(tmp_path / "warm.nc", range(1, 11), case="warm", warming=4)
    cases = preprocess([warm, *history], tmp_path / "set", validation_share=0.2).description["cases"]
    assert {case: round(48 * splits["validation"]["first_day"]) for case, splits in cases.items()} == {
        "control": 17,
        "warm": 9,
    }
    assert [splits["train"]["records"] for splits in cases.values()] == [16, 8]


def test_the_distinct_forcings_are_recorded_but_identify_nothing(tmp_path):
    paths = [write_history(tmp_path / f"{case}.nc", range(1, 4), case=case) for case in "abc"]
    unstated = preprocess(paths, tmp_path / "unstated").origin
    for path, warming in zip(paths, (0.0, 4.0, 0.0), strict=True):
        with netCDF4.Dataset(path, "a") as file:
            file.setncatts({"aqua_uniform_sst_degC": warming, "sst_pattern": "andkua"})
    trial = fit_linear(preprocess(paths, tmp_path / "set").folder, tmp_path / "linear")
    converted = read_provenance(convert(trial.folder, tmp_path / "converted").folder)
    assert [forcing["aqua_uniform_sst_degc"] for forcing in converted["data"]["forcing"]] == [0, 4]
    del unstated["forcing"]  # as a stored trial has it
    assert trial_changes({"data": unstated}, {"data": trial.provenance["data"]}) == []


def test_a_validation_window_is_taken_out_of_training(history, tmp_path):
    dataset = preprocess(history, tmp_path / "set", window=Window(0, 0.25), validation_window=Window(10 / 48, 15 / 48))
    assert dataset.samples == {"train": 9 * 32, "validation": 5 * 32}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": "xy"}, "unknown configuration"),
        ({"longitudes": 9}, "has 8"),
        ({"validation_share": 1}, "below 1"),
        ({"validation_share": 0.99}, "none to train on"),
        ({"validation_share": 0.2, "validation_window": Window(0, 0.1)}, "not both"),
        ({"config": "sh", "inputs": "T"}, "not both"),
        ({"relative_humidity": "clipped"}, "unknown relative humidity"),
        ({"outputs": "PRECT"}, "no variable PRECT"),
    ],
)
def test_a_refusal_leaves_nothing(history, tmp_path, options, message):
    with pytest.raises(Refusal, match=message):
        preprocess(history, tmp_path / "set", **options)
    assert not list(tmp_path.iterdir())


def test_a_set_is_neither_overwritten_nor_used_when_damaged(history, tmp_path):
    folder = preprocess(history, tmp_path / "set").folder
    with pytest.raises(Refusal, match="already exists"):
        preprocess(history, folder)
    with pytest.raises(Refusal, match="is a file and not a folder"):
        preprocess(history, folder / "dataset.json" / "set")
    (folder / "train_inputs.npy").write_bytes((folder / "train_inputs.npy").read_bytes()[:-4])
    with pytest.raises(Refusal, match=r"train_inputs\.npy is truncated"):
        fit_linear(folder, tmp_path / "linear")
    (folder / "dataset.json").write_text('{"format": 3}')
    with pytest.raises(Refusal, match="format 3"):
        TrainingSet(folder)


def test_moments_keep_their_digits_under_a_large_mean():
    values = (np.random.default_rng(0).standard_normal((5003, 3)) * [1, 0, 0.002] + 1e5).astype(np.float32)
    sums = MomentSums(3)
    for piece in np.array_split(values, [7, 4103]):
        sums.add(piece)
    np.testing.assert_allclose(sums.result().std, [values[:, 0].std(dtype=float), 0, 0], rtol=1e-5)


def test_an_epoch_draws_each_row_once_from_all_over_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(row_files, "_ROWS_IN_MEMORY", 1024)
    np.save(tmp_path / "rows.npy", np.arange(10007, dtype=np.float32)[:, None])
    files = [row_files.RowFile(tmp_path / "rows.npy", (10007, 1))] * 2
    batches = list(row_files.shuffled(files, 300, 33, np.random.default_rng(0)))
    assert all(np.array_equal(a, b) and len(a) == 300 and a.std() > 2000 for a, b in batches)
    assert np.unique([a for a, _ in batches]).size == 9900
    part = np.concatenate([a for a, _ in row_files.in_order(files, 256, most=1000)])
    assert 900 < np.unique(part).size == len(part) < 1100
    assert np.histogram(part, 4, (0, 10007))[0].min() > 190


def test_the_baseline_is_least_squares(history, tmp_path):
    dataset = preprocess(history, tmp_path / "set", "ev", divisor_floor=False)
    trial = fit_linear(dataset.folder, tmp_path / "linear")

    def design(split):
        x = (table(dataset, f"{split}_inputs").astype(float) - dataset.input_mean) / dataset.input_scale
        return np.column_stack([x, np.ones(len(x))])

    solution = np.linalg.lstsq(design("train"), table(dataset, "train_outputs") * dataset.output_scale)[0]
    expected = design("validation") @ solution
    found = Network(trial.folder).predict(table(dataset, "validation_inputs")) * dataset.output_scale
    np.testing.assert_allclose(found, expected, atol=2e-5)
    errors = expected - table(dataset, "validation_outputs") * dataset.output_scale
    assert trial.validation_mse == pytest.approx(np.mean(errors**2), rel=1e-4)


@pytest.mark.parametrize("config", ["sh", "rh", "ev", "pt"])
def test_spcam3_history_meets_the_independent_calculation(spcam3_data, tmp_path, config):
    expected = json.loads((spcam3_data / "expected.json").read_text())[config]
    *training, control, plus4k = sorted((spcam3_data / "history").glob("*.nc"))
    dataset = preprocess(training[::-1], tmp_path / "set", config, validation_share=0, relative_humidity="unbounded")
    assert dataset.samples == {"train": expected["samples"], "validation": 0}
    np.testing.assert_allclose(dataset.input_moments.std, expected["inp_div"], rtol=2e-6)
    assert np.array_equal(dataset.input_scale, np.where(expected["inp_div"], dataset.input_moments.std, 1).astype("f4"))
    difference = np.abs(dataset.input_mean - expected["inp_sub"])
    assert np.all(difference <= 1e-6 * (np.abs(expected["inp_sub"]) + expected["inp_div"]))
    linear = fit_linear(dataset.folder, tmp_path / "linear").folder
    for climate, path in {"control": control, "plus4k": plus4k}.items():
        (result,) = evaluate([linear], [path])
        for tendency, rmse in expected["linear_rmse"][climate].items():
            assert result[tendency]["rmse"] == pytest.approx(rmse, rel=2.5e-4)  # The figures have four digits.
