"""manifest.json: what a case was made from. Once a run has begun, none of it may change."""

import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from case_scripts.case import Case
from case_scripts.settings import CaseSettings
from hybridcam.errors import Refusal
from hybridcam.files import sha256
from hybridcam.formats import Format, Record, changes
from hybridcam.namelist import GROUP, Namelist
from hybridcam.tapes import HistorySettings

FORMAT = Format("manifest", (lambda record: record | {"atm_in": None},))  # 2 added atm_in
FREE_SETTINGS = {"steps", "ranks", "launcher", "image", "spcam3"}
FREE_KEYS = {"inithist", "checkpoint_seconds"}


def _contents(case: Case) -> dict[str, dict[str, Any]]:
    settings = case.settings
    files: dict[str, str] = {}
    for name in filter(None, [settings.initial, *settings.networks, case.sst_file(), "SourceMods"]):
        path = case.folder / name
        if not path.exists() and name != "SourceMods":
            raise Refusal(f"{case.folder}: its input {name} is missing")
        members = [path] if path.is_file() else sorted(member for member in path.rglob("[!.]*") if member.is_file())
        files |= {str(name / member.relative_to(path)): sha256(member) for member in members}
    if settings.spcam3.cam_exe:
        files["cam_exe"] = sha256(Path(settings.spcam3.cam_exe))
    keys = {key: value for group in case.overrides().values() for key, value in group.items() if key not in FREE_KEYS}
    return {"settings": settings.model_dump(exclude=FREE_SETTINGS), "user_nl_cam": keys, "sha256": files}


def _recorded(case: Case) -> Record | None:
    """None until the run has begun."""
    if not case.host.has_begun():
        return None
    path = case.folder / "manifest.json"
    with suppress(FileNotFoundError, TypeError, ValueError):
        if {"format", "settings", "user_nl_cam", "sha256"} <= set(record := json.loads(path.read_bytes())):
            return FORMAT.upgraded(record, path)
    # It is made again from the inputs as they are, if user_nl_cam still says what the run was given.
    layered = case.layered_namelist()
    first = case.host.first_namelist(layered)[GROUP]
    for key in case.overrides().get(GROUP, {}).keys() - {*HistorySettings.model_fields, *FREE_KEYS}:
        if first.get(key) != layered[GROUP][key]:
            raise Refusal(f"{path} is damaged, and cannot be made again while {key} differs from run/atm_in")
    return {"hybridcam": version("hybridcam"), **_contents(case), "atm_in": None}


def namelist_of(case: Case) -> Namelist:
    """A run that has begun keeps the namelist that it began with, whatever the templates of later releases say."""
    if (recorded := _recorded(case)) is None:
        return case.generated_namelist()
    layered = case.layered_namelist()
    first = recorded["atm_in"] or case.host.first_namelist(layered)
    free = {*FREE_KEYS, *case.host.MOVABLE_KEYS, "nelapse"}
    return {
        name: {key: value for key, value in group.items() if key not in free}
        | {key: value for key, value in layered.get(name, {}).items() if key in free}
        for name, group in first.items()
    }


def require_unchanged(case: Case) -> tuple[dict[str, dict[str, Any]], Record | None]:
    """Refuse a run that has begun unless its inputs are still the recorded ones. Returns them, and that record."""
    contents, recorded = _contents(case), _recorded(case)
    if recorded:
        defaults = {"settings": CaseSettings.model_construct().model_dump()}
        differing = changes({part: recorded[part] for part in contents}, contents, defaults)
        if changed := [key.partition(".")[2] for key in differing]:
            raise Refusal(
                f"{case.folder}: {', '.join(sorted(changed))} changed after the run began. Undo that (manifest.json "
                "has the earlier values), or start afresh with `hybridcam case clone`"
            )
    return contents, recorded


def update_manifest(case: Case) -> None:
    """Record the case's inputs, which must be unchanged once its run has begun."""
    contents, recorded = require_unchanged(case)
    if not (recorded and recorded["atm_in"]):
        manifest = recorded or {"hybridcam": version("hybridcam"), **contents}
        FORMAT.write(case.folder / "manifest.json", manifest | {"atm_in": namelist_of(case)}, indent=1)
