"""Fingerprints of truth and scored ground, by which two runs show that they counted the same pixels."""

import zlib
from collections.abc import Sequence

import numpy as np

from scenescore.grid.frame import Window
from scenescore.grid.masks import inside
from scenescore.pixels.counting import Tile

_WORD = 32


def tile_digest(tile: Tile, window: Window, classes: Sequence[str] | None) -> np.ndarray:
    """Two uint64, for the truth and for the ground left out. A scene's are the sums of its tiles'."""
    part = window.within(tile.window)
    counted = None if tile.counted is None else tile.counted[part]
    digest = np.zeros(2, np.uint64)
    for name, mask in zip(classes or [""], tile.buildings, strict=False):
        digest[:1] += _mask_digest(
            inside(mask[part], counted), window, zlib.crc32(name.encode(errors="replace"))
        )
    if counted is not None:
        digest[1:] = _mask_digest(~counted, window, 0)
    return digest


def _mask_digest(mask: np.ndarray, window: Window, salt: int) -> np.ndarray:
    """The sum of the mask's 32-pixel words, each times a scrambled number for its row and its column."""
    margins = window.col % _WORD, -(window.col + window.width) % _WORD
    aligned = np.pad(mask, [(0, 0), margins]) if any(margins) else mask
    words = np.ascontiguousarray(np.packbits(aligned, axis=1)).view("<u4")
    rows = _scrambled(np.arange(len(words)) + window.row + (salt << 31))
    cols = _scrambled(-1 - np.arange(words.shape[1]) - window.col // _WORD)
    return rows[None] @ (words @ cols)


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """Odd numbers without a pattern, by SplitMix64's mixing steps."""
    bits = numbers.view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits ^ (bits >> np.uint64(31))) | np.uint64(1)
