"""Compiles the Fortran core on first use, and calls it through ctypes."""

import ctypes
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import weakref
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hybridcam.errors import Refusal
from hybridcam.files import cache_folder, published
from hybridcam.processor import processor_has

# In the order of compilation.
_MODULES = (
    *(
        "constants",
        "text",
        "activations",
        "blas",
        "fkb",
        "exponentials",
        "optics",
        "longwave",
        "shortwave",
        "radiation",
    ),
    *("layout", "features", "known", "budgets", "bounds", "bundle", "network", "coupler"),
)
_CORE = Path(__file__).parent / "core"
CORE_SOURCES = tuple(_CORE / f"hybrid_{name}.F90" for name in _MODULES)
LIBRARY_SOURCES = (*CORE_SOURCES, _CORE / "hybrid_c_api.F90", _CORE / "hybrid_radiation_c_api.F90")
SPCAM3_SOURCES = tuple(
    Path(__file__).parent / "spcam3" / f"{name}.F90"
    for name in ("hybrid_cam", "cldinti", "rstwr", "tphysbc_internallythreaded")
)
FLAGS = ("-std=f2008", "-O3", "-fno-trapping-math", "-ffp-contract=off", "-frecursive")
# Flags for the vector instructions of x86, widest first, by what each needs. Nothing is fused or reordered, so all give
# the same bits. A cache keeps a library for each that is used, and so may be shared.
VECTOR_FLAGS = {
    "avx512f avx512vl avx512dq": ("-mavx512f", "-mavx512vl", "-mavx512dq", "-mprefer-vector-width=512"),
    "avx2": ("-mavx2",),
    "": (),
}
_PREFIX_LIBRARIES = Path(sys.prefix) / "lib"
BLAS_FLAGS = (f"-L{_PREFIX_LIBRARIES}", f"-Wl,-rpath,{_PREFIX_LIBRARIES}", "-lopenblas")
_BUFFER_BYTES = 2048
_COMPILER = "HYBRIDCAM_FC"


def compile_fortran(sources: Sequence[Path], target: Path, flags: Sequence[str]) -> None:
    """Compile and link with gfortran, or $HYBRIDCAM_FC, and OpenBLAS. Module files land beside the target."""
    compiler = shutil.which("gfortran", path=Path(sys.prefix) / "bin") or shutil.which("gfortran")
    if (chosen := os.environ.get(_COMPILER)) and not (compiler := shutil.which(chosen)):
        raise Refusal(f"{_COMPILER} is {chosen}, which is not a program")
    if compiler is None:
        raise Refusal("gfortran is needed to compile the coupler, but is not on the PATH; start commands with ./run")
    command = [compiler, *flags, *map(str, sources), "-o", target.name, *BLAS_FLAGS]
    result = subprocess.run(command, cwd=target.parent, capture_output=True, text=True)
    if result.returncode:
        raise Refusal(f"{compiler} could not compile the coupler:\n{result.stderr.strip()}")


def _seal(content: bytes) -> bytes:
    """What is appended to the library, where the loader ignores it. Loading a damaged one can kill the process."""
    return hashlib.sha256(content).digest()


def _is_whole(library: Path) -> bool:
    content, length = library.read_bytes() if library.is_file() else b"", len(_seal(b""))
    return content[-length:] == _seal(content[:-length])


def build_library(vectors: str | None = None) -> Path:
    """The shared library, compiled now unless the cache has it whole. Finding it there writes nothing.

    `vectors` is a key of VECTOR_FLAGS; by default the first that this processor has.
    """
    if vectors is None:
        vectors = next(needs for needs in VECTOR_FLAGS if processor_has(*needs.split()))
    flags = (*FLAGS, *VECTOR_FLAGS[vectors])
    digest = hashlib.sha256(repr((flags, BLAS_FLAGS, platform.machine(), os.environ.get(_COMPILER, ""))).encode())
    for source in LIBRARY_SOURCES:
        digest.update(source.read_bytes())
    library = cache_folder().absolute() / "coupler" / f"libhybridcam-{digest.hexdigest()[:16]}.so"
    if _is_whole(library):
        return library

    from filelock import FileLock

    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):
            if not _is_whole(library):
                with published(library) as scratch:
                    compile_fortran(LIBRARY_SOURCES, scratch, [*flags, "-shared", "-fPIC"])
                    content = scratch.read_bytes()
                    scratch.write_bytes(content + _seal(content))
    except OSError as error:
        raise Refusal(
            f"cannot compile the coupler into {library.parent} ({error.strerror}); point HYBRIDCAM_CACHE elsewhere"
        ) from error
    return library


@cache
def _library() -> ctypes.CDLL:
    library = build_library()
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:
        raise Refusal(f"cannot load {library} ({error}); remove it, or point HYBRIDCAM_CACHE elsewhere") from error


def _to_c(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, str | Path):
        return str(argument).encode(errors="surrogateescape")
    return argument


def call(routine: str, *arguments: Any) -> int:
    """Call a routine of the C interface. Arrays must be contiguous and of the type that it declares."""
    return int(getattr(_library(), f"hybrid_{routine}")(*map(_to_c, arguments)))


def work_array(size: int) -> np.ndarray:
    """Scratch space that starts on a cache line."""
    array = np.empty(size + 16, np.float32)
    return array[-array.ctypes.data % 64 // 4 :]


def _call_for_text(routine: str, *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(_BUFFER_BYTES)
    call(routine, *arguments, buffer)
    return buffer.value.decode(errors="replace")


def call_checked(routine: str, *arguments: Any) -> None:
    """Call a routine that can fail, and raise its message."""
    if message := _call_for_text(routine, *arguments):
        raise Refusal(message)


class Handle:
    """An object of the core (a layout, bundle or ensemble), which is freed with this one."""

    def __init__(self, kind: str, *arguments: Any, maker: str = "") -> None:
        self._as_parameter_ = ctypes.c_void_p()
        message = _call_for_text(f"{maker or kind}_new", ctypes.byref(self._as_parameter_), *arguments)
        weakref.finalize(self, call, f"{kind}_free", self._as_parameter_)
        if message:
            raise Refusal(message)


@cache
def vocabulary(kind: str) -> dict[str, list[str]]:
    """The core's variables (input, host or output) or its names of another kind, in its order, with their details."""
    rows = [line.split(",") for line in _call_for_text("vocabulary").splitlines()]
    return {name: details for row_kind, name, *details in rows if row_kind == kind}
