"""The namelist atm_in: its keys, their defaults (those of the paper's runs) and their checks."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from aquaplanet.cloud_model.settings import CloudModelSettings
from cam_mods.radiation.gases import Gases
from hybridcam.climates import CONTROL, SST_OFFSET
from hybridcam.clock import Clock, parse_date
from hybridcam.constants import SECONDS_PER_DAY, Physics
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, read_groups
from hybridcam.settings import lower_case, read_settings_text
from hybridcam.tapes import UPPER, HistorySettings, Texts

MAX_NAMELIST_BYTES = 65536
_SPCAM3_ONLY = re.compile(
    r"absems_data|aeroptics|bndtv(?!s$)\w+|\w+_emis|oxid|soil_erod|rest_pfile|nstepnn|inputlength|outputlength"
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


_LOWER = BeforeValidator(lower_case)
Date = Annotated[int, Field(ge=101, le=99991231), AfterValidator(_real_date)]
SstPattern = Literal["andkua", "control", "peaked", "flat", "qobs", "control5n", "1keq", "3keq", "3kw1", "uniform"]


class Settings(CloudModelSettings, HistorySettings):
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
    physics: Annotated[Physics, _LOWER] = "sp"
    nn_bundles: Texts = ()
    nn_ignore_gases: bool = False
    checkpoint_seconds: float = Field(300.0, ge=0)

    aqua_uniform_sst_degc: float = Field(CONTROL[SST_OFFSET], ge=-30, le=30)
    sst_pattern: Annotated[SstPattern, _LOWER] = CONTROL["sst_pattern"]
    bndtvs: str = CONTROL["bndtvs"]
    perpetual_run: bool = CONTROL["perpetual_run"]
    perpetual_ymd: Date = CONTROL["perpetual_ymd"]
    obliq: float = Field(CONTROL["obliq"], ge=-90, le=90)
    eccen: float = Field(CONTROL["eccen"], ge=0, le=0.1)
    mvelp: float = Field(CONTROL["mvelp"], ge=0, le=360)
    scon: float = Field(CONTROL["scon"], ge=5e5, le=3e6)  # erg/cm2/s, as in CAM
    co2vmr: float = CONTROL["co2vmr"]
    ch4vmr: float = CONTROL["ch4vmr"]
    n2ovmr: float = CONTROL["n2ovmr"]
    f11vmr: float = CONTROL["f11vmr"]
    f12vmr: float = CONTROL["f12vmr"]

    inithist: Annotated[Literal["NONE", "DAILY", "MONTHLY", "YEARLY", "ENDOFRUN"], UPPER] = "NONE"

    # SPCAM3 needs these, and they say what this host does anyway.
    iyear_ad: int = 1950
    nsrest: Literal[0] = 0
    mss_irt: Literal[0] = 0
    aqua_andkua: Literal[True] = True
    sstcyc: Literal[True] = True

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if 3600 % self.dtime or self.start_tod % self.dtime:
            raise ValueError(f"dtime={self.dtime} must divide an hour and start_tod")
        if self.nelapse == 0:
            raise ValueError("nelapse=0: give a number of steps, or of days with a minus sign")
        if self.iyear_ad != 1950:
            raise ValueError(f"iyear_ad={self.iyear_ad}: only 1950 is built in; set obliq, eccen and mvelp instead")
        if self.bndtvs and "sst_pattern" in self.model_fields_set:
            raise ValueError("bndtvs and sst_pattern each give the sea surface; remove one")
        self.gases()
        return self

    @property
    def steps(self) -> int:
        return self.nelapse if self.nelapse > 0 else -self.nelapse * SECONDS_PER_DAY // self.dtime

    def clock(self) -> Clock:
        return Clock.of(vars(self))

    def gases(self) -> Gases:
        return Gases.of(vars(self))


def nearest(name: str, known: Iterable[str]) -> str:
    return get_close_matches(name, list(known), n=1, cutoff=0)[0]


def _read_group(path: Path) -> dict[str, Any]:
    try:
        groups = read_groups(read_settings_text(path, MAX_NAMELIST_BYTES), path, may_repeat=False)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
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
            raise Refusal(f"{path}: unknown key {key}; the nearest is {nearest(key, Settings.model_fields)}")
    try:
        return Settings.model_validate(values, strict=True)
    except ValidationError as failure:
        error = failure.errors()[0]
        setting = f"{error['loc'][0]}={error['input']!r}: " if error["loc"] else ""
        raise Refusal(f"{path}: {setting}{error['msg'].removeprefix('Value error, ')}") from None
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from None
