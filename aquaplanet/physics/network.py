"""The emulated region of a hybrid run: the network, through the coupler that CAM also uses."""

from collections.abc import Set
from pathlib import Path
from typing import Any, ClassVar

from aquaplanet.fields import SURFACE, Field
from aquaplanet.grid import Grid
from aquaplanet.physics.region import RADIATION_OUTPUTS, Arrays, Region, Sunlight
from aquaplanet.ranks import Ranks
from aquaplanet.settings import Settings
from cam_mods.coupler import OPTIONAL_FIELDS, Coupler, optional_fields
from hybridcam.constants import WATER_DENSITY
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS


class NetworkRegion(Region):
    OUTPUTS: ClassVar = {
        "NNQADD": Field(SURFACE, "kg/m2/s", "Water added to keep humidity positive"),
        "NNQLIM": Field(SURFACE, "1", "Share of levels on which the water limit acted"),
        "NNOOR": Field(SURFACE, "1", "Share of the network's inputs outside the training range"),
        "NNQDEF": Field(SURFACE, "kg/m2", "Water that later rain has to repay"),
        **RADIATION_OUTPUTS,
    }
    DEFAULT_OUTPUTS = ("NNQADD", "NNQLIM", "NNOOR")

    def __init__(self, settings: Settings, folder: Path) -> None:
        if not settings.nn_bundles:
            raise Refusal(f"{folder / 'atm_in'}: physics='nn' needs nn_bundles")
        self._settings = settings
        self._coupler = Coupler([folder / name for name in settings.nn_bundles], CAM_LEVELS)
        self.variables, self.solin_timing = self._coupler.variables, self._coupler.solin_timing
        self.lacking = frozenset(OPTIONAL_FIELDS) - set(optional_fields(self._coupler.layouts))
        self._gases: dict[str, Any] = settings.gases().variables()

    def start(self, grid: Grid, ranks: Ranks) -> None:
        self._previous: Arrays = {}

    def step(self, inputs: Arrays, sunlight: Sunlight, wanted: Set[str]) -> Arrays:
        result = self._coupler.step(inputs | self._previous | self._gases, self._settings.dtime)
        self._previous = {"DT_PREV": result.heating, "DQ_PREV": result.moistening}
        outputs = dict(result.fluxes)
        if result.deficit is not None:
            self._previous["DEFICIT"] = outputs["NNQDEF"] = result.deficit
        if result.snow is not None:
            outputs["PRECSC"] = result.snow / WATER_DENSITY
        return outputs | {
            "NNDT": result.heating,
            "NNDQ": result.moistening,
            "PRECT": result.precipitation / WATER_DENSITY,
            "NNQADD": result.water_added,
            "NNQLIM": result.limited,
            "NNOOR": result.out_of_range,
        }

    def attributes(self) -> dict[str, Any]:
        ignored = {"nn_ignore_gases": 1} if self._settings.nn_ignore_gases else {}
        return {"nn_bundles": ", ".join(self._settings.nn_bundles), **ignored}

    def memory(self) -> Arrays:
        return {name: values for name, values in self._previous.items() if name in self.variables}

    def restore(self, memory: Arrays) -> None:
        self._previous = dict(memory)
