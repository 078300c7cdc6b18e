import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize
from rasterio.transform import Affine

from scenescore.geometry.geos import from_geos
from scenescore.geometry.grid import Georef, Window, cut
from scenescore.geometry.rasterize import burn_highest, burn_mask

GRIDS = {
    "north up": Affine(0.5, 0, 1000, 0, -0.5, 2040),
    "south up": Affine(0.5, 0, 1000, 0, 0.5, 2000),
    "rotated": Affine(0.45, -0.25, 1010, -0.21, -0.54, 2045),
}
WHOLE = Window(0, 0, 80, 90)


def in_pixels(geometries, transform):
    shapes = from_geos(np.array(geometries, object))
    return shapes.with_xy(Georef(None, transform[:6]).from_map(shapes.xy))


def blobs(seed):
    """Concave outlines with holes and several parts, which overlap and run off the grid."""
    random = np.random.default_rng(seed)

    def star(centre, size):
        angles = np.sort(random.uniform(0, 2 * np.pi, 9))
        ring = centre + random.uniform(0.3, 1, (9, 1)) * size * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
        return shapely.Polygon(ring).buffer(0)

    centres = random.uniform((995, 1995), (1050, 2045), (8, 2))
    return [star(at, 12).difference(star(at, 4)).union(star(at + 14, 3)) for at in centres]


@given(st.integers(0, 10**6), st.sampled_from(list(GRIDS)), st.integers(7, 100))
def test_any_tiling_burns_what_gdal_does(seed, grid, tile):
    geometries, transform = blobs(seed), GRIDS[grid]
    shapes, burned = in_pixels(geometries, transform), np.zeros(WHOLE.shape, bool)
    for window in cut(WHOLE, (tile, tile)):
        burned[window.slices_in(WHOLE)] = burn_mask(shapes, window)
    assert np.array_equal(burned, rasterize(geometries, WHOLE.shape, transform=transform))


@given(st.integers(0, 10**6), st.integers(7, 100))
def test_all_touched_burns_the_pixels_that_geos_says_overlap(seed, tile):
    geometries = shapely.transform(blobs(seed), lambda xy: (xy - (1000, 2000)) * 2)
    shapes, burned = from_geos(geometries), np.zeros(WHOLE.shape, bool)
    for window in cut(WHOLE, (tile, tile)):
        burned[window.slices_in(WHOLE)] = burn_mask(shapes, window, all_touched=True)
    rows, cols = np.indices(WHOLE.shape)
    everything = shapely.union_all(geometries)
    shapely.prepare(everything)
    assert np.array_equal(burned, shapely.intersects(everything, shapely.box(cols, rows, cols + 1, rows + 1)))


def test_all_touched_leaves_out_pixels_that_only_share_a_border():
    box = [shapely.box(2, 3, 5, 7)]
    burned = burn_mask(from_geos(box), WHOLE, all_touched=True)
    assert burned.sum() == 12
    assert np.array_equal(burned, rasterize(box, WHOLE.shape, all_touched=True))


def test_walls_through_pixel_centres_leave_no_gap_and_no_overlap():
    rooms = [
        shapely.box(0, 0, 4.5, 4.5),
        shapely.box(4.5, 0, 9, 4.5),
        shapely.Polygon([(0, 4.5), (4.5, 4.5), (0, 9)]),
        shapely.Polygon([(4.5, 4.5), (9, 4.5), (9, 9), (0, 9)]),
    ]
    covers = sum(burn_mask(from_geos([room]), Window(0, 0, 9, 9)).astype(int) for room in rooms)
    assert (covers == 1).all()


def test_the_highest_score_wins_where_shapes_overlap():
    shapes = from_geos([shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1)])
    assert burn_highest(shapes, np.array([0.9, -2.0]), Window(0, 0, 1, 4)).tolist() == [
        [0.9, 0.9, -2, -np.inf]
    ]


def test_a_shape_far_larger_than_the_grid_covers_it():
    assert burn_mask(from_geos([shapely.box(-1e30, -1e30, 1e30, 1e30)]), WHOLE).all()


@pytest.mark.parametrize("which", [0, -1])
def test_real_footprints_burn_as_in_gdal(shared_data, which):
    footprints = geopandas.read_file(sorted((shared_data / "osm").glob("*.gpkg"))[which]).geometry
    footprints = footprints[footprints.is_valid]
    x, y = np.median(footprints.centroid.x), np.median(footprints.centroid.y)
    transform = Affine(0.7, 0, x - 1400.123, 0, -0.7, y + 1400.321)
    expected = rasterize(footprints, (4000, 4000), transform=transform, dtype="uint8")
    assert expected.sum() > 100_000
    assert np.array_equal(
        burn_mask(in_pixels(footprints.values, transform), Window(0, 0, 4000, 4000)), expected
    )
