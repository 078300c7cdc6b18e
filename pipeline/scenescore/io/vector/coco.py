"""COCO truth and results: boxes, polygons and run-length masks."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Raw, Struct

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.instance_masks import with_points
from scenescore.geometry.measure import measure
from scenescore.geometry.polygons import Shapes, box_shapes, concat_shapes, starts_of
from scenescore.io.vector.columns import USUAL_SCORES, as_text, find_column, objects, pick_columns
from scenescore.io.vector.header import AS_WRITTEN, Layer, VectorHeader
from scenescore.io.vector.json_files import decode, decode_batches
from scenescore.io.vector.loaded import Loaded, load
from scenescore.io.vector.rows import Rows, checked_boxes, feature_ids
from scenescore.io.vector.run_lengths import (
    HOW_TO_ENCODE,
    RunLengths,
    mask_outlines,
    mask_sizes,
    wrong_mask_size,
)

_Id = int | float | str
_FEWEST_ROWS = 8  # of a mask that was saved as nested lists, where each row passes for a polygon
_BOX_OR_MASK = re.compile(rb'"bbox"\s*:\s*\[\s*[-\d]|"counts"')
_OUTLINE = re.compile(rb'"segmentation"\s*:\s*\[[\s\[]*[-\d]')


class Document(Struct):
    images: Raw = Raw(b"[]")
    categories: Raw = Raw(b"[]")
    annotations: list[Raw] | None = None


class _Image(Struct, gc=False):
    id: _Id
    file_name: str | None = None
    height: float | str | None = None
    width: float | str | None = None


class _Category(Struct):
    id: _Id
    name: _Id | None = None


class _Annotation(Struct, gc=False):
    image_id: _Id
    category_id: _Id | None = None
    bbox: tuple[float, ...] | None = None
    segmentation: list[tuple[float, ...] | float] | RunLengths | None = None
    area: float | None = None
    iscrowd: float | bool | None = None
    score: Any = None
    file_name: str | None = None


def load_coco(source: Source, data: bytes, document: Document | list[Raw]) -> Layer:
    is_truth = isinstance(document, Document)
    annotations = (document.annotations if isinstance(document, Document) else document) or []
    asked = source.geometry_column
    if asked != AS_WRITTEN:
        asked = find_column(source, ["bbox", "segmentation"], "geometry_column")
    has_outlines = _OUTLINE.search(data) is not None
    has_counts = b'"counts"' in data
    has_masks = has_counts and any(
        _mask_of(annotation) and not annotation.iscrowd
        for _, batch in decode_batches(source.path, annotations, _Annotation)
        for annotation in batch
    )
    by_box = asked == "bbox" or not (asked or has_outlines or has_masks)
    header = VectorHeader(in_pixels=True, box_format=by_box, has_outlines=has_outlines, has_masks=has_masks)
    if isinstance(document, Document):
        header = _with_catalogue(source.path, header, document)

    if not annotations and b'"image_id"' in data and (has_outlines or _BOX_OR_MASK.search(data)):
        cause = "its `annotations` are empty, but it holds annotations under another key"
        raise InputError(source.path, cause, "move them to `annotations`")

    scored = not annotations or b'"score"' in data
    names = ["image_id", "category_id", "area", "iscrowd", *["score"] * scored]
    ends = [decode(source.path, raw, dict[str, Raw]) for raw in annotations[:1] + annotations[-1:]]
    other_keys = sorted(set().union(*ends) - {*names, "bbox", "segmentation"})
    if scored and source.score_column is None:  # COCO defines `score`, so no other key competes with it
        other_keys = [key for key in other_keys if key.lower() not in USUAL_SCORES]
    columns = pick_columns(source, names + other_keys, ["image_id"], ["category_id"])
    columns = replace(
        columns, seeks_background=False
    )  # an annotation is an object, whatever lies in its holes
    other_keys = [name for name in columns.names if name in other_keys]
    files: set[tuple[str | None, _Id]] = set()
    names_files = not header.scene_files and b'"file_name"' in data

    sizes = np.zeros((len(annotations), 2), np.int64)  # of the masks that are decoded

    def batches() -> Iterator[Rows]:
        for first, batch in decode_batches(source.path, annotations, _Annotation):
            ids = np.arange(first, first + len(batch))
            crowd = np.fromiter([annotation.iscrowd for annotation in batch], bool, len(batch))
            if names_files:
                files.update(map(attrgetter("file_name", "image_id"), batch))
            extras: dict[str, np.ndarray] = {}
            if by_box and not has_counts:
                shapes, area = _boxes(source.path, batch, ids)
            else:
                shapes, area, extras = _shapes(source.path, batch, ids, by_box, sizes[first : ids[-1] + 1])
            if source.explode:  # a part is not as large as its annotation
                extras.pop("result_area", None)
            if is_truth:  # pycocotools measures results itself
                stated = np.array([annotation.area for annotation in batch], np.float64)
                area = np.where(np.isnan(stated), area, stated)
            known = {"area": area, "iscrowd": crowd}
            known |= _other_columns(source.path, annotations[first : first + len(batch)], other_keys)
            values = {name: known[name] if name in known else _column(batch, name) for name in columns.names}
            yield Rows(shapes, ids, values, extras | {"crowd": crowd, "stated_area": area})

    layer = load(source, header, columns, batches())
    if files and columns.scene == "image_id":
        layer = replace(layer, header=replace(layer.header, scene_files=_scene_files(source.path, files)))
    found, listed = layer.header.scene_names or (), header.scene_names or ()
    if listed and len(found) > len(listed):
        cause = f"an annotation is on image {found[len(listed)]}, which `images` doesn't list"
        raise InputError(source.path, cause, "list that image, or remove its annotations")
    layer = _with_mask_sizes(source, layer, sizes) if sizes.any() else layer
    return _in_id_order(layer) if found and not listed else layer


def _scene_files(path: str, files: set[tuple[str | None, _Id]]) -> dict[str, str]:
    """Each image's path, from results that give its `file_name` beside its id."""
    scenes = as_text(objects(image_id for _, image_id in files))
    pairs = sorted({(file, scene) for (file, _), scene in zip(files, scenes, strict=True) if file})
    first_files: dict[str, str] = {}
    for file, scene in pairs:
        if first_files.setdefault(scene, file) != file:
            cause = f"the `image_id` {scene} is given to both {first_files[scene]} and {file}"
            raise InputError(path, cause, "give each image an id of its own")
    return first_files


