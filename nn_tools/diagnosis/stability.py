"""A network's linear response about a mean state, and the growth rates that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cam_mods import bundle_files
from cam_mods.layout import compute_features
from hybridcam.constants import SECONDS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.progress import Progress
from nn_tools.diagnosis.members import Member
from nn_tools.diagnosis.waves import BasicState, Modes, find_modes
from nn_tools.offline.errors import matching_layout, plain
from nn_tools.samples import ALL_TIMES, Columns, History, Window

TROPICS = (-15.0, 15.0)
WAVELENGTHS = np.geomspace(1e6, 4e7, 12)  # m; the fastest wave of the shortest turns less than half a cycle in a step
PROPAGATING = 5.0  # m/s; Brenowitz et al. found that growing modes faster than this foretell crashes
_MOST_RECORDS = 500


@dataclass(frozen=True, eq=False)
class Stability:
    members: list[Member]
    source: str
    latitudes: tuple[float, float]
    samples: int
    state: BasicState
    response: np.ndarray  # d(DT, DQ)/d(T, Q), in SI units
    memory: np.ndarray  # d(DT, DQ)/d(DT_PREV, DQ_PREV)
    outside: dict[str, float]  # the mean state's inputs that lie outside the training range, and by how much
    column: Modes
    waves: dict[float, Modes]  # by wavelength

    def fastest_wave(self, least_speed: float = 0) -> tuple[float, int] | None:
        """The wavelength and number of the fastest-growing mode with at least this phase speed."""
        found = [
            (modes.growth[i], wavelength, int(i))
            for wavelength, modes in self.waves.items()
            for i in np.flatnonzero(phase_speed(modes, wavelength) >= least_speed)[:1]
        ]
        return max(found)[1:] if found else None

    def _wave(self, least_speed: float) -> dict[str, float] | None:
        if (found := self.fastest_wave(least_speed)) is None:
            return None
        wavelength, i = found
        return {
            "growth_per_day": SECONDS_PER_DAY * float(self.waves[wavelength].growth[i]),
            "phase_speed": float(phase_speed(self.waves[wavelength], wavelength)[i]),
            "wavelength_km": wavelength / 1000,
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "bundles": [str(member.path) for member in self.members],
            "latitudes": list(self.latitudes),
            "samples": self.samples,
            "column_growth_per_day": SECONDS_PER_DAY * float(self.column.growth[0]),
            "fastest_wave": self._wave(0),
            "fastest_propagating_wave": self._wave(PROPAGATING),
            "inputs_out_of_range": self.outside,
            "pressures": plain(self.state.pressure / 100),
            "temperature": plain(self.state.temperature),
            "humidity": plain(self.state.humidity),
            "response": plain(self.response),
            "memory": plain(self.memory),
            "spectrum": [
                {
                    "wavelength_km": wavelength / 1000,
                    "growth_per_day": plain(SECONDS_PER_DAY * modes.growth),
                    "phase_speed": plain(phase_speed(modes, wavelength)),
                }
                for wavelength, modes in self.waves.items()
            ],
        }

    def summary(self) -> list[str]:
        lines = [f"Column alone: fastest growth {SECONDS_PER_DAY * self.column.growth[0]:.2f} per day"]
        for title, speed in ("With gravity waves", 0), (f"Waves faster than {PROPAGATING:g} m/s", PROPAGATING):
            if wave := self._wave(speed):
                figures = "{growth_per_day:.2f} per day, at {wavelength_km:,.0f} km and {phase_speed:.1f} m/s"
                lines.append(f"{title}: fastest growth {figures.format(**wave)}")
        if self.outside:
            lines.append(f"The mean state itself is outside the training range in {', '.join(self.outside)}")
        return lines


def phase_speed(modes: Modes, wavelength: float) -> np.ndarray:
    return modes.frequency * wavelength / (2 * np.pi)


def analyse_stability(
    bundles: Sequence[Path],
    history: Sequence[Path],
    *,
    latitudes: tuple[float, float] = TROPICS,
    window: Window = ALL_TIMES,
    progress: Progress | None = None,
) -> Stability:
    """Linearise the mean of the bundles about the history's mean state between two latitudes."""
    source = History(history)
    members = [Member(path, matching_layout(path, source)) for path in bundle_files.members(bundles)]
    variables = {"T", "Q", "PS"}.union(*(member.layout.variables for member in members))
    mean, samples = _mean_column(source, variables, latitudes, window, progress)
    grid = source.grid
    state = BasicState(grid.hyai * grid.p0 + grid.hybi * mean["PS"], mean["T"][:, 0], mean["Q"][:, 0])

    # Large enough for float32, and small beside the weather. The memory is moved by as much in a day.
    nudges = {"T": np.full_like(state.temperature, 0.2), "Q": 0.01 * np.maximum(state.humidity, 1e-8)}
    nudges |= {"DT_PREV": nudges["T"] / SECONDS_PER_DAY, "DQ_PREV": nudges["Q"] / SECONDS_PER_DAY}
    slopes = [_derivative(members, mean, name, nudge) for name, nudge in nudges.items()]
    response, memory = np.hstack(slopes[:2]), np.hstack(slopes[2:])
    outside = {
        label: float(excess)
        for member in members
        for label, excess in zip(
            member.layout.input_labels(), member.excess(compute_features(member.layout, mean))[0], strict=True
        )
        if excess
    }
    column = find_modes(state, response, memory, None)
    waves = {length: find_modes(state, response, memory, length) for length in WAVELENGTHS.tolist()}
    return Stability(members, source.name, latitudes, samples, state, response, memory, outside, column, waves)


def _mean_column(
    source: History, variables: set[str], latitudes: tuple[float, float], window: Window, progress: Progress | None
) -> tuple[Columns, int]:
    """The area-weighted mean, as one column, and the number of samples in it."""
    inside = (latitudes[0] <= source.grid.lat) & (source.grid.lat <= latitudes[1])
    if not inside.any():
        raise Refusal(f"{source.name} has no latitude from {latitudes[0]:g} to {latitudes[1]:g}")
    records = source.select(variables, window)
    if len(records) > _MOST_RECORDS:  # at random, since a stride could fall in with the time of day
        records = [records[i] for i in np.random.default_rng(0).choice(len(records), _MOST_RECORDS, replace=False)]
    weights = np.repeat(source.grid.area * inside, source.longitudes)[:, None]
    weights /= weights.sum() * len(records)
    mean: dict[str, Any] = dict.fromkeys(variables, 0.0)
    for done, columns in enumerate(source.read(records, variables), 1):
        for name in variables:
            mean[name] += columns[name] @ weights
        if progress:
            progress(done, len(records))
    return mean, len(records) * int(np.count_nonzero(weights))


def _derivative(members: list[Member], mean: Columns, variable: str, nudge: np.ndarray) -> np.ndarray:
    """Centred differences of the tendencies by each level of a variable, through the core's transforms."""
    n = nudge.size
    total = np.zeros((2 * n, n))
    if variable not in mean:
        return total
    columns = {name: np.repeat(values, 2 * n, axis=-1) for name, values in mean.items()}
    moved = columns[variable] = (mean[variable] + np.hstack([np.diag(nudge), -np.diag(nudge)])).astype(np.float32)
    for member in members:
        tendencies = member.tendencies(columns)
        if not np.isfinite(tendencies).all():
            raise Refusal(f"{member.path} gives tendencies that are not finite at the mean state")
        total += (tendencies[:, :n] - tendencies[:, n:]) / np.diag(moved[:, :n] - moved[:, n:])
    predicting = sum(member.predicted() for member in members)
    return total / np.maximum(predicting, 1)[:, None]
