"""Figures of all the networks beyond the paper's three. Each is None if the study has too little to show."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nn_tools.report import drawing, statistics
from nn_tools.report.drawing import STATES, TENDENCIES, Quantity, climate_name
from nn_tools.report.paper_figures import r2_text
from nn_tools.results import NetworkResult, Study

FEWEST_FOR_FIGURE, FEWEST_FOR_LINES = 6, 60  # networks, for the hyperparameters
LOWEST_R2 = -0.5  # worse ones are drawn here
Measure = Callable[[list[NetworkResult]], np.ndarray]


def survival_curves(study: Study) -> Figure | None:
    """The share of runs still going on each day, and at the end beside the paper's."""
    longest = max(
        (run.days_planned for c in study.climates for run in statistics.finished_runs(study.networks, c)), default=0
    )
    if not longest:
        return None
    count = len(study.climates) + ("plus4k" in study.climates)
    rows = math.ceil(count / 3)
    figure, axes = drawing.panels(rows, min(count, 3), 0.4 + 3 * rows, gaps=(0.45, 0.85), sharey=True)
    for spare in axes.flat[count:]:
        spare.set_visible(False)
    for (panel, letter), climate in zip(drawing.lettered(axes), study.climates, strict=False):
        panel.set(title=f"{letter} {climate_name(climate)}", xlabel="Day", xlim=(0, longest))
        for index, name in enumerate(study.configurations):
            if runs := statistics.finished_runs(study.networks_of(name), climate):
                crashes = sorted(run.days_survived for run in runs if not run.survived)
                shares = 1 - np.array([*range(len(crashes) + 1), len(crashes)]) / len(runs)
                width = 1.2 + 0.7 * (len(study.configurations) - 1 - index) * (len(runs) < 20)  # equal curves all show
                colour = drawing.look(study, name)["color"]
                panel.step([0, *crashes, longest], shares, where="post", color=colour, linewidth=width)
    axes[0, 0].set(ylabel="Runs still going", ylim=(-0.04, 1.04))
    axes[0, 0].yaxis.set_major_formatter(PercentFormatter(1))
    if "plus4k" in study.climates:
        _shares(*list(drawing.lettered(axes))[count - 1], study)
    drawing.add_legend(figure, study)
    return figure


def _shares(panel: Axes, letter: str, study: Study) -> None:
    for index, name in enumerate(study.configurations):
        result, look = statistics.survival(study, name, "plus4k"), drawing.look(study, name)
        panel.plot([index - 0.12] * 2, [result.share_low, result.share_high], color=look["color"], linewidth=1.2)
        panel.plot(index - 0.12, result.share, **look)
        panel.plot(index + 0.12, result.paper_share, markerfacecolor="none", **look)
    panel.set_xticks(
        range(len(study.configurations)), map(drawing.configuration_name, study.configurations), rotation=45
    )
    panel.set(title=f"{letter} +4K: here, and paper (open)", xlim=(-0.6, len(study.configurations) - 0.4))


def offline_against_coupled(study: Study) -> Figure | None:
    survivors = [statistics.coupled_errors(study.networks, climate, "temperature") for climate in study.climates]
    if max(np.count_nonzero(~np.isnan(errors)) for errors in survivors) < 3:
        return None
    figure, axes = drawing.climate_panels(study.climates, 2.6)
    cases = product(study.climates, zip(TENDENCIES, STATES, strict=True))
    for (panel, letter), (climate, (tendency, state)) in zip(drawing.lettered(axes), cases, strict=True):
        offline, coupled = drawing.scatter(panel, study, partial(_offline_and_coupled, climate, tendency, state))
        panel.set(
            title=f"{letter} {climate_name(climate)}: {r2_text(*statistics.r_squared(offline, coupled))}",
            xlabel=f"Offline {tendency.name.lower()} RMSE ({tendency.units})",
            ylabel=f"Coupled {state.name.lower()} RMSE ({state.units})",
        )
        drawing.fit_scale(panel, "x", offline)
        drawing.fit_scale(panel, "y", coupled)
        if not offline.size:
            drawing.say_empty(panel, "No run reached its end")
    drawing.add_legend(figure, study)
    return figure


def _offline_and_coupled(
    climate: str, tendency: Quantity, state: Quantity, networks: list[NetworkResult]
) -> tuple[np.ndarray, np.ndarray]:
    return (
        tendency.scale * statistics.offline_errors(networks, climate, tendency.key),
        state.scale * statistics.coupled_errors(networks, climate, state.key),
    )


