"""The worst false alarms and missed objects, drawn from the outlines that the run kept."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scenescore.geometry.grid import Georef, Grid, outline
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.io.raster import Raster
from scenescore.pixel.units import DEFAULT_THRESHOLD
from scenescore.report.html.object_search import SIDES, Drawn, LowestRows, Place, Survey, errors_in, fetch
from scenescore.report.html.pictures import PANEL_CELLS, PANELS, Chip, Errors, Panel, backdrop, square_around
from scenescore.report.html.sources import Sources
from scenescore.results.object_rows import ObjectGroup, ObjectRows
from scenescore.results.run_data import RunData

AREA_UNITS = {"m2": "m²", "px2": "px²"}
MARGIN = 2.0  # a chip's side as a multiple of its object's
CHIP_SIDES = 64, 768  # pixels, at least and at most
MOST_NEIGHBOURS, MOST_EDGES = 200, 3000  # in a chip
VIEW_SIDE = 1000  # of a chip's SVG, whose coordinates are whole numbers

Mover = Callable[[np.ndarray], np.ndarray]


def find_object_errors(result: RunData, sources: Sources) -> Errors:
    """One pass over the objects chooses the chips and maps, and a second fills them."""
    errors = Errors()
    if any(isinstance(scene.prediction, Raster) for scene in sources.scenes.values()):
        errors.traced_at = result.config.get("object", {}).get("threshold", DEFAULT_THRESHOLD)
    objects = ObjectRows(result)
    survey = Survey(objects)
    by_scene = survey.errors_by_scene
    errors.by_score, errors.scenes_with_errors = survey.has_scores, int(np.count_nonzero(by_scene))
    if not errors.scenes_with_errors:
        return errors
    subjects = fetch(objects, (place for side in SIDES for place in survey.worst(side)))
    frames = {place: _Frame(objects, place, subject, sources) for place, subject in subjects.items()}
    worst = np.argsort(-by_scene, kind="stable")[: min(PANELS, errors.scenes_with_errors)].tolist()
    across = min(max(round(1.5 * math.sqrt(by_scene.max())), 12), PANEL_CELLS)
    maps = [_ErrorMap(objects, scene, survey.scene_bounds[:, scene], across, sources) for scene in worst]

    for group, bounds in zip(objects.groups(), survey.group_bounds, strict=True):
        for frame in frames.values():
            if _intersect(bounds, frame.reach):
                frame.add_neighbours(group)
        rows, sides = errors_in(group)
        scenes = group.scene[rows]
        for error_map in maps:
            in_scene = scenes == error_map.scene
            error_map.add(group, rows[in_scene], sides[in_scene])

    neighbours = fetch(objects, (place for frame in frames.values() for place in frame.neighbours.places))
    unit, classes = AREA_UNITS.get(result.overall("object")["area_unit"]), bool(result.summary["classes"])
    for side in SIDES:
        errors.chips[side] = [
            frames[place].chip(neighbours, sources, unit, classes) for place in survey.worst(side)
        ]
    errors.panels = [error_map.panel() for error_map in maps]
    return errors


def _intersect(bounds: Sequence[Any], box: Bounds) -> Any:
    """Whether bounds intersect the box. Each of their four sides may be a column."""
    return (bounds[0] <= box[2]) & (bounds[1] <= box[3]) & (bounds[2] >= box[0]) & (bounds[3] >= box[1])


def _drawing_transforms(objects: ObjectRows, grid: Grid | None, near: np.ndarray) -> tuple[Mover, Mover]:
    """Transforms to and from the drawing: the scene's pixels or, without a grid, metres with north up."""
    if grid:
        stored = Georef(grid.georef.crs and objects.crs)
        return (
            lambda xy: reproject(xy, stored, grid.georef, grid.window.bounds),
            lambda xy: reproject(xy, grid.georef, stored),
        )
    step = metres_per_unit(Georef(objects.crs), near[None])[0] * [[1], [-1]]
    if objects.crs is None or not np.isfinite(step).all() or not np.linalg.det(step):
        step = np.eye(2)
    return lambda xy: (xy - near) @ step.T, lambda xy: xy @ np.linalg.inv(step).T + near


