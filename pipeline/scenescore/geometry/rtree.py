"""Finding the pairs of boxes that intersect, with a packed R-tree.

Unlike a grid, one huge box can't slow it.
"""

import numpy as np

from scenescore.geometry.grouping import grouped
from scenescore.geometry.polygons import starts_of
from scenescore.geometry.z_order import spread_bits
from scenescore.jit import kernel

_FAN_BITS = 3
_CURVE_BITS = 20
_GROUP = 16  # neighbouring queries that walk the tree together


class TooManyPairs(Exception):
    """More pairs intersect than the caller allows.

    The argument is a query in the scene that passed the limit.
    """


def intersecting_pairs(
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
    order, turns = _along_curve(boxes, box_scene), _along_curve(queries, query_scene)
    nodes, level_starts = _tree(boxes, order)
    query_starts = starts_of(np.bincount(query_scene))
    box_starts = starts_of(np.bincount(box_scene, minlength=len(query_starts)))
    queries, group = np.ascontiguousarray(queries, np.float64), np.empty((4, _GROUP))
    found, done, count = np.empty((2 * len(queries) + len(boxes), 2), np.int32), 0, 0
    while True:
        done, count = _search(
            nodes, level_starts, box_starts, queries, turns, query_starts, done, count, group, found
        )
        if count > most:
            raise TooManyPairs(int(found[most, 0]))
        if done < len(queries) and len(found) > most + _GROUP:
            raise TooManyPairs(int(turns[done]))
        if done == len(queries):
            break
        larger = np.empty((min(2 * len(found), most) + _GROUP + 1, 2), np.int32)
        larger[:count] = found[:count]
        found = larger
    query, leaf = found.take(grouped(np.arange(count), found[:count, 0]), axis=0).T
    return query.astype(np.int64), order[leaf]


def packed(boxes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Blocks of `size` neighbouring boxes: their members, offsets and bounds."""
    order, firsts = _along_curve(boxes, np.zeros(len(boxes), np.int32)), np.arange(0, len(boxes), size)
    ordered = boxes.take(order, axis=0)
    bounds = np.minimum.reduceat(ordered[:, :2], firsts), np.maximum.reduceat(ordered[:, 2:], firsts)
    return order, np.append(firsts, len(boxes)), np.hstack(bounds)


def _along_curve(boxes: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """The boxes' positions sorted by scene, then along a Z-order curve over that scene's extent."""
    # A key ends in its position, since sorting values is several times as fast as argsort.
    scenes, position_bits = int(scene.max()) + 1, len(boxes).bit_length()
    curve_bits = min((63 - scenes.bit_length() - position_bits) // 2, _CURVE_BITS)
    keys, extents = np.empty(len(boxes), np.int64), np.full((scenes, 4), np.inf)
    _fill_keys(np.ascontiguousarray(boxes, np.float64), scene, curve_bits, position_bits, extents, keys)
    keys.sort()
    keys &= (1 << position_bits) - 1
    return keys


def _tree(boxes: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tree's levels end to end, and each level's offset. Each node holds the bounds of eight below it."""
    sizes = [len(boxes)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] >> _FAN_BITS))
    nodes, level_starts = np.empty((sum(sizes), 4)), starts_of(np.array(sizes))
    np.asarray(boxes, np.float64).take(order, axis=0, out=nodes[: len(boxes)], mode="clip")
    nodes[len(boxes) :] = np.inf, np.inf, -np.inf, -np.inf
    _fill_parents(nodes, level_starts)
    return nodes, level_starts


@kernel
def _fill_keys(
    boxes: np.ndarray,
    scene: np.ndarray,
    curve_bits: int,
    position_bits: int,
    extents: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Compute each box's sort key.

    `extents` receives each scene's least box centre, and its greatest negated.
    """
    for i in range(len(boxes)):
        for axis in range(2):
            middle = boxes[i, axis] + boxes[i, axis + 2]  # NaN for an empty shape, which min passes over
            extents[scene[i], axis] = min(extents[scene[i], axis], middle)
            extents[scene[i], axis + 2] = min(extents[scene[i], axis + 2], -middle)
    for i in range(len(boxes)):
        key = scene[i] << 2 * curve_bits
        for axis in range(2):
            low, high = extents[scene[i], axis], -extents[scene[i], axis + 2]
            share = (boxes[i, axis] + boxes[i, axis + 2] - low) / (high - low)
            bits = int(share * ((1 << curve_bits) - 1)) if share > 0 else 0
            key |= spread_bits(bits) << axis
        keys[i] = key << position_bits | i


@kernel
def _fill_parents(nodes: np.ndarray, level_starts: np.ndarray) -> None:
    for level in range(len(level_starts) - 2):
        for child in range(level_starts[level], level_starts[level + 1]):
            parent = level_starts[level + 1] + (child - level_starts[level] >> _FAN_BITS)
            for axis in range(2):
                nodes[parent, axis] = min(nodes[parent, axis], nodes[child, axis])
                nodes[parent, axis + 2] = max(nodes[parent, axis + 2], nodes[child, axis + 2])


@kernel
def _search(
    nodes: np.ndarray,
    level_starts: np.ndarray,
    box_starts: np.ndarray,
    queries: np.ndarray,
    turns: np.ndarray,
    query_starts: np.ndarray,
    done: int,
    count: int,
    group: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int]:
    """Resume after `done` queries and `count` pairs, until `found` is full.

    Returns the new `done` and `count`.
    """
    top, scene = len(level_starts) - 2, 0
    while done < len(turns):
        while query_starts[scene + 1] <= done:
            scene += 1
        size = min(group.shape[1], query_starts[scene + 1] - done)
        left, low, right, high = np.inf, np.inf, -np.inf, -np.inf
        for member in range(size):
            for side in range(4):
                group[side, member] = queries[turns[done + member], side]
            left, low = min(left, group[0, member]), min(low, group[1, member])
            right, high = max(right, group[2, member]), max(high, group[3, member])
        leaf, end, filled = box_starts[scene], box_starts[scene + 1], count
        level = top if leaf == 0 else 0
        while leaf < end:
            node = level_starts[level] + (leaf >> _FAN_BITS * level)
            x0, y0, x1, y1 = nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3]
            members = 0  # a bit for each query that intersects the node
            if (x0 <= right) & (x1 >= left) & (y0 <= high) & (y1 >= low):
                for member in range(size):
                    across = (x0 <= group[2, member]) & (x1 >= group[0, member])
                    members |= (across & (y0 <= group[3, member]) & (y1 >= group[1, member])) << member
            if members and level > 0:
                level -= 1
                continue
            if members and filled + size > len(found):
                return done, count
            member = 0
            while members >> member:
                found[filled, 0], found[filled, 1] = turns[done + member], leaf
                filled += members >> member & 1
                member += 1
            leaf += 1 << _FAN_BITS * level
            while level < top and leaf & (1 << _FAN_BITS * (level + 1)) - 1 == 0:
                level += 1
        done, count = done + size, filled
    return done, count
