import json

import netCDF4
import numpy as np
import pytest
from pytest import approx

from hybridcam.errors import Refusal
from nn_tools.coupled import score_run, zonal_mean
from nn_tools.coupled.columns import Columns
from nn_tools.coupled.mean_states import read_climate
from nn_tools.history import Run
from nn_tools.results import CoupledScore

MONTHS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def warming(day, sigma, lat, lon):
    return 250 + 0.1 * day


@pytest.fixture
def run(tmp_path):
    return tmp_path / "hybrid"


@pytest.fixture
def reference(tmp_path):
    return tmp_path / "reference"


def test_the_score_is_the_plain_mean_of_monthly_errors(write_history, run, reference):
    write_history(reference, range(366))
    write_history(run, MONTHS, lambda day, *_: 250 + np.searchsorted(MONTHS, day), lambda *_: 3e-3)
    score = score_run(run, reference)
    assert [window["temperature"] for window in score.by_window] == approx(range(1, 13))
    assert (score.temperature, score.zonal_temperature, score.humidity) == approx((6.5, 6.5, 2e-3))
    assert (score.days_recorded, score.window) == (365, "12 calendar months")
    assert CoupledScore.from_dict(json.loads(json.dumps(score.to_dict()))) == score


@pytest.mark.parametrize(
    ("error", "columns", "zonal"),
    [
        (lambda day, sigma, lat, lon: np.cos(np.radians(lon)), 0.5**0.5, 0),  # a wave has no zonal mean
        (lambda day, sigma, lat, lon: 1.0 * (lon % 45 > 0), 0, 0.5),  # between the eight sampled longitudes
        (lambda day, sigma, lat, lon: 1.0 * (sigma < 0.2), 0, 0.2**0.5),  # above the scored levels
        (lambda day, sigma, lat, lon: np.sin(np.radians(lat)), 3**-0.5, 3**-0.5),  # weighted by area
        (lambda day, sigma, lat, lon: (-1) ** np.floor(day), 0, 0),  # weather averages out before the RMSE
    ],
)
def test_what_each_score_sees(write_history, run, reference, error, columns, zonal):
    write_history(reference, range(5))
    write_history(run, range(5), lambda *point: 250 + error(*point))
    score = score_run(run, reference)
    assert (score.temperature, score.zonal_temperature) == approx((columns, zonal), abs=1e-4)


def test_weights_come_from_the_reference_pressure(write_history, run, reference):
    write_history(reference, [0, 1], pressure=lambda day, lat, lon: np.where(lat > 0, 1.2e5, 0.8e5))
    write_history(run, [0, 1], lambda day, sigma, lat, lon: 250 + (lat > 0))
    assert score_run(run, reference).temperature == approx(0.6**0.5)


def test_an_unfinished_month_is_left_out(write_history, run, reference):
    write_history(reference, range(60))
    write_history(run, range(46), lambda day, *_: np.where(day < 31, 251, 300))
    score = score_run(run, reference)
    assert (score.temperature, score.windows, score.days_recorded) == approx((1, 1, 45))


def test_a_dozen_steps_are_compared_with_the_same_steps(write_history, run, reference):
    write_history(reference, np.arange(0, 49, 6) / 48, lambda day, *_: 250 + 8 * day)
    write_history(run, np.arange(0, 13, 6) / 48, lambda day, *_: 250.5 + 8 * day)
    score = score_run(run, reference)
    assert (score.temperature, score.window) == (approx(0.5), "one window of 0.25 days")
    assert score.floor_temperature is None


def test_the_noise_floor_shifts_the_reference_by_21_and_31_days(write_history, reference):
    write_history(reference, range(121), warming)
    score = score_run(reference, reference)
    assert score.temperature == 0
    assert (score.floor_temperature, score.floor_zonal_temperature) == approx((2.1, 3.1), rel=1e-4)


def test_a_short_reference_lends_its_mean_and_says_so(write_history, run, reference):
    write_history(reference, range(21), warming)
    write_history(run, MONTHS[:4])
    score = score_run(run, reference, spinup_days=10)
    assert (score.temperature, score.floor_temperature) == approx((1.5, None), rel=1e-4)
    assert "mean over 10 days" in score.compared_with
    assert "too short" in score.floor_method


def test_one_reference_record_has_no_floor(write_history, reference):
    write_history(reference, [0, 31])
    assert score_run(reference, reference).floor_temperature is None


def test_paper_era_snapshots_are_preferred_to_the_plain_fields_of_tape_0(write_history, run, reference):
    write_history(reference, range(32))
    write_history(run, [0, 31], lambda *_: 300, names=("T", "Q", "PS"))
    for edges in ([0, 0], *([day, day + 1] for day in range(31))):  # one file a record, starting with step 0
        path = write_history(run, edges, warming, names=("NNTBP", "NNQBP", "NNPS"), tape="h1", snapshots=True)
        with netCDF4.Dataset(path, "a") as file:
            file["NNQBP"].units, file["NNPS"].units = "K", "W/m2"  # as that SPCAM3 labels them
    score = score_run(run, reference)
    assert score.temperature == approx(1.6, rel=1e-4)
    assert any("snapshots" in note for note in score.notes)


def test_records_written_twice_after_a_restart_count_once(write_history, run, reference):
    write_history(reference, range(11))
    write_history(run, range(8), warming)
    write_history(run, range(4, 11), warming)
    assert score_run(run, reference).temperature == approx(0.5, rel=1e-4)


def test_a_tape_of_every_step_is_held_as_daily_means(write_history, run):
    write_history(run, np.arange(8 * 48 + 1) / 48, warming, shape=(4, 8))
    climate = read_climate(Run(run).state_tape(), Columns((0, 180)))
    assert climate.end.size <= 4 * 48 + 5
    assert climate.mean((6, 8)).temperature == approx(250.7, abs=1e-3)