def _with_catalogue(path: str, header: VectorHeader, document: Document) -> VectorHeader:
    images = decode(path, document.images, list[_Image])
    by_name = dict(zip(as_text(objects(image.id for image in images)), images, strict=True))
    if len(by_name) < len(images):
        raise InputError(path, "two of its `images` have the same id", "give each image an id of its own")
    categories = decode(path, document.categories, list[_Category])
    class_ids = as_text(objects(category.id for category in categories))
    class_names = as_text(objects(category.name or category.id for category in categories))
    return replace(
        header,
        scene_names=tuple(sorted(by_name, key=_id_order)),
        scene_files={name: image.file_name for name, image in by_name.items() if image.file_name},
        image_sizes={
            name: (int(image.height), int(image.width))
            for name, image in by_name.items()
            if isinstance(image.height, float)
            and isinstance(image.width, float)
            and image.height * image.width > 0
        },
        class_names=tuple(dict.fromkeys(class_names)) or None,
        class_ids=tuple(zip(class_ids, class_names, strict=True)),
    )


def _id_order(name: str) -> tuple[int, int, str]:
    """A sort key for ids: numbers by value, before any text."""
    return (0, int(name), name) if re.fullmatch(r"-?\d{1,99}", name) else (1, 0, name)


def _in_id_order(layer: Loaded) -> Loaded:
    found = layer.header.scene_names or ()
    order = sorted(range(len(found)), key=lambda place: _id_order(found[place]))
    ranks = np.argsort(order)
    header = replace(layer.header, scene_names=tuple(found[place] for place in order))
    return Loaded(header, layer.features, ranks[layer.scenes], ranks[layer.skipped_scenes])


