"""Where a raster's values and markers lie in one scene, which their counts alone don't tell.

Both measures sample rows and columns that are fixed on the scene's grid, so neither depends on the tiles.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.jit import kernel

MOST_LINES = 512
TRACKED_VALUES = 16
LEAST_FILL = 0.2  # of its bounding box, for a value's pixels to pass for one object
VALUE, COUNT, TOP, LEFT, BOTTOM, RIGHT = range(6)


@dataclass(frozen=True)
class Footprints:
    """How a scene's lowest nonzero values are laid out. An id fills one patch, and a score is scattered."""

    values: int
    compact: int  # how many of them fill one patch
    nested: int  # how many lie within the box of the value before or around it, as the rings of a peak do
    lowest: float
    highest: float
    samples: int  # the sampled pixels that hold them
    step: int  # between the sampled pixels
    zero_share: float


@dataclass
class SceneLayout:
    """Gathered tile by tile, until `pixels` reaches those of the scene."""

    scene: Window
    pixels: int = 0
    # For the sampled rows, and for the columns: the first valid pixel, the last, and how many are valid.
    lines: list[np.ndarray] = field(default_factory=list)
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 6)))  # a row for each tracked value
    samples: int = 0
    zeros: int = 0

    @property
    def step(self) -> int:
        return min(max(min(self.scene.shape) // 128, 1), 4)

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

    def add_values(self, window: Window, band: np.ndarray, valid: np.ndarray | None) -> None:
        step = self.step
        picked = np.s_[-window.row % step :: step, -window.col % step :: step]
        sample = band[picked].astype(np.float64, order="C")
        if valid is not None:
            sample[~valid[picked]] = 0
        boxes = np.full((TRACKED_VALUES, 6), np.inf)
        zeros = _track_lowest(sample, -(-window.row // step), -(-window.col // step), boxes)
        self.samples += sample.size
        self.zeros += zeros
        self._add_boxes(boxes[np.isfinite(boxes[:, VALUE])])

    def add(self, other: "SceneLayout") -> None:
        self.pixels += other.pixels
        self.samples += other.samples
        self.zeros += other.zeros
        self._add_lines(other.lines)
        self._add_boxes(other.boxes)

    def has_holes(self) -> bool:
        """Whether hidden pixels lie between valid ones. A collar's don't."""
        return any(((ends[:, 2] > 0) & (ends[:, 2] <= ends[:, 1] - ends[:, 0])).any() for ends in self.lines)

    def footprints(self) -> Footprints | None:
        rows = self.boxes.tolist()
        if len(rows) < 2:
            return None
        compact = sum(
            count >= LEAST_FILL * (bottom - top + 1) * (right - left + 1)
            for _, count, top, left, bottom, right in rows
        )
        nested = sum(_contains(a, b) or _contains(b, a) for a, b in pairwise(rows))
        samples, zero_share = int(sum(row[COUNT] for row in rows)), self.zeros / self.samples
        return Footprints(
            len(rows), compact, nested, rows[0][VALUE], rows[-1][VALUE], samples, self.step, zero_share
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


def _contains(outer: list[float], inner: list[float]) -> bool:
    starts_before = outer[TOP] <= inner[TOP] and outer[LEFT] <= inner[LEFT]
    return starts_before and outer[BOTTOM] >= inner[BOTTOM] and outer[RIGHT] >= inner[RIGHT]


@kernel
def _track_lowest(sample: np.ndarray, top: int, left: int, boxes: np.ndarray) -> int:
    """Fill `boxes` with the lowest positive values, in rising order. Returns the number of zeros."""
    zeros, last, place = 0, len(boxes) - 1, 0
    for i in range(sample.shape[0]):
        for j in range(sample.shape[1]):
            value, row, col = sample[i, j], top + i, left + j
            zeros += value == 0
            if not 0 < value <= boxes[last, VALUE]:
                continue
            if boxes[place, VALUE] != value:
                place = 0
                for k in range(last):
                    place += boxes[k, VALUE] < value
            if boxes[place, VALUE] != value:
                for k in range(last, place, -1):
                    for column in range(6):
                        boxes[k, column] = boxes[k - 1, column]
                boxes[place, VALUE], boxes[place, COUNT], boxes[place, TOP] = value, 0, row
                boxes[place, LEFT] = boxes[place, RIGHT] = col
            boxes[place, COUNT] += 1
            boxes[place, BOTTOM] = row
            boxes[place, LEFT] = min(boxes[place, LEFT], col)
            boxes[place, RIGHT] = max(boxes[place, RIGHT], col)
    return zeros
