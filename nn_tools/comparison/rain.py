"""The distribution of daily rain and its daily cycle. Rain is in mm/day."""

import math

import numpy as np

TRACE = 0.03  # less than this, of either sign, is no rain
BIN_RATIO = 1.07
EDGES = TRACE * BIN_RATIO ** np.arange(171)  # up to 3,000
CENTRES = EDGES * math.sqrt(BIN_RATIO)
NEGATIVE, DRY, WET = 0, 1, slice(2, None)  # a histogram's bins; the last has no upper edge
HARMONICS = 3


def histogram(rain: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Each bin's share of the globe and its part of the global mean, (2, bin), from a map (lat, lon)."""
    bins = np.searchsorted(np.append(-TRACE, EDGES), rain.ravel(), side="right")
    weights = np.repeat(area / rain.shape[1], rain.shape[1])
    return np.array([np.bincount(bins, w, EDGES.size + 2) for w in (weights, weights * rain.ravel())])


def share_above(frequency: np.ndarray, rate: float) -> float:
    return float(np.interp(math.log(rate), np.log(EDGES), frequency[WET][::-1].cumsum()[::-1]))


def percentile(frequency: np.ndarray, percent: float) -> float:
    """Of all days, wet or not. Within its bin, rain is taken as even in its logarithm."""
    below = frequency.cumsum()[DRY:-1]  # the share below each edge
    i = int(np.searchsorted(below, percent / 100))
    if not 0 < i < EDGES.size:
        return float(EDGES[-1]) if i else 0.0
    return float(EDGES[i - 1] * BIN_RATIO ** ((percent / 100 - below[i - 1]) / (below[i] - below[i - 1])))


def harmonics(rain: np.ndarray, longitudes: np.ndarray, day: np.ndarray, averaged_days: np.ndarray) -> np.ndarray:
    """The mean and the first harmonics in local time, as (record, real or imaginary, harmonic), from (record, lon).

    `day` is the middle of each record in universal time. What averaging over a record damps is restored.
    """
    n = np.arange(HARMONICS + 1)
    local = np.exp(-2j * np.pi * np.outer(longitudes / 360, n)) / longitudes.size
    cycles = np.outer(averaged_days, n)
    gain = np.where(cycles < 0.5, np.where(n, 2, 1) / np.sinc(np.minimum(cycles, 0.5)), 0)
    found = rain @ local * np.exp(-2j * np.pi * np.outer(day % 1, n)) * gain
    return np.stack([found.real, found.imag], axis=1)


def daily_cycle(mean_harmonics: np.ndarray, hours: np.ndarray) -> np.ndarray:
    turns = np.exp(2j * np.pi * np.outer(hours / 24, np.arange(HARMONICS + 1)))
    return np.asarray((turns @ (mean_harmonics[0] + 1j * mean_harmonics[1])).real)


def diurnal_amplitude(mean_harmonics: np.ndarray) -> float:
    return math.hypot(*mean_harmonics[:, 1])


def diurnal_peak(mean_harmonics: np.ndarray) -> float:
    """The local hour at which the first harmonic peaks."""
    return -math.atan2(mean_harmonics[1, 1], mean_harmonics[0, 1]) * 12 / math.pi % 24
