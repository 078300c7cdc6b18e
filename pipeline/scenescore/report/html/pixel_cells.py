"""The right, false and missed pixels of a tile that is read again: masks, colours and counts by cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from PIL import Image, ImageColor

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import inside
from scenescore.palette import OUTCOME_COLOURS
from scenescore.pixel.counting import Tile

CELL = 32
SIDES = ("fp", "fn")
ROW, COL, HEIGHT, WIDTH, FP, FN = range(6)  # the columns of a list of boxes
_OPACITY = {"tp": 110, "fp": 165, "fn": 150}

Masks = dict[str, np.ndarray]  # by outcome


@dataclass(frozen=True)
class TileCounts:
    """The run's tiles at its first threshold."""

    scene: np.ndarray
    names: list[str]
    boxes: np.ndarray

    def window(self, tile: int) -> Window:
        return Window(*self.boxes[tile, :FP].tolist())


def outcome_masks(tile: Tile, threshold: float) -> Iterator[Masks]:
    """Each class's masks."""
    for scores, truth in zip(tile.scores, tile.buildings, strict=True):
        detected = inside(scores.detected(threshold), tile.counted)
        truth = inside(truth, tile.counted)
        yield {"tp": detected & truth, "fp": detected > truth, "fn": truth > detected}


def in_any_class(each: Sequence[Masks]) -> Masks:
    return {name: np.any([masks[name] for masks in each], axis=0) for name in each[0]}


def outcome_overlay(
    masks: Masks, counted: np.ndarray | None, on_top: str, edges: np.ndarray | None = None
) -> Image.Image:
    """The outcomes' colours, and a shadow on what isn't counted. The `edges` are white, and may be finer.

    A pixel of the wrong class is both a false alarm and a miss, and takes the colour of `on_top`.
    """
    layers = ["tp", *sorted(SIDES, key=on_top.__eq__)]
    colours = np.zeros(masks["tp"].shape, np.uint8)
    if counted is not None:
        colours[~counted] = len(layers) + 1
    for number, name in enumerate(layers, 1):
        colours[masks[name] > 0] = number
    if edges is not None:
        zoom = len(edges) // len(colours)
        colours = colours.repeat(zoom, 0).repeat(zoom, 1)
        colours[edges] = len(layers) + 2
    palette = [(*ImageColor.getrgb(OUTCOME_COLOURS[name]), _OPACITY[name]) for name in layers]
    overlay = Image.fromarray(colours)
    overlay.putpalette(bytes(chain((0, 0, 0, 0), *palette, (0, 0, 0, 150), (255, 255, 255, 255))), "RGBA")
    return overlay


def deepest_pixel(mask: np.ndarray) -> tuple[float, float]:
    """The x and y of a pixel's centre, deep inside the thickest part of a mask that isn't empty."""
    while mask.any():
        deepest, around = mask, np.pad(mask, 1)
        mask = mask & around[2:, 1:-1] & around[:-2, 1:-1] & around[1:-1, 2:] & around[1:-1, :-2]
    rows, cols = np.nonzero(deepest)
    middle = np.hypot(rows - rows.mean(), cols - cols.mean()).argmin()
    return float(cols[middle]) + 0.5, float(rows[middle]) + 0.5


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
