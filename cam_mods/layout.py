"""What a network's inputs and outputs are, and how they are computed from columns.

The core holds the tables of variables and transforms, checks every layout and computes the features.
"""

import ctypes
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cam_mods.library import Handle, call, vocabulary
from cam_mods.radiation.coefficients import POINT, read_tables, shortest
from hybridcam.climates import GASES
from hybridcam.configurations import RELATIVE_HUMIDITIES, ROBUST, STANDARD_CONFIGURATIONS, robust_definition
from hybridcam.errors import Refusal
from hybridcam.levels import CAM_LEVELS, VerticalGrid
from hybridcam.transposition import rows_by_column

FORMAT_VERSION = 2
FLUXES = ("FSNT", "FSNS", "FLNT", "FLNS")
Entries = str | Sequence[str]
_ENTRY = re.compile(r"(\w{1,32})(?::(\d{1,4})(?:-(\d{1,4}))?)?(?::([a-z]\w{0,31}))?", re.ASCII | re.IGNORECASE)


def _given() -> dict[str, list[str]]:
    return vocabulary("input") | vocabulary("host")


def _variables() -> dict[str, list[str]]:
    return _given() | vocabulary("output")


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
        name = (
            self.variable
            if self.transform in ("none", "remainder", "relative")
            else self.transform.partition("_")[0].upper()
        )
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
    `parts` name the physics beside the network. With "clear_sky", `spectra` are the longwave and shortwave coefficients
    that it learned beside, by default the packaged ones.
    """

    inputs: tuple[Entry, ...]
    outputs: tuple[Entry, ...]
    grid: VerticalGrid
    solin_timing: str = "current"
    parts: tuple[str, ...] = ()
    spectra: tuple[bytes, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(self.inputs))
        object.__setattr__(self, "outputs", tuple(self.outputs))
        known = list(vocabulary("part"))
        if unknown := [part for part in self.parts if part not in known]:
            raise Refusal(f"unknown part {unknown[0]!r}; choose from {', '.join(known)}")
        object.__setattr__(self, "parts", tuple(part for part in known if part in self.parts))
        spectra = self.spectra or tuple(table.tobytes() for table in read_tables()) if "clear_sky" in self.parts else ()
        object.__setattr__(self, "spectra", spectra)
        _in_core(self)

    @property
    def n_inputs(self) -> int:
        return sum(entry.size for entry in self.inputs)

    @property
    def n_outputs(self) -> int:
        return sum(entry.size for entry in self.outputs)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that the inputs and the parts are computed from."""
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

    def memory_slices(self) -> list[slice]:
        """Where the inputs hold previous tendencies."""
        return [place for entry, place in placed(self.inputs) if entry.variable.endswith("_PREV")]

    def output_slice(self, variable: str) -> slice | None:
        """The place of its first entry without a transform."""
        plain = (
            place for entry, place in placed(self.outputs) if (entry.variable, entry.transform) == (variable, "none")
        )
        return next(plain, None)

    def spectral_points(self) -> dict[str, list[list[float]]]:
        """`spectra` as a row of numbers for each point."""
        tables = (np.frombuffer(table, np.float32).reshape(-1, POINT.itemsize // 4) for table in self.spectra)
        return {name: shortest(table).tolist() for name, table in zip(("longwave", "shortwave"), tables, strict=False)}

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
        if self.parts:
            lines.insert(2, f"parts = {', '.join(map(repr, self.parts))}")
        for name, points in self.spectral_points().items():
            lines.append(f"{name} = " + ",\n    ".join(", ".join(map(repr, point)) for point in points))
        return "&features\n" + "".join(f"  {line}\n" for line in lines) + "/\n"


@lru_cache(maxsize=32)
def _in_core(layout: Layout) -> Handle:
    """The core's own copy, which it checks as it reads it."""
    return Handle("layout", layout.namelist(), False)


@lru_cache(maxsize=32)
def _describe(layout: Handle) -> tuple[list[int], tuple[str, ...], tuple[str, ...]]:
    """The sizes of hybrid_layout_sizes, the variables that are needed, and the parts."""
    sizes, needed, has = (np.zeros(n, np.intc) for n in (6, len(_given()), len(vocabulary("part"))))
    call("layout_sizes", layout, sizes, needed, has)
    return sizes.tolist(), tuple(compress(_given(), needed)), tuple(compress(vocabulary("part"), has))


def read_features_file(path: Path) -> Layout:
    """The layout in a features.nml."""
    handle = Handle("layout", path, True)
    (n_inputs, n_outputs, n_interfaces, n_longwave, n_shortwave, lagged), _, parts = _describe(handle)
    codes, grid = np.zeros((n_inputs + n_outputs, 4), np.intc), np.zeros(1 + 2 * n_interfaces)
    points = np.zeros(n_longwave + n_shortwave, POINT)
    call("layout_contents", handle, codes, grid, points)
    variables, transforms = list(_variables()), list(vocabulary("transform"))
    entries = tuple(Entry(variables[v - 1], first, last, transforms[t - 1]) for v, first, last, t in codes.tolist())
    levels = VerticalGrid(tuple(grid[1 : 1 + n_interfaces]), tuple(grid[1 + n_interfaces :]), grid[0])
    spectra = points[:n_longwave].tobytes(), points[n_longwave:].tobytes()
    return Layout(entries[:n_inputs], entries[n_inputs:], levels, "lagged" if lagged else "current", parts, spectra)


def _humidity_transform(kind: str) -> str:
    if kind not in RELATIVE_HUMIDITIES:
        raise Refusal(f"unknown relative humidity {kind!r}; choose from {', '.join(RELATIVE_HUMIDITIES)}")
    return RELATIVE_HUMIDITIES[kind]


def _split(text: Entries) -> list[str]:
    return re.findall(r"[^\s,;]+", text if isinstance(text, str) else " ".join(text))


def parse_parts(text: Entries) -> tuple[str, ...]:
    return tuple(word.lower().replace("-", "_") for word in _split(text) if word.lower() != "none")


def _words(text: Entries) -> Iterator[tuple[str, int | None, int | None, str]]:
    """The variable, first and last level if they are given, and transform of each entry."""
    for word in _split(text):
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
    parts: Entries = (),
) -> Layout:
    """A layout from lists of VARIABLE[:FIRST-LAST][:TRANSFORM], such as "T, Q:6-30:rh, PS".

    RH is short for Q:rh_bounded, Q:rh or Q:rh_upstream, as `relative_humidity` is "bounded", "unbounded" or "upstream".
    """
    transform = _humidity_transform(relative_humidity)
    vectors = _parse_entries(inputs, grid, transform), _parse_entries(outputs, grid, transform)
    return Layout(*vectors, grid, solin_timing, parse_parts(parts))


def _lists(config: str | None, inputs: Entries | None, outputs: Entries | None) -> tuple[Entries, Entries]:
    """The user's own lists, or where one is left out the configuration's."""
    name = (config or "rh").lower()
    known = STANDARD_CONFIGURATIONS | {ROBUST: itemgetter("inputs", "outputs")(robust_definition())}
    if name not in known:
        raise Refusal(f"unknown configuration {config!r}; choose from {', '.join(known)}")
    usual_inputs, usual_outputs = known[name]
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
    parts: Entries | None = None,
) -> tuple[str, Layout]:
    """The name and layout of a standard configuration, or of the user's own lists."""
    if config and inputs is not None:
        raise Refusal(f"give the configuration {config} or your own inputs, not both")
    name = (config or "rh").lower()
    usual_parts = robust_definition()["parts"] if name == ROBUST else ()
    parts = usual_parts if parts is None else parts
    if inputs is not None or outputs is not None or set(parse_parts(parts)) != set(parse_parts(usual_parts)):
        name = "custom"
    lists = _lists(config, inputs, outputs)
    deepest = max((last or 0 for side in lists for _, _, last, _ in _words(side)), default=0)
    if deepest == CAM_LEVELS.nlev != grid.nlev:
        raise Refusal(
            f"the level ranges of the {name} configuration end at {deepest}, as if written for {deepest} levels, but"
            f" there are {grid.nlev}; give lists in which a range names the lowest level, such as T:1-{grid.nlev}"
        )
    return name, parse_layout(*lists, grid, solin_timing, relative_humidity=relative_humidity, parts=parts)


