"""The Hadley cells and the jets. `side` is 1 for the north and -1 for the south; latitudes rise, in degrees."""

import math

import numpy as np

from hybridcam.constants import EARTH_RADIUS
from nn_tools.comparison.columns import Layers


def streamfunction(northward_wind: np.ndarray, layers: Layers, latitudes: np.ndarray) -> np.ndarray:
    """psi = 2 pi a cos(latitude) / g times the integral of [v] dp from the top, in kg/s at the interfaces.

    Time means of v and of pressure miss the mass that eddies carry, so each column's net flow is removed.
    """
    mass = layers.mass()
    net = (northward_wind * mass).sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
    flow = np.cumulative_sum((northward_wind - net) * mass, axis=1, include_initial=True)
    return np.asarray(2 * np.pi * EARTH_RADIUS * np.cos(np.radians(latitudes)) * flow)


def _cell(latitudes: np.ndarray, side: int) -> np.ndarray:
    """Where a Hadley cell's centre may lie. The winter cell reaches across the equator."""
    return np.flatnonzero((side * latitudes >= -15) & (side * latitudes <= 35))


def hadley_strength(psi: np.ndarray, latitudes: np.ndarray, side: int) -> float:
    """The largest overturning in a section (level, latitude), positive in both hemispheres."""
    return float((side * psi[:, _cell(latitudes, side)]).max(initial=0))


def hadley_edge(psi: np.ndarray, latitudes: np.ndarray, side: int) -> float:
    """Degrees from the equator to the first zero of one level's streamfunction beyond the cell's centre, or NaN."""
    psi, poleward = side * psi[::side], side * latitudes[::side]
    centre = max(_cell(poleward, 1), key=psi.__getitem__, default=0)
    beyond = centre + np.flatnonzero(psi[centre:] <= 0)
    if psi[centre] <= 0 or not beyond.size:
        return math.nan
    pair = [beyond[0], beyond[0] - 1]
    return float(np.interp(0, psi[pair], poleward[pair]))


def jet(wind: np.ndarray, latitudes: np.ndarray, side: int) -> tuple[float, float]:
    """Degrees from the equator and speed of the strongest westerly beyond 15 degrees, by a fitted parabola."""
    wind, poleward = wind[::side], side * latitudes[::side]
    peak = max(np.flatnonzero(poleward[:-1] >= 15), key=wind.__getitem__, default=0)
    if not peak or wind[peak] <= max(0, min(wind[peak - 1], wind[peak + 1])):
        return math.nan, math.nan
    if wind[peak] < max(wind[peak - 1], wind[peak + 1]):  # still rising at the end of the range
        return float(poleward[peak]), float(wind[peak])
    a, b, c = np.polyfit(poleward[peak - 1 : peak + 2], wind[peak - 1 : peak + 2], 2)
    return float(-b / (2 * a)), float(c - b**2 / (4 * a))
