"""Making a case folder, whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cam_mods.bundle_files import members
from case_scripts.case import Case
from case_scripts.cases.disk import require_room
from case_scripts.cases.runner import check
from case_scripts.cases.starts import nearest_shipped, place_initial
from case_scripts.namelist import (
    TEMPLATES,
    later_lines_win,
    merged,
    override_line,
    overrides_text,
    parse_overrides,
    sst_file_in,
)
from case_scripts.schedulers.scripts import write_case_scripts
from case_scripts.settings import CaseSettings
from case_scripts.tapes import SHORTEST_MONTHLY_DAYS
from hybridcam.climates import SST_OFFSET, named_forcing
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant, write_text
from hybridcam.namelist import GROUP, refuse_repeats
from hybridcam.settings import read_settings_text, validated

USER_NL_HEADER = """\
! Namelist overrides, one `key = value` a line, for example:  co2vmr = 7.1e-4
! They go over the generated values when the case is built or run. run/atm_in shows the result.
"""
SHORTEST_MONTHLY_RUN = SHORTEST_MONTHLY_DAYS * STEPS_PER_DAY
SST_COPY = "inputs/sst.nc"
BUNDLE_FILES = ("*.txt", "*.nml", "*.json")


def case_name(folder: Path) -> str:
    """The folder's name as CAM can use it in file names."""
    return re.sub(r"[^A-Za-z0-9_.+-]|^[.-]", "_", folder.absolute().name)[:32]


def default_initial(climate: str) -> Path:
    """The shipped state that is nearest a climate, as it is. `starts.write_shipped_start` also adjusts it."""
    return nearest_shipped((named_forcing(climate) or {}).get(SST_OFFSET, 0))


def network_folder(name: str | Path, origin: Path = Path()) -> Path:
    """`robust` is the shipped network, unless a bundle of that name is at hand."""
    path = origin / Path(name).expanduser()
    return (
        TEMPLATES / "networks" / "robust"
        if name == "robust" and not (members(path)[0] / "model.txt").exists()
        else path
    )


