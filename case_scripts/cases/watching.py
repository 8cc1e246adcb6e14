"""What `case status` adds to a case's state: its model date, the time left and its latest global means."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from case_scripts.case import Case, CaseStatus
from case_scripts.cases.manifest import namelist_of
from case_scripts.tapes import clock_of
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP

_SHOWN = {
    "temperature_k": "temperature {:.2f} K",
    "water_kg_m2": "water vapour {:.2f} kg/m2",
    "precipitation_mm_day": "rain {:.2f} mm/day",
    "evaporation_mm_day": "evaporation {:.2f} mm/day",
    "net_top_w_m2": "net flux at the top {:+.1f} W/m2",
}


@dataclass(frozen=True)
class Outlook:
    """None stands for what the case's files do not tell."""

    model_date: str | None = None
    seconds_left: float | None = None  # of running, at the speed of the latest start
    global_means: dict[str, float] | None = None
    global_means_of: str | None = None  # the step or the history record

    def lines(self) -> list[str]:
        lines = [f"Model date: {self.model_date}"] if self.model_date else []
        if self.seconds_left is not None:
            lines.append(f"Time left: about {timedelta(seconds=round(self.seconds_left))} of running")
        if self.global_means:
            means = [text.format(self.global_means[key]) for key, text in _SHOWN.items() if key in self.global_means]
            lines.append(f"Global means of {self.global_means_of}: {', '.join(means)}")
        return lines


def outlook(case: Case, status: CaseStatus) -> Outlook:
    progress, date, left = case.host.progress(), None, None
    with suppress(Refusal, OSError):  # the state is shown even of a case that could not run as it is
        date = clock_of(namelist_of(case)[GROUP]).date(status.steps_done).strftime("%Y-%m-%d %H:%M")
    if status.state not in ("completed", "crashed") and (
        pace := progress.seconds_per_step or _logged_pace(case, status)
    ):
        left = round(pace * (status.steps_total - status.steps_done), 1)
    if progress.global_means:
        return Outlook(date, left, progress.global_means, f"step {progress.steps_done}")
    with suppress(Refusal, OSError):  # the host may be in the middle of a record
        return Outlook(date, left, *_recorded_means(case))
    return Outlook(date, left)


def _logged_pace(case: Case, status: CaseStatus) -> float | None:
    """Seconds a step, from the times in CaseStatus."""
    events = case.run_events()
    if status.state == "running":
        events.append((time.time(), "running", ""))
    if len(events) < 2 or events[-2][1] != "started" or events[-1][1] == "started":
        return None
    (began, _, details), (ended, _, _) = events[-2:]
    first = re.search(r"after step (\d+)", details)
    steps = status.steps_done - int(first[1]) if first else 0
    return (ended - began) / steps if steps > 0 and ended > began else None


def _recorded_means(case: Case) -> tuple[dict[str, float] | None, str | None]:
    """Of the last record of the first tape."""
    if not (paths := case.history(0)):
        return None, None
    from hybridcam.global_means import FLUXES, global_means
    from nn_tools.history import HistoryFile
    from nn_tools.history.quantities import STATE_NAMES

    with HistoryFile(paths[-1]) as file:
        if not file.days.size:
            return None, None
        last = file.days.size - 1
        fields = {name: file.record(name, last) for names in FLUXES.values() for name in names if name in file}
        if names := next((names for names in STATE_NAMES if all(name in file for name in names)), None):
            fields["T"], fields["Q"], surface_pressure = (file.record(name, last) for name in names)
            fields["PDEL"] = file.grid.thickness(surface_pressure)
        return global_means(fields, file.grid.area), f"the record that ends on day {file.days[last]:g}"
