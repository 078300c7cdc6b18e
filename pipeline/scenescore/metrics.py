"""The metrics that each view reports, as summary.json holds them. An undefined value is None.

These types are the one list of the metrics. The names that `require` accepts and the columns of
scenes.parquet are derived from them, with the help of the `Only` and `Length` annotations.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

from scenescore.config.schema import Config

# "pooled" is the scenes of a tag, and "subset" is the run with or without its background scenes.
Scope = Literal["overall", "class", "region", "pooled", "scene", "subset"]


class Where(NamedTuple):
    """The place in a run's summary at which a metric is looked for."""

    config: Config
    scope: Scope
    view: str


@dataclass(frozen=True)
class Only:
    """Marks a key that is present only where `holds` is true. `otherwise` tells the user how to get it."""

    holds: Callable[[Where], object]
    otherwise: str


@dataclass(frozen=True)
class Length:
    """Marks a list whose length is known before the run."""

    of: int | Callable[[Where], int]


def _under(protocol: str) -> Only:
    return Only(lambda where: where.config.object.protocol == protocol, f"set `object.protocol: {protocol}`")


def _target_count(where: Where) -> int:
    return len(where.config.targets.wanted(where.view))


def _iou_threshold_count(where: Where) -> int:
    options = where.config.object
    return len(options.iou_thresholds or ()) or (
        10 if options.protocol == "coco" and not options.max_distance else 1
    )


_OVERALL = Only(lambda where: where.scope == "overall", "it is given for the whole run: start with `overall`")
_PLACE = Only(lambda where: where.scope in ("scene", "region"), "it is found for each scene and region")
_RESAMPLED = Only(
    lambda where: where.scope in ("overall", "region"),
    "it is given for the whole run and for each region: start with `overall`",
)
_SAMPLED = Only(lambda where: where.config.sample, "give the config a `sample`")
_POPULATION = Only(lambda where: where.scope in ("overall", "class"), "they are given overall and by class")
_NOT_SCENE = Only(lambda where: where.scope != "scene", "a single scene has none")
_POOLED = Only(
    lambda where: where.scope not in ("scene", "subset"),
    "they are found overall and for each class and group",
)
_WANTED = Only(_target_count, "ask for one under `targets`")
_TOLERANCE = Only(lambda where: where.config.pixel.tolerance, "set `pixel.tolerance`")
_OUTLINES = Only(lambda where: where.config.object.outlines, "set `object.outlines: true`")
_BOUNDARY = Only(lambda where: where.config.pixel.boundary_width, "set `pixel.boundary_width`")
_CLASSES = Only(lambda where: where.config.classes, "list `classes`, with a band of scores for each")
_COVER = Only(lambda where: where.config.min_cover, "set `pixel.min_cover`")
_FRACTIONS = Only(
    lambda where: where.config.has_fractions, "give the prediction or the truth `kind: fraction`"
)

Interval = Annotated[list[float], Length(2)]


class Rates(TypedDict):
    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None


class ScorePoint(Rates):
    threshold: float


class RelaxedRates(TypedDict):
    precision: float | None
    recall: float | None
    f1: float | None


class PixelPoint(ScorePoint):
    tn: int
    false_positive_rate: float | None
    iou: float | None
    mcc: float | None


class ThresholdPoint(PixelPoint):
    """At a threshold that was known during the scan, so that more than the histogram could be counted."""

    accuracy: NotRequired[float | None]
    mean_iou: NotRequired[float | None]
    boundary_iou: NotRequired[Annotated[float | None, _BOUNDARY]]
    relaxed: NotRequired[Annotated[RelaxedRates, _TOLERANCE]]


class ObjectPoint(Rates):
    iou_threshold: float | None
    max_distance: NotRequired[float]
    false_alarms_per_km2: float | None
    average_precision: float | None
    average_precision_11: NotRequired[Annotated[float | None, _under("voc")]]
    matched_iou: float | None
    panoptic_quality: float | None


