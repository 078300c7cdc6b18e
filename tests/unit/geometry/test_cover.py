import numpy as np
import pytest
import shapely
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource

from scenescore.geometry.cover import WHOLE, cover, reaches
from scenescore.geometry.geos import from_geos
from scenescore.geometry.grid import Window, cut
from scenescore.geometry.rasterize import burn_mask, count_unburned

WINDOW = Window(3, 5, 7, 8)


def footprints(seed):
    """Overlaps, repeats, holes and both windings. Odd seeds put corners on the pixels' sides and centres."""
    rng, shapes = np.random.default_rng(seed), []
    for _ in range(rng.integers(1, 40)):
        corners = rng.uniform(2, 14, 2) + rng.normal(0, rng.choice([0.2, 1, 3]), (5, 2))
        shape = shapely.MultiPoint(np.round(corners * 2) / 2 if seed % 2 else corners).convex_hull
        if shape.area:
            shape = shape.difference(shape.centroid.buffer(0.4, 2)) if rng.random() < 0.3 else shape
            shapes += [shape.reverse() if rng.random() < 0.5 else shape] * rng.choice([1, 1, 2])
    return np.array([shape for shape in shapes if shape.area] or [shapely.box(0, 0, 6, 6)])


def by_geos(shapes):
    rows, cols = np.mgrid[3:10, 5:13]
    return shapely.area(shapely.box(cols, rows, cols + 1, rows + 1) & shapely.union_all(shapes))


@pytest.mark.parametrize("seed", range(40))
def test_cover_is_that_of_geos_in_any_tiles_and_order(seed):
    shapes = footprints(seed)
    whole = cover(from_geos(shapes), WINDOW)
    np.testing.assert_allclose(whole / WHOLE, by_geos(shapes), atol=5e-8)
    for tile in cut(WINDOW, (1 + seed % 3, 1 + seed % 4)):
        assert (cover(from_geos(shapes[::-1]), tile) == whole[tile.slices_in(WINDOW)]).all()


@pytest.mark.parametrize("seed", range(4))
def test_cover_is_that_of_exactextract(seed):
    shapes = footprints(seed)
    joined = {"type": "Feature", "properties": {}, "geometry": shapely.union_all(shapes).__geo_interface__}
    grid = NumPyRasterSource(np.zeros(WINDOW.shape), *WINDOW.bounds)
    found = exact_extract(grid, [joined], ["cell_id", "coverage"])[0]["properties"]
    wanted = np.bincount(found["cell_id"], found["coverage"], WINDOW.pixels).reshape(WINDOW.shape)[::-1]
    np.testing.assert_allclose(cover(from_geos(shapes), WINDOW) / WHOLE, wanted, atol=2e-7)


def test_a_town_within_one_pixel():
    corners = np.random.default_rng(0).uniform(0, 0.9, (300, 2))
    shapes = shapely.buffer(shapely.points(corners + 0.05), 0.02, quad_segs=1)
    found = cover(from_geos(shapes), Window(0, 0, 1, 1))[0, 0] / WHOLE
    assert found == pytest.approx(shapely.union_all(shapes).area, abs=1e-7)


def test_a_share_reaches_itself_and_an_empty_pixel_reaches_nothing():
    shares = cover(from_geos([shapely.box(0.3, 0.6, 0.4, 0.7)]), Window(0, 0, 1, 2))
    assert reaches(shares, 0.01).tolist() == reaches(shares, 1e-12).tolist() == [[True, False]]
    assert not reaches(shares, 0.010001).any()


@pytest.mark.parametrize("seed", range(10))
def test_unburned_shapes_are_those_that_burn_nothing_alone(seed):
    shapes, grid = footprints(seed), Window(0, 0, 16, 16)
    within = [shape for shape in shapes if shapely.box(*grid.bounds).contains_properly(shape)]
    wanted = sum(not burn_mask(from_geos([shape]), grid).any() for shape in within), len(within)
    found = [count_unburned(from_geos(shapes), tile, grid, None) for tile in cut(grid, (5, 3))]
    assert tuple(np.sum(found, axis=0)) == wanted
