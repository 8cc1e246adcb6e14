"""Offline errors: bundles against the tendencies that history records, weighted by area and layer mass."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cam_mods.bundle import Network, read_layout, read_provenance
from cam_mods.bundle_files import members
from cam_mods.layout import Layout, compute_features, whole_tendencies, with_known
from hybridcam.errors import Refusal
from hybridcam.progress import Progress
from nn_tools.history import HistoryGrid
from nn_tools.offline.seen import seen_records
from nn_tools.samples import ALL_TIMES, Columns, History, Record, Window

_TENDENCIES = {"DT": ("heating", "K/s"), "DQ": ("moistening", "kg/kg/s")}
_BUNDLES_PER_PASS = 64  # bounds the memory for weights


def evaluate(
    bundles: Sequence[Path],
    history: Sequence[Path],
    *,
    window: Window = ALL_TIMES,
    longitudes: int | None = None,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
    """One JSON-ready result per bundle. Levels that a network does not predict count as their known part."""
    source = History(history, longitudes)
    layouts = [matching_layout(members(bundle)[0], source) for bundle in bundles]
    records = {layout: source.select(_variables(layout), window) for layout in set(layouts)}
    every = sorted(set().union(*records.values()))
    starts = range(0, len(bundles), _BUNDLES_PER_PASS)
    results: dict[int, dict[str, Any]] = {}
    for passes, start in enumerate(starts):
        groups: dict[Layout, _Group] = {}
        for i in range(start, min(start + _BUNDLES_PER_PASS, len(bundles))):
            groups.setdefault(layouts[i], _Group(layouts[i], source)).join(i, Path(bundles[i]))
        for done, columns in enumerate(source.read(every, set().union(*map(_variables, groups))), 1):
            for layout, group in groups.items():
                if _variables(layout) <= columns.keys():
                    group.add(columns)
            if progress:
                progress(passes * len(every) + done, len(starts) * len(every))
        for layout, group in groups.items():
            results |= group.results(records[layout])
    return [results[i] for i in range(len(bundles))]


def _variables(layout: Layout) -> set[str]:
    return {*layout.variables, "PS", *_TENDENCIES}


def matching_layout(bundle: Path, source: History) -> Layout:
    if not (bundle / "model.txt").is_file():
        raise Refusal(f"{bundle} is not a bundle: it has no model.txt")
    layout = read_layout(bundle)
    if layout is None:
        raise Refusal(f"{bundle} does not say what its inputs are; describe it with `hybridcam convert --config`")
    if not layout.grid.matches(source.levels):
        raise Refusal(f"{bundle} was made for other vertical levels than those of {source.name}")
    return layout


class _Sums:
    """Sums over time and longitude of weight * value and weight * value^2, for each tendency, level and latitude."""

    def __init__(self) -> None:
        self.first: Any = 0.0
        self.second: Any = 0.0

    def add(self, values: np.ndarray, weights: np.ndarray) -> None:
        weighted = values * weights
        self.first += weighted.sum(axis=-1)
        self.second += np.einsum("...i,...i", weighted, values)


class _Member:
    def __init__(self, path: Path) -> None:
        self.path, self.network = path, Network(path)
        self.errors, self.out_of_range = _Sums(), 0.0


class _Group:
    """Bundles of one layout, which share their features and their samples."""

    def __init__(self, layout: Layout, source: History) -> None:
        self._layout, self._source = layout, source
        self._members: dict[int, _Member] = {}
        self._truth = _Sums()
        self._weights: Any = 0.0
        self._surface_pressure = 0.0

    def join(self, index: int, path: Path) -> None:
        self._members[index] = _Member(path)

    def add(self, columns: Columns) -> None:
        grid: HistoryGrid = self._source.grid
        surface_pressure = columns["PS"].reshape(grid.lat.size, -1)
        weights = grid.thickness(surface_pressure) * grid.area[:, None]
        truth = np.stack([columns[name] for name in _TENDENCIES], dtype=np.float64).reshape(-1, *weights.shape)
        self._weights += weights.sum(axis=-1)
        self._surface_pressure += float(grid.area @ surface_pressure.mean(axis=1))
        self._truth.add(truth, weights)
        known = with_known(self._layout, columns)
        features = compute_features(self._layout, known)
        for member in self._members.values():
            outputs, outside = member.network.evaluate(features)
            predicted = whole_tendencies(self._layout, outputs, known)
            with np.errstate(invalid="ignore"):  # A network that overflows is reported with no figures.
                errors = np.stack([predicted[name] for name in _TENDENCIES]).reshape(truth.shape) - truth
                member.errors.add(errors, weights)
            member.out_of_range += float(outside.mean())

    def results(self, records: list[Record]) -> dict[int, dict[str, Any]]:
        source, grid = self._source, self._source.grid
        notes = list(source.notes)
        if "SOLIN" in self._layout.variables and self._layout.solin_timing != source.solin_timing:
            notes.append("the bundle learned SOLIN with another timing than this history's, 15 minutes apart")
        if not grid.is_global:
            notes.append("the history is not of a whole Gaussian grid, so these are means over the columns that it has")
        provenances = {index: read_provenance(member.path) for index, member in self._members.items()}
        seen = {index: seen_records(provenance, source, records) for index, provenance in provenances.items()}
        pressures = (grid.hyam * grid.p0 + grid.hybm * self._surface_pressure / len(records)) / 100
        return {
            index: {
                "bundle": str(member.path),
                "config": provenances[index].get("config"),
                "samples": len(records) * source.columns,
                "cases": sorted({record.case for record in records}),
                "latitudes": grid.lat.tolist(),
                "pressures": pressures.tolist(),
                "share_out_of_range": plain(np.float64(member.out_of_range / len(records))),
                "records_seen": seen[index][0],
                "notes": notes + seen[index][1],
                **{
                    name: {"units": units, **self._scores(member.errors, i)}
                    for i, (name, units) in enumerate(_TENDENCIES.values())
                },
            }
            for index, member in self._members.items()
        }

    def _scores(self, errors: _Sums, tendency: int) -> dict[str, Any]:
        """R2 is 1 - MSE/variance, with the truth's variance taken about the mean of each level.

        For a latitude, that is the mean of each level at that latitude.
        """
        weights, squares, lower = self._weights, errors.second[tendency], self._source.grid.is_lower
        first, second = self._truth.first[tendency], self._truth.second[tendency]
        level_variation = second.sum(axis=1) - first.sum(axis=1) ** 2 / weights.sum(axis=1)
        latitude_variation = (second - first**2 / weights).sum(axis=0)

        def r2(unexplained: np.ndarray, variation: np.ndarray, size: np.ndarray) -> np.ndarray:
            return np.where(variation > 1e-12 * size, 1 - unexplained / variation, np.nan)

        with np.errstate(all="ignore"):
            scores = {
                "rmse": np.sqrt(squares.sum() / weights.sum()),
                "rmse_lower": np.sqrt(squares[lower].sum() / weights[lower].sum()),
                "bias": errors.first[tendency].sum() / weights.sum(),
                "r2": r2(squares.sum(), level_variation.sum(), second.sum()),
                "rmse_by_level": np.sqrt(squares.sum(axis=1) / weights.sum(axis=1)),
                "r2_by_level": r2(squares.sum(axis=1), level_variation, second.sum(axis=1)),
                "rmse_by_latitude": np.sqrt(squares.sum(axis=0) / weights.sum(axis=0)),
                "r2_by_latitude": r2(squares.sum(axis=0), latitude_variation, second.sum(axis=0)),
                "rmse_by_level_and_latitude": np.sqrt(squares / weights),
            }
        return {name: plain(values) for name, values in scores.items()}


def plain(values: Any) -> Any:
    """Numbers or nested lists for JSON, which has null but no NaN."""
    return np.where(np.isfinite(values), np.asarray(values), np.array(None)).tolist()
