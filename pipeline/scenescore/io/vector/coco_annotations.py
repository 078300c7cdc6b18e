"""The annotations of a COCO file as arrays, and the boxes, outlines and masks that they state."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from scenescore.errors import InputError
from scenescore.geometry.instance_masks import with_points
from scenescore.geometry.measure import measure
from scenescore.geometry.polygons import Shapes, box_shapes, concat_shapes, run_members, starts_of
from scenescore.io.vector.columns import objects
from scenescore.io.vector.json_columns import (
    FALSE,
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    TEXT,
    TRUE,
    Values,
    record_batches,
)
from scenescore.io.vector.json_files import decode
from scenescore.io.vector.rows import checked_boxes, ring_shapes
from scenescore.io.vector.run_lengths import HOW_TO_ENCODE, mask_outlines, mask_sizes

Id = int | float | str
_FEWEST_ROWS = 8  # of a mask that was saved as nested lists, where each row passes for a polygon


class _RunLengths(Struct):
    size: tuple[float, float] | None = None  # height and width
    counts: str | list[float] | None = None


class _Annotation(Struct):
    """msgspec decodes a batch as these only to put a fault into words."""

    image_id: Id
    category_id: Id | None = None
    bbox: tuple[float, ...] | None = None
    segmentation: list[tuple[float, ...] | float] | _RunLengths | None = None
    area: float | None = None
    iscrowd: float | bool | None = None
    score: Any = None
    file_name: str | None = None


@dataclass(frozen=True)
class Annotations:
    """A batch of annotations, as they are written."""

    ids: np.ndarray  # their positions in the file
    ends: list[bytes]  # the text of the first and the last
    values: dict[str, np.ndarray]  # by key; `area` is NaN where there is none, and `iscrowd` is boolean
    boxes: np.ndarray  # left, top, width and height; NaN unless `bbox` is four numbers
    has_box: np.ndarray  # whether `bbox` stands for a box, however many numbers it has
    coordinates: np.ndarray  # x, y, x, y and so on, of one ring after another
    ring_starts: np.ndarray
    annotation_starts: np.ndarray  # into the rings
    is_mask: np.ndarray
    sizes: np.ndarray  # (masks, 2), as `size` states them
    counts: Values  # of the masks
    has_counts: bool

    @property
    def nbytes(self) -> int:
        return self.coordinates.nbytes + self.counts.text.nbytes + 100 * len(self.ids)


def read_annotations(path: str, text: bytes | Raw, other_keys: Sequence[str]) -> Iterator[Annotations]:
    """`other_keys` are those that COCO doesn't define, such as `confidence`."""
    first = 0
    for batch, members in record_batches(
        text, [*dict.fromkeys([*_Annotation.__struct_fields__, *other_keys])]
    ):
        try:
            yield _parsed(batch, members, np.arange(first, first + len(batch)), other_keys)
        except (msgspec.DecodeError, UnicodeDecodeError):
            for kind in (_Annotation, Any):
                decode(path, batch.as_list().text.tobytes(), list[kind], first)  # type: ignore[valid-type]
            raise
        first += len(batch)


def _expect(fitting: np.ndarray) -> None:
    if not fitting.all():
        raise msgspec.ValidationError("a value is of the wrong type")


