"""COCO's run-length masks, as lists of counts or compressed into text."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.instance_masks import MAX_PIXELS, MAX_SIDE, counts_to_outlines
from scenescore.geometry.polygons import Shapes, concat_shapes, starts_of
from scenescore.jit import kernel

HOW_TO_ENCODE = "encode it with pycocotools' `mask.encode`, and save `counts.decode()`"


def mask_sizes(path: str, sizes: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """(masks, 2): the height and width of each, as whole numbers."""
    if (wrong := ((sizes < 1) | (sizes % 1 > 0)).any(axis=1)).any():
        cause = f"the mask of feature {ids[wrong.argmax()]} has no `size` of two whole numbers above 0"
        raise InputError(path, cause, "write it as [height, width] of its image")
    if (wrong := (sizes > MAX_SIDE).any(axis=1) | (sizes.clip(0, MAX_SIDE).prod(axis=1) > MAX_PIXELS)).any():
        height, width = sizes[wrong.argmax()]
        raise InputError(
            path,
            f"the mask of feature {ids[wrong.argmax()]} claims {width:,.12g} × {height:,.12g} pixels, "
            f"and the limit is {MAX_SIDE:,} a side and {MAX_PIXELS:,} in all",
            "correct its `size`, or save the masks as a raster",
        )
    return sizes.astype(np.int64)


def wrong_mask_size(path: str, feature: int, size: Sequence[int], image: Sequence[int]) -> InputError:
    return InputError(
        path,
        f"the mask of feature {feature} has {size[1]} × {size[0]} pixels, and its image has "
        f"{image[1]} × {image[0]}",
        "resize the mask to its image before encoding it, and write its `size` as [height, width]",
    )


def mask_outlines(path: str, written: Sequence[Any], sizes: np.ndarray, ids: np.ndarray) -> Shapes:
    """The outline of each mask's pixels, from its `counts`. A mask without any has no part."""
    is_text = np.fromiter([type(counts) is str for counts in written], bool, len(written))
    if is_text.any() and not is_text.all():
        order, kinds = np.argsort(is_text, kind="stable"), map(np.flatnonzero, (~is_text, is_text))
        parts = [
            mask_outlines(path, [written[i] for i in rows.tolist()], sizes[rows], ids[rows]) for rows in kinds
        ]
        return concat_shapes(parts).take(np.argsort(order))

    starts = starts_of(np.fromiter(map(len, written), np.int64, len(written)))
    if is_text.all():
        letters = np.frombuffer("".join(written).encode("utf-32-le"), np.uint32)
        counts, letter_starts = np.empty(len(letters), np.int64), starts.copy()
        if (at := _decompress(letters, letter_starts, counts, starts)) >= 0:
            cause = f"the mask of feature {ids[at]} has `counts` that are not COCO's compressed run lengths"
            raise InputError(path, cause, HOW_TO_ENCODE)
    else:
        listed = np.fromiter(chain.from_iterable(written), float, starts[-1])
        if (wrong := (listed < 0) | (listed > MAX_PIXELS) | (listed % 1 > 0)).any():
            feature = ids[np.searchsorted(starts, wrong.argmax(), "right") - 1]
            cause = f"the mask of feature {feature} has {listed[wrong.argmax()]:g} among its `counts`"
            raise InputError(path, cause, HOW_TO_ENCODE)
        counts = listed.astype(np.int64)
    totals = np.diff(starts_of(counts[: starts[-1]])[starts])
    if (wrong := totals != sizes.prod(axis=1)).any():
        at = int(wrong.argmax())
        raise InputError(
            path,
            f"the `counts` of feature {ids[at]} add up to {totals[at]:,} pixels, and its `size` is "
            f"{sizes[at, 1]} × {sizes[at, 0]}",
            HOW_TO_ENCODE,
        )
    return counts_to_outlines(counts, starts, sizes[:, 0].copy())


@kernel
def _decompress(
    letters: np.ndarray, letter_starts: np.ndarray, counts: np.ndarray, starts: np.ndarray
) -> int:
    """Gives the position of the first malformed mask, or -1.

    Each letter from `0` on holds five bits of a signed number, the lowest first, and a sixth that says that
    more follow. From the fourth on, a number is the difference from the count two before it.
    """
    count = 0
    for mask in range(len(starts) - 1):
        value, shift = 0, 0
        for i in range(letter_starts[mask], letter_starts[mask + 1]):
            bits = int(letters[i]) - 48
            if bits < 0 or bits > 63 or shift > 30:
                return mask
            value |= (bits & 31) << shift
            shift += 5
            if bits < 32:
                value -= (bits >> 4) << shift
                if count - starts[mask] > 2:
                    value += counts[count - 2]
                if value < 0 or value > MAX_PIXELS:
                    return mask
                counts[count] = value
                count, value, shift = count + 1, 0, 0
        if shift:
            return mask
        starts[mask + 1] = count
    return -1
