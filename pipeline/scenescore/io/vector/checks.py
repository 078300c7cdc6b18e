"""Checks that a file's rows mean what they are about to be taken for. Each raises an InputError or passes."""

import math
from collections.abc import Mapping

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.features import Features
from scenescore.geometry.geos import to_geos
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.io.vector.columns import IMAGE_FILE, Columns, as_number, as_text

_NO_SCORE = -1, -99, -999, -9999
_MANY_HOLES = 20  # more than a building has courtyards that other buildings fill
_COUNTLESS_HOLES = 1000
_OVERHANG = 0.02  # of the image's side


def check_scores(source: Source, column: str, scores: np.ndarray, ids: np.ndarray) -> None:
    """Refuse a value that stands for "no score", unless `scale: 1` says that scores have their own units."""
    if source.scale == 1 or not len(scores) or scores.min() > -1:
        return
    if (marked := np.isin(scores, _NO_SCORE)).any():
        value = scores[marked][0]
        cause = (
            f"feature {ids[marked][0]} has {value:g} in the column {column!r}, which usually means no score"
        )
        fix = f"set `score_column: none` to use no scores, or `scale: 1` if {value:g} is a real score"
        raise InputError(source.path, cause, fix)


def check_still_unknown(path: str, column: str, values: np.ndarray, ids: np.ndarray) -> None:
    """Detections without a score can't be ranked among those with one."""
    if (known := values != -1).any():
        cause = f"its column {column!r} begins with -1, for no score, unlike feature {ids[known][0]}"
        raise InputError(path, cause, unknown_score_advice(column))


def unknown_score_advice(column: str) -> str:
    return (
        f"set `score_column: none` to use no scores, `where: {column} >= 0` to keep only the shapes "
        "that have one, or `scale: 1` if -1 is a real score"
    )


def check_unused_scores(path: str, columns: Columns, values: Mapping[str, np.ndarray]) -> None:
    """Refuse to treat all detections as equally sure while a column of numbers is named like scores."""
    for name in columns.possible_scores:
        if any(math.isfinite(as_number(value)) for value in values[name]):
            fix = f"set `score_column: {name}` if it does, or `score_column: none` to use no scores"
            raise InputError(path, f"its column {name!r} may hold the detections' scores", fix)


def check_one_image(path: str, names_by_column: Mapping[str, set[str]]) -> None:
    """Without a CRS, shapes of different images would be taken for one image's, and match each other."""
    varied = {column: sorted(names) for column, names in names_by_column.items() if len(names) > 1}
    if varied:
        column = min(varied, key=lambda column: not IMAGE_FILE.search(varied[column][-1]))
        cause = f"its column {column!r} may name several images: {listing(varied[column], 3)[:120]}"
        fix = f"set `scene_column: {column}` if it does, or `scene_column: none` if all rows are of one image"
        raise InputError(path, cause, fix)


def check_closed_lines(path: str, closed_lines: np.ndarray | None, ids: np.ndarray) -> None:
    if closed_lines is not None and closed_lines.any():
        cause = f"feature {ids[closed_lines][0]} is a closed line, which may be a building's outline"
        fix = "turn such lines into polygons, or leave them out with `where`"
        raise InputError(path, cause, fix)


def check_pixel_values(path: str, column: str, values: np.ndarray, ids: np.ndarray) -> None:
    """Tools that polygonize a mask record each polygon's pixel value, and keep the background as 0."""
    if (zero := as_text(values) == "0").any():
        raise _zero_polygon(path, column, ids[zero][0], bool(zero.all()))


def check_spanning_zero(
    path: str, columns: Columns, features: Features, zero: np.ndarray, scenes: np.ndarray
) -> None:
    """Under a name such as `value`, 0 marks the background only on a polygon that spans its scene.

    That of an empty mask is alone in its scene, and has four corners.
    """
    if zero.any():
        shapes = features.shapes
        spans_scene = _box_areas(shapes.bounds) >= 0.99 * _scene_areas(shapes, scenes)
        is_frame = (np.bincount(scenes)[scenes] > 1) | (np.diff(shapes.vertex_starts) == 5)
        if (background := zero & spans_scene & is_frame).any():
            raise _zero_polygon(path, str(columns.pixel_value), features.ids[background][0], bool(zero.all()))


def _zero_polygon(path: str, column: str, feature: int, is_all: bool) -> InputError:
    cause = f"feature {feature} has {column} = 0, so it may be the background of a polygonized mask"
    fix = f"set `where: {column} <> 0` to leave it out, or `where: {column} >= 0` if it is no background"
    if is_all:
        fix += (
            "; if no feature of any file is left, add `missing: empty`, or on a truth `missing: background`"
        )
    return InputError(path, cause, fix)


def _scene_areas(shapes: Shapes, scenes: np.ndarray) -> np.ndarray:
    """For each shape, the area of the box around all the shapes of its scene."""
    lows, highs = np.full((scenes.max() + 1, 2), np.inf), np.full((scenes.max() + 1, 2), -np.inf)
    np.minimum.at(lows, scenes, shapes.bounds[:, :2])
    np.maximum.at(highs, scenes, shapes.bounds[:, 2:])
    return _box_areas(np.hstack([lows, highs]))[scenes]


