"""A scorecard as the rows of a table."""

from typing import Any

from nn_tools.comparison.fields import plain_units
from nn_tools.comparison.scorecards import Scorecard


def card_rows(card: Scorecard) -> list[dict[str, Any]]:
    table = []
    for kind, rows in ("mean", card.rows), ("response", card.responses):
        for row in rows:
            cells = {"kind": kind, "number": row.metric.key}
            cells |= {"label": row.metric.label, "units": plain_units(row.metric.units)}
            numbers: dict[str, object] = {}
            for name, number in {"value": row.run, "reference": row.reference, "difference": row.difference}.items():
                numbers |= {name: number and number.value, f"{name}_uncertainty": number and number.uncertainty}
            table.append(cells | numbers | {"tolerance": row.allowed, "verdict": row.verdict, "needs": row.lacks})
    return table
