"""A case's history tapes: the defaults for its length and grid with the user's requests over them, and their size."""

import math
import re
from typing import TYPE_CHECKING, Any

from case_scripts.settings import CaseSettings
from hybridcam.constants import SECONDS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.namelist import as_list
from hybridcam.settings import validated
from hybridcam.tapes import PER_TAPE, TAPES, HistorySettings, parse_entry

if TYPE_CHECKING:
    from hybridcam.clock import Clock

type Keys = dict[str, Any]

SHORTEST_MONTHLY_DAYS = 59  # January and February
TRAINING_TAPE, DAILY_RAIN_TAPE, DIURNAL_RAIN_TAPE = 1, 4, 5
RAIN_TAPES = {DAILY_RAIN_TAPE: 24, DIURNAL_RAIN_TAPE: 3}  # hours of each mean
LARGEST_WHOLE_TRAINING_TAPE = 10e9  # bytes
TRAINING_LONGITUDES = 16  # as in the paper
WAVE_LONGITUDES = 32  # for zonal wavenumbers up to 15
DIURNAL_COLUMNS = 256

_SURFACE_FIELD = re.compile(
    r"PS|TS|TMQ|PBLH|TAU[XY]|PREC\w+|[SL]HFLX|F[SL][NDU][ST]\w*|SOLIN|COSZRS|NN(PS|TS|[SL]HF)(BSP)?|NN(QADD|QDEF|QLIM|OOR|BOUND)"
)
_LEVELS = 30
_HOST_DEFAULT_LEVELS = {"builtin": 300, "spcam3": 1000}  # roughly, on h0 without empty_htapes


def history_of(keys: Keys, source: object = "the namelist") -> HistorySettings:
    return validated(HistorySettings, {key: keys[key] for key in keys.keys() & HistorySettings.model_fields}, source)


def clock_of(keys: Keys) -> "Clock":
    from hybridcam.clock import Clock

    try:
        if type(step := keys.get("dtime", 1)) is not int or not 0 < step <= SECONDS_PER_DAY:
            raise Refusal(f"dtime must be a whole number of seconds, up to a day, not {step!r}")
        return Clock.of(keys)
    except (TypeError, ValueError, OverflowError):
        raise Refusal("start_ymd must be a date YYYYMMDD without leap days, and start_tod a second of it") from None


def tape_bytes(keys: Keys, tape: int, settings: CaseSettings, steps: int) -> int:
    """What a tape holds after so many steps."""
    history, (nlat, nlon) = history_of(keys), settings.shape
    levels = _HOST_DEFAULT_LEVELS[settings.host] * (tape == 0 and not history.empty_htapes)
    for name in dict(history.included(tape)):
        width = keys["crm_nx"] if isinstance(keys.get("crm_nx"), int) else 32
        levels += 1 if _SURFACE_FIELD.fullmatch(name) else _LEVELS * (width if name.startswith("CRM_") else 1)
    values = levels * nlat * (nlon // history.hist_lon_stride[tape])
    return history.records(tape, clock_of(keys), steps) * values * (8 if history.ndens[tape] == 1 else 4)


def _stride(nlon: int, least: float) -> int:
    """The longest that keeps at least so many evenly spaced longitudes."""
    return max((stride for stride in range(1, nlon + 1) if nlon % stride == 0 and nlon // stride >= least), default=1)


def _set(keys: Keys, key: str, tape: int, value: Any) -> None:
    values = as_list(keys.get(key)) + [None] * TAPES
    values[tape] = value
    while values and values[-1] is None:
        values.pop()
    keys[key] = values or None


def value_for(keys: Keys, key: str, tape: int) -> Any:
    """None where the key gives the tape no value."""
    return [*as_list(keys.get(key)), *[None] * TAPES][tape]


def move_tape(keys: Keys, tape: int, place: int) -> None:
    for key in PER_TAPE:
        _set(keys, key, place, value_for(keys, key, tape))
        _set(keys, key, tape, None)
    for key in ("fincl", "fexcl"):
        keys[f"{key}{place + 1}"], keys[f"{key}{tape + 1}"] = keys.get(f"{key}{tape + 1}"), None


def with_tapes(keys: Keys, means: list[str], given: Keys, settings: CaseSettings) -> Keys:
    """Complete the history keys. `keys` already hold the user's, `given`; `means` is the template's fincl1.

    A value of None stands for a key that is left out.
    """
    keys, asked, clock = dict(keys), history_of(given, "user_nl_cam"), clock_of(keys)
    seconds, (nlat, nlon) = settings.steps * clock.step_seconds, settings.shape

    def default(key: str, tape: int, value: Any) -> None:
        if value_for(given, key, tape) is None:
            _set(keys, key, tape, value)

    if seconds < SHORTEST_MONTHLY_DAYS * SECONDS_PER_DAY:  # only complete means are written
        default("nhtfrq", 0, -24 if seconds >= SECONDS_PER_DAY else 1)
    if asked.fincl1 and not asked.empty_htapes:
        keys["fincl1"] = [
            *(name for name in means if parse_entry(name)[0] not in dict(asked.included(0))),
            *asked.fincl1,
        ]
    elif asked.empty_htapes:
        keys["fincl1"] = list(asked.fincl1)

    if history_of(keys).interval(0, clock.step_seconds) == 1:  # the template's maxima become instants
        keys["fincl1"] = [it if it in asked.fincl1 else parse_entry(it)[0] for it in as_list(keys["fincl1"])]

    rain_tapes = [
        tape
        for tape, hours in RAIN_TAPES.items()
        if f"fincl{tape + 1}" not in given and seconds >= 3600 * hours and 3600 * hours % clock.step_seconds == 0
    ]
    for tape in rain_tapes:
        keys[f"fincl{tape + 1}"] = ["PRECT"]
        default("nhtfrq", tape, -RAIN_TAPES[tape])
        default("mfilt", tape, 365 * 24 // RAIN_TAPES[tape])

    for tape in range(TAPES):
        key, unwanted = f"fincl{tape + 1}", set(asked.excluded(tape)) - dict(asked.included(tape)).keys()
        keys[key] = [entry for entry in getattr(history_of(keys), key) if parse_entry(entry)[0] not in unwanted] or None

    if settings.host == "builtin":  # SPCAM3 writes every longitude
        daily = max(nlon / history_of(keys).hist_lon_stride[0], WAVE_LONGITUDES)
        longitudes = {DAILY_RAIN_TAPE: daily, DIURNAL_RAIN_TAPE: max(daily / 8, math.ceil(DIURNAL_COLUMNS / nlat))}
        for tape in rain_tapes:
            default("hist_lon_stride", tape, _stride(nlon, longitudes[tape]))
        whole = tape_bytes(keys, TRAINING_TAPE, settings, settings.steps)
        if "fincl2" not in given and whole > LARGEST_WHOLE_TRAINING_TAPE:
            default("hist_lon_stride", TRAINING_TAPE, _stride(nlon, TRAINING_LONGITUDES))

    history = history_of(keys)
    history.refuse_conflicts(given, clock, settings.steps)
    for tape in range(TAPES):
        for key in () if history.holds_fields(tape) else PER_TAPE:
            _set(keys, key, tape, None)
    return keys
