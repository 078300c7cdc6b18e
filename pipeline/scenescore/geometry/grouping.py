"""Bringing rows with equal keys together."""

import numpy as np

from scenescore.geometry.polygons import starts_of
from scenescore.jit import kernel


def grouped(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The rows, stably sorted by rising `keys[row]`. Keys are small integers from 0."""
    row_keys = keys[rows].astype(np.int64, copy=False)
    if (row_keys[1:] >= row_keys[:-1]).all():
        return rows
    counts = np.bincount(row_keys)
    ordered = np.empty(len(rows), np.int64)
    _deal(rows, row_keys, starts_of(counts), ordered)
    return ordered


def run_starts(keys: np.ndarray) -> np.ndarray:
    """The offsets, with the closing entry, of the runs of equal keys. No key is negative."""
    return np.flatnonzero(np.diff(keys, prepend=-1, append=-1)) if len(keys) else np.zeros(1, np.int64)


def places_in_runs(keys: np.ndarray) -> np.ndarray:
    """Each row's place in its run of equal keys, from 0. No key is negative."""
    starts = run_starts(keys)
    return np.arange(len(keys)) - np.repeat(starts[:-1], np.diff(starts))


def among(values: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """As np.isin, without sorting again. `rising` may be empty only if `values` is."""
    return rising.take(np.searchsorted(rising, values), mode="clip") == values


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with its inverse, and without a sort where the keys are dense. No key is negative."""
    if keys.max(initial=0) > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), starts_of(present)[keys]


def positions_in(rising: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's position among the distinct `rising` ones, or -1. No key is negative."""
    if (most := max(rising.max(initial=0), keys.max(initial=0))) > 8 * len(keys):
        positions = np.searchsorted(rising, keys)
        return np.where(np.append(rising, -1)[positions] == keys, positions, -1)
    table = np.full(most + 1, -1)
    table[rising] = np.arange(len(rising))
    return table[keys]


def best_first(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The rows, stably sorted by falling `scores[row]`. This is faster than NumPy's stable sort."""
    rising, rank = np.argsort(scores), np.empty(len(scores), np.int64)
    falling = rising[::-1]
    ordered = scores[falling]
    rank[falling] = starts_of(ordered[1:] != ordered[:-1])[: len(scores)]
    return grouped(rows, rank)


@kernel
def _deal(rows: np.ndarray, keys: np.ndarray, next_free: np.ndarray, ordered: np.ndarray) -> None:
    for i in range(len(rows)):
        ordered[next_free[keys[i]]] = rows[i]
        next_free[keys[i]] += 1