def check_background(source: Source, columns: Columns, features: Features, scenes: np.ndarray) -> None:
    """Refuse a polygon whose holes are the other features. `scenes` numbers each feature's scene."""
    shapes = features.shapes
    if not columns.seeks_background or len(shapes) < 2 or len(shapes.ring_starts) == len(shapes.part_starts):
        return
    holes = _hole_counts(shapes)
    spans_scene = _box_areas(shapes.bounds) >= _scene_areas(shapes, scenes) / 2
    for place in np.flatnonzero((holes >= _MANY_HOLES) | (holes > 0) & spans_scene):
        near = (scenes == scenes[place]) & (
            spans_scene[place] | shapes.intersects(tuple(shapes.bounds[place]))
        )
        near[place] = False
        if near.any() and _surrounds(shapes.take(np.array([place])), shapes.take(near), spans_scene[place]):
            raise _background(source, columns, features, int(place))


def check_background_of_large_file(
    source: Source, columns: Columns, features: Features, extent: Bounds
) -> None:
    """In a file that is never held whole, the background is known by its size and its number of holes."""
    shapes = features.shapes
    if columns.seeks_background and len(shapes.ring_starts) - len(shapes.part_starts) >= _COUNTLESS_HOLES:
        spans_file = _box_areas(shapes.bounds) >= _box_areas(np.array([extent])) / 2
        for place in np.flatnonzero(spans_file & (_hole_counts(shapes) >= _COUNTLESS_HOLES)):
            raise _background(source, columns, features, int(place))


def _hole_counts(shapes: Shapes) -> np.ndarray:
    return np.diff(shapes.part_starts[shapes.shape_starts]) - np.diff(shapes.shape_starts)


def _box_areas(bounds: np.ndarray) -> np.ndarray:
    return (bounds[:, 2] - bounds[:, 0]) * (bounds[:, 3] - bounds[:, 1])


def _surrounds(shape: Shapes, others: Shapes, spans_scene: bool) -> bool:
    """Whether the other shapes fill so many of the shape's holes that it can't be a building."""
    import shapely

    whole, parts = to_geos(shape)[0], shapely.get_parts(to_geos(others))
    rings, owners = shapely.get_rings(shapely.get_parts(whole), return_index=True)
    holes = shapely.polygons(rings[1:][owners[1:] == owners[:-1]])
    hole, part = shapely.STRtree(shapely.point_on_surface(parts)).query(holes, "contains")
    filling = np.bincount(hole, shapely.area(parts)[part], len(holes))
    filled = int(np.isclose(filling, shapely.area(holes), rtol=0.1, atol=0).sum())
    if filled >= (3 if spans_scene else _MANY_HOLES):
        return True
    # A chip with one or two buildings: together with them the background covers the chip's rectangle.
    rectangle = shapely.oriented_envelope(shapely.geometrycollections([whole, *parts]))
    covers_chip = math.isclose(whole.area + shapely.area(parts).sum(), rectangle.area, rel_tol=0.01)
    return spans_scene and filled == len(holes) and covers_chip and whole.area > rectangle.area / 2


def _background(source: Source, columns: Columns, features: Features, place: int) -> InputError:
    cause = (
        f"feature {features.ids[place]} has the other features as its holes, "
        "so it may be the background of a polygonized mask"
    )
    fix = "delete it, or leave it out with a `where` on the column that tells it apart"
    if features.labels is not None and (features.labels != features.labels[place]).any():
        label = features.labels[place].replace("'", "''")
        fix = f"set `where: {columns.label} <> '{label}'` to leave it out"
    return InputError(source.path, cause, f"{fix}; if it is no background, set `where: 1 = 1`")


def check_yolo_classes(path: str, classes: np.ndarray) -> None:
    """A fraction in the class's place shows that the columns are in another order."""
    for label in dict.fromkeys(classes):
        if as_number(label) % 1 > 0:
            cause = f"a line starts with {label[:20]}, which is no class"
            raise InputError(path, cause, "write each line as `class cx cy w h`, and then any score")


def check_yolo_order(path: str, numbers: np.ndarray) -> None:
    """Of the five numbers after each class, some tools write the score first. The boxes show which."""
    if not (numbers[:, 2:] > 0).all():
        return
    score_last, score_first = numbers[:, :4], numbers[:, 1:]
    if _overhangs(score_first).max() > _OVERHANG / 4:
        return
    squarer_by = _elongation(score_last) - _elongation(score_first)
    leaves_image = (_overhangs(score_last) > _OVERHANG).mean() >= 0.25
    if (leaves_image and squarer_by > 0) or (len(numbers) >= 5 and squarer_by > math.log(2)):
        cause = "its lines fit `class score cx cy w h` better than YOLO's `class cx cy w h score`"
        fix = "set `score_column: second` or `score_column: last` (in a truth, delete the scores)"
        raise InputError(path, cause, fix)


def _overhangs(boxes: np.ndarray) -> np.ndarray:
    """How far each box of cx, cy, w and h reaches out of the image."""
    return (np.abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2 - 0.5).max(axis=1)


def _elongation(boxes: np.ndarray) -> float:
    return float(np.abs(np.log(boxes[:, 2] / boxes[:, 3])).mean())


def check_track_ids(source: Source, scores: np.ndarray) -> None:
    """A tracker writes each object's id where a detector writes its score."""
    if source.scale != 1 and source.score_column is None and scores.max() > 1 and not (scores % 1).any():
        cause = f"its last column holds whole numbers up to {scores.max():g}, which may be track ids"
        fix = "set `score_column: none` if they are, or `scale: 1` if they are scores"
        raise InputError(source.path, cause, fix)
