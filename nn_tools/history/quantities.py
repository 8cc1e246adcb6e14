"""The units and plausible values of the history fields that have a meaning here."""

import re
from typing import NamedTuple


class Quantity(NamedTuple):
    """Units, and generous bounds that catch other units where a file's own label is absent or wrong."""

    units: str
    valid: tuple[float, float]


_FLUXES = ("NNSHFBSP", "NNLHFBSP", "SHFLX", "LHFLX", "SOLIN", "FSNT", "FSNS", "FLNT", "FLNS")
QUANTITIES = {
    **dict.fromkeys(("NNTBSP", "NNTASP", "NNTBP", "T", "TS"), Quantity("K", (80, 450))),
    **dict.fromkeys(("NNQBSP", "NNQASP", "NNQBP", "Q"), Quantity("kg/kg", (-0.01, 0.2))),
    **dict.fromkeys(("NNVBSP", "NNVBP", "U", "V"), Quantity("m/s", (-500, 500))),
    **dict.fromkeys(("NNPSBSP", "NNPS", "PS"), Quantity("Pa", (2e4, 2e5))),
    **dict.fromkeys(_FLUXES, Quantity("W/m2", (-1e4, 1e4))),
    "O3VMR": Quantity("m3/m3", (-1e-6, 1e-3)),
    "COSZRS": Quantity("1", (-1.001, 1.001)),
    "TPHYSTND": Quantity("K/s", (-0.1, 0.1)),
    "PHQ": Quantity("kg/kg/s", (-1e-4, 1e-4)),
    "PRECT": Quantity("m/s", (-1e-3, 1e-3)),
}
PROFILES = {name for name, it in QUANTITIES.items() if it.units not in ("Pa", "W/m2", "1")} - {"PRECT", "TS"}

# Temperature, humidity and surface pressure, in order of preference: SPCAM3's later names, the paper's, and CAM's own.
STATE_NAMES = (("NNTBSP", "NNQBSP", "NNPSBSP"), ("NNTBP", "NNQBP", "NNPS"), ("T", "Q", "PS"))

# The SPCAM3 of the paper registers these three with the units of other fields; their values are in SI units.
MISLABELLED = {"NNQBP": "K", "NNVBP": "K", "NNPS": "W/m2"}

_SPELLINGS = {
    "K": {"k", "kelvin", "degk"},
    "Pa": {"pa", "pascal", "pascals"},
    "kg/kg": {"kg/kg", "kgkg-1", "1"},
    "m3/m3": {"m3/m3", "m3m-3", "mol/mol", "molmol-1", "1"},
    "m/s": {"m/s", "ms-1"},
    "W/m2": {"w/m2", "wm-2"},
    "K/s": {"k/s", "ks-1"},
    "kg/kg/s": {"kg/kg/s", "kgkg-1s-1", "1/s", "s-1"},
    "1": {"1", "none", "unitless", "fraction", "-"},
}


def may_mean(stated: str, units: str) -> bool:
    """Whether a label spells these units, or says nothing: CAM leaves it out for some fields."""
    spelling = re.sub(r"[\s^*.]", "", stated).lower()
    return not spelling or spelling in _SPELLINGS.get(units, {units.lower()})
