"""A file that is read once and then served from memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from scenescore.config.schema import Source
from scenescore.geometry.features import Features, concat_features, no_features
from scenescore.geometry.polygons import (
    Bounds,
    GrowingShapes,
    box_shapes,
    boxes_intersect,
    no_shapes,
    run_members,
    starts_of,
)
from scenescore.io.vector.checks import check_background, check_one_image, check_spanning_zero
from scenescore.io.vector.columns import Columns, as_text
from scenescore.io.vector.header import VectorHeader
from scenescore.io.vector.points import PointSource
from scenescore.io.vector.rows import (
    Rows,
    as_asked,
    feature_ids,
    no_polygon,
    require_names,
    to_features,
    with_placeholders_blank,
)

_BLOCK = 256  # neighbours that share an entry of the index
_FEWEST_INDEXED = 8192
_NO_SHAPES = no_shapes()
_OVERHEAD = 4096  # bytes of Python objects around a layer's arrays


@dataclass(frozen=True)
class Loaded:
    header: VectorHeader
    features: Features
    # In a file of many scenes, the place in `header.scene_names` of each feature and of each skipped one.
    scenes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    skipped_scenes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def nbytes(self) -> int:
        arrays = [*self.features.shapes.arrays, *self.features.columns().values()]
        return sum(array.nbytes for array in arrays) + 48 * len(self.features) + _OVERHEAD

    def select(self, boxes: Sequence[Bounds] | None) -> Features:
        if boxes is None:
            return self.features
        bounds = self.features.shapes.bounds
        if len(bounds) < _FEWEST_INDEXED:
            chosen = np.flatnonzero(intersects_any(bounds, boxes))
        else:
            order, starts, block_bounds = self._index
            near = order[run_members(starts, np.flatnonzero(intersects_any(block_bounds, boxes)))[0]]
            chosen = np.sort(near[intersects_any(bounds[near], boxes)])
        return self.features if len(chosen) == len(bounds) else self.features.take(chosen)

    def select_scenes(self, names: Sequence[str | None]) -> tuple[Features, np.ndarray]:
        """The features of each scene in turn, and their offsets. An unknown scene has none."""
        places, order, starts = self._by_scene
        wanted = np.array([places.get(name, len(places)) for name in names], np.int64)
        members, offsets = run_members(starts, wanted)
        chosen = order[members]
        as_written = len(chosen) and (np.diff(chosen) == 1).all()
        features = (
            self.features.slice(chosen[0], chosen[-1] + 1) if as_written else self.features.take(chosen)
        )
        return replace(features, skipped=features.skipped[np.isin(self.skipped_scenes, wanted)]), offsets

    @cached_property
    def _by_scene(self) -> tuple[dict[str | None, int], np.ndarray, np.ndarray]:
        places: dict[str | None, int] = {
            name: place for place, name in enumerate(self.header.scene_names or ())
        }
        counts = np.bincount(self.scenes, minlength=len(places) + 1)
        return places, np.argsort(self.scenes, kind="stable"), starts_of(counts)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return pack(self.features.shapes.bounds, _BLOCK)


def pack(bounds: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Blocks of neighbours, as an R-tree's leaves are packed: their members, offsets and bounds."""
    order = np.argsort(bounds[:, 0])
    strip = size * int(np.ceil(np.sqrt(len(order) / size)))
    for first in range(0, len(order), strip):
        members = order[first : first + strip]
        members[:] = members[np.argsort(bounds[members, 1])]
    firsts = np.arange(0, len(order), size)
    return order, np.append(firsts, len(order)), _group_bounds(bounds.take(order, axis=0), firsts)


