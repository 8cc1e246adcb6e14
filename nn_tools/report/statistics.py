"""The figures that a report derives from a study's records."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import binomtest

from hybridcam.configurations import LINEAR
from nn_tools.coupled.coupler_statistics import COUPLER_FIELDS
from nn_tools.results import CoupledRun, CoupledScore, NetworkResult, Study

PAPER_NETWORKS = 330  # per configuration
# Shares that ran for a year. The paper gives those at +4K; the control counts are from its authors' notebooks.
PAPER_SURVIVAL = {
    "control": {name: count / PAPER_NETWORKS for name, count in {"sh": 16, "rh": 140, "ev": 132, "pt": 90}.items()},
    "plus4k": {"sh": 0.045, "rh": 0.13, "ev": 0.23, "pt": 0.14},
}
FEWEST_FOR_R2 = 10  # with fewer pairs, unrelated errors give an R2 above 0.4 more than one time in twenty
PAPER_R2 = {"temperature": (0.82, 0.40), "humidity": (0.61, 0.25)}  # with and without SH


def number(value: float | None) -> float:
    """NaN stands for whatever is missing or not finite."""
    return float(value) if value is not None and math.isfinite(value) else math.nan


def offline_errors(networks: Sequence[NetworkResult], climate: str, tendency: str) -> np.ndarray:
    return np.array([number(getattr(network.offline.get(climate), tendency, None)) for network in networks])


def baseline_error(study: Study, configuration: str, climate: str, tendency: str) -> float:
    return number(getattr(study.baselines.get(configuration, {}).get(climate), tendency, None))


def coupled_errors(networks: Sequence[NetworkResult], climate: str, quantity: str) -> np.ndarray:
    """As in the paper, a run that ended early has no error."""
    runs = [network.coupled.get(climate) for network in networks]
    return np.array([number(getattr(run.score, quantity, None) if run and run.survived else None) for run in runs])


def finished_runs(networks: Sequence[NetworkResult], climate: str) -> list[CoupledRun]:
    return [run for network in networks if (run := network.coupled.get(climate)) and run.finished]


def ranked(networks: Sequence[NetworkResult]) -> list[NetworkResult]:
    """By validation error, with those that have none last."""
    return sorted(networks, key=lambda network: np.nan_to_num(number(network.validation_loss), nan=math.inf))


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% score interval of a binomial share (Wilson 1927), which stays sensible at 0 and at 100%."""
    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def median(values: Sequence[float] | np.ndarray) -> float:
    known = np.asarray(values)[~np.isnan(values)]
    return float(np.median(known)) if known.size else math.nan


@dataclass(frozen=True)
class Survival:
    """One configuration in one climate. Errors are medians and minima over the survivors."""

    configuration: str
    climate: str
    runs: int
    survivors: int
    share: float
    share_low: float
    share_high: float
    paper_share: float
    within_bounds: int  # of the survivors
    bounds_unknown: int
    median_days: float
    median_temperature: float
    best_temperature: float
    median_humidity: float
    best_humidity: float
    median_zonal_temperature: float
    median_zonal_humidity: float
    median_limited_share: float
    median_water_added: float
    median_out_of_range_share: float


def survival(study: Study, configuration: str, climate: str) -> Survival:
    networks = study.networks_of(configuration)
    runs = finished_runs(networks, climate)
    survivors = sum(run.survived for run in runs)
    share = (survivors / len(runs), *wilson_interval(survivors, len(runs))) if runs else (math.nan,) * 3
    temperature, humidity = (coupled_errors(networks, climate, name) for name in ("temperature", "humidity"))
    return Survival(
        configuration,
        climate,
        len(runs),
        survivors,
        *share,
        paper_share=PAPER_SURVIVAL.get(climate, {}).get(configuration, math.nan),
        within_bounds=sum(run.within_bounds is True for run in runs),
        bounds_unknown=sum(run.within_bounds is None for run in runs),
        median_days=median([run.days_survived for run in runs]),
        median_temperature=median(temperature),
        best_temperature=float(np.fmin.reduce(temperature)),
        median_humidity=median(humidity),
        best_humidity=float(np.fmin.reduce(humidity)),
        **{
            f"median_{name}": median(coupled_errors(networks, climate, name))
            for name in ("zonal_temperature", "zonal_humidity", *COUPLER_FIELDS)
        },
    )


def r_squared(x: np.ndarray, y: np.ndarray) -> tuple[float, int]:
    """The squared correlation of the complete pairs, and their number. NaN for too few."""
    known = ~np.isnan(x + y)
    if known.sum() < FEWEST_FOR_R2 or not (np.ptp(x[known]) and np.ptp(y[known])):
        return math.nan, int(known.sum())
    return float(np.corrcoef(x[known], y[known])[0, 1] ** 2), int(known.sum())


