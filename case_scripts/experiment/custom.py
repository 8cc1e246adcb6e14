"""Checking a configuration of the user's own."""

from case_scripts.experiment.folders import Folders
from hybridcam.errors import Refusal


def custom_entries(folders: Folders, config: str) -> tuple[list[str], list[str]]:
    """The inputs and outputs of a configuration of the user's own, checked and in one spelling."""
    from cam_mods.layout import parse_layout
    from hybridcam.levels import CAM_LEVELS
    from nn_tools.training_set.stored import has_water_budget

    own, source = folders.design.custom[config], f"{folders.folder / 'experiment.toml'}: custom.{config}"
    try:
        vectors = parse_layout(
            own.inputs, own.outputs, CAM_LEVELS, relative_humidity=folders.design.data.relative_humidity
        )
    except Refusal as error:
        raise Refusal(f"{source}: {error}") from error
    if any(entry.variable not in ("DT", "DQ") for entry in vectors.outputs):
        raise Refusal(f"{source}: the outputs of an experiment's networks are DT and DQ")
    if folders.design.training_of(config).precipitation_penalty and not has_water_budget(vectors):
        raise Refusal(f"{source}: precipitation_penalty needs the inputs PS and LHFLX, and the output DQ")
    return list(map(str, vectors.inputs)), list(map(str, vectors.outputs))
