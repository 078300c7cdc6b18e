"""The 4-connected components of a mask, and their outlines, from runs of pixels along rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.grouping import grouped
from scenescore.geometry.polygons import Shapes, starts_of
from scenescore.jit import kernel

ROW, START, STOP = range(3)


@dataclass(frozen=True)
class Runs:
    spans: np.ndarray  # (runs, 3) int32: row, first column, and the column past the last
    # Each sum of scores is two floats, the second holding the first's rounding error. That is exact for the
    # scores that rasters hold in practice, so no mean depends on where tiles cut the runs.
    sums: np.ndarray  # (runs, 2)

    def take(self, which: np.ndarray) -> "Runs":
        return Runs(self.spans.take(which, axis=0), self.sums.take(which, axis=0))


@dataclass(frozen=True)
class Components:
    outlines: Shapes  # valid polygons; `xy` is int32, which halves what a scan has to hold
    first_pixels: np.ndarray  # int64: row << 32 | column
    means: np.ndarray


def find_runs(window: Window, mask: np.ndarray, scores: np.ndarray | None) -> Runs:
    """`scores` are those of the mask's true pixels, row by row."""
    changes = np.empty((window.height, window.width + 1), bool)
    changes[:, 0], changes[:, -1] = mask[:, 0], mask[:, -1]
    np.not_equal(mask[:, 1:], mask[:, :-1], out=changes[:, 1:-1])
    ends = np.flatnonzero(changes)
    rows = ends[::2] // (window.width + 1)
    spans = np.empty((len(rows), 3), np.int32)
    spans[:, ROW] = rows + window.row
    spans[:, START:] = ends.reshape(-1, 2) - (rows * (window.width + 1) - window.col)[:, None]
    sums = np.zeros((len(spans), 2))
    if scores is not None:
        _add_up(np.ascontiguousarray(scores, np.float64), starts_of(ends[1::2] - ends[::2]), sums)
    return Runs(spans, sums)


def stacked_runs(
    window: Window, mask: np.ndarray, scores: np.ndarray, cuts: Sequence[float], step: int
) -> Runs:
    """The runs of the mask's pixels that score at least each rising cut, `step` rows under those of the last.

    `scores` are as in `find_runs`.
    """
    given = find_runs(window, mask, None).spans, scores, np.array(cuts, np.float64), step
    counts = np.zeros(len(cuts), np.int64)
    _nest_runs(*given, counts, np.empty((0, 3), np.int32), np.empty((0, 2)))
    runs = Runs(np.empty((counts.sum(), 3), np.int32), np.zeros((counts.sum(), 2)))
    _nest_runs(*given, starts_of(counts), runs.spans, runs.sums)
    return runs


def find_id_runs(window: Window, ids: np.ndarray) -> tuple[Runs, np.ndarray]:
    """The runs of equal nonzero ids, and the id of each."""
    changes = np.ones((window.height, window.width + 1), bool)
    np.not_equal(ids[:, 1:], ids[:, :-1], out=changes[:, 1:-1])
    rows, cols = np.divmod(np.flatnonzero(changes), window.width + 1)
    starts = np.flatnonzero(cols < window.width)
    starts = starts[ids[rows[starts], cols[starts]] != 0]
    spans = np.column_stack([rows[starts], cols[starts], cols[starts + 1]])
    placed = (spans + np.array([window.row, window.col, window.col])).astype(np.int32)
    return Runs(placed, np.zeros((len(spans), 2))), ids[rows[starts], cols[starts]]


