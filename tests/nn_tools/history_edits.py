"""A small run as the builtin host writes it, and what xarray, NCO and CDO do to such files every day."""

import numpy as np
import xarray as xr

from hybridcam.climates import CONTROL
from hybridcam.levels import CAM_LEVELS
from tools.made_up_history import write_history

STEPS = np.arange(1, 9)


def host_tape(scratch, *, means=False, **forcing):
    """Eight steps on 8x16, or as many daily means."""
    data = xr.load_dataset(write_history(scratch, STEPS, shape=(8, 16)), decode_times=False).drop_encoding()
    scratch.unlink()
    steps = STEPS * (48 if means else 1)
    bounds = np.column_stack([steps - steps[0], steps]) / 48
    data = data.assign_coords(
        time=("time", bounds[:, 1], data.time.attrs | {"bounds": "time_bnds"}),
        lat=data.lat.assign_attrs(units="degrees_north"),
        lon=data.lon.assign_attrs(units="degrees_east"),
        lev=1000 * (CAM_LEVELS.hyam + CAM_LEVELS.hybm),
        ilev=1000 * np.add(CAM_LEVELS.hyai, CAM_LEVELS.hybi),
    )
    data = data.assign(
        time_bnds=(("time", "tbnd"), bounds), nsteph=("time", steps), datesec=("time", steps % 48 * 1800)
    )
    for name in fields(data):
        data[name].attrs["cell_methods"] = "time: mean" if means else "time: point"
    stated = {key: int(value) if isinstance(value, bool) else value for key, value in (CONTROL | forcing).items()}
    data = data.assign_attrs(stated, solin_timing="current")
    return data.drop_vars(["NNTASP", "NNQASP"]) if means else data


def fields(data):
    return [name for name in data.data_vars if {"lat", "lon"} <= set(data[name].dims)]


def reordered(dimension):
    def edit(data, random):
        size = data.sizes[dimension]
        return data.isel({dimension: random.permutation(size) if random.integers(2) else slice(None, None, -1)})

    return edit


def restamped(data, random):
    share = random.choice([0, 0.5])
    return data.assign_coords(
        time=data.time.copy(data=data.time_bnds.transpose("time", ...).values @ [1 - share, share])
    )


def in_hours(data, random):
    units = {"units": "hours since 0000-01-02 00:00:00", "calendar": "365_day"}
    data = data.assign(time_bnds=(24 * (data.time_bnds - 1)).assign_attrs(units))
    return data.assign_coords(time=("time", 24 * (data.time.values - 1), data.time.attrs | units))


def in_cf_terms(data, random):
    def bounds(edges):
        return ("lev", "bnds"), np.column_stack([edges[:-1], edges[1:]])

    data = data.sortby(["lev", "ilev"])
    terms = {"ap": 1e5 * data.hyam, "b": data.hybm, "ap_bnds": bounds(1e5 * data.hyai), "b_bnds": bounds(data.hybi)}
    return data.assign(terms).drop_dims("ilev").drop_vars(["hyam", "hybm"])


def stripped(data, random):
    data = data.copy()
    for name in fields(data):
        data[name].attrs = {key: value for key, value in data[name].attrs.items() if random.integers(2)}
    return data


def through_ncrcat(data, random):
    """NCO 5.1 calls whatever it joins a mean."""
    for name in ["time", *fields(data)]:
        methods = data[name].attrs.get("cell_methods", "").replace("time: mean", "")
        data = with_attributes(data, name, cell_methods=f"{methods} time: mean")
    return data.assign_attrs(history="Sat Jan  2 19:17:52 2027: ncrcat a.nc b.nc c.nc")


def without(*names):
    return lambda data, random: data.drop_vars(names, errors="ignore")


def renamed(**names):
    return lambda data, random: data.rename(names)


# In an order in which each can follow those before it. None of them may change any answer.
HARMLESS = {
    "restamped": restamped,
    "in hours": in_hours,
    "CF's levels": in_cf_terms,
    "ilev reordered": lambda data, random: reordered("ilev")(data, random) if "ilev" in data.dims else data,
    **{f"{dimension} reordered": reordered(dimension) for dimension in ("time", "lev", "lat", "lon")},
    "from -180": lambda data, random: data.assign_coords(lon=data.lon.copy(data=(data.lon + 180) % 360 - 180)).sortby(
        "lon"
    ),
    "cyclic point": lambda data, random: data.isel(lon=[*range(16), 0]),
    "a record twice": lambda data, random: data.isel(time=[*range(8), random.integers(8)]),
    "joined": lambda data, random: xr.concat([data.isel(time=[0]), data.isel(time=slice(1, None))], "time", "all"),
    "transposed": lambda data, random: data.transpose(*random.permutation(list(data.dims))),
    "in double": lambda data, random: data.assign({name: data[name].astype("f8") for name in fields(data)}),
    "in single": lambda data, random: data.assign_coords({name: data[name].astype("f4") for name in ("time", "lat")}),
    "no weights": without("gw", "P0"),
    "no counters": without("mdt", "nsteph", "datesec"),
    "no coefficients": without("hyai", "hybi", "ilev"),
    "no midpoints": without("hyam", "hybm"),
    "attributes lost": stripped,
    "global attributes lost": lambda data, random: data.drop_attrs(deep=False),
    "through ncrcat": through_ncrcat,
    "bounds renamed": renamed(time_bnds="time_bounds", tbnd="nbnd"),
    "long names": renamed(lev="level", lat="latitude"),
    "short names": renamed(lon="x", time="t"),
}


def save(data, folder, random, tape):
    """In one to many files, split by time or by variable, with any names and in any format."""
    folder.mkdir(parents=True)
    time = next(name for name in ("time", "t") if name in data.dims)
    count, maps = data.sizes[time], [name for name in data.data_vars if name[:2] == "NN" or data[name].ndim > 2]
    maps = [name for name in maps if name.isupper()]
    parts = [
        [data],
        [data.isel({time: slice(0, 3)}), data.isel({time: slice(3, None)})],
        [data.isel({time: slice(0, 5)}), data.isel({time: slice(2, None)})],
        [data.isel({time: i}) for i in range(count)],
        [data.drop_vars(maps[::2]), data.drop_vars(maps[1::2])],
    ][random.integers(5)]
    pattern = random.choice([f"control.cam2.{tape}.{{}}.nc", f"control.cam.{tape}a.{{}}.nc", "part {}.nc", "{}.NC4"])
    for number, part in zip(random.permutation(len(parts)), parts, strict=True):
        form = random.choice(["NETCDF3_64BIT", "NETCDF4"])
        part.drop_encoding().to_netcdf(folder / pattern.format(number), format=form, engine="netcdf4")
    return folder


def packed(data):
    data = data.copy()
    for name in fields(data):
        low, high = float(data[name].min()), float(data[name].max())
        packing = {"scale_factor": (high - low) / 65000, "add_offset": (high + low) / 2, "_FillValue": -32767}
        data[name].encoding = packing | {"dtype": "int16"}
    return data


def with_attributes(data, name, **attributes):
    data = data.copy(deep=True)
    data[name].attrs = {key: value for key, value in (data[name].attrs | attributes).items() if value is not None}
    return data