def _numbers_in(lists: Values) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all the lists, and how many each has."""
    items, lengths = lists.items()
    _expect(items.are(NUMBER))
    return items.numbers(), lengths


def _column(values: Values) -> np.ndarray:
    if (integers := values.integers()) is not None:
        return integers
    decoded = values.decoded()
    if set(map(type, decoded)) == {int}:
        with suppress(OverflowError):
            return np.array(decoded, np.int64)
    return objects(decoded)


def _parsed(
    batch: Values, members: dict[str, Values], ids: np.ndarray, other_keys: Sequence[str]
) -> Annotations:
    for key, kinds in (
        ("image_id", NUMBER | TEXT),
        ("category_id", NUMBER | TEXT | NULL),
        ("bbox", LIST | NULL),
        ("segmentation", LIST | OBJECT | NULL),
        ("area", NUMBER | NULL),
        ("iscrowd", NUMBER | TRUE | FALSE | NULL),
        ("file_name", TEXT | NULL),
    ):
        _expect(members[key].are(kinds))
    crowd, scores, segmentations = members["iscrowd"], members["score"], members["segmentation"]
    values = {key: _column(members[key]) for key in ("image_id", "category_id")}
    values |= {"area": members["area"].numbers(), "iscrowd": crowd.are(TRUE) | (abs(crowd.numbers()) > 0)}
    if scores.present.any():
        values["score"] = scores.numbers() if scores.are(NUMBER).all() else objects(scores.decoded())
    if members["file_name"].present.any():
        values["file_name"] = objects(members["file_name"].decoded())
    values |= {key: objects(members[key].decoded()) for key in other_keys}

    parts, part_counts = segmentations.items()
    _expect(parts.are(LIST | NUMBER))
    sides, lengths = _numbers_in(members["bbox"])
    if (lengths == 4).all():
        boxes = sides.reshape(-1, 4)
    else:
        boxes = np.full((len(ids), 4), np.nan)
        boxes[lengths == 4] = sides[np.repeat(lengths == 4, lengths)].reshape(-1, 4)
    # Beside a segmentation, a box of zeros stands for a box that nobody worked out.
    has_box = (lengths > 0) & (part_counts == 0) & ~segmentations.are(OBJECT)
    if not has_box.all():
        has_box |= _totals(sides != 0, lengths) > 0
    coordinates, ring_starts, starts = _rings(segmentations, parts, part_counts)
    ends = [batch.text[batch.starts[end] : batch.ends[end]].tobytes() for end in (0, -1)]
    return Annotations(
        ids, ends, values, boxes, has_box, coordinates, ring_starts, starts, *_masks(segmentations)
    )


def _totals(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.diff(starts_of(values)[starts_of(lengths)])


def _rings(
    segmentations: Values, parts: Values, part_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Annotations` that hold the outlines."""
    if (bare := parts.are(NUMBER)).any():  # some tools leave out the outer list
        is_flat = (_totals(bare, part_counts) == part_counts) & (part_counts > 0)
        firsts = starts_of(part_counts)[:-1][is_flat]
        parts = Values(parts.text, parts.starts.copy(), parts.ends.copy())
        parts.starts[firsts], parts.ends[firsts] = segmentations.starts[is_flat], segmentations.ends[is_flat]
    coordinates, lengths = _numbers_in(parts)
    return coordinates, starts_of(lengths[lengths > 0]), starts_of(lengths > 0)[starts_of(part_counts)]


def _masks(segmentations: Values) -> tuple[np.ndarray, np.ndarray, Values, bool]:
    """The fields of `Annotations` that hold the masks."""
    is_mask = segmentations.are(OBJECT)
    size, counts = segmentations.take(is_mask).members(["size", "counts"]).values()
    sides, lengths = _numbers_in(size)
    _expect((size.are(NULL) | (lengths == 2)) & counts.are(TEXT | LIST | NULL))
    sizes = np.zeros((len(size), 2))
    sizes[lengths == 2] = sides.reshape(-1, 2)
    has_text = counts.are(TEXT) & (counts.ends - counts.starts > len('""'))
    filled = (lengths == 2) | has_text | (_numbers_in(counts)[1] > 0)  # some tools write `{}` for none
    is_mask[is_mask] = filled
    return is_mask, sizes[filled], counts.take(filled).as_list(), bool(counts.present.any())


