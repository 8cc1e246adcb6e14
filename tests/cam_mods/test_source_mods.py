"""The CAM source modifications, compiled as CAM compiles them and run against stand-ins for its modules."""

import subprocess
from collections import defaultdict
from pathlib import Path

import f90nml
import numpy as np
import pytest

from cam_mods.bundle import Bundle, Network, write_bundle
from cam_mods.coupler import Coupler
from cam_mods.layers import Dense
from cam_mods.layout import compute_features, parse_layout, standard_layout
from cam_mods.library import CORE_SOURCES, SPCAM3_SOURCES, compile_fortran
from hybridcam.departures import read_departures
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid
from tests.cam_mods.samples import CHECKED_FLAGS, DT, GRID, assert_close, input_slice, physical_bundle
from tests.cam_mods.test_layout import relative_humidity
from tests.cam_mods.test_parts import EVERY_PART

STAND_INS = Path(__file__).with_name("stand_ins")
SOURCES = [STAND_INS / "cam_modules.F90", *CORE_SOURCES, *SPCAM3_SOURCES, STAND_INS / "cam_driver.F90"]
# CAM fixes the argument lists, so some arguments go unused.
FLAGS = [
    *CHECKED_FLAGS,
    f"-I{STAND_INS}",
    "-fdefault-real-8",
    "-Wall",
    "-Wextra",
    "-Wno-unused-dummy-argument",
    "-Werror",
]
INPUTS = {"T": "NNTBSP", "Q": "NNQBSP", "V": "NNVBSP", "PS": "NNPSBSP", "SHFLX": "NNSHFBSP", "LHFLX": "NNLHFBSP"}


@pytest.fixture(scope="module")
def cam(tmp_path_factory):
    executable = tmp_path_factory.mktemp("cam") / "cam"
    compile_fortran(SOURCES, executable, FLAGS)

    def run(folder, bundles, grid=GRID, **keys):
        folder.mkdir(exist_ok=True)
        camexp = {"begchunk": 3, "endchunk": 7, "nestep": 5, "hyai": list(grid.hyai), "hybi": list(grid.hybi)} | keys
        text = str(f90nml.Namelist({"camexp": camexp, "hybridcam": {"nn_bundles": [str(path) for path in bundles]}}))
        (folder / "atm_in").write_text(text + "\n")
        return subprocess.run([executable], input=text + "\n", cwd=folder, capture_output=True, text=True)

    return run


def records(*folders):
    return sorted(line for folder in folders for line in (folder / "history.txt").read_text().splitlines())


def history(folder):
    """Fields by name, as (step, level, column) or (step, column)."""
    rows = defaultdict(lambda: defaultdict(list))
    for step, name, _, _, *values in map(str.split, (folder / "history.txt").read_text().splitlines()):
        rows[name][step].append(values)
    return {name: np.array(list(steps.values()), float).swapaxes(1, 2).squeeze() for name, steps in rows.items()}


@pytest.mark.parametrize("name", ["sh", "ev", "pt", "standard175", "T:4-30:buoyancy LHFLX:scaled"])
def test_recorded_tendencies_are_the_prediction_for_the_recorded_inputs(cam, tmp_path, name):
    layout = parse_layout(name, "DT DQ", GRID) if ":" in name else standard_layout(name, GRID)
    bundle = physical_bundle(tmp_path / "net", layout, moistening=1e-12)
    assert cam(tmp_path / "run", ["../net"]).returncode == 0
    h = history(tmp_path / "run")
    assert not h["NNDT"][0].any()
    for step in range(1, 6):
        state = {key: h[INPUTS.get(key, key)][step] for key in [*INPUTS, "SOLIN", "COSZRS", "O3VMR"]}
        features = compute_features(layout, state | {"DT_PREV": h["NNDT"][step - 1], "DQ_PREV": h["NNDQ"][step - 1]})
        for memory in filter(None, (input_slice(layout, name) for name in ("DT_PREV", "DQ_PREV"))) if step == 1 else []:
            features[:, memory] = bundle.input_mean[memory]
        outputs, outside = Network(tmp_path / "net").evaluate(features)
        assert_close(h["NNDT"][step], outputs[:, :30].T)
        assert_close(h["NNDQ"][step][layout.outputs[1].levels], outputs[:, 30:].T)
        np.testing.assert_allclose(h["NNOOR"][step], outside)


