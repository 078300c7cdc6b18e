"""The means of the scenes' metrics, from sums that merge exactly."""

from dataclasses import dataclass
from operator import add
from typing import Any

from scenescore.curves import ratio
from scenescore.metrics import PixelMetrics, SceneMean

AT_THRESHOLD = ("precision", "recall", "f1", "iou", "accuracy", "mean_iou", "boundary_iou")
OVER_THRESHOLDS = ("roc_auc", "average_precision")
NAMES = (*AT_THRESHOLD, *OVER_THRESHOLDS)
ONE = 2**100  # values are summed as whole multiples of 1 / ONE, which keeps all their digits


@dataclass(frozen=True)
class SceneSums:
    scenes: int
    totals: tuple[int, ...]  # in the order of NAMES
    defined: tuple[int, ...]


def scene_sums(metrics: PixelMetrics) -> SceneSums:
    """One scene's share, with its rates at the first threshold."""
    known: dict[str, Any] = {**metrics, **metrics["at"][0]}
    values = [known.get(name) for name in NAMES]
    return SceneSums(
        1,
        tuple([int((value or 0) * ONE) for value in values]),
        tuple([value is not None for value in values]),
    )


def added_sums(left: SceneSums | None, right: SceneSums | None) -> SceneSums | None:
    if left is None or right is None:
        return None
    return SceneSums(
        left.scenes + right.scenes,
        tuple(map(add, left.totals, right.totals)),
        tuple(map(add, left.defined, right.defined)),
    )


def scene_mean(sums: SceneSums | None, boundary: bool) -> SceneMean | None:
    """Each metric's mean over the scenes that have it, and how many don't."""
    if sums is None:
        return None
    means: Any = {"scenes": sums.scenes}
    undefined = {}
    for name, total, defined in zip(NAMES, sums.totals, sums.defined, strict=True):
        if boundary or name != "boundary_iou":
            means[name], undefined[name] = ratio(total, defined * ONE), sums.scenes - defined
    return means | {"undefined": undefined}
