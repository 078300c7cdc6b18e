"""All that the metrics need of a run's matches, in a form that merges and holds no outline.

Objects that are alike in every way that a metric can see share a row with their count and the sums of their
measures. Only the ranking has an entry for each detection, of 12 bytes, which is what an exact AP takes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.geometry.grouping import distinct, grouped
from scenescore.geometry.polygons import starts_of
from scenescore.objects.matched import IGNORED, Kind, Matches, Outcomes
from scenescore.objects.outlines import OUTLINE_METRICS
from scenescore.objects.protocols import PROTOCOLS, Protocol
from scenescore.objects.sums import add_up, terms_of

SIZE_EDGES = {"m2": (0, 25, 50, 100, 250, 1000), "px2": (0, 8**2, 16**2, 32**2, 96**2)}


@dataclass(frozen=True)
class OutcomeRows:
    """The truths, or the detections. The last axis of each array runs over the rows."""

    sums: dict[str, np.ndarray]  # the terms of each of `_measures`, added up over the row's objects
    count: np.ndarray  # int64: how many objects the row stands for
    scene: np.ndarray  # int32: a position in the plan's scenes
    label: np.ndarray  # int32: a position in the classes; 0 without classes
    outcome: np.ndarray  # (thresholds, rows) int8, after `min_score`
    kind: np.ndarray  # int8, at the first threshold
    size: np.ndarray  # int8: a position in SIZE_EDGES
    group: np.ndarray  # int16: the bootstrap group
    regions: np.ndarray  # (any, rows) int32: the regions that hold it, with -1 for none
    cell: np.ndarray  # int32: the cell of a sample that holds it, or -1
    partner_label: np.ndarray  # int32; of truths, else 0
    ranked: np.ndarray  # (thresholds, rows) int8: outcomes before `min_score`; of detections, else empty
    # For each of the protocol's size ranges: `ranked` of detections, and for truths whether they count.
    by_size_range: np.ndarray
    caps_passed: np.ndarray  # int8: how many of the protocol's detection caps leave it out

    def __len__(self) -> int:
        return len(self.count)


_COLUMNS = [column.name for column in fields(OutcomeRows) if column.name != "sums"]


@dataclass(frozen=True)
class Ranking:
    """Every detection, best first. Equal scores go by scene rank and then by id."""

    scores: np.ndarray  # float64; all 0 if the detections have none
    rows: np.ndarray  # int32: its row among the detections' outcomes

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class CountsPart:
    """The outcomes of some of a run's objects, with the detections in their order."""

    truths: OutcomeRows
    detections: OutcomeRows
    rows: np.ndarray  # int32, for each detection
    scores: np.ndarray
    ids: np.ndarray | None  # None if the part holds whole scenes, whose detections are in order already


@dataclass(frozen=True)
class OutcomeCounts:
    options: ObjectOptions
    classes: tuple[str, ...] | None
    has_scores: bool
    truths: OutcomeRows
    detections: OutcomeRows
    ranking: Ranking

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.options.protocol]

    @property
    def thresholds(self) -> tuple[float | None, ...]:
        """Of IoU; a lone None when centroids are matched."""
        return (
            (None,)
            if self.options.max_distance
            else self.options.iou_thresholds or self.protocol.iou_thresholds
        )

    @property
    def has_points(self) -> bool:
        """If so, no metric that needs an area is defined."""
        return any(
            "points" in side.sums and side.sums["points"].any() for side in (self.truths, self.detections)
        )

    @property
    def class_count(self) -> int:
        return len(self.classes) if self.classes else 1


def count_outcomes(
    matches: Matches,
    first_scene: int,
    unit: str | None,
    groups: Sequence[np.ndarray],
    regions: Sequence[np.ndarray],
    cells: Sequence[np.ndarray],
    is_partition: bool,
) -> CountsPart:
    """`groups`, `regions` and `cells` are the truths' and then the detections'."""
    protocol, truths, detections = matches.protocol, matches.truths, matches.detections

    def rows_of(side: Outcomes, number: int, *rest: np.ndarray) -> tuple[OutcomeRows, np.ndarray]:
        size = np.zeros(len(side.ids), np.int8)
        for edge in SIZE_EDGES[unit][1:] if unit else ():
            size += side.area >= edge
        columns = side.scene + np.int32(first_scene), side.label, side.outcome, side.kind, size
        sums = {name: terms_of(values, name == "iou") for name, values in _measures(matches, side).items()}
        # Where slivers of two cells overlap, the first has the object.
        cell = cells[number][0] if len(cells[number]) else np.full(len(size), -1, np.int32)
        places = groups[number].astype(np.int16), regions[number], cell
        rows = OutcomeRows(sums, np.ones(len(size), np.int64), *columns, *places, *rest)
        if is_partition or not protocol.size_ranges:
            return _merged(rows)
        # With size ranges an object has so many outcomes that merging rows costs more than it saves.
        return rows, np.arange(len(rows))

    ranges = len(matches.size_ranges)
    true, _ = rows_of(
        truths,
        0,
        np.append(detections.label, np.int32(0))[truths.partner],
        np.empty((0, len(truths.ids)), np.int8),
        np.array([size.counted for size in matches.size_ranges], bool).reshape(ranges, len(truths.ids)),
        np.zeros(len(truths.ids), np.int8),
    )
    detected, rows = rows_of(
        detections,
        1,
        np.zeros(len(detections.ids), np.int32),
        matches.ranked,
        np.array([size.ranked for size in matches.size_ranges], np.int8).reshape(
            ranges, *matches.ranked.shape
        ),
        np.searchsorted(protocol.detection_caps, matches.rank_in_class, "right").astype(np.int8),
    )
    scores = np.zeros(len(rows)) if matches.scores is None else np.array(matches.scores)
    return CountsPart(
        true, detected, rows.astype(np.int32), scores, np.array(detections.ids) if is_partition else None
    )


