"""The host as a program, on the smallest grid."""

import errno
import json
import os
import resource
import signal
import subprocess
import sys
import time

import netCDF4
import numpy as np
import pytest
from filelock import FileLock

from aquaplanet.forcing import Sun
from aquaplanet.grid import HYAI, HYBI, Grid
from aquaplanet.physics.cloud_models import share_columns
from aquaplanet.plan import read_plan
from aquaplanet.ranks import Ranks, communicator
from aquaplanet.run import Run
from aquaplanet.settings import Settings
from aquaplanet.storage.initial import read_initial
from aquaplanet.storage.tapes import FIELDS
from cam_mods.bundle import Bundle, Network, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import compute_features, standard_layout
from case_scripts.cases.creation import network_folder
from case_scripts.namelist import write_namelist
from hybridcam.constants import GRAVITY, LATENT_VAPORISATION
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid
from hybridcam.namelist import read_groups

HOST = [sys.executable, "-m", "aquaplanet"]
GRID = Grid(8, 16)
TRAINING = "'NNTBSP','NNQBSP','NNVBSP','NNPSBSP','NNSHFBSP','NNLHFBSP','NNTASP','NNQASP','SOLIN','COSZRS','O3VMR'"
TAPES = f"nhtfrq=3,1, mfilt=2,4, fincl2={TRAINING},'SHFLX','LHFLX','PRECT','NNDT','NNDQ','U'"
HYBRID = f"physics='nn', nn_bundles='../network', nelapse=60, {TAPES}"
REFERENCE = f"physics='sp', crm_nx=8, crm_rad_columns=1, nelapse=4, {TAPES}, fincl3='CRM_W:I', nhtfrq(3)=2"


def write_network(folder, name="pt", heating=0.0, solin_timing="current"):
    """A network whose small tendencies depend on every input, the previous tendencies included."""
    layout = standard_layout(name, VerticalGrid(HYAI, HYBI), solin_timing)
    scales = {"T": 300, "PS": 1e5, "DT_PREV": 1e-5, "DQ_PREV": 1e-12, "Q": 1, "O3VMR": 1e-5, "COSZRS": 1}
    input_scale = np.concatenate([np.full(entry.size, scales.get(entry.variable, 100)) for entry in layout.inputs])
    random = np.random.default_rng(0)
    layers = [
        Dense(0.1 * random.standard_normal((layout.n_inputs, 8)), np.zeros(8), "tanh"),
        Dense(0.1 * random.standard_normal((8, 60)), np.repeat([heating * 1e5, 0], 30)),
    ]
    write_bundle(folder / "network", Bundle(layers, 0 * input_scale, input_scale, np.repeat([1e5, 1e12], 30), layout))


def make_case(folder, keys):
    folder.mkdir(exist_ok=True)
    write_namelist(folder / "atm_in", read_groups(f"caseid='c', nlat=8, nlon=16, {keys}", "keys"))  # later keys win
    return folder


def run_here(folder, until=None):
    plan = read_plan(folder)
    Run(plan, Ranks(communicator())).finish(until or plan.settings.steps, lambda: False)
    return folder


def host(folder, *options, launcher=(), **popen):
    command = [*launcher, *HOST, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900, **popen)


def status(folder):
    return json.loads((folder / "status.json").read_text())


def history(folder):
    files = {path.name: path.read_bytes() for path in folder.glob("*.nc")}
    assert files
    return files


def first_file(folder, pattern="*.h1.*.nc"):
    """Each field as (time, ..., column)."""
    with netCDF4.Dataset(min(folder.glob(pattern))) as data:
        data.set_auto_mask(False)
        return {name: v[:].reshape(*v.shape[:-2], -1) for name, v in data.variables.items() if v.ndim > 2}


def interrupt(folder, number, launcher=()):
    """Send a signal once the run has begun its second file of training output."""
    with subprocess.Popen([*launcher, *HOST], cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(folder.glob("*.h1.*.nc"))) < 2:
            time.sleep(0.002)
        process.send_signal(number)
    return process.returncode


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    write_network(folder)
    return folder


@pytest.fixture(scope="module")
def hybrid(cases):
    folder = make_case(cases / "hybrid", HYBRID)
    assert host(folder).returncode == 0
    return folder


@pytest.fixture(scope="module")
def reference(cases):
    folder = make_case(cases / "reference", REFERENCE)
    assert host(folder).returncode == 0
    return folder


