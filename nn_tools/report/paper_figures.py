"""The paper's Figures 1 to 3."""

import math
from functools import partial
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nn_tools.report import drawing, statistics
from nn_tools.report.drawing import GREY, STATES, TENDENCIES, Quantity, climate_name
from nn_tools.results import NetworkResult, Study


def offline_errors(study: Study) -> Figure:
    """Test error against rank by validation error, beside each configuration's linear baseline."""
    figure, axes = drawing.climate_panels(study.climates, 2.5)
    cases = product(study.climates, TENDENCIES)
    for (panel, letter), (climate, tendency) in zip(drawing.lettered(axes), cases, strict=True):
        panel.set(title=f"{letter} {tendency.name}, {climate_name(climate)}", ylabel=f"RMSE ({tendency.units})")
        ranks, errors = drawing.scatter(panel, study, partial(_ranked_errors, climate, tendency), 0.06, study.searched)
        if not errors.size:
            drawing.say_empty(panel, "No network has been tested yet")
            continue
        baselines = []
        for index, name in enumerate(study.searched):
            baseline = tendency.scale * statistics.baseline_error(study, name, climate, tendency.key)
            if not math.isnan(baseline):
                dashes = (3 * index, (6, 6))  # staggered, so that equal baselines both show
                panel.axhline(baseline, color=drawing.look(study, name)["color"], linestyle=dashes, linewidth=1.1)
                baselines.append(baseline)
        drawing.fit_errors(panel, errors, keep=max(baselines, default=0))
        margin = max(0.5, 0.02 * ranks.max())
        panel.set(xlabel="Rank by validation error", xlim=(1 - margin, ranks.max() + margin))
        panel.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    drawing.add_legend(figure, study, ("Linear regression", "--"), names=study.searched)
    return figure


def _ranked_errors(climate: str, tendency: Quantity, networks: list[NetworkResult]) -> tuple[np.ndarray, np.ndarray]:
    errors = statistics.offline_errors(statistics.ranked(networks), climate, tendency.key)
    return np.arange(1, errors.size + 1), tendency.scale * errors


def coupled_histograms(study: Study) -> Figure:
    """The survivors' coupled errors: in the unseen climates as in the paper, and below that in the control."""
    survivors = any(statistics.floor_score(study, climate) for climate in study.climates)
    figure, axes = drawing.climate_panels(study.climates, 2.4 if survivors else 1.5)
    cases = product([*study.other_climates, "control"], STATES)
    for (panel, letter), (climate, state) in zip(drawing.lettered(axes), cases, strict=True):
        panel.set(title=f"{letter} {state.name}, {climate_name(climate)}", xlabel=state.label, ylabel="Networks")
        _histogram(panel, study, climate, state)
    if any(statistics.noise_floor(study, climate, "temperature") > 0 for climate in study.climates):
        drawing.add_legend(figure, study, ("Noise floor", ":"))
    else:
        drawing.add_legend(figure, study)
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


def climate_against_climate(study: Study) -> Figure | None:
    """Coupled error in each other climate against that in the control."""
    if not (others := study.other_climates):
        return None
    has_pairs = any(statistics.correlation(study, "temperature", climate).pairs for climate in others)
    figure, axes = drawing.climate_panels(others, 3.9 if has_pairs else 1.8)
    for (panel, letter), (climate, state) in zip(drawing.lettered(axes), product(others, STATES), strict=True):
        panel.set(
            title=f"{letter} {state.name}",
            xlabel=f"Control RMSE ({state.units})",
            ylabel=f"{climate_name(climate)} RMSE ({state.units})",
        )
        points = drawing.scatter(panel, study, partial(_both_climates, climate, state), names=study.searched)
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
        fit = statistics.correlation(study, state.key, climate)
        text = r2_text(fit.r2, fit.pairs)
        if fit.pairs_without_sh < fit.pairs:
            text += f"\nwithout SH: {r2_text(fit.r2_without_sh, fit.pairs_without_sh)}"
        panel.text(0.98, 0.03, text, transform=panel.transAxes, ha="right", va="bottom", linespacing=1.5)
    drawing.add_legend(figure, study, ("Equal errors", "--"), names=study.searched)
    return figure


def _both_climates(other: str, state: Quantity, networks: list[NetworkResult]) -> tuple[np.ndarray, np.ndarray]:
    control, warm = (
        state.scale * statistics.coupled_errors(networks, climate, state.key) for climate in ("control", other)
    )
    return control, warm


def r2_text(r2: float, pairs: int) -> str:
    return f"n = {pairs}, too few for R²" if math.isnan(r2) else f"R² = {r2:.2f} (n = {pairs})"
