"""The restart file: a NumPy archive of groups of arrays, with the step and the settings that made them."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aquaplanet.settings import Settings
from cam_mods.errors import Refusal
from cam_mods.files import members, published

FORMAT = 1
_MAY_CHANGE = {"nelapse", "inithist", "checkpoint_seconds"}

type Groups = dict[str, dict[str, np.ndarray]]


def identity(settings: Settings, folder: Path) -> dict[str, Any]:
    """What has to stay the same throughout a run. Networks count by their content, so they may be moved."""
    digests = []
    for bundle in members([folder / name for name in settings.nn_bundles]):
        digest = hashlib.sha256()
        for name in ("model.txt", "inp_sub.txt", "inp_div.txt", "out_scale.txt", "features.nml"):
            digest.update((bundle / name).read_bytes())
        digests.append("sha256:" + digest.hexdigest()[:16])
    return settings.model_dump(mode="json", exclude=_MAY_CHANGE) | {"nn_bundles": digests}


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: dict[str, Any]

    def write(self, step: int, groups: Groups, relies_on: Iterable[Path]) -> None:
        """Replace the file, once it and the history that it relies on would survive the loss of the machine."""
        for path in relies_on:
            if path.exists():
                _sync(path)
        header = json.dumps({"format": FORMAT, "step": step, "settings": self.identity})
        arrays = {f"{group}/{name}": values for group, members in groups.items() for name, values in members.items()}
        with published(self.path) as scratch:
            np.savez(scratch, allow_pickle=False, header=np.array(header), **arrays)
            _sync(scratch)

    def read(self, only: str = "") -> tuple[int, Groups]:
        """The step, and all groups or `only` one. Refuses a file made with other settings."""
        groups: Groups = {}
        try:
            with np.load(self.path) as archive:
                header = json.loads(str(archive["header"]))
                self._check(header)
                for key in archive.files:
                    group, _, name = key.partition("/")
                    if name and only in ("", group):
                        groups.setdefault(group, {})[name] = archive[key]
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
            raise Refusal(f"{self.path} is damaged, or is not a restart file of this host") from None
        return header["step"], groups

    def _check(self, header: dict[str, Any]) -> None:
        if header["format"] != FORMAT:
            raise Refusal(f"{self.path} has format {header['format']}; this version reads format {FORMAT}")
        for key, value in self.identity.items():
            if (earlier := header["settings"].get(key)) != value:
                raise Refusal(
                    f"{self.path} was made with {key}={earlier}, but now {key}={value}; "
                    "change it back, or start a new case"
                )
