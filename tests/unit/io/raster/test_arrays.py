import dask.array
import numpy as np
import pytest
import rioxarray
import xarray
import zarr
from rasterio.transform import Affine

from scenescore.config.schema import InMemory, Source
from scenescore.errors import InputError
from scenescore.geometry.crs import same_crs
from scenescore.geometry.grid import Georef, Window
from scenescore.io.raster import describe_raster, read_window
from support.factories import NORTH, UTM, WEST, write_raster

VALUES = np.arange(48, dtype=np.float32).reshape(6, 8)
PART = Window(1, 2, 3, 4)

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:numpy.ndarray size changed")


def in_memory(value, **keys):
    return describe_raster(Source(path="array", data=InMemory(value), **keys))


def on_disk(path, **keys):
    return describe_raster(Source(path=str(path), **keys))


def labelled(values=VALUES):
    coords = {"y": NORTH - 0.5 - np.arange(6), "x": WEST + 0.5 + np.arange(8)}
    return xarray.DataArray(values, coords, ("y", "x"), "score").rio.write_crs(UTM)


def save(array, path, **options):
    (array.to_zarr if path.suffix == ".zarr" else array.to_netcdf)(path, **options)
    return path


@pytest.mark.parametrize(
    "array",
    [
        VALUES,
        VALUES[None, None],
        VALUES[..., None],
        np.stack([VALUES] * 3, axis=-1),
        np.asfortranarray(VALUES),
        VALUES.astype(">f4"),
        VALUES.astype(np.float16),
    ],
)
def test_numpy_layouts(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    for raster in (in_memory(array), on_disk(tmp_path / "a.npy")):
        values, valid, _ = read_window(raster, PART)
        assert not raster.grid.georeferenced and valid is None
        assert type(values) is np.ndarray and values.dtype == raster.dtype == array.dtype.name
        assert values.flags.c_contiguous and values.flags.writeable
        np.testing.assert_array_equal(values, VALUES[None, 1:4, 2:6])


def test_booleans_masks_and_bands():
    assert read_window(in_memory(VALUES > 10), PART).values.dtype == np.uint8
    valid = read_window(in_memory(np.ma.masked_equal(VALUES, 10)), PART).valid
    np.testing.assert_array_equal(valid, VALUES[1:4, 2:6] != 10)
    stack = Source(path="array", data=InMemory(np.array([VALUES, -VALUES, 2 * VALUES])), band=[3, 1])
    assert read_window(describe_raster(stack, classes=2), PART).values[:, 0, 0].tolist() == [20, 10]


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_nan_in_half_floats(nan):
    raster = in_memory(np.array([[nan, np.inf], [-np.inf, -1]], np.float16))
    assert read_window(raster, Window(0, 0, 2, 2)).valid.tolist() == [[False, True], [True, True]]
    assert read_window(raster, Window(1, 0, 1, 2)).valid is None


@pytest.mark.parametrize(
    "array",
    [np.zeros(4), np.zeros((2, 3, 4, 5)), np.zeros((0, 4)), np.full((2, 2), "a"), {"a": 1}, [[1], [1, 2]]],
)
def test_arrays_that_are_no_raster(array):
    with pytest.raises(InputError):
        in_memory(array)


def test_a_pickle_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]], object))
    with pytest.raises(InputError, match="Python objects"):
        on_disk(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.nc", "classic.nc"])
def test_truncated_files(tmp_path, name):
    path, big = tmp_path / name, np.ones((200, 200))
    if name == "a.npy":
        np.save(path, big)
    else:
        kind = "NETCDF3_CLASSIC" if name == "classic.nc" else "NETCDF4"
        xarray.DataArray(big, dims=("y", "x"), name="score").to_netcdf(path, format=kind)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="truncated"):
        read_window(on_disk(path), Window(0, 0, 200, 200))


