"""The pictures of a diagnosis."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from hybridcam.constants import SECONDS_PER_DAY
from nn_tools.diagnosis.crash import Crash
from nn_tools.diagnosis.stability import PROPAGATING, Stability, phase_speed
from nn_tools.diagnosis.waves import Modes
from nn_tools.report.axes import PLAIN, pressure_axis
from nn_tools.report.drawing import GREY, lettered, panels, say_empty


def _signed(values: np.ndarray, decades: int) -> Normalize:
    """Colours that are logarithmic on both sides of zero, since a blow-up spans many powers of ten."""
    top = 10 ** np.ceil(np.log10(float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1))
    return SymLogNorm(top / 10**decades, vmin=-top, vmax=top, linscale=0.5)


def cell_edges(centres: np.ndarray) -> np.ndarray:
    first, last = np.diff(centres)[[0, -1]] if centres.size > 1 else (1, 1)
    return np.concatenate([centres[:1] - first / 2, (centres[1:] + centres[:-1]) / 2, centres[-1:] + last / 2])


def _shade(panel: Axes, x: Any, y: Any, values: np.ndarray, label: str, top: float = 0, decades: int = 3) -> None:
    """Cells around x and y: signed values, or shares up to `top`. Grey is unknown or not finite."""
    colours = colormaps["YlOrRd"].with_extremes(under="white") if top else colormaps["RdBu_r"]
    colours, norm = colours.with_extremes(bad="#bbbbbb"), Normalize(1e-6, top) if top else _signed(values, decades)
    mesh = panel.pcolormesh(
        cell_edges(x), cell_edges(y), np.ma.masked_invalid(values), cmap=colours, norm=norm, rasterized=True
    )
    bar = panel.figure.colorbar(mesh, ax=panel, label=label, format=PLAIN, pad=0.03)
    bar.ax.yaxis.set_minor_locator(NullLocator())


def response(result: Stability) -> Figure:
    figure, axes = panels(2, 2, 6.6, top=0.35, right=0.45)
    n, humidity, pressures = result.state.pressure.size, result.state.humidity, result.state.pressure / 100
    # Humidity in per cent of each level's mean shows the stratosphere as well as the boundary layer.
    units = np.append(np.ones(n), np.maximum(humidity, 1e-8) / 100)
    blocks = (SECONDS_PER_DAY * result.response * units / units[:, None]).reshape(2, n, 2, n)
    for (panel, letter), (row, column) in zip(lettered(axes), np.ndindex(2, 2), strict=True):
        label = f"{('K', '%')[row]}/day per {('K', '%')[column]}"
        _shade(panel, pressures, pressures, blocks[row, :, column], label)
        title = f"{letter} {('Heating', 'Moistening')[row]} from {('temperature', 'humidity')[column]}"
        panel.set_title(title)
        pressure_axis(panel, pressures, "x", "Pressure that is perturbed (hPa)")
        pressure_axis(panel, pressures, label="Pressure that responds (hPa)")
    return figure


def growth(result: Stability) -> Figure:
    figure, axes = panels(1, 2, 3.6, top=0.35, gaps=(1.15, 0))
    spectrum, by_length = axes[0]
    spectrum.set_yscale("symlog", linthresh=1)
    lengths = np.array(list(result.waves)) / 1000
    points = np.hstack(
        [
            [phase_speed(modes, length), SECONDS_PER_DAY * modes.growth, np.full(modes.growth.size, length / 1000)]
            for length, modes in result.waves.items()
        ]
    )
    speed, rate, length = points[:, (points[1] > -10) & (points[0] < 300)]
    dots = spectrum.scatter(speed, rate, 7, length, norm=LogNorm(lengths[0], lengths[-1]), lw=0, rasterized=True)
    figure.colorbar(dots, ax=spectrum, label="Wavelength (km)", format=PLAIN, pad=0.03)
    spectrum.set_xscale("symlog", linthresh=PROPAGATING)
    spectrum.set(title="(a) Every mode", xlabel="Phase speed (m/s)", xlim=(-0.4, 300), xticks=[0, 5, 20, 50, 200])
    spectrum.axvline(PROPAGATING, color=GREY, linestyle=":", linewidth=1)
    for label, least in ("any speed", 0), (f"faster than {PROPAGATING:g} m/s", PROPAGATING):
        rates = [m.growth[phase_speed(m, size) >= least].max(initial=-np.inf) for size, m in result.waves.items()]
        by_length.plot(lengths, SECONDS_PER_DAY * np.array(rates), marker="o", markersize=3, label=label)
    by_length.axhline(
        SECONDS_PER_DAY * result.column.growth[0], color=GREY, linestyle="--", linewidth=1, label="column alone"
    )
    by_length.set(title="(b) The fastest-growing mode", xlabel="Wavelength (km)", xscale="log")
    by_length.legend()
    spectrum.yaxis.set_major_formatter(PLAIN)
    for panel in axes[0]:
        panel.axhline(0, color="black", linewidth=0.6)
        panel.set_ylabel("Growth rate (1/day)")
        panel.xaxis.set_major_formatter(PLAIN)
    return figure


def mode_shapes(result: Stability) -> Figure:
    figure, axes = panels(1, 3, 3.4, top=0.35, gaps=(0.5, 0), sharey=True)
    shown: dict[str, tuple[Modes, int] | None] = {"Column alone": (result.column, 0)}
    for title, least in ("Any wave", 0), (f"Faster than {PROPAGATING:g} m/s", PROPAGATING):
        shown[title] = (result.waves[found[0]], found[1]) if (found := result.fastest_wave(least)) else None
    pressures = result.state.pressure / 100
    for (panel, letter), (title, mode) in zip(lettered(axes), shown.items(), strict=True):
        if mode is None:
            say_empty(panel, "no such mode")
            continue
        modes, i = mode
        sizes = np.abs([modes.temperature[i], 10 * modes.humidity[i] / np.maximum(result.state.humidity, 1e-8)])
        for size, label in zip(sizes / (sizes.max() or 1), ("temperature, K", "humidity, 10 %"), strict=True):
            panel.plot(size, pressures, marker="o", markersize=2.5, label=label)
        panel.set(title=f"{letter} {title}: {SECONDS_PER_DAY * modes.growth[i]:.2f}/day", xlabel="Relative amplitude")
    pressure_axis(axes[0, 0], pressures)
    axes[0, 0].legend()
    return figure


def _mark(panel: Axes, x: float, y: float) -> None:
    panel.plot(x, y, marker="o", markersize=13, markerfacecolor="none", color="black", clip_on=False)


def crash_place(crash: Crash) -> Figure:
    figure, axes = panels(2, 2, 5.8, top=0.35, right=0.45)
    grid, place = crash.grid, crash.place
    level = place["level"]
    anomaly = crash.field - np.median(np.nan_to_num(crash.field), axis=-1, keepdims=True)
    label = f"{place['variable']} less its zonal median"
    _shade(axes[0, 0], grid.lon, grid.lat, anomaly[level - 1] if level else anomaly, label, decades=1)
    height = f", at {crash.pressures[level - 1]:.0f} hPa" if level else ""
    axes[0, 0].set_title(f"(a) {place['variable']} in step {place['step']}{height}")
    if level:
        row = np.abs(grid.lat - place["lat"]).argmin()
        _shade(axes[0, 1], grid.lon, crash.pressures, anomaly[:, row], label, decades=1)
        axes[0, 1].set_xlabel("Longitude")
        pressure_axis(axes[0, 1], crash.pressures)
        _mark(axes[0, 1], place["lon"], crash.pressures[level - 1])
    else:
        say_empty(axes[0, 1], "a surface field")
    axes[0, 1].set_title(f"(b) The same along latitude {place['lat']:g}")
    shares = 100 * crash.series["share_of_inputs"]
    for panel, letter, i in zip(axes[1], "cd", (0, -1), strict=True):
        _shade(panel, grid.lon, grid.lat, shares[i], "% of inputs", max(1, shares[i].max()))
        panel.set_title(f"({letter}) Inputs out of range in step {crash.steps[i]}")
    for panel in axes[0, 0], *axes[1]:
        panel.set(xlabel="Longitude", ylabel="Latitude")
        _mark(panel, place["lon"], place["lat"])
    return figure


def _step_axis(panel: Axes) -> None:
    panel.set_xlabel("Step")
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def crash_approach(crash: Crash) -> Figure:
    figure, axes = panels(2, 2, 5.8, top=0.35, right=0.45)
    series = {name: crash.series[name].astype(float) for name in ("T", "DT", "DQ", "largest_heating")}
    shown = [
        (f"Warming since step {crash.steps[0]}", "K", series["T"] - series["T"][0]),
        ("The network's heating", "K/day", SECONDS_PER_DAY * series["DT"]),
        ("Its moistening", "g/kg/day", 1000 * SECONDS_PER_DAY * series["DQ"]),
        ("Its largest heating or cooling anywhere", "K/day", SECONDS_PER_DAY * series["largest_heating"]),
    ]
    for (panel, letter), (title, units, values) in zip(lettered(axes), shown, strict=True):
        _shade(panel, crash.steps, crash.pressures, values.T, units)
        panel.set_title(f"{letter} {title}")
        pressure_axis(panel, crash.pressures)
        _step_axis(panel)
    return figure


def _input_axis(panel: Axes, labels: Sequence[str]) -> None:
    """A band for each profile, named at its middle; neighbouring scalars share one."""
    start, ticks = 0, {}
    for name, group in groupby(labels, key=lambda label: label.partition("[")[0] if "[" in label else ""):
        members = list(group)
        ticks[start + (len(members) - 1) / 2] = name or (members[0] if len(members) == 1 else "scalars")
        start += len(members)
        panel.axhline(start - 0.5, color=GREY, linewidth=0.5)
    panel.set_yticks(list(ticks), list(ticks.values()), rotation=90 * (len(ticks) < 5), va="center", size=7.5)
    panel.set_ylim(start - 0.5, -0.5)


def crash_inputs(crash: Crash) -> Figure:
    figure, axes = panels(1, 2, 5.2, top=0.35, right=0.45)
    inputs, (local, everywhere) = np.arange(len(crash.labels)), axes[0]
    _shade(local, crash.steps, inputs, crash.series["excess"].T, "Standard deviations beyond the training range")
    local.set_title("(a) In the column of the crash")
    shares = 100 * crash.series["share_of_columns"].T
    _shade(everywhere, crash.steps, inputs, shares, "% of columns out of range", 100)
    everywhere.set_title("(b) Over the globe")
    for panel in axes[0]:
        _input_axis(panel, crash.labels)
        _step_axis(panel)
    return figure
