"""Tasks, and the records on disk that say which are done."""

import hashlib
import json
import shutil
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from case_scripts.processes import Interrupted, interruptible
from hybridcam.errors import Refusal, describe
from hybridcam.formats import Format
from hybridcam.locks import is_locked

FORMAT = Format("task")
STAGES = ("spin_up", "reference", "datasets", "training", "offline", "coupled", "report")

# A crash (a run blew up, a trial diverged) is a result, and so is skipping what needed that trial.
State = Literal["waiting", "running", "done", "crashed", "skipped", "failed"]
FINISHED = ("done", "crashed", "skipped")


@dataclass(frozen=True)
class Allowance:
    """What a task may use, and where it tells the share of its work that is done."""

    cores: int = 1
    progress: Callable[[float], None] = lambda share: None


@dataclass(frozen=True)
class Outcome:
    state: State = "done"
    result: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Task:
    stage: str
    name: str
    action: Callable[[Allowance], Outcome]
    outputs: tuple[str, ...]  # relative to the experiment; set aside when the recipe changes
    recipe: Any  # the settings that decide the outputs
    needs: tuple["Task", ...] = ()
    lengths: tuple[int, ...] = ()  # in steps; where only these grow, the task carries on from its outputs
    core_seconds: float = 1
    disk_bytes: float = 0
    max_cores: int = 1
    takes_partial_input: bool = False  # runs once its needs have ended, however they ended

    @property
    def key(self) -> str:
        return f"{self.stage}/{self.name}"

    @cached_property
    def fingerprint(self) -> str:
        text = json.dumps([self.recipe, [task.fingerprint for task in self.needs]], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:20]


class Records:
    """tasks/<stage>/<name>.json, written when a task starts and again when it ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, task: Task) -> Path:
        return self.folder / "tasks" / f"{task.key}.json"

    def log(self, task: Task) -> Path:
        """The task's output; also the file that it locks."""
        return self.folder / "logs" / f"{task.key}.log"

    def _stored(self, task: Task) -> dict[str, Any]:
        path = self.path(task)
        return FORMAT.read(path, "delete it to have its task done again") if path.exists() else {}

    def read(self, task: Task) -> dict[str, Any]:
        """The task's record if it was made from the present settings, otherwise that of a waiting task."""
        record = self._stored(task)
        if record.get("fingerprint") != task.fingerprint:
            return {"state": "waiting", "seconds": 0, "core_seconds": 0, "result": {}}
        if record["state"] in FINISHED:
            made = record["state"] == "skipped" or all((self.folder / name).exists() for name in task.outputs)
            if not made or tuple(record["lengths"]) != task.lengths:
                record |= {"state": "waiting", "result": {}}
        elif record["state"] == "running" and not is_locked(self.log(task)):
            record |= {"state": "failed", "lost": True, "message": "its process was killed or its machine was lost"}
        return record

    def is_finished(self, task: Task) -> bool:
        return self.read(task)["state"] in FINISHED

    def _write(self, task: Task, **values: Any) -> None:
        record = {"fingerprint": task.fingerprint, "lengths": task.lengths, "result": {}}
        FORMAT.write(self.path(task), record | values)

    def _clear(self, task: Task) -> None:
        """Remove what a killed attempt half wrote, and move what other settings made to superseded/."""
        stored = self._stored(task)
        same = stored.get("fingerprint") == task.fingerprint
        carries_on = same and all(old <= new for old, new in zip(stored["lengths"], task.lengths, strict=True))
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        for name in task.outputs:
            path = self.folder / name
            for leftover in path.parent.glob(f".partial-*/{path.name}"):
                shutil.rmtree(leftover.parent)
            if path.exists() and not carries_on and not task.takes_partial_input:
                target = self.folder / "superseded" / f"{name}.{stamp}"
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)

    def perform(self, task: Task, allowance: Allowance) -> None:
        """Do the task and record how it ended. The caller holds its lock."""
        before = self.read(task)
        if before["state"] in FINISHED and not task.takes_partial_input:
            return
        start = time.monotonic()

        def write(state: State, **values: Any) -> None:
            spent = time.monotonic() - start
            seconds, core_seconds = before["seconds"] + spent, before["core_seconds"] + spent * allowance.cores
            self._write(task, state=state, seconds=round(seconds, 2), core_seconds=round(core_seconds, 2), **values)

        self._clear(task)
        write("running")
        try:
            with interruptible():
                outcome = task.action(allowance)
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
        write(outcome.state, result=outcome.result)
