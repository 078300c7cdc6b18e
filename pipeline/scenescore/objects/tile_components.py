"""Objects from rasters, tile by tile. What lies within a tile is finished there; the rest is stitched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scenescore.geometry.features import Features
from scenescore.geometry.grid import Grid, Window
from scenescore.geometry.polygonize import (
    ROW,
    START,
    STOP,
    Components,
    Runs,
    find_id_runs,
    find_runs,
    first_pixels,
    label_id_runs,
    label_runs,
    polygonize,
    stacked_runs,
)
from scenescore.geometry.polygons import Shapes, concat_shapes, starts_of
from scenescore.jit import kernel

_NO_RUNS = Runs(np.empty((0, 3), np.int32), np.empty((0, 2)))


@dataclass(frozen=True)
class TileMask:
    """One mask of one tile."""

    label: int
    scored: bool
    whole: Components
    at_edge: Runs


@dataclass(frozen=True)
class Instances:
    """A tile's object ids, with 0 where there is no object."""

    ids: np.ndarray
    joins_parts: bool = True  # whether pixels of one id are one object even where they don't touch


@dataclass(frozen=True)
class Stack:
    """A mask to be traced at several thresholds, which are its levels.

    Each level's objects are drawn a whole grid lower than the last's. So they never touch, and one tracing
    and one stitching serve them all, until `unstacked` puts them back.
    """

    mask: np.ndarray  # at the lowest level
    scores: np.ndarray  # of its true pixels
    cuts: Sequence[float]  # rising
    grid: Grid


Masks = Sequence[tuple[np.ndarray, np.ndarray | None] | Instances | Stack]  # by class


@dataclass(frozen=True)
class IdRuns:
    """The runs of one band of ids in one tile. Any id may go on in any other tile, so none is finished."""

    label: int
    runs: Runs
    ids: np.ndarray
    joins_parts: bool


@dataclass(frozen=True)
class TileComponents:
    """What some tiles of a scene hold."""

    detected: tuple[TileMask | IdRuns, ...] = ()
    truth: tuple[TileMask | IdRuns, ...] = ()
    lost: tuple[TileMask, ...] = ()  # the pixels outside the valid area
    gaps: tuple[TileMask, ...] = ()  # the part of `lost` that only the prediction's nodata takes away
    outside: tuple[TileMask | IdRuns, ...] = ()  # what the prediction detects outside the valid area
    beyond_seams: tuple[TileMask, ...] = ()  # the pixels that belong to another scene of the mosaic

    def of(self, role: str) -> tuple[TileMask | IdRuns, ...]:
        return self.truth if role == "truth" else self.detected

    @property
    def whole_count(self) -> int:
        """How many objects were finished within their tiles."""
        return sum(
            len(found.whole.means) for found in (*self.detected, *self.truth) if isinstance(found, TileMask)
        )


def components_in_tile(
    window: Window,
    valid_area: np.ndarray | None,
    detected: Masks | None,
    truth: Sequence[np.ndarray | Instances] | None,
    gaps: np.ndarray | None = None,
    outside: Masks = (),
    beyond_seams: np.ndarray | None = None,
) -> TileComponents:
    """`detected` has a mask for each class, inside `valid_area`, with its true pixels' scores.

    `truth` has a mask for each class. It may reach past `valid_area`, as a footprint does.
    Either may have ids in place of masks.
    """
    return TileComponents(
        _objects(window, detected or ()),
        _objects(window, [item if isinstance(item, Instances) else (item, None) for item in truth or ()]),
        () if valid_area is None else _area(window, ~valid_area),
        () if gaps is None else _area(window, gaps),
        _objects(window, outside),
        () if beyond_seams is None else _area(window, beyond_seams),
    )


def merge_components(parts: Sequence[TileComponents]) -> TileComponents:
    return TileComponents(
        tuple(tile_mask for part in parts for tile_mask in part.detected),
        tuple(tile_mask for part in parts for tile_mask in part.truth),
        tuple(tile_mask for part in parts for tile_mask in part.lost),
        tuple(tile_mask for part in parts for tile_mask in part.gaps),
        tuple(tile_mask for part in parts for tile_mask in part.outside),
        tuple(tile_mask for part in parts for tile_mask in part.beyond_seams),
    )


