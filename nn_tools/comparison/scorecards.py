"""From the summaries of a run and its reference to rows, verdicts and sentences."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from nn_tools.comparison import catalogue
from nn_tools.comparison.catalogue import Metric
from nn_tools.comparison.summary import Summary, number, same_seasons, warming
from nn_tools.comparison.uncertainty import Estimate, wrapped
from nn_tools.comparison.wording import shown, with_units

type Verdict = Literal["wrong", "unclear", "fine", ""]
type Band = tuple[float, float]


@dataclass(frozen=True)
class Row:
    metric: Metric
    group: str
    run: Estimate | None
    reference: Estimate | None
    lacks: str = ""  # what the run would need to have this number
    allowed: str = ""
    verdict: Verdict = ""  # empty where nothing is judged
    finding: str = ""
    severity: float = 0  # in tolerances

    @property
    def difference(self) -> Estimate | None:
        return _difference(self.metric, self.run, self.reference)

    def texts(self, response: bool = False) -> tuple[str, str, str]:
        """The run's number, the reference's and their difference."""
        return shown(self.run, response), shown(self.reference, response), shown(self.difference, signed=True)

    def to_dict(self) -> dict[str, Any]:
        numbers = {"run": self.run, "reference": self.reference, "difference": self.difference}
        return (
            {"label": self.metric.label, "units": self.metric.units}
            | {name: value and asdict(value) for name, value in numbers.items()}
            | {"allowed": self.allowed, "verdict": self.verdict, "needs": self.lacks}
        )


@dataclass(frozen=True)
class Scorecard:
    rows: list[Row]
    responses: list[Row] = field(default_factory=list)  # this climate less the base climate
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # that no number shows, such as a crash

    @property
    def findings(self) -> list[str]:
        """What is wrong, in sentences: responses first, and the worst first."""
        ranked = (sorted(rows, key=lambda row: -row.severity) for rows in (self.responses, self.rows))
        return self.faults + [row.finding for rows in ranked for row in rows if row.verdict == "wrong"]

    @property
    def unclear(self) -> list[str]:
        """The numbers that are beyond their tolerance, but not by more than the weather could explain."""
        parts = ("the response of ", self.responses), ("", self.rows)
        return [start + _lower(row.metric.label) for start, rows in parts for row in rows if row.verdict == "unclear"]

    @property
    def judged(self) -> int:
        return sum(bool(row.verdict) for row in [*self.rows, *self.responses])

    def short(self, response: bool = False) -> list[Row]:
        """The headline numbers, and all that are wrong."""
        if response:
            shown_rows = (
                row for row in self.responses if row.metric.response or row.metric.key not in catalogue.METRICS
            )
            return [row for row in shown_rows if row.run or row.reference]
        return [row for row in self.rows if row.metric.headline or row.verdict == "wrong"]

    def lines(self) -> list[str]:
        """The verdict as plain text."""
        clean = f"Nothing is found wrong among {self.judged} numbers." if self.judged else "Nothing can be judged."
        doubts = [f"Beyond the tolerance, but not surely: {'; '.join(self.unclear)}."] if self.unclear else []
        return [*(self.findings or [clean]), *doubts, *self.notes]

    def to_dict(self) -> dict[str, Any]:
        rows = {"numbers": self.rows, "responses": self.responses}
        words = {"findings": self.findings, "unclear": self.unclear, "notes": self.notes}
        return words | {name: {row.metric.key: row.to_dict() for row in found} for name, found in rows.items()}


def scorecard(
    run: Summary, reference: Summary | None = None, base: Summary | None = None, base_reference: Summary | None = None
) -> Scorecard:
    """With `base`, the same model in another climate, it also judges the response."""
    notes = []
    pairs = [(one, other) for one, other in ((run, reference), (base, base_reference)) if one and other]
    regridded = any(one["grid"] != other["grid"] for one, other in pairs if one["grid"] and other["grid"])
    if regridded:
        notes.append("The reference is on another grid, so what depends on the grid, such as extremes, is not judged.")
    seasons = all(same_seasons(*pair) for pair in pairs)
    if not seasons:
        notes.append("The run and its reference cover different seasons, so they are not judged against each other.")
    rows, responses = [], []
    for group, metrics in catalogue.GROUPS.items():
        for metric in metrics:
            if metric.key not in run["numbers"] and metric.key not in run["needs"]:
                continue
            comparable = seasons and not (regridded and metric.by_grid)
            lacks = run["needs"].get(metric.key, "")
            row = Row(metric, group, number(run, metric.key), number(reference, metric.key), lacks)
            rows.append(_judged(row, comparable))
            if base:
                own = _difference(metric, row.run, number(base, metric.key))
                true = _difference(metric, row.reference, number(base_reference, metric.key))
                response = Row(metric, group, own, true, row.lacks or base["needs"].get(metric.key, ""))
                responses.append(
                    _judged_response(response, row.reference, warming(run, base)) if comparable else response
                )
    if base and (kelvin := warming(run, base)):
        responses += _per_kelvin({row.metric.key: row for row in responses}, base, base_reference, kelvin)
    return Scorecard(rows, responses, notes)


def _difference(metric: Metric, one: Estimate | None, other: Estimate | None) -> Estimate | None:
    if one is None or other is None:
        return None
    return replace(one - other, value=float(wrapped(one.value - other.value, metric.cycle)))


def _lower(text: str) -> str:
    return text if text.startswith("Cess") else text[0].lower() + text[1:]


def _verdict(departure: Estimate, allowed: Band, gross: Band = (-math.inf, math.inf)) -> Verdict:
    """Wrong only if the whole 95% interval is outside what is allowed, or the departure is gross."""
    beyond = max(allowed[0] - departure.value, departure.value - allowed[1])
    if beyond <= 0:
        return "fine"
    certain = departure.uncertainty is not None and beyond > departure.uncertainty
    return "wrong" if certain or not gross[0] <= departure.value <= gross[1] else "unclear"


def _band(metric: Metric, width: float | None, centre: float) -> Band:
    """The departures from `centre` that lie within a tolerance."""
    if width is None:
        return -math.inf, math.inf
    return (abs(centre) * (1 / width - 1), abs(centre) * (width - 1)) if metric.ratio else (-width, width)


def _judged(row: Row, comparable: bool) -> Row:
    metric, departure = row.metric, row.difference
    if row.run is None or metric.tolerance is None:
        return row
    if departure and row.reference and comparable:
        band, gross = (_band(metric, width, row.reference.value) for width in (metric.tolerance, metric.gross))
        allowed = f"±{metric.tolerance:g}"
        if metric.ratio:
            allowed = f"a factor of {metric.tolerance:g}"
        standard = f"against {shown(row.reference)} in the reference"
    elif metric.limit is not None:
        departure, band = row.run, (-metric.limit, metric.limit)
        gross = band if metric.ratio else _band(metric, metric.gross, 0)
        allowed, standard = f"up to {metric.limit:g}", f"where its size should be under {metric.limit:g}"
    else:
        return row
    words = metric.high if departure.value > 0 else metric.low
    finding = f"{words}: the {_lower(metric.label)} is {with_units(shown(row.run), metric.units)}, {standard}."
    severity = abs(departure.value / (band[departure.value > 0] or 1))
    return replace(row, allowed=allowed, verdict=_verdict(departure, band, gross), finding=finding, severity=severity)


def _judged_response(row: Row, typical: Estimate | None, kelvin: float | None) -> Row:
    metric, departure = row.metric, row.difference
    if not (metric.response and row.run and row.reference and departure and typical):
        return row
    own, true = row.run.value, row.reference.value
    width = max(catalogue.RESPONSE_TOLERANCE * abs(true), _band(metric, metric.tolerance, typical.value)[1] / 2)
    cause = "the change of climate" if not kelvin else "warming" if kelvin > 0 else "cooling"
    moves = "rises" if own > 0 else "falls"
    if abs(own) < abs(true) / 3:
        words = f"hardly {'rises' if true > 0 else 'falls'} with {cause}"
    elif own * true < 0:
        words = f"wrongly {moves} with {cause}"
    else:
        words = f"{moves} too {'little' if abs(own) < abs(true) else 'much'} with {cause}"
    change = with_units(shown(row.run, signed=True), metric.units)
    finding = (
        f"{metric.response} {words}: it changes by {change}, against {shown(row.reference, True)} in the reference."
    )
    verdict, severity = _verdict(departure, (-width, width)), abs(departure.value) / (width or 1)
    return replace(row, allowed=f"±{width:.2g}", verdict=verdict, finding=finding, severity=severity)


def _per_kelvin(responses: dict[str, Row], base: Summary, base_reference: Summary | None, kelvin: float) -> list[Row]:
    def relative(change: Estimate | None, start: Estimate | None) -> Estimate | None:
        return change * (100 / kelvin / start.value) if change and start and start.value > 0 else None

    group, rows = "Per kelvin of sea surface", []
    if rain := responses.get("rain"):
        own, true = relative(rain.run, number(base, "rain")), relative(rain.reference, number(base_reference, "rain"))
        row, least = Row(catalogue.RAIN_SENSITIVITY, group, own, true, rain.lacks), catalogue.LEAST_RAIN_SENSITIVITY
        if own and not true:
            finding = (
                f"Rain hardly rises with warming: it changes by {shown(own, True)}%/K, and should by over {least}."
            )
            row = replace(row, allowed=f"at least {least}", verdict=_verdict(own, (least, math.inf)), finding=finding)
        rows.append(row)
    if top := responses.get("net_top"):
        own, true = (change and change * (1 / kelvin) for change in (top.run, top.reference))
        rows.append(Row(catalogue.CESS_FEEDBACK, group, own, true, top.lacks))
    return rows