@dataclass(frozen=True)
class Correlation:
    """Coupled error in a climate against that in the control, over the networks that survived both."""

    quantity: str
    r2: float
    pairs: int
    paper_r2: float
    r2_without_sh: float
    pairs_without_sh: int
    paper_r2_without_sh: float
    climate: str


def correlation(study: Study, quantity: str, climate: str = "plus4k") -> Correlation:
    networks = [network for network in study.networks if network.configuration != LINEAR]
    control, other = (coupled_errors(networks, name, quantity) for name in ("control", climate))
    rest = np.array([network.configuration != "sh" for network in networks], bool)
    paper = PAPER_R2[quantity] if climate == "plus4k" else (math.nan, math.nan)
    fits = r_squared(control, other), r_squared(control[rest], other[rest])
    return Correlation(quantity, *fits[0], paper[0], *fits[1], paper[1], climate)


def r2_profile(networks: Sequence[NetworkResult], climate: str, tendency: str) -> tuple[np.ndarray, np.ndarray]:
    """Pressures (hPa), and the networks' median offline R2 at each."""
    errors = [error for network in networks if (error := network.offline.get(climate)) and error.pressures]
    levels = zip(*([number(r2) for r2 in getattr(error, f"{tendency}_r2")] for error in errors), strict=True)
    return np.array(errors[0].pressures if errors else []), np.array([median(level) for level in levels])


def crash_cause(crash: dict[str, Any] | None) -> tuple[str, str, str]:
    """What failed the host's check, how high and at which latitudes, in words."""
    crash = crash or {}
    variable, value, level, latitude = (crash.get(key) for key in ("variable", "value", "level", "lat"))
    if variable is None:
        what = "Not recorded"
    elif value is None:
        what = f"{variable} not finite"
    else:
        what = ("Too hot" if value > 400 else "Too cold") if variable == "T" else "Wind above 400 m/s"
    layer = (
        "" if not level else "above 200 hPa" if level <= 12 else "200 to 850 hPa" if level <= 23 else "below 850 hPa"
    )
    belt = "" if latitude is None else ("tropics", "middle latitudes", "polar")[min(int(abs(latitude) // 30), 2)]
    return what, layer, belt


def crash_causes(study: Study) -> list[dict[str, Any]]:
    """One row for each configuration, climate and cause; the commonest cause first."""
    rows = []
    for configuration, climate in product(study.configurations, study.climates):
        days = defaultdict(list)
        for run in finished_runs(study.networks_of(configuration), climate):
            if not run.survived:
                days[crash_cause(run.crash)].append(run.days_survived)
        for (cause, layer, latitudes), found in sorted(days.items(), key=lambda item: -len(item[1])):
            place = {"cause": cause, "layer": layer, "latitudes": latitudes}
            rows.append(
                {
                    "configuration": configuration,
                    "climate": climate,
                    **place,
                    "runs": len(found),
                    "median_days": median(found),
                }
            )
    return rows


def floor_score(study: Study, climate: str) -> CoupledScore | None:
    """A survivor's score: every survivor of a climate has the same windows, and so the same noise floor."""
    runs = finished_runs(study.networks, climate)
    return next((run.score for run in runs if run.survived and run.score and run.score.windows), None)


def noise_floor(study: Study, climate: str, quantity: str) -> float:
    return number(getattr(floor_score(study, climate), f"floor_{quantity}", None))


def best_networks(study: Study) -> list[NetworkResult]:
    """Of each configuration that has one."""
    return [best for name in study.configurations if (best := study.best_of(study.networks_of(name)))]


def unfinished(study: Study) -> list[str]:
    """What keeps the results from being complete."""
    trained = [network for network in study.networks if network.state == "trained"]
    untrained = sum(network.state not in ("trained", "diverged") for network in study.networks)
    offline = sum(climate not in network.offline for network in trained for climate in study.climates)
    runs = [network.coupled.get(climate) for network in trained for climate in study.climates]
    failed = sum(run is not None and run.state == "failed" for run in runs)
    waiting = sum(not (run and run.finished) for run in runs) - failed
    unscored = sum(run is not None and run.survived and not (run.score and run.score.windows) for run in runs)
    counts = {
        f"Networks not trained yet: {untrained:,} of {len(study.networks):,}.": untrained,
        f"Offline tests not done: {offline:,} of {len(runs):,}.": offline,
        f"Coupled runs not finished: {waiting:,} of {len(runs):,}.": waiting,
        f"Coupled runs lost to a fault of the software or machine, and not counted as crashes: {failed:,}.": failed,
        f"Completed runs without a score: {unscored:,}.": unscored,
        "The study has no networks yet.": not study.networks,
    }
    return [*study.missing, *(sentence for sentence, count in counts.items() if count)]
