"""What a network's inputs and outputs are, and how they are computed from columns.

The core holds the tables of variables and transforms, checks every layout and computes the features.
"""

import ctypes
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cam_mods.library import Handle, call, vocabulary
from hybridcam.configurations import RELATIVE_HUMIDITIES, STANDARD_CONFIGURATIONS
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS, VerticalGrid
from hybridcam.transposition import rows_by_column

FORMAT_VERSION = 1
Entries = str | Sequence[str]
_ENTRY = re.compile(r"(\w{1,32})(?::(\d{1,4})(?:-(\d{1,4}))?)?(?::([a-z]\w{0,31}))?", re.ASCII | re.IGNORECASE)


def _variables() -> dict[str, list[str]]:
    return vocabulary("input") | vocabulary("output")


def _is_profile(variable: str) -> bool:
    return "profile" in _variables().get(variable, ())


@dataclass(frozen=True)
class Entry:
    """One variable of a vector. Levels count from 1 at the top and include the last; a scalar has 1 to 1."""

    variable: str
    first: int
    last: int
    transform: str = "none"

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def levels(self) -> slice:
        return slice(self.first - 1, self.last)

    @property
    def units(self) -> str:
        return vocabulary("transform").get(self.transform, [""])[0] or _variables().get(self.variable, [""])[0]

    def labels(self) -> list[str]:
        if not _is_profile(self.variable):
            return [str(self)]
        name = self.variable if self.transform == "none" else self.transform.partition("_")[0].upper()
        return [f"{name}[{k}]" for k in range(self.first, self.last + 1)]

    def __str__(self) -> str:
        levels = f":{self.first}-{self.last}" if _is_profile(self.variable) else ""
        return self.variable + levels + ("" if self.transform == "none" else f":{self.transform}")


def placed(entries: Iterable[Entry]) -> Iterator[tuple[Entry, slice]]:
    start = 0
    for entry in entries:
        yield entry, slice(start, start + entry.size)
        start += entry.size


@dataclass(frozen=True)
class Layout:
    """The ordered inputs and outputs of a network.

    `solin_timing` is "lagged" if SOLIN was learned from SPCAM3's history, which records the mean of two steps.
    """

    inputs: tuple[Entry, ...]
    outputs: tuple[Entry, ...]
    grid: VerticalGrid
    solin_timing: str = "current"

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(self.inputs))
        object.__setattr__(self, "outputs", tuple(self.outputs))
        _in_core(self)

    @property
    def n_inputs(self) -> int:
        return sum(entry.size for entry in self.inputs)

    @property
    def n_outputs(self) -> int:
        return sum(entry.size for entry in self.outputs)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that the inputs are computed from."""
        return _describe(_in_core(self))[1]

    @property
    def relative_humidity(self) -> str | None:
        """The kind of the first relative humidity among the inputs."""
        kinds = {transform: kind for kind, transform in RELATIVE_HUMIDITIES.items()}
        return next((kinds[entry.transform] for entry in self.inputs if entry.transform in kinds), None)

    def with_relative_humidity(self, kind: str) -> "Layout":
        """The same layout, with every relative humidity of this kind."""
        new, any_kind = _humidity_transform(kind), RELATIVE_HUMIDITIES.values()
        return replace(
            self, inputs=tuple(replace(e, transform=new) if e.transform in any_kind else e for e in self.inputs)
        )

    def input_labels(self) -> list[str]:
        return [label for entry in self.inputs for label in entry.labels()]

    def output_slice(self, variable: str) -> slice | None:
        return next((place for entry, place in placed(self.outputs) if entry.variable == variable), None)

    def namelist(self) -> str:
        """The text of features.nml."""
        lines = [f"format_version = {FORMAT_VERSION}", f"solin_timing = {self.solin_timing!r}"]
        lines.append("! variable, first and last level (1 is the top), transform, units")
        for side, entries in ("input", self.inputs), ("output", self.outputs):
            for i, e in enumerate(entries, start=1):
                lines.append(f"{side}({i}) = {e.variable!r}, {e.first}, {e.last}, {e.transform!r}, {e.units!r}")
        lines += ["! the pressure of a level interface is p0*hyai + PS*hybi", f"p0 = {self.grid.p0!r}"]
        for name, values in ("hyai", self.grid.hyai), ("hybi", self.grid.hybi):
            rows = (", ".join(map(repr, values[i : i + 4])) for i in range(0, len(values), 4))
            lines.append(f"{name} = " + ",\n         ".join(rows))
        return "&features\n" + "".join(f"  {line}\n" for line in lines) + "/\n"


@lru_cache(maxsize=32)
def _in_core(layout: Layout) -> Handle:
    """The core's own copy, which it checks as it reads it."""
    return Handle("layout", layout.namelist(), False)


