"""The few global means by which a run is watched."""

from collections.abc import Mapping

import numpy as np

from hybridcam.constants import GRAVITY, LATENT_VAPORISATION, SECONDS_PER_DAY, WATER_DENSITY

FLUXES: dict[str, dict[str, float]] = {  # the factor of each history field
    "precipitation_mm_day": {"PRECT": WATER_DENSITY * SECONDS_PER_DAY},
    "evaporation_mm_day": {"LHFLX": SECONDS_PER_DAY / LATENT_VAPORISATION},
    "net_top_w_m2": {"FSNT": 1, "FLNT": -1},
}


def global_means(fields: Mapping[str, np.ndarray], area: np.ndarray) -> dict[str, float]:
    """Those that the fields allow and that are finite. `area` is each latitude's share of the globe.

    Fields are ([lev,] lat, lon) under CAM's names; T and Q need PDEL, the layers' thickness in Pa.
    """

    def mean(field: np.ndarray) -> float:
        return float(np.sum(field.mean(axis=-1, dtype=np.float64) @ area))

    means = {}
    with np.errstate(all="ignore"):
        if {"T", "Q", "PDEL"} <= fields.keys():
            means["temperature_k"] = mean(fields["T"] * fields["PDEL"]) / mean(fields["PDEL"])
            means["water_kg_m2"] = mean(fields["Q"] * fields["PDEL"]) / GRAVITY
        for name, factors in FLUXES.items():
            if factors.keys() <= fields.keys():
                means[name] = sum(factor * mean(fields[field]) for field, factor in factors.items())
    return {name: value for name, value in means.items() if np.isfinite(value)}
