"""One step of the semi-implicit, semi-Lagrangian spectral core. It has two time levels, so physics sees one state."""

import numpy as np

from aquaplanet.dynamics.advection import Advection
from aquaplanet.dynamics.conservation import Fixer, Repairs
from aquaplanet.dynamics.explicit import NONLINEAR, POTENTIAL, TERMS, WIND, ExplicitTerms
from aquaplanet.dynamics.implicit import ImplicitSolver
from aquaplanet.dynamics.slots import SLOTS, SURFACE, aligned_zeros
from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.dynamics.transforms import Transform
from aquaplanet.grid import LEVELS, Grid
from hybridcam.constants import EARTH_RADIUS, REFERENCE_PRESSURE

OFF_CENTRING = 0.2  # as in CAM3's semi-Lagrangian core; damps gravity waves
SPONGE_DIFFUSIVITY = 2.5e5 * np.sqrt(2) ** np.array([3, 2, 1, 0])  # m2/s on the top levels, as in CAM3's Eulerian core


class Dynamics:
    """Advances an `Atmosphere` by dt seconds. The surface is flat unless a test case gives its geopotential."""

    def __init__(self, grid: Grid, dt: float, surface_geopotential: np.ndarray | float = 0.0) -> None:
        ground = np.full((grid.nlat, grid.nlon), surface_geopotential, np.float32)
        self._shape = grid.shape
        self._implicit = dt * (1 + OFF_CENTRING) / 2
        self._transform = Transform(grid)
        self._explicit = ExplicitTerms(grid, self._transform, dt - self._implicit, self._implicit, ground)
        self._advection = Advection(grid, dt)
        self._solver = ImplicitSolver(self._transform, self._implicit)
        self._fixer = Fixer(grid, ground)
        self._spectra = [self._transform.spectrum() for _ in range(4)]
        self._now, self._previous = (aligned_zeros(TERMS, SLOTS, grid.nlat, grid.nlon) for _ in range(2))
        self._dry_mass: float | None = None

        # Implicit diffusion in the sponge; that of momentum leaves solid rotation alone.
        spread = dt * SPONGE_DIFFUSIVITY
        decay = -self._transform.laplacian[:, None, None]
        self._wind_damping = (1 / (1 + spread * np.maximum(decay - 2 / EARTH_RADIUS**2, 0))).astype(np.float32)
        self._heat_damping = (1 / (1 + spread * decay)).astype(np.float32)

        self.truncation = self._transform.truncation
        self.omega = self._explicit.omega  # Pa/s, at the start of the last step
        self.repairs = Repairs(0.0, 0.0)  # of the last step

    def step(self, atmosphere: Atmosphere) -> None:
        """Advance in place. A wild or non-finite state comes out wild or non-finite, at the usual cost."""
        if [field.shape for field in vars(atmosphere).values()] != [*[self._shape] * 4, self._shape[1:]]:
            raise ValueError(f"the atmosphere is not on this core's grid, {self._shape}")
        with np.errstate(all="ignore"):
            self._advance(atmosphere)

    def memory(self) -> dict[str, np.ndarray]:
        """What an exact restart needs beside the atmosphere; empty before the first step."""
        if self._dry_mass is None:
            return {}
        return {"dry_mass": np.array(self._dry_mass), "previous_terms": self._previous.copy()}

    def restore(self, memory: dict[str, np.ndarray]) -> None:
        self._dry_mass = float(memory["dry_mass"]) if memory else None
        if memory:
            self._previous[:] = memory["previous_terms"]

    def _advance(self, atmosphere: Atmosphere) -> None:
        transform, explicit, now, previous = self._transform, self._explicit, self._now, self._previous
        before = self._fixer.totals(atmosphere)
        if self._dry_mass is None:
            self._dry_mass, previous = before.surface_pressure - before.water, now

        explicit.evaluate(atmosphere, previous, now)
        self._advection.trace(now[WIND], explicit.extrapolated_wind)
        humidity = self._advection.carry(explicit.departing, atmosphere.humidity, now[NONLINEAR], self._implicit)

        u, v, thermal = explicit.departing
        vorticity, divergence, heat, potential = self._spectra
        transform.curl_and_divergence(u, v, vorticity, divergence)
        transform.analyse(thermal, heat)
        transform.analyse(now[POTENTIAL], potential)
        self._solver.solve(vorticity, divergence, heat, potential)
        sponge = np.s_[..., : len(SPONGE_DIFFUSIVITY)]
        vorticity[sponge] *= self._wind_damping
        divergence[sponge] *= self._wind_damping
        heat[sponge] *= self._heat_damping
        transform.wind(vorticity, divergence, u, v)
        transform.synthesise(heat, thermal)

        fields = u[:LEVELS], v[:LEVELS], thermal[:LEVELS], humidity
        pressure = REFERENCE_PRESSURE * np.exp(thermal[SURFACE], dtype=np.float64)
        self.repairs = self._fixer.finish(fields, pressure, before, self._dry_mass, atmosphere)
        self._now, self._previous = self._previous, self._now
