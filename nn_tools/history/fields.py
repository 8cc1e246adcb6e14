"""Which history fields make each network variable, in both generations of SPCAM3's names."""

from typing import NamedTuple

import numpy as np

from hybridcam.errors import Refusal
from nn_tools.history.file import HistoryFile
from nn_tools.history.quantities import PROFILES


class Recipe(NamedTuple):
    """A variable is `field`, or (field - before)/1800 s, from this step's record or the one before it."""

    field: str
    before: str | None = None
    lagged: bool = False

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field, self.before) if self.before else (self.field,)


_SCALAR_OUTPUTS = ("FSNT", "FSNS", "FLNT", "FLNS", "PRECT")
_COMMON = {name: Recipe(name) for name in ("SOLIN", "COSZRS", "O3VMR", "TS", *_SCALAR_OUTPUTS)}
RECIPES = {
    # The state just before and just after the emulated region. The fluxes recorded already are the last step's.
    "region": {
        **_COMMON,
        "T": Recipe("NNTBSP"),
        "Q": Recipe("NNQBSP"),
        "V": Recipe("NNVBSP"),
        "PS": Recipe("NNPSBSP"),
        "SHFLX": Recipe("NNSHFBSP"),
        "LHFLX": Recipe("NNLHFBSP"),
        "DT": Recipe("NNTASP", "NNTBSP"),
        "DQ": Recipe("NNQASP", "NNQBSP"),
        "DT_PREV": Recipe("NNTASP", "NNTBSP", lagged=True),
        "DQ_PREV": Recipe("NNQASP", "NNQBSP", lagged=True),
    },
    # The time of the paper: the state before any physics, and the tendencies of all physics.
    "all-physics": {
        **_COMMON,
        "T": Recipe("NNTBP"),
        "Q": Recipe("NNQBP"),
        "V": Recipe("NNVBP"),
        "PS": Recipe("NNPS"),
        "SHFLX": Recipe("SHFLX", lagged=True),
        "LHFLX": Recipe("LHFLX", lagged=True),
        "DT": Recipe("TPHYSTND"),
        "DQ": Recipe("PHQ"),
        "DT_PREV": Recipe("TPHYSTND", lagged=True),
        "DQ_PREV": Recipe("PHQ", lagged=True),
    },
}
TRAINING_FIELDS = {name for recipes in RECIPES.values() for recipe in recipes.values() for name in recipe.fields}
TARGET_FIELDS = {recipes[variable].field for recipes in RECIPES.values() for variable in ("DT", "DQ")}
_LATTICE_SAMPLE = 50_000  # values


def is_training_file(file: HistoryFile) -> bool:
    return any(name in file.fields and not file.is_averaged(name) for name in TARGET_FIELDS)


def generation(file: HistoryFile) -> str | None:
    """The key of RECIPES whose names the file has most of."""
    own = {key: {n for it in recipes.values() for n in it.fields if n[:2] == "NN"} for key, recipes in RECIPES.items()}
    counts = {key: sum(name in file for name in names) for key, names in own.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def require_field(file: HistoryFile, name: str) -> None:
    """Refuse a field that is missing, averaged in time, imprecise, in other units or of the wrong shape."""
    field = file.field(name)
    if field.statistic == "unknown":
        raise Refusal(
            f"{file.path}: {name} has lost its attributes, and its time bounds do not show it to be an instant"
        )
    if field.statistic != "point":
        raise Refusal(f"{file.path}: {name} is averaged in time; samples need instantaneous fields ('{name}:I')")
    if field.lost_precision:
        raise _imprecise(file, name, f"is {field.lost_precision}")
    file.require_quantity(name)
    if ("lev" in field.dimensions) != (name in PROFILES) or "ilev" in field.dimensions:
        kind = "a profile" if name in PROFILES else "a surface field"
        raise Refusal(f"{file.path}: {name} has dimensions {field.dimensions}, but must be {kind}")


def require_precision(file: HistoryFile, name: str, values: np.ndarray) -> None:
    """Refuse a record that was packed or rounded once, though no attribute says so: its values lie on a lattice."""
    distinct = np.unique(values.ravel()[:: -(-values.size // _LATTICE_SAMPLE)])
    if distinct.size > 100:
        gaps = np.diff(distinct)
        step, rounding = gaps.min(), np.spacing(np.abs(distinct).max())
        if step > 8 * rounding and np.count_nonzero(gaps <= step + 2 * rounding) >= max(8, gaps.size / 200):
            raise _imprecise(file, name, f"was packed or rounded to steps of {step:.2g}")


def _imprecise(file: HistoryFile, name: str, how: str) -> Refusal:
    return Refusal(
        f"{file.path}: {name} {how}. Tendencies are small differences that need full precision, "
        "so use the history as the host wrote it; lossless compression is safe"
    )
