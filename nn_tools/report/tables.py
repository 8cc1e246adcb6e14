"""Every number of a report, as CSV files and one netCDF file, in SI units."""

import re
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hybridcam.files import published
from nn_tools.comparison.card_rows import card_rows
from nn_tools.coupled.coupler_statistics import COUPLER_FIELDS
from nn_tools.coupled.mean_states import ERRORS
from nn_tools.report import statistics
from nn_tools.report.cards import Cards
from nn_tools.report.csv_files import Table, columns_of, write_csv
from nn_tools.report.statistics import number
from nn_tools.report.zonal import ZonalMeans
from nn_tools.results import NetworkResult, Study

RESULTS_FORMAT = 1
# By a name's last word
_UNITS = {"heating": "K/s", "moistening": "kg/kg/s", "temperature": "K", "humidity": "kg/kg", "added": "kg/m2/s"}


def collect(study: Study) -> dict[str, Table]:
    tendencies = ("heating", "moistening")
    return {
        "networks": [
            _network_row(study, network, climate) for network, climate in product(study.networks, study.climates)
        ],
        "baselines": [
            {"configuration": name, "climate": climate}
            | {f"offline_{key}": statistics.baseline_error(study, name, climate, key) for key in tendencies}
            for name, climate in product(study.baselines, study.climates)
        ],
        "survival": [
            asdict(statistics.survival(study, *case)) for case in product(study.configurations, study.climates)
        ],
        "correlations": [
            asdict(statistics.correlation(study, quantity, climate))
            for climate, quantity in product(study.other_climates, statistics.PAPER_R2)
        ],
        "crashes": statistics.crash_causes(study),
        "offline_levels": [
            {"configuration": name, "climate": climate, "tendency": tendency, "pressure_hPa": pressure, "median_r2": r2}
            for name, climate, tendency in product(study.configurations, study.climates, tendencies)
            for pressure, r2 in zip(*statistics.r2_profile(study.networks_of(name), climate, tendency), strict=True)
        ],
        "windows": [
            {"network": network.name, "configuration": network.configuration, "climate": climate, **window}
            for network in study.networks
            for climate, run in network.coupled.items()
            for window in (run.score.by_window if run.score else [])
        ],
    }


def _network_row(study: Study, network: NetworkResult, climate: str) -> dict[str, Any]:
    offline, run = network.offline.get(climate), network.coupled.get(climate)
    score = run.score if run else None
    return {
        "network": network.name,
        "configuration": network.configuration,
        "climate": climate,
        "training": network.state,
        "validation_mse": number(network.validation_loss),
        **{f"offline_{key}": number(getattr(offline, key, None)) for key in ("heating", "moistening")},
        **{
            f"linear_{key}": statistics.baseline_error(study, network.configuration, climate, key)
            for key in ("heating", "moistening")
        },
        "state": run.state if run else "",
        "days_survived": number(getattr(run, "days_survived", None)),
        "days_planned": number(getattr(run, "days_planned", None)),
        "within_bounds": number(getattr(run, "within_bounds", None) if run and run.finished else None),
        "windows": score.windows if score else 0,
        **{f"coupled_{key}": number(getattr(score, key, None)) for key in ERRORS},
        **{f"floor_{key}": number(getattr(score, f"floor_{key}", None)) for key in ERRORS},
        **{key: number(getattr(score, key, None)) for key in COUPLER_FIELDS},
        **{"setting_" + re.sub(r"\W", "_", key): value for key, value in network.hyperparameters.items()},
    }


def _zonal_runs(means: ZonalMeans) -> list[tuple[str, str, np.ndarray]]:
    runs = [("reference", means.reference), *((network.name, found) for network, found in means.networks)]
    return [(name, climate, fields) for name, found in runs for climate, fields in found.items()]


def write_tables(study: Study, means: ZonalMeans, cards: Cards, folder: Path) -> list[str]:
    """Write the files, and return their names."""
    tables = collect(study)
    tables["scorecards"] = [
        {"configuration": name, "climate": climate, "runs": runs, **row}
        for (name, climate), (runs, card) in cards.items()
        for row in card_rows(card)
    ]
    latitudes = means.grid.lat.tolist() if means.grid else []
    zonal = [
        {
            "run": name,
            "climate": climate,
            "pressure_hPa": pressure,
            "latitude": latitude,
            "temperature": t,
            "humidity": q,
        }
        for name, climate, fields in _zonal_runs(means)
        for (pressure, latitude), (t, q) in zip(
            product(means.pressure, latitudes), fields.reshape(2, -1).T, strict=True
        )
    ]
    written = []
    for name, table in (tables | {"zonal_means": zonal}).items():
        path = folder / f"{name}.csv"
        if table:
            write_csv(table, path, _heading)
            written.append(path.name)
        else:
            path.unlink(missing_ok=True)  # an earlier report's
    dataset = xr.merge([*(_as_dataset(name, table) for name, table in tables.items()), _zonal_dataset(means)])
    dataset.attrs = {"title": study.title, "host": study.host, "grid": study.grid, "format": RESULTS_FORMAT}
    dataset.attrs["partial"] = " ".join(statistics.unfinished(study)) or "no"
    with published(folder / "results.nc") as scratch:
        dataset.to_netcdf(scratch)
    return [*written, "results.nc"]


def _units(column: str) -> str | None:
    return None if column.startswith("setting_") else _UNITS.get(column.rpartition("_")[2])


def _heading(column: str) -> str:
    return f"{column}_{units.replace('/', '_')}" if (units := _units(column)) else column


def _as_dataset(name: str, table: Table) -> xr.Dataset:
    """A dimension for the table's rows, and a variable TABLE_COLUMN for each column."""
    dataset = xr.Dataset()
    for column in columns_of(table):
        values = [row.get(column) for row in table]
        if any(isinstance(value, str) for value in values):
            dataset[f"{name}_{column}"] = name, ["" if value is None else str(value) for value in values]
        else:
            units = _units(column)
            dataset[f"{name}_{column}"] = name, np.array(values, float), {"units": units} if units else {}
    return dataset


def _zonal_dataset(means: ZonalMeans) -> xr.Dataset:
    if not (means.grid and (runs := _zonal_runs(means))):
        return xr.Dataset()
    dataset = _as_dataset("zonal", [{"run": name, "climate": climate} for name, climate, _ in runs])
    for index, name in enumerate(("temperature", "humidity")):
        sections = np.array([fields[index] for _, _, fields in runs])
        dataset[f"zonal_{name}"] = ("zonal", "lev", "lat"), sections, {"units": _UNITS[name]}
    return dataset.assign_coords(
        lev=("lev", means.pressure, {"units": "hPa"}), lat=("lat", means.grid.lat, {"units": "degrees_north"})
    )
