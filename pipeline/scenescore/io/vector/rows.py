"""A file's rows as they are written, and the one way from them to valid features."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from scenescore.config.schema import Regions, Source
from scenescore.errors import InputError
from scenescore.geometry.antimeridian import join_across_seam
from scenescore.geometry.features import Features
from scenescore.geometry.geos import from_geos
from scenescore.geometry.points import mean_points, points_of
from scenescore.geometry.polygons import Bounds, Shapes, box_shapes, starts_of
from scenescore.geometry.wkb import WkbError, parse_wkb
from scenescore.io.vector import checks
from scenescore.io.vector.columns import Columns, WithAttributes, as_numbers, as_text, objects
from scenescore.io.vector.header import AS_WRITTEN, VectorHeader
from scenescore.io.vector.limits import MAX_RING_VERTICES, MAX_VERTICES
from scenescore.io.vector.points import NoPolygon, PointSource
from scenescore.io.vector.repair import repair
from scenescore.io.vector.where import passing

BOX_SIDES = "xmin", "ymin", "xmax", "ymax"
STRAIGHTEN = "straighten the curves with `ogr2ogr -nlt CONVERT_TO_LINEAR`"
BATCH_ROWS = 65_536  # readers hand over this many at a time, which bounds their scratch memory
PART_IDS = 10_000_000  # an exploded part's id is its feature's times this, plus its place in the feature


@dataclass(frozen=True)
class Rows:
    """Rows in file order. One without a polygon has a shape with no part."""

    shapes: Shapes
    ids: np.ndarray
    values: dict[str, np.ndarray] = field(default_factory=dict)  # by the file's column names
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # columns of Features, ready as they are
    blank: np.ndarray | None = None  # rows that only name a scene, and are no feature
    closed_lines: np.ndarray | None = None  # rows that have no polygon, but a line that ends where it starts
    points: Shapes | None = None  # each row's, if any row may have some

    @property
    def finite_extent(self) -> Bounds | None:
        """None if a coordinate is not a number, which `to_features` reports."""
        extent = self.shapes.extent
        return extent if extent and np.isfinite(extent).all() else None

    def keep(self, which: np.ndarray) -> "Rows":
        return self if which.all() else self.take(np.flatnonzero(which))

    def take(self, which: np.ndarray) -> "Rows":
        return self._rearranged(self.shapes.take(which), self.ids[which], which)

    def exploded(self) -> "Rows":
        owners = np.repeat(np.arange(len(self.ids)), np.diff(self.shapes.shape_starts))
        each = np.arange(len(owners) + 1)
        ids = self.ids[owners] * PART_IDS + each[:-1] - self.shapes.shape_starts[owners]
        return self._rearranged(replace(self.shapes, shape_starts=each), ids, owners)

    def _rearranged(self, shapes: Shapes, ids: np.ndarray, which: np.ndarray) -> "Rows":
        values = {name: column[which] for name, column in self.values.items()}
        extras = {name: column[which] for name, column in self.extras.items()}
        blank, closed_lines = (
            None if mask is None else mask[which] for mask in (self.blank, self.closed_lines)
        )
        return Rows(shapes, ids, values, extras, blank, closed_lines, self.points and self.points.take(which))


def as_asked(source: Source, rows: Rows) -> Rows:
    """The rows with their points as the shapes, if the source asks for those."""
    if not isinstance(source, PointSource) or rows.points is None:
        return rows
    return replace(rows, shapes=rows.points, points=None)


def to_features(source: Source, header: VectorHeader, columns: Columns, rows: Rows) -> Features:
    """Filter, explode and repair, and read the scores and labels."""
    if rows.blank is not None:
        rows = rows.keep(~rows.blank)
    if source.where:
        rows = rows.keep(meets_where(source, columns, rows))
    ids = rows.ids
    _check_vertices(source.path, rows)
    checks.check_closed_lines(source.path, rows.closed_lines, ids)
    if source.explode:
        if len(ids) and np.abs(ids).max() >= 2**63 // PART_IDS:
            raise InputError(
                source.path, "its feature ids are too large to `explode`", "renumber them from 1"
            )
        rows = rows.exploded()

    if isinstance(source, PointSource):
        rows, repaired = _one_point_each(source, rows), np.zeros(len(rows.ids), bool)
    # A box without area still counts, as it does in COCO's and VOC's own scorers.
    elif header.box_format or source.geometry_column == AS_WRITTEN:
        repaired = np.zeros(len(rows.ids), bool)
    else:
        shapes, repaired = repair(join_across_seam(rows.shapes, header.crs), rows.extras.get("is_mask"))
        rows = replace(rows, shapes=shapes)
    filled = np.diff(rows.shapes.shape_starts) > 0
    rows = rows.keep(filled)
    whole = not source.explode and len(rows.ids) == len(ids)
    skipped = ids[:0].copy() if whole else ids[~np.isin(ids, feature_ids(source, rows.ids))]

    checks.check_unused_scores(source.path, columns, rows.values)
    if name := columns.unknown_score:
        checks.check_still_unknown(source.path, name, rows.values[name], feature_ids(source, rows.ids))
    if (name := columns.pixel_value) and not columns.pixel_value_is_vague:
        checks.check_pixel_values(source.path, name, rows.values[name], feature_ids(source, rows.ids))
    found = dict(rows.extras)
    if columns.score:
        values = rows.values[columns.score]
        found["scores"] = as_numbers(source.path, columns.score, values, feature_ids(source, rows.ids))
        checks.check_scores(source, columns.score, found["scores"], feature_ids(source, rows.ids))
    if columns.label:
        if columns.folder_label is None:
            found["labels"] = as_text(rows.values[columns.label])
        else:
            found["labels"] = np.full(len(rows.ids), columns.folder_label, object)
        if isinstance(source, Regions):
            require_names(source.path, columns.label, found["labels"], feature_ids(source, rows.ids))
    if isinstance(source, WithAttributes) and (
        kept := [*filter(rows.values.__contains__, source.attributes)]
    ):
        by_row = zip(*(rows.values[name].tolist() for name in kept), strict=True)
        found["attributes"] = objects(dict(zip(kept, row, strict=True)) for row in by_row)
    return Features(rows.shapes, rows.ids, repaired[filled], **found, skipped=skipped)


def _one_point_each(source: Source, rows: Rows) -> Rows:
    if len(rows.shapes.xy) and (several := np.diff(rows.shapes.shape_starts) > 1).any():
        if source.explode is None:
            cause = f"feature {rows.ids[several][0]} has several points, which may be one building or several"
            fix = "set `explode: true` to make each point an object, or `explode: false` to take their mean"
            raise InputError(source.path, cause, fix)
        rows = replace(rows, shapes=mean_points(rows.shapes))
    return replace(rows, extras=rows.extras | {"is_point": np.ones(len(rows.ids), bool)})


def with_placeholders_blank(rows: Rows) -> Rows:
    """Some tools list an image without objects by a shape whose coordinates are all 0, or all -1."""
    left, low, right, high = rows.shapes.bounds.T
    if not (flat := left == right).any():
        return rows
    blank = flat & (low == left) & (high == left) & ((left == 0) | (left == -1))
    return replace(rows, blank=blank if rows.blank is None else blank | rows.blank)


def meets_where(source: Source, columns: Columns, rows: Rows) -> np.ndarray:
    return passing(source, {name: rows.values[name] for name in columns.tested}, len(rows.ids))


def none_meets_where(source: Source, columns: Columns, batches: Iterable[Rows]) -> bool:
    """For a file that is not loaded. Reading stops at the first row that meets the condition."""
    return bool(source.where) and not any(meets_where(source, columns, rows).any() for rows in batches)


def feature_ids(source: Source, ids: np.ndarray) -> np.ndarray:
    """The rows that these features came from."""
    return ids // PART_IDS if source.explode else ids


def require_names(path: str, column: str, names: np.ndarray, ids: np.ndarray, otherwise: str = "") -> None:
    if (unnamed := names == "").any():
        cause = f"feature {ids[unnamed][0]} has nothing in the column {column!r}"
        raise InputError(path, cause, f"give every feature a name there{otherwise}")


def no_polygon(path: str) -> InputError:
    cause = "it has features but no polygon: they are points, lines, null or without area"
    fix = (
        "give polygons, or name the `layer` or `geometry_column` that holds them; points can only be a "
        "truth or a prediction, with `views: [object]` and `object.max_distance`"
    )
    return NoPolygon(path, cause, fix)


def wkb_shapes(path: str, runs: Sequence[np.ndarray], ids: np.ndarray) -> Shapes:
    """`parse_wkb`, with its faults told in the file's terms."""
    try:
        return parse_wkb(*runs)
    except WkbError as error:
        fix = STRAIGHTEN if error.curved else "export the file again"
        raise InputError(path, f"the geometry of feature {ids[error.position]} {error}", fix) from None


