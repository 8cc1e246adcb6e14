import netCDF4
import numpy as np
import pytest

from hybridcam.grids import GaussianGrid


@pytest.fixture(scope="session")
def write_history():
    """Writes a tape of 10 equally thick layers. `temperature(day, sigma, lat, lon)` gets broadcastable arrays."""

    def write(
        folder,
        edges,
        temperature=lambda day, sigma, lat, lon: 250.0,
        humidity=lambda day, sigma, lat, lon: 1e-3,
        pressure=lambda day, lat, lon: 1e5,
        *,
        shape=(8, 16),
        stride=1,
        names=("NNTBSP", "NNQBSP", "NNPSBSP"),
        tape="h0",
        snapshots=False,
        case="test",
        levels=10,
    ):
        edges, grid = np.asarray(edges, float), GaussianGrid(*shape)
        interfaces = np.linspace(0, 1, levels + 1)
        sigma = (interfaces[1:] + interfaces[:-1]) / 2
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{case}.cam2.{tape}.{edges[1]:09.4f}.nc"
        with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
            file.setncatts({"case": case, "hist_lon_stride": stride})
            file.createDimension("time")
            file.createDimension("tbnd", 2)
            coordinates = {"lat": grid.latitudes, "lon": grid.longitudes[::stride], "lev": sigma, "ilev": interfaces}
            for name, values in coordinates.items():
                file.createDimension(name, values.size)
            constants = {name: ((name,), values) for name, values in coordinates.items()} | {
                "hyai": (("ilev",), 0 * interfaces),
                "hybi": (("ilev",), interfaces),
                "hyam": (("lev",), 0 * sigma),
                "hybm": (("lev",), sigma),
                "time": (("time",), edges[1:]),
                "time_bnds": (("time", "tbnd"), np.column_stack([edges[:-1], edges[1:]])),
            }
            for name, (dimensions, values) in constants.items():
                file.createVariable(name, "f8", dimensions)[:] = values
            file["time"].setncatts({"units": "days since 0000-01-01", "calendar": "noleap", "bounds": "time_bnds"})
            days = edges[1:] if snapshots else (edges[1:] + edges[:-1]) / 2
            points = np.meshgrid(days, sigma, grid.latitudes, coordinates["lon"], indexing="ij")
            for name, function in zip(names[:2], (temperature, humidity), strict=True):
                file.createVariable(name, "f4", ("time", "lev", "lat", "lon"))[:] = function(*points) + 0 * points[0]
            surface = [points[axis][:, 0] for axis in (0, 2, 3)]
            file.createVariable(names[2], "f4", ("time", "lat", "lon"))[:] = pressure(*surface) + 0 * surface[0]
            file[names[0]].long_name = "Temperature"
            for name in () if snapshots else names:
                file[name].cell_method = "time: mean"
        return path

    return write
