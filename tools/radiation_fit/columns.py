"""Random aquaplanet columns, from formulae alone, with clouds like those of the cloud model."""

from dataclasses import dataclass, fields
from pathlib import Path

import netCDF4
import numpy as np

from aquaplanet.forcing import ozone_profile
from aquaplanet.grid import LEVELS, Grid
from aquaplanet.simd.lanes import WIDTH
from cam_mods.radiation.gases import FITTED_RANGE, SPCAM3_AMOUNTS, Gases
from hybridcam.constants import FREEZING_POINT

JANUARY_SUN = 1413.0  # W/m2, facing the sun


@dataclass(frozen=True)
class Columns:
    """Inputs of `Radiation.compute`, as (level, column) or (column,). Each block of WIDTH columns shares its gases."""

    interface_pressure: np.ndarray
    temperature: np.ndarray
    humidity: np.ndarray
    cloud_liquid: np.ndarray
    cloud_ice: np.ndarray
    ozone: np.ndarray
    surface_temperature: np.ndarray
    insolation: np.ndarray
    cos_zenith: np.ndarray
    gas_amounts: np.ndarray  # (gas, column), in the order of Gases

    @property
    def blocks(self) -> int:
        return self.insolation.size // WIDTH

    def block(self, index: int) -> tuple[Gases, list[np.ndarray]]:
        """One block's gases and its input arrays for `Radiation.compute`, with one cloud-model column each."""
        *arrays, amounts = (getattr(self, field.name)[..., lanes_of(index)] for field in fields(self))
        arrays[1:5] = [array[:, None] for array in arrays[1:5]]
        return Gases(*amounts[:, 0]), [np.ascontiguousarray(array, np.float32) for array in arrays]


def lanes_of(block: int) -> slice:
    return slice(block * WIDTH, (block + 1) * WIDTH)


def midpoints(interfaces: np.ndarray) -> np.ndarray:
    return (interfaces[1:] + interfaces[:-1]) / 2


def saturation(temperature: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """Saturation humidity by Clausius-Clapeyron, over ice below freezing. It only shapes the samples."""
    latent_heat_in_kelvin = np.where(temperature > FREEZING_POINT, 5360.0, 6140.0)
    return np.minimum(
        0.622 * 611 / pressure * np.exp(latent_heat_in_kelvin * (1 / FREEZING_POINT - 1 / temperature)), 0.1
    )


def random_columns(blocks: int, seed: int, *, vary_gases: bool = False, warming: float | None = None) -> Columns:
    """Sunlit columns from pole to pole, a quarter of them clear, over seas warmed by `warming` (or -6 to +10 K)."""
    rng = np.random.default_rng(seed)
    count = blocks * WIDTH
    latitude = np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    tropical = np.cos(np.radians(1.5 * np.minimum(np.abs(latitude), 60))) ** 1.4
    offset = rng.uniform(-6, 10, count)
    sea = FREEZING_POINT + 2 + 27 * tropical + (offset if warming is None else warming)
    interfaces = Grid(16, 32).interface_pressure(rng.normal(97500 + 1500 * tropical, 1700 - 1100 * tropical))
    pressure = midpoints(interfaces)
    temperature, tropopause = _temperature(rng, pressure, interfaces[-1], sea, tropical)
    liquid, ice = random_clouds(rng, pressure, temperature, tropopause)
    humidity = _humidity(rng, pressure, temperature, tropopause, cloudy=liquid + ice > 1e-6)
    ozone = ozone_profile(latitude, pressure) * np.exp(0.12 * _smooth_noise(rng, count, 4))
    cos_zenith = rng.uniform(0.01, 1, count)
    amounts = np.outer(SPCAM3_AMOUNTS, np.ones(blocks)) * (_gas_multiples(rng, blocks) if vary_gases else 1)
    sun = JANUARY_SUN * cos_zenith
    return Columns(
        interfaces, temperature, humidity, liquid, ice, ozone, sea, sun, cos_zenith, amounts.repeat(WIDTH, 1)
    )


def history_columns(path: Path, blocks: int, seed: int) -> Columns:
    """Columns drawn from CAM history, by day and night, with random clouds and a sea 1.5 K warmer than the air."""
    rng = np.random.default_rng(seed)
    count = blocks * WIDTH
    with netCDF4.Dataset(path) as history:
        history.set_auto_mask(False)
        shape = history["SOLIN"].shape
        time, lat, lon = np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape)
        temperature, humidity, ozone, surface_pressure, insolation, cos_zenith = (
            history[name][:][time, ..., lat, lon].T.astype(float)
            for name in ("NNTBSP", "NNQBSP", "O3VMR", "NNPSBSP", "SOLIN", "COSZRS")
        )
    interfaces = Grid(16, 32).interface_pressure(surface_pressure)
    liquid, ice = random_clouds(rng, midpoints(interfaces), temperature, 15000)
    sun, amounts = insolation * (cos_zenith > 0), np.outer(SPCAM3_AMOUNTS, np.ones(count))
    return Columns(
        interfaces, temperature, humidity, liquid, ice, ozone, temperature[-1] + 1.5, sun, cos_zenith, amounts
    )


