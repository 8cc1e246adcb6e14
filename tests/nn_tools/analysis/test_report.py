import base64
import csv
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import netCDF4
import numpy as np
import pytest
from pytest import approx
from scipy import stats

from hybridcam.constants import CLIMATES
from nn_tools.coupled import score_run
from nn_tools.report import ensemble_figures, paper_figures, statistics, write_report
from nn_tools.results import CoupledRun, CoupledScore, NetworkResult, OfflineError, Study

CONFIGURATIONS = ("sh", "rh", "ev", "pt")
BASELINES = {name: dict.fromkeys(CLIMATES, OfflineError(4e-5, 3e-8)) for name in CONFIGURATIONS}


def survivor(error):
    return CoupledRun("completed", 30, 30, CoupledScore(error, error / 1000, floor_temperature=1.0, windows=1))


def crash(day):
    return CoupledRun("crashed", day, 30, CoupledScore(99.0, 0.099, windows=1))


def network(name, configuration, control, warm, loss=0.002, **more):
    offline = {"control": OfflineError(3e-5, 2e-8), "plus4k": OfflineError(5e-5, 2.5e-8)}
    runs = {"control": control, "plus4k": warm}
    return NetworkResult(name, configuration, validation_loss=loss, offline=offline, coupled=runs, **more)


def study(networks, **more):
    return Study("A study", "builtin", "16x32", networks, BASELINES, **more)


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.read_text()).split())


def pictures(page):
    found = re.findall(r'<figure id="(\w+)">\s*<img [^>]*base64,([^"]*)"', page.read_text())
    return {name: ElementTree.fromstring(base64.b64decode(data)) for name, data in found}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_intervals_are_wilsons():
    assert statistics.wilson_interval(0, 1) == approx((0, 1.96**2 / (1 + 1.96**2)), abs=1e-4)
    assert statistics.wilson_interval(81, 263) == approx((0.2553, 0.3662), abs=1e-4)  # Newcombe's (1998) example


def test_only_crashes_count_against_survival_and_only_survivors_have_errors():
    runs = [survivor(2), survivor(4), crash(3), CoupledRun("failed", 1, 30), CoupledRun("running", 9, 30)]
    made = study([*(network("n", "rh", run, run) for run in runs), NetworkResult("d", "rh", "diverged")])
    result = statistics.survival(made, "rh", "plus4k")
    assert (result.survivors, result.runs, result.median_temperature, result.paper_share) == (2, 3, 3, 0.13)
    assert len(statistics.unfinished(made)) == 2
    curve = ensemble_figures.survival_curves(made).axes[1].lines[0]
    assert curve.get_xydata() == approx(np.array([[0, 1], [3, 2 / 3], [30, 2 / 3]]))


def test_figure_3_shows_the_pairs_that_survived_both_climates_and_their_r2():
    pairs = [(2 + number, 3 + number**2 % 7) for number in range(10)] + [(40, 90)]
    networks = [
        network("n", name, *map(survivor, pair)) for name, pair in zip(["rh"] * 10 + ["sh"], pairs, strict=True)
    ]
    made = study([*networks, network("lost", "rh", survivor(2), crash(4))])
    fit = statistics.correlation(made, "temperature")
    assert (fit.r2, fit.r2_without_sh) == approx(
        [stats.linregress(*np.array(p).T).rvalue ** 2 for p in (pairs, pairs[:10])]
    )
    panel = paper_figures.climate_against_climate(made).axes[0]
    assert panel.lines[1].get_xydata() == approx(np.array(pairs[:10]))
    assert f"R² = {fit.r2:.2f} (n = 11)" in panel.texts[0].get_text()
    assert math.isnan(statistics.correlation(study(networks[:9]), "temperature").r2)


def test_figures_1_and_2_rank_by_validation_and_count_survivors():
    worst = replace(network("a", "rh", crash(1), crash(1), loss=9), offline={"control": OfflineError(8e-5, 1e-8)})
    made = study([worst, network("b", "rh", survivor(2), survivor(3))])
    points, baseline = paper_figures.offline_errors(made).axes[0].lines
    assert points.get_xydata() == approx(np.array([[1, 3], [2, 8]]))
    assert baseline.get_ydata() == approx([4, 4])
    counts, edges, _ = paper_figures.coupled_histograms(made).axes[0].patches[0].get_data()
    assert counts.sum() == 1 and edges[counts.argmax()] <= 3 <= edges[counts.argmax() + 1]


def test_the_best_network_is_chosen_in_the_control_climate_alone():
    absurd = replace(survivor(0.5), score=replace(survivor(0.5).score, within_bounds=False))
    runs = {"absurd": (absurd, survivor(1)), "fragile": (survivor(1), crash(2)), "good": (survivor(2), survivor(2))}
    made = study([*(network(name, "rh", *pair) for name, pair in runs.items()), network("x", "sh", crash(1), crash(1))])
    assert [best.name for best in statistics.best_networks(made)] == ["fragile"]
    result = statistics.survival(made, "rh", "control")
    assert (result.survivors, result.within_bounds, result.bounds_unknown) == (3, 0, 2)


