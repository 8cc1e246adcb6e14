"""History tapes: statistics of fields over intervals, written to a series of files."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from aquaplanet.grid import Grid
from aquaplanet.settings import Settings
from aquaplanet.storage.cam_file import BOUNDS, CamFormat
from aquaplanet.storage.own_files import checksum, count_records, cut_back, outline
from aquaplanet.storage.tapes import TapeSettings
from hybridcam.errors import Refusal

_ACCUMULATE = {"A": np.add, "X": np.maximum, "M": np.minimum}
_STAMP = re.compile(r"\d{4}-\d\d(-\d\d-\d{5})?\.nc")


class Tape:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        tape: TapeSettings,
        grid: Grid,
        attributes: dict[str, Any],
        bounds: str = BOUNDS,
    ) -> None:
        self.name = f"h{tape.number}"
        self.unsynced: set[Path] = set()  # files written since the last checkpoint
        self._folder, self._tape, self._clock = folder, tape, settings.clock()
        self._prefix = f"{settings.caseid}.cam2.{self.name}."
        self._format = CamFormat(
            settings, grid, attributes, tape.statistics, tape.longitude_stride, tape.precision, bounds
        )
        self._accumulated = [name for name, statistic in tape.statistics.items() if statistic != "I"]
        self._totals: dict[str, np.ndarray] = {}
        self._samples = 0
        self._file, self._records, self._size, self._checksum = "", 0, 0, 0  # the newest file
        self._outline: tuple[int, bytes] | None = None

    def _covers(self, step: int) -> bool:
        return self._tape.first_step <= step <= (self._tape.last_step or step)

    def _is_due(self, step: int) -> bool:
        return step % self._tape.interval == 0 if self._tape.interval else self._clock.ends("MONTHLY", step)

    def wanted(self, step: int) -> list[str]:
        """The fields that `sample` needs at this step."""
        if not self._covers(step):
            return []
        return list(self._tape.statistics) if self._is_due(step) else self._accumulated

    def sample(self, step: int, fields: Mapping[str, np.ndarray]) -> None:
        """Take in one step, and write a record if that ends an interval."""
        if not self._covers(step):
            return
        for name in self._accumulated:
            values = self._format.select(fields[name])
            if self._samples:
                _ACCUMULATE[self._tape.statistics[name]](self._totals[name], values, out=self._totals[name])
            else:
                self._totals[name] = values.astype(np.float64)
        self._samples += 1
        if self._is_due(step):
            self._write(step, {name: self._statistic(name, fields) for name in self._tape.statistics})
            self._totals, self._samples = {}, 0

    def _statistic(self, name: str, fields: Mapping[str, np.ndarray]) -> np.ndarray:
        if name not in self._totals:
            return self._format.select(fields[name])
        return self._totals[name] / self._samples if self._tape.statistics[name] == "A" else self._totals[name]

    def _write(self, step: int, values: dict[str, np.ndarray]) -> None:
        path, start = self._folder / self._file, step - self._samples
        if 0 < self._records < self._tape.records_per_file and outline(path) == self._outline:
            self._checksum = self._format.append(path, values, start, step, self._checksum)
            self._records += 1
        else:
            stamp = self._clock.stamp(step) if self._tape.interval else self._clock.stamp(step - 1).rsplit("-", 2)[0]
            path = self._folder / f"{self._prefix}{stamp}.nc"
            self._checksum = self._format.create(path, values, start, step)
            self._file, self._records = path.name, 1
        self._outline, self._size = outline(path), path.stat().st_size
        self.unsynced.add(path)

    def memory(self) -> dict[str, np.ndarray]:
        position = np.array([self._samples, self._records, self._size])
        return self._totals | {"position": position, "file": np.array(self._file), "checksum": np.array(self._checksum)}

    def restore(self, memory: dict[str, np.ndarray]) -> None:
        """Return to a checkpoint, on disk too: the records written after it will be written again.

        A file that has been moved or changed is left alone, and the tape starts a new one.
        """
        self._totals = {name: memory[name] for name in self._accumulated if name in memory}
        self._samples, self._records, self._size = memory["position"].tolist()
        self._file = str(memory["file"])
        later = [
            path
            for path in self._folder.glob(f"{glob.escape(self._prefix)}*.nc")
            if path.name > self._file and _STAMP.fullmatch(path.name.removeprefix(self._prefix))
        ]
        for path in later:
            if not self._format.wrote(path):
                raise Refusal(f"{path.resolve()} has the name of records that the run has yet to write; move it away")
        if 0 < self._records < self._tape.records_per_file:
            self._take_up(self._folder / self._file, memory.get("checksum"))
        for path in later:
            path.unlink()

    def _take_up(self, path: Path, stored_checksum: np.ndarray | None) -> None:
        """Checkpoints of format 1 have no checksum."""
        if not path.exists():
            self._records = 0
            return
        remedy = "move it away, and the run starts a new file"
        is_ours, records = self._format.wrote(path), count_records(path)
        if records is None or (is_ours and path.stat().st_size < self._size):
            raise Refusal(f"{path.resolve()} has been cut short or damaged; {remedy}")
        self._checksum = checksum(path, self._size)
        if stored_checksum is None:
            is_as_left = is_ours and self._format.ends_at(path, self._records, self._size)
        else:
            is_as_left = self._checksum == stored_checksum and records >= self._records
        if is_as_left:
            cut_back(path, self._records, self._size)
            self._outline = outline(path)
        elif records > self._records:
            raise Refusal(
                f"{path.resolve()} has been changed, and holds records that the run must write again; {remedy}"
            )
        else:
            self._records = 0
