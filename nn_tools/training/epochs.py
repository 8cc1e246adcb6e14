"""The epochs of one trial: its budget, early stopping, and the checkpoint from which it resumes."""

import math
import time
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from hybridcam.progress import Progress
from nn_tools.search import Budget, Hyperparameters, TrainingSettings
from nn_tools.training.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from nn_tools.training.learner import Batch, Learner, steps_per_call
from nn_tools.training.outcomes import watched_losses
from nn_tools.training.scaling import Scaling
from nn_tools.training.water_budget import WaterBudget
from nn_tools.training_set import TrainingSet
from nn_tools.training_set.row_files import in_order, shuffled

_VALIDATION_ROWS = 1024
_NOISE_POOL = 1 << 21


class Fit:
    """Every random number comes from the seed, the trial, the epoch and the member, so resuming changes nothing."""

    def __init__(
        self,
        dataset: TrainingSet,
        design: Hyperparameters,
        number: int,
        settings: TrainingSettings,
        member: int = 0,
        precision: str = "float32",
    ) -> None:
        self._dataset, self._number, self._settings, self._member = dataset, number, settings, member
        self._scaling = Scaling(dataset, settings.output_layer == "standardised")
        self.budget = Budget.of(
            design, settings, dataset.samples["train"], dataset.layout.n_inputs, dataset.layout.n_outputs
        )
        self._water = WaterBudget(dataset, self._scaling) if settings.precipitation_penalty else None
        penalty = (settings.precipitation_penalty, self._water) if self._water else None
        self.learner = Learner(design, self._scaling, settings.loss, self._random(0), penalty, precision)
        self.epochs: list[dict[str, Any]] = []
        self.best_epoch = 0  # counted from 1
        self.diverged = False
        self._best_weights = self.learner.weights()

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, self._number, epoch, self._member])

    def run(
        self, checkpoint: Path, identity: dict[str, Any], progress: Progress | None, pause: float = math.inf
    ) -> bool:
        """Train to the end, and leave the learner with the weights of its best epoch. False if it has paused instead,
        after `pause` epochs.
        """
        self._resume(checkpoint, identity)
        while not self._finished():
            if len(self.epochs) >= pause:
                return False
            started = time.process_time()
            losses = {"training_loss": self._train_epoch(progress)}
            if self._dataset.samples["validation"] and math.isfinite(losses["training_loss"]):
                losses |= self._validate()
            weights = self.learner.weights()
            self.diverged = not all(np.isfinite(x).all() for x in [np.array([*losses.values()]), *weights.values()])
            if self.diverged:
                return True
            self.epochs.append({**losses, "cpu_seconds": round(time.process_time() - started, 3)})
            watched = watched_losses(self.epochs)
            self.best_epoch = len(watched) if self._settings.keep == "last" else 1 + watched.index(min(watched))
            if self.best_epoch == len(self.epochs):
                self._best_weights = weights
            if not self._finished():
                self._save(checkpoint, identity)
        self.learner.restore(self._best_weights)
        return True

    def _finished(self) -> bool:
        spent = len(self.epochs) * self.budget.steps_per_epoch >= self.budget.steps
        watched = watched_losses(self.epochs) if self.epochs else [0.0]
        return spent or len(watched) - 1 - watched.index(min(watched)) >= self._settings.patience

    def _train_epoch(self, progress: Progress | None) -> float:
        budget, random = self.budget, self._random(len(self.epochs) + 1)
        done = len(self.epochs) * budget.steps_per_epoch
        steps = min(budget.steps_per_epoch, budget.steps - done)
        losses: list[Any] = []
        for batches in batched(self._batches(steps, random), steps_per_call(budget.batch_size)):
            # The last call's loss is read only now, so that a GPU works while these batches are being prepared.
            if losses and not math.isfinite(losses[-1]):
                break
            rates = [self._rate(done + i) for i in range(len(batches))]
            losses.append(self.learner.learn(batches, done + 1, rates, random))
            done += len(batches)
            if progress:
                progress(done, budget.steps)
        return sum(map(float, losses)) / steps

    def _batches(self, count: int, random: np.random.Generator) -> Iterator[Batch]:
        noise = random.spawn(1)[0]  # a stream of its own, so that noise changes neither the order nor the dropout
        amplitude = (self._settings.input_noise * self._scaling.varying_inputs).astype(np.float32)
        files = self._dataset.rows("train", with_surface=bool(self._water))
        # Drawing every number anew would be a fifth of a small network's work, so a batch takes any stretch of these.
        size = self.budget.batch_size * amplitude.size
        normal = noise.standard_normal(size + _NOISE_POOL if self._settings.input_noise else 0, np.float32)
        memory = self._dataset.layout.memory_slices()
        for inputs, outputs, *surface in shuffled(files, self.budget.batch_size, count, random):
            if self._settings.memory_noise:
                factors = 1 + self._settings.memory_noise * noise.standard_normal((len(inputs), 1), np.float32)
                for place in memory:
                    inputs[:, place] *= factors
            x, z = self._scaling.apply(inputs, outputs)
            if self._settings.input_noise:
                x += amplitude * normal[noise.integers(_NOISE_POOL) :][:size].reshape(x.shape)
            yield x, z, *surface

    def _rate(self, steps_done: int) -> float:
        rate = self.learner.design.learning_rate
        if self._settings.schedule == "cosine":
            return rate * (1 + math.cos(math.pi * steps_done / self.budget.steps)) / 2
        return rate

    def _validate(self) -> dict[str, float]:
        squared = absolute = 0.0
        count, deficits = 0, []
        files = self._dataset.rows("validation", with_surface=bool(self._water))
        for inputs, outputs, *surface in in_order(files, _VALIDATION_ROWS, self._settings.validation_samples):
            x, z = self._scaling.apply(inputs, outputs)
            predicted = self.learner.predict(x)
            errors = (predicted - z) * self._scaling.spread
            squared, absolute = squared + float(np.square(errors).sum()), absolute + float(np.abs(errors).sum())
            count += errors.size
            if self._water:
                deficits.append(self._water.deficit(predicted, *surface))
        power, loss = (2, squared) if self._settings.loss == "mse" else (1, absolute)
        losses = {"validation_loss": loss / count, "validation_mse": squared / count}
        if deficits:
            deficit = np.concatenate(deficits)
            losses["validation_loss"] += self._settings.precipitation_penalty * float(np.mean(deficit**power))
            losses["negative_precipitation_share"] = float(np.mean(deficit > 0))
        return losses

    def _save(self, path: Path, identity: dict[str, Any]) -> None:
        identity = identity | {"precision": self.learner.precision}
        record = {"identity": identity, "epochs": self.epochs, "best": self.best_epoch}
        best = {f"best_{name}": values for name, values in self._best_weights.items()}
        write_checkpoint(path, Checkpoint(record, best | self.learner.state()))

    def _resume(self, path: Path, identity: dict[str, Any]) -> None:
        stored = read_checkpoint(path, identity)
        names = [*self.learner.state(), *(f"best_{name}" for name in self._best_weights)]
        if stored and stored.arrays.keys() == set(names):
            self.epochs, self.best_epoch = stored.record["epochs"], stored.record["best"]
            self.learner.precision = stored.record["identity"].get("precision", "float32")
            self._best_weights = {name: stored.arrays[f"best_{name}"] for name in self._best_weights}
            self.learner.restore({name: stored.arrays[name] for name in self.learner.state()})
