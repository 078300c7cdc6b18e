import numpy as np
import pytest
import shapely
from shapely.affinity import rotate

from scenescore.geometry.geos import from_geos
from scenescore.objects.outlines import compare_outlines


def compared(found, truths):
    rows = np.arange(len(truths))
    shapes = (from_geos(np.array(side)) for side in (found, truths))
    return compare_outlines(*shapes, rows, rows, np.tile(np.eye(2), (len(rows), 1, 1)), np.ones(len(rows)))


@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(0, 0, 30, 10).segmentize(0.1),
        shapely.Polygon([(0, 0), (4, 0), (0, 3)]),
        shapely.box(0, 0, 20, 20) - shapely.box(1, 1, 20, 20),
        shapely.box(0, 0, 30, 10).buffer(3),
        shapely.MultiPolygon([shapely.box(0, 0, 9, 9), shapely.Polygon([(9, 0), (30, 0), (30, 9)])]),
    ],
    ids=["vertices in line", "two smallest rectangles", "thin L", "rounded", "parts that touch"],
)
def test_rotation_is_the_turn_to_the_nearest_right_angle(shape):
    turns = np.arange(0, 360, 7.5)
    found = [rotate(shape, turn) for turn in turns]
    rotation = compared(found, [shapely.box(0, 0, 9, 5)] * len(turns))["rotation"]
    assert rotation == pytest.approx(np.minimum(turns % 90, -turns % 90), abs=1e-6)
