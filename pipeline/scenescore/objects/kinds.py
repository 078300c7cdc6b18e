"""What kind of error each false detection and each missed truth is."""

import numpy as np

from scenescore.objects.matched import FN, FP, IGNORED, Kind
from scenescore.objects.pairs import Pairs, rounded_ratios

_SHARED = (Kind.WRONG_CLASS, Kind.MERGED, Kind.SPLIT, Kind.POORLY_PLACED)
FALSE_POSITIVE_KINDS = (Kind.DUPLICATE, *_SHARED, Kind.ON_BACKGROUND)
MISS_KINDS = (*_SHARED, Kind.MISSED)
_NEAR_IOU = 0.1


def error_kinds(
    pairs: Pairs, passes: np.ndarray, confused: np.ndarray, detected: np.ndarray, true: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A Kind for each detection and each truth, from their outcomes; NONE for all but errors.

    `passes` marks the pairs of one class that are good enough to match, and `confused` lists the pairs
    that matched across classes.
    """
    detection, truth = pairs.detection, pairs.truth
    live = detected[detection] != IGNORED
    holds = live & (rounded_ratios(pairs.truth_covered) >= 0.5)
    lies_in = live & (rounded_ratios(pairs.detection_covered) >= 0.5)
    merged = holds & (np.bincount(detection[holds], minlength=len(detected))[detection] > 1)
    piece = lies_in & ~passes
    split = piece & (np.bincount(truth[lies_in], minlength=len(true))[truth] > 1)
    near = (holds | lies_in | (rounded_ratios(pairs.iou) >= _NEAR_IOU)) & (detected[detection] == FP)

    detection_kinds = np.full(len(detected), Kind.ON_BACKGROUND, np.int8)
    truth_kinds = np.full(len(true), Kind.MISSED, np.int8)
    # A later kind overrides an earlier one.
    for kind, which in (
        (Kind.POORLY_PLACED, near),
        (Kind.SPLIT, split),
        (Kind.MERGED, merged),
        (Kind.DUPLICATE, passes),
        (Kind.WRONG_CLASS, confused),
    ):
        detection_kinds[detection[which]] = kind
        if kind in MISS_KINDS:
            truth_kinds[truth[which]] = kind
    return detection_kinds * (detected == FP), truth_kinds * (true == FN)
