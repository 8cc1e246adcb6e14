"""Which folders are bundles, and what identifies one. Nothing here loads the core."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

Paths = str | Path | Sequence[str | Path]
MEMBER = "member-"  # starts the names of the bundles in an ensemble's folder
NORMALISATION_FILES = ("inp_sub.txt", "inp_div.txt", "out_scale.txt")
NETWORK_FILES = ("model.txt", *NORMALISATION_FILES, "features.nml")  # all that decides a network's outputs


def members(paths: Paths) -> list[Path]:
    """The bundles meant: each folder itself or, if it holds a trained ensemble, that ensemble's members."""
    bundles = []
    for folder in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        inside = [] if (folder / "model.txt").exists() else sorted(folder.glob(f"{MEMBER}*"))
        bundles += inside or [folder]
    return bundles


def network_digest(bundle: Path) -> str:
    digest = hashlib.sha256()
    for name in NETWORK_FILES:
        digest.update((bundle / name).read_bytes())
    return "sha256:" + digest.hexdigest()[:16]
