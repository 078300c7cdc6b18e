"""A training loop's batches of arrays or tensors, checked and turned into tiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.grid import Window
from scenescore.geometry.masks import both
from scenescore.pixel.confusion import highest_bands
from scenescore.pixel.counting import Tile
from scenescore.pixel.margins import boundary
from scenescore.pixel.scores import Scaling, Scores, WideScores, softmax
from scenescore.pixel.units import SLACK

# A chip has few pixels for each of a run's bins, so moving the bins would cost more than counting the pixels.
# With a quarter as many, each float16 value still has a bin to itself.
BIN_SHIFT = 2


@dataclass(frozen=True)
class BatchFormat:
    """What the values in a batch mean."""

    activation: str | None
    channels: tuple[str | None, ...]  # each channel's class, or None for the background's
    ignore_index: int | None
    ignore_boundary: float

    @property
    def scored(self) -> list[int]:
        """The channels that are classes."""
        return [channel for channel, name in enumerate(self.channels) if name is not None]


def read_batch(
    scores: Any, truth: Any, batch_format: BatchFormat
) -> Iterator[tuple[Tile, tuple[float, float]]]:
    """Each chip as a tile, with the range of its scores before any activation."""
    scores, truth = _with_channels(_as_array(scores, "scores"), _as_array(truth, "truth"), batch_format)
    for values, labels in zip(scores, truth, strict=True):
        buildings, valid = _read_truth(labels, batch_format)
        # numba would compile again for any other type, and for an array that is strided or read-only.
        wide = np.float64 if values.dtype.itemsize > 4 else np.float32
        values = np.require(values, wide, ["C", "A", "W"])
        span = _checked_range(values, valid, batch_format)
        counted, winners = valid, None
        if distance := batch_format.ignore_boundary:
            edges = reduce(np.logical_or, (boundary(mask, valid, distance) for mask in buildings))
            counted = both(valid, ~edges)
        if len(values) > 1:
            numbers = {channel: number for number, channel in enumerate(batch_format.scored, 1)}
            winners = highest_bands(values, [numbers.get(channel, 0) for channel in range(len(values))])
        activated = _activated(values, scores.dtype, batch_format)
        window = Window(0, 0, *values.shape[1:])
        yield Tile(window, activated, buildings, valid, counted, valid, winners=winners), span


def _as_array(given: Any, role: str) -> np.ndarray:
    if hasattr(given, "detach"):  # a PyTorch tensor, which may need gradients or lie on a GPU
        given = given.detach().cpu()
        given = (given.float() if str(given.dtype) == "torch.bfloat16" else given).numpy()
    if np.ma.is_masked(given):
        fix = "fill it, with the truth set to `ignore_index` under the mask"
        raise InputError(role, "it is a masked array", fix)
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(role, f"it is no array: {error}", "give one array or tensor for the batch") from None
    if array.dtype.name == "bfloat16":  # as JAX and TensorFlow give it
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        cause = f"it is a {type(given).__name__} that holds no plain numbers"
        raise InputError(role, cause, "give one array or tensor for the batch")
    return array


def _with_channels(
    scores: np.ndarray, truth: np.ndarray, batch_format: BatchFormat
) -> tuple[np.ndarray, np.ndarray]:
    """Both as (B, C, H, W). The truth has one channel, or as many as the scores."""
    shapes, channels = (
        f"the scores have shape {scores.shape} and the truth {truth.shape}",
        len(batch_format.channels),
    )
    if scores.ndim == truth.ndim == 2:
        scores, truth = scores[None], truth[None]
    scores, truth = (array[:, None] if array.ndim == 3 else array for array in (scores, truth))
    fits = (
        scores.ndim == truth.ndim == 4 and len(scores) == len(truth) and scores.shape[2:] == truth.shape[2:]
    )
    if not (fits and truth.shape[1] in (1, scores.shape[1]) and all(scores.shape[1:])):
        fix = (
            "give scores as (B, H, W) or (B, C, H, W), and the truth in the same shape or as (B, H, W) "
            "labels. Channels come second, and `[None]` makes a batch of one chip"
        )
        raise InputError("batch", shapes, fix)
    if scores.shape[1] != channels:
        fix = "name each channel in `classes`, with None for the background's, as in `[None, 'building']`"
        if scores.shape[1] == 1:
            fix = (
                "give (B, C, H, W) scores from before any argmax, with a channel for each entry of `classes`"
            )
        elif scores.shape[3] == channels:
            fix = "move the channels from the last axis to the second, in the scores and in the truth"
        raise InputError("batch", f"{shapes}, and the scores should have {channels} along C", fix)
    return scores, truth


def _read_truth(labels: np.ndarray, batch_format: BatchFormat) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Each class's pixels, and those that aren't ignored."""
    ignored, are_masks = batch_format.ignore_index, len(labels) == len(batch_format.channels)
    count = 2 if are_masks else len(batch_format.channels)
    if are_masks and ignored in range(max(2, len(labels))):
        cause = f"it is a mask of 0 and 1, so `ignore_index={ignored}` would leave out a whole class"
        raise InputError("truth", cause, "mark the pixels to leave out with another value, such as 255")
    valid = None
    is_plain = labels.dtype.kind != "f" and ignored not in range(count)
    # Read as unsigned, a negative label is a large one, so a single pass checks both ends.
    if not (is_plain and labels.view(labels.dtype.str.replace("i", "u")).max() < min(count, 128)):
        known = (labels >= 0) & (labels < count)
        if labels.dtype.kind == "f":
            known &= labels == np.floor(labels)
        if ignored is not None:
            marked = labels == ignored
            known, valid = known | marked, ~marked.any(axis=0)
        if not known.all():
            raise _label_error(labels[~known][0].item(), count, are_masks)
    masks = [labels[channel] == 1 if are_masks else labels[0] == channel for channel in batch_format.scored]
    return list(map(np.ascontiguousarray, masks)), None if valid is None else np.ascontiguousarray(valid)


