"""Each climate's forcing, which reaches its spin-up, reference and coupled runs alike."""

from itertools import combinations
from typing import Any

from case_scripts.experiment.custom import feels_gases
from case_scripts.experiment.design import Design
from case_scripts.experiment.folders import Folders
from case_scripts.namelist import parse_overrides
from hybridcam.climates import CONTROL, GASES, Forcing, forcing_in, named_forcing
from hybridcam.errors import Refusal
from hybridcam.namelist import GROUP, Namelist
from hybridcam.settings import lower_case

IGNORE_GASES = "nn_ignore_gases"


def user_namelist(design: Design, runs: str) -> Namelist:
    """The lines given for the "reference" or "coupled" runs."""
    return parse_overrides(getattr(design, runs).namelist, f"experiment.toml: {runs}.namelist")


def _user_keys(design: Design, runs: str) -> dict[str, Any]:
    return user_namelist(design, runs).get(GROUP, {})


def own_forcing(design: Design, climate: str) -> Forcing:
    return (named_forcing(climate) or {}) | design.forcing.get(climate, {})


def forcing_of(design: Design, climate: str) -> Forcing:
    """Where the climate departs from the paper's control. Forcing keys in reference.namelist hold in every climate."""
    keys = own_forcing(design, climate) | forcing_in(_user_keys(design, "reference"))
    keys = {key: lower_case(value) if key == "sst_pattern" else value for key, value in keys.items()}
    return {key: value for key, value in keys.items() if value != CONTROL[key]}


def check_climates(folders: Folders) -> None:
    """Refuse a design in which some run would not have the climate that it is named for."""
    design, source = folders.design, folders.folder / "experiment.toml"
    forcings = {climate: CONTROL | forcing_of(design, climate) for climate in design.climates}
    for climate, forcing in forcings.items():
        for key in own_forcing(design, climate).keys() & _user_keys(design, "reference").keys():
            raise Refusal(
                f"{source}: reference.namelist sets {key} for every climate, but {climate} has its own; "
                "set it in each [forcing.NAME] instead"
            )
        for key, value in forcing_in(_user_keys(design, "coupled")).items():
            if lower_case(value) != lower_case(forcing[key]):
                raise Refusal(
                    f"{source}: coupled.namelist sets {key}, so coupled runs would not have the climate of their "
                    "reference; set it in reference.namelist for every climate, or in a [forcing.NAME]"
                )
    for first, second in combinations(forcings, 2):
        if forcings[first] == forcings[second]:
            raise Refusal(f"{source}: the climates {first} and {second} have the same forcing")
    differing = [
        (*pair, gas)
        for pair in combinations(forcings, 2)
        for gas in GASES
        if len({forcings[it][gas] for it in pair}) > 1
    ]
    if differing and not _user_keys(design, "coupled").get(IGNORE_GASES):
        first, second, gas = differing[0]
        for network in (network for network in folders.networks() if not feels_gases(folders, network)):
            raise Refusal(
                f"{source}: {first} and {second} differ in {gas}, which {network.config} cannot feel without the part "
                f"clear_sky. To measure what it misses by that, put {IGNORE_GASES} = .true. into coupled.namelist"
            )
