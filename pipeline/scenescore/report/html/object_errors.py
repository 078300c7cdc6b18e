"""The worst false alarms and missed objects, drawn from the outlines that the run kept."""

import math
from collections.abc import Callable
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.geometry.geoparquet import table_crs
from scenescore.geometry.grid import Georef, Grid, outline
from scenescore.geometry.polygons import Bounds, Shapes, boxes_intersect
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.io.raster import Raster
from scenescore.io.vector.arrow import binary_shapes
from scenescore.pixel.units import DEFAULT_THRESHOLD
from scenescore.report.html.pictures import (
    CHIPS,
    PANEL_CELLS,
    PANELS,
    Chip,
    Errors,
    Panel,
    backdrop,
    square_around,
)
from scenescore.report.html.sources import Sources
from scenescore.results.run_data import RunData
from scenescore.tables import codes, float_values

AREA_UNITS = {"m2": "m²", "px2": "px²"}
MARGIN = 2.0  # a chip's side as a multiple of its object's
CHIP_SIDES = 64, 768  # pixels, at least and at most
MOST_NEIGHBOURS, MOST_EDGES = 200, 3000  # in a chip
VIEW_SIDE = 1000  # of a chip's SVG, whose coordinates are whole numbers
ROWS_AT_ONCE = 20_000

Mover = Callable[[np.ndarray], np.ndarray]


class ObjectTable:
    """The run's table of objects. Outlines stay as WKB, except for the few that are drawn."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.scene, self.names = codes(table, "scene")
        outcome, outcomes = codes(table, "outcome")
        self.wrong = {
            side: np.array([name == side for name in outcomes], bool)[outcome] for side in ("fp", "fn")
        }
        self.crs = table_crs(table)
        self._outlines: dict[int, Shapes] = {}
        self._bounds: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def cell(self, column: str, row: int) -> Any:
        return self.table[column][row].as_py()

    def outline(self, row: int) -> Shapes:
        """One object's outline. It is cached, since one vast outline can cross every chip."""
        if row not in self._outlines:
            self._outlines[row] = self._unpacked(row, 1)[0]
        return self._outlines[row]

    def _unpacked(self, first: int, count: int) -> list[Shapes]:
        chunks = self.table["geometry"].slice(first, count).chunks
        return [
            binary_shapes("objects.parquet", chunk, np.arange(len(chunk))) for chunk in chunks if len(chunk)
        ]

    def of_scene(self, scene: int) -> tuple[np.ndarray, np.ndarray]:
        """The scene's rows, and their bounds as xmin, ymin, xmax and ymax."""
        if scene not in self._bounds:
            rows = np.flatnonzero(self.scene == scene)
            breaks = (np.diff(rows) > 1) | (np.arange(1, len(rows)) % ROWS_AT_ONCE == 0)
            runs = np.split(rows, np.flatnonzero(breaks) + 1)
            parts = [shapes.bounds.T for run in runs for shapes in self._unpacked(run[0], len(run))]
            self._bounds[scene] = rows, np.ascontiguousarray(np.hstack(parts))
        return self._bounds[scene]


def find_object_errors(result: RunData, sources: Sources) -> Errors:
    errors = Errors()
    if any(isinstance(scene.prediction, Raster) for scene in sources.scenes.values()):
        errors.traced_at = result.config.get("object", {}).get("threshold", DEFAULT_THRESHOLD)
    if not len(result.tables["objects"]):
        return errors
    objects = ObjectTable(result.tables["objects"])
    unit = AREA_UNITS.get(result.overall("object")["area_unit"])
    area, score = (float_values(objects.table[name]) for name in ("area", "score"))
    kind, classes = codes(objects.table, "kind")[0], bool(result.summary["classes"])
    errors.by_score = not np.isnan(score).all()
    for side, wrong in objects.wrong.items():
        worst = _worst_of_each_kind(np.flatnonzero(wrong & (area > 0)), kind, np.nan_to_num(score), area)
        errors.chips[side] = [_chip(objects, row, sources, unit, classes) for row in worst]
    by_scene = np.bincount(objects.scene, objects.wrong["fp"] | objects.wrong["fn"])
    errors.scenes_with_errors = int(np.count_nonzero(by_scene))
    worst = np.argsort(-by_scene, kind="stable")[: min(PANELS, errors.scenes_with_errors)].tolist()
    across = min(max(round(1.5 * math.sqrt(by_scene.max())), 12), PANEL_CELLS)
    errors.panels = [_panel(objects, scene, across, sources) for scene in worst]
    return errors


def _worst_of_each_kind(rows: np.ndarray, kind: np.ndarray, score: np.ndarray, area: np.ndarray) -> list[int]:
    """The kinds take turns, the commonest first, so that one of them doesn't fill the gallery."""
    counts, queues = np.bincount(kind[rows]), []
    for number in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        of_kind = rows[kind[rows] == number]
        of_kind = of_kind[score[of_kind] >= np.sort(score[of_kind])[-CHIPS:][0]]
        queues.append(of_kind[np.lexsort((-area[of_kind], -score[of_kind]))[:CHIPS]].tolist())
    chosen = set([row for row in chain(*zip_longest(*queues)) if row is not None][:CHIPS])
    return [row for row in chain(*queues) if row in chosen]


