"""Compare the runs of benchmarks.climate_runs with SPCAM3: print the tables and draw the figures of docs/validation.md.

python -m benchmarks.climate_comparison FOLDER SPCAM3_DATA
"""

from pathlib import Path

import click
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from aquaplanet.grid import Grid
from benchmarks.climate_runs import SAME_START
from hybridcam.constants import CLIMATES, LATENT_VAPORISATION, SECONDS_PER_DAY

GRID = Grid(16, 32)
AREA, LONG_AREA = GRID.weights / 2, Grid(24, 48).weights / 2
PRESSURE = GRID.midpoint_pressure(np.array(98480.0)) / 100
TROPOSPHERE, CONVECTING = slice(12, None), slice(14, None)  # levels 13-30 and 15-30
SCORED_DAYS, SETTLED_DAYS = slice(10, 20), slice(4, 12)
FIGURES = Path(__file__).parents[1] / "docs" / "figures"
GLOBAL_MEANS = {
    "PRECT": ("Precipitation (mm/day)", 1000 * SECONDS_PER_DAY),
    "LHFLX": ("Evaporation (mm/day)", SECONDS_PER_DAY / LATENT_VAPORISATION),
    "SHFLX": ("Sensible heat flux (W/m²)", 1),
    "FLNT": ("Outgoing longwave (W/m²)", 1),
    "FSNT": ("Absorbed shortwave (W/m²)", 1),
}
STATES = {"T": ("Temperature (K)", 1), "Q": ("Humidity (g/kg)", 1000)}
TENDENCIES = {"HEATING": ("heating (K/day)", SECONDS_PER_DAY), "MOISTENING": ("moistening (g/kg/day)", 8.64e7)}

type Zonal = dict[str, np.ndarray]  # (day, [level,] latitude)


def history(case: Path, tape: int) -> xr.Dataset:
    files = sorted((case / "run").glob(f"*.cam2.h{tape}.*.nc"))
    return xr.concat([xr.load_dataset(file, decode_times=False) for file in files], "time", data_vars="minimal")


def zonal_means(case: Path) -> Zonal:
    return {str(name): field.mean("lon").values for name, field in history(case, 0).items() if "lon" in field.dims}


def builtin_run(case: Path) -> Zonal:
    """Under the names of SPCAM3's file of daily zonal means."""
    means, steps = zonal_means(case), history(case, 1)
    for name, source in (("HEATING", "NNDT"), ("MOISTENING", "NNDQ")):
        by_day = steps[source].values.astype(float).reshape(-1, 48, *GRID.shape)
        means[name], means[f"{name}_RMS"] = by_day.mean(axis=(1, 4)), np.sqrt((by_day**2).mean(axis=(1, 4)))
    return means


def spcam3_run(path: Path) -> Zonal:
    return {str(name): field.values for name, field in xr.load_dataset(path, decode_times=False).items()}


def start_of(path: Path) -> Zonal:
    start = xr.load_dataset(path, decode_times=False)
    return {name: start[name].mean(["time", "lon"]).transpose("lev", "lat").values for name in STATES}


def mean(run: Zonal, name: str, days: slice = SCORED_DAYS) -> np.ndarray:
    return run[name][days].mean(axis=0)


def rms_profile(run: Zonal, name: str, days: slice = SCORED_DAYS) -> np.ndarray:
    return np.sqrt((run[f"{name}_RMS"][days].astype(float) ** 2).mean(axis=0) @ AREA)


def distance(difference: np.ndarray) -> float:
    """RMS of a zonal mean over levels 13-30, weighted by area and mass."""
    weights = GRID.layer_thickness(np.array(98480.0))[TROPOSPHERE, None] * AREA
    return float(np.sqrt(np.average(difference[TROPOSPHERE] ** 2, weights=weights)))


def print_row(label: str, cells: list[str]) -> None:
    print("|", " | ".join([label, *cells]), "|")


def print_comparison(pairs: dict[str, tuple[Zonal, Zonal]], starts: dict[str, Zonal], days: slice) -> None:
    """Each cell holds a run and, in brackets, what it is compared with."""
    print_row(f"Days {days.start + 1}-{days.stop}", list(pairs))
    for name, (label, scale) in STATES.items():
        cells = [
            f"{scale * distance(mean(run, name, days) - mean(truth, name, days)):.2f}" for run, truth in pairs.values()
        ]
        print_row(f"{label}, RMS", cells)
        kept = [scale * distance(starts[key][name] - mean(truth, name, days)) for key, (_, truth) in pairs.items()]
        print_row("- keeping the initial state", [f"{value:.2f}" for value in kept])
    for name, (label, scale) in GLOBAL_MEANS.items():
        values = [[scale * mean(run, name, days) @ AREA for run in pair] for pair in pairs.values()]
        print_row(label, [f"{ours:.2f} ({theirs:.2f})" for ours, theirs in values])
    for name, (label, _) in TENDENCIES.items():
        ratios = [np.divide(*(rms_profile(run, name, days)[CONVECTING] for run in pair)) for pair in pairs.values()]
        print_row(f"RMS {label}, ratio on levels 15-30", [f"{each.min():.2f}-{each.max():.2f}" for each in ratios])


