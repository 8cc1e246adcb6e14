"""Making an experiment folder from a preset."""

import math
import shutil
from pathlib import Path
from typing import Any

import tomlkit

from case_scripts.case import Case
from case_scripts.cases.creation import network_folder
from case_scripts.cases.starts import write_final_state, write_shipped_start
from case_scripts.experiment.checks import check_experiment, check_initial
from case_scripts.experiment.climates import forcing_of
from case_scripts.experiment.design import FORMAT, Design
from case_scripts.experiment.folders import Folders
from case_scripts.namelist import TEMPLATES
from hybridcam.climates import SST_OFFSET
from hybridcam.constants import CLIMATES
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.settings import parse_value, validated


def _start_of(reference: Path, climate: str) -> Path | None:
    """The initial file of an existing reference run."""
    if not (reference / "case.toml").is_file():
        raise Refusal(f"{reference} is not a case, so its initial state is unknown: give --initial {climate}=FILE")
    case = Case.open(reference)
    return case.folder / case.settings.initial if case.settings.initial else None


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where a value that is not TOML is text."""
    key, separator, value = (part.strip() for part in text.partition("="))
    if not (key and separator):
        raise Refusal(f"--set {text!r}: expected KEY=VALUE, such as training.networks=10")
    return key, parse_value(value)


def _set(document: Any, key: str, value: Any) -> None:
    *tables, name = key.split(".")
    table = document
    for part in tables:
        table = table.setdefault(part, tomlkit.table())
        if not isinstance(table, dict):
            raise Refusal(f"--set {key}: {part} is not a table")
    table[name] = value
    if not isinstance(value, dict):
        item = table.item(name) if table is document else table.value.item(name)
        item.trivia.comment = item.trivia.comment_ws = ""  # a comment on the line described the preset's value


def _copy_of(path: str, scratch: Path, name: str) -> str:
    """Copy one of the user's files into the experiment, and return its name there."""
    shutil.copyfile(Path(path).expanduser(), scratch / "inputs" / name)
    return f"inputs/{name}"


def _own_inputs(document: Any, design: Design, scratch: Path, initial: dict[str, Path]) -> None:
    """Paths on the command line start from the current folder, and those in experiment.toml from the experiment."""
    for climate in design.climates:
        source = initial.get(climate) or (
            Path(design.initial[climate]).expanduser() if climate in design.initial else None
        )
        existing, start = design.reference.existing.get(climate), scratch / "inputs" / f"{climate}.nc"
        if existing:
            document["reference"]["existing"][climate] = str(Path(existing).expanduser().resolve())
            source = source or _start_of(Path(existing).expanduser(), climate)
        if source and source.is_dir():
            write_final_state(Case.open(source), start)
        elif source:
            check_initial(source)
            shutil.copyfile(source, start)
        elif design.host == "spcam3":
            raise Refusal(f"the spcam3 host needs a CAM initial file of your own: give --initial {climate}=FILE")
        elif not existing:
            offset = forcing_of(design, climate).get(SST_OFFSET, 0)
            write_shipped_start(offset if isinstance(offset, int | float) else 0, start)
        if start.exists():
            document["initial"][climate] = f"inputs/{climate}.nc"
        if isinstance(sea := design.forcing.get(climate, {}).get("bndtvs"), str) and sea:
            document["forcing"][climate]["bndtvs"] = _copy_of(sea, scratch, f"{climate}-sst.nc")
    for config in filter(design.bundles, design.custom):
        paths = [network_folder(name).resolve() for name in design.bundles(config)]
        document["custom"][config]["bundles"] = [
            "robust" if path.is_relative_to(TEMPLATES) else str(path) for path in paths
        ]


def initialise(
    folder: Path, preset: str, values: dict[str, Any], initial: dict[str, Path], references: dict[str, Path]
) -> None:
    """`values` go over the preset's, by dotted key."""
    require_vacant(folder)
    document: Any = tomlkit.parse((TEMPLATES / "presets" / f"{preset}.toml").read_text())
    if values.get("host") == "spcam3":  # the presets' namelist lines and the shipped states are the builtin host's
        climates = values.get("climates", CLIMATES)
        if absent := [climate for climate in climates if climate not in initial | references]:
            raise Refusal(f"the spcam3 host needs a CAM initial file of your own: give --initial {absent[0]}=FILE")
        document["reference"].pop("namelist", None)
        values = {"spin_up.days": math.ceil(document["spin_up"]["days"])} | values
        if "spcam3.reference_exe" not in values:
            values = {"spin_up.days_if_existing": 0, "reference.twin": False} | values
    if references:
        values = values | {"reference.existing": tomlkit.inline_table()}
        values["reference.existing"].update({name: str(path) for name, path in references.items()})
    for key, value in values.items():
        _set(document, key, value)
    design = validated(Design, FORMAT.upgraded(document.unwrap(), folder), folder)
    if unknown := initial.keys() - set(design.climates):
        raise Refusal(f"--initial names {min(unknown)}, but the climates are {', '.join(design.climates)}")
    with published(folder.resolve()) as scratch:
        (scratch / "inputs").mkdir(parents=True)
        _own_inputs(document, design, scratch, initial)
        (scratch / "experiment.toml").write_text(tomlkit.dumps(document), encoding="utf-8")
        try:
            check_experiment(Folders.open(scratch))
        except Refusal as error:
            raise Refusal(str(error).replace(str(scratch), str(folder))) from error
