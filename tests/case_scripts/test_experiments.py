import json
import os
import shutil
import signal
import tomllib
from itertools import permutations

import pytest
from threadpoolctl import threadpool_limits

from case_scripts.experiment.case_settings import coupled_lines
from case_scripts.experiment.creation import initialise
from case_scripts.experiment.status import status_of
from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import Allowance
from hybridcam.errors import Refusal
from tests.case_scripts.support import forget, history, hybridcam, processes_in, results, start, steps_done, wait_for


def missing(folder):
    return {task.key for task in Experiment(folder).missing()}


def perform(experiment, key):
    with threadpool_limits(1):  # as in the pool's workers; BLAS on AVX2 rounds differently with more threads
        experiment.records.perform(experiment.tasks[key], Allowance())


def edit(folder, old, new):
    path = folder / "experiment.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_smoke_passes_through_every_stage(smoke):
    status = json.loads(hybridcam("experiment", "status", smoke, "--json"))
    totals = {"spin_up": 2, "reference": 2, "datasets": 4, "training": 4, "offline": 8, "coupled": 16, "report": 1}
    assert status["complete"]
    assert {stage: counts["done"] + counts["crashed"] for stage, counts in status["stages"].items()} == totals
    assert all(counts["seconds"] > 0 for stage, counts in status["stages"].items() if stage != "spin_up")
    found = results(smoke)
    for config in ("sh", "rh", "ev", "pt"):
        for name in ("0000", "linear"):
            errors = found[f"tasks/offline/{config}-{name}.json"][1]
            assert 0 < errors["control"]["heating"] != errors["plus4k"]["heating"]
        assert found[f"tasks/coupled/plus4k-{config}-0000.json"][1]["days_survived"] > 0
    assert "rh/trial-0000" in (smoke / "report.html").read_text()
    assert "nothing left to do" in hybridcam("experiment", "run", smoke)


def test_only_what_depends_on_a_change_is_missing(smoke_copy):
    assert missing(smoke_copy) == set()
    edit(smoke_copy, "crm_accel_factor = 3", "CRM_ACCEL_FACTOR=3 ! the same")
    assert missing(smoke_copy) == set()
    shutil.rmtree(smoke_copy / "datasets" / "ev")
    assert missing(smoke_copy) == {"datasets/ev", "report/report"}
    edit(smoke_copy, "networks = 1", "networks = 2")
    assert {key for key in missing(smoke_copy) if "-0001" not in key} == {"datasets/ev", "report/report"}
    edit(smoke_copy, "epochs = 3", "epochs = 4")
    assert {"training/sh-0000", "coupled/control-sh-0000"} <= missing(smoke_copy)
    assert not {"reference/control", "datasets/sh", "offline/sh-linear"} & missing(smoke_copy)


def test_longer_runs_carry_on_and_other_settings_set_the_old_output_aside(smoke, smoke_copy):
    key, case = "coupled/control-rh-0000", smoke_copy / "coupled" / "control" / "rh-0000"
    edit(smoke_copy, "days = 0.25", "days = 0.375")
    experiment = Experiment(smoke_copy)
    perform(experiment, key)
    assert "after step 12" in (case / "CaseStatus").read_text()
    assert steps_done(case) == 18

    edit(smoke_copy, 'namelist = ""', 'namelist = "pertlim = 1e-3"')
    experiment = Experiment(smoke_copy)
    perform(experiment, key)
    [old] = (smoke_copy / "superseded" / "coupled" / "control").iterdir()
    assert history(old).keys() == history(case).keys()
    assert history(old) != history(case)


def test_ctrl_c_and_a_kill_leave_no_process_and_change_no_result(smoke, smoke_copy):
    forget(smoke_copy, "reference/plus4k", "coupled/plus4k-pt-0000")
    case = smoke_copy / "reference" / "plus4k"
    shutil.rmtree(case)
    for number, exit_status in ((signal.SIGINT, 75), (signal.SIGKILL, -9)):
        before = steps_done(case)
        driver = start("experiment", "run", smoke_copy, cwd=smoke_copy)
        wait_for(lambda before=before: steps_done(case) > before)
        os.killpg(driver.pid, number)
        assert driver.wait() == exit_status
        wait_for(lambda: not processes_in(smoke_copy))
    assert steps_done(case) < 48
    assert "from partial results" in hybridcam("experiment", "report", smoke_copy)
    assert "1 of the 2 tasks of the reference stage" in (smoke_copy / "report.html").read_text()
    hybridcam("experiment", "run", smoke_copy)
    assert history(case) == history(smoke / "reference" / "plus4k")
    assert results(smoke_copy) == results(smoke)


