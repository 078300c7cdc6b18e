"""A result's curves as lines and marks, for every picture that shows them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from scenescore.curves import Curve, rate, ratio
from scenescore.metrics import AnyMetrics
from scenescore.report.phrases import compared_shapes, criterion
from scenescore.results.metric_names import METRICS, metric_label
from scenescore.results.run_data import RunData
from scenescore.tables import codes, float_values

TUNED = "tuned on this data"

Space = Literal["roc", "pr", "alarms"]
SPACES: dict[str, tuple[Space, Space]] = {"pixel": ("roc", "pr"), "object": ("pr", "alarms")}
SPACE_TITLES = {"roc": "ROC", "pr": "Precision and recall", "alarms": "Recall against false alarms"}
Line = tuple[np.ndarray, np.ndarray]

_PIECES_ACROSS = 100  # how many straight pieces draw a bend that spans the whole chart


class SetName(NamedTuple):
    """A set of scenes or objects, as the curve tables name it."""

    scope: str
    name: str = ""
    value: str = ""

    @property
    def label(self) -> str:
        return {"overall": "overall", "group": f"{self.name}: {self.value}"}.get(self.scope, self.name)


OVERALL = SetName("overall")


class MarkedPoint(NamedTuple):
    kind: str  # counted, best or target
    label: str
    threshold: float | None
    tp: int
    fp: int


@dataclass(frozen=True)
class Series:
    """A curve with what it takes to draw it. Shapes without scores have one point, whose threshold is NaN."""

    view: str
    metrics: AnyMetrics
    points: Curve
    area_km2: float | None = None
    pools_classes: bool = False

    @property
    def positives(self) -> int:
        return positives(self.metrics)

    @property
    def negatives(self) -> int | None:
        return self.metrics.get("background_pixels")

    def thinned(self, most: int) -> "Series":
        return replace(self, points=self.points.take(self.points.thinning(most)))

    def marks(self) -> list[MarkedPoint]:
        """The operating points to mark: the run's thresholds, and the points that were tuned on the data."""
        metrics = self.metrics
        at = metrics["at"][: None if self.view == "pixel" else 1]
        points = [("counted", f"at {p['threshold']:g}" if len(at) > 1 else "as counted", p) for p in at]
        points += [("best", "best F1", metrics["best_f1"])]
        points += [("target", target_name(target), target["point"]) for target in metrics.get("targets", ())]
        return [
            MarkedPoint(kind, label, p.get("threshold"), p["tp"], p["fp"]) for kind, label, p in points if p
        ]

    def place(self, space: Space, tp: np.ndarray, fp: np.ndarray) -> Line:
        """Counts as x and y. A rate that is undefined is NaN."""
        missed = self.positives - tp
        recall = rate("recall", tp, fp, missed)
        if space == "pr":
            return recall, rate("precision", tp, fp, missed)
        return ratio(fp, self.negatives if space == "roc" else self.area_km2 or 1), recall

    def line(self, space: Space) -> Line:
        """The path through the points, which is empty where the curve is undefined."""
        undefined = not self.positives or (space == "roc" and not self.negatives)
        if undefined or np.isnan(self.points.thresholds).all():
            return np.empty(0), np.empty(0)
        pixels, counts = self.view == "pixel", (self.points.tp, self.points.fp)
        x, y = self.place(space, *(between(*counts) if pixels else counts))
        x, y = np.append(0, x), np.append(y[0] if space == "pr" else 0, y)
        if pixels:
            return x, y
        # Each step reaches the next point's precision, or false alarms, before it gains that point's recall.
        x, y = np.repeat(x, 2), np.repeat(y, 2)
        return (x[:-1], y[1:]) if space == "pr" else (x[1:], y[:-1])


def positives(metrics: AnyMetrics) -> int:
    return metrics["truths" if "truths" in metrics else "truth_pixels"]


def error_rank(metrics: AnyMetrics) -> tuple[float, float]:
    """A key that ranks sets by their errors, and then by a lower AP."""
    point = metrics["at"][0] if metrics["at"] else {"fp": 0, "fn": 0}
    precision = point.get("average_precision", metrics.get("average_precision"))
    errors = point["fp"] + point["fn"]
    if fraction := metrics.get("fraction"):
        errors = (fraction["mean_absolute_error"] or 0) * (
            metrics["truth_pixels"] + metrics["background_pixels"]
        )
    return errors, -1 if precision is None else -precision


def between(tp: np.ndarray, fp: np.ndarray) -> Line:
    """The counts, with points between them along which false positives grow evenly with true ones.

    That is Davis and Goadrich's (2006) interpolation: straight in ROC space, and bent in PR space.
    """
    seen = (tp + fp).astype(np.float64)
    tp, fp, seen = (np.append(column[0] / max(seen[0], 1), column) for column in (tp, fp, seen))
    bends = np.abs(np.diff(tp / seen)) + np.diff(np.log1p(fp)) / np.log(fp[-1] + 2)
    pieces = np.maximum(np.ceil(bends * _PIECES_ACROSS), 1).astype(np.int64)
    places = np.append(0, pieces.cumsum())
    along = np.exp(np.interp(np.arange(places[-1] + 1), places, np.log(seen)))
    along[places] = seen
    return np.interp(along, seen, tp), np.interp(along, seen, fp)