def wkb_rows(path: str, runs: Sequence[np.ndarray], ids: np.ndarray, values: dict[str, np.ndarray]) -> Rows:
    shapes = wkb_shapes(path, runs, ids)
    data, starts, ends = runs
    others = np.flatnonzero((np.diff(shapes.shape_starts) == 0) & (ends > starts))
    if not len(others):
        return Rows(shapes, ids, values)

    import shapely

    geometries = np.full(len(ids), None)
    blobs = [data[starts[place] : ends[place]].tobytes() for place in others]
    with suppress(NotImplementedError):  # an empty collection of curves
        geometries[others] = shapely.from_wkb(blobs, on_invalid="ignore")
    return _with_others(Rows(shapes, ids, values), geometries)


def geos_rows(geometries: np.ndarray, ids: np.ndarray, values: dict[str, np.ndarray]) -> Rows:
    return _with_others(Rows(from_geos(geometries), ids, values), geometries)


def _with_others(rows: Rows, geometries: np.ndarray) -> Rows:
    """With what the geometries hold besides polygons."""
    if np.diff(rows.shapes.shape_starts).all():
        return rows
    return replace(rows, closed_lines=_closed_lines(geometries, rows.shapes), points=points_of(geometries))


def _closed_lines(geometries: np.ndarray, shapes: Shapes) -> np.ndarray:
    import shapely

    owners = np.flatnonzero(np.diff(shapes.shape_starts) == 0)
    members = geometries[owners]
    while (shapely.get_type_id(members) >= shapely.GeometryType.MULTIPOINT).any():
        members, parents = shapely.get_parts(members, return_index=True)
        owners = owners[parents]
    closed = np.zeros(len(geometries), bool)
    closed[owners[shapely.is_closed(members) & (shapely.get_num_points(members) >= 4)]] = True
    return closed


