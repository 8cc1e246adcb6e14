"""Telling the host's netCDF files from those that another program has made or changed."""

import zlib
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

COUNT = slice(4, 8)  # the bytes that count a file's records
_FORMAT = "NETCDF3_64BIT_OFFSET"
_MAY_DIFFER = {"nn_bundles"}  # they may be moved during a run
_CHUNK = 1 << 22


def checksum(path: Path, size: int) -> int:
    """CRC-32 of a file's first `size` bytes, from after the count of records."""
    with path.open("rb") as file:
        file.seek(COUNT.stop)
        crc = 0
        while chunk := file.read(min(_CHUNK, max(size - file.tell(), 0))):
            crc = zlib.crc32(chunk, crc)
    return crc


def outline(path: Path) -> tuple[int, bytes] | None:
    """The size and the header, which tools change with anything else. It is quick enough to ask at every record."""
    try:
        with path.open("rb") as file:
            return path.stat().st_size, file.read(16384)
    except FileNotFoundError:
        return None


def count_records(path: Path) -> int | None:
    """None if it is not a netCDF file with times."""
    try:
        with netCDF4.Dataset(path) as data:
            return len(data.dimensions["time"])
    except (OSError, KeyError):
        return None


def has_header(path: Path, header: bytes) -> bool:
    """Whether a file has the variables and constants of a header, and no attribute that the header lacks.

    Bytes are not compared, since another release may write further attributes.
    """
    try:
        # The library reads ahead, which in memory is an error.
        with netCDF4.Dataset(path) as found, netCDF4.Dataset("header", memory=header + bytes(65536)) as ours:
            return (
                found.data_model == _FORMAT
                and list(found.variables) == list(ours.variables)
                and _attributes_among(found, ours)
                and all(_same_variable(found[name], ours[name]) for name in ours.variables)
            )
    except (OSError, RuntimeError):
        return False


def _attributes_among(found: Any, ours: Any) -> bool:
    theirs, own = found.__dict__, ours.__dict__
    return all(key in own and np.array_equal(theirs[key], own[key]) for key in theirs.keys() - _MAY_DIFFER)


def _same_variable(found: netCDF4.Variable, ours: netCDF4.Variable) -> bool:
    if (found.dimensions, found.dtype) != (ours.dimensions, ours.dtype) or not _attributes_among(found, ours):
        return False
    if "time" in ours.dimensions:
        return found.shape[1:] == ours.shape[1:]
    return found.shape == ours.shape and np.allclose(found[...], ours[...], rtol=1e-9, atol=0)


def cut_back(path: Path, records: int, size: int) -> None:
    """Return a file to the moment when it held so many records and bytes."""
    if path.stat().st_size > size:
        with path.open("r+b") as file:
            file.seek(COUNT.start)
            file.write(records.to_bytes(4))
            file.truncate(size)
