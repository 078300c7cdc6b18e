"""The range of thresholds that gives each curve point's counts. A thinned or binned curve can't tell it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scenescore.metrics import AnyMetrics
from scenescore.tables import codes, float_values, table_of

_MOST_ROWS = 100_000  # of a table of curves; in a longer one the scenes' own points are left out


class Rounding(NamedTuple):
    """How a threshold is moved before it meets the scores."""

    dtype: str = "float64"  # it becomes the nearest value of this type
    share: float = 0  # or it moves down by up to this share of the gap between two scores


def threshold_ranges(
    curves: pa.Table, sets: Iterable[AnyMetrics], lows: np.ndarray, highs: np.ndarray, rounding: Rounding
) -> pa.Table:
    """Any threshold in (`above`, `up_to`] detects just what `threshold` does, in the whole run.

    There is a row for the points of the curves and the targets of the sets, but not for one inside a bin.
    `lows` and `highs` are the ends of the run's bins of scores, in rising order.
    """
    points = float_values(curves["threshold"])
    if len(points) > _MOST_ROWS:
        scope, scopes = codes(curves, "scope")
        points = points[np.array([name != "scene" for name in scopes])[scope]]
    targets = (target["point"] for metrics in sets for target in metrics.get("targets", ()))
    points = np.unique(np.append(points, [point["threshold"] for point in targets if point]))
    points = points[np.isfinite(points)]
    first, end = (np.searchsorted(lows, points, side) for side in ("left", "right"))
    points, first, end = (column[first < end] for column in (points, first, end))
    lower = np.where(first > 0, highs[first - 1], -np.inf)
    higher = np.where(end < len(lows), lows[np.minimum(end, len(lows) - 1)], np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        above = np.fmax(lower + (points - lower) * rounding.share, _last_to_round(lower, rounding.dtype))
        is_held = points.astype(rounding.dtype) == points
        up_to = np.where(is_held, np.nextafter(_last_to_round(points, rounding.dtype), -np.inf), points)
    up_to = np.fmin(np.fmax(up_to, points), higher)
    return table_of({"threshold": points, "above": np.fmax(above, lower), "up_to": up_to})


def _last_to_round(values: np.ndarray, dtype: str) -> np.ndarray:
    """Half way from the type's nearest value to its next one."""
    held = values.astype(dtype)
    return (held.astype(np.float64) + np.nextafter(held, np.array(np.inf, dtype))) / 2
