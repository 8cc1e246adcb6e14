"""A task: what it makes, from which settings and from what other tasks made."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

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


@dataclass(frozen=True, eq=False)
class Source:
    """Something that a task reads. `digest` raises Refusal or OSError while it is not all there."""

    digest: Callable[[], str]
    maker: "Task | None" = None  # None for the user's own files


@dataclass(eq=False)
class Task:
    """Other `settings` or `inputs` set its outputs aside. If only what it `measures` changes, it keeps them."""

    stage: str
    name: str
    action: Callable[[Allowance], Outcome]
    outputs: tuple[str, ...] = ()  # relative to the experiment
    settings: dict[str, Any] = field(default_factory=dict)  # as JSON holds them
    defaults: dict[str, Any] = field(default_factory=dict)  # of the settings, for records older than one of them
    inputs: dict[str, Source] = field(default_factory=dict)
    measures: dict[str, Source] = field(default_factory=dict)
    steps: int = 0  # where only this grows, the task carries on from its outputs
    core_seconds: float = 1
    disk_bytes: float = 0
    max_cores: int = 1
    takes_partial_input: bool = False  # runs once its needs have ended, however they ended

    @property
    def key(self) -> str:
        return f"{self.stage}/{self.name}"

    @cached_property
    def needs(self) -> tuple["Task", ...]:
        sources = (*self.inputs.values(), *self.measures.values())
        return tuple(dict.fromkeys(source.maker for source in sources if source.maker))

    @cached_property
    def fingerprint(self) -> str:
        """Of the settings behind its outputs, its own and those of the tasks that make its inputs."""
        makers = [source.maker.fingerprint for source in self.inputs.values() if source.maker]
        return short_digest([self.settings, makers])


def short_digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]
