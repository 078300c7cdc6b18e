"""All that the pixel view counts over some ground. A scene, a group and the whole run are sums of these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scenescore.pixels.tally import Tally, merge_tallies


@dataclass(frozen=True)
class Counts:
    """One class against the rest."""

    tally: Tally
    at: np.ndarray  # a row for each threshold: fp, tp, and the detected and building pixels within tolerance
    ignored: int
    covered: int  # the truth's pixels on which the prediction has a value
    uncovered: int  # and those on which it has none


@dataclass(frozen=True)
class Ledger:
    classes: tuple[Counts, ...]
    confusion: np.ndarray | None = None  # truth by prediction, with background last

    def with_tallies(self, change: Callable[[Tally], Tally]) -> "Ledger":
        return replace(self, classes=tuple(replace(one, tally=change(one.tally)) for one in self.classes))


def sum_counts(parts: Sequence[Counts]) -> Counts:
    return Counts(
        merge_tallies(part.tally for part in parts),
        sum((part.at for part in parts[1:]), parts[0].at),
        sum(part.ignored for part in parts),
        sum(part.covered for part in parts),
        sum(part.uncovered for part in parts),
    )


def sum_ledgers(parts: Sequence[Ledger]) -> Ledger:
    """In pairs, so that a long tally is not copied once for every short one."""
    if len(parts) == 1:
        return parts[0]
    one, other = sum_ledgers(parts[: len(parts) // 2]), sum_ledgers(parts[len(parts) // 2 :])
    classes = tuple(sum_counts(pair) for pair in zip(one.classes, other.classes, strict=True))
    return Ledger(classes, None if one.confusion is None else one.confusion + other.confusion)
