"""Each diagnostic, on a field whose answer is known."""

import numpy as np
import pytest
from scipy import signal, stats

from hybridcam.constants import EARTH_RADIUS, EARTH_ROTATION, GRAVITY
from hybridcam.grids import GaussianGrid
from hybridcam.levels import CAM_LEVELS
from nn_tools.comparison import circulation, columns, rain, waves
from nn_tools.comparison.columns import Layers
from nn_tools.comparison.series import Series, aligned
from nn_tools.comparison.uncertainty import Estimate, estimate, mean_field, trend
from nn_tools.comparison.wording import shown

GRID = GaussianGrid(64, 128)
LAT, AREA = GRID.latitudes, GRID.weights / 2
LAYERS = Layers.above(np.full((1, 64), 1e5), CAM_LEVELS)


def red_noise(days, memory, *shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=(days + 200, *shape))
    return signal.lfilter([1], [1, -np.exp(-1 / memory)], noise, axis=0)[200:]


@pytest.mark.parametrize(
    ("days", "record", "memory", "least"),
    [(96, 1, 3, 0.91), (96, 1, 7, 0.9), (330, 1, 15, 0.9), (330, 30, 7, 0.92), (90, 30, 7, 0.92)],
)
def test_intervals_hold_the_true_mean_of_red_noise(days, record, memory, least):
    edges = np.arange(0.0, days + 1, record)
    mean, width = mean_field(Series.daily(red_noise(days, memory, 3000)).over(edges[:-1], edges[1:]))
    assert least < np.mean(np.abs(mean) < width) < 0.97
    assert 0.9 < np.median(width) / (1.96 * mean.std()) < 1.8


def test_no_uncertainty_is_given_where_it_cannot_be_estimated():
    weather = red_noise(120, 1)
    assert estimate(Series.daily(weather)).uncertainty > 0
    assert estimate(Series.daily(weather[:59])).uncertainty is None
    assert estimate(Series.daily(weather).over(np.array([0.0, 60]), np.array([60.0, 120]))).uncertainty is None
    assert estimate(Series.daily(np.full(120, 0.1))) == Estimate(pytest.approx(0.1), 0)


def test_a_drift_is_measured_and_is_not_taken_for_weather():
    runs = red_noise(120, 2, 300).T
    slopes = [trend(Series.daily(weather + 0.1 * np.arange(120))) for weather in runs]
    assert np.mean([slope.value for slope in slopes]) == pytest.approx(0.1, abs=0.002)
    assert 0.9 < np.mean([abs(slope.value - 0.1) < slope.uncertainty for slope in slopes]) < 0.98
    drifting, steady = (estimate(Series.daily(runs[0] + rate * np.arange(120))) for rate in (0.1, 0))
    assert drifting.uncertainty == pytest.approx(steady.uncertainty, rel=0.01)


def test_the_uncertainty_of_a_function_follows_its_slope_even_round_the_clock():
    series = Series.daily(10 + 0.1 * red_noise(180, 2))
    plain = estimate(series)
    assert estimate(series, np.square).uncertainty == pytest.approx(2 * plain.value * plain.uncertainty, rel=0.01)
    midnight = estimate(series, lambda mean: (mean - plain.value) % 24, cycle=24)
    assert midnight.uncertainty == pytest.approx(plain.uncertainty)


def test_series_are_aligned_on_the_coarsest_and_gaps_are_not_bridged():
    daily = Series.daily(np.arange(90.0))
    monthly = Series(np.array([0.0, 31, 59]), np.array([31.0, 59, 90]), np.array([1.0, 2, 3]))
    holed = daily[np.arange(90) != 40]
    fine, coarse = aligned(holed, monthly)
    assert fine.values == pytest.approx([15, 74])
    assert coarse.values == pytest.approx([1, 3])
    assert monthly.mean() == pytest.approx((31 + 56 + 93) / 90)
    assert holed.longest_stretch().start[[0, -1]].tolist() == [41, 89]


@pytest.mark.parametrize("nlat", [8, 24, 64])
def test_a_band_has_its_true_area_on_any_grid(nlat):
    assert columns.band(GaussianGrid(nlat, 1).weights / 2, -30, 30).sum() == pytest.approx(0.5)


