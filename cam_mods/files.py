"""Where compiled code and an ensemble's bundles lie, and how results appear on disk whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

Paths = str | Path | Sequence[str | Path]
MEMBER = "member-"  # starts the names of the bundles in an ensemble's folder


def cache_folder() -> Path:
    """The folder for the compiled coupler and host kernels: $HYBRIDCAM_CACHE, or the user's cache."""
    return Path(os.environ.get("HYBRIDCAM_CACHE") or user_cache_path("hybridcam"))


def members(paths: Paths) -> list[Path]:
    """The bundles meant: each folder itself or, if it holds a trained ensemble, that ensemble's members."""
    bundles = []
    for folder in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        inside = [] if (folder / "model.txt").exists() else sorted(folder.glob(f"{MEMBER}*"))
        bundles += inside or [folder]
    return bundles


@contextmanager
def published(target: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at; it becomes `target` if the block completes.

    An existing file is replaced. An existing folder that holds anything never is: that raises OSError.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        yield scratch / target.name
        (scratch / target.name).replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
