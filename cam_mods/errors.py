"""The one exception that every command shows as a plain message."""


class Refusal(Exception):
    """Bad input or an unmet requirement. The message names the file or setting and the cause."""
