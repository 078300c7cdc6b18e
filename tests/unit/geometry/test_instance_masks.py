import numpy as np
import pytest
from pycocotools import mask as coco

from scenescore.geometry.grid import Window
from scenescore.geometry.instance_masks import TooLarge, pixel_outlines
from scenescore.geometry.polygons import Shapes, box_shapes, slice_shapes, starts_of
from scenescore.geometry.rasterize import burn_mask

WINDOW = Window(0, 0, 24, 24)


def random_polygons(step, count=300):
    """Two parts each, which cross themselves, each other and the image's edges."""
    rng = np.random.default_rng(0)
    rings = [np.round(rng.uniform(-6, 30, (rng.integers(3, 7), 2)) / step) * step for _ in range(2 * count)]
    xy = np.concatenate([np.vstack([ring, ring[:1]]) for ring in rings])
    each = np.arange(len(rings) + 1)
    return rings, Shapes(xy, starts_of(np.array([len(ring) + 1 for ring in rings])), each, each[::2].copy())


def pixels_of(shapes):
    return [burn_mask(slice_shapes(shapes, at, at + 1), WINDOW) for at in range(len(shapes))]


@pytest.mark.parametrize("step", [1, 0.5, 0.1, 1e-6])
def test_cocos_rule_gives_the_pixels_of_pycocotools(step):
    rings, shapes = random_polygons(step)
    masks = pixel_outlines(shapes, np.tile(WINDOW.bounds, (len(shapes), 1)), as_coco=True)
    parts = coco.frPyObjects([ring.ravel().tolist() for ring in rings], 24, 24)
    for at, pixels in enumerate(pixels_of(masks)):
        found = coco.encode(np.asfortranarray(pixels, "uint8"))
        assert found["counts"] == coco.merge(parts[2 * at : 2 * at + 2])["counts"]


@pytest.mark.parametrize("step", [0.5, 1e-6])
def test_the_rule_of_centres_gives_the_pixel_views_pixels(step):
    _, shapes = random_polygons(step)
    masks = pixel_outlines(shapes, np.tile([-np.inf, -np.inf, np.inf, np.inf], (len(shapes), 1)), False)
    assert np.array_equal(pixels_of(masks), pixels_of(shapes))


def test_a_vast_shape_is_refused_unless_its_image_bounds_it():
    shapes = box_shapes(np.array([[1, 1, 2, 2], [-1e300, -1e300, 1e300, 1e300]]))
    assert pixels_of(pixel_outlines(shapes, np.tile(WINDOW.bounds, (2, 1)), True))[1].all()
    with pytest.raises(TooLarge, match="1"):
        pixel_outlines(shapes, np.tile([-np.inf, -np.inf, np.inf, np.inf], (2, 1)), True)
