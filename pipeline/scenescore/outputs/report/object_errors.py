"""The worst false alarms and missed objects, drawn from the outlines that the run kept."""

import json
import math
from collections.abc import Callable
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa

from scenescore.grid.frame import Frame, Grid, metres_per_unit, move, outline
from scenescore.grid.shapes import Shapes
from scenescore.grid.wkb import join_blobs, parse_wkb
from scenescore.inputs.vectors.arrow import binary_shapes
from scenescore.outputs.lines import codes, numbers
from scenescore.outputs.report.pictures import (
    CHIPS,
    PANEL_CELLS,
    PANELS,
    Chip,
    Errors,
    Panel,
    backdrop,
    square_around,
)
from scenescore.outputs.report.sources import Sources
from scenescore.outputs.result import Result

AREA_UNITS = {"m2": "m²", "px2": "px²"}
MARGIN = 2.0  # a chip's side, in sides of its object
CHIP_SIDES = 64, 768  # pixels, at least and at most
MOST_NEIGHBOURS, MOST_EDGES = 200, 3000  # in a chip
ROWS_AT_ONCE = 20_000

Mover = Callable[[np.ndarray], np.ndarray]


class Objects:
    """The run's table of objects. Outlines stay packed, but for the few that are drawn."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.scene, self.names = codes(table, "scene")
        outcome, outcomes = codes(table, "outcome")
        self.wrong = {
            side: np.array([name == side for name in outcomes], bool)[outcome] for side in ("fp", "fn")
        }
        crs = json.loads(table.schema.metadata[b"geo"])["columns"]["geometry"]["crs"]
        self.crs = crs and json.dumps(crs)
        self._bounds: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def cell(self, column: str, row: int) -> str | float | None:
        return self.table[column][row].as_py()

    def shapes(self, rows: list[int]) -> Shapes:
        return parse_wkb(*join_blobs([self.table["geometry"][row].as_py() for row in rows]))

    def of_scene(self, scene: int) -> tuple[np.ndarray, np.ndarray]:
        """Its rows, and their bounds."""
        if scene not in self._bounds:
            rows, parts = np.flatnonzero(self.scene == scene), []
            breaks = (np.diff(rows) > 1) | (np.arange(1, len(rows)) % ROWS_AT_ONCE == 0)
            for run in np.split(rows, np.flatnonzero(breaks) + 1):
                packed = self.table["geometry"].slice(run[0], len(run)).chunks
                parts += [binary_shapes("objects.parquet", chunk, run).bounds for chunk in packed]
            self._bounds[scene] = rows, np.concatenate(parts)
        return self._bounds[scene]


def find_object_errors(result: Result, sources: Sources) -> Errors:
    errors = Errors()
    if not len(result.tables["objects"]):
        return errors
    objects = Objects(result.tables["objects"])
    unit = AREA_UNITS.get(result.summary["overall"]["object"]["area_unit"])
    area, score = (numbers(objects.table, name) for name in ("area", "score"))
    kind, classes = codes(objects.table, "kind")[0], bool(result.summary["classes"])
    for side, wrong in objects.wrong.items():
        worst = _worst_of_each_kind(np.flatnonzero(wrong), kind, np.where(np.isnan(score), area, score))
        errors.chips[side] = [_chip(objects, row, sources, unit, classes) for row in sources.in_time(worst)]
    by_scene = np.bincount(objects.scene, objects.wrong["fp"] | objects.wrong["fn"])
    errors.scenes_with_errors = int(np.count_nonzero(by_scene))
    worst = np.argsort(-by_scene, kind="stable")[: min(PANELS, errors.scenes_with_errors)].tolist()
    across = min(max(round(1.5 * math.sqrt(by_scene.max())), 12), PANEL_CELLS)
    errors.panels = [_panel(objects, scene, across, sources) for scene in worst]
    return errors


def _worst_of_each_kind(rows: np.ndarray, kind: np.ndarray, badness: np.ndarray) -> list[int]:
    """The kinds take turns, the commonest first, so that one of them doesn't fill the gallery."""
    counts, queues = np.bincount(kind[rows]), []
    for number in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        own = rows[kind[rows] == number]
        queues.append(own[np.argsort(-badness[own], kind="stable")[:CHIPS]].tolist())
    chosen = set([row for row in chain(*zip_longest(*queues)) if row is not None][:CHIPS])
    return [row for row in chain(*queues) if row in chosen]


def _drawing_frame(objects: Objects, grid: Grid | None, near: np.ndarray) -> tuple[Mover, Mover]:
    """To and from the scene's pixels, or without a grid the ground around a point with north at the top."""
    if grid:
        stored = Frame(grid.frame.crs and objects.crs)
        return (
            lambda xy: move(xy, stored, grid.frame, grid.window.bounds),
            lambda xy: move(xy, grid.frame, stored),
        )
    step = metres_per_unit(Frame(objects.crs), near[None])[0] * [[1], [-1]]
    if objects.crs is None or not abs(np.linalg.det(step)) > 0:
        step = np.eye(2)
    return lambda xy: (xy - near) @ step.T, lambda xy: xy @ np.linalg.inv(step).T + near


