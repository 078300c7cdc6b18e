"""The object view's two tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from scenescore.curves import Curves, rate, ratio
from scenescore.geometry.antimeridian import join_across_seam
from scenescore.geometry.geoparquet import shared_crs, with_wkb
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Shapes, slice_shapes
from scenescore.geometry.reproject import reproject
from scenescore.geometry.wkb import to_wkb
from scenescore.objects.batch import Objects
from scenescore.objects.matched import OUTCOMES, Kind, Matches, Outcomes
from scenescore.objects.places import SceneGeometry, by_georef
from scenescore.tables import number_column, optional_column, table_of, text_column

_VERTICES_AT_ONCE = 1_000_000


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
    sets, (scores, tp, fp) = curves.owners, curves.points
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


def outlines(objects: Objects, scene_geometries: Sequence[SceneGeometry]) -> list[pa.Array]:
    """As well-known binary in the table's CRS."""
    crs = _table_crs(scene_geometries)
    return [
        to_wkb(
            _in_crs(slice_shapes(objects.shapes, first, end), objects.scene[first:end], scene_geometries, crs)
        )
        for first, end in _spans(objects.shapes)
    ]


def object_table(matches: Matches, wkb: Iterable[list[pa.Array]], scene_ids: Sequence[str]) -> pa.Table:
    """GeoParquet: the truths, then the detections. `wkb` has the `outlines` of both."""
    truths, detections, classes = matches.truths, matches.detections, matches.classes
    sides = [
        _attributes(truths, detections, 0, None, scene_ids, classes),
        _attributes(detections, truths, 1, matches.scores, scene_ids, classes),
    ]
    geometry = pa.chunked_array(list(chain.from_iterable(wkb)))
    return with_wkb(pa.concat_tables(sides), geometry, _table_crs(matches.scene_geometries))


def _table_crs(scene_geometries: Sequence[SceneGeometry]) -> str | None:
    return shared_crs(scene_geometry.georef.crs for scene_geometry in scene_geometries)


def _attributes(
    side: Outcomes,
    other: Outcomes,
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


def _spans(shapes: Shapes) -> Iterator[tuple[int, int]]:
    """Runs of shapes that are short enough for their copies to take little memory."""
    cuts = np.flatnonzero(np.diff(shapes.vertex_starts[:-1] // _VERTICES_AT_ONCE)) + 1
    return zip([0, *cuts.tolist()], [*cuts.tolist(), len(shapes)], strict=True)


def _in_crs(
    shapes: Shapes, scene: np.ndarray, scene_geometries: Sequence[SceneGeometry], crs: str | None
) -> Shapes:
    starts = shapes.vertex_starts
    runs = by_georef(scene_geometries[scene[0] : scene[-1] + 1], scene - scene[0]) if len(scene) else ()
    parts = [
        reproject(shapes.xy[starts[rows.start] : starts[rows.stop]], georef, Georef(georef.crs and crs))
        for georef, rows in runs
    ]
    xy = parts[0] if len(parts) == 1 else np.concatenate([shapes.xy[:0], *parts])
    return join_across_seam(shapes.with_xy(xy), crs)
