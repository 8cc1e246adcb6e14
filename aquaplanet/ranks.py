"""Work spread over MPI ranks. Rank 0 runs the host; every rank holds one object, whose methods rank 0 calls."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from hybridcam.transposition import rows_by_column

type Arguments = Callable[[int], tuple[Any, ...]]  # for each rank


class _OneRank:
    """Stands in for a communicator where there is no MPI."""

    rank, size = 0, 1

    def scatter(self, items: list[Any]) -> Any:
        return items[0]

    def gather(self, item: Any) -> list[Any]:
        return [item]


def communicator() -> Any:
    """MPI's world under a launcher (MPICH, Open MPI, or srun with PMI or PMIx). Otherwise MPI is never loaded."""
    if not {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"} & os.environ.keys():
        return _OneRank()
    from mpi4py import MPI

    return MPI.COMM_WORLD


class Ranks:
    def __init__(self, world: Any) -> None:
        self._world = world
        self._held: Any = None
        self.size: int = world.size

    def serve(self) -> None:
        """Answer rank 0 until it calls `dismiss`."""
        while order := self._world.scatter(None):
            self._world.gather(self.obey(*order))

    def dismiss(self) -> None:
        self._world.scatter([None] * self.size)

    def create(self, kind: type, arguments: Arguments) -> None:
        """From rank 0: make each rank's object."""
        self.call(kind, arguments)

    def call(self, method: str | type, arguments: Arguments = lambda rank: ()) -> list[Any]:
        """From rank 0: call a method on every rank, and return the results or raise the first failure."""
        order = self._world.scatter([(method, arguments(rank)) for rank in range(self.size)])
        results = self._world.gather(self.obey(*order))
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def obey(self, method: str | type, arguments: tuple[Any, ...]) -> Any:
        """A failure is returned, since a rank that left the exchange would keep the others waiting."""
        try:
            if isinstance(method, str):
                return getattr(self._held, method)(*arguments)
            self._held = method(*arguments)
        except Exception as error:
            return error


class Rows(NamedTuple):
    """Arrays of shape (..., column) as one table with a row for each column, which is quick to split, send and join."""

    shapes: dict[str, tuple[int, ...]]  # without the column
    table: np.ndarray

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls({name: values.shape[:-1] for name, values in arrays.items()}, rows_by_column([*arrays.values()]))

    def arrays(self) -> dict[str, np.ndarray]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = np.split(np.ascontiguousarray(self.table.T), ends[:-1])
        return {name: part.reshape(*shape, -1) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}


class ColumnShares:
    """Splits arrays whose first axis is the global column among the ranks, and joins them."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        self._columns = columns

    def part(self, values: np.ndarray, rank: int) -> np.ndarray:
        return values.take(self._columns[rank], axis=0)

    def join(self, parts: list[np.ndarray]) -> np.ndarray:
        joined = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
        for columns, part in zip(self._columns, parts, strict=True):
            joined[columns] = part
        return joined
