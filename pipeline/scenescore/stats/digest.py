"""Digests of the truth and the valid area, by which `compare` checks that runs counted the same pixels."""

import zlib
from collections.abc import Sequence

import numpy as np

from scenescore.geometry.cover import WHOLE
from scenescore.geometry.grid import Window
from scenescore.geometry.masks import inside
from scenescore.jit import kernel
from scenescore.pixel.counting import Tile
from scenescore.pixel.sharing import map_shared

_WORD = 4  # pixels, of a byte each
_STEP = WHOLE // 250
Digests = tuple[int, int]  # of the truth and of the ignored pixels, of 64 bits each


def added_digests(left: Digests, right: Digests) -> Digests:
    return (left[0] + right[0]) % 2**64, (left[1] + right[1]) % 2**64


def tile_digest(tile: Tile, window: Window, classes: Sequence[str] | None) -> Digests:
    """A scene's digests are the sums of its tiles'."""
    part = window.slices_in(tile.window)
    counted = None if tile.counted is None else tile.counted[part]
    # An empty mask adds nothing, and among many classes most masks are empty.
    filled = map_shared(np.any, tile.buildings) if classes else [True]
    truth = sum(
        _mask_digest(inside(mask[part], counted), window, zlib.crc32(name.encode(errors="replace")))
        for name, mask, is_filled in zip(classes or [""], tile.buildings, filled, strict=False)
        if is_filled
    )
    for name, shares in zip(classes or [""], tile.shares, strict=False):
        # Only the leading bits count, since reprojection moves the last ones.
        coarse = ((shares.true[part] + _STEP // 3) // _STEP).astype(np.uint8)
        coarse = coarse if counted is None else coarse * counted
        truth += _mask_digest(coarse, window, zlib.crc32(name.encode(errors="replace")))
    return truth % 2**64, 0 if counted is None else _mask_digest(~counted, window, 0)


def _mask_digest(mask: np.ndarray, window: Window, salt: int) -> int:
    """The sum of the mask's words, each times a scrambled number for its row and its column."""
    margins = window.col % _WORD, -(window.col + window.width) % _WORD
    aligned = np.pad(mask, [(0, 0), margins]) if any(margins) else mask
    words = np.ascontiguousarray(aligned).view("<u4")
    factors = np.empty(words.shape[1], np.uint64)
    return _weighted_sum(words, window.row + (salt << 31), -1 - window.col // _WORD, factors)


@kernel
def _weighted_sum(words: np.ndarray, first_row: int, first_col: int, factors: np.ndarray) -> int:
    def scrambled(number: int) -> np.uint64:
        """An odd number without a pattern, by SplitMix64's mixing steps."""
        bits = np.uint64(number)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return (bits ^ (bits >> np.uint64(31))) | np.uint64(1)

    for col in range(len(factors)):
        factors[col] = scrambled(first_col - col)
    total = np.uint64(0)
    for row in range(len(words)):
        in_row = np.uint64(0)
        for col in range(len(factors)):
            in_row += words[row, col] * factors[col]
        total += in_row * scrambled(first_row + row)
    return total  # type: ignore[return-value]
