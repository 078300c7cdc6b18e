"""The object view's two tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scenescore.grid.frame import Frame, move
from scenescore.grid.geoparquet import shared_crs, with_geometry
from scenescore.grid.shapes import Shapes
from scenescore.objects.curves import Curves
from scenescore.objects.ground import span
from scenescore.objects.matched import OUTCOMES, Kind, Matched, Side
from scenescore.objects.places import Place, by_frame

_VERTICES_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Scope:
    """What the curve table calls some sets."""

    scope: str
    names: Sequence[str]
    values: Sequence[str]


def curve_table(
    scope: Scope,
    curves: Curves,
    threshold: float | None,
    scored: bool,
    truths: list[int],
    areas: list[float | None],
) -> pa.Table:
    sets, tp, fp = curves.sets, curves.tp, curves.fp
    positives, area = np.array(truths, np.int64)[sets], np.array(areas, np.float64)[sets]
    return pa.table(
        {
            "scope": _text(np.zeros_like(sets), [scope.scope]),
            "name": _text(sets, scope.names),
            "value": _text(sets, scope.values),
            "iou_threshold": _numbers(np.full(len(sets), threshold or np.nan)),
            "threshold": _numbers(curves.scores if scored else np.full(len(sets), np.nan)),
            "tp": tp,
            "fp": fp,
            "fn": np.maximum(positives - tp, 0),
            "precision": tp / (tp + fp),
            "recall": _numbers(tp / np.where(positives > 0, positives, np.nan)),
            "false_alarms_per_km2": _numbers(fp / np.where(area > 0, area, np.nan)),
        }
    )


def object_table(
    matched: Matched, truths: Shapes, detections: Shapes, scene_ids: Sequence[str], places: Sequence[Place]
) -> pa.Table:
    """GeoParquet: the truths, then the detections."""
    crs = shared_crs(place.frame.crs for place in places)
    pieces = []
    for role, (side, other, shapes, scores) in enumerate(
        (
            (matched.truths, matched.detections, truths, None),
            (matched.detections, matched.truths, detections, matched.scores),
        )
    ):
        table = _attributes(side, other, role, scores, scene_ids, matched.classes)
        for first, end in _stretches(shapes):
            own = _in_crs(span(shapes, first, end), side.scene[first:end], places, crs)
            pieces.append(with_geometry(table.slice(first, end - first), own, crs))
    return pa.concat_tables(pieces)


def _attributes(
    side: Side,
    other: Side,
    role: int,
    scores: np.ndarray | None,
    scene_ids: Sequence[str],
    classes: Sequence[str] | None,
) -> pa.Table:
    count, alone = len(side.ids), side.partner < 0
    return pa.table(
        {
            "scene": _text(side.scene, scene_ids),
            "role": _text(np.full(count, role), ("truth", "detection")),
            "id": side.ids,
            "class": _text(side.label, classes or ("building",)),
            "score": pa.nulls(count, pa.float64()) if scores is None else scores,
            "outcome": _text(side.outcome[0], OUTCOMES),
            "kind": _text(side.kind - 1, [kind.name.lower() for kind in Kind][1:]),
            "partner": pa.array(np.append(other.ids, 0)[side.partner], mask=alone),
            "iou": side.iou,
            "covered": side.covered,
            "partner_covered": side.partner_covered,
            "area": side.area,
        }
    )


def _stretches(shapes: Shapes) -> Iterator[tuple[int, int]]:
    """Few enough shapes at a time that their copies take little memory."""
    cuts = np.flatnonzero(np.diff(shapes.vertex_starts[:-1] // _VERTICES_AT_ONCE)) + 1
    return zip([0, *cuts.tolist()], [*cuts.tolist(), len(shapes)], strict=True)


def _in_crs(shapes: Shapes, scene: np.ndarray, places: Sequence[Place], crs: str | None) -> Shapes:
    starts = shapes.vertex_starts
    runs = by_frame(places[scene[0] : scene[-1] + 1], scene - scene[0]) if len(scene) else ()
    parts = [
        move(shapes.xy[starts[rows.start] : starts[rows.stop]], frame, Frame(frame.crs and crs))
        for frame, rows in runs
    ]
    return shapes.with_xy(parts[0] if len(parts) == 1 else np.concatenate([shapes.xy[:0], *parts]))


def _text(codes: np.ndarray, words: Sequence[str]) -> pa.Array:
    """A negative code is null."""
    distinct = {word: i for i, word in enumerate(dict.fromkeys(words))}
    if len(distinct) < len(words):
        codes = np.array([distinct[word] for word in words])[codes]
    indices = pa.array(codes.astype(np.int32, copy=False), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.array(list(distinct), pa.string()), safe=False)


def _numbers(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))
