"""The figures that a report derives from a study's records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from hybridcam.constants import CLIMATES
from nn_tools.coupled.coupler_statistics import COUPLER_FIELDS
from nn_tools.results import CoupledRun, CoupledScore, NetworkResult, Study

PAPER_NETWORKS = 330  # per configuration
# Shares that ran for a year. The paper gives those at +4K; the control counts are from its authors' notebooks.
PAPER_SURVIVAL = {
    "control": {name: count / PAPER_NETWORKS for name, count in {"sh": 16, "rh": 140, "ev": 132, "pt": 90}.items()},
    "plus4k": {"sh": 0.045, "rh": 0.13, "ev": 0.23, "pt": 0.14},
}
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
        paper_share=PAPER_SURVIVAL[climate].get(configuration, math.nan),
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
    """The squared correlation of the complete pairs, and their number. Two points always fit a line, so give NaN."""
    known = ~np.isnan(x + y)
    if known.sum() < 3 or not (np.ptp(x[known]) and np.ptp(y[known])):
        return math.nan, int(known.sum())
    return float(np.corrcoef(x[known], y[known])[0, 1] ** 2), int(known.sum())


@dataclass(frozen=True)
class Correlation:
    """Coupled error at +4K against that in the control climate, over the networks that survived both."""

    quantity: str
    r2: float
    pairs: int
    paper_r2: float
    r2_without_sh: float
    pairs_without_sh: int
    paper_r2_without_sh: float


def correlation(study: Study, quantity: str) -> Correlation:
    control, warm = (coupled_errors(study.networks, climate, quantity) for climate in CLIMATES)
    others = np.array([network.configuration != "sh" for network in study.networks], bool)
    paper = PAPER_R2[quantity]
    return Correlation(
        quantity, *r_squared(control, warm), paper[0], *r_squared(control[others], warm[others]), paper[1]
    )


def floor_score(study: Study, climate: str) -> CoupledScore | None:
    """A survivor's score: every survivor of a climate has the same windows, and so the same noise floor."""
    runs = finished_runs(study.networks, climate)
    return next((run.score for run in runs if run.survived and run.score and run.score.windows), None)


def noise_floor(study: Study, climate: str, quantity: str) -> float:
    return number(getattr(floor_score(study, climate), f"floor_{quantity}", None))


def best_networks(study: Study) -> list[NetworkResult]:
    """Of each configuration, the network that survived the most climates with the least mean temperature error."""
    best = []
    for configuration in study.configurations:
        networks = study.networks_of(configuration)
        errors = np.array([coupled_errors(networks, climate, "temperature") for climate in CLIMATES])
        lost = np.isnan(errors).sum(axis=0)
        choice = np.lexsort((np.nansum(errors, axis=0), lost))[0]
        if lost[choice] < len(CLIMATES):
            best.append(networks[choice])
    return best


def unfinished(study: Study) -> list[str]:
    """What keeps the results from being complete."""
    trained = [network for network in study.networks if network.state == "trained"]
    untrained = sum(network.state not in ("trained", "diverged") for network in study.networks)
    offline = sum(climate not in network.offline for network in trained for climate in CLIMATES)
    runs = [network.coupled.get(climate) for network in trained for climate in CLIMATES]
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
