"""The namelist atm_in: its keys, their defaults (those of the paper's runs) and their checks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from aquaplanet.clock import Clock, parse_date
from aquaplanet.cloud_model.settings import CloudModelSettings
from aquaplanet.fields import DEFAULT_FIELDS, FIELDS
from aquaplanet.radiation.gases import Gases
from cam_mods.constants import SECONDS_PER_DAY
from cam_mods.errors import Refusal
from cam_mods.namelist_reader import GROUP, read_groups

TAPES = 6
MAX_NAMELIST_BYTES = 65536
_SPCAM3_ONLY = re.compile(
    r"absems_data|aeroptics|bndtv\w+|\w+_emis|oxid|soil_erod|sstcyc|rest_pfile|nstepnn|inputlength|outputlength"
    r"|nn_in_out_vars|betafix|aqua_uniform|aqua_3kw1"
)


def _real_date(ymd: int) -> int:
    try:
        parse_date(ymd)
    except ValueError:
        raise ValueError("it is not a date YYYYMMDD of a year without leap days") from None
    return ymd


def _file_name(text: str) -> str:
    if not 0 < len(text.encode()) <= 128 or not text.isprintable() or "/" in text or text.startswith("."):
        raise ValueError("it begins file names, so it needs 1 to 128 printable characters, no / and no leading dot")
    return text


def _per_tape(first: Any, others: Any) -> BeforeValidator:
    """A namelist array with one value for each tape; the values that it leaves out take their defaults."""

    def fill(given: Any) -> tuple[Any, ...]:
        values = given if isinstance(given, list) else [given]
        if len(values) > TAPES:
            raise ValueError(f"there are only {TAPES} tapes")
        values = values + [None] * (TAPES - len(values))
        return tuple((others if tape else first) if value is None else value for tape, value in enumerate(values))

    return BeforeValidator(fill)


def _texts(given: Any) -> tuple[Any, ...]:
    return tuple(text for text in (given if isinstance(given, list) else [given]) if text not in (None, ""))


_LOWER = BeforeValidator(lambda text: text.lower() if isinstance(text, str) else text)
_UPPER = BeforeValidator(lambda text: text.upper() if isinstance(text, str) else text)
Date = Annotated[int, Field(ge=101, le=99991231), AfterValidator(_real_date)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Count = Annotated[int, Field(ge=1)]
Statistic = Annotated[Literal["A", "I", "X", "M"], _UPPER]
SstPattern = Literal["andkua", "control", "peaked", "flat", "qobs", "control5n", "1keq", "3keq", "3kw1", "uniform"]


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


class Settings(CloudModelSettings):
    """One attribute for each key of &camexp; docs/host.md explains them."""

    caseid: Annotated[str, AfterValidator(_file_name)] = "case"
    ctitle: str = ""
    ncdata: str = ""
    nlat: int | None = None
    nlon: int | None = None
    nelapse: int = -365
    dtime: int = Field(1800, ge=60, le=1800)
    start_ymd: Date = 101
    start_tod: int = Field(0, ge=0, lt=SECONDS_PER_DAY)
    pertlim: float = Field(0.0, ge=0, le=0.01)
    pertseed: int = Field(0, ge=0, lt=2**31)
    nlvdry: int = Field(3, ge=0, le=29)
    physics: Annotated[Literal["sp", "nn"], _LOWER] = "sp"
    nn_bundles: Texts = ()
    checkpoint_seconds: float = Field(300.0, ge=0)

    aqua_uniform_sst_degc: float = Field(0.0, ge=-30, le=30)
    sst_pattern: Annotated[SstPattern, _LOWER] = "andkua"
    perpetual_run: bool = True
    perpetual_ymd: Date = 1980110
    obliq: float = Field(23.44627, ge=-90, le=90)
    eccen: float = Field(0.01672393, ge=0, le=0.1)
    mvelp: float = Field(102.039, ge=0, le=360)
    scon: float = Field(1.367e6, ge=5e5, le=3e6)  # erg/cm2/s, as in CAM
    co2vmr: float = Gases.co2
    ch4vmr: float = Gases.ch4
    n2ovmr: float = Gases.n2o
    f11vmr: float = Gases.cfc11
    f12vmr: float = Gases.cfc12

    empty_htapes: bool = False
    inithist: Annotated[Literal["NONE", "DAILY", "MONTHLY", "YEARLY", "ENDOFRUN"], _UPPER] = "NONE"
    fincl1: Texts = ()
    fincl2: Texts = ()
    fincl3: Texts = ()
    fincl4: Texts = ()
    fincl5: Texts = ()
    fincl6: Texts = ()
    fexcl1: Texts = ()
    nhtfrq: Annotated[tuple[int, ...], _per_tape(0, -24)] = Field(None, validate_default=True)
    mfilt: Annotated[tuple[Count, ...], _per_tape(1, 30)] = Field(None, validate_default=True)
    ndens: Annotated[tuple[Literal[1, 2], ...], _per_tape(2, 2)] = Field(None, validate_default=True)
    avgflag_pertape: Annotated[tuple[Statistic, ...], _per_tape("A", "A")] = Field(None, validate_default=True)
    hist_lon_stride: Annotated[tuple[Count, ...], _per_tape(1, 1)] = Field(None, validate_default=True)
    hist_first_step: Annotated[tuple[Count, ...], _per_tape(1, 1)] = Field(None, validate_default=True)
    hist_last_step: Annotated[tuple[int, ...], _per_tape(0, 0)] = Field(None, validate_default=True)

    # SPCAM3 needs these, and they say what this host does anyway.
    iyear_ad: int = 1950
    nsrest: Literal[0] = 0
    mss_irt: Literal[0] = 0
    aqua_andkua: Literal[True] = True

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if 3600 % self.dtime or self.start_tod % self.dtime:
            raise ValueError(f"dtime={self.dtime} must divide an hour and start_tod")
        if self.nelapse == 0:
            raise ValueError("nelapse=0: give a number of steps, or of days with a minus sign")
        if (self.physics == "nn") != bool(self.nn_bundles):
            raise ValueError("physics='nn' and nn_bundles go together: give both or neither")
        if self.iyear_ad != 1950:
            raise ValueError(f"iyear_ad={self.iyear_ad}: only 1950 is built in; set obliq, eccen and mvelp instead")
        self.gases()
        self.tapes()
        return self

    @property
    def steps(self) -> int:
        return self.nelapse if self.nelapse > 0 else -self.nelapse * SECONDS_PER_DAY // self.dtime

    def clock(self) -> Clock:
        hour, minute, second = self.start_tod // 3600, self.start_tod // 60 % 60, self.start_tod % 60
        return Clock(parse_date(self.start_ymd).replace(hour=hour, minute=minute, second=second), self.dtime)

    def gases(self) -> Gases:
        return Gases(co2=self.co2vmr, ch4=self.ch4vmr, n2o=self.n2ovmr, cfc11=self.f11vmr, cfc12=self.f12vmr)

    def tapes(self) -> list[TapeSettings]:
        """The tapes that hold any field."""
        tapes = []
        for number, frequency in enumerate(self.nhtfrq):
            interval = frequency if frequency >= 0 else -frequency * 3600 // self.dtime
            first, last = self.hist_first_step[number], self.hist_last_step[number]
            if last and last < first:
                raise ValueError(f"hist_last_step({number + 1})={last} lies before hist_first_step={first}")
            if statistics := self._statistics(number, interval):
                records, stride = self.mfilt[number], self.hist_lon_stride[number]
                precision = "f8" if self.ndens[number] == 1 else "f4"
                tapes.append(TapeSettings(number, statistics, interval, records, stride, first, last, precision))
        return tapes

    def _statistics(self, number: int, interval: int) -> dict[str, str]:
        usual, key = self.avgflag_pertape[number], f"fincl{number + 1}"
        statistics: dict[str, str] = {}
        if number == 0:
            excluded = [self._field_name("fexcl1", name) for name in self.fexcl1]
            defaults = () if self.empty_htapes else DEFAULT_FIELDS[self.physics]
            statistics = {name: usual for name in defaults if name not in excluded}
        for entry in getattr(self, key):
            name, _, statistic = entry.upper().partition(":")
            if statistic.strip() not in ("", "A", "I", "X", "M"):
                raise ValueError(f"{key}: in {entry!r} the letter after the colon must be A, I, X or M")
            statistics[self._field_name(key, name)] = statistic.strip() or usual
        return dict.fromkeys(statistics, "I") if interval == 1 else statistics

    def _field_name(self, key: str, text: str) -> str:
        name = text.strip().upper()
        if name in FIELDS[self.physics]:
            return name
        if any(name in known for known in FIELDS.values()):
            raise ValueError(f"{key}: a run with physics='{self.physics}' has no field {name}")
        raise ValueError(f"{key}: unknown field {name!r}; the nearest is {_nearest(name, FIELDS[self.physics])}")


def _nearest(name: str, known: Iterable[str]) -> str:
    return get_close_matches(name, list(known), n=1, cutoff=0)[0]


def _read_group(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_NAMELIST_BYTES:
            raise Refusal(f"{path} is larger than {MAX_NAMELIST_BYTES} bytes")
        groups = read_groups(path.read_text(encoding="utf-8-sig"), path, may_repeat=False)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path}: not UTF-8 text; save it as UTF-8") from None
    names = [name for name, group in groups.items() if group or name == GROUP]
    if names != [GROUP]:
        raise Refusal(f"{path} must hold one group, &{GROUP}; it has {', '.join('&' + n for n in names) or 'none'}")
    return {key: _trimmed(value) for key, value in groups[GROUP].items() if value is not None}


def _trimmed(value: Any) -> Any:
    """Blanks that pad a Fortran string are not part of it."""
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    return value.strip() if isinstance(value, str) else value


def read_settings(path: Path) -> Settings:
    values = _read_group(path)
    for key in values:
        if _SPCAM3_ONLY.fullmatch(key):
            raise Refusal(f"{path}: {key} is a key of SPCAM3 that the builtin host does not have; remove it")
        if key not in Settings.model_fields:
            raise Refusal(f"{path}: unknown key {key}; the nearest is {_nearest(key, Settings.model_fields)}")
    try:
        return Settings.model_validate(values, strict=True)
    except ValidationError as failure:
        error = failure.errors()[0]
        setting = f"{error['loc'][0]}={error['input']!r}: " if error["loc"] else ""
        raise Refusal(f"{path}: {setting}{error['msg'].removeprefix('Value error, ')}") from None
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from None
