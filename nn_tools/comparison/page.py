"""A comparison as one self-contained HTML page."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from nn_tools.comparison import figures
from nn_tools.comparison.fields import Field, difference
from nn_tools.comparison.figures import SECTIONS, Shown
from nn_tools.comparison.matching import Climate, Comparison, Entry
from nn_tools.report import drawing, templates

type Fields = dict[Entry, tuple[dict[str, Field], dict[str, str]]]  # what each run has, and what it lacks

_SERIES = ("temperature", "temperature_stratosphere", "water", "water_stratosphere", "rain", "negative_rain")
_CURVES = {
    "surface": ("rain", "evaporation", "low_wind"),
    "top": ("outgoing_longwave", "absorbed_shortwave", "net_top"),
    "rain": ("rain_frequency", "rain_amount", "rain_extremes", "daily_cycle"),
}


@dataclass
class Part:
    """The figures of one climate or one response."""

    title: str
    needs: dict[str, dict[str, str]]  # by run and field
    pictures: dict[str, str] = field(default_factory=dict)
    lacks: dict[str, list[str]] = field(default_factory=dict)

    def add(self, name: str, keys: Sequence[str], draw: Callable[[], Figure | None]) -> None:
        if figure := draw():
            self.pictures[name] = base64.b64encode(drawing.as_svg(figure)).decode()
        runs: dict[str, list[str]] = {}
        for run, needs in self.needs.items():
            words = {needs[key]: set(needs[key].split()) for key in keys if key in needs}
            if lacks := "; ".join(need for need, own in words.items() if not any(own < it for it in words.values())):
                runs.setdefault(lacks, []).append(run)
        self.lacks[name] = [f"For {' and '.join(names)} this needs {lacks}." for lacks, names in runs.items()]

    def add_curves(self, runs: Sequence[Shown], biases: Sequence[Shown] = ()) -> None:
        for name, keys in _CURVES.items():
            below, columns = ((), 2) if name == "rain" else (biases, 3)
            self.add(name, keys, partial(figures.curves, keys, runs, below, columns))


def _shown(entry: Entry, fields: dict[str, Field], comparison: Comparison) -> Shown:
    """A run has the colour of its counterpart in the base climate, and references are black."""
    if entry in comparison.references:
        return Shown(f"{entry.name} (reference)", "black", fields)
    models = list(dict.fromkeys(run.base or run for run in comparison.runs))
    colours = [colour for colour in drawing.COLOURS if colour != "#000000"]
    return Shown(entry.name, colours[models.index(entry.base or entry) % len(colours)], fields)


def _climate(climate: Climate, fields: Fields, comparison: Comparison) -> Part:
    part = Part(climate.name, {entry.name: fields[entry][1] for entry in climate.entries})
    runs = [_shown(entry, fields[entry][0], comparison) for entry in climate.entries]
    biases = []
    if reference := climate.reference:
        biases = [_shown(run, difference(fields[run][0], fields[reference][0]), comparison) for run in climate.runs]
    series = [f"series_{key}" for key in _SERIES]
    part.add("series", series, partial(figures.curves, series, runs))
    part.add("drift", ("temperature_by_level", "humidity_by_level"), partial(figures.drift, runs))
    part.add("sections", SECTIONS, partial(figures.sections, runs))
    part.add("biases", (), partial(figures.sections, biases, signed=True))
    part.add_curves(runs, biases)
    part.add("hovmoller", ("hovmoller",), partial(figures.hovmoller, runs))
    part.add("spectra", ("symmetric",), partial(figures.spectra, runs))
    return part


def _response(climate: Climate, fields: Fields, comparison: Comparison) -> Part | None:
    pairs = [(entry, entry.base) for entry in climate.runs if entry.base]
    if not pairs:
        return None
    base = pairs[0][1].climate
    if climate.reference and base.reference:
        pairs.append((climate.reference, base.reference))
    part = Part(
        f"{climate.name} less {base.name}", {one.name: fields[other][1] | fields[one][1] for one, other in pairs}
    )
    runs = [_shown(one, difference(fields[one][0], fields[other][0]), comparison) for one, other in pairs]
    part.add("sections", SECTIONS, partial(figures.sections, runs, signed=True))
    part.add_curves(runs)
    return part


def render(comparison: Comparison, fields: Fields, datasets: dict[Entry, str | None], files: list[str]) -> str:
    with matplotlib.style.context(["default", drawing.STYLE]), np.errstate(all="ignore"):
        climates = [_climate(climate, fields, comparison) for climate in comparison.climates]
        responses = [part for climate in comparison.climates if (part := _response(climate, fields, comparison))]
    template = templates().get_template("comparison.html.j2")
    return template.render(
        comparison=comparison, climates=climates, responses=responses, datasets=datasets, files=files
    )
