"""What an experiment is: the contents of its experiment.toml."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from case_scripts.settings import Grid, HostName, parse_grid
from hybridcam.climates import CONTROL, named_forcing
from hybridcam.configurations import LINEAR, ROBUST, STANDARD_CONFIGURATIONS, robust_definition
from hybridcam.constants import CLIMATES, STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.formats import Format, Record
from hybridcam.settings import Table, lower_case, overlaid, read_toml_values, validated
from nn_tools.search import TrainingSettings

MAX_NETWORKS = 10_000
MAX_CLIMATES = 50
SCORED_LONGITUDES = 32  # of the means: the paper's score takes 8 of them, the zonal-mean score all


def _ordered(period: tuple[float, float]) -> tuple[float, float]:
    if not 0 <= period[0] < period[1]:
        raise ValueError("must be [first day, last day], in rising order")
    return period


def _whole_steps(days: float) -> float:
    if abs(days * STEPS_PER_DAY - round(days * STEPS_PER_DAY)) > 0.01:
        raise ValueError(f"{days:g} days are not a whole number of steps, of which a day has {STEPS_PER_DAY}")
    return days


def _from_format_1(values: Record) -> Record:
    """The defaults that have changed since, as they were."""
    days = {name: values[name].get("days") for name in ("reference", "coupled") if isinstance(values.get(name), dict)}
    rounded = {
        name: {"days": round(value * STEPS_PER_DAY) / STEPS_PER_DAY}
        for name, value in days.items()
        if isinstance(value, float) and math.isfinite(value)
    }
    return overlaid(overlaid(FORMAT_1_DEFAULTS, values), rounded)


FORMAT_1_DEFAULTS: Record = {
    "spin_up": {"days": 0, "days_if_existing": 0},
    "data": {"relative_humidity": "unbounded", "divisor_floor": False, "store_all_climates": True},
    "training": {"precision": "float32"},
    "coupled": {"baselines": False},
}
# What `robust` meant up to format 2.
FIRST_ROBUST: Record = {
    "inputs": "T:1-12 T:30 T:13-29:buoyancy RH:14-30 DT_PREV:13-30 DQ_PREV:14-30 PS SOLIN SHFLX LHFLX",
    "output_scaling": "std",
    "training": {"input_noise": 0.25, "space": {"hidden_layers": [4, 4], "width": [128, 144], "dropout": [0.0, 0.1]}},
}
FORMAT = Format("experiment", (_from_format_1, lambda values: {"robust_version": 1} | values))

_WHOLE_STEPS = AfterValidator(_whole_steps)
Days = Annotated[float, Field(ge=1 / STEPS_PER_DAY, le=36500), _WHOLE_STEPS]
Forcing = dict[Annotated[str, BeforeValidator(lower_case)], bool | int | float | str]
ClimateName = Annotated[str, BeforeValidator(lower_case), Field(pattern=r"^[a-z][a-z0-9_.]{0,23}$")]
Period = Annotated[tuple[float, float], AfterValidator(_ordered)]


class SpinUp(Table):
    days: Annotated[float, Field(ge=0, le=36500), _WHOLE_STEPS] = 1
    days_if_existing: Annotated[float, Field(ge=0, le=36500), _WHOLE_STEPS] = (
        1  # for a climate with an existing reference
    )


class Runs(Table):
    days: Days
    namelist: str = ""  # lines as in user_nl_cam

    @property
    def steps(self) -> int:
        return round(self.days * STEPS_PER_DAY)


class Reference(Runs):
    ranks: int | None = Field(default=None, gt=0)
    existing: dict[ClimateName, str] = Field(default_factory=dict)
    twin: bool = False  # a second run with other weather, scored as a network is: the noise floor


class Coupled(Runs):
    baselines: bool = True


class Data(Table):
    training: Period
    validation: Period
    test: Period
    longitudes: int | None = Field(default=None, gt=0)
    test_all_columns: bool = False
    store_all_climates: bool = False  # the training tape too where nothing reads it
    relative_humidity: Literal["bounded", "unbounded", "upstream"] = "bounded"
    divisor_floor: bool = True


class Training(TrainingSettings):
    networks: int = Field(gt=0, le=MAX_NETWORKS)

    def of_one_trial(self) -> TrainingSettings:
        return TrainingSettings.model_validate(self.model_dump(exclude={"networks"}))


class Custom(Table):
    """A configuration of the user's own: networks to train, or finished `bundles`."""

    bundles: list[str] = Field(default_factory=list, max_length=MAX_NETWORKS)
    inputs: str | list[str] = ""
    outputs: str | list[str] = Field(default="DT DQ", min_length=1)
    output_scaling: Literal["paper", "std"] = "paper"
    parts: str | list[str] = ""
    warming: tuple[float, float] | tuple[()] = ()  # K
    climates: list[ClimateName] = Field(default=["control"], min_length=1)  # whose reference runs it learns from
    training: dict[str, Any] = Field(default_factory=dict)  # goes over [training], key by key

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.bundles and (unused := sorted(self.model_fields_set - {"bundles"})):
            raise ValueError(f"finished bundles are not trained, so they take no {', '.join(unused)}")
        if not (self.bundles or self.inputs):
            raise ValueError("give the inputs of networks to train, or finished bundles")
        return self


class Spcam3(Table):
    reference_exe: str | None = None
    hybrid_exe: str | None = None
    input_data: str | None = None


