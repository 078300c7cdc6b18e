"""The one matcher: each detection in turn, best first, takes a truth."""

from dataclasses import dataclass

import numpy as np

from scenescore.geometry.grouping import grouped, run_starts
from scenescore.jit import kernel
from scenescore.objects.matched import FP, IGNORED, TP
from scenescore.objects.protocols import Protocol


@dataclass(frozen=True)
class Candidates:
    """The pairs that may match, in the order in which their detections choose."""

    pair: np.ndarray  # its position among all pairs
    detection: np.ndarray
    truth: np.ndarray
    quality: np.ndarray  # higher is better
    starts: np.ndarray  # of each detection's run


def order_candidates(
    allowed: np.ndarray, detection: np.ndarray, truth: np.ndarray, quality: np.ndarray, turn: np.ndarray
) -> Candidates:
    """`turn` gives each detection's place in the queue, and differs for each."""
    pair = grouped(np.flatnonzero(allowed), turn[detection])
    return Candidates(pair, detection[pair], truth[pair], quality[pair], run_starts(detection[pair]))


def assign(
    candidates: Candidates,
    least: float,
    counted: np.ndarray,
    absorbs: np.ndarray,
    unmatched: np.ndarray,
    protocol: Protocol,
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's outcome, and the candidate of at least this quality that it took, or -1.

    `counted` and `absorbs` (any number of detections) describe the truths. `unmatched` is each
    detection's outcome if it takes none.
    """
    outcome, chosen = unmatched.astype(np.int8), np.full(len(unmatched), -1, np.int32)
    _choose(
        candidates.starts,
        candidates.detection,
        candidates.truth,
        candidates.quality,
        float(least),
        counted,
        absorbs,
        protocol.best_of_all,
        protocol.last_on_ties,
        np.zeros(len(counted), bool),
        outcome,
        chosen,
    )
    return outcome, chosen


def false_unless(ignored: np.ndarray) -> np.ndarray:
    return np.where(ignored, np.int8(IGNORED), np.int8(FP))


@kernel
def _choose(
    starts: np.ndarray,
    detection: np.ndarray,
    truth: np.ndarray,
    quality: np.ndarray,
    least: float,
    counted: np.ndarray,
    absorbs: np.ndarray,
    best_of_all: bool,
    last_on_ties: bool,
    taken: np.ndarray,
    outcome: np.ndarray,
    chosen: np.ndarray,
) -> None:
    for run in range(len(starts) - 1):
        best = -1
        for i in range(starts[run], starts[run + 1]):
            if quality[i] < least or (taken[truth[i]] and not best_of_all):
                continue
            if best < 0:
                better = True
            elif counted[truth[i]] != counted[truth[best]] and not best_of_all:
                better = counted[truth[i]]
            elif quality[i] != quality[best]:
                better = quality[i] > quality[best]
            else:
                better = (truth[i] > truth[best]) == last_on_ties
            if better:
                best = i
        if best >= 0 and not taken[truth[best]]:
            taken[truth[best]] = not absorbs[truth[best]]
            outcome[detection[best]] = TP if counted[truth[best]] else IGNORED
            chosen[detection[best]] = best
