"""Keras files and FKB folders to bundles, and back."""

import json
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest

from cam_mods.bundle import Bundle, Network, read_bundle, write_bundle, write_normalisation
from cam_mods.layers import Dense
from cam_mods.layout import standard_layout
from cam_mods.plausibility import require_plausible
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from nn_tools.conversion import convert, export_keras
from nn_tools.conversion.framework import keras
from nn_tools.conversion.verification import verify
from nn_tools.training_set import preprocess
from tools.made_up_history import write_history

L = keras.layers
X = np.random.default_rng(0).standard_normal((32, 6)).astype(np.float32)


def chain(layers, functional=False, width=6):
    """A model in which every weight matters."""
    end = start = keras.Input((width,))
    if functional:
        for layer in layers:
            end = layer(end)
    model = keras.Model(start, end) if functional else keras.Sequential([start, *layers])
    random = np.random.default_rng(1)
    for weight in model.weights:
        positive = "variance" in weight.name
        weight.assign(random.uniform(0.5 if positive else -0.7, 0.7, weight.shape).astype(weight.dtype))
    return model


def upstream_blocks():
    hidden = [[L.Dense(5), L.LeakyReLU(0.15), L.BatchNormalization(), L.Dropout(0.1)] for _ in range(2)]
    return [*hidden[0], *hidden[1], L.Dense(3)]


def awkward():
    """Everything that FKB's own converter gets wrong without saying so."""
    return [
        L.Normalization(mean=np.arange(6.0) / 5, variance=np.arange(1.0, 7)),
        L.Rescaling(0.5, 0.1),
        L.Dense(5, use_bias=False),
        L.BatchNormalization(epsilon=0.3, center=False),
        L.Dropout(0.2),
        L.LeakyReLU(0.1),
        L.Dense(5, activation="tanh"),
        L.ReLU(negative_slope=0.3),
        L.BatchNormalization(epsilon=0.1, scale=False),
        L.GaussianNoise(1.0),
        L.Dense(4, activation="leaky_relu"),
        L.Dense(4),
        L.Activation("sigmoid"),
        L.Dense(3),
    ]


def assert_same(bundle, model):
    np.testing.assert_allclose(Network(bundle).predict(X), model(X), atol=2e-5)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("layers", [upstream_blocks, awkward])
def test_whole_models(tmp_path, layers, functional, suffix):
    model = chain(layers(), functional)
    model.save(tmp_path / f"m{suffix}")
    result = convert(tmp_path / f"m{suffix}", tmp_path / "b")
    assert_same(result.folder, model)
    assert result.largest_error < 1e-5
    assert not any("coupler" in note for note in result.notes)


def test_activations_that_fkb_lacks_are_said_to_need_our_coupler(tmp_path):
    layers = [L.Dense(5, activation=name) for name in ("elu", "softplus", "swish", "gelu", L.LeakyReLU(0.4))]
    model = chain([*layers, L.Dense(4), L.ELU(0.5)])
    model.save(tmp_path / "m.keras")
    result = convert(tmp_path / "m.keras", tmp_path / "b")
    assert_same(result.folder, model)
    assert any("needs hybridcam's coupler" in note for note in read_bundle(result.folder).provenance["notes"])
    assert_same(result.folder, keras.models.load_model(export_keras(result.folder, tmp_path / "back.keras").folder))


def write_keras_2(path, model, whole):
    """A file of `upstream_blocks` as Keras 2 writes it, whose options and weights have other names than Keras 3's."""
    described = [
        {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [None, 6]}, "inbound_nodes": []}
    ]
    with h5py.File(path, "w") as file:
        root = file.create_group("model_weights") if whole else file
        root.attrs["layer_names"] = np.array([layer.name for layer in model.layers], dtype="S")
        for layer in model.layers:
            group = root.create_group(layer.name)
            group.attrs["weight_names"] = np.array([f"{layer.name}/{w.name}:0" for w in layer.weights], dtype="S")
            for weight in layer.weights:
                group[f"{layer.name}/{weight.name}:0"] = weight.numpy()
            config = {key.replace("negative_slope", "alpha"): value for key, value in layer.get_config().items()}
            inbound = [[[described[-1]["config"]["name"], 0, 0, {}]]]
            described.append({"class_name": type(layer).__name__, "config": config, "inbound_nodes": inbound})
        if whole:
            config = {"layers": described, "output_layers": [[model.layers[-1].name, 0, 0]]}
            file.attrs["model_config"] = np.bytes_(json.dumps({"class_name": "Model", "config": config}))
    return path


def test_keras_2_model(tmp_path):
    model = chain(upstream_blocks())
    assert_same(convert(write_keras_2(tmp_path / "m.h5", model, whole=True), tmp_path / "b").folder, model)


