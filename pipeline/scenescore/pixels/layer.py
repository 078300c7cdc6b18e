"""One raster input's part of a tile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layer:
    values: np.ndarray  # (bands, rows, columns), as stored
    valid: np.ndarray | None  # the pixels that have a value or a label; None means all
    marked: np.ndarray | None  # the pixels under nodata, NaN, alpha or a mask band; None means none
    masks: Sequence[np.ndarray] = ()  # each class's pixels, if the raster holds labels or ids
