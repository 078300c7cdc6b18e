"""A GeoPackage layer's geometries in memory, for a run that asks for much of it, a box at a time.

Rows are seldom in spatial order, so each that is fetched by id costs a page read. Reading them all in the
file's order is several times as fast.
"""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from scenescore.geometry.polygons import starts_of
from scenescore.io.session import once
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.table import Span
from scenescore.jit import kernel

MOST_BYTES = 256 << 20  # of all the files that one process holds
LEAST_ASKED = 1 / 32  # the share of a layer's rows that is fetched by id before it is held


class Blobs(NamedTuple):
    ids: np.ndarray
    offsets: np.ndarray  # where each blob starts in `data`, and where the last ends
    data: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.data.nbytes


class HeldBlobs:
    """`read` gives the blobs of each of the rising `spans`, which together hold the layer's `rows`."""

    def __init__(self, read: Callable[[Span], Blobs], spans: Sequence[Span], rows: int, size: int) -> None:
        self._read, self._spans, self._unread = read, spans, iter(spans)
        self._size, self._to_ask = size, LEAST_ASKED * rows
        self._pieces: Cache[Blobs] = Cache(MOST_BYTES, keep=len(spans))
        self._is_held: bool | None = None
        self._lock = threading.Lock()

    def take(self, ids: np.ndarray) -> Blobs | None:
        """Those of these rising ids that have a row, or None if the file has to be asked."""
        with self._lock:
            self._to_ask -= len(ids)
            if self._is_held is None and self._to_ask < 0:
                self._is_held = once(_Allowance).claim(self._size)
        if not self._is_held:
            return None
        try:
            for span in self._unread:  # threads share the reading
                self._piece(span)
            pieces = list(map(self._piece, self._spans))
        except sqlite3.Error:  # the fault may lie in rows that the run never asks for
            self._is_held = False
            return None
        wanted = np.split(ids, np.searchsorted(ids, [first for first, _ in self._spans[1:]]))
        return _gathered(pieces, wanted)

    def _piece(self, span: Span) -> Blobs:
        return self._pieces.get(span, partial(self._read, span))


class _Allowance:
    """The first files to ask keep their room, since files that evicted each other would be read often."""

    def __init__(self) -> None:
        self._left, self._lock = MOST_BYTES, threading.Lock()

    def claim(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
        return fits


def _gathered(pieces: Sequence[Blobs], wanted: Sequence[np.ndarray]) -> Blobs:
    ids, starts, ends = [], [], []
    for piece, of_piece in zip(pieces, wanted, strict=True):
        places = np.searchsorted(piece.ids, of_piece)
        places = places[piece.ids.take(places, mode="clip") == of_piece] if len(piece.ids) else places[:0]
        ids.append(piece.ids[places])
        starts.append(piece.offsets[places])
        ends.append(piece.offsets[places + 1])
    offsets = starts_of(np.concatenate(ends) - np.concatenate(starts))
    data, filled = np.empty(offsets[-1], np.uint8), 0
    for piece, firsts, lasts in zip(pieces, starts, ends, strict=True):
        filled += _copy_runs(piece.data, firsts, lasts, data[filled:])
    return Blobs(np.concatenate(ids), offsets, data)


@kernel
def _copy_runs(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, joined: np.ndarray) -> int:
    filled = 0
    for run in range(len(starts)):
        source, target = data[starts[run] : ends[run]], joined[filled:]
        for i in range(len(source)):
            target[i] = source[i]
        filled += len(source)
    return filled
