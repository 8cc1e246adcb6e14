"""One time step: dynamics, dry adjustment, the emulated region, then the surface and the boundary layer."""

from collections.abc import Set

import numpy as np

from aquaplanet.dynamics.core import Dynamics
from aquaplanet.dynamics.state import STATE_NAMES, Atmosphere
from aquaplanet.forcing import Sea, Sun, ozone_profile
from aquaplanet.grid import Grid
from aquaplanet.physics.dry_adjustment import adjust_dry
from aquaplanet.physics.region import Region
from aquaplanet.physics.surface_exchange import SurfaceExchange
from aquaplanet.settings import Settings
from cam_mods.bounds import Bounds, Breach
from cam_mods.coupler import Blowup, find_blowup
from hybridcam.constants import GRAVITY
from hybridcam.levels import CAM_LEVELS

_BEFORE = {"NNTBSP": "T", "NNQBSP": "Q", "NNVBSP": "V"}


class Model:
    """`state` and `fields` hold arrays of shape (..., column) under their history names."""

    def __init__(self, settings: Settings, grid: Grid, atmosphere: Atmosphere, region: Region, sea: Sea) -> None:
        self.grid, self.region, self.dynamics = grid, region, Dynamics(grid, settings.dtime)
        self._atmosphere, self._dt, self._adjusted_interfaces = atmosphere, settings.dtime, settings.nlvdry
        self._sun = Sun(grid, settings)
        self._sea, self._sst = sea, sea.temperature(0).ravel()
        self.state = {name: self._as_columns(getattr(atmosphere, key)) for name, key in STATE_NAMES.items()}
        self.fields: dict[str, np.ndarray] = {}
        self.breaches: list[Breach] = []  # of the physical bounds, in the last step
        self._bounds = Bounds(CAM_LEVELS.p0 * CAM_LEVELS.hyam, CAM_LEVELS.hybm)
        self._surface = SurfaceExchange(self.state, grid.midpoint_pressure(self.state["PS"]), self._sst, self._dt)

    def step(self, number: int, wanted: Set[str]) -> Blowup | None:
        """Advance to the end of step `number`. `fields` then has at least those `wanted`, unless the state blew up."""
        state, dt = self.state, self._dt
        if self._sea.has_seasons:
            self._sst[:] = self._sea.temperature(number).ravel()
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

        fields |= self._surface.step(state, pressure, interfaces)
        for name, before in unadjusted.items():
            fields[name] = (state["T" if name == "TPHYSTND" else "Q"] - before) / dt
        if "TMQ" in wanted:
            fields["TMQ"] = (state["Q"] * np.diff(interfaces, axis=0)).sum(axis=0) / GRAVITY
        return find_blowup({"U": state["U"], "V": state["V"]})

    def _emulated_region(self, seconds: int, pressure: np.ndarray, interfaces: np.ndarray, wanted: Set[str]) -> None:
        state, fields, fluxes, dt = self.state, self.fields, self._surface.heat_fluxes, self._dt
        fields |= {name: state[key].copy() for name, key in _BEFORE.items() if name in wanted or key != "V"}
        fields["NNPSBSP"] = state["PS"]
        fields["NNSHFBSP"], fields["NNLHFBSP"] = fluxes["SHFLX"], fluxes["LHFLX"]
        fields["SOLIN"], fields["COSZRS"] = self._sun.light(seconds)
        if self.region.solin_timing == "lagged":
            fields["SOLIN"] = (self._sun.light(seconds - dt)[0] + fields["SOLIN"]) / 2
        if "O3VMR" in wanted or "O3VMR" in self.region.variables:
            fields["O3VMR"] = self._as_columns(ozone_profile(self.grid.latitudes, pressure.reshape(self.grid.shape)))

        inputs = fields | fluxes | {"PMID": pressure, "PINT": interfaces}
        fields["NNBOUND"], self.breaches = self._bounds.check(inputs)
        fields |= self.region.step(inputs, lambda steps: self._sun.light(seconds + steps * dt), wanted)
        state["T"] += dt * fields["NNDT"]
        state["Q"] += dt * fields["NNDQ"]
        np.maximum(state["Q"], 0, out=state["Q"])  # the physics keeps it positive, but for rounding
        fields["NNTASP"], fields["NNQASP"] = state["T"], state["Q"]

    def _as_columns(self, field: np.ndarray) -> np.ndarray:
        return field.reshape(*field.shape[:-2], self.grid.ncol)

    def memory(self) -> dict[str, dict[str, np.ndarray]]:
        """All that an exact restart needs. The group "atmosphere" holds the arguments of Atmosphere."""
        return {
            "atmosphere": vars(self._atmosphere),
            "surface": self._surface.heat_fluxes,
            "dynamics": self.dynamics.memory(),
            "physics": self.region.memory(),
        }

    def restore(self, memory: dict[str, dict[str, np.ndarray]]) -> None:
        """Complete a model that was made with the stored atmosphere."""
        self._surface.heat_fluxes = memory["surface"]
        if "dynamics" in memory:
            self.dynamics.restore(memory["dynamics"])
        if "physics" in memory:
            self.region.restore(memory["physics"])
