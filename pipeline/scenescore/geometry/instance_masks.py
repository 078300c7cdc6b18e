"""The masks of single objects, as outlines that follow their pixels' edges.

The area that two such outlines share is exactly the number of pixels that the masks share, so masks need no
matcher of their own. Runs of pixels go down the columns, as in COCO's files.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from scenescore.geometry.grouping import run_starts
from scenescore.geometry.polygonize import trace_masks
from scenescore.geometry.polygons import Shapes, box_shapes, concat_shapes, slice_shapes, with_replaced
from scenescore.jit import kernel

MAX_SIDE, MAX_PIXELS = 100_000, 2**32  # COCO's own tools count a mask's pixels in 32 bits
_MOST_CROSSINGS = 20_000_000  # of one outline with the columns' centre lines
_AT_ONCE = 1 << 16  # runs, whose scratch memory then fits in the processor's cache
_BITS = 20  # for a column or a row in a sort key
_FAR = 1e9  # pixels; coordinates are held to this so that they fit integers
_FINE = 5  # COCO draws outlines on a grid this many times as fine as the pixels


class TooLarge(Exception):
    """A shape is too large to become a mask. The argument is its position."""


def counts_to_outlines(counts: np.ndarray, starts: np.ndarray, heights: np.ndarray) -> Shapes:
    """Each mask's counts are the lengths of its background and its object by turns. `xy` is int32."""
    most = np.empty(len(heights), np.int64)
    _count_runs(counts, starts, heights, most)
    outlines, corners = [], np.zeros((len(heights), 2), np.int32)
    for first, end in _in_groups(most):
        spans, span_starts = np.empty((most[first:end].sum(), 3), np.int32), np.zeros(end - first + 1, int)
        _fill_runs(counts, starts[first : end + 1], heights[first:end], spans, span_starts)
        outlines.append(_traced(spans[: span_starts[-1]], span_starts, corners[first:end]))
    return concat_shapes(outlines)


