"""Features put away in a temporary file, in blocks of neighbours that can be fetched by box."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from scenescore.geometry.features import Features, concat_features
from scenescore.geometry.polygons import Bounds, starts_of
from scenescore.io.vector.loaded import intersects_any, pack

_BLOCK = 1024


@dataclass(frozen=True)
class Slot:
    """Where one batch of features lies in a spill file."""

    offsets: np.ndarray
    bounds: np.ndarray
    skipped: np.ndarray


class SpillFile:
    """The file has no name, so only this process can read it, and it goes when the process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> BinaryIO:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, features: Features) -> Slot:
        if not len(features):
            return Slot(np.zeros(1, np.int64), np.empty((0, 4)), features.skipped)
        order, starts, bounds = pack(features.shapes.bounds, _BLOCK)
        bare = replace(features, skipped=features.skipped[:0])
        with self._lock:
            first = self._file.seek(0, 2)
            blocks = (bare.take(order[start:end]) for start, end in pairwise(starts))
            sizes = [self._file.write(pickle.dumps(block)) for block in blocks]
            self._file.flush()
        return Slot(first + starts_of(np.array(sizes)), bounds, features.skipped)

    def fetch(self, slot: Slot, boxes: Sequence[Bounds]) -> Features:
        """The features that intersect one of the boxes, in no order."""
        blocks = []
        for block in np.flatnonzero(intersects_any(slot.bounds, boxes)):
            with self._lock:
                self._file.seek(slot.offsets[block])
                blocks.append(pickle.load(self._file))
        near = concat_features(blocks)
        return replace(near.take(intersects_any(near.shapes.bounds, boxes)), skipped=slot.skipped)
