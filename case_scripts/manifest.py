"""manifest.json: what a case was made from. Once a run has begun, none of it may change."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cam_mods.errors import Refusal
from case_scripts.case import Case
from case_scripts.toml_files import write_text

FORMAT = 1
FREE_SETTINGS = {"steps", "ranks", "launcher", "image", "spcam3"}
FREE_KEYS = {"inithist", "checkpoint_seconds"}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _contents(case: Case) -> dict[str, dict[str, Any]]:
    settings = case.settings
    files: dict[str, str] = {}
    for name in filter(None, [settings.initial, *settings.networks, "SourceMods"]):
        path = case.folder / name
        if not path.exists() and name != "SourceMods":
            raise Refusal(f"{case.folder / 'case.toml'} names {name}, which is missing")
        members = [path] if path.is_file() else sorted(member for member in path.rglob("[!.]*") if member.is_file())
        files |= {str(name / member.relative_to(path)): sha256(member) for member in members}
    if settings.spcam3.cam_exe:
        files["cam_exe"] = sha256(Path(settings.spcam3.cam_exe))
    keys = {key: value for group in case.overrides().values() for key, value in group.items() if key not in FREE_KEYS}
    return {"settings": settings.model_dump(exclude=FREE_SETTINGS), "user_nl_cam": keys, "sha256": files}


def update_manifest(case: Case) -> None:
    """Record the case's inputs; or, if its run has begun, refuse unless they are still the recorded ones."""
    path = case.folder / "manifest.json"
    contents = _contents(case)
    if not case.host.progress().steps_done:
        manifest = {"format": FORMAT, "hybridcam": version("hybridcam"), **contents}
        write_text(path, json.dumps(manifest, indent=1) + "\n")
        return
    try:
        recorded = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise Refusal(f"{path} is damaged: {error}") from error
    if recorded.get("format") != FORMAT:
        raise Refusal(f"{path} has format {recorded.get('format')}; this hybridcam reads format {FORMAT}")
    changed = [
        key
        for part, now in contents.items()
        for key in sorted(now.keys() | recorded[part].keys())
        if now.get(key) != recorded[part].get(key)
    ]
    if changed:
        raise Refusal(
            f"{case.folder}: {', '.join(changed)} changed after the run began. Undo that (manifest.json has the "
            "earlier values), or start afresh with `hybridcam case clone`"
        )
