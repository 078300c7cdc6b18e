"""Chips of single objects among their neighbours, drawn from the outlines that a run kept."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scenescore.geometry.grid import outline
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.report.html.object_search import Drawn, LowestRows, Place
from scenescore.report.html.pictures import Chip, backdrop, square_around
from scenescore.report.html.places import object_drawing, point_on
from scenescore.report.html.sources import Sources
from scenescore.results.object_rows import ObjectGroup, ObjectRows

MARGIN = 2.0  # a chip's side as a multiple of its object's
CHIP_SIDES = 64, 768  # pixels, at least and at most
MOST_NEIGHBOURS, MOST_EDGES = 200, 3000  # in a chip
VIEW_SIDE = 1000  # of a chip's SVG, whose coordinates are whole numbers
_AROUND_POINT = 25  # metres to each side, or pixels without a CRS
_MARKER = 40 * np.array([[-1, 0, 0, 1], [0, 1, 1, 0], [1, 0, 0, -1], [0, -1, -1, 0]])  # a diamond's edges


class Frame:
    """The square that a chip shows around an object, and the other objects in it."""

    def __init__(self, objects: ObjectRows, name: str, shape: Shapes, sources: Sources) -> None:
        """`name` is the scene's, and `shape` is in the CRS of the objects."""
        self._shape, self._sources = shape, sources
        self._scene, self._scene_number = sources.scenes.get(name), objects.scene_numbers[name]
        grid = self._scene.grid if self._scene else None
        self._drawing, self._there, back = object_drawing(objects.crs, grid, shape.xy[0])
        corners = self._there(outline(tuple(shape.bounds[0]), 1))
        middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
        longest = float(np.ptp(corners, axis=0).max())
        self._window, self.point = None, point_on(shape)
        if grid:
            side = min(max(math.ceil(longest * MARGIN), CHIP_SIDES[0]), CHIP_SIDES[1])
            if longest > side:  # only a piece of its edge can be shown
                self.point, middle = shape.xy[0], self._there(shape.xy[:1])[0]
            self._window = square_around(middle[0], middle[1], side, grid.window)
            self._box = np.array(self._window.bounds, float)
        else:
            half = longest * MARGIN / 2 or _AROUND_POINT
            self._box = np.concatenate([middle - half, middle + half])
        seen = back(outline(tuple(self._box), 2))
        self.reach: Bounds = (*seen.min(axis=0), *seen.max(axis=0))
        self.neighbours = LowestRows(MOST_NEIGHBOURS)

    def add_neighbours(self, group: ObjectGroup) -> None:
        """Those whose bounds are nearest to the object's come first."""
        near = intersect(group.bounds, self.reach) & (group.scene == self._scene_number)
        rows = np.flatnonzero(near)
        apart = np.abs(np.column_stack([side[rows] for side in group.bounds]) - self._shape.bounds)
        self.neighbours.add(group, rows, [apart.sum(axis=1)])

    def chip(self, place: Place, objects: dict[Place, Drawn], unit: str | None, classes: bool) -> Chip:
        """`objects` holds the one at `place`, which the chip is about, and the neighbours."""
        box, subject, sources = self._box, objects[place], self._sources
        picture = backdrop(sources, self._scene, self._window) if self._scene and self._window else None
        zoom = VIEW_SIDE / ((box[2:] - box[:2]).max() or 1)
        outlines, allowance = [], MOST_EDGES
        for drawn in [subject, *(objects[other] for other in self.neighbours.places if other != place)]:
            edges, whole = _edges_within(drawn.outline, self.reach, allowance)
            if len(edges):
                allowance -= len(edges)
                ends = (self._there(edges.reshape(-1, 2)) - box[:2]) * zoom
                style = f"{drawn.values['role']} {drawn.values['outcome']}"
                style += (" subject" + " whole" * whole) * (drawn is subject)
                is_point = not np.ptp(drawn.outline.xy, axis=0).any()
                outlines.append(
                    (style, _path(ends[0][[0, 1, 0, 1]] + _MARKER if is_point else ends.reshape(-1, 4)))
                )
        width, height = np.rint((box[2:] - box[:2]) * zoom).tolist()
        title, facts = _caption(subject.values, unit, classes)
        spot = self._there(self.point[None])[0]
        x, y = ((spot - box[:2]) * zoom).tolist()
        where = self._drawing.places(spot), (x, y), self._drawing.scale_bar(tuple(box))
        return Chip(
            subject.values["scene"], title, facts, height, width, *where, picture, None, tuple(outlines[::-1])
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
    """The edges as an SVG path."""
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
        unit and area is not None and f"{area:{',.0f' if area >= 10 else '.2g'}} {unit}",
        hundredths and f"IoU {hundredths / 100:.2f}",
        f"id {values['id']}",
    ]
    return (values["kind"] or "found").replace("_", " ").capitalize(), [fact for fact in facts if fact]


def intersect(bounds: Sequence[Any], box: Bounds) -> Any:
    """Whether bounds intersect the box. Each of their four sides may be a column."""
    return (bounds[0] <= box[2]) & (bounds[1] <= box[3]) & (bounds[2] >= box[0]) & (bounds[3] >= box[1])
