"""The heat map: how many errors lie in each cell of the screen."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from scenescore.browse.query import Query

_CELL_PIXELS = 10
LAYERS = ("tp", "fp", "fn")


def heat_cells(
    query: Query, batches: Iterable[tuple[Any, Any, Any, Any]], least_side: float = 0
) -> dict[str, Any]:
    """Each batch has points' x and y, their positions in `LAYERS`, and their weights or None.

    Cells are fixed on the sheet, so they keep still while the map is dragged.
    """
    side = 2.0 ** round(math.log2(max(query.pixel * _CELL_PIXELS, least_side)))
    left, top, right, bottom = (math.floor(edge / side) for edge in query.box)
    shape = len(LAYERS), bottom - top + 1, right - left + 1
    counts = np.zeros(math.prod(shape))
    for x, y, layer, weights in batches:
        column = (x / side - left).clip(0, shape[2] - 1).astype(np.intp)
        row = (y / side - top).clip(0, shape[1] - 1).astype(np.intp)
        counts += np.bincount((layer * shape[1] + row) * shape[2] + column, weights, len(counts))
    table = counts.reshape(shape)
    rows, columns = np.nonzero(table.any(axis=0))
    cells = np.column_stack([columns + left, rows + top, *table[:, rows, columns]])
    return {"side": side, "cells": cells.astype(np.int64).tolist()}
