"""A task depends on the content of what it read, and on nothing else."""

import os
import shutil

import netCDF4
import pytest
import tomlkit
from threadpoolctl import threadpool_limits

from case_scripts.case import Case
from case_scripts.experiment.creation import initialise
from case_scripts.experiment.records import FORMAT
from case_scripts.experiment.study import REPORT, Experiment
from case_scripts.experiment.tasks import Allowance
from hybridcam.errors import Refusal
from tests.case_scripts.support import hybridcam, results

TINY = {
    "grid": "8x16",
    "configurations": ["rh"],
    "reference.days": 0.5,
    "reference.namelist": "crm_nx = 8, crm_accel_factor = 3",
    "reference.ranks": 1,
    "data.training": [0, 0.2],
    "data.validation": [0.2, 0.25],
    "data.test": [0.25, 0.375],
    "data.longitudes": 4,
    "data.test_all_columns": True,
    "training.batch_size": 16,
    "training.space.width": [8, 8],
    "coupled.days": 0.125,
}
TESTS_OF_THE_NETWORK = {"offline/rh-0000", "coupled/control-rh-0000", "coupled/plus4k-rh-0000"}


def finish(folder):
    """Do all but the report in this process, and return the tasks whose actions ran."""
    experiment, ran = Experiment(folder), set()
    for task in experiment.to_do():
        action = task.action
        task.action = lambda allowance, action=action, key=task.key: ran.add(key) or action(allowance)
        if task.key != REPORT:
            with threadpool_limits(1):
                experiment.records.perform(task, Allowance())
    return ran


def missing(folder):
    return {task.key for task in Experiment(folder).missing()} - {REPORT}


def change(folder, **tables):
    document = tomlkit.parse((folder / "experiment.toml").read_text())
    for name, value in tables.items():
        if isinstance(value, dict):
            document.setdefault(name, {}).update(value)
        else:
            document[name] = value
    (folder / "experiment.toml").write_text(tomlkit.dumps(document))


