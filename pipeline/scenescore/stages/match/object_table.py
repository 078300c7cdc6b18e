"""The rows of objects.parquet for the objects that one task has matched."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.geometry.antimeridian import join_across_seam
from scenescore.geometry.geoparquet import with_wkb
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Shapes, slice_shapes
from scenescore.geometry.reproject import reproject
from scenescore.geometry.wkb import to_wkb
from scenescore.objects.matched import OUTCOMES, TP, Kind, Matches, Outcomes
from scenescore.objects.places import SceneGeometry, by_georef
from scenescore.tables import coded_column, number_column, optional_column, table_of

_VERTICES_AT_ONCE = 1_000_000


def object_table(
    matches: Matches,
    truths: Shapes,
    detections: Shapes,
    scene_ids: Sequence[str],
    crs: str | None,
    has_points: bool = False,
    region_columns: Mapping[str, pa.Array] | None = None,
    in_parallel: Callable[..., Iterable[Any]] = map,
) -> pa.Table:
    """The truths, then the detections, with their outlines in `crs`."""
    truth = np.where(matches.detections.outcome[0] == TP, matches.detections.partner, -1)
    measures = {name: np.append(values, np.nan)[truth] for name, values in matches.measures.items()}
    names = scene_ids, matches.classes

    def outlines(shapes: Shapes, side: Outcomes, first: int, end: int) -> pa.Array:
        placed = _in_crs(
            slice_shapes(shapes, first, end), side.scene[first:end], matches.scene_geometries, crs
        )
        return _wkb(placed, np.isnan(side.area[first:end]))

    steps: list[Any] = [
        partial(_attributes, matches.truths, matches.detections, 0, None, matches.measures, *names),
        partial(_attributes, matches.detections, matches.truths, 1, matches.scores, measures, *names),
    ]
    steps += [
        partial(outlines, shapes, side, first, end)
        for shapes, side in ((truths, matches.truths), (detections, matches.detections))
        for first, end in _spans(shapes)
    ]
    true, detected, *wkb = in_parallel(call, steps)
    table = pa.concat_tables([true, detected])
    for name in ("iou", "covered", "partner_covered") if has_points else ():
        table = table.set_column(table.column_names.index(name), name, pa.nulls(len(table), pa.float64()))
    for name, column in (region_columns or {}).items():
        table = table.append_column(name, column)
    return with_wkb(table, pa.chunked_array(wkb), crs)


def _wkb(shapes: Shapes, is_point: np.ndarray) -> pa.Array:
    if not is_point.any():
        return to_wkb(shapes)
    import shapely

    geometries = np.empty(len(shapes), object)
    geometries[is_point] = shapely.points(shapes.bounds[is_point, :2])
    geometries[~is_point] = to_geos(shapes.take(~is_point))
    return pa.array(shapely.to_wkb(geometries, byte_order=1), pa.binary())


def _attributes(
    side: Outcomes,
    other: Outcomes,
    role: int,
    scores: np.ndarray | None,
    measures: dict[str, np.ndarray],
    scene_ids: Sequence[str],
    classes: Sequence[str] | None,
) -> pa.Table:
    count = len(side.ids)
    return table_of(
        {
            "scene": coded_column(scene_ids, side.scene),
            "role": coded_column(("truth", "detection"), np.full(count, role)),
            "id": side.ids,
            "class": coded_column(classes or ("building",), side.label),
            "score": pa.nulls(count, pa.float64()) if scores is None else scores,
            "outcome": coded_column(OUTCOMES, side.outcome[0]),
            "kind": coded_column([kind.name.lower() for kind in Kind][1:], side.kind - 1),
            "partner": number_column(np.append(other.ids, 0)[side.partner], side.partner >= 0),
            "iou": side.iou,
            "covered": side.covered,
            "partner_covered": side.partner_covered,
            "area": optional_column(side.area),
            **{name: optional_column(values) for name, values in measures.items()},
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
