"""What follows the emulated region: the ocean's fluxes, and the mixing of momentum."""

import numpy as np

from aquaplanet.fields import SURFACE, Field
from aquaplanet.physics.region import Arrays

OUTPUTS = {
    "SHFLX": Field(SURFACE, "W/m2", "Surface sensible heat flux"),
    "LHFLX": Field(SURFACE, "W/m2", "Surface latent heat flux"),
    "TAUX": Field(SURFACE, "N/m2", "Zonal surface stress on the air"),
    "TAUY": Field(SURFACE, "N/m2", "Meridional surface stress on the air"),
    "PBLH": Field(SURFACE, "m", "Boundary-layer height"),
}


class SurfaceExchange:
    """`heat_fluxes` are those that the next step's region takes in. They follow from the state before mixing, so a
    restart has to carry them.
    """

    def __init__(self, state: Arrays, pressure: np.ndarray, sea_temperature: np.ndarray, dt: int) -> None:
        # Imported here, since `--check` reads OUTPUTS and must not load Numba.
        from aquaplanet.physics.boundary_layer import mix_momentum
        from aquaplanet.physics.surface import surface_fluxes

        self._mix, self._bulk_formulae, self._sea_temperature, self._dt = (
            mix_momentum,
            surface_fluxes,
            sea_temperature,
            dt,
        )
        self._update_fluxes(state, pressure)

    def step(self, state: Arrays, pressure: np.ndarray, interfaces: np.ndarray) -> Arrays:
        self._update_fluxes(state, pressure)
        depth = self._mix(state["U"], state["V"], state["T"], state["Q"], pressure, interfaces, self._fluxes, self._dt)
        return self.heat_fluxes | {"TAUX": self._fluxes.stress_x, "TAUY": self._fluxes.stress_y, "PBLH": depth}

    def _update_fluxes(self, state: Arrays, pressure: np.ndarray) -> None:
        lowest = (state[name][-1] for name in ("U", "V", "T", "Q"))
        self._fluxes = self._bulk_formulae(*lowest, pressure[-1], state["PS"], self._sea_temperature, float(self._dt))
        self.heat_fluxes = {"SHFLX": self._fluxes.sensible, "LHFLX": self._fluxes.latent}
