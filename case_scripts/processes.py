"""Locks, stopping on request, and leaving no process behind."""

import ctypes
import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cam_mods.errors import Refusal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
# The exit status of work that was asked to stop and can be resumed (EX_TEMPFAIL). Batch scripts requeue on it.
INTERRUPTED = 75
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_PR_SET_PDEATHSIG = 1


class Interrupted(BaseException):
    """The work stopped because it was asked to, and can be resumed. Like KeyboardInterrupt, it is no error."""


def describe(error: Refusal | OSError) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)


class StopRequest:
    """True once Ctrl-C, SIGTERM or SIGUSR1 has arrived inside the `with` block."""

    def __init__(self) -> None:
        self.signals = 0
        self.interrupts = 0

    def __bool__(self) -> bool:
        return self.signals > 0

    def _note(self, number: int, frame: object) -> None:
        self.signals += 1
        self.interrupts += number == signal.SIGINT

    def __enter__(self) -> "StopRequest":
        self._previous = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """Inside the block SIGTERM raises Interrupted, so that half-written files are cleared away."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise Interrupted

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def end_with_parent(parent: int) -> None:
    """Have Linux send this process SIGTERM when `parent` ends, however that ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:
        os._exit(1)


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path, message: str, patience: float = 2) -> Iterator[int]:
    """Hold the lock on a file, and yield its descriptor: a child that inherits it holds the lock until it ends too."""
    with path.open("a") as file:
        deadline = time.monotonic() + patience
        while not _take(file.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise Refusal(message)
            time.sleep(0.1)
        yield file.fileno()


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
