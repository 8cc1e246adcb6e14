"""Plain records of a study's results: what the report is made from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hybridcam.configurations import LINEAR, PAPER_CONFIGURATIONS
from hybridcam.constants import CLIMATES
from hybridcam.formats import Format, Record


def _without_false_floors(score: Record) -> Record:
    """Format 1 also held floors from parts of a reference, which a perfect network would not score."""
    if score.get("floor_method", "none").startswith(("none", "the reference against itself")):
        return score
    floors = dict.fromkeys(key for key in score if key.startswith("floor_"))
    return score | floors | {"floor_method": "none, as the one that was stored did not measure a perfect network"}


SCORE_FORMAT = Format("score", (_without_false_floors,))


@dataclass(frozen=True)
class CoupledScore:
    """Errors of a coupled run against a reference, in K and kg/kg; None where there was nothing to compare."""

    temperature: float | None = None  # the paper's score
    humidity: float | None = None
    zonal_temperature: float | None = None  # the error of zonal means, on all levels
    zonal_humidity: float | None = None
    floor_temperature: float | None = None  # the same four for a perfect network, where that is known
    floor_humidity: float | None = None
    floor_zonal_temperature: float | None = None
    floor_zonal_humidity: float | None = None
    limited_share: float | None = None  # of all cells and steps, those in which the water limit acted
    water_added: float | None = None  # by that limit, kg/m2/s
    out_of_range_share: float | None = None  # of the network's inputs
    days_recorded: float = 0.0
    windows: int = 0
    window: str = "none"  # these three say in words how the figures were made
    compared_with: str = "nothing"
    floor_method: str = "none"
    notes: list[str] = field(default_factory=list)
    by_window: list[dict[str, float]] = field(default_factory=list)  # first_day, last_day and the four errors
    within_bounds: bool | None = None  # the physical bounds, at every step; None if that cannot be told
    bounds_note: str = ""  # which were left, and first when

    def explanation(self) -> list[str]:
        """Sentences on the physical bounds, and on how the figures were made."""
        return [*filter(None, [self.bounds_note]), *self.method()]

    def method(self) -> list[str]:
        method = [f"Scored over {self.window}, against {self.compared_with}.", f"Noise floor: {self.floor_method}."]
        return [*(method if self.windows else []), *self.notes]

    def to_dict(self) -> dict[str, Any]:
        return SCORE_FORMAT.stamped(asdict(self))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "CoupledScore":
        values = SCORE_FORMAT.upgraded(stored, "a stored score")
        del values["format"]
        return cls(**values)


@dataclass(frozen=True)
class OfflineError:
    """Mass- and area-weighted RMSE of the tendencies."""

    heating: float  # K/s
    moistening: float  # kg/kg/s
    pressures: Sequence[float] = ()  # hPa, of the levels of the next two
    heating_r2: Sequence[float | None] = ()
    moistening_r2: Sequence[float | None] = ()


@dataclass(frozen=True)
class CoupledRun:
    """One network in one climate. Only "completed" and "crashed" are results; any other state is unfinished."""

    state: str
    days_survived: float
    days_planned: float
    score: CoupledScore | None = None
    history: Path | None = None  # the case or run folder
    crash: dict[str, Any] | None = None  # as `case status --json` gives it
    summary: dict[str, Any] | None = None  # from nn_tools.comparison.summarize_run; by default made from `history`

    @property
    def finished(self) -> bool:
        return self.state in ("completed", "crashed")

    @property
    def survived(self) -> bool:
        return self.state == "completed"

    @property
    def within_bounds(self) -> bool | None:
        """Whether it survived without leaving the physical bounds; None if that is not known."""
        return self.survived and (self.score.within_bounds if self.score else None)


@dataclass(frozen=True)
class NetworkResult:
    """One network; `offline` and `coupled` are keyed by climate and hold what has been done so far."""

    name: str
    configuration: str
    state: str = "trained"  # or "diverged", "pending", "failed"
    hyperparameters: dict[str, float | int | bool | str] = field(default_factory=dict)
    validation_loss: float | None = None
    offline: dict[str, OfflineError] = field(default_factory=dict)
    coupled: dict[str, CoupledRun] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """Everything that a report shows."""

    title: str
    host: str  # "builtin" or "spcam3"
    grid: str
    networks: list[NetworkResult]
    baselines: dict[str, dict[str, OfflineError]] = field(default_factory=dict)  # [configuration][climate]
    references: dict[str, Path] = field(default_factory=dict)  # [climate]: case or run folder
    facts: dict[str, str] = field(default_factory=dict)  # shown as a table of settings
    missing: list[str] = field(default_factory=list)  # sentences on what is unfinished
    spinup_days: float = 0
    trained_warm: list[str] = field(default_factory=list)  # configurations whose training data go beyond the control
    climates: Sequence[str] = CLIMATES  # they include "control"
    forcings: dict[str, str] = field(default_factory=dict)  # [climate]: in words
    descriptions: dict[str, str] = field(default_factory=dict)  # [configuration]: in words
    output_scalings: dict[str, str] = field(default_factory=dict)  # [configuration]: the units of its validation loss

    @property
    def configurations(self) -> list[str]:
        """The paper's four in its order, then any others."""
        present = dict.fromkeys(network.configuration for network in self.networks)
        return list(
            dict.fromkeys(
                [*(name for name in PAPER_CONFIGURATIONS if name in present), *sorted(present, key=LINEAR.__eq__)]
            )
        )

    @property
    def searched(self) -> list[str]:
        """The configurations, without the arm of linear baselines."""
        return [name for name in self.configurations if name != LINEAR]

    @property
    def other_climates(self) -> list[str]:
        return [name for name in self.climates if name != "control"]

    def best_of(self, networks: Sequence[NetworkResult]) -> NetworkResult | None:
        """Of the control climate's survivors, those within bounds first, and then the lowest temperature error."""
        ranks = {
            index: (run.within_bounds is False, run.score.temperature)
            for index, network in enumerate(networks)
            if (run := network.coupled.get("control"))
            and run.survived
            and run.score
            and run.score.temperature is not None
        }
        return networks[min(ranks, key=ranks.__getitem__)] if ranks else None

    def networks_of(self, configuration: str) -> list[NetworkResult]:
        return [network for network in self.networks if network.configuration == configuration]
