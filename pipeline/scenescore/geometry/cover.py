"""The exact share of each pixel that the joined shapes cover.

Edges are cut into a piece for each pixel that they cross, and the signed areas to the right of the pieces add
up to the cover. That counts an overlap twice, so a pixel that the outlines of several polygons cross is swept
from top to bottom instead. Areas are whole numbers, and each piece is computed from its edge's own ends, so
a pixel's cover depends neither on the window nor on the order of the shapes.
"""

import math

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.polygons import Shapes
from scenescore.geometry.rasterize import burn_highest, burn_mask
from scenescore.jit import kernel

WHOLE = 2**30  # the cover of a full pixel
_NEAR = 1e-9  # of a pixel: two pieces that cross by less than this are taken to coincide
_FINER = 2**20  # a sweep has many terms, so it rounds each to this much finer units
_SHORT = 32  # up to this many pieces are sorted by insertion


def cover(shapes: Shapes, window: Window) -> np.ndarray:
    """Each pixel's cover as int32, from 0 to `WHOLE`. The shapes are valid, and may overlap or repeat."""
    canvas = np.zeros(window.shape, np.int32)
    if len(which := np.flatnonzero(shapes.intersects(window.bounds))):
        edges, parts = _edges(*shapes.as_floats().arrays, which, window.row, window.row + window.height)
        _fill(canvas, edges, parts, window.row, window.col)
    return canvas


def reaches(shares: np.ndarray, least: float) -> np.ndarray:
    """Which pixels have at least this cover, allowing for rounding: a tenth of a pixel reaches 0.1."""
    return shares >= least_units(least)


def burn(shapes: Shapes, window: Window, all_touched: bool, min_cover: float | None) -> np.ndarray:
    """The shapes' pixels: by their cover if there is a `min_cover`, and else as `burn_mask` finds them."""
    return reaches(cover(shapes, window), min_cover) if min_cover else burn_mask(shapes, window, all_touched)


def highest_covering(shapes: Shapes, scores: np.ndarray, window: Window, least: float) -> np.ndarray:
    """By pixel, the highest threshold at which the remaining shapes cover `least` of it, or -inf."""
    covered = reaches(cover(shapes, window), least)
    highest = np.where(covered, burn_highest(shapes, scores, window, all_touched=True), -np.inf)
    mixed = covered & (highest != -burn_highest(shapes, -scores, window, all_touched=True))
    if mixed.any():
        which = np.flatnonzero(shapes.intersects(window.bounds))
        which, enough = which[np.argsort(scores[which])], least_units(least)
        _search(shapes.arrays, shapes.bounds, scores, which, mixed, window.row, window.col, enough, highest)
    return highest


def least_units(least: float) -> int:
    """The cover that counts as this share."""
    return max(round(least * (1 - 1e-7) * WHOLE) - 8, 8)


@kernel
def _search(
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    bounds: np.ndarray,
    scores: np.ndarray,
    rising: np.ndarray,
    mixed: np.ndarray,
    top: int,
    left: int,
    enough: int,
    highest: np.ndarray,
) -> None:
    """In each `mixed` pixel, bisect for how many of the best shapes near it give enough cover."""
    height, width = mixed.shape
    latest, chain = np.full(mixed.shape, -1), [(0, 0)]
    for shape in rising:
        x0, y0, x1, y1 = bounds[shape, 0], bounds[shape, 1], bounds[shape, 2], bounds[shape, 3]
        for row in range(int(max(y0 - top, 0)), int(min(y1 - top + 1, height))):
            for col in range(int(max(x0 - left, 0)), int(min(x1 - left + 1, width))):
                if mixed[row, col]:
                    chain.append((shape, latest[row, col]))
                    latest[row, col] = len(chain) - 1
    near, share = np.empty_like(rising), np.empty((1, 1), np.int32)
    for row in range(height):
        for col in range(width):
            link, few, many = latest[row, col], 0, 0
            while link >= 0:
                near[many], link = chain[link]
                many += 1
            while many - few > 1:
                count, share[0, 0] = (few + many) // 2, 0
                edges, parts = _edges(*arrays, near[:count], top + row, top + row + 1)
                _fill(share, edges, parts, top + row, left + col)
                few, many = (few, count) if share[0, 0] >= enough else (count, many)
            if many:
                highest[row, col] = scores[near[many - 1]]


