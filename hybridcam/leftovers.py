"""Scratch folders, and clearing those whose writers were killed.

A writer holds the lock on a file in its folder, which is named for its machine. Some cluster file systems show a lock
only on the machine that holds it, so another machine's folder is cleared only by whoever makes the same target again.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PREFIX = ".partial-"
_LOCK = ".writer-"
_UNLOCKED_SECONDS = 3600  # after which a folder without a lock counts as abandoned


def _own_lock() -> str:
    return _LOCK + os.uname().nodename


@contextmanager
def scratch_folder(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, which lasts as long as the block."""
    for leftover in _found_at_first_use(target.parent.absolute()):
        _clear_if_abandoned(leftover, target.name)
    scratch = Path(tempfile.mkdtemp(prefix=PREFIX, dir=target.parent))
    try:
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as lock:
            with suppress(OSError):  # a file system without locks
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                Path(lock.name).rename(scratch / _own_lock())  # so it is never seen unlocked
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def clear_leftovers(folder: Path) -> None:
    for leftover in folder.glob(f"{PREFIX}*"):
        _clear_if_abandoned(leftover, None)


@cache
def _found_at_first_use(folder: Path) -> list[Path]:
    """A process lists a folder once, however many files it writes there."""
    return list(folder.glob(f"{PREFIX}*"))


def _clear_if_abandoned(scratch: Path, target_name: str | None) -> None:
    with suppress(OSError):  # it has gone, is locked, or is another user's
        names = os.listdir(scratch)  # noqa: PTH208
        lock = next((name for name in names if name.startswith(_LOCK)), None)
        if lock and (lock == _own_lock() or target_name in names):
            with (scratch / lock).open("rb+") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        elif lock or target_name not in names or time.time() - scratch.stat().st_mtime < _UNLOCKED_SECONDS:
            return
        shutil.rmtree(scratch)
