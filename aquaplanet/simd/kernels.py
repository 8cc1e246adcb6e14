"""How the host's kernels are compiled and cached.

Numba notices a change only in a kernel's own file, and numbers its cache files without a lock. So each cache folder
is named after the processor and all the source that its kernels can call, and writers take turns.
"""

import hashlib
import inspect
import pickle
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from hybridcam import constants, levels
from hybridcam.files import cache_folder

_PACKAGE = Path(__file__).parents[1]
_SHARED_SOURCES = [
    *(_PACKAGE / f"{name}.py" for name in ("grid", "simd/kernels", "simd/lanes", "thermodynamics")),
    Path(constants.__file__),
    Path(levels.__file__),
]
# No flag here lets the compiler assume finite values, so a blow-up stays visible.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}, "no_cfunc_wrapper": True}


class _CheckedFiles(IndexDataCacheFile):
    """A damaged entry is a miss, and so is compiled and stored again. Machine code carries a checksum."""

    def load(self, key: Any) -> Any:
        try:
            code, checksum = super().load(key) or (b"", None)
        except Exception:  # unpickling damaged bytes can raise anything
            return None
        return pickle.loads(code) if zlib.crc32(code) == checksum else None

    def save(self, key: Any, data: Any) -> None:
        try:
            self._load_index()
        except Exception:
            self.flush()
        code = self._dump(data)
        super().save(key, (code, zlib.crc32(code)))


class _LockedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        with FileLock(Path(self.cache_path) / "lock"):
            super().save_overload(sig, data)


@cache
def _folder_for(package: Path) -> Path:
    """Kernels may use the shared modules and the files beside their own."""
    digest = hashlib.sha256(repr((numba.__version__, cpu_target.target_context.codegen().magic_tuple())).encode())
    for path in _SHARED_SOURCES + sorted(package.glob("*.py")):
        digest.update(path.read_bytes())
    return cache_folder() / "kernels" / digest.hexdigest()[:20]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    numba.config.CACHE_DIR = str(_folder_for(Path(inspect.getfile(function)).parent))  # type: ignore[attr-defined]
    compiled._cache = _LockedCache(function)
    return compiled


def subkernel(function: Callable[..., Any]) -> Any:
    """Compile a loop nest that only kernels call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def formula(function: Callable[..., Any]) -> Any:
    """Mark a small function that kernels inline. Called from Python, it runs as written, on NumPy values."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)
