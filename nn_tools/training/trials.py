"""Trials of the random search: each trains one network, or an ensemble, and leaves verified bundles."""

import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from cam_mods.bundle import Bundle, Network, write_bundle
from cam_mods.bundle_files import MEMBER, members
from cam_mods.layers import MOST_WEIGHTS
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.progress import Progress
from nn_tools.conversion.verification import Disagreement, normalising, verify
from nn_tools.search import DEFAULT_SETTINGS, Budget, TrainingSettings, draw_trial, trial_changes
from nn_tools.training.checkpoints import checkpoint_path, checkpoints_beside, read_checkpoint
from nn_tools.training.outcomes import PROVENANCE, Trial, read_trial
from nn_tools.training_set import TrainingSet
from nn_tools.training_set.row_files import in_order

_VERIFIED_ROWS = 256
_MOST_TRIALS, _LAST_NUMBER, _MOST_THREADS = 10_000, 999_999_999, 1024


class Planned(NamedTuple):
    folder: Path
    is_finished: bool
    budget: Budget


def train(
    dataset: Path,
    out: Path,
    trials: int = 1,
    settings: TrainingSettings = DEFAULT_SETTINGS,
    *,
    first: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Trial]:
    """Trials first, first + 1 ... as out/trial-0000 and so on. Those already there are kept."""
    planned = planned_trials(dataset, out, trials, settings, first, threads)
    steps = {number: settings.members * it.budget.steps for number, it in planned.items() if not it.is_finished}
    done, total = 0, sum(steps.values())

    def overall(step: float, _: float) -> None:
        if progress:
            progress(done + step, total)

    for number, count in steps.items():
        train_trial(dataset, planned[number].folder, number, settings, threads=threads, progress=overall)
        done += count
        overall(0, total)
    return [read_trial(trial.folder) for trial in planned.values()]


def planned_trials(
    dataset: Path, out: Path, trials: int, settings: TrainingSettings, first: int, threads: int | None
) -> dict[int, Planned]:
    """By number. Whatever would stop one of them is refused before any is trained."""
    if not 1 <= trials <= _MOST_TRIALS:
        raise Refusal(f"the number of trials must be from 1 to {_MOST_TRIALS:,}, not {trials:,}")
    _require_in_range(first + trials - 1, threads)
    data = TrainingSet(dataset)
    planned = {}
    for number in range(first, first + trials):
        folder = Path(out) / f"trial-{number:04d}"
        if not (is_finished := _finished(folder, _identity(data, number, settings))):
            _require_room(data, number, settings)
        planned[number] = Planned(folder, is_finished, _budget(data, number, settings))
    return planned