def test_layers_have_their_true_mass_and_values_at_fixed_pressures():
    assert LAYERS.mass(20000, 85000).sum(axis=1) == pytest.approx(65000 / GRAVITY)
    layers = Layers.above(np.array([[97000.0, 102000]]), CAM_LEVELS)
    found = columns.at_pressures(np.log(layers.middles), layers.middles)
    assert pytest.approx(np.log([columns.PRESSURES] * 2)) == found[0].T


def test_a_budget_leaves_only_the_leak():
    days = np.arange(40.0)
    store = Series.daily(86400 * (np.cos(days / 9) - np.cos((days + 1) / 9)) * 81)  # daily means of 9 sin(t / 9)
    supply = Series.daily(9 * (np.sin((days + 1) / 9) - np.sin(days / 9)) + 0.25)
    kept = days != 20
    residual = columns.budget_residual(store[kept], supply[kept])
    assert len(residual) == 37
    assert residual.values == pytest.approx(0.25, abs=0.002)


def test_an_analytic_streamfunction_gives_its_strength_and_edges():
    shape = np.where(LAT > 0, 1e11 * np.sin(np.pi * LAT / 28), 6e10 * np.sin(np.pi * LAT / 33)) * np.cos(
        np.radians(LAT)
    )
    shape[np.abs(LAT) > 50] = 0
    top = LAYERS.interfaces[:, :1]
    psi = shape * np.sin(np.pi * (LAYERS.interfaces - top) / (1e5 - top))
    slope = shape * np.cos(np.pi * (LAYERS.middles - top) / (1e5 - top)) * np.pi / (1e5 - top)
    wind = GRAVITY * slope / (2 * np.pi * EARTH_RADIUS * np.cos(np.radians(LAT)))
    found = circulation.streamfunction(wind + 0.3, LAYERS, LAT)  # a net flow is removed
    assert found == pytest.approx(psi, abs=1e9)
    assert circulation.hadley_strength(found[0], LAT, 1) == pytest.approx(shape[LAT > 0].max(), rel=0.02)
    assert circulation.hadley_strength(found[0], LAT, -1) == pytest.approx(-shape[LAT < 0].min(), rel=0.02)
    middle = columns.at_pressures(found, LAYERS.interfaces, np.array([5e4]))[0, 0]
    assert [circulation.hadley_edge(middle, LAT, side) for side in (1, -1)] == pytest.approx([28, 33], abs=0.1)
    assert np.isnan(circulation.hadley_edge(0 * middle, LAT, 1))


def test_jets_are_found_between_the_rows():
    wind = 12 * np.exp(-(((LAT - 41.3) / 12) ** 2)) + 9 * np.exp(-(((LAT + 47) / 12) ** 2))
    assert circulation.jet(wind, LAT, 1) == pytest.approx((41.3, 12), abs=0.05)
    assert circulation.jet(wind, LAT, -1) == pytest.approx((47, 9), abs=0.05)
    assert np.isnan(circulation.jet(-wind, LAT, 1)).all()


def test_a_known_distribution_of_rain_gives_its_percentiles_and_shares():
    law = stats.gamma(0.5, scale=8)
    wet = law.ppf((np.arange(100_000) + 0.5) / 100_000)
    field = np.array([wet, np.zeros_like(wet), np.full_like(wet, -2)])
    frequency, amount = rain.histogram(field, np.array([0.5, 0.4, 0.1]))
    assert frequency.sum() == pytest.approx(1)
    assert frequency[rain.NEGATIVE] == pytest.approx(0.1)
    assert amount.sum() == pytest.approx(0.5 * 4 - 0.2, rel=1e-3)
    assert rain.share_above(frequency, 1) == pytest.approx(0.5 * law.sf(1), rel=1e-3)
    for percent in 99, 99.9:
        assert rain.percentile(frequency, percent) == pytest.approx(law.isf(2 * (1 - percent / 100)), rel=0.005)
    assert rain.percentile(frequency, 30) == 0


