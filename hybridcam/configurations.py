"""The standard sets of inputs and outputs, by name."""

import tomllib
from importlib.resources import files
from typing import Any, Literal

RelativeHumidity = Literal["bounded", "unbounded", "upstream"]
# The transform of Q that the shorthand RH stands for.
RELATIVE_HUMIDITIES: dict[str, str] = {"bounded": "rh_bounded", "unbounded": "rh", "upstream": "rh_upstream"}

_SCALARS = "PS SOLIN SHFLX LHFLX"

STANDARD_CONFIGURATIONS = {
    "sh": (f"T Q {_SCALARS}", "DT DQ"),
    "rh": (f"T RH {_SCALARS}", "DT DQ"),
    "ev": (f"T RH {_SCALARS} V O3VMR COSZRS", "DT DQ"),
    "pt": (f"T RH DT_PREV DQ_PREV {_SCALARS}", "DT DQ"),
    "standard175": (f"T RH:6-30 DT_PREV DQ_PREV:6-30 {_SCALARS} V O3VMR COSZRS", "DT DQ:6-30"),
}
LINEAR = "linear"  # stands for the configuration of every coupled linear baseline
PAPER_CONFIGURATIONS = tuple(STANDARD_CONFIGURATIONS)[:4]
ROBUST = "robust"


def robust_definition() -> dict[str, Any]:
    """The recommended configuration, with the keys of an experiment's [custom.NAME]."""
    return tomllib.loads((files("namelists") / "robust.toml").read_text())
