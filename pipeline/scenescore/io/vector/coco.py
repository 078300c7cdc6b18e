"""COCO truth and results: their images, categories and columns."""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from msgspec import Raw, Struct

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.session import once
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.coco_annotations import Annotations, Id, boxes_of, read_annotations, shapes_of
from scenescore.io.vector.columns import USUAL_SCORES, Columns, as_text, find_column, objects, pick_columns
from scenescore.io.vector.formats import reading_key
from scenescore.io.vector.header import AS_WRITTEN, Layer, VectorHeader
from scenescore.io.vector.json_files import decode
from scenescore.io.vector.loaded import Loaded, load
from scenescore.io.vector.rows import Rows, feature_ids
from scenescore.io.vector.run_lengths import wrong_mask_size
from scenescore.io.versions import file_version

_AHEAD = 2  # batches whose shapes are made at once
_SHAPE = re.compile(rb'"bbox"\s*:\s*\[\s*[-\d]|"counts"|"segmentation"\s*:\s*\[[\s\[]*[-\d]')


class Document(Struct):
    images: Raw = Raw(b"[]")
    categories: Raw = Raw(b"[]")
    annotations: Raw = Raw(b"null")


class _Listed(Struct):
    annotations: list[Raw] | None


class _Image(Struct, gc=False):
    id: Id
    file_name: str | None = None
    height: float | str | None = None
    width: float | str | None = None


class _Category(Struct):
    id: Id
    name: Id | None = None


@dataclass(frozen=True)
class _Parsed:
    """All that a file's boxes and its segmentations have in common."""

    header: VectorHeader
    columns: Columns
    batches: list[Annotations]
    is_truth: bool

    @property
    def nbytes(self) -> int:
        return sum(batch.nbytes for batch in self.batches)


def load_coco(source: Source, data: bytes, document: Document | Raw) -> Layer:
    """`document` is a truth, or a list of results."""
    parsed = _parse(source, data, document)
    if parsed.header.has_outlines and not source.geometry_column:
        once(_kept).get(_key(source), lambda: parsed)
    return _load(source, parsed)


def load_again(source: Source) -> Layer | None:
    """The object view may want other shapes of a file than planning read. That needs no second parse."""
    parsed = once(_kept).pop(_key(source)) if source.geometry_column else None
    return _load(source, parsed) if parsed else None


def _kept() -> Cache[_Parsed]:
    return Cache(budget=64 << 20, keep=2)


def _key(source: Source) -> Hashable:
    return file_version(source.path), reading_key(source.model_copy(update={"geometry_column": None}))


def _parse(source: Source, data: bytes, document: Document | Raw) -> _Parsed:
    path, header = source.path, VectorHeader(in_pixels=True)
    text = document.annotations if isinstance(document, Document) else document
    if isinstance(document, Document):
        if memoryview(text)[:1] != b"[":
            decode(path, data, _Listed)  # raises, and says what it is instead
        header = _with_catalogue(path, header, document)
    batches = list(read_annotations(path, text, ()))
    if not batches and b'"image_id"' in data and _SHAPE.search(data):
        cause = "its `annotations` are empty, but it holds annotations under another key"
        raise InputError(path, cause, "move them to `annotations`")

    scored = not batches or any("score" in batch.values for batch in batches)
    scored = scored or (source.score_column != "none" and b'"score"' in data)
    names = ["image_id", "category_id", "area", "iscrowd", *["score"] * scored]
    ends = [decode(path, batch.ends[end], dict[str, Raw]) for end in (0, -1) for batch in batches[end:][:1]]
    other_keys = sorted(set().union(*ends) - {*names, "bbox", "segmentation"})
    if scored and source.score_column is None:  # COCO defines `score`, so no other key competes with it
        other_keys = [key for key in other_keys if key.lower() not in USUAL_SCORES]
    columns = pick_columns(source, names + other_keys, ["image_id"], ["category_id"])
    if other_keys := [name for name in columns.names if name in other_keys]:
        batches = list(read_annotations(path, text, other_keys))
    header = replace(
        header,
        has_outlines=any(len(batch.coordinates) for batch in batches),
        has_masks=any(batch.has_counts for batch in batches)
        and any((batch.is_mask & ~batch.values["iscrowd"]).any() for batch in batches),
    )
    # An annotation is an object, whatever lies in its holes.
    return _Parsed(header, replace(columns, seeks_background=False), batches, isinstance(document, Document))


