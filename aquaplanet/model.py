"""One time step: dynamics, dry adjustment, the emulated region, then the surface and the boundary layer."""

from collections.abc import Set

import numpy as np

from aquaplanet.boundary_layer import mix_momentum
from aquaplanet.dry_adjustment import adjust_dry
from aquaplanet.dynamics.core import Dynamics
from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.forcing import Sun, ozone_profile, sea_surface_temperature
from aquaplanet.grid import Grid
from aquaplanet.hybrid import NetworkPhysics
from aquaplanet.initial import STATE_NAMES
from aquaplanet.ranks import ReferencePhysics
from aquaplanet.settings import Settings
from aquaplanet.surface import SurfaceFluxes, surface_fluxes
from cam_mods.constants import GRAVITY
from cam_mods.coupler import Blowup, find_blowup

_BEFORE = {"NNTBSP": "T", "NNQBSP": "Q", "NNVBSP": "V"}


class Model:
    """`state` and `fields` hold arrays of shape (..., column) under their history names."""

    def __init__(
        self, settings: Settings, grid: Grid, atmosphere: Atmosphere, physics: NetworkPhysics | ReferencePhysics
    ) -> None:
        self.grid, self.physics, self.dynamics = grid, physics, Dynamics(grid, settings.dtime)
        self._atmosphere, self._dt, self._adjusted_interfaces = atmosphere, settings.dtime, settings.nlvdry
        self._sun = Sun(grid, settings)
        self._sst = sea_surface_temperature(grid, settings.sst_pattern, settings.aqua_uniform_sst_degc).ravel()
        self.state = {name: self._as_columns(getattr(atmosphere, key)) for name, key in STATE_NAMES.items()}
        self.fields: dict[str, np.ndarray] = {}
        # The fluxes follow from the state before mixing, so a restart has to carry them.
        fluxes = self._surface_fluxes(grid.midpoint_pressure(self.state["PS"]))
        self._last_fluxes = {"SHFLX": fluxes.sensible, "LHFLX": fluxes.latent}

    def step(self, number: int, wanted: Set[str]) -> Blowup | None:
        """Advance to the end of step `number`. `fields` then has at least those `wanted`, unless the state blew up."""
        state, dt = self.state, self._dt
        self.dynamics.step(self._atmosphere)
        self.fields = fields = state | {"OMEGA": self._as_columns(self.dynamics.omega), "TS": self._sst}
        if blowup := find_blowup(state):
            return blowup

        pressure, interfaces = self.grid.midpoint_pressure(state["PS"]), self.grid.interface_pressure(state["PS"])
        unadjusted = {name: state[key].copy() for name, key in (("TPHYSTND", "T"), ("PHQ", "Q")) if name in wanted}
        adjust_dry(state["T"], state["Q"], pressure, interfaces, self._adjusted_interfaces)
        self._emulated_region(number * dt, pressure, interfaces, wanted)
        if blowup := find_blowup({"T": state["T"], "Q": state["Q"]}):
            return blowup

        fluxes = self._surface_fluxes(pressure)
        fields["PBLH"] = mix_momentum(state["U"], state["V"], state["T"], state["Q"], pressure, interfaces, fluxes, dt)
        self._last_fluxes = {"SHFLX": fluxes.sensible, "LHFLX": fluxes.latent}
        fields |= self._last_fluxes | {"TAUX": fluxes.stress_x, "TAUY": fluxes.stress_y}
        for name, before in unadjusted.items():
            fields[name] = (state["T" if name == "TPHYSTND" else "Q"] - before) / dt
        if "TMQ" in wanted:
            fields["TMQ"] = (state["Q"] * np.diff(interfaces, axis=0)).sum(axis=0) / GRAVITY
        return find_blowup({"U": state["U"], "V": state["V"]})

    def _emulated_region(self, seconds: int, pressure: np.ndarray, interfaces: np.ndarray, wanted: Set[str]) -> None:
        state, fields, dt = self.state, self.fields, self._dt
        fields |= {name: state[key].copy() for name, key in _BEFORE.items() if name in wanted or key != "V"}
        fields["NNPSBSP"] = state["PS"]
        fields["NNSHFBSP"], fields["NNLHFBSP"] = self._last_fluxes["SHFLX"], self._last_fluxes["LHFLX"]
        fields["SOLIN"], fields["COSZRS"] = self._sun.light(seconds)
        if self.physics.solin_timing == "lagged":
            fields["SOLIN"] = (self._sun.light(seconds - dt)[0] + fields["SOLIN"]) / 2
        if "O3VMR" in wanted or "O3VMR" in self.physics.variables:
            fields["O3VMR"] = self._as_columns(ozone_profile(self.grid.latitudes, pressure.reshape(self.grid.shape)))

        inputs = fields | self._last_fluxes | {"PMID": pressure, "PINT": interfaces}
        if isinstance(self.physics, ReferencePhysics):
            # Radiation is called for each half of a step centred on the time at which SOLIN is recorded.
            halves = [self._sun.light(seconds + shift * dt) for shift in (-0.25, 0.25)]
            inputs["SOLIN"], inputs["COSZRS"] = np.stack(halves, axis=1)
        fields |= self.physics.step(inputs)
        if isinstance(self.physics, ReferencePhysics) and any(name.startswith("CRM_") for name in wanted):
            fields |= self.physics.cross_sections()

        fields["NNDT"], fields["NNDQ"] = fields.pop("DT"), fields.pop("DQ")
        state["T"] += dt * fields["NNDT"]
        state["Q"] += dt * fields["NNDQ"]
        np.maximum(state["Q"], 0, out=state["Q"])  # the physics keeps it positive, but for rounding
        fields["NNTASP"], fields["NNQASP"] = state["T"], state["Q"]

    def _surface_fluxes(self, pressure: np.ndarray) -> SurfaceFluxes:
        u, v, temperature, humidity = (self.state[name][-1] for name in ("U", "V", "T", "Q"))
        return surface_fluxes(u, v, temperature, humidity, pressure[-1], self.state["PS"], self._sst, float(self._dt))

    def _as_columns(self, field: np.ndarray) -> np.ndarray:
        return field.reshape(*field.shape[:-2], self.grid.ncol)

    def memory(self) -> dict[str, dict[str, np.ndarray]]:
        """All that an exact restart needs. The group "atmosphere" holds the arguments of Atmosphere."""
        return {
            "atmosphere": vars(self._atmosphere),
            "surface": self._last_fluxes,
            "dynamics": self.dynamics.memory(),
            "physics": self.physics.memory(),
        }

    def restore(self, memory: dict[str, dict[str, np.ndarray]]) -> None:
        """Complete a model that was made with the stored atmosphere."""
        self._last_fluxes = memory["surface"]
        if "dynamics" in memory:
            self.dynamics.restore(memory["dynamics"])
        if "physics" in memory:
            self.physics.restore(memory["physics"])
