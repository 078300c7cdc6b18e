"""From pairs to an outcome, a kind and a partner for every object."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.geometry.grouping import best_first, grouped, places_in_runs
from scenescore.jit import kernel
from scenescore.objects.greedy import Candidates, assign, false_unless, order_candidates
from scenescore.objects.kinds import error_kinds
from scenescore.objects.matched import FN, FP, IGNORED, TP, Kind, Matches, Outcomes, SizeRange
from scenescore.objects.objects import Objects
from scenescore.objects.pairs import Pairs, rounded_ratios
from scenescore.objects.places import SceneGeometry
from scenescore.objects.protocols import PROTOCOLS, Protocol

LAST_RANK = np.iinfo(np.int32).max


class Contest(NamedTuple):
    """What decides the matches, whichever of the detections take part."""

    order: np.ndarray  # the detections, best first
    turn: np.ndarray  # each one's place in the queue, which takes a scene at a time
    counted: np.ndarray  # for each truth
    absorbs: np.ndarray  # the truths that take any number of detections
    needed: np.ndarray  # the least quality that passes each threshold
    quality: np.ndarray  # for each pair
    same_class: np.ndarray
    fragments: np.ndarray  # the detections that lie on a truth that the edge cut away
    ignored: np.ndarray  # the detections that aren't false if they take no truth

    def candidates(self, pairs: Pairs, takes_part: np.ndarray) -> Candidates:
        allowed = self.same_class & (self.quality >= self.needed.min()) & takes_part[pairs.detection]
        return order_candidates(allowed, pairs.detection, pairs.truth, self.quality, self.turn)


def contest_of(detections: Objects, truths: Objects, pairs: Pairs, options: ObjectOptions) -> Contest:
    protocol, order = PROTOCOLS[options.protocol], np.arange(len(detections))
    if not np.isnan(detections.scores).any():
        order = best_first(order, detections.scores)
    turn = np.empty(len(order), np.int64)
    turn[grouped(order, detections.scene)] = np.arange(len(order))
    crowd = truths.ignore_reason == Kind.CROWD
    counted = truths.ignore_reason == Kind.NONE
    absorbs = ~counted if protocol.best_of_all else crowd
    needed, quality = _criterion(pairs, crowd, options, protocol)
    same_class = detections.label[pairs.detection] == truths.label[pairs.truth]
    fragments = _on_cut_truths(detections, truths, pairs, same_class, protocol)
    ignored = fragments | (detections.ignore_reason != Kind.NONE)
    return Contest(order, turn, counted, absorbs, needed, quality, same_class, fragments, ignored)


def match(
    detections: Objects,
    truths: Objects,
    pairs: Pairs,
    options: ObjectOptions,
    classes: tuple[str, ...] | None,
    scene_geometries: Sequence[SceneGeometry],
    ranks: np.ndarray | None = None,
    in_parallel: Callable[..., Iterable[Any]] = map,
) -> Matches:
    """Match one to one, within a scene and class.

    If the detections are only part of a scene, `ranks` gives their places in its classes.
    """
    protocol = PROTOCOLS[options.protocol]
    scores = None if np.isnan(detections.scores).any() else detections.scores
    contest = contest_of(detections, truths, pairs, options)
    order, turn, counted, absorbs, needed, quality, same_class, fragments, ignored = contest
    rank_in_class = ranks_in_class(detections.scene, detections.label, order) if ranks is None else ranks
    over = rank_in_class >= (options.max_detections or np.inf)
    low = below(detections.scores, options.min_score)
    candidates, ignored = contest.candidates(pairs, ~over), ignored | over

    def within(sizes: tuple[float, float]) -> SizeRange:
        truth_fits, fits = (
            (o.pixel_area >= sizes[0]) & (o.pixel_area <= sizes[1]) for o in (truths, detections)
        )
        unmatched = false_unless(ignored | ~fits)
        in_range = counted & truth_fits
        levels = [assign(candidates, least, in_range, absorbs, unmatched, protocol)[0] for least in needed]
        return SizeRange(in_range, np.array(levels))

    size_ranges = in_parallel(within, protocol.size_ranges)
    ranked, found = np.tile(false_unless(ignored), (len(needed), 1)), np.full(len(detections), -1)
    true = np.tile(np.where(counted, np.int8(FN), np.int8(IGNORED)), (len(needed), 1))
    matched_iou, ious = np.zeros(true.shape), pairs.iou[candidates.pair]
    for level in reversed(range(len(needed))):  # which leaves the first threshold's choices
        ranked[level], chosen = assign(candidates, needed[level], counted, absorbs, ranked[level], protocol)
        _mark_hits(ranked[level], chosen, candidates.truth, ious, low, found, true[level], matched_iou[level])
    # Matching goes best first, so cutting the low scores changes nothing for the others.
    detected = ranked * ~low if low.any() else ranked
    passes = quality >= needed[0]
    left_over = ~same_class & passes & (detected[0][pairs.detection] == FP) & (true[0][pairs.truth] == FN)
    across = order_candidates(left_over, pairs.detection, pairs.truth, quality, turn)
    confused = _taken(across, assign(across, needed[0], counted, absorbs, detected[0], protocol)[1])
    kinds, truth_kinds = error_kinds(pairs, same_class & passes, confused, detected[0], true[0])

    ignore_reasons = np.select(
        [over, low, (chosen >= 0) | fragments],
        [Kind.OVER_MAX_DETECTIONS, Kind.BELOW_MIN_SCORE, Kind.ON_IGNORED_TRUTH],
        detections.ignore_reason,
    )
    kinds = np.where(detected[0] == IGNORED, ignore_reasons, kinds)
    merit = rounded_ratios(pairs.iou)
    merit[np.concatenate([_taken(candidates, chosen[~low]), confused])] += 2  # a match beats any overlap
    return Matches(
        options,
        classes,
        scene_geometries,
        _side(truths, true, truth_kinds + truths.ignore_reason, pairs, merit, of_truths=True),
        _side(detections, detected, kinds, pairs, merit, of_truths=False),
        scores,
        ranked,
        rank_in_class,
        found,
        tuple(size_ranges),
        matched_iou,
    )


def ranks_in_class(scene: np.ndarray, label: np.ndarray, order: np.ndarray) -> np.ndarray:
    """How many detections of its scene and class come before each one in `order`. Any others come last."""
    by_cell = grouped(grouped(order, label), scene)
    ranks = np.full(len(scene), LAST_RANK, np.int64)
    ranks[by_cell] = places_in_runs(scene[by_cell].astype(np.int64) << 32 | label[by_cell])
    return ranks


def _on_cut_truths(
    detections: Objects, truths: Objects, pairs: Pairs, same_class: np.ndarray, protocol: Protocol
) -> np.ndarray:
    """Which detections lie on a truth that the edge cut away, and could not match it however right they are.

    Pixels can't draw a sliver, and where outlines are kept whole no sliver is like its building.
    """
    near = np.flatnonzero(same_class & (truths.ignore_reason[pairs.truth] == Kind.CUT_BY_EDGE))
    detection, covered = pairs.detection[near], rounded_ratios(pairs.detection_covered[near])
    lies_on = (covered >= 0.5) & (not protocol.clips)
    traced = np.flatnonzero(detections.traced[detection] & (covered > 0))
    lies_on[traced] = covered[traced] >= 0.5 - 1 / detections.pixel_area[detection[traced]]
    return np.bincount(detection[lies_on], minlength=len(detections)) > 0


def below(scores: np.ndarray, min_score: float | None) -> np.ndarray:
    if min_score is None:
        return np.zeros(len(scores), bool)
    with np.errstate(over="ignore"):
        # A file may store its scores as float32, whose 0.7 is under the config's.
        return (scores < min_score) & (scores != np.float64(np.float32(min_score)))


def _criterion(
    pairs: Pairs, crowd: np.ndarray, options: ObjectOptions, protocol: Protocol
) -> tuple[np.ndarray, np.ndarray]:
    """The least quality that passes each threshold, and the pairs' qualities."""
    if options.max_distance:
        return np.array([-1.0]), -np.round(pairs.distance / options.max_distance, 6)
    thresholds = options.iou_thresholds or protocol.iou_thresholds
    needed = np.maximum(rounded_ratios(np.array(thresholds)), np.nextafter(0, 1))
    quality = rounded_ratios(np.where(crowd[pairs.truth], pairs.detection_covered, pairs.iou))
    return np.nextafter(needed, 2) if protocol.strict else needed, quality


