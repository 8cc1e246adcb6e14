"""The progress bar of every command."""

import sys
from collections.abc import Callable
from typing import Any, Self

Progress = Callable[[float, float], None]  # takes (done, total)


class ProgressBar:
    """A `Progress` that shows the time left. In a log file it writes a line twice a minute, and erases nothing."""

    def __init__(self, label: str, *, done: float = 0) -> None:
        """`label` may hold {n_fmt} and {total_fmt}. What is `done` already does not count towards the speed."""
        from tqdm import tqdm

        class LogLines(tqdm):
            def display(self, msg: str | None = None, pos: int | None = None) -> None:
                print(self, file=sys.stderr, flush=True)

            def clear(self, nolock: bool = False) -> None:
                pass

        on_terminal = sys.stderr.isatty()
        self._bar: Any = (tqdm if on_terminal else LogLines)(
            initial=done,
            smoothing=0,
            miniters=0,
            mininterval=0.5 if on_terminal else 30,
            maxinterval=60,
            delay=1 if on_terminal else 30,
            dynamic_ncols=on_terminal,
        )
        self.relabel(label)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def __call__(self, done: float, total: float) -> None:
        self._bar.total = total
        self._bar.update(max(0, min(done, total) - self._bar.n))

    def relabel(self, label: str) -> None:
        self._bar.bar_format = "{percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} left | " + label

    def say(self, line: str) -> None:
        self._bar.write(line)
