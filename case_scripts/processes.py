"""Stopping on request, and leaving no process behind."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
# The exit status of work that was asked to stop and can be resumed (EX_TEMPFAIL). Batch scripts requeue on it.
INTERRUPTED = 75
_PR_SET_PDEATHSIG = 1


class Interrupted(BaseException):
    """The work stopped because it was asked to, and can be resumed. Like KeyboardInterrupt, it is no error."""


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