def test_the_order_and_budgets_of_a_step(cam, tmp_path):
    physical_bundle(tmp_path / "net", parse_layout("T SOLIN", "DT DQ", GRID))
    result = cam(tmp_path, ["net"])
    assert result.stdout.splitlines() == ["restart file at step 4", "restart file at step 5"]
    h = history(tmp_path)
    np.testing.assert_allclose(h["NNTASP"], h["NNTBSP"] + DT * h["NNDT"], rtol=1e-14)
    np.testing.assert_allclose(h["NNTBSP"][1:, 29], h["NNTASP"][:-1, 29] - 0.25, rtol=1e-14)
    np.testing.assert_array_equal(h["TBOT"], h["NNTASP"][:, 29])
    np.testing.assert_allclose(h["NNLHFBSP"][1:], 8 * (300 - h["TBOT"][:-1]))
    np.testing.assert_allclose(h["SOLIN"], 1367 * 1.03 * np.maximum(h["COSZRS"], 0))

    assert h["NNQASP"].min() > 0
    assert h["NNQADD"].max() > 0
    np.testing.assert_array_equal(h["NNQLIM"] > 0, h["NNQADD"] > 0)
    mass = (1e5 * np.diff(GRID.hyai)[:, None] + np.diff(GRID.hybi)[:, None] * h["NNPSBSP"][0]) / 9.80616
    storage = (mass * (h["NNQASP"] - h["NNQBSP"])).sum(axis=1) / DT
    assert_close(1000 * h["PRECT"], h["NNLHFBSP"] / 2.501e6 - storage)
    assert_close(h["FLX_NET"] + h["NNSHFBSP"], 1004.64 * (mass * h["NNDT"]).sum(axis=1))


def test_a_network_that_learned_lagged_sunlight_gets_it(cam, tmp_path):
    physical_bundle(tmp_path / "net", standard_layout("sh", GRID, "lagged"), moistening=1e-12)
    cam(tmp_path, ["net"])
    h = history(tmp_path)
    current = 1367 * 1.03 * np.maximum(h["COSZRS"], 0)
    assert_close(h["SOLIN"][1:], (current[1:] + current[:-1]) / 2, 1e-12)


@pytest.mark.parametrize(
    ("keys", "computed"),
    [
        ({"fincl": ["NNDT:A", "PRECT", "SOLIN:I"]}, False),
        ({"fincl": ["NNDT", "PS:A"]}, True),
        ({"empty_htapes": False}, True),
    ],
)
def test_cams_diagnostics_are_computed_only_if_a_tape_may_hold_them(cam, tmp_path, keys, computed):
    physical_bundle(tmp_path / "net", standard_layout("sh", GRID))
    cam(tmp_path, ["net"], nestep=1, **keys)
    assert ("PS" in history(tmp_path)) == computed


def test_restarts_and_ranks_change_nothing(cam, tmp_path):
    bundles = [tmp_path / "pt", tmp_path / "ev"]
    for path in bundles:
        physical_bundle(path, standard_layout(path.name, GRID), moistening=1e-12)
    cam(tmp_path / "whole", bundles)
    for nsrest, nestep in (0, 1), (1, 3), (1, 5):
        cam(tmp_path / "resumed", bundles, nsrest=nsrest, nestep=nestep)
    cam(tmp_path / "rank0", bundles, endchunk=4)
    cam(tmp_path / "rank1", bundles, begchunk=5, iam=1)
    assert len(history(tmp_path / "whole")["NNDT"]) == 6
    assert (
        records(tmp_path / "whole") == records(tmp_path / "resumed") == records(tmp_path / "rank0", tmp_path / "rank1")
    )


