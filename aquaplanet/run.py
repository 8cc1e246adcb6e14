"""The time loop, with its history, checkpoints and status file."""

import json
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.model import Model
from aquaplanet.plan import Plan
from aquaplanet.ranks import Ranks
from aquaplanet.storage.analytic_start import analytic_start
from aquaplanet.storage.cam_file import CamFormat
from aquaplanet.storage.departures import DepartureLog
from aquaplanet.storage.history import Tape
from aquaplanet.storage.tapes import FIELDS
from cam_mods.coupler import Blowup
from hybridcam.formats import Format
from hybridcam.global_means import global_means
from hybridcam.leftovers import clear_leftovers

STATUS_FORMAT = Format("status")
_STATUS_SECONDS = 1.0


def has_crashed(plan: Plan) -> bool:
    """Whether the run in this folder has already blown up."""
    try:
        return plan.resume_step is not None and bool(json.loads((plan.folder / "status.json").read_text())["crash"])
    except (FileNotFoundError, KeyError, TypeError, ValueError):  # the status file is never forced to disk
        return False


def _starting_atmosphere(plan: Plan) -> Atmosphere:
    settings, atmosphere = plan.settings, plan.atmosphere
    if atmosphere is None:
        atmosphere = analytic_start(plan.grid, plan.sea.temperature(0), settings.pertseed)
    if plan.resume_step is None and settings.pertlim:
        noise = np.random.default_rng(settings.pertseed).uniform(-1, 1, plan.grid.shape)
        if settings.pertlim < np.finfo(np.float32).eps:  # it would be rounded away, so the last bit changes
            atmosphere.temperature[:] = np.nextafter(atmosphere.temperature, np.copysign(np.inf, noise, dtype="f4"))
        else:
            atmosphere.temperature *= 1 + settings.pertlim * noise
    return atmosphere


