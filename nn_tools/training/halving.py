"""Successive halving (Jamieson and Talwalkar 2016): the budget goes to the trials that lead."""

import math
from pathlib import Path

from hybridcam.errors import Refusal
from hybridcam.progress import Progress
from nn_tools.search import DEFAULT_SETTINGS, TrainingSettings
from nn_tools.training.outcomes import Trial, watched_losses
from nn_tools.training.trials import planned_trials, train_part, train_trial
from nn_tools.training_set import TrainingSet


def train_best(
    dataset: Path,
    out: Path,
    trials: int,
    keep: int,
    settings: TrainingSettings = DEFAULT_SETTINGS,
    *,
    first: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Trial]:
    """The `keep` trials that last every round, best first. Each round halves the field and doubles its epochs.

    They have the weights that `train` would give them. The others keep their checkpoints, from which it continues.
    """
    if not 1 <= keep < trials:
        raise Refusal(f"halving needs more trials ({trials:,}) than it keeps ({keep:,}), and keeps at least one")
    if not TrainingSet(dataset).samples["validation"]:
        raise Refusal(f"{dataset} has no validation samples, by which halving ranks its trials")
    field = planned_trials(dataset, out, trials, settings, first, threads)
    sizes = [trials]
    while sizes[-1] > keep:
        sizes.append(max(keep, math.ceil(sizes[-1] / 2)))
    done = 0

    def count() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(done, sum(sizes))

    for rounds_left, size in zip(range(len(sizes) - 1, 0, -1), sizes[1:], strict=True):
        losses = {}
        for number, trial in field.items():
            epochs = math.ceil(trial.budget.epochs / 2**rounds_left)
            record = train_part(dataset, trial.folder, number, settings, epochs, threads=threads)
            # Only this round's epochs count, so that repeating the command makes the same choices.
            watched = watched_losses(record["epochs"][:epochs])
            losses[number] = (
                math.inf
                if record.get("state") == "diverged" and len(watched) < epochs
                else min(watched, default=math.inf)
            )
            count()
        field = {number: field[number] for number in sorted(losses, key=losses.__getitem__)[:size]}
    results = []
    for number, trial in field.items():
        results.append(train_trial(dataset, trial.folder, number, settings, threads=threads))
        count()
    return sorted(results, key=lambda trial: math.inf if trial.validation_mse is None else trial.validation_mse)
