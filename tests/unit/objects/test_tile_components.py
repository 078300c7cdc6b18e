import pickle
from fractions import Fraction

import numpy as np
import pytest
import rasterio.features
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef, Grid, Window, cut
from scenescore.objects.tile_components import Stack, components_in_tile, merge_components, stitch, unstacked


def objects_of(mask, scores, tile, rng=None):
    whole, parts = Window(0, 0, *mask.shape), []
    for row in range(0, whole.height, tile):
        for col in range(0, whole.width, tile):
            window = Window(row, col, tile, tile).intersection(whole)
            own = mask[window.slices_in(whole)]
            parts.append(
                components_in_tile(window, None, [(own, scores[window.slices_in(whole)][own])], None)
            )
    if rng:
        rng.shuffle(parts)
    return stitch(pickle.loads(pickle.dumps(merge_components(parts))).detected)


@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.45, 0.6, 0.9]), st.integers(1, 24), st.integers(1, 24))
def test_objects_are_scipys_components_with_valid_outlines(seed, density, height, width):
    rng = np.random.default_rng(seed)
    mask, scores = rng.random((height, width)) < density, rng.random((height, width))
    labels, count = ndimage.label(mask)
    found = objects_of(mask, scores, 100)
    outlines = to_geos(found.shapes)
    assert len(found) == count
    assert shapely.is_valid(outlines).all()
    for shape, label in rasterio.features.shapes(labels, mask):
        assert outlines[int(label) - 1].equals(shapely.geometry.shape(shape))
    exact = [sum(map(Fraction, own := scores[labels == i + 1])) / len(own) for i in range(count)]
    np.testing.assert_allclose(found.scores, np.array(exact, float), rtol=3e-16)


@given(st.integers(0, 10**6), st.sampled_from([0.3, 0.6, 0.95]), st.sampled_from([2, 3, 5, 8, 16]))
def test_any_tile_size_and_order_gives_identical_objects(seed, density, tile):
    rng = np.random.default_rng(seed)
    mask, scores = rng.random((19, 23)) < density, 1 / (1 + np.exp(rng.normal(0, 4, (19, 23))))
    whole, tiled = objects_of(mask, scores, 100), objects_of(mask, scores, tile, rng)
    for one, other in zip(
        (*whole.shapes.arrays, whole.scores), (*tiled.shapes.arrays, tiled.scores), strict=True
    ):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("score", [0.7, 179 / 255, float(np.float32(0.1)), -3.3, 0.0])
def test_the_mean_of_equal_scores_is_that_score(score):
    mask = np.random.default_rng(0).random((60, 60)) < 0.55
    assert set(objects_of(mask, np.full(mask.shape, score), 17).scores) == {score}


def test_one_pixel_tiles_and_an_empty_mask():
    ring = np.pad(np.zeros((1, 1), bool), 1, constant_values=True)
    (outline,) = to_geos(objects_of(ring, np.ones((3, 3)), 1).shapes)
    assert outline.equals(shapely.box(0, 0, 3, 3) - shapely.box(1, 1, 2, 2))
    assert len(objects_of(np.zeros((3, 3), bool), np.ones((3, 3)), 2)) == 0


def test_touching_classes_stay_apart():
    labels = np.array([[2, 2, 1], [0, 1, 1]])
    components = components_in_tile(Window(0, 0, 2, 3), labels > 0, None, [labels == 1, labels == 2])
    truths = stitch(components.truth, ["house", "shed"])
    assert truths.labels.tolist() == ["house", "shed"]
    assert shapely.area(to_geos(truths.shapes)).tolist() == [3, 2]
    assert truths.scores is None
    assert stitch(components.lost).shapes.bounds.tolist() == [[0, 1, 1, 2]]


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(3, 12))
def test_each_level_of_a_stack_has_the_objects_of_its_threshold(seed, height, tile):
    rng, grid, cuts = np.random.default_rng(seed), Grid(height, 11, Georef(None)), (-0.5, 0.0, 0.25, 1.0)
    scores = rng.normal(0.3, 1, grid.window.shape).astype(np.float32).astype(np.float64)
    scores[rng.random(scores.shape) < 0.1] = rng.choice([*cuts, np.inf])
    parts = []
    for window in cut(grid.window, (tile, tile)):
        values = scores[window.slices_in(grid.window)]
        stack = Stack(values >= cuts[0], values[values >= cuts[0]], cuts, grid)
        parts.append(components_in_tile(window, None, [stack], None))
    stacked = unstacked(stitch(merge_components(parts).detected), grid, len(cuts))
    for level, threshold in enumerate(cuts):
        found, alone = (
            stacked.take(stacked.ids % len(cuts) == level),
            objects_of(scores >= threshold, scores, 99),
        )
        assert found.scores.tolist() == alone.scores.tolist()
        assert found.shapes.xy.tolist() == alone.shapes.xy.tolist()
