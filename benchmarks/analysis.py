"""CPU time of `hybridcam score`, `hybridcam regrid` and the report, start-up included, on made-up inputs."""

from benchmarks.yardstick import yardstick_seconds  # isort: skip

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np

MONTHS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
LEVELS = 30


def write_run(folder: Path, edges: np.ndarray, nlat: int, nlon: int) -> Path:
    """One file of noisy time means."""
    folder.mkdir()
    interfaces = np.linspace(0, 1, LEVELS + 1)
    middles = (interfaces[1:] + interfaces[:-1]) / 2
    shape = (edges.size - 1, LEVELS, nlat, nlon)
    noise = np.random.default_rng(edges.size).random(shape, np.float32)
    variables = {
        "time": (("time",), edges[1:]),
        "time_bnds": (("time", "tbnd"), np.column_stack([edges[:-1], edges[1:]])),
        "lat": (("lat",), np.degrees(np.arcsin(np.polynomial.legendre.leggauss(nlat)[0]))),
        "lon": (("lon",), np.arange(nlon) * 360 / nlon),
        "hyai": (("ilev",), 0 * interfaces),
        "hybi": (("ilev",), interfaces),
        "hyam": (("lev",), 0 * middles),
        "hybm": (("lev",), middles),
        "NNTBSP": (("time", "lev", "lat", "lon"), 250 + noise),
        "NNQBSP": (("time", "lev", "lat", "lon"), noise / 1000),
        "NNPSBSP": (("time", "lat", "lon"), 1e5 + noise[:, 0]),
    }
    path = folder / "run.cam2.h0.0000-01.nc"
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        for name, (dimensions, values) in variables.items():
            for dimension, size in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, size)
            file.createVariable(name, values.dtype, dimensions)[:] = values
        file["time"].units = "days since 0000-01-01 00:00:00"
    return path


def report(per_configuration: int, folder: Path) -> None:
    from hybridcam.constants import CLIMATES
    from nn_tools.coupled import score_run
    from nn_tools.report import write_report
    from nn_tools.results import CoupledRun, NetworkResult, OfflineError, Study
    from nn_tools.search import draw_trial

    run = CoupledRun("completed", 365, 365, score_run(folder / "run", folder / "reference"), folder / "run")
    networks = [
        NetworkResult(
            f"{configuration}-{number}",
            configuration,
            hyperparameters=vars(draw_trial(number)),
            validation_loss=1e-3 * (1 + number),
            offline=dict.fromkeys(CLIMATES, OfflineError(3e-5, 2e-8)),
            coupled=dict.fromkeys(CLIMATES, CoupledRun("crashed", number, 365) if number % 2 else run),
        )
        for configuration in ("sh", "rh", "ev", "pt")
        for number in range(per_configuration)
    ]
    references = dict.fromkeys(CLIMATES, folder / "reference")
    write_report(Study("Benchmark", "builtin", "64x128", networks, references=references), folder / "report")


def measure(label: str, *arguments: object) -> None:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{label:<62}{after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:6.1f} s")


def main() -> None:
    print(f"One yardstick is {yardstick_seconds() * 1e6:.1f} microseconds")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_run(folder / "reference", np.arange(366.0), 64, 32)
        year = write_run(folder / "whole", MONTHS.astype(float), 64, 128)
        write_run(folder / "run", MONTHS.astype(float), 64, 32)
        score = ("case_scripts", "score", folder / "run", "--reference", folder / "reference")
        measure("score a year against 365 daily means (64x128, stride 4)", *score)
        measure(
            "regrid 12 records from 64x128 to 16x32",
            "case_scripts",
            "regrid",
            year,
            "--grid",
            "16x32",
            "--out",
            folder / "coarse.nc",
        )
        for count in (1, 330):
            measure(f"report of {4 * count} networks, with zonal means of a year", "benchmarks.analysis", count, folder)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        report(int(sys.argv[1]), Path(sys.argv[2]))
    else:
        main()
