"""The object view's two tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from scenescore.grid.frame import Frame, move
from scenescore.grid.geoparquet import shared_crs, with_wkb
from scenescore.grid.shapes import Shapes
from scenescore.grid.wkb import to_wkb
from scenescore.inputs.vectors.globe import join_across_seam
from scenescore.objects.batch import Objects, span
from scenescore.objects.curves import Curves
from scenescore.objects.matched import OUTCOMES, Kind, Matched, Side
from scenescore.objects.places import Place, by_frame
from scenescore.tables import number_column, table_of, text_column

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
    return table_of(
        {
            "scope": text_column([scope.scope], np.zeros_like(sets)),
            "name": text_column(scope.names, sets),
            "value": text_column(scope.values, sets),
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


def outlines(objects: Objects, places: Sequence[Place]) -> list[pa.Array]:
    """As well-known binary in the table's CRS."""
    crs = _table_crs(places)
    return [
        to_wkb(_in_crs(span(objects.shapes, first, end), objects.scene[first:end], places, crs))
        for first, end in _stretches(objects.shapes)
    ]


def object_table(matched: Matched, wkb: Iterable[list[pa.Array]], scene_ids: Sequence[str]) -> pa.Table:
    """GeoParquet: the truths, then the detections. `wkb` has the `outlines` of both."""
    truths, detections, classes = matched.truths, matched.detections, matched.classes
    sides = [
        _attributes(truths, detections, 0, None, scene_ids, classes),
        _attributes(detections, truths, 1, matched.scores, scene_ids, classes),
    ]
    geometry = pa.chunked_array(list(chain.from_iterable(wkb)))
    return with_wkb(pa.concat_tables(sides), geometry, _table_crs(matched.places))


def _table_crs(places: Sequence[Place]) -> str | None:
    return shared_crs(place.frame.crs for place in places)


def _attributes(
    side: Side,
    other: Side,
    role: int,
    scores: np.ndarray | None,
    scene_ids: Sequence[str],
    classes: Sequence[str] | None,
) -> pa.Table:
    count = len(side.ids)
    return table_of(
        {
            "scene": text_column(scene_ids, side.scene),
            "role": text_column(("truth", "detection"), np.full(count, role)),
            "id": side.ids,
            "class": text_column(classes or ("building",), side.label),
            "score": pa.nulls(count, pa.float64()) if scores is None else scores,
            "outcome": text_column(OUTCOMES, side.outcome[0]),
            "kind": text_column([kind.name.lower() for kind in Kind][1:], side.kind - 1),
            "partner": number_column(np.append(other.ids, 0)[side.partner], side.partner >= 0),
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
    xy = parts[0] if len(parts) == 1 else np.concatenate([shapes.xy[:0], *parts])
    return join_across_seam(shapes.with_xy(xy), crs)


def _numbers(values: np.ndarray) -> pa.Array:
    return number_column(values, ~np.isnan(values))
