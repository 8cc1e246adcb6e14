"""Whether a bundle's normalisation can belong to the inputs and outputs that it is described with."""

import numpy as np

from cam_mods.layout import Entry, Layout, placed
from hybridcam.errors import Refusal

# What an input's mean can be in any climate, by its transform if it has one and else by its variable.
_MEANS = {
    "T": (100, 400),
    "Q": (0, 0.1),
    "V": (-100, 100),
    "O3VMR": (0, 1e-4),
    "DT_PREV": (-1e-2, 1e-2),
    "DQ_PREV": (-1e-5, 1e-5),
    "PS": (3e4, 2e5),
    "SOLIN": (0, 3000),
    "SHFLX": (-200, 200),
    "LHFLX": (-200, 2000),
    "COSZRS": (-1, 1),
    "TS": (200, 400),
    "relative": (-1e-2, 1e-2),
    "remainder": (-1e-2, 1e-2),
    "rh": (0, 1000),
    "buoyancy": (-100, 100),
    "scaled": (-1, 1),
}
# These tell specific from relative humidity, a fraction from per cent, and top from bottom.
_MOST_WATER_ALOFT = 1e-3  # kg/kg, above a twentieth of the surface pressure
_HUMIDITY_NEAR_SURFACE = (0.05, 3)  # below 0.95 of it


def _possible_means(entry: Entry, height: float, is_by_level: bool) -> tuple[float, float]:
    kind = entry.variable if entry.transform == "none" else entry.transform.partition("_")[0]
    if kind == "Q" and height < 0.05 and is_by_level:  # one mean may serve a whole profile
        return 0, _MOST_WATER_ALOFT
    return _HUMIDITY_NEAR_SURFACE if kind == "rh" and height > 0.95 else _MEANS[kind]


def require_plausible(layout: Layout, input_mean: np.ndarray, output_scale: np.ndarray, source: object) -> None:
    """Refuse a description that the normalisation contradicts. An input from which 0 is subtracted tells nothing."""
    advice = "check the order, levels and units of the description"
    heights = layout.grid.hyam + layout.grid.hybm
    elements = [
        (entry, _possible_means(entry, height, is_by_level=np.ptp(input_mean[place]) > 0))
        for entry, place in placed(layout.inputs)
        for height in heights[entry.levels]
    ]
    for i, ((entry, (low, high)), label, mean) in enumerate(
        zip(elements, layout.input_labels(), input_mean, strict=True)
    ):
        if mean and not low <= mean <= high:
            units = f" {entry.units}" * (entry.units != "1")
            raise Refusal(
                f"{source}: input {i + 1} is described as {label}, but inp_sub.txt gives it a mean of {mean:.3g}, "
                f"outside {low:g} to {high:g}{units}; {advice}"
            )
    heating, moistening = layout.output_slice("DT"), layout.output_slice("DQ")
    if heating and moistening and np.abs(output_scale[moistening]).max() < np.abs(output_scale[heating]).min():
        raise Refusal(
            f"{source}: out_scale.txt makes every output that is described as DQ, in kg/kg/s, larger than those of DT, "
            f"in K/s; {advice}"
        )
