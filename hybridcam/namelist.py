"""Reading the namelists that people type. f90nml drops what it does not understand, so the text is checked first."""

import contextlib
import io
import re
import unicodedata
import warnings
from itertools import pairwise, zip_longest
from typing import Any

import f90nml

from hybridcam.errors import Refusal

Namelist = dict[str, dict[str, Any]]  # group -> lower-case key -> value
GROUP = "camexp"
MAX_VALUES = 1000

_QUOTED_OR_COMMENT = r"""'[^'\n]*'|"[^"\n]*"|[!#].*"""
_SETTING = r"([A-Za-z]\w*)\s*(?:\([\d:\s]+\))?\s*="
_END = "hybridcam_end_of_text"


def read_groups(text: str, source: object, *, may_repeat: bool = True) -> Namelist:
    """Read &group ... / blocks, or bare `key = value` lines as those of &camexp.

    In a list, None stands for a position that was not given. Blocks of one name are merged if they `may_repeat`.
    """
    text = re.sub(rf"({_QUOTED_OR_COMMENT})|[^\S\n]|\N{{MINUS SIGN}}", _plain, text)
    code = re.sub(_QUOTED_OR_COMMENT, lambda match: "" if match[0][0] in "!#" else "0", text)
    _check_lines(code, source)
    if code.lstrip().startswith("&"):
        if re.sub(r"&\w+[^/&]*(/|&end)", "", code, flags=re.IGNORECASE).strip():
            raise Refusal(f"{source}: text lies outside the &group ... / blocks, or a closing / is missing")
        names = re.findall(r"&(?!end\b)(\w+)", code.lower())
        if not may_repeat and len(set(names)) < len(names):
            raise Refusal(f"{source} must hold one group of each name; it has &{', &'.join(names)}")
        groups = _parse(text + "\n", source)
    else:
        groups = _parse(f"&{GROUP}\n{text}\n{_END} = 1\n/\n", source)
        if groups[GROUP].pop(_END, None) is None:
            raise Refusal(f"{source}: a / or & ends the settings early; put quotes around text and paths")
    found = {key for group in groups.values() for key in group}
    for setting in re.finditer(rf"\b{_SETTING}", code):
        if setting[1].lower() not in found:
            line = code.count("\n", 0, setting.start()) + 1
            raise Refusal(f"{source}, line {line}: {setting[1]} cannot be read; check the value before it")
    return groups


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def repeats(text: str, source: object) -> dict[str, list[Any]]:
    """Each key of a valid namelist of which a later setting overrides an earlier one, with all their values."""
    code = re.sub(_QUOTED_OR_COMMENT, lambda match: " " * len(match[0]), text)
    marks = list(re.finditer(rf"\b{_SETTING}|[/&]|\Z", code))
    settings: dict[str, list[str]] = {}
    for mark, following in pairwise(marks):
        if mark[1]:
            settings.setdefault(mark[1].lower(), []).append(text[mark.start() : following.start()].strip())
    found = {}
    for key, typed in settings.items():
        if len(distinct := set(typed)) > MAX_VALUES:
            raise Refusal(f"{source}: {key} is given more than {MAX_VALUES} times")
        if len(distinct) > 1:
            values = {setting: read_groups(setting, source)[GROUP].get(key) for setting in distinct}
            places = zip_longest(*map(as_list, values.values()))
            if any(value not in (None, first) for first, *others in map(_given, places) for value in others):
                found[key] = [values[setting] for setting in typed]
    return found


def _given(values: tuple[Any, ...]) -> list[Any]:
    return [value for value in values if value is not None] or [None]


def refuse_repeats(text: str, source: object) -> None:
    for key in repeats(text, source):
        raise Refusal(f"{source}: {key} is given twice, with different values; keep one, and put a list in one setting")


def _plain(match: re.Match[str]) -> str:
    """Outside quotes and comments, the blanks and minus signs of text copied from a page become ASCII's."""
    return match[1] or (" " if match[0].isspace() else "-")


def _check_lines(code: str, source: object) -> None:
    """`code` has no comments and no quoted text."""
    in_setting = False
    for number, line in enumerate(code.split("\n"), start=1):
        place = f"{source}, line {number}"
        if foreign := re.search(r"[^ -~]|\$", line):
            name = unicodedata.name(foreign[0], "control character").lower()
            raise Refusal(f"{place}: {foreign[0]!r} ({name}) may only stand between straight quotation marks")
        line = re.sub(r"&\w+", "", line).strip()
        if re.search(r"['\"]", line):
            raise Refusal(f"{place}: a quotation mark is not closed")
        counts = re.findall(r"(?<!\d)\d+(?=\s*\*)", line) + re.findall(r"[(:]\s*(\d+)", line)
        if any(float(count) > MAX_VALUES for count in counts):
            raise Refusal(f"{place}: a list may hold at most {MAX_VALUES} values")
        starts_setting = re.match(rf",?\s*{_SETTING}", line)
        continues_list = in_setting and not re.match(r"[A-Za-z]\w+", line)
        if line.strip("/") and not (starts_setting or continues_list):
            raise Refusal(f"{place}: expected key = value, with quotes around text")
        in_setting = in_setting or bool(starts_setting)


def _parse(text: str, source: object) -> Namelist:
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
