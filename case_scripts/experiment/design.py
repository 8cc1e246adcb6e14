"""What an experiment is: the contents of its experiment.toml."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from case_scripts.namelist import TEMPLATES
from case_scripts.settings import Grid, HostName, parse_grid
from hybridcam.configurations import STANDARD_CONFIGURATIONS
from hybridcam.constants import CLIMATES, STEPS_PER_DAY, Climate
from hybridcam.errors import Refusal
from hybridcam.settings import Table, lower_case, read_toml, validated
from nn_tools.search import TrainingSettings

MAX_NETWORKS = 10_000
SCORED_LONGITUDES = 32  # of the means: the paper's score takes 8 of them, the zonal-mean score all


def _ordered(period: tuple[float, float]) -> tuple[float, float]:
    if not 0 <= period[0] < period[1]:
        raise ValueError("must be [first day, last day], in rising order")
    return period


def _overlaid(base: Any, changes: Any) -> Any:
    """Tables are merged key by key, at any depth; any other value is replaced."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _overlaid(base.get(key), value) for key, value in changes.items()}


Days = Annotated[float, Field(ge=1 / STEPS_PER_DAY, le=36500)]
Period = Annotated[tuple[float, float], AfterValidator(_ordered)]


class SpinUp(Table):
    days: int = Field(default=0, ge=0, le=36500)


class Runs(Table):
    days: Days
    namelist: str = ""  # lines as in user_nl_cam

    @property
    def steps(self) -> int:
        return round(self.days * STEPS_PER_DAY)


class Reference(Runs):
    ranks: int | None = Field(default=None, gt=0)
    existing: dict[Climate, str] = Field(default_factory=dict)


class Data(Table):
    training: Period
    validation: Period
    test: Period
    longitudes: int | None = Field(default=None, gt=0)
    test_all_columns: bool = False


class Training(TrainingSettings):
    networks: int = Field(gt=0, le=MAX_NETWORKS)

    def of_one_trial(self) -> TrainingSettings:
        return TrainingSettings.model_validate(self.model_dump(exclude={"networks"}))


class Custom(Table):
    """A configuration of the user's own."""

    inputs: str | list[str] = Field(min_length=1)
    outputs: str | list[str] = Field(default="DT DQ", min_length=1)
    output_scaling: Literal["paper", "std"] = "paper"
    climates: list[Climate] = Field(default=["control"], min_length=1)  # whose reference runs it learns from
    training: dict[str, Any] = Field(default_factory=dict)  # goes over [training], key by key


class Spcam3(Table):
    reference_exe: str | None = None
    hybrid_exe: str | None = None
    input_data: str | None = None


class Design(Table):
    format: Literal[1]
    title: str
    host: HostName = "builtin"
    grid: Grid
    configurations: Annotated[list[str], BeforeValidator(lower_case)] = Field(min_length=1)
    custom: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,23}$")], Custom] = Field(default_factory=dict)
    image: str | None = None
    initial: dict[Climate, str] = Field(default_factory=dict)
    spin_up: SpinUp = SpinUp()
    reference: Reference
    data: Data
    training: Training
    coupled: Runs
    spcam3: Spcam3 = Spcam3()

    @property
    def shape(self) -> tuple[int, int]:
        return parse_grid(self.grid)

    def spin_up_steps(self, climate: Climate) -> int:
        return 0 if climate in self.reference.existing else self.spin_up.days * STEPS_PER_DAY

    def stored_longitudes(self) -> tuple[int, int]:
        """How many longitudes the tapes of means and of training data hold. SPCAM3 always writes all."""
        nlon = self.shape[1]
        if self.host != "builtin":
            return nlon, nlon
        return nlon if nlon % SCORED_LONGITUDES else SCORED_LONGITUDES, self.data.longitudes or nlon

    @property
    def has_test_tape(self) -> bool:
        """Whether tape h2 holds the test period on all columns, because h1 holds only some."""
        return self.data.test_all_columns and self.stored_longitudes()[1] < self.shape[1]

    def training_of(self, config: str) -> Training:
        if config not in self.custom:
            return self.training
        values = _overlaid(self.training.model_dump(), self.custom[config].training)
        return validated(Training, values, f"custom.{config}.training")

    def training_climates(self, config: str) -> list[Climate]:
        chosen = self.custom[config].climates if config in self.custom else ["control"]
        return [climate for climate in CLIMATES if climate in chosen]

    @model_validator(mode="before")
    @classmethod
    def _with_robust(cls, values: Any) -> Any:
        """The shipped definition of `robust` lies under the file's own [custom.robust], if it has one."""
        listed, custom = values.get("configurations"), values.get("custom", {})
        if not (isinstance(listed, list) and "robust" in lower_case(listed) and isinstance(custom, dict)):
            return values
        shipped = tomllib.loads((TEMPLATES / "robust.toml").read_text())
        return values | {"custom": _overlaid({"robust": shipped}, custom)}

    @model_validator(mode="after")
    def _configurations_are_known(self) -> Self:
        for name in self.configurations:
            if name not in (*STANDARD_CONFIGURATIONS, *self.custom):
                known = ", ".join(STANDARD_CONFIGURATIONS)
                raise ValueError(f"configurations: {name!r} is none of {known}, robust, nor a [custom.NAME]")
        for name in self.custom:
            if name in STANDARD_CONFIGURATIONS:
                raise ValueError(f"custom.{name}: that is a standard configuration; choose another name")
            try:
                self.training_of(name)
            except Refusal as error:
                raise ValueError(str(error)) from error
        return self

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        periods = sorted([self.data.training, self.data.validation, self.data.test])
        if periods[0][1] > periods[1][0] or periods[1][1] > periods[2][0]:
            raise ValueError("data: the training, validation and test periods overlap")
        if periods[2][1] > self.reference.days:
            raise ValueError(f"data: day {periods[2][1]:g} lies past reference.days = {self.reference.days:g}")
        if len(set(self.configurations)) < len(self.configurations):
            raise ValueError("configurations: one is given twice")
        if self.data.longitudes and self.shape[1] % self.data.longitudes:
            raise ValueError(f"data.longitudes must divide the grid's {self.shape[1]} longitudes")
        if self.host == "spcam3":
            needs = {"hybrid_exe", "input_data"} | ({"reference_exe"} if len(self.reference.existing) < 2 else set())
            if absent := sorted(key for key in needs if not getattr(self.spcam3, key)):
                options = ", ".join("--" + key.replace("_", "-") for key in absent)
                raise ValueError(f"the spcam3 host needs {', '.join(absent)} in [spcam3] (at init: {options})")
        elif self.spcam3 != Spcam3():
            raise ValueError("[spcam3] is set, but the host is builtin")
        return self


def read_design(folder: Path) -> Design:
    if not (folder / "experiment.toml").is_file():
        raise Refusal(f"{folder} is not an experiment: it has no experiment.toml. See `hybridcam experiment init`")
    return read_toml(Design, folder / "experiment.toml")
