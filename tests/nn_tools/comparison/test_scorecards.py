"""From history to summaries, and from summaries to findings."""

import json
import subprocess
import sys

import netCDF4
import numpy as np
import pytest

from hybridcam.climates import CONTROL
from hybridcam.grids import GaussianGrid
from nn_tools.comparison import median_summary, scorecard, summarize_run
from nn_tools.comparison.catalogue import METRICS
from nn_tools.comparison.measures import MEASURES
from nn_tools.report import templates
from tools import made_up_climate
from tools.made_up_climate import REFERENCE, MadeUpClimate


@pytest.fixture(scope="module")
def summaries(made):
    return {folder.name: json.loads(json.dumps(summarize_run(folder), allow_nan=False)) for folder in made.iterdir()}


def faults(card):
    return [finding.partition(":")[0] for finding in card.findings]


def summary(grid="16x32", forcing=CONTROL, days=(30, 120), **numbers):
    stated = {key: {"value": value, "uncertainty": width} for key, (value, width) in numbers.items()}
    times = {"days_recorded": [0, days[1]], "days_averaged": list(days)}
    return {"grid": grid, "forcing": forcing, "precipitation_mm_day": 3.0, "numbers": stated, "needs": {}} | times


def test_a_summary_holds_the_numbers_of_the_made_up_climate(summaries):
    found = summaries["cold_truth"]
    assert MEASURES.keys() == METRICS.keys()
    assert (found["grid"], found["days_recorded"], found["days_averaged"]) == ("16x16", [0, 120], [24, 120])
    assert found["precipitation_mm_day"] == pytest.approx(3, abs=0.02)
    assert not found["needs"]
    known = {
        "water_stratosphere": (2, 0.01),
        "water": (0.012 * 1e5 / 4 / 9.80616 * np.pi / 4, 0.15),
        "rain": (3, 0.02),
        "evaporation": (3, 0.02),
        "negative_rain": (0, 0),
        "diurnal_amplitude": (0.6, 0.02),
        "diurnal_peak": (made_up_climate.PEAK_HOUR, 0.15),
        "kelvin_speed": (made_up_climate.KELVIN_SPEED, 0.8),
        "hadley_edge_south": (30, 1),
        "jet_latitude_north": (45, 1),
        "water_residual": (0, 0.005),
        "energy_residual": (0, 0.7),
        "radiative_cooling": (15 + 3 * 28.947, 0.01),
        "implied_cooling": (15 + 3 * 28.947, 1),
        "net_top": (5, 0.7),
        "temperature_drift": (0, 0.1),
    }
    for key, (value, within) in known.items():
        assert found["numbers"][key]["value"] == pytest.approx(value, abs=within), key
    assert len(json.dumps(found)) < 6000
    unknown = [key for key, number in found["numbers"].items() if number["uncertainty"] is None]
    assert unknown == ["water_stratosphere", "water_stratosphere_drift"]


def test_a_hybrid_names_what_it_lacks(summaries):
    assert summaries["cold"]["needs"]["net_top"] == "FSNT and FLNT in the history"
    assert summaries["cold"]["numbers"]["diurnal_peak"]["value"] == pytest.approx(5, abs=0.15)


def test_the_three_faults_are_named(summaries):
    card = scorecard(*(summaries[name] for name in ("warm", "warm_truth", "cold", "cold_truth")))
    assert faults(card) == [
        "Rain hardly rises with warming",
        "The stratosphere fills with water",
        "Rain is negative over part of the globe",
        "Water vanishes",  # in the negative rain
        "It rains too little",
    ]
    rows = {row.metric.key: row for row in card.rows}
    grid = GaussianGrid(16, 16)
    assert rows["negative_rain"].run.value == pytest.approx(50 * grid.weights[grid.latitudes > 55].sum())
    responses = {row.metric.key: row for row in card.responses}
    assert responses["rain_sensitivity"].reference.value == pytest.approx(5, abs=0.3)
    assert responses["cess_feedback"].reference.value == pytest.approx(made_up_climate.FEEDBACK, abs=0.25)
    assert responses["cess_feedback"].run is None
    page = str(templates().get_template("scorecard.html.j2").module.scorecard(card))
    assert "<b>The stratosphere fills with water: </b>the water above 80 hPa is " in page
    assert "needs FSNT and FLNT in the history" in page


def test_they_are_named_without_references_too(summaries):
    assert {"Rain hardly rises with warming", "The stratosphere fills with water"} <= set(
        faults(scorecard(summaries["warm"], base=summaries["cold"]))
    )
    assert scorecard(summaries["warm_truth"], base=summaries["cold_truth"]).findings == []


