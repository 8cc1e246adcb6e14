"""The pictures of a comparison. Each takes the runs to show, and gives None if none has its fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from nn_tools.comparison import waves
from nn_tools.comparison.fields import RECIPES, Field
from nn_tools.report.axes import PLAIN, pressure_axis
from nn_tools.report.drawing import GREY, WIDTH, panels, say_empty

SECTIONS = ("temperature", "humidity", "zonal_wind", "streamfunction")
_LATITUDES: dict[str, Any] = {"xlim": (-90, 90), "xticks": [-60, -30, 0, 30, 60]}
_X_AXES: dict[str, dict[str, Any]] = {
    "day": {"xlabel": "Model day"},
    "lat": {"xlabel": "Latitude", **_LATITUDES},
    "rate": {"xlabel": "Daily rain (mm/day)", "xscale": "log", "xlim": (0.03, 500)},
    "exceeded": {"xlabel": "Days with more (%)", "xscale": "log", "xlim": (20, 0.01)},
    "hour": {"xlabel": "Local time (h)", "xlim": (0, 24), "xticks": range(0, 25, 6)},
}
_HUMIDITIES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 2, 4, 8, 12, 16, 24]  # g/kg
_POWER_RATIOS = [0.4, 0.6, 0.8, 0.9, 1.1, 1.25, 1.5, 2, 3]
_LONGEST_NAME = 34
_DOTS_ACROSS = 24


@dataclass(frozen=True, eq=False)
class Shown:
    name: str
    colour: str
    fields: dict[str, Field]


def _having(runs: Sequence[Shown], *keys: str) -> list[Shown]:
    return [run for run in runs if any(key in run.fields for key in keys)]


def _short(name: str, length: int = _LONGEST_NAME) -> str:
    return name if len(name) <= length else f"…{name[1 - length :]}"


def _bar(figure: Figure, mesh: Any, panel: Axes, label: str, **more: Any) -> None:
    """A colour bar under a panel of the bottom row."""
    box, inch = panel.get_position(), 1 / figure.get_figheight()
    place = figure.add_axes((box.x0, box.y0 - 0.58 * inch, box.width, 0.09 * inch))
    figure.colorbar(mesh, cax=place, orientation="horizontal", label=label, format=PLAIN, **more)
    place.xaxis.set_minor_locator(NullLocator())


def _rows_of_panels(rows: int, columns: int, height: float, gap: float, **more: Any) -> tuple[Figure, np.ndarray]:
    return panels(rows, columns, 1.0 + rows * (height + 0.35), top=0.3, bottom=1.05, gaps=(gap, 0.35), **more)


def curves(keys: Sequence[str], runs: Sequence[Shown], biases: Sequence[Shown] = (), columns: int = 3) -> Figure | None:
    """Lines in their 95% intervals. `biases` make a second row."""
    keys = [key for key in keys if _having(runs, key)]
    if not keys:
        return None
    runs, biases = _having(runs, *keys), _having(biases, *keys)
    columns = min(columns, len(keys))
    rows, legend_rows = -(-len(keys) // columns) + bool(biases), -(-len(runs) // 3)
    top = 0.4 + 0.2 * legend_rows
    figure, axes = panels(rows, columns, top + 2.45 * rows - 0.3, top=top, width=max(6, min(WIDTH, 3 * columns + 1)))
    drawn = [(key, runs, RECIPES[key].label) for key in keys]
    drawn += [(key, biases, "Less the reference") for key in keys if biases]
    for panel, (key, lines, title) in zip(axes.flat, drawn, strict=False):
        panel.set(title=title.replace("Share of the globe", "Area"), ylabel=RECIPES[key].units)
        _lines(panel, key, _having(lines, key))
    for panel in axes.flat[len(drawn) :]:
        panel.remove()
    handles = [Line2D([], [], color=run.colour) for run in runs]
    figure.legend(handles, [_short(run.name) for run in runs], loc="upper center", ncols=min(3, len(runs)))
    return figure


def _lines(panel: Axes, key: str, runs: Sequence[Shown]) -> None:
    if not runs:
        say_empty(panel, "not in both runs")
        return
    for run in runs:
        field = run.fields[key]
        [(axis, x)] = field.axes.items()
        marker = "o" if axis == "day" and x.size < 25 else ""
        panel.plot(x, field.values, color=run.colour, linewidth=1.1, marker=marker, markersize=3)
        if field.uncertainty is not None:
            band = field.values - field.uncertainty, field.values + field.uncertainty
            panel.fill_between(x, *band, color=run.colour, alpha=0.18, linewidth=0)
    panel.set(**_X_AXES[axis])
    panel.xaxis.set_major_formatter(PLAIN)
    panel.xaxis.set_minor_locator(NullLocator())
    values = np.concatenate([run.fields[key].values for run in runs])
    if key == "series_water_stratosphere" and values.max() > 0:
        least = values[values > 0].min()
        panel.set(yscale="log", ylim=(10 ** np.floor(np.log10(least)), 10 ** np.ceil(np.log10(1.01 * values.max()))))
        panel.yaxis.set_major_formatter(PLAIN)
    elif values.min() < 0 < values.max():
        panel.axhline(0, color=GREY, linewidth=0.5, zorder=0)


def _over_days(panel: Axes, field: Field, values: np.ndarray, **style: Any) -> Any:
    """Each record over its own interval, with gaps left blank."""
    assert field.intervals is not None
    cells = np.full((2 * len(values) - 1, values.shape[1]), np.nan)
    cells[::2] = values
    pressure = field.axes["lev"]
    edges = np.concatenate([pressure[:1], (pressure[1:] + pressure[:-1]) / 2, pressure[-1:]])
    return panel.pcolormesh(field.intervals.ravel(), edges, cells.T, rasterized=True, **style)


def drift(runs: Sequence[Shown]) -> Figure | None:
    keys = "temperature_by_level", "humidity_by_level"
    if not (runs := [run for run in runs if all(key in run.fields for key in keys)]):
        return None
    figure, axes = _rows_of_panels(len(runs), 3, 1.7, 0.3, sharey=True, sharex="col")
    warming = [run.fields[keys[0]].values - run.fields[keys[0]].values[0] for run in runs]
    waters = [np.maximum(run.fields[keys[1]].values, 0.01) for run in runs]
    reach = max(1, np.percentile(np.abs(np.concatenate(warming)), 99.5))
    factor = 10 ** np.clip(np.ceil(max(np.abs(np.log10(water / water[0])).max() for water in waters)), 1, 3)
    for (left, middle, right), run, change, water in zip(axes, runs, warming, waters, strict=True):
        warm = _over_days(left, run.fields[keys[0]], change, cmap="RdBu_r", norm=Normalize(-reach, reach))
        moist = _over_days(middle, run.fields[keys[1]], water / water[0], cmap="BrBG", norm=LogNorm(1 / factor, factor))
        pressure = run.fields[keys[1]].axes["lev"]
        right.plot(water[0], pressure, color=GREY, linestyle="--", linewidth=1, label="first record")
        right.plot(water[-1], pressure, color=run.colour, linewidth=1.3, label="last record")
        left.set_title(_short(run.name, 90))
        pressure_axis(left, pressure)
    right.set(xscale="log", xlabel="Water (mg/kg)", xlim=(0.3, 5e4), xticks=[1, 100, 10000])
    right.xaxis.set_major_formatter(PLAIN)
    right.xaxis.set_minor_locator(NullLocator())
    axes[0, 2].legend(loc="lower left", handlelength=1.5)
    left.set_xlabel("Model day")
    middle.set_xlabel("Model day")
    _bar(figure, warm, left, "Temperature less its first record (K)", extend="both")
    _bar(figure, moist, middle, "Water as a multiple of its first record", extend="both")
    return figure


def _scale(key: str, fields: Sequence[Field], signed: bool) -> tuple[dict[str, Any], Any]:
    """How to fill contours, and the ticks of their bar. The top of the model may run off the scale."""
    if key == "humidity" and not signed:
        norm = BoundaryNorm(_HUMIDITIES, 256, extend="both")
        return {"levels": _HUMIDITIES, "cmap": "YlGnBu", "norm": norm}, [0.001, 0.03, 1, 8, 24]
    if key == "temperature" and not signed:
        return {"levels": np.arange(190, 311, 10), "cmap": "RdYlBu_r"}, [200, 250, 300]
    values = np.concatenate([field.values[field.axes["pressure"] >= 50].ravel() for field in fields])
    reach = float(np.nanpercentile(np.abs(values), 99)) or 1
    steps = np.array(MaxNLocator(7 if signed else 10, steps=[1, 2, 5, 10]).tick_values(0, reach))
    halves, tick = (steps[1:] + steps[:-1]) / 2, steps[-2]  # so that zero lies inside a band, which is white
    levels = np.append(-halves[::-1], halves)
    return {"levels": levels, "cmap": "BrBG" if key == "humidity" else "RdBu_r"}, [-tick, 0, tick]


def sections(runs: Sequence[Shown], signed: bool = False) -> Figure | None:
    """A row for each run. In `signed` differences, dots mark what is more than the weather explains."""
    if not (runs := _having(runs, *SECTIONS)):
        return None
    keys = [key for key in SECTIONS if _having(runs, key)]
    width = min(WIDTH, 1 + 2.6 * len(keys))
    figure, axes = _rows_of_panels(len(runs), len(keys), 1.7, 0.2, sharex=True, sharey=True, width=width)
    for column, key in zip(axes.T, keys, strict=True):
        scale, ticks = _scale(key, [run.fields[key] for run in _having(runs, key)], signed)
        for panel, run in zip(column, runs, strict=True):
            if (field := run.fields.get(key)) is None:
                panel.text(0.5, 0.5, "not recorded", transform=panel.transAxes, ha="center", color=GREY, style="italic")
                continue
            lat, pressure = field.axes["lat"], field.axes["pressure"]
            mesh = panel.contourf(lat, pressure, field.values, extend="both", **scale)
            if signed and field.uncertainty is not None:
                every = -(-lat.size // _DOTS_ACROSS)
                sure = np.abs(field.values) > np.maximum(field.uncertainty, scale["levels"][scale["levels"] > 0][0])
                rows, places = np.nonzero(sure[::2, ::every])
                panel.plot(lat[::every][places], pressure[::2][rows], "k.", markersize=1.6, mew=0)
        column[-1].set(xlabel="Latitude", **_LATITUDES)
        _bar(figure, mesh, column[-1], f"{RECIPES[key].label} ({RECIPES[key].units})", ticks=ticks)
    for panel, run in zip(axes[:, 0], runs, strict=True):
        panel.set_title(_short(run.name, 90))
        pressure_axis(panel, pressure)
    return figure


def hovmoller(runs: Sequence[Shown]) -> Figure | None:
    if not (runs := _having(runs, "hovmoller")):
        return None
    columns = min(3, len(runs))
    rows, width = -(-len(runs) // columns), min(WIDTH, 1.2 + 3.2 * columns)
    figure, axes = panels(rows, columns, 0.6 + 3.5 * rows, top=0.3, bottom=1.05, gaps=(0.6, 0.8), width=width)
    fields = [run.fields["hovmoller"] for run in runs]
    colours = colormaps["YlGnBu"].with_extremes(under="#D55E00")
    longest = max(len(field.values) for field in fields)  # so that equal speeds have equal slopes
    norm = Normalize(0, max(1, np.percentile(np.concatenate([field.values.ravel() for field in fields]), 99)))
    for panel, run, field in zip(axes.flat, runs, fields, strict=False):
        assert field.intervals is not None
        days, lon = np.append(field.intervals[:, 0], field.intervals[-1, 1]), field.axes["lon"]
        edges = np.append(lon, lon[0] + 360) - 180 / lon.size
        mesh = panel.pcolormesh(edges, days, field.values, cmap=colours, norm=norm, rasterized=True)
        panel.set(
            title=_short(run.name), xlabel="Longitude", xticks=[0, 90, 180, 270], ylim=(days[0] + longest, days[0])
        )
        panel.set_ylabel("Model day" if panel in axes[:, 0] else "")
    for panel in axes.flat[len(runs) :]:
        panel.remove()
    _bar(figure, mesh, axes[-1, 0], "Rain (mm/day)", extend="both")
    return figure


def spectra(runs: Sequence[Shown]) -> Figure | None:
    if not (runs := _having(runs, "symmetric")):
        return None
    figure, axes = _rows_of_panels(len(runs), 2, 2.5, 0.3, sharex=True, sharey=True, width=7.5)
    k = np.linspace(-15, 15, 61)
    norm = BoundaryNorm(_POWER_RATIOS, 256, extend="both")
    for column, key, modes in zip(axes.T, ("symmetric", "antisymmetric"), ((-1, 1), (0, 2)), strict=True):
        branches = np.vstack([waves.dispersion(k, depth, mode) for depth in waves.DEPTHS for mode in modes])
        for panel, run in zip(column, runs, strict=True):
            field = run.fields[key]
            cells = field.axes["wavenumber"], field.axes["frequency"], field.values
            mesh = panel.contourf(*cells, _POWER_RATIOS, cmap="RdBu_r", norm=norm, extend="both")
            panel.plot(k, branches.T, color="black", linewidth=0.5)
            panel.axvline(0, color=GREY, linewidth=0.5, linestyle=":")
            panel.set(title=f"{_short(run.name)}: {key}", xlim=(-15, 15), ylim=(0, 0.5))
        column[-1].set_xlabel("Zonal wavenumber (eastward is positive)")
    for panel in axes[:, 0]:
        panel.set_ylabel("Cycles a day")
    _bar(figure, mesh, axes[-1, 0], "Power over the background")
    return figure