def _column(batch: list[_Annotation], name: str) -> np.ndarray:
    values = list(map(attrgetter(name), batch))
    if set(map(type, values)) == {int}:
        with suppress(OverflowError):
            return np.fromiter(values, np.int64, len(values))
    return objects(values)


def _other_columns(path: str, annotations: list[Raw], keys: list[str]) -> dict[str, np.ndarray]:
    """The values under keys that COCO doesn't define, such as `confidence`."""
    decoded = [decode(path, raw, dict[str, Any]) for raw in annotations] if keys else []
    return {key: objects(annotation.get(key) for annotation in decoded) for key in keys}


def _with_mask_sizes(source: Source, layer: Loaded, sizes: np.ndarray) -> Loaded:
    """Check each mask against its image. Where the file gives an image no size, its first mask does."""
    header, ids = layer.header, feature_ids(source, layer.features.ids)
    names: tuple[str | None, ...] = header.scene_names or (None,)
    scenes = layer.scenes if header.scene_names else np.zeros(len(ids), np.int64)
    ids, scenes = (column[sizes[ids, 0] > 0] for column in (ids, scenes))
    masked, firsts, owners = np.unique(scenes, return_index=True, return_inverse=True)
    images = [names[scene] for scene in masked.tolist()]
    known = dict(zip(images, map(tuple, sizes[ids[firsts]].tolist()), strict=True)) | header.image_sizes
    expected = np.array([known[image] for image in images]).reshape(-1, 2)[owners]
    if (wrong := (sizes[ids] != expected).any(axis=1)).any():
        at = wrong.argmax()
        if images[owners[at]] in header.image_sizes:
            raise wrong_mask_size(source.path, ids[at], sizes[ids[at]].tolist(), expected[at])
        cause = (
            f"the masks of features {ids[firsts[owners[at]]]} and {ids[at]} differ in `size`, on one image"
        )
        raise InputError(source.path, cause, "resize each mask to its image before encoding it")
    sized_by = dict(zip(images, ids[firsts].tolist(), strict=True))
    return replace(layer, header=replace(header, image_sizes=known, sized_by=sized_by))


def _mask_of(annotation: _Annotation) -> RunLengths | None:
    """Some tools write `{}` for no segmentation."""
    mask = annotation.segmentation
    return mask if type(mask) is RunLengths and (mask.size or mask.counts) else None


