"""Where an experiment keeps things, and the settings of its cases."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cam_mods.constants import CLIMATES, STEPS_PER_DAY, Climate
from cam_mods.errors import Refusal
from cam_mods.namelist_reader import GROUP
from case_scripts.case_creation import SHORTEST_MONTHLY_RUN
from case_scripts.experiment.design import Design, read_design
from case_scripts.namelist import template
from case_scripts.spin_up import spin_up_overrides

SCORED_LONGITUDES = 32  # of the means: the paper's score takes 8 of them, the zonal-mean score all


def network_name(config: str, number: int) -> str:
    return f"{config}-{number:04d}"


@dataclass(frozen=True)
class Layout:
    folder: Path
    design: Design
    climates = CLIMATES

    @classmethod
    def open(cls, folder: Path) -> "Layout":
        return cls(folder.resolve(), read_design(folder))

    def path(self, text: str) -> Path:
        """A path of experiment.toml; a relative one starts from the experiment."""
        return self.folder / Path(text).expanduser()

    def outside_paths(self) -> list[Path]:
        """The user's files and folders that tasks read."""
        design = self.design
        names = [*design.initial.values(), *design.reference.existing.values(), *design.spcam3.model_dump().values()]
        return [self.path(name).resolve() for name in names if name]

    def given_initial(self, climate: Climate) -> Path | None:
        return self.path(self.design.initial[climate]) if climate in self.design.initial else None

    def spin_up_steps(self, climate: Climate) -> int:
        return 0 if climate in self.design.reference.existing else self.design.spin_up.days * STEPS_PER_DAY

    def initial(self, climate: Climate) -> Path | None:
        """The state from which the climate's reference and coupled runs start; none for the analytic one."""
        made = self.given_initial(climate) or self.spin_up_steps(climate)
        return self.folder / "initial" / f"{climate}.nc" if made else None

    def reference(self, climate: Climate) -> Path:
        return self.path(self.design.reference.existing.get(climate, f"reference/{climate}"))

    def custom_entries(self, config: str) -> tuple[list[str], list[str]]:
        """The inputs and outputs of a configuration of the user's own, checked and in one spelling."""
        from cam_mods.layout import parse_layout
        from cam_mods.levels import CAM_LEVELS
        from nn_tools.training_set import has_water_budget

        own, source = self.design.custom[config], f"{self.folder / 'experiment.toml'}: custom.{config}"
        try:
            vectors = parse_layout(own.inputs, own.outputs, CAM_LEVELS)
        except Refusal as error:
            raise Refusal(f"{source}: {error}") from error
        if any(entry.variable not in ("DT", "DQ") for entry in vectors.outputs):
            raise Refusal(f"{source}: the outputs of an experiment's networks are DT and DQ")
        if self.design.training_of(config).precipitation_penalty and not has_water_budget(vectors):
            raise Refusal(f"{source}: precipitation_penalty needs the inputs PS and LHFLX, and the output DQ")
        return list(map(str, vectors.inputs)), list(map(str, vectors.outputs))

    def dataset(self, config: str) -> Path:
        return self.folder / "datasets" / config

    def baseline(self, config: str) -> Path:
        return self.folder / "baselines" / config

    def network(self, config: str, number: int) -> Path:
        return self.folder / "networks" / config / f"trial-{number:04d}"

    def coupled(self, climate: Climate, config: str, number: int) -> Path:
        return self.folder / "coupled" / climate / network_name(config, number)

    def training_history(self, climate: Climate) -> list[Path]:
        from nn_tools.history import history_paths

        return history_paths([self.reference(climate)])

    @property
    def has_test_tape(self) -> bool:
        """Whether tape h2 holds the test period on all columns, because h1 holds only some."""
        return self.design.data.test_all_columns and self.stored_longitudes()[1] < self.design.shape[1]

    def test_history(self, climate: Climate) -> list[Path]:
        from nn_tools.history import history_paths

        own_tape = self.has_test_tape and climate not in self.design.reference.existing
        return history_paths([self.reference(climate)], "h2" if own_tape else "h1")

    def case_values(self, climate: Climate, physics: str, steps: int) -> dict[str, Any]:
        design = self.design
        values = {"host": design.host, "climate": climate, "physics": physics, "grid": design.grid, "steps": steps}
        if design.host == "spcam3":
            program = design.spcam3.hybrid_exe if physics == "nn" else design.spcam3.reference_exe
            paths = {"cam_exe": program, "input_data": design.spcam3.input_data}
            values["spcam3"] = {key: str(self.path(name).resolve()) for key, name in paths.items() if name}
        return values | {"image": str(self.path(design.image)) if design.image else None}

    def stored_longitudes(self) -> tuple[int, int]:
        """How many longitudes the tapes of means and of training data hold. SPCAM3 always writes all."""
        nlon = self.design.shape[1]
        if self.design.host != "builtin":
            return nlon, nlon
        return nlon if nlon % SCORED_LONGITUDES else SCORED_LONGITUDES, self.design.data.longitudes or nlon

    def mean_interval(self, coupled: bool) -> int:
        """nhtfrq of the means that scores compare: a month, a day, or a few steps in very short runs."""
        lengths = self.design.reference.steps, self.design.coupled.steps
        if min(lengths) < 2 * STEPS_PER_DAY:
            return math.gcd(*lengths, 6)
        return 0 if coupled and lengths[1] >= SHORTEST_MONTHLY_RUN else -24

    def _history_lines(self, coupled: bool) -> str:
        strides = [str(self.design.shape[1] // count) for count in self.stored_longitudes()][: 1 if coupled else 2]
        lines = f"nhtfrq(1) = {self.mean_interval(coupled)}\n"
        return lines + f"hist_lon_stride = {', '.join(strides)}\n" * (self.design.host == "builtin")

    def spin_up_overrides(self) -> str:
        return (
            f"{self.design.reference.namelist.strip()}\n{spin_up_overrides(self.design.host, self.design.spin_up.days)}"
        )

    def reference_overrides(self) -> str:
        lines = self._history_lines(coupled=False)
        if self.has_test_tape:
            first, last = (round(day * STEPS_PER_DAY) for day in self.design.data.test)
            fields = ", ".join(map(repr, template("history_sp")[GROUP]["fincl2"]))
            lines += f"fincl3 = {fields}\nnhtfrq(3) = 1\nmfilt(3) = {last - first + 2}\n"
            lines += f"hist_first_step = 1, 1, {max(1, first - 1)}\nhist_last_step = 0, 0, {last}\n"
        return f"{lines}{self.design.reference.namelist.strip()}\n"

    def coupled_overrides(self) -> str:
        return f"{self._history_lines(coupled=True)}{self.design.coupled.namelist.strip()}\n"
