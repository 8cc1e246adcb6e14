"""Runs are matched by the forcing that they record, and never by their names."""

import shutil

import pytest

from hybridcam.climates import CONTROL
from hybridcam.errors import Refusal
from nn_tools.coupled import score_run
from nn_tools.history import forcing_differences, run_forcing
from nn_tools.regrid import regrid_file
from nn_tools.samples import History
from tests.nn_tools.history_edits import host_tape


@pytest.fixture
def run(tmp_path):
    def write(name, means=True, records=slice(None), **attributes):
        (tmp_path / name).mkdir(exist_ok=True)
        host_tape(tmp_path / "scratch", means=means, **attributes).isel(time=records).to_netcdf(
            tmp_path / name / "a.nc"
        )
        return tmp_path / name

    return write


def test_another_forcing_is_refused_by_its_keys_unless_it_is_meant(run):
    control, other = run("control"), run("other", aqua_uniform_sst_degc=4.0, co2vmr=7.1e-4)
    assert run_forcing(control) == CONTROL
    with pytest.raises(Refusal, match=r"aqua_uniform_sst_degc is 4 against 0; co2vmr is 0\.00071 against 0\.000355"):
        score_run(other, control)
    assert "The forcings differ: aqua" in score_run(other, control, any_forcing=True).notes[0]
    assert score_run(run("same"), control).notes == []


def test_gases_that_had_no_effect_and_a_forcing_that_is_unknown_are_named(run, tmp_path):
    assert "had no effect" in score_run(run("deaf", nn_ignore_gases=1), run("control")).notes[0]
    host_tape(tmp_path / "scratch", means=True).drop_attrs(deep=False).to_netcdf(run("bare") / "a.nc")
    assert "run does not record its forcing" in score_run(tmp_path / "bare", tmp_path / "control").notes[0]


@pytest.mark.parametrize(
    ("first", "second", "keys"),
    [
        ({"co2vmr": 0.00035499999}, {}, []),  # single precision
        ({"perpetual_ymd": 110}, {}, []),
        ({"perpetual_ymd": 321}, {}, ["perpetual_ymd"]),
        ({"perpetual_run": False, "perpetual_ymd": 321}, {"perpetual_run": False}, []),
        ({"bndtvs": "ab12"}, {}, ["bndtvs"]),
        ({"f11vmr": 0.0}, {}, ["f11vmr"]),
    ],
)
def test_only_what_acts_is_a_difference(first, second, keys):
    assert [words.split()[0] for words in forcing_differences(CONTROL | first, CONTROL | second)] == keys


def test_one_case_name_with_two_forcings_is_two_runs(run):
    early, late = run("early", False, slice(4)), run("late", False, slice(4, None), aqua_uniform_sst_degc=4.0)
    history = History([late, early])
    cool, warm = (f"control (aqua_uniform_sst_degc={offset})" for offset in (0, 4))
    found = [(record.case, record.step) for record in history.select(["DT_PREV"])]
    assert found == [(cool, 2), (cool, 3), (cool, 4), (warm, 6), (warm, 7), (warm, 8)]
    assert history.forcings[warm]["aqua_uniform_sst_degc"] == 4


def test_spcam3s_forcing_is_in_its_sea_surface_and_its_namelist(spcam3_data, tmp_path):
    assert run_forcing(spcam3_data / "initial/plus4k_spun_up.nc")["aqua_uniform_sst_degc"] == 4
    regrid_file(spcam3_data / "initial/plus4k_spun_up.nc", tmp_path / "coarse.nc", 4, 8)
    assert run_forcing(tmp_path / "coarse.nc") == {"aqua_uniform_sst_degc": 4, "sst_pattern": "andkua", "bndtvs": ""}
    for name in ("control", "plus4k"):
        (tmp_path / name).mkdir()
        file = f"{name}.cam2.h1.0000-01-17-00000.nc"
        (tmp_path / name / file).symlink_to(spcam3_data / "history" / file)
        shutil.copyfile(spcam3_data / "spcam3_inputs/atm_in", tmp_path / name / "atm_in")
    assert run_forcing(tmp_path / "control") == CONTROL
    assert run_forcing(tmp_path / "plus4k") == {}  # that namelist is another case's
