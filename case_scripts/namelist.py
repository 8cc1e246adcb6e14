"""The layers of atm_in: the templates in namelists/ and the user's overrides."""

import re
import shlex
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

import f90nml

import namelists
from hybridcam.errors import Refusal
from hybridcam.files import write_text
from hybridcam.namelist import GROUP, Namelist, as_list, read_groups, repeats
from hybridcam.settings import read_settings_text
from hybridcam.tapes import PER_TAPE

TEMPLATES = Path(namelists.__file__).parent

# Keys that follow from case.toml, and the option that sets each.
RESERVED = {
    "caseid": "the case's name",
    "ncdata": "--initial",
    "nelapse": "--days or --steps, or `hybridcam case extend`",
    "nestep": "--days or --steps",
    "nsrest": "nothing: a case resumes by itself",
    "physics": "--physics",
    "nn_bundles": "--network",
    "nlat": "--grid",
    "nlon": "--grid",
}


def parse_overrides(text: str, source: object) -> Namelist:
    """Read `key = value` lines, either bare as in CESM's user_nl_cam or inside &group ... / blocks."""
    groups = read_groups(text, source)
    for key, value in groups.get(GROUP, {}).items():
        if key in RESERVED:
            raise Refusal(f"{source}: {key} is set by {RESERVED[key]}")
        if value is None or isinstance(value, dict):
            raise Refusal(f"{source}: {key} needs a value")
    return groups


def read_overrides(path: Path) -> Namelist:
    return parse_overrides(read_settings_text(path), path)


def sst_file_in(overrides: Namelist) -> str | None:
    path = overrides.get(GROUP, {}).get("bndtvs", "")
    if not isinstance(path, str):
        raise Refusal(f"bndtvs must be the path of one file, between quotes, not {path!r}")
    return path.strip() or None


def _fortran_value(word: str, is_text: bool) -> str:
    number = re.fullmatch(r"[-+\N{MINUS SIGN}]?(\d+\.?\d*|\.\d+)([eEdD][-+\N{MINUS SIGN}]?\d+)?", word)
    if number and not is_text:
        return word
    if re.fullmatch(r"\.?(t|true|f|false)\.?", word, re.IGNORECASE) and not is_text:
        return ".true." if "t" in word.lower() else ".false."
    return "'" + word.replace("'", "''") + "'"


def override_line(setting: str) -> str:
    """The namelist line for one --set KEY=VALUE. Text needs no quotes, since the shell takes them away."""
    key, separator, value = (part.strip() for part in setting.partition("="))
    if not (separator and value and re.fullmatch(r"[A-Za-z]\w*(\(\d+\))?", key, re.ASCII) and value.isprintable()):
        raise Refusal(f"--set {setting!r}: expected KEY=VALUE on one line, such as nhtfrq=-24,1")
    words = shlex.shlex(value, posix=True)
    words.whitespace, words.whitespace_split, words.commenters, words.escape = ",", True, "", ""
    is_text = key.lower().startswith(("fincl", "fexcl", "ctitle", "bndtv"))  # where T is a field, not .true.
    try:
        values = [_fortran_value(word.strip(), is_text) for word in words]
    except ValueError as error:
        raise Refusal(f"--set {setting!r}: {error}") from error
    return f"{key.lower()} = {', '.join(values)}"


def merged(layers: Iterable[Namelist]) -> Namelist:
    """Later layers win, for the keys with a value for each tape only where they reach. None removes a key."""
    result: Namelist = {}
    for layer in layers:
        for name, values in layer.items():
            group = result.setdefault(name, {})
            for key, value in values.items():
                if value is None:
                    group.pop(key, None)
                elif key in group and (key in PER_TAPE or None in as_list(value)):
                    pairs = zip_longest(as_list(group[key]), as_list(value))
                    group[key] = [old if new is None else new for old, new in pairs]
                else:
                    group[key] = value
    return result


def template(name: str) -> Namelist:
    path = TEMPLATES / f"{name}.nml"
    return read_groups(path.read_text(), path)


def namelist_text(namelist: Namelist) -> str:
    groups = f90nml.Namelist(list(namelist.items()))
    groups.column_width = 120
    return f"{groups}\n"


def overrides_text(overrides: Namelist) -> str:
    """As bare lines, to which more can be added, unless there are other groups."""
    text = namelist_text(overrides)
    return "".join(line.strip() + "\n" for line in text.split("\n")[1:-2]) if list(overrides) == [GROUP] else text


def later_lines_win(text: str) -> str:
    """Generated lines and those that override them, with each key once."""
    overrides = parse_overrides(text, "user_nl_cam")
    settled = {
        key: merged({GROUP: {key: value}} for value in values)[GROUP][key]
        for key, values in repeats(text, "user_nl_cam").items()
        if key in overrides.get(GROUP, {})
    }
    return overrides_text(overrides | {GROUP: overrides[GROUP] | settled}) if settled else text


def write_namelist(path: Path, namelist: Namelist) -> None:
    write_text(path, namelist_text(namelist))
