"""COCO truth and results: boxes and polygon outlines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Raw, Struct

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.polygons import Shapes, starts_of
from scenescore.io.vector.columns import USUAL_SCORES, as_text, find_column, objects, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.json_files import decode, decode_batches
from scenescore.io.vector.loaded import Loaded, load
from scenescore.io.vector.rows import Rows, checked_boxes

_Id = int | float | str
_BOX = re.compile(rb'"bbox"\s*:\s*\[\s*[-\d]')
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
    segmentation: list[tuple[float, ...] | float] | dict[str, Raw] | None = None
    area: float | None = None
    iscrowd: float | bool | None = None
    score: Any = None
    file_name: str | None = None


def load_coco(source: Source, data: bytes, document: Document | list[Raw]) -> Layer:
    is_truth = isinstance(document, Document)
    annotations = (document.annotations if isinstance(document, Document) else document) or []
    asked = find_column(source, ["bbox", "segmentation"], "geometry_column")
    has_outlines = _OUTLINE.search(data) is not None
    by_box = asked == "bbox" or not (asked or has_outlines)
    header = VectorHeader(in_pixels=True, box_format=by_box, has_outlines=has_outlines)
    if isinstance(document, Document):
        header = _with_catalogue(source.path, header, document)

    if not annotations and b'"image_id"' in data and (has_outlines or _BOX.search(data)):
        cause = "its `annotations` are empty, but it holds annotations under another key"
        raise InputError(source.path, cause, "move them to `annotations`")

    scored = not annotations or b'"score"' in data
    names = ["image_id", "category_id", "area", "iscrowd", *["score"] * scored]
    ends = [decode(source.path, raw, dict[str, Raw]) for raw in annotations[:1] + annotations[-1:]]
    other_keys = sorted(set().union(*ends) - {*names, "bbox", "segmentation"})
    if scored and source.score_column is None:  # COCO defines `score`, so no other key competes with it
        other_keys = [key for key in other_keys if key.lower() not in USUAL_SCORES]
    columns = pick_columns(source, names + other_keys, ["image_id"], ["category_id"])
    other_keys = [name for name in columns.names if name in other_keys]
    files: set[tuple[str | None, _Id]] = set()
    names_files = not header.scene_files and b'"file_name"' in data

    def batches() -> Iterator[Rows]:
        for first, batch in decode_batches(source.path, annotations, _Annotation):
            ids = np.arange(first, first + len(batch))
            crowd = np.fromiter([annotation.iscrowd for annotation in batch], bool, len(batch))
            if names_files:
                files.update(map(attrgetter("file_name", "image_id"), batch))
            if asked != "bbox":
                _refuse_masks(source.path, batch, first)
            shapes, area = (_boxes if by_box else _outlines)(source.path, batch, ids)
            if is_truth:  # pycocotools measures results itself
                stated = np.array([annotation.area for annotation in batch], np.float64)
                area = np.where(np.isnan(stated), area, stated)
            known = {"area": area, "iscrowd": crowd}
            known |= _other_columns(source.path, annotations[first : first + len(batch)], other_keys)
            values = {name: known[name] if name in known else _column(batch, name) for name in columns.names}
            yield Rows(shapes, ids, values, {"crowd": crowd, "stated_area": area})

    layer = load(source, header, columns, batches())
    if files and columns.scene == "image_id":
        layer = replace(layer, header=replace(layer.header, scene_files=_scene_files(source.path, files)))
    found, listed = layer.header.scene_names or (), header.scene_names or ()
    if listed and len(found) > len(listed):
        cause = f"an annotation is on image {found[len(listed)]}, which `images` doesn't list"
        raise InputError(source.path, cause, "list that image, or remove its annotations")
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


def _refuse_masks(path: str, batch: list[_Annotation], first: int) -> None:
    for position, annotation in enumerate(batch, first):
        if type(annotation.segmentation) is dict and annotation.segmentation and not annotation.iscrowd:
            fix = "export polygons or a raster mask, or set `geometry_column: bbox` to score the boxes"
            raise InputError(path, f"feature {position} is a run-length mask, which can't be scored", fix)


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
    """The outlines and their areas. An annotation without one, such as a crowd, gives its box."""
    shapes = [_rings(annotation) for annotation in batch]
    if bare := [place for place, rings in enumerate(shapes) if not rings]:
        corners = _boxes(path, [batch[place] for place in bare], ids[bare])[0].xy.reshape(-1, 10)
        for place, ring in zip(bare, corners.tolist(), strict=True):
            shapes[place] = [ring]
    shape_starts = starts_of(np.fromiter(map(len, shapes), np.int64))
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
