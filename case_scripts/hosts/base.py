"""A host is a program that reads run/atm_in and writes CAM history. This is what a case needs of one."""

import shutil
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from case_scripts.settings import CaseSettings
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, Namelist, read_groups
from hybridcam.settings import read_settings_text


@dataclass(frozen=True)
class Launch:
    """A process to start in run/. The caller puts the MPI launcher in front and collects the output."""

    command: list[str]
    stdin: Path | None = None
    environment: dict[str, str] = field(default_factory=dict)
    always_mpi: bool = False  # use the launcher for one rank too


@dataclass(frozen=True)
class Progress:
    """How far a run has come. A crash is the model blowing up, never a fault of the software or machine."""

    steps_done: int = 0
    crash: dict[str, Any] | None = None  # step, lat, lon, level, variable, value: those that are known
    seconds_per_step: float | None = None
    global_means: dict[str, float] | None = None  # of the latest step, from a host that reports them


class Host(ABC):
    MOVABLE_KEYS: tuple[str, ...] = ()  # namelist keys of its own that name files, which may move during a run

    def __init__(self, folder: Path, settings: CaseSettings) -> None:
        self.folder = folder
        self.settings = settings
        self.run_folder = folder / "run"
        self.log = self.run_folder / "atm.log"

    def from_run_folder(self, path: str) -> str:
        """A path of case.toml as the host must be given it, so that the case can be moved."""
        return str(Path("..") / path)

    def bundle_fields(self) -> list[str]:
        """The history fields that the case's bundles give, of those that only some do."""
        if not self.settings.networks:
            return []
        from cam_mods.bundle import read_layout
        from cam_mods.bundle_files import members
        from cam_mods.coupler import optional_fields

        layouts = map(read_layout, members([self.folder / path for path in self.settings.networks]))
        return optional_fields(list(filter(None, layouts)))

    @abstractmethod
    def namelist(self) -> Namelist:
        """The host's own keys. They go over those of the templates and under those of user_nl_cam."""

    def adapted(self, namelist: Namelist, overrides: Namelist) -> Namelist:
        """A new run's namelist in the host's terms, where None leaves a key out. Refuses `overrides` that are idle."""
        return namelist

    def first_namelist(self, layered: Namelist) -> Namelist:
        """That with which a run began whose manifest does not say. `layered` is the case's own, unadapted."""
        with suppress(FileNotFoundError, Refusal):
            if (found := read_groups(read_settings_text(self.run_folder / "atm_in"), "atm_in")).get(GROUP):
                return found
        return self._without_atm_in(layered)

    def _without_atm_in(self, layered: Namelist) -> Namelist:
        return layered

    def has_begun(self) -> bool:
        return self.progress().steps_done > 0

    @abstractmethod
    def check_size(self) -> None:
        """Refuse a grid, ranks or launcher that a new run cannot use. At once, since regridding follows."""

    def usable_ranks(self, asked: int | None) -> int:
        """For one start, with the --ranks of that start if it has any."""
        return asked or self.settings.ranks

    @abstractmethod
    def check(self, namelist: Namelist) -> None:
        """Refuse whatever would stop the run. Quick; run/atm_in exists, and the case may not be built yet."""

    @abstractmethod
    def build(self) -> None:
        """Make the program ready. Called before every run, so it returns at once if nothing has changed."""

    @abstractmethod
    def launch(self, namelist: Namelist, stop_after: int | None) -> Launch:
        """Start or resume the run, for at most `stop_after` more steps. SIGTERM asks the process to stop."""

    @abstractmethod
    def progress(self) -> Progress:
        """Read from the files in run/, during a run or after it."""

    def write_final_state(self, keys: dict[str, Any], target: Path) -> None:
        """Write the state in which a completed run with these namelist keys ended, as an initial file."""
        from hybridcam.clock import Clock

        written = self.run_folder / f"{self.settings.name}.cam2.i.{Clock.of(keys).stamp(self.settings.steps)}.nc"
        if written.exists():
            shutil.copyfile(written, target)
        else:
            self._export_checkpoint(target)

    def _export_checkpoint(self, target: Path) -> None:
        raise Refusal(
            f"{self.folder} wrote no initial file at its end, and only the model reads its restart files; "
            "set inithist, and extend it to the end of such a period"
        )