def test_crashes_are_counted_by_cause_and_r2_is_the_median_by_level():
    cold = {"variable": "T", "value": 99.0, "level": 4, "lat": -80.0}
    causes = [cold, cold | {"level": 5, "lat": 65.0}, {"variable": "U", "value": None, "level": 30, "lat": 0.0}]
    networks = [network("n", "rh", survivor(1), replace(crash(day), crash=cause)) for day, cause in enumerate(causes)]
    assert [list(row.values())[2:] for row in statistics.crash_causes(study(networks))] == [
        ["Too cold", "above 200 hPa", "polar", 2, 0.5],
        ["U not finite", "below 850 hPa", "tropics", 1, 2],
    ]
    errors = [OfflineError(1, 1, [200, 800], [r2, None], [0, 0]) for r2 in (0.1, 0.2, 0.9)]
    made = study([replace(each, offline={"control": error}) for each, error in zip(networks, errors, strict=True)])
    assert ensemble_figures.r2_by_level(made).axes[0].lines[0].get_xydata()[0] == approx([0.2, 200])


@pytest.mark.parametrize("climates", [["control"], ["control", "minus4k", "plus8k", "qobs", "plus4k"]])
def test_any_climates_are_reported(tmp_path, climates):
    runs = {climate: survivor(1 + number) for number, climate in enumerate(climates)}
    networks = [replace(network(f"n{number}", "rh", None, None), coupled=runs) for number in range(3)]
    page = write_report(study(networks, climates=climates), tmp_path)
    assert [row["climate"] for row in rows(tmp_path / "results/survival.csv")] == climates
    assert (
        ("both_climates" in pictures(page)) == ("\N{MINUS SIGN}4K: 3 of 3 runs" in words(page)) == (len(climates) > 1)
    )


def test_four_networks_that_all_crashed(tmp_path):
    page = write_report(study([network(name, name, crash(2.5), crash(0)) for name in CONFIGURATIONS]), tmp_path)
    text = words(page)
    for phrase in ("very small sample", "not SPCAM3", "results are complete", "0 of 1 0% 0\N{EN DASH}79% 23%", "†2.5"):
        assert phrase in text
    assert not re.search(r"\b(nan|None|inf)\b", text)
    assert list(pictures(page))[:3] == ["offline_errors", "coupled_errors", "both_climates"]
    assert not re.search(r'(src|href)="(?!data:|#)', page.read_text())


def test_a_study_that_has_hardly_begun_says_so_and_keeps_text_as_text(tmp_path):
    odd = "<script>$\\x{$</script>"
    networks = [
        NetworkResult("=1+1", odd, "pending", {odd: '"' + odd}),
        NetworkResult("b", "rh", offline={"control": OfflineError(math.inf, None)}),
    ]
    page = write_report(Study(odd, "spcam3", "64x128", networks, facts={odd: odd}, missing=[odd]), tmp_path)
    assert "<script>" not in page.read_text()
    assert "These results are partial" in words(page) and "not SPCAM3" not in words(page)
    assert rows(tmp_path / "results/networks.csv")[0]["network"] == "'=1+1"
    with netCDF4.Dataset(tmp_path / "results/results.nc") as file:
        assert file["networks_network"][0] == "=1+1"


def test_a_whole_study_from_history_to_numbers(write_history, tmp_path):
    references, networks = {climate: tmp_path / climate for climate in CLIMATES}, []
    for warmth, folder in zip((0, 4), references.values(), strict=True):
        write_history(folder, range(5), lambda day, *_, warmth=warmth: 250 + warmth + 0.1 * day)
    for number in range(10):
        runs = []
        for warmth, climate in zip((0, 5), CLIMATES, strict=True):
            folder = tmp_path / f"{climate}{number}"
            write_history(folder, range(5), lambda *_, offset=warmth + number: 251.2 + offset)
            runs.append(CoupledRun("completed", 4, 4, score_run(folder, references[climate]), folder))
        settings = {"learning_rate": 2.0**-number, "batch_norm": number > 2}
        networks.append(network(f"n{number}", "rh" if number < 6 else "sh", *runs, hyperparameters=settings))
    next((tmp_path / "plus4k6").iterdir()).unlink()
    page = write_report(study(networks, references=references), tmp_path / "report")
    assert len(pictures(page)) == 8 and "hyperparameters_rh" in pictures(page)
    assert "plus4k6 has no history files" in words(page)
    results = tmp_path / "report/results"
    table = rows(results / "networks.csv")
    assert [float(row["coupled_temperature_K"]) for row in table[:4]] == approx([1, 2, 2, 3], abs=1e-4)
    assert float(rows(results / "correlations.csv")[0]["r2"]) == approx(1)
    assert len(rows(results / "zonal_means.csv")) == 5 * 10 * 8
    with netCDF4.Dataset(results / "results.nc") as file:
        assert file["networks_coupled_temperature"][:4].tolist() == approx([1, 2, 2, 3], abs=1e-4)
        assert file["networks_offline_heating"].units == "K/s"
        assert file["zonal_temperature"][:2, 0, 0].tolist() == approx([250.2, 254.2])
