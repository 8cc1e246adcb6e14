import shutil

import netCDF4
import numpy as np
import pytest
import xarray as xr
from pytest import approx

from aquaplanet.cloud_model.microphysics import liquid_share
from aquaplanet.cloud_model.settings import CloudModelSettings
from aquaplanet.grid import Grid
from aquaplanet.physics.superparameterization import Superparameterization
from aquaplanet.storage.initial import read_initial
from aquaplanet.thermodynamics import saturation_over_ice, saturation_over_water, specific_humidity
from cam_mods.radiation.gases import Gases
from case_scripts.cases.starts import SHIPPED
from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from nn_tools.regrid import cap_supersaturation, file_grid, regrid_file
from nn_tools.regrid.remap import Remap
from nn_tools.regrid.saturation import saturation_humidity

COARSE, FINE = GaussianGrid(16, 32), GaussianGrid(64, 128)


def global_mean(values):
    return values.mean(axis=-1) @ np.polynomial.legendre.leggauss(values.shape[-2])[1] / 2


def angles(grid):
    return np.meshgrid(np.radians(grid.latitudes), np.radians(grid.longitudes), indexing="ij")


def read(path, name):
    """The first record, with lat and lon last."""
    with netCDF4.Dataset(path) as file:
        values = np.asarray(file[name][0], float)
        return np.moveaxis(values, file[name].dimensions.index("lat") - 1, -2)


def relative_humidity(path):
    """Over water (Bolton 1980), below 200 hPa."""
    with netCDF4.Dataset(path) as file:
        pressure = file["hyam"][:][:, None, None] * 1e5 + file["hybm"][:][:, None, None] * read(path, "PS")
    celsius = read(path, "T") - 273.15
    return (read(path, "Q") * pressure / (0.622 * 611.2 * np.exp(17.67 * celsius / (celsius + 243.5))))[12:]


def integral(path, name, pressure="PS"):
    with netCDF4.Dataset(path) as file:
        thickness = np.diff(file["hyai"][:])[:, None, None] * 1e5
        thickness = thickness + np.diff(file["hybi"][:])[:, None, None] * read(path, pressure)
    return np.asarray(global_mean(thickness * read(path, name)))


@pytest.mark.parametrize(
    "shapes", [((16, 32), (24, 48)), ((24, 48), (16, 32)), ((9, 50), (20, 7)), ((64, 128), (4, 4))]
)
def test_averaging_keeps_the_global_mean_and_makes_no_extremes(shapes):
    values = np.random.default_rng(0).random((3, *shapes[0]))
    moved = Remap(*(GaussianGrid(*shape) for shape in shapes)).average(values)
    assert global_mean(moved) == approx(global_mean(values), rel=1e-12)
    assert values.min() - 1e-12 <= moved.min() and moved.max() <= values.max() + 1e-12


@pytest.mark.parametrize(
    ("field", "wind"),
    [
        (lambda lat, lon: np.sin(lat) + np.cos(lat) * np.cos(lon - 1), False),
        (lambda lat, lon: np.sin(lat) * np.cos(lon), True),  # solid-body rotation across the poles
        (lambda lat, lon: np.sin(lon), True),
    ],
)
def test_refining_recovers_a_smooth_field_from_its_cell_means(field, wind):
    exact = field(*angles(FINE))
    coarse = Remap(FINE, COARSE).average(exact)
    fine = Remap(COARSE, FINE).smooth(coarse, wind=wind)
    assert np.abs(fine - exact).max() < 1e-3
    assert np.abs(Remap(COARSE, FINE).average(coarse) - exact).max() > 0.04  # the steps that averaging leaves


def test_one_wet_cell_refines_to_valid_water():
    water = np.zeros((2, 16, 32))
    water[0, 8, 0] = 1
    fine = Remap(COARSE, FINE).smooth_positive(water)
    assert fine.min() == 0
    assert global_mean(fine) == approx(global_mean(water), rel=1e-12)


