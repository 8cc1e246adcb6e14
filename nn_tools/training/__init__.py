"""Training networks from a random search."""

from nn_tools.training.halving import train_best
from nn_tools.training.outcomes import Trial, read_trial
from nn_tools.training.trials import train, train_trial

__all__ = ["Trial", "read_trial", "train", "train_best", "train_trial"]
