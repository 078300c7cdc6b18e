"""Polygons as flat arrays, which compiled loops can read and tasks can pickle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scenescore.jit import kernel

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Shapes:
    """Multipolygons in GeoArrow's layout. Each offset array starts at 0 and has a closing entry.

    Rings are closed and may wind either way. A part's first ring is its shell. A shape may have no part.
    """

    xy: np.ndarray  # (vertices, 2) float64; outlines of pixels wait as int32, which halves their memory
    ring_starts: np.ndarray  # int64, into xy
    part_starts: np.ndarray  # int64, into the rings
    shape_starts: np.ndarray  # int64, into the parts

    def __len__(self) -> int:
        return len(self.shape_starts) - 1

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        """Cached bounds and offsets are quicker to compute again than to store."""
        return Shapes, self.arrays

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.xy, self.ring_starts, self.part_starts, self.shape_starts

    @cached_property
    def vertex_starts(self) -> np.ndarray:
        """Each shape's offset into `xy`."""
        return self.ring_starts[self.part_starts[self.shape_starts]]

    @cached_property
    def bounds(self) -> np.ndarray:
        """xmin, ymin, xmax and ymax of each shape. An empty shape has min > max, so it intersects nothing."""
        bounds = np.empty((len(self), 4))
        _fill_bounds(self.xy, self.vertex_starts, bounds)
        return bounds

    @property
    def extent(self) -> Bounds | None:
        """The bounds of all the shapes together."""
        if not len(self.xy):
            return None
        left, low, right, high = self.bounds.T
        return float(left.min()), float(low.min()), float(right.max()), float(high.max())

    def intersects(self, box: Bounds) -> np.ndarray:
        """Which shapes' bounds intersect the box."""
        return boxes_intersect(self.bounds, box)

    def with_xy(self, xy: np.ndarray) -> "Shapes":
        return self if xy is self.xy else replace(self, xy=xy)

    def as_floats(self) -> "Shapes":
        return self.with_xy(self.xy.astype(np.float64, copy=False))

    def take(self, which: np.ndarray) -> "Shapes":
        """The shapes at these positions, or where this mask is true."""
        which = np.flatnonzero(which) if which.dtype == bool else which
        parts, shape_starts = run_members(self.shape_starts, which)
        rings, part_starts = run_members(self.part_starts, parts)
        first = self.ring_starts[rings]
        ring_starts = starts_of(self.ring_starts[rings + 1] - first)
        xy = np.empty((ring_starts[-1], 2), self.xy.dtype)
        _copy_rings(self.xy, first, ring_starts, xy)
        return Shapes(xy, ring_starts, part_starts, shape_starts)


def boxes_intersect(bounds: np.ndarray, box: Bounds) -> np.ndarray:
    """Which rows of xmin, ymin, xmax and ymax intersect the box."""
    left, low, right, high = bounds.T
    return (left <= box[2]) & (right >= box[0]) & (low <= box[3]) & (high >= box[1])


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Offsets, with the closing entry, of runs that have these lengths."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def run_members(starts: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions that the chosen runs cover, and the runs' new offsets."""
    first = starts[which]
    lengths = starts[which + 1] - first
    new_starts = starts_of(lengths)
    return np.repeat(first - new_starts[:-1], lengths) + np.arange(new_starts[-1]), new_starts


def box_shapes(bounds: np.ndarray) -> Shapes:
    """Upright rectangles from rows of xmin, ymin, xmax, ymax."""
    corners = np.asarray(bounds, np.float64).reshape(-1, 4).take([0, 1, 2, 1, 2, 3, 0, 3, 0, 1], axis=1)
    each = np.arange(len(corners) + 1, dtype=np.int64)
    return Shapes(corners.reshape(-1, 2), each * 5, each, each)


def no_shapes() -> Shapes:
    return box_shapes(np.empty((0, 4)))


def only_some(shapes: Shapes, kept: np.ndarray) -> Shapes:
    """As many shapes, of which those that the mask doesn't mark have no part."""
    if not kept.any():
        return replace(shapes.take(np.empty(0, np.int64)), shape_starts=np.zeros(len(kept) + 1, np.int64))
    chosen = shapes.take(kept)
    return replace(chosen, shape_starts=chosen.shape_starts[starts_of(kept)])


