"""The whole emulated region on single columns: budgets, equilibrium, and independence of the batch."""

import numpy as np
import pytest

from aquaplanet.cloud_model.hydrometeors import rain_share
from aquaplanet.cloud_model.settings import CloudModelSettings
from aquaplanet.forcing import ozone_profile
from aquaplanet.grid import Grid
from aquaplanet.physics.superparameterization import Superparameterization
from aquaplanet.physics.surface import surface_fluxes
from aquaplanet.storage.analytic_start import analytic_start
from aquaplanet.thermodynamics import saturation_over_water, specific_humidity
from cam_mods.radiation.gases import Gases
from hybridcam.constants import GRAVITY, HEAT_CAPACITY_DRY, LATENT_FUSION, LATENT_VAPORISATION

DT = 1800.0
GRID = Grid(16, 32)


class Columns:
    """Columns over a fixed sea, in a steady wind and sunlight, which only the emulated region changes."""

    def __init__(self, sea_temperature, chosen=slice(None), **settings):
        sea = np.broadcast_to(np.float32(sea_temperature), 16)
        start = analytic_start(GRID, np.repeat(sea[:, None], 32, axis=1), seed=0)
        pressure = start.surface_pressure[:, 0]
        profiles = {"T": start.temperature[..., 0], "Q": start.humidity[..., 0]}
        profiles |= {"PINT": GRID.interface_pressure(pressure), "PMID": GRID.midpoint_pressure(pressure), "TS": sea}
        profiles["O3VMR"] = ozone_profile(np.zeros(16), profiles["PMID"][..., None])[..., 0]
        profiles |= {"U": np.full((30, 16), 5), "V": np.zeros((30, 16))}
        profiles |= {"SOLIN": np.full((2, 16), 410), "COSZRS": np.full((2, 16), 0.74)}
        self.now = {name: np.array(values[..., chosen], np.float32) for name, values in profiles.items()}
        self.mass = np.diff(self.now["PINT"], axis=0).astype(float) / GRAVITY
        self.physics = Superparameterization(CloudModelSettings(**settings), Gases(), np.arange(16)[chosen], DT)

    def step(self, cooling=0.0):
        now = self.now
        now["T"][12:] -= cooling * DT
        lowest = (now[name][-1] for name in ("U", "V", "T", "Q", "PMID", "PINT"))
        fluxes = surface_fluxes(*lowest, now["TS"], DT)
        now["SHFLX"], now["LHFLX"] = fluxes.sensible, fluxes.latent
        result = self.physics.step(now)
        now["T"] += DT * result["DT"]
        now["Q"] += DT * result["DQ"]
        return result | {"SHFLX": fluxes.sensible, "LHFLX": fluxes.latent}

    def condensate(self, acceleration):
        """All and frozen condensate (kg/m2), with precipitation counted as the accelerated budgets count it."""
        cells = self.physics.cross_sections()
        falling = acceleration * cells["CRM_QP"]
        total = cells["CRM_QC"] + cells["CRM_QI"] + falling
        frozen = cells["CRM_QI"] + falling * (1 - rain_share(cells["CRM_T"]))
        return np.array([(self.mass[2:] * water.mean(axis=1)).sum(axis=0) for water in (total, frozen)])


@pytest.mark.parametrize("acceleration", [1, 2])
def test_water_and_energy_budgets_close_in_rain_and_snow(acceleration):
    columns = Columns(np.linspace(272, 304, 16), crm_accel_factor=acceleration - 1)
    for _ in range(24):
        columns.step(cooling=1e-4)
    before = columns.condensate(acceleration)
    results = [columns.step(cooling=1e-4) for _ in range(24)]
    stored, stored_ice = (columns.condensate(acceleration) - before) / (24 * DT)
    mean = {name: np.mean([result[name] for result in results], axis=0, dtype=float) for name in results[0]}
    rain, snow = 1000 * mean["PRECT"], 1000 * mean["PRECSC"]
    assert rain.min() * 86400 > 1
    assert snow[0] > 0.5 * rain[0]

    moistening, heating = (columns.mass * mean["DQ"]).sum(axis=0), (columns.mass * mean["DT"]).sum(axis=0)
    water_error = LATENT_VAPORISATION * (moistening + stored + rain) - mean["LHFLX"]
    assert abs(water_error).max() < 0.05  # W/m2
    gain = HEAT_CAPACITY_DRY * heating + LATENT_VAPORISATION * moistening - LATENT_FUSION * (stored_ice + snow)
    supply = mean["FSNT"] - mean["FSNS"] - mean["FLNT"] + mean["FLNS"] + mean["SHFLX"] + mean["LHFLX"]
    assert abs(gain - supply).max() < 0.1
    assert columns.now["Q"].min() >= 0


