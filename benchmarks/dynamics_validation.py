"""The long checks of the dynamical core, whose results are in docs/dynamics.md.

./run python -m benchmarks.dynamics_validation steady|wave|held-suarez|budgets|stress [--nlat 64] [--days N]
"""

import click
import numpy as np
from threadpoolctl import threadpool_limits

from aquaplanet.dynamics.core import Dynamics
from aquaplanet.grid import Grid
from hybridcam.constants import STEPS_PER_DAY
from tools import idealised_flows as flows
from tools.idealised_flows import DT, advance, rms

SPIN_UP_DAYS = 40


def steady(grid: Grid, days: int = 30) -> None:
    """The balanced jets should stay as they are."""
    atmosphere, dynamics = flows.baroclinic_jets(grid, perturbed=False)
    start = atmosphere.u.copy()
    print("day  RMS of u in m/s: departure from the zonal mean, change in the zonal mean")
    for day in range(1, days + 1):
        advance(atmosphere, dynamics, 1)
        zonal = atmosphere.u.mean(axis=-1, keepdims=True)
        print(f"{day:3} {rms(grid, atmosphere.u - zonal):9.5f} {rms(grid, zonal - start):7.3f}")


def wave(grid: Grid, days: int = 10) -> None:
    atmosphere, dynamics = flows.baroclinic_jets(grid, perturbed=True)
    print("day  surface pressure in hPa: lowest, highest; position of the lowest")
    for day in range(1, days + 1):
        advance(atmosphere, dynamics, 1)
        pressure = atmosphere.surface_pressure / 100
        j, i = np.unravel_index(pressure.argmin(), pressure.shape)
        print(
            f"{day:3} {pressure.min():7.2f} {pressure.max():8.2f} {grid.latitudes[j]:5.1f}N {grid.longitudes[i]:5.1f}E"
        )


def held_suarez(grid: Grid, days: int = 120) -> None:
    """Extremes of the zonal-mean climate, with the two hemispheres averaged."""
    if days <= SPIN_UP_DAYS:
        raise click.UsageError(f"the first {SPIN_UP_DAYS} days are spin-up, so --days must be more")
    forcing, dynamics = flows.HeldSuarez(grid), Dynamics(grid, DT)
    atmosphere = forcing.start()
    daily = []
    for _ in range(days):
        for _ in range(STEPS_PER_DAY):
            forcing.apply(atmosphere)
            dynamics.step(atmosphere)
        fields = np.stack([atmosphere.u, atmosphere.v, atmosphere.temperature], dtype=np.float64)
        zonal = fields.mean(axis=-1)
        u, v, t = fields - zonal[..., None]
        daily.append([zonal[0], zonal[2], *np.mean([t * t, (u * u + v * v) / 2, u * v, t * v], axis=-1)])
    print_climate(grid, np.array(daily)[SPIN_UP_DAYS:])


def print_climate(grid: Grid, daily: np.ndarray) -> None:
    """`daily` is (day, quantity, level, latitude): zonal means of u, T, T'T', eddy kinetic energy, u'v' and T'v'."""
    half = grid.nlat // 2
    mean = daily.mean(axis=0)
    mirrored = np.array([1, 1, 1, 1, -1, -1])[:, None, None] * mean[..., half - 1 :: -1]
    u, temperature, variance, kinetic, momentum, heat = (mean[..., half:] + mirrored) / 2
    lowest = np.arange(grid.nlev)[:, None] == grid.nlev - 1
    extremes = {
        "jet, m/s": u,
        "surface westerlies, m/s": u * lowest,
        "surface easterlies, m/s": -u * lowest,
        "warmest air, K": temperature,
        "eddy temperature variance, K2": variance,
        "eddy kinetic energy, m2/s2": kinetic,
        "eddy momentum flux, m2/s2": momentum,
        "eddy heat flux, K m/s": heat,
    }
    for name, field in extremes.items():
        k, j = np.unravel_index(field.argmax(), field.shape)
        pressure = 1000 * (grid.hyam + grid.hybm)[k]
        print(f"{name:30} {field.max():6.1f} at {grid.latitudes[half + j]:4.1f} degrees, {pressure:3.0f} hPa")