class Design(Table):
    format: int
    title: str
    host: HostName = "builtin"
    grid: Grid
    configurations: Annotated[list[str], BeforeValidator(lower_case)] = Field(min_length=1)
    custom: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,23}$")], Custom] = Field(default_factory=dict)
    robust_version: Literal[1, 2] = 2
    climates: list[ClimateName] = Field(default=list(CLIMATES), max_length=MAX_CLIMATES)
    forcing: dict[ClimateName, Forcing] = Field(default_factory=dict)
    image: str | None = None
    initial: dict[ClimateName, str] = Field(default_factory=dict)
    spin_up: SpinUp = SpinUp()
    reference: Reference
    data: Data
    training: Training
    coupled: Coupled
    spcam3: Spcam3 = Spcam3()

    @property
    def shape(self) -> tuple[int, int]:
        return parse_grid(self.grid)

    def spin_up_steps(self, climate: str) -> int:
        days = self.spin_up.days_if_existing if climate in self.reference.existing else self.spin_up.days
        return round(days * STEPS_PER_DAY)

    @property
    def runs_reference_model(self) -> bool:
        own = any(name not in self.reference.existing or self.spin_up_steps(name) for name in self.climates)
        return own or self.reference.twin

    def stored_longitudes(self) -> tuple[int, int]:
        """How many longitudes the tapes of means and of training data hold. SPCAM3 always writes all."""
        nlon = self.shape[1]
        if self.host != "builtin":
            return nlon, nlon
        return nlon if nlon % SCORED_LONGITUDES else SCORED_LONGITUDES, self.data.longitudes or nlon

    def training_of(self, config: str) -> Training:
        if config not in self.custom:
            return self.training
        values = overlaid(self.training.model_dump(), self.custom[config].training)
        return validated(Training, values, f"custom.{config}.training")

    def training_climates(self, config: str) -> list[str]:
        chosen = self.custom[config].climates if config in self.custom else ["control"]
        return [climate for climate in self.climates if climate in chosen]

    def bundles(self, config: str) -> list[str]:
        """Empty for a configuration that is trained."""
        return self.custom[config].bundles if config in self.custom else []

    def networks(self, config: str) -> int:
        return len(self.bundles(config)) or self.training_of(config).networks

    @property
    def trained_configurations(self) -> list[str]:
        return [config for config in self.configurations if not self.bundles(config)]

    @model_validator(mode="before")
    @classmethod
    def _with_robust(cls, values: Any) -> Any:
        """The shipped definition of `robust` lies under the file's own [custom.robust], if it has one."""
        listed, custom = values.get("configurations"), values.get("custom", {})
        if not (isinstance(listed, list) and isinstance(custom, dict) and ROBUST in [*lower_case(listed), *custom]):
            return values
        if isinstance(custom.get(ROBUST), dict) and "bundles" in custom[ROBUST]:
            return values
        shipped = FIRST_ROBUST if values.get("robust_version") == 1 else robust_definition()
        return values | {"custom": overlaid({ROBUST: shipped}, custom)}

    @model_validator(mode="after")
    def _configurations_are_known(self) -> Self:
        for name in self.configurations:
            if name not in (*STANDARD_CONFIGURATIONS, *self.custom):
                known = ", ".join(STANDARD_CONFIGURATIONS)
                raise ValueError(f"configurations: {name!r} is none of {known}, robust, nor a [custom.NAME]")
        for name in self.custom:
            if name in STANDARD_CONFIGURATIONS or (name == LINEAR and self.coupled.baselines):
                raise ValueError(f"custom.{name}: that is a standard configuration; choose another name")
            try:
                self.training_of(name)
            except Refusal as error:
                raise ValueError(str(error)) from error
        return self

    @model_validator(mode="after")
    def _climates_are_known(self) -> Self:
        if "control" not in self.climates or len(set(self.climates)) < len(self.climates):
            raise ValueError("climates must list control, and each climate once")
        for name in self.climates:
            if named_forcing(name) is None and name not in self.forcing:
                raise ValueError(f"climates: {name!r} is not control, plusNk or minusNk, and has no [forcing.{name}]")
        for name, keys in self.forcing.items():
            if unknown := sorted(keys.keys() - CONTROL.keys()):
                raise ValueError(f"forcing.{name}.{unknown[0]} is no forcing key; there are {', '.join(CONTROL)}")
            if any(keys.get(key, value) != value for key, value in (named_forcing(name) or {}).items()):
                raise ValueError(f"forcing.{name} sets another offset than its name says; choose another name")
        learned = [
            name for config in self.configurations if config in self.custom for name in self.custom[config].climates
        ]
        for name in [*learned, *self.reference.existing]:
            if name not in self.climates:
                raise ValueError(f"the climate {name!r} is used, but climates does not list it")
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
            if any(self.spin_up_steps(climate) % STEPS_PER_DAY for climate in self.climates):
                raise ValueError("spin_up: SPCAM3 writes its state only at the end of a day, so give whole days")
            needs = {"hybrid_exe", "input_data"} | ({"reference_exe"} if self.runs_reference_model else set())
            if absent := sorted(key for key in needs if not getattr(self.spcam3, key)):
                options = ", ".join("--" + key.replace("_", "-") for key in absent)
                raise ValueError(f"the spcam3 host needs {', '.join(absent)} in [spcam3] (at init: {options})")
        elif self.spcam3 != Spcam3():
            raise ValueError("[spcam3] is set, but the host is builtin")
        return self


def read_design(folder: Path) -> Design:
    if not (folder / "experiment.toml").is_file():
        raise Refusal(f"{folder} is not an experiment: it has no experiment.toml. See `hybridcam experiment init`")
    path = folder / "experiment.toml"
    return validated(Design, FORMAT.upgraded(read_toml_values(path), path), path)
