"""A run in xarray."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from pytest import approx

import nn_tools
from hybridcam.errors import Refusal


@pytest.fixture
def case(tmp_path, write_history):
    def temperature(day, sigma, lat, lon):
        return 250 + 10 * (day > 31) + sigma + 3 * np.sin(np.radians(lat)) ** 2

    for edges in ([0, 31], [31, 59]):
        write_history(tmp_path / "run", edges, temperature)
    write_history(tmp_path / "run", np.arange(5) / 48, tape="h1", snapshots=True)
    return tmp_path


def test_january_is_january_and_means_are_weighted(case):
    data = nn_tools.open_run(case)
    monthly = data.groupby("time.month").mean()
    assert monthly.month.values.tolist() == [1, 2]
    assert monthly.NNTBSP.weighted(data.gw).mean(("lev", "lat", "lon")).values == approx([251.5, 261.5])
    overall = data.NNTBSP.weighted(data.gw * data.record_days).mean()
    assert overall.item() == approx(251.5 + 10 * 28 / 59)


def test_it_plots_and_is_saved_and_read_again(case):
    data = nn_tools.open_run(str(case))
    figure = Figure()
    (line,) = data.NNTBSP.isel(lev=-1, lat=0, lon=0).plot(ax=figure.add_subplot(211))
    data.NNTBSP.mean(("time", "lon")).plot(ax=figure.add_subplot(212))
    figure.savefig(case / "figure.png")
    assert np.diff(line.get_ydata()) == approx([10], abs=1e-4)
    data.to_netcdf(case / "saved.nc")
    xr.testing.assert_allclose(nn_tools.open_run([case / "saved.nc"]), data)


def test_any_selection_gives_what_the_files_hold(case):
    data = nn_tools.open_run(case)
    with xr.open_mfdataset(sorted(case.glob("run/*.h0.*")), data_vars="minimal") as files:
        for index in ({}, {"time": [1, 0, 1], "lat": [5, 2]}, {"time": 1, "lev": 3, "lon": slice(None, None, -3)}):
            np.testing.assert_array_equal(data.NNTBSP.isel(index), files.NNTBSP.isel(index))
        assert data.chunk(time=1).NNTBSP.max().compute() == files.NNTBSP.max().compute()


def test_another_tape_is_named_and_instants_keep_their_times(case):
    assert nn_tools.open_run(case, "h1").time.dt.minute.values.tolist() == [30, 0, 30, 0]
    with pytest.raises(Refusal, match="no history records on tape h2"):
        nn_tools.open_run(case, "h2")


def test_importing_the_package_loads_nothing():
    subprocess.run([sys.executable, "-c", "import sys, nn_tools; assert 'numpy' not in sys.modules"], check=True)
