"""Bins for scores of over 16 bits, which have too many values to count one by one.

A score's bin is the leading bits of its distance from 0 or, between 0.5 and 1, from 1. So bins are finest
where sigmoid outputs crowd, and they cover every float without a first look at the data.
"""

import threading

import numpy as np

from scenescore.jit import kernel
from scenescore.pixel.histogram import ScoreHistogram, empty_histogram

MANTISSA_BITS = 12
ZERO, HALF, ONE = (exponent << MANTISSA_BITS for exponent in (256, 126, 127))
BINS = 2 * ZERO + 2 * HALF + 2 - ONE
GROUP_BITS = 5
# How many bin edges a second pass may add.
NEW_EDGES = 2**18

_tables = threading.local()


def binned_histogram(
    scores: np.ndarray,
    labels: np.ndarray,
    part: tuple[slice, slice],
    edges: np.ndarray | None,
    shift: int = 0,
) -> ScoreHistogram:
    """The histogram of float32 or float64 scores.

    Label 0 is background, 1 is building, and others are ignored. `shift` drops the low bits of each key.
    """
    table, touched = _table(scores.dtype, BINS if edges is None else max(BINS, len(edges) + 1))
    rows, cols = part
    keys = np.empty(cols.stop - cols.start, np.int32)
    try:
        groups = _fill(
            scores, labels, rows.start, rows.stop, cols.start, _or_none(edges), shift, keys, table, touched
        )
        room = empty_histogram(groups << GROUP_BITS, shift)
        return room.first(_drain(table, touched, room.keys, room.scores, room.pixels))
    except BaseException:
        _tables.__dict__.clear()  # counts left behind would enter this thread's next histogram
        raise


def rebinned(exact: ScoreHistogram, edges: np.ndarray | None) -> ScoreHistogram:
    """An exact histogram in the bins of wide scores, so that the two kinds can be pooled."""
    keys = np.empty(len(exact), np.int32)
    _find_bins(exact.scores[:, 0].copy(), _or_none(edges), keys)
    return exact.rekeyed(keys.astype(np.int64))


def refined_edges(histogram: ScoreHistogram, error_bound: np.ndarray) -> np.ndarray:
    """Finer bin edges, which keep the histogram's and split each bin by its share of the error bound."""
    low, high = histogram.scores.T
    # Splitting a bin in n divides its error bound by n, so shares by the square root use the edges best.
    weights = np.sqrt(np.where(np.isfinite(histogram.scores).all(axis=1), error_bound, 0))
    splits = np.ceil(weights * (NEW_EDGES / (weights.sum() or 1))).astype(np.int64)
    owner = np.repeat(np.arange(len(histogram)), splits)
    step = np.arange(len(owner)) - np.repeat(splits.cumsum() - splits, splits)
    inner = low[owner] + (high[owner] - low[owner]) * (step / splits[owner])
    return np.unique(np.concatenate([low, inner, high[error_bound > 0]]))


def _or_none(edges: np.ndarray | None) -> np.ndarray:
    return np.empty(0) if edges is None else edges


def _table(dtype: np.dtype, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """This thread's counters, and which groups of them are in use. Only those take memory."""
    kept = _tables.__dict__
    if dtype.char not in kept or len(kept[dtype.char][0]) < bins:
        groups = (bins >> GROUP_BITS) + 1
        # Building pixels count in the upper half of `pixels`.
        record = np.dtype([("pixels", "u8"), ("low", dtype), ("high", dtype)], align=True)
        kept[dtype.char] = np.empty(groups << GROUP_BITS, record), np.zeros(groups, np.uint8)
    return kept[dtype.char]


@kernel
def _find_bins(scores: np.ndarray, edges: np.ndarray, keys: np.ndarray) -> None:
    if len(edges):
        for i in range(len(keys)):
            first, left = 0, len(edges)
            while left > 1:
                half = left >> 1
                first += half if edges[first + half] <= scores[i] else 0
                left -= half
            keys[i] = first
        return
    for i in range(len(keys)):
        score = scores[i]
        upper = (score > 0.5) & (score <= 1)
        distance = np.float32(np.float32(1) - score if upper else score)
        bits = (np.float32(distance).view(np.int32) & 0x7FFFFFFF) >> (23 - MANTISSA_BITS)
        start = (
            ZERO - 1 if score < 0 else ZERO if score <= 0.5 else ZERO + 2 * HALF + (1 if upper else 2 - ONE)
        )
        keys[i] = start - bits if upper | (score < 0) else start + bits


@kernel
def _fill(
    scores: np.ndarray,
    labels: np.ndarray,
    top: int,
    bottom: int,
    left: int,
    edges: np.ndarray,
    shift: int,
    keys: np.ndarray,
    table: np.ndarray,
    touched: np.ndarray,
) -> int:
    groups = 0
    for row in range(top, bottom):
        row_scores, row_labels = scores[row, left : left + len(keys)], labels[row, left : left + len(keys)]
        # A row of equal pixels is counted as one, since each would wait for the one before.
        equal = 0
        for i in range(len(keys) if len(keys) and row_scores[0] == row_scores[-1] else 0):
            equal += (row_scores[i] == row_scores[0]) & (row_labels[i] == row_labels[0])
        row_keys, weight = (keys[:1], np.uint64(equal)) if equal == len(keys) else (keys, np.uint64(1))
        _find_bins(row_scores, edges, row_keys)
        for i in range(len(row_keys) if shift else 0):
            row_keys[i] >>= shift
        for i in range(len(row_keys)):
            label, score, key = row_labels[i], row_scores[i], np.uint32(row_keys[i])
            if label > 1:
                continue
            group = key >> GROUP_BITS
            # Testing the counter itself would make each pixel wait for memory.
            if not touched[group]:
                touched[group] = 1
                groups += 1
                for fresh in range(group << GROUP_BITS, (group + 1) << GROUP_BITS):
                    table[fresh].pixels, table[fresh].low, table[fresh].high = 0, np.inf, -np.inf
            counter = table[key]
            counter.pixels += weight << np.uint64(32 * label)
            counter.low = score if score < counter.low else counter.low
            counter.high = score if score > counter.high else counter.high
    return groups


@kernel
def _drain(
    table: np.ndarray, touched: np.ndarray, keys: np.ndarray, scores: np.ndarray, pixels: np.ndarray
) -> int:
    found = 0
    for group in range(len(touched)):
        if touched[group]:
            touched[group] = 0
            for key in range(group << GROUP_BITS, (group + 1) << GROUP_BITS):
                counter = table[key]
                if counter.pixels:
                    keys[found] = key
                    # Adding 0 turns -0 into 0.
                    scores[found, 0], scores[found, 1] = counter.low + 0.0, counter.high + 0.0
                    pixels[found, 0], pixels[found, 1] = counter.pixels & 0xFFFFFFFF, counter.pixels >> 32
                    found += 1
    return found