def test_a_failure_is_not_a_crash_and_holds_up_only_what_needs_it(smoke_copy):
    forget(smoke_copy, "coupled/control-sh-0000", "offline/rh-0000")
    (smoke_copy / "networks" / "sh" / "trial-0000" / "model.txt").write_text("3\n")
    assert "3 task(s) failed" in hybridcam("experiment", "run", smoke_copy, "--cores", 1, status=1)
    status = status_of(Experiment(smoke_copy), {})
    failed = ["offline/sh-0000", "coupled/control-sh-0000", "coupled/plus4k-sh-0000"]
    assert [failure["task"] for failure in status["failures"]] == failed
    assert all("model.txt" in failure["message"] for failure in status["failures"])
    assert (status["stages"]["coupled"]["failed"], status["stages"]["offline"]["done"]) == (2, 7)
    assert not status["complete"]


def test_an_experiment_starts_from_existing_references(smoke, tmp_path):
    references = [f"--reference={climate}={smoke / 'reference' / climate}" for climate in ("control", "plus4k")]
    assert "covers days" in hybridcam("experiment", "init", tmp_path / "new", "--preset", "demo", *references, status=1)
    swapped = [
        f"--reference={name}={smoke / 'reference' / other}" for name, other in permutations(("control", "plus4k"))
    ]
    said = hybridcam("experiment", "init", tmp_path / "new", "--preset", "smoke", *swapped, status=1)
    assert "aqua_uniform_sst_degc is 4 against 0" in said
    hybridcam("experiment", "init", tmp_path / "new", "--preset", "smoke", *references)
    experiment = Experiment(tmp_path / "new")
    for key in ("reference/control", "reference/plus4k", "datasets/pt", "offline/pt-linear"):
        perform(experiment, key)
    assert not (tmp_path / "new" / "reference").exists()
    assert results(tmp_path / "new")["tasks/offline/pt-linear.json"] == results(smoke)["tasks/offline/pt-linear.json"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"training.netwroks": 3}, "training.netwroks: unknown setting"),
        ({"data.test": [0.5, 1]}, "overlap"),
        ({"data.test": [1, 2]}, "past reference.days"),
        ({"data.longitudes": 5}, "must divide"),
        ({"reference.namelist": "aqua_uniform_sst_degC = 2"}, "plus4k has its own"),
        ({"coupled.namelist": "sst_pattern = 'qobs'"}, "would not have the climate of their reference"),
        ({"climates": ["control", "plus0k"]}, "have the same forcing"),
        ({"climates": ["control", "hot"]}, "has no .forcing.hot"),
        ({"climates": ["control", "hot"], "forcing.hot.co2vmr": 7e-4}, "which sh cannot feel"),
        ({"climates": ["control", "hot"], "forcing.hot.sst_pattern": "hot"}, "sst_pattern"),
        ({"forcing.plus4k.aqua_uniform_sst_degC": 6}, "another offset"),
        ({"forcing.plus4k.crm_nx": 8}, "no forcing key"),
        ({"coupled.days": 0.03}, "whole number of steps"),
        ({"host": "spcam3"}, "--initial control=FILE"),
        ({"reference.namelist": "crm_acel_factor = 2"}, "crm_acel_factor"),
        ({"coupled.namelist": "nelapse = 2"}, "coupled.namelist: nelapse"),
    ],
)
def test_bad_designs_are_refused_at_once(tmp_path, values, cause):
    with pytest.raises(Refusal, match=cause):
        initialise(tmp_path / "new", "smoke", values, {}, {})
    assert not list(tmp_path.iterdir())


def test_choices_may_be_typed_in_any_letter_case(tmp_path):
    typed = {"host": "Builtin", "configurations": ["RH", "Robust"], "training.space.optimizer": ["RAdam"]}
    initialise(tmp_path / "new", "smoke", typed | {"title": "My Title"}, {}, {})
    design = Experiment(tmp_path / "new").design
    assert (design.host, design.configurations, design.title) == ("builtin", ["rh", "robust"], "My Title")
    assert design.training_of("rh").space.optimizer == ("radam",)


def test_forcing_for_the_references_reaches_the_coupled_runs(tmp_path):
    initialise(tmp_path / "new", "smoke", {"reference.namelist": "sst_pattern = 'qobs', crm_nx = 8"}, {}, {})
    lines = coupled_lines(Experiment(tmp_path / "new").folders, "plus4k")
    assert "sst_pattern = 'qobs'" in lines and "aqua_uniform_sst_degc = 4" in lines and "crm_nx" not in lines


def test_set_keys_stay_under_their_own_comments_and_an_unused_table_does_no_harm(tmp_path):
    values = {
        "configurations": ["rh"],
        "data.test": [600, 601],
        "reference.ranks": 2,
        "custom.robust.training.epochs": 2,
    }
    initialise(tmp_path / "new", "paper", values, {}, {})
    text = (tmp_path / "new" / "experiment.toml").read_text()
    assert "test = [600, 601]\n" in text and "# February of year 0" in text
    comments = {table: text.split(f"[{table}]\n")[1].split("\n[")[0] for table in ("initial", "spin_up", "reference")}
    assert [part.count("\n#") + part.startswith("#") for part in comments.values()] == [1, 1, 1]
    assert "initial file" in comments["initial"] and tomllib.loads(comments["reference"])["ranks"] == 2
