"""The emulated region of a reference run, with its cloud models spread over MPI ranks.

Rank 0 runs the host and holds a share of the cloud models. The other ranks hold only theirs, and serve its calls.
A column's result does not depend on its companions, and restarts are stored by global column, so neither depends on
the number of ranks.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from aquaplanet.grid import Grid
from aquaplanet.settings import Settings
from cam_mods.errors import Refusal

_BLOCK = 16  # cloud models that advance together
_PATCH_ROWS = 4

type Arrays = dict[str, np.ndarray]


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


def share_columns(grid: Grid, ranks: int) -> list[np.ndarray]:
    """Deal out blocks of columns along meridians, so that each rank gets both day and night, and all latitudes.

    A rank then orders its columns in compact patches, since only a block that is wholly dark skips the shortwave.
    """
    by_meridian = np.arange(grid.ncol).reshape(grid.nlat, grid.nlon).T.ravel()
    block = np.arange(grid.ncol) // _BLOCK
    if ranks > block[-1] + 1:
        raise Refusal(f"the {grid.nlat}x{grid.nlon} grid has work for at most {block[-1] + 1} ranks, not {ranks}")
    owner = (block + block // ranks) % ranks
    shares = [by_meridian[owner == rank] for rank in range(ranks)]
    return [share[np.argsort(share // grid.nlon // _PATCH_ROWS, kind="stable")] for share in shares]


class Worker:
    """One rank's cloud models."""

    def __init__(self, world: Any) -> None:
        self._world = world
        self._physics: Any = None

    def serve(self) -> None:
        """Answer rank 0 until it calls `dismiss`."""
        while order := self._world.scatter(None):
            self._world.gather(self.obey(*order))

    def dismiss(self) -> None:
        self._world.scatter([None] * self._world.size)

    def call(self, method: str, arguments: Callable[[int], tuple[Any, ...]] = lambda rank: ()) -> list[Any]:
        """From rank 0: call a method on every rank, and return the results or raise the first failure."""
        order = self._world.scatter([(method, arguments(rank)) for rank in range(self._world.size)])
        results = self._world.gather(self.obey(*order))
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def obey(self, method: str, arguments: tuple[Any, ...]) -> Any:
        """A failure is returned, since a rank that left the exchange would keep the others waiting."""
        try:
            if method == "create":
                from aquaplanet.superparameterization import Superparameterization

                self._physics = Superparameterization(*arguments)
                return None
            return getattr(self._physics, method)(*arguments)
        except Exception as error:
            return error

    @property
    def ranks(self) -> int:
        return self._world.size


class ReferencePhysics:
    """Superparameterization's interface, over all columns in their global order."""

    variables = ("T", "Q", "U", "V", "O3VMR", "PINT", "PMID", "SHFLX", "LHFLX", "TS", "SOLIN", "COSZRS")
    solin_timing = "current"

    def __init__(self, settings: Settings, grid: Grid, worker: Worker) -> None:
        self._worker = worker
        self._columns = share_columns(grid, worker.ranks)
        self._column_count = grid.ncol
        worker.call("create", lambda rank: (settings, settings.gases(), self._columns[rank], settings.dtime))

    def step(self, inputs: Arrays) -> Arrays:
        needed = {name: inputs[name] for name in self.variables}
        return self._join(self._worker.call("step", lambda rank: (self._share(needed, rank, -1),)), -1)

    def cross_sections(self) -> Arrays:
        return self._join(self._worker.call("cross_sections"), -1)

    def memory(self) -> Arrays:
        return self._join(self._worker.call("memory"), 0)

    def restore(self, memory: Arrays) -> None:
        self._worker.call("restore", lambda rank: (self._share(memory, rank, 0),))

    def _share(self, arrays: Arrays, rank: int, axis: int) -> Arrays:
        return {name: values.take(self._columns[rank], axis) for name, values in arrays.items()}

    def _join(self, parts: list[Arrays], axis: int) -> Arrays:
        joined = {}
        for name, first in parts[0].items():
            shape = list(first.shape)
            shape[axis] = self._column_count
            joined[name] = np.empty(shape, first.dtype)
            for columns, part in zip(self._columns, parts, strict=True):
                joined[name][columns if axis == 0 else (..., columns)] = part[name]
        return joined
