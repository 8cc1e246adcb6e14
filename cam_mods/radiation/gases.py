"""Amounts of the well-mixed gases, and the range over which the radiation scheme was fitted."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

from hybridcam.climates import GASES
from hybridcam.errors import Refusal

SPCAM3_AMOUNTS = tuple(GASES.values())
# Each gas's namelist key, and its least and greatest amount as multiples of SPCAM3's.
FITTED_RANGE = {
    "co2vmr": (0.5, 4.0),
    "ch4vmr": (0.0, 2.0),
    "n2ovmr": (0.0, 2.0),
    "f11vmr": (0.0, 2.0),
    "f12vmr": (0.0, 2.0),
}


@dataclass(frozen=True)
class Gases:
    """Volume mixing ratios (mol/mol)."""

    co2: float = SPCAM3_AMOUNTS[0]
    ch4: float = SPCAM3_AMOUNTS[1]
    n2o: float = SPCAM3_AMOUNTS[2]
    cfc11: float = SPCAM3_AMOUNTS[3]
    cfc12: float = SPCAM3_AMOUNTS[4]

    def __post_init__(self) -> None:
        for amount, usual, (key, (least, most)) in zip(
            astuple(self), SPCAM3_AMOUNTS, FITTED_RANGE.items(), strict=True
        ):
            if not least <= round(amount / usual, 9) <= most:
                raise Refusal(
                    f"{key} = {amount:g} is outside {least * usual:g} to {most * usual:g}, "
                    "the volume mixing ratios that the radiation scheme was fitted to"
                )

    @classmethod
    def of(cls, forcing: Mapping[str, Any]) -> "Gases":
        """From namelist keys. Those left out have SPCAM3's amounts."""
        return cls(*(forcing.get(key, usual) for key, usual in GASES.items()))

    def variables(self) -> dict[str, float]:
        """The amounts under the core's names."""
        return dict(zip(map(str.upper, GASES), vars(self).values(), strict=True))
