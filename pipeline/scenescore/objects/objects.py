"""Truths or detections of many scenes, ready to be matched."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from scenescore.geometry.polygons import Shapes, box_shapes, concat_shapes, no_shapes, only_some, slice_shapes


@dataclass(frozen=True)
class Objects:
    """Each scene's coordinates are in its own georef. Matching takes them by scene and then by id."""

    shapes: Shapes
    uncut: Shapes  # the outlines that clipping changed, as they were; the others have no part
    scene: np.ndarray  # int32
    label: np.ndarray  # int32
    name_digest: np.ndarray  # int32: of the class that its file names, even if the run has no classes
    ids: np.ndarray  # int64
    scores: np.ndarray  # NaN where there is none
    native_area: np.ndarray  # in the georef's units
    area: np.ndarray  # m², or px² without a CRS; NaN for a point
    pixel_area: np.ndarray  # NaN where nothing gives a pixel's size
    centroid: np.ndarray  # (objects, 2)
    traced: np.ndarray  # bool: it comes from a raster
    ignore_reason: np.ndarray  # int8: the Kind for which it is ignored, or 0
    share: np.ndarray  # of the whole shape's area that is in the valid area
    is_box: np.ndarray  # bool: it was an upright rectangle before clipping
    is_empty: np.ndarray  # bool: a mask without pixels, which lies nowhere and so is near nothing
    sides: np.ndarray  # `box_sides` before clipping, or (objects, 0, 0) where they are not known or needed

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, which: np.ndarray) -> "Objects":
        if which.dtype == bool and which.all():
            return self
        rows = np.flatnonzero(which) if which.dtype == bool else which
        return Objects(
            self.shapes.take(rows),
            self.uncut.take(rows),
            *(getattr(self, name).take(rows, axis=0) for name in _COLUMNS),
        )

    def slice(self, first: int, end: int) -> "Objects":
        """Consecutive objects, which share their memory with the whole."""
        shapes, uncut = (slice_shapes(shapes, first, end) for shapes in (self.shapes, self.uncut))
        return Objects(shapes, uncut, *(getattr(self, name)[first:end] for name in _COLUMNS))

    def in_order(self) -> "Objects":
        """By scene and then by id."""
        scenes, ids = np.diff(self.scene), np.diff(self.ids)
        if ((scenes > 0) | ((scenes == 0) & (ids > 0))).all():
            return self
        return self.take(np.lexsort([self.ids, self.scene]) if scenes.any() else np.argsort(self.ids))

    def without_sides(self) -> "Objects":
        return replace(self, sides=np.empty((len(self), 0, 0)))

    def with_sides(self) -> "Objects":
        """For objects that are all parallelograms. Upright boxes get sides of length 1."""
        return self if self.sides.size else replace(self, sides=np.tile(np.eye(2), (len(self), 1, 1)))

    def as_read(self) -> Shapes:
        """The outlines before clipping."""
        rows, was_cut = np.arange(len(self)), np.diff(self.uncut.shape_starts) > 0
        return (
            concat_shapes([self.shapes, self.uncut]).take(rows + len(self) * was_cut)
            if was_cut.any()
            else self.shapes
        )

    def without_outlines(self) -> "Objects":
        """Each outline gives way to a stand-in of four vertices, by which its repeats can still be found.

        They are two corners of its bounds, its centroid, and a point that moves with its area.
        """
        bounds, reach = self.shapes.bounds, np.sqrt(self.native_area)[:, None] * [1, 0]
        xy = np.hstack([bounds, self.centroid, self.centroid + reach, bounds[:, :2]]).reshape(-1, 2)
        nothing = only_some(self.shapes, np.zeros(len(self), bool))
        return replace(self.without_sides(), shapes=box_shapes(bounds).with_xy(xy), uncut=nothing)


_COLUMNS = [column.name for column in fields(Objects)[2:]]


def no_objects() -> Objects:
    def empty(dtype: type, *shape: int) -> np.ndarray:
        return np.empty((0, *shape), dtype)

    identity = empty(np.int32), empty(np.int32), empty(np.int32), empty(np.int64)
    measures = empty(float), empty(float), empty(float), empty(float), empty(float, 2)
    return Objects(
        no_shapes(),
        no_shapes(),
        *identity,
        *measures,
        empty(bool),
        empty(np.int8),
        empty(float),
        empty(bool),
        empty(bool),
        empty(float, 0, 0),
    )


def concat_objects(parts: Sequence[Objects]) -> Objects:
    parts = [part for part in parts if len(part)]
    if len(parts) <= 1:
        return parts[0] if parts else no_objects()
    columns = (np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS)
    shapes, uncut = (concat_shapes([getattr(part, name) for part in parts]) for name in ("shapes", "uncut"))
    return Objects(shapes, uncut, *columns)
