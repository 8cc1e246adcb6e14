"""Where compiled code lies, and how results appear on disk whole or not at all."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from hybridcam.errors import Refusal
from hybridcam.leftovers import clear_leftovers, scratch_folder


def cache_folder() -> Path:
    """The folder for the compiled coupler and host kernels: $HYBRIDCAM_CACHE, or the user's cache."""
    return Path(os.environ.get("HYBRIDCAM_CACHE") or user_cache_path("hybridcam"))


@contextmanager
def published(target: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at; it becomes `target` if the block completes.

    An existing file is replaced. An existing folder that holds anything never is: that raises OSError.
    What killed writers have left beside it is cleared.
    """
    if target.is_dir():  # such as `.`, or a link to an empty folder on another file system
        target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(target) as scratch:
        yield scratch / target.name
        (scratch / target.name).replace(target)


def write_text(path: Path, text: str, executable: bool = False) -> None:
    """Write a file whole or not at all."""
    with published(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
        if executable:
            scratch.chmod(scratch.stat().st_mode | 0o111)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(path: Path) -> str:
    """What history and checkpoints record of an input file."""
    return f"sha256:{sha256(path)[:16]}"


def require_vacant(place: Path, *, folder: bool = True) -> None:
    """Refuse, before any work is done, a place that is taken. A new `folder` may take the place of an empty one."""
    if folder:
        clear_leftovers(place)
    if os.path.lexists(place) and not (folder and place.is_dir() and not any(place.iterdir())):
        raise Refusal(f"{place} already exists, and is never overwritten; remove it or choose another name")
    if file := next((parent for parent in place.parents if parent.is_file()), None):
        raise Refusal(f"{place} cannot be made, because {file} is a file and not a folder")
