import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.env import get_gdal_config

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import Window, cut
from scenescore.io.raster import describe_raster, read_window
from scenescore.io.session import open_session
from support.factories import METRE_GRID, UTM, write_raster

NOISE = np.random.default_rng(0).integers(1, 250, (300, 340), dtype=np.uint8)
SIXTEEN = np.arange(1, 17, dtype=np.uint8).reshape(4, 4)
ALL_BUT_SIX = SIXTEEN != 6
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64}


def described(path, classes=0, backdrop=False, **keys):
    return describe_raster(Source(path=str(path), **keys), classes=classes, backdrop=backdrop)


def read_all(path, **keys):
    raster = described(path, **keys)
    return read_window(raster, raster.grid.window)


def write_vrt(path, member, width=340):
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="300"><VRTRasterBand dataType="Byte" band="1">'
        f'<SimpleSource><SourceFilename relativeToVRT="1">{member}</SourceFilename>'
        '<SourceProperties RasterXSize="340" RasterYSize="300" DataType="Byte"'
        ' BlockXSize="340" BlockYSize="24"/>'
        '<SrcRect xOff="0" yOff="0" xSize="340" ySize="300"/>'
        '<DstRect xOff="0" yOff="0" xSize="340" ySize="300"/>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    return path


FORMATS = {
    "striped.tif": {},
    "tiled.tif": {**TILED, "compress": "deflate", "predictor": 2},
    "zstd.tif": {"compress": "zstd"},
    "cog.tif": {"driver": "COG", "blocksize": 128},
    "lossless.jp2": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
    "picture.png": {"driver": "PNG"},
    "São Paulo #1?!;.TIF": {"compress": "lzw"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_windows_read_in_threads_equal_what_was_written(tmp_path, name):
    write_raster(tmp_path / name, NOISE, **FORMATS[name])
    raster = pickle.loads(pickle.dumps(described(tmp_path / name)))
    assert (raster.grid.georef.crs, raster.grid.georef.transform) == (UTM, tuple(METRE_GRID)[:6])
    windows = list(cut(raster.grid.window, (70, 90)))
    with ThreadPoolExecutor(3) as pool:
        for window, pixels in zip(windows, pool.map(lambda w: read_window(raster, w), windows), strict=True):
            assert pixels.valid is None and pixels.values.flags.c_contiguous
            np.testing.assert_array_equal(pixels.values[0], NOISE[window.slices_in(raster.grid.window)])


@pytest.mark.parametrize("name", [*FORMATS, "lossy.jpg"])
@pytest.mark.parametrize("kept", [0, 0.6, 0.97])
def test_a_truncated_file_is_an_error(tmp_path, name, kept):
    path = tmp_path / name
    write_raster(path, NOISE, **FORMATS.get(name, {"driver": "JPEG"}))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="truncated") as raised:
        read_all(path)
    assert raised.value.where == str(path)


def test_a_header_shows_that_a_geotiff_is_truncated(tmp_path):
    path = tmp_path / "cut.tif"
    write_raster(path, NOISE, **TILED)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(InputError, match="is truncated"):
        described(path)


def test_a_corrupt_block_is_an_error(tmp_path):
    path = tmp_path / "bad.tif"
    write_raster(path, NOISE // 32, **TILED, compress="deflate")
    content = bytearray(path.read_bytes())
    content[9000:12000] = bytes(3000)
    path.write_bytes(content)
    with pytest.raises(InputError, match="can't be read"):
        read_all(path)


def test_a_vrt_with_an_absent_member_is_an_error_before_and_after_planning(tmp_path):
    write_raster(tmp_path / "a.tif", NOISE)
    vrt = write_vrt(tmp_path / "all.vrt", "a.tif")
    raster = described(vrt)
    np.testing.assert_array_equal(read_all(vrt).values[0], NOISE)
    (tmp_path / "a.tif").unlink()
    with pytest.raises(InputError, match=r"don't exist: .*a\.tif"):
        described(write_vrt(tmp_path / "outer.vrt", "all.vrt"))
    for _ in range(2):
        with pytest.raises(InputError, match=r"a\.tif"):
            read_window(raster, Window(0, 0, 9, 9))


def test_a_vrt_that_holds_itself_is_refused(tmp_path):
    with pytest.raises(InputError, match="itself"):
        described(write_vrt(tmp_path / "loop.vrt", "loop.vrt"))


def test_a_vrt_has_its_members_blocks(tmp_path):
    write_raster(tmp_path / "a.tif", NOISE)
    assert described(write_vrt(tmp_path / "full.vrt", "a.tif")).block == (24, 340)


def test_a_scene_past_the_limit_is_refused(tmp_path):
    path = tmp_path / "vast.vrt"
    side = 2_000_000_000
    path.write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><VRTRasterBand dataType="Byte"/></VRTDataset>'
    )
    with pytest.raises(InputError, match="limit"):
        described(path)


@pytest.mark.parametrize(
    ("dtype", "stored", "tag", "keys"),
    [
        ("uint8", 255, 255, {}),
        ("int16", -9999, None, {"nodata": -9999}),
        ("uint8", 0, 0, {"nodata": 0}),
        ("float32", -3.4e38, -3.4e38, {}),
        ("float32", np.finfo("float32").min, -3.4e38, {}),
        ("float64", np.finfo("float64").min, np.finfo("float64").min, {}),
        ("float32", 0.1, 0.1, {}),
        ("float32", np.nan, None, {"nodata": "none"}),
        ("float32", np.nan, -1, {}),
    ],
)
def test_nodata(tmp_path, dtype, stored, tag, keys):
    values = SIXTEEN.astype(dtype)
    values[1, 1] = stored
    path = write_raster(tmp_path / "a.tif", values, nodata=tag)
    np.testing.assert_array_equal(read_all(path, **keys).valid, ALL_BUT_SIX)


def test_nodata_that_is_not_applied(tmp_path):
    path = write_raster(tmp_path / "a.tif", SIXTEEN - 1, nodata=0)
    assert described(path).zero_is_nodata and read_all(path).valid is None
    assert not described(path, nodata="none").zero_is_nodata
    assert read_all(path, nodata=-9999).valid is None
    assert read_all(path, nodata=1.5).valid is None


@pytest.mark.parametrize("internal", [True, False])
def test_mask_bands(tmp_path, internal):
    path = write_raster(tmp_path / "a.tif", SIXTEEN)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as file:
        file.write_mask(ALL_BUT_SIX)
    assert (tmp_path / "a.tif.msk").exists() != internal
    np.testing.assert_array_equal(read_all(path).valid, ALL_BUT_SIX)


@pytest.mark.parametrize("greys", [1, 3])
@pytest.mark.parametrize(("name", "profile"), [("a.tif", {"alpha": "yes"}), ("a.png", {"driver": "PNG"})])
def test_alpha_masks_and_is_no_band(tmp_path, greys, name, profile):
    path = write_raster(tmp_path / name, [*[SIXTEEN] * greys, ALL_BUT_SIX * np.uint8(255)], **profile)
    values, valid, _ = read_all(path)
    np.testing.assert_array_equal(values, [SIXTEEN])
    np.testing.assert_array_equal(valid, ALL_BUT_SIX)


def test_a_fourth_band_of_scores_is_not_taken_for_alpha(tmp_path):
    path = write_raster(tmp_path / "a.tif", [SIXTEEN + 2, SIXTEEN + 1, SIXTEEN, SIXTEEN - 1])
    with pytest.raises(InputError, match="marked as alpha"):
        described(path, band=2)
    assert read_all(path, band=2, nodata="none").valid is None
    for keys in ({"band": [1, 2, 3, 4]}, {}):
        values, valid, _ = read_all(path, classes=4, **keys)
        assert len(values) == 4 and valid is None


def test_bands_that_differ_only_outside_the_sample_are_caught_by_the_read(tmp_path):
    bands = np.zeros((2, 600, 600), np.uint8)
    bands[1, 599, 599] = 1
    raster = described(write_raster(tmp_path / "a.tif", bands))
    assert read_window(raster, Window(0, 0, 9, 9)).values.shape == (1, 9, 9)
    with pytest.raises(InputError, match="`band`"):
        read_window(raster, Window(590, 590, 10, 10))


@pytest.mark.parametrize(
    ("keys", "bands", "picked"),
    [
        ({"band": 2}, (2,), (0,)),
        ({"classes": 3}, (1, 2, 3), (0, 1, 2)),
        ({"classes": 2, "band": [3, 1]}, (3, 1), (0, 1)),
        ({"classes": 2, "band": 3}, (3,), (0,)),
        ({"band": 2, "activation": "softmax"}, (1, 2, 3), (1,)),
        ({"classes": 2, "band": [2, 3], "activation": "softmax"}, (1, 2, 3), (1, 2)),
        ({"backdrop": True}, (1, 2, 3), (0, 1, 2)),
    ],
)
def test_band_choice(tmp_path, keys, bands, picked):
    stored = np.array([SIXTEEN, SIXTEEN * 2, SIXTEEN * 3])
    raster = described(write_raster(tmp_path / "a.tif", stored), **keys)
    assert (raster.bands, raster.picked) == (bands, picked)
    np.testing.assert_array_equal(read_window(raster, raster.grid.window).values, stored[np.array(bands) - 1])


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"band": 4},
        {"band": [1, 2]},
        {"classes": 2},
        {"activation": "softmax"},
        {"classes": 2, "band": 1, "activation": "softmax"},
        {"layer": "scores"},
    ],
)
def test_a_wrong_band_choice_names_band(tmp_path, keys):
    with pytest.raises(InputError, match="`band`"):
        described(write_raster(tmp_path / "a.tif", [SIXTEEN, SIXTEEN * 2, SIXTEEN * 3]), **keys)


