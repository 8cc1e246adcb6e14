"""Making an initial file small enough to ship."""

from pathlib import Path

import netCDF4

from hybridcam.files import published

SIGNIFICANT_BITS = 16  # 0.002 K in temperature, 0.5 Pa in surface pressure


def compress_initial(source: Path, target: Path) -> None:
    """Copy an initial file as netCDF-4, with its fields in rounded single precision."""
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
            copy[...] = variable[...]
