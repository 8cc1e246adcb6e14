"""The emulated region of a step: convection, radiation and the entry of the surface fluxes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from aquaplanet.fields import PROFILE, SURFACE, Field
from aquaplanet.grid import Grid
from aquaplanet.ranks import Ranks
from aquaplanet.settings import Settings

type Arrays = dict[str, np.ndarray]  # (..., column), by name
type Sunlight = Callable[[float], tuple[np.ndarray, np.ndarray]]  # SOLIN and COSZRS, so many steps from now

# What the model records around any region.
OUTPUTS = {
    "NNTBSP": Field(PROFILE, "K", "Temperature before the emulated region"),
    "NNQBSP": Field(PROFILE, "kg/kg", "Specific humidity before the emulated region"),
    "NNVBSP": Field(PROFILE, "m/s", "Meridional wind before the emulated region"),
    "NNPSBSP": Field(SURFACE, "Pa", "Surface pressure before the emulated region"),
    "NNSHFBSP": Field(SURFACE, "W/m2", "Surface sensible heat flux of the previous step"),
    "NNLHFBSP": Field(SURFACE, "W/m2", "Surface latent heat flux of the previous step"),
    "NNBOUND": Field(SURFACE, "1", "Number of a physical bound that the column has left"),
    "NNTASP": Field(PROFILE, "K", "Temperature after the emulated region"),
    "NNQASP": Field(PROFILE, "kg/kg", "Specific humidity after the emulated region"),
    "NNDT": Field(PROFILE, "K/s", "Heating by the emulated region"),
    "NNDQ": Field(PROFILE, "kg/kg/s", "Moistening by the emulated region"),
    "PRECT": Field(SURFACE, "m/s", "Precipitation rate"),
    "TPHYSTND": Field(PROFILE, "K/s", "Heating by all physics"),
    "PHQ": Field(PROFILE, "kg/kg/s", "Moistening by all physics"),
}
# What closes a column's energy budget, in a region that has radiation.
RADIATION_OUTPUTS = {
    "PRECSC": Field(SURFACE, "m/s", "Frozen part of the precipitation rate"),
    "FSNT": Field(SURFACE, "W/m2", "Net downward solar flux at the model top"),
    "FSNS": Field(SURFACE, "W/m2", "Net downward solar flux at the surface"),
    "FLNT": Field(SURFACE, "W/m2", "Net upward longwave flux at the model top"),
    "FLNS": Field(SURFACE, "W/m2", "Net upward longwave flux at the surface"),
}


class Region(ABC):
    """One kind of physics. No column's result may depend on the others."""

    OUTPUTS: ClassVar[dict[str, Field]]  # its own history fields
    DEFAULT_OUTPUTS: ClassVar[tuple[str, ...]]  # what it adds to the default tape
    variables: tuple[str, ...]  # the inputs that it reads
    solin_timing = "current"
    lacking: frozenset[str] = frozenset()  # those of OUTPUTS that this run does not compute

    @abstractmethod
    def __init__(self, settings: Settings, folder: Path) -> None:
        """Refuse whatever would stop a run in this folder. This is part of `--check`, so it loads no kernel."""

    @abstractmethod
    def start(self, grid: Grid, ranks: Ranks) -> None:
        """Make ready for the first step."""

    @abstractmethod
    def step(self, inputs: Arrays, sunlight: Sunlight, wanted: Set[str]) -> Arrays:
        """NNDT, NNDQ, PRECT and at least the `wanted` of its own fields."""

    @abstractmethod
    def attributes(self) -> dict[str, Any]:
        """Its settings as history records them, by namelist key."""

    @abstractmethod
    def memory(self) -> Arrays:
        """All that an exact restart needs."""

    @abstractmethod
    def restore(self, memory: Arrays) -> None: ...
