"""Refusing now what a task would refuse hours later."""

import tempfile
from pathlib import Path

from case_scripts.case import Case
from case_scripts.cases.creation import create, network_folder
from case_scripts.experiment.actions import History
from case_scripts.experiment.case_settings import Samples, case_values, coupled_lines, reference_lines
from case_scripts.experiment.climates import check_climates, forcing_of, user_namelist
from case_scripts.experiment.custom import custom_entries, feels_gases
from case_scripts.experiment.folders import Folders, Network
from hybridcam.climates import CONTROL, SST_OFFSET
from hybridcam.constants import STEPS_PER_DAY
from hybridcam.errors import Refusal
from hybridcam.files import file_digest
from hybridcam.namelist import GROUP


def check_initial(path: Path) -> None:
    from nn_tools.regrid import file_grid

    file_grid(path)


def _check_existing(folders: Folders, climate: str) -> None:
    from nn_tools.history import forcing_differences, run_forcing
    from nn_tools.samples import History as Records

    folder, design = folders.reference(climate), folders.design
    wanted = CONTROL | forcing_of(design, climate)
    if wanted["bndtvs"]:
        wanted["bndtvs"] = file_digest(folders.path(wanted["bndtvs"]))
    if differences := forcing_differences(run_forcing(folder), wanted):
        raise Refusal(f"{folder} is not a run of the {climate} climate: its {'; '.join(differences)}")
    if (folder / "case.toml").is_file() and Case.open(folder).settings.physics != "sp":
        raise Refusal(f"{folder} is not a reference run (physics sp)")
    days = [record.step / STEPS_PER_DAY for record in Records(History(folder).files()).select(["T"])]
    start, end = min(days), max(days)
    is_learned = any(climate in design.training_climates(config) for config in design.trained_configurations)
    for name in ("training", "validation", "test") if is_learned else ("test",):
        period = getattr(design.data, name)
        if period[0] < start - 1 or period[1] > end + 1:
            raise Refusal(
                f"{folder} covers days {start:g} to {end:g}, but data.{name} is {period[0]:g} to {period[1]:g}; "
                "choose the periods with --set, or in experiment.toml"
            )


def _check_with_host(folders: Folders) -> None:
    """The host checks throwaway cases. The shipped network stands in for those that are yet to be trained."""
    design = folders.design
    trials: list[tuple[str, str, list[Path]]] = []
    for climate in (climate for climate in design.climates if climate not in design.reference.existing):
        forcing = forcing_of(design, climate)
        if not trials or forcing.keys() - {SST_OFFSET} or forcing.get(SST_OFFSET) not in (None, 4):
            trials.append((climate, reference_lines(folders, climate, Samples.wanted(design, climate)), []))
    for config in filter(design.bundles, design.configurations):
        network = Network(config, 0)
        trials.append(
            ("control", coupled_lines(folders, "control", feels_gases(folders, network)), [folders.bundle(network)])
        )
    if design.host == "builtin" and design.coupled.namelist.strip():
        trials.append(("control", coupled_lines(folders, "control", feels_gases=True), [network_folder("robust")]))
    with tempfile.TemporaryDirectory() as temporary:
        for number, (climate, lines, networks) in enumerate(trials):
            runs = design.coupled if networks else design.reference
            values = case_values(folders, climate, "nn" if networks else "sp", runs.steps)
            initial = folders.given_initial(climate) if design.host == "spcam3" else None
            try:
                create(Path(temporary) / f"check{number}", values, lines, initial, networks)
            except Refusal as error:
                raise Refusal(f"the {design.host} host refuses this experiment's settings: {error}") from error


def check_experiment(folders: Folders) -> None:
    design, source = folders.design, folders.folder / "experiment.toml"
    for path in folders.outside_paths():
        if not path.exists():
            raise Refusal(f"{source} names {path}, which does not exist")
    for runs in ("reference", "coupled"):
        if "dtime" in user_namelist(design, runs).get(GROUP, {}):
            raise Refusal(f"{source}: {runs}.namelist sets dtime, but an experiment's step is 1800 s")
    check_climates(folders)
    for given in filter(None, map(folders.given_initial, design.climates)):
        check_initial(given)
    for config in (config for config in design.custom if not design.bundles(config)):
        custom_entries(folders, config)
    for climate in design.reference.existing:
        _check_existing(folders, climate)
    _check_with_host(folders)
