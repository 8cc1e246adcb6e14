"""Fields that hold each level's columns together, as rows that hold each column's values together."""

from collections.abc import Sequence

import numpy as np

_PADDING = 16  # values; rows whose length is a power of two would all fall into the same few lines of the cache


def rows_by_column(fields: Sequence[np.ndarray]) -> np.ndarray:
    """Float32 (column, value), from arrays whose last axis is the column."""
    columns = fields[0].shape[-1]
    parts = [field.reshape(-1, columns) for field in fields]
    stacked = np.empty((sum(map(len, parts)), columns + _PADDING), np.float32)[:, :columns]
    return np.ascontiguousarray(np.concatenate(parts, out=stacked).T)
