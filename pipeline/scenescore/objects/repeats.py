"""Find features that repeat an earlier one."""

from collections.abc import Sequence

import numpy as np

from scenescore.geometry.polygons import Shapes
from scenescore.jit import kernel

# Of a shape's size. A round trip through another CRS moves a building's corners by far less.
_TOLERANCE = 1e-6
# They sum to under 1, and no small whole numbers relate them, so boxes on a grid get different sums.
_WEIGHTS = np.sqrt([2.0, 3.0, 5.0, 7.0]) / 10


def find_repeats(shapes: Shapes, columns: Sequence[np.ndarray], labels: np.ndarray | None) -> np.ndarray:
    """The rising positions of the shapes that equal an earlier one in outline, label and numeric columns.

    Outlines are equal when they have the same edges to within a millionth of their size, wherever their
    rings start and whichever way they run. Only shapes with nearly the same bounds are compared.
    """
    keys, reach = np.zeros(len(shapes)), np.empty(len(shapes))
    for column in columns:
        keys += column * np.e
    _finish_keys(shapes.bounds, keys, reach)
    order, has_twin = np.argsort(keys), np.zeros(len(keys), bool)
    _mark_equal_bounds(order, keys[order], reach.max(initial=0), shapes.bounds, has_twin)
    if not has_twin.any():
        return np.empty(0, np.int64)
    rows = order[has_twin]
    exact = [np.zeros(len(rows)), *(column[rows] for column in columns)]
    if labels is not None:
        exact.append(np.unique(labels[rows].astype(str), return_inverse=True)[1])
    repeats, near = np.zeros(len(rows), bool), shapes.take(rows)
    outlines = near.xy, near.ring_starts, near.part_starts[near.shape_starts], near.bounds
    _mark_repeats(rows, keys[rows], reach[rows], np.column_stack(exact), *outlines, repeats)
    return np.sort(rows[repeats])


@kernel
def _finish_keys(bounds: np.ndarray, keys: np.ndarray, reach: np.ndarray) -> None:
    """Add each shape's bounds to its key, and say how far from that key a repeat's may be."""
    for shape in range(len(keys)):
        key = keys[shape] - np.floor(keys[shape])
        for side in range(4):
            key += _WEIGHTS[side] * bounds[shape, side]
        size = max(bounds[shape, 2] - bounds[shape, 0], bounds[shape, 3] - bounds[shape, 1])
        keys[shape], reach[shape] = key, _TOLERANCE * size


@kernel
def _mark_equal_bounds(
    order: np.ndarray, keys: np.ndarray, reach: float, bounds: np.ndarray, marked: np.ndarray
) -> None:
    """Mark the places in `order` of the shapes whose key and bounds are nearly another's."""
    for i in range(len(order)):
        for step in (-1, 1):
            j = i + step
            while not marked[i] and 0 <= j < len(order) and abs(keys[j] - keys[i]) <= reach:
                marked[i] = _within(bounds[order[i]], bounds[order[j]], reach)
                j += step


@kernel
def _mark_repeats(
    rows: np.ndarray,
    keys: np.ndarray,
    reach: np.ndarray,
    exact: np.ndarray,
    xy: np.ndarray,
    ring_starts: np.ndarray,
    first_rings: np.ndarray,
    bounds: np.ndarray,
    repeats: np.ndarray,
) -> None:
    """The shapes come by rising key, and `rows` has their places in the file."""
    for i in range(len(rows)):
        for step in (-1, 1):
            j = i + step
            while not repeats[i] and 0 <= j < len(rows) and abs(keys[j] - keys[i]) <= reach[i]:
                if (
                    rows[j] < rows[i]
                    and _within(exact[i], exact[j], 0.0)
                    and _within(bounds[i], bounds[j], reach[i])
                ):
                    ours = _edges(xy, ring_starts[first_rings[i] : first_rings[i + 1] + 1], reach[i])
                    theirs = _edges(xy, ring_starts[first_rings[j] : first_rings[j + 1] + 1], reach[i])
                    repeats[i] = _within(ours, theirs, reach[i])
                j += step


@kernel
def _within(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    if len(first) != len(second):
        return False
    differing = 0
    for i in range(len(first)):
        differing += abs(first[i] - second[i]) > tolerance
    return differing == 0


@kernel
def _edges(xy: np.ndarray, ring_starts: np.ndarray, shortest: float) -> np.ndarray:
    """A number for each edge, made of its middle and its span, sorted so that their order doesn't matter."""
    numbers, count = np.empty(ring_starts[-1] - ring_starts[0]), 0
    for ring in range(len(ring_starts) - 1):
        for end in range(ring_starts[ring] + 1, ring_starts[ring + 1]):
            x, y, last_x, last_y = xy[end, 0], xy[end, 1], xy[end - 1, 0], xy[end - 1, 1]
            if max(abs(x - last_x), abs(y - last_y)) > shortest:
                middle = _WEIGHTS[0] * (x + last_x) + _WEIGHTS[1] * (y + last_y)
                numbers[count] = middle + abs(_WEIGHTS[2] * (x - last_x) + _WEIGHTS[3] * (y - last_y))
                count += 1
    return np.sort(numbers[:count])
