"""Configurations that an experiment.toml defines."""

import json
import tomllib

import pytest
import tomlkit

from cam_mods.bundle import read_layout
from case_scripts.case import Case
from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import Allowance
from case_scripts.namelist import TEMPLATES
from hybridcam.errors import Refusal
from nn_tools.report import write_report
from tests.case_scripts.support import hybridcam
from tools.made_up_history import write_history

MINE = {
    "inputs": "T:11-30:buoyancy RH:6-30 PS LHFLX:scaled",
    "outputs": "DT DQ:6-30",
    "climates": ["plus4k", "control"],
    "training": {"networks": 2, "precipitation_penalty": 3, "space": {"width": [8, 8]}},
}


def experiment(folder, name="mine", listed=("rh", "mine"), **changes):
    design = tomllib.loads((TEMPLATES / "presets" / "smoke.toml").read_text())
    design |= {"configurations": list(listed), "custom": {name: MINE | changes}}
    if (folder / "control").exists():
        design["reference"]["existing"] = {"control": "control", "plus4k": "plus4k"}
    (folder / "experiment.toml").write_text(tomlkit.dumps(design))
    return Experiment(folder)


def fingerprints(*arguments, **changes):
    return {key: task.fingerprint for key, task in experiment(*arguments, **changes).tasks.items()}


def test_it_is_trained_as_defined_and_the_report_says_so(tmp_path):
    for climate, warming in ("control", 0), ("plus4k", 4):
        write_history(tmp_path / climate / "a.cam2.h1.0.nc", range(1, 49), case=climate, warming=warming)
    study = experiment(tmp_path)
    assert [key for key in study.tasks if key.startswith("training/")] == [
        "training/rh-0000",
        "training/mine-0000",
        "training/mine-0001",
    ]
    plain, mixed = (study.tasks[f"datasets/{name}"].action(Allowance()).result for name in ("rh", "mine"))
    assert mixed == {split: 2 * count for split, count in plain.items()}
    assert study.tasks["training/mine-0001"].action(Allowance()).state == "done"

    bundle = tmp_path / "networks" / "mine" / "trial-0001"
    layout, settings = read_layout(bundle), json.loads((bundle / "provenance.json").read_text())["settings"]
    assert (str(layout.inputs[0]), layout.n_inputs, layout.n_outputs) == ("T:11-30:buoyancy", 47, 55)
    assert (settings["precipitation_penalty"], settings["epochs"]) == (3, 3)
    assert (settings["space"]["width"], settings["space"]["hidden_layers"]) == ([8, 8], [2, 2])

    results = study.results()
    assert [network.name for network in results.networks] == [
        "rh/trial-0000",
        "mine/trial-0000",
        "mine/trial-0001",
        "baselines/rh",
        "baselines/mine",
    ]
    assert "trained on control and plus4k" in results.descriptions["mine"]
    assert "precipitation penalty 3" in results.descriptions["mine"] and "width 8" in results.descriptions["mine"]
    assert "<b>Trained on more than the control climate: mine.</b>" in write_report(results, tmp_path).read_text()


def test_a_change_redoes_only_what_it_affects(tmp_path):
    before = fingerprints(tmp_path)

    def redone(**changes):
        return {key for key, value in fingerprints(tmp_path, **changes).items() if before[key] != value}

    own = {key for key in before if "mine" in key} | {"report/report"}
    assert (
        redone(inputs=["t:11-30:Buoyancy,", "q:6-30:rh_bounded", "ps; lhflx:scaled"], climates=["control", "plus4k"])
        == set()
    )
    assert redone(outputs="DT DQ") == redone(output_scaling="std") == redone(climates=["control"]) == own
    assert redone(training=MINE["training"] | {"loss": "mae"}) == {
        key for key in own if not key.endswith(("datasets/mine", "linear"))
    }
    assert redone(listed=["rh"]) == {"report/report"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "other"}, "'mine' is none of sh, rh"),
        ({"name": "rh", "listed": ["rh"]}, "is a standard configuration"),
        ({"name": "../up", "listed": ["../up"]}, "should match pattern"),
        ({"inputs": "T U"}, "custom.mine: .*unknown variable 'U'"),
        ({"inputs": "T RH"}, "precipitation_penalty needs"),
        ({"outputs": "DQ PRECT"}, "are DT, DQ and radiative fluxes"),
        ({"climates": []}, "custom.mine.climates"),
        ({"training": {"space": {"depth": [1, 2]}}}, "custom.mine.training: space.depth: unknown setting"),
    ],
)
def test_faults_are_refused_before_any_work(tmp_path, changes, cause):
    with pytest.raises(Refusal, match=rf"experiment\.toml: .*{cause}"):
        fingerprints(tmp_path, **changes)


def test_robust_is_shipped_and_its_keys_can_be_changed(tmp_path):
    design = tomllib.loads((TEMPLATES / "presets" / "results.toml").read_text())
    design["custom"]["robust"]["training"]["space"] = {"width": [64, 64]}
    (tmp_path / "experiment.toml").write_text(tomlkit.dumps(design))
    study = Experiment(tmp_path)
    robust, rh = map(study.design.training_of, ("robust", "rh"))
    assert (robust.networks, robust.input_noise, robust.max_operations) == (16, 0.08, rh.max_operations)
    assert (robust.space.width, robust.space.dropout) == ((64, 64), (0, 0))
    assert [task.key for task in study.tasks["datasets/robust"].needs] == ["reference/control"]


def test_an_ensemble_is_tested_and_coupled_as_one_network(smoke_copy):
    design = tomlkit.parse((smoke_copy / "experiment.toml").read_text())
    design["configurations"].append("pair")
    design["custom"] = {"pair": {"inputs": "T RH:16-30 PS", "training": {"members": 2}}}
    (smoke_copy / "experiment.toml").write_text(tomlkit.dumps(design))
    hybridcam("experiment", "run", smoke_copy)

    coupled = Case.open(smoke_copy / "coupled" / "plus4k" / "pair-0000").settings.networks
    assert coupled == [f"../../../networks/pair/trial-0000/member-0{n}" for n in range(2)]
    network = Experiment(smoke_copy).results().networks[4]
    assert (network.name, network.offline["control"].heating > 0) == ("pair/trial-0000", True)
    assert network.coupled["plus4k"].finished
