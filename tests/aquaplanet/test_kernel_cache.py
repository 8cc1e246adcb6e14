"""Many jobs that start together, on unlike processors, share one cache."""

import os
import subprocess
import sys

JOBS = int(os.environ.get("HYBRIDCAM_TEST_CACHE_JOBS", "4"))  # for each processor

PROGRAM = """
import multiprocessing, sys
import numpy as np
from aquaplanet.simd.kernels import kernel

@kernel
def width(values):
    return values.itemsize

KINDS = [np.int8, np.int16, np.float32, np.float64]

def job(number):
    barrier.wait()
    values = np.zeros(1, KINDS[number % 4])
    sys.exit(width(values) != values.itemsize)

if sys.argv[1] == "reuse":
    assert [width(np.zeros(1, kind)) for kind in KINDS] == [1, 2, 4, 8]
    assert not width.stats.cache_misses
else:
    width.targetctx.refresh()  # so that the jobs need not each load Numba's library
    fork = multiprocessing.get_context("fork")
    barrier = fork.Barrier(int(sys.argv[1]))
    jobs = [fork.Process(target=job, args=(number,)) for number in range(barrier.parties)]
    for process in jobs:
        process.start()
    for process in jobs:
        process.join()
    sys.exit(any(process.exitcode for process in jobs))
"""


def test_simultaneous_first_runs_leave_a_whole_cache_for_each_processor(tmp_path):
    (tmp_path / "source").mkdir()
    program = tmp_path / "source" / "program.py"
    program.write_text(PROGRAM)
    shared = os.environ | {"HYBRIDCAM_CACHE": str(tmp_path / "cache")}
    for argument in (str(JOBS), "reuse"):
        processors = (shared, shared | {"NUMBA_CPU_NAME": "generic"})
        runs = [subprocess.Popen([sys.executable, "-B", program, argument], env=each) for each in processors]
        assert [run.wait() for run in runs] == [0, 0]
    assert len(list((tmp_path / "cache" / "kernels").iterdir())) == 2
    assert list(program.parent.iterdir()) == [program]


def test_a_damaged_cache_is_made_again(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "from aquaplanet.simd.kernels import kernel\n"
        "@kernel\ndef twice(x): return 2 * x\n"
        "print(twice(21), len(twice.stats.cache_misses))"
    )

    def run():
        environment = os.environ | {"HYBRIDCAM_CACHE": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", program], env=environment, text=True).split()

    assert run() == ["42", "1"]
    (code,), (index,) = (list(tmp_path.rglob(pattern)) for pattern in ("*.nbc", "*.nbi"))
    whole = code.read_bytes()
    start = whole.index(b"\x7fELF") + 64  # zeros in the machine code leave the pickle valid
    for path, damaged in (code, whole[:start] + bytes(512) + whole[start + 512 :]), (index, index.read_bytes()[:50]):
        path.write_bytes(damaged)
        assert run() == ["42", "1"]
    assert run() == ["42", "0"]