def r2_by_level(study: Study) -> Figure | None:
    """The median over each configuration's networks."""
    if not any(error.pressures for network in study.networks for error in network.offline.values()):
        return None
    figure, axes = drawing.climate_panels(study.climates, 2.9)
    for (panel, letter), (climate, tendency) in zip(
        drawing.lettered(axes), product(study.climates, TENDENCIES), strict=True
    ):
        for name in study.configurations:
            pressures, r2 = statistics.r2_profile(study.networks_of(name), climate, tendency.key)
            panel.plot(
                np.maximum(r2, LOWEST_R2),
                pressures,
                markersize=3,
                linewidth=1.1,
                clip_on=False,
                **drawing.look(study, name),
            )
        panel.axvline(0, color=drawing.GREY, linewidth=0.6)
        panel.set(title=f"{letter} {tendency.name}, {climate_name(climate)}", xlabel="R²", xlim=(LOWEST_R2, 1))
        panel.set(ylabel="Pressure (hPa)", ylim=(1000, 0))
    drawing.add_legend(figure, study)
    return figure


def hyperparameters(study: Study, configuration: str) -> Figure | None:
    """One row for each hyperparameter that varies, and one column for each kind of result."""
    trained = [network for network in study.networks_of(configuration) if network.state == "trained"]
    climate = [*study.other_climates, "control"][0]
    days_survived = partial(_days_survived, climate)
    values: dict[str, set] = {}
    for network in trained:
        for key, value in network.hyperparameters.items():
            values.setdefault(key, set()).add(value)
    varied = {key: found for key, found in values.items() if len(found) > 1}
    measures: dict[str, Measure] = {
        "Validation MSE": lambda networks: np.array([statistics.number(n.validation_loss) for n in networks]),
        f"Days survived, {climate_name(climate)}": days_survived,
        f"Coupled RMSE, {climate_name(climate)} (K)": lambda networks: statistics.coupled_errors(
            networks, climate, "temperature"
        ),
    }
    measures = {label: measure for label, measure in measures.items() if not np.isnan(measure(trained)).all()}
    if len(trained) < FEWEST_FOR_FIGURE or not varied or not measures:
        return None
    figure, axes = drawing.panels(
        len(varied), len(measures), 0.6 + 1.55 * len(varied), gaps=(0.6, 0.55), top=0.35, sharex="row", sharey="col"
    )
    for row, (key, found) in zip(axes, varied.items(), strict=True):
        categories = sorted(found, key=str) if any(isinstance(value, str | bool) for value in found) else None
        for panel, measure in zip(row, measures.values(), strict=True):
            points = drawing.scatter(
                panel, study, partial(_against_setting, key, categories, measure), names=[configuration]
            )
            if points.shape[1] >= FEWEST_FOR_LINES:
                _trend(
                    panel, points[0], points[1], np.mean if measure is days_survived else np.median, bool(categories)
                )
            panel.set_xlabel(key.replace("_", " ").capitalize(), labelpad=1)
        if categories:
            row[0].set_xticks(range(len(categories)), [_category_name(value) for value in categories])
            row[0].set_xlim(-0.5, len(categories) - 0.5)
        else:
            drawing.fit_scale(row[0], "x", list(found) if "rate" in key else [], ticks=4)
    for panel, (label, measure) in zip(axes[0], measures.items(), strict=True):
        panel.set_title(label)
        if measure is not days_survived:
            drawing.fit_errors(panel, measure(trained), ticks=4)
    return figure


def _trend(panel: Axes, x: np.ndarray, y: np.ndarray, summary: Callable, categories: bool) -> None:
    """A summary of each category, or of each of six equally full bins."""
    groups = np.rint(x) if categories else np.searchsorted(np.quantile(x, np.arange(1, 6) / 6), x)
    points = np.array([(np.median(x[groups == group]), summary(y[groups == group])) for group in np.unique(groups)])
    panel.plot(*points.T, color="black", linestyle="" if categories else "-", marker="o", markersize=3, linewidth=1.2)


def _days_survived(climate: str, networks: list[NetworkResult]) -> np.ndarray:
    runs = [network.coupled.get(climate) for network in networks]
    return np.array([run.days_survived if run and run.finished else np.nan for run in runs])


def _against_setting(
    key: str, categories: list | None, measure: Measure, networks: list[NetworkResult]
) -> tuple[np.ndarray, np.ndarray]:
    settings = [network.hyperparameters.get(key, np.nan) for network in networks]
    if categories is None:
        return np.array(settings), measure(networks)
    places = np.array([categories.index(value) if value in categories else np.nan for value in settings])
    return places + np.random.default_rng(len(networks)).uniform(-0.25, 0.25, places.size), measure(networks)


def _category_name(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)
