"""The forcing that a file records, and how two runs' forcings differ."""

import math
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hybridcam.climates import CONTROL, GASES, SST_OFFSET, Forcing, forcing_in
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, read_groups
from hybridcam.settings import read_settings_text
from nn_tools.history.grid import HistoryGrid

SEA_SURFACE_FIELDS = ("TS", "NNTS")
_ORBIT = ("obliq", "eccen", "mvelp")
_SEA = (SST_OFFSET, "sst_pattern", "bndtvs")
_UNNAMED = "one with a mean of"
_KELVIN = 0.006  # the offset that a field shows is rounded to 0.01 K


def stated_forcing(attributes: Mapping[str, Any]) -> Forcing:
    """From the builtin host's global attributes."""
    found = forcing_in({key.lower(): value for key, value in attributes.items()})
    found = {key: value.item() if isinstance(value, np.generic) else value for key, value in found.items()}
    if "perpetual_run" in found:
        found["perpetual_run"] = bool(found["perpetual_run"])
    # An empty attribute is one that tools drop, and that the first release did not write.
    return {"bndtvs": ""} | found if "sst_pattern" in found else found


def sea_forcing(grid: HistoryGrid, sea_surface: np.ndarray) -> Forcing:
    """What a field of sea surface temperature (lat, lon; K) shows of the paper's pattern and its offset."""
    z = np.sin(0.5 * np.pi * np.minimum(np.abs(grid.lat - 5) / np.where(grid.lat > 5, 55, 65), 1)) ** 2
    offset = sea_surface - (275.16 + 13.5 * (2 - z - z**2))[:, None]  # Andersen and Kuang (2012)
    if np.ptp(offset) >= 1:
        return {"sst_pattern": f"{_UNNAMED} {grid.area @ sea_surface.mean(axis=1):.1f} K"}
    per_kelvin = 100 if np.ptp(offset) < 0.02 else 4  # a field that was regridded or rounded says less
    rounded = round(float(grid.area @ offset.mean(axis=1)) * per_kelvin) / per_kelvin
    return {SST_OFFSET: rounded, "sst_pattern": "andkua", "bndtvs": ""}


def namelist_forcing(history: Path, case: str | None) -> Forcing:
    """From the atm_in beside a file, if it is that case's. SPCAM3 writes no forcing into its history."""
    for folder in (history.parent, *([history.resolve().parent] if history.is_symlink() else [])):
        if (path := folder / "atm_in").is_file():
            keys = _namelist(path, path.stat().st_mtime_ns)
            if keys and case in (None, keys.get("caseid")):
                return _forcing_of(keys)
    return {}


@lru_cache(maxsize=16)
def _namelist(path: Path, changed: int) -> dict[str, Any]:
    try:
        return read_groups(read_settings_text(path), path).get(GROUP, {})
    except Refusal:
        return {}  # The history is readable without it, and whoever compares runs is told that it has no forcing.


def _forcing_of(keys: dict[str, Any]) -> Forcing:
    """A key that is left out has SPCAM3's default."""
    found = {**GASES, "scon": CONTROL["scon"], "perpetual_run": False, SST_OFFSET: 0.0}
    if "iyear_ad" in keys:
        year = keys["iyear_ad"]
        found |= {key: CONTROL[key] if year == 1950 else f"that of the year {year}" for key in _ORBIT}
    found |= forcing_in(keys)
    is_spcam3 = "absems_data" in keys  # whose aquaplanet makes no use of its bndtvs
    if keys.get("aqua_andkua") and (is_spcam3 or keys.get("bndtvs", "") in ("", "none")):
        changes = [key for key in ("aqua_uniform", "aqua_3kw1") if keys.get(key)]
        return {"sst_pattern": " with ".join(["andkua", *changes])} | found | {"bndtvs": ""}
    return {key: value for key, value in found.items() if key not in _SEA}  # a file's name is not its content


def differing_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """The keys that both record, that act in both, and whose values differ."""
    idle = set()
    if not (first.get("perpetual_run", True) and second.get("perpetual_run", True)):
        idle.add("perpetual_ymd")
    patterns = [str(forcing.get("sst_pattern")) for forcing in (first, second)]
    may_be_named = sum(it.startswith(_UNNAMED) for it in patterns) == 1 and "andkua" not in patterns
    if first.get("bndtvs") or second.get("bndtvs") or may_be_named:
        idle.add("sst_pattern")
    shared = [key for key in CONTROL if key in first and key in second and key not in idle]
    return [key for key in shared if not _same(key, first[key], second[key])]


def _same(key: str, a: Any, b: Any) -> bool:
    if not (isinstance(a, int | float) and isinstance(b, int | float)):
        return str(a).lower() == str(b).lower()
    if key == "perpetual_ymd":  # only the day of the year acts
        return a % 10000 == b % 10000
    return math.isclose(a, b, rel_tol=1e-6, abs_tol=_KELVIN if key == SST_OFFSET else 0)


def forcing_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Such as "co2vmr is 0.00071 against 0.000355". A key that only one of the two records is no difference."""
    return [f"{key} is {shown(first[key])} against {shown(second[key])}" for key in differing_keys(first, second)]


def shown(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value) or "none"
