"""Tapes on their own, fed with fields whose value tells the step, level and column."""

import shutil

import netCDF4
import numpy as np
import pytest
import xarray as xr

from aquaplanet.grid import Grid
from aquaplanet.physics.cloud_models import CloudModelRegion
from aquaplanet.settings import Settings
from aquaplanet.storage.cam_file import run_attributes
from aquaplanet.storage.history import Tape
from aquaplanet.storage.tapes import tapes_of
from hybridcam.errors import Refusal

GRID = Grid(8, 16)
PATTERN = np.arange(30 * GRID.ncol, dtype=np.float32).reshape(30, -1)


def make_tape(folder, **keys):
    settings = Settings(caseid="c", empty_htapes=True, **keys)
    return Tape(
        folder, settings, tapes_of(settings)[0], GRID, run_attributes(settings, CloudModelRegion(settings, folder))
    )


def feed(tape, first, last):
    for step in range(first, last + 1):
        tape.sample(step, {name: (PATTERN if name in "TQUV" else PATTERN[0]) + step for name in tape.wanted(step)})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.nc")}


def test_statistics_times_and_longitudes(tmp_path):
    keys = {"nhtfrq": -2, "mfilt": 2, "hist_lon_stride": 4, "aqua_uniform_sst_degc": 4.0}
    feed(make_tape(tmp_path, fincl1=["T", "Q:I", "U:X", "V:M", "PS"], **keys), 1, 14)
    assert sorted(contents(tmp_path)) == ["c.cam2.h0.0000-01-01-07200.nc", "c.cam2.h0.0000-01-01-21600.nc"]
    data = xr.load_dataset(tmp_path / "c.cam2.h0.0000-01-01-07200.nc")
    pattern = PATTERN.reshape(GRID.shape)[..., ::4]
    for name, steps in {"T": 6.5, "Q": 8, "U": 8, "V": 5}.items():
        np.testing.assert_array_equal(data[name][1], pattern + steps)
    assert data.T.dims == ("time", "lev", "lat", "lon")
    assert (data.T.cell_methods, data.Q.cell_methods) == ("time: mean", "time: point")
    assert [[time.hour for time in bounds] for bounds in data.time_bnds.values] == [[0, 2], [2, 4]]
    assert (data.nsteph.values.tolist(), data.datesec.values.tolist()) == ([4, 8], [7200, 14400])
    np.testing.assert_array_equal(data.lon, GRID.longitudes[::4])
    assert data.time_bnds.dims == ("time", "nbnd")
    assert all(term in data for term in data.lev.formula_terms.split()[1::2])
    assert (data.aqua_uniform_sst_degC, data.co2vmr, data.perpetual_ymd) == (4, 355e-6, 1980110)


def test_monthly_means_follow_the_calendar(tmp_path):
    feed(make_tape(tmp_path, fincl1="PS", start_ymd=1231, ndens=1), 1, 48 * 61)
    files = sorted(tmp_path.glob("*.nc"))
    assert [path.name for path in files] == [f"c.cam2.h0.{month}.nc" for month in ("0000-12", "0001-01", "0001-02")]
    february = xr.load_dataset(files[-1], decode_times=False)
    assert february.time_bnds.values.tolist() == [[32, 60]]
    assert (february.date.item(), february.PS.dtype) == (10301, np.float64)
    assert february.PS[0, 0, 0] == np.mean(np.arange(48 * 32, 48 * 60) + 1)


def test_a_tape_can_be_limited_to_a_period(tmp_path):
    feed(make_tape(tmp_path, fincl1="PS", nhtfrq=1, mfilt=99, hist_first_step=3, hist_last_step=5), 1, 8)
    (path,) = tmp_path.glob("*.nc")
    assert xr.load_dataset(path).nsteph.values.tolist() == [3, 4, 5]


@pytest.mark.parametrize("saved_at", range(8))
def test_restoring_takes_back_later_records(tmp_path, saved_at):
    keys = {"fincl1": ["T", "PS:I"], "nhtfrq": 2, "mfilt": 2}
    feed(make_tape(tmp_path / "straight", **keys), 1, 13)
    first = make_tape(tmp_path, **keys)
    feed(first, 1, saved_at)
    memory, on_disk = {name: values.copy() for name, values in first.memory().items()}, contents(tmp_path)
    feed(first, saved_at + 1, 11)

    second = make_tape(tmp_path, **keys)
    second.restore(memory)
    assert contents(tmp_path) == on_disk
    feed(second, saved_at + 1, 13)
    assert contents(tmp_path) == contents(tmp_path / "straight")


def test_an_open_file_may_be_archived_but_not_shortened(tmp_path):
    tape = make_tape(tmp_path, fincl1="PS", nhtfrq=1, mfilt=9)
    feed(tape, 1, 2)
    (path,) = tmp_path.glob("*.nc")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(Refusal, match="cut short"):
        tape.restore(tape.memory())
    path.unlink()
    tape.restore(tape.memory())
    feed(tape, 3, 3)
    assert list(contents(tmp_path)) == ["c.cam2.h0.0000-01-01-05400.nc"]


def add_attribute(path):
    with netCDF4.Dataset(path, "a") as data:
        data.note = "checked"


def reverse_latitudes(path):
    with netCDF4.Dataset(path, "a") as data:
        data["lat"][:], data["PS"][:] = data["lat"][::-1], data["PS"][:, ::-1]


def make_netcdf4(path):
    xr.load_dataset(path, decode_times=False).to_netcdf(path, format="NETCDF4")


def change_a_value(path):
    with netCDF4.Dataset(path, "a") as data:
        data["PS"][0, 0, 0] = 7


EDITS = [add_attribute, reverse_latitudes, make_netcdf4]
EVERY_STEP = {"fincl1": "PS", "nhtfrq": 1, "mfilt": 9}


@pytest.mark.parametrize(
    ("edit", "moment"),
    [*((edit, moment) for edit in EDITS for moment in ("stopped", "format 1", "running")), (change_a_value, "stopped")],
)
def test_a_file_that_was_changed_is_left_alone_and_no_record_is_lost(tmp_path, edit, moment):
    tape = make_tape(tmp_path, **EVERY_STEP)
    feed(tape, 1, 2)
    (path,) = tmp_path.glob("*.nc")
    edit(path)
    edited = path.read_bytes()
    if moment != "running":
        memory = {key: value for key, value in tape.memory().items() if (key, moment) != ("checksum", "format 1")}
        (tape := make_tape(tmp_path, **EVERY_STEP)).restore(memory)
    feed(tape, 3, 4)
    assert path.read_bytes() == edited
    assert [xr.load_dataset(file).nsteph.values.tolist() for file in sorted(tmp_path.glob("*.nc"))] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("last", [4, 11])
def test_changed_records_from_after_the_checkpoint_are_never_taken_back(tmp_path, edit, last):
    tape = make_tape(tmp_path, **EVERY_STEP)
    feed(tape, 1, 2)
    memory = tape.memory()
    feed(tape, 3, last)
    edit(newest := max(tmp_path.glob("*.nc")))
    before = contents(tmp_path)
    with pytest.raises(Refusal, match=f"{newest.name}.*move it away"):
        make_tape(tmp_path, **EVERY_STEP).restore(memory)
    assert contents(tmp_path) == before


def test_a_file_of_the_users_is_never_replaced(tmp_path):
    mine = shutil.copy(__file__, tmp_path / "c.cam2.h0.0000-01-01-01800.nc")
    with pytest.raises(Refusal, match="in the way"):
        feed(make_tape(tmp_path, **EVERY_STEP), 1, 1)
    assert mine.read_text().startswith('"""Tapes')