def test_radiative_convective_equilibrium_is_near_a_moist_adiabat():
    columns = Columns(300.0, crm_accel_factor=3, crm_rad_columns=8)
    results = [columns.step() for _ in range(40 * 48)][-10 * 48 :]
    mean = {name: np.mean([result[name] for result in results], axis=0).mean(axis=-1) for name in results[0]}
    rain = 1000 * mean["PRECT"]
    assert 2 < rain * 86400 < 4.5
    assert LATENT_VAPORISATION * rain == pytest.approx(mean["LHFLX"], rel=0.05)
    cooling = mean["FLNT"] - mean["FLNS"] - mean["FSNT"] + mean["FSNS"]
    assert LATENT_VAPORISATION * rain + mean["SHFLX"] == pytest.approx(cooling, rel=0.1)

    temperature, humidity, pressure = (columns.now[name].mean(axis=1) for name in ("T", "Q", "PMID"))
    assert 296.5 < temperature[-1] < 299.5
    assert 185 < temperature.min() < 210
    assert 4000 < pressure[temperature.argmin()] < 15000
    assert 25 < (columns.mass.mean(axis=1) * humidity).sum() < 55
    # Along a moist adiabat the saturated moist static energy is constant. Entrainment holds it below the surface air's.
    layers = 287.04 * temperature * columns.mass.mean(axis=1) * GRAVITY / pressure
    dry_energy = HEAT_CAPACITY_DRY * temperature + layers[::-1].cumsum()[::-1] - layers / 2
    saturated = dry_energy + LATENT_VAPORISATION * specific_humidity(saturation_over_water(temperature)[0], pressure)
    parcel = (dry_energy + LATENT_VAPORISATION * humidity)[-3:].mean()
    middle = (pressure > 25000) & (pressure < 70000)
    assert np.ptp(saturated[middle]) < 0.25 * np.ptp(dry_energy[middle])
    assert 0 < parcel - saturated[middle].mean() < 15000  # J/kg


def test_a_column_ignores_its_companions_and_restarts_exactly():
    sea = np.linspace(275, 304, 16)
    together, apart = Columns(sea), Columns(sea, chosen=[15, 2, 9])
    for step in range(12):
        if step == 7:
            memory = apart.physics.memory()
            apart.physics = Superparameterization(CloudModelSettings(), Gases(), np.array([15, 2, 9]), DT)
            apart.physics.restore(memory)
        expected, result = together.step(cooling=3e-4), apart.step(cooling=3e-4)
    assert result["PRECT"].max() > 0
    for name, values in result.items():
        np.testing.assert_array_equal(values, expected[name][..., [15, 2, 9]], err_msg=name)


def test_the_sea_warms_and_moistens_even_a_bone_dry_column_without_negative_water():
    columns = Columns(300.0)
    for _ in range(8):
        columns.step(cooling=3e-4)
    columns.now["Q"][:] = 0
    result = columns.step()
    assert columns.now["Q"].min() >= 0
    assert columns.physics.cross_sections()["CRM_QV"].min() >= 0
    # Eddies decide which level keeps the evaporated water, but air so dry cannot rain it out.
    assert ((columns.mass * result["DQ"]).sum(axis=0) > 0.99 * result["LHFLX"] / LATENT_VAPORISATION).all()