def join_counts(
    parts: list[CountsPart],
    options: ObjectOptions,
    classes: tuple[str, ...] | None,
    has_scores: bool,
    scene_ranks: np.ndarray,
) -> OutcomeCounts:
    """Empties `parts`, so that the ranking never takes much more memory than it must."""
    truths, detections = (
        _joined([getattr(part, side) for part in parts]) for side in ("truths", "detections")
    )
    starts, first_rows = (
        starts_of(np.array([len(part.rows) for part in parts])),
        starts_of(np.array([len(part.detections) for part in parts])),
    )
    scores, rows = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    ids = np.empty(starts[-1], np.int64) if any(part.ids is not None for part in parts) else None
    while parts:
        part = parts.pop()
        span = slice(starts[len(parts)], starts[len(parts) + 1])
        scores[span], rows[span] = part.scores, part.rows + first_rows[len(parts)]
        if ids is not None:
            ids[span] = np.arange(len(part.rows)) if part.ids is None else part.ids

    # Each sort is by a more important key than the one before, and keeps that one's order among equals.
    if ids is not None:
        order, ids = np.argsort(ids), None
        scores, rows = scores[order], rows[order]
    if len(scene_ranks) > 1:
        order = grouped(np.arange(len(rows)), scene_ranks.astype(np.int32)[detections.scene][rows])
        scores, rows = scores[order], rows[order]
    if has_scores:
        order = np.argsort(np.negative(scores, out=scores), kind="stable")
        scores, rows = np.negative(scores, out=scores)[order], rows[order]
    return OutcomeCounts(options, classes, has_scores, truths, detections, Ranking(scores, rows))


def _measures(matches: Matches, side: Outcomes) -> dict[str, np.ndarray]:
    """What is summed of each object. A match's measures go with its truth."""
    measures = {"area": side.area * _is_built_area(matches, side)}
    if matches.options.max_distance:
        measures["points"] = np.isnan(side.area)
    if side is matches.truths:
        measures |= {
            "iou": matches.matched_iou,
            "squared_distance": matches.measures["centroid_distance"] ** 2,
        }
        if matches.options.outlines:
            measures |= {name: matches.measures[name] for name in OUTLINE_METRICS}
            measures["outlines"] = ~np.isnan(measures["polis"])
    return measures


def _is_built_area(matches: Matches, side: Outcomes) -> np.ndarray:
    """Where shapes are clipped, the piece that an edge leaves is too small to judge, but is built land.

    Without those pieces, adjacent scenes would add up to less than their land holds.
    """
    counted = side.outcome[0] != IGNORED
    if not matches.protocol.clips:
        return counted
    on_truth = np.flatnonzero(side.kind == Kind.ON_IGNORED_TRUTH)
    counted[on_truth] = matches.truths.kind[side.partner[on_truth]] == Kind.CUT_BY_EDGE
    return counted | (side.kind == Kind.CUT_BY_EDGE)


def _merged(rows: OutcomeRows) -> tuple[OutcomeRows, np.ndarray]:
    """One row for each distinct one, and each old row's new position."""
    keys, span = np.zeros(len(rows), np.int64), 1
    for name in _COLUMNS[1:] if len(rows) else ():
        for column in getattr(rows, name).reshape(-1, len(rows)):
            low, high = int(column.min()), int(column.max())
            if low < high:
                if span * (high - low + 1) >= 2**62:
                    keys, span = distinct(keys)[1], len(rows)
                keys *= high - low + 1
                keys += column
                keys -= low
                span *= high - low + 1
    kept, position = distinct(keys)
    examples, every = np.empty(len(kept), np.int64), np.arange(len(rows))
    examples[position] = every
    columns = {name: getattr(rows, name).take(examples, axis=-1) for name in _COLUMNS[1:]}
    sums = {name: add_up(terms, every, position, len(kept)) for name, terms in rows.sums.items()}
    return OutcomeRows(sums, np.bincount(position, minlength=len(kept)), **columns), position


def _joined(parts: list[OutcomeRows]) -> OutcomeRows:
    depth = max(len(part.regions) for part in parts)
    parts = [
        replace(
            part, regions=np.pad(part.regions, [(0, depth - len(part.regions)), (0, 0)], constant_values=-1)
        )
        if len(part.regions) < depth
        else part
        for part in parts
    ]
    columns = {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in _COLUMNS}
    sums = {name: np.concatenate([part.sums[name] for part in parts], axis=-1) for name in parts[0].sums}
    return OutcomeRows(sums, **columns)