def _load(source: Source, parsed: _Parsed) -> Layer:
    asked, header, columns = source.geometry_column, parsed.header, parsed.columns
    if asked != AS_WRITTEN:
        asked = find_column(source, ["bbox", "segmentation"], "geometry_column")
    by_box = asked == "bbox" or not (asked or header.has_outlines or header.has_masks)
    header, has_counts = replace(header, box_format=by_box), any(batch.has_counts for batch in parsed.batches)
    sizes = np.zeros((sum(len(batch.ids) for batch in parsed.batches), 2), np.int64)  # of the decoded masks

    def rows_of(batch: Annotations) -> Rows:
        ids, extras = batch.ids, dict[str, np.ndarray]()
        if by_box and not has_counts:
            shapes, area = boxes_of(source.path, batch, np.arange(len(ids)))
        else:
            shapes, area, extras = shapes_of(source.path, batch, by_box, sizes[ids[0] : ids[-1] + 1])
        if source.explode:  # a part is not as large as its annotation
            extras.pop("result_area", None)
        if parsed.is_truth:  # pycocotools measures results itself
            area = np.where(np.isnan(batch.values["area"]), area, batch.values["area"])
        known = batch.values | {"area": area}
        values = {name: known[name] if name in known else np.full(len(ids), None) for name in columns.names}
        return Rows(shapes, ids, values, extras | {"crowd": known["iscrowd"], "stated_area": area})

    layer = load(source, header, columns, _map_ahead(rows_of, parsed.batches))
    named = [batch.values for batch in parsed.batches if "file_name" in batch.values]
    if named and not header.scene_files and columns.scene == "image_id":
        files = {
            pair
            for values in named
            for pair in zip(values["file_name"], values["image_id"].tolist(), strict=True)
        }
        layer = replace(layer, header=replace(layer.header, scene_files=_scene_files(source.path, files)))
    found, listed = layer.header.scene_names or (), header.scene_names or ()
    if listed and len(found) > len(listed):
        cause = f"an annotation is on image {found[len(listed)]}, which `images` doesn't list"
        raise InputError(source.path, cause, "list that image, or remove its annotations")
    layer = _with_mask_sizes(source, layer, sizes) if sizes.any() else layer
    return _in_id_order(layer) if found and not listed else layer


def _map_ahead(function: Callable[[Annotations], Rows], batches: list[Annotations]) -> Iterator[Rows]:
    """As `map`, in threads. Masks take longer to read than their truth, whose core would otherwise idle."""
    if len(batches) <= _AHEAD:
        yield from map(function, batches)
        return
    with ThreadPoolExecutor(_AHEAD, "scenescore-coco") as pool:
        begun = deque(pool.submit(function, batch) for batch in batches[:_AHEAD])
        for batch in batches[_AHEAD:]:
            begun.append(pool.submit(function, batch))
            yield begun.popleft().result()
        yield from (future.result() for future in begun)


def _scene_files(path: str, files: set[tuple[str | None, Id]]) -> dict[str, str]:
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
    names = as_text(objects([image.id for image in images])).tolist()
    by_name = dict(zip(names, images, strict=True))
    if len(by_name) < len(images):
        raise InputError(path, "two of its `images` have the same id", "give each image an id of its own")
    categories = decode(path, document.categories, list[_Category])
    class_ids = as_text(objects(category.id for category in categories))
    class_names = as_text(objects(category.name or category.id for category in categories))
    return replace(
        header,
        scene_names=tuple(names[place] for place in _id_order(names)),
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


def _id_order(names: Sequence[str]) -> list[int]:
    """The positions of the ids once they are sorted: numbers by value, before any text."""
    values = [int(name) if name.removeprefix("-").isdecimal() and len(name) < 100 else inf for name in names]
    return sorted(sorted(range(len(names)), key=names.__getitem__), key=values.__getitem__)


def _in_id_order(layer: Loaded) -> Loaded:
    found = layer.header.scene_names or ()
    order = _id_order(found)
    ranks = np.argsort(order)
    header = replace(layer.header, scene_names=tuple(found[place] for place in order))
    return Loaded(header, layer.features, ranks[layer.scenes], ranks[layer.skipped_scenes])


def _with_mask_sizes(source: Source, layer: Loaded, sizes: np.ndarray) -> Loaded:
    """Check each mask against its image. Where the file gives an image no size, its first mask does."""
    header, ids = layer.header, feature_ids(source, layer.features.ids)
    names: tuple[str | None, ...] = header.scene_names or (None,)
    scenes = layer.scenes if header.scene_names else np.zeros(len(ids), np.int64)
    is_mask = sizes[ids, 0] > 0
    ids, scenes = ids[is_mask], scenes[is_mask]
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
