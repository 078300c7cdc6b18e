"""The pixel view for a training loop, a batch at a time."""

import copy
import warnings
from collections.abc import Mapping, Sequence, Set
from numbers import Integral
from typing import Any, Literal

from scenescore.config.arguments import one_scene_config
from scenescore.errors import InputError, count_of, listing
from scenescore.pixel.accumulator import PixelRules
from scenescore.result import Result
from scenescore.results.requirements import check_gates
from scenescore.stages.scan import SCENE_POINTS, pixel_counting
from scenescore.stages.training_loop.summary import doubts, summarize_batches
from scenescore.stages.training_loop.tiles import BatchFormat
from scenescore.stages.training_loop.totals import BatchTotals, add_batch


class Accumulator:
    """Pools the pixel view's counts over batches, in bounded memory.

    Accumulators can be pickled, and those of the same settings add up with ``+`` or `sum`. The result doesn't
    depend on the order of the chips, or on how they were divided among batches and accumulators.

    Parameters
    ----------
    activation : {"sigmoid", "softmax"}, optional
        Says that the scores are logits. Without it they must lie from 0 to 1.
    classes : sequence of str or None, or int, optional
        The class of each channel, or how many there are. Label n in the truth stands for channel n. None
        marks a channel of background, which is not scored as a class. By default there is one channel of
        buildings, or under "softmax" one of background and one of buildings.
    ignore_index : int, optional
        The truth's label for pixels to leave out. If the scores have a channel for it, that is no class.
    pixel, targets, require : optional
        As in a config, such as ``pixel={"thresholds": [0.3, 0.5], "boundary_width": 2}``.

    Examples
    --------
    >>> accumulator = scenescore.Accumulator(activation="sigmoid", ignore_index=255)
    >>> accumulator.update([[[2.0, -1.0], [0.5, 3.0]]], [[[1, 1], [0, 255]]])
    >>> accumulator.compute().metrics()["pixel/recall"]
    0.5
    """

    def __init__(
        self,
        *,
        activation: Literal["sigmoid", "softmax"] | None = None,
        classes: Sequence[str | None] | int | None = None,
        ignore_index: int | None = None,
        pixel: Mapping[str, Any] | None = None,
        targets: Mapping[str, Any] | None = None,
        require: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(ignore_index, Integral | None):
            raise InputError("ignore_index", f"it is {ignore_index!r}", "give one whole number")
        channels = None if classes is None else _channels(classes, ignore_index)
        names = None if channels is None else [name for name in channels if name is not None]
        keys = {"classes": names, "pixel": pixel, "targets": targets, "require": require}
        config = one_scene_config({"prediction": {"data": [], "activation": activation}, "truth": []}, keys)
        activation = config.scenes[0].prediction.activation
        channels = channels or [None] * (activation == "softmax") + ["building"]
        if activation == "softmax" and len(channels) == 1:
            raise InputError("activation", "`softmax` of a single channel is always 1", "use `sigmoid`")
        if unusable := config.pixel.model_fields_set & {"all_touched", "min_cover", "resolution"}:
            raise InputError(
                f"pixel.{min(unusable)}", "it is for shapes, and a batch has none", "leave it out"
            )
        if not all(0 <= threshold <= 1 for threshold in config.pixel.thresholds or ()):
            fix = "give probabilities from 0 to 1, which apply after any `activation`"
            raise InputError("pixel.thresholds", f"they are {listing(config.pixel.thresholds or ())}", fix)
        check_gates(config, ["pixel"], ())
        self._config = config
        self._format = BatchFormat(activation, tuple(channels), ignore_index, config.pixel.ignore_boundary)
        self._rules = PixelRules(pixel_counting(config), config.classes, True, SCENE_POINTS[0])
        self._totals = BatchTotals()

    def update(self, scores: Any, truth: Any) -> None:
        """Add a batch. If it is refused, the totals stay as they were.

        Parameters
        ----------
        scores : array or tensor
            (B, H, W) or (B, C, H, W), on any device and in any precision.
        truth : array or tensor
            Labels as (B, H, W) or (B, 1, H, W), or a mask of 0 and 1 for each channel of the scores.

        Raises
        ------
        InputError
            If a shape doesn't fit, a score is NaN or outside the stated units, or a label is unknown.
        """
        self._totals = add_batch(self._totals, scores, truth, self._format, self._rules)

    def compute(self) -> Result:
        """The metrics, curves and intervals of all the batches so far. More may be added afterwards."""
        if not self._totals.chips:
            raise InputError("Accumulator", "it holds no chip", "call `update` before `compute`")
        for doubt in doubts(self._totals, self._format):
            warnings.warn(doubt, stacklevel=2)
        run = summarize_batches(self._config, self._totals, self._format, self._rules)
        return Result(run.summary, run.tables, run.config)

    def reset(self) -> None:
        """Forget the batches, and keep the settings."""
        self._totals = BatchTotals()

    def __add__(self, other: "Accumulator") -> "Accumulator":
        if not isinstance(other, Accumulator):
            return NotImplemented
        ours, theirs = self._settings(), other._settings()
        if key := next((key for key in ours if ours[key] != theirs[key]), None):
            cause = f"two can't be added, as `{key}` differs ({ours[key]} and {theirs[key]})"
            raise InputError("Accumulator", cause, "make them all with the same arguments")
        total = copy.copy(self)
        total._totals = self._totals + other._totals
        return total

    def __radd__(self, other: int) -> "Accumulator":
        """`sum` starts from 0."""
        return copy.copy(self) if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<scenescore.Accumulator: {count_of(self._totals.chips, 'chip')}>"

    def _settings(self) -> dict[str, Any]:
        config, batch_format = self._config, self._format
        pixel = dict(config.pixel) | {"thresholds": self._rules.counting.thresholds}
        return {
            "activation": batch_format.activation,
            "classes": config.classes and batch_format.channels,
            "ignore_index": batch_format.ignore_index,
            **{f"pixel.{key}": value for key, value in pixel.items()},
            "targets": config.targets.wanted("pixel"),
            "require": config.require,
        }


def _channels(classes: Any, ignore_index: int | None) -> list[str | None]:
    """Each channel's class. The background's has none, and nor has that of the ignored label."""
    if isinstance(classes, Mapping | Set):
        cause = f"it is a {type(classes).__name__}"
        raise InputError("classes", cause, "list the names in the order of the channels")
    given = (
        range(classes)
        if isinstance(classes, Integral)
        else [classes]
        if isinstance(classes, str)
        else classes
    )
    channels = [None if name is None else str(name) for name in given]
    if len(channels) > 1 and ignore_index is not None and 0 <= ignore_index < len(channels):
        channels[ignore_index] = None
        if channels.count(None) > 1:
            cause = f"channel {ignore_index} is that of the ignored label, and would be taken for background"
            raise InputError("classes", cause, "give the background's channel a name in place of None")
    return channels
