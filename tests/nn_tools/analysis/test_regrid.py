import netCDF4
import numpy as np
import pytest
from pytest import approx

from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from nn_tools.regrid import file_grid, regrid_file
from nn_tools.regrid.remap import Remap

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
    source, target = spcam3_data / "initial/control_spun_up.nc", tmp_path / "moved.nc"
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
