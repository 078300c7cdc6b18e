"""Testing many bounds against many boxes, such as a batch of buildings against the cells of an `aoi`."""

import numpy as np

from scenescore.geometry.rtree import intersecting_pairs
from scenescore.jit import kernel

_CELLS = 256  # along each side of the grid that screens the bounds


def may_meet(bounds: np.ndarray, boxes: np.ndarray | None) -> np.ndarray:
    """Which bounds intersect a box, or are not known. Bounds that are inside out count as not known."""
    if boxes is None:
        return np.ones(len(bounds), bool)
    bounds = np.ascontiguousarray(bounds, np.float64)
    verdicts = np.empty(len(bounds), np.int8)
    _screen(bounds, np.ascontiguousarray(boxes, np.float64), np.zeros((_CELLS, _CELLS), np.int8), verdicts)
    meets, unsure = verdicts == 2, np.flatnonzero(verdicts == 1)
    meets[unsure[intersecting_pairs(bounds[unsure], boxes)[0]]] = True
    return meets


@kernel
def _cell(value: float, low: float, step: float) -> int:
    return int(min(max((value - low) / step, 0.0), _CELLS - 1.0))


@kernel
def _screen(bounds: np.ndarray, boxes: np.ndarray, grid: np.ndarray, verdicts: np.ndarray) -> None:
    """0 for bounds that miss every box, 2 for those that are kept, and 1 for those that need a closer look.

    A cell of the grid is 2 if a box covers it, and 1 if one only reaches into it.
    """
    left, low, right, high = np.inf, np.inf, -np.inf, -np.inf
    for i in range(len(bounds)):
        x0, y0, x1, y1 = bounds[i, 0], bounds[i, 1], bounds[i, 2], bounds[i, 3]
        known = 0 <= x1 - x0 < np.inf and 0 <= y1 - y0 < np.inf
        verdicts[i] = 0 if known else 2
        if known:
            left, low, right, high = min(left, x0), min(low, y0), max(right, x1), max(high, y1)
    across, up = max((right - left) / _CELLS, 1e-300), max((high - low) / _CELLS, 1e-300)
    for i in range(len(boxes)):
        x0, y0, x1, y1 = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        if x0 <= left and x1 >= right and y0 <= low and y1 >= high:
            verdicts[:] = 2
            return
        if x0 <= right and x1 >= left and y0 <= high and y1 >= low:
            first, last = _cell(x0, left, across), _cell(x1, left, across)
            bottom, top = _cell(y0, low, up), _cell(y1, low, up)
            for row in range(bottom, top + 1):
                for column in range(first, last + 1):
                    inside = bottom < row < top and first < column < last
                    grid[row, column] = max(grid[row, column], 2 if inside else 1)
    for i in range(len(bounds)):
        if not verdicts[i]:
            for row in range(_cell(bounds[i, 1], low, up), _cell(bounds[i, 3], low, up) + 1):
                for column in range(_cell(bounds[i, 0], left, across), _cell(bounds[i, 2], left, across) + 1):
                    verdicts[i] = max(verdicts[i], grid[row, column])
