"""Checking a configuration of the user's own."""

from typing import TYPE_CHECKING

from case_scripts.experiment.folders import Folders, Network
from hybridcam.errors import Refusal

if TYPE_CHECKING:
    from cam_mods.layout import Layout


def custom_layout(folders: Folders, config: str) -> "Layout":
    from cam_mods.layout import parse_layout
    from hybridcam.levels import CAM_LEVELS
    from nn_tools.training_set.stored import has_water_budget
    from nn_tools.training_set.warming import warming_variables

    own, source = folders.design.custom[config], f"{folders.folder / 'experiment.toml'}: custom.{config}"
    try:
        humidity = folders.design.data.relative_humidity
        vectors = parse_layout(own.inputs, own.outputs, CAM_LEVELS, relative_humidity=humidity, parts=own.parts)
        if own.warming:
            warming_variables(vectors, own.warming)
    except Refusal as error:
        raise Refusal(f"{source}: {error}") from error
    if vectors.output_slice("PRECT"):
        raise Refusal(f"{source}: the outputs of an experiment's networks are DT, DQ and radiative fluxes")
    if folders.design.training_of(config).precipitation_penalty and not has_water_budget(vectors):
        raise Refusal(f"{source}: precipitation_penalty needs the inputs PS and LHFLX, and the plain output DQ")
    return vectors


def custom_entries(folders: Folders, config: str) -> tuple[list[str], list[str]]:
    """The inputs and outputs of a configuration of the user's own, checked and in one spelling."""
    vectors = custom_layout(folders, config)
    return list(map(str, vectors.inputs)), list(map(str, vectors.outputs))


def feels_gases(folders: Folders, network: Network) -> bool:
    from cam_mods.bundle import read_layout
    from cam_mods.bundle_files import members

    if folders.design.bundles(network.config):
        layout = read_layout(members(folders.bundle(network))[0])
    else:
        layout = custom_layout(folders, network.config) if network.config in folders.design.custom else None
    return layout is not None and "clear_sky" in layout.parts
