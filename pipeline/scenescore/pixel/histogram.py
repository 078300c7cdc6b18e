"""Building and background pixels by score. Histograms merge by addition, in any order."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from scenescore.curves import Curve
from scenescore.jit import kernel

_NO_ROOM = np.empty((2, 0), np.int64)


@dataclass(frozen=True)
class ScoreHistogram:
    """Occupied bins in rising order. A bin whose lowest and highest score are equal loses nothing."""

    keys: np.ndarray  # (bins,) int64: the bin's id, the same in all histograms that will merge
    scores: np.ndarray  # (bins, 2) float64: the lowest and the highest score in the bin
    pixels: np.ndarray  # (bins, 2) int64: background and building
    shift: int = 0  # how many low bits `coarsened` has dropped from the keys

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.keys, self.scores, self.pixels

    @property
    def totals(self) -> tuple[int, int]:
        """Background and building pixels."""
        return _add_up(self.pixels, _NO_ROOM)

    def first(self, bins: int) -> "ScoreHistogram":
        keys, scores, pixels = self.keys[:bins], self.scores[:bins], self.pixels[:bins]
        if 3 * bins < len(self):  # a slice would keep the whole array in memory
            keys, scores, pixels = keys.copy(), scores.copy(), pixels.copy()
        return ScoreHistogram(keys, scores, pixels, self.shift)

    def cumulative(self) -> Curve:
        """Falling thresholds, with the exact true and false positives at each."""
        running = np.empty((2, len(self.keys)), np.int64)
        _add_up(self.pixels, running)
        return Curve(self.scores[::-1, 0], running[1], running[0])

    def at_or_above(self, cuts: np.ndarray) -> np.ndarray:
        """For each cut, the background and building pixels of the bins that lie wholly at or above it."""
        counts = np.zeros((len(cuts), 2), np.int64)
        _add_above(self.scores, self.pixels, cuts, counts)
        return counts

    def is_split_by(self, cuts: np.ndarray) -> bool:
        """Whether a bin holds scores on both sides of a cut."""
        lows, highs = self.scores.T
        return bool((np.searchsorted(lows, cuts) != np.searchsorted(highs, cuts)).any())

    def rekeyed(self, keys: np.ndarray, shift: int = 0) -> "ScoreHistogram":
        """The same pixels under new keys, which must not decrease. Bins with equal keys merge."""
        return _joined(ScoreHistogram(keys, self.scores, self.pixels, shift), EMPTY)

    def shifted(self, shift: int) -> "ScoreHistogram":
        return self if shift == self.shift else self.rekeyed(self.keys >> (shift - self.shift), shift)

    def coarsened(self, most: int) -> "ScoreHistogram":
        """At most this many bins, by dropping the fewest low bits. Merging in any order gives the same."""
        if len(self) <= most:
            return self
        differences = (self.keys[1:] ^ self.keys[:-1]).view(np.uint64)
        return self.shifted(self.shift + int(np.sort(differences)[-most]).bit_length())


def empty_histogram(bins: int = 0, shift: int = 0) -> ScoreHistogram:
    """Room for this many bins."""
    return ScoreHistogram(np.empty(bins, np.int64), np.empty((bins, 2)), np.empty((bins, 2), np.int64), shift)


EMPTY = empty_histogram()


def exact_histogram(scores: np.ndarray, pixels: np.ndarray) -> ScoreHistogram:
    """A bin for each distinct score, from scores in any order and their (background, building) pixels."""
    order = np.argsort(scores, kind="stable")
    scores = scores[order] + 0.0  # adding 0 turns -0 into 0
    bits = scores.view(np.int64)
    keys = np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
    return _joined(
        ScoreHistogram(keys, scores.repeat(2).reshape(-1, 2), pixels[order].astype(np.int64, order="C")),
        EMPTY,
    )


def merge_histograms(histograms: Iterable[ScoreHistogram]) -> ScoreHistogram:
    return reduce(_merged, histograms, EMPTY)


def _merged(left: ScoreHistogram, right: ScoreHistogram) -> ScoreHistogram:
    if not (len(left.keys) and len(right.keys)):
        return left if len(left.keys) else right
    if left.shift != right.shift:
        shift = max(left.shift, right.shift)
        left, right = left.shifted(shift), right.shifted(shift)
    return _joined(left, right)


def _joined(left: ScoreHistogram, right: ScoreHistogram) -> ScoreHistogram:
    room = empty_histogram(len(left.keys) + len(right.keys), left.shift)
    return room.first(_join(*left.arrays, *right.arrays, *room.arrays))


@kernel
def _add_up(pixels: np.ndarray, running: np.ndarray) -> tuple[int, int]:
    """The sum of each column. If `running` has room, it gets the sums from the last row down to each."""
    background = building = 0
    for i in range(len(pixels)):
        background, building = background + pixels[-1 - i, 0], building + pixels[-1 - i, 1]
        if running.shape[1]:
            running[0, i], running[1, i] = background, building
    return background, building


@kernel
def _add_above(scores: np.ndarray, pixels: np.ndarray, cuts: np.ndarray, counts: np.ndarray) -> None:
    for k in range(len(cuts)):
        i, background, building = len(scores) - 1, 0, 0
        while i >= 0 and scores[i, 0] >= cuts[k]:
            i, background, building = i - 1, background + pixels[i, 0], building + pixels[i, 1]
        counts[k, 0], counts[k, 1] = background, building


@kernel
def _join(
    keys_a: np.ndarray,
    scores_a: np.ndarray,
    pixels_a: np.ndarray,
    keys_b: np.ndarray,
    scores_b: np.ndarray,
    pixels_b: np.ndarray,
    keys: np.ndarray,
    scores: np.ndarray,
    pixels: np.ndarray,
) -> int:
    a, b, last = 0, 0, -1
    while a < len(keys_a) or b < len(keys_b):
        if b == len(keys_b) or (a < len(keys_a) and keys_a[a] <= keys_b[b]):
            key, low, high, background, building = (
                keys_a[a], scores_a[a, 0], scores_a[a, 1], pixels_a[a, 0], pixels_a[a, 1]
            )  # fmt: skip
            a += 1
        else:
            key, low, high, background, building = (
                keys_b[b], scores_b[b, 0], scores_b[b, 1], pixels_b[b, 0], pixels_b[b, 1]
            )  # fmt: skip
            b += 1
        if last >= 0 and keys[last] == key:
            low, high = min(low, scores[last, 0]), max(high, scores[last, 1])
            background, building = background + pixels[last, 0], building + pixels[last, 1]
        else:
            last += 1
        keys[last], scores[last, 0], scores[last, 1] = key, low, high
        pixels[last, 0], pixels[last, 1] = background, building
    return last + 1
