"""A file whose rows are read when they are asked for, and kept nowhere."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from scenescore.config.schema import Source
from scenescore.geometry.polygons import Bounds
from scenescore.io.vector.columns import Columns
from scenescore.io.vector.header import VectorHeader
from scenescore.io.vector.points import PointSource
from scenescore.io.vector.rows import Rows, as_asked

PART_ROWS = 200_000  # about as many as one task reads
_MOST_COVERED = 0.2  # of the extent; beyond it, reading every row beats fetching rows by id

Span = tuple[int, int]  # the ids from the first up to, but without, the second


class Table(Protocol):
    """Boxes are rows of xmin, ymin, xmax and ymax in the file's coordinates. None stands for everywhere."""

    @property
    def header(self) -> VectorHeader:
        """With the rows before `where` as its count, and the extent if the file states one."""

    @property
    def columns(self) -> Columns: ...

    def spans(self, boxes: np.ndarray | None) -> Sequence[Span | None]:
        """Rising runs of rows that together hold all that meet a box. None is the whole file."""

    def rows(self, span: Span | None, boxes: np.ndarray | None) -> Iterator[Rows]:
        """In file order, at least the span's rows that meet a box."""


class _PointTable:
    def __init__(self, source: Source, table: Table) -> None:
        self.header, self.columns, self.spans = table.header, table.columns, table.spans
        self._source, self._table = source, table

    def rows(self, span: Span | None, boxes: np.ndarray | None) -> Iterator[Rows]:
        return (as_asked(self._source, rows) for rows in self._table.rows(span, boxes))


def table_as_asked(source: Source, table: Table) -> Table:
    """The table with its points as the shapes, if the source asks for those."""
    return _PointTable(source, table) if isinstance(source, PointSource) else table


def even_spans(first: int, end: int, rows: int) -> list[Span]:
    """The ids from `first` to `end`, which `rows` rows have, in runs of about `PART_ROWS` rows."""
    count = max(round(rows / PART_ROWS), 1)
    cuts = [first + (end - first) * part // count for part in range(count + 1)]
    return list(pairwise(cuts))


def spans_of(ids: np.ndarray) -> list[Span]:
    """Spans that each hold about `PART_ROWS` of some rising ids."""
    return [
        (int(ids[first]), int(ids[end - 1]) + 1) for first, end in even_spans(0, len(ids), len(ids)) if end
    ]


def boxes_worth_searching(extent: Bounds | None, boxes: np.ndarray | None) -> np.ndarray | None:
    """The boxes that meet the extent. None where they cover too much of it for an index to pay."""
    if boxes is None or extent is None:
        return None
    low, high = np.array(extent[:2]), np.array(extent[2:])
    sides = np.minimum(boxes[:, 2:], high) - np.maximum(boxes[:, :2], low)
    inside = (sides >= 0).all(axis=1)
    return None if sides[inside].prod(axis=1).sum() > _MOST_COVERED * (high - low).prod() else boxes[inside]
