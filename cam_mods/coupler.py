"""Network physics for a host written in Python, through the same core as the CAM source modifications."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cam_mods.bundle import Ensemble, read_normalisation
from cam_mods.bundle_files import Paths
from cam_mods.layout import FLUXES, Fields, Layout
from cam_mods.library import call, call_checked
from cam_mods.plausibility import require_plausible
from hybridcam.levels import VerticalGrid

_MEMORY = ("DT_PREV", "DQ_PREV", "DEFICIT")
OPTIONAL_FIELDS = (*FLUXES, "PRECSC", "NNQDEF")  # of history, which only some bundles give


@dataclass(eq=False)
class Tendencies:
    """What the host applies and records, as float32 profiles (level, column) and scalars (column,)."""

    heating: np.ndarray  # K/s
    moistening: np.ndarray  # kg/kg/s, after the limit that keeps humidity positive
    water_added: np.ndarray  # kg/m2/s, by that limit
    precipitation: np.ndarray  # kg/m2/s, evaporation less moistening; can be negative without the part rain_deficit
    out_of_range: np.ndarray  # the share of inputs outside the training range
    limited: np.ndarray  # the share of levels on which the water limit acted
    fluxes: dict[str, np.ndarray]  # W/m2: FSNT, FSNS, FLNT and FLNS, if a bundle predicts them all
    snow: np.ndarray | None  # kg/m2/s, the frozen part of the precipitation, with the part energy
    deficit: np.ndarray | None  # kg/m2, the next step's DEFICIT, with the part rain_deficit


@dataclass(frozen=True)
class Blowup:
    variable: str
    column: int  # from 0
    level: int  # from 1 at the top; 0 for a surface field
    value: float


def optional_fields(layouts: Sequence[Layout]) -> list[str]:
    """Those of OPTIONAL_FIELDS that a run with these bundles computes."""
    has_fluxes = any(all(map(layout.output_slice, FLUXES)) for layout in layouts)
    parts = {part for layout in layouts for part in layout.parts}
    return [*FLUXES] * has_fluxes + ["PRECSC"] * ("energy" in parts) + ["NNQDEF"] * ("rain_deficit" in parts)


class Coupler:
    """The mean tendencies of one or more bundles, each over those that predict it. Their inputs may differ.

    `variables` names what `step` needs. If `solin_timing` is "lagged", SOLIN must be the mean of the insolation at
    this step and the one before.
    """

    def __init__(self, bundle_paths: Paths, grid: VerticalGrid) -> None:
        self._ensemble = Ensemble(bundle_paths)
        self._nlev = grid.nlev
        levels = np.array([grid.p0, *grid.hyai, *grid.hybi])
        for member, path in enumerate(self._ensemble.paths, start=1):
            call_checked("ensemble_check", self._ensemble.handle, member, path, grid.nlev, levels)
            stated = read_normalisation(path, "model.txt", *self._ensemble.shapes[member - 1])
            assert stated.layout is not None
            require_plausible(stated.layout, stated.input_mean, stated.output_scale, path)
        self.layouts = layouts = [layout for layout in self._ensemble.layouts if layout]
        inputs = [name for layout in layouts for name in layout.variables]
        self.solin_timing, self.parts = layouts[0].solin_timing, layouts[0].parts
        inputs += ["DEFICIT"] * ("rain_deficit" in self.parts)
        self.variables = tuple(dict.fromkeys(["T", "Q", "PS", "LHFLX", *inputs]))
        self._fields = optional_fields(layouts)

    def step(self, columns: Mapping[str, ArrayLike], dt: float) -> Tendencies:
        """Tendencies for a step of dt seconds.

        If DT_PREV or DQ_PREV is left out, it takes its training mean. DEFICIT is then zero, and a gas is SPCAM3's.
        """
        fields = Fields(
            columns, [name for name in self.variables if name in columns or name not in _MEMORY], self._nlev
        )
        profiles = np.empty((3, self._nlev, fields.n_columns), np.float32)
        scalars = np.empty((10, fields.n_columns), np.float32)
        state = fields.n_columns, self._nlev, fields, ctypes.c_float(dt)
        call_checked("step", self._ensemble.handle, *state, profiles, scalars, self._ensemble.work_array())
        (heating, moistening, _), (added, rain, outside, limited, *radiation, snow, deficit) = profiles, scalars
        return Tendencies(
            *(heating, moistening, added, rain, outside, limited),
            fluxes=dict(zip(FLUXES, radiation, strict=True)) if "FSNT" in self._fields else {},
            snow=snow if "energy" in self.parts else None,
            deficit=deficit if "rain_deficit" in self.parts else None,
        )


def find_blowup(fields: Mapping[str, ArrayLike]) -> Blowup | None:
    """The first value that is not finite, or is a "T" outside 100-400 K or a "U" or "V" beyond 400 m/s."""
    place = (ctypes.c_int * 2)()
    for variable, field in fields.items():
        values = np.ascontiguousarray(field, np.float32)
        levels = values.reshape(len(values) if values.ndim > 1 else 1, -1)
        call("find_blowup", variable, levels.shape[1], len(levels), levels, place)
        column, level = place
        if column:
            return Blowup(variable, column - 1, level if values.ndim > 1 else 0, float(levels[level - 1, column - 1]))
    return None
