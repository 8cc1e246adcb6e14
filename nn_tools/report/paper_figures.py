"""The paper's Figures 1 to 3."""

import math
from functools import partial
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hybridcam.constants import CLIMATES
from nn_tools.report import drawing, statistics
from nn_tools.report.drawing import CLIMATE_NAMES, GREY, STATES, TENDENCIES, Quantity
from nn_tools.results import NetworkResult, Study


def offline_errors(study: Study) -> Figure:
    """Test error against rank by validation error, beside each configuration's linear baseline."""
    figure, axes = drawing.panels(2, 2, 5.6)
    cases = product(TENDENCIES, CLIMATES)
    for (panel, letter), (tendency, climate) in zip(drawing.lettered(axes), cases, strict=True):
        panel.set(title=f"{letter} {tendency.name}, {CLIMATE_NAMES[climate]}", ylabel=f"RMSE ({tendency.units})")
        ranks, errors = drawing.scatter(panel, study, partial(_ranked_errors, climate, tendency), dodge=0.06)
        if not errors.size:
            drawing.say_empty(panel, "No network has been tested yet")
            continue
        baselines = []
        for index, name in enumerate(study.configurations):
            baseline = tendency.scale * statistics.baseline_error(study, name, climate, tendency.key)
            if not math.isnan(baseline):
                dashes = (3 * index, (6, 6))  # staggered, so that equal baselines both show
                panel.axhline(baseline, color=drawing.look(study, name)["color"], linestyle=dashes, linewidth=1.1)
                baselines.append(baseline)
        drawing.fit_errors(panel, errors, keep=max(baselines, default=0))
        margin = max(0.5, 0.02 * ranks.max())
        panel.set(xlabel="Rank by validation error", xlim=(1 - margin, ranks.max() + margin))
        panel.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    drawing.add_legend(figure, study, ("Linear regression", "--"))
    return figure


def _ranked_errors(climate: str, tendency: Quantity, networks: list[NetworkResult]) -> tuple[np.ndarray, np.ndarray]:
    errors = statistics.offline_errors(statistics.ranked(networks), climate, tendency.key)
    return np.arange(1, errors.size + 1), tendency.scale * errors


def coupled_histograms(study: Study) -> Figure:
    """The survivors' coupled errors: at +4K as in the paper, and below that in the control climate."""
    survivors = any(statistics.floor_score(study, climate) for climate in CLIMATES)
    figure, axes = drawing.panels(2, 2, 5.4 if survivors else 3.6)
    cases = product(reversed(CLIMATES), STATES)
    for (panel, letter), (climate, state) in zip(drawing.lettered(axes), cases, strict=True):
        panel.set(title=f"{letter} {state.name}, {CLIMATE_NAMES[climate]}", xlabel=state.label, ylabel="Networks")
        _histogram(panel, study, climate, state)
    drawing.add_legend(figure, study, ("Noise floor", ":"))
    return figure


def _histogram(panel: Axes, study: Study, climate: str, state: Quantity) -> None:
    errors = state.scale * statistics.coupled_errors(study.networks, climate, state.key)
    count = np.count_nonzero(~np.isnan(errors))
    if not count:
        drawing.say_empty(panel, "No run reached its end")
        return
    floor = state.scale * statistics.noise_floor(study, climate, state.key)
    shown = np.append(errors, floor)
    low, high = 0.95 * np.nanmin(shown), 1.05 * np.nanmax(shown) + 1e-9
    edges = (np.geomspace if drawing.spans_decades(shown) else np.linspace)(low, high, 21 if count < 100 else 41)
    below = np.zeros(edges.size - 1)
    for name in study.configurations:
        own = errors[[network.configuration == name for network in study.networks]]
        above = below + np.histogram(own[~np.isnan(own)], edges)[0]
        panel.stairs(above, edges, baseline=below, fill=True, color=drawing.look(study, name)["color"], linewidth=0)
        below = above
    if not math.isnan(floor):
        panel.axvline(floor, color=GREY, linestyle=":", linewidth=1.2)
    drawing.fit_scale(panel, "x", shown)
    panel.set_ylim(0, 1.1 * below.max())
    panel.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))


def climate_against_climate(study: Study) -> Figure:
    """Coupled error at +4K against that in the control climate."""
    figure, axes = drawing.panels(1, 2, 4.5 if statistics.correlation(study, "temperature").pairs else 2.4)
    for (panel, letter), state in zip(drawing.lettered(axes), STATES, strict=True):
        panel.set(
            title=f"{letter} {state.name}", xlabel=f"Control RMSE ({state.units})", ylabel=f"+4K RMSE ({state.units})"
        )
        points = drawing.scatter(panel, study, partial(_both_climates, state))
        if not points.size:
            drawing.say_empty(panel, "No network reached the end in both climates")
            continue
        limits = (
            (points.min() / 1.3, points.max() * 1.3) if drawing.spans_decades(points) else (0, points.max() * 1.15 or 1)
        )
        for which in "xy":
            drawing.fit_scale(panel, which, points)
        panel.plot(limits, limits, color=GREY, linestyle="--", linewidth=1)
        panel.set(xlim=limits, ylim=limits)
        fit = statistics.correlation(study, state.key)
        text = f"{r2_text(fit.r2, fit.pairs)}\nwithout SH: {r2_text(fit.r2_without_sh, fit.pairs_without_sh)}"
        panel.text(0.98, 0.03, text, transform=panel.transAxes, ha="right", va="bottom", linespacing=1.5)
    drawing.add_legend(figure, study, ("Equal errors", "--"))
    return figure


def _both_climates(state: Quantity, networks: list[NetworkResult]) -> tuple[np.ndarray, np.ndarray]:
    control, warm = (state.scale * statistics.coupled_errors(networks, climate, state.key) for climate in CLIMATES)
    return control, warm


def r2_text(r2: float, pairs: int) -> str:
    return f"R² undefined (n = {pairs})" if math.isnan(r2) else f"R² = {r2:.2f} (n = {pairs})"
