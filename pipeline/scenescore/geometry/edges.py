"""Split long edges, so that they keep their course through a reprojection."""

import numpy as np

from scenescore.geometry.polygons import Bounds, Shapes, starts_of


def split_long_edges(shapes: Shapes, step: float, near: Bounds | None = None) -> Shapes:
    """Split each edge into equal pieces no longer than `step`, or only where it runs through `near`.

    A new vertex depends on the edge's two ends alone, and not on `near` or on the edge's direction.
    """
    bounds = shapes.bounds
    if not len(shapes.xy) or (bounds[:, 2:] - bounds[:, :2]).max() * np.sqrt(2) <= step:
        return shapes
    lengths = np.hypot(*np.diff(shapes.xy, axis=0).T)
    lengths[shapes.ring_starts[1:-1] - 1] = 0  # no edge joins two rings
    edges = np.flatnonzero(lengths > step)
    if not len(edges):
        return shapes
    start, end, pieces = shapes.xy[edges], shapes.xy[edges + 1], np.ceil(lengths[edges] / step)
    first, last = np.ones(len(edges)), pieces - 1
    if near is not None:
        enters, leaves = _crossing(start, end, near)
        first, last = np.maximum(first, np.floor(enters * pieces)), np.minimum(last, np.ceil(leaves * pieces))
        last[enters > leaves] = 0
    counts = np.maximum(last - first + 1, 0).astype(np.int64)
    offsets, edge = starts_of(counts), np.repeat(np.arange(len(edges)), counts)
    done, total = (first[edge] + np.arange(len(edge)) - offsets[edge])[:, None], pieces[edge, None]
    added = start[edge] * ((total - done) / total) + end[edge] * (done / total)
    added = np.where(start[edge] == end[edge], start[edge], added)  # an upright edge stays exactly so
    ring_starts = shapes.ring_starts + offsets[np.searchsorted(edges, shapes.ring_starts)]
    xy = np.insert(shapes.xy, edges[edge] + 1, added, axis=0)
    return Shapes(xy, ring_starts, shapes.part_starts, shapes.shape_starts)


def _crossing(start: np.ndarray, end: np.ndarray, box: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """The fractions of each edge at which it enters and leaves the box.

    For an edge that misses, leave < enter.
    """
    along = np.where(end == start, 1e-200, end - start)
    low, high = (np.array(box[:2]) - start) / along, (np.array(box[2:]) - start) / along
    return np.minimum(low, high).max(axis=1).clip(0, 2), np.maximum(low, high).min(axis=1).clip(-1, 1)
