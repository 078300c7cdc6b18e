"""Each view's table of the thresholds that give the same counts."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import pyarrow as pa

from scenescore.io.raster.raster import Raster
from scenescore.metrics import AnyMetrics
from scenescore.scenes.scene import Plan
from scenescore.stages.summarize.view_result import ViewResult
from scenescore.stats.threshold_ranges import Rounding, threshold_ranges


def threshold_table(view: str, result: ViewResult, plan: Plan) -> pa.Table:
    # `min_score` also admits the score that it becomes as a float32.
    rounding = _pixel_rounding(plan) if view == "pixel" else Rounding("float32")
    curves = cast(pa.Table, result.tables[f"{view}_curves"])
    return threshold_ranges(curves, _pooled_sets(result), *result.score_bins, rounding)


def _pooled_sets(result: ViewResult) -> Iterator[AnyMetrics]:
    yield result.overall
    for sets in (result.classes, *result.groups.values()):
        yield from sets.values()


def _pixel_rounding(plan: Plan) -> Rounding:
    """What `Scaling.cut` may do to a threshold in any of the scenes."""
    kinds = {
        (file.dtype, bool(file.scales or file.offsets))
        if isinstance(file := scene.prediction, Raster) and not file.source.activation
        else ("float64", False)
        for scene in plan.scenes
    }
    if all(np.dtype(dtype).kind != "f" for dtype, _ in kinds):
        return Rounding(share=0.02)
    (dtype, is_scaled), *others = kinds
    return Rounding(share=0.5) if is_scaled or others else Rounding(dtype)
