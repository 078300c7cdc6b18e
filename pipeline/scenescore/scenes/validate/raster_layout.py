"""Where a raster's values and markers lie in one scene, which their counts alone don't tell.

All measures sample rows and columns that are fixed on the scene's grid, so none depends on the tiles.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from operator import add

import numpy as np
from msgspec import Struct, structs

from scenescore.geometry.grid import Window
from scenescore.jit import kernel

MOST_LINES = 512
TRACKED_VALUES = 16
MOST_ROWS, MOST_ROW_PIXELS = 128, 2**20
LEAST_FILL = 0.2  # of its bounding box, upright or diagonal, for a value's pixels to pass for one object
# A tracked value's columns. From TOP come the least row, column, row + column and row - column, and from
# BOTTOM the greatest.
VALUE, COUNT, TOP, LEFT, BOTTOM, RIGHT, COLUMNS = 0, 1, 2, 3, 6, 7, 10


@dataclass(frozen=True)
class Footprints:
    """How a scene's lowest nonzero values are laid out. An id fills one patch, and a score is scattered."""

    samples: int  # the sampled pixels that hold them
    values: tuple[float, ...]
    scattered: tuple[float, ...]  # those that don't fill one patch
    nested: int  # how many lie within the box of the value before or around it, as the rings of a peak do
    thin: int  # how many are under 3 pixels across, as the steps of a slope are
    in_scan_order: bool  # whether each starts no higher up than the one before, as labelled components do


class ValueRuns(Struct, frozen=True):
    """Stretches of one value along the sampled rows."""

    nonzero: int = 0
    # Those of one pixel, or of two beside another nonzero value. Graded scores have many, and labels few.
    specks: int = 0
    holes: int = 0  # runs of markers between two valid pixels
    peaks: int = 0  # the holes that have a score near the top of the scale at both ends
    top_pixels: int = 0  # those of the value 254 or 255

    def __add__(self, other: "ValueRuns") -> "ValueRuns":
        return ValueRuns(*map(add, structs.astuple(self), structs.astuple(other)))

    @property
    def are_graded(self) -> bool:
        return self.specks > 0.25 * self.nonzero


