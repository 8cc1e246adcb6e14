"""The emulated region of a reference run: surface fluxes enter the lowest level, then cloud models and radiation act.

Each host column keeps a cloud model. Over a step it is forced by the difference between the host column and its own
mean, and the host then takes that mean (Khairoutdinov, Randall and DeMott 2005). The host carries vapour alone;
condensate stays in the cloud model. There is no momentum feedback.
"""

from collections.abc import Mapping, Set

import numpy as np

from aquaplanet.cloud_model import state as fields
from aquaplanet.cloud_model.column import face_volumes
from aquaplanet.cloud_model.microphysics import liquid_share
from aquaplanet.cloud_model.pressure import fourier_modes
from aquaplanet.cloud_model.settings import CloudModelSettings
from aquaplanet.cloud_model.state import LEVELS
from aquaplanet.cloud_model.stepping import SURFACE_ICE, SURFACE_WATER, TOTALS, WORK_FIELDS, advance, shift_reference
from aquaplanet.grid import LEVELS as HOST_LEVELS
from aquaplanet.physics.region import Arrays
from aquaplanet.ranks import Rows
from aquaplanet.simd.kernels import kernel
from aquaplanet.simd.lanes import WIDTH, as_lanes, broadcast, lane_zeros
from cam_mods.radiation.gases import Gases
from cam_mods.radiation.scheme import Radiation
from hybridcam.constants import GRAVITY, HEAT_CAPACITY_DRY, LATENT_VAPORISATION, WATER_DENSITY

TOP = HOST_LEVELS - LEVELS  # host levels above the cloud model, which radiation alone changes
SEED_NOISE = 0.02 * np.arange(1, 6)  # K, on the five lowest levels


@kernel
def _add_half_mean(values_array: np.ndarray, total_array: np.ndarray) -> None:
    """Add half the horizontal mean of (field, level, x, lane) to (field, level, lane)."""
    values, total = as_lanes(values_array), as_lanes(total_array)
    for field in range(values.shape[0]):
        for k in range(values.shape[1]):
            across = broadcast(0.0)
            for i in range(values.shape[2]):
                across += values[field, k, i]
            total[field, k] += across * (0.5 / values.shape[2])


