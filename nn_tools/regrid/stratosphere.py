"""Sparing a spin-up the years that the stratosphere's water takes to adjust."""

from pathlib import Path

import netCDF4

from nn_tools.regrid.saturation import cap_supersaturation

SLOW_LEVELS = 5  # those above 45 hPa


def settle_stratosphere(path: Path) -> None:
    """The slow levels have almost no source or sink, so in the end they hold the mean of the level beneath them.

    Each keeps its pattern, and stays within saturation. The file is one that the builtin host wrote.
    """
    with netCDF4.Dataset(path, "a") as data:
        humidity = data["Q"][0, : SLOW_LEVELS + 1].astype(float) + 1e-12  # a dry level is filled evenly
        means = (humidity.mean(axis=-1) @ data["gw"][:])[:, None, None]
        data["Q"][0, :SLOW_LEVELS] = (humidity * means[-1] / means)[:-1]
    cap_supersaturation(path)
