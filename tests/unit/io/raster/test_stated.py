"""What a file says of its values, its markers and its coordinates is honoured."""

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import xarray
import zarr
from PIL import Image

from scenescore.config.schema import InMemory, Source
from scenescore.errors import InputError
from scenescore.io.raster import describe_raster, label_number, read_window
from support.factories import METRE_GRID, NORTH, UTM, WEST, pixel_box, write_raster, write_vector

MASK = np.zeros((8, 8), np.uint8)
MASK[2:5, 2:6] = 1
RAMP = (np.arange(64).reshape(8, 8) * 4).astype(np.uint8)
BLACK, WHITE, BLUE = (0, 0, 0), (255, 255, 255), (0, 0, 255)


def read(path, **keys):
    raster = describe_raster(Source(path=str(path)).model_copy(update=keys))
    values, valid, _ = read_window(raster, raster.grid.window)
    return values[0], np.ones(values.shape[1:], bool) if valid is None else valid


def paletted(path, indexes, colours, **options):
    image = Image.fromarray(indexes)
    image.putpalette([part for colour in colours for part in colour])
    image.save(path, **options)
    return path


def netcdf(path, values, unit=1, mapping=None, **attributes):
    with netCDF4.Dataset(path, "w") as file:
        for axis, centres in (("y", NORTH - 0.5 - np.arange(8)), ("x", WEST + 0.5 + np.arange(8))):
            file.createDimension(axis, 8)
            file.createVariable(axis, "f8", (axis,))[:] = centres / unit
            file[axis].setncatts({"units": "m" if unit == 1 else "km", "axis": axis.upper()})
        file.createVariable("utm", "i4").setncatts(mapping or pyproj.CRS(UTM).to_cf())
        file.createVariable("score", values.dtype, ("y", "x"))[: len(values)] = values
        file["score"].setncatts({"grid_mapping": "utm"} | attributes)
    return path


@pytest.mark.parametrize("as_vrt", [False, True])
@pytest.mark.parametrize(("bits", "shown"), [(1, MASK), (8, MASK * 255), (8, RAMP)])
def test_white_is_zero(tmp_path, bits, shown, as_vrt):
    path = write_raster(tmp_path / "a.tif", 2**bits - 1 - shown, nbits=bits, photometric="MINISWHITE")
    np.testing.assert_array_equal(np.asarray(Image.open(path)), shown)
    if as_vrt:
        rasterio.shutil.copy(path, path := tmp_path / "a.vrt", driver="VRT")
    np.testing.assert_array_equal(read(path)[0], shown)


@pytest.mark.parametrize("ending", ["png", "bmp", "tif"])
def test_a_palette_that_starts_with_white(tmp_path, ending):
    np.testing.assert_array_equal(read(paletted(tmp_path / f"a.{ending}", 1 - MASK, [WHITE, BLACK]))[0], MASK)


def test_shuffled_greys_are_read_as_greys_and_colours_as_indexes(tmp_path):
    indexes = RAMP % 3
    path = paletted(tmp_path / "a.png", indexes, [BLACK, WHITE, (9, 9, 9)])
    np.testing.assert_array_equal(read(path)[0], np.asarray(Image.open(path).convert("L")))
    np.testing.assert_array_equal(read(paletted(path, indexes, [WHITE, BLUE, BLACK]))[0], indexes)


@pytest.mark.parametrize("writer", ["legend", "tifffile", "zeros and ones"])
def test_a_doubtful_inversion_is_refused_and_values_settles_it(tmp_path, score, writer):
    profile = (
        {} if writer == "legend" else {"photometric": "MINISWHITE", "nbits": 1 if writer == "tifffile" else 8}
    )
    path = write_raster(tmp_path / "a.tif", MASK, **profile)
    with rasterio.open(path, "r+") as file:
        if writer == "legend":
            file.write_colormap(1, {0: WHITE, 1: BLACK})
        if writer == "tifffile":
            file.update_tags(TIFFTAG_SOFTWARE="tifffile.py")
    truth = write_vector(tmp_path / "truth.gpkg", [pixel_box(2, 2, 6, 5)])
    with pytest.raises(InputError, match="set `values`"):
        score({"prediction": path, "truth": truth})
    [point] = score({"prediction": {"path": path, "values": [1]}, "truth": truth}).summary["overall"][
        "pixel"
    ]["at"]
    assert (point["tp"], point["fp"], point["fn"]) == (12, 0, 0)


def test_transparency_in_a_png(tmp_path):
    indexes = RAMP % 3
    path = paletted(tmp_path / "a.png", indexes, [BLACK, BLUE, WHITE], transparency=bytes([255, 0, 0]))
    np.testing.assert_array_equal(read(path)[1], indexes == 0)
    colours = np.array([BLACK, WHITE, (255, 0, 255)], np.uint8)[indexes]
    Image.fromarray(colours).save(path, transparency=(255, 0, 255))
    np.testing.assert_array_equal(read(path, band=(1,))[1], indexes != 2)
    assert read(path, band=(1,), nodata="none")[1].all()


@pytest.mark.parametrize("form", ["rgb", "palette", "bilevel", "nodata"])
def test_colours_are_delivered_as_numbers(tmp_path, form):
    colours = np.array([WHITE, BLUE], np.uint8)[MASK]
    path, building = tmp_path / "a.png", "#0000ff"
    if form == "palette":
        paletted(path, MASK, [WHITE, BLUE])
    elif form == "nodata":
        path = write_raster(tmp_path / "a.tif", colours.transpose(2, 0, 1), nodata=255)
    else:
        Image.fromarray(colours if form == "rgb" else MASK > 0).save(path)
        building = building if form == "rgb" else "#ffffff"
    values, valid = read(path, values=(building,))
    np.testing.assert_array_equal(values == label_number(building), MASK)
    np.testing.assert_array_equal(valid, MASK if form == "nodata" else True)


