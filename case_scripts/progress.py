"""The progress bar of runs and experiments."""

import sys

from tqdm import tqdm


def progress_bar(total: float, done: float, counter: str = "{desc}") -> tqdm:
    """A bar with the time left. In a log file it is drawn twice a minute."""
    on_terminal = sys.stderr.isatty()
    return tqdm(
        total=total,
        initial=done,
        bar_format="{percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} left | "
        + counter
        + "\n" * (not on_terminal),
        smoothing=0,
        miniters=0,
        mininterval=0.5 if on_terminal else 30,
        maxinterval=60,
        delay=1,
        dynamic_ncols=on_terminal,
    )
