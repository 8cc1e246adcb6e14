"""How much a coupled run leaned on the water limit, and how far it strayed from its training data."""

import numpy as np

from nn_tools.coupled.mean_states import TOLERANCE, Tape
from nn_tools.history import HistoryFile

COUPLER_FIELDS = {"limited_share": "NNQLIM", "water_added": "NNQADD", "out_of_range_share": "NNOOR"}


def coupler_means(tape: Tape, last_day: float) -> dict[str, float]:
    """Global means up to `last_day` of those fields that the tape holds. A repeated record counts once."""
    records: dict[str, dict[float, tuple[float, float]]] = {}
    for path in tape.files:
        with HistoryFile(path) as file:
            usable = slice(np.count_nonzero(file.days < last_day + TOLERANCE))
            ends = file.days[usable]
            lengths = np.ones_like(ends) if file.bounds is None else np.diff(file.bounds[usable])[:, 0]
            for key, name in COUPLER_FIELDS.items():
                if name in file and ends.size:
                    means = file.read(name, usable).mean(axis=-1, dtype=np.float64) @ file.grid.area
                    records.setdefault(key, {}).update(zip(ends, zip(means, lengths, strict=True), strict=True))
            if file.days.size and file.days[-1] > last_day - TOLERANCE:
                break
    tables = {key: np.array(list(found.values())).T for key, found in records.items()}
    return {key: float(np.average(means, weights=lengths)) for key, (means, lengths) in tables.items()}
