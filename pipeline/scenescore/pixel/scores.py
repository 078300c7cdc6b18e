"""A tile's scores for one class, in the two forms that are counted: by exact value, or in bins."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scenescore.geometry.cover import WHOLE, least_units
from scenescore.jit import kernel
from scenescore.pixel.binning import binned_histogram
from scenescore.pixel.histogram import ScoreHistogram, empty_histogram, exact_histogram

Part = tuple[slice, slice]

LABELS = 4  # background, building, and each of them ignored
# Neighbouring pixels count in separate lanes, since a run of one value would otherwise wait on one counter.
# The gap keeps the lanes' counters for a value out of the same set of the processor's cache.
LANES, LANE_GAP = 8, 16
# Rows are counted in strips of this many pixels, and skipped in words of this many.
STRIP, WORD = 1024, 8
_FIRST_BITS, _HIGH_BITS, _EVEN_BYTES = map(
    np.uint64, (0x0101010101010101, 0xFCFCFCFCFCFCFCFC, 0xFF00FF00FF00FF)
)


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
        (rows, cols), (order, every) = part, _every_bin(self.scaling)
        lanes, cell_type = (LANES, np.uint16) if len(order) == 256 else (1, np.uint32)
        counts = np.zeros((lanes, LABELS * len(order) + LANE_GAP), np.uint32)
        words = np.empty(STRIP // WORD, np.uint64)
        scratch = np.empty(STRIP, cell_type), words.view(np.uint8), words, np.empty_like(words)
        _count_codes(
            self.codes, labels, rows.start, rows.stop, cols.start, cols.stop, *scratch, counts.ravel()
        )
        room = empty_histogram(len(every))
        return room.first(_gather_bins(counts, order, *every.arrays, *room.arrays))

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


@lru_cache(maxsize=32)
def _every_bin(scaling: Scaling) -> tuple[np.ndarray, ScoreHistogram]:
    """The codes by rising score, and a histogram that counts each once."""
    table = _score_table(scaling)
    with np.errstate(invalid="ignore"):  # some of float16's codes are signalling NaNs
        return np.argsort(table, kind="stable"), exact_histogram(table, np.ones((len(table), 2), np.int64))


@kernel
def _count_codes(
    codes: np.ndarray,
    labels: np.ndarray,
    top: int,
    bottom: int,
    left: int,
    right: int,
    cells: np.ndarray,
    low_cells: np.ndarray,
    words: np.ndarray,
    busy: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count pixels by lane, label and code.

    Most of a scene is background with one of the four lowest codes. Words of nothing else are quiet, and are
    counted by adding up their bits. Only the pixels of the other words are counted one by one. `words`
    is a view of `low_cells`.
    """
    size = 1 << 8 * codes.itemsize
    lane_step = LABELS * size + LANE_GAP if size == 256 else 0
    quiet = odd = from_two = threes = 0
    for row in range(top, bottom):
        for start in range(left, right, STRIP):
            end = min(start + STRIP, right)
            row_codes, row_labels = codes[row, start:end], labels[row, start:end]
            for i in range(end - start):
                cells[i] = row_labels[i] * size + row_codes[i]
                low_cells[i] = min(row_codes[i], np.uint8(4)) | row_labels[i] << 2

            # Each byte of these sums counts for itself, and a strip is too short to overflow it.
            whole, quiet_words = (end - start) // WORD, 0
            first_bits = second_bits = both_bits = np.uint64(0)
            for word in range(whole):
                is_quiet = words[word] & _HIGH_BITS == 0
                bits = words[word] if is_quiet else np.uint64(0)
                first, second = bits & _FIRST_BITS, bits >> np.uint64(1) & _FIRST_BITS
                first_bits, second_bits = first_bits + first, second_bits + second
                both_bits, quiet_words = both_bits + (first & second), quiet_words + is_quiet
            quiet, odd = quiet + WORD * quiet_words, odd + _byte_sum(first_bits)
            from_two, threes = from_two + _byte_sum(second_bits), threes + _byte_sum(both_bits)

            found = np.uint64(0)
            for word in range(whole if quiet_words < whole else 0):  # a branch would be mispredicted
                busy[found] = word * WORD
                found += np.uint64(words[word] & _HIGH_BITS != 0)
            for k in range(found):
                first = busy[k]
                for lane in range(WORD):
                    counts[np.uint64(lane * lane_step) + cells[first + np.uint64(lane)]] += 1
            for i in range(whole * WORD, end - start):
                counts[cells[i]] += 1
    for code, pixels in enumerate((quiet - odd - from_two + threes, odd - threes, from_two - threes, threes)):
        counts[code] += pixels


@kernel
def _byte_sum(word: np.uint64) -> int:
    pairs = (word & _EVEN_BYTES) + (word >> np.uint64(8) & _EVEN_BYTES)
    return int(np.int64(pairs * np.uint64(0x0001000100010001) >> np.uint64(48)))


@kernel
def _gather_bins(
    counts: np.ndarray,
    order: np.ndarray,
    every_key: np.ndarray,
    every_score: np.ndarray,
    codes_in_bin: np.ndarray,
    keys: np.ndarray,
    scores: np.ndarray,
    pixels: np.ndarray,
) -> int:
    found = end = 0
    for each in range(len(every_key)):
        start, end, background, building = end, end + codes_in_bin[each, 0], 0, 0
        for place in range(start, end):
            for lane in range(len(counts)):
                background += counts[lane, order[place]]
                building += counts[lane, len(order) + order[place]]
        keys[found], pixels[found, 0], pixels[found, 1] = every_key[each], background, building
        scores[found, 0] = scores[found, 1] = every_score[each, 0]
        found += background + building > 0
    return found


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
