import os
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from filelock import FileLock

from case_scripts.commands.cases import create_case
from tests.case_scripts.cluster import one_node_slurm
from tests.case_scripts.support import call, hybridcam, wait_for_empty_queue


@pytest.fixture(autouse=True)
def site_file(tmp_path_factory, monkeypatch):
    """An empty site file in place of the user's."""
    path = tmp_path_factory.mktemp("site") / "site.toml"
    path.touch()
    monkeypatch.setenv("HYBRIDCAM_SITE", str(path))
    return path


@pytest.fixture
def no_slurm(tmp_path_factory, monkeypatch):
    """A PATH with the shell tools that the scripts use, and no Slurm."""
    folder = tmp_path_factory.mktemp("bin")
    for name in ("bash", "dirname", "mkdir"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    """The smoke experiment, run once on this machine. Tests copy it before they change it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    with FileLock(root / "smoke.lock"):
        if not (root / "smoke").exists():
            (root / "site.toml").touch()
            environment = os.environ | {"HYBRIDCAM_SITE": str(root / "site.toml")}
            hybridcam("experiment", "init", root / "smoke", "--preset", "smoke", env=environment)
            hybridcam("experiment", "run", root / "smoke", env=environment)
    return root / "smoke"


@pytest.fixture
def smoke_copy(smoke, tmp_path):
    return shutil.copytree(smoke, tmp_path / "copy")


def constant_bundle(path, heating):
    """A network that heats every level at one rate, in K/s."""
    from aquaplanet.grid import Grid
    from cam_mods.bundle import Bundle, write_bundle
    from cam_mods.layers import Dense
    from cam_mods.layout import standard_layout
    from hybridcam.levels import VerticalGrid

    grid = Grid(16, 32)
    layer = Dense(np.zeros((64, 60), "f4"), np.repeat(np.float32([heating, 0]), 30))
    layout = standard_layout("rh", VerticalGrid(grid.hyai, grid.hybi))
    write_bundle(path, Bundle([layer], np.zeros(64), np.ones(64), np.ones(60), layout))
    return path


@pytest.fixture(scope="session")
def calm_bundle(tmp_path_factory):
    return constant_bundle(tmp_path_factory.mktemp("bundles") / "calm", 0)


@pytest.fixture(scope="session")
def wild_bundle(tmp_path_factory):
    return constant_bundle(tmp_path_factory.mktemp("bundles") / "wild", 0.02)


@pytest.fixture
def make_case(calm_bundle):
    """create_case for a small hybrid run, in this process."""

    def make(folder, *more, steps=6, network=calm_bundle):
        words = [folder, "--climate", "control", "--physics", "nn", "--network", network, "--grid", "16x32"]
        words += ["--steps", steps, *more]
        result = CliRunner().invoke(create_case, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return folder

    return make


@pytest.fixture(scope="session")
def slurm_configuration():
    if not os.environ.get("HYBRIDCAM_TEST_SLURM"):
        pytest.skip("HYBRIDCAM_TEST_SLURM is not set")
    with one_node_slurm() as path:
        yield path


@pytest.fixture
def slurm(slurm_configuration, site_file, monkeypatch):
    """The test cluster, with its site file."""
    monkeypatch.setenv("SLURM_CONF", slurm_configuration)
    site_file.write_text('max_array_size = 4\nstop_seconds = 60\n[cpu]\ncores_per_node = 2\nwall_time = "00:20:00"\n')
    yield
    call("scancel", "--partition=test")
    wait_for_empty_queue()
