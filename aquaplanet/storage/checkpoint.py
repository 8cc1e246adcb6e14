"""The restart file: a NumPy archive of groups of arrays, with the step and the settings that made them."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aquaplanet.settings import Settings
from aquaplanet.storage.cam_file import BOUNDS
from cam_mods.bundle_files import members, network_digest
from hybridcam.errors import Refusal
from hybridcam.files import file_digest, published
from hybridcam.formats import Format, Record, changes

# Format 2 added checksums of the history, and a run keeps the name that its first files gave the time bounds.
FORMAT = Format("restart", (lambda header: header | {"bounds": "tbnd"},))
_MAY_CHANGE = {"nelapse", "inithist", "checkpoint_seconds"}

type Groups = dict[str, dict[str, np.ndarray]]


def identity(settings: Settings, folder: Path) -> dict[str, Any]:
    """What has to stay the same throughout a run. Files count by their content, so they may be moved."""
    digests = [network_digest(bundle) for bundle in members([folder / name for name in settings.nn_bundles])]
    if settings.bndtvs and not (folder / settings.bndtvs).is_file():
        raise Refusal(f"{folder / 'atm_in'}: bndtvs names {settings.bndtvs}, which is not a file")
    sea = settings.bndtvs and file_digest(folder / settings.bndtvs)
    return settings.model_dump(mode="json", exclude=_MAY_CHANGE) | {"nn_bundles": digests, "bndtvs": sea}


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
    bounds: str = BOUNDS

    def write(self, step: int, groups: Groups, relies_on: Iterable[Path]) -> None:
        """Replace the file, once it and the history that it relies on would survive the loss of the machine."""
        for path in relies_on:
            if path.exists():
                _sync(path)
        header = json.dumps(FORMAT.stamped({"step": step, "settings": self.identity, "bounds": self.bounds}))
        arrays = {f"{group}/{name}": values for group, members in groups.items() for name, values in members.items()}
        with published(self.path) as scratch:
            np.savez(scratch, allow_pickle=False, header=np.array(header), **arrays)
            _sync(scratch)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Record, Any]]:
        try:
            with np.load(self.path) as archive:
                yield FORMAT.upgraded(json.loads(str(archive["header"])), self.path), archive
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
            raise Refusal(f"{self.path} is damaged, or is not a restart file of this host") from None

    def header(self) -> Record:
        with self._opened() as (header, _):
            return header

    def read(self, only: str = "") -> tuple[int, Groups]:
        """The step, and all groups or `only` one. Refuses a file made with other settings."""
        groups: Groups = {}
        with self._opened() as (header, archive):
            self._check(header)
            for key in archive.files:
                group, _, name = key.partition("/")
                if name and only in ("", group):
                    groups.setdefault(group, {})[name] = archive[key]
        return header["step"], groups

    def _check(self, header: dict[str, Any]) -> None:
        defaults = Settings.model_validate({}).model_dump(mode="json")
        for key, (earlier, now) in changes(header["settings"], self.identity, defaults).items():
            raise Refusal(
                f"{self.path} was made with {key}={earlier}, but now {key}={now}; change it back, or start a new case"
            )