def stitch(found: Sequence[TileMask | IdRuns], classes: Sequence[str] | None = None) -> Features:
    """Whole objects in the grid's pixels, by class and then by first pixel."""
    if id_runs := [tile_mask for tile_mask in found if isinstance(tile_mask, IdRuns)]:
        return _stitch_ids(id_runs, classes)
    tile_masks = [tile_mask for tile_mask in found if isinstance(tile_mask, TileMask)]
    tile_masks += join_edges(tile_masks)
    ids = number_objects([(tile_mask.label, tile_mask.whole.first_pixels) for tile_mask in tile_masks])
    return whole_objects(tile_masks, ids, classes)


def join_edges(tile_masks: Sequence[TileMask]) -> list[TileMask]:
    """For each class, the objects that touch the edges of tiles, made whole."""
    joined, scored = [], all(tile_mask.scored for tile_mask in tile_masks)
    for label in {tile_mask.label for tile_mask in tile_masks} or {0}:
        edges = [tile_mask.at_edge for tile_mask in tile_masks if tile_mask.label == label]
        spans = np.concatenate([_NO_RUNS.spans, *(edge.spans for edge in edges)])
        sums = np.concatenate([_NO_RUNS.sums, *(edge.sums for edge in edges)])
        runs = Runs(spans, sums).take(np.argsort(first_pixels(spans), kind="stable"))
        joined.append(
            TileMask(label, scored, polygonize(runs, label_runs(runs.spans), np.arange(len(spans))), _NO_RUNS)
        )
    return joined


def number_objects(first_pixels: Sequence[tuple[int, np.ndarray]]) -> np.ndarray:
    """Each object's id, by class and then by first pixel, from batches of a label and first pixels."""
    labels = np.concatenate([np.full(len(pixels), label, np.int32) for label, pixels in first_pixels])
    ids = np.empty(len(labels), np.int64)
    ids[np.lexsort([np.concatenate([pixels for _, pixels in first_pixels]), labels])] = np.arange(len(ids))
    return ids


def whole_objects(tile_masks: Sequence[TileMask], ids: np.ndarray, classes: Sequence[str] | None) -> Features:
    """The finished objects of these masks, which have these ids, by rising id."""
    order = np.argsort(ids)
    labels = np.concatenate(
        [np.full(len(tile_mask.whole.means), tile_mask.label) for tile_mask in tile_masks]
    )
    scored = all(tile_mask.scored for tile_mask in tile_masks)
    return Features(
        _in_order([tile_mask.whole.outlines for tile_mask in tile_masks], order),
        ids[order],
        np.zeros(len(order), bool),
        np.concatenate([tile_mask.whole.means for tile_mask in tile_masks])[order] if scored else None,
        np.array(classes, object)[labels[order]] if classes else None,
    )


def unstacked(features: Features, grid: Grid, levels: int) -> Features:
    """The objects of a `Stack` in their true places. Each one's level is then its id modulo `levels`.

    Their vertices are moved in place, since they are many.
    """
    shapes, level = Shapes(*features.shapes.arrays), np.empty(len(features), np.int64)
    _lift(shapes.xy, shapes.vertex_starts, _level_step(grid), level)
    return replace(features, shapes=shapes, ids=features.ids * levels + level)


def _level_step(grid: Grid) -> int:
    return grid.height + 1


def _stitch_ids(tile_masks: Sequence[IdRuns], classes: Sequence[str] | None) -> Features:
    batches, labels = [], []
    for label in sorted({tile_mask.label for tile_mask in tile_masks}):
        spans = np.concatenate([tile_mask.runs.spans for tile_mask in tile_masks if tile_mask.label == label])
        ids = np.concatenate([tile_mask.ids for tile_mask in tile_masks if tile_mask.label == label])
        order = np.lexsort([first_pixels(spans), ids])
        runs, ids = Runs(spans[order], np.zeros((len(spans), 2))), ids[order]
        part_of_run = label_id_runs(runs.spans, ids)
        parts = polygonize(runs, part_of_run, np.arange(len(ids)))
        shapes = parts.outlines.with_xy(parts.outlines.xy.astype(np.float64))
        if tile_masks[0].joins_parts:
            first_parts = part_of_run[np.append(True, ids[1:] != ids[:-1])]
            shapes = replace(shapes, shape_starts=np.append(first_parts, len(shapes)))
        batches.append(shapes.take(np.argsort(parts.first_pixels[shapes.shape_starts[:-1]])))
        labels += [label] * len(shapes)
    names = np.array(classes, object)[labels] if classes else None
    return Features(concat_shapes(batches), np.arange(len(labels)), np.zeros(len(labels), bool), None, names)


