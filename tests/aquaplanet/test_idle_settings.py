"""Settings that a network would take no notice of, and the perturbation that rounding would lose."""

import json

import netCDF4
import numpy as np
import pytest

from aquaplanet.plan import read_plan
from aquaplanet.ranks import Ranks, communicator
from aquaplanet.run import Run
from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import parse_layout
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from tests.aquaplanet.test_program import HYBRID, first_file, make_case, run_here, status, write_network


def plan(folder, keys, **options):
    return read_plan(make_case(folder / "run", f"{HYBRID}, {keys}"), **options)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("co2vmr=7.1e-4", "co2vmr=0.00071, but .*network learned 0.000355"),
        ("dtime=900", "1800 s"),
        ("crm_nx=32", "crm_nx"),
    ],
)
def test_a_new_run_refuses_what_one_that_has_begun_keeps(tmp_path, keys, cause):
    write_network(tmp_path)
    with pytest.raises(Refusal, match=cause):
        plan(tmp_path, keys)
    Run(plan(tmp_path, keys, replay=True), Ranks(communicator())).finish(1, lambda: False)
    assert status(run_here(tmp_path / "run", until=2))["steps_done"] == 2


def test_the_gases_are_those_that_the_network_learned_unless_ignored_on_purpose(tmp_path):
    write_network(tmp_path)
    learned = [{"co2vmr": 7.1e-4}, {"co2vmr": 5e-4, "aqua_uniform_sst_degc": 4}]
    (tmp_path / "network" / "provenance.json").write_text(json.dumps({"data": {"forcing": learned}}))
    assert plan(tmp_path, "co2vmr=5e-4").settings.co2vmr == 5e-4
    with pytest.raises(Refusal, match=r"co2vmr=0\.000355, but .* learned 0\.00071"):
        plan(tmp_path, "")
    run_here(plan(tmp_path, "nn_ignore_gases=T").folder, until=1)
    with netCDF4.Dataset(next(tmp_path.glob("run/*.h1.*.nc"))) as data:
        assert data.nn_ignore_gases == 1


@pytest.mark.parametrize(("sun", "felt"), [("SOLIN", 2), ("COSZRS", 1), ("PS", 0)])
def test_the_sun_may_change_only_as_far_as_a_network_sees_it(tmp_path, sun, felt):
    layers, layout = [Dense(np.zeros((31, 60)), np.zeros(60))], parse_layout(f"T {sun}", "DT DQ", CAM_LEVELS)
    write_bundle(tmp_path / "network", Bundle(layers, np.zeros(31), np.ones(31), np.ones(60), layout))
    changes = ["obliq=10", "scon=1.4e6"]
    for keys in changes[:felt]:
        assert plan(tmp_path, keys).resume_step is None
    for keys in changes[felt:]:
        with pytest.raises(Refusal, match="no input SOLIN"):
            plan(tmp_path, keys)


def test_spare_ranks_are_refused(tmp_path):
    write_network(tmp_path)
    with pytest.raises(Refusal, match="one rank, not 2"):
        plan(tmp_path, "", ranks=2)


def test_a_perturbation_below_single_precision_changes_the_last_bit_and_splits_runs(tmp_path):
    write_network(tmp_path)
    starts, ends = [], []
    for number, keys in enumerate(["", "pertlim=1e-14"]):
        run = Run(read_plan(make_case(tmp_path / str(number), f"{HYBRID}, {keys}")), Ranks(communicator()))
        starts.append(run.model.state["T"].copy())
        run.finish(4, lambda: False)
        ends.append(first_file(tmp_path / str(number))["U"][-1])
    last_bits = starts[1].view("i4") - starts[0].view("i4")
    assert set(np.unique(last_bits)) == {-1, 1}
    assert np.mean(ends[0] != ends[1]) > 0.9
