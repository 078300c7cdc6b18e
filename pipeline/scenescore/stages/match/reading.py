"""The task that reads the truths and detections of a pack of small scenes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby
from operator import attrgetter
from typing import TypeVar

import numpy as np

from scenescore.errors import InputError, raise_all
from scenescore.execution.scratch import Stored
from scenescore.geometry.features import Features, no_features
from scenescore.io.paths import suffix
from scenescore.io.raster import Raster
from scenescore.io.vector import read_features, read_scenes
from scenescore.io.vector.vector import Vector
from scenescore.objects.places import SceneGeometry, valid_area_km2
from scenescore.objects.protocols import PROTOCOLS
from scenescore.objects.tile_components import TileComponents, merge_components, stitch
from scenescore.scenes.scene import Scene, by_likeness, has_stated_grid
from scenescore.stages.match.batches import MATCHED_ROLES
from scenescore.stages.match.scene_areas import (
    FileAndHeader,
    area_to_clip_to,
    area_to_read,
    belongs_to_scene,
    box_of,
    boxes_to_read,
    in_boxes,
    is_off_scene,
    place_scenes,
    with_headers,
)
from scenescore.stages.match.sides import (
    ReadRules,
    ReadTotals,
    Side,
    Sides,
    count_parts,
    from_raster,
    from_vector,
    store_side,
)

_NO_COMPONENTS = TileComponents()
T = TypeVar("T")


@dataclass(frozen=True)
class Pack:
    """Consecutive scenes, of which one task reads one side or both."""

    first: int  # the position of the first in the plan
    scenes: tuple[Scene, ...]
    components: tuple[tuple[Stored[TileComponents], ...], ...]  # what the scan found in each scene
    roles: tuple[str, ...] = MATCHED_ROLES


def read_pack(rules: ReadRules, pack: Pack) -> ReadTotals:
    totals, errors = ReadTotals(), []
    firsts, kinds = by_likeness(pack.scenes)
    unlike, ids = [pack.scenes[first] for first in firsts], [scene.id for scene in pack.scenes]

    def for_each(by_kind: Sequence[T]) -> list[T]:
        return list(map(by_kind.__getitem__, kinds))

    files = {role: list(with_headers(unlike, role, rules.options)) for role in MATCHED_ROLES}
    components = [
        merge_components([part.load() for part in parts]) if parts else _NO_COMPONENTS
        for parts in (pack.components[first] for first in firsts)
    ]
    geometries = place_scenes(unlike, files, components, totals.repairs)
    if "truth" in pack.roles:
        totals.scene_geometries = dict(enumerate(for_each(geometries), pack.first))
        totals.areas_km2 = dict(enumerate(for_each(list(map(valid_area_km2, geometries))), pack.first))
    for role in pack.roles:
        described, side_totals = files[role], totals.sides[role]
        by_kind = list(map(partial(side_of, rules, role), unlike, geometries))
        sides, reads, lengths, end = Sides(pack.first, ids, for_each(by_kind)), [], [], 0
        keys = for_each(list(map(_reading_key, unlike, described, by_kind)))
        for _, run in groupby(accumulate(keys, _continued)):
            start, end = end, end + len(list(run))
            scenes, kind = pack.scenes[start:end], kinds[start]
            try:
                features, starts = _read(
                    rules, scenes, sides.part(start, end), described[kind], components[kind], totals
                )
            except InputError as error:
                errors.append(error)
                continue
            reads.append(features)
            lengths.append(np.diff(starts))
        if errors:
            continue
        counts = np.concatenate(lengths)
        gaps = {
            i: stitch(found.gaps).shapes
            for i, found in zip(firsts, components, strict=True)
            if role == "truth" and found.gaps and counts[i]
        }
        store_side(rules, sides, reads, counts, gaps, False, side_totals)
        side_totals.off_scene = {
            pack.first + i
            for i in np.flatnonzero(counts == 0).tolist()
            if is_off_scene(pack.scenes[i], described[kinds[i]], geometries[kinds[i]])
        }
        side_totals.is_box_format = any(
            header and header.box_format and header.count for _, header in described
        )
        side_totals.has_points = any(header and header.points for _, header in described)
    raise_all(errors)
    return totals


def side_of(rules: ReadRules, role: str, scene: Scene, scene_geometry: SceneGeometry) -> Side:
    file = getattr(scene, role)
    clip_to = area_to_clip_to(role, file, scene_geometry, PROTOCOLS[rules.options.protocol].clips)
    path = file.source.path if file else scene.id
    grid = scene.grid if rules.options.geometry == "mask" and has_stated_grid(scene) else None
    is_raster, is_annotation = isinstance(file, Raster), isinstance(file, Vector) and file.image is not None
    return Side(role, scene.entry, path, is_raster, scene_geometry, clip_to, grid, is_annotation)


def _reading_key(scene: Scene, described: FileAndHeader, side: Side) -> Hashable:
    """Equal for the scenes that one call reads."""
    file = described[0]
    if isinstance(file, Vector) and file.scene is not None and not scene.seams:
        georefs = file.image and file.image.georef, side.grid and side.grid.georef, side.scene_geometry.georef
        moved = file.source.shift and (file.image, file.pixels)
        return file.source, file.class_ids, file.voc_boxes, georefs, moved, side.scene_geometry.meridian
    return id(scene) if file else None


def _continued(last: Hashable, key: Hashable) -> Hashable:
    """A scene without a file, such as an image without detections, doesn't end a run of a file of many."""
    return last if key is None and isinstance(last, tuple) else key


def _read(
    rules: ReadRules,
    scenes: Sequence[Scene],
    sides: Sides,
    described: FileAndHeader,
    components: TileComponents,
    totals: ReadTotals,
) -> tuple[Features, np.ndarray]:
    """The shapes of a run of scenes, and the offsets at which each scene's begin."""
    side, (file, header) = sides.first, described
    georef = side.scene_geometry.georef
    if isinstance(file, Raster):
        outside = (
            stitch(components.outside, rules.classes)
            if side.role == "prediction" and components.outside
            else None
        )
        features = from_raster(
            rules, side, file.grid, stitch(components.of(side.role), rules.classes), outside
        )
        return features, np.array([0, len(features)])
    if file is None or header is None:
        return no_features(), np.zeros(len(scenes) + 1, np.int64)
    if file.scene is not None:
        names = [vector and vector.scene for vector in map(attrgetter(side.role), scenes)]
        features, starts = read_scenes(file, names, georef)
    else:
        features = read_features(
            file, georef, None if belongs_to_scene(file) else box_of(area_to_read(side.scene_geometry))
        )
        if not belongs_to_scene(file) and area_to_read(side.scene_geometry).shape is not None:
            features = in_boxes(features, boxes_to_read(side.scene_geometry))
        starts = np.array([0, len(features)])
    # COCO defines each annotation as one object.
    if file.source.explode is None and not (header.in_pixels and suffix(file.source.path) == ".json"):
        count_parts(sides, features, starts, belongs_to_scene(file) or len(features) == header.count, totals)
    return from_vector(rules, sides, file.source, header.shards > 1, features, starts, totals.repairs)
