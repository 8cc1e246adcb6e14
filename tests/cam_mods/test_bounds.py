"""The physical bounds, against an independent saturation and on real SPCAM3 output."""

import netCDF4
import numpy as np
import pytest

from cam_mods.bounds import Bounds, statements
from hybridcam.levels import CAM_LEVELS
from tests.cam_mods.samples import GRID, columns
from tests.cam_mods.test_layout import relative_humidity

pytestmark = pytest.mark.usefixtures("both_builds")
BOUNDS = Bounds(1e5 * GRID.hyam, GRID.hybm)


@pytest.mark.parametrize(
    ("name", "lowest", "highest", "number"),
    [("LHFLX", -700, 4000, 3), ("SHFLX", -500, 1000, 4), ("PS", 80000, 110000, 5), ("T", 140, 340, 6)],
)
def test_each_range_is_the_one_stated(name, lowest, highest, number):
    values = columns(600)[name]
    np.atleast_2d(values)[-1, [7, 300, 301, 599]] = lowest, highest + 1, lowest - 1, highest
    left, [breach] = BOUNDS.check({name: values})
    assert (np.flatnonzero(left).tolist(), left.max()) == ([300, 301], number)
    assert breach == (statements()[number - 1], 300, 30 * (name == "T"), highest + 1)
    assert f" {lowest} to {highest} " in breach.bound


@pytest.mark.parametrize(("level", "limit", "number"), [(1, 10, 1), (15, 10, 1), (16, 3, 2), (30, 3, 2)])
def test_supersaturation_is_seen_at_every_temperature(level, limit, number):
    for temperature in np.linspace(141, 339, 199):
        state = columns(2) | {"Q": np.ones((30, 2))}
        state["T"][level - 1] = temperature
        saturation = 1 / relative_humidity(state)[level - 1]
        state["Q"][:] = 0
        state["Q"][level - 1] = 2e-5 + limit * saturation * [0.999, 1.001]
        left, [breach] = BOUNDS.check(state)
        assert left.tolist() == [0, number]
        assert breach[1:] == (1, level, pytest.approx(1.001 * limit, rel=2e-4))


def test_spcam3_keeps_them_with_thrice_its_fluxes_and_twice_its_water(spcam3_data):
    bounds = Bounds(1e5 * CAM_LEVELS.hyam, CAM_LEVELS.hybm)
    names = {"T": "NNTBSP", "Q": "NNQBSP", "PS": "NNPSBSP", "SHFLX": "NNSHFBSP", "LHFLX": "NNLHFBSP"}
    for path in sorted((spcam3_data / "history").glob("*.nc"))[-2:]:
        with netCDF4.Dataset(path) as file:
            state = {key: np.moveaxis(file[name][:].data, 0, -3) for key, name in names.items()}
        factors = {"Q": 2, "SHFLX": 3, "LHFLX": 3}
        left, breaches = bounds.check(
            {key: factors.get(key, 1) * x.reshape(*x.shape[:-3], -1) for key, x in state.items()}
        )
        assert (left.size, left.max(), breaches) == (48 * 512, 0, [])
