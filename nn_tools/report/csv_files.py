"""Tables as CSV files that are safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hybridcam.files import published

Table = list[dict[str, Any]]
_FORMULA_STARTS = ("=", "+", "-", "@")


def columns_of(table: Table) -> list[str]:
    return list(dict.fromkeys(key for row in table for key in row))


def write_csv(table: Table, path: Path, heading: Callable[[str], str] = str) -> None:
    columns = columns_of(table)
    with published(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(heading, columns))
        writer.writerows([_cell(row.get(column, "")) for column in columns] for row in table)


def _cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    return value
