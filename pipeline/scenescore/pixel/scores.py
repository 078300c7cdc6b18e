"""A tile's scores for one class, in the two forms that are counted: by exact value, or in bins."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scenescore.geometry.cover import WHOLE, least_units
from scenescore.jit import kernel
from scenescore.pixel.binning import binned_histogram
from scenescore.pixel.histogram import ScoreHistogram, exact_histogram

Part = tuple[slice, slice]

LABELS = 4  # background, building, and each of them ignored
# Neighbouring pixels count in separate lanes, since a run of one value would otherwise wait on one counter.
# The gap keeps the lanes' counters for a value out of the same set of the processor's cache.
LANES, LANE_GAP = 8, 16


@dataclass(frozen=True)
class Scaling:
    """Stored value to score."""

    dtype: str
    scale: float = 1.0
    offset: float = 0.0
    divisor: int = 1
    sigmoid: bool = False

    def apply(self, stored: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = stored.astype(np.float64)
            if (self.scale, self.offset, self.divisor) != (1, 0, 1):
                scores = (scores * self.scale + self.offset) / self.divisor
            return 1 / (1 + np.exp(-scores)) if self.sigmoid else scores

    def cut(self, threshold: float) -> float:
        """The threshold as the stored type holds it, so that a float32 0.7 meets 0.7."""
        if self.sigmoid:
            return threshold
        stored = (threshold * self.divisor - self.offset) / self.scale
        if np.dtype(self.dtype).kind == "f":
            with np.errstate(over="ignore"):
                return float(self.apply(np.array(stored).astype(self.dtype)))
        # A scale that was kept as a float32 is off by up to 6e-8 of itself.
        on_a_step = abs(stored - round(stored)) <= min(2e-7 * max(abs(stored), 1), 0.02)
        return float(self.apply(np.array(float(round(stored))))) if on_a_step else threshold


class CoverScaling(Scaling):
    """For scores that are the cover of shapes, which meet a threshold as the truth's meets `min_cover`."""

    def cut(self, threshold: float) -> float:
        return least_units(threshold) / WHOLE if threshold > 0 else threshold


@dataclass(frozen=True)
class CodedScores:
    """Scores of 16 bits or fewer: each pixel is a position in a table."""

    codes: np.ndarray  # uint8 or uint16
    scaling: Scaling

    def histogram(self, labels: np.ndarray, part: Part, edges: np.ndarray | None = None) -> ScoreHistogram:
        table = _score_table(self.scaling)
        rows, cols = part
        lanes = LANES if len(table) == 256 else 1
        counts = np.zeros((lanes, LABELS * len(table) + LANE_GAP), np.uint32)
        kind = np.min_scalar_type(counts.size)
        starts = (np.arange(cols.stop - cols.start) % lanes * counts.shape[1]).astype(kind)
        size, cells = kind.type(len(table)), np.empty_like(starts)
        _count_codes(
            self.codes, labels, rows.start, rows.stop, cols.start, starts, size, cells, counts.ravel()
        )
        pixels = counts[:, : 2 * len(table)].sum(axis=0, dtype=np.uint32).reshape(2, -1).T
        occurring = np.flatnonzero(pixels[:, 0] | pixels[:, 1])
        return exact_histogram(table[occurring], pixels[occurring])

    def counts_at(
        self, cuts: np.ndarray, labels: np.ndarray, part: Part, histogram: ScoreHistogram
    ) -> np.ndarray:
        """False and true positives at each cut."""
        return histogram.at_or_above(cuts)

    def detected(self, threshold: float) -> np.ndarray:
        """The pixels that score at least the threshold."""
        passes = _score_table(self.scaling) >= self.scaling.cut(threshold)
        first = int(passes.argmax())
        return self.codes >= first if passes[first:].all() else passes[self.codes]

    def of(self, which: np.ndarray) -> np.ndarray:
        """The scores at these positions of the flattened tile."""
        return _score_table(self.scaling).take(self.codes.take(which))

    def all(self) -> np.ndarray:
        return _score_table(self.scaling).take(self.codes)


@dataclass(frozen=True)
class WideScores:
    values: np.ndarray  # float32 or float64, already scaled
    scaling: Scaling
    shift: int = 0  # each step halves the number of bins

    def histogram(self, labels: np.ndarray, part: Part, edges: np.ndarray | None = None) -> ScoreHistogram:
        return binned_histogram(self.values, labels, part, edges, self.shift)

    def counts_at(
        self, cuts: np.ndarray, labels: np.ndarray, part: Part, histogram: ScoreHistogram
    ) -> np.ndarray:
        """False and true positives at each cut. Only the pixels can tell for one that falls inside a bin."""
        if not histogram.is_split_by(cuts):
            return histogram.at_or_above(cuts)
        counts, (rows, cols) = np.zeros((len(cuts), 2), np.int64), part
        typed = cuts.astype(self.values.dtype)
        _count_above(self.values, labels, rows.start, rows.stop, cols.start, cols.stop, typed, counts)
        return counts

    def detected(self, threshold: float) -> np.ndarray:
        return self.values >= self.scaling.cut(threshold)

    def of(self, which: np.ndarray) -> np.ndarray:
        return self.values.take(which).astype(np.float64)

    def all(self) -> np.ndarray:
        return self.values


Scores = CodedScores | WideScores


def is_wide(dtype: str) -> bool:
    return np.dtype(dtype).itemsize > 2


def scores_from(stored: np.ndarray, scaling: Scaling) -> Scores:
    if not is_wide(scaling.dtype):
        return CodedScores(stored.view(f"u{stored.itemsize}"), scaling)
    as_stored = stored.dtype.kind == "f" and scaling == Scaling(scaling.dtype)
    return WideScores(stored if as_stored else scaling.apply(stored), scaling)


def mask_scores(mask: np.ndarray) -> Scores:
    return CodedScores(mask.view(np.uint8), Scaling("uint8"))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Across the first axis, in place. Pixels with an infinite or undefined logit become NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        logits -= logits.max(axis=0)
        np.exp(logits, out=logits)
        logits /= logits.sum(axis=0)
    return logits


@lru_cache(maxsize=32)
def _score_table(scaling: Scaling) -> np.ndarray:
    size = np.dtype(scaling.dtype).itemsize
    return scaling.apply(np.arange(256**size, dtype=f"u{size}").view(scaling.dtype))


@kernel
def _count_codes(
    codes: np.ndarray,
    labels: np.ndarray,
    top: int,
    bottom: int,
    left: int,
    starts: np.ndarray,
    size: int,
    cells: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(top, bottom):
        row_codes, row_labels = codes[row, left : left + len(cells)], labels[row, left : left + len(cells)]
        for i in range(len(cells)):
            cells[i] = starts[i] + row_labels[i] * size + row_codes[i]
        for i in range(len(cells)):
            counts[cells[i]] += 1


@kernel
def _count_above(
    scores: np.ndarray,
    labels: np.ndarray,
    top: int,
    bottom: int,
    left: int,
    right: int,
    cuts: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(top, bottom):
        row_scores, row_labels = scores[row, left:right], labels[row, left:right]
        for k in range(len(cuts)):
            cut, false, true = cuts[k], 0, 0
            for i in range(len(row_scores)):
                false += (row_scores[i] >= cut) & (row_labels[i] == 0)
                true += (row_scores[i] >= cut) & (row_labels[i] == 1)
            counts[k, 0] += false
            counts[k, 1] += true
