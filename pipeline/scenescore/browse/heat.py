"""The heat map: how many errors lie in each cell of the screen."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from scenescore.browse.query import COUNTS, Query
from scenescore.geometry.grouping import places_in_runs

_CELL_PIXELS = 10


def heat_cells(query: Query, batches: Iterable[tuple[Any, Any, Any, Any]]) -> dict[str, Any]:
    """Each batch has points' x and y, their positions in `COUNTS`, and their weights or None.

    Cells are fixed on the map, so they keep still while the map is dragged.
    """
    side = _cell_side(query)
    left, top, right, bottom = (math.floor(edge / side) for edge in query.box)
    shape = len(COUNTS), bottom - top + 1, right - left + 1
    counts = np.zeros(math.prod(shape))
    for x, y, layer, weights in batches:
        column = (x / side - left).clip(0, shape[2] - 1).astype(np.intp)
        row = (y / side - top).clip(0, shape[1] - 1).astype(np.intp)
        counts += np.bincount((layer * shape[1] + row) * shape[2] + column, weights, len(counts))
    table = counts.reshape(shape)
    rows, columns = np.nonzero(table.any(axis=0))
    cells = np.column_stack([columns + left, rows + top, *table[:, rows, columns]])
    return {"side": side, "cells": np.ceil(cells).astype(np.int64).tolist()}


def spread_cells(query: Query, boxes: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    """The heat map of boxes, each of whose `counts` is shared among the cells that it covers."""
    side = _cell_side(query)
    first = np.rint(boxes[:, :2] / side)
    end = np.maximum(np.rint(boxes[:, 2:] / side), first + 1)
    shares = counts / (end - first).prod(axis=1, keepdims=True)
    in_view = np.floor(np.divide(query.box[:2], side)), np.floor(np.divide(query.box[2:], side)) + 1
    first, end = first.clip(*in_view), end.clip(*in_view)
    columns, rows = (end - first).astype(np.intp).T
    box = np.repeat(np.arange(len(boxes)), columns * rows)
    row, column = np.divmod(places_in_runs(box), columns[box])
    x, y = (first[box, 0] + column + 0.5) * side, (first[box, 1] + row + 0.5) * side
    return heat_cells(query, ((x, y, layer, shares[box, layer]) for layer in range(len(COUNTS))))


def _cell_side(query: Query) -> float:
    return 2.0 ** round(math.log2(query.pixel * _CELL_PIXELS))
