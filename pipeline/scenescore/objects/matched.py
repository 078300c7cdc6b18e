"""What matching hands to the metrics: plain arrays with an entry for each truth and detection."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.objects.places import SceneGeometry
from scenescore.objects.protocols import PROTOCOLS, Protocol

IGNORED, TP, FP, FN = range(4)
OUTCOMES = ("ignored", "tp", "fp", "fn")


class Kind(IntEnum):
    """Why an object is an error, or why it is ignored."""

    NONE = 0
    DUPLICATE = 1
    WRONG_CLASS = 2
    MERGED = 3
    SPLIT = 4
    POORLY_PLACED = 5
    ON_BACKGROUND = 6
    MISSED = 7
    CUT_BY_EDGE = 8
    TOO_SMALL = 9
    CROWD = 10
    DIFFICULT = 11
    ON_IGNORED_TRUTH = 12
    BELOW_MIN_SCORE = 13
    OVER_MAX_DETECTIONS = 14
    OUTSIDE_SAMPLE = 15


@dataclass(frozen=True)
class Outcomes:
    """The truths, or the detections, by scene and then in file order."""

    scene: np.ndarray  # int32: a position in the scenes that were matched together
    label: np.ndarray  # int32: a position in the classes; 0 without classes
    ids: np.ndarray  # int64
    area: np.ndarray  # of the outline as scored, in m², or px² without a CRS
    centroid: np.ndarray  # (objects, 2), in the scene's coordinates
    outcome: np.ndarray  # (thresholds, objects) int8, after `min_score`
    # The rest describes the first threshold.
    kind: np.ndarray  # int8
    partner: np.ndarray  # a position in the other side: the match, else the best overlap, else -1
    iou: np.ndarray
    covered: np.ndarray  # the share of it that the partner covers
    partner_covered: np.ndarray

    def take(self, rows: np.ndarray, new_positions: np.ndarray) -> "Outcomes":
        """`new_positions` has each row's of the other side, and a last entry of -1."""
        columns = {
            name: column.take(rows, axis=int(name == "outcome")) for name, column in vars(self).items()
        }
        return Outcomes(**columns | {"partner": new_positions[columns["partner"]]})


@dataclass(frozen=True)
class SizeRange:
    """Another matching, which ignores the objects outside a range of sizes."""

    counted: np.ndarray  # bool, for each truth
    ranked: np.ndarray  # as in Matches


@dataclass(frozen=True)
class Matches:
    options: ObjectOptions
    classes: tuple[str, ...] | None
    scene_geometries: Sequence[SceneGeometry]  # of each scene
    truths: Outcomes
    detections: Outcomes
    scores: np.ndarray | None
    ranked: np.ndarray  # (thresholds, detections) int8: outcomes before `min_score`, for curves
    rank_in_class: np.ndarray  # how many detections of its scene and class come before each one
    found: np.ndarray  # for each detection, the counted truth that it matches at any threshold, or -1
    size_ranges: tuple[SizeRange, ...]
    matched_iou: np.ndarray  # (thresholds, truths): the IoU with its match where a truth is a TP, else 0
    # By column of objects.parquet, a value for each truth's match at the first threshold, or NaN.
    measures: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.options.protocol]

    def take(self, detections: np.ndarray, truths: np.ndarray) -> "Matches":
        """The objects that these masks mark, among which all their partners must be."""
        rows, truth_rows = np.flatnonzero(detections), np.flatnonzero(truths)
        positions, truth_positions = (np.append(kept.cumsum() - 1, -1) for kept in (detections, truths))
        return replace(
            self,
            truths=self.truths.take(truth_rows, positions),
            detections=self.detections.take(rows, truth_positions),
            scores=None if self.scores is None else self.scores[rows],
            ranked=self.ranked.take(rows, axis=1),
            rank_in_class=self.rank_in_class[rows],
            found=truth_positions[self.found[rows]],
            size_ranges=tuple(
                SizeRange(size.counted[truth_rows], size.ranked.take(rows, axis=1))
                for size in self.size_ranges
            ),
            matched_iou=self.matched_iou.take(truth_rows, axis=1),
            measures={name: values[truth_rows] for name, values in self.measures.items()},
        )
