"""Sparing a spin-up the years that the stratosphere's water takes to adjust."""

from pathlib import Path

import netCDF4

SLOW_LEVELS = 5  # those above 45 hPa


def settle_stratosphere(path: Path) -> None:
    """The slow levels have almost no source or sink, so in the end they hold the mean of the level beneath them."""
    with netCDF4.Dataset(path, "a") as data:
        weights = data["gw"][:]
        data["Q"][:, :SLOW_LEVELS] = data["Q"][0, SLOW_LEVELS].mean(axis=-1) @ weights / weights.sum()
