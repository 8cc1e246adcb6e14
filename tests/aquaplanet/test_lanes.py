import numpy as np
import pytest
from numba import njit

from aquaplanet.simd.lanes import (
    any_lane,
    as_lanes,
    clip,
    exp,
    lane_zeros,
    log,
    maximum,
    rough_exp2,
    rough_log2,
    sqrt,
    where,
)
from aquaplanet.thermodynamics import saturation_over_ice, saturation_over_water, specific_humidity


@njit
def evaluate(values):
    results = lane_zeros((8, len(values)))
    x, out = as_lanes(values), as_lanes(results)
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        out[0, i] = exp(-x[i])
        out[1, i] = log(x[i])
        out[2, i] = where((x[i] > 1) & ~(x[i] >= 9), sqrt(x[i]), -1.0)
        out[3, i] = clip(abs(2 - x[i]) / x[i], 0.5, 3.0)
        out[4, i] = total
        out[6, i], out[7, i] = rough_exp2(-x[i]), rough_log2(x[i])
        if any_lane(x[i] > 40):
            out[5, i] = saturation_over_water(200 + x[i])[0]
    return results


def test_lanes_agree_with_numpy():
    x = np.geomspace(1e-6, 60, 1600, dtype=np.float32).reshape(-1, 16)
    results = evaluate(x)
    exact = x.astype(float)
    assert results.ctypes.data % 64 == 0
    np.testing.assert_allclose(results[0], np.exp(-exact), rtol=5e-6)
    np.testing.assert_allclose(results[1], np.log(exact), rtol=5e-7, atol=1e-7)
    np.testing.assert_allclose(results[6], np.exp2(-exact), rtol=3e-4)
    np.testing.assert_allclose(results[7], np.log2(exact), atol=5e-4, rtol=0)
    np.testing.assert_allclose(results[2], np.where((x > 1) & (x < 9), np.sqrt(x), -1), rtol=1e-7)
    np.testing.assert_allclose(results[3], np.clip(abs(2 - x) / x, 0.5, 3), rtol=1e-6)
    np.testing.assert_allclose(results[4], exact.cumsum(axis=0), rtol=1e-6)
    reached = (x > 40).any(axis=1, keepdims=True)
    np.testing.assert_allclose(results[5], reached * saturation_over_water(200 + exact)[0], rtol=1e-5)


def test_a_nan_stays_visible_in_its_own_lane():
    x = np.ones((1, 16), np.float32)
    x[0, 3] = np.nan
    assert (np.isnan(evaluate(x)[[0, 3, 4], 0]) == (np.arange(16) == 3)).all()


def test_the_wrong_width_is_an_error():
    with pytest.raises(ValueError, match="16 lanes"):
        evaluate(np.ones((2, 8), np.float32))


def test_the_same_functions_take_plain_numbers():
    plain = njit(lambda x: where(x > 0, maximum(exp(x), 3.0), 0.0))
    assert [plain(2.0), plain(0.1), plain(-1.0)] == pytest.approx([np.exp(2), 3, 0])


@pytest.mark.parametrize(
    ("saturation", "temperature", "tabulated"),
    [
        (saturation_over_water, 273.16, 611.66),
        (saturation_over_water, 303.15, 4247.0),
        (saturation_over_ice, 253.15, 103.26),
        (saturation_over_ice, 193.15, 0.0547),
    ],
)
def test_saturation_matches_the_steam_tables(saturation, temperature, tabulated):
    pressure, slope = saturation(temperature)
    assert pressure == pytest.approx(tabulated, rel=5e-3)
    assert slope == pytest.approx((saturation(temperature + 0.01)[0] - saturation(temperature - 0.01)[0]) / 0.02, 1e-5)


def test_specific_humidity_is_at_most_one():
    assert specific_humidity(np.array([3536.8, 5e5]), 1e5) == pytest.approx([0.0223, 1], rel=1e-3)