def _drawing_transforms(objects: ObjectTable, grid: Grid | None, near: np.ndarray) -> tuple[Mover, Mover]:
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


def _chip(objects: ObjectTable, row: int, sources: Sources, unit: str | None, classes: bool) -> Chip:
    name, shape = objects.names[objects.scene[row]], objects.outline(row)
    scene = sources.scenes.get(name)
    grid = scene.grid if scene else None
    there, back = _drawing_transforms(objects, grid, shape.xy[0])
    corners = there(outline(tuple(shape.bounds[0]), 1))
    middle, longest = (corners.min(axis=0) + corners.max(axis=0)) / 2, float(np.ptp(corners, axis=0).max())
    picture = None
    if scene and grid:
        side = min(max(math.ceil(longest * MARGIN), CHIP_SIDES[0]), CHIP_SIDES[1])
        x, y = there(shape.xy[:1])[0] if longest > side else middle
        window = square_around(x, y, side, grid.window)
        box, picture = np.array(window.bounds, float), backdrop(sources, scene, window)
    else:
        box = np.concatenate([middle - longest * MARGIN / 2, middle + longest * MARGIN / 2])
    seen = back(outline(tuple(box), 2))
    reach = (*seen.min(axis=0), *seen.max(axis=0))
    zoom = VIEW_SIDE / ((box[2:] - box[:2]).max() or 1)

    outlines, allowance = [], MOST_EDGES
    for drawn in [row, *_neighbours(objects, row, reach)]:
        edges, whole = _edges_within(objects.outline(drawn), reach, allowance)
        if len(edges):
            allowance -= len(edges)
            ends = (there(edges.reshape(-1, 2)) - box[:2]) * zoom
            style = f"{objects.cell('role', drawn)} {objects.cell('outcome', drawn)}"
            style += (" subject" + " whole" * whole) * (drawn == row)
            outlines.append((style, _path(ends.reshape(-1, 4))))
    width, height = np.rint((box[2:] - box[:2]) * zoom).tolist()
    title, facts = _caption(objects, row, unit, classes)
    return Chip(name, title, facts, height, width, picture, outlines=tuple(reversed(outlines)))


def _neighbours(objects: ObjectTable, row: int, box: Bounds) -> list[int]:
    """The other objects whose bounds intersect the box, those nearest to the object's bounds first."""
    rows, bounds = objects.of_scene(objects.scene[row])
    near = np.flatnonzero(boxes_intersect(bounds.T, box))
    near = near[rows[near] != row]
    apart = np.abs(bounds[:, near].T - objects.outline(row).bounds).sum(axis=1)
    return rows[near[np.argsort(apart, kind="stable")[:MOST_NEIGHBOURS]]].tolist()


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


def _caption(objects: ObjectTable, row: int, unit: str | None, classes: bool) -> tuple[str, list[str]]:
    score, area, iou = (objects.cell(column, row) for column in ("score", "area", "iou"))
    hundredths = math.floor((iou or 0) * 100)  # rounding up would make a near miss look like a match
    facts = [
        classes and objects.cell("class", row),
        score is not None and f"score {score:.3g}",
        unit and f"{area:{',.0f' if area >= 10 else '.2g'}} {unit}",
        hundredths and f"IoU {hundredths / 100:.2f}",
        f"id {objects.cell('id', row)}",
    ]
    return objects.cell("kind", row).replace("_", " ").capitalize(), [fact for fact in facts if fact]


def _panel(objects: ObjectTable, number: int, across: int, sources: Sources) -> Panel:
    """A scene's map of errors. Each error counts in the cell that holds its centre."""
    scene = sources.scenes.get(name := objects.names[number])
    grid = scene.grid if scene else None
    rows, bounds = objects.of_scene(number)
    extent = (*bounds[:2].min(axis=1), *bounds[2:].max(axis=1))
    extent = extent if extent[0] < extent[2] and extent[1] < extent[3] else (0, 0, 1, 1)
    there, _ = _drawing_transforms(objects, grid, np.array(extent[:2]))
    corners = np.array([[0, 0], [grid.width, grid.height]]) if grid else there(outline(extent, 1))
    low, span = corners.min(axis=0), np.ptp(corners, axis=0)
    counts = np.maximum(np.rint(span / span.max() * across), 1).astype(int)

    def by_cell(wrong: np.ndarray) -> list[int]:
        error_bounds = bounds[:, wrong[rows] & (bounds[0] <= bounds[2])]
        middles = there(np.ascontiguousarray((error_bounds[:2] + error_bounds[2:]).T / 2))
        x, y = ((middles - low) / span * counts).astype(int).clip(0, counts - 1).T
        return np.bincount(y * counts[0] + x, minlength=counts.prod()).tolist()

    unit = "pixels" if grid else "m" if objects.crs else "units"
    edges = list(range(counts[1] + 1)), list(range(counts[0] + 1))
    cell = f"cells of about {span.max() / across:,.0f} {unit}"
    return Panel(name, *edges, by_cell(objects.wrong["fp"]), by_cell(objects.wrong["fn"]), cell)
