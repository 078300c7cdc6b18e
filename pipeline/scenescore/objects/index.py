"""Which boxes meet which: a packed R-tree, which one huge box can't slow down."""

import numpy as np

from scenescore.grid.shapes import starts_of
from scenescore.jit import kernel
from scenescore.objects.grouping import grouped

_FAN_BITS = 3
_CURVE_BITS = 20
# Shifts and masks that put a zero between each two bits of a number.
_SPREAD = tuple((shift, (2**64 - 1) // (2**shift + 1)) for shift in (16, 8, 4, 2, 1))


class TooManyPairs(Exception):
    """More pairs meet than the caller has room for. The argument is the query that passed the limit."""


def meeting_pairs(
    queries: np.ndarray,
    boxes: np.ndarray,
    query_scene: np.ndarray | None = None,
    box_scene: np.ndarray | None = None,
    most: int = 2**62,
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each query and box of one scene that touch or overlap, by rising query.

    Both are rows of xmin, ymin, xmax, ymax.
    """
    if not len(queries) or not len(boxes):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    if query_scene is None or box_scene is None:
        query_scene, box_scene = np.zeros(len(queries), np.int32), np.zeros(len(boxes), np.int32)
    order = np.argsort(_curve_keys(boxes, box_scene))
    nodes, level_starts = _tree(boxes.take(order, axis=0))
    scene_starts = starts_of(np.bincount(box_scene, minlength=query_scene.max() + 1))
    # Neighbours walk the same branches, which are then in the cache.
    turns = np.argsort(_curve_keys(queries, query_scene))
    queries, query_scene = np.asarray(queries, np.float64).take(turns, axis=0), query_scene[turns]
    starts = np.zeros(len(queries) + 1, np.int64)
    found, done = np.empty(2 * len(queries) + len(boxes), np.int64), 0
    while True:
        done = _search(nodes, level_starts, scene_starts, queries, query_scene, done, starts, found)
        if starts[done] > most:
            raise TooManyPairs(int(turns[np.searchsorted(starts[: done + 1], most, "right") - 1]))
        if done == len(queries):
            query = np.repeat(turns, np.diff(starts))
            pairs = grouped(np.arange(len(query)), query)
            return query[pairs], order[found[pairs]]
        found = np.concatenate([found, np.empty(min(len(found), most + len(boxes) - starts[done]), np.int64)])


def _curve_keys(boxes: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """Keys that order boxes by scene, then along a Z curve over the scene's own extent."""
    keys, extents = scene.astype(np.int64) << 2 * _CURVE_BITS, np.empty((2, scene.max() + 1))
    for axis in range(2):
        extents[0], extents[1] = np.inf, -np.inf
        with np.errstate(invalid="ignore"):  # an empty shape's bounds have no middle
            _add_axis(boxes[:, axis] + boxes[:, axis + 2], scene, axis, extents, keys)
    return keys


def _tree(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes, then the bounds of each run of eight, and so on up to one, with each level's offset."""
    levels = [boxes]
    while len(levels[-1]) > 1:
        below = levels[-1]
        above = below[:: 2**_FAN_BITS].copy()
        for child in range(1, 2**_FAN_BITS):
            children = below[child :: 2**_FAN_BITS]
            parents = above[: len(children)]
            np.minimum(parents[:, :2], children[:, :2], out=parents[:, :2])
            np.maximum(parents[:, 2:], children[:, 2:], out=parents[:, 2:])
        levels.append(above)
    return np.concatenate(levels, dtype=np.float64), starts_of(np.array([len(level) for level in levels]))


@kernel
def _add_axis(
    values: np.ndarray, scene: np.ndarray, axis: int, extents: np.ndarray, keys: np.ndarray
) -> None:
    for i in range(len(values)):
        extents[0, scene[i]] = min(extents[0, scene[i]], values[i])
        extents[1, scene[i]] = max(extents[1, scene[i]], values[i])
    for i in range(len(values)):
        low, high = extents[0, scene[i]], extents[1, scene[i]]
        share = (values[i] - low) / (high - low)
        bits = int(share * (2**_CURVE_BITS - 1)) if share > 0 else 0
        for shift, mask in _SPREAD:
            bits = (bits | bits << shift) & mask
        keys[i] |= bits << axis


@kernel
def _search(
    nodes: np.ndarray,
    level_starts: np.ndarray,
    scene_starts: np.ndarray,
    queries: np.ndarray,
    query_scene: np.ndarray,
    first: int,
    starts: np.ndarray,
    found: np.ndarray,
) -> int:
    """Answer queries from `first` on, until `found` is full. Returns how many are answered."""
    top = len(level_starts) - 2
    for query in range(first, len(queries)):
        left, low, right, high = queries[query, 0], queries[query, 1], queries[query, 2], queries[query, 3]
        leaf, end = scene_starts[query_scene[query]], scene_starts[query_scene[query] + 1]
        count, level = starts[query], top if leaf == 0 else 0
        while leaf < end:
            node = level_starts[level] + (leaf >> _FAN_BITS * level)
            meets = (
                (nodes[node, 0] <= right)
                & (nodes[node, 2] >= left)
                & (nodes[node, 1] <= high)
                & (nodes[node, 3] >= low)
            )
            if meets:
                if level > 0:
                    level -= 1
                    continue
                if count == len(found):
                    return query
                found[count] = leaf
                count += 1
            leaf += 1 << _FAN_BITS * level
            while level < top and leaf & (1 << _FAN_BITS * (level + 1)) - 1 == 0:
                level += 1
        starts[query + 1] = count
    return len(queries)
