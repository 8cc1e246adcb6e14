"""Cases on the spcam3 host, with a small program in SPCAM3's place that reads and writes what it does."""

import sys
from dataclasses import replace

import f90nml
import netCDF4
import numpy as np
import pytest

from cam_mods.bundle import read_bundle
from cam_mods.layers import Dense
from cam_mods.layout import parse_layout, standard_layout
from cam_mods.library import CORE_SOURCES, SPCAM3_SOURCES
from cam_mods.upstream import upstream_keys
from case_scripts.cases import runner
from case_scripts.cases.creation import create
from case_scripts.hosts.spcam3 import INITIAL_FIELDS
from hybridcam.errors import Refusal
from hybridcam.levels import VerticalGrid
from tests.cam_mods.samples import GRID, physical_bundle

FAKE_CAM = f"""#!{sys.executable}
import pathlib, sys, f90nml
text = sys.stdin.read()
with open("launches", "a") as launches:
    launches.write(text)
keys = f90nml.reads(text)["camexp"]
if pathlib.Path("script").exists():
    exec(pathlib.Path("script").read_text())
days, steps = divmod(keys["nestep"], 48)
print(f" NSTEP = {{keys['nestep']:7d}}   3.5E-06  2.5E+02")
date = f"0000-{{1 + days // 31:02}}-{{1 + days % 31:02}}-{{steps * 1800:05}}"
pathlib.Path("rpointer").write_text(f"./x.cam2.r.{{date}}\\n\\n# more")
"""


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user's files")
    (folder / "data").mkdir()
    for name in "abs_ems_factors", "AerosolOptics_c03", "AerosolMass_16x32_zeroed", "no_aerosol_64x128", "pcmdio3.r8":
        (folder / "data" / f"{name}.nc").touch()
    latitudes = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(16)[0]))
    axes = {"lat": latitudes, "lon": np.arange(32) * 11.25, "hyai": GRID.hyai, "hybi": GRID.hybi}
    axes |= {"hyam": GRID.hyam, "hybm": GRID.hybm}
    with netCDF4.Dataset(folder / "initial.nc", "w") as initial:
        for name, values in axes.items():
            initial.createDimension(name, len(values))
            initial.createVariable(name, "f8", name)[:] = values
        for name in INITIAL_FIELDS[2:]:
            dimensions = ("hyam", "lat", "lon") if name in "TQUV" else ("lat", "lon")
            initial.createVariable(name, "f8", dimensions)[:] = {"T": 250, "PS": 1e5}.get(name, 0)
    physical_bundle(folder / "pt", standard_layout("pt", GRID, relative_humidity="upstream"))
    script(folder / "cam", FAKE_CAM)
    return folder


@pytest.fixture
def new_case(given, tmp_path):
    def new_case(physics="nn", climate="control", overrides="", network=given / "pt", **options):
        options = {"cam_exe": str(given / "cam"), "input_data": str(given / "data")} | options
        values = {"host": "spcam3", "climate": climate, "physics": physics, "grid": "16x32", "steps": 1600}
        networks = [network] if physics == "nn" else []
        return create(tmp_path / "case", values | {"spcam3": options}, overrides, given / "initial.nc", networks)

    return new_case


def launches(case):
    groups = f90nml.read(case.folder / "run" / "launches")["camexp"]
    return groups if isinstance(groups, list) else [groups]


@pytest.mark.parametrize(("physics", "climate", "warming"), [("sp", "control", 0), ("nn", "plus4k", 4)])
def test_the_namelist(new_case, given, physics, climate, warming):
    namelist = f90nml.read(new_case(physics, climate).folder / "run" / "atm_in")
    assert list(namelist) == ["camexp", "clmexp", "hybridcam"][: 3 if physics == "nn" else 2]
    assert namelist["camexp"]["aqua_uniform_sst_degc"] == warming
    assert namelist["camexp"]["bndtvaer"] == str(given / "data" / "AerosolMass_16x32_zeroed.nc")
    assert namelist.get("hybridcam", {}).get("nn_bundles") == ("../inputs/network" if physics == "nn" else None)