@pytest.mark.parametrize(("name", "solin_timing"), [("pt", "current"), ("ev", "lagged")])
def test_history_holds_exactly_what_the_network_saw(tmp_path, name, solin_timing):
    write_network(tmp_path, name, solin_timing=solin_timing)
    records = first_file(run_here(make_case(tmp_path / "run", HYBRID), until=3))
    before, now = ({key: values[step] for key, values in records.items()} for step in (1, 2))
    names = {"T": "NNTBSP", "Q": "NNQBSP", "V": "NNVBSP", "PS": "NNPSBSP", "SHFLX": "NNSHFBSP", "LHFLX": "NNLHFBSP"}
    columns = now | {key: now[field] for key, field in names.items()}
    network = Network(tmp_path / "network")
    outputs = network.predict(
        compute_features(network.layout, columns | {"DT_PREV": before["NNDT"], "DQ_PREV": before["NNDQ"]})
    )
    np.testing.assert_array_equal(now["NNDT"], outputs[:, :30].T)
    np.testing.assert_allclose(now["NNTASP"] - now["NNTBSP"], 1800 * now["NNDT"], atol=2e-5)
    np.testing.assert_array_equal((now["NNSHFBSP"], now["NNLHFBSP"]), (before["SHFLX"], before["LHFLX"]))
    times = [5400] if solin_timing == "current" else [3600, 5400]
    np.testing.assert_allclose(now["SOLIN"], np.mean([Sun(GRID, Settings()).light(t)[0] for t in times], axis=0))


def test_surface_water_enters_once_and_only_through_the_emulated_region(cases):
    keys = f"{HYBRID}, fincl3='NNQASP','Q','NNDQ','PHQ','PS','PRECT','NNLHFBSP', nhtfrq(3)=1"
    records = first_file(run_here(make_case(cases / "water", keys), until=2), "*.h2.*.nc")
    np.testing.assert_array_equal(records["Q"], records["NNQASP"])
    moistening = (records["PHQ"][1] * GRID.layer_thickness(records["PS"][1])).sum(0) / GRAVITY
    evaporation = records["NNLHFBSP"][1] / LATENT_VAPORISATION
    np.testing.assert_allclose(moistening, evaporation - 1000 * records["PRECT"][1], atol=1e-9)


@pytest.mark.parametrize(("physics", "stops"), [("hybrid", (1, 5, 12)), ("reference", (1,))])
def test_restart_is_bit_for_bit(request, cases, physics, stops):
    folder = make_case(cases / f"restarted-{physics}", HYBRID if physics == "hybrid" else REFERENCE)
    for step in stops:
        run_here(folder, step)
        assert (status(folder)["state"], status(folder)["steps_done"]) == ("stopped", step)
    assert history(run_here(folder)) == history(request.getfixturevalue(physics))
    assert status(folder)["state"] == "completed"


def test_raising_nelapse_extends_a_run_and_nothing_else_may_change(cases, hybrid):
    folder = run_here(make_case(cases / "extended", f"{HYBRID}, nelapse=7"))
    assert history(run_here(make_case(folder, HYBRID))) == history(hybrid)
    assert history(run_here(folder)) == history(hybrid)
    for change, message in [("aqua_uniform_sst_degC=4", "aqua_uniform_sst_degc=0.0, but"), ("nelapse=5", "done 60")]:
        with pytest.raises(Refusal, match=message):
            read_plan(make_case(folder, f"{HYBRID}, {change}"))
    (folder / "c.cam2.r.npz").write_bytes(b"")
    with pytest.raises(Refusal, match="damaged"):
        read_plan(make_case(folder, HYBRID))
    (folder / "c.cam2.r.npz").unlink()
    with pytest.raises(Refusal, match="would overwrite"):
        read_plan(folder)


def test_another_network_cannot_continue_a_run(tmp_path):
    write_network(tmp_path)
    folder = run_here(make_case(tmp_path / "run", HYBRID), until=1)
    (tmp_path / "network").rename(tmp_path / "moved")
    write_network(tmp_path, heating=1e-6)
    with pytest.raises(Refusal, match="nn_bundles"):
        read_plan(folder)
    assert read_plan(make_case(folder, HYBRID.replace("../network", "../moved"))).resume_step == 1