@pytest.mark.parametrize(("seed", "days"), [(5, 3), (6, 40), (7, 120)])
def test_a_twin_of_the_reference_is_clean(tmp_path, summaries, seed, days):
    twin = summarize_run(MadeUpClimate(seed=seed, days=days).write(tmp_path, REFERENCE[:1]))
    card = scorecard(twin, summaries["cold_truth"])
    assert card.findings == []
    assert card.judged > 25
    assert (twin["numbers"]["rain"]["uncertainty"] is None) == (days < 75)


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        ((260.9, 0.1), "fine"),
        ((261.5, 0.6), "unclear"),
        ((261.5, 0.3), "wrong"),
        ((258.5, 0.3), "wrong"),
        ((263, None), "unclear"),
        ((266, None), "wrong"),
    ],
)
def test_a_verdict_respects_the_uncertainty(run, verdict):
    card = scorecard(summary(temperature=run), summary(temperature=(260, 0.1)))
    assert [row.verdict for row in card.rows] == [verdict]
    side = "warm" if run[0] > 260 else "cold"
    assert faults(card) == [f"The troposphere is too {side}"] * (verdict == "wrong")
    assert len(card.unclear) == (verdict == "unclear")


def test_hours_are_compared_round_the_clock():
    assert scorecard(summary(diurnal_peak=(23.5, 0.1)), summary(diurnal_peak=(0.5, 0.1))).findings == []
    median = median_summary([summary(diurnal_peak=(hour, 0.1)) for hour in (23, 23.5, 0.5, 1, 2)])
    assert median["numbers"]["diurnal_peak"]["value"] == pytest.approx(0.5)


def test_other_grids_and_seasons_are_not_taken_for_faults():
    run = {"rain_99_9": (90, 1), "temperature": (263, 0.1)}
    truth = {"rain_99_9": (50, 1), "temperature": (260, 0.1)}
    assert len(scorecard(summary(**run), summary(**truth)).findings) == 2
    assert faults(scorecard(summary("64x128", **run), summary(**truth))) == ["The troposphere is too warm"]
    seasons = CONTROL | {"perpetual_run": False}
    spring = summary(forcing=seasons, **run)
    assert len(scorecard(spring, summary(forcing=seasons, days=(395, 485), **truth)).findings) == 2
    card = scorecard(spring, summary(forcing=seasons, days=(30, 365), **truth))
    assert card.findings == []
    assert "different seasons" in card.notes[0]


def test_the_median_is_that_of_the_runs_that_have_a_number():
    runs = [summary(rain=(3, 0.1), water=(20, None)), summary(rain=(9, None)), summary(rain=(4, 0.3))]
    numbers = median_summary(runs)["numbers"]
    assert numbers == {"water": {"value": 20, "uncertainty": None}, "rain": {"value": 4, "uncertainty": 0.3}}


def test_monthly_history_of_the_first_release_still_shows_negative_rain(tmp_path):
    tapes = [(0, ["NNTBSP", "NNQBSP", "NNPSBSP", "PRECT"])]
    found = summarize_run(MadeUpClimate(negative_beyond=55).write(tmp_path, tapes))
    assert faults(scorecard(found)) == ["Rain is negative over part of the globe"]
    assert found["needs"]["rain_99_9"] == "daily PRECT"
    assert found["needs"]["jet_speed_north"] == "U in the history"


def test_daily_rain_is_the_same_from_any_frequent_tape(tmp_path):
    daily, frequent = (
        summarize_run(MadeUpClimate(days=10).write(tmp_path / str(hours), [(hours, ["PRECT"])])) for hours in (24, 3)
    )
    for key in "rain", "rain_99", "wet_days":
        assert frequent["numbers"][key]["value"] == pytest.approx(daily["numbers"][key]["value"], rel=1e-4)
    assert daily["needs"]["kelvin_power"] == "96 days of daily PRECT in a row after the spin-up, and has 8"


def test_a_run_is_read_up_to_its_first_nan(tmp_path):
    folder = MadeUpClimate(days=10).write(tmp_path, REFERENCE[:1])
    with netCDF4.Dataset(next(folder.glob("*.nc")), "a") as file:
        for name in REFERENCE[0][1]:
            file[name][7, ..., 0] = np.nan
    found = summarize_run(folder)
    assert found["days_recorded"] == [0, 7]
    assert found["numbers"]["rain"]["value"] == pytest.approx(3, abs=0.1)


def test_summaries_load_no_plotting_library(made):
    code = "import sys, nn_tools.comparison as c; c.scorecard(c.summarize_run(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, made / "cold"], capture_output=True, text=True, check=True)
    assert not {"matplotlib", "xarray"} & set(loaded.stdout.split())