def shapes_of(
    path: str, batch: Annotations, by_box: bool, sizes: np.ndarray
) -> tuple[Shapes, np.ndarray, dict[str, np.ndarray]]:
    """The shapes, their areas, and columns for `Features`. The masks that it decodes fill in `sizes`."""
    left, top, width, height = batch.boxes.T
    result_area = np.where((left != 0) | (top != 0) | (width != 0) | (height != 0), width * height, np.nan)
    is_mask = batch.is_mask & np.isnan(result_area) if by_box else batch.is_mask
    parts, area, is_empty = [], np.empty(len(is_mask)), np.zeros(len(is_mask), bool)
    if not is_mask.all():
        shapes, area[~is_mask] = (boxes_of if by_box else _outlines)(path, batch, np.flatnonzero(~is_mask))
        parts.append(shapes)
    if is_mask.any():
        wanted, ids = is_mask[batch.is_mask], batch.ids[is_mask]
        sizes[is_mask] = mask_sizes(path, batch.sizes[wanted], ids)
        written = decode(path, batch.counts.take(wanted).as_list().text.data, list[str | list[float] | None])
        shapes = mask_outlines(path, [counts or "" for counts in written], sizes[is_mask], ids)
        is_empty[is_mask] = np.diff(shapes.shape_starts) == 0
        shapes = with_points(shapes, (sizes[is_mask, ::-1] + 1) // 2)
        area[is_mask] = measure(shapes).area
        result_area = np.where(is_mask & np.isnan(result_area), area, result_area)
        parts.append(box_shapes(shapes.bounds) if by_box else shapes)
    if len(parts) > 1:
        shapes = concat_shapes(parts).take(np.argsort(np.argsort(is_mask, kind="stable")))
    else:
        shapes = parts[0]
    return shapes, area, {"result_area": result_area, "is_mask": is_mask & (not by_box), "is_empty": is_empty}


def boxes_of(path: str, batch: Annotations, rows: np.ndarray) -> tuple[Shapes, np.ndarray]:
    """The rectangles and their areas. An annotation without a box gives its outline's envelope."""
    bounds = batch.boxes.take(rows, axis=0)
    if (unboxed := ~batch.has_box[rows]).any():
        bounds[unboxed] = _envelopes(batch, rows[unboxed])
    if (wrong := np.isnan(bounds[:, 1])).any():
        cause = f"feature {batch.ids[rows[wrong.argmax()]]} has no `bbox` of four numbers"
        raise InputError(path, cause, "write it as [left, top, width, height]")
    area = bounds[:, 2] * bounds[:, 3]
    for axis in (0, 1):
        bounds[:, 2 + axis] += bounds[:, axis]
    return checked_boxes(path, bounds, batch.ids[rows]), area


def _envelopes(batch: Annotations, rows: np.ndarray) -> np.ndarray:
    """As `Annotations.boxes`."""
    rings, starts = run_members(batch.annotation_starts, rows)
    members, ring_starts = run_members(batch.ring_starts, rings)
    axes = (np.arange(len(members)) - np.repeat(ring_starts[:-1], np.diff(ring_starts))) % 2
    cells = 2 * np.repeat(np.arange(len(rows)), np.diff(ring_starts[starts])) + axes
    low, high = np.full((2, 2 * len(rows)), np.nan)
    np.fmin.at(low, cells, batch.coordinates[members])
    np.fmax.at(high, cells, batch.coordinates[members])
    return np.hstack([low.reshape(-1, 2), (high - low).reshape(-1, 2)])


def _outlines(path: str, batch: Annotations, rows: np.ndarray) -> tuple[Shapes, np.ndarray]:
    """The outlines and their areas. An annotation without one gives its box. `rows` are all but masks."""
    ring_counts, lengths = np.diff(batch.annotation_starts)[rows], np.diff(batch.ring_starts)
    boxes = boxes_of(path, batch, rows[ring_counts == 0])[0]
    for row in rows[ring_counts >= _FEWEST_ROWS].tolist():
        first, end = batch.ring_starts[batch.annotation_starts[row : row + 2]]
        if np.isin(batch.coordinates[first:end], (0, 1, 255)).all():
            cause = f"the segmentation of feature {batch.ids[row]} lists a mask's pixels, and no vertices"
            raise InputError(path, cause, HOW_TO_ENCODE)
    if (odd := lengths % 2).any():
        position = batch.ids[np.searchsorted(batch.annotation_starts, odd.argmax(), "right") - 1]
        cause = f"the outline of feature {position} has an odd number of coordinates"
        raise InputError(path, cause, "write it as [[x, y, x, y, ...]]")
    rings = ring_shapes(batch.coordinates.reshape(-1, 2), lengths // 2)
    if len(boxes):
        is_box = np.repeat(ring_counts == 0, np.maximum(ring_counts, 1))
        rings = concat_shapes([rings, boxes]).take(np.argsort(np.argsort(is_box, kind="stable")))
    xy, ring_starts, shape_starts = rings.xy, rings.ring_starts, starts_of(np.maximum(ring_counts, 1))
    crossed = np.append(xy[:-1, 0] * xy[1:, 1] - xy[1:, 0] * xy[:-1, 1], 0)
    crossed[ring_starts[1:] - 1] = 0
    area = np.add.reduceat(np.abs(np.add.reduceat(crossed, ring_starts[:-1])) / 2, shape_starts[:-1])
    return Shapes(xy, ring_starts, rings.part_starts, shape_starts), area
