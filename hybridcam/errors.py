"""The one exception that every command shows as a plain message."""


class Refusal(Exception):
    """Bad input or an unmet requirement. The message names the file or setting and the cause."""


def describe(error: Refusal | OSError) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)
