"""YOLO text: a line of `class cx cy w h [score]` for each box, in shares of the image's size."""

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.vector.checks import check_track_ids, check_yolo_classes, check_yolo_order
from scenescore.io.vector.columns import as_number, as_numbers, objects, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.limits import MAX_ANNOTATION_BYTES, read_utf8
from scenescore.io.vector.loaded import load, load_nothing
from scenescore.io.vector.rows import Rows, checked_boxes

_NAMES = "class", "cx", "cy", "w", "h", "score"
_SCORE_SECOND = "class", "score", "cx", "cy", "w", "h"
_FURTHEST = 1.5  # a detector's box may hang over the image's edge


def open_layer(source: Source) -> Layer:
    path = source.path
    header = VectorHeader(in_pixels=True, relative=True, box_format=True, numbered_classes=True)
    lines = [line.split() for line in read_utf8(path, MAX_ANNOTATION_BYTES).decode().splitlines()]
    table = [cells for cells in lines if cells]
    if not table:
        return load_nothing(header)
    for number, cells in enumerate(lines, 1):
        if cells and (len(cells) not in (5, 6) or len(cells) != len(table[0])):
            cause = f"line {number} has {len(cells)} values: {' '.join(cells)[:60]!r}"
            raise InputError(
                path, cause, "write `class cx cy w h`, with a score after it on every line or on none"
            )

    ids = np.arange(len(table))
    place = (source.score_column or "").lower() if len(table[0]) == 6 else ""
    names = _SCORE_SECOND if place == "second" else _NAMES
    values = dict(zip(names, map(objects, zip(*table, strict=True)), strict=False))
    numbers = np.column_stack([as_numbers(path, name, values[name], ids) for name in _NAMES[1:5]])
    check_yolo_classes(path, values["class"])
    if place in ("second", "last"):
        source = source.model_copy(update={"score_column": "score"})
    elif "score" in values and place != "score":
        last = np.array([as_number(value) for value in values["score"]])
        check_yolo_order(path, np.column_stack([numbers, last]))
        check_track_ids(source, last)
    if np.abs(numbers).max() > _FURTHEST:
        cause = f"it holds the coordinate {np.abs(numbers).max():g}, but YOLO's run from 0 to 1"
        raise InputError(path, cause, "divide by the image's width and height, or write a CSV of pixel boxes")
    centres, halves = numbers[:, :2], numbers[:, 2:] / 2
    shapes = checked_boxes(path, np.hstack([centres - halves, centres + halves]), ids)
    return load(source, header, pick_columns(source, list(values)), [Rows(shapes, ids, values)])
