"""History tapes: statistics of fields over intervals, written to a series of files."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from aquaplanet.grid import Grid
from aquaplanet.settings import Settings
from aquaplanet.storage.cam_file import CamFormat, cut_back
from aquaplanet.storage.tapes import TapeSettings
from hybridcam.errors import Refusal

_ACCUMULATE = {"A": np.add, "X": np.maximum, "M": np.minimum}
_STAMP = re.compile(r"\d{4}-\d\d(-\d\d-\d{5})?\.nc")


class Tape:
    def __init__(
        self, folder: Path, settings: Settings, tape: TapeSettings, grid: Grid, attributes: dict[str, Any]
    ) -> None:
        self.name = f"h{tape.number}"
        self.unsynced: set[Path] = set()  # files written since the last checkpoint
        self._folder, self._tape, self._clock = folder, tape, settings.clock()
        self._prefix = f"{settings.caseid}.cam2.{self.name}."
        self._format = CamFormat(settings, grid, attributes, tape.statistics, tape.longitude_stride, tape.precision)
        self._accumulated = [name for name, statistic in tape.statistics.items() if statistic != "I"]
        self._totals: dict[str, np.ndarray] = {}
        self._samples = 0
        self._file, self._records, self._size = "", 0, 0  # the newest file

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
        if 0 < self._records < self._tape.records_per_file:
            self._format.append(self._folder / self._file, values, step - self._samples, step)
            self._records += 1
        else:
            stamp = self._clock.stamp(step) if self._tape.interval else self._clock.stamp(step - 1).rsplit("-", 2)[0]
            self._file, self._records = f"{self._prefix}{stamp}.nc", 1
            self._format.create(self._folder / self._file, values, step - self._samples, step)
        self._size = (self._folder / self._file).stat().st_size
        self.unsynced.add(self._folder / self._file)

    def memory(self) -> dict[str, np.ndarray]:
        position = np.array([self._samples, self._records, self._size])
        return self._totals | {"position": position, "file": np.array(self._file)}

    def restore(self, memory: dict[str, np.ndarray]) -> None:
        """Return to a checkpoint, on disk too: the records written after it will be written again."""
        self._totals = {name: memory[name] for name in self._accumulated if name in memory}
        self._samples, self._records, self._size = memory["position"].tolist()
        self._file = str(memory["file"])
        if 0 < self._records < self._tape.records_per_file:
            path = self._folder / self._file
            if not path.exists():  # it was archived while the run was stopped
                self._records = 0
            elif path.stat().st_size < self._size:
                raise Refusal(f"{path} has been cut short or rewritten; move it away, and the run starts a new file")
            else:
                cut_back(path, self._records, self._size)
        for path in self._folder.glob(f"{glob.escape(self._prefix)}*.nc"):
            if path.name > self._file and _STAMP.fullmatch(path.name.removeprefix(self._prefix)):
                path.unlink()
