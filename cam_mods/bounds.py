"""The physical bounds that no reference run leaves, checked by the core for any host."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cam_mods.layout import Fields
from cam_mods.library import call, vocabulary
from hybridcam.errors import Refusal

_VARIABLES = ("T", "Q", "PS", "SHFLX", "LHFLX")
_DEPARTURE = np.dtype([("column", np.intc), ("level", np.intc), ("value", np.float32)])  # as in hybrid_bounds.F90


class Breach(NamedTuple):
    """One place at which a bound is left."""

    bound: str
    column: int  # from 0
    level: int  # from 1 at the top; 0 for a surface field
    value: float


def statements() -> list[str]:
    """The bounds in words. History numbers them from 1, in this order."""
    return list(vocabulary("bound"))


class Bounds:
    """For levels whose pressure is fixed + following * PS, in Pa."""

    def __init__(self, fixed: ArrayLike, following: ArrayLike) -> None:
        self._levels = np.array([fixed, following], np.float64)

    def check(self, columns: Mapping[str, ArrayLike]) -> tuple[np.ndarray, list[Breach]]:
        """For each column the number of the last bound that it has left, or 0; and a place for each such bound.

        Those of T, Q, PS, SHFLX and LHFLX that are given are checked.
        """
        if "Q" in columns and not ("T" in columns and "PS" in columns):
            raise Refusal("the bounds on Q need T and PS")
        nlev, names = self._levels.shape[1], statements()
        fields = Fields(columns, [name for name in _VARIABLES if name in columns], nlev)
        left, found = np.empty(fields.n_columns, np.float32), np.empty(len(names), _DEPARTURE)
        call("check_bounds", fields.n_columns, nlev, self._levels, fields, left, found)
        places = zip(names, found.tolist(), strict=True)
        return left, [Breach(name, column - 1, level, value) for name, (column, level, value) in places if column]
