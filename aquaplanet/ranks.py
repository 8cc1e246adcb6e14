"""Work spread over MPI ranks. Rank 0 runs the host; every rank holds one object, whose methods rank 0 calls."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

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


class ColumnShares:
    """Splits arrays by the global columns that each rank holds, and joins them. The column axis is 0 or -1."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        self._columns = columns

    def part(self, arrays: dict[str, np.ndarray], rank: int, axis: int = -1) -> dict[str, np.ndarray]:
        return {name: values.take(self._columns[rank], axis) for name, values in arrays.items()}

    def join(self, parts: list[dict[str, np.ndarray]], axis: int = -1) -> dict[str, np.ndarray]:
        joined = {}
        for name, first in parts[0].items():
            shape = list(first.shape)
            shape[axis] = sum(map(len, self._columns))
            joined[name] = np.empty(shape, first.dtype)
            for columns, part in zip(self._columns, parts, strict=True):
                joined[name][columns if axis == 0 else (..., columns)] = part[name]
        return joined