class Superparameterization:
    """The cloud models of the given global columns, in blocks of 16. No column's result depends on the others."""

    def __init__(self, settings: CloudModelSettings, gases: Gases, columns: np.ndarray, dt: float) -> None:
        self._settings, self._columns, self._dt = settings, np.asarray(columns), float(dt)
        self._radiation = Radiation(gases)
        self._modes = fourier_modes(settings.crm_nx, settings.crm_dx)
        self._started = False
        blocks = -(-len(columns) // WIDTH)
        self._padded = np.minimum(np.arange(blocks * WIDTH), len(columns) - 1)  # spare lanes repeat the last column
        nx, groups = settings.crm_nx, settings.crm_rad_columns or settings.crm_nx
        self._state = lane_zeros((blocks, fields.STATE_FIELDS, LEVELS + 1, nx))
        self._means = lane_zeros((blocks, fields.MEAN_PROFILES, LEVELS))
        self._seen = lane_zeros((blocks, fields.SEEN_FIELDS, HOST_LEVELS, groups))
        self._host = lane_zeros((blocks, fields.HOST_PROFILES, LEVELS + 1))
        self._stored = {"state": self._state, "means": self._means, "seen": self._seen, "host": self._host}
        self._work = lane_zeros((WORK_FIELDS, LEVELS + 1, nx))
        self._heating = lane_zeros((3, HOST_LEVELS, groups))  # longwave, shortwave, both
        self._fluxes = lane_zeros((4, groups))

    def step(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """The region's tendencies and diagnostics over one host step. Arrays are (level, column) or (column,)."""
        given = {name: self._to_blocks(values) for name, values in inputs.items()}
        lowest_mass = (given["PINT"][:, -1] - given["PINT"][:, -2]) / GRAVITY
        surface_heating = given["SHFLX"] / (HEAT_CAPACITY_DRY * lowest_mass)
        temperature, humidity = given["T"].copy(), given["Q"].copy()
        temperature[:, -1] += self._dt * surface_heating
        humidity[:, -1] += self._dt * given["LHFLX"] / (LATENT_VAPORISATION * lowest_mass)
        if not self._started:
            self._start(temperature, np.maximum(humidity, 0), given["U"])
        self._force(given, temperature, humidity)

        results = [self._step_block(block, given) for block in range(len(self._state))]
        outputs = {name: np.stack([result[name] for result in results]) for name in results[0]}
        heating, moistening = outputs["QRL"] + outputs["QRS"], np.zeros_like(humidity)
        heating[:, TOP:] = self._means[:, fields.MEAN_WARMTH] / self._dt
        heating[:, -1] += surface_heating
        # The margin keeps the host's float32 update from rounding to below zero.
        vapour = np.maximum(self._means[:, fields.MEAN_VAPOUR], 1e-6 * given["Q"][:, TOP:])
        moistening[:, TOP:] = (vapour - given["Q"][:, TOP:]) / self._dt
        return {
            name: self._to_columns(values) for name, values in (outputs | {"DT": heating, "DQ": moistening}).items()
        }

    def answer(self, inputs: Rows, names: Set[str]) -> Rows:
        """`step` as a message between ranks, with only the results that are named."""
        outputs = self.step(inputs.arrays())
        if any(name.startswith("CRM_") for name in names):
            outputs |= self.cross_sections()
        return Rows.of({name: values for name, values in outputs.items() if name in names})

    def memory(self) -> Arrays:
        """All that a restart needs, with the column as the leading axis."""
        if not self._started:
            return {}
        return {name: np.moveaxis(self._to_columns(values), -1, 0) for name, values in self._stored.items()}

    def restore(self, memory: Mapping[str, np.ndarray]) -> None:
        self._started = bool(memory)
        for name, values in memory.items():
            self._stored[name][...] = self._to_blocks(np.moveaxis(values, 0, -1))

    def cross_sections(self) -> Arrays:
        """The cloud models' fields as (level, x, column), top level first, with the winds at cell centres."""
        state = self._state[:, :, :LEVELS]
        temperature = self._host[:, fields.HOST_TEMPERATURE, :LEVELS, None] + state[:, fields.WARMTH]
        cloud, wind = state[:, fields.CLOUD], state[:, fields.WIND]
        liquid = cloud * liquid_share(temperature)
        ascent = -self._state[:, fields.DESCENT] * np.stack([face_volumes(host) for host in self._host])[:, :, None]
        sections = {
            "CRM_U": 0.5 * (wind + np.roll(wind, -1, axis=2)),
            "CRM_W": 0.5 * (ascent[:, :-1] + ascent[:, 1:]),
            "CRM_T": temperature,
            "CRM_QV": state[:, fields.WATER] - cloud,
            "CRM_QC": liquid,
            "CRM_QI": cloud - liquid,
            "CRM_QP": state[:, fields.PRECIPITATION],
        }
        return {name: self._to_columns(values) for name, values in sections.items()}

    def _to_blocks(self, values: np.ndarray) -> np.ndarray:
        """(..., column) to (block, ..., lane)."""
        lanes = values.take(self._padded, axis=-1).reshape(*values.shape[:-1], -1, WIDTH)
        return np.ascontiguousarray(np.moveaxis(lanes, -2, 0), np.float32)

    def _to_columns(self, values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values, 0, -2).reshape(*values.shape[1:-1], -1)[..., : len(self._columns)]

    def _start(self, temperature: np.ndarray, humidity: np.ndarray, wind: np.ndarray) -> None:
        """Copy each host column across its cloud model, with noise near the surface that is tied to the column."""
        settings = self._settings
        shape = (len(SEED_NOISE), settings.crm_nx)
        streams = (np.random.default_rng([settings.crm_seed, column]) for column in self._columns)
        noises = (SEED_NOISE[:, None] * stream.uniform(-1, 1, shape) for stream in streams)
        noise = self._to_blocks(np.stack([each - each.mean(axis=1, keepdims=True) for each in noises], axis=-1))
        state = self._state[:, :, :LEVELS]
        state[:, fields.ENERGY, -len(SEED_NOISE) :] = state[:, fields.WARMTH, -len(SEED_NOISE) :] = noise
        state[:, fields.WATER] = humidity[:, TOP:, None]
        state[:, fields.WIND] = wind[:, TOP:, None]
        self._means[:, fields.MEAN_VAPOUR] = self._means[:, fields.MEAN_WATER] = humidity[:, TOP:]
        self._host[:, fields.HOST_TEMPERATURE, :LEVELS] = temperature[:, TOP:]
        self._seen[:, fields.SEEN_TEMPERATURE] = temperature[:, :, None]
        self._seen[:, fields.SEEN_VAPOUR] = humidity[:, :, None]
        self._started = True

    def _force(self, given: Arrays, temperature: np.ndarray, humidity: np.ndarray) -> None:
        """Make the host column the reference state, and set the forcing that would bring the means to it."""
        host = self._host[:, :, :LEVELS]
        shifts = host[:, fields.HOST_TEMPERATURE] - temperature[:, TOP:]
        for state, means, shift in zip(self._state, self._means, shifts, strict=True):
            shift_reference(state, means, shift)
        host[:, fields.HOST_TEMPERATURE] = temperature[:, TOP:]
        host[:, fields.HOST_HUMIDITY] = humidity[:, TOP:]
        host[:, fields.HOST_WIND] = given["U"][:, TOP:]
        host[:, fields.HOST_CROSSWIND] = given["V"][:, TOP:]
        host[:, fields.PRESSURE] = given["PMID"][:, TOP:]
        self._host[:, fields.INTERFACE_PRESSURE] = given["PINT"][:, TOP:]
        host[:, fields.HEATING] = -self._means[:, fields.MEAN_WARMTH] / self._dt
        host[:, fields.MOISTENING] = (humidity[:, TOP:] - self._means[:, fields.MEAN_VAPOUR]) / self._dt
        self._seen[:, fields.SEEN_TEMPERATURE, :TOP] = temperature[:, :TOP, None]
        self._seen[:, fields.SEEN_VAPOUR, :TOP] = humidity[:, :TOP, None]

    def _step_block(self, block: int, given: Arrays) -> Arrays:
        """Two halves, each heated by radiation from the time-mean fields of the half before."""
        settings, seen = self._settings, self._seen[block]
        longwave, shortwave, heating = self._heating
        temperature, vapour, liquid, ice = seen
        columns = given["PINT"][block], temperature, vapour, liquid, ice, given["O3VMR"][block], given["TS"][block]
        radiative, fluxes = np.zeros((2, HOST_LEVELS, WIDTH), np.float32), np.zeros((4, WIDTH), np.float32)
        condensate, cover = np.zeros_like(radiative), np.zeros_like(radiative)
        totals = np.zeros((TOTALS, WIDTH), np.float32)
        for half in range(2):
            sunlight = given["SOLIN"][block, half], given["COSZRS"][block, half]
            self._radiation.compute(*columns, *sunlight, longwave, shortwave, self._fluxes)
            np.add(longwave, shortwave, out=heating)
            totals += advance(
                self._state[block],
                self._means[block],
                seen,
                cover[half, TOP:],
                self._host[block],
                heating[TOP:],
                self._work,
                *self._modes,
                float(settings.crm_dx),
                float(settings.crm_dt),
                float(settings.crm_accel_factor + 1),
                self._dt / 2,
            )
            _add_half_mean(self._heating[:2], radiative)
            _add_half_mean(seen[fields.SEEN_LIQUID :], condensate)
            _add_half_mean(self._fluxes[None], fluxes[None])
        return {
            **dict(zip(("QRL", "QRS", "CLDLIQ", "CLDICE"), (*radiative, *condensate), strict=True)),
            **dict(zip(("FSNT", "FSNS", "FLNT", "FLNS"), fluxes, strict=True)),
            "CLOUD": 0.5 * (cover[0] + cover[1]),
            "PRECT": totals[SURFACE_WATER] / (WATER_DENSITY * self._dt),
            "PRECSC": totals[SURFACE_ICE] / (WATER_DENSITY * self._dt),
        }
