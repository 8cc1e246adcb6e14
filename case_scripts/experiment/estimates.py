"""Rough costs of tasks, for the estimate shown before starting and for the time left."""

from dataclasses import dataclass

from case_scripts.experiment.case_settings import (
    mean_interval,
)
from case_scripts.experiment.folders import Folders
from case_scripts.namelist import parse_overrides
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.namelist import GROUP
from nn_tools.search import draw_trial

# Core-seconds on one core of an AMD EPYC (Zen 4).
REFERENCE_COLUMN_STEP = {"builtin": 9e-4, "spcam3": 1.1e-2}  # without mean-state acceleration
HYBRID_COLUMN_STEP = {"builtin": 6e-6, "spcam3": 2.5e-5}  # without the network
PREPROCESS_SAMPLE = 3e-6
OPERATION = 1 / 6e10
START = 3.0
TYPICAL_EPOCHS = 40  # a guess at where early stopping ends a trial

FIELD_BYTES = 30 * 4  # one column of one field
SAMPLE_BYTES = 4 * 155  # mean of the four configurations, with targets
RESTART_COLUMN_BYTES = {"sp": 44_000, "nn": 1_400}
WEIGHT_BYTES = 16 + 4  # as text, and in the Keras file

Cost = tuple[float, float]  # core-seconds, bytes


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

    def _test_samples(self) -> float:
        design = self.folders.design
        longitudes = (
            design.shape[1] if self.folders.design.has_test_tape else self.folders.design.stored_longitudes()[1]
        )
        return (design.data.test[1] - design.data.test[0]) * STEPS_PER_DAY * design.shape[0] * longitudes

    def _means_bytes(self, steps: int, coupled: bool) -> float:
        interval = {0: 30.4 * STEPS_PER_DAY, -24: STEPS_PER_DAY}.get(mean_interval(self.folders.design, coupled), 6)
        columns = self.folders.design.shape[0] * self.folders.design.stored_longitudes()[0]
        return steps / interval * columns * FIELD_BYTES * (2.1 if coupled else 4.3)

    def weights(self, config: str) -> list[int]:
        """Of each of the configuration's networks, or of one member of each ensemble."""
        training = self.folders.design.training_of(config)
        trials = (draw_trial(number, training.seed, training.space) for number in range(training.networks))
        return [sum(rows * columns for rows, columns in trial.kernel_shapes(95, 60)) for trial in trials]

    def reference(self, steps: int, training_tape: bool) -> Cost:
        design = self.folders.design
        factor = parse_overrides(design.reference.namelist, "reference.namelist").get(GROUP, {}).get("crm_accel_factor")
        factor = int(design.host == "builtin") if factor is None else factor  # the hosts' defaults
        speed_up = 1 + 0.7 * factor if isinstance(factor, int | float) and factor > 0 else 1
        disk = self._means_bytes(steps, coupled=False) + self.columns * RESTART_COLUMN_BYTES["sp"]
        samples = steps * design.shape[0] * self.folders.design.stored_longitudes()[1]
        disk += training_tape * (samples + self.folders.design.has_test_tape * self._test_samples()) * FIELD_BYTES * 6.2
        return START + steps * self.columns * REFERENCE_COLUMN_STEP[design.host] / speed_up, disk

    def dataset(self, config: str) -> Cost:
        data = self.folders.design.data
        samples = self._samples(data.training) + self._samples(data.validation)
        samples *= len(self.folders.design.training_climates(config))
        return 1 + samples * PREPROCESS_SAMPLE, samples * SAMPLE_BYTES

    def training(self, config: str, weights: int) -> Cost:
        design, settings = self.folders.design, self.folders.design.training_of(config)
        samples = self._samples(design.data.training) * len(design.training_climates(config))
        operations = 6 * weights * min(settings.samples_per_epoch or samples, samples)
        operations *= min(settings.epochs, TYPICAL_EPOCHS)
        return 2 * START + min(operations, settings.max_operations or operations) * OPERATION, weights * WEIGHT_BYTES

    def offline(self, weights: int) -> Cost:
        samples = len(self.folders.climates) * self._test_samples()
        return 1 + samples * (PREPROCESS_SAMPLE + 2 * weights * OPERATION), 0

    def coupled(self, weights: int) -> Cost:
        """For a run that survives."""
        design = self.folders.design
        column_step = HYBRID_COLUMN_STEP[design.host] + 2 * weights * OPERATION
        disk = self._means_bytes(design.coupled.steps, coupled=True) + self.columns * RESTART_COLUMN_BYTES["nn"]
        return START + design.coupled.steps * self.columns * column_step, disk