def _chip(objects: Objects, row: int, sources: Sources, unit: str | None, classes: bool) -> Chip:
    name, own = objects.names[objects.scene[row]], objects.shapes([row])
    scene = sources.scenes.get(name)
    grid = scene.grid if scene else None
    there, back = _drawing_frame(objects, grid, own.xy[0])
    xy = there(own.xy)
    middle, longest = (xy.min(axis=0) + xy.max(axis=0)) / 2, float(np.ptp(xy, axis=0).max())
    picture = None
    if scene and grid and np.isfinite(longest):
        side = max(math.ceil(longest * MARGIN), CHIP_SIDES[0])
        middle = xy[0] if longest > CHIP_SIDES[1] else middle
        window = square_around(middle[0], middle[1], min(side, CHIP_SIDES[1]), grid.window)
        box, picture = np.array(window.bounds, float), backdrop(sources, scene, window)
    else:
        box = np.concatenate([middle - longest * MARGIN / 2, middle + longest * MARGIN / 2])
    corners = back(outline(tuple(box), 2))
    rows, bounds = objects.of_scene(objects.scene[row])
    near = ((bounds[:, :2] <= corners.max(axis=0)) & (bounds[:, 2:] >= corners.min(axis=0))).all(axis=1)
    near &= rows != row
    apart = np.abs(bounds[near] - own.bounds).sum(axis=1)
    drawn = [row, *rows[near][np.argsort(apart, kind="stable")[:MOST_NEIGHBOURS]].tolist()]

    zoom = 1000 / ((box[2:] - box[:2]).max() or 1)
    size = np.rint((box[2:] - box[:2]) * zoom)
    shapes = objects.shapes(drawn)
    paths = _paths(shapes.with_xy((there(shapes.xy) - box[:2]) * zoom), size)
    styles = [f"{objects.cell('role', one)} {objects.cell('outcome', one)}" for one in drawn]
    styles[0] += " subject whole" if "Z" in paths[0] else " subject"
    outlines = tuple(
        sorted(filter(all, zip(styles, paths, strict=True)), key=lambda one: "subject" in one[0])
    )
    return Chip(name, *_caption(objects, row, unit, classes), size[1], size[0], picture, outlines=outlines)


def _caption(objects: Objects, row: int, unit: str | None, classes: bool) -> tuple[str, list[str]]:
    score, area, iou = (objects.cell(column, row) for column in ("score", "area", "iou"))
    parts = [
        classes and objects.cell("class", row),
        score is not None and f"score {score:.3g}",
        unit and f"{area:,.0f} {unit}",
        iou and f"IoU {math.floor(float(iou) * 100) / 100:.2f}",  # rounded up, a near miss would look a match
        f"id {objects.cell('id', row)}",
    ]
    return str(objects.cell("kind", row)).replace("_", " ").capitalize(), [
        str(part) for part in parts if part
    ]


def _paths(shapes: Shapes, size: np.ndarray) -> list[str]:
    """SVG paths of the edges that reach the chip. Of too many, the first shapes' nearest the middle stay."""
    start, end = shapes.xy[:-1], shapes.xy[1:]
    shown = ((np.minimum(start, end) <= size) & (np.maximum(start, end) >= 0)).all(axis=1)
    shown &= np.isfinite(start + end).all(axis=1)
    shown[shapes.ring_starts[1:-1] - 1] = False
    edges = np.flatnonzero(shown)
    owner = np.searchsorted(shapes.vertex_starts, edges, "right") - 1
    kept = np.sort(np.lexsort((np.abs(start[edges] - size / 2).max(axis=1), owner))[:MOST_EDGES])
    edges, owner = edges[kept], owner[kept]
    ends = np.rint(np.hstack([start[edges], end[edges]])).astype(np.int64).tolist()
    paths = [""] * len(shapes)
    for shape, joined, (x, y, to_x, to_y) in zip(owner, np.diff(edges, prepend=-2) == 1, ends, strict=True):
        paths[shape] += f" {to_x} {to_y}" if joined else f"M{x} {y} {to_x} {to_y}"
    rings = np.diff(shapes.part_starts[shapes.shape_starts])
    whole = np.bincount(owner, minlength=len(shapes)) == np.diff(shapes.vertex_starts) - rings
    return [path + "Z" * bool(path and closed) for path, closed in zip(paths, whole, strict=True)]


def _panel(objects: Objects, number: int, across: int, sources: Sources) -> Panel:
    """Each error counts in the cell that holds its middle."""
    scene = sources.scenes.get(name := objects.names[number])
    grid = scene.grid if scene else None
    rows, bounds = objects.of_scene(number)
    filled = bounds[:, 0] <= bounds[:, 2]
    rows, bounds = rows[filled], bounds[filled]
    there, _ = _drawing_frame(objects, grid, bounds[0, :2])
    middles = there((bounds[:, :2] + bounds[:, 2:]) / 2)
    corners = np.array([[0, 0], [grid.width, grid.height]]) if grid else there(bounds.reshape(-1, 2))
    low, span = corners.min(axis=0), np.ptp(corners, axis=0)
    counts = np.maximum(np.rint(span / (span.max() or 1) * across), 1).astype(int)
    x, y = ((middles - low) / np.where(span > 0, span, 1) * counts).astype(int).clip(0, counts - 1).T
    fp, fn = (
        np.bincount((y * counts[0] + x)[wrong[rows]], minlength=counts.prod()).tolist()
        for wrong in objects.wrong.values()
    )
    cell = f"cells of about {span.max() / across:,.0f} {'m' if objects.crs and not grid else 'pixels'}"
    return Panel(name, list(range(counts[1] + 1)), list(range(counts[0] + 1)), fp, fn, cell)