def test_grey_labels_saved_as_rgb_are_not_taken_for_three_classes(tmp_path):
    with pytest.raises(InputError, match="`band: 1`"):
        described(write_raster(tmp_path / "a.png", [SIXTEEN % 4] * 3, driver="PNG"), classes=3)


def test_scale_tags_are_reported_and_not_applied(tmp_path):
    path = write_raster(tmp_path / "a.tif", SIXTEEN)
    assert described(path).scales is None
    assert described(path, scale=1).scales == (1,)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = (0.01,), (0.5,)
    assert (described(path).scales, described(path).offsets) == ((0.01,), (0.5,))
    assert (described(path, scale=2, offset=0).scales, described(path, offset=0).offsets) == ((2,), (0,))
    np.testing.assert_array_equal(read_all(path).values[0], SIXTEEN)


def test_half_floats_in_a_geotiff(tmp_path):
    values = (SIXTEEN / 17).astype(np.float16)
    values[1, 1] = np.nan
    pixels = read_all(write_raster(tmp_path / "a.tif", values.astype(np.float32), nbits=16))
    np.testing.assert_array_equal(pixels.values[0], values)
    np.testing.assert_array_equal(pixels.valid, ALL_BUT_SIX)


def test_control_points_alone_are_no_grid(tmp_path):
    points = [GroundControlPoint(row, col, 10 + col, 50 - row) for row, col in ((0, 0), (0, 4), (4, 0))]
    path = write_raster(tmp_path / "a.tif", SIXTEEN, transform=None, crs="EPSG:4326", gcps=points)
    with pytest.raises(InputError, match="gdalwarp"):
        described(path)
    assert not described(path, crs="none").grid.georeferenced