def standard_layout(
    name: str, grid: VerticalGrid, solin_timing: str = "current", *, relative_humidity: str = "bounded"
) -> Layout:
    return choose_layout(name, None, None, grid, solin_timing, relative_humidity)[1]


class Fields:
    """Some of a host's columns as the core takes them: float32 arrays of agreeing shapes, and their addresses.

    A gas may be one number, and if it is left out it has SPCAM3's amount.
    """

    def __init__(self, columns: Mapping[str, ArrayLike], names: Sequence[str], nlev: int) -> None:
        if missing := [name for name in names if name not in columns and name.lower() not in GASES]:
            raise Refusal(f"the columns lack {', '.join(missing)}")
        self.n_columns = np.shape(columns[names[0]])[-1]
        self.arrays = {
            name: np.full(self.n_columns, columns.get(name, GASES[name.lower()]), np.float32)
            if name.lower() in GASES
            else np.ascontiguousarray(columns[name], np.float32)
            for name in names
        }
        for name, array in self.arrays.items():
            expected = (nlev, self.n_columns) if _is_profile(name) else (self.n_columns,)
            if array.shape != expected:
                raise Refusal(f"{name} has shape {array.shape}, not {expected}")
        addresses = [self.arrays[name].ctypes.data if name in self.arrays else None for name in _given()]
        self._as_parameter_ = (ctypes.c_void_p * len(addresses))(*addresses)


