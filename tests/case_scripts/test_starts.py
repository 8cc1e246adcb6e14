"""Any climate, a sea surface from a file, and branches."""

import shutil

import netCDF4
import numpy as np
import pytest

from case_scripts.case import Case
from case_scripts.cases import runner
from case_scripts.cases.creation import clone, create_linked
from case_scripts.cases.starts import SHIPPED, write_shipped_start
from hybridcam.errors import Refusal
from hybridcam.files import sha256
from tests.aquaplanet.test_sst_file import months


def read(path, *names):
    with netCDF4.Dataset(path) as data:
        return [np.asarray(data[name][-1]) for name in names]


def keys(folder):
    return runner.check(Case.open(folder))["camexp"]


@pytest.mark.parametrize(("offset", "nearest", "shift"), [(0, 0, 0), (4, 4, 0), (8, 4, 4), (-4, 0, -4), (30, 4, 8)])
def test_the_start_is_the_nearest_shipped_state_carried_to_the_climate(tmp_path, offset, nearest, shift):
    write_shipped_start(offset, tmp_path / "start.nc")
    assert (sha256(tmp_path / "start.nc") == sha256(SHIPPED[nearest])) == (shift == 0)
    (temperature, humidity), (before, moisture) = (
        read(path, "T", "Q") for path in (tmp_path / "start.nc", SHIPPED[nearest])
    )
    assert (temperature - before)[-1].mean() == pytest.approx(shift, rel=0.15)
    assert np.log(humidity[-1].mean() / moisture[-1].mean()) == pytest.approx(0.07 * shift, rel=0.15)


def test_a_climate_is_any_offset(tmp_path, make_case):
    assert keys(make_case(tmp_path / "cold", "--climate", "Minus2.5K"))["aqua_uniform_sst_degc"] == -2.5
    with pytest.raises(Refusal, match="less than or equal to 30"):
        make_case(tmp_path / "hot", "--climate", "plus40k")


def test_a_case_keeps_its_sea_surface_wherever_it_goes(tmp_path, make_case, calm_bundle, monkeypatch):
    monkeypatch.chdir(tmp_path)
    months().to_netcdf("my sst.nc")
    first, digest = make_case(tmp_path / "first", "--set", "bndtvs=my sst.nc"), sha256(tmp_path / "my sst.nc")
    values = {"climate": "control", "physics": "nn", "grid": "8x16", "steps": 6}
    for name, path in ("absolute", tmp_path / "my sst.nc"), ("relative", "../my sst.nc"):
        linked = create_linked(tmp_path / name, values, f"bndtvs = '{path}'\n", None, [calm_bundle])
        assert keys(linked.folder)["bndtvs"] == "../../my sst.nc"
    clone(linked, tmp_path / "clone")
    (tmp_path / "my sst.nc").unlink()
    for folder in (first.rename(tmp_path / "moved"), tmp_path / "clone"):
        assert sha256(folder / "run" / keys(folder)["bndtvs"]) == digest
    with pytest.raises(Refusal, match=r"my sst\.nc, which is not a file"):
        make_case(tmp_path / "none", "--set", "bndtvs=my sst.nc")


def test_a_branch_starts_where_its_source_ended(tmp_path, make_case):
    source = make_case(tmp_path / "source", "--set", "fincl2=T,Q,U,V,PS", "--set", "nhtfrq=1,1", steps=3)
    with pytest.raises(Refusal, match="not complete: created"):
        make_case(tmp_path / "early", "--initial", source)
    runner.run(Case.open(source))
    branch = make_case(tmp_path / "branch", "--initial", source, "--set", "perpetual_run=false")
    state = "Q", "T", "U", "V", "PS"
    np.testing.assert_equal(read(branch / "inputs" / "initial.nc", *state), read(*source.glob("run/*.h1.*"), *state))
    assert keys(branch)["start_tod"] == 3 * 1800
    shutil.move(*source.glob("run/*.npz"), tmp_path)
    with pytest.raises(Refusal, match=r"r\.npz is missing"):
        make_case(tmp_path / "late", "--initial", source)
