"""Shapes together with what a file says about each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from scenescore.geometry.polygons import Shapes, concat_shapes, no_shapes, slice_shapes


@dataclass(frozen=True)
class Features:
    """Valid, non-empty shapes in file order. A column that the file lacks is None."""

    shapes: Shapes
    ids: np.ndarray  # int64: unique within a file, and rising in file order
    repaired: np.ndarray  # bool
    scores: np.ndarray | None = None  # float64
    labels: np.ndarray | None = None  # str objects: the class, or a region's name
    crowd: np.ndarray | None = None  # bool: COCO's iscrowd
    difficult: np.ndarray | None = None  # bool: Pascal VOC's difficult
    stated_area: np.ndarray | None = None  # float64: COCO's area, which decides its size ranges
    result_area: np.ndarray | None = None  # float64: what decides them for a detection, or NaN
    is_mask: np.ndarray | None = None  # bool: the outline is that of a run-length mask's pixels
    is_point: np.ndarray | None = None  # bool
    is_empty: np.ndarray | None = None  # bool: a mask without pixels, whose shape only stands in for it
    share_inside: np.ndarray | None = None  # float64: how much of a raster's detection is in the valid area
    attributes: np.ndarray | None = None  # dicts: the columns that an export asked for
    # This is not a column. It has the ids of the null, point and line features that the reader left out.
    skipped: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.ids)

    def columns(self) -> dict[str, np.ndarray]:
        named = {column.name: getattr(self, column.name) for column in fields(self)[1:-1]}
        return {name: column for name, column in named.items() if column is not None}

    def take(self, which: np.ndarray) -> "Features":
        columns = {name: column[which] for name, column in self.columns().items()}
        return Features(self.shapes.take(which), **columns, skipped=self.skipped)

    def slice(self, first: int, end: int) -> "Features":
        """Consecutive features, which share their arrays with the whole."""
        if end - first == len(self):
            return self
        columns = {name: column[first:end] for name, column in self.columns().items()}
        return Features(slice_shapes(self.shapes, first, end), **columns, skipped=self.skipped)

    def with_xy(self, xy: np.ndarray) -> "Features":
        return replace(self, shapes=self.shapes.with_xy(xy))


def no_features() -> Features:
    return Features(no_shapes(), np.empty(0, np.int64), np.empty(0, bool))


def concat_features(batches: Sequence[Features], shapes: Shapes | None = None) -> Features:
    """Join batches that have the same columns, or no rows. Their `shapes` may have been joined already."""
    filled = [batch for batch in batches if len(batch)] or list(batches[:1]) or [no_features()]
    skipped = np.concatenate([batch.skipped for batch in batches or filled])
    shapes = concat_shapes([batch.shapes for batch in filled]) if shapes is None else shapes
    if len(filled) == 1:
        return replace(filled[0], shapes=shapes, skipped=skipped)
    columns = {
        name: np.concatenate([getattr(batch, name) for batch in filled]) for name in filled[0].columns()
    }
    return Features(shapes, **columns, skipped=skipped)