@kernel
def _edges(
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
    which: np.ndarray,
    top: int,
    bottom: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The edges in these rows, and the polygon of each. One that runs down has its polygon at a higher x."""
    most = 0
    for shape in which:
        most += ring_starts[part_starts[shape_starts[shape + 1]]]
        most -= ring_starts[part_starts[shape_starts[shape]]]
    edges, parts, count = np.empty((most, 4)), np.empty(most, np.int64), 0
    for shape in which:
        for part in range(shape_starts[shape], shape_starts[shape + 1]):
            for ring in range(part_starts[part], part_starts[part + 1]):
                first, last, area = ring_starts[ring], ring_starts[ring + 1] - 1, 0.0
                for i in range(first, last):
                    area += (xy[i, 0] + xy[i + 1, 0] - 2 * xy[first, 0]) * (xy[i + 1, 1] - xy[i, 1])
                forward = (area < 0) == (ring == part_starts[part])
                for i in range(first, last):
                    a, b = (i, i + 1) if forward else (i + 1, i)
                    if max(xy[a, 1], xy[b, 1]) >= top and min(xy[a, 1], xy[b, 1]) < bottom:
                        edges[count, 0], edges[count, 1] = xy[a, 0], xy[a, 1]
                        edges[count, 2], edges[count, 3] = xy[b, 0], xy[b, 1]
                        parts[count] = part
                        count += 1
    return edges[:count], parts[:count]


@kernel
def _right_of(x0: float, y0: float, x1: float, y1: float) -> int:
    """The signed area between a piece and its pixel's right side."""
    return int(np.rint((y1 - y0) * (1 - (x0 + x1) / 2)))


@kernel
def _fill(canvas: np.ndarray, edges: np.ndarray, parts: np.ndarray, top: int, left: int) -> None:
    """Row by row. Within a pixel, x runs from 0 to 1, and y is a whole number from 0 to `WHOLE`."""
    height, width = canvas.shape
    starting, following = np.full(height, -1), np.empty(len(edges), np.int64)
    for edge in range(len(edges)):
        row = math.floor(max(min(edges[edge, 1], edges[edge, 3]), top)) - top
        following[edge], starting[row] = starting[row], edge
    active, count = np.empty(len(edges), np.int64), 0
    steps = np.zeros(width + 1, np.int64)  # from each pixel's summed cover to the next one's
    latest, owners = np.full(width, -1), np.empty(width, np.int64)  # an owner of -1 stands for several
    pieces, earlier, work = np.empty((0, 4)), np.empty(0, np.int64), np.empty((0, 6))
    order = np.empty((2, 0), np.int64)
    for row in range(top, top + height):
        edge = starting[row - top]
        while edge >= 0:
            active[count], edge = edge, following[edge]
            count += 1
        if not count:
            continue
        room = 0
        for edge in active[:count]:
            across, down = abs(edges[edge, 2] - edges[edge, 0]), abs(edges[edge, 3] - edges[edge, 1])
            room += 2 * int(min(across / max(down, 1.0), width) + 3)
        if room > len(pieces):
            pieces, earlier = np.empty((2 * room, 4)), np.empty(2 * room, np.int64)
            work, order = np.empty((2 * room, 6)), np.empty((2, 2 * room), np.int64)
        count = _cut_row(edges, parts, active[:count], row, left, steps, latest, owners, pieces, earlier)
        total = 0
        for col in range(width):
            total += steps[col]
            steps[col], share = 0, total
            if latest[col] >= 0:
                if owners[col] < 0:
                    share = _joined(pieces, earlier, latest[col], total, work, order)
                latest[col] = -1
            canvas[row - top, col] = min(max(share, 0), WHOLE)


@kernel
def _cut_row(
    edges: np.ndarray,
    parts: np.ndarray,
    active: np.ndarray,
    row: int,
    left: int,
    steps: np.ndarray,
    latest: np.ndarray,
    owners: np.ndarray,
    pieces: np.ndarray,
    earlier: np.ndarray,
) -> int:
    """Chain up each pixel's pieces. Returns how many edges stay in `active` for the next row."""
    right, used, kept = left + len(latest), 0, 0
    for edge in active:
        x0, y0, x1, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        if max(y0, y1) >= row + 1:
            active[kept] = edge
            kept += 1
        ya, yb = min(max(y0, row), row + 1.0), min(max(y1, row), row + 1.0)
        xa = x0 if ya == y0 else x1 if ya == y1 else x0 + (ya - y0) * (x1 - x0) / (y1 - y0)
        xb = x1 if yb == y1 else x0 if yb == y0 else x0 + (yb - y0) * (x1 - x0) / (y1 - y0)
        rightward = xa <= xb
        if not rightward:
            xa, ya, xb, yb = xb, yb, xa, ya
        if xa >= right:
            continue
        low, high = min(ya, yb), max(ya, yb)
        y, end = np.rint((ya - row) * WHOLE), np.rint((yb - row) * WHOLE)
        first, last = math.floor(max(xa, left - 1)), math.floor(min(max(xb, left - 1), right))
        for col in range(first, min(last + 1, right)):
            leaves = end
            if col < last:
                crossing = y0 + (col + 1 - x0) * (y1 - y0) / (x1 - x0)
                leaves = np.rint((min(max(crossing, low), high) - row) * WHOLE)
            a, b = (max(xa - col, 0.0), y), (min(xb - col, 1.0), leaves)
            if not rightward:
                a, b = b, a
            at, drop = col - left, int(b[1] - a[1])
            area = _right_of(a[0], a[1], b[0], b[1]) if at >= 0 else 0
            steps[at + 1] += drop - area
            if at >= 0:
                steps[at] += area
                owners[at] = parts[edge] if latest[at] < 0 or owners[at] == parts[edge] else -1
                pieces[used, 0], pieces[used, 1], pieces[used, 2], pieces[used, 3] = a[0], a[1], b[0], b[1]
                earlier[used], latest[at] = latest[at], used
                used += 1
                if col > first:  # a piece along the left side stands for the outline beyond it
                    pieces[used, 0] = pieces[used, 2] = 0
                    pieces[used, 1] = WHOLE if rightward else y
                    pieces[used, 3] = y if rightward else WHOLE
                    earlier[used], latest[at] = latest[at], used
                    used += 1
            y = leaves
    return kept


# The columns of a sweep's pieces. The last is x at the top of the current slab.
_X, _TOP, _BOTTOM, _SLOPE, _SIGN, _UPPER = range(6)


@kernel
def _joined(
    pieces: np.ndarray, earlier: np.ndarray, piece: int, total: int, work: np.ndarray, order: np.ndarray
) -> int:
    """The area of a pixel that lies in any polygon. `total` is the sum of the polygons' areas in it."""
    waiting, active, count = order[0], order[1], 0
    while piece >= 0:
        x0, y0, x1, y1 = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2], pieces[piece, 3]
        total -= _right_of(x0, y0, x1, y1)
        if y0 != y1:
            work[count, _X], work[count, _SIGN] = x0 if y0 < y1 else x1, np.sign(y1 - y0)
            work[count, _TOP], work[count, _BOTTOM] = min(y0, y1), max(y0, y1)
            work[count, _SLOPE] = (x1 - x0) / (y1 - y0)
            count += 1
        piece = earlier[piece]
    corner = np.rint(total / WHOLE)  # how many polygons hold the pixel's first corner
    gap = 1
    for i in range(count):
        waiting[i] = i
    while gap * _SHORT < count:
        gap = 3 * gap + 1
    while gap:  # Shell's sort, which compiles in a fraction of the time of NumPy's
        for i in range(gap, count):
            moved, j = waiting[i], i
            while j >= gap and work[waiting[j - gap], _TOP] > work[moved, _TOP]:
                waiting[j] = waiting[j - gap]
                j -= gap
            waiting[j] = moved
        gap //= 3

    y, begun, across, area = 0.0, 0, 0, 0
    while y < WHOLE:
        while begun < count and work[waiting[begun], _TOP] <= y:
            active[across] = waiting[begun]
            begun, across = begun + 1, across + 1
        # A slab ends where a piece starts or ends, or where two cross.
        end, kept = work[waiting[begun], _TOP] if begun < count else float(WHOLE), 0
        for i in range(across):
            moved = active[i]
            if work[moved, _BOTTOM] > y:
                end = min(end, work[moved, _BOTTOM])
                x = work[moved, _UPPER] = work[moved, _X] + (y - work[moved, _TOP]) * work[moved, _SLOPE]
                j, place = kept, (x, work[moved, _SLOPE])
                while j > 0 and (work[active[j - 1], _UPPER], work[active[j - 1], _SLOPE]) > place:
                    active[j] = active[j - 1]
                    j -= 1
                active[j] = moved
                kept += 1
        across, depth = kept, end - y
        for i in range(across - 1):
            apart = work[active[i + 1], _UPPER] - work[active[i], _UPPER]
            closing = work[active[i], _SLOPE] - work[active[i + 1], _SLOPE]
            if closing * depth > apart + _NEAR:
                end = min(end, y + max(np.ceil(apart / closing), 1))
        depth, within = end - y, corner
        area += int(depth) * _FINER * (within > 0)
        for i in range(across):
            before, within = within > 0, within + work[active[i], _SIGN]
            if before != (within > 0):
                x = work[active[i], _UPPER]
                beyond = _right_of(x, 0.0, x + depth * work[active[i], _SLOPE], depth * _FINER)
                area += -beyond if before else beyond
        y = end
    return (area + _FINER // 2) // _FINER
