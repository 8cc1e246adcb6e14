"""Checked TOML settings: reading, writing, and one-line messages for bad values."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cam_mods.errors import Refusal
from cam_mods.files import published

MAX_SETTINGS_BYTES = 1_000_000


def read_settings_text(path: Path) -> str:
    """The text of a small file that people edit."""
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise Refusal(f"{path}: a settings file may hold at most {MAX_SETTINGS_BYTES:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(f"{path}: not UTF-8 text; save it as UTF-8") from error


def validated[T: BaseModel](model: type[T], values: dict[str, Any], source: object) -> T:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(str(part) for part in problem["loc"])
            cause = "unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
            problems.append(f"{key}: " * bool(key) + cause.removeprefix("Value error, "))
        raise Refusal(f"{source}: {'; '.join(problems)}") from error


def read_toml[T: BaseModel](model: type[T], path: Path) -> T:
    try:
        return validated(model, tomllib.loads(read_settings_text(path)), path)
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path}: not valid TOML: {error}") from error


def write_text(path: Path, text: str, executable: bool = False) -> None:
    """Write a file whole or not at all."""
    with published(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
        if executable:
            scratch.chmod(scratch.stat().st_mode | 0o111)
