"""RRTMG, through climt, set up with the scheme's own surface, particle sizes and layer above the model top."""

import warnings
from datetime import datetime
from typing import Any

import numpy as np

from cam_mods.radiation.scheme import optical_setup
from hybridcam.constants import GRAVITY
from hybridcam.errors import Refusal
from tools.radiation_fit.columns import Columns, midpoints

GAS_NAMES = ("carbon_dioxide", "methane", "nitrous_oxide", "cfc11", "cfc12")
LIQUID_RADIUS = 10.0  # micrometres, SPCAM3's value over the ocean
DIFFUSE_ALBEDO = 0.06  # as in hybrid_shortwave.F90
COLUMNS_PER_CALL = 128  # RRTMG keeps its work arrays on the stack


def rrtmg_fluxes(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Net downward longwave and shortwave flux (W/m2), each (interface, column) from the model top down."""
    try:
        with warnings.catch_warnings(action="ignore"):
            import climt
    except ImportError as error:
        raise Refusal(f"RRTMG comes from the package climt, which could not be imported: {error}") from error

    inputs = _inputs(columns)
    longwave = _run(climt.RRTMGLongwave(), "longwave", inputs)
    shortwave = _run(climt.RRTMGShortwave(ignore_day_of_year=True), "shortwave", inputs)
    shortwave *= columns.insolation / shortwave[0, -1]
    return (longwave[0] - longwave[1])[-2::-1], (shortwave[0] - shortwave[1])[-2::-1]


def _inputs(columns: Columns) -> dict[str, np.ndarray]:
    """climt's inputs: surface first, in its units, with the top level repeated up to the edge of the atmosphere."""

    def layers(field: np.ndarray) -> np.ndarray:
        return np.concatenate([field[:1], field])[::-1]

    interfaces = layers(columns.interface_pressure)
    interfaces[-1] = 1e-3
    grams_of_air = -1000 * np.diff(interfaces, axis=0) / GRAVITY
    grams_of_air[-1] = 0  # no cloud above the model top
    temperature = layers(columns.temperature)
    liquid, ice = layers(columns.cloud_liquid) * grams_of_air, layers(columns.cloud_ice) * grams_of_air
    # RRTMG has 5 longwave bands for ice and 16 for liquid, and reads a whole column in those of its highest cloud.
    # A trace of liquid in every cloud keeps it to the 16.
    liquid = np.where(ice > 0, np.maximum(liquid, 1e-8), liquid)
    cos_zenith = np.maximum(columns.cos_zenith, 1e-3)
    (ice_radius, direct), diffuse = optical_setup(temperature, cos_zenith), np.full_like(cos_zenith, DIFFUSE_ALBEDO)
    everywhere = np.ones_like(temperature)
    return {
        "air_pressure": midpoints(interfaces) / 100,
        "air_pressure_on_interface_levels": interfaces / 100,
        "air_temperature": temperature,
        "specific_humidity": layers(columns.humidity),
        "mole_fraction_of_ozone_in_air": layers(columns.ozone),
        "mole_fraction_of_oxygen_in_air": 0.2095 * everywhere,
        **{
            f"mole_fraction_of_{name}_in_air": amount * everywhere
            for name, amount in zip(GAS_NAMES, columns.gas_amounts, strict=True)
        },
        "cloud_area_fraction_in_atmosphere_layer": liquid + ice > 0,
        "mass_content_of_cloud_liquid_water_in_atmosphere_layer": liquid,
        "mass_content_of_cloud_ice_in_atmosphere_layer": ice,
        "cloud_water_droplet_radius": LIQUID_RADIUS * everywhere,
        "cloud_ice_particle_size": ice_radius,
        "surface_temperature": columns.surface_temperature,
        "surface_longwave_emissivity": np.ones((16, cos_zenith.size)),
        "zenith_angle": np.arccos(cos_zenith),
        "surface_albedo_for_direct_shortwave": direct,
        "surface_albedo_for_direct_near_infrared": direct,
        "surface_albedo_for_diffuse_shortwave": diffuse,
        "surface_albedo_for_diffuse_near_infrared": diffuse,
    }


def _run(component: Any, spectrum: str, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """Downward and upward flux, (2, interface, column), surface first. Inputs that are not given are zero."""
    layers, count = inputs["air_temperature"].shape
    parts = []
    for start in range(0, count, COLUMNS_PER_CALL):
        state = {
            name: np.array(value[..., start : start + COLUMNS_PER_CALL], float, order="C")
            for name, value in inputs.items()
        }
        sizes = {"mid_levels": layers, "*": state["zenith_angle"].size}
        for name, declared in component.input_properties.items():
            if name not in state:
                state[name] = np.zeros([sizes.get(dim) or getattr(component, dim) for dim in declared["dims"]])
        state["flux_adjustment_for_earth_sun_distance"] = np.ones(())
        _, found = component.array_call(state | {"time": datetime(2000, 1, 1)})
        parts.append([found[f"{way}welling_{spectrum}_flux_in_air"] for way in ("down", "up")])
    return np.concatenate(parts, axis=-1)
