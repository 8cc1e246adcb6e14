"""Latitude-pressure sections of the best networks' biases and of their response to warming."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nn_tools.report import drawing
from nn_tools.report.drawing import STATES, climate_name
from nn_tools.report.zonal import ByClimate, ZonalMeans

_COLOUR_MAPS = ("RdBu_r", "BrBG")
Column = tuple[str, list[np.ndarray | None]]  # a title, and (2, lev, lat) for each pair of rows


def biases(means: ZonalMeans) -> Figure | None:
    climates = [climate for climate in means.reference if any(climate in found for _, found in means.networks)]
    columns: list[Column] = [
        (network.name, [found[c] - means.reference[c] if c in found else None for c in climates])
        for network, found in means.networks
    ]
    return _sections(means, columns, [f"bias, {climate_name(climate)}" for climate in climates]) if columns else None


def warming_response(means: ZonalMeans) -> Figure | None:
    runs: list[tuple[str, ByClimate]] = [("Reference", means.reference)]
    runs += [(network.name, found) for network, found in means.networks]
    others = [climate for climate in means.reference if climate != "control"]
    columns: list[Column] = [
        (name, [run[climate] - run["control"] if climate in run else None for climate in others])
        for name, run in runs
        if "control" in run and len(run) > 1
    ]
    return _sections(means, columns, [f"change, {climate_name(climate)}" for climate in others]) if columns else None


def _sections(means: ZonalMeans, columns: list[Column], labels: list[str]) -> Figure:
    assert means.grid is not None
    shape = 2 * len(labels), len(columns)
    width = min(drawing.WIDTH, 1.8 + 2.8 * len(columns))
    margins: dict[str, Any] = {"width": width, "gaps": (0.1, 0.15), "right": 1.3, "top": 0.3}
    figure, axes = drawing.panels(*shape, 0.7 + 1.75 * shape[0], sharex=True, sharey=True, **margins)
    for number, row in enumerate(axes):
        pair, index = divmod(number, 2)
        state = STATES[index]
        fields = [None if (both := column[pair]) is None else state.scale * both[index] for _, column in columns]
        # The thin stratospheric layers would otherwise set the colours for a plot in which they hardly show.
        largest = np.percentile([np.abs(field[means.pressure > 100]) for field in fields if field is not None], 99)
        levels = np.asarray(
            MaxNLocator(16, steps=[1, 2, 5, 10], symmetric=True).tick_values(-largest - 1e-3, largest + 1e-3)
        )
        colours = colormaps[_COLOUR_MAPS[index]](np.linspace(0, 1, levels.size + 1))
        colours[levels.size // 2 : levels.size // 2 + 2] = 1  # white on both sides of zero
        for panel, field in zip(row, fields, strict=True):
            panel.spines[:].set_visible(True)
            if field is None:
                panel.text(0, 500, "No completed run", ha="center", color=drawing.GREY, style="italic")
            else:
                filled = panel.contourf(means.grid.lat, means.pressure, field, levels, extend="both", colors=colours)
        box = row[-1].get_position()
        bar = figure.add_axes((box.x1 + 0.12 / width, box.y0, 0.13 / width, box.height))
        figure.colorbar(filled, cax=bar, label=f"{state.name}\n{labels[pair]} ({state.units})")
        row[0].set_ylabel("Pressure (hPa)")
    for panel, (title, _) in zip(axes[0], columns, strict=True):
        panel.set_title(title, size=8.5)
    axes[0, 0].set(ylim=(1000, 0), yticks=[200, 500, 800], xlim=means.grid.lat[[0, -1]])
    axes[0, 0].set_xticks([-45, 0, 45], ["45°S", "0°", "45°N"])
    return figure