def _label_error(value: float, count: int, are_masks: bool) -> InputError:
    cause = f"it holds {value:g}, and its labels are {'0 and 1' if count == 2 else f'0 to {count - 1}'}"
    if value != value:
        return InputError(
            "truth", cause, "replace NaN with a label such as 255, and set `ignore_index` to it"
        )
    if value % 1:
        return InputError(
            "truth", cause, "give the scores first, and then the labels from before any smoothing or resizing"
        )
    otherwise = "if it marks buildings, give `truth > 0`"
    if not are_masks:
        otherwise = "if it is a class, give masks of the scores' shape, since label n stands for channel n"
    fix = f"if that marks pixels to leave out, set `ignore_index={value:.0f}`; {otherwise}"
    return InputError("truth", cause, fix)


def _checked_range(
    values: np.ndarray, valid: np.ndarray | None, batch_format: BatchFormat
) -> tuple[float, float]:
    most = np.finfo(np.float64).max
    lowest, highest = (-most, most) if batch_format.activation else (-SLACK, 1 + SLACK)
    low, high = float(values.min()), float(values.max())
    if valid is not None and not lowest <= low <= high <= highest:
        # Padding may hold anything where the truth is ignored.
        if not valid.any():
            return np.inf, -np.inf
        low, high = float(values[:, valid].min()), float(values[:, valid].max())
    if not np.isfinite([low, high]).all():
        fix = "check the model for overflow, or set the truth to `ignore_index` in those pixels"
        raise InputError("scores", f"they hold {'NaN' if np.isnan(low) else 'infinity'}", fix)
    if low < lowest or high > highest:
        fix = "for logits set `activation='sigmoid'` or `'softmax'`, and divide other units, such as 0 to 255"
        raise InputError("scores", f"they run from {low:g} to {high:g}, and should be from 0 to 1", fix)
    return low, high


def _activated(values: np.ndarray, given: np.dtype, batch_format: BatchFormat) -> list[Scores]:
    """All types go in the bins of wide scores, so that a loop may change its precision between batches."""
    if batch_format.activation == "softmax":
        values, scaling = softmax(values.astype(np.float64)), Scaling("float64")
    elif batch_format.activation == "sigmoid":
        scaling = Scaling("float64", sigmoid=True)
        values = scaling.apply(values)
    else:
        scaling = Scaling(given.name if given.kind == "f" else values.dtype.name)
    return [WideScores(values[channel], scaling, BIN_SHIFT) for channel in batch_format.scored]