class _Target(TypedDict):
    metric: str
    value: float
    tuned_on_this_data: Literal[True]


class PixelTarget(_Target):
    point: PixelPoint | None


class ObjectTarget(_Target):
    point: ScorePoint | None


class _RateIntervals(TypedDict):
    average_precision: Interval | None
    precision: Interval | None
    recall: Interval | None
    f1: Interval | None


class PixelIntervals(_RateIntervals):
    roc_auc: Interval | None
    iou: Interval | None
    accuracy: NotRequired[Interval | None]
    mean_iou: NotRequired[Interval | None]
    boundary_iou: NotRequired[Annotated[Interval | None, _BOUNDARY]]
    argmax_accuracy: NotRequired[Annotated[Interval | None, _CLASSES]]
    argmax_mean_iou: NotRequired[Annotated[Interval | None, _CLASSES]]
    fraction_mean_absolute_error: NotRequired[Annotated[Interval | None, _FRACTIONS]]
    fraction_jaccard: NotRequired[Annotated[Interval | None, _FRACTIONS]]
    fraction_precision: NotRequired[Annotated[Interval | None, _FRACTIONS]]
    fraction_recall: NotRequired[Annotated[Interval | None, _FRACTIONS]]


class ObjectIntervals(_RateIntervals):
    mean_average_precision: Interval | None
    matched_iou: Interval | None
    panoptic_quality: Interval | None


class IntervalBasis(TypedDict):
    blocks: int
    reason: str | None


class CalibrationBin(TypedDict):
    low: float
    high: float
    count: int
    mean_score: float | None
    observed: float | None


class Calibration(TypedDict):
    brier: float
    expected_calibration_error: float
    bins: Annotated[list[CalibrationBin], Length(10)]


class Achievable(TypedDict):
    roc_auc: float
    pr_auc: float | None
    tuned_on_this_data: Literal[True]


class Bias(TypedDict):
    """A total, such as the built area, on each side."""

    truth: float
    predicted: float
    bias: float | None  # (predicted - truth) / truth


class Estimate(TypedDict):
    value: float
    standard_error: float
    interval: Interval


class Estimates(TypedDict):
    """For the population that a sample was drawn from. The totals are the truth's."""

    precision: Estimate | None
    recall: Estimate | None
    f1: Estimate | None
    built_area: Estimate | None
    built_area_bias: Estimate | None
    count: Estimate | None  # pixels give none
    count_bias: Estimate | None


class Fraction(TypedDict):
    """The predicted against the true built share, over the pixels."""

    mean_absolute_error: float | None
    rmse: float | None
    bias: float | None  # the mean of predicted - true
    r2: float | None
    jaccard: float | None
    precision: float | None
    recall: float | None


class Confusion(TypedDict):
    labels: list[str]
    counts: list[list[int]]


class Argmax(TypedDict):
    """With each pixel given to the class of its highest band."""

    mean_iou: float | None
    accuracy: float | None
    iou: NotRequired[Annotated[dict[str, float | None], _NOT_SCENE]]
    confusion: NotRequired[Confusion]


class _ByMetric(TypedDict):
    precision: float | None
    recall: float | None
    f1: float | None
    iou: float | None
    accuracy: float | None
    mean_iou: float | None
    boundary_iou: NotRequired[Annotated[float | None, _BOUNDARY]]
    roc_auc: float | None
    average_precision: float | None


class SceneMean(_ByMetric):
    """Each metric's mean over the scenes, with rates at the first threshold."""

    scenes: int
    undefined: _ByMetric  # how many scenes each mean leaves out


class ErrorBound(TypedDict):
    roc_auc: float | None
    average_precision: float | None


class CurveMetrics(TypedDict):
    """What a pixel curve gives without a chosen threshold."""

    roc_auc: float | None
    average_precision: float | None
    pr_auc: float | None
    error_bound: ErrorBound
    best_f1: PixelPoint | None


