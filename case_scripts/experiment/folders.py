"""Where an experiment keeps things."""

from dataclasses import dataclass
from pathlib import Path

from case_scripts.cases.creation import network_folder
from case_scripts.experiment.design import Design, read_design
from hybridcam.configurations import LINEAR
from hybridcam.constants import CLIMATES


@dataclass(frozen=True)
class Network:
    """One trial or finished bundle of a configuration, or with no number its linear baseline."""

    config: str
    number: int | None

    @property
    def task_name(self) -> str:
        return f"{self.config}-{LINEAR}" if self.number is None else f"{self.config}-{self.number:04d}"


@dataclass(frozen=True)
class Folders:
    folder: Path
    design: Design

    @classmethod
    def open(cls, folder: Path) -> "Folders":
        return cls(folder.resolve(), read_design(folder))

    def path(self, text: str) -> Path:
        """A path of experiment.toml; a relative one starts from the experiment."""
        return self.folder / Path(text).expanduser()

    def inside(self, *paths: Path | None) -> tuple[str, ...]:
        return tuple(str(path.relative_to(self.folder)) for path in paths if path)

    def outside_paths(self) -> list[Path]:
        """The user's files and folders that tasks read."""
        design = self.design
        names = [*design.initial.values(), *design.reference.existing.values(), *design.spcam3.model_dump().values()]
        names += [design.forcing.get(climate, {}).get("bndtvs") for climate in design.climates]
        paths = [self.path(name) for name in names if name]
        paths += [self.bundle(network) for network in self.networks() if design.bundles(network.config)]
        return [path.resolve() for path in paths]

    def given_initial(self, climate: str) -> Path | None:
        """A further climate without a file of its own starts from the control's."""
        name = self.design.initial.get(climate, None if climate in CLIMATES else self.design.initial.get("control"))
        return self.path(name) if name else None

    def spin_up(self, climate: str) -> Path:
        return self.folder / "spin_up" / climate

    def initial(self, climate: str) -> Path | None:
        """The state from which the climate's reference and coupled runs start; none for the analytic one."""
        made = self.given_initial(climate) or self.design.spin_up_steps(climate)
        return self.folder / "initial" / f"{climate}.nc" if made else None

    def reference(self, climate: str) -> Path:
        return self.path(self.design.reference.existing.get(climate, f"reference/{climate}"))

    def twin(self, climate: str) -> Path:
        return self.folder / "reference" / f"{climate}-twin"

    def test_run(self, climate: str) -> Path:
        return self.folder / "reference" / f"{climate}-test"

    def dataset(self, config: str) -> Path:
        return self.folder / "datasets" / config

    def networks(self) -> list[Network]:
        """All but the linear baselines."""
        design = self.design
        return [
            Network(config, number) for config in design.configurations for number in range(design.networks(config))
        ]

    def bundle(self, network: Network) -> Path:
        if network.number is None:
            return self.folder / "baselines" / network.config
        if given := self.design.bundles(network.config):
            return network_folder(given[network.number], self.folder)
        return self.folder / "networks" / network.config / f"trial-{network.number:04d}"

    def label(self, network: Network) -> str:
        """A network is known by its folder: below networks/, below the experiment, or as experiment.toml gives it."""
        if network.number is not None and (given := self.design.bundles(network.config)):
            return given[network.number]
        return self.inside(self.bundle(network))[0].removeprefix("networks/")

    def coupled(self, climate: str, network: Network) -> Path:
        return self.folder / "coupled" / climate / network.task_name
