"""The base of every checked table of settings."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, field_validator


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
