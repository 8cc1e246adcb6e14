"""The settings and namelist lines of an experiment's cases."""

import math
from dataclasses import dataclass
from typing import Any, Self

from case_scripts.cases.creation import SHORTEST_MONTHLY_RUN
from case_scripts.cases.manifest import FREE_KEYS
from case_scripts.cases.spin_up import spin_up_overrides
from case_scripts.experiment.climates import IGNORE_GASES, forcing_of, user_namelist
from case_scripts.experiment.design import SCORED_LONGITUDES, Design
from case_scripts.experiment.folders import Folders
from case_scripts.namelist import merged, overrides_text, parse_overrides, template
from hybridcam.climates import CONTROL, named_forcing
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.namelist import GROUP, Namelist

TEST_TAPE = "h2"
MONTHLY_LONGITUDES = 16  # monthly means hold little at shorter wavelengths, and the paper's score takes 8


@dataclass(frozen=True)
class Samples:
    """The training fields that a reference run stores."""

    longitudes: int  # 0 for no training tape
    all_columns: tuple[int, int] | None  # the first and last step of the test tape, if there is one

    @classmethod
    def wanted(cls, design: Design, climate: str) -> Self:
        longitudes = design.stored_longitudes()[1]
        first, last = (round(day * STEPS_PER_DAY) for day in design.data.test)
        has_tape = design.data.test_all_columns and longitudes < design.shape[1]
        is_learned = any(climate in design.training_climates(config) for config in design.trained_configurations)
        is_read = is_learned or not has_tape or design.data.store_all_climates
        return cls(longitudes * is_read, (max(1, first - 1), last) if has_tape else None)

    def has_longitudes(self, wanted: int) -> bool:
        return not wanted or (self.longitudes > 0 and self.longitudes % wanted == 0)

    def has_steps(self, steps: tuple[int, int]) -> bool:
        return self.all_columns is not None and self.all_columns[0] <= steps[0] and steps[1] <= self.all_columns[1]


def case_values(folders: Folders, climate: str, physics: str, steps: int) -> dict[str, Any]:
    design, label = folders.design, "control" if named_forcing(climate) is None else climate
    values = {"host": design.host, "climate": label, "physics": physics, "grid": design.grid, "steps": steps}
    if design.host == "spcam3":
        program = design.spcam3.hybrid_exe if physics == "nn" else design.spcam3.reference_exe
        paths = {"cam_exe": program, "input_data": design.spcam3.input_data}
        values["spcam3"] = {key: str(folders.path(name).resolve()) for key, name in paths.items() if name}
    return values | {"image": str(folders.path(design.image)) if design.image else None}


def deciding_settings(design: Design, climate: str, runs: str) -> dict[str, Any]:
    """What decides the weather and the user's own history in the "reference" or "coupled" runs, however it is spelt."""
    unimportant = {*FREE_KEYS, *CONTROL, IGNORE_GASES}
    keys = {key: value for group in user_namelist(design, runs).values() for key, value in group.items()}
    return {
        "host": design.host,
        "grid": design.grid,
        "forcing": {key: value for key, value in forcing_of(design, climate).items() if key != "bndtvs"},
        "namelist": {key: value for key, value in keys.items() if key not in unimportant},
    }


def mean_interval(steps: int, coupled: bool) -> int:
    """nhtfrq of the means that scores compare: a month, a day, or a few steps in very short runs."""
    if steps < 2 * STEPS_PER_DAY:
        return math.gcd(steps, 6)
    return 0 if coupled and steps >= SHORTEST_MONTHLY_RUN else -24


def _means(design: Design, steps: int, coupled: bool) -> dict[str, Any]:
    interval, nlon = mean_interval(steps, coupled), design.shape[1]
    kept = MONTHLY_LONGITUDES if interval == 0 and nlon % SCORED_LONGITUDES == 0 else design.stored_longitudes()[0]
    return {"nhtfrq": [interval]} | ({"hist_lon_stride": [nlon // kept]} if design.host == "builtin" else {})


def _test_tape(steps: tuple[int, int]) -> dict[str, Any]:
    values = {"nhtfrq": 1, "mfilt": steps[1] - steps[0] + 1, "hist_first_step": steps[0], "hist_last_step": steps[1]}
    return {"fincl3": template("history_sp")[GROUP]["fincl2"]} | {
        key: [None, None, value] for key, value in values.items()
    }


def _lines(folders: Folders, climate: str, runs: str, *own: dict[str, Any], last: Namelist | None = None) -> str:
    """The user's keys go over the experiment's `own`, and `last` over the user's."""
    forcing = forcing_of(folders.design, climate)
    if "bndtvs" in forcing:
        forcing["bndtvs"] = str(folders.path(forcing["bndtvs"]))
    layers = [*({GROUP: keys} for keys in own), user_namelist(folders.design, runs), {GROUP: forcing}, last or {}]
    return overrides_text(merged(layers))


def spin_up_lines(folders: Folders, climate: str) -> str:
    design, steps = folders.design, folders.design.spin_up_steps(climate)
    ending = parse_overrides(spin_up_overrides(design.host, steps / STEPS_PER_DAY), "")
    thinned = [_means(design, steps, False)] if design.host == "builtin" else []
    return _lines(folders, climate, "reference", *thinned, last=ending)


def reference_lines(folders: Folders, climate: str, samples: Samples) -> str:
    design, training = folders.design, dict[str, Any]()
    if not samples.longitudes:
        training["fincl2"] = ""
    elif design.host == "builtin":
        training["hist_lon_stride"] = [None, design.shape[1] // samples.longitudes]
    test = _test_tape(samples.all_columns) if samples.all_columns else {}
    return _lines(folders, climate, "reference", _means(design, design.reference.steps, False), training, test)


def test_run_lines(folders: Folders, climate: str, steps: tuple[int, int]) -> str:
    """The reference run once more, for the test tape alone."""
    means = _means(folders.design, steps[1], True)
    return _lines(folders, climate, "reference", means, _test_tape(steps), last={GROUP: {"fincl2": ""}})


def twin_lines(folders: Folders, climate: str) -> str:
    """The reference model with other weather, and the means of a coupled run."""
    design, keys = folders.design, user_namelist(folders.design, "reference").get(GROUP, {})
    other = (
        {"crm_seed": keys.get("crm_seed", 0) + 1}
        if design.host == "builtin"
        else {"pertlim": keys.get("pertlim", 0) + 1e-5}
    )
    means = _means(design, design.coupled.steps, True)
    return _lines(folders, climate, "reference", means, last={GROUP: other | {"fincl2": ""}})


def coupled_lines(folders: Folders, climate: str, feels_gases: bool = False) -> str:
    """Only those networks ignore the gases that cannot feel them."""
    last = {GROUP: {IGNORE_GASES: None}} if feels_gases else None
    return _lines(folders, climate, "coupled", _means(folders.design, folders.design.coupled.steps, True), last=last)
