"""What a search for the best post-processing returns."""

from typing import TypedDict

from scenescore.results.summary import ReadAs
from scenescore.stats.tuning import Setting


class Tuning(TypedDict):
    settings: list[str]  # the best setting, as `--set` and `settings` take it
    best: Setting
    current: Setting | None  # None if the config can't run, for lack of a threshold
    by_threshold: list[Setting]  # the best setting at each threshold that was tried
    at_edge: bool  # whether the best threshold is the lowest or the highest of those
    tuned_on_this_data: bool
    read_as: ReadAs
    notes: list[str]
