"""Generating atm_in from the templates in namelists/, and reading the user's overrides."""

import contextlib
import io
import re
import shlex
import warnings
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import Any

import f90nml

import namelists
from cam_mods.errors import Refusal
from case_scripts.hosts import Host, Namelist
from case_scripts.toml_files import read_settings_text, write_text

TEMPLATES = Path(namelists.__file__).parent
GROUP = "camexp"
MAX_VALUES = 1000

# One value for each history tape: giving the first tape's leaves the others as they are.
PER_TAPE = {"nhtfrq", "mfilt", "ndens", "avgflag_pertape", "hist_lon_stride"}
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
_END = "hybridcam_end_of_text"
_QUOTED_OR_COMMENT = re.compile(r"""'[^'\n]*'|"[^"\n]*"|[!#].*""")


def _parse(text: str, source: object) -> Namelist:
    """Groups as plain dictionaries. In a list, None stands for a position that was not given."""
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("error")  # f90nml only warns when it drops surplus values
            parser = f90nml.Parser()
            parser.global_start_index = 1
            parser.comment_tokens += "#"
            parsed = parser.reads(text)
    except Exception as error:  # f90nml raises half a dozen kinds, assertions among them
        raise Refusal(f"{source}: not a valid namelist. {error}".strip()) from error
    groups: Namelist = {}
    for name, group in parsed.items():
        groups.setdefault(name, {}).update(group)
    return groups


def parse_overrides(text: str, source: object) -> Namelist:
    """Read `key = value` lines, either bare as in CESM's user_nl_cam or inside &group ... / blocks."""
    code = _QUOTED_OR_COMMENT.sub(lambda match: "" if match[0][0] in "!#" else "0", text)
    _check_lines(code, source)
    if code.lstrip().startswith("&"):
        if re.sub(r"&\w+[^/&]*(/|&end)", "", code, flags=re.IGNORECASE).strip():
            raise Refusal(f"{source}: text lies outside the &group ... / blocks, or a closing / is missing")
        groups = _parse(text + "\n", source)
    else:
        groups = _parse(f"&{GROUP}\n{text}\n{_END} = 1\n/\n", source)
        if groups[GROUP].pop(_END, None) is None:
            raise Refusal(f"{source}: a / or & ends the settings early; put quotes around text and paths")
    for key, value in groups.get(GROUP, {}).items():
        if key in RESERVED:
            raise Refusal(f"{source}: {key} is set by {RESERVED[key]}")
        if value is None or isinstance(value, dict):
            raise Refusal(f"{source}: {key} needs a value")
    return groups


def _check_lines(code: str, source: object) -> None:
    """Refuse what f90nml would skip or misread. `code` has no comments and no quoted text."""
    in_setting = False
    for number, line in enumerate(code.splitlines(), start=1):
        line = re.sub(r"&\w+", "", line).strip()
        if re.search(r"['\"]", line):
            raise Refusal(f"{source}, line {number}: a quotation mark is not closed")
        if any(
            float(count) > MAX_VALUES
            for pair in re.findall(r"(\d+)\s*\*|[(:]\s*(\d+)", line)
            for count in pair
            if count
        ):
            raise Refusal(f"{source}, line {number}: a list may hold at most {MAX_VALUES} values")
        starts_setting = re.match(r",?\s*[A-Za-z]\w*\s*(\([\d:\s]+\))?\s*=", line)
        continues_list = in_setting and not re.match(r"[A-Za-z]\w+", line)
        if line.strip("/") and not (starts_setting or continues_list):
            raise Refusal(f"{source}, line {number}: expected key = value, with quotes around text")
        in_setting = in_setting or bool(starts_setting)


def read_overrides(path: Path) -> Namelist:
    return parse_overrides(read_settings_text(path), path)


def _fortran_value(word: str, is_text: bool) -> str:
    number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?", word)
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
    is_text = key.lower().startswith(("fincl", "fexcl", "ctitle"))  # where T is a field, not .true.
    try:
        values = [_fortran_value(word.strip(), is_text) for word in words]
    except ValueError as error:
        raise Refusal(f"--set {setting!r}: {error}") from error
    return f"{key.lower()} = {', '.join(values)}"


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def merged(layers: Iterable[Namelist]) -> Namelist:
    """Later layers win. A value of None removes its key."""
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
    return _parse(path.read_text(), path)


def generate(host: Host, overrides: Namelist) -> Namelist:
    settings = host.settings
    names = ("common", settings.climate, settings.host, f"history_{settings.physics}")
    initial = host.from_run_folder(settings.initial) if settings.initial else ""
    case = {GROUP: {"caseid": settings.name, "ncdata": initial, "nelapse": settings.steps}}
    return merged([*map(template, names), case, host.namelist(), overrides])


def namelist_text(namelist: Namelist) -> str:
    groups = f90nml.Namelist(list(namelist.items()))
    groups.column_width = 120
    return f"{groups}\n"


def write_namelist(path: Path, namelist: Namelist) -> None:
    write_text(path, namelist_text(namelist))
