"""The figures of docs/results.md: every hybrid run in FOLDER/CLIMATE/ beside FOLDER/CLIMATE/reference.

python -m benchmarks.robust_scores FOLDER [--csv FILE]
"""

import csv
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from nn_tools.comparison import summarize_run
from nn_tools.coupled import score_run, zonal_mean
from nn_tools.coupled.scores import ZonalMean

SPIN_UP_DAYS = 30
NUMBERS = ("rain", "rain_99_9", "negative_rain", "net_top", "kelvin_power", "kelvin_speed")
RESIDUALS = ("water_residual", "energy_residual")


def numbers(run: Path) -> dict[str, float]:
    found = summarize_run(run, days=(SPIN_UP_DAYS, np.inf))["numbers"]
    return {key: found[key]["value"] if key in found else np.nan for key in (*NUMBERS, *RESIDUALS)}


def aloft(ours: ZonalMean, truth: ZonalMean) -> dict[str, float]:
    """Above 200 hPa: the RMS error of zonal-mean temperature by mass, and the factor of the worst level's water."""
    grid = truth.grid
    upper, mass = ~grid.is_lower, np.diff(grid.hyai + grid.hybi)
    squares = (ours.temperature - truth.temperature)[upper] ** 2 @ grid.area
    ratios = (ours.humidity @ grid.area / (truth.humidity @ grid.area))[upper]
    return {
        "temperature_aloft": np.sqrt(np.average(squares, weights=mass[upper])),
        "water_factor_aloft": np.exp(np.abs(np.log(ratios)).max()),
    }


def figures(run: Path, reference: Path, truth: ZonalMean) -> dict[str, float]:
    score = score_run(run, reference, spinup_days=SPIN_UP_DAYS)
    row = {"days": score.days_recorded, "within_bounds": float(bool(score.within_bounds))}
    if not score.within_bounds and score.days_recorded < 2 * SPIN_UP_DAYS:
        return row
    row |= {"temperature": score.temperature, "floor": score.floor_temperature or np.nan}
    row |= {"over_floor": row["temperature"] / row["floor"], "humidity": 1e3 * score.humidity}
    return row | aloft(zonal_mean(run, spinup_days=SPIN_UP_DAYS), truth) | numbers(run)


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--csv", "table", type=click.Path(path_type=Path), help="Write a row for each run.")
def main(folder: Path, table: Path | None) -> None:
    """Runs are grouped by their name up to its last hyphen. Responses are to the run of the same name in `control`."""
    rows: dict[tuple[str, str], dict[str, float]] = {}
    for reference in sorted(folder.glob("*/reference")):
        climate, truth = reference.parent.name, zonal_mean(reference, spinup_days=SPIN_UP_DAYS)
        rows[climate, "reference"] = numbers(reference)
        for run in sorted(set(reference.parent.glob("[!.]*")) - {reference}):
            rows[climate, run.name] = figures(run, reference, truth)
    groups = defaultdict(list)
    for (climate, name), row in rows.items():
        if climate == "plus4k":
            base = rows.get(("control", name), {})
            row |= {
                f"{key}_change": row[key] - base[key]
                for key in ("rain", "rain_99_9", "net_top")
                if key in row.keys() & base
            }
        groups[climate, name.rsplit("-", 1)[0]].append(row)
    keys = list(dict.fromkeys(key for row in sorted(rows.values(), key=len, reverse=True) for key in row))
    for (climate, name), group in groups.items():
        print(f"{climate}, {name}: median (range) of {len(group)}")
        for key in keys:
            if values := [row[key] for row in group if np.isfinite(row.get(key, np.nan))]:
                print(f"  {key:20}{np.median(values):8.3f} ({min(values):.3f} to {max(values):.3f})")
    if table:
        with table.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["climate", "run", *keys], lineterminator="\n")
            writer.writeheader()
            for (climate, name), row in rows.items():
                writer.writerow({"climate": climate, "run": name} | {key: f"{value:.4g}" for key, value in row.items()})


if __name__ == "__main__":
    main()