@pytest.mark.parametrize("version", [2, 3])
def test_weights_alone_need_their_activation(tmp_path, version):
    model, path = chain(upstream_blocks()), tmp_path / "m.weights.h5"
    if version == 2:
        write_keras_2(path, model, whole=False)
    else:
        model.save_weights(path)
    for activation, message in {None: "must be stated", "leakyrelu": "needs its slope", "relu:2": "not an act"}.items():
        with pytest.raises(Refusal, match=message):
            convert(path, tmp_path / "b", activation=activation)
    assert_same(convert(path, tmp_path / "b", activation="Leaky_ReLU:0.15").folder, model)


def test_weights_of_more_than_ten_layers_keep_their_order(tmp_path):
    model = chain([*(L.Dense(6, activation="tanh") for _ in range(11)), L.Dense(6)])
    model.save_weights(tmp_path / "m.weights.h5")
    assert_same(convert(tmp_path / "m.weights.h5", tmp_path / "b", activation="tanh").folder, model)


def test_keras_2_weights_show_batch_norm_before_the_activation(tmp_path):
    model = chain([L.Dense(5), L.BatchNormalization(), L.ReLU(), L.Dense(3)])
    assert_same(
        convert(write_keras_2(tmp_path / "m.h5", model, False), tmp_path / "b", activation="relu").folder, model
    )


def test_weights_without_a_hidden_layer_take_no_activation(tmp_path):
    model = chain([L.Dense(3)])
    model.save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(Refusal, match="no hidden layer"):
        convert(tmp_path / "m.weights.h5", tmp_path / "b", activation="relu")
    assert_same(convert(tmp_path / "m.weights.h5", tmp_path / "b").folder, model)


def test_weights_with_an_activation_of_the_outputs_are_refused(tmp_path):
    chain([L.Dense(5), L.ReLU(), L.Dense(3), L.ReLU()]).save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(Refusal, match="'re_lu_1' may be an activation of the outputs"):
        convert(tmp_path / "m.weights.h5", tmp_path / "b", activation="relu")


def residual():
    start = keras.Input((6,))
    return keras.Model(start, L.Add(name="culprit")([start, L.Dense(6)(start)]))


def two_heads():
    start = keras.Input((6,))
    return keras.Model(start, [L.Dense(1)(start), L.Dense(1, name="culprit")(start)])


def shared():
    start, layer = keras.Input((6,)), L.Dense(6, name="culprit")
    return keras.Model(start, layer(layer(start)))


def always_dropping():
    start = keras.Input((6,))
    return keras.Model(start, L.Dropout(0.5, name="culprit")(L.Dense(6)(start), training=True))


@pytest.mark.parametrize(
    "make",
    [
        residual,
        two_heads,
        shared,
        always_dropping,
        lambda: chain([L.Dense(3, activation="softmax", name="culprit")]),
        lambda: chain([L.Dense(3), L.ReLU(max_value=6, name="culprit")]),
        lambda: chain([L.Dense(3), L.LeakyReLU(1.5, name="culprit")]),
        lambda: chain([L.Dense(3), L.LayerNormalization(name="culprit")]),
        lambda: chain([L.Dense(3), keras.Sequential([L.Dense(3)], name="culprit")]),
    ],
)
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_what_a_bundle_cannot_hold_is_refused_by_layer_name(tmp_path, make, suffix):
    make().save(tmp_path / f"m{suffix}")
    with pytest.raises(Refusal, match=f"m{suffix}.*culprit"):
        convert(tmp_path / f"m{suffix}", tmp_path / "b")
    assert not (tmp_path / "b").exists()


@pytest.mark.filterwarnings("ignore:The object being serialized includes a `lambda`")
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_lambda_layer_is_not_run(tmp_path, capsys, suffix):
    chain([L.Dense(3), L.Lambda(lambda x: print("ran") or x, name="culprit")]).save(tmp_path / f"m{suffix}")
    capsys.readouterr()
    with pytest.raises(Refusal, match="'culprit' is of class Lambda"):
        convert(tmp_path / f"m{suffix}", tmp_path / "b")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("kept", [0, 3000, -50])
def test_a_truncated_model_is_refused(tmp_path, suffix, kept):
    path = tmp_path / f"m{suffix}"
    chain([L.Dense(3)]).save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(Refusal, match=f"m{suffix}"):
        convert(path, tmp_path / "b")