@pytest.mark.parametrize(
    ("shape", "stride", "regridded"), [((8, 16), 2, False), ((32, 64), 1, True), ((32, 64), 4, True)]
)
def test_grids_and_strides_may_differ(write_history, run, reference, shape, stride, regridded):
    write_history(reference, range(3), lambda day, sigma, lat, lon: 250 + np.sin(np.radians(lat)))
    write_history(run, range(3), lambda day, sigma, lat, lon: 252 + np.sin(np.radians(lat)), shape=shape, stride=stride)
    score = score_run(run, reference)
    assert (score.temperature, score.zonal_temperature) == approx((2, 2), abs=1e-3)
    assert any("8x16" in note for note in score.notes) == regridded


def test_a_run_that_ends_in_nans_is_scored_up_to_them(write_history, run, reference):
    write_history(reference, range(11))
    write_history(run, range(11), lambda day, *_: np.where(day < 7, 252, np.nan))
    score = score_run(run, reference)
    assert (score.temperature, score.days_recorded) == approx((2, 7))
    assert "NaN" in score.notes[0]
    with pytest.raises(Refusal, match="NaN"):
        score_run(reference, run)


def test_a_crash_before_the_first_record_has_no_errors(write_history, run, reference):
    write_history(reference, range(3))
    run.mkdir()
    score = score_run(run, reference)
    assert (score.windows, score.temperature) == (0, None)


def test_a_run_that_grew_is_read_again(write_history, run, reference):
    write_history(reference, range(5))
    write_history(run, range(3))
    assert score_run(run, reference).days_recorded == 2
    write_history(run, range(5))
    assert score_run(run, reference).days_recorded == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"levels": 5}, "vertical levels"), ({"names": ("U", "V", "PS")}, "NNTBSP"), ({"case": "other"}, "two cases")],
)
def test_unusable_history_is_named(write_history, run, reference, options, cause):
    write_history(reference, range(3))
    write_history(run, range(3), **options)
    if "case" in options:
        write_history(run, range(3))
    with pytest.raises(Refusal, match=cause):
        score_run(run, reference)


def test_other_units_are_refused(write_history, reference):
    with netCDF4.Dataset(write_history(reference, range(3)), "a") as file:
        file["NNQBSP"].units = "g/kg"
    with pytest.raises(Refusal, match="g/kg"):
        score_run(reference, reference)


def test_missing_folders_and_long_spin_ups_are_refused(write_history, run, reference):
    write_history(reference, range(3))
    with pytest.raises(Refusal, match="not a folder"):
        score_run(run, reference)
    with pytest.raises(Refusal, match="spin-up of 2 days"):
        score_run(reference, reference, spinup_days=2)
    with pytest.raises(Refusal, match="format 3"):
        CoupledScore.from_dict({"format": 3})


@pytest.mark.parametrize(
    ("method", "floor"),
    [
        ("the reference against itself 21 days later (31 for zonal means)", 1.5),
        ("one half of the reference (20 days) against the other", None),
        ("stretches of 30 days against the rest of the reference", None),
    ],
)
def test_a_stored_score_keeps_only_a_true_floor(method, floor):
    stored = {"format": 1, "temperature": 2.0, "floor_temperature": 1.5, "floor_method": method}
    score = CoupledScore.from_dict(stored)
    assert (score.temperature, score.floor_temperature) == (2.0, floor)
    assert score.floor_method.startswith("none") == (floor is None)


def test_real_spcam3_history_against_an_independent_calculation(spcam3_data, run, reference):
    means = []
    for folder, climate in ((run, "plus4k"), (reference, "control")):
        folder.mkdir()
        name = f"{climate}.cam2.h1.0000-01-17-00000.nc"
        (folder / name).symlink_to(spcam3_data / "history" / name)
        with netCDF4.Dataset(folder / name) as file:
            means.append([file[key][:].astype(float).mean(axis=0) for key in ("NNTBSP", "NNQBSP", "NNPSBSP")])
            interfaces = file["hyai"][:][:, None, None] * 1e5 + file["hybi"][:][:, None, None] * means[-1][2]
            weights = file["gw"][:][:, None] * np.diff(interfaces, axis=0)
    errors = [means[0][field] - means[1][field] for field in (0, 1)]
    columns = [np.average(error[12:, :, ::4] ** 2, weights=weights[12:, :, ::4]) ** 0.5 for error in errors]
    zonal = [np.average(error.mean(axis=2) ** 2, weights=weights.mean(axis=2)) ** 0.5 for error in errors]
    score = score_run(run, reference)
    found = [score.temperature, score.humidity, score.zonal_temperature, score.zonal_humidity]
    assert found == approx(columns + zonal, rel=1e-5)
    np.testing.assert_allclose(zonal_mean(reference).temperature, means[1][0].mean(axis=2), rtol=1e-6)


def test_the_guard_is_averaged_over_area_and_time(write_history, run, reference):
    write_history(reference, range(60))
    assert score_run(reference, reference).limited_share is None
    with netCDF4.Dataset(write_history(run, MONTHS[:3]), "a") as file:
        squared_sine = np.sin(np.radians(file["lat"][:]))[:, None] ** 2  # its global mean is 1/3
        for name, months in ("NNQLIM", [0.3, 0]), ("NNQADD", [3e-7, 3e-7]):
            values = np.multiply.outer(months, squared_sine * np.ones(file["lon"].size))
            file.createVariable(name, "f4", ("time", "lat", "lon"))[:] = values
    score = score_run(run, reference)
    assert (score.limited_share, score.water_added) == approx((0.1 * 31 / 59, 1e-7), rel=1e-6, abs=0)
    assert score.out_of_range_share is None
