"""Finding chips of imagery that hold confident false alarms and nothing that may be a building."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from scenescore.execution.engine import Engine
from scenescore.execution.reduction import Reduction
from scenescore.export.chips import TrainingChip
from scenescore.geometry.features import Features, no_features
from scenescore.geometry.grid import Grid, Window, cut
from scenescore.geometry.masks import both, inside
from scenescore.geometry.rasterize import burn_highest, burn_mask
from scenescore.geometry.reproject import reproject
from scenescore.io.raster import Raster, read_window
from scenescore.io.raster.regrid import covering_window
from scenescore.pixel.scores import Scores
from scenescore.scenes.extents import grid_extent
from scenescore.scenes.labels import read_labels, read_layer
from scenescore.scenes.scene import Scene, grid_of
from scenescore.scenes.shares import fractions_in, is_fraction
from scenescore.scenes.tiles import TileRules, load_shapes, read_tile
from scenescore.stages.tasks import TILE_SIDE

# A chip's side is cut into this many cells, and each cell's best false alarm is a candidate.
CELLS = 4
# A chosen chip rules out only the candidates within its own length, so this many for each wanted chip
# suffice.
PEAKS_PER_CHIP = (3 * CELLS + 1) ** 2
FRINGES_PER_SIDE, LEAST_FRINGE = 8, 4

Alarms = list[tuple[np.ndarray, Scores]]  # for each class, the detected pixels and all the scores


@dataclass(frozen=True)
class HotspotRules:
    tile_rules: TileRules
    threshold: float
    size: int  # a chip's side, in its image's pixels


class _Peak(NamedTuple):
    score: float
    false_pixels: int  # in its cell
    scene: int
    row: int
    col: int


def find_chips(scenes: Sequence[Scene], search: HotspotRules, top: int, engine: Engine) -> list[TrainingChip]:
    """The chips, most confident first. Each is centred on its false alarm as far as buildings allow."""
    scenes = sorted(scenes, key=lambda scene: scene.id)
    placed = [_on_image(scene) for scene in scenes]
    side = TILE_SIDE + -TILE_SIDE % _cell(search)
    tiles = [
        (position, placed[position], window)
        for position, scene in enumerate(scenes)
        for window in cut(_area_in_image(scene), (side, side))
        if window.pixels
    ]

    def best_peaks(parts: Iterator[list[_Peak]]) -> list[_Peak]:
        return heapq.nlargest(top * PEAKS_PER_CHIP, chain.from_iterable(parts))

    peaks = engine.reduce(Reduction("Finding false alarms", partial(_peaks, search), best_peaks), tiles)
    chips: list[TrainingChip] = []
    taken: dict[str, list[Window]] = {}  # by image, as scenes may share one
    for peak in peaks:
        scene = placed[peak.scene]
        others = taken.setdefault(cast(Raster, scene.image).source.path, [])
        if chip := _chip_around(scene, Window(peak.row, peak.col, 1, 1), others, search):
            others.append(chip.window)
            chips.append(chip)
            if len(chips) == top:
                break
    return sorted(chips, key=lambda chip: (chip.confidence, chip.false_pixels), reverse=True)


def _on_image(scene: Scene) -> Scene:
    """The scene on its image's grid, since a chip is the image's own pixels."""
    return _on_grid(scene, cast(Raster, scene.image).grid)


def _on_grid(scene: Scene, grid: Grid) -> Scene:
    rasters = {role: file.on(grid) for role, file in scene.rasters().items()}
    return replace(scene, grid=grid, **rasters)  # type: ignore[arg-type]


def _area_in_image(scene: Scene) -> Window:
    image = cast(Raster, scene.image).grid
    bounds = grid_extent(grid_of(scene)).bounds_in(image.georef, image.window.bounds) or (0, 0, 0, 0)
    (left, top), (right, bottom) = map(math.floor, bounds[:2]), map(math.ceil, bounds[2:])
    return Window(top, left, bottom - top, right - left).intersection(image.window)


def _cell(search: HotspotRules) -> int:
    return -(-search.size // CELLS)


def _peaks(search: HotspotRules, tile: tuple[int, Scene, Window]) -> list[_Peak]:
    """Of the false alarms that some chip can hold, the best in each cell."""
    position, scene, core = tile
    size, cell = search.size, _cell(search)
    window = core.pad(size - 1).intersection(grid_of(scene).window)
    if min(window.shape) < size:
        return []
    unfit, alarms = _read_chip_area(scene, window, search)
    reached = _any_in_square(np.pad(~_any_in_square(unfit, size), size - 1), size)
    wanted = np.zeros(window.shape, bool)
    wanted[core.slices_in(window)] = reached[core.slices_in(window)]
    where, scores = _listed(alarms, wanted)
    rows, cols = np.divmod(where, window.width)
    rows, cols = rows + window.row, cols + window.col
    cells = (rows // cell - core.row // cell) * (core.width // cell + 2) + cols // cell - core.col // cell
    counts = np.bincount(cells)
    highest = np.full(len(counts), -np.inf)
    np.maximum.at(highest, cells, scores)
    # Among equal scores, such as all of one shape's, take the middle pixel.
    best = np.flatnonzero(scores == highest[cells])
    best = best[np.argsort(cells[best], kind="stable")]
    _, first, equal = np.unique(cells[best], return_index=True, return_counts=True)
    return [
        _Peak(float(scores[i]), int(counts[cells[i]]), position, int(rows[i]), int(cols[i]))
        for i in best[first + equal // 2]
    ]


def _chip_around(
    scene: Scene, pixel: Window, taken: Sequence[Window], search: HotspotRules
) -> TrainingChip | None:
    size = search.size
    window = pixel.pad(size - 1).intersection(grid_of(scene).window)
    free = np.ones(window.shape, bool)
    for other in taken:
        if (shared := other.intersection(window)).pixels:
            free[shared.slices_in(window)] = False
    if _any_in_square(~free, size).all():  # no chip fits, so the scores needn't be read
        return None
    unfit, alarms = _read_chip_area(scene, window, search)
    corners = np.argwhere(~_any_in_square(unfit | ~free, size)) + window[:2]
    if not len(corners):
        return None
    row, col = corners[np.square(corners + size // 2 - pixel[:2]).sum(axis=1).argmin()].tolist()
    chip, wanted = Window(row, col, size, size), np.zeros(window.shape, bool)
    wanted[chip.slices_in(window)] = True
    where, scores = _listed(alarms, wanted)
    return TrainingChip(scene, chip, float(scores.max()), len(np.unique(where)))


def _read_chip_area(scene: Scene, window: Window, search: HotspotRules) -> tuple[np.ndarray, Alarms]:
    """The pixels that no chip may hold, and the false alarms.

    Detections just beside a building are left out. They are that building's outline drawn too wide and have
    high scores, so they would crowd out the things that the model mistakes for buildings.
    """
    fringe = max(search.size // FRINGES_PER_SIDE, LEAST_FRINGE)
    wider = window.pad(fringe).intersection(grid_of(scene).window)
    shapes = load_shapes(scene, wider, search.tile_rules)
    buildings = _buildings(scene, shapes, wider)
    if search.tile_rules.min_cover:
        buildings = buildings | _not_background(scene, wider, search.tile_rules)
    if "prediction" in shapes:
        shapes["prediction"] = _off_buildings(shapes["prediction"], buildings, wider)
    padded = np.zeros(window.pad(fringe).shape, bool)
    padded[wider.slices_in(window.pad(fringe))] = buildings
    apart = ~_any_in_square(padded, 2 * fringe + 1)

    tile = read_tile(scene, shapes, window, search.tile_rules)
    image = cast(Raster, scene.image)
    pixels = read_window(image, window)
    fit = inside(
        ~buildings[window.slices_in(wider)], both(both(tile.valid_area, tile.this_side), pixels.valid)
    )
    if image.zero_is_nodata:
        fit &= pixels.values.any(axis=0)
    if "ignore" in shapes:
        fit &= ~burn_mask(shapes["ignore"].shapes, window, all_touched=True)
    return ~fit, [(scores.detected(search.threshold) & apart, scores) for scores in tile.scores]


def _buildings(scene: Scene, shapes: Mapping[str, Features], window: Window) -> np.ndarray:
    """Every building's pixels, however small it is, including the classes that the run left out."""
    if isinstance(truth := scene.truth, Raster):
        if is_fraction(truth):
            return fractions_in(truth, read_layer(truth, window)).max(axis=0) > 0
        return reduce(np.logical_or, read_labels(truth, window, None).masks)
    return burn_mask(shapes.get("truth", no_features()).shapes, window, all_touched=True)


