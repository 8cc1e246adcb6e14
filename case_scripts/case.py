"""A case folder: its settings, namelist, status log and state."""

import re
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from case_scripts.hosts import host_of
from case_scripts.hosts.base import Host
from case_scripts.namelist import merged, read_overrides, sst_file_in, template
from case_scripts.settings import CaseSettings
from case_scripts.tapes import with_tapes
from hybridcam.climates import CONTROL, SST_OFFSET, named_forcing
from hybridcam.departures import Departure, read_departures
from hybridcam.errors import Refusal
from hybridcam.files import write_text
from hybridcam.locks import is_locked, locked
from hybridcam.namelist import GROUP, Namelist, refuse_repeats
from hybridcam.settings import read_settings_text, read_toml

State = Literal["created", "running", "stopped", "completed", "crashed", "failed"]


@dataclass(frozen=True)
class CaseStatus:
    state: State
    steps_done: int
    steps_total: int
    crash: dict[str, Any] | None = None
    message: str = ""
    within_bounds: bool | None = None  # the physical bounds; None if the host keeps no record of them
    left_bounds: tuple[Departure, ...] = ()

    def __str__(self) -> str:
        left = "; it left the physical bounds: " + "; ".join(map(str, self.left_bounds))
        return self._state_in_words() + left * bool(self.left_bounds)

    def _state_in_words(self) -> str:
        if self.crash is None:
            return f"{self.state} at step {self.steps_done} of {self.steps_total}" + f" ({self.message})" * bool(
                self.message
            )
        known = {key: f"{value:.4g}" if isinstance(value, float) else value for key, value in self.crash.items()}
        step = known.pop("step", None) or self.steps_done + 1
        details = ", ".join(f"{key} {value}" for key, value in known.items() if value is not None)
        return f"crashed in step {step} of {self.steps_total}: {details}"


class Case:
    def __init__(self, folder: Path, settings: CaseSettings) -> None:
        self.folder = folder
        self.settings = settings
        self.status_log = folder / "CaseStatus"  # also the file that a run locks

    @classmethod
    def open(cls, folder: Path) -> "Case":
        if not (folder / "case.toml").is_file():
            raise Refusal(f"{folder} is not a case: it has no case.toml. Make one with create_case")
        return cls(folder.resolve(), read_toml(CaseSettings, folder / "case.toml"))

    @cached_property
    def host(self) -> Host:
        return host_of(self.folder, self.settings)

    def save_settings(self) -> None:
        import tomlkit

        values = self.settings.model_dump(exclude_none=True)
        if not values["spcam3"]:
            del values["spcam3"]
        write_text(self.folder / "case.toml", tomlkit.dumps(values))

    def overrides(self) -> Namelist:
        return read_overrides(self.folder / "user_nl_cam")

    def sst_file(self) -> str | None:
        """The file that bndtvs names, from the case folder."""
        return sst_file_in(self.overrides()) if self.settings.host == "builtin" else None

    def layered_namelist(self) -> Namelist:
        """The templates, the climate, the settings and user_nl_cam, merged with nothing checked."""
        settings = self.settings
        names = ("common", settings.host, f"history_{settings.physics}")
        climate = {key: CONTROL[key] for key in (SST_OFFSET, "perpetual_run", "perpetual_ymd")}
        climate |= named_forcing(settings.climate) or {}
        initial = self.host.from_run_folder(settings.initial) if settings.initial else ""
        own = {GROUP: {"caseid": settings.name, "ncdata": initial, "nelapse": settings.steps}}
        overrides = self.overrides()
        if sea := self.sst_file():
            overrides[GROUP]["bndtvs"] = self.host.from_run_folder(sea)
        return merged([*map(template, names), {GROUP: climate}, own, self.host.namelist(), overrides])

    def generated_namelist(self) -> Namelist:
        """That of a new run. One that has begun keeps its own: see `cases.manifest.namelist_of`."""
        namelist, overrides, lines = self.layered_namelist(), self.overrides(), self.folder / "user_nl_cam"
        refuse_repeats(read_settings_text(lines), lines)
        means = template(f"history_{self.settings.physics}")[GROUP]["fincl1"] + self.host.bundle_fields()
        if "fincl1" not in overrides.get(GROUP, {}):
            namelist[GROUP]["fincl1"] = means
        namelist[GROUP] = with_tapes(namelist[GROUP], means, overrides.get(GROUP, {}), self.settings)
        return merged([self.host.adapted(namelist, overrides)])

    def history(self, tape: int) -> list[Path]:
        return sorted((self.folder / "run").glob(f"{self.settings.name}.cam2.h{tape}.*.nc"))

    def last_initial_file(self) -> Path:
        """The latest initial file that the run wrote."""
        files = sorted((self.folder / "run").glob(f"{self.settings.name}.cam2.i.*.nc"))
        if not files:
            raise Refusal(f"{self.folder}: the run wrote no initial file; see the namelist key inithist")
        return files[-1]

    def lock(self, patience: float = 2) -> AbstractContextManager[int]:
        return locked(self.status_log, f"{self.folder} is being run by another process", patience)

    def note(self, event: str, details: str = "") -> None:
        """Add a line to CaseStatus."""
        line = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {event}: {' '.join(details.split())}".rstrip(": ")
        with self.status_log.open("ab+") as log:
            log.seek(max(log.tell() - 1, 0))
            was_cut = log.read(1) not in (b"", b"\n")
            log.write(("\n" * was_cut + line + "\n").encode(errors="replace"))

    def run_events(self) -> list[tuple[float, str, str]]:
        """When each start and end of a run was noted, which it was, and its details. Damaged lines are left out."""
        text = self.status_log.read_text("utf-8", "replace") if self.status_log.exists() else ""
        events = []
        for stamp, event, details in re.findall(r"^(\S+Z) run (\w+)(?:: (.*))?$", text, re.MULTILINE):
            with suppress(ValueError):
                events.append((datetime.fromisoformat(stamp).timestamp(), event, details))
        return events

    def status(self) -> CaseStatus:
        running = is_locked(self.status_log)
        progress = self.host.progress()
        _, event, details = (self.run_events() or [(0, "", "")])[-1]
        state: State
        message = ""
        if running and event == "started":  # an MPI launcher's helpers hold the lock a moment longer than the run
            state = "running"
        elif progress.crash is not None:
            state = "crashed"
        elif progress.steps_done >= self.settings.steps:
            state = "completed"
        elif event == "failed":
            state, message = "failed", details
        elif event == "crashed":
            state, message = "failed", "the record of its crash is lost; running it again repeats the crash"
        elif event == "started":
            state, message = "failed", "the process was killed or its machine was lost; running it again resumes"
        else:
            state = "stopped" if event or progress.steps_done else "created"
        departures = read_departures(self.host.run_folder)
        bounds = progress.crash is None and departures.within_bounds, tuple(departures.first)
        return CaseStatus(state, progress.steps_done, self.settings.steps, progress.crash, message, *bounds)
