"""A scene's map of false and missed pixels."""

import numpy as np

from scenescore.geometry.grid import Georef, Window
from scenescore.report.html.pictures import PANEL_CELLS, ChipPin, Panel
from scenescore.report.html.pixel_cells import (
    CELL,
    COL,
    FN,
    FP,
    HEIGHT,
    ROW,
    WIDTH,
    TileCounts,
    count_by_cell,
)
from scenescore.report.html.places import Drawing
from scenescore.report.html.sources import Sources
from scenescore.scenes.scene import Scene, grid_of

_SAMPLED_CELLS = 32  # along the longer side of a map for which rows are read again
_UNSEEN = 1e-6  # the weight of a cell in which the sample met no error


def scene_map(
    tiles: TileCounts,
    number: int,
    cells: dict[int, np.ndarray],
    sources: Sources,
    threshold: float,
    allowance: int,
    marks: list[ChipPin],
) -> Panel:
    """A scene's map of errors: by small cells if all its errors were searched, and else by tile.

    Tiles that are strips would give stripes, so up to `allowance` pixels are read to tell where along each
    strip its errors lie.
    """
    of_scene, scene = np.flatnonzero(tiles.scene == number), sources.scenes.get(tiles.names[number])
    boxes, exact_totals = tiles.boxes[of_scene], None
    ends = (boxes[:, ROW:HEIGHT] + boxes[:, HEIGHT:FP]).max(axis=0)
    wrong = of_scene[boxes[:, FP:].any(axis=1)].tolist()
    if all(tile in cells for tile in wrong):
        rows, cols = _square_edges(ends, PANEL_CELLS)
        counts = _by_cell(np.concatenate([cells[tile].reshape(-1, 6) for tile in wrong]), rows, cols)
    elif scene and boxes[0, WIDTH] == ends[1] and boxes[0, WIDTH] > 2 * boxes[0, HEIGHT]:
        rows, cols = _square_edges(ends, _SAMPLED_CELLS)
        sample = _sample(scene, rows, cols, sources, threshold, allowance)
        counts, exact_totals = (
            _spread(boxes, rows, sample),
            (int(boxes[:, FP].sum()), int(boxes[:, FN].sum())),
        )
    else:
        starts = (np.unique(boxes[:, axis]) for axis in (ROW, COL))
        rows, cols = (
            np.append(along[:: -(-len(along) // PANEL_CELLS)], end)
            for along, end in zip(starts, ends, strict=True)
        )
        counts = _by_cell(boxes, rows, cols)
    fp, fn = np.rint(counts).astype(int).reshape(2, -1).tolist()
    drawing, box = Drawing(grid_of(scene).georef if scene else Georef(None), True), (0, 0, ends[1], ends[0])
    cell = f"cells of {cols[1]:,} × {rows[1]:,} pixels"
    scale = drawing.scale_bar(box), drawing.lattice(box)
    return Panel(tiles.names[number], rows.tolist(), cols.tolist(), fp, fn, cell, *scale, marks, exact_totals)


def _square_edges(ends: np.ndarray, most: int) -> list[np.ndarray]:
    side = CELL * -(-ends.max() // (CELL * most))
    return [np.append(np.arange(0, end, side), end) for end in ends]


def _by_cell(boxes: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """(2, rows, columns): the false and the missed pixels."""
    corners = boxes[:, ROW], boxes[:, COL]
    return np.array([np.histogram2d(*corners, (rows, cols), weights=boxes[:, side])[0] for side in (FP, FN)])


def _sample(
    scene: Scene, rows: np.ndarray, cols: np.ndarray, sources: Sources, threshold: float, allowance: int
) -> np.ndarray:
    """The errors for each row of pixels, in a few rows from the middle of each row of cells."""
    sample = np.zeros((2, len(rows) - 1, len(cols) - 1))
    most = max(allowance // (cols[-1] * (len(rows) - 1) * len(sources.tile_rules.classes or [None])), 1)
    for top, height in zip(rows.tolist(), np.diff(rows).tolist(), strict=False):
        read = min(int(most), height)
        if tile := sources.tile(scene, Window(top + (height - read) // 2, 0, read, int(cols[-1]))):
            sample += _by_cell(count_by_cell(tile, threshold).reshape(-1, 6), rows, cols) / read
    return sample


def _spread(strips: np.ndarray, rows: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Share out each strip's exact counts among the cells that it crosses, in proportion to the sample."""
    top, bottom = strips[:, [ROW]], strips[:, [ROW]] + strips[:, [HEIGHT]]
    shared_rows = (np.minimum(bottom, rows[1:]) - np.maximum(top, rows[:-1])).clip(0)
    weights = sample + _UNSEEN
    scales = strips[:, FP:].T / (weights.sum(axis=2) @ shared_rows.T)
    return (scales @ shared_rows)[..., None] * weights
