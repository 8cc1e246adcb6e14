"""What each field of a file is, allowing for what tools do to its attributes."""

import re
from typing import Any, NamedTuple

import numpy as np

from hybridcam.constants import STEPS_PER_DAY
from nn_tools.history.netcdf import lost_precision, text
from nn_tools.history.quantities import MISLABELLED, QUANTITIES
from nn_tools.history.times import TOLERANCE, Times

FIELD_DIMENSIONS = ("time", "lev", "ilev", "lat", "lon")
# CDO's statistics over time leave a field's cell_methods as they were.
_CDO_STATISTIC = re.compile(
    r"cdo\b.*?[ -](?:tim|timsel|run|y?(?:hour|day|mon|seas)|year)(mean|avg|min|max|sum|std|var|range|pctl)1?[ ,]"
)


class Field(NamedTuple):
    """What a file says of a variable that has latitudes and longitudes."""

    dimensions: tuple[str, ...]  # in stored order, by their canonical names
    units: str
    long_name: str
    statistic: str  # over time: "point", "mean", another of CF's cell methods, or "unknown"
    lost_precision: str | None

    @property
    def is_readable(self) -> bool:
        return set(self.dimensions) <= set(FIELD_DIMENSIONS)


def describe_fields(dataset: Any, dimensions: dict[str, tuple[str, ...]], times: Times) -> dict[str, Field]:
    spans_steps = times.bounds is None or bool(np.any(np.diff(times.bounds) > 1 / STEPS_PER_DAY + TOLERANCE))
    unstated = _CDO_STATISTIC.findall(text(dataset, "history")) + ["mean"] * (times.stamped_inside and spans_steps)
    is_builtin = "solin_timing" in dataset.ncattrs()
    is_cam3 = "history.F90" in text(dataset, "revision_Id")
    fields = {}
    for name, variable in dataset.variables.items():
        if not {"lat", "lon"} <= set(dimensions[name]):
            continue
        stated = {key: str(value).strip() for key, value in variable.__dict__.items()}
        # CAM3 spells the attribute without its final s, and gives an instant none.
        cams, methods = (re.findall(r"time:\s*(\w+)", stated.get(key, "")) for key in ("cell_method", "cell_methods"))
        if times.joined_by_nco and methods[-1:] == ["mean"] and (len(methods) > 1 or is_cam3 or not spans_steps):
            methods.pop()
        methods += cams + unstated
        if not methods and spans_steps and (is_builtin or not stated.keys() & {"units", "long_name"}):
            methods = ["unknown"]
        statistic = max(methods, key=lambda it: (it != "point", it not in ("mean", "avg")), default="point")
        units = stated.get("units", "")
        units = QUANTITIES[name].units if units == MISLABELLED.get(name) else units
        described = units, stated.get("long_name", ""), statistic.replace("avg", "mean")
        fields[name] = Field(dimensions[name], *described, lost_precision(variable))
    return fields
