"""The hosts that a case can run in."""

from pathlib import Path

from case_scripts.hosts.base import Host
from case_scripts.settings import CaseSettings


def host_of(folder: Path, settings: CaseSettings) -> Host:
    if settings.host == "spcam3":
        from case_scripts.hosts.spcam3 import Spcam3Host

        return Spcam3Host(folder, settings)
    from case_scripts.hosts.builtin import BuiltinHost

    return BuiltinHost(folder, settings)