def _group_bounds(bounds: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    return np.hstack([np.minimum.reduceat(bounds[:, :2], firsts), np.maximum.reduceat(bounds[:, 2:], firsts)])


def intersects_any(bounds: np.ndarray, boxes: Sequence[Bounds]) -> np.ndarray:
    meets = np.zeros(len(bounds), bool)
    for box in boxes:
        meets |= boxes_intersect(bounds, box)
    return meets


def load(source: Source, header: VectorHeader, columns: Columns, batches: Iterable[Rows]) -> Loaded:
    """Read all the rows, and add what they show to the header."""
    places = {name: place for place, name in enumerate(header.scene_names or ())}
    parts, scenes, skipped_scenes = [], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    shapes, total, blank = GrowingShapes(), 0, 0
    extents, widest = [], 0.0
    zeros = [np.empty(0, bool)]  # for each feature, whether a column such as `value` holds 0
    possible_scenes: dict[str, set[str]] = {name: set() for name in columns.possible_scenes}
    for rows in batches:
        rows = as_asked(source, rows) if isinstance(source, PointSource) else with_placeholders_blank(rows)
        total += len(rows.ids)
        blank += 0 if rows.blank is None else int(rows.blank.sum())
        part = to_features(source, header, columns, rows)
        shapes.append(part.shapes)
        if header.in_pixels and len(part):  # a batch has its bounds at hand, which the whole would work out
            bounds = part.shapes.bounds
            extents.append(part.shapes.extent)
            widest = max(widest, *((bounds[:, axis + 2] - bounds[:, axis]).max() for axis in (0, 1)))
        parts.append(replace(part, shapes=_NO_SHAPES))
        for name, seen in possible_scenes.items():
            kept = np.searchsorted(rows.ids, feature_ids(source, part.ids))
            seen.update(as_text(rows.values[name][kept]))
        if columns.pixel_value and columns.pixel_value_is_vague:
            kept = np.searchsorted(rows.ids, feature_ids(source, part.ids))
            zeros.append(as_text(rows.values[columns.pixel_value][kept]) == "0")
        if columns.scene:
            row_scenes = _number_scenes(source.path, columns.scene, rows, places)
            scenes.append(
                row_scenes
                if part.ids is rows.ids
                else row_scenes[np.searchsorted(rows.ids, feature_ids(source, part.ids))]
            )
            skipped_scenes.append(row_scenes[np.searchsorted(rows.ids, part.skipped)])
    features = concat_features(parts, shapes.joined())
    # The only outline that YOLO found in an image may have collapsed to a line.
    if len(features.skipped) and not len(features) and not header.relative:
        raise no_polygon(source.path)
    owners = np.concatenate(scenes)
    check_one_image(source.path, possible_scenes)
    scene_numbers = owners if columns.scene else np.zeros(len(features), np.int64)
    check_spanning_zero(source.path, columns, features, np.concatenate(zeros), scene_numbers)
    check_background(source, columns, features, scene_numbers)
    if columns.scene and not header.in_pixels:
        header = replace(header, scene_extents=_extents(list(places), owners, features.shapes.bounds))
    if extents and not header.relative:
        header = replace(header, sub_pixel=bool(0 < widest < 1))
    header = replace(
        header,
        extent=(box_shapes(np.array(extents)) if len(extents) > 1 else features.shapes).extent,
        count=len(features),
        rows=total,
        score_column=columns.score,
        unknown_score=columns.unknown_score,
        class_column=columns.label,
        scene_column=columns.scene,
        name_columns=columns.name_columns,
        where_unmet=bool(source.where) and total > blank and not len(features),
        scene_names=tuple(places) if columns.scene else None,
    )
    return Loaded(header, features, owners, np.concatenate(skipped_scenes))


def _extents(names: list[str], owners: np.ndarray, bounds: np.ndarray) -> dict[str, Bounds]:
    order = np.argsort(owners, kind="stable")
    filled, firsts = np.unique(owners[order], return_index=True)
    boxes = _group_bounds(bounds[order], firsts).tolist()
    return {names[place]: tuple(box) for place, box in zip(filled.tolist(), boxes, strict=True)}


def _number_scenes(path: str, column: str, rows: Rows, places: dict[str, int]) -> np.ndarray:
    """Each row's place among the scenes, which gain those not met before."""
    values = rows.values[column]
    # A scene's rows mostly follow each other, so only the first of each run is looked up.
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
    names = as_text(values[firsts])
    require_names(
        path, column, names, rows.ids[firsts], ", or set `scene_column: none` if it names no scenes"
    )
    codes = np.array([places.setdefault(name, len(places)) for name in names], np.int64)
    return np.repeat(codes, np.diff(firsts, append=len(values)))


def load_nothing(header: VectorHeader) -> Loaded:
    """A file without features, which has no columns in which to look for the config's."""
    return Loaded(header, no_features())


def with_classes_found(layer: Loaded) -> Loaded:
    """The layer with its labels as its classes, for a format that declares them only by using them."""
    labels = layer.features.labels
    classes = None if labels is None else tuple(dict.fromkeys(labels))
    return replace(layer, header=replace(layer.header, class_names=classes))
