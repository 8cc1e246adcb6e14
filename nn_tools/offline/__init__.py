"""Networks outside a host: their errors on history, and their outputs for given rows."""

from nn_tools.offline.errors import evaluate

__all__ = ["evaluate"]
