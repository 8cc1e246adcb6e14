"""The columns in which two runs are compared."""

from dataclasses import dataclass

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.grids import GaussianGrid
from nn_tools.history import Tape
from nn_tools.history.grid import DEGREES

SAMPLED_LONGITUDES = 8  # the paper keeps every 16th of 128


@dataclass(frozen=True)
class Columns:
    """Zonal means are taken over `longitudes` (degrees), after regridding to `target` if there is one."""

    longitudes: tuple[float, ...]
    sampled: bool = True  # whether the paper's columns are wanted too
    target: GaussianGrid | None = None

    @property
    def samples(self) -> slice:
        """The paper's columns among the longitudes, or all of them if their number is no multiple of the paper's."""
        count = len(self.longitudes)
        stride = 1 if count % SAMPLED_LONGITUDES else count // SAMPLED_LONGITUDES
        return slice(0, count * self.sampled, stride)


def positions(longitudes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The indices of those longitudes that are among the wanted."""
    return np.flatnonzero(np.any(np.abs(longitudes[:, None] - wanted) <= DEGREES, axis=1))


def require_global(tape: Tape) -> None:
    if not tape.grid.is_global:
        grid = tape.grid
        raise Refusal(
            f"{tape.files[0].path} does not hold a global Gaussian grid: it has {grid.lat.size} latitudes from "
            f"{grid.lat[0]:.4g} to {grid.lat[-1]:.4g}, and {grid.lon.size} longitudes from {grid.lon[0]:.4g} to "
            f"{grid.lon[-1]:.4g}"
        )


def shared_columns(run: Tape, reference: Tape) -> Columns:
    """The longitudes that both have, however each was thinned. Runs on different grids meet on the coarser."""
    tapes = (run, reference)
    for tape in tapes:
        require_global(tape)
    attributes = [tape.files[0].attributes for tape in tapes]
    grids = [
        GaussianGrid(tape.grid.lat.size, tape.grid.lon.size * int(stated.get("hist_lon_stride", 1)))
        for tape, stated in zip(tapes, attributes, strict=True)
    ]
    shared = reference.grid.lon[positions(reference.grid.lon, run.grid.lon)]
    was_thinned = shared.size == min(tape.grid.lon.size for tape in tapes) and not any(
        "regridded_from" in stated for stated in attributes
    )
    if grids[0] != grids[1] and not (grids[0].nlat == grids[1].nlat and was_thinned):
        target = min(grids, key=lambda grid: grid.ncol)
        return Columns(tuple(target.longitudes), target=target)
    if not shared.size:
        raise Refusal(f"{run.files[0].path} and {reference.files[0].path} have no longitude in common")
    return Columns(tuple(shared))
