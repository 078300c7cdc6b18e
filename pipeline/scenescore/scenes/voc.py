"""Reading a plan's boxes as Pascal VOC does: they count pixels from 1 and include the last."""

import math
from dataclasses import replace

from scenescore.geometry.grid import Georef, Grid
from scenescore.io.raster import Raster
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.scenes.scene import Plan, Scene


def with_voc_boxes(plan: Plan) -> Plan:
    """The plan, with the boxes in pixels of truths and detections read by Pascal VOC's convention."""
    return replace(plan, scenes=tuple(map(_with_voc_boxes, plan.scenes)))


def _with_voc_boxes(scene: Scene) -> Scene:
    # Against other shapes, VOC's scorer takes any box that way. A mask is exact, and so is an outline.
    beside_raster = isinstance(scene.prediction, Raster) or isinstance(scene.truth, Raster)
    prediction, truth = (
        replace(file, voc_boxes="stated corners" if beside_raster else "all")
        if isinstance(file, Vector)
        else file
        for file in (scene.prediction, scene.truth)
    )
    scene = replace(scene, prediction=prediction, truth=truth)
    return replace(scene, grid=_padded(scene.grid)) if scene.grid and _grid_ends_at_boxes(scene) else scene


def _grid_ends_at_boxes(scene: Scene) -> bool:
    """Whether `pixel.resolution` laid the grid over boxes as they are written, without their first pixels."""
    files = [file for file in (scene.prediction, scene.truth, scene.ignore) if file]
    vectors = [file for file in files if isinstance(file, Vector) and not file.image]
    if scene.image or scene.aoi or len(vectors) < len(files) or not scene.grid or scene.grid.georef.crs:
        return False
    return any(read_header(vector.source).box_format for vector in vectors)


def _padded(grid: Grid) -> Grid:
    """A north-up grid with room for one more unit on the side of the least x and of the least y."""
    across, _, left, _, down, top = grid.georef.transform
    columns, rows = math.ceil(1 / across), math.ceil(-1 / down)
    georef = Georef(None, (across, 0.0, left - columns * across, 0.0, down, top))
    return Grid(grid.height + rows, grid.width + columns, georef)
