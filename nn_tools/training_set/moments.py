"""Mean, standard deviation and range of each element of a stream of vectors."""

import math
from dataclasses import dataclass

import numpy as np

_ROWS_PER_PASS = 1024  # small enough to stay in cache, and for sums in float32 to keep six digits


@dataclass(frozen=True)
class Moments:
    """`std` is the population's, and exactly 0 for an element that is constant."""

    mean: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray


class MomentSums:
    """Accumulates sums about the mean of the first rows, which avoids cancellation in the variance."""

    def __init__(self, size: int) -> None:
        self._count = 0
        self._origin = np.zeros(size, np.float32)
        self._sum, self._squares = np.zeros(size), np.zeros(size)
        self._low, self._high = np.full(size, np.inf), np.full(size, -np.inf)

    def add(self, rows: np.ndarray) -> None:
        if not self._count:
            self._origin = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._count += len(rows)
        for start in range(0, len(rows), _ROWS_PER_PASS):
            self._add(rows[start : start + _ROWS_PER_PASS])

    def _add(self, rows: np.ndarray) -> None:
        # NumPy reduces long rows much faster than short ones, so several samples are laid side by side.
        abreast = math.gcd(len(rows), 16)
        wide = rows.reshape(len(rows) // abreast, -1)
        np.minimum(self._low, wide.min(axis=0).reshape(abreast, -1).min(axis=0), out=self._low)
        np.maximum(self._high, wide.max(axis=0).reshape(abreast, -1).max(axis=0), out=self._high)
        departures = wide - np.tile(self._origin, abreast)
        self._sum += departures.sum(axis=0).reshape(abreast, -1).sum(axis=0)
        self._squares += np.einsum("ij,ij->j", departures, departures).reshape(abreast, -1).sum(axis=0)

    def result(self) -> Moments:
        offset = self._sum / self._count
        mean = np.clip(self._origin + offset, self._low, self._high)
        std = np.sqrt(np.maximum(self._squares / self._count - offset**2, 0))
        # An element that moves only in its last bits carries rounding, which scaling would blow up to order one.
        constant = self._high - self._low <= 4 * np.finfo(np.float32).eps * np.abs(mean)
        return Moments(mean, np.where(constant, 0, std), self._low, self._high)
