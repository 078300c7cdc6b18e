"""What a plan's coordinates mean: the CRSs in each scene, and whether boxes count pixels as VOC's do."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from scenescore.config.schema import Source
from scenescore.engine.datum_checks import SceneCrss
from scenescore.grid.frame import Frame, Grid
from scenescore.inputs.coverage import area_of, grid_area
from scenescore.inputs.plan import Plan
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import VectorHeader, describe


def scene_crss(plan: Plan, header_of: Callable[[Source], VectorHeader]) -> Iterator[SceneCrss]:
    """The scenes whose inputs are in several CRSs."""
    for scene in plan.scenes:
        if scene.grid and scene.grid.frame.crs is None:
            continue
        paths: dict[str | None, str] = {}
        area = grid_area(scene.grid) if scene.grid else None
        for file in (scene.prediction, scene.truth, scene.image, scene.aoi, scene.ignore, plan.regions):
            if isinstance(file, Raster):
                for piece in file.mosaic.pieces if file.mosaic else [file]:
                    paths.setdefault((piece.stored_grid or piece.grid).frame.crs, piece.source.path)
            elif file and not file.image and (header := header_of(file.source)).count:
                paths.setdefault(header.crs, file.source.path)
                area = area or area_of(file, header)
        if area and area.frame.crs and len(paths) > 1:
            yield {crs: path for crs, path in paths.items() if crs}, area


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
    if scene.image or scene.aoi or len(vectors) < len(files) or not scene.grid or scene.grid.frame.crs:
        return False
    return any(describe(vector.source).box_format for vector in vectors)


def _padded(grid: Grid) -> Grid:
    """A north-up grid with room for one more unit on the side of the least x and of the least y."""
    across, _, left, _, down, top = grid.frame.transform
    columns, rows = math.ceil(1 / across), math.ceil(-1 / down)
    frame = Frame(None, (across, 0.0, left - columns * across, 0.0, down, top))
    return Grid(grid.height + rows, grid.width + columns, frame)
