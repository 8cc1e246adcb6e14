"""The records that say which tasks are done: a task is current while its settings and what it read are unchanged."""

import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from case_scripts.experiment.tasks import FINISHED, Allowance, Source, State, Task
from case_scripts.processes import Interrupted, interruptible
from hybridcam.errors import Refusal, describe
from hybridcam.formats import Format, Record, changes
from hybridcam.locks import is_locked

# A record of format 1 holds only a fingerprint. It counts once `format1.adopt_records` has matched that to its task.
FORMAT = Format("task", (lambda record: record | {"settings": None},))
_UNSTARTED = {"state": "waiting", "seconds": 0, "core_seconds": 0, "result": {}}


class Records:
    """tasks/<stage>/<name>.json, written when a task starts and again when it ends.

    What has been read is remembered until `refresh`, since thousands of tasks ask about the same few files.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.refresh()

    def refresh(self) -> None:
        self._stored: dict[str, Record] = {}
        self._digests: dict[Source, str | None] = {}
        self._standing: dict[Task, bool] = {}

    def path(self, key: str) -> Path:
        return self.folder / "tasks" / f"{key}.json"

    def log(self, task: Task) -> Path:
        """The task's output; also the file that it locks."""
        return self.folder / "logs" / f"{task.key}.log"

    def stored(self, key: str) -> Record:
        """Empty for a task that has never started."""
        if key not in self._stored:
            path, remedy = self.path(key), "delete it to have its task done again"
            self._stored[key] = FORMAT.read(path, remedy) if path.exists() else {}
        return self._stored[key]

    def store(self, task: Task, **values: Any) -> Record:
        """Make `values` the task's record, with its present settings."""
        self._standing.pop(task, None)
        self._stored[task.key] = {"settings": task.settings, "steps": task.steps, "result": {}} | values
        return self._stored[task.key]

    def digests(self, sources: dict[str, Source]) -> dict[str, str | None]:
        """None for what is not all there, or is being written."""
        for source in sources.values():
            if source not in self._digests:
                self._digests[source] = None
                if not source.maker or self.stored(source.maker.key).get("state") in FINISHED:
                    with suppress(Refusal, OSError):
                        self._digests[source] = source.digest()
        return {name: self._digests[source] for name, source in sources.items()}

    def _unchanged(self, sources: dict[str, Source], recorded: dict[str, str | None]) -> bool:
        """What has been deleted to save space outdates nothing. Once it is made again, it is compared."""
        return sources.keys() == recorded.keys() and all(
            digest in (None, recorded[name]) for name, digest in self.digests(sources).items()
        )

    def _has_its_settings(self, task: Task) -> bool:
        record = self.stored(task.key)
        made_with = record.get("settings")
        same = made_with is not None and not changes(made_with, task.settings, task.defaults)
        return same and record["steps"] <= task.steps

    def _makers_stand(self, sources: dict[str, Source]) -> bool:
        return all(self._stands(source.maker) for source in sources.values() if source.maker)

    def _stands(self, task: Task) -> bool:
        """Whether the task has ended with outputs that will stay as they are, though a run may be growing."""
        if task not in self._standing:
            self._standing[task] = self.keeps_outputs(task) and self.stored(task.key)["has_ended"]
        return self._standing[task]

    def keeps_outputs(self, task: Task) -> bool:
        """False if they are outdated, or rest on work that is still to be done again."""
        return (
            self._has_its_settings(task)
            and self._makers_stand(task.inputs)
            and self._unchanged(task.inputs, self.stored(task.key)["inputs"])
        )

    def has_outputs(self, task: Task) -> bool:
        return all((self.folder / name).exists() for name in task.outputs)

    def read(self, task: Task) -> Record:
        """The task's record if it is current, otherwise that of a waiting task."""
        record = self.stored(task.key)
        if not self.keeps_outputs(task):
            return dict(_UNSTARTED)
        if record["state"] in FINISHED:
            made = (record["state"] == "skipped" or self.has_outputs(task)) and record["steps"] == task.steps
            if not (made and self._makers_stand(task.measures) and self._unchanged(task.measures, record["measures"])):
                return record | {"state": "waiting", "result": {}}
        elif record["state"] == "running" and not is_locked(self.log(task)):
            return record | {
                "state": "failed",
                "lost": True,
                "message": "its process was killed or its machine was lost",
            }
        return record

    def is_finished(self, task: Task) -> bool:
        return self.read(task)["state"] in FINISHED

    def _set_aside(self, task: Task) -> None:
        """Move the outputs to superseded/, with the hidden checkpoints beside them."""
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        for output in (self.folder / name for name in task.outputs):
            for path in filter(Path.exists, [output, *output.parent.glob(f".{output.name}.checkpoint*")]):
                target = self.folder / "superseded" / f"{path.relative_to(self.folder)}.{stamp}"
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)

    def perform(self, task: Task, allowance: Allowance) -> None:
        """Do the task, unless it proves to be current, and record how it ended. The caller holds its lock."""
        self.refresh()
        before, start = self.read(task), time.monotonic()
        if before["state"] in FINISHED and not task.takes_partial_input:
            return
        if not task.takes_partial_input:
            self._require_sources(task)
            if not self.keeps_outputs(task):
                self._set_aside(task)
        has_ended, inputs = self._stands(task) and self.has_outputs(task), self.digests(task.inputs)

        def write(state: State, **values: Any) -> None:
            spent = time.monotonic() - start
            values["seconds"] = round(before["seconds"] + spent, 2)
            values["core_seconds"] = round(before["core_seconds"] + spent * allowance.cores, 2)
            FORMAT.write(
                self.path(task.key),
                self.store(task, state=state, inputs=inputs, has_ended=has_ended or state in FINISHED, **values),
            )

        write("running")
        try:
            with interruptible():
                outcome = task.action(allowance)
                self._digests = {source: digest for source, digest in self._digests.items() if source.maker}
                measures = self.digests(task.measures)
        except Interrupted:
            write("waiting")
            raise
        except Exception as error:
            expected = isinstance(error, Refusal | OSError)
            message = describe(error) if isinstance(error, Refusal | OSError) else f"{type(error).__name__}: {error}"
            with suppress(OSError):  # the disk may be full
                print(message if expected else traceback.format_exc(), flush=True)
            with suppress(OSError):
                write("failed", message=message)
            raise Refusal(message) from error
        write(outcome.state, result=outcome.result, measures=measures)

    def _require_sources(self, task: Task) -> None:
        """Before anything is set aside. A task may measure its own output, which need not exist yet."""
        for source in [*task.inputs.values(), *(source for source in task.measures.values() if source.maker)]:
            if source.maker and not self.is_finished(source.maker):
                raise Refusal(f"it needs {source.maker.key}, which is not finished")
            self._digests[source] = source.digest()
