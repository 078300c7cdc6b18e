"""Finding where false and missed pixels are densest. The run's tile counts say which tiles to read again."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from PIL import Image, ImageColor

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import inside
from scenescore.palette import OUTCOME_COLOURS
from scenescore.pixel.counting import Tile
from scenescore.report.html.pictures import (
    CHIPS,
    PANEL_CELLS,
    PANELS,
    Chip,
    Errors,
    Panel,
    backdrop,
    data_url,
    square_around,
)
from scenescore.report.html.sources import Sources
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Scene, grid_of
from scenescore.tables import codes, float_values

CELL, CHIP_CELLS = 32, 4
CHIP_SIDE = CELL * CHIP_CELLS
MOST_TILES, MOST_PIXELS = 36, 2**24  # the most that are searched; a pixel counts once for each class
SIDES = ("fp", "fn")
OPACITY = {"tp": 110, "fp": 165, "fn": 150}
ZOOM = 3  # so that the truth's edge is thinner than a pixel

ROW, COL, HEIGHT, WIDTH, FP, FN = range(6)  # the columns of a list of boxes


@dataclass(frozen=True)
class TileCounts:
    """The run's tiles at its first threshold."""

    scene: np.ndarray
    names: list[str]
    boxes: np.ndarray

    def window(self, tile: int) -> Window:
        return Window(*self.boxes[tile, :FP].tolist())


def find_pixel_errors(result: RunData, sources: Sources) -> Errors:
    if not (at := result.overall("pixel")["at"]):
        return Errors()
    threshold, table = at[0]["threshold"], result.tables["tiles"]
    scene, names = codes(table, "scene")
    columns = [float_values(table[name])[:: len(at)] for name in ("row", "col", "height", "width", *SIDES)]
    tiles = TileCounts(scene[:: len(at)], names, np.column_stack(columns).astype(np.int64))
    cells = _search(tiles, sources, threshold)

    errors, wrong = Errors(), tiles.boxes[:, FP:].sum(axis=1)
    for column, side in enumerate(SIDES, FP):
        places = _thickest(tiles, cells, column, sources)
        found = [counted for place in places if (counted := _chip(place, side, sources, threshold))]
        errors.chips[side] = [chip for _, chip in sorted(found, key=lambda entry: -entry[0])]
    by_scene = np.bincount(tiles.scene, wrong)
    errors.scenes_with_errors = int(np.count_nonzero(by_scene))
    worst = np.argsort(-by_scene, kind="stable")[: min(PANELS, errors.scenes_with_errors)]
    panels = [_panel(tiles, number, cells) for number in worst]
    if any(len(panel.fp) > 1 for panel in panels):  # one cell is no map
        errors.panels = panels
    if len(cells) < np.count_nonzero(wrong):
        errors.searched = len(cells), int(np.count_nonzero(wrong))
    return errors


def outcome_masks(tile: Tile, threshold: float) -> Iterator[dict[str, np.ndarray]]:
    """Each class's masks."""
    for scores, truth in zip(tile.scores, tile.buildings, strict=True):
        detected = inside(scores.detected(threshold), tile.counted)
        truth = inside(truth, tile.counted)
        yield {"tp": detected & truth, "fp": detected > truth, "fn": truth > detected}


def _search(tiles: TileCounts, sources: Sources, threshold: float) -> dict[int, np.ndarray]:
    """Read the worst tiles again, and count their errors in small cells."""
    fp, fn = tiles.boxes[:, FP:].T
    rankings = [np.argsort(-wrong, kind="stable")[:MOST_TILES].tolist() for wrong in (fp, fn, fp + fn)]
    order = [t for t in dict.fromkeys(chain(*zip(*rankings, strict=True))) if tiles.boxes[t, FP:].any()]
    layers, left = len(sources.tile_rules.classes or [None]), MOST_PIXELS
    # A search that covers every error also gives a fine map, so it may read twice the usual allowance.
    if (whole := int(tiles.boxes[fp + fn > 0, HEIGHT:FP].prod(axis=1).sum()) * layers) <= 2 * MOST_PIXELS:
        left = whole
    cells: dict[int, np.ndarray] = {}
    for number in order[:MOST_TILES]:
        scene, window = sources.scenes.get(tiles.names[tiles.scene[number]]), tiles.window(number)
        # At least one tile is searched, even if its classes alone exceed the allowance.
        if scene is None or window.pixels * (layers if cells else 1) > left:
            continue
        left -= window.pixels * layers
        if tile := sources.tile(scene, window):
            boxes = _cells(tile, threshold)
            if np.array_equal(boxes[..., FP:].sum(axis=(0, 1)), tiles.boxes[number, FP:]):
                cells[number] = boxes
            else:
                sources.remark(f"{scene.id}: its files no longer give the run's counts")
                del sources.scenes[scene.id]
    return cells


def _cells(tile: Tile, threshold: float) -> np.ndarray:
    """(rows, columns, 6), on a lattice that starts at the scene's corner."""
    row, col, height, width = tile.window
    rows, cols = (
        np.arange(start - start % CELL, start + length + CELL, CELL).clip(start, start + length)
        for start, length in ((row, height), (col, width))
    )
    boxes = np.zeros((len(rows) - 1, len(cols) - 1, 6), np.int64)
    boxes[..., ROW], boxes[..., HEIGHT] = rows[:-1, None], np.diff(rows)[:, None]
    boxes[..., COL], boxes[..., WIDTH] = cols[:-1], np.diff(cols)
    padded = np.zeros((boxes.shape[0], CELL, boxes.shape[1] * CELL), np.uint8)
    part = padded.reshape(-1, padded.shape[2])[row % CELL :, col % CELL :][:height, :width]
    for masks in outcome_masks(tile, threshold):
        for column, side in enumerate(SIDES, FP):
            part[:] = masks[side]
            boxes[..., column] += (
                padded.sum(axis=1, dtype=np.uint8).reshape(len(boxes), -1, CELL).sum(axis=2, dtype=np.int64)
            )
    return boxes


