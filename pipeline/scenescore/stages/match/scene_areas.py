"""Each scene's coordinates and valid area, as the object view needs them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from scenescore.config.schema import ObjectOptions
from scenescore.geometry.antimeridian import meridian_of, near_meridian
from scenescore.geometry.crs import same_crs
from scenescore.geometry.features import Features
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.measure import determinants, linear_part
from scenescore.geometry.polygons import Bounds, concat_shapes
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.geometry.valid_area import EVERYWHERE, ValidArea, grid_valid_area, narrowed
from scenescore.io.raster.raster import Raster
from scenescore.io.vector import read_features, read_header, source_to_compare
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.boxes import may_meet
from scenescore.io.vector.header import VectorHeader
from scenescore.io.vector.points import check_options_for_points
from scenescore.io.vector.reprojection import OutOfReach
from scenescore.io.vector.vector import Vector
from scenescore.objects.places import SceneGeometry
from scenescore.objects.tile_components import TileComponents, stitch
from scenescore.scenes.extents import Extent, far_apart
from scenescore.scenes.scene import Scene, has_stated_grid
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.wide_areas import outside_of, window_around

FileAndHeader = tuple[Raster | Vector | None, VectorHeader | None]


_ALL_VALID = ValidArea()
_MOST_BOXES = 50_000


def with_headers(scenes: Sequence[Scene], role: str, options: ObjectOptions) -> Iterator[FileAndHeader]:
    """Each scene's file with its header, which is looked up once for scenes that share the file."""
    every = (getattr(scene, role) for scene in scenes)
    for _, run in groupby(every, lambda file: (file.source,) if isinstance(file, Vector) else None):
        files = list(run)
        if not isinstance(files[0], Vector):
            yield from ((file, None) for file in files)
            continue
        source = source_to_compare(files[0].source, options)
        if source is not files[0].source:
            files = [replace(file, source=source) for file in files]
        header = read_header(source)
        if header.points:
            check_options_for_points(source.path, role, options)
        yield from ((file, header) for file in files)


def place_scenes(
    scenes: Sequence[Scene],
    files: Mapping[str, Sequence[FileAndHeader]],
    components: Sequence[TileComponents],
    repairs: FeatureRepairs,
) -> list[SceneGeometry]:
    scene_geometries: list[SceneGeometry] = []
    before = None
    for scene, prediction, truth, traced in zip(
        scenes, files["prediction"], files["truth"], components, strict=True
    ):
        grid = scene.grid if has_stated_grid(scene) else None
        georef, extent = _georef(scene, grid, prediction, truth)
        meridian = meridian_of(extent, georef.crs) if extent and not grid else None
        key = None if traced.lost or scene.seams or scene.aoi or scene.ignore else (grid, georef, meridian)
        same = key and key == before
        scene_geometries.append(
            scene_geometries[-1] if same else _place(scene, grid, georef, meridian, traced, repairs)
        )
        before = key
    return scene_geometries


def _georef(scene: Scene, grid: Grid | None, prediction: Any, truth: Any) -> tuple[Georef, Bounds | None]:
    """The prediction's georef and extent. Without detections any will do, so they are the scene's first."""
    for file, header in (prediction, *([] if grid else [truth])):
        if header and header.count:
            return (file.image.georef, None) if file.image else (Georef(header.crs), header.extent)
    if grid is None and isinstance(scene.aoi, Vector):
        return Georef(read_header(scene.aoi.source).crs), None
    return grid.georef if grid else Georef(None), None


