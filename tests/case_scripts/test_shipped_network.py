"""The shipped network in the builtin host, and the definition of `robust` in experiments."""

import netCDF4
import numpy as np
import pytest
from click.testing import CliRunner

from cam_mods.bundle import read_layout
from cam_mods.layout import standard_layout
from case_scripts.case import Case
from case_scripts.cases import runner
from case_scripts.cases.creation import network_folder
from case_scripts.commands.cases import create_case
from case_scripts.experiment.creation import initialise
from case_scripts.experiment.design import read_design
from case_scripts.experiment.study import Experiment
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from nn_tools import open_run
from nn_tools.comparison import summarize_run
from nn_tools.coupled import score_run
from tests.case_scripts.support import hybridcam

FOUR_TIMES = {"co2vmr": 1420e-6}


@pytest.fixture
def run(make_case, tmp_path):
    def run(name, days, *options):
        case = Case.open(make_case(tmp_path / name, *options, steps=48 * days, network="robust"))
        assert runner.run(case).state == "completed"
        return case.folder

    return run


def test_the_shipped_network_is_of_the_shipped_configuration():
    assert read_layout(network_folder("robust")) == standard_layout("robust", CAM_LEVELS)


def test_a_warm_run_keeps_its_bounds_and_budgets_and_never_has_negative_rain(run):
    case = run("warm", 20, "--climate", "plus4k", "--set", "fincl2=PRECT:M", "--set", "nhtfrq=-24,-24")
    numbers = {key: number["value"] for key, number in summarize_run(case)["numbers"].items()}
    assert numbers["rain"] == pytest.approx(3.6, rel=0.08)  # mm/day in the reference
    assert 1.5 < numbers["water_stratosphere"] < 3  # mg/kg; 2.2 in the reference
    assert abs(numbers["water_residual"]) < 0.02 and abs(numbers["energy_residual"]) < 1
    assert not open_run(case)["NNBOUND"].any()
    with netCDF4.Dataset(*case.glob("run/*.h1.*.nc")) as least:
        assert least["PRECT"][:].min() == 0


def test_more_carbon_dioxide_cools_the_stratosphere_and_holds_back_the_longwave(run):
    usual, more = open_run(run("usual", 2)), open_run(run("more", 2, "--set", "co2vmr=1420e-6"))
    assert (more - usual)["NNTBSP"][-1, 0].mean() < -1
    assert -9 < (more - usual)["FLNT"][0].mean() < -3


def test_a_restart_keeps_the_deficit_and_changes_nothing(run, make_case, tmp_path):
    whole = open_run(run("whole", 1))
    case = Case.open(make_case(tmp_path / "halves", steps=48, network="robust"))
    runner.run(case, stop_after=24)
    runner.run(case)
    assert whole["NNQDEF"].any()
    for name in "NNQDEF", "PRECT", "NNTBSP", "FLNT":
        np.testing.assert_array_equal(open_run(case.folder)[name], whole[name])


def test_a_setting_that_a_bundle_would_not_honour_is_refused(tmp_path, calm_bundle):
    for network, setting, cause in (
        (calm_bundle, "fincl1=FLNT", "not give FLNT"),
        ("robust", "nn_ignore_gases=t", "feels"),
    ):
        words = [
            tmp_path / "case",
            "--climate=control",
            "--physics=nn",
            "--grid=16x32",
            "--network",
            network,
            "--set",
            setting,
        ]
        result = CliRunner().invoke(create_case, list(map(str, words)))
        assert cause in f"{result.output}{result.exception}"


def test_an_experiment_trains_robust_and_couples_it_under_other_gases(tmp_path):
    values = {"configurations": ["robust"], "climates": ["control", "co2"], "forcing.co2": FOUR_TIMES}
    with pytest.raises(Refusal, match="which rh cannot feel"):
        initialise(tmp_path / "both", "smoke", values | {"configurations": ["robust", "rh"]}, {}, {})
    initialise(tmp_path / "study", "smoke", values | {"custom.robust.training.epochs": 2, "spin_up.days": 0}, {}, {})
    hybridcam("experiment", "run", tmp_path / "study")
    assert not Experiment(tmp_path / "study").missing()
    assert read_layout(tmp_path / "study/networks/robust/trial-0000") == read_layout(network_folder("robust"))
    assert "FLNT" in open_run(tmp_path / "study/coupled/co2/robust-0000")


def test_a_stored_experiment_keeps_the_definition_that_it_ran_with(tmp_path):
    initialise(tmp_path / "study", "demo", {}, {}, {})
    file = tmp_path / "study" / "experiment.toml"
    assert "clear_sky" in read_design(file.parent).custom["robust"].parts
    file.write_text(file.read_text().replace("format = 3", "format = 2"))
    design = read_design(file.parent)
    old, training = design.custom["robust"], design.training_of("robust")
    assert (old.parts, old.warming, old.outputs, "RH:14-30" in old.inputs) == ("", (), "DT DQ", True)
    assert (training.input_noise, training.memory_noise, training.keep, training.epochs) == (0.25, 0, "best", 10)


def test_a_run_with_rain_but_no_monthly_mean_yet_is_scored_as_one_without_a_record(run, make_case, tmp_path):
    case = Case.open(make_case(tmp_path / "early", steps=48 * 60, network="robust"))
    runner.run(case, stop_after=12)
    score = score_run(case.folder, run("whole", 1))
    assert (score.temperature, score.windows) == (None, 0)
