import subprocess
import sys

import netCDF4
import numpy as np
import pytest

from aquaplanet.grid import Grid
from hybridcam.errors import Refusal


def test_global_mean_integrates_polynomials_exactly():
    grid = Grid(16, 32)
    field = np.repeat(grid.sin_latitudes[:, None] ** 30, grid.nlon, axis=1)
    assert grid.global_mean(field) == pytest.approx(1 / 31, rel=1e-12)


def test_layers_fill_the_column():
    grid = Grid(8, 16)
    surface = np.array([95000, 103000], np.float32)
    interfaces = grid.interface_pressure(surface)
    assert interfaces.dtype == np.float32
    np.testing.assert_array_equal(interfaces[-1], surface)
    np.testing.assert_allclose(grid.layer_thickness(surface), np.diff(interfaces, axis=0), rtol=1e-5)
    np.testing.assert_allclose(grid.midpoint_pressure(surface), (interfaces[1:] + interfaces[:-1]) / 2, rtol=1e-6)


@pytest.mark.parametrize("size", [(15, 30), (16, 33), (4, 8), (512, 1024), (-16, -32)])
def test_unsupported_grids_are_refused(size):
    with pytest.raises(Refusal, match=f"{size[0]}x{size[1]} is not supported"):
        Grid(*size)


def test_grid_and_state_load_without_numba():
    script = "import sys, aquaplanet.grid, aquaplanet.dynamics.state; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_grid_is_that_of_spcam3(spcam3_data):
    grid = Grid(16, 32)
    ours = {"lat": grid.latitudes, "lon": grid.longitudes, "gw": grid.weights, "hyai": grid.hyai, "hybm": grid.hybm}
    with netCDF4.Dataset(spcam3_data / "initial" / "control_spun_up.nc") as theirs:
        for key, values in ours.items():
            np.testing.assert_allclose(values, theirs[key][:], atol=1e-9)
