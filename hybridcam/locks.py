"""Locks on files, which end with the process that holds them."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hybridcam.errors import Refusal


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
