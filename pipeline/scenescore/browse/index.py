"""A few numbers for each row of objects.parquet: enough to count, filter and find. Outlines stay on disk."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.browse.layout import MapLayout, no_extents, union, widen
from scenescore.errors import InputError
from scenescore.execution.memory import return_free_memory
from scenescore.geometry.polygons import Bounds, Shapes, boxes_intersect, concat_shapes
from scenescore.io.vector.arrow import binary_shapes
from scenescore.objects.matched import OUTCOMES, TP, Kind
from scenescore.results.object_rows import ObjectGroup, ObjectRows
from scenescore.results.run_data import RunData
from scenescore.tables import column_values, float_values, number_column

_READERS = 2  # each holds a row group
_GROUPS_KEPT = 3

_Keyed = tuple[np.ndarray, np.ndarray]  # rows, and keys that they share with their partners


class ObjectIndex:
    """Each array has an entry for each row of the table."""

    def __init__(self, run: RunData, layout: MapLayout) -> None:
        self.objects, self._where = ObjectRows(run), run.folder
        overall, count = run.overall("object"), len(run.tables.stored["objects"])
        self.classes: list[str] = (overall.get("confusion") or {"labels": ["building", ""]})["labels"][:-1]
        self._size_edges = [size["min_area"] for size in overall.get("by_size") or ()][1:]
        self.x, self.y = np.empty(count), np.empty(count)  # the middle of its bounds, on the map
        self.reach = np.empty(count, np.float32)  # half of their longer side
        self.scene, self.label = np.empty(count, np.int32), np.empty(count, np.int16)
        self.is_truth = np.empty(count, bool)
        self.outcome, self.kind = np.empty(count, np.int8), np.empty(count, np.int8)
        self.area = np.empty(count, np.float32)
        self.score = np.empty(count)  # a matched truth has that of its match
        self.size = np.empty(count, np.int8)  # a position in `by_size`; a match has that of its truth
        self.match = np.full(count, -1, np.int32)  # the other row of a match, within or across classes
        # A hash of its role, class, score and bounds, XOR that of its scene. A rerun gives the same.
        self.key = np.empty(count, np.uint64)
        self.extents = no_extents(len(self.objects.scene_ids))  # by scene
        self._group = lru_cache(_GROUPS_KEPT)(lambda at: ObjectGroup(self.objects, self._numbers[at]))
        self._numbers = run.tables.group_numbers("objects")
        self._starts = [0, *accumulate(len(group.column("role")) for group in self.objects.groups())]
        self._lock = threading.Lock()
        self._fill(layout)
        return_free_memory()
        self._group_extents = no_extents(0)

    def __len__(self) -> int:
        return len(self.key)

    def move_scenes(self, offsets: np.ndarray) -> None:
        """Call this once the scenes are laid out, and before `within`."""
        if offsets.any():
            self.x += offsets[self.scene, 0]
            self.y += offsets[self.scene, 1]
        extents = [self.extent(span) or no_extents(1)[0] for span in self.spans()]
        self._group_extents = np.array(extents).reshape(-1, 4)

    def spans(self) -> list[slice]:
        """The rows of each row group."""
        return list(map(slice, self._starts, self._starts[1:]))

    def extent(self, rows: np.ndarray | slice) -> Bounds | None:
        x, y, reach = self.x[rows], self.y[rows], self.reach[rows]
        low = [np.fmin.reduce(along - reach, initial=np.inf) for along in (x, y)]
        high = [np.fmax.reduce(along + reach, initial=-np.inf) for along in (x, y)]
        return union(np.array([low + high]))

    def within(self, box: Bounds) -> np.ndarray:
        """Which objects may reach into the box."""
        left, top, right, bottom = box
        found = np.zeros(len(self), bool)
        for span, is_near in zip(self.spans(), boxes_intersect(self._group_extents, box), strict=True):
            if is_near:
                x, y, reach = self.x[span], self.y[span], self.reach[span]
                found[span] = np.abs(x - (left + right) / 2) - reach <= (right - left) / 2
                found[span] &= np.abs(y - (top + bottom) / 2) - reach <= (bottom - top) / 2
        return found

    def outlines(self, rows: np.ndarray) -> Shapes:
        """The rows' outlines, in the table's coordinates. The rows must rise."""
        return concat_shapes([binary_shapes("objects.parquet", wkb, part) for part, wkb in self._wkb(rows)])

    def geometries(self, rows: np.ndarray) -> np.ndarray:
        """The same for GEOS, where a point is a Point."""
        import shapely

        return shapely.from_wkb([value for _, wkb in self._wkb(rows) for value in wkb.to_pylist()])

    def _wkb(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, pa.Array]]:
        for at, part in enumerate(np.split(rows, np.searchsorted(rows, self._starts[1:-1]))):
            if len(part):
                yield part, self._group(at).column("geometry").take(number_column(part - self._starts[at]))

    def values(self, row: int, *columns: str) -> dict[str, Any]:
        """One row's values in these columns, as the table holds them."""
        at = int(np.searchsorted(self._starts, row, "right")) - 1
        return {name: self._group(at).column(name)[row - self._starts[at]].as_py() for name in columns}

    def name(self, row: int) -> str:
        return f"{row}-{int(self.key[row]):x}"

    def row(self, name: str) -> int:
        """The row that `name` named. In an address that is older than the run, the key still finds it."""
        number, key = name.split("-")
        rows = np.flatnonzero(self.key == np.uint64(int(key, 16)))
        if not len(rows):
            raise InputError(self._where, "it no longer has that object", "choose another in the gallery")
        return int(number if int(number) in rows else rows[0])

    def _fill(self, layout: MapLayout) -> None:
        with ThreadPoolExecutor(_READERS) as readers:
            pairs = list(readers.map(partial(self._read, layout), self._numbers, self.spans()))
        if not pairs:
            return
        sides = [list(side) for side in zip(*pairs, strict=True)]
        del pairs
        (truths, keys), (detections, other_keys) = map(_by_key, sides)
        if not np.array_equal(keys, other_keys):
            cause = "the matches in its objects.parquet lack their partners"
            raise InputError(self._where, cause, "restore the file, or run the config again")
        self.match[truths], self.match[detections] = detections, truths
        for span in self.spans():
            rows = np.flatnonzero((self.outcome[span] == TP) & self.is_truth[span]) + span.start
            self.score[rows], self.size[self.match[rows]] = self.score[self.match[rows]], self.size[rows]

    def _read(self, layout: MapLayout, number: int, span: slice) -> list[_Keyed]:
        """Fill in a row group's part of each array. Returns its matched truths and detections."""
        group = ObjectGroup(self.objects, number)
        left, low, right, high = group.bounds
        with np.errstate(invalid="ignore"):  # an empty outline has infinite bounds
            middles = layout.place(np.column_stack([left + right, low + high]) / 2, group.scene)
            half = np.abs(layout.place(np.column_stack([left, low]), group.scene) - middles)
        area, score = (float_values(group.column(name)) for name in ("area", "score"))
        is_truth = group.mapped("role", "truth".__eq__)
        outcome = group.mapped("outcome", OUTCOMES.index)
        kind = group.mapped("kind", lambda name: Kind[name.upper()].value)
        label = group.mapped("class", self.classes.index)
        scene_hash, class_hash = (group.mapped(name, text_hash) for name in ("scene", "class"))
        columns = {
            "x": middles[:, 0],
            "y": middles[:, 1],
            "reach": np.maximum(*half.T),
            "scene": group.scene,
            "label": label,
            "is_truth": is_truth,
            "outcome": outcome,
            "kind": kind,
            "area": area,
            "score": score,
            "size": sum(((area >= edge).view(np.int8) for edge in self._size_edges), np.int8(0)),
            "key": _hash(class_hash, is_truth, np.nan_to_num(score), left, low, right, high) ^ scene_hash,
        }
        for name, values in columns.items():
            getattr(self, name)[span] = values
        with self._lock:
            widen(self.extents, group.scene, middles - half, middles + half)
        # The parts of a feature share its id, so the IoU helps to tell which rows are partners.
        paired = np.flatnonzero((outcome == TP) | (kind == Kind.WRONG_CLASS))
        ids, partners = (
            column_values(group.column(name).take(number_column(paired))).astype(np.int64)
            for name in ("id", "partner")
        )
        iou = np.nan_to_num(group.numbers("iou", paired))  # points have none
        both_ids = np.where(is_truth[paired], [ids, partners], [partners, ids])
        shared_label = np.where(outcome[paired] == TP, label[paired], -1)
        keys = _hash(group.scene[paired], shared_label, *both_ids, iou)
        rows = (paired + span.start).astype(np.int32)
        return [(rows[these], keys[these]) for these in (is_truth[paired], ~is_truth[paired])]


def _by_key(parts: list[_Keyed]) -> _Keyed:
    rows, keys = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    return_free_memory()
    rows = rows[np.argsort(keys)]
    keys.sort()
    return rows, keys


def text_hash(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(blake2b(text.encode(), digest_size=8).digest()))


def _hash(*columns: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing, a column at a time. Stored marks hold these hashes, so it must never change."""
    mixed = np.full(len(columns[0]), 0x9E3779B97F4A7C15, np.uint64)
    for column in columns:
        mixed ^= column.view(np.uint64) if column.dtype == np.float64 else column.astype(np.uint64)
        for shift, odd in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            mixed ^= mixed >> np.uint64(shift)
            mixed *= np.uint64(odd)
        mixed ^= mixed >> np.uint64(31)
    return mixed
