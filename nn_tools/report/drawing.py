"""What the report's figures share: names, units, colours and axes."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hybridcam.climates import SST_OFFSET, named_forcing
from hybridcam.configurations import LINEAR, PAPER_CONFIGURATIONS
from nn_tools.results import NetworkResult, Study

WIDTH = 9.0  # inches
GREY = "#555555"
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # saves measuring every axis to place its title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a name stays a dollar sign
    "svg.hashsalt": "hybridcam",  # the same records give the same page
}
# Okabe and Ito's colours, which readers with colour-blindness can tell apart; shapes do the same in print.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX"
_MOST_VECTOR_POINTS = 100


@dataclass(frozen=True)
class Quantity:
    key: str
    name: str
    units: str
    scale: float  # from SI to those units

    @property
    def label(self) -> str:
        return f"{self.name} RMSE ({self.units})"


TENDENCIES = (
    Quantity("heating", "Heating", "10⁻⁵ K/s", 1e5),
    Quantity("moistening", "Moistening", "10⁻⁸ kg/kg/s", 1e8),
)
STATES = (Quantity("temperature", "Temperature", "K", 1), Quantity("humidity", "Humidity", "g/kg", 1e3))


def climate_name(climate: str) -> str:
    offset = (named_forcing(climate) or {}).get(SST_OFFSET)
    return "Control" if climate == "control" else f"{offset:+g}K".replace("-", "\N{MINUS SIGN}") if offset else climate


def configuration_name(configuration: str) -> str:
    return configuration.upper() if configuration in PAPER_CONFIGURATIONS else configuration


def look(study: Study, configuration: str) -> dict[str, Any]:
    """A configuration's colour and marker, the same in every report for the paper's four."""
    if configuration == LINEAR:
        return {"color": "#888888", "marker": "*"}
    index = list(dict.fromkeys([*PAPER_CONFIGURATIONS, *study.configurations])).index(configuration) % len(COLOURS)
    return {"color": COLOURS[index], "marker": _MARKERS[index]}


def panels(
    rows: int,
    columns: int,
    height: float,
    *,
    width: float = WIDTH,
    gaps: tuple[float, float] = (0.85, 0.85),
    right: float = 0.2,
    top: float = 0.65,
    bottom: float = 0.5,
    **sharing: Any,
) -> tuple[Figure, np.ndarray]:
    """A grid of panels; lengths are inches. Fixed margins draw twice as fast as a layout that measures every label."""
    left = 0.75
    spaces = [
        gap * count / (length - gap * (count - 1))
        for gap, count, length in zip(gaps, (columns, rows), (width - left - right, height - top - bottom), strict=True)
    ]
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height, *spaces)
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def climate_panels(climates: Sequence[str], row_height: float, **options: Any) -> tuple[Figure, np.ndarray]:
    """A row of two panels for each climate."""
    return panels(len(climates), 2, 0.6 + row_height * len(climates), **options)


def lettered(axes: np.ndarray) -> Iterator[tuple[Axes, str]]:
    for index, panel in enumerate(axes.flat):
        yield panel, f"({ascii_lowercase[index % 26] * (1 + index // 26)})"


def add_legend(figure: Figure, study: Study, *lines: tuple[str, Literal["--", ":"]], names: Sequence[str] = ()) -> None:
    """The configurations, or those `names`, and grey lines given as (label, style)."""
    names = names or study.configurations
    handles = [Line2D([], [], linestyle="", **look(study, name)) for name in names]
    handles += [Line2D([], [], color=GREY, linestyle=style, linewidth=1) for _, style in lines]
    labels = [*map(configuration_name, names), *(label for label, _ in lines)]
    if labels:
        figure.legend(handles, labels, loc="upper center", ncols=min(len(labels), 7), handletextpad=0.4)


def scatter(
    panel: Axes,
    study: Study,
    points: Callable[[Sequence[NetworkResult]], tuple[Any, Any]],
    dodge: float = 0,
    names: Sequence[str] = (),
) -> np.ndarray:
    """Draw `points(networks)` for each configuration, `dodge` apart in x. Returns the complete pairs, as (2, point)."""
    pairs = {name: np.array(points(study.networks_of(name)), float) for name in names or study.configurations}
    pairs = {name: xy[:, ~np.isnan(xy).any(axis=0)] for name, xy in pairs.items()}
    drawn = np.hstack([np.empty((2, 0)), *pairs.values()])
    crowded = drawn.shape[1] > _MOST_VECTOR_POINTS
    for index, (name, (x, y)) in enumerate(pairs.items()):
        xy = x + dodge * (index - (len(pairs) - 1) / 2), y
        size, alpha = float(np.interp(drawn.shape[1], [20, 200, 1000], [6.5, 4, 2.6])), 0.7 if crowded else 0.85
        panel.plot(*xy, linestyle="", markersize=size, alpha=alpha, mew=0, rasterized=crowded, **look(study, name))
    return drawn


def spans_decades(values: Any) -> bool:
    known = np.asarray(values, float)
    known = known[~np.isnan(known)]
    return bool(known.size and known.min() > 0 and known.max() > 8 * known.min())


def fit_scale(panel: Axes, which: str, values: Any, ticks: int = 6) -> None:
    """Make the "x" or "y" axis logarithmic if a linear one would hide the smaller values."""
    axis = getattr(panel, f"{which}axis")
    if not spans_decades(values):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        return
    panel.set(**{f"{which}scale": "log"})
    decades = np.log10(np.nanmax(values) / np.nanmin(values))
    steps = (1, 2, 5) if 3 * decades < ticks + 1 else (1, 3) if 2 * decades < ticks + 1 else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=ticks + 1))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def fit_errors(panel: Axes, errors: np.ndarray, ticks: int = 6, keep: float = 0) -> None:
    """Scale the y axis for the bulk of a large search and for `keep`, and count the poor networks above it."""
    top = max(1.5 * np.nanpercentile(errors, 90), 1.1 * keep)
    above = np.count_nonzero(errors > top) if errors.size > _MOST_VECTOR_POINTS else 0
    fit_scale(panel, "y", np.append(np.minimum(errors, top) if above else errors, keep or np.nan), ticks)
    if above:
        panel.set_ylim(0.9 * np.nanmin(errors), top)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        panel.text(0.02, 1, f"{above} above the axis", transform=panel.transAxes, va="top", size=7.5, bbox=backing)


def say_empty(panel: Axes, reason: str) -> None:
    panel.set(xticks=[], yticks=[])
    panel.text(0.5, 0.5, reason, transform=panel.transAxes, ha="center", va="center", color=GREY, style="italic")


def as_svg(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return stream.getvalue()
