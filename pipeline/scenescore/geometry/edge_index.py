"""Cutting a small part out of an intricate shape, in a time that depends on the part and not on the shape."""

import math
from dataclasses import dataclass

import numpy as np

from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.polygons import Bounds, Shapes, box_shapes, boxes_intersect, run_members
from scenescore.geometry.rtree import packed
from scenescore.jit import kernel

INTRICATE = 1024  # vertices, from which a shape is worth indexing


@dataclass(frozen=True)
class EdgeIndex:
    """The edges of one valid shape, in blocks of neighbours. An edge is known by its first vertex."""

    shape: Shapes
    edges: np.ndarray  # block after block
    block_starts: np.ndarray
    block_bounds: np.ndarray

    def near(self, box: Bounds) -> np.ndarray:
        """The edges whose bounds intersect the box."""
        blocks = np.flatnonzero(boxes_intersect(self.block_bounds, box))
        edges = self.edges[run_members(self.block_starts, blocks)[0]]
        return edges[boxes_intersect(edge_bounds(self.shape, edges), box)]

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which points lie inside the shape. One on an edge may go either way."""
        inside = np.zeros(len(points), bool)
        _flip_at_crossings(self.shape.xy, self.edges, self.block_starts, self.block_bounds, points, inside)
        return inside

    def part_around(self, boxes: list[Bounds]) -> Shapes:
        """One valid shape that equals the whole in and just around the boxes. It may have no part.

        No edge that reaches a box is cut, so the part burns to the same pixels there, even if reprojected.
        """
        import shapely

        frames = [self._frame(box) for box in boxes]
        edges = np.unique(np.concatenate([self.near(frame) for frame in frames]))
        if 2 * len(edges) > len(self.edges):
            return self.shape
        if not len(edges):
            filled = box_shapes(np.array(frames)[self.holds(np.array(frames)[:, :2].copy())])
            return filled if len(filled) == 1 else _as_one(shapely.union_all(to_geos(filled)))
        # The edges divide the frames into faces, each of which is wholly inside the shape or wholly outside.
        area = shapely.union_all(shapely.box(*np.array(frames).T))
        lines = shapely.union(area.boundary, shapely.multilinestrings(self._chains(edges)))
        faces = shapely.get_parts(shapely.polygonize([lines]))
        points = shapely.get_coordinates(shapely.point_on_surface(faces))
        kept = faces[self.holds(points) & shapely.contains_xy(area, points)]
        return _as_one(shapely.multipolygons(kept) if len(kept) else None)

    def _frame(self, box: Bounds) -> Bounds:
        """A rectangle that holds the box and every edge that reaches it, with room to spare."""
        bounds = np.vstack([box, edge_bounds(self.shape, self.near(box))])
        low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
        room = max((high - low).max() / 64, 1e-9 * np.abs(bounds).max(), 1e-9)
        (left, bottom), (right, top) = (low - room).tolist(), (high + room).tolist()
        return left, bottom, right, top

    def _chains(self, edges: np.ndarray) -> np.ndarray:
        """Sorted edges as GEOS lines, one for each unbroken run of them."""
        import shapely

        # The last vertex of a ring starts no edge, so a run never continues into the next ring.
        ends = np.flatnonzero(np.diff(edges, append=-1) != 1)
        vertices = np.insert(edges, ends + 1, edges[ends] + 1)
        chain = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=-1) + 1)
        return shapely.linestrings(self.shape.xy[vertices], indices=chain)


def index_edges(shape: Shapes) -> EdgeIndex:
    edges = edges_of(shape)
    order, starts, bounds = packed(edge_bounds(shape, edges), max(math.isqrt(len(edges)) // 4, 1))
    return EdgeIndex(shape, edges[order], starts, bounds)


def edges_of(shapes: Shapes) -> np.ndarray:
    """The first vertex of each edge."""
    return np.delete(np.arange(len(shapes.xy)), shapes.ring_starts[1:] - 1)


def edge_bounds(shapes: Shapes, edges: np.ndarray) -> np.ndarray:
    start, end = shapes.xy.take(edges, axis=0), shapes.xy.take(edges + 1, axis=0)
    return np.hstack([np.minimum(start, end), np.maximum(start, end)])


def _as_one(geometry: object) -> Shapes:
    return from_geos(np.array([geometry]))


@kernel
def _flip_at_crossings(
    xy: np.ndarray,
    edges: np.ndarray,
    block_starts: np.ndarray,
    block_bounds: np.ndarray,
    points: np.ndarray,
    inside: np.ndarray,
) -> None:
    """The even-odd rule, along a ray from each point toward greater x."""
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        for block in range(len(block_bounds)):
            if block_bounds[block, 1] <= y < block_bounds[block, 3] and x < block_bounds[block, 2]:
                for i in edges[block_starts[block] : block_starts[block + 1]]:
                    x0, y0, x1, y1 = xy[i, 0], xy[i, 1], xy[i + 1, 0], xy[i + 1, 1]
                    if (y0 <= y) != (y1 <= y) and x - x0 < (y - y0) * (x1 - x0) / (y1 - y0):
                        inside[point] = not inside[point]