def label_id_runs(spans: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """As `label_runs`, for runs in order of id and then of first pixel. Different ids never connect."""
    # The rows are renumbered so that each id has its own, with an empty row before the next id's.
    steps = np.where(ids[1:] == ids[:-1], np.minimum(np.diff(spans[:, ROW]), 2), 2)
    apart = spans.copy()
    apart[:, ROW] = starts_of(steps)[: len(spans)]
    return label_runs(apart)


def first_pixels(spans: np.ndarray) -> np.ndarray:
    return spans[:, ROW].astype(np.int64) << 32 | spans[:, START]


def label_runs(spans: np.ndarray) -> np.ndarray:
    """Each run's component, numbered by first pixel. Runs are in that order too, and may abut."""
    labels = np.arange(len(spans))
    _connect(spans, labels)
    return labels


def polygonize(runs: Runs, labels: np.ndarray, which: np.ndarray) -> Components:
    """The components that these runs make up, whole."""
    runs = runs.take(grouped(which, labels))
    counts = np.bincount(labels[which])
    starts = starts_of(counts[counts > 0])
    sums = np.zeros((len(starts) - 1, 2))
    _add_up(runs.sums.ravel(), 2 * starts, sums)
    pixels = np.diff(starts_of(runs.spans[:, STOP] - runs.spans[:, START])[starts])

    spans, starts = _without_seams(runs.spans, starts)
    outlines = _outlines(spans, starts)
    return Components(outlines, first_pixels(spans[starts[:-1]]), _means(sums, pixels.astype(np.float64)))


def component_outlines(runs: Runs) -> Shapes:
    """A shape for each group of connected runs."""
    return polygonize(runs, label_runs(runs.spans), np.arange(len(runs.spans))).outlines


def trace_masks(spans: np.ndarray, starts: np.ndarray) -> Shapes:
    """A shape for each mask, with a part for each component. `starts` has the masks' offsets in the runs.

    A mask's runs are in order of first pixel, and don't abut.
    """
    labels = np.empty(len(spans), np.int64)
    _connect_masks(spans, starts, labels)
    part_starts = starts_of(np.bincount(labels))
    parts = _outlines(spans.take(grouped(np.arange(len(spans)), labels), axis=0), part_starts)
    return replace(parts, shape_starts=np.searchsorted(part_starts, starts))


def _outlines(spans: np.ndarray, starts: np.ndarray) -> Shapes:
    xy, ring_starts = np.empty((5 * len(spans) + 2, 2), np.int32), np.zeros(len(spans) + 1, np.int64)
    part_starts = np.zeros(len(starts), np.int64)
    _trace_rings(spans, starts, np.empty(2 * len(spans), np.int64), xy, ring_starts, part_starts)
    ring_starts = ring_starts[: part_starts[-1] + 1].copy()
    return Shapes(xy[: ring_starts[-1]].copy(), ring_starts, part_starts, np.arange(len(starts)))


def _without_seams(spans: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join the runs that a tile's edge cut in two."""
    begins = np.ones(len(spans) + 1, bool)
    begins[1:-1] = (spans[1:, ROW] != spans[:-1, ROW]) | (spans[1:, START] != spans[:-1, STOP])
    begins[starts] = True  # the runs of two ids may abut
    if begins.all():
        return spans, starts
    joined = spans[begins[:-1]]
    joined[:, STOP] = spans[begins[1:], STOP]
    return joined, starts_of(begins[:-1])[starts]


def _means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Divided with Dekker's exact product, so that the mean of equal scores is that score."""

    def halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        upper = (values.view(np.int64) & -(2**27)).view(np.float64)
        return upper, values - upper

    with np.errstate(invalid="ignore"):
        rough = sums[:, 0] / counts
        (a, b), (c, d) = halves(rough), halves(counts)
        remainder = sums[:, 0] - a * c - a * d - b * c - b * d + sums[:, 1]
        return np.where(np.isfinite(rough), rough + remainder / counts, np.finfo(np.float64).max)


@kernel
def _add_up(values: np.ndarray, starts: np.ndarray, sums: np.ndarray) -> None:
    """Knuth's two-sum. Folding the error back in at each step keeps it small enough to stay exact."""
    for group in range(len(sums)):
        total, lost = 0.0, 0.0
        for i in range(starts[group], starts[group + 1]):
            rounded = total + values[i]
            taken = rounded - total
            lost += (total - (rounded - taken)) + (values[i] - taken)
            total = rounded
            if i & 63 == 0 or i == starts[group + 1] - 1:
                total = rounded + lost
                lost -= total - rounded
        sums[group, 0], sums[group, 1] = total, lost


@kernel
def _nest_runs(
    spans: np.ndarray,
    scores: np.ndarray,
    cuts: np.ndarray,
    step: int,
    next_free: np.ndarray,
    nested: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill in each cut's runs from its place in `next_free` on, or only count them if `nested` is empty.

    A score is added to the run of the highest cut that it passes, and a finished run to the one around it.
    """
    fills, pixel = len(nested) > 0, 0
    for run in range(len(spans)):
        depth, stop = 0, spans[run, STOP]
        for col in range(spans[run, START], stop + 1):
            score = scores[pixel] if col < stop else np.nan  # which passes no cut
            pixel += col < stop
            while depth > 0 and not score >= cuts[depth - 1]:
                depth -= 1
                if fills:
                    nested[next_free[depth], STOP] = col
                if fills and depth > 0:
                    _add_to(sums, next_free[depth - 1], sums[next_free[depth], 0])
                    sums[next_free[depth - 1], 1] += sums[next_free[depth], 1]
                next_free[depth] += 1
            while depth < len(cuts) and score >= cuts[depth]:
                if fills:
                    nested[next_free[depth], ROW] = spans[run, ROW] + depth * step
                    nested[next_free[depth], START] = col
                depth += 1
            if fills and depth > 0:
                _add_to(sums, next_free[depth - 1], score)


@kernel
def _add_to(sums: np.ndarray, row: int, value: float) -> None:
    """One step of `_add_up`."""
    total = sums[row, 0]
    sums[row, 0] = rounded = total + value
    taken = rounded - total
    sums[row, 1] += (total - (rounded - taken)) + (value - taken)


@kernel
def _connect(spans: np.ndarray, parent: np.ndarray) -> None:
    """Union-find in which a parent always comes before its child. Leaves labels in `parent`."""
    above = 0
    for run in range(len(spans)):
        row, start, stop = spans[run, ROW], spans[run, START], spans[run, STOP]
        if run > 0 and spans[run - 1, ROW] == row and spans[run - 1, STOP] == start:
            parent[run] = run - 1
        while spans[above, ROW] < row - 1 or (spans[above, ROW] < row and spans[above, STOP] <= start):
            above += 1
        touching = above
        while spans[touching, ROW] < row and spans[touching, START] < stop:
            this, other = run, touching
            while parent[this] != parent[other]:  # Rem's algorithm, with splicing
                if parent[this] < parent[other]:
                    this, other = other, this
                following = parent[this]
                parent[this] = parent[other]
                this = following
            touching += 1
    count = 0
    for run in range(len(spans)):
        if parent[run] == run:
            parent[run] = count
            count += 1
        else:
            parent[run] = parent[parent[run]]


@kernel
def _connect_masks(spans: np.ndarray, starts: np.ndarray, labels: np.ndarray) -> None:
    """`label_runs` for each mask in turn, with the numbers running on."""
    count = 0
    for mask in range(len(starts) - 1):
        first, end, before = starts[mask], starts[mask + 1], count
        is_stack = first < end  # of one run in each row, each touching the last, as most buildings are
        for run in range(np.uint64(first + 1), np.uint64(end)):
            last = run - np.uint64(1)
            is_stack &= spans[run, ROW] == spans[last, ROW] + 1
            is_stack &= (spans[run, START] < spans[last, STOP]) & (spans[last, START] < spans[run, STOP])
        if is_stack:
            labels[first:end] = count
            count += 1
            continue
        for run in range(first, end):
            labels[run] = run - first
        _connect(spans[first:end], labels[first:end])
        for run in range(first, end):
            labels[run] += before
            count = max(count, labels[run] + 1)


@kernel
def _trace_rings(
    spans: np.ndarray,
    starts: np.ndarray,
    following: np.ndarray,
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
) -> None:
    """Run k has the sides 2k, walked up, and 2k + 1, walked down. Link the sides, then follow the links."""
    count, rings = 0, 0
    for shape in range(len(starts) - 1):
        end = 2 * starts[shape + 1]
        upper = upper_end = 2 * starts[shape]
        if 2 * (spans[(end >> 1) - 1, ROW] - spans[upper >> 1, ROW] + 1) == end - upper:
            # With one run in each row, as most buildings have, each side leads to the next row's.
            for side in range(upper, end, 2):
                following[side], following[side + 1] = side - 2, side + 3
            following[upper], following[end - 1], upper = upper + 1, end - 2, end
        while upper < end:
            # Along the line between two rows, the sides that end on it pair up from left to right.
            lower = lower_end = upper_end
            while lower_end < end and spans[lower_end >> 1, ROW] == spans[lower >> 1, ROW]:
                lower_end += 2
            next_upper, waiting = lower, -1
            while upper < upper_end or lower < lower_end:
                from_upper = lower == lower_end
                if upper < upper_end and lower < lower_end:
                    # Where pixels meet at a corner the left side goes first, so no ring touches itself.
                    upper_x = spans[upper >> 1, START + (upper & 1)]
                    lower_x = spans[lower >> 1, START + (lower & 1)]
                    from_upper = upper_x < lower_x or (upper_x == lower_x and upper & 1 == 0)
                side = upper if from_upper else lower
                upper, lower = upper + from_upper, lower + (not from_upper)
                if waiting < 0:
                    waiting = side
                    continue
                if from_upper == (side & 1 == 1):  # this side arrives at the line
                    following[side] = waiting
                else:
                    following[waiting] = side
                waiting = -1
            upper, upper_end = next_upper, lower_end
        for first in range(2 * starts[shape], end):
            side = first
            while following[side] >= 0:
                then = following[side]
                following[side] = -1
                x, next_x = spans[side >> 1, START + (side & 1)], spans[then >> 1, START + (then & 1)]
                xy[count, 0], xy[count + 1, 0] = x, next_x
                xy[count, 1] = xy[count + 1, 1] = spans[side >> 1, ROW] + (side & 1)
                count += 2 * (x != next_x)  # writing in any case is quicker than a branch
                side = then
            if count > ring_starts[rings]:
                xy[count, 0], xy[count, 1] = xy[ring_starts[rings], 0], xy[ring_starts[rings], 1]
                count += 1
                rings += 1
                ring_starts[rings] = count
        part_starts[shape + 1] = rings
