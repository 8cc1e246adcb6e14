"""Numbers as text, with no more digits than their uncertainty supports."""

import math

from nn_tools.comparison.uncertainty import Estimate

DASH = "\N{EN DASH}"


def _decimals(size: float, figures: int) -> int:
    return min(max(figures - 1 - math.floor(math.log10(abs(size))), 0), 4) if size else 0


def shown(number: Estimate | None, signed: bool = False) -> str:
    if number is None:
        return DASH
    decimals = _decimals(number.value, 4 if abs(number.value) >= 100 else 3)
    if number.uncertainty:
        decimals = min(_decimals(number.uncertainty, 2), decimals if number.value else 4)
    value = round(number.value, decimals) + 0.0
    if not (value or number.uncertainty):
        return "0"
    text = f"{value:{'+' * (signed and value != 0)}.{decimals}f}".replace("-", "\N{MINUS SIGN}")
    if not number.uncertainty:
        return text
    return f"{text} ± {max(number.uncertainty, 10**-decimals):.{decimals}f}"


def with_units(text: str, units: str) -> str:
    return f"{text}{units}" if units.startswith(("%", "°")) else f"{text} {units}"
