import netCDF4
import numpy as np
import pytest

from aquaplanet.forcing import Sun, ozone_profile, sea_surface_temperature
from aquaplanet.grid import Grid
from aquaplanet.settings import Settings

FINE = Grid(128, 256)


@pytest.mark.parametrize(
    ("pattern", "warmest", "at_latitude", "coldest", "at_30_south"),
    [
        ("andkua", 29, 5, 2, 17.18),
        ("control", 27, 0, 0, 13.5),
        ("peaked", 27, 0, 0, 13.5),
        ("flat", 27, 0, 0, 20.25),
        ("qobs", 27, 0, 0, 16.875),
        ("control5n", 27, 5, 0, 11.87),
        ("1keq", 28, 0, 0, 13.5),
        ("3keq", 30, 0, 0, 13.5),
        ("3kw1", 30, 0, 0, 13.5),
    ],
)
def test_sst_patterns(pattern, warmest, at_latitude, coldest, at_30_south):
    celsius = sea_surface_temperature(FINE, pattern, 4)[:, 0] - 273.16 - 4
    assert celsius.max() == pytest.approx(warmest, abs=0.35)
    assert FINE.latitudes[celsius > celsius.max() - 0.01].mean() == pytest.approx(at_latitude, abs=1)
    assert celsius.min() == pytest.approx(coldest, abs=1e-4)
    assert np.interp(-30, FINE.latitudes, celsius) == pytest.approx(at_30_south, abs=0.02)


def test_the_planet_intercepts_a_disc_of_sunlight():
    insolation, _ = Sun(FINE, Settings(eccen=0.0, scon=1.4e6)).light(5000)
    assert FINE.global_mean(insolation.reshape(128, 256)) == pytest.approx(350, rel=1e-4)


def test_the_orbit_has_its_equinox_solstice_and_perihelion():
    sun = Sun(FINE, Settings())
    assert np.degrees(sun.position(80.5)[0]) == pytest.approx(0, abs=1e-3)
    assert np.degrees(sun.position(173.2)[0]) == pytest.approx(23.446, abs=1e-3)
    assert sun.position(3.5)[1] == pytest.approx(1 / (1 - 0.01672393) ** 2, rel=1e-5)


def test_the_season_advances_only_when_it_is_not_perpetual():
    half_year = 182 * 86400
    perpetual, seasonal = (Sun(FINE, Settings(perpetual_run=flag)) for flag in (True, False))
    np.testing.assert_array_equal(perpetual.light(half_year), perpetual.light(0))
    assert seasonal.light(0)[0][-1] == 0
    assert seasonal.light(half_year)[0][-1] > 480


def test_ozone_amounts_to_a_realistic_column():
    surface = np.full(FINE.nlat, 1e5)
    ozone = ozone_profile(FINE.latitudes, FINE.midpoint_pressure(surface))
    dobson = (ozone * FINE.layer_thickness(surface)).sum(0) / 9.81 / 0.02896 * 6.022e23 / 2.687e20
    assert 235 < dobson[64] < 275
    assert 290 < dobson[106] < 360


@pytest.mark.parametrize(("climate", "offset"), [("control", 0), ("plus4k", 4)])
def test_sunlight_and_ozone_are_spcam3s(spcam3_data, climate, offset):
    grid = Grid(16, 32)
    sun = Sun(grid, Settings())
    with netCDF4.Dataset(spcam3_data / f"history/{climate}.cam2.h1.0000-01-17-00000.nc") as data:
        data.set_auto_mask(False)
        for record in (0, 13, 47):
            seconds = 1800 * int(data["nsteph"][record])
            insolation, cos_zenith = sun.light(seconds)
            np.testing.assert_allclose(cos_zenith, data["COSZRS"][record].ravel(), atol=2e-6)
            lagged = (insolation + sun.light(seconds - 1800)[0]) / 2
            np.testing.assert_allclose(lagged, data["SOLIN"][record].ravel(), atol=0.01)
            ozone = ozone_profile(grid.latitudes, grid.midpoint_pressure(data["NNPSBSP"][record]))
            np.testing.assert_allclose(ozone, data["O3VMR"][record], rtol=1e-4)
    with netCDF4.Dataset(spcam3_data / f"initial/{climate}_spun_up.nc") as data:
        np.testing.assert_allclose(sea_surface_temperature(grid, "andkua", offset), data["TS"][0], atol=1e-4)