def with_known(layout: Layout, columns: Mapping[str, ArrayLike]) -> Mapping[str, ArrayLike]:
    """The columns with the known part of each output NAME as NAME_KNOWN, which is computed unless they have it."""
    if "clear_sky" not in layout.parts or "DT_KNOWN" in columns:
        return columns
    fields = Fields(columns, layout.variables, layout.grid.nlev)
    heating, fluxes = (np.empty((rows, fields.n_columns), np.float32) for rows in (layout.grid.nlev, len(FLUXES)))
    call("clear_sky", _in_core(layout), fields.n_columns, layout.grid.nlev, fields, heating, fluxes)
    return {
        **columns,
        "DT_KNOWN": heating,
        **{f"{name}_KNOWN": flux for name, flux in zip(FLUXES, fluxes, strict=True)},
    }


def compute_features(layout: Layout, columns: Mapping[str, ArrayLike]) -> np.ndarray:
    """Unnormalised inputs (column, input), from profiles (level, column) and scalars (column,)."""
    names = layout.variables
    if any(entry.transform == "remainder" for entry in layout.inputs):
        columns, names = with_known(layout, columns), (*names, "DT_KNOWN")
    fields = Fields(columns, names, layout.grid.nlev)
    features = np.empty((fields.n_columns, layout.n_inputs), np.float32)
    call("compute_features", _in_core(layout), fields.n_columns, fields, features)
    return features


def gather_outputs(layout: Layout, columns: Mapping[str, ArrayLike]) -> np.ndarray:
    """The target vectors (column, output): the columns' DT, DQ and any other outputs, less their known part."""
    columns = with_known(layout, columns)
    targets = Fields(columns, [entry.variable for entry in layout.outputs], layout.grid.nlev).arrays
    if "clear_sky" in layout.parts:
        targets |= {
            name: targets[name] - np.asarray(columns[f"{name}_KNOWN"]) for name in targets.keys() & {"DT", *FLUXES}
        }
    rows = rows_by_column([np.atleast_2d(targets[entry.variable])[entry.levels] for entry in layout.outputs])
    for place, factors in _relative_outputs(layout, columns):
        rows[:, place] *= factors
    return rows


def _relative_outputs(layout: Layout, columns: Mapping[str, ArrayLike]) -> Iterator[tuple[slice, np.ndarray]]:
    """The place of each, and the factors (column, output) that make it of a moistening: those of such an input."""
    for entry, place in placed(layout.outputs):
        if entry.transform == "relative":
            alike = Layout((replace(entry, variable="DQ_PREV"),), (entry,), layout.grid)
            yield place, compute_features(alike, {"Q": columns["Q"], "DQ_PREV": np.ones_like(columns["Q"])})


def scatter_outputs(layout: Layout, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """DT and DQ (level, column) from output vectors, with zero on the levels that are not predicted."""
    profiles = {name: np.zeros((layout.grid.nlev, len(outputs)), np.float32) for name in ("DT", "DQ")}
    for entry, place in placed(layout.outputs):
        if entry.variable in profiles:
            profiles[entry.variable][entry.levels] = outputs[:, place].T
    return profiles


def whole_tendencies(layout: Layout, outputs: np.ndarray, columns: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Those of `scatter_outputs`, with relative outputs made absolute and the columns' known part added."""
    for place, factors in _relative_outputs(layout, columns):
        outputs = outputs.copy()
        outputs[:, place] /= factors
    profiles = scatter_outputs(layout, outputs)
    if "clear_sky" in layout.parts:
        profiles["DT"] += with_known(layout, columns)["DT_KNOWN"]
    return profiles