def random_clouds(
    rng: np.random.Generator, pressure: np.ndarray, temperature: np.ndarray, tropopause: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Cloud liquid and ice (kg/kg): any overlap of low cloud, mid-level cloud, cirrus and deep towers."""
    count = pressure.shape[1]
    condensate = np.zeros_like(pressure)
    for chance, highest_top, lowest_top, greatest_depth, least, most in (
        (0.40, 65000, 97000, 15000, 5e-6, 6e-4),
        (0.15, 35000, 70000, 20000, 2e-6, 3e-4),
        (0.45, tropopause, 40000, 15000, 1e-7, 1e-4),
        (0.08, tropopause, 55000, 80000, 3e-5, 8e-4),
    ):
        top = highest_top + (lowest_top - highest_top) * rng.random(count)
        inside = (pressure > top) & (pressure < top + 2000 + greatest_depth * rng.random(count))
        amount = np.exp(rng.uniform(np.log(least), np.log(most), count) + 0.7 * _smooth_noise(rng, count, 1))
        condensate += inside * (rng.random(count) < chance) * np.minimum(amount, 2e-3)
    liquid_share = np.clip((temperature - rng.uniform(253, 263, count)) / 10, 0, 1)
    return condensate * liquid_share, 0.6 * condensate * (1 - liquid_share)


def _smooth_noise(rng: np.random.Generator, count: int, levels: float) -> np.ndarray:
    """Unit-variance noise (level, column) that is correlated over about `levels` levels."""
    level = np.arange(LEVELS)
    weights = np.exp(-np.abs(level[:, None] - level) / levels)
    return weights / np.linalg.norm(weights, axis=1, keepdims=True) @ rng.normal(size=(LEVELS, count))


def _temperature(
    rng: np.random.Generator, pressure: np.ndarray, surface_pressure: np.ndarray, sea: np.ndarray, tropical: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A troposphere whose lapse rate steepens with height under a stratosphere; also the tropopause pressure."""
    count = sea.size
    tropopause = (26000 - 17000 * tropical) * np.exp(rng.normal(0, 0.15, count))
    coldest = 213 - 21 * tropical + rng.normal(0, 5, count)
    air = sea - rng.normal(1.5, 1, count) - (1 - tropical) * rng.exponential(2, count)
    height = np.minimum(np.log(surface_pressure / pressure) / np.log(surface_pressure / tropopause), 1)
    bend = rng.uniform(-0.5, 0.2, count) + 0.2 * tropical
    troposphere = air + (coldest - air) * (height - bend * height * (1 - height) * (1 - 2 * height))
    rise = np.maximum(np.log(tropopause / pressure) / np.log(tropopause / pressure[0]), 0)
    top = np.where(rng.random(count) < 0.8 + 0.2 * tropical, rng.normal(243, 14, count), rng.uniform(165, 215, count))
    temperature = troposphere + (top - coldest) * rise ** (rng.uniform(0.8, 2.2, count) - 0.3 * tropical)
    temperature += (2 + 3 * rise) * _smooth_noise(rng, count, 3) * np.minimum(0.3 + 4 * height, 1)
    # Level-to-level roughness: inversions and convective cells below, and the zigzags of initial files above.
    temperature += (0.6 + 9 * rise) * rng.random(count) * rng.normal(size=pressure.shape)
    return temperature, tropopause


def _humidity(
    rng: np.random.Generator, pressure: np.ndarray, temperature: np.ndarray, tropopause: np.ndarray, cloudy: np.ndarray
) -> np.ndarray:
    """Saturated in cloud and moist near the sea, under a stratosphere that holds from 5e-7 to 1e-4 kg/kg."""
    count = tropopause.size
    near_sea = 1 / (1 + np.exp((rng.uniform(70000, 92000, count) - pressure) / 2500))
    aloft = rng.normal(-0.1, 1, count) + _smooth_noise(rng, count, 2)
    logit = aloft + near_sea * (1.5 + 0.6 * _smooth_noise(rng, count, 3) - aloft)
    troposphere = np.where(cloudy, 1, 1 / (1 + np.exp(-logit))) * saturation(temperature, pressure)
    usual = np.where(rng.random(count) < 0.6, rng.uniform(0.7, 4, count), np.exp(rng.uniform(0, np.log(100), count)))
    stratosphere = 1e-6 * usual * np.exp(0.25 * _smooth_noise(rng, count, 3))
    blend = np.clip(np.log(tropopause / pressure) / 0.6 + 0.3, 0, 1)
    return np.maximum(troposphere ** (1 - blend) * stratosphere**blend, 5e-7)


def _gas_multiples(rng: np.random.Generator, blocks: int) -> np.ndarray:
    """Multiples of SPCAM3's amounts (gas, block): exactly those in 40% of blocks, else anywhere in the range."""
    least, most = np.array(list(FITTED_RANGE.values())).T[:, :, None]
    place = np.clip(rng.uniform(-0.1, 1.1, (len(FITTED_RANGE), blocks)), 0, 1)
    multiples = least + (most - least) * place
    multiples[0] = least[0] * (most[0] / least[0]) ** place[0]
    return np.where(rng.random(blocks) < 0.4, 1, multiples)
