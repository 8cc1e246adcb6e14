"""Checked tables of settings, their TOML files, and one-line messages for bad values."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, field_validator

from hybridcam.errors import Refusal

MAX_SETTINGS_BYTES = 1_000_000


def lower_case(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [lower_case(item) for item in value]
    return value.lower() if isinstance(value, str) else value


class Table(BaseModel):
    """A table of settings in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _choices_in_any_case(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError as error:
            if all(problem["type"] != "literal_error" for problem in error.errors()):
                raise
            return check(lower_case(value))


def read_settings_text(path: Path, most_bytes: int = MAX_SETTINGS_BYTES) -> str:
    """The text of a small file that people edit."""
    if path.stat().st_size > most_bytes:
        raise Refusal(f"{path} is larger than the limit of {most_bytes:,} bytes")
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


def read_toml_values(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_settings_text(path))
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path}: not valid TOML: {error}") from error


def read_toml[T: BaseModel](model: type[T], path: Path) -> T:
    return validated(model, read_toml_values(path), path)


def parse_value(text: str) -> Any:
    """The value of a KEY=VALUE option: TOML, or else text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def overlaid(base: Any, changes: Any) -> Any:
    """Tables are merged key by key, at any depth; any other value is replaced."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: overlaid(base.get(key), value) for key, value in changes.items()}