@pytest.mark.parametrize("name", ["a.nc", "a.zarr", None])
@pytest.mark.parametrize("layout", ["north-up", "south-up", "transposed", "one date"])
def test_each_value_keeps_its_place(tmp_path, name, layout):
    array = {
        "north-up": labelled(),
        "south-up": labelled().sortby("y"),
        "transposed": labelled().T,
        "one date": labelled().expand_dims("time", axis=2),
    }[layout]
    raster = on_disk(save(array, tmp_path / name)) if name else in_memory(array)
    assert raster.grid.georef.crs == UTM
    x, y = raster.grid.georef.to_map(np.array([[PART.col + 1.5, PART.row + 0.5]]))[0]
    assert read_window(raster, PART).values[0, 0, 1] == labelled().sel(x=x, y=y)


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_packed_scores_with_a_fill_value(tmp_path, name):
    scores = labelled(np.where(VALUES == 10, np.nan, VALUES / 100))
    scale = np.float32(0.01) if name == "a.nc" else 0.01
    scores.encoding |= {"dtype": "int16", "scale_factor": scale, "_FillValue": -1}
    raster = on_disk(save(scores, tmp_path / name))
    values, valid, _ = read_window(raster, PART)
    assert (raster.dtype, raster.scales, raster.offsets) == ("int16", (0.01,), (0,))
    np.testing.assert_array_equal(valid, VALUES[1:4, 2:6] != 10)
    np.testing.assert_array_equal(values[0][valid], VALUES[1:4, 2:6][valid])


def test_unwritten_netcdf_cells_are_nodata(tmp_path):
    import netCDF4

    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("y", 2), file.createDimension("x", 2)
        file.createVariable("score", "f4", ("y", "x"))[0] = 0.5
    valid = read_window(on_disk(tmp_path / "a.nc"), Window(0, 0, 2, 2)).valid
    assert valid.tolist() == [[True, True], [False, False]]


def test_unsigned_bytes_in_classic_netcdf(tmp_path):
    stored = np.array([[-56, -1], [0, 1]], np.int8)
    array = xarray.DataArray(stored, dims=("y", "x"), attrs={"_Unsigned": "true", "_FillValue": np.int8(-1)})
    values, valid, _ = read_window(in_memory(array), Window(0, 0, 2, 2))
    assert values[0][valid].tolist() == [200, 0, 1]


def test_layer_picks_the_variable(tmp_path):
    path = save(xarray.Dataset({"roads": labelled(), "roofs": labelled(VALUES + 1)}), tmp_path / "a.nc")
    assert read_window(on_disk(path, layer="roofs"), PART).values[0, 0, 0] == 11
    for keys in ({}, {"layer": "roof"}):
        with pytest.raises(InputError, match="`layer` to one of roads, roofs"):
            on_disk(path, **keys)


def test_a_bare_zarr_array(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(2, 4))
    raster = on_disk(tmp_path / "a.zarr")
    assert raster.block == (2, 4)
    np.testing.assert_array_equal(read_window(raster, PART).values[0], VALUES[1:4, 2:6])


def test_a_dask_array_is_read_by_window():
    computed = []

    def chunk(block_id=None):
        computed.append(block_id)
        return np.ones((3, 4))

    lazy = dask.array.map_blocks(chunk, chunks=((3, 3), (4, 4)), meta=np.empty((0, 0)))
    for array in (lazy, labelled(lazy)):
        computed.clear()
        raster = in_memory(array)
        assert raster.block == (3, 4) and not computed
        assert read_window(raster, Window(3, 0, 3, 4)).values.sum() == 12
        assert computed == [(1, 0)]


@pytest.mark.parametrize("shear", [0, 0.1])
def test_rioxarray_gives_the_grid_of_the_file_and_of_a_slice(tmp_path, shear):
    transform = Affine(0.3, shear, WEST + 0.1, shear, -0.3, NORTH)
    path = write_raster(tmp_path / "a.tif", VALUES, transform=transform, nodata=10)
    array = rioxarray.open_rasterio(path)
    assert in_memory(array).grid == on_disk(path).grid
    assert read_window(in_memory(array), PART).valid.sum() == 11
    sliced = in_memory(array[:, 2:, 1::2]).grid.georef.transform
    expected = transform @ Affine.translation(0.5, 2) @ Affine.scale(2, 1)
    assert sliced == pytest.approx(tuple(expected)[:6], abs=1e-6)


def test_longitudes_and_latitudes_say_their_crs():
    coords = {"lat": np.float32(50 + np.arange(6) / 100), "lon": np.float32(10 + np.arange(8) / 100)}
    frame = in_memory(xarray.DataArray(VALUES, coords, ("lat", "lon"))).grid.georef
    assert same_crs(frame.crs, "EPSG:4326")
    assert frame.transform == pytest.approx((0.01, 0, 9.995, 0, 0.01, 49.995), abs=1e-5)


def test_pixel_numbers_are_no_georeferencing():
    for coords in ({}, {"y": range(6), "x": range(8)}):
        assert in_memory(xarray.DataArray(VALUES, coords, ("y", "x"))).grid.georef == Georef(None)


def test_uneven_coordinates_are_refused():
    with pytest.raises(InputError, match="evenly spaced"):
        in_memory(labelled().isel(x=[0, 1, 2, 5]))