def sets_of(result: RunData, view: str, scenes: np.ndarray) -> dict[SetName, AnyMetrics]:
    """The view's metrics overall, in each group and class, and in the scenes at these positions."""
    summary = result.summary
    sets: dict[SetName, Any] = {OVERALL: summary["overall"]}
    for tag, values in summary["groups"].items():
        sets |= {SetName("group", tag, value): both for value, both in values.items()}
    sets |= {SetName("class", name): both for name, both in summary["classes"].items()}
    sets |= {SetName("scene", name): scene for name, scene in result.scenes.at(scenes).items()}
    return {name: both[view] for name, both in sets.items() if both[view]}


def read_curves(result: RunData, view: str, sets: Mapping[SetName, AnyMetrics]) -> dict[SetName, Series]:
    """Object curves are those of the first IoU threshold."""
    table = result.tables[f"{view}_curves"]
    coded = [codes(table, name) for name in SetName._fields + ("iou_threshold",) * (view == "object")]
    starts = np.flatnonzero(np.any([np.diff(numbers, prepend=-1) != 0 for numbers, _ in coded], axis=0))
    names = zip(
        *([values[code] for code in numbers[starts].tolist()] for numbers, values in coded[:3]), strict=True
    )
    runs = zip(starts.tolist(), np.diff(starts, append=len(table)).tolist(), strict=True)
    first_runs = dict(reversed(list(zip(names, runs, strict=True))))
    # A chart has one unit, so false alarms are per km² only if every scene's area is known.
    per_km2 = view == "object" and result.overall(view)["area_km2"]
    curves = {}
    for name, metrics in sets.items():
        points = _points(table.slice(*first_runs.get(name, (0, 0))))
        pooled = len(result.summary["classes"]) > 1 and name.scope != "class"
        curves[name] = Series(view, metrics, points, metrics["area_km2"] if per_km2 else None, pooled)
    return curves


def overall_curves(results: Mapping[str, RunData], view: str) -> dict[str, Series]:
    """Each run's pooled curve, in units that they share."""
    curves = {
        name: read_curves(result, view, {OVERALL: result.overall(view)})[OVERALL]
        for name, result in results.items()
    }
    if all(curve.area_km2 for curve in curves.values()):
        return curves
    return {name: replace(curve, area_km2=None) for name, curve in curves.items()}


def read_hull(result: RunData) -> Series | None:
    """The corners of the pixel view's ROC convex hull."""
    table = result.tables.get("pixel_hull")
    if table is None or not len(table):
        return None
    return Series("pixel", result.overall("pixel"), _points(table))


def target_name(target: AnyMetrics) -> str:
    metric = target["metric"]
    return f"{METRICS[metric].name} {'≤' if metric == 'false_positive_rate' else '≥'} {target['value']}"


def view_title(view: str, overall: AnyMetrics) -> str:
    if view == "pixel":
        return "Pixel view"
    return f"Object view, {compared_shapes(overall)} matched at {criterion(overall)}"


def why_no_curve(curve: Series) -> str:
    if not curve.positives:
        return "No curve: there is no building to find"
    return "No curve: there is no background" if curve.view == "pixel" else "No curve: nothing was detected"


def axis_names(space: Space, curve: Series) -> tuple[str, str]:
    alarms = "False alarms per km²" if curve.area_km2 else "False alarms"
    return {
        "roc": ("False positive rate", "Recall (true positive rate)"),
        "pr": ("Recall", "Precision"),
        "alarms": (alarms, "Recall"),
    }[space]


def area_under(space: Space, curve: Series) -> tuple[str, float | None]:
    """The name and value of the metric that sums up a curve in this space."""
    if space == "roc":
        return "AUC", curve.metrics["roc_auc"]
    metrics = curve.metrics if curve.view == "pixel" else curve.metrics["at"][0]
    # The mean over classes is not the area under the curve that pools them.
    return metric_label("average_precision", curve.metrics, curve.pools_classes), metrics["average_precision"]


def chance_line(space: Space, curve: Series) -> Line | None:
    """What random scores would give. Objects have no such level, as it would need true negatives."""
    if curve.view != "pixel" or not (curve.positives and curve.negatives):
        return None
    end = Curve(np.zeros(1), np.array([curve.positives]), np.array([curve.negatives]))
    return replace(curve, points=end).line(space)


def lowest_decade(curves: Iterable[Series]) -> int:
    """The power of ten at which a log axis of false positive rates starts."""
    rates = [
        curve.points.fp[curve.points.fp > 0][:1] / curve.negatives for curve in curves if curve.negatives
    ]
    return int(np.clip(np.floor(np.log10(np.concatenate([[1.0], *rates]).min())), -8, -2))


def _points(table: pa.Table) -> Curve:
    tp, fp = (float_values(table[name]).astype(np.int64) for name in ("tp", "fp"))
    return Curve(float_values(table["threshold"]), tp, fp)
