"""From shapes as read to objects as scored: on scored ground, measured, and excused where a rule says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.grid.features import Features
from scenescore.grid.shapes import concat_shapes, starts_of
from scenescore.objects.batch import Objects
from scenescore.objects.clipping import clip
from scenescore.objects.ground import Ground
from scenescore.objects.matched import Kind
from scenescore.objects.measure import measure
from scenescore.objects.pairs import settled
from scenescore.objects.places import Place, in_pixels, true_areas
from scenescore.objects.protocols import PROTOCOLS

UNNAMED = -1


@dataclass(frozen=True)
class Prepared:
    objects: Objects  # labels are positions in `names`, or UNNAMED
    names: tuple[str, ...]
    is_box: np.ndarray  # bool, before clipping
    flagged: int  # crowds and difficult truths that the protocol scores like any other


def prepare(
    reads: Sequence[Features],
    counts: np.ndarray,
    places: Sequence[Place],
    grounds: list[Ground],
    rasters: np.ndarray,
    is_truth: bool,
    options: ObjectOptions,
    with_labels: bool,
) -> Prepared:
    """`reads` hold the scenes' shapes one after another, and `counts` says how many each scene has.

    `rasters` marks the scenes whose shapes were traced from one.
    """
    protocol = PROTOCOLS[options.protocol]
    reads = [read for read in reads if len(read)]
    whole = concat_shapes([read.shapes for read in reads])
    clipped = clip(whole, starts_of(counts), grounds)
    kept, measures = clipped.kept, measure(whole)
    is_box = measures.is_box[kept]
    shapes = clipped.shapes
    if shapes is not whole:
        shapes = shapes if protocol.clips else whole.take(kept)
        measures = measure(shapes)

    def column(name: str, absent: Any) -> np.ndarray:
        parts = [
            np.full(len(read), absent) if (own := getattr(read, name)) is None else own for read in reads
        ]
        return np.concatenate([np.full(0, absent), *parts])[kept]

    scene = np.repeat(np.arange(len(counts), dtype=np.int32), counts)[kept]
    area = true_areas(places, scene, measures.area, measures.centroid)
    pixel_area = in_pixels(places, scene, measures.area)
    excuse = np.zeros(len(kept), np.int8)
    excuse[area < options.min_area] = Kind.TOO_SMALL
    if is_truth or not protocol.clips:
        excuse[settled(clipped.share) < 0.5] = Kind.CUT_BY_EDGE
    flagged = 0
    if is_truth:
        stated = column("stated_area", np.nan)
        pixel_area = np.where(np.isnan(stated), pixel_area, stated)
        for name, kind, honoured in (
            ("difficult", Kind.DIFFICULT, protocol.difficult),
            ("crowd", Kind.CROWD, protocol.crowds),
        ):
            flags = column(name, False)
            excuse[flags & honoured] = kind
            flagged += 0 if honoured else int(flags.sum())

    names, label = _coded(reads if with_labels else [], len(whole))
    scores = np.full(len(kept), np.nan) if is_truth else column("scores", np.nan)
    objects = Objects(
        shapes,
        scene,
        label[kept],
        column("ids", 0),
        scores,
        measures.area,
        area,
        pixel_area,
        measures.centroid,
        rasters[scene],
        excuse,
    )
    if protocol.min_pixels:
        large = ~(pixel_area < protocol.min_pixels if is_truth else pixel_area <= protocol.min_pixels)
        objects, is_box = objects.take(large), is_box[large]
    return Prepared(objects, names, is_box, flagged)


def _coded(reads: Sequence[Features], count: int) -> tuple[tuple[str, ...], np.ndarray]:
    """The class names, also of shapes off the scored ground, and a position among them for each shape."""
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
