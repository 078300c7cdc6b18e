"""How far the outlines of two shapes lie apart, and how their vertices and directions differ.

An outline is all the rings of all a shape's parts. Only runs that ask for these measures load the kernels.
"""

import numpy as np

from scenescore.geometry.polygons import Shapes
from scenescore.jit import kernel

OUTLINE_METRICS = ("polis", "hausdorff", "c_iou", "vertex_ratio", "rotation")
_FEWEST_IN_STRETCH = 8  # edges; fewer are quicker to try than to rule out
_FEW_VERTICES = 32
_EQUAL = 1e-6  # rectangles whose sizes differ by less than this share tie, as map coordinates are rounded
_ROUNDING = 1e-9  # metres or pixels
_SLANT = np.pi / 100  # sorting vertices at this slant spares those of an upright wall from tying


def compare_outlines(
    detections: Shapes,
    truths: Shapes,
    detection: np.ndarray,
    truth: np.ndarray,
    metres: np.ndarray,
    iou: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each of the `OUTLINE_METRICS` for these pairs of rows. No shape may be a single point.

    `metres` has each pair's matrix that turns a step on the map into metres.
    """
    found = np.empty((5, len(truth)))
    drawn, true = (
        (shapes.xy, shapes.ring_starts, shapes.part_starts[shapes.shape_starts])
        for shapes in (detections, truths)
    )
    _compare(drawn, true, detection, truth, np.ascontiguousarray(metres), found)
    polis, hausdorff, vertices, true_vertices, turn = found
    return {
        "polis": polis,
        "hausdorff": hausdorff,
        "c_iou": iou * (1 - np.abs(vertices - true_vertices) / (vertices + true_vertices)),
        "vertex_ratio": vertices / true_vertices,
        "rotation": np.abs((np.degrees(turn) + 45) % 90 - 45),
    }


_Rings = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # the points, each ring's first, and each shape's first ring


@kernel
def _compare(
    detections: _Rings,
    truths: _Rings,
    detection: np.ndarray,
    truth: np.ndarray,
    metres: np.ndarray,
    found: np.ndarray,
) -> None:
    for pair in range(len(truth)):
        origin = truths[0][truths[1][truths[2][truth[pair]]]]
        drawn = _edges(detections, detection[pair], origin, metres[pair])
        true = _edges(truths, truth[pair], origin, metres[pair])
        mean, most = _distances(drawn, true)
        mean_back, most_back = _distances(true, drawn)
        found[0, pair], found[1, pair] = (mean + mean_back) / 2, max(most, most_back)
        found[2, pair], found[3, pair] = len(drawn), len(true)
        found[4, pair] = _direction(drawn) - _direction(true)


@kernel
def _edges(shapes: _Rings, row: int, origin: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """(edges, 4): both ends of each, in metres from the origin. Each vertex starts exactly one."""
    xy, ring_starts, first_rings = shapes
    edges, count = np.empty((ring_starts[first_rings[row + 1]] - ring_starts[first_rings[row]], 4)), 0
    for ring in range(first_rings[row], first_rings[row + 1]):
        for i in range(ring_starts[ring], ring_starts[ring + 1] - 1):
            if xy[i, 0] != xy[i + 1, 0] or xy[i, 1] != xy[i + 1, 1]:
                for end in range(2):
                    x, y = xy[i + end, 0] - origin[0], xy[i + end, 1] - origin[1]
                    edges[count, 2 * end] = metres[0, 0] * x + metres[0, 1] * y
                    edges[count, 2 * end + 1] = metres[1, 0] * x + metres[1, 1] * y
                count += 1
    return edges[:count]


@kernel
def _distances(starts: np.ndarray, edges: np.ndarray) -> tuple[float, float]:
    """The mean and the largest distance from the start of each edge of one outline to the other's edges.

    Traced outlines can have very many edges, so whole stretches of them are ruled out by their bounds.
    """
    length = max(_FEWEST_IN_STRETCH, int(np.sqrt(len(edges))))
    bounds = np.empty(((len(edges) + length - 1) // length, 4))
    for stretch in range(len(bounds)):
        for axis in range(2):
            low, high = np.inf, -np.inf
            for i in range(stretch * length, min((stretch + 1) * length, len(edges))):
                low = min(low, edges[i, axis], edges[i, axis + 2])
                high = max(high, edges[i, axis], edges[i, axis + 2])
            bounds[stretch, axis], bounds[stretch, axis + 2] = low, high
    total, most, nearest = 0.0, 0.0, 0
    for vertex in range(len(starts)):
        # The search begins with the stretch that was nearest to the vertex before.
        x, y, least, stretch = starts[vertex, 0], starts[vertex, 1], np.inf, nearest
        for _ in range(len(bounds)):
            beside = max(bounds[stretch, 0] - x, x - bounds[stretch, 2], 0.0)
            above = max(bounds[stretch, 1] - y, y - bounds[stretch, 3], 0.0)
            if beside**2 + above**2 < least:
                for i in range(stretch * length, min((stretch + 1) * length, len(edges))):
                    dx, dy = edges[i, 2] - edges[i, 0], edges[i, 3] - edges[i, 1]
                    east, north = x - edges[i, 0], y - edges[i, 1]
                    along = min(max((east * dx + north * dy) / (dx**2 + dy**2), 0.0), 1.0)
                    squared = (east - along * dx) ** 2 + (north - along * dy) ** 2
                    if squared < least:
                        least, nearest = squared, stretch
            stretch = stretch + 1 if stretch + 1 < len(bounds) else 0
        total, most = total + np.sqrt(least), max(most, least)
    return total / len(starts), np.sqrt(most)


@kernel
def _direction(edges: np.ndarray) -> float:
    """The angle of a side of the smallest rectangle around an outline, which lies along a side of its hull.

    Of equal rectangles, such as a right triangle's two, it takes the one with the shorter sides.
    """
    hull = _hull(edges)
    least_area, least_sides, best_x, best_y = np.inf, np.inf, 1.0, 0.0
    right = top = left = 0
    for side in range(len(hull) - 1):
        dx, dy = hull[side + 1, 0] - hull[side, 0], hull[side + 1, 1] - hull[side, 1]
        length = np.sqrt(dx**2 + dy**2)
        dx, dy = dx / length, dy / length
        # The vertices that touch the rectangle only ever move on around the hull, as rotating calipers do.
        right, ahead = _farthest(hull, max(right, side), dx, dy)
        top, above = _farthest(hull, max(top, right), -dy, dx)
        left, behind = _farthest(hull, max(left, top), -dx, -dy)
        width, height = ahead + behind, above + hull[side, 0] * dy - hull[side, 1] * dx
        area, sides = width * height, width + height
        if area < least_area * (1 - _EQUAL) or (
            area <= least_area * (1 + _EQUAL) and sides < least_sides * (1 - _EQUAL)
        ):
            least_area, least_sides, best_x, best_y = area, sides, dx, dy
    return np.arctan2(best_y, best_x)


@kernel
def _farthest(hull: np.ndarray, start: int, dx: float, dy: float) -> tuple[int, float]:
    """The first vertex from `start` on after which the hull turns back from a direction, and how far it is.

    Vertices are counted on past the end of the ring.
    """
    sides, farthest = len(hull) - 1, -np.inf
    for vertex in range(start, start + sides):
        reach = hull[vertex % sides, 0] * dx + hull[vertex % sides, 1] * dy
        if reach < farthest - _ROUNDING:
            return vertex - 1, farthest
        farthest = max(farthest, reach)
    return start, farthest


@kernel
def _hull(edges: np.ndarray) -> np.ndarray:
    """The convex hull as a closed ring that runs anticlockwise, by Andrew's monotone chain."""
    order = _rising(edges[:, 0] + _SLANT * edges[:, 1])
    hull, count, fixed = np.empty((2 * len(edges), 2)), 0, 1
    for step in range(2 * len(edges) - 1):  # there and back
        vertex = order[min(step, 2 * len(edges) - 2 - step)]
        x, y = edges[vertex, 0], edges[vertex, 1]
        if step == len(edges):
            fixed = count
        while count > fixed:
            dx, dy = hull[count - 1, 0] - hull[count - 2, 0], hull[count - 1, 1] - hull[count - 2, 1]
            if dx * (y - hull[count - 2, 1]) > dy * (x - hull[count - 2, 0]):
                break
            count -= 1
        hull[count, 0], hull[count, 1] = x, y
        count += 1
    return hull[:count]


@kernel
def _rising(keys: np.ndarray) -> np.ndarray:
    """As np.argsort, which takes longer to start than a house's vertices take to sort by insertion."""
    if len(keys) > _FEW_VERTICES:
        return np.argsort(keys)
    order = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        place = i
        while place and keys[order[place - 1]] > keys[i]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = i
    return order
