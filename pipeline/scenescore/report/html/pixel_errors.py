"""Finding where false and missed pixels are densest. The run's tile counts say which tiles to read again."""

from collections import defaultdict
from itertools import chain

import numpy as np

from scenescore.errors import count_of
from scenescore.geometry.grid import Window
from scenescore.report.html.pictures import (
    CHIPS,
    PANELS,
    Chip,
    ChipPin,
    Errors,
    backdrop,
    data_url,
    square_around,
)
from scenescore.report.html.pixel_cells import (
    CELL,
    FP,
    HEIGHT,
    ROW,
    SIDES,
    TileCounts,
    count_by_cell,
    deepest_pixel,
    in_any_class,
    outcome_masks,
    outcome_overlay,
)
from scenescore.report.html.pixel_maps import scene_map
from scenescore.report.html.places import Drawing
from scenescore.report.html.sources import Sources
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Scene, grid_of
from scenescore.tables import codes, float_values

CHIP_CELLS = 4
CHIP_SIDE = CELL * CHIP_CELLS
MOST_TILES, MOST_PIXELS = 36, 2**24  # the most that are searched; a pixel counts once for each class
ZOOM = 3  # so that the truth's edge is thinner than a pixel


def find_pixel_errors(result: RunData, sources: Sources) -> Errors:
    if not (at := result.overall("pixel")["at"]):
        return Errors()
    threshold, table = at[0]["threshold"], result.tables["tiles"]
    numbers, names = codes(table, "scene")
    columns = [float_values(table[name])[:: len(at)] for name in ("row", "col", "height", "width", *SIDES)]
    tiles = TileCounts(numbers[:: len(at)], names, np.column_stack(columns).astype(np.int64))
    cells = _search(tiles, sources, threshold)

    errors, wrong = Errors(), tiles.boxes[:, FP:].sum(axis=1)
    marks = defaultdict(list)
    for column, side in enumerate(SIDES, FP):
        places = _thickest(tiles, cells, column, sources)
        found = [
            (*counted, *place) for place in places if (counted := _chip(place, side, sources, threshold))
        ]
        for number, (_, chip, scene, window) in enumerate(sorted(found, key=lambda entry: -entry[0])):
            x, y = np.add(window.bounds[:2], chip.spot) / grid_of(scene).window.bounds[2:]
            errors.chips[side].append(chip)
            marks[scene.id].append(ChipPin(side, number, round(float(x), 4), round(float(y), 4)))
    by_scene = np.bincount(tiles.scene, wrong)
    errors.scenes_with_errors = int(np.count_nonzero(by_scene))
    worst = np.argsort(-by_scene, kind="stable")[: min(PANELS, errors.scenes_with_errors)]
    allowance = MOST_PIXELS // 2 // max(len(worst), 1)
    panels = [
        scene_map(tiles, number, cells, sources, threshold, allowance, marks[tiles.names[number]])
        for number in worst
    ]
    if any(len(panel.fp) > 1 for panel in panels):  # one cell is no map
        errors.panels = panels
    if len(cells) < np.count_nonzero(wrong):
        errors.searched = len(cells), int(np.count_nonzero(wrong))
    return errors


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
            boxes = count_by_cell(tile, threshold)
            if np.array_equal(boxes[..., FP:].sum(axis=(0, 1)), tiles.boxes[number, FP:]):
                cells[number] = boxes
            else:
                sources.remark(f"{scene.id}: its files no longer give the run's counts")
                del sources.scenes[scene.id]
    return cells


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
    if not count:
        return None
    masks = in_any_class(each)
    truth = sum((mask * number for number, mask in enumerate(tile.buildings, 1)), np.zeros(window.shape, int))
    truth, edges = truth.repeat(ZOOM, 0).repeat(ZOOM, 1), np.zeros(np.multiply(window.shape, ZOOM), bool)
    edges[1:] = truth[1:] != truth[:-1]
    edges[:, 1:] |= truth[:, 1:] != truth[:, :-1]
    overlay = outcome_overlay(masks, tile.counted, side, edges)
    title = count_of(count, "false pixel" if side == "fp" else "missed pixel")
    drawing = Drawing(grid_of(scene).georef, True)
    spot = deepest_pixel(masks[side])
    places, scale = drawing.places(np.add(window.bounds[:2], spot)), drawing.scale_bar(window.bounds)
    pictures = backdrop(sources, scene, window), data_url(overlay, "png")
    return count, Chip(scene.id, title, [], window.height, window.width, places, spot, scale, *pictures)
