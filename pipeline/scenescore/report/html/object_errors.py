"""The worst false alarms and missed objects, and the maps of where the errors lie."""

import math

import numpy as np

from scenescore.geometry.grid import outline
from scenescore.io.raster import Raster
from scenescore.pixel.units import DEFAULT_THRESHOLD
from scenescore.report.html.object_chips import Frame, intersect
from scenescore.report.html.object_search import SIDES, Survey, errors_in, fetch
from scenescore.report.html.pictures import PANEL_CELLS, PANELS, ChipPin, Errors, Panel
from scenescore.report.html.places import length_text, object_drawing
from scenescore.report.html.sources import Sources
from scenescore.results.metric_names import AREA_SYMBOLS
from scenescore.results.object_rows import ObjectGroup, ObjectRows
from scenescore.results.run_data import RunData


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
    frames = {
        place: Frame(objects, subject.values["scene"], subject.outline, sources)
        for place, subject in subjects.items()
    }
    worst = np.argsort(-by_scene, kind="stable")[: min(PANELS, errors.scenes_with_errors)].tolist()
    across = min(max(round(1.5 * math.sqrt(by_scene.max())), 12), PANEL_CELLS)
    maps = [_ErrorMap(objects, scene, survey.scene_bounds[:, scene], across, sources) for scene in worst]

    for group, bounds in zip(objects.groups(), survey.group_bounds, strict=True):
        for frame in frames.values():
            if intersect(bounds, frame.reach):
                frame.add_neighbours(group)
        rows, sides = errors_in(group)
        scenes = group.scene[rows]
        for error_map in maps:
            in_scene = scenes == error_map.scene
            error_map.add(group, rows[in_scene], sides[in_scene])

    neighbours = fetch(objects, (place for frame in frames.values() for place in frame.neighbours.places))
    unit, classes = AREA_SYMBOLS.get(result.overall("object")["area_unit"]), bool(result.summary["classes"])
    for side in SIDES:
        for number, place in enumerate(survey.worst(side)):
            errors.chips[side].append(frames[place].chip(place, neighbours | subjects, unit, classes))
            for error_map in maps:
                if error_map.name == subjects[place].values["scene"]:
                    error_map.mark(side, number, frames[place].point)
    errors.panels = [error_map.panel() for error_map in maps]
    return errors


class _ErrorMap:
    """A scene's map of errors. Each error counts in the cell that holds its centre."""

    def __init__(
        self, objects: ObjectRows, scene: int, bounds: np.ndarray, across: int, sources: Sources
    ) -> None:
        self.scene, self.name = scene, objects.scene_ids[scene]
        grid = sources.scenes[self.name].grid if self.name in sources.scenes else None
        extent = tuple(bounds) if (bounds[:2] < bounds[2:]).all() else (0, 0, 1, 1)
        self._drawing, self._there, _ = object_drawing(objects.crs, grid, np.array(extent[:2]))
        corners = np.array([[0, 0], [grid.width, grid.height]]) if grid else self._there(outline(extent, 1))
        self._low, self._span = corners.min(axis=0), np.ptp(corners, axis=0)
        self._cells = np.maximum(np.rint(self._span / self._span.max() * across), 1).astype(int)
        self._counts = np.zeros((len(SIDES), *self._cells[::-1]), np.int64)
        self._marks: list[ChipPin] = []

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

    def mark(self, side: str, number: int, xy: np.ndarray) -> None:
        x, y = ((self._there(xy[None])[0] - self._low) / self._span).clip(0, 1).round(4).tolist()
        self._marks.append(ChipPin(side, number, x, y))

    def panel(self) -> Panel:
        columns, rows = (list(range(count + 1)) for count in self._cells)
        false_alarms, misses = (counts.ravel().tolist() for counts in self._counts)
        box = (*self._low, *(self._low + self._span))
        step, unit = self._drawing.step(box)
        cell = f"cells of about {length_text(step * (self._span / self._cells).max(), unit)}"
        scale = self._drawing.scale_bar(box), self._drawing.lattice(box)
        return Panel(self.name, rows, columns, false_alarms, misses, cell, *scale, self._marks)
