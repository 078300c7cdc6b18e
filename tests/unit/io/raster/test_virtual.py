"""VRTs, tile indexes and mosaics whose members have collars, and warped VRTs."""

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import cut
from scenescore.io.raster import describe_raster, read_window
from scenescore.io.raster.mosaic import join_pieces
from scenescore.io.vector import is_vector
from scenescore.io.versions import file_version
from support.factories import METRE_GRID, NORTH, UTM, WEST, pixel_box, write_raster

# Two members of 12 columns overlap by 4. The second has a collar on its first 3 and its last 2 columns,
# and no member covers the last 4 of the 24.
SCENE = np.random.default_rng(0).integers(1, 200, (10, 24)).astype(np.uint8)
COLLAR = np.isin(np.arange(12), [0, 1, 2, 10, 11]) & np.ones((10, 1), bool)
COLUMNS = np.arange(24) + np.zeros((10, 1))


def assemble(raster, side=7):
    """The values, validity and extent of the first band, read in tiles."""
    whole = raster.grid.window
    planes = np.zeros(whole.shape, raster.dtype), np.ones(whole.shape, bool), np.ones(whole.shape, bool)
    for window in cut(whole, (side, side)):
        values, *masks = read_window(raster, window)
        for plane, part in zip(planes, (values[0], *masks), strict=True):
            plane[window.slices_in(whole)] = True if part is None else part
    return planes


def read(path, side=7, **keys):
    return assemble(describe_raster(Source(path=str(path), **keys)), side)


def write_members(folder, marker):
    dtype = np.float32 if marker == "nan" else np.uint8
    fill = {"nodata": 255, "nan": np.nan, "valid_max": 254}.get(marker, 0)
    second = np.where(COLLAR, fill, SCENE[:, 8:20]).astype(dtype)
    profile = {"nodata": fill} if marker in ("nodata", "zero") else {}
    write_raster(folder / "a.tif", SCENE[:, :12].astype(dtype), **profile)
    opaque = np.where(COLLAR, 0, 255).astype(np.uint8)
    if marker == "alpha":
        second, profile = np.stack([second, opaque]), {"alpha": "YES"}
    write_raster(folder / "b.tif", second, transform=METRE_GRID @ Affine.translation(8, 0), **profile)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(folder / "b.tif", "r+") as file:
        if marker == "mask":
            file.write_mask(opaque)
        if marker == "valid_max":
            file.update_tags(1, valid_max=250)
    return "Float32" if marker == "nan" else "Byte"


def source(name, left=0, width=12, extra="", to_width=None):
    return (
        f'<ComplexSource><SourceFilename relativeToVRT="1">{name}</SourceFilename><SourceBand>1</SourceBand>'
        f'<SrcRect xOff="0" yOff="0" xSize="{width}" ySize="10"/>'
        f'<DstRect xOff="{left}" yOff="0" xSize="{to_width or width}" ySize="10"/>{extra}</ComplexSource>'
    )


def write_vrt(path, content, dtype="Byte", attributes=""):
    path.write_text(
        f'<VRTDataset rasterXSize="24" rasterYSize="10"><SRS>{UTM}</SRS>'
        f"<GeoTransform>{WEST}, 1, 0, {NORTH}, 0, -1</GeoTransform>"
        f'<VRTRasterBand dataType="{dtype}" band="1" {attributes}>{content}</VRTRasterBand></VRTDataset>'
    )
    return path


def write_index(folder, names=("a.tif", "b.tif"), settings="", **columns):
    boxes = [pixel_box(0, 0, 12, 10), pixel_box(8, 0, 20, 10)]
    geopandas.GeoDataFrame({"location": names, **columns}, geometry=boxes, crs=UTM).to_file(
        folder / "i.gti.gpkg"
    )
    (folder / "i.gti").write_text(
        f"<GDALTileIndexDataset><IndexDataset>{folder}/i.gti.gpkg</IndexDataset>{settings}"
        f"<GeoTransform>{WEST},1,0,{NORTH},0,-1</GeoTransform><XSize>24</XSize><YSize>10</YSize>"
        "</GDALTileIndexDataset>"
    )
    return folder / "i.gti"


def write_warp(path, original, crs="EPSG:3413", **options):
    with rasterio.open(original) as file, WarpedVRT(file, crs=crs, **options) as warped:
        rasterio.shutil.copy(warped, path, driver="VRT")
    return path