def steps_in(days: float, overrides: str) -> int:
    step = parse_overrides(overrides, "--set").get(GROUP, {}).get("dtime", 86400 // STEPS_PER_DAY)
    if not isinstance(step, int | float) or step <= 0:
        raise Refusal(f"--set: dtime must be a positive number of seconds, not {step!r}")
    steps = days * 86400 / step
    if not (steps >= 0.99 and abs(steps - round(steps)) <= 0.01):
        raise Refusal(
            f"--days {days:g} is {steps:g} steps of {step} s, not a whole number; give other days, or --steps"
        )
    return round(steps)


def override_text(settings: Sequence[str]) -> str:
    """The lines of user_nl_cam for some --set options."""
    text = "".join(override_line(setting) + "\n" for setting in settings)
    parse_overrides(text, "--set")
    refuse_repeats(text, "--set")
    return text


def _with_header(overrides: str) -> str:
    return USER_NL_HEADER + overrides.removeprefix(USER_NL_HEADER)


def _with_sst_at(overrides: str, path: str) -> str:
    keys = parse_overrides(overrides, "user_nl_cam")
    return overrides if sst_file_in(keys) == path else overrides_text(merged([keys, {GROUP: {"bndtvs": path}}]))


def _copy_sst(case: Case, origin: Path) -> Path | None:
    """Give a new case its own copy of the file that bndtvs names from `origin`, and return that file."""
    if not (given := case.sst_file()):
        return None
    source, lines = origin / os.path.expanduser(given), case.folder / "user_nl_cam"  # noqa: PTH111
    if not source.is_file():
        raise Refusal(f"bndtvs names {source}, which is not a file")
    with published(case.folder / SST_COPY) as scratch:
        shutil.copyfile(source, scratch)
    if given != SST_COPY:
        write_text(lines, _with_header(_with_sst_at(read_settings_text(lines), SST_COPY)))
    return source


def copy_bundle(source: Path, target: Path) -> None:
    if not (source / "model.txt").is_file():
        inner = min(source.glob("*/model.txt"), default=None)
        hint = f"Give one such as {inner.parent}" if inner else "`hybridcam convert` makes one"
        raise Refusal(f"{source} is not a network bundle: it has no model.txt. {hint}")
    target.mkdir(parents=True)
    for pattern in BUNDLE_FILES:
        for path in source.glob(pattern):
            shutil.copyfile(path, target / path.name)


@contextmanager
def _new_case(folder: Path, settings: CaseSettings, overrides: str) -> Iterator[Case]:
    """Yield the case at a scratch place beside `folder`, where it goes if the block completes."""
    require_vacant(folder)
    with published(folder.resolve()) as scratch:
        case = Case(scratch, settings)
        for name in ("SourceMods", "run"):
            (scratch / name).mkdir(parents=True)
        case.save_settings()
        (scratch / "user_nl_cam").write_text(_with_header(later_lines_win(overrides)), encoding="utf-8")
        write_case_scripts(case)
        case.note("created", f"{settings.host} host, {settings.climate} climate, {settings.physics} physics")
        try:
            yield case
        except Refusal as error:
            raise Refusal(str(error).replace(str(scratch), str(folder))) from error


def create(
    folder: Path,
    values: dict[str, Any],
    overrides: str = "",
    initial: Path | None = None,
    networks: Sequence[Path] = (),
    *,
    must_fit: bool = False,
) -> Case:
    """Make and check a case that holds copies of its inputs. `values` are those of case.toml.

    A relative bndtvs starts from the current folder.
    """
    networks = members(networks)
    names = ["inputs/network"] if len(networks) == 1 else [f"inputs/network{n + 1}" for n in range(len(networks))]
    inputs = {"name": case_name(folder), "networks": names, "initial": "inputs/initial.nc" if initial else None}
    settings = validated(CaseSettings, values | inputs, folder)
    with _new_case(folder, settings, overrides) as case:
        case.host.check_size()
        for source, name in zip(networks, names, strict=True):
            copy_bundle(source, case.folder / name)
        sea = _copy_sst(case, Path())
        try:
            if must_fit:
                require_room(case)
            if initial:
                place_initial(initial, case.folder / "inputs" / "initial.nc", settings.shape)
            check(case)
        except Refusal as error:  # name the user's files, since our copies are about to go
            message = str(error)
            for given, name in zip([initial, sea, *networks], ["inputs/initial.nc", SST_COPY, *names], strict=True):
                message = message.replace(str(case.folder / name), str(given)).replace(f"../{name}", str(given))
            raise Refusal(message) from error
    return Case.open(folder)


def create_linked(
    folder: Path, values: dict[str, Any], overrides: str, initial: Path | None, networks: Sequence[Path]
) -> Case:
    """Make a case of an experiment, which points to its inputs by relative paths instead of holding copies.

    A relative bndtvs starts from `folder`, as in any user_nl_cam.
    """
    if (sea := sst_file_in(parse_overrides(overrides, folder))) and values.get("host") != "spcam3":
        overrides = _with_sst_at(overrides, os.path.relpath(folder / sea, folder))
    inputs = {
        "name": case_name(folder),
        "initial": os.path.relpath(initial, folder) if initial else None,
        "networks": [os.path.relpath(path, folder) for path in members(networks)],
    }
    with _new_case(folder, validated(CaseSettings, values | inputs, folder), overrides):
        pass  # its run checks it
    return Case.open(folder)


def clone(source: Case, folder: Path) -> Case:
    """A new case with the settings, overrides, source modifications and inputs of another, and no output."""
    old = source.settings
    names = [f"inputs/{Path(path).name}" for path in old.networks]
    initial = "inputs/initial.nc" if old.initial else None
    settings = old.model_copy(update={"name": case_name(folder), "networks": names, "initial": initial})
    source.overrides()
    with _new_case(folder, settings, read_settings_text(source.folder / "user_nl_cam")) as case:
        if (source.folder / "SourceMods").is_dir():
            shutil.copytree(source.folder / "SourceMods", case.folder / "SourceMods", dirs_exist_ok=True)
        for path, name in zip(old.networks, names, strict=True):
            copy_bundle(source.folder / path, case.folder / name)
        _copy_sst(case, source.folder)
        if old.initial:
            place_initial(source.folder / old.initial, case.folder / "inputs" / "initial.nc", settings.shape)
        check(case)
        require_room(case)
        case.note("cloned", f"from {source.folder}")
    return Case.open(folder)


def export_namelist(make: Callable[[Path], Case], out: Path | None) -> str:
    """The checked atm_in of the case that `make` creates. It is also written to `out`, with its inputs."""
    if out:
        require_vacant(out)
    with tempfile.TemporaryDirectory() as temporary:
        case = make(Path(temporary) / (out.resolve().name if out else "case"))
        if out:
            with published(out) as scratch:
                for part in filter(Path.exists, (case.folder / "run", case.folder / "inputs")):
                    shutil.copytree(part, scratch / part.name, symlinks=True)
        return (case.folder / "run" / "atm_in").read_text()