def test_a_description_of_a_huge_model_is_refused_unbuilt(tmp_path):
    layer = {"class_name": "Dense", "config": {"name": "d", "units": 10**9, "batch_input_shape": [None, 64]}}
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"class_name": "Sequential", "config": {"layers": [layer]}}))
    with pytest.raises(Refusal, match="more than 50,000,000 weights"):
        convert(tmp_path / "m.keras", tmp_path / "b")


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_normalisation_description_and_the_way_back(tmp_path, suffix):
    model = chain([L.Dense(8, activation="relu"), L.BatchNormalization(), L.Dense(60)], width=64)
    model.save(tmp_path / "m.keras")
    mean = np.array([*np.linspace(200, 290, 30), *np.geomspace(1e-6, 1e-2, 30), 98000, 330, 12, 75])
    scale, output_scale = mean / 4, np.arange(1.0, 61)
    write_normalisation(tmp_path, mean, scale, output_scale)
    (tmp_path / "inp_sub.txt").write_text("\ufeff" + ",".join(map(str, mean)) + "\r\n\r\n")
    with pytest.raises(Refusal, match=r"has 64 inputs .* has 125"):
        convert(tmp_path / "m.keras", tmp_path / "b", config="ev")
    for options, cause in [
        ({"config": "rh"}, "described as RH"),
        ({"inputs": "Q T PS SOLIN SHFLX LHFLX"}, "mean of 200, outside"),
        ({"config": "sh", "inputs": "T Q PS SOLIN SHFLX LHFLX"}, "not both"),
        ({"inputs": ""}, "input 1 is missing"),
        ({"activation": "relu"}, "states its own activations"),
    ]:
        with pytest.raises(Refusal, match=cause):
            convert(tmp_path / "m.keras", tmp_path / "b", **options)
    bundle = convert(tmp_path / "m.keras", tmp_path / "b", config="sh").folder
    x = np.random.default_rng(0).standard_normal((5, 64))
    np.testing.assert_allclose(Network(bundle).predict(mean + scale * x) * output_scale, model(x), atol=1e-4)
    assert (read_bundle(bundle).provenance["config"], read_bundle(bundle).layout.solin_timing) == ("sh", "lagged")

    back = export_keras(bundle, tmp_path / "back" / f"m{suffix}").folder
    np.testing.assert_allclose(keras.models.load_model(back, compile=False)(x), model(x), atol=1e-5)
    again = convert(back, tmp_path / "again", normalization=bundle).folder
    assert all((again / name).read_text() == (bundle / name).read_text() for name in ("model.txt", "features.nml"))
    with pytest.raises(Refusal, match="already described"):
        convert(bundle, tmp_path / "c", config="rh")
    with pytest.raises(Refusal, match="already exists"):
        export_keras(bundle, back)


def test_the_kind_of_relative_humidity_changes_only_when_told(tmp_path):
    data = preprocess([write_history(tmp_path / "history.nc", range(4))], tmp_path / "set")
    described = data.bundle([Dense(np.zeros((64, 60)), np.zeros(60))], {})
    write_bundle(tmp_path / "own", described)
    write_bundle(tmp_path / "foreign", replace(described, layout=None))
    for n, (source, options, kind) in enumerate(
        [
            ("foreign", {"config": "rh"}, "unbounded"),
            ("foreign", {"config": "rh", "relative_humidity": "upstream"}, "upstream"),
            ("own", {"config": "rh"}, "bounded"),
            ("own", {"relative_humidity": "upstream"}, "upstream"),
        ]
    ):
        bundle = read_bundle(convert(tmp_path / source, tmp_path / str(n), **options).folder)
        assert (bundle.layout.relative_humidity, bundle.provenance["config"]) == (kind, "rh")
    for options in {}, {"inputs": "T Q:rh PS SOLIN SHFLX LHFLX"}:
        with pytest.raises(Refusal, match="needs RH among the inputs"):
            convert(tmp_path / "foreign", tmp_path / "no", relative_humidity="bounded", **options)


def test_verification_notices_one_small_wrong_output(tmp_path):
    kernel = np.diag([1, 1e-9])
    bundle = Bundle([Dense(kernel, np.zeros(2))], np.zeros(2), np.ones(2), np.ones(2))
    write_bundle(tmp_path / "b", bundle)
    assert verify(tmp_path / "b", bundle, lambda x: x @ kernel, "source") < 1e-6
    with pytest.raises(Refusal, match="of output 2"):
        verify(tmp_path / "b", bundle, lambda x: x @ kernel * [1, 1.01], "source")


def test_upstream_network(spcam3_data, tmp_path):
    description = {"inputs": "T Q V PS SOLIN SHFLX LHFLX", "outputs": "DT DQ FSNT FSNS FLNT FLNS PRECT"}
    bundle = convert(spcam3_data / "fkb_network", tmp_path / "b", **description).folder
    with np.load(spcam3_data / "fkb_network_pairs.npz") as pairs:
        inputs, outputs = pairs["inputs"], pairs["outputs"]
    size = np.abs(outputs).max(axis=0)
    np.testing.assert_allclose(Network(bundle).predict(inputs) / size, outputs / size, atol=1e-3)
    assert export_keras(bundle, tmp_path / "m.keras").largest_error < 1e-3


def test_one_mean_may_serve_a_whole_profile_of_humidity():
    layout, others = standard_layout("sh", CAM_LEVELS), [98000, 330, 12, 75]
    require_plausible(layout, np.array([250] * 30 + [2e-3] * 30 + others), np.ones(60), "net")
    with pytest.raises(Refusal, match=r"Q\[1\].* mean of 0.01"):  # upside down
        require_plausible(layout, np.array([250] * 30 + [*np.geomspace(1e-2, 1e-6, 30)] + others), np.ones(60), "net")