def test_a_bundle_with_parts_gets_the_sea_and_the_gases_and_its_deficit_survives_a_restart(cam, tmp_path):
    physical_bundle(tmp_path / "net", EVERY_PART, moistening=3e-8)
    cam(tmp_path / "whole", ["../net"], co2vmr=1e-3)
    for nsrest, nestep in (0, 2), (1, 5):
        cam(tmp_path / "resumed", ["../net"], nsrest=nsrest, nestep=nestep, co2vmr=1e-3)
    assert records(tmp_path / "whole") == records(tmp_path / "resumed")
    h = history(tmp_path / "whole")
    assert h["NNQDEF"][2].any()
    state = {key: h[INPUTS.get(key, key)][3] for key in [*INPUTS, "SOLIN", "COSZRS", "O3VMR"]}
    state |= {"DT_PREV": h["NNDT"][2], "DQ_PREV": h["NNDQ"][2], "DEFICIT": h["NNQDEF"][2], "CO2VMR": 1e-3}
    result = Coupler(tmp_path / "net", GRID).step(state | {"TS": np.full_like(state["PS"], 300)}, DT)
    for name, values in (result.fluxes | {"NNDT": result.heating, "NNQDEF": result.deficit}).items():
        assert_close(h[name][3], values)


def test_a_blowup_stops_the_run_with_a_record(cam, tmp_path):
    physical_bundle(tmp_path / "net", standard_layout("sh", GRID), heating=1.0)
    assert "U blew up at step 0" in cam(tmp_path / "wind", ["../net"], wind=-450.0, iam=2).stdout
    record = f90nml.read(tmp_path / "wind" / "blowup.2.nml")["blowup"]
    assert dict(record) == {"step": 0, "lat": 3, "lon": 80, "level": 7, "variable": "U", "value": -450}

    assert cam(tmp_path / "heat", ["../net"]).returncode == 1
    record = f90nml.read(tmp_path / "heat" / "blowup.0.nml")["blowup"]
    assert (record["step"], record["variable"]) == (1, "T")
    assert not 100 <= record["value"] <= 400


def test_the_first_departure_from_a_bound_is_recorded_across_restarts_and_ranks(cam, tmp_path):
    layout = parse_layout("PS", "DQ:30", GRID)
    flood = Bundle([Dense(np.zeros((1, 1)), np.array([0.03 / DT]))], np.zeros(1), np.ones(1), np.ones(1), layout)
    write_bundle(tmp_path / "net", flood)
    cam(tmp_path, ["net"], nestep=1)
    assert read_departures(tmp_path) == ([], True)
    for nestep in 3, 5:
        cam(tmp_path, ["net"], nsrest=1, nestep=nestep)
    h = history(tmp_path)
    state = [{"T": h["NNTBSP"][i], "Q": h["NNQBSP"][i] - 2e-5, "PS": h["NNPSBSP"][i]} for i in range(6)]
    too_wet = np.array([relative_humidity(each)[29] > 3 for each in state])
    np.testing.assert_array_equal(h["NNBOUND"], 2 * too_wet)
    [departure] = read_departures(tmp_path).first
    assert (departure.step, departure.level) == (too_wet.any(axis=1).argmax(), 30)
    assert "3 times saturation" in departure.bound
    for rank, chunks in enumerate([{"endchunk": 4}, {"begchunk": 5}]):
        cam(tmp_path, ["net"], iam=rank, **chunks)
    assert read_departures(tmp_path) == ([departure], True)


def test_a_bad_configuration_ends_the_run_with_its_cause(cam, tmp_path):
    physical_bundle(tmp_path / "net", standard_layout("sh", GRID))
    assert "absent/model.txt: no such file" in cam(tmp_path, ["absent"]).stdout
    assert "names no bundle" in cam(tmp_path, [""]).stdout
    assert "vertical grid" in cam(tmp_path, ["net"], VerticalGrid(np.add(GRID.hyai, 1e-3), GRID.hybi)).stdout


def test_upstreams_own_coupling_must_be_off(tmp_path):
    with pytest.raises(Refusal, match="build without -DCLOUDBRAIN"):
        compile_fortran(SPCAM3_SOURCES[:1], tmp_path / "cam", [*FLAGS, "-DCLOUDBRAIN"])
