import numpy as np
import pytest
import shapely

from scenescore.geometry import overlap
from scenescore.geometry.geos import from_geos
from scenescore.geometry.instance_masks import counts_to_outlines
from scenescore.geometry.measure import measure
from scenescore.geometry.overlap import OverlapTask, overlaps
from scenescore.geometry.rtree import TooManyPairs, intersecting_pairs

PLACES = {"pixels": (0, 0, 1), "utm": (736_000.3, 9_722_000.7, 1), "degrees": (-84.4, 33.7, 1e-5)}


def star(rng, x, y, radius, points, roughness=0.5):
    angles = (np.arange(points) + rng.uniform(0, 0.9, points)) * 2 * np.pi / points
    radii = radius * rng.uniform(1 - roughness, 1, points)
    return shapely.Polygon(np.column_stack([x + radii * np.cos(angles), y + radii * np.sin(angles)]))


def assorted(rng, count):
    """Stars, and unions of whole-numbered boxes that share edges, some with holes or several parts."""
    shapes = []
    for kind in rng.integers(0, 4, count):
        shape = star(rng, *rng.uniform(0, 12, 2), 8, rng.integers(5, 12))
        if kind == 1:
            shape -= shape.centroid.buffer(1.5, 2)
        elif kind == 2:
            shape |= star(rng, *rng.uniform(0, 20, 2), 3, 5)
        elif kind == 3:
            corners = rng.integers(0, 12, (4, 2))
            shape = shapely.union_all(shapely.box(*corners.T, *(corners + rng.integers(1, 6, (4, 2))).T))
        shapes.append(shape.reverse() if rng.random() < 0.5 else shape)
    return np.array(shapes)


def all_pairs(ones, others, spread=map):
    one, other = np.indices((len(ones), len(others))).reshape(2, -1)
    found = overlaps(OverlapTask(from_geos(ones), from_geos(others), one, other), spread)
    return found, shapely.area(shapely.intersection(ones[one], others[other]))


@pytest.mark.parametrize("place", PLACES)
def test_overlaps_areas_and_centroids_equal_geos(place):
    x, y, unit = PLACES[place]
    shapes = shapely.transform(assorted(np.random.default_rng(1), 50), lambda xy: xy * unit + (x, y))
    found, expected = all_pairs(shapes, shapes)
    np.testing.assert_allclose(found / unit**2, expected / unit**2, atol=1e-7)
    measures = measure(from_geos(shapes))
    np.testing.assert_allclose(measures.area, shapely.area(shapes), rtol=1e-9)
    centroids = shapely.get_coordinates(shapely.centroid(shapes))
    np.testing.assert_allclose(measures.centroid, centroids, rtol=0, atol=1e-5 * unit)


def test_only_upright_rectangles_are_boxes():
    box = shapely.box(0, 0, 4, 2)
    shapes = [box, box.segmentize(0.5), shapely.affinity.rotate(box, 1), box - shapely.box(1, 1, 1.1, 1.1)]
    assert measure(from_geos(np.array(shapes))).is_box.tolist() == [True, True, False, False]


def test_a_blob_with_holes_is_cut_up_and_keeps_its_overlaps(monkeypatch):
    rng = np.random.default_rng(2)
    holes = shapely.union_all(shapely.buffer(shapely.points(rng.uniform(-40, 40, (40, 2))), 4, quad_segs=3))
    blob = np.array([star(rng, 0, 0, 60, 900, 0.1) - holes])
    houses = np.array([star(rng, *rng.uniform(-65, 65, 2), 5, 6) for _ in range(150)])
    monkeypatch.setattr(overlap, "_WORTH_CUTTING", 3000)
    for ones, others in ((blob, houses), (houses, blob)):
        np.testing.assert_allclose(*all_pairs(ones, others), atol=1e-8)


@pytest.mark.parametrize(("points", "roughness"), [(50_000, 0.0005), (2000, 0.9)])
def test_two_intricate_outlines(points, roughness):
    rng = np.random.default_rng(3)
    one, other = (np.array([star(rng, x, 0, 100, points, roughness)]) for x in (0, 0.01))
    np.testing.assert_allclose(*all_pairs(one, other), rtol=1e-10)


def test_splitting_into_tasks_changes_no_bit(monkeypatch):
    shapes, tasks = assorted(np.random.default_rng(4), 30), []
    whole, _ = all_pairs(shapes, shapes)

    def spread(work, jobs):
        tasks.extend(jobs)
        return map(work, tasks)

    monkeypatch.setattr(overlap, "_WORTH_CUTTING", 1000)
    monkeypatch.setattr(overlap, "_TASK_COST", 10_000)
    assert (all_pairs(shapes, shapes, spread)[0] == whole).all()
    assert len(tasks) > 3


@pytest.mark.parametrize("count", [1, 7, 8, 9, 65, 700])
def test_the_index_finds_what_brute_force_does(count):
    rng = np.random.default_rng(count)
    corners = rng.integers(0, 60, (2, count, 2)).astype(float)
    queries, boxes = np.concatenate([corners, corners + rng.integers(0, 12, corners.shape)], axis=2)
    boxes[0] = queries[0] = -1e6, -1e6, 1e6, 1e6
    query_scene, box_scene = rng.integers(0, 3, (2, count)).astype(np.int32)
    meet = (queries[:, None, :2] <= boxes[:, 2:]).all(2) & (queries[:, None, 2:] >= boxes[:, :2]).all(2)
    expected = np.argwhere(meet & (query_scene[:, None] == box_scene)).tolist()
    assert (
        sorted(np.column_stack(intersecting_pairs(queries, boxes, query_scene, box_scene)).tolist())
        == expected
    )


def test_the_index_stops_at_its_limit():
    boxes = np.tile([0.0, 0, 1, 1], (100, 1))
    assert len(intersecting_pairs(boxes, boxes, most=10_000)[0]) == 10_000
    with pytest.raises(TooManyPairs):
        intersecting_pairs(boxes, boxes, most=9_999)


@pytest.mark.parametrize(
    "size", [(9, 12), (64, 3), (150, 5), (2, 1100)], ids=["plain", "one word", "tall", "wide"]
)
def test_outlines_of_masks_share_exactly_their_pixels(size):
    masks = np.random.default_rng(0).random((6, *size)) < 0.6
    masks[:, 0, 0] = False
    masks[1, : size[0] // 2] = masks[2, size[0] // 2 :] = masks[3, :, :2] = False  # so that bounds differ
    runs = [
        np.diff(np.flatnonzero(np.diff(mask.T.ravel(), prepend=True, append=~mask[-1, -1]))) for mask in masks
    ]
    starts = np.cumsum([0, *map(len, runs)])
    shapes = counts_to_outlines(np.concatenate(runs), starts, np.full(6, size[0])).as_floats()
    first, other = np.divmod(np.arange(36), 6)
    shared = overlaps(OverlapTask(shapes, shapes, first, other))
    assert shared == pytest.approx((masks[first] & masks[other]).sum(axis=(1, 2)), abs=1e-9)
