"""History that has been through ordinary tools gives the original's answer, or is refused for the true cause."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from pytest import approx

from hybridcam.errors import Refusal
from nn_tools.coupled import score_run
from nn_tools.history import Run, history_paths
from nn_tools.regrid import regrid_file
from nn_tools.samples import History
from tests.nn_tools.history_edits import HARMLESS, fields, host_tape, packed, save, with_attributes

VARIABLES = ("T", "Q", "V", "O3VMR", "PS", "SOLIN", "LHFLX", "DT", "DQ", "DT_PREV")
ERRORS = ("temperature", "humidity", "zonal_temperature", "zonal_humidity")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    tapes = {"h0": host_tape(folder / "scratch", means=True), "h1": host_tape(folder / "scratch")}
    for label, data in tapes.items():
        data.to_netcdf(folder / f"control.cam2.{label}.0000.nc")
    return folder, tapes


def samples(folder):
    history = History([folder])
    records = history.select(VARIABLES)
    return [record.step for record in records], list(history.read(records, VARIABLES))


def errors(run, reference):
    score = score_run(run, reference)
    assert score.compared_with == "the same period of the reference"
    return [getattr(score, name) for name in ERRORS]


def written(data, folder):
    folder.mkdir(exist_ok=True)
    data.to_netcdf(folder / "edited.nc")
    return folder


@pytest.mark.parametrize("seed", range(len(HARMLESS)))
def test_any_mixture_of_harmless_edits_changes_nothing(original, tmp_path, seed):
    (folder, tapes), random = original, np.random.default_rng(seed)
    chosen = [name for i, name in enumerate(HARMLESS) if i == seed or random.random() < 0.25]
    print(chosen)
    for label, data in tapes.items():
        for name in chosen:
            data = HARMLESS[name](data, random)
        save(data, tmp_path / label, random, label)
    np.testing.assert_equal(samples(tmp_path / "h1"), samples(folder))
    assert errors(tmp_path / "h0", folder) == [0] * 4
    assert Run(tmp_path / "h0").state_tape().period == (0, 8)

    for number, path in enumerate((tmp_path / "h0").iterdir()):
        regrid_file(path, tmp_path / "coarse" / f"{number}.nc", 4, 8)
    if all(len({"NNPSBSP", "NNTBSP"} & file.fields.keys()) == 2 for file in Run(tmp_path / "h0").files):  # for the mass
        regrid_file(next(folder.glob("*.h0.*")), tmp_path / "expected" / "a.nc", 4, 8)
        assert errors(tmp_path / "coarse", tmp_path / "expected") == approx([0] * 4, abs=1e-5)


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data.isel(lon=slice(None, None, 2)),
        lambda data: data.isel(lon=slice(1, None, 4)),
        lambda data: data.isel(time=slice(None, None, 3)),
        lambda data: data.isel(time=slice(2, 5)),
    ],
)
def test_thinned_history_is_compared_where_it_has_values(original, tmp_path, edit):
    folder, tapes = original
    assert errors(written(edit(tapes["h0"]), tmp_path), folder) == [0] * 4


def test_packed_history_may_be_scored(original, tmp_path):
    folder, tapes = original
    found = errors(written(packed(tapes["h0"]), tmp_path), folder)
    assert np.all(np.array(found) < [1e-3, 1e-7, 1e-3, 1e-7])


def relabelled(data, name, factor, offset=0):
    return data.assign({name: data[name].copy(data=data[name] * factor + offset)})


HARMFUL = [
    (lambda data: data.stack(ncol=("lat", "lon")).reset_index("ncol"), "unstructured columns"),
    (lambda data: data.mean("lon", keep_attrs=True), "no axis of .* longitudes"),
    (lambda data: data.isel(lon=[0]), "only one longitude"),
    (lambda data: data.isel(lev=slice(12, None)), "18 levels, which do not fill the 30 layers"),
    (lambda data: data.isel(lev=20), "only one level"),
    (lambda data: data.drop_dims("ilev").isel(lev=slice(26)), "lost the coefficients"),
    (lambda data: data.drop_vars(["lev", "hyam", "hybm"]), "order of its levels is unknown"),
    (lambda data: data.drop_vars("time"), "no time axis"),
    (lambda data: with_attributes(data, "time", units=None), "has units of ''"),
    (lambda data: with_attributes(data, "time", units="day as %Y%m%d.%f"), "has units of 'day as"),
    (lambda data: with_attributes(data, "time", calendar="standard"), "standard calendar"),
    (lambda data: data.assign_attrs(history="2027: ncra a.nc b.nc"), "averaged with the fields, as ncra"),
    (lambda data: with_attributes(data.isel(time=[3]), "time", cell_methods="time: mean"), "averaged with the fields"),
    (lambda data: xr.concat([data, data], "member", "all"), "new dimension, member"),
    (lambda data: data.isel(lat=[0], lon=[0]).assign_coords(lat=[0]), "only one longitude"),
    (lambda data: data.coarsen(time=2).mean(keep_attrs=True), "averaged with the fields"),
    (lambda data: data.assign_coords(time=data.time.copy(data=data.time + 3)), "outside its bounds"),
    (lambda data: with_attributes(data, "NNQBSP", units="g/kg"), "units of 'g/kg'"),
    (lambda data: relabelled(data, "NNQBSP", 1000), "NNQBSP .*(not in kg/kg|check its units)"),
    (lambda data: relabelled(data, "NNTBSP", 1, -273.15), "NNTBSP .*(not in K|check its units)"),
    (lambda data: relabelled(data, "NNPSBSP", 0.01), "NNPSBSP .*(not in Pa|check its units)"),
    (lambda data: data.assign(NNTBSP=data.NNTBSP.astype("i2")), "16-bit integers"),
    (lambda data: data.assign(NNTBSP=data.NNTBSP.expand_dims(member=2)), "NNTBSP has dimensions"),
    (lambda data: xr.concat([data, relabelled(data, "NNTBSP", 1, 4)], "time", "minimal"), "same time twice"),
    (lambda data: data.assign_attrs(history="cdo -f nc daymax in.nc out.nc").drop_vars("time_bnds"), "max|averaged"),
]
FOR_SCORES = [
    (lambda data: data.drop_vars("time_bnds"), "lost its time bounds"),
    (lambda data: data[[*fields(data), "hyai", "hybi"]].map(lambda it: it.drop_attrs(deep=False)), "its time bounds"),
    (lambda data: data.sel(lat=slice(-40, 40)), "not hold a global Gaussian grid"),
    (lambda data: data.sel(lon=slice(0, 170)), "not hold a global Gaussian grid"),
    (lambda data: data.isel(lat=slice(None, None, 2)), "not hold a global Gaussian grid"),
    (lambda data: data.assign(time_bnds=data.time_bnds - [1, 0]), "overlap"),
    (lambda data: packed(data).assign_attrs(history="ncrcat a b c\nncpdq x a"), "joined by ncrcat from packed"),
]
FOR_SAMPLES = [
    (packed, "packed into 16-bit integers"),
    (lambda data: xr.load_dataset(packed(data).to_netcdf(), decode_times=False).drop_encoding(), "packed or rounded"),
    (lambda data: data.assign(NNTASP=data.NNTASP.round(2)), "NNTASP was packed or rounded to steps of 0.01"),
    (lambda data: with_attributes(data, "NNQBSP", number_of_significant_digits=3), "rounded to fewer digits"),
    (lambda data: data.isel(time=slice(None, None, 2)), "no two records are one time step apart"),
    (lambda data: data.drop_vars("NNQASP"), "no variable NNQASP"),
]


@pytest.mark.parametrize(("edit", "cause"), HARMFUL + FOR_SCORES)
def test_score_names_the_cause(original, tmp_path, edit, cause):
    folder, tapes = original
    with pytest.raises(Refusal, match=rf"edited\.nc.*({cause})"):
        score_run(written(edit(tapes["h0"]), tmp_path), folder)


@pytest.mark.parametrize(("edit", "cause"), HARMFUL + FOR_SAMPLES)
def test_samples_name_the_cause(original, tmp_path, edit, cause):
    with pytest.raises(Refusal, match=rf"edited\.nc.*({cause})"):
        samples(written(edit(original[1]["h1"]), tmp_path))


def test_means_that_cdo_still_calls_instants_are_no_samples(original, tmp_path):
    data = original[1]["h1"].isel(time=[1, 4])
    data["time_bnds"] = data.time_bnds + np.array([-1, 1]) / 48
    with pytest.raises(Refusal, match="averaged in time"):
        samples(written(data, tmp_path))


def test_tapes_are_told_apart_by_content_and_other_files_are_ignored(original, tmp_path):
    folder, tapes = original
    tapes["h0"].to_netcdf(tmp_path / "b.nc")
    tapes["h1"].to_netcdf(tmp_path / "a.nc")
    state = tapes["h1"].isel(time=[0]).rename(NNTBSP="T", NNQBSP="Q", NNPSBSP="PS")
    state.drop_vars("time_bnds").to_netcdf(tmp_path / "initial.nc")
    xr.Dataset({"OZONE": ("time", [1.0])}).to_netcdf(tmp_path / "ozone.nc")
    means, instants = Run(tmp_path).tapes("NNTBSP", "NNPSBSP")
    assert (means.is_mean("NNTBSP"), means.interval, instants.interval) == (True, 1, approx(1 / 48))
    assert history_paths([tmp_path]) == [tmp_path / "a.nc"]
    assert errors(tmp_path, folder) == [0] * 4


def test_a_users_own_files_beside_the_hosts_do_no_harm(original, tmp_path):
    tapes = original[1]
    tapes["h0"].to_netcdf(tmp_path / "control.cam2.h0.0000.nc")
    tapes["h0"].mean("lon").to_netcdf(tmp_path / "zonal.nc")
    tapes["h0"].isel(lon=slice(None, None, 2)).to_netcdf(tmp_path / "thin.nc")
    (tmp_path / "empty.nc").touch()
    assert [file.path.name for file in Run(tmp_path).state_tape().files] == ["control.cam2.h0.0000.nc"]


def test_a_record_that_is_being_written_is_left_out(original, tmp_path):
    original[1]["h0"].to_netcdf(tmp_path / "a.nc", unlimited_dims="time", format="NETCDF3_64BIT")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        file["NNTBSP"][8] = 250
    tape = Run(tmp_path).state_tape()
    assert np.concatenate([block.end for block in tape.read((5, 99))]).tolist() == [6, 7, 8]