def _place(
    scene: Scene,
    grid: Grid | None,
    georef: Georef,
    meridian: float | None,
    components: TileComponents,
    repairs: FeatureRepairs,
) -> SceneGeometry:
    valid_area = (
        grid_valid_area(grid, stitch(components.lost).shapes if components.lost else None, georef)
        if grid
        else ValidArea()
    )
    with_nodata = grid_valid_area(grid, None, georef) if grid and components.gaps else None
    for role in ("aoi", "ignore"):
        if isinstance(vector := getattr(scene, role), Vector):
            window = None
            try:
                features = read_area(vector, georef, box_of(with_nodata or valid_area))
            except OutOfReach:
                compared = (file for file in (scene.prediction, scene.truth) if isinstance(file, Vector))
                if (window := window_around(compared, georef)) is None:
                    raise
                features = read_features(vector, georef, window)
            repairs.add(scene.id, role, features)
            shapes = near_meridian(features.shapes, georef.crs, meridian)
            areas = (shapes, None) if role == "aoi" else (None, shapes)
            if role == "aoi" and window:  # the scene then has no known end, and so no area
                areas = None, outside_of(shapes, window)
            elif valid_area.excluded and valid_area.shape is not None:
                areas = None, concat_shapes([valid_area.shape, shapes])
            valid_area, with_nodata = (
                narrowed(valid_area, *areas),
                with_nodata and narrowed(with_nodata, *areas),
            )
    across_seams = valid_area if components.beyond_seams else None
    if across_seams:
        valid_area = narrowed(across_seams, None, stitch(components.beyond_seams).shapes)
    return SceneGeometry(
        georef,
        valid_area,
        _pixels_per_unit(grid, georef),
        meridian,
        with_nodata,
        across_seams,
        bool(components.lost),
    )


def _pixels_per_unit(grid: Grid | None, georef: Georef) -> float:
    if grid is None:
        return 1.0 if georef.crs is None else np.nan
    if grid.georef == georef:
        return 1.0
    if same_crs(grid.georef.crs, georef.crs):
        return float(determinants(linear_part(georef)) / determinants(linear_part(grid.georef)))
    middle = np.array([[grid.width / 2, grid.height / 2]])
    unit, pixel = (
        metres_per_unit(georef, reproject(middle, grid.georef, georef)),
        metres_per_unit(grid.georef, middle),
    )
    return float(determinants(unit)[0] / determinants(pixel)[0])


def box_of(valid_area: ValidArea) -> Bounds | None:
    return None if valid_area.box == EVERYWHERE else valid_area.box


def area_to_read(scene_geometry: SceneGeometry) -> ValidArea:
    """Where shapes may matter: the valid area, with any nodata and what lies beyond a mosaic's seams."""
    return scene_geometry.with_nodata or scene_geometry.across_seams or scene_geometry.valid_area


def belongs_to_scene(file: Raster | Vector | None) -> bool:
    """Whether all the file's shapes for a scene are that scene's, wherever they lie."""
    return isinstance(file, Vector) and (file.scene is not None or file.image is not None)


def area_to_clip_to(
    role: str, file: Raster | Vector | None, scene_geometry: SceneGeometry, clips: bool
) -> ValidArea:
    if role == "prediction" and isinstance(file, Raster):
        return _ALL_VALID  # its objects are made of pixels in the valid area
    # The reference scorers keep an annotation that reaches past its image.
    uncut = not clips and belongs_to_scene(file) and scene_geometry.valid_area.shape is None
    return _ALL_VALID if uncut else scene_geometry.across_seams or scene_geometry.valid_area


def is_off_scene(scene: Scene, described: FileAndHeader, scene_geometry: SceneGeometry) -> bool:
    """For a scene that got no shapes: whether its file has some, which all lie elsewhere."""
    (file, header), valid_area = described, scene_geometry.valid_area
    if not (isinstance(file, Vector) and header and header.count) or belongs_to_scene(file):
        return False
    if valid_area.box == EVERYWHERE or valid_area.box[0] == valid_area.box[2]:
        return False
    if scene.aoi or scene.ignore or scene.seams or scene_geometry.has_nodata:
        # The shapes may be on the scene, and outside its valid area. Without an extent, nothing shows that.
        return (
            header.estimated
            or far_apart(file, header, Extent(valid_area.box, scene_geometry.georef)) is not None
        )
    return True


def boxes_to_read(scene_geometry: SceneGeometry) -> np.ndarray | None:
    """The bounds of each separate piece of the area, so that the land between scattered cells isn't read."""
    if (area := area_to_read(scene_geometry)).box == EVERYWHERE:
        return None
    pieces = 0 if area.shape is None else len(area.shape.part_starts) - 1
    if area.shape is None or pieces > _MOST_BOXES:
        return np.array([area.box], np.float64)
    return replace(area.shape, shape_starts=np.arange(pieces + 1)).bounds


def in_boxes(features: Features, boxes: np.ndarray | None) -> Features:
    wanted = may_meet(features.shapes.bounds, boxes)
    return features if wanted.all() else features.take(wanted)
