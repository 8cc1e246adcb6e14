import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cam_mods import library
from cam_mods.bundle import write_bundle
from cam_mods.coupler import Coupler
from hybridcam.errors import Refusal
from hybridcam.processor import processor_has
from tests.cam_mods.samples import CHECKED_FLAGS, DT, GRID, columns, physical_bundle, stack, unscaled
from tests.cam_mods.test_parts import EVERY_PART


@pytest.fixture
def tiny_source(tmp_path, monkeypatch):
    source = tmp_path / "tiny.F90"
    source.write_text("subroutine tiny()\nend subroutine\n")
    monkeypatch.setattr(library, "LIBRARY_SOURCES", (source,))
    monkeypatch.setenv("HYBRIDCAM_CACHE", str(tmp_path / "cache"))
    return source


def test_a_filled_cache_is_only_read(tiny_source):
    built = library.build_library()
    built.with_suffix(".lock").unlink(missing_ok=True)
    before = built.parent.stat().st_mtime_ns, built.stat().st_mtime_ns
    assert library.build_library() == built
    assert (built.parent.stat().st_mtime_ns, built.stat().st_mtime_ns) == before
    assert list(built.parent.iterdir()) == [built]


def test_changed_source_is_compiled_again_and_a_failure_leaves_nothing(tiny_source):
    built = library.build_library()
    tiny_source.write_text("subroutine other()\nend subroutine\n")
    rebuilt = library.build_library()
    tiny_source.write_text("not Fortran\n")
    with pytest.raises(Refusal, match="could not compile"):
        library.build_library()
    assert len({built, rebuilt}) == 2
    assert set(built.parent.glob("*.so")) == {built, rebuilt}


@pytest.mark.parametrize("damage", ["cut", "emptied", "changed", "linked", "dangling"])
def test_a_damaged_library_is_compiled_again_before_it_is_loaded(tiny_source, tmp_path, damage):
    built = library.build_library()
    whole, prebuilt = built.read_bytes(), tmp_path / "prebuilt.so"
    built.write_bytes({"emptied": b"", "changed": whole[:999] + b"?" + whole[1000:]}.get(damage, whole[:4096]))
    if damage in ("linked", "dangling"):  # as in the image
        built.rename(prebuilt)
        built.symlink_to(prebuilt if damage == "linked" else "absent")
    assert library.build_library().read_bytes() == whole
    assert ctypes.CDLL(str(built)).tiny_
    assert not prebuilt.exists() or prebuilt.read_bytes() == whole[:4096]


def test_a_compiler_that_is_asked_for_is_used(tiny_source, monkeypatch):
    library.build_library()
    monkeypatch.setenv("HYBRIDCAM_FC", "false")
    with pytest.raises(Refusal, match="false could not compile"):
        library.build_library()


def test_a_cache_that_cannot_be_written_is_named(tiny_source, monkeypatch):
    monkeypatch.setenv("HYBRIDCAM_CACHE", str(tiny_source))
    with pytest.raises(Refusal, match="HYBRIDCAM_CACHE"):
        library.build_library()


def test_all_vector_instructions_give_the_same_bits(tmp_path, monkeypatch):
    physical_bundle(tmp_path, EVERY_PART)
    results = set()
    for needs in (needs for needs in library.VECTOR_FLAGS if processor_has(*needs.split())):
        built = ctypes.CDLL(str(library.build_library(needs)))
        monkeypatch.setattr(library, "_library", lambda built=built: built)
        results.add(Coupler(tmp_path, GRID).step(columns(50), DT).heating.tobytes())
    assert len(results) == 1


def test_openmp_threads_share_a_network_and_errors_come_back(tmp_path):
    write_bundle(tmp_path / "bundle", unscaled(stack([20, 150, 150, 9])))
    sources = [*library.CORE_SOURCES, Path(__file__).with_name("openmp_caller.F90")]
    library.compile_fortran(sources, tmp_path / "caller", [*CHECKED_FLAGS, "-fopenmp"])
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
    output = subprocess.check_output(["./caller"], cwd=tmp_path, env=environment, text=True)
    assert output.splitlines() == ["absent/model.txt: no such file", "4 0"]


@pytest.mark.skipif(not processor_has("avx2"), reason="needs a processor with AVX2")
def test_columns_are_independent_with_the_avx2_kernel_too():
    """That kernel of OpenBLAS rounds the two ends of a block differently from its middle."""
    test = f"{Path(__file__).with_name('test_coupler.py')}::test_a_column_does_not_depend_on_its_neighbours[optimised]"
    environment = os.environ | {"OPENBLAS_CORETYPE": "Haswell"}
    result = subprocess.run([sys.executable, "-m", "pytest", test], env=environment, capture_output=True, text=True)
    assert "1 passed" in result.stdout
