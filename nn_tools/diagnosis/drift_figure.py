"""The picture of a drift."""

import re

import numpy as np
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from nn_tools.diagnosis.drift import WIDESPREAD, Drift
from nn_tools.diagnosis.figures import cell_edges
from nn_tools.diagnosis.members import nominal_pressures
from nn_tools.report.axes import PLAIN, pressure_axis
from nn_tools.report.drawing import GREY, panels

_SCALARS = "Scalars"


def _signed(sides: np.ndarray) -> np.ndarray:
    """Per cent outside, negative where most of it is below."""
    below, above = sides
    return np.asarray(100 * (below + above) * np.where(below > above, -1, 1))


def departures(drift: Drift) -> Figure | None:
    inputs, ever = drift.inputs, (drift.shares > WIDESPREAD).any(axis=0)
    kinds: dict[str, list[int]] = {}
    for i, label in enumerate(inputs.labels):
        kinds.setdefault(re.sub(r"\[\d+\]", "", label) if inputs.pressures[i] else _SCALARS, []).append(i)
    if not (kinds := {name: members for name, members in kinds.items() if ever[members].any()}):
        return None
    figure, axes = panels(len(kinds), 2, 0.2 + 2.7 * len(kinds), top=0.35, right=0.5, gaps=(0.9, 0.8))
    pressures = nominal_pressures(drift.grid.levels)
    days = np.append(drift.start[0], drift.end)
    shown = [
        ("of the globe", "Model day", drift.end, days, _signed(drift.by_side.swapaxes(0, 1))),
        (
            f"of each latitude, day {days[-1]:.4g}",
            "Latitude",
            drift.grid.lat,
            cell_edges(drift.grid.lat),
            _signed(drift.by_latitude[-1]),
        ),
    ]
    norm = SymLogNorm(100 * WIDESPREAD, vmin=-100, vmax=100)
    for row, (name, members) in zip(axes, kinds.items(), strict=True):
        for panel, (whole, label, x, edges, shares) in zip(row, shown, strict=True):
            panel.set(title=f"{name}: share {whole}", xlabel=label)
            if name == _SCALARS:
                for i in np.array(members)[ever[members]]:
                    panel.plot(x, shares[:, i], marker="o", markersize=2.5, label=inputs.labels[i])
                panel.axhline(0, color=GREY, linewidth=0.5)
                panel.set_ylabel("% outside")
                panel.legend()
                continue
            cells = np.full((pressures.size, len(shares)), np.nan)
            cells[[np.abs(pressures - inputs.pressures[i]).argmin() for i in members]] = shares[:, members].T
            panel.set_facecolor("#dddddd")
            mesh = panel.pcolormesh(edges, cell_edges(pressures), cells, cmap="RdBu_r", norm=norm, rasterized=True)
            bar = figure.colorbar(mesh, ax=panel, label="% outside", format=PLAIN, pad=0.03)
            bar.ax.yaxis.set_minor_locator(NullLocator())
            pressure_axis(panel, np.append(pressures, cell_edges(pressures)[-1]))
    return figure
