"""Reading history as it really comes."""

import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridcam.errors import Refusal
from nn_tools.history import HistoryFile
from nn_tools.samples import History, Window
from tools.made_up_history import truth, write_history

NOW = ("T", "Q", "V", "O3VMR", "PS", "SOLIN", "COSZRS", "SHFLX", "LHFLX", "DT", "DQ")
WITH_MEMORY = (*NOW, "DT_PREV", "DQ_PREV")


def steps_read(paths, variables):
    """The steps that the files give, once every value has been compared with the truth."""
    history = History(paths)
    records = history.select(variables)
    for record, columns in zip(records, history.read(records, variables), strict=True):
        expected = truth(record.step) | {f"{k}_PREV": truth(record.step - 1)[k] for k in ("DT", "DQ")}
        for name in variables:
            tolerance = 2e-3 * np.abs(expected[name]).max() if name.startswith("D") else 0
            np.testing.assert_allclose(columns[name].ravel(), expected[name].ravel(), rtol=0, atol=tolerance)
    return [record.step for record in records]


@pytest.mark.parametrize("paper_names", [False, True])
@pytest.mark.parametrize("order", [("time", "lev", "lat", "lon"), ("time", "lat", "lev", "lon")])
@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_every_form_gives_the_same_samples_and_never_step_0(tmp_path, paper_names, order, file_format):
    options = {"paper_names": paper_names, "order": order, "file_format": file_format}
    paths = [
        write_history(tmp_path / "b.nc", [3, 4], **options),
        write_history(tmp_path / "a.nc", [0, 1, 2], **options),
    ]
    assert steps_read(paths, NOW) == [1, 2, 3, 4]
    assert steps_read(paths, WITH_MEMORY) == [2, 3, 4]


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=5, unique=True), max_size=3), st.booleans())
def test_overlaps_count_once_and_nothing_pairs_across_a_gap(tmp_path_factory, files, paper_names):
    folder, files = tmp_path_factory.mktemp("history"), [*files, [20, 21]]
    paths = [write_history(folder / f"{i}.nc", steps, paper_names=paper_names) for i, steps in enumerate(files)]
    held = {step for steps in files for step in steps}
    assert steps_read(paths, WITH_MEMORY) == sorted(step for step in held if step > 1 and step - 1 in held)
    assert steps_read(paths, NOW) == sorted(step for step in held if step and (step - 1 in held or not paper_names))


def test_cases_are_never_paired_with_each_other(tmp_path):
    paths = [write_history(tmp_path / "a.nc", [1, 2]), write_history(tmp_path / "b.nc", [3, 4], case="warm")]
    assert steps_read(paths, WITH_MEMORY) == [2, 4]


def test_a_restart_that_differs_replaces_the_abandoned_records(tmp_path):
    first = write_history(tmp_path / "a.nc", [1, 2, 3, 4, 5])
    again = write_history(tmp_path / "b.nc", [3, 4], warming=0.1)
    history = History([again, first])
    assert [(r.step, r.path) for r in history.select(NOW)] == [(1, first), (2, first), (3, again), (4, again)]
    assert "b.nc replaces" in history.notes[0]


@pytest.mark.parametrize(("name", "steps"), [("b.nc", [1, 2, 3]), ("elsewhere/a.nc", [2, 3])])
def test_two_runs_with_one_case_name_are_refused(tmp_path, name, steps):
    paths = [write_history(tmp_path / "a.nc", [1, 2, 3]), write_history(tmp_path / name, steps, warming=4)]
    with pytest.raises(Refusal, match="different states"):
        History(paths)


def test_a_window_may_take_its_first_memory_from_before_it(tmp_path):
    history = History([write_history(tmp_path / "a.nc", range(46, 52))], longitudes=3)
    records = history.select(WITH_MEMORY, Window(1, 1 + 2 / 48))
    assert [record.step for record in records] == [48, 49]
    first = next(history.read(records, WITH_MEMORY))
    np.testing.assert_allclose(first["DT_PREV"], truth(47)["DT"][..., [0, 2, 5]].reshape(30, -1), atol=1e-7)
    with pytest.raises(Refusal, match="no records from day 5 to 6"):
        history.select(NOW, Window(5, 6))


