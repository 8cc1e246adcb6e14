import shutil
from contextlib import nullcontext
from dataclasses import replace

import netCDF4
import numpy as np
import pytest

from case_scripts.cases.spin_up import SpinUp
from case_scripts.cases.starts import SHIPPED
from hybridcam.errors import Refusal
from nn_tools.history import HistoryFile
from nn_tools.regrid.saturation import saturation_humidity
from nn_tools.regrid.stratosphere import settle_stratosphere
from tests.case_scripts.support import hybridcam

CHEAP = "crm_nx=8, crm_accel_factor=3, crm_rad_columns=1\n"
SPIN_UP = SpinUp("plus4k", "8x16", 1, CHEAP, SHIPPED[4], 1, lambda case: nullcontext(lambda steps: None))


def state(path):
    """Humidity, and its share of saturation."""
    with HistoryFile(path, timed=False) as file:
        temperature, humidity, surface = (file.record(name, 0) for name in ("T", "Q", "PS"))
        return humidity, humidity / saturation_humidity(temperature, file.grid.pressure(surface))


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spin-up")
    SPIN_UP.make(folder / "out.nc", keep=True, settle=False)
    (folder / "out.nc").rename(folder / "first.nc")
    return folder


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"climate": "plus8k"}, "aqua_uniform_sst_degc 4.0, not 8.0"),
        ({"overrides": "crm_nx=8, crm_accel_factor=3"}, "crm_rad_columns 1, not None"),
        ({"initial": SHIPPED[0]}, "another initial state"),
        ({"initial": None}, "another initial state"),
    ],
)
def test_another_run_is_not_resumed(done, change, cause):
    with pytest.raises(Refusal, match=cause):
        replace(SPIN_UP, **change).make(done / "out.nc", keep=True, settle=False)


def test_the_same_run_is_resumed_however_it_is_spelt_and_a_users_file_stays(done, tmp_path):
    folder = shutil.copytree(done / "out.spin-up", tmp_path / "out.spin-up")
    (folder / "run" / "notes.txt").touch()
    words = ["--climate", "control", "--set", "aqua_uniform_sst_degC=4", "--grid", "8x16", "--days", 1]
    words += [f"--set={key.strip()}" for key in CHEAP.split(",")] + ["--initial", shutil.copy(SHIPPED[4], tmp_path)]
    assert "files of yours" in hybridcam("spin-up", *words, "--out", tmp_path / "out.nc")
    assert (folder / "CaseStatus").read_text().count("run started") == 1
    np.testing.assert_array_equal(state(tmp_path / "out.nc")[0], state(done / "first.nc")[0])


def test_a_settled_state_is_one_that_the_cloud_model_holds_and_starts_a_case(done, tmp_path, make_case):
    shutil.copytree(done / "out.spin-up", tmp_path / "out.spin-up")
    SPIN_UP.make(out := tmp_path / "out.nc", keep=False, settle=True)
    assert list(tmp_path.iterdir()) == [out]
    humidity, saturation = state(out)
    assert saturation[2:].max() < 1.01  # the cloud model does not reach the top two levels
    assert np.median(humidity[:5], axis=(1, 2)) == pytest.approx([humidity[5].mean()] * 5, rel=0.3)
    folder = make_case(tmp_path / "case", "--initial", out)
    with netCDF4.Dataset(out) as coarse, netCDF4.Dataset(folder / "inputs" / "initial.nc") as fine:
        assert fine["PS"].shape[-2:] == (16, 32)
        means = [np.average(file["PS"][0].mean(-1), weights=file["gw"][:]) for file in (coarse, fine)]
    assert means[0] == pytest.approx(means[1], rel=1e-6)


def test_settling_scales_the_water_above_45_hpa_within_saturation(tmp_path):
    with netCDF4.Dataset(path := shutil.copy(SHIPPED[0], tmp_path / "state.nc"), "a") as made:
        pattern = 3 * np.sin(np.radians(made["lat"][:]))[:, None] ** 2  # its global mean is 1
        made["T"][0, :6], made["Q"][0, :5], made["Q"][0, 5] = 220, 1e-6 * pattern, 2e-6
        made["T"][0, 4, -1] = 180
    settle_stratosphere(path)
    humidity, saturation = state(path)
    np.testing.assert_allclose(humidity[:4] / pattern, 2e-6, rtol=1e-3)
    np.testing.assert_allclose(saturation[4, -1], 1, atol=1e-3)
