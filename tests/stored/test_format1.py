"""What commit 15e7cff stored opens, resumes and finishes, with nothing redone or lost."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest

from aquaplanet import settings as host_settings
from aquaplanet.plan import read_plan
from aquaplanet.storage import checkpoint
from cam_mods.bundle import Network
from case_scripts import namelist
from case_scripts.case import Case
from case_scripts.cases import runner
from case_scripts.experiment.study import Experiment
from hybridcam.errors import Refusal
from hybridcam.formats import Format, changes
from nn_tools.search import TrainingSettings
from nn_tools.training import read_trial, train_trial
from nn_tools.training_set import TrainingSet
from tests.case_scripts.support import hybridcam

UNFINISHED = {
    "training/rh-0001",
    "offline/rh-0001",
    "offline/robust-linear",
    "coupled/control-rh-0001",
    "coupled/control-robust-0000",
    "coupled/plus4k-rh-0000",
    "coupled/plus4k-rh-0001",
    "coupled/plus4k-robust-0000",
    "report/report",
}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("HYBRIDCAM_SITE", os.devnull)
    return tmp_path


def temperatures(case, tape):
    with netCDF4.Dataset(max(case.glob(f"run/*.h{tape}.*.nc"))) as history:
        return history["nsteph"][:].tolist(), np.asarray(history["NNTBSP"][:])


def contents(folder, *patterns):
    return {path: path.read_bytes() for pattern in patterns for path in folder.glob(pattern) if path.is_file()}


def test_the_bundle_gives_the_outputs_that_it_gave(stored):
    expected = np.load(stored / "predicted.npy")
    found = Network(stored / "bundle").predict(np.load(stored / "training_set" / "validation_inputs.npy"))
    assert np.all(np.abs(found - expected) <= 1e-5 * np.abs(expected).max(axis=0))


def test_the_training_set_keeps_its_normalisation_and_trains_the_same_network(stored):
    data, before = TrainingSet(stored / "training_set"), read_trial(stored / "bundle")
    assert np.array_equal(data.input_scale, np.loadtxt(stored / "training_set" / "inp_div.txt", np.float32))
    settings = TrainingSettings(**before.provenance["settings"])
    files = contents(stored, "bundle/*")
    assert train_trial(data.folder, stored / "bundle", 0, settings) == before
    assert contents(stored, "bundle/*") == files
    again = train_trial(data.folder, stored / "again", 0, settings)
    assert again.validation_mse == pytest.approx(before.validation_mse, rel=1e-3)


@pytest.mark.parametrize("name", ["reference", "hybrid"])
def test_a_stopped_case_resumes_within_a_mean_and_ends_as_it_would_have(stored, name):
    case = stored / name
    _, written = temperatures(case, 0)
    assert "stopped at step 5 of 9" in hybridcam("case", "status", case)
    assert "completed at step 9" in hybridcam("case", "run", case)
    assert "after step 5" in (case / "CaseStatus").read_text()
    steps, means = temperatures(case, 0)
    assert steps == [3, 6, 9]
    assert np.array_equal(means[:1], written)
    ending = json.loads((stored / "endings.json").read_text())[name]
    assert means[-1].mean(dtype=float) == pytest.approx(ending, abs=2e-3)  # processors round differently


def test_a_new_namelist_key_leaves_checkpoints_readable_until_it_is_set(stored, monkeypatch):
    class Later(host_settings.Settings):
        new_key: float = 1.5

    monkeypatch.setattr(host_settings, "Settings", Later)
    monkeypatch.setattr(checkpoint, "Settings", Later)
    run = stored / "reference" / "run"
    assert read_plan(run).resume_step == 5
    (run / "atm_in").write_text((run / "atm_in").read_text().replace("&camexp", "&camexp\n new_key = 2"))
    with pytest.raises(Refusal, match=r"made with new_key=1\.5, but now new_key=2"):
        read_plan(run)


def test_a_run_that_has_begun_keeps_its_namelist_when_the_templates_change(stored, monkeypatch):
    case, later = Case.open(stored / "hybrid"), shutil.copytree(namelist.TEMPLATES, stored / "templates")
    (later / "common.nml").write_text("nlvdry = 5")
    monkeypatch.setattr(namelist, "TEMPLATES", later)
    assert case.layered_namelist()["camexp"]["nlvdry"] == 5
    for _ in range(2):  # from the release's atm_in, and then from the manifest
        assert "nlvdry" not in runner.check(case)["camexp"]
        (case.folder / "run" / "atm_in").unlink()


def test_the_half_done_experiment_does_only_what_was_missing(stored):
    folder = stored / "experiment"
    assert {task.key for task in Experiment(folder).missing()} == UNFINISHED
    made = "initial/*", "reference/*/run/*.n*", "datasets/*/*", "networks/*/trial-0000/*", "baselines/rh/*"
    made += "coupled/control/rh-0000/run/*.n*", "experiment.toml"
    before = contents(folder, *made)
    results = {path: json.loads(text)["result"] for path, text in contents(folder, "tasks/*/*.json").items()}
    with np.load(folder / "networks" / "rh" / ".trial-0001.checkpoint.npz") as interrupted:
        first_epoch = json.loads(str(interrupted["record"]))["epochs"][0]

    hybridcam("experiment", "run", folder)
    assert not Experiment(folder).missing()
    assert contents(folder, *made) == before
    assert all(json.loads(path.read_text())["result"] == result for path, result in results.items() if result)
    assert not (folder / "superseded").exists()
    assert read_trial(folder / "networks" / "rh" / "trial-0001").provenance["epochs"][0] == first_epoch
    assert "after step 2" in (folder / "coupled" / "plus4k" / "robust-0000" / "CaseStatus").read_text()
    assert "robust" in (folder / "report.html").read_text()


def test_upgrades_apply_in_turn_and_a_later_format_is_refused():
    kind = Format("toy", (lambda record: record | {"a": 1}, lambda record: record | {"b": record["a"] + 1}))
    assert kind.upgraded({"format": 1}, "file") == {"format": 3, "a": 1, "b": 2}
    assert kind.upgraded({"format": 2, "a": 5}, "file") == {"format": 3, "a": 5, "b": 6}
    for record in ({"format": 4}, {"format": "1"}, {}, []):
        with pytest.raises(Refusal, match=r"file has (toy format (4|'1')|no toy format);"):
            kind.upgraded(record, "file")


def test_a_setting_that_was_not_stored_has_its_default():
    defaults = {"table": {"new": 1}}
    assert changes({"table": {"old": 0}}, {"table": {"old": 0, "new": 1}}, defaults) == {}
    assert changes({"table": {"old": 0}}, {"table": {"new": 2}}, defaults) == {
        "table.old": (0, None),
        "table.new": (1, 2),
    }


@pytest.mark.parametrize("damaged", ["run/status.json", "run/atm_in", "manifest.json", "CaseStatus"])
def test_a_stopped_case_resumes_although_what_can_be_made_again_is_damaged(stored, damaged):
    case = Case.open(stored / "hybrid")
    (case.folder / damaged).write_bytes((case.folder / damaged).read_bytes()[:40] + b"\xff\0\0")
    assert case.status().steps_done == 5
    assert runner.run(case).state == "completed"
    assert temperatures(case.folder, 0)[0] == [3, 6, 9]
    assert json.loads((case.folder / "manifest.json").read_text())["atm_in"]["camexp"]["hist_lon_stride"][:2] == [4, 8]


def test_the_files_that_a_resumed_case_adds_are_like_its_first(stored):
    (first,) = stored.glob("hybrid/run/*.h0.*.nc")
    first.rename(stored / "archived.nc")
    runner.run(Case.open(stored / "hybrid"))
    with netCDF4.Dataset(stored / "archived.nc") as old, netCDF4.Dataset(*stored.glob("hybrid/run/*.h0.*")) as new:
        assert (list(new.dimensions), list(new.variables)) == (list(old.dimensions), list(old.variables))
