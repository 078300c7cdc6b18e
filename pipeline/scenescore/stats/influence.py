"""The influence of each block on each metric, which is all that confidence intervals need of a run.

Every metric is taken as a ratio of sums over blocks. With each block counted w times, it moves by Σ
w·influence / Σ w·size. That is exact for precision, recall, F1 and IoU, and true to first order for AUC, AP
and mean IoU.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.curves import DENOMINATORS
from scenescore.tables import table_of

METRICS = {
    "pixel": ("roc_auc", "average_precision", "precision", "recall", "f1", "iou", "accuracy", "mean_iou"),
    "object": (
        "average_precision",
        "mean_average_precision",
        "precision",
        "recall",
        "f1",
        "matched_iou",
        "panoptic_quality",
    ),
}
FRACTION_METRICS = ("mean_absolute_error", "jaccard", "precision", "recall")


def estimates(metrics: Mapping[str, Any], view: str) -> dict[str, float | None]:
    """The metrics of a view that get confidence intervals. Rates are those at the first threshold."""
    known = {**metrics, **metrics["at"][0]} if metrics["at"] else metrics
    found = {metric: known.get(metric) for metric in METRICS[view]}
    if "boundary_iou" in known:
        found["boundary_iou"] = known["boundary_iou"]
    if "argmax" in known:
        found |= {f"argmax_{name}": (known["argmax"] or {}).get(name) for name in ("accuracy", "mean_iou")}
    if "fraction" in known:
        found |= {f"fraction_{name}": known["fraction"][name] for name in FRACTION_METRICS}
    return found


@dataclass(frozen=True)
class Influences:
    blocks: np.ndarray  # int64, rising: ids that depend on the truth and the scenes, never on the prediction
    truths: np.ndarray  # int64: the buildings, or their pixels, in each block
    terms: dict[str, np.ndarray]  # by metric, (2, blocks): influence and size

    def regrouped(self, names: np.ndarray, blocks: np.ndarray) -> "Influences":
        """Merge blocks. `names` gives each block's new id, which is one of `blocks`."""
        into = np.searchsorted(blocks, names)

        def summed(values: np.ndarray) -> np.ndarray:
            return np.bincount(into, values, len(blocks))

        terms = {metric: np.array([summed(row) for row in rows]) for metric, rows in self.terms.items()}
        return Influences(blocks, summed(self.truths).astype(np.int64), terms)

    def table(self) -> pa.Table:
        terms = {
            f"{metric}_{part}": row
            for metric, rows in self.terms.items()
            for part, row in zip(("influence", "size"), rows, strict=True)
        }
        return table_of({"block": self.blocks, "truths": self.truths, **terms})


NO_BLOCKS = Influences(np.empty(0, np.int64), np.empty(0, np.int64), {})


def stored_influences(table: pa.Table) -> Influences:
    columns = table.to_pydict()
    metrics = [name.removesuffix("_influence") for name in columns if name.endswith("_influence")]
    terms = {
        metric: np.array([columns[f"{metric}_influence"], columns[f"{metric}_size"]]) for metric in metrics
    }
    return Influences(np.array(columns["block"], np.int64), np.array(columns["truths"], np.int64), terms)


def rate_terms(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray) -> dict[str, np.ndarray]:
    """Each rate's influence and size, from each block's counts. An undefined rate is left out."""
    sizes = {name: denominator(tp, fp, fn) for name, denominator in DENOMINATORS.items()}
    return {
        metric: np.array([tp - size * (tp.sum() / size.sum()), size])
        for metric, size in sizes.items()
        if size.any()
    }


def precision_slopes(false: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What one more false, and one more true, detection in each bin adds to AP × truths; and AP × truths.

    The bins run along the last axis, best first.
    """
    tp, fp = true.cumsum(axis=-1), false.cumsum(axis=-1)
    seen = np.maximum(tp + fp, 1).astype(np.float64)

    def from_here_on(counts: np.ndarray) -> np.ndarray:
        return (true / seen * (counts / seen))[..., ::-1].cumsum(axis=-1)[..., ::-1]

    return -from_here_on(tp), tp / seen + from_here_on(fp), (true * (tp / seen)).sum(axis=-1)


def roc_slopes(false: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By bin, best first: the influence on ROC AUC of one background pixel, and of one building pixel."""
    beaten = 1 - (false.cumsum() - false / 2) / false.sum()
    beating = (true.cumsum() - true / 2) / true.sum()
    area = (true * beaten).sum() / true.sum()
    return (beating - area) * (true.sum() / false.sum()), beaten - area


def class_weights(truths: np.ndarray) -> np.ndarray:
    """The weight of each class's terms in a mean over the classes that have truth."""
    return np.where(truths > 0, truths.sum() / np.maximum(truths * np.count_nonzero(truths), 1), 0)
