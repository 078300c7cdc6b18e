"""The sum in `overlap.py` for outlines that follow the edges of pixels, taken column by column.

Such outlines have many edges, of which only a few cross any one column. Every term is a whole number, so the
order of adding them changes nothing.
"""

import numpy as np

from scenescore.geometry.polygons import Shapes
from scenescore.jit import kernel

_MOST_COLUMNS, _MOST_CROSSINGS = 1024, 16  # of a shape, and of its edges with one column
_FARTHEST = 2**24


def may_follow_pixels(shapes: Shapes) -> bool:
    """Judged from the first vertices, which spares most other shapes the test of every edge."""
    return len(shapes.xy) > 8 * len(shapes) and not (shapes.xy[:8] % 1).any()


def share_pixels(*arrays: np.ndarray) -> None:
    """Fill in the areas of the pairs that follow pixels. The arguments are `overlap._sum_edge_pairs`'s."""
    a, a_starts, a_rings, _, b, b_starts, b_rings, *_, first, other, _ = arrays
    fit = _follow_pixels(a, a_starts, a_rings)[first] & _follow_pixels(b, b_starts, b_rings)[other]
    crossings = np.empty((_MOST_COLUMNS, _MOST_CROSSINGS, 2), np.int32)
    _sum_columns(*(*arrays, fit, np.empty(_MOST_COLUMNS, np.int64), crossings))


def _follow_pixels(xy: np.ndarray, ring_starts: np.ndarray, first_rings: np.ndarray) -> np.ndarray:
    fit = np.empty(len(first_rings) - 1, bool)
    _mark_fit(xy, ring_starts, first_rings, fit)
    return fit


@kernel
def _mark_fit(xy: np.ndarray, ring_starts: np.ndarray, first_rings: np.ndarray, fit: np.ndarray) -> None:
    for shape in range(len(fit)):
        plain = True
        for ring in range(first_rings[shape], first_rings[shape + 1]):
            for i in range(np.uint64(ring_starts[ring] + 1), np.uint64(ring_starts[ring + 1])):
                x, y, before = xy[i, 0], xy[i, 1], i - np.uint64(1)
                plain &= (x == np.floor(x)) & (y == np.floor(y)) & (abs(x) + abs(y) < _FARTHEST)
                plain &= (x == xy[before, 0]) | (y == xy[before, 1])
        fit[shape] = plain


@kernel
def _sum_columns(
    a: np.ndarray,
    a_starts: np.ndarray,
    a_rings: np.ndarray,
    a_signs: np.ndarray,
    b: np.ndarray,
    b_starts: np.ndarray,
    b_rings: np.ndarray,
    b_signs: np.ndarray,
    b_bounds: np.ndarray,
    first: np.ndarray,
    other: np.ndarray,
    areas: np.ndarray,
    fit: np.ndarray,
    counts: np.ndarray,
    crossings: np.ndarray,
) -> None:
    """`crossings` gets the height and the sign of each edge of `b` in each column, and `counts` how many."""
    for pair in range(len(areas)):
        shape = other[pair]
        if not (fit[pair] and 0 < b_bounds[shape, 2] - b_bounds[shape, 0] <= _MOST_COLUMNS):
            continue
        left, width = int(b_bounds[shape, 0]), int(b_bounds[shape, 2] - b_bounds[shape, 0])
        counts[:width] = 0
        most, total = 0, 0
        for ring in range(b_rings[shape], b_rings[shape + 1]):
            for i in range(b_starts[ring], b_starts[ring + 1] - 1):
                x, end = int(b[i, 0]) - left, int(b[i + 1, 0]) - left
                y, sign = int(b[i, 1]), b_signs[ring] if end > x else -b_signs[ring]
                for column in range(np.uint64(min(x, end)), np.uint64(max(x, end))):
                    place = np.uint64(counts[column] % _MOST_CROSSINGS)
                    crossings[column, place, 0], crossings[column, place, 1] = y, sign
                    counts[column] += 1
                    most = max(most, counts[column])
        if most > _MOST_CROSSINGS:
            continue
        for ring in range(a_rings[first[pair]], a_rings[first[pair] + 1]):
            for i in range(a_starts[ring], a_starts[ring + 1] - 1):
                x, end = min(max(int(a[i, 0]) - left, 0), width), min(max(int(a[i + 1, 0]) - left, 0), width)
                y, gaps = int(a[i, 1]), 0
                for column in range(np.uint64(min(x, end)), np.uint64(max(x, end))):
                    for edge in range(np.uint64(counts[column])):
                        gaps += abs(y - crossings[column, edge, 0]) * crossings[column, edge, 1]
                total += gaps * (a_signs[ring] if end > x else -a_signs[ring])
        areas[pair] = -total / 2