def train_trial(
    dataset: Path,
    out: Path,
    number: int,
    settings: TrainingSettings = DEFAULT_SETTINGS,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Trial:
    """Train trial `number` into the bundle `out`, resuming after its last whole epoch if it was interrupted."""
    out = Path(out).resolve() if Path(out).name in ("", "..") else Path(out)
    train_part(dataset, out, number, settings, math.inf, threads=threads, progress=progress)
    return read_trial(out)


def train_part(
    dataset: Path,
    out: Path,
    number: int,
    settings: TrainingSettings,
    epochs: float,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Train a trial until it ends or has had so many epochs. Returns the record of its first member, with `epochs`."""
    _require_in_range(number, threads)
    data = TrainingSet(dataset)
    identity = _identity(data, number, settings)
    if not _finished(out, identity):
        _require_room(data, number, settings)
        for split in data.samples:
            # A damaged or unsuitable set is refused before anything is written.
            data.rows(split, with_surface=bool(settings.precipitation_penalty))
        out.parent.mkdir(parents=True, exist_ok=True)
        lock = out.with_name(f".{out.name}.lock")
        checkpoints = [checkpoint_path(out, member) for member in range(settings.members)]
        try:
            with FileLock(lock, blocking=False):
                if not _finished(out, identity):
                    for path in checkpoints_beside(out):
                        read_checkpoint(path, identity)  # refuses those of other settings
                    _train(data, settings, identity, out, checkpoints, threads, progress, epochs)
        except Timeout as error:
            raise Refusal(f"{out} is being trained by another process") from error
        lock.unlink(missing_ok=True)
        if not (out / PROVENANCE).is_file():
            paused = read_checkpoint(checkpoints[0], identity)
            return paused.record if paused else {"epochs": []}
        for path in checkpoints:
            path.unlink(missing_ok=True)
    return read_trial(members(out)[0]).provenance


def _require_in_range(number: int, threads: int | None) -> None:
    if not 0 <= number <= _LAST_NUMBER:
        raise Refusal(f"trials are numbered from 0 to {_LAST_NUMBER:,}, not {number:,}")
    if threads is not None and not 1 <= threads <= _MOST_THREADS:
        raise Refusal(f"the number of threads must be from 1 to {_MOST_THREADS:,}, not {threads:,}")


def _budget(data: TrainingSet, number: int, settings: TrainingSettings) -> Budget:
    design = draw_trial(number, settings.seed, settings.space)
    return Budget.of(design, settings, data.samples["train"], data.layout.n_inputs, data.layout.n_outputs)


def _require_room(data: TrainingSet, number: int, settings: TrainingSettings) -> None:
    """Refuses a trial whose network no bundle could hold, or whose batches the machine could not."""
    design, sizes = draw_trial(number, settings.seed, settings.space), (data.layout.n_inputs, data.layout.n_outputs)
    budget = _budget(data, number, settings)
    drawn, units = (
        f"trial {number} has {design.hidden_layers} layers of {design.width}",
        design.hidden_layers * design.width,
    )
    weights = sum((n_in + 1) * n_out for n_in, n_out in design.kernel_shapes(*sizes)) + 4 * units * design.batch_norm
    if weights > MOST_WEIGHTS:
        raise Refusal(f"{drawn}, with {weights:,} weights, but a bundle holds {MOST_WEIGHTS:,}; narrow the space")
    # The backward pass keeps at least two float32 values of each unit for each sample.
    needed, memory = 8 * units * budget.batch_size, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise Refusal(f"{drawn}, whose batches need {needed / 1e9:.0f} GB of this machine's {memory / 1e9:.0f}")


def _identity(data: TrainingSet, number: int, settings: TrainingSettings) -> dict[str, Any]:
    """All that decides a trial's result."""
    return {"trial": number, "settings": settings.model_dump(mode="json"), "data": data.origin}


def _finished(out: Path, identity: dict[str, Any]) -> bool:
    """Whether `out` holds this very trial. Anything else there is refused."""
    if not (out / PROVENANCE).is_file():
        require_vacant(out)
        return False
    if changed := trial_changes(read_trial(out).provenance, identity):
        raise Refusal(f"{out} holds a trial with other {' and '.join(changed)}; remove it or choose another folder")
    return True


def _train(
    data: TrainingSet,
    settings: TrainingSettings,
    identity: dict[str, Any],
    out: Path,
    checkpoints: list[Path],
    threads: int | None,
    progress: Progress | None,
    pause: float,
) -> None:
    from nn_tools.conversion import framework
    from nn_tools.training.epochs import Fit

    design = draw_trial(identity["trial"], settings.seed, settings.space)
    device = framework.start(threads)
    precision: str = settings.precision
    if precision == "auto":  # a processor that has to emulate bfloat16 is slower in it
        precision = "bfloat16" if device == "CPU" and framework.HAS_BFLOAT16 else "float32"
    shared = {
        "config": data.config,
        **identity,
        "hyperparameters": design.model_dump(),
        "device": device,
        "tensorflow": framework.tf.__version__,
    }
    bundles = []
    for member, checkpoint in enumerate(checkpoints):

        def overall(step: float, steps: float, before: int = member) -> None:
            if progress:
                progress(before * steps + step, settings.members * steps)

        fit = Fit(data, design, identity["trial"], settings, member, precision)
        if not fit.run(checkpoint, identity, overall, pause):
            continue
        precision = shared["precision"] = fit.learner.precision  # a checkpoint's, if it has resumed
        provenance = {
            "kind": "network",
            **shared,
            "parameters": sum(values.size for values in fit.learner.weights().values()),
            "epochs": fit.epochs,
            "cpu_seconds": round(sum(epoch["cpu_seconds"] for epoch in fit.epochs), 3),
        }
        if fit.diverged:
            data.require_intact(with_surface=bool(settings.precipitation_penalty))
            _record_divergence(out, provenance, f"the loss or a weight was not finite in epoch {len(fit.epochs) + 1}")
            return
        best = {"best_epoch": fit.best_epoch, "validation_mse": fit.epochs[fit.best_epoch - 1].get("validation_mse")}
        bundles.append(data.bundle(fit.learner.layers(), {"state": "trained", **best, **provenance}))
    if len(bundles) < settings.members:
        return
    try:
        with published(out) as folder:
            if settings.members == 1:
                _write_verified(folder, bundles[0], data)
            else:
                for member, bundle in enumerate(bundles):
                    _write_verified(folder / f"{MEMBER}{member:02d}", bundle, data)
                error = _validation_mse(Network(folder), data, settings)
                _write_provenance(folder, {"state": "trained", "validation_mse": error, "kind": "ensemble", **shared})
    except Disagreement as error:
        # Weights so large that float32 no longer gives one answer must not stop the search at this trial for good.
        data.require_intact()
        _record_divergence(out, provenance, str(error))


def _write_verified(folder: Path, bundle: Bundle, data: TrainingSet) -> None:
    from nn_tools.conversion import framework
    from nn_tools.conversion.keras_layers import to_keras

    inputs, _ = next(in_order(data.rows("train"), _VERIFIED_ROWS, _VERIFIED_ROWS))
    model = to_keras(bundle.layers)
    write_bundle(folder, bundle)
    verify(folder, bundle, normalising(bundle, framework.on_cpu(model)), "the trained network", inputs)
    model.save(folder / "model.keras")


def _validation_mse(network: Network, data: TrainingSet, settings: TrainingSettings) -> float | None:
    if not data.samples["validation"]:
        return None
    squared, count = 0.0, 0
    for inputs, outputs in in_order(data.rows("validation"), _VERIFIED_ROWS, settings.validation_samples):
        squared += float(np.square((network.predict(inputs) - outputs) * data.output_scale).sum())
        count += outputs.size
    return squared / count


def _write_provenance(folder: Path, provenance: dict[str, Any]) -> None:
    (folder / PROVENANCE).write_text(json.dumps(provenance, indent=2) + "\n")


def _record_divergence(out: Path, provenance: dict[str, Any], reason: str) -> None:
    outcome = {"state": "diverged", "reason": reason, "best_epoch": None, "validation_mse": None}
    with published(out) as folder:
        folder.mkdir()
        _write_provenance(folder, outcome | provenance)