@pytest.mark.parametrize(
    ("dtype", "keys", "cause"),
    [("complex64", {}, "complex64"), ("u1", {"crs": "EPSG:0"}, "`crs`")],
)
def test_other_faults_of_a_header(tmp_path, dtype, keys, cause):
    with pytest.raises(InputError, match=cause):
        described(write_raster(tmp_path / "a.tif", SIXTEEN.astype(dtype)), **keys)


def test_further_pages_of_a_tiff_are_not_passed_over(tmp_path):
    path = write_raster(tmp_path / "a.tif", SIXTEEN)
    write_raster(tmp_path / "a.tif", SIXTEEN, append_subdataset="yes")
    with pytest.raises(InputError, match="2 pages"):
        described(path)


@pytest.mark.parametrize(("name", "fix"), [("", "is a folder"), ("a.tif", "the path")])
def test_a_path_that_is_no_file(tmp_path, name, fix):
    with pytest.raises(InputError, match=fix):
        described(tmp_path / name)


def test_a_rewritten_file_is_not_read_from_an_old_handle(tmp_path):
    for shift in (0, 1):
        raster = described(write_raster(tmp_path / "a.tif", SIXTEEN + shift))
        assert read_window(raster, Window(0, 0, 1, 1)).values.item() == 1 + shift


def test_gdal_gets_its_cache_back(tmp_path):
    before = get_gdal_config("GDAL_CACHEMAX")
    with open_session():
        read_all(write_raster(tmp_path / "a.tif", SIXTEEN))
        assert get_gdal_config("GDAL_CACHEMAX") <= 128 << 20
    assert get_gdal_config("GDAL_CACHEMAX") == before


@pytest.mark.parametrize(
    "name", ["2d_test", "RGBA.uint16", "float_nan", "float_raster_with_nodata", "goes", "rotated"]
)
def test_awkward_files_read_as_rasterio_reads_them(shared_data, name):
    path = shared_data / "awkward" / f"{name}.tif"
    with rasterio.open(path) as file:
        expected = file.read(1, masked=True)
    values, valid, _ = read_all(path, band=1)
    np.testing.assert_array_equal(values[0], expected.data)
    np.testing.assert_array_equal(True if valid is None else valid, ~np.ma.getmaskarray(expected))
