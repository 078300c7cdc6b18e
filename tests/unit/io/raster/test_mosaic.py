import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import Affine

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import cut
from scenescore.io.raster import describe_raster, read_window
from scenescore.io.raster.mosaic import join_pieces
from support.factories import METRE_GRID, write_raster

places = st.tuples(st.integers(0, 8), st.integers(0, 8), st.integers(1, 9), st.integers(1, 9))


def piece(path, values, row=0, col=0, **profile):
    transform = METRE_GRID @ Affine.translation(col, row)
    return describe_raster(Source(path=write_raster(path, values, **{"transform": transform} | profile)))


@given(st.lists(places, min_size=1, max_size=5, unique_by=lambda place: place[:2]), st.integers(2, 20))
def test_each_pixel_comes_from_the_nearest_piece_with_a_value(tmp_path_factory, places, side):
    folder, pieces, offers = tmp_path_factory.mktemp("pieces"), [], {}
    for number, (row, col, height, width) in enumerate(places, 1):
        values = np.where(np.random.default_rng(number).random((height, width)) < 0.2, 255, number)
        pieces.append(piece(folder / f"{number}.tif", values.astype(np.uint8), row, col, nodata=255))
        for y, x in np.argwhere(values != 255):
            distance = (y + 0.5 - height / 2) ** 2 + (x + 0.5 - width / 2) ** 2
            offers.setdefault((row + y, col + x), []).append((distance, row, col, number))
    mosaic = join_pieces(pieces, "mosaic")
    top, left = np.min(places, axis=0)[:2]
    assert Affine(*mosaic.grid.georef.transform) == METRE_GRID @ Affine.translation(left, top)
    expected = np.zeros(mosaic.grid.window.shape)
    for (row, col), offered in offers.items():
        expected[row - top, col - left] = min(offered)[-1]
    for window in cut(mosaic.grid.window, (side, side)):
        values, valid, _ = read_window(mosaic.near(window), window)
        wanted = expected[window.slices_in(mosaic.grid.window)]
        np.testing.assert_array_equal(True if valid is None else valid, wanted > 0)
        np.testing.assert_array_equal(values[0][wanted > 0], wanted[wanted > 0])


@pytest.mark.parametrize(
    ("dtype", "profile", "cause"),
    [
        ("uint8", {"col": 2.5}, "don't line up"),
        ("uint8", {"transform": METRE_GRID @ Affine.scale(2)}, "don't line up"),
        ("uint8", {"crs": "EPSG:32617"}, "EPSG:32617"),
        ("uint8", {"crs": None, "transform": None}, "no georeferencing"),
        ("float32", {}, "data type"),
    ],
)
def test_pieces_must_be_alike(tmp_path, dtype, profile, cause):
    first = piece(tmp_path / "a.tif", np.ones((4, 4), np.uint8))
    with pytest.raises(InputError, match=cause):
        join_pieces([first, piece(tmp_path / "b.tif", np.ones((4, 4), dtype), **profile)], "mosaic")
