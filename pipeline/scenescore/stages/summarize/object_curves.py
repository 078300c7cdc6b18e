"""The object view's table of curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scenescore.curves import Curves, rate, ratio
from scenescore.tables import optional_column, table_of, text_column


@dataclass(frozen=True)
class SetNames:
    """What the curve table calls some sets."""

    scope: str
    names: Sequence[str]
    values: Sequence[str]


def curve_table(
    set_names: SetNames,
    curves: Curves,
    threshold: float | None,
    scored: bool,
    truths: np.ndarray,
    areas: list[float | None],
) -> pa.Table:
    sets, scores = curves.owners, curves.points.thresholds
    tp, fp = curves.points.tp.astype(np.int64), curves.points.fp.astype(np.int64)
    positives, area = truths[sets], np.array(areas, np.float64)[sets]
    return table_of(
        {
            "scope": text_column([set_names.scope], np.zeros_like(sets)),
            "name": text_column(set_names.names, sets),
            "value": text_column(set_names.values, sets),
            "iou_threshold": optional_column(np.full(len(sets), threshold or np.nan)),
            "threshold": optional_column(scores if scored else np.full(len(sets), np.nan)),
            "tp": tp,
            "fp": fp,
            "fn": np.maximum(positives - tp, 0),
            "precision": rate("precision", tp, fp, positives - tp),
            "recall": optional_column(rate("recall", tp, fp, positives - tp)),
            "false_alarms_per_km2": optional_column(ratio(fp, area)),
        }
    )
