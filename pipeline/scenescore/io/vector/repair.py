"""Making polygons valid. A compiled screen passes the plain ones, and GEOS judges the rest."""

from dataclasses import replace
from functools import partial

import numpy as np

from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.polygons import Shapes, starts_of, with_replaced
from scenescore.jit import kernel

_MOST_SCREENED = 200  # the screen tests every pair of edges, so GEOS is faster on longer rings


def repair(shapes: Shapes, exempt: np.ndarray | None = None) -> tuple[Shapes, np.ndarray]:
    """Valid shapes, and which were changed. Every lobe is kept; a shape without area loses all its parts."""
    repaired = np.zeros(len(shapes), bool)
    plain = repaired.copy() if exempt is None else exempt.copy()
    if not plain.all():
        _screen(shapes.xy, shapes.vertex_starts, shapes.part_starts[shapes.shape_starts], plain)
    if plain.all():
        return shapes, repaired

    import shapely

    unscreened = np.flatnonzero(~plain)
    as_given = shapes.take(unscreened)
    closed = _close_rings(as_given)
    geometries = to_geos(closed)
    invalid = ~shapely.is_valid(geometries)
    if closed is as_given and not invalid.any():
        return shapes, repaired
    # The default method would cut out the area that two parts of one feature share.
    mend = partial(shapely.make_valid, method="structure", keep_collapsed=False)
    geometries[invalid] = mend(mend(geometries[invalid]))  # one pass can leave lobes that share an edge
    repaired[unscreened] = invalid
    return with_replaced(shapes, unscreened, from_geos(geometries)), repaired


def _close_rings(shapes: Shapes) -> Shapes:
    """Repeat each ring's first vertex until it is closed and has the four that GEOS asks for."""
    first, lengths = shapes.ring_starts[:-1], np.diff(shapes.ring_starts)
    unclosed = (shapes.xy[first] != shapes.xy[first + lengths - 1]).any(axis=1)
    added = np.maximum(unclosed, 4 - lengths)
    if not added.any():
        return shapes
    xy = np.insert(shapes.xy, np.repeat(first + lengths, added), shapes.xy[np.repeat(first, added)], axis=0)
    return replace(shapes, xy=xy, ring_starts=starts_of(lengths + added))


@kernel
def _side(xy: np.ndarray, edge: int, point: int) -> int:
    """1 or -1 for a point left or right of the edge's line, and 0 where rounding could hide which."""
    left = (xy[edge + 1, 0] - xy[edge, 0]) * (xy[point, 1] - xy[edge, 1])
    other = (xy[edge + 1, 1] - xy[edge, 1]) * (xy[point, 0] - xy[edge, 0])
    margin = 1e-12 * (abs(left) + abs(other))
    return (left - other > margin) - (other - left > margin)


@kernel
def _screen(xy: np.ndarray, vertex_starts: np.ndarray, ring_counts: np.ndarray, plain: np.ndarray) -> None:
    """Mark each shape that is one closed ring in which only neighbouring edges touch.

    An edge that doubles back or has no length makes two other edges touch, so it needs no test of its own.
    """
    for shape in range(len(plain)):
        if plain[shape]:
            continue
        first, last = vertex_starts[shape], vertex_starts[shape + 1] - 1
        simple = (
            ring_counts[shape + 1] - ring_counts[shape] == 1
            and 3 <= last - first <= _MOST_SCREENED
            and xy[first, 0] == xy[last, 0]
            and xy[first, 1] == xy[last, 1]
            and (last - first > 3 or _side(xy, first, first + 2) != 0)
        )
        a = first
        while simple and a < last - 2:
            left, right = min(xy[a, 0], xy[a + 1, 0]), max(xy[a, 0], xy[a + 1, 0])
            low, high = min(xy[a, 1], xy[a + 1, 1]), max(xy[a, 1], xy[a + 1, 1])
            for b in range(a + 2, last - (a == first)):
                x, y, next_x, next_y = xy[b, 0], xy[b, 1], xy[b + 1, 0], xy[b + 1, 1]
                beside = (min(x, next_x) > right) | (max(x, next_x) < left)
                if beside | (min(y, next_y) > high) | (max(y, next_y) < low):
                    continue
                if _side(xy, a, b) * _side(xy, a, b + 1) < 1 and _side(xy, b, a) * _side(xy, b, a + 1) < 1:
                    simple = False
            a += 1
        plain[shape] = simple or last < first