def checked_boxes(path: str, bounds: np.ndarray, ids: np.ndarray) -> Shapes:
    """Rectangles from rows of xmin, ymin, xmax, ymax."""
    if (backward := (bounds[:, 0] > bounds[:, 2]) | (bounds[:, 1] > bounds[:, 3])).any():
        cause = f"the box of feature {ids[backward][0]} has a negative width or height"
        raise InputError(path, cause, "check the order of its four numbers")
    return box_shapes(bounds)


def _check_vertices(path: str, rows: Rows) -> None:
    shapes = rows.shapes

    def refuse(vertex: np.integer, fault: str, fix: str) -> InputError:
        feature = rows.ids[np.searchsorted(shapes.vertex_starts, vertex, "right") - 1]
        return InputError(path, f"feature {feature} has {fault}", fix)

    if not np.isfinite(shapes.xy).all():
        raise refuse(np.argmin(np.isfinite(shapes.xy)) // 2, "a coordinate that is not a number", "remove it")
    for starts, limit, where in (
        (shapes.ring_starts, MAX_RING_VERTICES, "one ring"),
        (shapes.vertex_starts, MAX_VERTICES, "all"),
    ):
        if len(shapes.xy) > limit and (lengths := np.diff(starts)).max() > limit:
            fault = f"{lengths.max():,} vertices in {where}, and the limit is {limit:,}"
            raise refuse(starts[lengths.argmax()], fault, "simplify or split it")


def box_rows(path: str, values: dict[str, np.ndarray], sides: Sequence[str], ids: np.ndarray) -> Rows:
    """Rows from the text of four columns. One that leaves all four blank only names its scene."""
    blank = np.logical_and.reduce([values[side] == "" for side in sides])
    numbers = [as_numbers(path, side, np.where(blank, "0", values[side]), ids) for side in sides]
    return Rows(checked_boxes(path, np.column_stack(numbers), ids), ids, blank=blank)


def shapes_from_lengths(xy: np.ndarray, rings: np.ndarray, parts: np.ndarray, shapes: np.ndarray) -> Shapes:
    """Shapes from the length of each ring, part and shape. Empty rings and parts are left out."""
    part_lengths = np.diff(starts_of(rings > 0)[starts_of(parts)])
    shape_starts = starts_of(part_lengths > 0)[starts_of(shapes)]
    return Shapes(xy, starts_of(rings[rings > 0]), starts_of(part_lengths[part_lengths > 0]), shape_starts)


def ring_shapes(xy: np.ndarray, lengths: np.ndarray) -> Shapes:
    """A shape for each run of vertices, closed where it is open."""
    starts, filled = starts_of(lengths), lengths > 0
    is_open = filled.copy()
    is_open[filled] = (xy[starts[:-1][filled]] != xy[starts[1:][filled] - 1]).any(axis=1)
    closed = np.insert(xy, starts[1:][is_open], xy[starts[:-1][is_open]], axis=0)
    ones = np.ones(len(lengths), np.int64)
    return shapes_from_lengths(closed, lengths + is_open, ones, ones)


def require_polygon(path: str, batches: Iterable[Rows]) -> None:
    """Read only as far as the first polygon."""
    if not any(len(rows.shapes.xy) for rows in batches):
        raise no_polygon(path)