def _thickest(
    tiles: TileCounts, cells: dict[int, np.ndarray], column: int, sources: Sources
) -> list[tuple[Scene, Window]]:
    """Windows centred on the densest false alarms or misses. They overlap each other very little."""
    spots = []
    for number, boxes in cells.items():
        counts, reach = boxes[..., column].copy(), CHIP_CELLS - 1
        for _ in range(CHIPS):
            sums = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 1), (reach, reach)).sum(
                axis=(2, 3)
            )
            row, col = np.unravel_index(sums.argmax(), sums.shape)
            if not sums[row, col]:
                break
            near = np.s_[max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2]
            middles = (boxes[near][..., ROW:HEIGHT] + boxes[near][..., HEIGHT:FP] / 2).reshape(-1, 2)
            y, x = np.average(middles, axis=0, weights=counts[near].ravel())
            spots.append((-sums[row, col], tiles.names[tiles.scene[number]], y, x))
            counts[max(row - 2, 0) : row + 3, max(col - 2, 0) : col + 3] = 0
    chosen: list[tuple[Scene, Window]] = []
    for _, name, y, x in sorted(spots):
        if len(chosen) < CHIPS and (scene := sources.scenes.get(name)):
            window = square_around(x, y, CHIP_SIDE, grid_of(scene).window)
            if all(
                4 * window.intersection(taken).pixels <= window.pixels
                for its_scene, taken in chosen
                if its_scene is scene
            ):
                chosen.append((scene, window))
    return chosen


def _chip(
    place: tuple[Scene, Window], side: str, sources: Sources, threshold: float
) -> tuple[int, Chip] | None:
    """The chip of a window, and its number of errors."""
    scene, window = place
    if (tile := sources.tile(scene, window)) is None:
        return None
    each = list(outcome_masks(tile, threshold))
    count = sum(int(np.count_nonzero(masks[side])) for masks in each)
    # A pixel of the wrong class is both a false alarm and a miss. It takes the colour of this gallery's kind.
    layers = ["tp", *sorted(SIDES, key=side.__eq__)]
    colours = np.zeros(window.shape, np.uint8)
    if tile.counted is not None:
        colours[~tile.counted] = len(layers) + 1
    for number, name in enumerate(layers, 1):
        colours[np.any([masks[name] for masks in each], axis=0)] = number
    truth = sum((mask * number for number, mask in enumerate(tile.buildings, 1)), np.zeros(window.shape, int))
    colours, truth = (plane.repeat(ZOOM, 0).repeat(ZOOM, 1) for plane in (colours, truth))
    colours[1:][truth[1:] != truth[:-1]] = colours[:, 1:][truth[:, 1:] != truth[:, :-1]] = len(layers) + 2
    palette = [(*ImageColor.getrgb(OUTCOME_COLOURS[name]), OPACITY[name]) for name in layers]
    overlay = Image.fromarray(colours)
    overlay.putpalette(bytes(chain((0, 0, 0, 0), *palette, (0, 0, 0, 150), (255, 255, 255, 255))), "RGBA")
    title = f"{count:,} {'false' if side == 'fp' else 'missed'} pixel{'s' * (count != 1)}"
    corner = [f"row {window.row:,}", f"column {window.col:,}"]
    pictures = backdrop(sources, scene, window), data_url(overlay, "png")
    return count, Chip(scene.id, title, corner, *window.shape, *pictures)


def _panel(tiles: TileCounts, scene: int, cells: dict[int, np.ndarray]) -> Panel:
    """A scene's map of errors: by tile, or by smaller cells if all its errors were searched."""
    of_scene = np.flatnonzero(tiles.scene == scene)
    boxes = tiles.boxes[of_scene]
    ends = (boxes[:, ROW:HEIGHT] + boxes[:, HEIGHT:FP]).max(axis=0)
    wrong = of_scene[boxes[:, FP:].any(axis=1)].tolist()
    if all(number in cells for number in wrong):
        boxes = np.concatenate([cells[number].reshape(-1, 6) for number in wrong])
        side = CELL * -(-ends.max() // (CELL * PANEL_CELLS))
        starts = [np.arange(0, end, side) for end in ends]
    else:
        starts = [np.unique(boxes[:, axis]) for axis in (ROW, COL)]
        starts = [along[:: -(-len(along) // PANEL_CELLS)] for along in starts]
    rows, cols = (np.append(along, end) for along, end in zip(starts, ends, strict=True))
    fp, fn = (
        np.histogram2d(boxes[:, ROW], boxes[:, COL], (rows, cols), weights=boxes[:, side])[0]
        .astype(int)
        .ravel()
        for side in (FP, FN)
    )
    cell = f"cells of {cols[1]:,} × {rows[1]:,} pixels"
    return Panel(tiles.names[scene], rows.tolist(), cols.tolist(), fp.tolist(), fn.tolist(), cell)