@pytest.mark.parametrize("marker", ["nodata", "nan", "alpha", "mask", "valid_max", "zero"])
@pytest.mark.parametrize("container", ["vrt", "nested", "scaled", "index", "warped"])
def test_a_collar_is_neither_scored_nor_laid_over_a_neighbour(tmp_path, marker, container):
    dtype = write_members(tmp_path, marker)
    extra = "<ScaleOffset>0</ScaleOffset><ScaleRatio>1</ScaleRatio>" if container == "scaled" else ""
    path = write_vrt(
        tmp_path / "all.vrt", source("a.tif", extra=extra) + source("b.tif", 8, extra=extra), dtype
    )
    if container == "nested":
        path = write_vrt(tmp_path / "outer.vrt", source("all.vrt", width=24), dtype)
    elif container == "index":
        path = write_index(tmp_path)
    elif container == "warped":
        path = write_warp(tmp_path / "warped.vrt", path, UTM)
    assert describe_raster(Source(path=str(path))).zero_is_nodata == (marker == "zero")
    values, valid, extent = read(path, nodata=0 if marker == "zero" else "auto")
    np.testing.assert_array_equal(valid, COLUMNS < 18)
    np.testing.assert_array_equal(extent, COLUMNS < 20)
    np.testing.assert_array_equal(values[valid], SCENE[valid])


def test_nodata_none_shows_what_a_member_hides(tmp_path):
    write_members(tmp_path, "nodata")
    values, valid, _ = read(
        write_vrt(tmp_path / "all.vrt", source("a.tif") + source("b.tif", 8)), nodata="none"
    )
    np.testing.assert_array_equal(valid, COLUMNS < 20)
    assert (values[:, 18:20] == 255).all()


@pytest.mark.parametrize("nodata", [0, 250, 255])
def test_a_vrt_that_states_its_members_nodata_reads_as_in_gdal(tmp_path, nodata):
    write_members(tmp_path, "nodata")
    sources = source("a.tif") + source("b.tif", 8, extra="<NODATA>255</NODATA>")
    path = write_vrt(tmp_path / "all.vrt", f"<NoDataValue>{nodata}</NoDataValue>{sources}")
    with rasterio.open(path) as file:
        expected = file.read(1, masked=True)
    values, valid, _ = read(path)
    np.testing.assert_array_equal(valid, ~expected.mask)
    np.testing.assert_array_equal(values[valid], expected.compressed())


@pytest.mark.parametrize(
    "member",
    [
        source("a.tif", to_width=24),
        source("a.tif", to_width=6),
        source("a.tif", 0.3),
        source("a.tif", extra="<LUT>0:255,255:0</LUT>"),
        source("a.tif", to_width=24).replace("<ComplexSource>", '<ComplexSource resampling="bilinear">'),
    ],
)
def test_stretched_and_altered_members_read_as_in_gdal(tmp_path, member):
    write_members(tmp_path, "nodata")
    path = write_vrt(tmp_path / "all.vrt", member)
    values, valid, _ = read(path)
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(values[valid], file.read(1)[valid])
    assert valid[:, :6].all()


def test_a_pixel_function_has_no_value_where_a_member_has_none(tmp_path):
    write_members(tmp_path, "nodata")
    content = f"<PixelFunctionType>sum</PixelFunctionType>{source('a.tif')}{source('b.tif')}"
    values, valid, _ = read(
        write_vrt(tmp_path / "sum.vrt", content, "Float32", 'subClass="VRTDerivedRasterBand"')
    )
    np.testing.assert_array_equal(valid, (COLUMNS >= 3) & (COLUMNS < 10))
    np.testing.assert_array_equal(values[:, 3:10], SCENE[:, 3:10].astype(int) + SCENE[:, 11:18])


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "<SortField>day</SortField>",
        "<SortField>day</SortField><SortFieldAsc>false</SortFieldAsc>",
        "<Filter>day = 2</Filter>",
    ],
)
def test_an_index_orders_and_filters_its_tiles_as_gdal_does(tmp_path, settings):
    for number, name in enumerate("ab"):
        transform = METRE_GRID @ Affine.translation(8 * number, 0)
        write_raster(tmp_path / f"{name}.tif", np.full((10, 12), number + 1, np.uint8), transform=transform)
    path = write_index(tmp_path, settings=settings, day=[2, 1])
    values, valid, _ = read(path)
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(values, file.read(1))
    np.testing.assert_array_equal(valid, values > 0)


def test_a_geopackage_index_needs_no_xml(tmp_path):
    write_members(tmp_path, "mask")
    write_index(tmp_path)
    np.testing.assert_array_equal(read(tmp_path / "i.gti.gpkg")[1], COLUMNS[:, :20] < 18)


