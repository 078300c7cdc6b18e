import numpy as np
import pyproj
import pytest
from rasterio.transform import Affine

from scenescore.config.schema import Source
from scenescore.geometry.grid import Georef, Grid, cut
from scenescore.io.raster import describe_raster, read_window, regrid
from support.factories import METRE_GRID, NORTH, UTM, WEST, write_raster

STORED = np.arange(1, 1 + 90 * 110, dtype=np.uint16).reshape(90, 110)
NODATA = 4000
CASES = {
    "shifted": (UTM, METRE_GRID, UTM, Affine(1, 0, WEST + 20, 0, -1, NORTH + 7)),
    "coarser": (UTM, METRE_GRID, UTM, Affine(1.7, 0, WEST + 3.03, 0, -1.3, NORTH - 9.01)),
    "centres on edges": (UTM, METRE_GRID, UTM, Affine(0.5, 0, WEST, 0, -0.5, NORTH)),
    "south-up": (UTM, METRE_GRID, UTM, Affine(1, 0, WEST, 0, 1, NORTH - 90)),
    "rotated": (UTM, METRE_GRID, UTM, METRE_GRID @ Affine.rotation(17)),
    "degrees": (UTM, METRE_GRID, "EPSG:4326", Affine(1e-5, 0, -86.9999, 0, -1e-5, 33.4393)),
    "strong bend": (UTM, METRE_GRID @ Affine.scale(9000), "EPSG:4326", Affine(0.1, 0, -86, 0, -0.1, 33)),
    "antimeridian": (
        "EPSG:32660",
        Affine(100, 0, 828_000, 0, -100, 105_000),
        "EPSG:4326",
        Affine(1e-3, 0, 179.96, 0, -1e-3, 0.94),
    ),
    "past the horizon": (
        "EPSG:4326",
        Affine(1, 0, -10, 0, -1, 60),
        "+proj=ortho +datum=WGS84",
        Affine(7e4, 0, 1.0, 0, -7e4, 6e6),
    ),
}


def expected_pixels(grid, crs, transform):
    """Every centre reprojected on its own."""
    rows, cols = np.indices(grid.window.shape) + 0.5
    x, y = Affine(*grid.georef.transform) @ (cols, rows)
    x, y = pyproj.Transformer.from_crs(grid.georef.crs, crs, always_xy=True).transform(x, y)
    with np.errstate(invalid="ignore"):
        col, row = np.floor(np.array(~transform @ (x % 360 if 179 < transform.c < 180 else x, y)) + 1e-6)
    inside = (col >= 0) & (col < 110) & (row >= 0) & (row < 90)
    values = np.zeros(grid.window.shape, np.uint16)
    values[inside] = STORED[row[inside].astype(int), col[inside].astype(int)]
    return values, inside & (values != NODATA)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("tile", "most"), [((200, 200), 1 << 24), ((37, 23), 1 << 24), ((200, 200), 500)])
def test_each_pixel_is_the_one_under_its_centre(tmp_path, monkeypatch, case, tile, most):
    monkeypatch.setattr(regrid, "MAX_READ_PIXELS", most)
    scene_crs, scene_transform, crs, transform = CASES[case]
    grid = Grid(100, 130, Georef(scene_crs, tuple(scene_transform)[:6]))
    path = write_raster(tmp_path / "a.tif", STORED, crs=crs, transform=transform, nodata=NODATA)
    raster = describe_raster(Source(path=path)).on(grid)
    values, valid = expected_pixels(grid, crs, transform)
    assert 1000 < valid.sum() < valid.size
    for window in cut(grid.window, tile):
        pixels, here = read_window(raster, window), window.slices_in(grid.window)
        assert pixels.values.flags.c_contiguous
        np.testing.assert_array_equal(True if pixels.valid is None else pixels.valid, valid[here])
        np.testing.assert_array_equal(pixels.values[0][valid[here]], values[here][valid[here]])
