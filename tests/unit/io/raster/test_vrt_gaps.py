"""Ground that no member of a VRT covers. The oracle is GDAL's own reading of members that hold no 0."""

import numpy as np
import pytest
import rasterio

from scenescore.config.schema import Source
from scenescore.geometry.grid import cut
from scenescore.io.raster import describe_raster, read_window
from support.factories import NORTH, UTM, WEST, write_raster

ONES = np.ones((8, 8), np.uint8)
WHOLE = 0, 0, 8, 8


def rectangle(tag, edges):
    return '<{} xOff="{}" yOff="{}" xSize="{}" ySize="{}"/>'.format(tag, *edges)


def write_vrt(path, members, extra=""):
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        f"{rectangle('SrcRect', source)}{rectangle('DstRect', target)}</SimpleSource>"
        for name, source, target in members
    )
    path.write_text(
        f'<VRTDataset rasterXSize="20" rasterYSize="20"><SRS>{UTM}</SRS>'
        f"<GeoTransform>{WEST}, 1, 0, {NORTH}, 0, -1</GeoTransform>"
        f'<VRTRasterBand dataType="Byte" band="1">{extra}{sources}</VRTRasterBand></VRTDataset>'
    )
    return str(path)


@pytest.fixture
def diagonal(tmp_path):
    write_raster(tmp_path / "a.tif", ONES)
    return [("a.tif", WHOLE, (corner, corner, 8, 8)) for corner in (0, 12)]


@pytest.mark.parametrize(
    "members",
    [
        [("a.tif", WHOLE, (step, step, 12, 12)) for step in (-2, 2, 4, 10)],  # more area than the VRT has
        [("a.tif", WHOLE, (0, 0, 7.5, 8)), ("a.tif", WHOLE, (7.500001, 0, 8.499999, 8))],
        [("inner.vrt", (0, 0, 20, 20), (0, 0, 20, 20))],
        [("inner.vrt", (4, 6, 12, 10), (3, 1, 6, 5)), ("a.tif", WHOLE, (12, 12, 8, 8))],
    ],
)
def test_only_what_members_cover_is_valid(tmp_path, diagonal, members):
    write_vrt(tmp_path / "inner.vrt", diagonal)
    overview = '<Overview><SourceFilename relativeToVRT="1">a.tif</SourceFilename></Overview>'
    path = write_vrt(tmp_path / "all.vrt", members, overview)
    with rasterio.open(path) as file:
        expected = file.read(1) == 1
    raster, valid = describe_raster(Source(path=path)), np.ones((20, 20), bool)
    for window in cut(raster.grid.window, (7, 9)):
        if (own := read_window(raster, window).valid) is not None:
            valid[window.slices_in(raster.grid.window)] = own
    assert not expected.all()
    np.testing.assert_array_equal(valid, expected)


@pytest.mark.parametrize("nodata", ["", "<NoDataValue>0</NoDataValue>"])
@pytest.mark.parametrize(
    ("role", "scored"), [("prediction", 128), ("truth", 128), ("aoi", 128), ("ignore", 400 - 128)]
)
def test_gaps_enter_no_count(tmp_path, score, diagonal, role, scored, nodata):
    full = write_raster(tmp_path / "full.tif", np.ones((20, 20), np.uint8))
    entry = {"prediction": full, "truth": full, role: write_vrt(tmp_path / "all.vrt", diagonal, nodata)}
    pixel = score(entry).summary["overall"]["pixel"]
    assert (pixel["at"][0]["tp"], pixel["ignored_pixels"]) == (scored, 400 - scored)