class _Frame:
    """The square that a chip shows around an object, and the other objects in it."""

    def __init__(self, objects: ObjectRows, place: Place, subject: Drawn, sources: Sources) -> None:
        self._place, self._subject = place, subject
        name, shape = subject.values["scene"], subject.outline
        self._scene, self._scene_number = sources.scenes.get(name), objects.scene_numbers[name]
        grid = self._scene.grid if self._scene else None
        self._there, back = _drawing_transforms(objects, grid, shape.xy[0])
        corners = self._there(outline(tuple(shape.bounds[0]), 1))
        middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
        longest = float(np.ptp(corners, axis=0).max())
        self._window = None
        if grid:
            side = min(max(math.ceil(longest * MARGIN), CHIP_SIDES[0]), CHIP_SIDES[1])
            x, y = self._there(shape.xy[:1])[0] if longest > side else middle
            self._window = square_around(x, y, side, grid.window)
            self._box = np.array(self._window.bounds, float)
        else:
            self._box = np.concatenate([middle - longest * MARGIN / 2, middle + longest * MARGIN / 2])
        seen = back(outline(tuple(self._box), 2))
        self.reach: Bounds = (*seen.min(axis=0), *seen.max(axis=0))
        self.neighbours = LowestRows(MOST_NEIGHBOURS)

    def add_neighbours(self, group: ObjectGroup) -> None:
        """Those whose bounds are nearest to the object's come first."""
        near = _intersect(group.bounds, self.reach) & (group.scene == self._scene_number)
        if group.number == self._place[0]:
            near[self._place[1]] = False
        rows = np.flatnonzero(near)
        apart = np.abs(np.column_stack([side[rows] for side in group.bounds]) - self._subject.outline.bounds)
        self.neighbours.add(group, rows, [apart.sum(axis=1)])

    def chip(self, neighbours: dict[Place, Drawn], sources: Sources, unit: str | None, classes: bool) -> Chip:
        box, subject = self._box, self._subject
        picture = backdrop(sources, self._scene, self._window) if self._scene and self._window else None
        zoom = VIEW_SIDE / ((box[2:] - box[:2]).max() or 1)
        outlines, allowance = [], MOST_EDGES
        for drawn in [subject, *(neighbours[place] for place in self.neighbours.places)]:
            edges, whole = _edges_within(drawn.outline, self.reach, allowance)
            if len(edges):
                allowance -= len(edges)
                ends = (self._there(edges.reshape(-1, 2)) - box[:2]) * zoom
                style = f"{drawn.values['role']} {drawn.values['outcome']}"
                style += (" subject" + " whole" * whole) * (drawn is subject)
                outlines.append((style, _path(ends.reshape(-1, 4))))
        width, height = np.rint((box[2:] - box[:2]) * zoom).tolist()
        title, facts = _caption(subject.values, unit, classes)
        return Chip(
            subject.values["scene"], title, facts, height, width, picture, outlines=tuple(reversed(outlines))
        )


def _edges_within(shape: Shapes, box: Bounds, most: int) -> tuple[np.ndarray, bool]:
    """The two ends of each edge that may cross the box, and whether those are all the shape's edges."""
    x, y = shape.xy.T
    shown = np.ones(len(x) - 1, bool)
    for beyond in (x < box[0], y < box[1], x > box[2], y > box[3]):
        shown &= ~(beyond[:-1] & beyond[1:])
    shown[shape.ring_starts[1:-1] - 1] = False
    edges = np.flatnonzero(shown)
    if len(edges) > most:
        apart = np.abs(shape.xy[edges] - np.add(box[:2], box[2:]) / 2).max(axis=1)
        edges = np.sort(edges[np.argpartition(apart, most)[:most]])
    whole = len(edges) == len(x) - (len(shape.ring_starts) - 1)
    return np.hstack([shape.xy[edges], shape.xy[edges + 1]]), whole


def _path(edges: np.ndarray) -> str:
    """In SVG's notation."""
    path, pen = "", None
    for x, y, to_x, to_y in np.rint(edges[np.isfinite(edges).all(axis=1)]).astype(np.int64).tolist():
        path += f" {to_x} {to_y}" if pen == (x, y) else f"M{x} {y} {to_x} {to_y}"
        pen = to_x, to_y
    return path


def _caption(values: dict[str, Any], unit: str | None, classes: bool) -> tuple[str, list[str]]:
    score, area, iou = (values[column] for column in ("score", "area", "iou"))
    hundredths = math.floor((iou or 0) * 100)  # rounding up would make a near miss look like a match
    facts = [
        classes and values["class"],
        score is not None and f"score {score:.3g}",
        unit and f"{area:{',.0f' if area >= 10 else '.2g'}} {unit}",
        hundredths and f"IoU {hundredths / 100:.2f}",
        f"id {values['id']}",
    ]
    return values["kind"].replace("_", " ").capitalize(), [fact for fact in facts if fact]


class _ErrorMap:
    """A scene's map of errors. Each error counts in the cell that holds its centre."""

    def __init__(
        self, objects: ObjectRows, scene: int, bounds: np.ndarray, across: int, sources: Sources
    ) -> None:
        self.scene, self._name = scene, objects.scene_ids[scene]
        grid = sources.scenes[self._name].grid if self._name in sources.scenes else None
        extent = tuple(bounds) if (bounds[:2] < bounds[2:]).all() else (0, 0, 1, 1)
        self._there, _ = _drawing_transforms(objects, grid, np.array(extent[:2]))
        corners = np.array([[0, 0], [grid.width, grid.height]]) if grid else self._there(outline(extent, 1))
        self._low, self._span = corners.min(axis=0), np.ptp(corners, axis=0)
        self._cells = np.maximum(np.rint(self._span / self._span.max() * across), 1).astype(int)
        self._counts = np.zeros((len(SIDES), *self._cells[::-1]), np.int64)
        unit = "pixels" if grid else "m" if objects.crs else "units"
        self._caption = f"cells of about {self._span.max() / across:,.0f} {unit}"

    def add(self, group: ObjectGroup, rows: np.ndarray, sides: np.ndarray) -> None:
        if not len(rows):
            return
        left, low, right, high = (side[rows] for side in group.bounds)
        has_outline = left <= right
        left, low, right, high = (side[has_outline] for side in (left, low, right, high))
        middles = self._there(np.column_stack([left + right, low + high]) / 2)
        x, y = ((middles - self._low) / self._span * self._cells).astype(int).clip(0, self._cells - 1).T
        cells = np.ravel_multi_index((sides[has_outline] - 1, y, x), self._counts.shape)
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(self._counts.shape)

    def panel(self) -> Panel:
        columns, rows = (list(range(count + 1)) for count in self._cells)
        false_alarms, misses = (counts.ravel().tolist() for counts in self._counts)
        return Panel(self._name, rows, columns, false_alarms, misses, self._caption)
