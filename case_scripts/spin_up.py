"""Making a small initial file by running the reference model."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cam_mods.errors import Refusal
from cam_mods.files import published
from cam_mods.namelist_reader import GROUP
from case_scripts import case_runner
from case_scripts.case import Case
from case_scripts.case_creation import create, steps_in
from case_scripts.namelist import parse_overrides
from case_scripts.settings import HostName

SIGNIFICANT_BITS = 16  # 0.002 K in temperature, 0.5 Pa in surface pressure
SLOW_LEVELS = 5  # those above 45 hPa, whose water takes years to adjust


def spin_up_overrides(host: HostName, days: float) -> str:
    """No training tape, and an initial file at the end. SPCAM3 can write one only at the start of a day or month."""
    inithist = "ENDOFRUN" if host == "builtin" else "MONTHLY" if days >= 31 else "DAILY"
    return f"inithist = '{inithist}'\nfincl2 = ''\n"


def _settled_humidity(data: Any) -> Any:
    """The slow levels have almost no source or sink, so in the end they hold the mean of the level beneath them."""
    humidity, weights = data["Q"][...], data["gw"][:]
    humidity[:, :SLOW_LEVELS] = humidity[0, SLOW_LEVELS].mean(axis=-1) @ weights / weights.sum()
    return humidity


def compress_initial(source: Path, target: Path, settle: bool = False) -> None:
    """Copy an initial file as netCDF-4, with its fields in rounded single precision."""
    import netCDF4

    with published(target) as scratch, netCDF4.Dataset(source) as old, netCDF4.Dataset(scratch, "w") as new:
        new.setncatts(old.__dict__)
        for name, dimension in old.dimensions.items():
            new.createDimension(name, len(dimension))
        for name, variable in old.variables.items():
            if {"lat", "lon"} <= set(variable.dimensions):
                copy = new.createVariable(
                    name,
                    "f4",
                    variable.dimensions,
                    compression="zlib",
                    complevel=9,
                    significant_digits=SIGNIFICANT_BITS,
                    quantize_mode="BitRound",
                )
            else:
                copy = new.createVariable(name, variable.dtype, variable.dimensions)
            copy.setncatts({key: value for key, value in variable.__dict__.items() if key != "_FillValue"})
            copy[...] = _settled_humidity(old) if settle and name == "Q" else variable[...]


def spin_up_case(out: Path, climate: str, grid: str, days: float, overrides: str, initial: Path | None) -> Case:
    """The case beside `out` that makes it: a new one, or that of an earlier attempt with the same settings."""
    if out.exists():
        raise Refusal(f"{out} already exists, and is never overwritten; choose another name")
    folder = out.with_name(f"{out.stem}.spin-up")
    values = {"climate": climate, "physics": "sp", "grid": grid, "steps": steps_in(days, overrides)}
    overrides = spin_up_overrides("builtin", days) + overrides
    if not folder.exists():
        return create(folder, values, overrides, initial)
    case = Case.open(folder)
    same_keys = parse_overrides(overrides, "--set")[GROUP].items() <= case.overrides()[GROUP].items()
    old = case.settings
    same_start = (old.climate, old.grid, bool(old.initial)) == (climate, grid, bool(initial))
    steps = steps_in(days, overrides)
    if not (same_keys and same_start and old.steps <= steps):
        raise Refusal(f"{folder} holds a spin-up with other settings; repeat those, or remove the folder")
    return case_runner.extend(case, steps - old.steps) if steps > old.steps else case


def finish_spin_up(case: Case, out: Path, ranks: int, watch: Callable[[int], None], keep: bool, settle: bool) -> None:
    status = case_runner.run(case, ranks, watch=watch)
    if status.state != "completed":
        raise Refusal(f"{case.folder}: the spin-up {status}")
    compress_initial(case.last_initial_file(), out, settle)
    if not keep:
        shutil.rmtree(case.folder)