class PixelMetrics(CurveMetrics):
    truth_pixels: int
    background_pixels: int
    ignored_pixels: int
    prevalence: float | None
    coverage: float | None
    at: Annotated[list[ThresholdPoint], Length(lambda where: len(where.config.pixel.thresholds or [None]))]
    interval: Annotated[PixelIntervals | None, _RESAMPLED]
    area_km2: NotRequired[float | None]
    built_area: NotRequired[Bias | None]
    fraction: NotRequired[Annotated[Fraction, _FRACTIONS]]
    min_cover: NotRequired[Annotated[float, _OVERALL, _COVER]]
    area_unit: NotRequired[str | None]
    scene_mean: NotRequired[Annotated[SceneMean | None, _NOT_SCENE]]
    argmax: NotRequired[Annotated[Argmax | None, _CLASSES]]
    confusion: NotRequired[Confusion]
    targets: NotRequired[Annotated[list[PixelTarget], _POOLED, _WANTED, Length(_target_count)]]
    interval_basis: NotRequired[Annotated[IntervalBasis, _RESAMPLED]]
    calibration: NotRequired[Annotated[Calibration | None, _OVERALL]]
    estimates: NotRequired[Annotated[Estimates | None, _SAMPLED, _POPULATION]]
    achievable: NotRequired[Annotated[Achievable | None, _OVERALL]]


class _ErrorKinds(TypedDict):
    wrong_class: int
    merged: int
    split: int
    poorly_placed: int


class FalsePositiveKinds(_ErrorKinds):
    duplicate: int
    on_background: int


class MissKinds(_ErrorKinds):
    missed: int


class ErrorCounts(TypedDict):
    false_positives: FalsePositiveKinds
    misses: MissKinds


class Outlines(TypedDict):
    """Means over the `matches` that lie wholly in the valid area."""

    matches: int
    polis: float | None
    hausdorff: float | None
    c_iou: float | None
    vertex_ratio: float | None
    rotation: float | None


class SizeRates(Rates):
    min_area: int
    max_area: int | None
    outlines: NotRequired[Annotated[Outlines, _OUTLINES]]


class LabelOffset(TypedDict):
    east: float
    north: float
    distance: float
    unit: str
    pairs: int
    systematic: bool


class ObjectMetrics(TypedDict):
    truths: int
    detections: int
    ignored_truths: int
    ignored_detections: int
    area_km2: float | None
    coverage: float | None
    mean_average_precision: float | None
    best_f1: ScorePoint | None
    at: Annotated[list[ObjectPoint], Length(_iou_threshold_count)]
    errors: ErrorCounts
    count: Bias
    built_area: Bias | None
    position_rmse: float | None
    outlines: NotRequired[Annotated[Outlines, _OUTLINES]]
    coco: NotRequired[Annotated[list[float | None] | None, _under("coco"), Length(12)]]
    by_size: NotRequired[Annotated[list[SizeRates] | None, _NOT_SCENE, Length(6)]]
    label_offset: NotRequired[Annotated[LabelOffset | None, _PLACE]]
    targets: NotRequired[Annotated[list[ObjectTarget], _POOLED, _WANTED, Length(_target_count)]]
    protocol: NotRequired[str]
    geometry: NotRequired[str]
    min_score: NotRequired[Annotated[float | None, _OVERALL]]
    area_unit: NotRequired[str | None]
    confusion: NotRequired[Confusion]
    interval: NotRequired[Annotated[ObjectIntervals | None, _RESAMPLED]]
    interval_basis: NotRequired[Annotated[IntervalBasis, _RESAMPLED]]
    estimates: NotRequired[Annotated[Estimates | None, _SAMPLED, _POPULATION]]
    calibration: NotRequired[Annotated[Calibration | None, _OVERALL]]
    offset_scenes: NotRequired[list[str]]


# The metrics of either view or a part of them, for code that shows both views alike.
AnyMetrics = Mapping[str, Any]
