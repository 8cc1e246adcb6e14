"""The one reader of CAM history."""

from nn_tools.history.file import HistoryFile, HistoryGrid, history_paths

__all__ = ["HistoryFile", "HistoryGrid", "history_paths"]
