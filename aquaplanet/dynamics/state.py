"""The state that dynamics and physics share."""

from dataclasses import dataclass

import numpy as np

from aquaplanet.fields import PROFILE, SURFACE, Field

# The attribute of Atmosphere that each of CAM's variables holds
STATE_NAMES = {"U": "u", "V": "v", "T": "temperature", "Q": "humidity", "PS": "surface_pressure"}
OUTPUTS = {
    "T": Field(PROFILE, "K", "Temperature"),
    "Q": Field(PROFILE, "kg/kg", "Specific humidity"),
    "U": Field(PROFILE, "m/s", "Zonal wind"),
    "V": Field(PROFILE, "m/s", "Meridional wind"),
    "OMEGA": Field(PROFILE, "Pa/s", "Vertical pressure velocity"),
    "PS": Field(SURFACE, "Pa", "Surface pressure"),
    "TMQ": Field(SURFACE, "kg/m2", "Column water vapour"),
}


@dataclass
class Atmosphere:
    """C-ordered float32 fields of shape (level, latitude, longitude), which dynamics and physics change in place."""

    u: np.ndarray  # eastward wind, m/s
    v: np.ndarray  # northward wind, m/s
    temperature: np.ndarray  # K
    humidity: np.ndarray  # specific humidity, kg/kg
    surface_pressure: np.ndarray  # Pa, (latitude, longitude); only dynamics changes it

    def __post_init__(self) -> None:
        for name, field in vars(self).items():
            setattr(self, name, np.array(field, dtype=np.float32, order="C"))
