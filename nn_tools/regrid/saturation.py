"""Keeping an initial state within the saturation of the builtin cloud model, which condenses any excess at once."""

from pathlib import Path

import netCDF4
import numpy as np

from hybridcam.constants import GAS_CONSTANT_DRY, GAS_CONSTANT_VAPOUR
from hybridcam.errors import Refusal
from nn_tools.history import HistoryFile

CEILING = 1 - 1e-4  # of saturation; the margin is for rounding in the file


def saturation_humidity(temperature: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """In kg/kg: over ice below 261.16 K, over water above 270.16 K, and a geometric mean of the two between.

    The host is a program and cannot be imported, so a test holds this to its thermodynamics and microphysics.
    """
    ratio = GAS_CONSTANT_DRY / GAS_CONSTANT_VAPOUR

    def magnus(rate: float, offset: float) -> np.ndarray:
        vapour = 611.21 * np.exp(rate * (temperature - 273.16) / (temperature - offset))
        return ratio * vapour / np.maximum(pressure - (1 - ratio) * vapour, ratio * vapour)

    liquid = np.clip((temperature - 261.16) / 9, 0, 1)
    return magnus(17.502, 32.19) ** liquid * magnus(22.587, -0.7) ** (1 - liquid)


def unsaturated_humidity(file: HistoryFile) -> np.ndarray:
    """An initial state's humidity (lev, lat, lon) without its excess, which is taken to have rained out."""
    if file.days.size != 1:
        raise Refusal(f"{file.path} holds {file.days.size} times, but an initial state has one")
    state = []
    for name in ("T", "Q", "PS"):
        file.require_quantity(name)
        if "packed" in (how := file.fields[name].lost_precision or ""):
            raise Refusal(f"{file.path}: {name} is {how}, which is too coarse for an initial state")
        if ("lev" in file.fields[name].dimensions) == (name == "PS"):
            raise Refusal(f"{file.path}: T and Q must be profiles on the model's levels, and PS a surface field")
        file.require_magnitude(name, file.read(name))
        state.append(file.record(name, 0))
    temperature, humidity, surface_pressure = state
    saturation = saturation_humidity(temperature, file.grid.pressure(surface_pressure))
    return np.where(humidity > saturation, CEILING * saturation, humidity)


def cap_supersaturation(path: Path) -> None:
    """Take out of an initial file, in place, the vapour that the cloud model would condense at once."""
    with HistoryFile(path, timed=False) as file:
        humidity, dimensions = unsaturated_humidity(file), file.dimensions("Q")
        if np.array_equal(humidity, file.record("Q", 0)):
            return
        stored = np.array(file.dataset["Q"][...])
        places = file.in_order(np.arange(stored.size).reshape(stored.shape), dimensions)
        axes = [dimensions.index(name) for name in ("time", "lev", "lat", "lon") if name in dimensions]
        stored.flat[places.transpose(axes).ravel()] = humidity.ravel()
    with netCDF4.Dataset(path, "a") as data:
        data["Q"][...] = stored
