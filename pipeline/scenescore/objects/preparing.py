"""From shapes as read to objects as scored: clipped, measured, and ignored where a rule says so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.geometry.clip import Clipped, clip
from scenescore.geometry.features import Features
from scenescore.geometry.measure import Measures, measure
from scenescore.geometry.overlap import OverlapTask, overlaps
from scenescore.geometry.polygons import (
    Shapes,
    box_shapes,
    concat_shapes,
    only_some,
    starts_of,
    with_replaced,
)
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.geometry.valid_area import ValidArea
from scenescore.geometry.z_order import finest_step
from scenescore.objects.boxes import box_sides
from scenescore.objects.matched import Kind
from scenescore.objects.objects import Objects
from scenescore.objects.pairs import rounded_ratios
from scenescore.objects.places import SceneGeometry, in_pixels, true_areas
from scenescore.objects.protocols import PROTOCOLS

UNNAMED = -1


@dataclass(frozen=True)
class Prepared:
    objects: Objects  # labels are positions in `names`, or UNNAMED
    names: tuple[str, ...]
    flagged: int  # crowds and difficult truths that the protocol scores like any other
    # The truths that touch the prediction's nodata and don't count. Those with no ignore reason would without
    # it.
    uncovered: Objects | None = None


def prepare(
    reads: Sequence[Features],
    counts: np.ndarray,
    scene_geometries: Sequence[SceneGeometry],
    valid_areas: list[ValidArea],
    rasters: np.ndarray,
    is_truth: bool,
    options: ObjectOptions,
    with_labels: bool,
    gaps: Mapping[int, Shapes],
) -> Prepared:
    """`reads` hold the scenes' shapes one after another, and `counts` says how many each scene has.

    `rasters` marks the scenes whose shapes were traced from one. `gaps` has the prediction's nodata by scene.
    """
    protocol = PROTOCOLS[options.protocol]
    reads = [read for read in reads if len(read)]
    whole, starts = concat_shapes([read.shapes for read in reads]), starts_of(counts)
    scenes = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    names, labels = _coded(reads if with_labels else [], len(whole))
    digests = np.array([*(crc32(name.encode(errors="replace")) >> 1 for name in names), 0], np.int32)

    def column(name: str, absent: Any, rows: np.ndarray) -> np.ndarray:
        parts = [
            np.full(len(read), absent) if (values := getattr(read, name)) is None else values
            for read in reads
        ]
        values = parts[0] if len(parts) == 1 else np.concatenate([np.full(0, absent), *parts])
        values = values.astype(np.result_type(np.array(absent), values), copy=False)
        return values if len(rows) == len(values) else values[rows]  # rows rise, so those are all of them

    marks = ("difficult", Kind.DIFFICULT, protocol.difficult), ("crowd", Kind.CROWD, protocol.crowds)

    def build(rows: np.ndarray, shapes: Shapes, measures: Measures, share: np.ndarray) -> Objects:
        scene, known_area = scenes[rows], np.where(is_point[rows], np.nan, measures.area)
        area = true_areas(scene_geometries, scene, known_area, measures.centroid)
        pixel_area = in_pixels(scene_geometries, scene, known_area)
        ignore_reason = np.zeros(len(rows), np.int8)
        ignore_reason[area < options.min_area] = Kind.TOO_SMALL
        ignore_reason[rounded_ratios(share) < 0.5] = Kind.CUT_BY_EDGE
        if is_truth:
            stated = column("stated_area", np.nan, rows)
            pixel_area = np.where(np.isnan(stated), pixel_area, stated)
            for name, kind, honoured in marks:
                if honoured:
                    ignore_reason[column(name, False, rows)] = kind
        elif protocol.size_ranges and options.geometry != "polygon":
            stated = column("result_area", np.nan, rows)
            pixel_area = np.where(np.isnan(stated), pixel_area, stated)
        return Objects(
            shapes,
            only_some(shapes, np.zeros(len(rows), bool)),
            scene,
            labels[rows],
            digests[labels[rows]],
            column("ids", 0, rows),
            np.full(len(rows), np.nan) if is_truth else column("scores", np.nan, rows),
            measures.area,
            area,
            pixel_area,
            measures.centroid,
            rasters[scene],
            ignore_reason,
            share,
            is_box[rows],
            column("is_empty", False, rows),
            np.empty((len(rows), 0, 0)),
        )

    def is_large(objects: Objects) -> np.ndarray:
        least = protocol.min_pixels or -1
        return ~(objects.pixel_area < least if is_truth else objects.pixel_area <= least)

    is_point = column("is_point", False, np.arange(len(whole)))
    probes = _with_probes(whole, is_point, scenes, scene_geometries)
    clipped = clip(probes, starts, valid_areas)
    clipped = _with_whole_points(clipped, whole, is_point) if is_point.any() else clipped
    kept, measures, shapes = clipped.kept, measure(whole), clipped.shapes
    is_box = measures.is_box
    sides = None if is_box[kept].all() else box_sides(whole, kept, is_box[kept])
    if shapes is not whole:
        shapes = shapes if protocol.clips else whole.take(kept)
        measures = measure(shapes)
    objects = build(kept, shapes, measures, clipped.share * column("share_inside", 1.0, kept))
    if protocol.clips and (clipped.share < 1).any():
        was_cut = np.zeros(len(whole), bool)
        was_cut[kept] = clipped.share < 1
        objects = replace(objects, uncut=only_some(whole, was_cut).take(kept))
    objects = objects if sides is None else replace(objects, sides=sides)
    unhonoured = [name for name, _, honoured in marks if is_truth and not honoured]
    flagged = sum(int(column(name, False, kept).sum()) for name in unhonoured)

    uncovered = None
    if gaps:
        share, counted = np.zeros(len(whole)), np.zeros(len(whole), bool)
        share[kept], counted[kept] = clipped.share, (objects.ignore_reason == Kind.NONE) & is_large(objects)
        on_gaps = _share_on_gaps(probes, starts, ~counted, scene_geometries, gaps)
        rows = np.flatnonzero(rounded_ratios(on_gaps))
        outlines = whole.take(rows)
        uncovered = build(rows, outlines, measure(outlines), (share + on_gaps)[rows])
        uncovered = uncovered.take(is_large(uncovered))
    if protocol.min_pixels:
        objects = objects.take(is_large(objects))
    return Prepared(objects, names, flagged, uncovered)


def whole_areas(detections: Objects, options: ObjectOptions) -> np.ndarray:
    """The areas that `min_detection_area` judges, which include what lies outside the valid area.

    A filter in the model's own post-processing would see that part too.
    """
    was_cut = (PROTOCOLS[options.protocol].clips | detections.traced) & (detections.share > 0)
    return np.round(detections.area / np.where(was_cut, detections.share, 1), 6)


def _with_probes(
    shapes: Shapes, is_point: np.ndarray, scenes: np.ndarray, scene_geometries: Sequence[SceneGeometry]
) -> Shapes:
    """For clipping, each point gives way to a speck beside it, so that it lies on one side of any border."""
    if not len(rows := np.flatnonzero(is_point)):
        return shapes
    sizes = np.array([finest_step(scene_geometry.georef) for scene_geometry in scene_geometries]) / 1000
    specks = shapes.bounds[rows] + sizes[scenes[rows], None] * [0, 0, 1, 0.618]
    return with_replaced(shapes.as_floats(), rows, box_shapes(specks))


def _with_whole_points(clipped: Clipped, whole: Shapes, is_point: np.ndarray) -> Clipped:
    """The points come back in the place of their specks, if most of the speck is left."""
    stays = ~is_point[clipped.kept] | (clipped.share > 0.5)
    kept = clipped.kept[stays]
    points = np.flatnonzero(is_point[kept])
    shapes = with_replaced(clipped.shapes.take(stays), points, whole.take(kept[points]))
    return Clipped(kept, shapes, np.where(is_point[kept], 1.0, clipped.share[stays]))


def _share_on_gaps(
    shapes: Shapes,
    starts: np.ndarray,
    among: np.ndarray,
    scene_geometries: Sequence[SceneGeometry],
    gaps: Mapping[int, Shapes],
) -> np.ndarray:
    """For the shapes marked in `among`, the share of each that only the prediction's nodata takes away."""
    shares = np.zeros(len(shapes))
    for scene, nodata in gaps.items():
        rows = starts[scene] + np.flatnonzero(among[starts[scene] : starts[scene + 1]])
        area, chosen = scene_geometries[scene].with_nodata, shapes.take(rows)
        assert area is not None
        parts = clip(chosen, np.array([0, len(rows)]), [area])
        part, gap = intersecting_pairs(parts.shapes.bounds, nodata.bounds)
        shared = np.bincount(part, overlaps(OverlapTask(parts.shapes, nodata, part, gap)), len(parts.kept))
        areas = measure(chosen).area[parts.kept]
        shares[rows[parts.kept]] = shared / np.where(areas > 0, areas, np.inf)
    return shares


def _coded(reads: Sequence[Features], count: int) -> tuple[tuple[str, ...], np.ndarray]:
    """The class names, also of shapes outside the valid area, and a position among them for each shape."""
    codes: dict[str, int] = {}
    label, start = np.full(count, UNNAMED, np.int32), 0
    for read in reads:
        if read.labels is not None:
            names = read.labels.tolist()
            for name in set(names):
                codes.setdefault(name, len(codes))
            label[start : start + len(read)] = np.fromiter(
                map(codes.__getitem__, names), np.int32, len(names)
            )
        start += len(read)
    return tuple(codes), label
