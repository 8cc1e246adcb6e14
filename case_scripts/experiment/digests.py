"""Digests of what tasks read, by content. Each is computed again only when a file's size or time has changed."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cam_mods.bundle_files import NETWORK_FILES, members
from case_scripts.experiment.tasks import short_digest
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import file_digest, sha256, write_text

_SAMPLE_VARIABLES: tuple[str, ...] = ("T", "Q", "V", "PS", "SHFLX", "LHFLX", "SOLIN", "COSZRS", "O3VMR", "DT", "DQ")
_SAMPLE_VARIABLES += ("TS", "FSNT", "FSNS", "FLNT", "FLNS")

type Period = tuple[float, float]


@dataclass(frozen=True)
class Digests:
    """Every method raises Refusal or OSError if its subject is not all there."""

    folder: Path  # the experiment

    def _remembered(self, subject: Path, part: Any, files: Sequence[Path], compute: Callable[[], Any]) -> Any:
        """The cache in .digests/ may be deleted, damaged or read-only."""
        stamps = [[path.name, (status := path.stat()).st_size, status.st_mtime_ns] for path in files]
        name = subject.relative_to(self.folder) if subject.is_relative_to(self.folder) else subject
        cache = self.folder / ".digests" / short_digest([str(name), part])
        with suppress(OSError, ValueError, TypeError):
            cached_stamps, value = json.loads(cache.read_bytes())
            if cached_stamps == stamps:
                return value
        value = compute()
        with suppress(OSError):
            write_text(cache, json.dumps([stamps, value]))
        return value

    def file(self, path: Path) -> str:
        return self._remembered(path, None, [path], lambda: file_digest(path))

    def network(self, folder: Path) -> str:
        """A bundle or an ensemble; or a trial that diverged, which has only its provenance."""
        files = [member / name for member in members(folder) for name in NETWORK_FILES]
        if not files[0].exists():
            return self.file(folder / "provenance.json")
        return self._remembered(folder, None, files, lambda: short_digest(list(map(sha256, files))))

    def training_set(self, folder: Path) -> str:
        """Its own fingerprint, which covers the moments of every element."""
        from nn_tools.training_set.stored import DESCRIPTION, FORMAT

        path = folder / DESCRIPTION
        return self._remembered(folder, None, [path], lambda: FORMAT.read(path)["fingerprint"])

    def samples(self, run: Path, tape: Callable[[], list[Path]], period: Period, is_unbroken: bool) -> str:
        """The training fields in a period of the run, however they are spread over files."""

        def compute() -> str:
            from nn_tools.samples import History, Window

            history, digest, variables = History(tape()), hashlib.sha256(), []
            for name in _SAMPLE_VARIABLES:
                with suppress(Refusal):  # the user's own history need hold only what the configurations read
                    history.select([name], Window(*period))
                    variables.append(name)
            found = history.select(variables or ["T"], Window(*period))
            steps = range(2, math.ceil(period[1] * STEPS_PER_DAY) + 1)  # the first step has none before it
            if is_unbroken and (lost := {*filter(Window(*period).holds, steps)} - {record.step for record in found}):
                raise Refusal(
                    f"{run} has lost history from day {min(lost) / STEPS_PER_DAY:g} on; delete it to run it again"
                )
            for record, columns in zip(found, history.read(found, variables), strict=True):
                digest.update(b"%d" % record.step)
                for name in variables:
                    digest.update(columns[name].tobytes())
            return digest.hexdigest()[:20]

        return self._of_history(run, [period, is_unbroken], compute)

    def means(self, run: Path) -> str:
        """The climate that coupled runs are scored against."""

        def compute() -> str:
            from nn_tools.coupled import zonal_mean

            mean = zonal_mean(run)
            return short_digest([mean.period, mean.temperature.tolist(), mean.humidity.tolist()])

        return self._of_history(run, "means", compute)

    def _of_history(self, run: Path, part: Any, compute: Callable[[], str]) -> str:
        return self._remembered(run, part, sorted([*run.glob("*.nc"), *run.glob("run/*.nc")]), compute)
