"""The linear response and its growth rates, against known solutions."""

import json

import numpy as np
import pytest
from pytest import approx

from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import compute_features, parse_layout
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS
from nn_tools.diagnosis.stability import analyse_stability, phase_speed
from nn_tools.diagnosis.waves import BasicState, find_modes
from tools.made_up_history import truth, write_history

DAY, STEP, LENGTH = 86400, 1800, 2e7
N = 40
ISOTHERMAL = BasicState(np.geomspace(1e4, 1e5, N + 1), np.full(N, 250.0), np.zeros(N))
NOTHING = np.zeros((2 * N, 2 * N))


def isothermal_speeds(count):
    """omega = sqrt(p) sin(n pi ln(p/top)/ln(bottom/top))"""
    return np.sqrt(287.04**2 / 1004.64 * 250 / (0.25 + (np.arange(1, count + 1) * np.pi / np.log(10)) ** 2))


def fastest(modes, count):
    return np.argsort(-modes.frequency)[:count]


def test_free_waves_in_an_isothermal_atmosphere():
    modes = find_modes(ISOTHERMAL, NOTHING, NOTHING, LENGTH, damping=0)
    np.testing.assert_allclose(phase_speed(modes, LENGTH)[fastest(modes, 4)], isothermal_speeds(4), rtol=0.01)
    np.testing.assert_allclose(DAY * modes.growth, 0, atol=1e-9)


def test_waves_grow_at_half_of_heating_less_damping():
    response = np.diag(np.repeat([0.9 / DAY, 0], N))
    modes = find_modes(ISOTHERMAL, response, NOTHING, LENGTH, damping=0.3 / DAY)
    np.testing.assert_allclose(DAY * modes.growth[fastest(modes, 4)], (0.9 - 0.3) / 2, rtol=0.02)


def test_condensing_what_ascent_brings_slows_the_waves():
    """Quick condensation that offsets three quarters of the adiabatic cooling halves the speed."""
    humidity = 0.75 * 287.04 * 250 / 2.501e6 * np.log(ISOTHERMAL.pressure / 1e4)
    state = BasicState(ISOTHERMAL.interfaces, ISOTHERMAL.temperature, humidity)
    response = np.kron([[0, 2.501e6 / 1004.64], [0, -1]], np.eye(N)) / STEP
    modes = find_modes(state, response, NOTHING, LENGTH, damping=0)
    lasting = modes.growth > -1 / DAY
    assert phase_speed(modes, LENGTH)[lasting].max() == approx(isothermal_speeds(1)[0] / 2, rel=0.01)


@pytest.mark.parametrize(("gain", "memory"), [(-0.5, 0), (-2.5, 0), (0.01, 0.8), (-0.3, 1.1)])
def test_a_finite_step_and_memory(gain, memory):
    """x' = x + f', f' = gain x + memory f"""
    modes = find_modes(ISOTHERMAL, gain / STEP * np.eye(2 * N), memory * np.eye(2 * N), None)
    factor = np.abs(np.roots([1, -(1 + gain + memory), memory])).max()
    assert modes.growth[0] == approx(np.log(factor) / STEP)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return write_history(tmp_path_factory.mktemp("history") / "a.nc", range(1, 5))


def linear_bundle(path, inputs, outputs, kernel, centre=0):
    layout = parse_layout(inputs, outputs, CAM_LEVELS)
    n_in, n_out = layout.n_inputs, layout.n_outputs
    layers = [Dense(np.float32(kernel), np.zeros(n_out, "f4"))]
    limits = np.full(n_in, -1.0), np.full(n_in, 280.0)
    write_bundle(path, Bundle(layers, np.full(n_in, centre), np.ones(n_in), np.ones(n_out), layout, limits))
    return path


def test_the_response_of_an_ensemble_with_memory(history, tmp_path):
    kernel = np.zeros((60, 30))
    kernel[:30], kernel[30:] = np.diag(np.linspace(-4, 2, 30) / DAY), 0.5 * np.eye(30)
    kernel[3, 20] = 1 / DAY
    members = [
        linear_bundle(tmp_path / "a", "T DT_PREV", "DT", kernel, np.repeat([250, 0], 30)),
        linear_bundle(tmp_path / "b", "Q:6-30", "DQ:6-30", -3 / DAY * np.eye(25)),
    ]
    result = analyse_stability(members, [history], latitudes=(0, 30))
    expected = np.zeros((60, 60))
    expected[:30, :30], expected[35:, 35:] = kernel[:30].T, -3 / DAY * np.eye(25)
    np.testing.assert_allclose(DAY * result.response, DAY * expected, atol=1e-3)
    np.testing.assert_allclose(result.memory, np.diag(np.repeat([0.5, 0], 30)), atol=1e-3)
    temperature = np.mean([truth(step)["T"][:, 2] for step in (2, 3, 4)], axis=(0, 2))
    np.testing.assert_allclose(result.state.temperature, temperature, rtol=1e-6)

    stated = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    per_step = max(np.roots([1, -(1 + 2 / 48 + 0.5), 0.5]))  # of heating = 2/day T + 0.5 of the last heating
    assert stated["column_growth_per_day"] == approx(48 * np.log(per_step), rel=1e-3)
    assert stated["samples"] == 3 * 8
    assert stated["inputs_out_of_range"] == approx(
        {f"T[{k + 1}]": value - 280 for k, value in enumerate(temperature) if value > 280}, abs=1e-3
    )


def test_the_response_passes_through_the_transforms(history, tmp_path):
    bundle = linear_bundle(tmp_path / "a", "RH:30", "DT:30", [[1e-4]])
    result = analyse_stability([bundle], [history], latitudes=(-90, 90))
    state = result.state
    column = {"T": state.temperature[:, None], "Q": state.humidity[:, None], "PS": state.interfaces[-1:]}
    heating = 1e-4 * compute_features(parse_layout("RH:30", "DT", CAM_LEVELS), column).item()
    assert result.response[29, 59] == approx(heating / state.humidity[-1], rel=1e-3)
    clausius_clapeyron = 2.46e6 / (461.5 * state.temperature[-1] ** 2)
    assert result.response[29, 29] == approx(-heating * clausius_clapeyron, rel=0.01)
    assert np.count_nonzero(result.response) == 2
    with pytest.raises(Refusal, match="no latitude from -15 to 15"):
        analyse_stability([bundle], [history])
