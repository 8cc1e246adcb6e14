"""Tables of float32 rows in .npy files, written and read a piece at a time so that memory does not grow with them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from hybridcam.errors import Refusal

_DTYPE = np.dtype("<f4")
_ROWS_PER_BLOCK = 32  # read in one piece: about one latitude circle of one time step
_ROWS_IN_MEMORY = 131072  # mixed row by row: 4096 blocks from anywhere in the file


def start_rows(path: Path, shape: tuple[int, int]) -> BinaryIO:
    """A new file with its header written, ready for the rows."""
    file = path.open("wb")
    npy.write_array_header_1_0(file, {"descr": _DTYPE.str, "fortran_order": False, "shape": shape})
    return file


class RowFile:
    """Reads without mapping the file, whose pages would count as the process's memory."""

    def __init__(self, path: Path, shape: tuple[int, int]) -> None:
        self.path = path
        self.count, self.width = shape
        self._row_bytes = self.width * _DTYPE.itemsize
        try:
            with path.open("rb") as file:
                npy.read_magic(file)
                header = npy.read_array_header_1_0(file)
                self._start = file.tell()
        except (OSError, ValueError) as error:
            raise Refusal(f"{path} cannot be read ({error})") from error
        if header != (shape, False, _DTYPE) or path.stat().st_size != self._start + self.count * self._row_bytes:
            raise Refusal(f"{path} is truncated or altered: it should hold {self.count} x {self.width} float32 values")

    def read(self, starts: Sequence[int], length: int, into: np.ndarray | None = None) -> np.ndarray:
        """Blocks of `length` rows, joined. One that reaches the end of the file is shorter."""
        rows = np.empty((len(starts) * length, self.width), _DTYPE) if into is None else into
        room, row_bytes, filled = rows.data.cast("B"), self._row_bytes, 0
        with self.path.open("rb", buffering=0) as file:
            for start in starts:
                size = min(length, self.count - start) * row_bytes
                if os.preadv(file.fileno(), [room[filled : filled + size]], self._start + start * row_bytes) != size:
                    raise Refusal(f"{self.path} was cut short while it was being read")
                filled += size
        return rows[: filled // row_bytes]


def in_order(files: Sequence[RowFile], rows: int, most: int | None = None) -> Iterator[list[np.ndarray]]:
    """The files' rows in pieces of about `rows`: all of them, or about `most` from blocks spread evenly over them."""
    count = files[0].count
    if most is None or most >= count:
        for start in range(0, count, rows):
            yield [file.read([start], rows) for file in files]
        return
    # Steps of the golden ratio do not fall in with the period of a grid, as equal steps could.
    blocks = np.arange(-(-most // _ROWS_PER_BLOCK)) * 0.6180339887498949 % 1 * -(-count // _ROWS_PER_BLOCK)
    starts = (np.unique(blocks.astype(np.int64)) * _ROWS_PER_BLOCK).tolist()
    per_piece = max(1, rows // _ROWS_PER_BLOCK)
    for first in range(0, len(starts), per_piece):
        yield [file.read(starts[first : first + per_piece], _ROWS_PER_BLOCK) for file in files]


def shuffled(
    files: Sequence[RowFile], batch_size: int, batches: int, random: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """Batches of rows drawn without replacement; there must be at least batches*batch_size rows."""
    starts = random.permutation(np.arange(0, files[0].count, _ROWS_PER_BLOCK))
    per_load = -(-max(_ROWS_IN_MEMORY, batch_size) // _ROWS_PER_BLOCK)
    room = min(per_load, len(starts)) * _ROWS_PER_BLOCK + batch_size
    pools, left = [np.empty((room, file.width), _DTYPE) for file in files], 0
    for first in range(0, len(starts), per_load):
        chosen = np.sort(starts[first : first + per_load]).tolist()
        for pool, file in zip(pools, files, strict=True):
            added = len(file.read(chosen, _ROWS_PER_BLOCK, pool[left:]))
        order = random.permutation(left + added)
        while len(order) >= batch_size:
            yield [pool.take(order[:batch_size], axis=0) for pool in pools]
            order = order[batch_size:]
            batches -= 1
            if not batches:
                return
        left = len(order)
        for pool in pools:
            pool[:left] = pool[order]
