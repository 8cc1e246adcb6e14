"""Versions of stored formats, and comparing stored settings with the present ones.

What a release stored opens in every later one. So a change of meaning adds an upgrade to its `Format`, and a new
setting has a default that behaves as earlier releases did.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hybridcam.errors import Refusal
from hybridcam.files import write_text

type Record = dict[str, Any]


@dataclass(frozen=True)
class Format:
    name: str
    upgrades: tuple[Callable[[Record], Record], ...] = ()  # from version 1 to 2, from 2 to 3 ...

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    def stamped(self, record: Record) -> Record:
        return {"format": self.version} | record | {"format": self.version}

    def upgraded(self, record: Record, source: object) -> Record:
        """A stored record of any known version, in the present one."""
        version = record.get("format") if isinstance(record, dict) else None
        if type(version) is not int or not 1 <= version <= self.version:
            stated = f"no {self.name} format" if version is None else f"{self.name} format {version!r}"
            raise Refusal(f"{source} has {stated}; this hybridcam reads up to {self.version}")
        for upgrade in self.upgrades[version - 1 :]:
            record = upgrade(record)
        return self.stamped(record)

    def read(self, path: Path, remedy: str = "") -> Record:
        """A JSON file."""
        try:
            return self.upgraded(json.loads(path.read_bytes()), path)
        except ValueError as error:
            raise Refusal(f"{path} is damaged ({error})" + f"; {remedy}" * bool(remedy)) from error

    def write(self, path: Path, record: Record, indent: int | None = None) -> None:
        write_text(path, json.dumps(self.stamped(record), indent=indent) + "\n")


def changes(stored: Mapping, present: Mapping, defaults: Mapping) -> dict[str, tuple[Any, Any]]:
    """The stored and the present value of each setting that differs, by dotted key.

    A setting that one side lacks has its default there, so adding a setting changes nothing that is stored.
    """
    found: dict[str, tuple[Any, Any]] = {}
    for key in {**stored, **present}:
        default = defaults.get(key)
        old, new = stored.get(key, default), present.get(key, default)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            found |= {f"{key}.{inner}": pair for inner, pair in changes(old, new, default or {}).items()}
        elif old != new:
            found[key] = old, new
    return found