def pixel_outlines(shapes: Shapes, windows: np.ndarray, as_coco: bool) -> Shapes:
    """The pixels of each shape within its row of `windows`, by their centres or by COCO's rule.

    A part is filled by the even-odd rule and the parts are joined, so the shapes need not be valid.
    `xy` is int32.
    """
    low = np.floor(np.clip(shapes.bounds[:, :2] - 1, windows[:, :2], windows[:, 2:]).clip(-_FAR, _FAR))
    high = np.ceil(np.clip(shapes.bounds[:, 2:] + 1, windows[:, :2], windows[:, 2:]).clip(-_FAR, _FAR))
    boxes, shapes = np.hstack([low, high]).astype(np.int64), shapes.with_xy(shapes.xy.clip(-_FAR, _FAR))
    crossings = np.empty(len(shapes), np.int64)
    _cross_columns(*shapes.arrays, boxes, as_coco, crossings, np.empty(0, np.int64))
    if (too_large := ((high - low).max(axis=1) > MAX_SIDE + 2) | (crossings > _MOST_CROSSINGS)).any():
        raise TooLarge(int(too_large.argmax()))
    outlines = []
    for first, end in _in_groups(crossings + np.diff(shapes.shape_starts)):
        group, keys = slice_shapes(shapes, first, end), np.empty(crossings[first:end].sum(), np.int64)
        _cross_columns(*group.arrays, boxes[first:end], as_coco, crossings[first:end], keys)
        traced = _traced(*_runs_between(keys, group.shape_starts), low[first:end].astype(np.int32))
        outlines.append(with_points(traced, (low[first:end] + high[first:end]) // 2))
    return concat_shapes(outlines)


def with_points(masks: Shapes, points: np.ndarray) -> Shapes:
    """A mask without pixels is still an object, so it becomes a box without area at its row of `points`."""
    empty = np.flatnonzero(np.diff(masks.shape_starts) == 0)
    if not len(empty):
        return masks
    boxes = box_shapes(np.tile(points[empty], 2))
    return with_replaced(masks, empty, boxes.with_xy(boxes.xy.astype(masks.xy.dtype)))


def _in_groups(sizes: np.ndarray) -> Iterator[tuple[int, int]]:
    return pairwise(run_starts(np.cumsum(sizes + 1) // _AT_ONCE).tolist())


def _traced(spans: np.ndarray, starts: np.ndarray, corners: np.ndarray) -> Shapes:
    """Each mask's runs count from its row of `corners`."""
    outlines = trace_masks(spans, starts)
    _turn_and_move(outlines.xy, outlines.vertex_starts, corners)
    return outlines


def _runs_between(keys: np.ndarray, shape_starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The runs from each part's odd crossings to its even ones, joined by shape, and each shape's offset."""
    keys.sort()
    if (np.diff(shape_starts) != 1).any():
        owners = np.repeat(np.arange(len(shape_starts) - 1), np.diff(shape_starts))
        keys = owners[keys >> 2 * _BITS] << 2 * _BITS | keys & (1 << 2 * _BITS) - 1
    filled = keys[::2] < keys[1::2]
    tops, ends = (np.sort(keys[end::2][filled], kind="stable") for end in (0, 1))  # most are in order
    apart = np.ones(len(tops) + 1, bool)
    apart[1:-1] = tops[1:] > ends[:-1]
    tops, ends = tops[apart[:-1]], ends[apart[1:]]
    spans = (np.column_stack([tops >> _BITS, tops, ends]) & (1 << _BITS) - 1).astype(np.int32)
    return spans, np.searchsorted(tops, np.arange(len(shape_starts)) << 2 * _BITS)


@kernel
def _turn_and_move(xy: np.ndarray, starts: np.ndarray, corners: np.ndarray) -> None:
    """Tracing takes runs to lie along rows, so it gives y before x."""
    for shape in range(len(corners)):
        left, top = corners[shape, 0], corners[shape, 1]
        for i in range(np.uint64(starts[shape]), np.uint64(starts[shape + 1])):
            xy[i, 0], xy[i, 1] = xy[i, 1] + left, xy[i, 0] + top


@kernel
def _count_runs(counts: np.ndarray, starts: np.ndarray, heights: np.ndarray, most: np.ndarray) -> None:
    """At least as many as each mask has, where a column's end cuts a run in two."""
    for mask in range(len(heights)):
        pixels = 0
        for i in range(starts[mask] + 1, starts[mask + 1], 2):
            pixels += counts[i]
        most[mask] = starts[mask + 1] - starts[mask] + pixels // heights[mask]


@kernel
def _fill_runs(
    counts: np.ndarray, starts: np.ndarray, heights: np.ndarray, spans: np.ndarray, span_starts: np.ndarray
) -> None:
    run = 0
    for mask in range(len(heights)):
        column, row, height = 0, 0, heights[mask]
        for i in range(starts[mask], starts[mask + 1] - 1, 2):
            row, left = row + counts[i], counts[i + 1]
            while left > 0:
                if row >= height:
                    steps = 1 if row < 2 * height else row // height
                    column, row = column + steps, row - steps * height
                end = min(row + left, height)
                if run == span_starts[mask] or spans[run - 1, 0] != column or spans[run - 1, 2] != row:
                    spans[run, 0], spans[run, 1] = column, row
                    run += 1
                spans[run - 1, 2] = end
                row, left = end, left - (end - row)
        span_starts[mask + 1] = run


@kernel
def _cross_columns(
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
    boxes: np.ndarray,
    as_coco: bool,
    crossings: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Count where each shape's edges cross the centre lines of its box's columns.

    Unless `keys` is empty it gets each crossing's part, column and first row below, from the box's corner.
    """
    count = 0
    for shape in range(len(boxes)):
        left, top, right, bottom = boxes[shape, 0], boxes[shape, 1], boxes[shape, 2], boxes[shape, 3]
        before = count
        for part in range(shape_starts[shape], shape_starts[shape + 1]):
            for ring in range(part_starts[part], part_starts[part + 1]):
                for i in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                    a, b = (i, i + 1) if xy[i, 0] <= xy[i + 1, 0] else (i + 1, i)
                    x0, y0, x1, y1 = xy[a, 0], xy[a, 1], xy[b, 0], xy[b, 1]
                    if as_coco:
                        first, end = (_fine(x0) + 2) // _FINE, (_fine(x1) + 2) // _FINE
                    else:
                        first, end = math.floor(x0 + 0.5), math.floor(x1 + 0.5)
                    first, end = max(first, left), min(end, right)
                    for column in range(first, end if len(keys) else first):
                        if as_coco:
                            row = _coco_row(_fine(x0), _fine(y0), _fine(x1), _fine(y1), column)
                        else:  # a centre on the edge goes to the side that `rasterize` gives it to
                            y = y0 + (column + 0.5 - x0) * (y1 - y0) / (x1 - x0)
                            row = math.ceil(y - 0.5) if y1 >= y0 else math.floor(y + 0.5)
                        place = (column - left) << _BITS | min(max(row, top), bottom) - top
                        keys[count + column - first] = part << 2 * _BITS | place
                    count += max(end - first, 0)
        crossings[shape] = count - before


@kernel
def _fine(value: float) -> int:
    """COCO rounds by cutting off the fraction, which takes negative values toward 0."""
    return int(_FINE * value + 0.5)


@kernel
def _coco_row(x0: int, y0: int, x1: int, y1: int, column: int) -> int:
    """The first row below an edge that runs rightward on the fine grid.

    COCO walks the edge in steps along its longer axis, from the lesser end, and rounds the other coordinate.
    The step that passes the column's centre counts, at the lesser y of its two ends.
    """
    before = _FINE * column + 2
    if x1 - x0 >= abs(y1 - y0):
        slope = (y1 - y0) / (x1 - x0)
        return (int(y0 + slope * (before - x0 + (slope < 0)) + 0.5) + 2) // _FINE
    rightward = y0 < y1
    x, y = (x0, y0) if rightward else (x1, y1)
    slope = (x1 - x0) / (y1 - y0)
    step = max(int((before + 0.5 - x) / slope) - 1, 0)
    while (int(x + slope * (step + 1) + 0.5) > before) != rightward:
        step += 1
    return (y + step + 2) // _FINE
