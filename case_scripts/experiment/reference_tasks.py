"""The tasks that run the reference model in one climate, and what later tasks read of them."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from case_scripts.experiment.actions import Actions, History
from case_scripts.experiment.case_settings import (
    TEST_TAPE,
    Samples,
    deciding_settings,
    reference_lines,
    spin_up_lines,
    test_run_lines,
    twin_lines,
)
from case_scripts.experiment.climates import forcing_of
from case_scripts.experiment.digests import Digests, Period
from case_scripts.experiment.estimates import Estimates
from case_scripts.experiment.folders import Folders
from case_scripts.experiment.records import Records
from case_scripts.experiment.tasks import Outcome, Source, Task
from hybridcam.formats import changes

COLUMNS_PER_RANK = 128  # the fewest that are worth a rank of their own


class ReferenceTasks:
    def __init__(self, folders: Folders, records: Records, climate: str) -> None:
        self._folders, self._climate, self._digests = folders, climate, Digests(folders.folder)
        self._actions, self._estimates = Actions(folders), Estimates(folders)
        design, run = folders.design, folders.reference(climate)
        self._settings = deciding_settings(design, climate, "reference")
        self._is_own = climate not in design.reference.existing
        # Only the user knows whether an SPCAM3 executable was built with MPI.
        useful = max(1, self._estimates.columns // COLUMNS_PER_RANK) if design.host == "builtin" else 1
        self._ranks = design.reference.ranks or useful

        sea = forcing_of(design, climate).get("bndtvs")
        self._sea = {"sea": self._file(folders.path(sea))} if sea else {}
        spin_up, initial = self._spin_up(), folders.initial(climate)
        # What every run of this climate starts from. The analytic state is no file.
        self.start = self._sea | {"start": self._file(initial, spin_up) if initial else Source(str, spin_up)}

        wanted = Samples.wanted(design, climate)
        stored = self._stored_samples(records, wanted)
        if self._is_own:
            lines = reference_lines(folders, climate, stored)
            self.reference = self._run(run, design.reference.steps, lines, samples=_as_json(stored))
        else:
            self.reference = Task("reference", climate, lambda _: Outcome())
        self.tasks = [spin_up, self.reference]

        self.test_history, tested = History(run), self.reference
        if self._is_own and wanted.all_columns and stored.longitudes < design.shape[1]:
            self.test_history = History(run, TEST_TAPE)
            if not stored.has_steps(wanted.all_columns):
                self.test_history = History(folders.test_run(climate), TEST_TAPE)
                lines = test_run_lines(folders, climate, wanted.all_columns)
                tape = Samples(0, wanted.all_columns)
                tested = self._run(self.test_history.run, wanted.all_columns[1], lines, samples=_as_json(tape))
                self.tasks.append(tested)
        self.test = self._samples(self.test_history, design.data.test, tested)
        self.learned = {
            f"{climate} {name}": self._samples(History(run), getattr(design.data, name), self.reference)
            for name in ("training", "validation")
        }
        self.means = {"reference": Source(partial(self._digests.means, run), self.reference)}
        if design.reference.twin:
            twin = self._run(folders.twin(climate), design.coupled.steps, twin_lines(folders, climate))
            self.tasks.append(twin)
            self.means["twin"] = Source(partial(self._digests.means, folders.twin(climate)), twin)

    def _file(self, path: Path, maker: Task | None = None) -> Source:
        return Source(partial(self._digests.file, path), maker)

    def _samples(self, history: History, period: Period, maker: Task) -> Source:
        digest = partial(self._digests.samples, history.run, history.files, period, is_unbroken=self._is_own)
        return Source(digest, maker)

    def _spin_up(self) -> Task:
        folders, climate = self._folders, self._climate
        given, steps = folders.given_initial(climate), folders.design.spin_up_steps(climate)
        return Task(
            "spin_up",
            climate,
            partial(self._actions.spin_up, climate),
            folders.inside(folders.initial(climate), folders.spin_up(climate) if steps else None),
            self._settings | {"steps": steps} if steps else {"grid": folders.design.grid},
            inputs=(self._sea if steps else {}) | ({"given": self._file(given)} if given else {}),
            max_cores=self._ranks if steps else 1,
            **(self._estimates.reference(steps, spin_up_lines(folders, climate)) if steps else {}),
        )

    def _stored_samples(self, records: Records, wanted: Samples) -> Samples:
        """A run that holds the wanted longitudes stays as it is, whatever its test tape holds."""
        made_with = dict(records.stored(f"reference/{self._climate}").get("settings") or {})
        samples = made_with.pop("samples", None)
        if not samples or changes(made_with, self._settings, {}) or not self._folders.reference(self._climate).exists():
            return wanted
        stored = Samples(samples["longitudes"], samples["all_columns"] and tuple(samples["all_columns"]))
        return stored if stored.has_longitudes(wanted.longitudes) else wanted

    def _run(self, folder: Path, steps: int, lines: str, **settings: Any) -> Task:
        return Task(
            "reference",
            folder.name,
            partial(self._actions.reference, folder, self._climate, steps, lines),
            self._folders.inside(folder),
            self._settings | settings,
            inputs=self.start,
            steps=steps,
            max_cores=self._ranks,
            **self._estimates.reference(steps, lines),
        )


def _as_json(samples: Samples) -> dict[str, Any]:
    return asdict(samples) | {"all_columns": samples.all_columns and list(samples.all_columns)}