def test_spcam3_gets_its_tapes_without_gaps_and_an_orbit_that_no_year_overrides(new_case):
    keys = f90nml.read(new_case("sp", overrides="fincl3 = 'omega'\nobliq = 0\n").folder / "run" / "atm_in")["camexp"]
    assert [keys.get(f"fincl{n}") for n in (3, 4, 5, 6)] == ["OMEGA", "PRECT", "PRECT", None]
    assert keys["nhtfrq"] == [-24, 1, None, -24, -3]
    assert [keys.get(key) for key in ("iyear_ad", "obliq", "mvelp", "hist_lon_stride")] == [None, 0, 102.039, None]


def test_a_run_resumes_from_its_restart_file(new_case):
    case = new_case()
    statuses = [runner.run(case, stop_after=steps) for steps in (50, 1500, None)]
    assert [(s.state, s.steps_done) for s in statuses] == [("stopped", 50), ("stopped", 1550), ("completed", 1600)]
    assert [(keys["nsrest"], keys["nestep"]) for keys in launches(case)] == [(0, 50), (1, 1550), (1, 1600)]


@pytest.mark.parametrize(
    ("code", "crash"),
    [
        (
            "open('blowup.0.nml', 'w').write('&blowup step = 4, lat');"
            "open('blowup.1.nml', 'w').write(\"&blowup step = 9, level = 3, variable = 'T', value = NaN /\\n\")",
            {"step": 9, "level": 3, "variable": "T", "value": None},
        ),
        ("print(' NSTEP = 8 1.0\\n ERROR IN TRAJDP: ****** MODEL IS BLOWING UP *********')", {"step": 9}),
        ("print(' NSTEP =       9   NaN   NaN')", {"step": 9}),
    ],
)
def test_a_blowup_is_a_crash(new_case, code, crash):
    case = new_case()
    (case.folder / "run" / "script").write_text(f"{code}; sys.exit(1)")
    status = runner.run(case)
    assert (status.state, status.steps_done, status.crash) == ("crashed", 8, crash)


def test_dying_on_the_last_step_is_a_failure(new_case):
    case = new_case()
    (case.folder / "run" / "script").write_text("print(' NSTEP = 1600 1.0'); sys.exit(3)")
    with pytest.raises(Refusal, match="status 3"):
        runner.run(case)
    assert case.status().state == "failed"


def test_the_build_script_gets_the_staged_sources_and_runs_when_they_change(new_case, given, tmp_path):
    text = f"""#!/bin/sh
        echo "$HYBRIDCAM_GRID" >> calls
        ls "$HYBRIDCAM_SOURCE_MODS"
        cp "{given}/cam" "$HYBRIDCAM_CAM_EXE"
    """
    case = new_case(cam_exe=None, cam_build=script(tmp_path / "build.sh", text))
    bld = case.folder / "bld"
    runner.build(case)
    runner.build(case)
    assert (bld / "calls").read_text() == "16x32\n"
    assert set((bld / "build.log").read_text().split()) == {path.name for path in CORE_SOURCES + SPCAM3_SOURCES}

    (case.folder / "SourceMods" / "rstwr.F90").write_text("! mine")
    runner.build(case)
    assert (bld / "calls").read_text() == "16x32\n" * 2
    assert (bld / "source_mods" / "rstwr.F90").read_text() == "! mine"

    for body, cause in ("exit 7", "status 7"), ("true", "left no executable"):
        script(tmp_path / "build.sh", f"#!/bin/sh\n{body}\n")
        with pytest.raises(Refusal, match=cause):
            runner.build(case)
    script(tmp_path / "build.sh", text)
    assert runner.run(case).state == "completed"


def test_an_unmodified_executable_gets_its_own_keys_and_folder(new_case):
    case = new_case(upstream_humidity="relative", overrides="fincl1 = 'TS'\n")
    with pytest.raises(Refusal, match="cannot restart"):
        runner.run(case, stop_after=5)
    runner.run(case)
    (keys,) = launches(case)
    assert keys["nn_in_out_vars"] == "in_TBP_QBP_TPHYSTND_PHQ_PS_SOLIN_SHF_LHF_out_TPHYSTND_PHQ"
    assert (keys["inputlength"], keys["outputlength"], keys.get("fincl2")) == (124, 60, None)
    assert keys["fincl1"] == ["NNTBSP", "NNQBSP", "NNPSBSP", "PS", "U", "V", "LHFLX", "SHFLX", "TS"]
    assert read_bundle(case.folder / "run" / "keras_matrices").layout.n_inputs == 124