class Run:
    """Takes up the run in a folder that the caller has locked, at its start or at its checkpoint."""

    def __init__(self, plan: Plan, ranks: Ranks) -> None:
        self._plan, self._settings, self._clock = plan, plan.settings, plan.settings.clock()
        settings, grid = plan.settings, plan.grid
        plan.region.start(grid, ranks)
        self.model = Model(settings, grid, _starting_atmosphere(plan), plan.region, plan.sea)
        self._attributes = plan.attributes()
        self._tapes = [
            Tape(plan.folder, settings, tape, grid, self._attributes, plan.checkpoint.bounds) for tape in plan.tapes
        ]
        self.step = self._saved_step = plan.resume_step or 0
        self._timed_from: tuple[int, float] | None = None  # the end of the first step, which loads the kernels

        clear_leftovers(plan.folder)
        self._departures = DepartureLog(plan.folder, grid, self.step)
        if plan.resume_step is None:
            self._save()  # so that history without a checkpoint is never this run's own
        else:
            groups = plan.checkpoint.read()[1]
            self.model.restore(groups)
            for tape in self._tapes:
                tape.restore(groups[tape.name])

    def advance(self) -> Blowup | None:
        """Take one step and write the history that is due."""
        step = self.step + 1
        with np.errstate(all="ignore"):  # a blow-up is reported as a result
            blowup = self.model.step(step, {name for tape in self._tapes for name in tape.wanted(step)})
        self._departures.add(step, self.model.breaches)
        if blowup:
            return blowup
        self.step, self._timed_from = step, self._timed_from or (step, time.monotonic())
        for tape in self._tapes:
            tape.sample(step, self.model.fields)
        inithist = self._settings.inithist
        if step == self._settings.steps if inithist == "ENDOFRUN" else self._clock.ends(inithist, step):
            self._write_snapshot(f"i.{self._clock.stamp(step)}", self.model.state, step)
        return None

    def finish(self, last_step: int, should_stop: Callable[[], bool]) -> None:
        """Run until `last_step`, a blow-up or a request to stop, and record which it was."""
        reported, saved = -math.inf, time.monotonic()
        while self.step < last_step and not should_stop():
            now = time.monotonic()
            if now - saved >= self._settings.checkpoint_seconds and self.step > self._saved_step:
                self._save()
                saved = time.monotonic()
            if now - reported >= _STATUS_SECONDS:
                self._report("running")
                reported = now
            if blowup := self.advance():
                self._record_crash(blowup)
                return
            if self._clock.ends("DAILY", self.step):
                self._log_day()
        if self.step > self._saved_step:
            self._save()
        state = "completed" if self.step == self._settings.steps else "stopped"
        self._report(state)
        print(f"{state} at step {self.step} of {self._settings.steps}", flush=True)

    def _save(self) -> None:
        groups = self.model.memory() | {tape.name: tape.memory() for tape in self._tapes}
        self._plan.checkpoint.write(self.step, groups, [path for tape in self._tapes for path in tape.unsynced])
        self._saved_step = self.step
        for tape in self._tapes:
            tape.unsynced.clear()

    def _write_snapshot(self, label: str, names: Iterable[str], step: int) -> None:
        statistics = dict.fromkeys(names, "I")
        layout = CamFormat(
            self._settings, self._plan.grid, self._attributes, statistics, bounds=self._plan.checkpoint.bounds
        )
        values = {name: layout.select(self.model.fields[name]) for name in statistics}
        layout.create(self._plan.folder / f"{self._settings.caseid}.cam2.{label}.nc", values, step, step)

    def _record_crash(self, blowup: Blowup) -> None:
        """The last checkpoint stays as it is, so the steps that led here can be run again."""
        step, (lat, lon) = self.step + 1, self._plan.grid.place(blowup.column)
        crash = {
            "step": step,
            "lat": lat,
            "lon": lon,
            "level": int(blowup.level) or None,
            "variable": blowup.variable,
            "value": float(blowup.value) if math.isfinite(blowup.value) else None,
        }
        self._write_snapshot(
            "crash", [name for name in FIELDS[self._settings.physics] if name in self.model.fields], step
        )
        self._report("crashed", crash)
        level = f", level {blowup.level}" if blowup.level else ""
        place = f"latitude {crash['lat']}, longitude {crash['lon']}{level}"
        print(f"crashed in step {step}: {blowup.variable} = {blowup.value:g} at {place}", flush=True)

    def _report(self, state: str, crash: dict[str, Any] | None = None) -> None:
        first, began = self._timed_from or (self.step, 0)
        taken = self.step - first
        status = {
            "state": state,
            "steps_done": self.step,
            "steps_total": self._settings.steps,
            "crash": crash,
            "seconds_per_step": round((time.monotonic() - began) / taken, 4) if taken else None,
            "global_means": self._global_means() if self.model.fields and not crash else None,
        }
        STATUS_FORMAT.write(self._plan.folder / "status.json", status)

    def _global_means(self) -> dict[str, float]:
        grid, fields = self._plan.grid, self.model.fields
        maps = {name: values.reshape(*values.shape[:-1], grid.nlat, grid.nlon) for name, values in fields.items()}
        return global_means(maps | {"PDEL": grid.layer_thickness(maps["PS"])}, grid.weights / 2)

    def _log_day(self) -> None:
        grid, fields = self._plan.grid, self.model.fields
        temperature, rain, latent = (
            grid.global_mean(values.reshape(grid.nlat, grid.nlon))
            for values in (fields["T"][-1], fields["PRECT"], fields["LHFLX"])
        )
        print(
            f"{self._clock.date(self.step).strftime('%Y-%m-%d')} step {self.step}: lowest level {temperature:.2f} K, "
            f"rain {rain * 8.64e7:.2f} mm/day, latent heat {latent:.1f} W/m2, "
            f"strongest zonal wind {np.abs(fields['U']).max():.0f} m/s",
            flush=True,
        )
