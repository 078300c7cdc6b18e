"""Find features that repeat an earlier one."""

from collections.abc import Sequence

import numpy as np

from scenescore.geometry.polygons import Shapes
from scenescore.jit import kernel


def find_repeats(shapes: Shapes, columns: Sequence[np.ndarray], labels: np.ndarray | None) -> np.ndarray:
    """The rising positions of the shapes that equal an earlier one in outline, label and numeric columns.

    Outlines are equal when they have the same edges, wherever their rings start and whichever way they run.
    They are compared by a 64-bit hash and by their bounds.
    """
    hashes = np.empty(len(shapes), np.uint64)
    bits = np.ascontiguousarray(shapes.xy, np.float64).view(np.uint64)
    _hash_outlines(bits, *shapes.arrays[1:], hashes)
    rising = np.sort(hashes)
    shared = rising[1:][rising[1:] == rising[:-1]]
    if not len(shared):
        return np.empty(0, np.int64)
    rows = np.flatnonzero(np.isin(hashes, shared))
    keys = [hashes[rows], *shapes.bounds[rows].T, *(column[rows] for column in columns)]
    if labels is not None:
        keys.append(np.unique(labels[rows].astype(str), return_inverse=True)[1])
    order = np.lexsort(keys)  # stable, so the first of equal shapes stays first
    same = np.logical_and.reduce([key[order[1:]] == key[order[:-1]] for key in keys])
    return np.sort(rows[order[1:][same]])


@kernel
def _mix(value: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _hash_outlines(
    bits: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
    hashes: np.ndarray,
) -> None:
    """Sums make the hash independent of the order of the edges and of the direction of each."""
    for shape in range(len(hashes)):
        total = np.uint64(0)
        for ring in range(part_starts[shape_starts[shape]], part_starts[shape_starts[shape + 1]]):
            previous = np.uint64(0)
            for vertex in range(ring_starts[ring], ring_starts[ring + 1]):
                current = _mix(_mix(bits[vertex, 0] + np.uint64(1)) + bits[vertex, 1])
                if vertex > ring_starts[ring] and current != previous:
                    total += _mix(previous + current)
                previous = current
        hashes[shape] = total
