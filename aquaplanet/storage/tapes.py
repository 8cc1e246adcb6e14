"""What each history tape holds: the namelist's requests, checked against the fields that the schemes declare."""

from dataclasses import dataclass

from aquaplanet import forcing
from aquaplanet.dynamics import state
from aquaplanet.fields import Field
from aquaplanet.physics import REGIONS, region, surface_exchange
from aquaplanet.settings import Settings, nearest
from hybridcam.errors import Refusal
from hybridcam.tapes import TAPES

_SHARED = region.OUTPUTS | forcing.OUTPUTS | state.OUTPUTS | surface_exchange.OUTPUTS
FIELDS: dict[str, dict[str, Field]] = {name: _SHARED | kind.OUTPUTS for name, kind in REGIONS.items()}
_DEFAULT_FIELDS = ("NNTBSP", "NNQBSP", "NNPSBSP", "U", "PRECT", "SHFLX", "LHFLX", "TS", "SOLIN")


@dataclass(frozen=True)
class TapeSettings:
    number: int  # 0 for h0
    statistics: dict[str, str]  # field name: A (mean), I (instant), X (maximum) or M (minimum)
    interval: int  # steps; 0 is a calendar month
    records_per_file: int
    longitude_stride: int
    first_step: int
    last_step: int  # 0: no end
    precision: str


def tapes_of(settings: Settings) -> list[TapeSettings]:
    """The tapes that hold any field."""
    tapes = []
    for number in range(TAPES):
        interval = settings.interval(number, settings.dtime)
        first, last = settings.hist_first_step[number], settings.hist_last_step[number]
        if last and last < first:
            raise Refusal(f"hist_last_step({number + 1})={last} lies before hist_first_step={first}")
        if statistics := _statistics(settings, number, interval):
            records, stride = settings.mfilt[number], settings.hist_lon_stride[number]
            precision = "f8" if settings.ndens[number] == 1 else "f4"
            tapes.append(TapeSettings(number, statistics, interval, records, stride, first, last, precision))
    return tapes


def _statistics(settings: Settings, number: int, interval: int) -> dict[str, str]:
    usual, statistics = settings.avgflag_pertape[number], dict[str, str]()
    excluded = [_field_name(settings, f"fexcl{number + 1}", name) for name in settings.excluded(number)]
    if number == 0 and not settings.empty_htapes:
        defaults = (*_DEFAULT_FIELDS, *REGIONS[settings.physics].DEFAULT_OUTPUTS)
        statistics = {name: usual for name in defaults if name not in excluded}
    for name, statistic in settings.included(number):
        statistics[_field_name(settings, f"fincl{number + 1}", name)] = statistic or usual
    return dict.fromkeys(statistics, "I") if interval == 1 else statistics


def _field_name(settings: Settings, key: str, name: str) -> str:
    fields = FIELDS[settings.physics]
    if name in fields:
        return name
    if any(name in known for known in FIELDS.values()):
        raise Refusal(f"{key}: a run with physics='{settings.physics}' has no field {name}")
    raise Refusal(f"{key}: unknown field {name!r}; the nearest is {nearest(name, fields)}")
