"""Checks that the config's thresholds can be meant in the units of the scores."""

from collections.abc import Iterable

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.io.raster.raster import Raster
from scenescore.pixel.units import BYTE_MOST, Units
from scenescore.scenes.scene import Plan


def check_run_thresholds(config: Config, plan: Plan, units: Units, is_searched: bool = False) -> None:
    """`is_searched` says that `object.threshold` is yet to be found, and so needs no default."""
    if "pixel" in plan.views:
        check_thresholds(units, config.pixel.thresholds or (), "pixel.thresholds")
    if "object" in plan.views and any(isinstance(scene.prediction, Raster) for scene in plan.scenes):
        if config.object.threshold is not None:
            check_thresholds(units, [config.object.threshold], "object.threshold")
        elif not (units.from_0_to_1 or is_searched):
            raise no_threshold_error(units, "object.threshold")


def check_thresholds(units: Units, thresholds: Iterable[float], key: str) -> None:
    """Stop at a threshold that was plainly meant in other units."""
    if not units.spans or "stated" in units.spans:
        return
    span = units.span
    if units.from_0_to_1:
        wrong = [threshold for threshold in thresholds if not 0 <= threshold <= 1]
        reading = "divided by 255" if units.name == "value / 255" else "read as 0 to 1"
        fix = "give a threshold from 0 to 1, or `scale: 1` on the prediction to keep the stored units"
    else:
        stepped = "integer" in units.spans or 10 < span.high[0] <= BYTE_MOST
        wrong = [threshold for threshold in thresholds if stepped and span.low[0] >= 0 and 0 < threshold < 1]
        reading = "no probabilities"
        fix = "give the prediction a `scale` (0.01 for percent), or a threshold in its units with `scale: 1`"
    if wrong:
        raise InputError(span.file, f"`{key}` is {wrong[0]:g}, but the scores ({span}) are {reading}", fix)


def no_threshold_error(units: Units, key: str) -> InputError:
    return InputError(
        units.span.file,
        f"the scores ({units.span}) are in their own units, so no threshold is the natural one",
        f"set `{key}`, or give the prediction the `scale` or `activation` that makes them 0 to 1",
    )
