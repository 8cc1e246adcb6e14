"""The state that dynamics and physics share."""

from dataclasses import dataclass

import numpy as np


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
