"""Every number of a comparison, as CSV and netCDF."""

from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr

from nn_tools.comparison.card_rows import card_rows
from nn_tools.comparison.fields import RECIPES, Field, as_dataset, difference, plain_units
from nn_tools.comparison.matching import FORMAT, Comparison, Entry
from nn_tools.comparison.page import Fields
from nn_tools.report.csv_files import Table, write_csv


def _series(entry: Entry, fields: dict[str, Field]) -> Table:
    return [
        {"run": entry.name, "number": key.removeprefix("series_"), "units": plain_units(RECIPES[key].units)}
        | {"start_day": start, "end_day": end, "value": value}
        for key, field in fields.items()
        if key.startswith("series_") and field.intervals is not None
        for (start, end), value in zip(field.intervals, field.values, strict=True)
    ]


def _zonal_means(entry: Entry, fields: dict[str, Field]) -> Table:
    return [
        {"run": entry.name, "field": key, "units": plain_units(RECIPES[key].units)}
        | {"pressure_hPa": pressure, "latitude": latitude, "value": value, "uncertainty": uncertainty}
        for key, field in fields.items()
        if "lat" in field.axes and field.uncertainty is not None
        for (pressure, latitude), value, uncertainty in zip(
            product(field.axes.get("pressure", [np.nan]), field.axes["lat"]),
            field.values.flat,
            field.uncertainty.flat,
            strict=True,
        )
    ]


def write_tables(fields: Fields, folder: Path) -> list[str]:
    """Returns the files' names."""
    tables = {
        "numbers.csv": [
            {"run": entry.name, "climate": entry.climate.name, **row}
            for entry in fields
            for row in card_rows(entry.card)
        ],
        "series.csv": [row for entry, (found, _) in fields.items() for row in _series(entry, found)],
        "zonal_means.csv": [row for entry, (found, _) in fields.items() for row in _zonal_means(entry, found)],
    }
    for name, table in tables.items():
        if table:
            write_csv(table, folder / name)
    return [name for name, table in tables.items() if table]


def write_datasets(comparison: Comparison, fields: Fields, folder: Path) -> dict[Entry, str | None]:
    """A file for each run that has history, since their grids and times may differ. Returns the names."""
    names: dict[Entry, str | None] = dict.fromkeys(fields)
    for kind, entries in ("run", comparison.runs), ("reference", comparison.references):
        for position, entry in enumerate(entries, 1):
            if not (own := fields[entry][0]):
                continue
            others = {"bias_": entry.reference, "response_": entry.base}
            parts = [as_dataset(difference(own, fields[other][0]), start) for start, other in others.items() if other]
            dataset = xr.merge([as_dataset(own), *parts], join="exact", compat="identical")
            dataset.attrs = {"title": entry.name, "climate": entry.climate.name, "format": FORMAT.version}
            dataset.attrs |= {f"{start}from": other.name for start, other in others.items() if other}
            dataset.attrs["days_averaged"] = list(entry.run.window)
            names[entry] = name = f"{kind}-{position}.nc"
            dataset.to_netcdf(folder / name)
    return names
