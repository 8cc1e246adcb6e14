"""The settings and namelist lines of an experiment's cases."""

import math
from typing import Any

from case_scripts.cases.creation import SHORTEST_MONTHLY_RUN
from case_scripts.cases.spin_up import spin_up_overrides
from case_scripts.experiment.design import Design
from case_scripts.experiment.folders import Folders
from case_scripts.namelist import template
from hybridcam.constants import STEPS_PER_DAY, Climate
from hybridcam.namelist import GROUP


def case_values(folders: Folders, climate: Climate, physics: str, steps: int) -> dict[str, Any]:
    design = folders.design
    values = {"host": design.host, "climate": climate, "physics": physics, "grid": design.grid, "steps": steps}
    if design.host == "spcam3":
        program = design.spcam3.hybrid_exe if physics == "nn" else design.spcam3.reference_exe
        paths = {"cam_exe": program, "input_data": design.spcam3.input_data}
        values["spcam3"] = {key: str(folders.path(name).resolve()) for key, name in paths.items() if name}
    return values | {"image": str(folders.path(design.image)) if design.image else None}


def mean_interval(design: Design, coupled: bool) -> int:
    """nhtfrq of the means that scores compare: a month, a day, or a few steps in very short runs."""
    lengths = design.reference.steps, design.coupled.steps
    if min(lengths) < 2 * STEPS_PER_DAY:
        return math.gcd(*lengths, 6)
    return 0 if coupled and lengths[1] >= SHORTEST_MONTHLY_RUN else -24


def _history_lines(design: Design, coupled: bool) -> str:
    strides = [str(design.shape[1] // count) for count in design.stored_longitudes()][: 1 if coupled else 2]
    lines = f"nhtfrq(1) = {mean_interval(design, coupled)}\n"
    return lines + f"hist_lon_stride = {', '.join(strides)}\n" * (design.host == "builtin")


def spin_up_lines(design: Design) -> str:
    return f"{design.reference.namelist.strip()}\n{spin_up_overrides(design.host, design.spin_up.days)}"


def reference_overrides(design: Design) -> str:
    lines = _history_lines(design, coupled=False)
    if design.has_test_tape:
        first, last = (round(day * STEPS_PER_DAY) for day in design.data.test)
        fields = ", ".join(map(repr, template("history_sp")[GROUP]["fincl2"]))
        lines += f"fincl3 = {fields}\nnhtfrq(3) = 1\nmfilt(3) = {last - first + 2}\n"
        lines += f"hist_first_step = 1, 1, {max(1, first - 1)}\nhist_last_step = 0, 0, {last}\n"
    return f"{lines}{design.reference.namelist.strip()}\n"


def coupled_overrides(design: Design) -> str:
    return f"{_history_lines(design, coupled=True)}{design.coupled.namelist.strip()}\n"
