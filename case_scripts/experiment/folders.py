"""Where an experiment keeps things."""

from dataclasses import dataclass
from pathlib import Path

from case_scripts.experiment.design import Design, read_design
from hybridcam.constants import CLIMATES, Climate


def network_name(config: str, number: int) -> str:
    return f"{config}-{number:04d}"


@dataclass(frozen=True)
class Folders:
    folder: Path
    design: Design
    climates = CLIMATES

    @classmethod
    def open(cls, folder: Path) -> "Folders":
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

    def initial(self, climate: Climate) -> Path | None:
        """The state from which the climate's reference and coupled runs start; none for the analytic one."""
        made = self.given_initial(climate) or self.design.spin_up_steps(climate)
        return self.folder / "initial" / f"{climate}.nc" if made else None

    def reference(self, climate: Climate) -> Path:
        return self.path(self.design.reference.existing.get(climate, f"reference/{climate}"))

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

    def test_history(self, climate: Climate) -> list[Path]:
        from nn_tools.history import history_paths

        own_tape = self.design.has_test_tape and climate not in self.design.reference.existing
        return history_paths([self.reference(climate)], "h2" if own_tape else "h1")