def _shapes(
    path: str, batch: list[_Annotation], ids: np.ndarray, by_box: bool, sizes: np.ndarray
) -> tuple[Shapes, np.ndarray, dict[str, np.ndarray]]:
    """The shapes, their areas, and columns for `Features`. The masks that it decodes fill in `sizes`."""
    result_area = np.array(
        [box[2] * box[3] if (box := each.bbox) and len(box) == 4 and any(box) else np.nan for each in batch]
    )
    is_mask = np.isnan(result_area) if by_box else np.ones(len(batch), bool)
    masks = list(map(_mask_of, compress(batch, is_mask.tolist())))
    is_mask[is_mask] = [mask is not None for mask in masks]
    parts, area = [], np.empty(len(batch))
    if not is_mask.all():
        others = list(compress(batch, (~is_mask).tolist()))
        shapes, area[~is_mask] = (_boxes if by_box else _outlines)(path, others, ids[~is_mask])
        parts.append(shapes)
    if filled := [mask for mask in masks if mask is not None]:
        sizes[is_mask] = mask_sizes(path, filled, ids[is_mask])
        shapes = mask_outlines(path, filled, sizes[is_mask], ids[is_mask])
        shapes = with_points(shapes, (sizes[is_mask, ::-1] + 1) // 2)
        area[is_mask] = measure(shapes).area
        result_area = np.where(is_mask & np.isnan(result_area), area, result_area)
        parts.append(box_shapes(shapes.bounds) if by_box else shapes)
    if len(parts) > 1:
        shapes = concat_shapes(parts).take(np.argsort(np.argsort(is_mask, kind="stable")))
    else:
        shapes = parts[0]
    return shapes, area, {"result_area": result_area, "is_mask": is_mask & (not by_box)}


def _boxes(path: str, batch: list[_Annotation], ids: np.ndarray) -> tuple[Shapes, np.ndarray]:
    """The rectangles and their areas."""
    # Beside a segmentation, a box of zeros stands for a box that nobody worked out.
    boxes = [
        annotation.bbox
        if annotation.bbox and (any(annotation.bbox) or not annotation.segmentation)
        else _envelope(_rings(annotation))
        for annotation in batch
    ]
    if set(map(len, boxes)) != {4}:
        position = ids[[len(box) == 4 for box in boxes].index(False)]
        cause = f"feature {position} has no `bbox` of four numbers"
        raise InputError(path, cause, "write it as [left, top, width, height]")
    bounds = np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(boxes)).reshape(-1, 4)
    area = bounds[:, 2] * bounds[:, 3]
    bounds[:, 2:] += bounds[:, :2]
    return checked_boxes(path, bounds, ids), area


def _envelope(rings: list) -> tuple[float, ...]:
    xs, ys = ([value for ring in rings for value in ring[axis::2]] for axis in (0, 1))
    return (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)) if ys else ()


def _rings(annotation: _Annotation) -> list:
    """Each part's x, y, x, y and so on. Some tools leave out the outer list."""
    rings = annotation.segmentation
    if not isinstance(rings, list) or not rings:
        return []
    return (
        [rings]
        if set(map(type, rings)) == {float}
        else [ring for ring in rings if type(ring) is tuple and ring]
    )


def _outlines(path: str, batch: list[_Annotation], ids: np.ndarray) -> tuple[Shapes, np.ndarray]:
    """The outlines and their areas. An annotation without one gives its box."""
    shapes = [_rings(annotation) for annotation in batch]
    if bare := [place for place, rings in enumerate(shapes) if not rings]:
        corners = _boxes(path, [batch[place] for place in bare], ids[bare])[0].xy.reshape(-1, 10)
        for place, ring in zip(bare, corners.tolist(), strict=True):
            shapes[place] = [ring]
    shape_starts = starts_of(np.fromiter(map(len, shapes), np.int64))
    for place in np.flatnonzero(np.diff(shape_starts) >= _FEWEST_ROWS).tolist():
        if set(chain.from_iterable(shapes[place])) <= {0, 1, 255}:
            cause = f"the segmentation of feature {ids[place]} lists a mask's pixels, and no vertices"
            raise InputError(path, cause, HOW_TO_ENCODE)
    rings = [ring if ring[:2] == ring[-2:] else ring + ring[:2] for shape in shapes for ring in shape]
    lengths = np.fromiter(map(len, rings), np.int64)
    if (odd := lengths % 2).any():
        position = ids[np.searchsorted(shape_starts, odd.argmax(), "right") - 1]
        cause = f"the outline of feature {position} has an odd number of coordinates"
        raise InputError(path, cause, "write it as [[x, y, x, y, ...]]")
    xy = np.fromiter(chain.from_iterable(rings), np.float64, lengths.sum()).reshape(-1, 2)
    ring_starts = starts_of(lengths // 2)
    crossed = np.append(xy[:-1, 0] * xy[1:, 1] - xy[1:, 0] * xy[:-1, 1], 0)
    crossed[ring_starts[1:] - 1] = 0
    area = np.add.reduceat(np.abs(np.add.reduceat(crossed, ring_starts[:-1])) / 2, shape_starts[:-1])
    return Shapes(xy, ring_starts, np.arange(len(rings) + 1), shape_starts), area