def _describe(layout: Handle) -> tuple[list[int], tuple[str, ...]]:
    sizes, needed = np.zeros(4, np.intc), np.zeros(len(vocabulary("input")), np.intc)
    call("layout_sizes", layout, sizes, needed)
    return sizes.tolist(), tuple(name for name, is_needed in zip(vocabulary("input"), needed, strict=True) if is_needed)


def read_features_file(path: Path) -> Layout:
    """The layout in a features.nml."""
    handle = Handle("layout", path, True)
    (n_inputs, n_outputs, n_interfaces, lagged), _ = _describe(handle)
    codes, grid = np.zeros((n_inputs + n_outputs, 4), np.intc), np.zeros(1 + 2 * n_interfaces)
    call("layout_contents", handle, codes, grid)
    variables, transforms = list(_variables()), list(vocabulary("transform"))
    entries = tuple(Entry(variables[v - 1], first, last, transforms[t - 1]) for v, first, last, t in codes.tolist())
    levels = VerticalGrid(tuple(grid[1 : 1 + n_interfaces]), tuple(grid[1 + n_interfaces :]), grid[0])
    return Layout(entries[:n_inputs], entries[n_inputs:], levels, "lagged" if lagged else "current")


def _humidity_transform(kind: str) -> str:
    if kind not in RELATIVE_HUMIDITIES:
        raise Refusal(f"unknown relative humidity {kind!r}; choose from {', '.join(RELATIVE_HUMIDITIES)}")
    return RELATIVE_HUMIDITIES[kind]


def _words(text: Entries) -> Iterator[tuple[str, int | None, int | None, str]]:
    """The variable, first and last level if they are given, and transform of each entry."""
    for word in re.findall(r"[^\s,;]+", text if isinstance(text, str) else " ".join(text)):
        match = _ENTRY.fullmatch(word)
        if match is None or (match[2] and not int(match[2])):
            raise Refusal(f"{word!r} is not VARIABLE[:FIRST-LAST][:TRANSFORM] with levels from 1, such as Q:6-30:rh")
        first, last = (int(match[2]), int(match[3] or match[2])) if match[2] else (None, None)
        yield match[1].upper(), first, last, (match[4] or "none").lower()


def _parse_entries(text: Entries, grid: VerticalGrid, humidity_transform: str) -> tuple[Entry, ...]:
    entries = []
    for variable, first, last, transform in _words(text):
        if (variable, transform) == ("RH", "none"):
            variable, transform = "Q", humidity_transform
        bottom = grid.nlev if _is_profile(variable) else 1
        entries.append(Entry(variable, first or 1, bottom if last is None else last, transform))
    return tuple(entries)


def parse_layout(
    inputs: Entries,
    outputs: Entries,
    grid: VerticalGrid,
    solin_timing: str = "current",
    *,
    relative_humidity: str = "bounded",
) -> Layout:
    """A layout from lists of VARIABLE[:FIRST-LAST][:TRANSFORM], such as "T, Q:6-30:rh, PS".

    RH is short for Q:rh_bounded, Q:rh or Q:rh_upstream, as `relative_humidity` is "bounded", "unbounded" or "upstream".
    """
    transform = _humidity_transform(relative_humidity)
    return Layout(_parse_entries(inputs, grid, transform), _parse_entries(outputs, grid, transform), grid, solin_timing)