def _taken(candidates: Candidates, chosen: np.ndarray) -> np.ndarray:
    return candidates.pair[chosen[chosen >= 0]]


def _side(
    objects: Objects,
    outcome: np.ndarray,
    kind: np.ndarray,
    pairs: Pairs,
    merit: np.ndarray,
    of_truths: bool,
) -> Outcomes:
    step = -1 if of_truths else 1
    this, other = (pairs.detection, pairs.truth)[::step]
    covered, partner_covered = (pairs.detection_covered, pairs.truth_covered)[::step]
    partner, overlap = np.full(len(objects), -1), np.zeros((3, len(objects)))
    _pick_partners(this, other, merit, pairs.iou, covered, partner_covered, partner, overlap)
    identity = objects.scene, objects.label, objects.ids, objects.area, objects.centroid
    return Outcomes(*identity, outcome, kind.astype(np.int8), partner, *overlap)


@kernel
def _mark_hits(
    outcome: np.ndarray,
    chosen: np.ndarray,
    truth: np.ndarray,
    iou: np.ndarray,
    low: np.ndarray,
    found: np.ndarray,
    truth_outcome: np.ndarray,
    matched_iou: np.ndarray,
) -> None:
    for detection in range(len(outcome)):
        if outcome[detection] == TP:
            found[detection] = truth[chosen[detection]]
            if not low[detection]:
                truth_outcome[found[detection]] = TP
                matched_iou[found[detection]] = iou[chosen[detection]]


@kernel
def _pick_partners(
    this: np.ndarray,
    other: np.ndarray,
    merit: np.ndarray,
    iou: np.ndarray,
    covered: np.ndarray,
    partner_covered: np.ndarray,
    partner: np.ndarray,
    overlap: np.ndarray,
) -> None:
    """The pair of most merit, and of equals the first partner. `partner` holds pairs until the end."""
    for pair in range(len(this)):
        best = partner[this[pair]]
        if best < 0 or (merit[pair], -other[pair]) > (merit[best], -other[best]):
            partner[this[pair]] = pair
    for i in range(len(partner)):
        best = partner[i]
        if best >= 0:
            partner[i] = other[best]
            overlap[0, i], overlap[1, i], overlap[2, i] = iou[best], covered[best], partner_covered[best]
