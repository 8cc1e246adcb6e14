"""Small CAM history files whose every value is a known function of the time step, for tests and benchmarks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from hybridcam.levels import CAM_LEVELS

Shape = tuple[int, int]

UNITS = {
    "K": "NNTBSP NNTASP NNTBP TS",
    "kg/kg": "NNQBSP NNQASP NNQBP",
    "m/s": "NNVBSP NNVBP",
    "Pa": "NNPSBSP NNPS",
    "W/m2": "NNSHFBSP NNLHFBSP SHFLX LHFLX SOLIN FSNT FSNS FLNT FLNS",
    "m3/m3": "O3VMR",
    "K/s": "TPHYSTND",
    "kg/kg/s": "PHQ",
    " ": "COSZRS",
}


def truth(step: int, shape: Shape = (4, 8), warming: float = 0.0) -> dict[str, np.ndarray]:
    """A step's variables. The top level's wind and moistening are constant; the rest of the physics is learnable."""
    random = np.random.default_rng(step)

    def noise(*levels: int) -> np.ndarray:
        return random.uniform(-1, 1, (*levels, *shape)).astype(np.float32)

    depth = np.linspace(0, 1, 30, dtype=np.float32)[:, None, None]
    warmth, wetness, sun = noise(), noise(), noise()
    water = 3e-6 * 3000**depth
    return {
        "T": 210 + 80 * depth + 5 * warmth + noise(30) + warming,
        "Q": water * (1 + 0.3 * wetness + 0.05 * noise(30)),
        "V": 7 + 10 * depth * noise(30),
        "O3VMR": 1e-6 * (2 + noise(30)),
        "PS": 98000 + 3000 * noise(),
        "SOLIN": 1360 * np.maximum(sun, 0),
        "COSZRS": sun,
        "SHFLX": 20 + 10 * noise(),
        "LHFLX": 90 + 50 * noise(),
        "DT": 1e-4 * (1 + depth) * (np.abs(wetness) + 0.3 * sun + 0.02 * noise(30)),
        "DQ": 1e-5 * water * depth * (np.abs(warmth) - 0.5 + 0.02 * noise(30)),
    }


def _fields(step: int, shape: Shape, warming: float, paper_names: bool, radiation: bool) -> dict[str, np.ndarray]:
    now = truth(step, shape, warming)
    fields = {name: now[name] for name in ("SOLIN", "COSZRS", "O3VMR")}
    if paper_names:
        # A record holds the fluxes computed at the end of its step, which the next step receives.
        following = truth(step + 1, shape)
        fields |= {"NNTBP": now["T"], "NNQBP": now["Q"], "NNVBP": now["V"], "NNPS": now["PS"]}
        return fields | {"TPHYSTND": now["DT"], "PHQ": now["DQ"]} | {k: following[k] for k in ("SHFLX", "LHFLX")}
    fields |= {f"NN{name}BSP": now[name] for name in ("T", "Q", "V", "PS")}
    fields |= {"NNSHFBSP": now["SHFLX"], "NNLHFBSP": now["LHFLX"]}
    if radiation:
        fields |= {"TS": now["T"][-1] + 1, "FSNT": 0.7 * now["SOLIN"], "FSNS": 0.5 * now["SOLIN"]}
        fields |= {"FLNT": now["T"][15], "FLNS": now["LHFLX"] / 2}
    return fields | {"NNTASP": now["T"] + 1800 * now["DT"], "NNQASP": now["Q"] + 1800 * now["DQ"]}


def write_history(
    path: Path,
    steps: Sequence[int],
    *,
    case: str = "control",
    shape: Shape = (4, 8),
    warming: float = 0.0,
    paper_names: bool = False,
    radiation: bool = False,
    order: Sequence[str] = ("time", "lev", "lat", "lon"),
    file_format: Any = "NETCDF3_64BIT_OFFSET",
) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    sines, weights = np.polynomial.legendre.leggauss(shape[0])
    units = {name: unit for unit, names in UNITS.items() for name in names.split()}
    if paper_names:
        units |= {"NNQBP": "K", "NNVBP": "K", "NNPS": "W/m2"}  # as that SPCAM3 labels them
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.case = case
        for name, size in {"time": None, "lev": 30, "ilev": 31, "lat": shape[0], "lon": shape[1]}.items():
            file.createDimension(name, size)
        constants = [
            ("lat", ("lat",), np.degrees(np.arcsin(sines))),
            ("gw", ("lat",), weights),
            ("lon", ("lon",), np.arange(shape[1]) * 360 / shape[1]),
            *((name, ("ilev",), getattr(CAM_LEVELS, name)) for name in ("hyai", "hybi")),
            *((name, ("lev",), getattr(CAM_LEVELS, name)) for name in ("hyam", "hybm")),
            ("P0", (), 1e5),
            ("mdt", (), 1800),
            ("time", ("time",), np.array(steps) / 48),
            ("nsteph", ("time",), np.array(steps)),
        ]
        for name, dimensions, _ in constants:
            file.createVariable(name, "f8", dimensions)
        file["time"].setncatts({"units": "days since 0000-01-01 00:00:00", "calendar": "noleap"})
        for name, values in _fields(0, shape, warming, paper_names, radiation).items():
            dimensions = tuple(d for d in order if d != "lev" or values.ndim == 3)
            file.createVariable(name, "f4", dimensions).units = units[name]
        for name, dimensions, values in constants:
            file[name][slice(len(values)) if dimensions else ...] = values
        for i, step in enumerate(steps):
            for name, values in _fields(step, shape, warming, paper_names, radiation).items():
                axes = ("lev", "lat", "lon")[-values.ndim :]
                file[name][i] = values.transpose([axes.index(d) for d in file[name].dimensions[1:]])
    return path
