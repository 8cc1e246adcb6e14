"""A new run's namelist in SPCAM3's terms, and the keys that SPCAM3 would ignore, override or stop at."""

import re
from collections.abc import Collection

from case_scripts.tapes import RAIN_TAPES, Keys, clock_of, history_of, move_tape, value_for
from hybridcam.climates import CONTROL, SST_OFFSET, refuse_idle_forcing
from hybridcam.errors import Refusal
from hybridcam.namelist import as_list
from hybridcam.tapes import TAPES, parse_entry

OUR_FIELDS = ("NNQADD", "NNQLIM", "NNOOR", "NNBOUND", "NNQDEF")  # which only the source modifications register
_ORBIT = ("obliq", "eccen", "mvelp")
_SEAS = ("aqua_andkua", "aqua_3kw1", "aqua_uniform")
_BUILTIN_ONLY = re.compile(r"hist_\w+|pertseed|checkpoint_seconds")
_SET_FOR_IT = {"stop_ymd", "stop_tod", "nrevsn", "rest_pfile", "nn_in_out_vars", "inputlength", "outputlength"}
# Fields that SPCAM3 registers, and would write as zeros
_NOT_COMPUTED = {
    "reference": re.compile("|".join(OUR_FIELDS)),
    "modified": re.compile(
        r"NNQDEF|QR[LS]\w*|F[SL][NDU]\w+|[SL]WCF|CLOUD|CLD(TOT|LOW|MED|HGH)|CRM_\w+|SP\w+|PREC[CLS]\w*"
    ),
    "upstream": re.compile("|".join((*OUR_FIELDS, "PRECT"))),
}


def for_spcam3(keys: Keys, given: Keys, kind: str, steps: int, from_bundles: Collection[str]) -> Keys:
    """`given` are the user's among `keys`, and `from_bundles` the history fields that the networks add.

    A value of None stands for a key that is left out.
    """
    for key in given:
        if _BUILTIN_ONLY.fullmatch(key):
            raise Refusal(f"{key} is a key of the builtin host that SPCAM3 does not have")
        if key in _SET_FOR_IT:
            raise Refusal(f"{key} follows from the case's options, and cannot be overridden")
    if given.get("nn_ignore_gases") and kind == "reference":
        raise Refusal("nn_ignore_gases needs --physics nn; a reference run feels its gases")
    refuse_idle_forcing(keys)
    _check_sea(keys)
    _check_initial_files(keys, given, steps)
    keys = keys | {"nn_ignore_gases": None, "sst_pattern": None, "bndtvs": keys.get("bndtvs") or "none"}
    if orbit := [key for key in _ORBIT if key in given]:  # a year would override them
        if "iyear_ad" in given:
            raise Refusal(f"iyear_ad and {orbit[0]} each give the orbit; remove one")
        keys |= {"iyear_ad": None} | {key: given.get(key, CONTROL[key]) for key in _ORBIT}
    return _with_its_tapes(keys, given, kind, from_bundles)


def _check_sea(keys: Keys) -> None:
    seas = [key for key in _SEAS if keys.get(key)]
    if str(keys.get("sst_pattern", "andkua")).lower() != "andkua":
        raise Refusal("sst_pattern is a key of the builtin host; SPCAM3 has aqua_AndKua, aqua_3KW1 and aqua_uniform")
    if "aqua_uniform" in seas[1:]:
        raise Refusal(f"{seas[0]} and aqua_uniform each give the sea surface; set one to .false.")
    if seas and str(keys.get("bndtvs", "")).strip() not in ("none", ""):
        raise Refusal("bndtvs: SPCAM3 reads no sea surface temperatures on an aquaplanet; use the builtin host")
    if keys.get(SST_OFFSET) and (not seas or "aqua_3kw1" in seas):
        fate = "twice with aqua_3KW1" if seas else "only on an aquaplanet"
        raise Refusal(f"SPCAM3 adds the climate's aqua_uniform_sst_degC {fate}; use --climate control")


def _check_initial_files(keys: Keys, given: Keys, steps: int) -> None:
    period = str(given.get("inithist", "NONE")).strip().upper()
    if period not in ("NONE", "6-HOURLY", "DAILY", "MONTHLY", "YEARLY"):
        raise Refusal(f"inithist='{period}': SPCAM3 has NONE, 6-HOURLY, DAILY, MONTHLY and YEARLY")
    if period != "NONE" and not clock_of(keys).periods(period, 0, steps):
        raise Refusal(f"inithist='{period}' would write nothing in {steps} steps")


def _with_its_tapes(keys: Keys, given: Keys, kind: str, from_bundles: Collection[str]) -> Keys:
    def is_absent(name: str) -> bool:
        return name not in from_bundles and bool(_NOT_COMPUTED[kind].fullmatch(name))

    asked = history_of(given)
    for tape in range(TAPES):
        for name, _ in asked.included(tape):
            if is_absent(name):
                raise Refusal(f"fincl{tape + 1}: this kind of SPCAM3 run does not compute {name}")
        for key in (f"fincl{tape + 1}", f"fexcl{tape + 1}"):  # CAM knows names in capitals only
            entries = [entry.strip().upper() for entry in as_list(keys.get(key)) if entry]
            keys[key] = [entry for entry in entries if not is_absent(parse_entry(entry)[0])] or None
    is_settled = is_absent("PRECSL") or "PRECSL" in [*dict(asked.included(0)), *asked.excluded(0)]
    if "PRECSC" in (keys["fincl1"] or []) and not is_settled:
        keys["fincl1"].append("PRECSL")  # it splits its snow between the two

    used = list(filter(history_of(keys).holds_fields, range(TAPES)))
    for place, tape in enumerate(used):
        if place < tape and not (tape in RAIN_TAPES and f"fincl{tape + 1}" not in given):
            raise Refusal(f"SPCAM3 allows no empty tape before one in use: give fincl{place + 1}, not fincl{tape + 1}")
        if place < tape:
            move_tape(keys, tape, place)
        if value_for(keys, "nhtfrq", place) == 0 and (place or value_for(given, "mfilt", 0) not in (None, 1)):
            raise Refusal("SPCAM3 writes monthly means (nhtfrq=0) only on its first tape, and with mfilt=1")
    return keys
