"""Areas and centroids of shapes, in their own coordinates and in true metres."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scenescore.geometry.crs import parse_crs
from scenescore.geometry.grid import Georef
from scenescore.geometry.grouping import distinct
from scenescore.geometry.polygons import Shapes, starts_of
from scenescore.geometry.reproject import metres_per_unit
from scenescore.jit import kernel

# A projection's scale changes so slowly that a plane through each cell this wide is true to 1e-7.
_CELL_METRES = 1000.0
_METRES_PER_RADIAN = 6.4e6
_SPECK = 0.01  # a part is a speck below this share of the area of its shape's largest part


@dataclass(frozen=True)
class Measures:
    area: np.ndarray
    centroid: np.ndarray  # (shapes, 2)
    is_box: np.ndarray  # bool: an upright rectangle
    ring_signs: np.ndarray  # int8: what makes a shell's signed area positive and a hole's negative


def measure(shapes: Shapes) -> Measures:
    area, centroid = np.empty(len(shapes)), np.empty((len(shapes), 2))
    ring_signs = np.empty(len(shapes.ring_starts) - 1, np.int8)
    _measure(*shapes.arrays, area, centroid, ring_signs)
    # The tolerance accepts a box whose corners were rounded separately.
    return Measures(area, centroid, area >= box_areas(shapes.bounds) * (1 - 1e-6), ring_signs)


def large_parts(shapes: Shapes) -> np.ndarray:
    """How many parts each shape has, without the specks beside its largest. No shape may be empty."""
    areas = measure(Shapes(*shapes.arrays[:3], np.arange(len(shapes.part_starts)))).area
    largest = np.repeat(np.maximum.reduceat(areas, shapes.shape_starts[:-1]), np.diff(shapes.shape_starts))
    return np.diff(starts_of(areas >= _SPECK * largest)[shapes.shape_starts])


def box_areas(bounds: np.ndarray) -> np.ndarray:
    return (bounds[:, 2] - bounds[:, 0]) * (bounds[:, 3] - bounds[:, 1])


def determinants(matrices: np.ndarray) -> np.ndarray:
    """The factor by which each (2, 2) matrix scales an area."""
    return np.abs(matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0])


def linear_part(georef: Georef) -> np.ndarray:
    return np.reshape(georef.transform, (2, 3))[:, :2]


def square_metres_per_unit(georef: Georef, xy: np.ndarray) -> np.ndarray:
    """The true area of a unit square at each point. The georef must have a CRS."""
    scale = _sampled(georef, xy, lambda matrices: determinants(matrices)[:, None])[:, 0]
    return scale * determinants(linear_part(georef))


def areas_km2(shapes: Shapes, georef: Georef) -> np.ndarray:
    """The true area of shapes of any size. The georef must have a CRS.

    The map's scale changes over a large area, so each ring is summed as a fan of triangles.
    """
    if not len(shapes.xy):
        return np.zeros(len(shapes))
    ring = np.repeat(np.arange(len(shapes.ring_starts) - 1), np.diff(shapes.ring_starts))
    hubs = shapes.xy[shapes.ring_starts[ring]]
    spokes = shapes.xy - hubs  # a ring's first and last are zero, so no triangle joins two rings
    triangles = (spokes[:-1, 0] * spokes[1:, 1] - spokes[:-1, 1] * spokes[1:, 0]) / 2
    # The mean over the middles of a triangle's sides is exact for a scale that is quadratic.
    middles = np.concatenate([hubs + spokes / 2, hubs[:-1] + (spokes[:-1] + spokes[1:]) / 2])
    on_spoke, on_rim = np.split(square_metres_per_unit(georef, middles), [len(spokes)])
    areas = triangles * (on_spoke[:-1] + on_spoke[1:] + on_rim) / 3 * measure(shapes).ring_signs[ring[:-1]]
    owners = np.repeat(np.arange(len(shapes)), np.diff(shapes.vertex_starts))
    return np.bincount(owners[:-1], areas, len(shapes)) / 1e6


def metres_per_step(georef: Georef, xy: np.ndarray) -> np.ndarray:
    """As `metres_per_unit`, but fast for very many points. The georef must have a CRS."""
    linear = linear_part(georef)
    return _sampled(georef, xy, lambda matrices: (matrices @ linear).reshape(-1, 4)).reshape(-1, 2, 2)


def _sampled(georef: Georef, xy: np.ndarray, pick: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Values picked from the map's scale at each point.

    PROJ is called once for each cell that holds a point.
    """
    assert georef.crs is not None
    crs = parse_crs(georef.crs)
    unit = crs.axis_info[0].unit_conversion_factor * (_METRES_PER_RADIAN if crs.is_geographic else 1)
    side = _CELL_METRES / unit
    in_cells = georef.to_map(xy) / side
    corners = np.trunc(in_cells)  # toward the equator, so never past a pole
    (columns, column), (rows, row) = (_numbered(corners[:, axis]) for axis in range(2))
    keys, cell = distinct(column * len(rows) + row)
    anchors = np.column_stack([columns[keys // len(rows)], rows[keys % len(rows)]])
    steps = np.where(anchors > 0, -1.0, 1.0)
    samples = np.concatenate([anchors, anchors + steps * [1, 0], anchors + steps * [0, 1]]) * side
    here, along_x, along_y = np.split(pick(metres_per_unit(Georef(georef.crs), samples)), 3)
    slope_x, slope_y = (along_x - here) * steps[:, :1], (along_y - here) * steps[:, 1:]
    values = np.empty((len(xy), here.shape[1]))
    _interpolate(np.stack([here, slope_x, slope_y], axis=2), cell, in_cells - corners, values)
    return values


def _numbered(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first = cells.min(initial=np.inf)
    steps, position = distinct((cells - first).astype(np.int64))
    return first + steps, position


@kernel
def _interpolate(planes: np.ndarray, cell: np.ndarray, within: np.ndarray, values: np.ndarray) -> None:
    """`planes` has, by cell and value, the value at the cell's corner and its slopes along x and y."""
    for i in range(len(values)):
        for j in range(values.shape[1]):
            here, slope_x, slope_y = planes[cell[i], j, 0], planes[cell[i], j, 1], planes[cell[i], j, 2]
            values[i, j] = here + slope_x * within[i, 0] + slope_y * within[i, 1]


@kernel
def _measure(
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
    area: np.ndarray,
    centroid: np.ndarray,
    ring_signs: np.ndarray,
) -> None:
    for shape in range(len(area)):
        total, moment_x, moment_y, origin_x, origin_y = 0.0, 0.0, 0.0, 0.0, 0.0
        if shape_starts[shape] < shape_starts[shape + 1]:
            # Coordinates are taken from the first vertex, since products of raw map coordinates would lose
            # half their digits.
            first = ring_starts[part_starts[shape_starts[shape]]]
            origin_x, origin_y = xy[first, 0], xy[first, 1]
        for part in range(shape_starts[shape], shape_starts[shape + 1]):
            for ring in range(part_starts[part], part_starts[part + 1]):
                twice, ring_x, ring_y = 0.0, 0.0, 0.0
                for i in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                    x0, y0 = xy[i, 0] - origin_x, xy[i, 1] - origin_y
                    x1, y1 = xy[i + 1, 0] - origin_x, xy[i + 1, 1] - origin_y
                    cross = x0 * y1 - x1 * y0
                    twice += cross
                    ring_x += (x0 + x1) * cross
                    ring_y += (y0 + y1) * cross
                sign = 1 if (twice > 0) == (ring == part_starts[part]) else -1
                ring_signs[ring] = sign
                total += sign * twice
                moment_x += sign * ring_x
                moment_y += sign * ring_y
        area[shape] = total / 2
        centroid[shape, 0] = origin_x + (moment_x / (3 * total) if total > 0 else 0.0)
        centroid[shape, 1] = origin_y + (moment_y / (3 * total) if total > 0 else 0.0)