def budgets(grid: Grid, days: int = 120) -> None:
    """Storms under Held-Suarez forcing move vapour about. The troposphere is kept moist and the tropopause dry.

    All air enters the stratosphere with 3e-6 kg/kg, so any other value there is made by the numerics.
    """
    forcing = flows.HeldSuarez(grid)
    atmosphere, dynamics = flows.moist_storms(grid)
    start = atmosphere.humidity.copy()
    tropopause = np.flatnonzero(grid.hyam + grid.hybm < 0.11)[-1]
    errors, repairs, lowest = [], [], np.inf
    for _ in range(days * STEPS_PER_DAY):
        forcing.apply(atmosphere)
        atmosphere.humidity[tropopause] = start[tropopause]
        atmosphere.humidity[tropopause:] += (start - atmosphere.humidity)[tropopause:] / (5 * STEPS_PER_DAY)
        before = flows.budgets(grid, atmosphere)
        dynamics.step(atmosphere)
        after = flows.budgets(grid, atmosphere)
        errors.append([after[0], *(after / before - 1)[1:]])
        repairs.append(dynamics.repairs)
        lowest = min(lowest, atmosphere.humidity.min())
    dry, water, energy = np.transpose(errors)
    print(f"dry mass: largest relative change {np.abs(dry / dry[0] - 1).max():.1e}")
    for name, error in (("water", water), ("energy", energy)):
        print(f"{name}: relative change in a step at most {np.abs(error).max():.1e}, summed {error.sum():.1e}")
    added, warming = STEPS_PER_DAY * np.mean(repairs, axis=0)
    print(f"the fixers add {100 * added:.2f}% of the water and {warming:.4f} K a day")
    stratosphere = atmosphere.humidity[: tropopause - 1]
    print(f"lowest humidity {lowest:.3e}; stratosphere at the end {stratosphere.min():.4e} to {stratosphere.max():.4e}")


def stress(grid: Grid, days: int = 10) -> None:
    """A very fast jet, and heating such as a poor network gives."""
    eta, lat, lon = flows.coordinates(grid)
    random = np.random.default_rng(0)
    storm = np.sin(np.pi * eta) * np.exp(-((flows.distance(lat, lon, 0.1, 1.0) / 0.1) ** 2))
    heatings = {
        "jet of 180 m/s": lambda: 0.0,
        "and white noise of 2 K a step": lambda: 2 * random.standard_normal(grid.shape, np.float32),
        "and a storm of 200 K a day": lambda: 200 / STEPS_PER_DAY * storm,
    }
    for name, heating in heatings.items():
        atmosphere, dynamics = flows.polar_night_jet(grid, 180.0)
        extremes = []
        for _ in range(days * STEPS_PER_DAY):
            atmosphere.temperature += heating()
            dynamics.step(atmosphere)
            speed = np.hypot(atmosphere.u, atmosphere.v).max()
            extremes.append([speed, -atmosphere.temperature.min(), atmosphere.temperature.max()])
        fastest, cold, warmest = np.max(extremes, axis=0)
        print(f"{name:30} wind to {fastest:.0f} m/s ({speed:.0f} at the end), {-cold:.0f} to {warmest:.0f} K")


CHECKS = {"steady": steady, "wave": wave, "held-suarez": held_suarez, "budgets": budgets, "stress": stress}


@click.command()
@click.argument("check", type=click.Choice(list(CHECKS)))
@click.option("--nlat", default=64, show_default=True)
@click.option("--days", type=click.IntRange(min=1), help="Default: that of docs/dynamics.md.")
def main(check: str, nlat: int, days: int | None) -> None:
    """Run one long check of the dynamical core."""
    with threadpool_limits(1):
        CHECKS[check](Grid(nlat, 2 * nlat), *([days] if days else []))


if __name__ == "__main__":
    main()
