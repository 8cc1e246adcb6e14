"""Standard test flows for the dynamical core, shared by its tests and its validation."""

import numpy as np

from aquaplanet.dynamics.core import Dynamics
from aquaplanet.dynamics.state import Atmosphere
from aquaplanet.grid import Grid
from hybridcam.constants import (
    EARTH_RADIUS,
    EARTH_ROTATION,
    GAS_CONSTANT_DRY,
    GRAVITY,
    HEAT_CAPACITY_DRY,
    REFERENCE_PRESSURE,
    SECONDS_PER_DAY,
    STEPS_PER_DAY,
)

DT = 1800.0


def coordinates(grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eta, latitude and longitude (radians) at every point."""
    eta, lat, lon = np.meshgrid(grid.hyam + grid.hybm, grid.latitudes, grid.longitudes, indexing="ij")
    return eta, np.radians(lat), np.radians(lon)


def distance(lat: np.ndarray, lon: np.ndarray, centre_lat: float, centre_lon: float) -> np.ndarray:
    """Along a great circle; all in radians."""
    cosine = np.sin(centre_lat) * np.sin(lat) + np.cos(centre_lat) * np.cos(lat) * np.cos(lon - centre_lon)
    return np.arccos(np.clip(cosine, -1, 1))


def rms(grid: Grid, field: np.ndarray) -> float:
    """Weighted by area and, if the field has levels, by their nominal mass."""
    mean = grid.global_mean(np.square(field))
    return float(np.sqrt(np.average(mean, weights=np.diff(grid.hyai + grid.hybi)) if mean.ndim else mean))


def baroclinic_jets(grid: Grid, perturbed: bool) -> tuple[Atmosphere, Dynamics]:
    """The balanced jets of Jablonowski and Williamson, with or without the bump of 1 m/s that starts their wave."""
    eta, lat, lon = coordinates(grid)
    speed = 35.0
    curvature = speed * (10 / 63 - 2 * np.sin(lat) ** 6 * (np.cos(lat) ** 2 + 1 / 3))
    rotation = EARTH_RADIUS * EARTH_ROTATION * (1.6 * np.cos(lat) ** 3 * (np.sin(lat) ** 2 + 2 / 3) - np.pi / 4)
    phase = (eta - 0.252) * np.pi / 2
    profile, at_ground = np.cos(phase) ** 1.5, np.cos((1 - 0.252) * np.pi / 2) ** 1.5

    u = speed * profile * np.sin(2 * lat) ** 2
    if perturbed:
        u += np.exp(-((10 * distance(lat, lon, np.radians(40), np.radians(20))) ** 2))
    temperature = 288 * eta ** (GAS_CONSTANT_DRY * 0.005 / GRAVITY) + 4.8e5 * np.maximum(0.2 - eta, 0) ** 5
    shear = 0.75 * np.pi * speed * np.sin(phase) * np.sqrt(np.cos(phase))
    temperature += eta * shear / GAS_CONSTANT_DRY * (2 * profile * curvature + rotation)
    ground = speed * at_ground * (at_ground * curvature + rotation)[0]
    pressure = np.full(ground.shape, REFERENCE_PRESSURE)
    return Atmosphere(u, 0 * u, temperature, 0 * u, pressure), Dynamics(grid, DT, ground)


class HeldSuarez:
    """Relaxation of temperature and drag near the ground. Heights use the nominal pressure of each level."""

    def __init__(self, grid: Grid) -> None:
        eta, lat, _ = coordinates(grid)
        near_ground = np.maximum(eta - 0.7, 0) / 0.3
        cooling = 1 / 40 + (1 / 4 - 1 / 40) * near_ground * np.cos(lat) ** 4
        self._grid = grid
        self._drag = np.exp(-near_ground / STEPS_PER_DAY).astype(np.float32)
        self._relaxation = -np.expm1(-cooling * DT / SECONDS_PER_DAY).astype(np.float32)
        self._surface = (315 - 60 * np.sin(lat) ** 2).astype(np.float32)
        self._stability = (10 * np.cos(lat) ** 2).astype(np.float32)

    def start(self) -> Atmosphere:
        """At rest in radiative equilibrium, with noise to break the symmetry."""
        pressure = np.full(self._grid.shape[1:], REFERENCE_PRESSURE, np.float32)
        noise = np.random.default_rng(0).normal(0, 0.1, self._grid.shape)
        return Atmosphere(0 * noise, 0 * noise, self._equilibrium(pressure) + noise, 0 * noise, pressure)

    def apply(self, atmosphere: Atmosphere) -> None:
        excess = atmosphere.temperature - self._equilibrium(atmosphere.surface_pressure)
        atmosphere.temperature -= self._relaxation * excess
        atmosphere.u *= self._drag
        atmosphere.v *= self._drag

    def _equilibrium(self, surface_pressure: np.ndarray) -> np.ndarray:
        height = np.log(self._grid.midpoint_pressure(surface_pressure) / REFERENCE_PRESSURE)
        exner = np.exp(GAS_CONSTANT_DRY / HEAT_CAPACITY_DRY * height)
        return np.maximum(200, (self._surface - self._stability * height) * exner)


def advance(atmosphere: Atmosphere, dynamics: Dynamics, days: float) -> None:
    for _ in range(round(days * STEPS_PER_DAY)):
        dynamics.step(atmosphere)


def moist_profile(eta: np.ndarray) -> np.ndarray:
    """Specific humidity that falls from 15 g/kg at the ground to a uniform stratosphere of 3e-6."""
    return np.maximum(0.015 * eta**4, 3e-6)


def moist_storms(grid: Grid) -> tuple[Atmosphere, Dynamics]:
    """The jets over flat ground, so out of balance, with moisture and noise: every term is at work from the start."""
    jets, _ = baroclinic_jets(grid, perturbed=True)
    eta, lat, lon = coordinates(grid)
    jets.humidity[:] = np.maximum(moist_profile(eta) * (np.cos(lat) * np.sin(2 * lon)) ** 2, moist_profile(eta).min())
    jets.temperature += np.random.default_rng(0).normal(0, 1, grid.shape)
    return jets, Dynamics(grid, DT)


def polar_night_jet(grid: Grid, speed: float) -> tuple[Atmosphere, Dynamics]:
    """The perturbed jets, with a balanced vortex added above 100 hPa that reaches `speed` on the top level at 55 N."""
    jets, dynamics = baroclinic_jets(grid, perturbed=True)
    eta, lat, _ = coordinates(grid)
    height = np.maximum(np.log(0.1 / eta), 0)
    added = speed * height / height.max() * np.exp(-(((lat - np.radians(55)) / np.radians(15)) ** 2))
    # Gradient-wind balance gives the change in geopotential, and hydrostatic balance that in temperature.
    force = added * (2 * EARTH_ROTATION * EARTH_RADIUS * np.sin(lat) + (added + 2 * jets.u) * np.tan(lat))
    geopotential = (0.5 * force - force.cumsum(axis=1)) * np.pi / grid.nlat
    jets.temperature -= np.gradient(geopotential, np.log(eta[:, 0, 0]), axis=0) / GAS_CONSTANT_DRY
    jets.u += added
    return jets, dynamics


def budgets(grid: Grid, atmosphere: Atmosphere) -> np.ndarray:
    """Dry air and vapour (kg/m2) and energy (J per kg of air) over flat ground, summed in float64."""
    u, v, temperature, humidity, pressure = (field.astype(np.float64) for field in vars(atmosphere).values())
    mass = grid.layer_thickness(pressure) / GRAVITY
    amounts = np.stack([1 - humidity, humidity, HEAT_CAPACITY_DRY * temperature + 0.5 * (u**2 + v**2)])
    dry, water, energy = grid.global_mean((mass * amounts).sum(axis=1))
    return np.array([dry, water, energy / (dry + water)])
