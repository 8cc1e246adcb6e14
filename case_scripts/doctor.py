"""What this machine has of what hybridcam needs, and how to get the rest."""

import importlib.util
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from case_scripts.image import HOW_TO_GET, find_apptainer, find_builder
from case_scripts.site import read_site, site_path
from hybridcam.errors import Refusal, describe
from hybridcam.files import cache_folder

FROM_CONDA = "use ./run in a checkout, or install {} from conda-forge"


@dataclass(frozen=True)
class Finding:
    name: str
    purpose: str
    required: bool
    present: bool
    details: str  # what was found, or how to get it


def _program(name: str) -> str | None:
    return shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)


def _module(name: str) -> str | None:
    """Found without importing it, which takes seconds for some."""
    spec = importlib.util.find_spec(name)
    return str(Path(spec.origin).parent) if spec and spec.origin else None


def _cache() -> str:
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()):
        return str(cache_folder())


def _coupler() -> str:
    from cam_mods.library import build_library, vocabulary

    vocabulary("input")
    return str(build_library())


def _site() -> str:
    read_site()
    return str(site_path()) if site_path().exists() else "none, so the defaults; `hybridcam site` starts one"


def _find(name: str, purpose: str, required: bool, probe: Callable[[], str | None], remedy: str) -> Finding:
    try:
        found = probe()
    except (Refusal, OSError) as error:
        return Finding(name, purpose, required, False, f"{describe(error)}. To fix: {remedy}")
    return Finding(name, purpose, required, bool(found), found or remedy)


def examine() -> list[Finding]:
    compilers = FROM_CONDA.format("gfortran and openblas") + "; on Debian, gfortran and libopenblas-dev"
    return [
        _find("cache", "compiled code", True, _cache, "set HYBRIDCAM_CACHE to a folder that you can write to"),
        _find("coupler", "features and networks", True, _coupler, compilers),
        _find("numba", "the builtin host", True, lambda: _module("numba"), "pip install numba"),
        _find("netCDF4", "history files", True, lambda: _module("netCDF4"), "pip install netCDF4"),
        _find("tensorflow", "training", True, lambda: _module("tensorflow"), "pip install tensorflow-cpu"),
        _find("site file", "cluster settings", True, _site, "correct that file"),
        _find("mpi4py", "several ranks", False, lambda: _module("mpi4py"), FROM_CONDA.format("mpi4py and mpich")),
        _find("mpiexec", "several ranks", False, lambda: _program("mpiexec"), FROM_CONDA.format("mpich")),
        _find("gfortran", "a CAM build", False, lambda: _program("gfortran"), compilers),
        _find("nf-config", "a CAM build", False, lambda: _program("nf-config"), FROM_CONDA.format("netcdf-fortran")),
        _find("nvidia-smi", "training on a GPU", False, lambda: _program("nvidia-smi"), "install NVIDIA's driver"),
        _find("sbatch", "submitting", False, lambda: _program("sbatch"), "use a Slurm login node, outside the image"),
        _find("apptainer", "using an image", False, find_apptainer, HOW_TO_GET["apptainer"]),
        _find("builder", "building an image", False, find_builder, HOW_TO_GET["builder"]),
    ]