@pytest.mark.parametrize(
    ("name", "options", "lossy"),
    [
        ("a.jpg", {}, True),
        ("a.png", {}, False),
        ("a.webp", {}, True),
        ("a.webp", {"lossless": True}, False),
        ("a.jp2", {"irreversible": True}, True),
        ("a.jp2", {}, False),
        ("a.tif", {"compression": "jpeg"}, True),
        ("a.tif", {}, False),
    ],
)
def test_lossy_files_say_so(tmp_path, name, options, lossy):
    Image.fromarray(RAMP).save(tmp_path / name, **options)
    assert describe_raster(Source(path=str(tmp_path / name), band=1)).lossy == lossy


@pytest.mark.parametrize("route", ["netcdf", "gdal", "vrt", "xarray"])
@pytest.mark.parametrize(
    "attributes",
    [
        {"valid_range": np.array([8, 200], np.uint8)},
        {"valid_min": np.uint8(8), "valid_max": np.uint8(200), "scale_factor": np.float32(0.004)},
        {"valid_range": np.array([0.04, 1], np.float32), "scale_factor": np.float32(0.005)},
    ],
)
def test_valid_range(tmp_path, route, attributes):
    path = netcdf(tmp_path / "a.nc", RAMP, **attributes)
    expected = (RAMP >= 8) & (RAMP <= 200)
    if route == "xarray":
        np.testing.assert_array_equal(
            read("memory", data=InMemory(xarray.load_dataset(path).score))[1], expected
        )
        return
    if route != "netcdf":
        driver, name = ("GTiff", "a.tif") if route == "gdal" else ("VRT", "a.vrt")
        rasterio.shutil.copy(path, path := tmp_path / name, driver=driver)
    values, valid = read(path)
    assert sorted(values[valid]) == sorted(RAMP[expected])
    assert read(path, nodata="none")[1].all() or route == "vrt"


def test_a_fill_value_in_gdals_metadata(tmp_path):
    path = write_raster(tmp_path / "a.tif", RAMP)
    with rasterio.open(path, "r+") as file:
        file.update_tags(_FillValue=252)
    np.testing.assert_array_equal(read(path)[1], RAMP != 252)


@pytest.mark.parametrize(("dtype", "rows"), [("i2", 5), ("u2", 5), ("i4", 5), ("f8", 5), ("u1", 8)])
def test_netcdf_cells_that_were_never_written(tmp_path, dtype, rows):
    valid = read(netcdf(tmp_path / "a.nc", RAMP[:5].astype(dtype)))[1]
    assert valid.all(axis=1).tolist() == [row < rows for row in range(8)]


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("form", ["2", "3", "group"])
def test_zarr_chunks_that_were_never_written(tmp_path, form, fill):
    path, layout = tmp_path / "a.zarr", {"shape": (8, 8), "chunks": (4, 4), "dtype": "u1", "fill_value": fill}
    if form == "group":
        array = zarr.create_group(path).create_array("score", dimension_names=("y", "x"), **layout)
    else:
        array = zarr.create_array(path, zarr_format=int(form), **layout)
    array[:4] = RAMP[:4]
    assert read(path)[1].sum() == (32 if fill else 64)
    assert not describe_raster(Source(path=str(path))).zero_is_nodata


@pytest.mark.parametrize("compress", ["NONE", "GZIP"])
@pytest.mark.parametrize("nodata", [None, 252])
def test_gdals_zarr_v3(tmp_path, nodata, compress):
    original = write_raster(tmp_path / "a.tif", RAMP.astype(np.uint16), nodata=nodata)
    rasterio.shutil.copy(
        original, path := tmp_path / "a.zarr", driver="Zarr", FORMAT="ZARR_V3", COMPRESS=compress
    )
    np.testing.assert_array_equal(read(path), [RAMP, nodata != RAMP])
    assert describe_raster(Source(path=str(path))).grid == describe_raster(Source(path=original)).grid


KILOMETRE_MAPPING = {
    "grid_mapping_name": "transverse_mercator",
    "longitude_of_central_meridian": -87.0,
    "latitude_of_projection_origin": 0.0,
    "scale_factor_at_central_meridian": 0.9996,
    "false_easting": 500.0,
}


@pytest.mark.parametrize(
    "options",
    [
        {"grid_mapping": "utm: x y"},
        {"grid_mapping": "wgs84: lat lon utm: x y"},
        {"unit": 1000},
        {"unit": 1000, "mapping": KILOMETRE_MAPPING},
        {"unit": 1000, "mapping": KILOMETRE_MAPPING | {"false_easting": 500_000.0}},
    ],
)
def test_cf_georeferencing(tmp_path, options):
    frame = describe_raster(Source(path=str(netcdf(tmp_path / "a.nc", RAMP, **options)))).grid.georef
    np.testing.assert_allclose(frame.transform, METRE_GRID[:6], rtol=0, atol=1e-6)
    moved = pyproj.Transformer.from_crs(frame.crs, UTM, always_xy=True).transform(WEST, NORTH)
    np.testing.assert_allclose(moved, (WEST, NORTH), rtol=0, atol=1e-3)


def test_a_site_grid_is_scored(tmp_path, score):
    crs = 'LOCAL_CS["site",UNIT["metre",1,AUTHORITY["EPSG","9001"]]]'
    path = write_raster(tmp_path / "a.tif", MASK, crs=crs)
    overall = score({"prediction": path, "truth": path}, views=["pixel", "object"]).summary["overall"]
    assert (overall["pixel"]["at"][0]["tp"], overall["object"]["at"][0]["tp"]) == (12, 1)
