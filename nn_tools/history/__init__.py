"""The one reader of CAM history. `Run` is the door to a run, and `HistoryFile` to one file."""

from nn_tools.history.file import BadValues, HistoryFile
from nn_tools.history.folders import history_paths
from nn_tools.history.forcing import forcing_differences
from nn_tools.history.grid import HistoryGrid
from nn_tools.history.run import Run, run_forcing
from nn_tools.history.tape import Block, Period, Tape

__all__ = [
    "BadValues",
    "Block",
    "HistoryFile",
    "HistoryGrid",
    "Period",
    "Run",
    "Tape",
    "forcing_differences",
    "history_paths",
    "run_forcing",
]