def _objects(window: Window, by_class: Masks) -> tuple[TileMask | IdRuns, ...]:
    tile_masks: list[TileMask | IdRuns] = []
    for label, item in enumerate(by_class):
        if isinstance(item, Instances):
            if item.ids.any():
                tile_masks.append(IdRuns(label, *find_id_runs(window, item.ids), item.joins_parts))
        elif isinstance(item, Stack):
            if len(item.scores):
                step = _level_step(item.grid)
                runs = stacked_runs(window, item.mask, item.scores, item.cuts, step)
                tile_masks.append(_traced(window, label, True, runs, runs.spans[:, ROW] % step))
        elif item[0].any():
            tile_masks.append(_tile_mask(window, label, *item))
    return tuple(tile_masks)


def _area(window: Window, mask: np.ndarray) -> tuple[TileMask, ...]:
    return (_tile_mask(window, 0, mask, None),) if mask.any() else ()


def _tile_mask(window: Window, label: int, mask: np.ndarray, scores: np.ndarray | None) -> TileMask:
    runs = find_runs(window, mask, scores)
    return _traced(window, label, scores is not None, runs, runs.spans[:, ROW])


def _traced(window: Window, label: int, scored: bool, runs: Runs, rows: np.ndarray) -> TileMask:
    """`rows` are the grid's rows in which the runs lie."""
    labels = label_runs(runs.spans)
    left, top, right, bottom = window.bounds
    starts, stops = runs.spans[:, START], runs.spans[:, STOP]
    may_go_on = np.zeros(len(labels), bool)
    may_go_on[labels[(rows == top) | (rows == bottom - 1) | (starts == left) | (stops == right)]] = True
    at_edge = may_go_on[labels]
    whole = polygonize(runs, labels, np.flatnonzero(~at_edge))
    return TileMask(label, scored, whole, runs.take(np.flatnonzero(at_edge)))


def _in_order(batches: Sequence[Shapes], order: np.ndarray) -> Shapes:
    """Polygons of several batches, reordered a batch at a time, since all of them can fill the memory."""
    rings = np.concatenate([np.diff(batch.part_starts) for batch in batches])
    vertices = np.concatenate([np.diff(batch.vertex_starts) for batch in batches])
    part_starts, vertex_starts = starts_of(rings[order]), starts_of(vertices[order])
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    xy, ring_starts = np.empty((vertex_starts[-1], 2)), np.full(part_starts[-1] + 1, vertex_starts[-1])
    ends = np.cumsum([len(batch) for batch in batches])
    for batch, place in zip(batches, np.split(places, ends[:-1]), strict=True):
        _copy_polygons(*batch.arrays[:3], part_starts[place], vertex_starts[place], xy, ring_starts)
    return Shapes(xy, ring_starts, part_starts, np.arange(len(order) + 1))


@kernel
def _copy_polygons(
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    first_rings: np.ndarray,
    first_vertices: np.ndarray,
    to_xy: np.ndarray,
    to_ring_starts: np.ndarray,
) -> None:
    for polygon in range(len(first_rings)):
        first, end = part_starts[polygon], part_starts[polygon + 1]
        shift = first_vertices[polygon] - ring_starts[first]
        for ring in range(first, end):
            to_ring_starts[first_rings[polygon] + ring - first] = ring_starts[ring] + shift
        for vertex in range(ring_starts[first], ring_starts[end]):
            to_xy[vertex + shift, 0], to_xy[vertex + shift, 1] = xy[vertex, 0], xy[vertex, 1]


@kernel
def _lift(xy: np.ndarray, vertex_starts: np.ndarray, step: int, level: np.ndarray) -> None:
    for shape in range(len(level)):
        level[shape] = int(xy[vertex_starts[shape], 1]) // step
        for vertex in range(vertex_starts[shape], vertex_starts[shape + 1]):
            xy[vertex, 1] -= level[shape] * step
