"""The counts at every least area and least score, from one set of pairs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.curves import Curve
from scenescore.objects.greedy import assign, false_unless
from scenescore.objects.matched import FP, IGNORED, TP
from scenescore.objects.matching import contest_of, ranks_in_class
from scenescore.objects.objects import Objects
from scenescore.objects.pairs import Pairs
from scenescore.objects.preparing import whole_areas
from scenescore.objects.protocols import PROTOCOLS


class Changes(NamedTuple):
    """How the detections' outcomes change as the least area rises by one step. They merge by joining."""

    scores: np.ndarray  # NaN for detections that have none
    tp: np.ndarray  # int8: 1 for a detection that becomes true, and -1 for one that ceases to be
    fp: np.ndarray


@dataclass(frozen=True)
class Sweep:
    """Some objects' outcomes at the first IoU threshold. Before the first least area nothing counts."""

    truths: int
    changes: dict[float, Changes]  # by least area, where there are any


def sweep_areas(
    detections: Objects,
    truths: Objects,
    pairs: Pairs,
    options: ObjectOptions,
    least_areas: Sequence[float],
    settled: tuple[np.ndarray, np.ndarray],
    ranks_at: Callable[[float], np.ndarray] | None = None,
) -> Sweep:
    """Match again at each rising least area, since a removal may free a truth or a place under the cap.

    `settled` marks the detections and the truths to count. If the detections are only part of a scene,
    `ranks_at` gives their places in its classes at a least area.
    """
    protocol, cap = PROTOCOLS[options.protocol], options.max_detections
    contest, areas = contest_of(detections, truths, pairs, options), whole_areas(detections, options)
    everyone, unmatched = contest.candidates(pairs, settled[0]), false_unless(contest.ignored)
    before, took_part, changes = (
        np.full(len(detections), IGNORED, np.int8),
        np.zeros(len(detections), bool),
        {},
    )
    for least in least_areas:
        takes_part = ~(areas < least)
        if cap and ranks_at:
            takes_part &= ranks_at(least) < cap
        elif cap:
            order = contest.order[takes_part[contest.order]]
            takes_part &= ranks_in_class(detections.scene, detections.label, order) < cap
        takes_part &= settled[0]
        if np.array_equal(takes_part, took_part):
            continue
        candidates = replace(
            everyone, quality=np.where(takes_part[everyone.detection], everyone.quality, -np.inf)
        )
        now, _ = assign(candidates, contest.needed[0], contest.counted, contest.absorbs, unmatched, protocol)
        now[~takes_part] = IGNORED
        if len(rows := np.flatnonzero(now != before)):
            steps = ((now[rows] == kind).view(np.int8) - (before[rows] == kind) for kind in (TP, FP))
            changes[least] = Changes(detections.scores[rows], *steps)
        before, took_part = now, takes_part
    return Sweep(int((contest.counted & settled[1]).sum()), changes)


def curves_by_area(sweeps: Sequence[Sweep]) -> Iterator[tuple[float, Curve]]:
    """The curve over `min_score` at a least area of 0, and at each one from which it differs.

    Matching goes best first, so cutting the low scores changes nothing for the others. Detections without
    scores make one point, whose score is NaN.
    """
    every = [changes.scores for sweep in sweeps for changes in sweep.changes.values()]
    rising = np.unique(np.concatenate([np.empty(0), *every]))
    tp, fp = np.zeros(len(rising), np.int32), np.zeros(len(rising), np.int32)
    for least in sorted({0.0}.union(*(sweep.changes for sweep in sweeps))):
        for changes in (sweep.changes[least] for sweep in sweeps if least in sweep.changes):
            places = np.searchsorted(rising, changes.scores)
            np.add.at(tp, places, changes.tp.astype(np.int32))
            np.add.at(fp, places, changes.fp.astype(np.int32))
        falling = np.flatnonzero(tp + fp > 0)[::-1]
        yield least, Curve(rising[falling], tp[falling].cumsum(), fp[falling].cumsum())