def test_bundles_that_an_unmodified_executable_would_misread(tmp_path):
    linear = Dense(np.zeros((64, 60)), np.zeros(60))
    sh = standard_layout("sh", GRID)
    for n, (layout, layer, cause) in enumerate(
        [
            (standard_layout("rh", GRID, relative_humidity="unbounded"), linear, "takes relative humidity"),
            (sh, replace(linear, activation="gelu"), "take for a sigmoid"),
            (sh, replace(linear, activation="leakyrelu", slope=2), "slope above 1"),
            (parse_layout("Q T PS SOLIN SHFLX LHFLX", "DT DQ", GRID), linear, "has no vector"),
        ]
    ):
        physical_bundle(tmp_path / str(n), layout, layers=[layer])
        with pytest.raises(Refusal, match=cause):
            upstream_keys(tmp_path / str(n), "specific")
    physical_bundle(tmp_path / "standard", standard_layout("standard175", GRID, relative_humidity="unbounded"))
    assert upstream_keys(tmp_path / "standard", "relative") == {
        "nn_in_out_vars": "in_TBP_QBP_TPHYSTND_PHQ_PS_SOLIN_SHF_LHF_VBP_O3VMR_COSZRS_out_TPHYSTND_PHQ_ABLATED",
        "inputlength": 175,
        "outputlength": 55,
    }


def test_what_would_stop_the_run_is_refused_and_leaves_no_case(new_case, given, tmp_path):
    plain = script(tmp_path / "plain", "\x7fELF")
    upstream = script(tmp_path / "upstream", "\x7fELF ./keras_matrices/model.txt")
    modified = script(tmp_path / "modified", "\x7fELF" + SPCAM3_SOURCES[0].read_text())
    physical_bundle(tmp_path / "other", standard_layout("sh", VerticalGrid(np.add(GRID.hyai, 1e-3), GRID.hybi)))
    for options, cause in [
        ({"cam_exe": None}, "either --cam-exe"),
        ({"cam_exe": str(given / "initial.nc")}, "not an executable"),
        ({"cam_exe": plain}, "has no network coupling"),
        ({"cam_exe": upstream}, "declare --upstream-humidity"),
        ({"cam_exe": modified, "physics": "sp"}, "has hybridcam's source modifications"),
        ({"physics": "sp", "upstream_humidity": "relative"}, "exactly one --network"),
        ({"input_data": str(tmp_path)}, "needs absems_data"),
        ({"overrides": "bndtvo = 'absent.nc'\n"}, "bndtvo: absent.nc does not exist"),
        ({"overrides": "bndtvs = 'sst.nc'\n"}, "reads no sea surface temperatures"),
        ({"overrides": "sst_pattern = 'flat'\n"}, "key of the builtin host"),
        ({"overrides": "hist_lon_stride = 4\n"}, "key of the builtin host"),
        ({"overrides": "aqua_uniform = T\n"}, "each give the sea surface"),
        ({"overrides": "aqua_3KW1 = T\n", "climate": "plus4k"}, "twice with aqua_3KW1"),
        ({"overrides": "obliq = 0, iyear_ad = 1990\n"}, "each give the orbit"),
        ({"overrides": "inithist = 'ENDOFRUN'\n"}, "SPCAM3 has NONE"),
        ({"overrides": "nhtfrq = 0, mfilt = 12\n"}, "with mfilt=1"),
        ({"overrides": "fincl3 = 'T'\n"}, "no empty tape before"),
        ({"overrides": "fincl2 = 'FLNT'\n"}, "does not compute FLNT"),
        ({"overrides": "stop_ymd = 201\n"}, "cannot be overridden"),
        ({"overrides": "&clmexp finidat = 'x' /\n"}, "would have no effect"),
        ({"overrides": "co2vmr = 7.1e-4\n"}, "cannot feel the gases"),
        ({"overrides": "dtime = 900\n"}, "step of 1800 s"),
        ({"network": tmp_path / "other"}, "vertical grid"),
    ]:
        with pytest.raises(Refusal, match=cause):
            new_case(**options)
        assert not (tmp_path / "case").exists()