def _not_background(scene: Scene, window: Window, tile_rules: TileRules) -> np.ndarray:
    """The image's pixels under those that the run, on its own grid, took for buildings or left out."""
    image, found = grid_of(scene), np.zeros(window.shape, bool)
    giver = (
        scene.truth
        if is_fraction(scene.truth) and not isinstance(scene.prediction, Raster)
        else scene.prediction
    )
    grid = giver.stored_grid if isinstance(giver, Raster) else None
    if grid and (area := covering_window(image, window, grid)):
        scored = _on_grid(scene, grid)
        tile = read_tile(scored, load_shapes(scored, area, tile_rules), area, tile_rules)
        background = inside(~reduce(np.logical_or, tile.buildings), tile.counted)
        centres = np.argwhere(~found)[:, ::-1] + np.add(window.bounds[:2], 0.5)
        places = np.nan_to_num(reproject(centres, image.georef, grid.georef, area.bounds) - area.bounds[:2])
        cols, rows = np.clip(places, 0, np.subtract(area.shape[::-1], 1)).astype(np.int64).T
        return ~background[rows, cols].reshape(window.shape)
    return found


def _off_buildings(detections: Features, buildings: np.ndarray, window: Window) -> Features:
    """The detections that cover no building's pixel. Each round drops the topmost of those that do."""
    while len(detections) and buildings.any():
        topmost = burn_highest(detections.shapes, np.arange(len(detections), dtype=float), window)[buildings]
        if not len(covering := topmost[topmost >= 0].astype(np.int64)):
            break
        detections = detections.take(np.bincount(covering, minlength=len(detections)) == 0)
    return detections


def _listed(alarms: Alarms, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions and the scores of every class's detections among the wanted pixels."""
    places = [np.flatnonzero(detected & wanted) for detected, _ in alarms]
    scores = [scores.of(where) for (_, scores), where in zip(alarms, places, strict=True)]
    return np.concatenate(places), np.concatenate(scores)


def _any_in_square(mask: np.ndarray, side: int) -> np.ndarray:
    """For each square that fits in the mask, by its first pixel, whether it holds a true one."""
    reach = 1
    while reach < side:
        step = min(reach, side - reach)
        mask = mask[step:] | mask[:-step]
        mask = mask[:, step:] | mask[:, :-step]
        reach += step
    return mask