def test_a_file_saved_again_by_xarray_reads_the_same(tmp_path):
    with xarray.open_dataset(write_history(tmp_path / "a.nc", [1, 2, 3])) as data:
        changed = data.isel(lat=slice(None, None, -1)).transpose("lon", "lat", "lev", "ilev", "time").drop_vars("gw")
        changed.to_netcdf(tmp_path / "b.nc", encoding={"time": {"units": "hours since 0000-01-02", "dtype": "f8"}})
    assert steps_read([tmp_path / "b.nc"], WITH_MEMORY) == [2, 3]


def test_a_case_folder_stands_for_its_training_tape(tmp_path):
    write_history(tmp_path / "run" / "c.cam2.h1.0000-01-01-01800.nc", [1, 2])
    write_history(tmp_path / "run" / "c.cam2.h0.0000-01.nc", [7])
    assert steps_read([tmp_path], NOW) == [1, 2]


def scale(name, factor):
    def change(file):
        file[name][...] = file[name][...] * factor

    return change


def poke(name, value, **attributes):
    def change(file):
        file[name][1, 2, 3] = value
        file[name].setncatts(attributes)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.renameVariable("NNQASP", "other"), "no variable NNQASP"),
        (lambda file: file["SOLIN"].setncattr("cell_method", "time: mean"), "SOLIN is averaged"),
        (lambda file: file["NNTBSP"].setncattr("cell_methods", "time: maximum"), "NNTBSP is averaged"),
        (lambda file: file["NNQBSP"].setncattr("units", "g/kg"), "NNQBSP has units of 'g/kg'"),
        (lambda file: file["time"].setncattr("calendar", "gregorian"), "gregorian calendar"),
        (lambda file: file["time"].setncattr("units", "steps"), "time has units"),
        (scale("NNQBSP", 1000), "NNQBSP .* check its units"),
        (scale("NNPSBSP", 0.01), "NNPSBSP .* check its units"),
        (scale("mdt", 2), "time step of 3600 s"),
        (scale("time", 2), "time and nsteph"),
        (scale("time", 2 / 3), "not whole time steps"),
        (scale("time", 0), "same time twice"),
        (poke("NNTASP", 1e36), "NNTASP at day 0.0417 holds a fill value"),
        (poke("SOLIN", np.nan), "SOLIN .* NaN"),
        (poke("NNLHFBSP", -999, missing_value=np.float32(-999)), "NNLHFBSP .* fill value"),
    ],
)
def test_faults_are_named_with_their_file(tmp_path, change, message):
    path = write_history(tmp_path / "faulty.nc", [1, 2, 3])
    with netCDF4.Dataset(path, "a") as file:
        change(file)
    with pytest.raises(Refusal, match=f"faulty.nc.*{message}"):
        steps_read([path], NOW)


@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4"])
@pytest.mark.parametrize("kept", [0, 100, 50000, -8])
def test_a_truncated_file_is_refused(tmp_path, file_format, kept):
    path = write_history(tmp_path / "cut.nc", [1, 2, 3], file_format=file_format)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(Refusal, match=r"cut\.nc.*truncated"):
        HistoryFile(path)


def test_snapshots_give_no_memory(tmp_path):
    path = write_history(tmp_path / "a.nc", [48, 96])
    assert steps_read([path], NOW) == [48, 96]
    with pytest.raises(Refusal, match="no two records are one time step apart"):
        steps_read([path], WITH_MEMORY)


@pytest.mark.parametrize(
    ("options", "message"), [({"shape": (6, 8)}, "latitudes"), ({"paper_names": True}, "generations")]
)
def test_unlike_files_are_not_mixed(tmp_path, options, message):
    with pytest.raises(Refusal, match=message):
        History([write_history(tmp_path / "a.nc", [1]), write_history(tmp_path / "b.nc", [2], **options)])


def test_spcam3_first_steps(spcam3_data):
    (path,) = (spcam3_data / "first_steps").glob("*.nc")
    history = History([path])
    assert [record.step for record in history.select(NOW)] == [1, 2]
    assert [record.step for record in history.select(WITH_MEMORY)] == [2]
    with HistoryFile(path) as file:  # the offset that the paper's names need
        np.testing.assert_array_equal(file.read("NNLHFBSP")[1:], file.read("LHFLX")[:-1])