def print_drift(climate: str, run: Zonal) -> None:
    """Global means over successive 20 days."""
    print_row(f"{climate}, days to", [str(day) for day in range(20, len(run["PRECT"]) + 1, 20)])

    def series(field: np.ndarray) -> np.ndarray:
        return (field @ LONG_AREA)[: len(field) // 20 * 20].reshape(-1, 20).mean(axis=1)

    for level in (0, 2, 4, 6, 8):
        temperature, humidity = series(run["NNTBSP"][:, level]), 1e6 * series(run["NNQBSP"][:, level])
        cells = [f"{t:.1f}, {q:.2f}" for t, q in zip(temperature, humidity, strict=True)]
        print_row(f"T (K), q (mg/kg) at {PRESSURE[level]:.0f} hPa", cells)
    for name, (label, scale) in GLOBAL_MEANS.items():
        print_row(label, [f"{value:.2f}" for value in scale * series(run[name])])


def draw_same_start(ours: dict[str, Zonal], spcam3: dict[str, Zonal]) -> None:
    figure, panels = plt.subplots(2, 5, figsize=(16, 6.4), layout="constrained")
    for row, climate in zip(panels, CLIMATES, strict=True):
        for panel, (name, (label, scale)), limit in zip(row, STATES.items(), (4, 1.5), strict=False):
            bias = scale * (mean(ours[climate], name) - mean(spcam3[climate], name))
            levels = np.linspace(-limit, limit, 16)
            filled = panel.contourf(GRID.latitudes, PRESSURE, bias, levels, cmap="RdBu_r", extend="both")
            figure.colorbar(filled, ticks=np.linspace(-limit, limit, 5))
            panel.set(title=f"{climate}: {label}, less SPCAM3", ylim=(1000, 0), xlabel="Latitude", ylabel="hPa")
        lines = {"SPCAM3": (spcam3[climate], "k-"), "builtin": (ours[climate], "C0-")}
        if climate == "control":
            lines["unaccelerated"] = ours["unaccelerated"], "C1--"
        for label, (run, style) in lines.items():
            row[2].plot(GRID.latitudes, GLOBAL_MEANS["PRECT"][1] * mean(run, "PRECT"), style, label=label)
            for panel, (name, (units, scale)) in zip(row[3:], TENDENCIES.items(), strict=True):
                panel.plot(scale * rms_profile(run, name), PRESSURE, style)
                panel.set(title=f"RMS {units}", ylim=(1000, 0), ylabel="hPa")
        row[2].set(title=GLOBAL_MEANS["PRECT"][0], xlabel="Latitude")
        row[2].legend(fontsize="x-small", loc="upper left")
    figure.savefig(FIGURES / "same_start.png", dpi=75)


def draw_long_runs(runs: dict[str, Zonal], published: np.ndarray) -> None:
    """SPCAM3's published means give every grid point the same weight, so ours do too."""
    temperature, humidity = (runs["control"][name].mean(axis=2) for name in ("NNTBSP", "NNQBSP"))
    figure, panels = plt.subplots(1, 4, figsize=(16, 4), layout="constrained")
    for panel, ours, theirs in zip(panels, (temperature, humidity), (published[:30], published[30:60]), strict=False):
        panel.semilogy(theirs, PRESSURE, "k.-", label="SPCAM3, 64x128")
        panel.semilogy(ours.mean(axis=0), PRESSURE, "C0.-", label="builtin, 24x48")
        panel.set(ylim=(1000, 3), ylabel="hPa")
    panels[0].set(title="Temperature (K)")
    panels[1].set(title="Humidity (kg/kg)", xscale="log")
    panels[1].legend()
    for (climate, run), style in zip(runs.items(), ("-", "--"), strict=True):
        for colour, level in enumerate(range(0, 10, 2)):
            label = f"{PRESSURE[level]:.0f} hPa" if climate == "control" else None
            panels[2].plot(run["NNTBSP"][:, level] @ LONG_AREA, f"C{colour}{style}", label=label)
            panels[3].plot(1e6 * run["NNQBSP"][:, level] @ LONG_AREA, f"C{colour}{style}")
    panels[2].set(title="Global mean temperature (K); dashed at +4K", xlabel="Day")
    panels[3].set(title="Global mean humidity (mg/kg)", xlabel="Day", ylim=(0, None))
    panels[2].legend(fontsize="small")
    figure.savefig(FIGURES / "long_run.png", dpi=75)


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(folder: Path, data: Path) -> None:
    ours = {name: builtin_run(folder / name) for name in SAME_START}
    spcam3 = {climate: spcam3_run(data / "means" / f"{climate}_daily_zonal.nc") for climate in CLIMATES}
    starts = {climate: start_of(data / "initial" / f"{climate}_start.nc") for climate in CLIMATES}
    pairs = {f"{climate} (SPCAM3)": (ours[climate], spcam3[climate]) for climate in CLIMATES}
    pairs["control (unaccelerated)"] = ours["control"], ours["unaccelerated"]
    print_comparison(pairs, {key: starts[key.split()[0]] for key in pairs}, SCORED_DAYS)
    settled = data / "settled"
    print_comparison(
        {it: (builtin_run(folder / f"settled-{it}"), spcam3_run(settled / f"{it}_daily_zonal.nc")) for it in CLIMATES},
        {climate: start_of(settled / f"{climate}_start.nc") for climate in CLIMATES},
        SETTLED_DAYS,
    )
    FIGURES.mkdir(exist_ok=True)
    draw_same_start(ours, spcam3)

    long_runs = {climate: zonal_means(folder / f"long-{climate}") for climate in CLIMATES}
    for climate, run in long_runs.items():
        print_drift(climate, run)
    draw_long_runs(long_runs, np.loadtxt(data / "fkb_network" / "inp_sub.txt", delimiter=","))


if __name__ == "__main__":
    main()
