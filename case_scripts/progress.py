"""The progress bar of runs and experiments."""

import sys

from tqdm import tqdm


class _LogLines(tqdm):
    """For a log file: a line each time, and nothing is ever erased."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        print(self, file=sys.stderr, flush=True)

    def clear(self, nolock: bool = False) -> None:
        pass


def progress_bar(total: float, done: float, counter: str = "{desc}") -> tqdm:
    """A bar with the time left. In a log file it is drawn twice a minute."""
    on_terminal = sys.stderr.isatty()
    return (tqdm if on_terminal else _LogLines)(
        total=total,
        initial=done,
        bar_format="{percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} left | " + counter,
        smoothing=0,
        miniters=0,
        mininterval=0.5 if on_terminal else 30,
        maxinterval=60,
        delay=1 if on_terminal else 30,
        dynamic_ncols=on_terminal,
    )