@pytest.mark.parametrize("hours", [1, 3, 6])
def test_a_daily_cycle_is_found_in_local_time_whatever_the_averaging(hours):
    longitudes, minutes = np.arange(16) * 22.5, (np.arange(1440) + 0.5) / 1440
    local = 24 * minutes[:, None] + longitudes / 15
    stationary = np.cos(2 * np.pi * minutes)[:, None] + np.cos(np.radians(longitudes))
    field = 4 + 1.5 * np.cos(2 * np.pi * (local - 4.5) / 24) + stationary
    records = field.reshape(24 // hours, -1, 16).mean(axis=1)
    middles = 7 + (np.arange(len(records)) + 0.5) * hours / 24
    mean = rain.harmonics(records, longitudes, middles, np.full(len(records), hours / 24)).mean(axis=0)
    assert (rain.diurnal_amplitude(mean), rain.diurnal_peak(mean)) == pytest.approx((1.5, 4.5), rel=1e-4)
    assert rain.daily_cycle(mean, np.array([4.5, 16.5])) == pytest.approx([5.5, 2.5], rel=1e-4)


def wave(days, wavenumber, period, rows=(1, 1)):
    phase = wavenumber * np.radians(np.arange(32) * 11.25) - 2 * np.pi * np.arange(days)[:, None, None] / period
    return 2 * np.array(rows)[:, None] * np.cos(phase)


def test_waves_fall_in_their_own_cells_of_the_spectrum():
    spectrum = waves.wheeler_kiladis(5 + wave(160, 4, 6) + wave(160, -3, 4, rows=(-0.5, 0.5)))
    assert spectrum.windows == 3
    for part, cell, variance in (spectrum.symmetric, (1 / 6, 4), 2), (spectrum.antisymmetric, (1 / 4, -3), 0.5):
        f, k = np.unravel_index(part.argmax(), part.shape)
        assert (spectrum.frequency[f], spectrum.wavenumber[k]) == pytest.approx(cell)
        assert part.sum() == pytest.approx(variance, rel=0.01)
        assert spectrum.over_background(part)[f, k] > 10


@pytest.mark.parametrize("speed", [11, 22])
def test_a_kelvin_wave_gives_its_speed_and_variance_even_in_noise(speed):
    period = 2 * np.pi * EARTH_RADIUS / (4 * speed * 86400)
    power, excess, weighted = waves.kelvin_band(wave(300, 4, period)).mean(axis=0)
    assert (power, weighted / excess) == pytest.approx((2, speed), rel=0.02)
    _, excess, weighted = waves.kelvin_band(wave(300, 4, period) + 2 * red_noise(300, 2, 2, 32)).mean(axis=0)
    assert (excess, weighted / excess) == pytest.approx((2, speed), rel=0.12)
    for other in wave(300, -4, period), wave(300, 4, period, rows=(-1, 1)):
        assert waves.kelvin_band(other).mean(axis=0)[0] < 0.01


def test_dispersion_curves_are_matsunos():
    k, speed = np.array([0.0, 5]), np.sqrt(GRAVITY * 25)
    assert waves.dispersion(k, 25, -1)[0, 1] == pytest.approx(5 * speed * 86400 / (2 * np.pi * EARTH_RADIUS))
    turning = np.sqrt(speed * 2 * EARTH_ROTATION / EARTH_RADIUS) * 86400 / (2 * np.pi)
    for mode in 0, 1, 2:
        assert waves.dispersion(k, 25, mode)[-1, 0] == pytest.approx(np.sqrt(2 * mode + 1) * turning)
    long_rossby = waves.dispersion(np.array([-0.01]), 25, 1)[0, 0]
    assert long_rossby == pytest.approx(waves.dispersion(np.array([0.01]), 25, -1)[0, 0] / 3, rel=1e-3)


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (Estimate(3.14159, 0.0234), "3.14 ± 0.02"),
        (Estimate(363.2, 41.0), "363 ± 41"),
        (Estimate(261.234), "261.2"),
        (Estimate(-1e-9, 0), "0"),
        (Estimate(0.00312, 0.12), "0.00 ± 0.12"),
    ],
)
def test_numbers_show_the_digits_that_they_have(number, text):
    assert shown(number) == text
