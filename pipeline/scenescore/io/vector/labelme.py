"""LabelMe JSON: the polygons, rectangles, circles and masks that were drawn on one image."""

import base64
import io
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Raw, Struct

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import Window
from scenescore.geometry.polygonize import component_outlines, find_runs
from scenescore.geometry.polygons import Shapes, concat_shapes, no_shapes, starts_of
from scenescore.io.vector.columns import pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.json_files import decode, image_sizes, read_json, value_columns
from scenescore.io.vector.loaded import load, load_nothing, with_classes_found
from scenescore.io.vector.rows import Rows, ring_shapes
from scenescore.io.vector.where import mentions

_POLYGONS = "polygon", "rotation", "oriented_rectangle"
_WITHOUT_AREA = "point", "points", "line", "linestrip"
_POINT_COUNTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,)}
_NO_OBJECTS = "__ignore__", "_background_"  # the labels that LabelMe's own converters reserve
_ANGLES = np.arange(128) * (np.pi / 64)  # so many vertices leave out 0.04% of a circle's area
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class _Shape(Struct, gc=False):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None

    @property
    def kind(self) -> str:
        return self.shape_type or "polygon"  # the first versions knew no other


class _Document(Struct, rename="camel"):
    shapes: Raw
    image_height: Any = None
    image_width: Any = None
    image_data: Raw = Raw(b"null")


def open_layer(source: Source) -> Layer:
    return load_labelme(source, read_json(source.path))


def load_labelme(source: Source, data: bytes) -> Layer:
    path = source.path
    document = decode(path, data, _Document)
    header = VectorHeader(in_pixels=True, image_sizes=_sizes(path, document))
    drawn: list[_Shape] = decode(path, document.shapes, list[_Shape], 0)
    if not drawn:
        return load_nothing(header)
    _check_meant(source, drawn)

    groups: dict[Hashable, list[int]] = defaultdict(list)
    for position, shape in enumerate(drawn):
        is_alone = shape.group_id is None or shape.kind in _WITHOUT_AREA
        groups[position if is_alone else (shape.label, shape.group_id)].append(position)
    parts = [[_parts(path, position, drawn[position]) for position in group] for group in groups.values()]
    part_counts = np.array([sum(len(shapes.part_starts) - 1 for shapes in group) for group in parts])
    joined = concat_shapes([shapes for group in parts for shapes in group])
    firsts = [group[0] for group in groups.values()]
    every = decode(path, document.shapes, list[dict[str, Any]])
    records = [
        every[at] | {"shape_type": drawn[at].kind, "points": None, "mask": None, "flags": None}
        for at in firsts
    ]
    values = value_columns(records)
    values.setdefault("group_id", np.full(len(firsts), None))
    rows = Rows(
        replace(joined, shape_starts=starts_of(part_counts)),
        np.array(firsts),
        values,
        closed_lines=np.array([_is_closed_line(drawn[at]) for at in firsts]),
    )
    columns = pick_columns(source, list(values), usual_labels=["label"])
    return with_classes_found(load(source, header, columns, [rows]))


def _check_meant(source: Source, drawn: list[_Shape]) -> None:
    """A `where` on the label, or on the type of shape, says what counts."""
    path = source.path
    for position, shape in enumerate(drawn):
        if shape.label in _NO_OBJECTS and not mentions(source, "label"):
            cause = f"feature {position} has the label {shape.label!r}, which marks no object"
            fix = (
                f"add `label NOT IN {_NO_OBJECTS}` to `where`; to leave their ground unscored, "
                f"also give the file as `ignore` with `where: label IN {_NO_OBJECTS}`"
            )
            raise InputError(path, cause, fix)
    if all(shape.kind in _WITHOUT_AREA for shape in drawn) and not mentions(source, "shape_type"):
        fix = f"add `shape_type NOT IN {_WITHOUT_AREA}` to `where` if such an image has no buildings"
        raise InputError(path, "it has only points and lines, which have no area", fix)


def _is_closed_line(shape: _Shape) -> bool:
    return shape.kind == "linestrip" and len(shape.points) >= 4 and shape.points[0] == shape.points[-1]


def _parts(path: str, position: int, shape: _Shape) -> Shapes:
    kind, xy = shape.kind, np.array(shape.points, np.float64).reshape(-1, 2)
    if kind in _WITHOUT_AREA:
        return no_shapes()
    if kind not in _POLYGONS and len(xy) not in _POINT_COUNTS.get(kind, ()):
        cause = f"feature {position} is a {kind[:40]!r} of {len(xy)} points, which LabelMe doesn't draw"
        raise InputError(path, cause, "draw it again as a polygon, a rectangle or a circle")
    if kind == "mask":
        return _mask_parts(path, position, shape, xy)
    if kind == "circle":
        xy = xy[0] + np.hypot(*(xy[1] - xy[0])) * _CIRCLE
    elif kind == "rectangle" and len(xy) == 2:
        (left, top), (right, bottom) = shape.points
        xy = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return ring_shapes(xy, np.array([len(xy)]))


def _mask_parts(path: str, position: int, shape: _Shape, corners: np.ndarray) -> Shapes:
    """The mask is a picture of the box whose first and last pixel the two points give."""
    first, last = np.trunc(corners.min(axis=0)), np.trunc(corners.max(axis=0))
    with _picture(path, f"the mask of feature {position}", shape.mask or "") as picture:
        # Dragging a shape leaves fractions in its corners, so the box may seem a pixel larger or smaller.
        if np.abs(last - first + 1 - picture.size).max() > 1:
            cause = "the mask of feature {} has {} × {} pixels, and its box has {:g} × {:g}"
            raise InputError(
                path, cause.format(position, *picture.size, *(last - first + 1)), "draw it again"
            )
        mask = np.asarray(picture if len(picture.getbands()) == 1 else picture.convert("L")) != 0
    if not mask.any():
        return no_shapes()
    runs = find_runs(Window(0, 0, *mask.shape), mask, None)
    outlines = component_outlines(runs)
    return outlines.with_xy(outlines.xy + first)


def _sizes(path: str, document: _Document) -> dict[str | None, tuple[int, int]]:
    """Early versions state no size, and only embed the image."""
    sizes = image_sizes(document.image_height, document.image_width)
    if sizes or not (text := decode(path, document.image_data, str | None)):
        return sizes
    with _picture(path, "its `imageData`", text) as picture:
        return image_sizes(picture.height, picture.width)


@contextmanager
def _picture(path: str, name: str, text: str) -> Iterator[Any]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG", "JPEG", "TIFF"]) as picture:
            yield picture
    except Image.DecompressionBombError:
        raise InputError(path, f"{name} is too large to decode", "annotate the image in tiles") from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(path, f"{name} is no picture in base64", "save the file again in LabelMe") from None
