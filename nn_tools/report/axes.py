"""Axes that the pages of a comparison and of a diagnosis share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

PLAIN = FuncFormatter(lambda value, _: f"{value:g}".replace("-", "\N{MINUS SIGN}"))
_TICKS = (10, 50, 100, 200, 400, 600, 900)


def pressure_axis(panel: Axes, pressures: np.ndarray, which: str = "y", label: str = "Pressure (hPa)") -> None:
    """Even in the square root of pressure, which leaves room for both the stratosphere and the boundary layer."""
    low, high = pressures.min(), pressures.max()
    getattr(panel, f"set_{which}scale")("function", functions=(lambda p: np.sqrt(np.maximum(p, 0)), np.square))
    settings = {"ticks": [p for p in _TICKS if low <= p <= high], "label": label}
    settings["lim"] = (high, low) if which == "y" else (low, high)
    panel.set(**{which + name: value for name, value in settings.items()})
