"""Finds what the report draws in a table of objects of any size.

Every choice goes by the objects' values, so the order of the rows changes nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any
from zlib import crc32

import numpy as np

from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.report.html.pictures import CHIPS
from scenescore.results.object_rows import ObjectGroup, ObjectRows

SIDES = {"fp": 1, "fn": 2}
_SHOWN = "scene", "role", "id", "class", "score", "outcome", "kind", "iou", "area"

Place = tuple[int, int]  # a row group's number, and a row in it


@dataclass(frozen=True)
class Drawn:
    values: dict[str, Any]  # by column
    outline: Shapes


class LowestRows:
    """The first few objects by some keys, the lowest first."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._best: list[tuple[float, ...]] = []  # each one's keys, then its place

    def add(self, group: ObjectGroup, rows: np.ndarray, keys: list[np.ndarray]) -> None:
        if len(self._best) == self._most:
            is_ahead = np.ones(len(rows), bool)
            for key, last in reversed(list(zip(keys, self._best[-1], strict=False))):
                is_ahead = (key < last) | ((key == last) & is_ahead)
            rows, keys = rows[is_ahead], [key[is_ahead] for key in keys]
        if len(rows) > self._most:
            is_ahead = keys[0] <= np.partition(keys[0], self._most - 1)[self._most - 1]
            rows, keys = rows[is_ahead], [key[is_ahead] for key in keys]
        if not len(rows):
            return
        keys = [*keys, *_tie_breaks(group, rows), np.full(len(rows), group.number), rows]
        first = np.lexsort(keys[::-1])[: self._most]
        found = zip(*(key[first].tolist() for key in keys), strict=True)
        self._best = sorted([*self._best, *found])[: self._most]

    @property
    def places(self) -> list[Place]:
        return [(int(keys[-2]), int(keys[-1])) for keys in self._best]


def _tie_breaks(group: ObjectGroup, rows: np.ndarray) -> list[np.ndarray]:
    """Neither the parts of a feature nor the objects of two classes need differ in their ids."""
    texts = (group.mapped(name, lambda text: crc32(text.encode()), rows) for name in ("class", "outcome"))
    is_detection = group.mapped("role", "detection".__eq__, rows)
    return [
        group.scene[rows],
        is_detection,
        group.numbers("id", rows),
        *(s[rows] for s in group.bounds),
        *texts,
    ]


class Survey:
    """One pass over the table: where each scene lies, how many errors it has, and the worst of them."""

    def __init__(self, objects: ObjectRows) -> None:
        scenes = len(objects.scene_ids)
        self.errors_by_scene = np.zeros(scenes, np.int64)
        self.scene_bounds = np.repeat([[np.inf], [np.inf], [-np.inf], [-np.inf]], scenes, axis=1)
        self.group_bounds: list[Bounds] = []
        self.has_scores = False
        self._kinds: dict[str, int] = {}  # numbered from 1 as they are met
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._rankings: dict[tuple[str, str], LowestRows] = defaultdict(lambda: LowestRows(CHIPS))
        for group in objects.groups():
            self._add_bounds(group)
            self._add_errors(group)

    def worst(self, side: str) -> list[Place]:
        """The kinds take turns, the commonest first, so that one of them doesn't fill the gallery."""
        kinds = sorted(self._counts[side], key=lambda kind: (-self._counts[side][kind], kind))
        queues = [self._rankings[side, kind].places for kind in kinds]
        chosen = [place for place in chain(*zip_longest(*queues)) if place is not None][:CHIPS]
        return [place for place in chain(*queues) if place in chosen]

    def _add_bounds(self, group: ObjectGroup) -> None:
        starts = np.append(0, np.flatnonzero(group.scene[1:] != group.scene[:-1]) + 1)
        extremes = np.minimum, np.minimum, np.maximum, np.maximum
        bounds = []
        for extreme, side, by_scene in zip(extremes, group.bounds, self.scene_bounds, strict=True):
            extreme.at(by_scene, group.scene[starts], by_run := extreme.reduceat(side, starts))
            bounds.append(extreme.reduce(by_run))
        self.group_bounds.append((bounds[0], bounds[1], bounds[2], bounds[3]))

    def _add_errors(self, group: ObjectGroup) -> None:
        self.has_scores = self.has_scores or group.column("score").is_nan().false_count > 0
        rows, sides = errors_in(group)
        np.add.at(self.errors_by_scene, group.scene[rows], 1)
        if not len(rows):
            return
        area, score = group.numbers("area", rows), np.nan_to_num(group.numbers("score", rows))
        kinds = group.mapped("kind", lambda kind: self._kinds.setdefault(kind, len(self._kinds) + 1), rows)
        for side, side_number in SIDES.items():
            of_side = kinds * ((sides == side_number) & (area != 0))
            for kind, number in self._kinds.items():
                if len(these := np.flatnonzero(of_side == number)):
                    self._counts[side][kind] += len(these)
                    self._rankings[side, kind].add(
                        group, rows[these], [-score[these], -np.nan_to_num(area[these])]
                    )


def errors_in(group: ObjectGroup) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the false alarms and misses, and each one's number in `SIDES`."""
    sides = group.mapped("outcome", lambda outcome: np.int8(SIDES.get(outcome, 0)))
    rows = np.flatnonzero(sides != 0)
    return rows, sides[rows]


def fetch(objects: ObjectRows, places: Iterable[Place]) -> dict[Place, Drawn]:
    """Read the objects, and the outlines of no other row group than theirs."""
    rows = defaultdict(set)
    for number, row in places:
        rows[number].add(row)
    return {
        (group.number, row): Drawn(
            {name: group.column(name)[row].as_py() for name in _SHOWN}, group.outline(row)
        )
        for group in objects.groups()
        for row in rows[group.number]
    }