@pytest.mark.parametrize("shape", [(64, 128), (24, 48), (8, 16), (16, 32)])
def test_a_real_initial_state_keeps_mass_water_and_heat(spcam3_data, tmp_path, shape):
    source, target = tmp_path / "source.nc", tmp_path / "moved.nc"
    shutil.copyfile(spcam3_data / "initial/control_spun_up.nc", source)
    cap_supersaturation(source)
    regrid_file(source, target, *shape)
    assert file_grid(target) == shape
    assert global_mean(read(target, "PS")) == approx(global_mean(read(source, "PS")), rel=1e-12)
    for name in ("T", "Q", "CLDLIQ", "CLDICE", "U"):
        assert integral(target, name) == approx(integral(source, name), rel=1e-9, abs=1e-12)
    assert read(target, "Q").min() > 0 and read(target, "CLDLIQ").min() >= 0
    assert relative_humidity(target).max() < 1.02 * relative_humidity(source).max()
    assert read(target, "CLOUD").max() < 1.01
    with netCDF4.Dataset(source) as old, netCDF4.Dataset(target) as new:
        assert {name: v.dimensions for name, v in new.variables.items()} == {
            name: v.dimensions for name, v in old.variables.items()
        }
        assert (new["date"][0], new["ntrm"][...], new["gw"][:].sum()) == approx((old["date"][0], shape[0] - 1, 2))
    if shape == (64, 128):  # next to nothing at the scales that the coarse grid did not have
        for name in ("T", "U", "V"):
            power = np.abs(np.fft.rfft(read(target, name))) ** 2
            assert power[..., 20:].sum() < 1e-6 * power[..., 1:].sum()


def test_an_initial_file_without_times_or_weights(spcam3_data, tmp_path):
    regrid_file(spcam3_data / "initial/control_start.nc", tmp_path / "fine.nc", 64, 128)
    difference = read(tmp_path / "fine.nc", "T") - read(spcam3_data / "initial/control_start_64x128.nc", "T")
    assert global_mean(difference**2).mean() ** 0.5 < 0.5


def test_history_keeps_its_records_and_missing_values(write_history, tmp_path):
    source = write_history(
        tmp_path,
        range(4),
        humidity=lambda day, sigma, lat, lon: 1e-3 * (1 + day) * (lat > 20),
        pressure=lambda day, lat, lon: 1e5 + 3e3 * np.sin(np.radians(lat)),
    )
    with netCDF4.Dataset(source, "a") as file:
        file.createVariable("CLDTOP", "f4", ("time", "lat", "lon"), fill_value=1e36)[:, 4:] = 5
    regrid_file(source, target := tmp_path / "moved.nc", 4, 8)
    assert integral(target, "NNQBSP", "NNPSBSP") == approx(integral(source, "NNQBSP", "NNPSBSP"), rel=1e-6)
    with netCDF4.Dataset(target) as file:
        assert file["time_bnds"][:].tolist() == [[0, 1], [1, 2], [2, 3]]
        assert file["NNQBSP"][:, 0, -1, 0].tolist() == approx([1.5e-3, 2.5e-3, 3.5e-3])
        assert file["CLDTOP"][0, [0, -1], 0].tolist() == [None, 5]


def test_refusals_leave_nothing_behind(write_history, tmp_path):
    source = write_history(tmp_path, range(2))
    with pytest.raises(Refusal, match="already exists"):
        regrid_file(source, source, 4, 8)
    with pytest.raises(Refusal, match="9000x9000"):
        regrid_file(source, tmp_path / "moved.nc", 9000, 9000)
    with netCDF4.Dataset(source, "a") as file:
        file["NNPSBSP"][0, 0, 0] = np.nan
    with pytest.raises(Refusal, match="NNPSBSP holds"):
        regrid_file(source, tmp_path / "moved.nc", 4, 8)
    with netCDF4.Dataset(source, "a") as file:
        file["lon"][:] = file["lon"][:] / 2
    with pytest.raises(Refusal, match="longitudes"):
        regrid_file(source, tmp_path / "moved.nc", 4, 8)
    assert list(tmp_path.iterdir()) == [source]


