"""The package outside the checkout, installed into a new environment over the libraries of this one."""

import json
import os
import sys
import zipfile
from pathlib import Path

import pytest

from tests.case_scripts.support import call, hybridcam

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    packages = ("aquaplanet", "cam_mods", "case_scripts", "hybridcam", "namelists", "nn_tools")
    paths = [path.relative_to(CHECKOUT) for name in packages for path in (CHECKOUT / name).rglob("*") if path.is_file()]
    wanted = {str(path) for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)}
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())


def test_doctor_names_what_is_missing_and_the_remedy(tmp_path, no_slurm, monkeypatch):
    output = hybridcam("doctor")
    assert "optional sbatch" in output
    assert "MISSING" not in output
    (tmp_path / "file").touch()
    monkeypatch.setenv("HYBRIDCAM_CACHE", str(tmp_path / "file" / "cache"))
    assert "set HYBRIDCAM_CACHE" in hybridcam("doctor", status=1)
    assert "install buildah" in hybridcam("image", "build", "--out", tmp_path / "new.sif", status=1)


@pytest.mark.skipif(not os.environ.get("HYBRIDCAM_TEST_INSTALL"), reason="HYBRIDCAM_TEST_INSTALL is not set")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_smoke_runs_from_an_installed_package(source, wheel, tmp_path):
    call(sys.executable, "-m", "venv", "--system-site-packages", tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    requirement = wheel if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    call(programs / "pip", "install", "--no-deps", "--ignore-installed", requirement)
    found = call(programs / "python", "-c", "import case_scripts; print(case_scripts.__file__)", cwd=tmp_path)
    assert found.startswith(str(tmp_path))
    call(programs / "hybridcam", "experiment", "init", "smoke", "--preset", "smoke", cwd=tmp_path)
    call(programs / "hybridcam", "experiment", "run", "smoke", cwd=tmp_path)
    status = call(programs / "hybridcam", "experiment", "status", "smoke", "--json", cwd=tmp_path)
    assert json.loads(status)["complete"]
