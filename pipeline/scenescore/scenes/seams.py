"""Dividing the land among the scenes of a mosaic whose files have several CRSs.

A place belongs to the scene in which it lies deepest, that is, farthest from any pixel without a value. Seams
therefore keep away from the files' edges and collars, and a building on a seam is whole on both sides.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scenescore.geometry.grid import Grid, Window
from scenescore.geometry.measure import determinants
from scenescore.geometry.reproject import metres_per_unit
from scenescore.io.raster import Pixels, Raster
from scenescore.io.raster.raster import unless_all
from scenescore.io.raster.regrid import covering_window, read_regridded
from scenescore.jit import kernel
from scenescore.scenes.labels import read_layer
from scenescore.scenes.scene import Scene, Seam, grid_of

DEEPEST = 256  # pixels of the finest grid; where several scenes are this deep, the first has the place


def with_seams(zones: Sequence[Scene]) -> list[Scene]:
    """The scenes of one mosaic, each with a seam towards every other that it meets."""
    sizes = [_pixel_size(grid_of(zone)) for zone in zones]
    steps = [round(size / min(sizes), 2) for size in sizes]
    scenes = []
    for position, zone in enumerate(zones):
        grid, seams = grid_of(zone), []
        for rank, other in enumerate(zones):
            assert isinstance(other.prediction, Raster)
            if rank != position and (shared := covering_window(grid_of(other), grid_of(other).window, grid)):
                seam = Seam(other.prediction, shared, steps[position], steps[rank], rank < position)
                seams.append(_near(seam, grid, shared))
        scenes.append(replace(zone, seams=tuple(seams)))
    return scenes


def seams_near(scene: Scene, area: Window) -> tuple[Seam, ...]:
    """What reads the same inside the area, without the neighbours' other files, so that tasks stay small."""
    near = (seam for seam in scene.seams if seam.shared.intersection(area).pixels)
    return tuple(_near(seam, grid_of(scene), area) for seam in near)


def this_side(scene: Scene, window: Window, has_value: np.ndarray | None) -> np.ndarray | None:
    """The pixels that belong to this scene. `has_value` tells where its prediction has one."""
    if not (seams := [seam for seam in scene.seams if seam.shared.intersection(window).pixels]):
        return None
    assert isinstance(scene.prediction, Raster)
    rivals = [_neighbours_depths(seam, grid_of(scene), window) for seam in seams]
    if any(depths.max() > 1 for depths in rivals):
        here = _depths(scene.prediction, window, seams[0].step)
    else:  # any value wins, however shallow
        here = np.full((1, 1), 2) if has_value is None else has_value + np.uint8(1)
    wins = [
        here > depths if seam.neighbour_is_first else here >= depths
        for seam, depths in zip(seams, rivals, strict=True)
    ]
    return unless_all(np.logical_and.reduce(wins))


def _pixel_size(grid: Grid) -> float:
    middle = np.array([[grid.width / 2, grid.height / 2]])
    return math.sqrt(abs(determinants(metres_per_unit(grid.georef, middle))[0]))


def _near(seam: Seam, grid: Grid, area: Window) -> Seam:
    there = covering_window(grid, seam.shared.intersection(area), seam.neighbour.grid) or Window(0, 0, 0, 0)
    return replace(seam, neighbour=seam.neighbour.near(there.pad(DEEPEST)))


def _neighbours_depths(seam: Seam, grid: Grid, window: Window) -> np.ndarray:
    """Depths are measured on the neighbour's grid, so that both scenes draw the very same seam."""

    def read(_: Raster, box: Window) -> Pixels:
        return Pixels(_depths(seam.neighbour, box, seam.neighbours_step)[None], None)

    stand_in = replace(seam.neighbour, dtype="float32", bands=(1,)).on(grid)
    return read_regridded(stand_in, window, read).values[0]


def _depths(raster: Raster, window: Window, step: float) -> np.ndarray:
    """One more than each pixel's depth, which leaves 0 for what is off the grid."""
    wider = window.pad(DEEPEST)
    stored, distances = wider.intersection(raster.grid.window), np.zeros(wider.shape, np.uint16)
    valid = read_layer(raster, stored).valid
    distances[stored.slices_in(wider)] = DEEPEST if valid is None else valid * np.uint16(DEEPEST)
    if not distances.all():
        _spread(distances)
    return 1 + np.minimum(distances[window.slices_in(wider)] * np.float32(step), np.float32(DEEPEST))


@kernel
def _spread(distances: np.ndarray) -> None:
    """Lower each value to its chessboard distance from the nearest 0, by a sweep in each direction."""
    height, width = distances.shape
    for way in (1, -1):
        for i in range(height):
            row = i if way == 1 else height - 1 - i
            for j in range(width):
                col = j if way == 1 else width - 1 - j
                least = distances[row, col - way] if j else distances[row, col]
                if i:
                    above = distances[row - way]
                    least = min(least, above[max(col - 1, 0)], above[col], above[min(col + 1, width - 1)])
                distances[row, col] = min(distances[row, col], least + 1)