def _lists(config: str | None, inputs: Entries | None, outputs: Entries | None) -> tuple[Entries, Entries]:
    """The user's own lists, or where one is left out the configuration's."""
    name = (config or "rh").lower()
    if name not in STANDARD_CONFIGURATIONS:
        raise Refusal(f"unknown configuration {config!r}; choose from {', '.join(STANDARD_CONFIGURATIONS)}")
    usual_inputs, usual_outputs = STANDARD_CONFIGURATIONS[name]
    return usual_inputs if inputs is None else inputs, usual_outputs if outputs is None else outputs


def names_rh(config: str | None, inputs: Entries | None) -> bool:
    """Whether the inputs hold the shorthand RH, and so depend on the kind of relative humidity."""
    return any(variable == "RH" for variable, *_ in _words(_lists(config, inputs, None)[0]))


def choose_layout(
    config: str | None,
    inputs: Entries | None,
    outputs: Entries | None,
    grid: VerticalGrid,
    solin_timing: str,
    relative_humidity: str,
) -> tuple[str, Layout]:
    """The name and layout of a standard configuration, or of the user's own lists."""
    if config and inputs is not None:
        raise Refusal(f"give the configuration {config} or your own inputs, not both")
    name = (config or "rh").lower() if inputs is None and outputs is None else "custom"
    lists = _lists(config, inputs, outputs)
    deepest = max((last or 0 for side in lists for _, _, last, _ in _words(side)), default=0)
    if deepest == CAM_LEVELS.nlev != grid.nlev:
        raise Refusal(
            f"the level ranges of the {name} configuration end at {deepest}, as if written for {deepest} levels, but"
            f" there are {grid.nlev}; give lists in which a range names the lowest level, such as T:1-{grid.nlev}"
        )
    return name, parse_layout(*lists, grid, solin_timing, relative_humidity=relative_humidity)


def standard_layout(
    name: str, grid: VerticalGrid, solin_timing: str = "current", *, relative_humidity: str = "bounded"
) -> Layout:
    return choose_layout(name, None, None, grid, solin_timing, relative_humidity)[1]


class Fields:
    """Some of a host's columns as the core takes them: float32 arrays of agreeing shapes, and their addresses."""

    def __init__(self, columns: Mapping[str, ArrayLike], names: Sequence[str], nlev: int) -> None:
        if missing := [name for name in names if name not in columns]:
            raise Refusal(f"the columns lack {', '.join(missing)}")
        self.arrays = {name: np.ascontiguousarray(columns[name], np.float32) for name in names}
        self.n_columns = self.arrays[names[0]].shape[-1]
        for name, array in self.arrays.items():
            expected = (nlev, self.n_columns) if _is_profile(name) else (self.n_columns,)
            if array.shape != expected:
                raise Refusal(f"{name} has shape {array.shape}, not {expected}")
        addresses = [self.arrays[name].ctypes.data if name in self.arrays else None for name in vocabulary("input")]
        self._as_parameter_ = (ctypes.c_void_p * len(addresses))(*addresses)


def compute_features(layout: Layout, columns: Mapping[str, ArrayLike]) -> np.ndarray:
    """Unnormalised inputs (column, input), from profiles (level, column) and scalars (column,)."""
    handle = _in_core(layout)
    fields = Fields(columns, _describe(handle)[1], layout.grid.nlev)
    features = np.empty((fields.n_columns, layout.n_inputs), np.float32)
    call("compute_features", handle, fields.n_columns, fields, features)
    return features


def gather_outputs(layout: Layout, columns: Mapping[str, ArrayLike]) -> np.ndarray:
    """The target vectors (column, output), from the columns' DT, DQ and any other outputs."""
    fields = Fields(columns, [entry.variable for entry in layout.outputs], layout.grid.nlev)
    return rows_by_column([np.atleast_2d(fields.arrays[entry.variable])[entry.levels] for entry in layout.outputs])


def scatter_outputs(layout: Layout, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """DT and DQ (level, column) from output vectors, with zero on the levels that are not predicted."""
    profiles = {name: np.zeros((layout.grid.nlev, len(outputs)), np.float32) for name in ("DT", "DQ")}
    for entry, place in placed(layout.outputs):
        if entry.variable in profiles:
            profiles[entry.variable][entry.levels] = outputs[:, place].T
    return profiles
