"""Runs narrowed to the IoU thresholds that they all have."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scenescore.curves import mean_of_defined
from scenescore.errors import InputError, listing
from scenescore.results.run_data import RunData

OTHER_FIRST_IOU = "a run keeps its objects' outcomes only at its first IoU threshold"
_AT_FIRST_IOU = "best_f1", "position_rmse", "outlines", "targets"


def ious_of(result: RunData) -> list[float | None]:
    """A match by distance has the one threshold None."""
    return [point["iou_threshold"] for point in result.overall("object")["at"]]


def shared_ious(results: Mapping[str, RunData]) -> list[float | None]:
    """The IoU thresholds that every run has, in the order of the first run."""
    first, *others = map(ious_of, results.values())
    if not (shared := [iou for iou in first if all(iou in ious for ious in others)]):
        cause = f"they can't be compared, as `object.iou_thresholds` differs ({_each(results)})"
        raise InputError(listing(results), cause, "run them with at least one threshold in common")
    return shared


def at_ious(result: RunData, ious: list[float | None]) -> RunData:
    """The run's overall metrics, curves and blocks at these thresholds. What holds only at others is gone."""
    if (had := ious_of(result)) == ious:
        return result
    overall, blocks = result.overall("object"), result.tables["object_blocks"]
    points = [overall["at"][had.index(iou)] for iou in ious]
    mean = mean_of_defined([point["average_precision"] for point in points])
    overall = overall | {"at": points, "mean_average_precision": mean}
    if ious[0] != had[0]:
        overall |= dict.fromkeys(_AT_FIRST_IOU) | {"targets": []}
        overall |= {"estimates": None} if "estimates" in overall else {}
    if set(ious) != set(had):
        blocks = blocks.select([name for name in blocks.column_names if not name.startswith("mean_average")])
    curves = result.tables["object_curves"]
    curves = pa.concat_tables(curves.filter(pc.field("iou_threshold") == iou) for iou in ious)
    summary: Any = result.summary | {"overall": result.summary["overall"] | {"object": overall}}
    tables = result.tables | {"object_blocks": blocks, "object_curves": curves}
    return replace(result, summary=summary, tables=tables)


def iou_notes(results: Mapping[str, RunData], shared: list[float | None]) -> Iterator[str]:
    if any(set(ious_of(result)) != set(shared) for result in results.values()):
        yield f"`object.iou_thresholds` differs ({_each(results)}), so they are compared at {_text(shared)}"
    if any(ious_of(result)[0] != shared[0] for result in results.values()):
        yield (
            f"Intervals, scenes and buildings are left out, as {OTHER_FIRST_IOU}; "
            f"put {shared[0]:g} first in each run's `object.iou_thresholds`"
        )


def _each(results: Mapping[str, RunData]) -> str:
    return "; ".join(f"{name} {_text(ious_of(result))}" for name, result in results.items())


def _text(ious: list[float | None]) -> str:
    return ", ".join("by distance" if iou is None else f"{iou:g}" for iou in ious)
