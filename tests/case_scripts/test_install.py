"""The package outside the checkout, installed into a new environment."""

import json
import os
import re
import sys
import zipfile
from functools import partial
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
def test_smoke_runs_from_a_plain_venv_with_the_systems_compiler(wheel, tmp_path):
    """With what the manual says to install, and nothing of this environment but the interpreter."""
    programs = tmp_path / "env" / "bin"
    kept = re.compile(r"HOME|TMPDIR|HYBRIDCAM_(SITE|CACHE)|PIP_\w+|\w*(PROXY|CERT|CA_BUNDLE)\w*", re.IGNORECASE)
    plain = {name: value for name, value in os.environ.items() if kept.fullmatch(name)}
    run = partial(call, cwd=tmp_path, env=plain | {"PATH": f"{programs}:/usr/bin:/bin"})
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run("pip", "install", f"{wheel}[cpu]")
    assert "/usr/bin/gfortran" in run("hybridcam", "doctor")
    run("hybridcam", "experiment", "init", "smoke", "--preset", "smoke")
    run("hybridcam", "experiment", "run", "smoke")
    assert json.loads(run("hybridcam", "experiment", "status", "smoke", "--json"))["complete"]

    run("pip", "install", "--no-deps", "--force-reinstall", f"git+{CHECKOUT.as_uri()}")
    run("create_case", "warm", "--climate", "plus8k", "--physics", "nn", "--network", "robust", "--steps", "1")
    assert "completed" in run("hybridcam", "case", "run", "warm")
