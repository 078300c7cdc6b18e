"""YOLO text: on each line a class, a box or an outline in shares of the image, and any score and track id."""

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.polygons import Shapes, concat_shapes, run_members, starts_of
from scenescore.io.crs import is_none
from scenescore.io.vector import dota
from scenescore.io.vector.checks import check_track_ids, check_yolo_classes, check_yolo_order
from scenescore.io.vector.columns import find_column, objects, pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.limits import MAX_ANNOTATION_BYTES
from scenescore.io.vector.loaded import load, load_nothing
from scenescore.io.vector.rows import Rows, checked_boxes, ring_shapes
from scenescore.io.vector.text_lines import Line, numbers_in, read_lines

_BOX = "cx", "cy", "w", "h"
_FURTHEST = 1.5  # a detector's box may hang over the image's edge
_SPECK = 0.03  # of the image's side: the most by which the two points of a collapsed outline lie apart
_SPIKE = 2  # times the size of the rest of an outline
_SLACK = 0.005  # of the image's side, for rounding
_LAYOUT = "write `class cx cy w h` or `class x1 y1 … xn yn`, with a score after it on every line or on none"


def open_layer(source: Source) -> Layer:
    """YOLO, or DOTA's labels, which go by the same ending."""
    path = source.path
    lines = list(read_lines(path, MAX_ANNOTATION_BYTES))
    if not lines:
        return load_nothing(
            VectorHeader(in_pixels=True, relative=True, box_format=True, numbered_classes=True)
        )
    if not source.format and dota.fits(lines[0]):
        return dota.load_lines(source, lines)

    values = {"class": objects(line.cells[0] for line in lines)}
    numbers, counts = (
        numbers_in(path, lines, slice(1, None)),
        np.array([len(line.cells) - 1 for line in lines]),
    )
    if (unlike := counts % 2 != counts[0] % 2).any():
        raise lines[unlike.argmax()].wrong_count(path, _LAYOUT)
    check_yolo_classes(path, values["class"])
    starts, place = starts_of(counts), (source.score_column or "").lower()
    is_coordinate = np.ones(len(numbers), bool)
    if counts[0] % 2:
        if place == "second" and counts.max() > 5:
            raise InputError(path, "it holds outlines, whose score comes last", "remove `score_column`")
        at_score = starts[:-1] if place == "second" else starts[1:] - 1
        values["score"], is_coordinate[at_score] = numbers[at_score], False
        if place not in ("second", "last", "score"):
            if (counts == 5).all():
                check_yolo_order(path, numbers.reshape(-1, 5))
            check_track_ids(source, values["score"])
    elif counts.max() > 4 and counts.min() > 0 and _has_track_ids(source, lines, numbers[starts[1:] - 1]):
        values["score"] = numbers[starts[1:] - 2]
        is_coordinate[starts[1:] - 2] = is_coordinate[starts[1:] - 1] = False
    if "score" in values and place in ("second", "last"):
        source = source.model_copy(update={"score_column": "score"})

    numbers, counts = numbers[is_coordinate], np.diff(starts_of(is_coordinate)[starts])
    if (furthest := np.abs(numbers).max(initial=0)) > _FURTHEST:
        cause = f"it holds the coordinate {furthest:g}, but YOLO's run from 0 to 1"
        fix = (
            "divide by the image's width and height, or write a CSV of pixel boxes; DOTA takes `format: dota`"
        )
        raise InputError(path, cause, fix)
    if not source.geometry_column and (counts == counts[0]).all() and counts[0] > 4:
        _check_are_outlines(source, numbers.reshape(len(lines), -1), "score" in values)
    is_box = _boxes_among(source, lines, numbers, counts, "score" in values)
    if only_boxes := bool(is_box.all()):
        values |= dict(zip(_BOX, numbers.reshape(-1, 4).T, strict=True))
    header = VectorHeader(
        in_pixels=True,
        relative=True,
        box_format=only_boxes,
        outline_format=not only_boxes,
        numbered_classes=True,
    )
    rows = Rows(_shapes(path, numbers, counts, is_box), np.arange(len(lines)), values)
    return load(source, header, pick_columns(source, list(values)), [rows])


def _has_track_ids(source: Source, lines: list[Line], last: np.ndarray) -> bool:
    """An even count of numbers ends in a vertex, or in a score and a track id, which counts from 1."""
    if (last % 1).any() or last.min() < 1:
        return False
    if last.max() > 1:
        return True
    if len(lines) > 1 or is_none(source.score_column):  # no two objects of an image share an id
        return False
    if source.score_column is None:
        cause = (
            "its only line ends in 1, which may be a vertex on the image's edge, or a track id after a score"
        )
        fix = "set `score_column: none` if the lines have no score, or `score_column: last` if they do"
        raise InputError(source.path, cause, fix)
    return True


