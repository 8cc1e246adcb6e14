"""Which history fields make each network variable, in both generations of SPCAM3's names."""

from typing import NamedTuple

from hybridcam.errors import Refusal
from nn_tools.history.file import HistoryFile


class Quantity(NamedTuple):
    """Units, and generous bounds that catch other units where a file's own label is absent or wrong."""

    units: str
    valid: tuple[float, float]


class Recipe(NamedTuple):
    """A variable is `field`, or (field - before)/1800 s, from this step's record or the one before it."""

    field: str
    before: str | None = None
    lagged: bool = False

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field, self.before) if self.before else (self.field,)


_SCALAR_OUTPUTS = ("FSNT", "FSNS", "FLNT", "FLNS", "PRECT")
_FLUXES = ("NNSHFBSP", "NNLHFBSP", "SHFLX", "LHFLX", "SOLIN", "FSNT", "FSNS", "FLNT", "FLNS")
QUANTITIES = {
    **dict.fromkeys(("NNTBSP", "NNTASP", "NNTBP"), Quantity("K", (80, 450))),
    **dict.fromkeys(("NNQBSP", "NNQASP", "NNQBP"), Quantity("kg/kg", (-0.01, 0.2))),
    **dict.fromkeys(("NNVBSP", "NNVBP"), Quantity("m/s", (-500, 500))),
    **dict.fromkeys(("NNPSBSP", "NNPS"), Quantity("Pa", (2e4, 2e5))),
    **dict.fromkeys(_FLUXES, Quantity("W/m2", (-1e4, 1e4))),
    "O3VMR": Quantity("m3/m3", (-1e-6, 1e-3)),
    "COSZRS": Quantity("1", (-1.001, 1.001)),
    "TPHYSTND": Quantity("K/s", (-0.1, 0.1)),
    "PHQ": Quantity("kg/kg/s", (-1e-4, 1e-4)),
    "PRECT": Quantity("m/s", (-1e-3, 1e-3)),
}
PROFILES = {name for name, quantity in QUANTITIES.items() if quantity.units not in ("Pa", "W/m2", "1")} - {"PRECT"}

# The SPCAM3 of the paper registers these three with the units of other fields; their values are in SI units.
_MISLABELLED = {"NNQBP": "K", "NNVBP": "K", "NNPS": "W/m2"}

_COMMON = {name: Recipe(name) for name in ("SOLIN", "COSZRS", "O3VMR", *_SCALAR_OUTPUTS)}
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


def generation(file: HistoryFile) -> str:
    """The key of RECIPES whose names the file has most of."""
    counts = {
        key: sum(name in file for name in {n for r in recipes.values() for n in r.fields if n.startswith("NN")})
        for key, recipes in RECIPES.items()
    }
    if not any(counts.values()):
        raise Refusal(f"{file.path} has no variable NNTBSP (or NNTBP), so it is not a tape of training fields")
    return max(counts, key=counts.__getitem__)


def require_field(file: HistoryFile, name: str) -> None:
    """Refuse a field that is missing, averaged in time, in other units or of the wrong shape."""
    if file.is_averaged(name):
        raise Refusal(f"{file.path}: {name} is averaged in time; samples need instantaneous fields ('{name}:I')")
    variable = file.dataset.variables[name]
    if str(getattr(variable, "units", "")).strip() != _MISLABELLED.get(name):
        file.require_units(name, QUANTITIES[name].units)
    if ("lev" in variable.dimensions) != (name in PROFILES):
        kind = "a profile" if name in PROFILES else "a surface field"
        raise Refusal(f"{file.path}: {name} has dimensions {variable.dimensions}, but must be {kind}")
