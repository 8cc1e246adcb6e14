"""A climate is a forcing: the namelist keys that set the sea surface, the sun and the gases."""

import re
from collections.abc import Mapping
from typing import Any

from hybridcam.errors import Refusal

type Forcing = dict[str, Any]  # by lower-case namelist key

SST_OFFSET = "aqua_uniform_sst_degc"
GASES: Forcing = {"co2vmr": 355e-6, "ch4vmr": 1.714e-6, "n2ovmr": 0.311e-6, "f11vmr": 0.280e-9, "f12vmr": 0.503e-9}
# The paper's control climate, and the builtin host's defaults.
CONTROL: Forcing = {
    SST_OFFSET: 0.0,
    "sst_pattern": "andkua",
    "bndtvs": "",
    "perpetual_run": True,
    "perpetual_ymd": 1980110,
    "obliq": 23.44627,
    "eccen": 0.01672393,
    "mvelp": 102.039,
    "scon": 1.367e6,
    **GASES,
}


def named_forcing(name: str) -> Forcing | None:
    """How `control`, `plusNk` or `minusNk` differs from CONTROL. None for any other name."""
    if name == "control":
        return {}
    match = re.fullmatch(r"(plus|minus)(\d{1,2}(?:\.\d{1,3})?)k", name, re.ASCII)
    return {SST_OFFSET: float(match[2]) * (1 if match[1] == "plus" else -1)} if match else None


def forcing_in(keys: Mapping[str, Any]) -> Forcing:
    """The forcing keys among some namelist keys."""
    return {key: value for key, value in keys.items() if key in CONTROL}


def refuse_idle_forcing(keys: Mapping[str, Any]) -> None:
    forcing = CONTROL | forcing_in(keys)
    if not forcing["perpetual_run"] and forcing["perpetual_ymd"] != CONTROL["perpetual_ymd"]:
        raise Refusal("perpetual_ymd has no effect with perpetual_run=.false.; a run with seasons starts at start_ymd")