def _check_are_outlines(source: Source, numbers: np.ndarray, scored: bool) -> None:
    """Other numbers that pass for a vertex make a spike, which leads far away from the rest of the line."""
    confirm = "set `geometry_column: segmentation` if they are outlines"
    if any(_are_keypoints(numbers, step) for step in (2, 3)):
        cause = "its lines fit a box and its keypoints better than outlines"
        raise InputError(source.path, cause, f"keep only each line's class, box and any score, or {confirm}")
    if len(numbers) == 1 and numbers[0, -1] == 1 and not scored:
        rest = numbers[0, :-2].reshape(-1, 2)
        is_spike = 1 - rest[:, 1].max() > _SPIKE * np.ptp(rest, axis=0).max()
        if _lie_in_image(numbers) if len(rest) == 2 else is_spike:
            cause = "its only line seems to end in a score and the track id 1, and not in a vertex"
            raise InputError(source.path, cause, f"delete those two numbers, or {confirm}")


def _are_keypoints(numbers: np.ndarray, step: int) -> bool:
    """Whether the lines are boxes that hold their points, which take `step` numbers each."""
    if (numbers.shape[1] - 4) % step or numbers.shape[1] < 4 + 2 * step or not _lie_in_image(numbers):
        return False
    centres, sizes = numbers[:, :2], numbers[:, 2:4]
    points = numbers[:, 4:].reshape(len(numbers), -1, step)[..., :2]
    held = (np.abs(points - centres[:, None]) <= sizes[:, None] / 2 + _SLACK).all(axis=2)
    hidden = ~points.any(axis=2)
    # In an outline, the box's size would be the second vertex. No turned box has one so far from the rest.
    is_spike = (np.abs(sizes - centres) > _SPIKE * (sizes / 2 + _SLACK)).any(axis=1)
    fits = held | hidden
    # A few keypoints may stray, but not the first: in an outline that is the second vertex's neighbour.
    nearly_fit = is_spike & fits[:, 0] & (fits.mean(axis=1) > 0.75)
    return bool((fits.all() and is_spike.any()) or nearly_fit.mean() >= 0.5)


def _lie_in_image(numbers: np.ndarray) -> bool:
    """Whether the first four numbers of every line make a box within the image."""
    return bool((np.abs(numbers[:, :2] - 0.5) + numbers[:, 2:4] / 2 <= 0.5 + _SLACK).all())


def _boxes_among(
    source: Source, lines: list[Line], numbers: np.ndarray, counts: np.ndarray, scored: bool
) -> np.ndarray:
    """Which lines are boxes. Four numbers may also be an outline that has collapsed to two points."""
    asked = find_column(source, ["bbox", "segmentation"], "geometry_column")
    if counts.max() < 4 and not (scored or asked):
        raise lines[0].wrong_count(source.path, _LAYOUT)
    if (counts == 4).any() and (counts < 4).any() and counts.max() == 4 and not asked:
        raise lines[counts.argmin()].wrong_count(source.path, _LAYOUT)
    is_box = (counts == 4) & (asked != "segmentation")
    if asked or is_box.all() or not is_box.any():
        return is_box
    fours = numbers[run_members(starts_of(counts), np.flatnonzero(is_box))[0]].reshape(-1, 4)
    is_speck = np.abs(fours[:, :2] - fours[:, 2:]).max(axis=1) <= _SPECK
    if scored and is_speck.all():  # a model writes outlines or boxes, and only annotators mix them
        return np.zeros(len(lines), bool)
    if scored or is_speck.any():
        number = lines[np.flatnonzero(is_box)[is_speck.argmax()]].number
        cause = f"line {number} has four coordinates among outlines, which may be a box or just two points"
        fix = "set `geometry_column: bbox` if such lines are boxes, or `geometry_column: segmentation` if not"
        raise InputError(source.path, cause, fix)
    return is_box


def _shapes(path: str, numbers: np.ndarray, counts: np.ndarray, is_box: np.ndarray) -> Shapes:
    in_box = np.repeat(is_box, counts)
    centres, sizes = np.hsplit(numbers[in_box].reshape(-1, 4), 2)
    boxes = checked_boxes(path, np.hstack([centres - sizes / 2, centres + sizes / 2]), np.flatnonzero(is_box))
    if is_box.all():
        return boxes
    outlines = ring_shapes(numbers[~in_box].reshape(-1, 2), counts[~is_box] // 2)
    return concat_shapes([outlines, boxes]).take(np.argsort(np.argsort(is_box, kind="stable")))