def test_a_mosaic_prefers_any_value_to_a_nodata_of_zero(tmp_path):
    write_members(tmp_path, "zero")
    pieces = [describe_raster(Source(path=str(tmp_path / name))) for name in ("a.tif", "b.tif")]
    np.testing.assert_array_equal(assemble(join_pieces(pieces, "mosaic"))[0][:, :18], SCENE[:, :18])


@pytest.mark.parametrize("resampling", [Resampling.nearest, Resampling.bilinear])
@pytest.mark.parametrize("options", [{}, {"nodata": 255}, {"add_alpha": True}])
def test_a_warp_has_no_corners_and_ignores_the_tile_size(tmp_path, resampling, options):
    scores = np.random.default_rng(0).integers(1, 255, (400, 400)).astype(np.uint8)
    original = write_raster(tmp_path / "a.tif", scores, transform=METRE_GRID @ Affine.scale(100))
    path = write_warp(tmp_path / "warped.vrt", original, resampling=resampling, **options)
    (values, valid, extent), large = read(path, 90), read(path, 1000)
    np.testing.assert_array_equal([values, valid, extent], large)
    np.testing.assert_array_equal(valid, (values > 0) & (values < 255))
    np.testing.assert_array_equal(extent, valid)
    assert 0.4 < valid.mean() < 0.7


def test_a_plain_warp_is_gdals_exact_one(tmp_path):
    original = write_raster(tmp_path / "a.tif", SCENE, transform=METRE_GRID @ Affine.scale(1000))
    with rasterio.open(write_warp(tmp_path / "exact.vrt", original, tolerance=1e-9)) as file:
        np.testing.assert_array_equal(read(write_warp(tmp_path / "warped.vrt", original))[0], file.read(1))


def test_interpolating_over_an_overlaid_collar_is_refused_until_the_vrt_states_it(tmp_path):
    write_members(tmp_path, "nodata")
    inner = write_vrt(tmp_path / "all.vrt", source("a.tif") + source("b.tif", 8))
    with pytest.raises(InputError, match="gdalbuildvrt"):
        read(write_warp(tmp_path / "warped.vrt", inner, UTM, resampling=Resampling.bilinear))
    sources = source("a.tif") + source("b.tif", 8, extra="<NODATA>255</NODATA>")
    inner = write_vrt(tmp_path / "again.vrt", f"<NoDataValue>255</NoDataValue>{sources}")
    values, valid, _ = read(write_warp(tmp_path / "warped.vrt", inner, UTM, resampling=Resampling.bilinear))
    np.testing.assert_array_equal(valid, COLUMNS < 18)
    np.testing.assert_array_equal(values[valid], SCENE[valid])


def test_a_members_nodata_that_is_a_value_in_another_is_refused(tmp_path):
    mask = np.where(SCENE > 100, 255, 0).astype(np.uint8)
    write_raster(tmp_path / "a.tif", mask[:, :12])
    write_raster(tmp_path / "b.tif", mask[:, 12:], nodata=255)
    path = write_vrt(tmp_path / "all.vrt", source("a.tif") + source("b.tif", 12))
    with pytest.raises(InputError, match="`nodata: none` if 255 is a value"):
        read(path)
    np.testing.assert_array_equal(read(path, nodata="none")[:2], [mask, np.ones(mask.shape)])


def test_each_band_has_its_own_mask(tmp_path):
    write_members(tmp_path, "mask")
    mask = source("b.tif").replace("<SourceBand>1", "<SourceBand>mask,1")
    band = f'{source("a.tif")}<MaskBand><VRTRasterBand dataType="Byte">{mask}</VRTRasterBand></MaskBand>'
    np.testing.assert_array_equal(read(write_vrt(tmp_path / "all.vrt", band))[1][:, :12], ~COLLAR)


def test_what_a_cutline_leaves_out_is_not_scored(tmp_path):
    original = write_raster(tmp_path / "a.tif", SCENE)
    path = write_warp(tmp_path / "cut.vrt", original, UTM)
    cutline = "<Cutline>POLYGON ((0 0,5 0,5 10,0 10,0 0))</Cutline></GDALWarpOptions>"
    path.write_text(path.read_text().replace("</GDALWarpOptions>", cutline))
    values, valid, _ = read(path)
    np.testing.assert_array_equal(valid, COLUMNS < 5)
    np.testing.assert_array_equal(values[valid], SCENE[valid])


def test_a_tile_index_in_a_geopackage_is_a_raster_whose_version_follows_its_tiles(tmp_path):
    write_members(tmp_path, "nodata")
    write_index(tmp_path)
    index = str(tmp_path / "i.gti.gpkg")
    assert not is_vector(Source(path=index))
    before = file_version(index)
    write_members(tmp_path, "nan")
    assert file_version(index) != before
