"""Levenberg-Marquardt fit of one table to RRTMG's fluxes, through the kernel that the host runs.

Spectral points do not interact, so one run of a table that holds every point once per nudged parameter gives the whole
Jacobian by finite differences. Each iteration draws new columns, and the batches grow as the fit settles.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from aquaplanet.grid import LEVELS
from aquaplanet.simd.lanes import WIDTH
from cam_mods.radiation.coefficients import POINT, emission_shares
from cam_mods.radiation.gases import Gases
from cam_mods.radiation.scheme import Radiation
from tools.radiation_fit.columns import Columns, lanes_of, midpoints
from tools.radiation_fit.scores import heating_per_flux

# The fields that are fitted, each with the size of a plausible change. Positive fields are fitted as logarithms.
_GAS_SPREADS = {
    "dry": 1.0,
    "vapour": 1.0,
    "ozone": 1.0,
    "co2_exponent": 0.3,
    "dry_warming": 0.5,
    "vapour_warming": 0.5,
    "continuum": 1.5,
    "cloud_absorption": 1.0,
}
SPREADS = {
    "longwave": _GAS_SPREADS | {"trace": 2.0, "planck": 0.1, "diffusivity": 0.2},
    "shortwave": _GAS_SPREADS | {"sunlight": 0.7, "rayleigh": 1.0, "cloud_scattering": 0.3, "cloud_asymmetry": 0.1},
}
_POSITIVE = ("continuum", "trace", "cloud_absorption", "sunlight", "rayleigh", "cloud_scattering", "cloud_asymmetry")

NUDGE = 0.01  # of a plausible change
FLUX_TOLERANCE = 0.35  # W/m2 at the top and the surface
# Pressures (Pa) and K/day. Near the tropopause, air takes two months to relax, so a small error moves it far.
HEATING_TOLERANCE = ((3e2, 2e3, 5e3, 1.3e4, 3e4), (0.08, 0.04, 0.02, 0.02, 0.15))
RELATIVE_TOLERANCE = 0.01  # of the heating, which matters only in cloud
SHARE_TOLERANCE = 1e-3  # of the sum of the points' shares
PRIOR_WEIGHT = 2e-3  # of the squared distance from the first guess, against the misfit of one column
BLOCKS_PER_PRODUCT = 8


def _flat(table: np.ndarray) -> np.ndarray:
    return table.view(np.float32).reshape(table.size, -1)


def _by_column(values: dict[str, float]) -> np.ndarray:
    """One value for each column of a flat table, from values by field."""
    point = np.zeros(1, POINT)
    for name, value in values.items():
        point[name] = value
    return _flat(point)[0]


@dataclass
class Problem:
    """The unknowns, (parameter, point), are distances from `guess` in units of a plausible change."""

    spectrum: str
    guess: np.ndarray
    columns: Columns
    truth: np.ndarray  # net downward flux (interface, column)

    def __post_init__(self) -> None:
        spreads = _by_column(SPREADS[self.spectrum])
        self.fitted = np.flatnonzero(spreads)
        self.spreads = spreads[self.fitted]
        self.positive = _by_column(dict.fromkeys(_POSITIVE, 1))[self.fitted] > 0

        to_heating = heating_per_flux(self.columns)
        clear_tolerance = np.interp(midpoints(self.columns.interface_pressure), *HEATING_TOLERANCE)
        tolerance = np.hypot(clear_tolerance, RELATIVE_TOLERANCE * np.diff(self.truth, axis=0) * to_heating)
        self.layer_weights = (to_heating / tolerance).astype(np.float32)

    def table(self, unknowns: np.ndarray) -> np.ndarray:
        table = self.guess.copy()
        start, change = _flat(table)[:, self.fitted], unknowns.T * self.spreads
        _flat(table)[:, self.fitted] = np.where(self.positive, start * np.exp(change), start + change)
        return table

    def cost(self, unknowns: np.ndarray, blocks: np.ndarray) -> float:
        table = self.table(unknowns)
        misfit = sum(np.sum(self._misfit(net.sum(0), block) ** 2) for block, net in self._fluxes(table, blocks))
        excess = (self._shares(table).sum(0) - 1) / SHARE_TOLERANCE
        return float(misfit / (blocks.size * WIDTH) + excess @ excess + PRIOR_WEIGHT * np.sum(unknowns**2))

    def normal_equations(self, unknowns: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the Gauss-Newton curvature and half the gradient of `cost`."""
        points = self.guess.size
        nudges = NUDGE * np.eye(self.fitted.size)[:, :, None]
        tables = np.concatenate([self.table(unknowns + nudge) for nudge in (0, *nudges)])

        def slopes(values: np.ndarray) -> np.ndarray:
            values = values.reshape(self.fitted.size + 1, points, -1)
            return (values[1:] - values[0]).reshape(unknowns.size, -1) * np.float32(1 / NUDGE)

        shares = self._shares(tables)
        jacobian = slopes(shares) / SHARE_TOLERANCE
        curvature = jacobian @ jacobian.T + PRIOR_WEIGHT * np.eye(unknowns.size)
        gradient = jacobian @ (shares[:points].sum(0) - 1) / SHARE_TOLERANCE + PRIOR_WEIGHT * unknowns.ravel()
        jacobians, misfits = [], []
        for block, net in self._fluxes(tables, blocks):
            jacobians.append(self._weighted(slopes(net).reshape(-1, LEVELS + 1, WIDTH), block))
            misfits.append(self._misfit(net[:points].sum(0), block))
            if len(misfits) == BLOCKS_PER_PRODUCT or block == blocks[-1]:
                jacobian = np.hstack(jacobians)
                curvature += jacobian @ jacobian.T / (blocks.size * WIDTH)
                gradient += jacobian @ np.hstack(misfits) / (blocks.size * WIDTH)
                jacobians, misfits = [], []
        return curvature, gradient

    def _fluxes(self, table: np.ndarray, blocks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        tables = (table, table[:0]) if self.spectrum == "longwave" else (table[:0], table)
        radiation = Radiation(Gases(), tables, by_point=True)
        outputs = [np.empty((rows, 1, WIDTH), np.float32) for rows in (LEVELS, LEVELS, 4)]
        for block in blocks:
            radiation.gases, inputs = self.columns.block(block)
            radiation.compute(*inputs, *outputs)
            yield block, radiation.net

    def _misfit(self, net: np.ndarray, block: int) -> np.ndarray:
        return self._weighted((net - self.truth[:, lanes_of(block)]).astype(np.float32), block)

    def _weighted(self, net: np.ndarray, block: int) -> np.ndarray:
        """Net fluxes (..., interface, lane) as heating rates and boundary fluxes, in units of their tolerances."""
        heating = np.diff(net, axis=-2) * self.layer_weights[:, lanes_of(block)]
        weighted = np.concatenate([heating, net[..., ::LEVELS, :] / FLUX_TOLERANCE], axis=-2)
        return weighted.reshape(*net.shape[:-2], -1)

    def _shares(self, table: np.ndarray) -> np.ndarray:
        """Each point's share of the sunlight, or of the emission at several temperatures."""
        if self.spectrum == "shortwave":
            return table["sunlight"][:, None].astype(float)
        return emission_shares(table, 7)


def fit(problem: Problem, iterations: int) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the table and its cost on the latest batch after each iteration."""
    rng = np.random.default_rng(0)
    unknowns = np.zeros((problem.fitted.size, problem.guess.size))
    damping = 100.0
    for progress in np.linspace(0, 1, iterations):
        size = min(int(24 * (problem.columns.blocks / 24) ** progress**4), problem.columns.blocks)
        blocks = rng.choice(problem.columns.blocks, size, replace=False)
        cost = problem.cost(unknowns, blocks)
        curvature, gradient = problem.normal_equations(unknowns, blocks)
        # A small batch supports only short steps, or the fit would chase its noise.
        damping = max(damping / 3, 2 / size)
        for _ in range(8):
            step = solve(curvature + damping * np.eye(unknowns.size), gradient, assume_a="sym").reshape(unknowns.shape)
            trial = problem.cost(unknowns - step, blocks)
            if trial < cost:
                unknowns, cost = unknowns - step, trial
                break
            damping *= 3
        yield problem.table(unknowns), cost