def test_the_weights_are_the_overlaps_of_rectangles():
    values = np.zeros((4, 4))
    values[0, 0] = 1  # from 45 W to 45 E, and from the pole to where the sine has risen by the first weight
    moved = Remap(GaussianGrid(4, 4), GaussianGrid(2, 8)).average(values)
    assert moved == approx(np.outer([GaussianGrid(4, 4).weights[0], 0], [1, 0.5, 0, 0, 0, 0, 0, 0.5]))


def test_saturation_is_the_cloud_models():
    temperature, pressure = np.meshgrid(np.linspace(150, 320, 341), np.geomspace(300, 1e5, 20))
    water, ice = (
        specific_humidity(it(temperature)[0], pressure) for it in (saturation_over_water, saturation_over_ice)
    )
    expected = ice * (water / ice) ** liquid_share(temperature)
    np.testing.assert_allclose(saturation_humidity(temperature, pressure), expected, rtol=1e-6)


@pytest.fixture
def wet_start(tmp_path):
    """A shipped state with three times its water, in single precision and an unusual order."""
    state = xr.load_dataset(SHIPPED[0], decode_times=False).drop_encoding()
    state["Q"] = (3 * state.Q).assign_attrs(units="kg/kg")
    state.isel(lev=slice(None, None, -1)).transpose("time", "lat", "lev", ...).to_netcdf(tmp_path / "wet.nc")
    return tmp_path / "wet.nc"


def humidity_over_saturation(path):
    air = read_initial(path)
    pressure = Grid(*air.surface_pressure.shape).midpoint_pressure(air.surface_pressure)
    return air.humidity / saturation_humidity(air.temperature.astype(float), pressure)


@pytest.mark.parametrize("shape", [(8, 16), (24, 48), (32, 64)])
def test_no_start_is_supersaturated_on_any_grid(wet_start, tmp_path, shape):
    regrid_file(wet_start, tmp_path / "start.nc", *shape)
    assert 0.999 < humidity_over_saturation(tmp_path / "start.nc").max() < 1
    cap_supersaturation(wet_start)
    regrid_file(wet_start, tmp_path / "again.nc", *shape)
    np.testing.assert_allclose(read(tmp_path / "again.nc", "Q"), read(tmp_path / "start.nc", "Q"), rtol=1e-3)
    capped = wet_start.read_bytes()
    cap_supersaturation(wet_start)
    assert wet_start.read_bytes() == capped


def test_a_reference_step_leaves_the_water_of_a_regridded_start(wet_start, tmp_path):
    regrid_file(wet_start, tmp_path / "start.nc", 8, 16)
    air, grid = read_initial(tmp_path / "start.nc"), Grid(8, 16)
    pressure, ones = air.surface_pressure.ravel(), np.ones((30, 128), np.float32)

    def share_lost(humidity):
        columns = {"T": air.temperature.reshape(30, 128), "Q": humidity, "U": 0 * ones, "V": 0 * ones}
        columns |= {"PMID": grid.midpoint_pressure(pressure), "PINT": grid.interface_pressure(pressure)}
        columns |= {"O3VMR": 1e-7 * ones, "TS": columns["T"][-1], "SHFLX": 0 * ones[0], "LHFLX": 0 * ones[0]}
        columns |= {"SOLIN": 0 * ones[:2], "COSZRS": 0 * ones[:2]}
        physics = Superparameterization(CloudModelSettings(crm_nx=8), Gases(), np.arange(128), 1800)
        return np.max(-1800 * physics.step(columns)["DQ"] / humidity)

    assert share_lost(air.humidity.reshape(30, 128)) < 0.03  # what half an hour's cooling condenses
    assert share_lost(1.5 * air.humidity.reshape(30, 128)) > 0.25


def test_what_cannot_fit_is_refused_before_any_work(write_history, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(0, 0, 10**9))
    source = write_history(tmp_path, range(101))
    with pytest.raises(Refusal, match=r"35\.2 GB on 2048x2048, but 1\.0 GB are free"):
        regrid_file(source, tmp_path / "moved.nc", 2048, 2048)
    assert list(tmp_path.iterdir()) == [source]
