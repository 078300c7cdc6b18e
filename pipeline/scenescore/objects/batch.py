"""Truths or detections of many scenes, ready to be matched."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from scenescore.geometry.polygons import Shapes, concat_shapes


@dataclass(frozen=True)
class Objects:
    """By scene and then in file order. Each scene's coordinates are in a frame of its own."""

    shapes: Shapes
    scene: np.ndarray  # int32
    label: np.ndarray  # int32
    ids: np.ndarray  # int64
    scores: np.ndarray  # NaN where there is none
    native_area: np.ndarray  # in the frame's units
    area: np.ndarray  # m², or px² without a CRS
    pixel_area: np.ndarray  # NaN where nothing gives a pixel's size
    centroid: np.ndarray  # (objects, 2)
    traced: np.ndarray  # bool: it comes from a raster
    ignore_reason: np.ndarray  # int8: the Kind for which it is ignored, or 0
    share: np.ndarray  # of the whole shape's area that is in the valid area

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, which: np.ndarray) -> "Objects":
        if which.dtype == bool and which.all():
            return self
        return Objects(self.shapes.take(which), *(getattr(self, name)[which] for name in _COLUMNS))


_COLUMNS = [column.name for column in fields(Objects)[1:]]


def concat_objects(batches: Sequence[Objects]) -> Objects:
    if len(batches) == 1:
        return batches[0]
    columns = (np.concatenate([getattr(batch, name) for batch in batches]) for name in _COLUMNS)
    return Objects(concat_shapes([batch.shapes for batch in batches]), *columns)
