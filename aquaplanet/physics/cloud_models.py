"""The emulated region of a reference run, with its cloud models dealt out to the ranks.

A column's result does not depend on its companions, and restarts are stored by global column, so neither depends on
the number of ranks.
"""

from collections.abc import Set
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from aquaplanet.cloud_model.settings import CloudModelSettings
from aquaplanet.fields import PROFILE, SECTION, SURFACE, Field
from aquaplanet.grid import Grid
from aquaplanet.physics.region import RADIATION_OUTPUTS, Arrays, Region, Sunlight
from aquaplanet.ranks import ColumnShares, Ranks, Rows
from aquaplanet.settings import Settings
from hybridcam.constants import BLOCK_WIDTH
from hybridcam.errors import Refusal

_PATCH_ROWS = 4


def share_columns(grid: Grid, ranks: int) -> list[np.ndarray]:
    """Deal out blocks of columns along meridians, so that each rank gets both day and night, and all latitudes.

    A rank then orders its columns in compact patches, since only a block that is wholly dark skips the shortwave.
    """
    by_meridian = np.arange(grid.ncol).reshape(grid.nlat, grid.nlon).T.ravel()
    block = np.arange(grid.ncol) // BLOCK_WIDTH
    if ranks > block[-1] + 1:
        raise Refusal(f"the {grid.nlat}x{grid.nlon} grid has work for at most {block[-1] + 1} ranks, not {ranks}")
    owner = (block + block // ranks) % ranks
    shares = [by_meridian[owner == rank] for rank in range(ranks)]
    return [share[np.argsort(share // grid.nlon // _PATCH_ROWS, kind="stable")] for share in shares]


class CloudModelRegion(Region):
    OUTPUTS: ClassVar = {
        "QRL": Field(PROFILE, "K/s", "Longwave heating rate"),
        "QRS": Field(PROFILE, "K/s", "Solar heating rate"),
        "CLOUD": Field(PROFILE, "1", "Cloud fraction"),
        "CLDLIQ": Field(PROFILE, "kg/kg", "Cloud liquid"),
        "CLDICE": Field(PROFILE, "kg/kg", "Cloud ice"),
        **RADIATION_OUTPUTS,
        "CRM_U": Field(SECTION, "m/s", "Cloud-model horizontal wind"),
        "CRM_W": Field(SECTION, "m/s", "Cloud-model vertical wind"),
        "CRM_T": Field(SECTION, "K", "Cloud-model temperature"),
        "CRM_QV": Field(SECTION, "kg/kg", "Cloud-model water vapour"),
        "CRM_QC": Field(SECTION, "kg/kg", "Cloud-model cloud liquid"),
        "CRM_QI": Field(SECTION, "kg/kg", "Cloud-model cloud ice"),
        "CRM_QP": Field(SECTION, "kg/kg", "Cloud-model precipitating water"),
    }
    DEFAULT_OUTPUTS = ("V", "QRL", "QRS", "CLOUD", "FSNT", "FSNS", "FLNT", "FLNS", "NNDT", "NNDQ")
    variables = ("T", "Q", "U", "V", "O3VMR", "PINT", "PMID", "SHFLX", "LHFLX", "TS")

    def __init__(self, settings: Settings, folder: Path) -> None:
        if settings.nn_bundles:
            raise Refusal(f"{folder / 'atm_in'}: nn_bundles needs physics='nn'")
        self._settings = settings

    def start(self, grid: Grid, ranks: Ranks) -> None:
        from aquaplanet.physics.superparameterization import Superparameterization

        settings, columns = self._settings, share_columns(grid, ranks.size)
        self._ranks, self._shares = ranks, ColumnShares(columns)
        ranks.create(Superparameterization, lambda rank: (settings, settings.gases(), columns[rank], settings.dtime))

    def step(self, inputs: Arrays, sunlight: Sunlight, wanted: Set[str]) -> Arrays:
        needed = {name: inputs[name] for name in self.variables}
        # Radiation is called for each half of a step centred on the time at which SOLIN is recorded.
        needed["SOLIN"], needed["COSZRS"] = np.stack([sunlight(-0.25), sunlight(0.25)], axis=1)
        shapes, table = Rows.of(needed)
        names = {name for name, field in self.OUTPUTS.items() if name in wanted or field.dimensions == SURFACE}
        names |= {"DT", "DQ", "PRECT"}
        parts = self._ranks.call("answer", lambda rank: (Rows(shapes, self._shares.part(table, rank)), names))
        outputs = Rows(parts[0].shapes, self._shares.join([part.table for part in parts])).arrays()
        outputs["NNDT"], outputs["NNDQ"] = outputs.pop("DT"), outputs.pop("DQ")
        return outputs

    def attributes(self) -> dict[str, Any]:
        values = self._settings.model_dump(include=set(CloudModelSettings.model_fields))
        return values | {"crm_rad_columns": self._settings.crm_rad_columns or self._settings.crm_nx}

    def memory(self) -> Arrays:
        parts = self._ranks.call("memory")
        return {name: self._shares.join([part[name] for part in parts]) for name in parts[0]}

    def restore(self, memory: Arrays) -> None:
        self._ranks.call("restore", lambda rank: ({name: self._shares.part(it, rank) for name, it in memory.items()},))