def test_the_initial_file_of_one_run_starts_another(cases):
    folder = run_here(make_case(cases / "spin-up", f"{HYBRID}, nelapse=2, nhtfrq=2, inithist='ENDOFRUN'"))
    state = read_initial(folder / "c.cam2.i.0000-01-01-03600.nc")
    np.testing.assert_array_equal(state.temperature.reshape(30, -1), first_file(folder)["NNTASP"][1])
    keys = "ncdata='../spin-up/c.cam2.i.0000-01-01-03600.nc'"
    np.testing.assert_equal(vars(read_plan(make_case(cases / "second", keys)).atmosphere), vars(state))
    with pytest.raises(Refusal, match="is on the 8x16 grid"):
        read_plan(make_case(cases / "second", f"{keys}, nlat=16, nlon=32"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_loses_and_doubles_no_record(cases, number):
    keys = f"{HYBRID}, nelapse=200, checkpoint_seconds=0.02"
    straight = run_here(make_case(cases / "long", keys))  # a finished run is not repeated
    folder = make_case(cases / number.name, keys)
    assert interrupt(folder, number) == (-9 if number == signal.SIGKILL else 0)
    assert status(folder)["state"] == ("running" if number == signal.SIGKILL else "stopped")
    assert history(run_here(folder)) == history(straight)


def test_a_full_disk_loses_and_doubles_no_record(cases):
    keys = f"{HYBRID}, mfilt=2,99, checkpoint_seconds=0.02"
    folder = make_case(cases / "full", keys)
    result = host(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000)))
    assert result.returncode == 1
    assert os.strerror(errno.EFBIG) in result.stderr
    assert result.stderr.count("\n") == 1
    assert first_file(folder)["U"][-1].all()  # the record that was cut short does not count
    assert history(run_here(folder)) == history(run_here(make_case(cases / "roomy", keys)))


def test_a_blow_up_is_a_result(tmp_path):
    write_network(tmp_path, heating=0.02)
    folder = make_case(tmp_path / "run", HYBRID)
    result = host(folder)
    assert (result.returncode, result.stderr) == (0, "")
    found = status(folder)
    crash = found["crash"]
    assert (found["state"], found["steps_done"], crash["step"], crash["variable"]) == ("crashed", 2, 3, "T")
    column = np.abs(GRID.latitudes - crash["lat"]).argmin() * 16 + round(crash["lon"] / 22.5)
    assert first_file(folder, "*.crash.nc")["T"][0, crash["level"] - 1, column] == crash["value"] > 400
    files = history(folder)
    assert host(folder).returncode == 0
    assert (status(folder), history(folder)) == (found, files)


def test_two_ranks_give_the_same_bits_and_share_restarts_with_one(cases, reference):
    folder = make_case(cases / "ranks", REFERENCE)
    run_here(folder, until=1)
    result = host(folder, "--stop-after", "2", launcher=("mpiexec", "-n", "2"))
    assert (result.returncode, status(folder)["steps_done"]) == (0, 3), result.stderr
    assert history(run_here(folder)) == history(reference)
    assert first_file(folder, "*.h2.*.nc")["CRM_W"].shape == (2, 28, 8, 128)


def test_every_field_can_be_written_on_a_grid_that_does_not_fill_the_blocks(cases):
    for physics, keys in (("sp", REFERENCE), ("nn", f"physics='nn', nn_bundles='{network_folder('robust')}'")):
        names = ",".join(f"'{name}'" for name in FIELDS[physics])
        keys += f", nlat=10, nlon=20, nelapse=1, nhtfrq=1,1,1, fincl3={names}"
        records = first_file(run_here(make_case(cases / f"all-{physics}", keys)), "*.h2.*.nc")
        assert list(records) == list(FIELDS[physics])
        assert all(values.shape[-1] == 200 and np.isfinite(values).all() for values in records.values())


@pytest.mark.parametrize(("nlat", "ranks"), [(8, 1), (10, 3), (64, 128)])
def test_every_column_has_one_owner(nlat, ranks):
    shares = share_columns(Grid(nlat, 2 * nlat), ranks)
    assert sorted(np.concatenate(shares)) == list(range(2 * nlat**2))
    assert max(map(len, shares)) - min(map(len, shares)) <= 16


def test_kept_longitudes_must_be_evenly_spaced(cases):
    with pytest.raises(Refusal, match=r"hist_lon_stride\(2\)=5 must divide nlon=16"):
        read_plan(make_case(cases / "stride", f"{HYBRID}, hist_lon_stride=4,5"))


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_check_writes_nothing_and_loads_no_kernels(cases):
    folder = make_case(cases / "checked", HYBRID)
    result = host(folder, "--check", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    assert {"numba", "netCDF4"} & imported(result) == {"netCDF4"}
    assert [path.name for path in folder.iterdir()] == ["atm_in"]
    result = host(make_case(folder, "physics='nn', nn_bundles='nowhere'"), "--check")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "nowhere" in result.stderr


def test_a_hybrid_run_loads_no_cloud_model_and_keeps_others_out_of_its_folder(cases):
    folder = make_case(cases / "lean", HYBRID)
    result = host(folder, "--stop-after", "1", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    heavy = {"aquaplanet.physics.superparameterization", "cam_mods.radiation.scheme", "mpi4py", "xarray", "numba"}
    assert heavy & imported(result) == {"numba"}
    with FileLock(folder / ".atm.lock"):
        result = host(folder)
    assert (result.returncode, status(folder)["steps_done"]) == (2, 1)
    assert "another run" in result.stderr