def with_replaced(shapes: Shapes, rows: np.ndarray, others: Shapes) -> Shapes:
    """The shapes, with `others` in these rows."""
    if not len(rows):
        return shapes
    source = np.arange(len(shapes))
    source[rows] = len(shapes) + np.arange(len(rows))
    return concat_shapes([shapes, others]).take(source)


def concat_shapes(batches: Sequence[Shapes]) -> Shapes:
    if len(batches) <= 1:
        return batches[0] if batches else no_shapes()

    def joined(level: int) -> np.ndarray:
        offsets = [batch.arrays[level] for batch in batches]
        bases = starts_of(np.array([starts[-1] for starts in offsets]))
        shifted = [starts[:-1] + base for starts, base in zip(offsets, bases, strict=False)]
        return np.concatenate([*shifted, bases[-1:]])

    return Shapes(np.concatenate([batch.xy for batch in batches]), joined(1), joined(2), joined(3))


class GrowingShapes:
    """Joins batches as they come, so that their vertices are never in memory twice."""

    def __init__(self) -> None:
        self._first: Shapes | None = None
        self._levels: list[bytearray] = []  # of `Shapes.arrays`; they grow in place, unlike NumPy's
        self._ends, self._dtype = [0, 0, 0], np.dtype(np.int32)

    def append(self, shapes: Shapes) -> None:
        if not self._levels and not self._first:
            self._first = shapes  # most files are one batch, which needs no copy
            return
        if self._first:
            self._levels = [bytearray(), *(bytearray(8) for _ in range(3))]
            self._extend(self._first)
            self._first = None
        self._extend(shapes)

    def joined(self) -> Shapes:
        if not self._levels:
            return no_shapes() if self._first is None else self._first
        xy, *offsets = self._levels
        return Shapes(
            np.frombuffer(xy, self._dtype).reshape(-1, 2),
            *(np.frombuffer(level, np.int64) for level in offsets),
        )

    def _extend(self, shapes: Shapes) -> None:
        if not len(shapes):
            return
        if (dtype := np.promote_types(self._dtype, shapes.xy.dtype)) != self._dtype:
            self._levels[0] = bytearray(np.frombuffer(self._levels[0], self._dtype).astype(dtype).data)
            self._dtype = dtype
        self._levels[0] += np.ascontiguousarray(shapes.xy, dtype).ravel().data
        for level, starts in enumerate(shapes.arrays[1:]):
            self._levels[level + 1] += (starts[1:] + self._ends[level]).data
            self._ends[level] += int(starts[-1])


@kernel
def _copy_rings(xy: np.ndarray, first: np.ndarray, starts: np.ndarray, copied: np.ndarray) -> None:
    for ring in range(len(first)):
        shift = first[ring] - starts[ring]
        for vertex in range(starts[ring], starts[ring + 1]):
            copied[vertex, 0], copied[vertex, 1] = xy[vertex + shift, 0], xy[vertex + shift, 1]


@kernel
def _fill_bounds(xy: np.ndarray, starts: np.ndarray, bounds: np.ndarray) -> None:
    for shape in range(len(bounds)):
        left, low, right, high = np.inf, np.inf, -np.inf, -np.inf
        for vertex in range(starts[shape], starts[shape + 1]):
            x, y = xy[vertex, 0], xy[vertex, 1]
            left, low, right, high = min(left, x), min(low, y), max(right, x), max(high, y)
        bounds[shape, 0], bounds[shape, 1], bounds[shape, 2], bounds[shape, 3] = left, low, right, high


def slice_shapes(shapes: Shapes, first: int, end: int) -> Shapes:
    """Consecutive shapes, sharing their vertices with the whole."""
    parts = shapes.shape_starts[first : end + 1]
    rings = shapes.part_starts[parts[0] : parts[-1] + 1]
    vertices = shapes.ring_starts[rings[0] : rings[-1] + 1]
    return Shapes(
        shapes.xy[vertices[0] : vertices[-1]], vertices - vertices[0], rings - rings[0], parts - parts[0]
    )
