"""The Apptainer image, as an ordinary user meets it on a cluster."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.case_scripts.support import AWKWARD, call, hybridcam, wait_for_empty_queue

pytestmark = pytest.mark.skipif(not os.environ.get("HYBRIDCAM_TEST_IMAGE"), reason="HYBRIDCAM_TEST_IMAGE is not set")
NOBODY = 65534
MPI_NETCDF_PROGRAM = """program hello
  use mpi
  use netcdf
  integer :: error, ranks, rank
  call mpi_init(error)
  call mpi_comm_size(mpi_comm_world, ranks, error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  if (rank == 0) print '(i0, 1x, a)', ranks, trim(nf90_strerror(nf90_noerr))
  call mpi_finalize(error)
end program
"""


@pytest.fixture(scope="module")
def image():
    path = Path(os.environ["HYBRIDCAM_TEST_IMAGE"]).resolve()
    if not path.exists():
        hybridcam("image", "build", "--out", path, *shlex.split(os.environ.get("HYBRIDCAM_TEST_IMAGE_OPTIONS", "")))
    return path


@pytest.fixture(scope="module")
def work():
    """A folder that an ordinary user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for part in ("work", "tmp"):
            (Path(name) / part).mkdir()
            (Path(name) / part).chmod(0o1777)
        yield Path(name) / "work"


@pytest.fixture(scope="module")
def inside(image, work):
    """Runs a command in the read-only image: not as root, with no home, no network, and a harmful Python set-up."""
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    apptainer = shutil.which("apptainer")
    (work / "python").mkdir()
    (work / "python" / "click.py").write_text("raise SystemExit('the Python set-up leaked in')")
    environment = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "PYTHONPATH": "/work/python"}
    if user and not Path("/dev/fuse").stat().st_mode & 0o002:  # this user cannot mount a SIF, and so unpacks it
        unpack = [apptainer, "build", "--disable-cache", "--sandbox", work / "unpacked", image]
        call(*unpack, env=environment, cwd=work, **user)
        image = work / "unpacked"
    options = ["--userns", "--no-home", "--net", "--network=none", f"--bind={work.parent / 'tmp'}:/tmp,{work}:/work"]

    def run(*words, **more):
        command = [apptainer, "--silent", "exec", *options, "--pwd=/work", image, *words]
        return call(*command, env=environment, cwd=work, **user, **more)

    return run


def test_the_surroundings_are_those_of_a_cluster(inside):
    assert inside("id", "-u").strip() != "0"
    assert inside("sh", "-c", "tail -n +3 /proc/net/dev | grep -c -e eth -e en || true").strip() == "0"
    inside("touch", "/opt/hybridcam/file", status=1)
    inside("sh", "-c", 'test -w "$HOME"', status=1)


def test_smoke_and_cases_in_both_climates(inside, work):
    inside("hybridcam", "experiment", "init", "smoke", "--preset", "smoke")
    inside("hybridcam", "experiment", "run", "smoke")
    assert json.loads(inside("hybridcam", "experiment", "status", "smoke", "--json"))["complete"]
    for climate in ("control", "plus4k"):
        network = "smoke/networks/rh/trial-0000"
        inside("create_case", climate, "--climate", climate, "--physics", "nn", "--network", network)
        inside("hybridcam", "case", "build", climate)
        assert "stopped at step 2 of 17520" in inside("hybridcam", "case", "run", climate, "--stop-after", 2)
    [library] = (work.parent / "tmp").glob("hybridcam-*/coupler/*.so")
    assert library.is_symlink()  # to the image's own: nothing was compiled


def test_a_fortran_program_with_mpi_and_netcdf_builds_and_runs(inside, work):
    (work / "hello.f90").write_text(MPI_NETCDF_PROGRAM)
    script = "mpif90 hello.f90 $(nf-config --fflags --flibs) -o hello && mpiexec -n 2 ./hello"
    assert inside("sh", "-c", script).strip().endswith("2 No error")


def test_the_whole_chain_on_slurm_needs_only_the_image(image, slurm, tmp_path):
    folder = tmp_path / AWKWARD
    command = ["apptainer", "exec", "--no-eval", image, "hybridcam", "experiment"]
    call(*command, "init", folder, "--preset", "smoke", "--slurm", cwd=tmp_path)
    assert "outside the image" in call(*command, "submit", folder, cwd=tmp_path)
    call(folder / "submit.sh")
    assert str(image) in (folder / "slurm" / "001-coupled.sh").read_text()
    wait_for_empty_queue()
    assert json.loads(subprocess.check_output([folder / "status.sh", "--json"]))["complete"]
