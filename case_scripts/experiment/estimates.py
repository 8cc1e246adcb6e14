"""Rough costs of tasks, for the estimate shown before starting and for the time left."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from case_scripts.cases.disk import RESTART_COLUMN_BYTES
from case_scripts.experiment.case_settings import (
    coupled_lines,
)
from case_scripts.experiment.folders import Folders
from case_scripts.namelist import merged, parse_overrides, template
from case_scripts.settings import CaseSettings
from case_scripts.tapes import tape_bytes, with_tapes
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.namelist import GROUP
from hybridcam.tapes import TAPES
from nn_tools.search import draw_trial

# Core-seconds on one core of an AMD EPYC (Zen 4).
REFERENCE_COLUMN_STEP = {"builtin": 9e-4, "spcam3": 1.1e-2}  # without mean-state acceleration
HYBRID_COLUMN_STEP = {"builtin": 6e-6, "spcam3": 2.5e-5}  # without the network
PREPROCESS_SAMPLE = 3e-6
OPERATION = 1 / 6e10
START = 3.0
TYPICAL_WEIGHTS = 650_000  # of a finished bundle
TYPICAL_EPOCHS = 40  # a guess at where early stopping ends a trial

SAMPLE_BYTES = 4 * 155  # mean of the four configurations, with targets
WEIGHT_BYTES = 16 + 4  # as text, and in the Keras file

type Cost = dict[str, Any]  # arguments of Task


def _cost(core_seconds: float, disk_bytes: float) -> Cost:
    return {"core_seconds": core_seconds, "disk_bytes": disk_bytes}


@dataclass(frozen=True)
class Estimates:
    folders: Folders

    @property
    def columns(self) -> int:
        nlat, nlon = self.folders.design.shape
        return nlat * nlon

    def _samples(self, period: tuple[float, float]) -> float:
        design = self.folders.design
        return (period[1] - period[0]) * STEPS_PER_DAY * design.shape[0] * (design.data.longitudes or design.shape[1])

    def _copies(self, config: str) -> int:
        """Of each sample of one reference run, in a training set."""
        design = self.folders.design
        return len(design.training_climates(config)) * (
            1 + bool(config in design.custom and design.custom[config].warming)
        )

    def _test_samples(self) -> float:
        design = self.folders.design
        longitudes = design.shape[1] if design.data.test_all_columns else self.folders.design.stored_longitudes()[1]
        return (design.data.test[1] - design.data.test[0]) * STEPS_PER_DAY * design.shape[0] * longitudes

    def _run_bytes(self, physics: str, steps: int, lines: str) -> int:
        """Its history and its restart file. The climate makes no difference."""
        design = self.folders.design
        settings = CaseSettings.model_construct(host=design.host, grid=design.grid, steps=steps)
        given, history = parse_overrides(lines, "experiment.toml"), template(f"history_{physics}")
        keys = with_tapes(merged([history, given])[GROUP], history[GROUP]["fincl1"], given[GROUP], settings)
        tapes = sum(tape_bytes(merged([{GROUP: keys}])[GROUP], tape, settings, steps) for tape in range(TAPES))
        return tapes + self.columns * RESTART_COLUMN_BYTES[physics]

    @cached_property
    def _coupled_bytes(self) -> int:
        return self._run_bytes("nn", self.folders.design.coupled.steps, coupled_lines(self.folders, "control"))

    def weights(self, config: str) -> list[int]:
        """Of each of the configuration's networks, or of one member of each ensemble."""
        if given := self.folders.design.bundles(config):
            return [TYPICAL_WEIGHTS] * len(given)
        training = self.folders.design.training_of(config)
        trials = (draw_trial(number, training.seed, training.space) for number in range(training.networks))
        return [sum(rows * columns for rows, columns in trial.kernel_shapes(95, 60)) for trial in trials]

    def reference(self, steps: int, lines: str) -> Cost:
        design = self.folders.design
        factor = parse_overrides(design.reference.namelist, "reference.namelist").get(GROUP, {}).get("crm_accel_factor")
        factor = int(design.host == "builtin") if factor is None else factor  # the hosts' defaults
        speed_up = 1 + 0.7 * factor if isinstance(factor, int | float) and factor > 0 else 1
        speed_up *= 1.4 if design.host == "builtin" and factor == 1 else 1  # the longer step
        disk = self._run_bytes("sp", steps, lines)
        return _cost(START + steps * self.columns * REFERENCE_COLUMN_STEP[design.host] / speed_up, disk)

    def dataset(self, config: str) -> Cost:
        data = self.folders.design.data
        samples = self._samples(data.training) + self._samples(data.validation)
        samples *= self._copies(config)
        return _cost(1 + samples * PREPROCESS_SAMPLE, samples * SAMPLE_BYTES)

    def training(self, config: str, weights: int) -> Cost:
        design, settings = self.folders.design, self.folders.design.training_of(config)
        samples = self._samples(design.data.training) * self._copies(config)
        operations = 6 * weights * min(settings.samples_per_epoch or samples, samples)
        operations *= min(settings.epochs, TYPICAL_EPOCHS)
        return _cost(
            2 * START + min(operations, settings.max_operations or operations) * OPERATION, weights * WEIGHT_BYTES
        )

    def offline(self, weights: int) -> Cost:
        samples = len(self.folders.design.climates) * self._test_samples()
        return _cost(1 + samples * (PREPROCESS_SAMPLE + 2 * weights * OPERATION), 0)

    def coupled(self, weights: int) -> Cost:
        """For a run that survives."""
        design = self.folders.design
        column_step = HYBRID_COLUMN_STEP[design.host] + 2 * weights * OPERATION
        disk = self._coupled_bytes
        return _cost(START + design.coupled.steps * self.columns * column_step, disk)