@dataclass
class SceneLayout:
    """Gathered tile by tile, until `pixels` reaches those of the scene."""

    scene: Window
    pixels: int = 0
    # For the sampled rows, and for the columns: the first valid pixel, the last, and how many are valid.
    lines: list[np.ndarray] = field(default_factory=list)
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, COLUMNS)))  # by tracked value
    rows: list[tuple[int, int, np.ndarray]] = field(default_factory=list)  # parts of them, with their corners
    top: float = np.inf  # of the scale, if the raster's nodata is that value

    @property
    def step(self) -> int:
        side = min(self.scene.shape)
        return min(max(side // 128, 1), 4 if side < 16384 else 8)

    def add_valid(self, window: Window, valid: np.ndarray | None) -> None:
        lines = []
        for axis in (0, 1):
            step = -(-self.scene.shape[axis] // MOST_LINES)
            start, offset, length = window[axis], window[1 - axis], window.shape[1 - axis]
            ends = np.tile([self.scene.shape[1 - axis], -1, 0], (-(-self.scene.shape[axis] // step), 1))
            part = ends[-(-start // step) : -(-(start + window.shape[axis]) // step)]
            if valid is None:
                part[:] = offset, offset + length - 1, length
            else:
                sample = np.ascontiguousarray((valid.T if axis else valid)[-start % step :: step])
                found = [offset + sample.argmax(axis=1), offset + length - 1 - sample[:, ::-1].argmax(axis=1)]
                counts = np.count_nonzero(sample, axis=1)
                part[counts > 0] = np.column_stack([*found, counts])[counts > 0]
            lines.append(ends)
        self._add_lines(lines)

    @property
    def row_step(self) -> int:
        return max(-(-self.scene.height // MOST_ROWS), -(-self.scene.pixels // MOST_ROW_PIXELS))

    def add_rows(
        self, window: Window, band: np.ndarray, valid: np.ndarray | None, marked: np.ndarray | None
    ) -> None:
        """Runs cross tiles, so the rows are kept whole. Markers become NaN, and other gaps 0."""
        picked = np.s_[-window.row % self.row_step :: self.row_step]
        sample = band[picked].astype(np.uint8 if band.dtype == np.uint8 and marked is None else np.float32)
        if not len(sample):  # as in most tiles of a very large scene
            return
        if valid is not None:
            sample[~valid[picked]] = 0
        if marked is not None:
            sample[marked[picked]] = np.nan
        self.rows.append((-(-window.row // self.row_step), window.col, sample))

    def add_values(self, window: Window, band: np.ndarray, valid: np.ndarray | None) -> None:
        step = self.step
        picked = np.s_[-window.row % step :: step, -window.col % step :: step]
        sample = band[picked].astype(np.float64, order="C")
        if valid is not None:
            sample[~valid[picked]] = 0
        boxes = np.full((TRACKED_VALUES, COLUMNS), np.inf)
        scratch = np.full(TRACKED_VALUES, np.inf), np.zeros((TRACKED_VALUES, 3), np.int64)
        columns = np.empty(sample.shape[1], np.uint32)
        _track_lowest(sample, -(-window.row // step), -(-window.col // step), *scratch, columns, boxes)
        self._add_boxes(boxes[np.isfinite(boxes[:, VALUE])])

    def add(self, other: "SceneLayout") -> None:
        self.pixels += other.pixels
        self.rows = self.rows + other.rows
        self.top = min(self.top, other.top)
        self._add_lines(other.lines)
        self._add_boxes(other.boxes)

    @cached_property
    def runs(self) -> ValueRuns:
        if not self.rows:
            return ValueRuns()
        sample = self.rows[0][2]
        if sample.shape != (shape := (-(-self.scene.height // self.row_step), self.scene.width)):
            sample = np.zeros(shape, np.float32)
            for row, col, part in self.rows:
                sample[row : row + part.shape[0], col : col + part.shape[1]] = part
        return ValueRuns(*_count_runs(np.ascontiguousarray(sample), 0.75 * self.top))

    def has_holes(self) -> bool:
        """Whether hidden pixels lie between valid ones. A collar's don't."""
        return any(((ends[:, 2] > 0) & (ends[:, 2] <= ends[:, 1] - ends[:, 0])).any() for ends in self.lines)

    def footprints(self) -> Footprints | None:
        """None for graded values too, which are neither labels nor ids wherever they lie."""
        if not len(self.boxes) or self.runs.are_graded:
            return None
        rows = self.boxes.tolist()
        return Footprints(
            samples=int(sum(row[COUNT] for row in rows)),
            values=tuple(row[VALUE] for row in rows),
            scattered=tuple(row[VALUE] for row in rows if not _fills_one_patch(row)),
            nested=sum(_contains(a, b) or _contains(b, a) for a, b in pairwise(rows)),
            thin=sum(
                (min(row[BOTTOM] - row[TOP], row[RIGHT] - row[LEFT]) + 1) * self.step < 3 for row in rows
            ),
            in_scan_order=all(a[TOP] <= b[TOP] + 1 for a, b in pairwise(rows)),
        )

    def _add_lines(self, lines: list[np.ndarray]) -> None:
        if not (self.lines and lines):
            self.lines = self.lines or lines
            return
        self.lines = [
            np.column_stack([np.minimum(a[:, 0], b[:, 0]), np.maximum(a[:, 1], b[:, 1]), a[:, 2] + b[:, 2]])
            for a, b in zip(self.lines, lines, strict=True)
        ]

    def _add_boxes(self, boxes: np.ndarray) -> None:
        if not (len(self.boxes) and len(boxes)):
            self.boxes = self.boxes if len(self.boxes) else boxes
            return
        rows = np.concatenate([self.boxes, boxes])
        rows = rows[np.argsort(rows[:, VALUE])]
        values, starts = np.unique(rows[:, VALUE], return_index=True)
        counts = np.add.reduceat(rows[:, COUNT], starts)
        lows = np.minimum.reduceat(rows[:, TOP:BOTTOM], starts)
        highs = np.maximum.reduceat(rows[:, BOTTOM:], starts)
        self.boxes = np.column_stack([values, counts, lows, highs])[:TRACKED_VALUES]


def _fills_one_patch(box: list[float]) -> bool:
    height, width, rising, falling = (box[BOTTOM + k] - box[TOP + k] + 1 for k in range(4))
    return box[COUNT] >= LEAST_FILL * min(height * width, rising * falling / 2)


def _contains(outer: list[float], inner: list[float]) -> bool:
    starts_before = outer[TOP] <= inner[TOP] and outer[LEFT] <= inner[LEFT]
    return starts_before and outer[BOTTOM] >= inner[BOTTOM] and outer[RIGHT] >= inner[RIGHT]


@kernel
def _count_runs(rows: np.ndarray, high: float) -> tuple[int, int, int, int, int]:
    """The fields of `ValueRuns`."""
    nonzero = specks = holes = peaks = top_pixels = 0
    for i in range(rows.shape[0]):
        row, hidden = rows[i], 0
        for j in range(1, len(row) - 2):
            starts = (row[j] > 0) & (row[j] != row[j - 1])
            nonzero += starts
            is_pair = (row[j] != row[j + 2]) & ((row[j - 1] > 0) | (row[j + 2] > 0))
            specks += starts & ((row[j] != row[j + 1]) | is_pair)
            top_pixels += (row[j] == 254) | (row[j] == 255)
            hidden += row[j] != row[j]
        last = -1
        for j in range(len(row) if hidden else 0):
            if row[j] == row[j]:
                if 0 <= last < j - 1:
                    holes += 1
                    peaks += min(row[last], row[j]) >= high
                last = j
    return nonzero, specks, holes, peaks, top_pixels


@kernel
def _track_lowest(
    sample: np.ndarray,
    top: int,
    left: int,
    values: np.ndarray,
    in_row: np.ndarray,
    columns: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Fill `boxes` with the lowest positive values, in rising order.

    `values` starts as infinities and `in_row` as zeros. The latter holds how often each value occurs in the
    present row, and its first and last column there.
    """
    last = TRACKED_VALUES - 1
    for i in range(sample.shape[0]):
        found, highest = np.uint64(0), values[last]
        for j in range(sample.shape[1]):  # without a branch, which noisy scores would make unpredictable
            columns[found] = j
            found += np.uint64((sample[i, j] > 0) & (sample[i, j] <= highest))
        for turn in range(found):
            column_found = columns[turn]
            value = sample[i, column_found]
            if value > values[last]:
                continue
            place = np.uint64(0)
            for k in range(TRACKED_VALUES):
                place += np.uint64(values[k] < value)
            if values[place] != value:
                for k in range(last, np.int64(place), -1):
                    values[k] = values[k - 1]
                    for column in range(COLUMNS):
                        boxes[k, column] = boxes[k - 1, column]
                    for column in range(3):
                        in_row[k, column] = in_row[k - 1, column]
                values[place], boxes[place, VALUE], boxes[place, COUNT], in_row[place, 0] = value, value, 0, 0
                for k in range(4):
                    boxes[place, TOP + k], boxes[place, BOTTOM + k] = np.inf, -np.inf
            in_row[place, 1] = in_row[place, 1] if in_row[place, 0] else column_found
            in_row[place, 0] += 1
            in_row[place, 2] = column_found
        for box in range(TRACKED_VALUES):
            if in_row[box, 0]:
                row, first, end = top + i, left + in_row[box, 1], left + in_row[box, 2]
                for k, low in enumerate((row, first, row + first, row - end)):
                    boxes[box, TOP + k] = min(boxes[box, TOP + k], low)
                for k, high in enumerate((row, end, row + end, row - first)):
                    boxes[box, BOTTOM + k] = max(boxes[box, BOTTOM + k], high)
                boxes[box, COUNT] += in_row[box, 0]
                in_row[box, 0] = 0
