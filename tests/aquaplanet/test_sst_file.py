import netCDF4
import numpy as np
import pytest
import xarray as xr

from aquaplanet.forcing import Sea
from aquaplanet.grid import Grid
from aquaplanet.plan import read_plan
from aquaplanet.settings import Settings
from hybridcam.errors import Refusal
from hybridcam.files import sha256
from tests.aquaplanet.test_program import HYBRID, first_file, history, make_case, run_here, write_network

GRID = Grid(8, 16)
MID_MONTH = [116, 215, 316, 416, 516, 616, 716, 816, 916, 1016, 1116, 1216]


def months(lat=GRID.latitudes, lon=GRID.longitudes):
    """Linear in latitude and in the distance from longitude 0, and 1 K warmer in each month."""
    values = np.arange(12)[:, None, None] + 0.1 * lat[:, None] + 0.05 * np.abs((lon + 180) % 360 - 180)
    fields = {"SST_cpl": (("time", "lat", "lon"), values, {"units": "deg_C"})}
    fields |= {"date": ("time", MID_MONTH), "datesec": ("time", [43200] * 12)}
    return xr.Dataset(fields, {"lat": lat, "lon": lon})


JANUARY = months().SST_cpl[0].values + 273.16


def sea(folder, data, **keys):
    data.to_netcdf(folder / "sst.nc")
    return Sea(GRID, Settings(bndtvs="sst.nc", **keys), folder)


def test_months_are_interpolated_around_the_year(tmp_path):
    seasons = sea(tmp_path, months(), perpetual_run=False, aqua_uniform_sst_degc=4)
    for day, above_january in {0: 5.5, 15.5: 0, 30.5: 0.5, 349.5: 11, 365 + 45.5: 1}.items():
        np.testing.assert_allclose(seasons.temperature(round(48 * day)), JANUARY + 4 + above_january, atol=1e-4)
    perpetual = sea(tmp_path, months())  # noon of 10 January, 6 of the 31 days back towards December
    np.testing.assert_allclose(perpetual.temperature(5000), JANUARY + 11 * 6 / 31, atol=1e-4)


@pytest.mark.parametrize(
    "data",
    [
        months().transpose("lon", "time", "lat"),
        months(np.arange(90.0, -91, -2), np.arange(-180.0, 181, 5)),
        months().isel(time=0),
        months().assign(SST_cpl=(months().SST_cpl + 273.15).assign_attrs(units="K")),
        months().drop_vars(["date", "datesec"]).assign_coords(time=np.arange(12)),
    ],
)
def test_other_layouts_give_the_same_sea(tmp_path, data):
    np.testing.assert_allclose(sea(tmp_path, data, perpetual_ymd=116).temperature(0), JANUARY, atol=1e-4)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (months().rename(SST_cpl="tos"), "it has no SST_cpl"),
        (months().isel(time=slice(3)), "not 3 times"),
        (months().roll(time=6), "January to December"),
        (months().assign(SST_cpl=months().SST_cpl.where(months().lon > 0)), "missing values"),
        (months().assign(SST_cpl=months().SST_cpl + 273.15), "check its units"),
        (months().sel(lat=slice(-40, 40)), "do not cover the globe"),
        (months().sel(lon=slice(0, 200)), "do not go around"),
    ],
)
def test_a_file_that_is_no_sea_surface_is_refused(tmp_path, data, cause):
    with pytest.raises(Refusal, match=rf"sst\.nc: .*{cause}"):
        sea(tmp_path, data)


def test_a_run_follows_the_file_records_it_and_restarts_exactly(tmp_path):
    write_network(tmp_path)
    months().to_netcdf(tmp_path / "sst.nc")
    keys = f"{HYBRID}, nelapse=4, bndtvs='../sst.nc', perpetual_run=F, start_ymd=116, start_tod=43200, fincl2(18)='TS'"
    straight, stopped = run_here(make_case(tmp_path / "a", keys)), run_here(make_case(tmp_path / "b", keys), until=2)
    np.testing.assert_allclose(first_file(straight)["TS"][3], JANUARY.ravel() + 4 / 48 / 30, atol=1e-4)
    with netCDF4.Dataset(min(straight.glob("*.h1.*.nc"))) as data:
        assert data.bndtvs == f"sha256:{sha256(tmp_path / 'sst.nc')[:16]}"
    assert history(run_here(stopped)) == history(straight)
    with pytest.raises(Refusal, match="bndtvs and sst_pattern"):
        read_plan(make_case(tmp_path / "c", f"{keys}, sst_pattern='flat'"))
    months().isel(time=0).to_netcdf(tmp_path / "sst.nc")
    with pytest.raises(Refusal, match="was made with bndtvs"):
        read_plan(stopped)
