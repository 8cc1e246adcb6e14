"""Training sets: making them from history, and reading them."""

from nn_tools.training_set.preprocessing import preprocess
from nn_tools.training_set.stored import TrainingSet

__all__ = ["TrainingSet", "preprocess"]
