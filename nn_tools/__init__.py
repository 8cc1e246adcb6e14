"""Training sets, training, conversion, scores and the report."""

from typing import Any


def __getattr__(name: str) -> Any:
    """`open_run` loads xarray, which no command should wait for."""
    if name == "open_run":
        from nn_tools.history.dataset import open_run

        return open_run
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
