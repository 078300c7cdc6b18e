"""How many buildings of a fine truth mask fall between the centres of the pixels that it is scored on.

The scan sees such a mask only at those centres. So some windows of it are traced at its stored size. They are
chosen from the scenes alone, whatever the tiles.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice

import numpy as np

from scenescore.geometry.grid import Window
from scenescore.geometry.masks import inside
from scenescore.geometry.polygonize import component_outlines, find_runs
from scenescore.geometry.rasterize import count_unburned
from scenescore.geometry.reproject import reproject
from scenescore.io.raster import Raster
from scenescore.io.raster.average import stored_pixels_across
from scenescore.io.raster.regrid import covering_window
from scenescore.scenes.labels import read_labels
from scenescore.scenes.scene import Scene

LEAST_FINER = 1.9  # stored pixels along a scored one: 2, less the distortion of a projection
_SIDE, _MOST_WINDOWS, _ENOUGH_BUILDINGS = 1024, 64, 1000
_EVEN_STEPS = np.array([0.618034, 0.754878, 0.569840])  # their multiples spread evenly between 0 and 1


def unburned_in_masks(scenes: Sequence[Scene], classes: tuple[str, ...] | None) -> tuple[int, int] | None:
    """How many groups of building pixels hold no centre, and of how many. None if no mask is that fine."""
    truths = {scene.id: scene.truth for scene in scenes}
    regridded = {name: mask for name, mask in truths.items() if isinstance(mask, Raster) and mask.stored_grid}
    found = None
    for mask, window in islice(_windows([regridded[name] for name in sorted(regridded)]), _MOST_WINDOWS):
        (unburned, buildings), before = _unburned(mask, window, classes), found or (0, 0)
        found = before[0] + unburned, before[1] + buildings
        if found[1] >= _ENOUGH_BUILDINGS:
            break
    return found


def _windows(masks: Sequence[Raster]) -> Iterator[tuple[Raster, Window]]:
    """Windows of the stored grids, spread over the fine masks and over the part of each that is scored."""
    seen, areas = set(), dict[int, Window | None]()
    for step in range(4 * _MOST_WINDOWS if masks else 0):
        which, down, across = (step * _EVEN_STEPS + 0.5) % 1
        mask = masks[number := int(which * len(masks))]
        if number not in areas:
            is_fine, stored = max(stored_pixels_across(mask)) >= LEAST_FINER, mask.stored_grid or mask.grid
            areas[number] = covering_window(mask.grid, mask.grid.window, stored) if is_fine else None
        if area := areas[number]:
            row, col = int(down * area.height) // _SIDE * _SIDE, int(across * area.width) // _SIDE * _SIDE
            if (number, row, col) not in seen:
                seen.add((number, row, col))
                yield mask, Window(area.row + row, area.col + col, _SIDE, _SIDE).intersection(area)


def _unburned(mask: Raster, window: Window, classes: tuple[str, ...] | None) -> tuple[int, int]:
    stored, grid = mask.on(mask.stored_grid or mask.grid), mask.grid
    layer = read_labels(stored, window, classes)
    runs = find_runs(window, inside(reduce(np.logical_or, layer.masks), layer.valid), None)
    if not len(runs.spans):
        return 0, 0
    shapes = component_outlines(runs)
    shapes = shapes.with_xy(shapes.xy.astype(np.float64))
    is_cut = (shapes.bounds == window.bounds).any(axis=1)  # such a group may hold a centre beyond the window
    whole = shapes.take(~is_cut)
    placed = whole.with_xy(reproject(whole.xy, stored.grid.georef, grid.georef, grid.window.bounds))
    unburned, counted = count_unburned(placed, grid.window, grid.window, None)
    return unburned, counted + int(is_cut.sum())
