"""The area that two outlines share if they follow the edges of pixels, by counting those pixels.

Such outlines have many short edges, so the sum over pairs of edges in `overlap.py` would be slow. Here each
column of up to 64 pixels is the bits of one number.
"""

import numpy as np

from scenescore.geometry.polygons import Shapes
from scenescore.jit import kernel

_LONGEST = 1024  # pixels along a side of the box that two shapes have in common
_FARTHEST = 2**24
_ROWS = 64
_FROM_ROW = np.array([2**_ROWS - 2**row for row in range(_ROWS + 1)], np.uint64)  # its bit and all later ones
_HALVES, _QUARTERS, _NIBBLES, _BYTES = (np.uint64((2**64 - 1) // part) for part in (3, 5, 17, 255))


def may_follow_pixels(shapes: Shapes) -> bool:
    """Judged from the first vertices, which spares most other shapes the test of every edge."""
    return len(shapes.xy) > 8 * len(shapes) and not (shapes.xy[:8] % 1).any()


def share_pixels(a: Shapes, b: Shapes, first: np.ndarray, other: np.ndarray, areas: np.ndarray) -> None:
    """Fill in the areas of the pairs that follow pixels, and leave the others."""
    sides = [(each.xy, each.ring_starts, each.part_starts[each.shape_starts]) for each in (a, b)]
    fit = _follow_pixels(*sides[0])[first] & _follow_pixels(*sides[1])[other]
    flips = np.zeros((2, _LONGEST + 1), np.uint64)
    _count_shared(*sides[0], a.bounds, *sides[1], b.bounds, first, other, fit, flips, areas)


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
def _count_shared(
    a: np.ndarray,
    a_starts: np.ndarray,
    a_rings: np.ndarray,
    a_bounds: np.ndarray,
    b: np.ndarray,
    b_starts: np.ndarray,
    b_rings: np.ndarray,
    b_bounds: np.ndarray,
    first: np.ndarray,
    other: np.ndarray,
    fit: np.ndarray,
    flips: np.ndarray,
    areas: np.ndarray,
) -> None:
    """`flips` gets, for each of the two shapes, the pixels in which a column differs from the one before."""

    def flip(side: int, xy: np.ndarray, start: int, end: int, left: int, top: int, width: int) -> None:
        # An edge flips all that lies under it. For an upright edge the two flips cancel, so none is tested.
        before = np.uint64(min(max(int(xy[start, 0]) - left, 0), width))
        for i in range(np.uint64(start + 1), np.uint64(end)):
            column = np.uint64(min(max(int(xy[i, 0]) - left, 0), width))
            under = _FROM_ROW[np.uint64(min(max(int(xy[i, 1]) - top, 0), _ROWS))]
            flips[side, before] ^= under
            flips[side, column] ^= under
            before = column

    for pair in range(len(areas)):
        i, j = first[pair], other[pair]
        low_x, low_y = max(a_bounds[i, 0], b_bounds[j, 0]), max(a_bounds[i, 1], b_bounds[j, 1])
        high_x, high_y = min(a_bounds[i, 2], b_bounds[j, 2]), min(a_bounds[i, 3], b_bounds[j, 3])
        if not (fit[pair] and 0 <= high_x - low_x <= _LONGEST and 0 <= high_y - low_y <= _LONGEST):
            continue
        left, width, total = int(low_x), int(high_x - low_x), 0
        for top in range(int(low_y), int(high_y), _ROWS):
            flips[:, : width + 1] = 0
            for ring in range(a_rings[i], a_rings[i + 1]):
                flip(0, a, a_starts[ring], a_starts[ring + 1], left, top, width)
            for ring in range(b_rings[j], b_rings[j + 1]):
                flip(1, b, b_starts[ring], b_starts[ring + 1], left, top, width)
            in_a = in_b = np.uint64(0)
            for column in range(np.uint64(width)):
                in_a ^= flips[0, column]
                in_b ^= flips[1, column]
                total += _count_bits(in_a & in_b)
        areas[pair] = total


@kernel
def _count_bits(bits: np.uint64) -> int:
    """The compiler knows this form, and makes one instruction of it."""
    bits -= bits >> np.uint64(1) & _HALVES
    bits = (bits & _QUARTERS) + (bits >> np.uint64(2) & _QUARTERS)
    bits = (bits + (bits >> np.uint64(4))) & _NIBBLES
    return int(np.int64(bits * _BYTES >> np.uint64(56)))
