import numpy as np
import pytest
import xarray as xr

from aquaplanet.dynamics.state import STATE_NAMES
from aquaplanet.forcing import sea_surface_temperature
from aquaplanet.grid import Grid
from aquaplanet.storage.analytic_start import analytic_start
from aquaplanet.storage.initial import read_initial
from aquaplanet.thermodynamics import saturation_over_water, specific_humidity
from hybridcam.errors import Refusal

GRID = Grid(16, 32)


def start(offset=0):
    return analytic_start(GRID, sea_surface_temperature(GRID, "andkua", offset), seed=0)


def initial_dataset():
    fields = {name: getattr(start(), key)[None] for name, key in STATE_NAMES.items()}
    return xr.Dataset(
        {name: (("time", *("lev", "lat", "lon")[4 - values.ndim :]), values) for name, values in fields.items()}
        | {"hyai": ("ilev", GRID.hyai), "hybi": ("ilev", GRID.hybi)},
        {"lat": GRID.latitudes, "lon": GRID.longitudes},
    )


@pytest.mark.parametrize("offset", [-4, 0, 8])
def test_the_analytic_start_is_stable_unsaturated_and_dry_aloft(offset):
    air = start(offset)
    pressure = GRID.midpoint_pressure(air.surface_pressure)
    assert GRID.global_mean(air.surface_pressure) == pytest.approx(98480)
    assert (np.diff(air.temperature * pressure**-0.2857, axis=0) < 0).all()
    assert (air.humidity < specific_humidity(saturation_over_water(air.temperature)[0], pressure)).all()
    np.testing.assert_allclose(air.humidity[:9], 1.2e-6)
    assert 25 < air.u.max() < 70
    assert np.abs(air.u[-1]).max() < 1


@pytest.mark.parametrize("order", [("lev", "lat", "lon"), ("lat", "lev", "lon")])
def test_both_of_cams_dimension_orders(tmp_path, order):
    initial_dataset().transpose("time", *order, ...).to_netcdf(tmp_path / "i.nc")
    np.testing.assert_equal(vars(read_initial(tmp_path / "i.nc")), vars(start()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.drop_vars("Q"), "it has no Q"),
        (lambda data: data.assign(PS=data.PS / 100), "PS holds 984.8"),
        (lambda data: data.assign(Q=data.Q * 1000), "Q holds"),
        (lambda data: data.assign(T=data.T.where(data.lat > 0)), "T holds nan"),
        (lambda data: data.assign(PHIS=data.PS), "no mountains"),
        (lambda data: data.isel(lat=slice(None, None, -1)), "south to north"),
        (lambda data: data.assign_coords(lev=range(30)).isel(lev=slice(None, None, -1)), "from the top down"),
        (lambda data: data.assign(T=data["T"].astype("i2")), "T is packed"),
        (lambda data: data.isel(ilev=slice(27)), "30 levels"),
        (lambda data: data.isel(lev=slice(26)), "30 levels"),
        (lambda data: data.isel(time=[0, 0]), "one time"),
    ],
)
def test_unusable_files_are_refused(tmp_path, spoil, message):
    spoil(initial_dataset()).to_netcdf(tmp_path / "i.nc")
    with pytest.raises(Refusal, match=f"i.nc: .*{message}"):
        read_initial(tmp_path / "i.nc")


def test_files_that_are_missing_or_cut_short_are_refused(tmp_path):
    path = tmp_path / "i.nc"
    with pytest.raises(Refusal, match="No such file"):
        read_initial(path)
    initial_dataset()[["lat", "lon", "hyai", "hybi", "T", "PS", "U", "V", "Q"]].to_netcdf(path, format="NETCDF3_64BIT")
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(Refusal, match="cut short"):
        read_initial(path)


def test_spcam3s_own_initial_file(spcam3_data):
    path = spcam3_data / "initial/control_spun_up.nc"
    expected = xr.load_dataset(path, decode_times=False).T[0].transpose("lev", "lat", "lon")
    np.testing.assert_array_equal(read_initial(path).temperature, expected.astype(np.float32))
