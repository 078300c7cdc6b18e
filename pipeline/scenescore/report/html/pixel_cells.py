"""False and missed pixels, counted by tile and by the small cells of a tile that is read again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import inside
from scenescore.pixel.counting import Tile

CELL = 32
SIDES = ("fp", "fn")
ROW, COL, HEIGHT, WIDTH, FP, FN = range(6)  # the columns of a list of boxes


@dataclass(frozen=True)
class TileCounts:
    """The run's tiles at its first threshold."""

    scene: np.ndarray
    names: list[str]
    boxes: np.ndarray

    def window(self, tile: int) -> Window:
        return Window(*self.boxes[tile, :FP].tolist())


def outcome_masks(tile: Tile, threshold: float) -> Iterator[dict[str, np.ndarray]]:
    """Each class's masks."""
    for scores, truth in zip(tile.scores, tile.buildings, strict=True):
        detected = inside(scores.detected(threshold), tile.counted)
        truth = inside(truth, tile.counted)
        yield {"tp": detected & truth, "fp": detected > truth, "fn": truth > detected}


def count_by_cell(tile: Tile, threshold: float) -> np.ndarray:
    """(rows, columns, 6), on a lattice that starts at the scene's corner."""
    row, col, height, width = tile.window
    rows, cols = (
        np.arange(start - start % CELL, start + length + CELL, CELL).clip(start, start + length)
        for start, length in ((row, height), (col, width))
    )
    boxes = np.zeros((len(rows) - 1, len(cols) - 1, 6), np.int64)
    boxes[..., ROW], boxes[..., HEIGHT] = rows[:-1, None], np.diff(rows)[:, None]
    boxes[..., COL], boxes[..., WIDTH] = cols[:-1], np.diff(cols)
    padded = np.zeros((boxes.shape[0], CELL, boxes.shape[1] * CELL), np.uint8)
    part = padded.reshape(-1, padded.shape[2])[row % CELL :, col % CELL :][:height, :width]
    for masks in outcome_masks(tile, threshold):
        for column, side in enumerate(SIDES, FP):
            part[:] = masks[side]
            boxes[..., column] += (
                padded.sum(axis=1, dtype=np.uint8).reshape(len(boxes), -1, CELL).sum(axis=2, dtype=np.int64)
            )
    return boxes
