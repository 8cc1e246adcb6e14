"""The hidden files beside a trial's folder from which its training resumes, one for each member."""

import glob
import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.files import published
from hybridcam.formats import Format
from nn_tools.search import trial_changes

_FORMAT = Format("checkpoint")


class Checkpoint(NamedTuple):
    record: dict[str, Any]  # the trial's identity, its epochs so far, and the best of them
    arrays: dict[str, np.ndarray]


def checkpoint_path(trial: Path, member: int) -> Path:
    return trial.with_name(f".{trial.name}.checkpoint{member or ''}.npz")


def checkpoints_beside(trial: Path) -> list[Path]:
    return sorted(trial.parent.glob(f".{glob.escape(trial.name)}.checkpoint*.npz"))


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays: dict[str, Any] = checkpoint.arrays
    with published(path) as scratch:
        np.savez(scratch, record=json.dumps(_FORMAT.stamped(checkpoint.record)), **arrays)


def read_checkpoint(path: Path, identity: dict[str, Any]) -> Checkpoint | None:
    """None if it is absent or damaged, and so to be made again. One of other data or settings is refused."""
    if not path.exists():
        return None
    content = io.BytesIO(path.read_bytes())  # a fault of the disk is raised here, and not taken for damage
    try:
        with np.load(content) as stored:
            arrays = dict(stored)
        record = json.loads(str(arrays.pop("record")))
    except MemoryError:
        raise
    except Exception:  # zipfile and NumPy raise many kinds for damaged bytes
        return None
    record = _FORMAT.upgraded(record, path)
    if changed := trial_changes(record["identity"], identity):
        raise Refusal(
            f"{path} holds {len(record['epochs'])} epochs of an interrupted trial with other {' and '.join(changed)}; "
            "repeat its command to finish it, remove that file, or choose another folder"
        )
    return Checkpoint(record, arrays)