def set_aside(folder):
    return sorted(path.name.partition(".2")[0] for path in folder.glob("superseded/*/*"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny") / "tiny"
    initialise(folder, "smoke", TINY, {}, {})
    finish(folder)
    return folder


@pytest.fixture
def study(finished, tmp_path):
    """A copy in which every file has a new time."""
    return shutil.copytree(finished, tmp_path / "copy", copy_function=shutil.copy)


def test_runs_start_from_a_state_that_the_reference_model_made(finished):
    made = Case.open(finished / "spin_up" / "plus4k").last_initial_file()
    for run in ("reference/plus4k", "coupled/plus4k/rh-0000", "coupled/plus4k/rh-linear"):
        with netCDF4.Dataset(finished / run / Case.open(finished / run).settings.initial) as start:
            assert (start["T"][:] == netCDF4.Dataset(made)["T"][:]).all()


def test_copying_touching_and_respelling_outdate_nothing(study):
    for path in study.glob("reference/control/run/*.h?.*.nc"):
        with netCDF4.Dataset(path, "a") as history:
            history.note = "checked"
    for path in (study / ".digests").iterdir():
        path.write_text("[1, 2")
    change(study, reference={"namelist": "CRM_ACCEL_FACTOR=3.0 crm_nx=8 checkpoint_seconds=60 co2vmr=3.55d-4 ! same"})
    change(study, coupled={"namelist": "inithist='daily'"})
    assert missing(study) == set()


def test_a_setting_of_a_later_release_outdates_nothing(study):
    for key, setting in ("training/rh-0000", "schedule"), ("datasets/rh", "divisor_floor"):
        path = study / "tasks" / f"{key}.json"
        record = FORMAT.read(path)
        del record["settings"][setting]
        FORMAT.write(path, record)
    assert missing(study) == set()
    change(study, training={"schedule": "cosine"})
    assert missing(study) == {"training/rh-0000", *TESTS_OF_THE_NETWORK}


def test_a_network_that_is_trained_again_is_tested_again_only_if_it_differs(study, monkeypatch):
    before, network = results(study), study / "networks" / "rh" / "trial-0000"
    shutil.rmtree(network)
    assert Experiment(study).results().networks[0].coupled == {}
    assert finish(study) == {"training/rh-0000"}

    shutil.rmtree(network)
    monkeypatch.setattr("nn_tools.training.epochs.Fit._rate", lambda *_: 1e-4)  # as another processor or release would
    assert finish(study) == {"training/rh-0000", *TESTS_OF_THE_NETWORK}
    after = results(study)
    assert all(after[f"tasks/{key}.json"] != before[f"tasks/{key}.json"] for key in TESTS_OF_THE_NETWORK)
    assert set_aside(study) == ["control", "plus4k"]


def test_another_test_period_redoes_the_offline_errors_alone(study):
    offline = {"offline/rh-0000", "offline/rh-linear"}
    change(study, data={"test": [0.3, 0.375]})
    assert missing(study) == offline
    change(study, data={"test": [0.375, 0.5]})
    assert finish(study) == offline | {"reference/control-test", "reference/plus4k-test"}
    assert set_aside(study) == []
    [again], [first] = study.glob("reference/control-test/run/*.h2.*"), study.glob("reference/control/run/*.h1.*")
    with netCDF4.Dataset(again) as test, netCDF4.Dataset(first) as training:
        assert (test["NNTBSP"][-1, ..., ::4] == training["NNTBSP"][-1]).all()


def test_lengths_and_fewer_longitudes_leave_the_references_alone(study):
    change(study, coupled={"days": 3}, data={"longitudes": 2})
    assert not {"reference/control", "reference/plus4k"} & missing(study)
    change(study, coupled={"days": 0.125}, data={"longitudes": 4}, reference={"days": 0.625})
    assert Experiment(study).at_stake() == {}
    assert {key.partition("/")[0] for key in finish(study)} == {"reference", "coupled"}  # which are scored again
    assert set_aside(study) == []


def test_changed_history_outdates_what_read_it_and_deleted_history_nothing(study):
    [tape] = study.glob("reference/control/run/*.h1.*")
    with netCDF4.Dataset(tape, "a") as history:
        history["SOLIN"][20] += 1
    assert missing(study) == set()
    with netCDF4.Dataset(tape, "a") as history:
        history["SOLIN"][3] += 1
    assert {"datasets/rh", "training/rh-0000"} <= missing(study)
    tape.unlink()
    assert missing(study) == set()
    change(study, data={"training": [0, 0.1]})
    with pytest.raises(Refusal, match="reference/control"):
        finish(study)
    assert (study / "datasets" / "rh").exists()


def test_hours_of_work_are_set_aside_only_on_request(study):
    path = study / "tasks" / "training" / "rh-0000.json"
    FORMAT.write(path, FORMAT.read(path) | {"core_seconds": 40_000})
    change(study, data={"training": [0, 0.15]})
    with open(os.devnull) as nobody:  # noqa: PTH123
        said = hybridcam("experiment", "run", study, status=1, stdin=nobody)
    assert "11 core-hours" in said and "datasets/rh" in said and "--yes" in said
    assert "11 core-hours" in hybridcam("experiment", "submit", study, "--dry-run")
    assert set_aside(study) == []
    hybridcam("experiment", "run", study, "--yes", "--cores", 1)
    assert (missing(study), "rh" in set_aside(study)) == (set(), True)


def test_a_further_climate_has_its_forcing_in_every_run_and_a_twin_gives_the_floor(study):
    change(study, climates=["control", "plus4k", "flat"], forcing={"flat": {"SST_pattern": "Flat", "obliq": 0}})
    change(study, reference={"twin": True})
    assert not any(key.startswith(("datasets", "training")) for key in finish(study))
    for run in ("spin_up/flat", "reference/flat", "reference/flat-twin", "coupled/flat/rh-0000"):
        with netCDF4.Dataset(next((study / run).glob("run/*.h0.*"))) as history:
            assert (history.sst_pattern, history.obliq, history.aqua_uniform_sst_degC) == ("flat", 0, 0)
    score = Experiment(study).results().networks[0].coupled["flat"].score
    assert 0 < score.floor_temperature < score.temperature
    hybridcam("experiment", "report", study)
    assert "sst_pattern = flat, obliq = 0" in (study / "report.html").read_text()


def test_finished_bundles_are_a_configuration_and_the_best_is_named(study):
    shutil.copytree(study / "networks" / "rh" / "trial-0000", study / "mine")
    change(study, configurations=["rh", "given"], custom={"given": {"bundles": ["mine", "robust"]}})
    assert {key.partition("/")[0] for key in finish(study)} == {"offline", "coupled"}
    networks = {network.name: network for network in Experiment(study).results().networks}
    assert list(networks) == ["rh/trial-0000", "mine", "robust", "baselines/rh"]
    errors = {name: network.coupled["control"].score.temperature for name, network in networks.items()}
    assert errors["mine"] == errors["rh/trial-0000"] != errors["robust"]
    best = hybridcam("experiment", "best", study, "--config", "given").strip()
    assert best.endswith(min(["mine", "robust"], key=errors.get))
