"""Making an experiment folder from a preset, and checking one before it starts."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import tomlkit

from case_scripts.case import Case
from case_scripts.cases.creation import create, default_initial
from case_scripts.experiment.case_settings import (
    case_values,
    coupled_overrides,
    reference_overrides,
)
from case_scripts.experiment.custom import custom_entries
from case_scripts.experiment.design import Design
from case_scripts.experiment.folders import Folders
from case_scripts.namelist import TEMPLATES, parse_overrides
from hybridcam.constants import CLIMATES, Climate
from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant
from hybridcam.namelist import GROUP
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


def initialise(
    folder: Path, preset: str, values: dict[str, Any], initial: dict[str, Path], references: dict[str, Path]
) -> None:
    """`values` go over the preset's, by dotted key."""
    require_vacant(folder)
    document: Any = tomlkit.parse((TEMPLATES / "presets" / f"{preset}.toml").read_text())
    if values.get("host") == "spcam3":  # the presets' namelist lines and the shipped states are the builtin host's
        document["reference"].pop("namelist", None)
        if absent := [climate for climate in CLIMATES if climate not in initial | references]:
            raise Refusal(f"the spcam3 host needs a CAM initial file of your own: give --initial {absent[0]}=FILE")
    for key, value in values.items():
        *tables, name = key.split(".")
        table = document
        for part in tables:
            table = table.setdefault(part, tomlkit.table())
            if not isinstance(table, dict):
                raise Refusal(f"--set {key}: {part} is not a table")
        table[name] = value
    if references:
        document["reference"]["existing"] = tomlkit.inline_table()
        document["reference"]["existing"].update({name: str(path.resolve()) for name, path in references.items()})
    with published(folder.resolve()) as scratch:
        (scratch / "inputs").mkdir(parents=True)
        for climate in CLIMATES:
            source = initial.get(climate)
            if not source:
                source = _start_of(references[climate], climate) if climate in references else default_initial(climate)
            if source:
                _check_initial(source)
                shutil.copyfile(source, scratch / "inputs" / f"{climate}.nc")
                document["initial"][climate] = f"inputs/{climate}.nc"
        (scratch / "experiment.toml").write_text(tomlkit.dumps(document), encoding="utf-8")
        check_experiment(Folders(scratch, validated(Design, document.unwrap(), folder)))


def _check_initial(path: Path) -> None:
    from nn_tools.regrid import file_grid

    file_grid(path)


def _check_existing(folders: Folders, climate: Climate) -> None:
    from nn_tools.history import HistoryFile

    folder, data = folders.reference(climate), folders.design.data
    if (folder / "case.toml").is_file():
        case = Case.open(folder)
        if (case.settings.climate, case.settings.physics) != (climate, "sp"):
            raise Refusal(f"{folder} is not a reference run (physics sp) of the {climate} climate")
    paths = folders.training_history(climate)
    with HistoryFile(min(paths)) as first, HistoryFile(max(paths)) as last:
        start, end = first.days[0], last.days[-1]
    is_learned = any(climate in folders.design.training_climates(config) for config in folders.design.configurations)
    needed = ("training", "validation", "test") if is_learned else ("test",)
    for name in needed:
        period = getattr(data, name)
        if period[0] < start - 1 or period[1] > end + 1:
            raise Refusal(
                f"{folder} covers days {start:g} to {end:g}, but data.{name} is {period[0]:g} to {period[1]:g}; "
                "choose the periods with --set, or in experiment.toml"
            )


def check_experiment(folders: Folders) -> None:
    """Refuse now what a task would refuse hours later."""
    design, source = folders.design, folders.folder / "experiment.toml"
    for path in folders.outside_paths():
        if not path.exists():
            raise Refusal(f"{source} names {path}, which does not exist")
    for name, runs in (("reference", design.reference), ("coupled", design.coupled)):
        if "dtime" in parse_overrides(runs.namelist, f"{source}: {name}.namelist").get(GROUP, {}):
            raise Refusal(f"{source}: {name}.namelist sets dtime, but an experiment's step is 1800 s")
    for climate in CLIMATES:
        if given := folders.given_initial(climate):
            _check_initial(given)
    for config in design.custom:
        custom_entries(folders, config)
    for climate in design.reference.existing:
        _check_existing(folders, climate)
    # The host checks throwaway reference cases; no network exists yet for a hybrid one.
    trials = [reference_overrides(folders.design)] if len(design.reference.existing) < len(CLIMATES) else []
    if design.host == "builtin" and design.coupled.namelist.strip():
        trials.append(coupled_overrides(folders.design) + "fincl1 = 'PS'\nfincl2 = 'PS'\n")
    initial = folders.given_initial("control") if design.host == "spcam3" else None
    with tempfile.TemporaryDirectory() as temporary:
        for number, overrides in enumerate(trials):
            values = case_values(folders, "control", "sp", design.reference.steps)
            try:
                create(Path(temporary) / f"check{number}", values, overrides, initial)
            except Refusal as error:
                raise Refusal(f"the {design.host} host refuses this experiment's settings: {error}") from error
