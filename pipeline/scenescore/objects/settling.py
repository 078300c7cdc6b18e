"""Which objects of a partition can be matched without knowing the other partitions.

An object's outcome depends only on its cluster: the objects that it reaches through a chain of pairs. A
cluster is settled if none of its members can touch an object of another partition.
"""

import numpy as np

from scenescore.geometry.rtree import intersecting_pairs
from scenescore.jit import kernel
from scenescore.objects.pairs import Pairs


def near_others(boxes: np.ndarray, leaves: np.ndarray, foreign: np.ndarray) -> np.ndarray:
    """Which boxes leave the partition, or intersect a `foreign` box that comes into it."""
    near = leaves.copy()
    near[intersecting_pairs(boxes, foreign)[0]] = True
    return near


def unsettled(pairs: Pairs, detections: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the detections and truths that are `near_others`, all the members of their clusters."""
    cluster = clusters(pairs.detection, pairs.truth + len(detections), len(detections) + len(truths))
    is_open = np.zeros(len(cluster), bool)
    is_open[cluster[np.concatenate([detections, truths])]] = True
    members = is_open[cluster]
    return members[: len(detections)], members[len(detections) :]


def clusters(firsts: np.ndarray, seconds: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` objects, the first one that a chain of these pairs ties it to."""
    _join(firsts, seconds, cluster := np.arange(count))
    return cluster


@kernel
def _join(firsts: np.ndarray, seconds: np.ndarray, parent: np.ndarray) -> None:
    """Union-find with path halving, in which a parent comes before its child. Leaves each one's root."""
    for pair in range(len(firsts)):
        first, second = firsts[pair], seconds[pair]
        while parent[first] != first:
            parent[first] = parent[parent[first]]
            first = parent[first]
        while parent[second] != second:
            parent[second] = parent[parent[second]]
            second = parent[second]
        parent[max(first, second)] = min(first, second)
    for member in range(len(parent)):
        parent[member] = parent[parent[member]]
