"""A column's linearised physics, alone and coupled to gravity waves, after Brenowitz et al. (2020).

The waves are hydrostatic and two-dimensional, without rotation or mean wind, between rigid lids. For exp(ikx):

    dT/dt = (kappa T/p - dT/dp) omega + heating
    dq/dt = -(dq/dp) omega + moistening
    d2/dp2 (d omega/dt + damping omega) = k^2 R T'/p

As in a host, a step is dynamics and then physics, whose tendencies the next step may have as inputs. The modes are the
eigenvectors of that step, so they include what memory and a finite step do to stability.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hybridcam.constants import GAS_CONSTANT_DRY, HEAT_CAPACITY_DRY, STEP_SECONDS

DAMPING = 1 / (2 * 86400)  # of the wind, 1/s


@dataclass(frozen=True, eq=False)
class BasicState:
    """Profiles, top first."""

    interfaces: np.ndarray  # Pa
    temperature: np.ndarray  # K
    humidity: np.ndarray  # kg/kg

    @property
    def pressure(self) -> np.ndarray:
        return (self.interfaces[1:] + self.interfaces[:-1]) / 2


@dataclass(frozen=True, eq=False)
class Modes:
    """The fastest-growing first."""

    growth: np.ndarray  # 1/s
    frequency: np.ndarray  # rad/s, not negative
    temperature: np.ndarray  # (mode, level), complex
    humidity: np.ndarray


def _second_derivative(state: BasicState) -> np.ndarray:
    """d2/dp2 at the midpoints, of a field that is zero at both lids."""
    gaps = np.diff([state.interfaces[0], *state.pressure, state.interfaces[-1]])
    slope = np.diff(np.eye(gaps.size + 1), axis=0)[:, 1:-1] / gaps[:, None]
    return np.diff(slope, axis=0) / ((gaps[1:] + gaps[:-1]) / 2)[:, None]


def _wave_operator(state: BasicState, wavenumber: float, damping: float) -> np.ndarray:
    """The rate of change of (T, q, omega) without physics."""
    p, n = state.pressure, state.pressure.size
    stability = GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY * state.temperature / p - np.gradient(state.temperature, p)
    operator = np.zeros((3 * n, 3 * n))
    # A host's dry adjustment removes unstable layers, which would overturn here whatever the network did.
    operator[:n, 2 * n :] = np.diag(np.maximum(stability, 0))
    operator[n : 2 * n, 2 * n :] = np.diag(-np.gradient(state.humidity, p))
    operator[2 * n :, :n] = wavenumber**2 * linalg.solve(_second_derivative(state), np.diag(GAS_CONSTANT_DRY / p))
    operator[2 * n :, 2 * n :] = -damping * np.eye(n)
    return operator


def find_modes(
    state: BasicState, response: np.ndarray, memory: np.ndarray, wavelength: float | None, damping: float = DAMPING
) -> Modes:
    """The modes of one wavelength in m, or with None those of the column alone.

    `response` is d(heating, moistening)/d(T, q), and `memory` their derivative by the last step's tendencies.
    """
    n = state.pressure.size
    dynamics = np.eye(2 * n)
    if wavelength:
        dynamics = linalg.expm(STEP_SECONDS * _wave_operator(state, 2 * np.pi / wavelength, damping))
    # The vector is T, q, any omega, and those of the last step's increments that the network reads.
    remembered = memory.any(axis=0)
    increments = np.hstack([STEP_SECONDS * response @ dynamics[: 2 * n], memory[:, remembered]])
    step = np.vstack([np.pad(dynamics, ((0, 0), (0, int(remembered.sum())))), increments[remembered]])
    step[: 2 * n] += increments
    factors, vectors = linalg.eig(step)
    order = [i for i in np.argsort(-np.abs(factors)) if factors[i].imag >= 0 and factors[i]]  # one of each mirror pair
    rates, shapes = np.log(factors[order]) / STEP_SECONDS, vectors.T[order]
    return Modes(rates.real, np.abs(rates.imag), shapes[:, :n], shapes[:, n : 2 * n])
