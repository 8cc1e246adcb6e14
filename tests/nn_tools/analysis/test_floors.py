"""The noise floor is what a perfect network scores, or there is none."""

from itertools import pairwise

import netCDF4
import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter

from hybridcam.errors import Refusal
from nn_tools.coupled import score_run

MONTHS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def weather(seed):
    """Red noise with a memory of five days, of its own in each cell. Another seed is a perfect network's run."""

    def temperature(day, sigma, lat, lon):
        noise = np.random.default_rng(seed).normal(size=(366 + 30, *day.shape[1:]))
        return 250 + lfilter([1], [1, -np.exp(-1 / 5)], noise, axis=0)[30:][day[:, 0, 0, 0].astype(int)]

    return temperature


@pytest.fixture
def make(write_history, tmp_path):
    def make(name, days, seed, monthly=False):
        path = write_history(tmp_path / name, range(days + 1), weather(seed))
        if monthly:
            with netCDF4.Dataset(path) as file:
                means = [file["NNTBSP"][a:b].mean(axis=0) for a, b in pairwise(MONTHS) if b <= days]
            path.unlink()
            write_history(tmp_path / name, MONTHS[: len(means) + 1], lambda *_: np.array(means))
        return tmp_path / name

    return make


@pytest.mark.parametrize(
    ("days", "monthly", "method", "share"),
    [
        (90, False, "scaled to a month against the mean", 1),
        (181, True, "scaled to a month against the mean", 1),
        (365, True, "two months earlier", 1),
        (365, False, "21 days later", 0.83),  # the paper's floor, whose two months share ten days
    ],
)
def test_a_floor_from_the_reference_against_a_perfect_networks_score(make, days, monthly, method, share):
    score = score_run(make("perfect", 365, 1), make("reference", days, 2, monthly))
    assert score.floor_method.count(method) == 1
    assert score.floor_temperature / score.temperature == approx(share, abs=0.06)  # two standard errors


@pytest.mark.parametrize(("days", "reference_days"), [(59, 59), (90, 45), (20, 30), (5, 200)])
def test_a_short_reference_or_run_has_no_floor_but_a_twins_own_score(make, days, reference_days):
    run, reference, twin = make("run", days, 1), make("reference", reference_days, 2), make("twin", days, 3)
    assert score_run(run, reference).floor_temperature is None
    score, own = score_run(run, reference, twin=twin), score_run(twin, reference)
    assert (score.floor_temperature, score.floor_zonal_temperature) == (own.temperature, own.zonal_temperature)
    assert score.floor_temperature == approx(score.temperature, rel=0.1)


def test_what_is_no_twin(make):
    run, reference, twin = make("run", 9, 1), make("reference", 9, 2), make("twin", 8, 3)
    score = score_run(run, reference, twin=twin)
    assert score.floor_temperature is None and "twin does not cover" in score.notes[-1]
    with pytest.raises(Refusal, match="same weather"):
        score_run(run, reference, twin=make("copy", 12, 2))
    for key, values, cause in ("physics", ("nn", "sp"), "different physics"), ("scon", (1.3e6, 1.4e6), "scon is"):
        for folder, value in zip((twin, reference), values, strict=True):
            with netCDF4.Dataset(next(folder.iterdir()), "a") as file:
                file.setncattr(key, value)
        with pytest.raises(Refusal, match=cause):
            score_run(run, reference, twin=twin, any_forcing=True)


def test_seasons_are_not_noise(make):
    reference = make("reference", 120, 2)
    with netCDF4.Dataset(next(reference.iterdir()), "a") as file:
        file.perpetual_run = 0
    assert "none, as the reference's seasons" in score_run(make("run", 59, 1), reference).floor_method
