"""The result of training, as its folder records it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cam_mods.bundle import read_provenance
from cam_mods.bundle_files import members
from hybridcam.errors import Refusal

PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class Trial:
    """A trained network or linear baseline, whose folder is its bundle; or a diverged trial, with provenance only."""

    folder: Path
    number: int | None
    state: str  # "trained" or "diverged"
    validation_mse: float | None  # of scaled outputs
    provenance: dict[str, Any]


def read_trial(folder: Path) -> Trial:
    provenance = read_provenance(folder)
    if "state" not in provenance:
        raise Refusal(f"{folder} is not the result of training: no {PROVENANCE} there says so")
    return Trial(
        Path(folder), provenance.get("trial"), provenance["state"], provenance.get("validation_mse"), provenance
    )


def watched_losses(epochs: list[dict[str, Any]]) -> list[float]:
    """What early stopping and halving go by."""
    return [epoch.get("validation_loss", epoch["training_loss"]) for epoch in epochs]


def _has_network(folder: Path) -> bool:
    return (members(folder)[0] / "model.txt").is_file()


def find_bundles(paths: Iterable[Path]) -> list[Path]:
    """The bundles and trained ensembles given. A folder of trials stands for those of them that did not diverge."""
    paths = list(map(Path, paths))
    bundles = []
    for path in paths:
        inside = [path] if _has_network(path) else sorted(filter(_has_network, path.glob("[!.]*")))
        if not inside and not ((path / PROVENANCE).is_file() and read_trial(path).state == "diverged"):
            raise Refusal(f"{path} is not a bundle (it has no model.txt), nor a folder of bundles")
        bundles += inside
    if not bundles:
        raise Refusal(f"no bundle to use: {', '.join(map(str, paths))} diverged" if paths else "no bundle was given")
    return bundles
