"""The exact area that two shapes share, without building their intersection.

Seen along a vertical line, a shape is a signed sum of its edges. So the shared area is minus half the
signed sum, over pairs of edges, of the area between the two where both span the same x.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from scenescore.geometry.measure import measure
from scenescore.geometry.pixel_overlap import may_follow_pixels, share_pixels
from scenescore.geometry.polygons import Shapes, slice_shapes, starts_of
from scenescore.jit import kernel

# The costs below are numbers of pairs of edges.
_FEW_VERTICES = 128
_WORTH_CUTTING = 1_000_000
_TASK_COST = 100_000_000
_FRUITLESS_CUTS = 4


@dataclass(frozen=True)
class OverlapTask:
    firsts: Shapes
    others: Shapes
    first: np.ndarray  # for each pair, a position in `firsts`
    other: np.ndarray


Spread = Callable[[Callable[[OverlapTask], np.ndarray], Iterable[OverlapTask]], Iterable[np.ndarray]]


def box_overlaps(firsts: np.ndarray, others: np.ndarray, first: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The area that each pair of upright boxes shares."""
    areas = np.empty(len(first))
    _share_boxes(firsts, others, first, other, areas)
    return areas


def overlaps(task: OverlapTask, spread: Spread = map) -> np.ndarray:
    """The area that each pair shares. Much work is split into tasks for `spread`, which changes no result."""
    vertices = np.diff(task.firsts.vertex_starts)[task.first], np.diff(task.others.vertex_starts)[task.other]
    cost = vertices[0] * vertices[1]
    if cost.sum() <= _WORTH_CUTTING:
        return _by_edges(task)
    areas, plain = np.empty(len(cost)), np.ones(len(cost), bool)
    first_is_larger = vertices[0] >= vertices[1]
    for side, larger in (
        (task, first_is_larger & (vertices[0] > _FEW_VERTICES)),
        (
            OverlapTask(task.others, task.firsts, task.other, task.first),
            ~first_is_larger & (vertices[1] > _FEW_VERTICES),
        ),
    ):
        if costly := _pairs_of_costly_shapes(side.first, cost, larger):
            for pairs, shared in zip(costly, spread(_by_cutting, _parts(side, costly)), strict=True):
                areas[pairs], plain[pairs] = shared, False
    rest = np.flatnonzero(plain)
    tasks = np.split(rest, np.flatnonzero(np.diff(np.cumsum(cost[rest]) // _TASK_COST)) + 1)
    if len(tasks) == 1:
        areas[rest] = _by_edges(OverlapTask(task.firsts, task.others, task.first[rest], task.other[rest]))
    else:
        for pairs, shared in zip(tasks, spread(_by_edges, _parts(task, tasks)), strict=True):
            areas[pairs] = shared
    return areas


def _pairs_of_costly_shapes(shape: np.ndarray, cost: np.ndarray, among: np.ndarray) -> list[np.ndarray]:
    pairs = np.flatnonzero(among)
    pairs = pairs[np.bincount(shape[pairs], cost[pairs])[shape[pairs]] > _WORTH_CUTTING]
    pairs = pairs[np.argsort(shape[pairs], kind="stable")]
    return np.split(pairs, np.flatnonzero(np.diff(shape[pairs])) + 1) if len(pairs) else []


def _parts(task: OverlapTask, tasks: list[np.ndarray]) -> Iterator[OverlapTask]:
    """A task for each set of pairs, which carries few shapes that it doesn't need.

    Pairs are sorted by first shape.
    """
    for pairs in tasks:
        first = task.first[pairs]
        others, other = np.unique(task.other[pairs], return_inverse=True)
        firsts = slice_shapes(task.firsts, first.min(), first.max() + 1)
        yield OverlapTask(firsts, task.others.take(others), first - first.min(), other)


def _by_edges(task: OverlapTask) -> np.ndarray:
    def rings(shapes: Shapes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return (
            shapes.xy,
            shapes.ring_starts,
            shapes.part_starts[shapes.shape_starts],
            measure(shapes).ring_signs,
        )

    areas = np.full(len(task.first), np.nan)
    if len(areas) and all(map(may_follow_pixels, (task.firsts, task.others))):
        share_pixels(task.firsts, task.others, task.first, task.other, areas)
    if np.isnan(areas).any():
        both = *rings(task.firsts), *rings(task.others), task.others.bounds, task.first, task.other, areas
        _sum_edge_pairs(*both)
    return areas


def _by_cutting(task: OverlapTask) -> np.ndarray:
    """One intricate shape against many: halve the plane until each piece holds few pairs of edges."""
    areas = np.zeros(len(task.others))
    pieces = [(task.firsts, task.others, np.arange(len(areas)), _FRUITLESS_CUTS)]
    while pieces:
        large, others, owners, patience = pieces.pop()
        cost = len(large.xy) * len(others.xy)
        if cost <= _WORTH_CUTTING or len(large.xy) <= _FEW_VERTICES or not patience:
            each = np.arange(len(others))
            areas[owners] += _by_edges(OverlapTask(large, others, np.zeros_like(each), each))
            continue
        sample = large.xy[:: len(large.xy) // _FEW_VERTICES]
        axis = int(np.argmax(sample.std(axis=0)))
        halves = []
        for side in (1.0, -1.0):
            line = axis, float(sample[:, axis].mean()), side
            halves.append((_cut(large, *line)[0], *_cut(others, *line)))
        # Cutting doesn't help where long edges lie side by side, as in a star, so the recursion must give up
        # there.
        helped = sum(len(half.xy) * len(rest.xy) for half, rest, _ in halves) < 0.8 * cost
        patience = _FRUITLESS_CUTS if helped else patience - 1
        pieces += [(half, rest, owners[kept], patience) for half, rest, kept in halves if len(half)]
    return areas[task.other]


def _cut(shapes: Shapes, axis: int, at: float, side: float) -> tuple[Shapes, np.ndarray]:
    """What lies on one side of a line, and which shapes have any. Rings may run back along the line."""
    xy = np.empty((2 * len(shapes.xy), 2))
    lengths = np.empty(len(shapes.ring_starts) - 1, np.int64)
    count = _cut_rings(shapes.xy, shapes.ring_starts, axis, at, side, xy, lengths)
    offsets = []
    for starts in (shapes.part_starts, shapes.shape_starts):
        offsets.append(starts_of(lengths[lengths > 0]))
        lengths = np.diff(starts_of(lengths > 0)[starts])
    return Shapes(xy[:count], offsets[0], offsets[1], starts_of(lengths[lengths > 0])), lengths > 0


@kernel
def _share_boxes(
    a: np.ndarray, b: np.ndarray, first: np.ndarray, other: np.ndarray, areas: np.ndarray
) -> None:
    for pair in range(len(areas)):
        i, j = first[pair], other[pair]
        width, height = (
            min(a[i, 2], b[j, 2]) - max(a[i, 0], b[j, 0]),
            min(a[i, 3], b[j, 3]) - max(a[i, 1], b[j, 1]),
        )
        areas[pair] = max(width, 0.0) * max(height, 0.0)


@kernel
def _cut_rings(
    xy: np.ndarray,
    starts: np.ndarray,
    axis: int,
    at: float,
    side: float,
    out: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Sutherland and Hodgman's clipping, against one line."""
    count, across = 0, 1 - axis
    for ring in range(len(lengths)):
        first = count
        for i in range(starts[ring], starts[ring + 1] - 1):
            here, then = (xy[i, axis] - at) * side, (xy[i + 1, axis] - at) * side
            if here > 0:
                out[count, 0], out[count, 1] = xy[i, 0], xy[i, 1]
                count += 1
            if (here > 0) != (then > 0):
                out[count, axis] = at
                out[count, across] = xy[i, across] + (xy[i + 1, across] - xy[i, across]) * here / (
                    here - then
                )
                count += 1
        if count > first:
            out[count, 0], out[count, 1] = out[first, 0], out[first, 1]
            count += 1
        lengths[ring] = count - first
    return count


@kernel
def _sum_edge_pairs(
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
) -> None:
    # Only differences of coordinates are multiplied, so a far origin costs no digits.
    for pair in range(len(areas)):
        if not np.isnan(areas[pair]):
            continue
        total, shape = 0.0, other[pair]
        for a_ring in range(a_rings[first[pair]], a_rings[first[pair] + 1]):
            for i in range(a_starts[a_ring], a_starts[a_ring + 1] - 1):
                ax, ay, a_run = a[i, 0], a[i, 1], a[i + 1, 0] - a[i, 0]
                a_left, a_right = min(ax, a[i + 1, 0]), max(ax, a[i + 1, 0])
                if a_run == 0 or a_right <= b_bounds[shape, 0] or a_left >= b_bounds[shape, 2]:
                    continue
                a_slope, edge_total = (a[i + 1, 1] - ay) / a_run, 0.0
                for b_ring in range(b_rings[shape], b_rings[shape + 1]):
                    for j in range(b_starts[b_ring], b_starts[b_ring + 1] - 1):
                        bx, b_end = b[j, 0], b[j + 1, 0]
                        left, right = max(a_left, min(bx, b_end)), min(a_right, max(bx, b_end))
                        if left >= right:
                            continue
                        b_slope, gap = (b[j + 1, 1] - b[j, 1]) / (b_end - bx), ay - b[j, 1]
                        at_left = gap + (left - ax) * a_slope - (left - bx) * b_slope
                        at_right = gap + (right - ax) * a_slope - (right - bx) * b_slope
                        heights = abs(at_left) + abs(at_right)
                        if at_left * at_right < 0:  # they cross: two triangles
                            heights = (at_left * at_left + at_right * at_right) / heights
                        edge_total += (right - left) * (heights if b_end > bx else -heights) * b_signs[b_ring]
                total += (edge_total if a_run > 0 else -edge_total) * a_signs[a_ring]
        areas[pair] = -total / 4
