"""A run as a GeoPackage, with layers of its regions, objects and tiles. Rows pass through in batches."""

import re
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from scenescore.errors import InputError
from scenescore.export.lookup import Lookup, open_lookup
from scenescore.export.object_attributes import ObjectAttributes
from scenescore.export.qgis_styles import GEOMETRY, Style, outcome_style, rate_style, style_table
from scenescore.geometry.crs import parse_crs
from scenescore.geometry.geoparquet import table_crs
from scenescore.geometry.wkb import to_wkb
from scenescore.metrics import AnyMetrics
from scenescore.objects.regions import COLUMN_PREFIX
from scenescore.results.metric_names import UNWEIGHTED
from scenescore.results.metric_table import metric_table, with_intervals
from scenescore.results.regions import Level, region_levels, region_names
from scenescore.results.run_data import RunData

BATCH_ROWS = 2**15
MOST_COLUMNS = 1990  # SQLite's limit is 2,000
MOST_INDEX_BYTES = 2**28  # GDAL builds the rest of a larger spatial index on disk
_INDEX = "OGR_GPKG_MAX_RAM_USAGE_RTREE"
_VERSION = "1.2"  # GDAL before 3.7 warns of 1.4, which is today's default
_POLYGON, _MULTIPOLYGON_OF_ONE = b"\1\3\0\0\0", b"\1\6\0\0\0\1\0\0\0"  # how their WKB starts
_POINT = b"\1\1\0\0\0"
_POINTS = "points"  # the layer of the objects that are points, since a layer has one type of geometry
_STYLED = ["pixel/fraction/jaccard"]
_STYLED += [f"{view}/{rate}" for view in ("object", "pixel") for rate in ("f1", "precision", "recall")]


@dataclass
class _Package:
    path: Path
    styles: list[Style] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def write(self, layer: str, schema: pa.Schema, batches: Iterable[pa.Table], crs: str | None) -> None:
        """The column `geom`, if there is one, holds WKB."""
        kind = "Point" if layer == _POINTS else "MultiPolygon"
        is_spatial, errors = GEOMETRY in schema.names, []

        def stream() -> Iterator[pa.RecordBatch]:
            try:
                for batch in batches:
                    yield from batch.cast(schema).combine_chunks().to_batches()
            except BaseException as error:  # GDAL would put an error of its own in its place
                errors.append(error)

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_arrow(
                pa.RecordBatchReader.from_batches(schema, stream()),
                self.path,
                layer=layer,
                driver="GPKG",
                geometry_name=GEOMETRY if is_spatial else None,
                geometry_type=kind if is_spatial else None,
                crs=crs and parse_crs(crs).to_wkt(),
                dataset_options={"VERSION": _VERSION},
            )
        if errors:
            raise errors[0]
        if is_spatial and not crs:
            self.notes.append(
                "The scenes have no CRS, so shapes are in their pixels: y counts down, and scenes lie on top "
                "of each other. Filter a layer by `scene`"
            )


def write_geopackage(
    run: RunData, path: Path, columns: Sequence[str], attributes: Callable[[Lookup], ObjectAttributes] | None
) -> list[str]:
    """Scratch files go beside `path`. `columns` are the regions' metrics. Returns notes for the user."""
    package, levels = _Package(path), region_levels(run)
    try:
        with ExitStack() as stack:
            stack.callback(pyogrio.set_gdal_config_options, {_INDEX: pyogrio.get_gdal_config_option(_INDEX)})
            pyogrio.set_gdal_config_options({_INDEX: str(MOST_INDEX_BYTES)})
            joined = (
                attributes(stack.enter_context(open_lookup(path.with_suffix(".ids")))) if attributes else None
            )
            _write_regions(package, run, levels, columns)
            if "objects" in run.tables:
                _write_objects(package, run, joined)
        if "tiles" in run.tables:
            _write_tiles(package, run)
        if package.styles:
            styles = style_table(package.styles)
            package.write("layer_styles", styles.schema, [styles], None)
        if any(_mixes_units(run.overall(view)) for view in run.summary["run"]["views"]):
            package.notes.append(
                "Scenes without a CRS stay in their pixels, so a map shows them in a wrong place"
            )
    except (DataLayerError, DataSourceError, sqlite3.Error) as error:
        raise OSError(str(error)) from None
    return list(dict.fromkeys(package.notes))


def _weighting(run: RunData) -> str:
    """What precedes the name of a metric."""
    return UNWEIGHTED if run.config.get("sample") else ""


def _mixes_units(overall: AnyMetrics) -> bool:
    return overall.get("area_unit", "") is None and overall.get("area_km2") is None


def _write_regions(package: _Package, run: RunData, levels: dict[str, Level], columns: Sequence[str]) -> None:
    """The finest level is the layer `regions`."""
    if not (names := region_names(run)):
        if columns:
            raise InputError(
                "columns", "they choose the regions' metrics, and the run has none", "leave it out"
            )
        return
    if not levels:
        package.notes.append(
            "The run is too old to hold its regions' outlines, so the regions have no shapes and the objects "
            "no region. Run its config.yaml again to get them"
        )
    table = metric_table({"run": run}, ["group"], columns)
    known = table.metrics.column_names
    metrics = table.metrics.select(with_intervals(table.chosen or known, known))
    if metrics.num_columns > MOST_COLUMNS:
        cause = f"the regions have {metrics.num_columns:,} metrics, and a layer holds {MOST_COLUMNS:,}"
        raise InputError("columns", cause, "choose some with `--columns`")
    keys = zip(table.labels["tag"].to_pylist(), table.labels["name"].to_pylist(), strict=True)
    row_of = {key: row for row, key in enumerate(keys)}
    prefix = _weighting(run)
    headings = _distinct(["level", "name", *(_plain(prefix + name) for name in metrics.column_names)])
    heading_of = dict(zip(metrics.column_names, headings[2:], strict=True))
    layers = [*_distinct(f"regions_{_plain(level)}" for level in list(names)[:-1]), "regions"]
    for layer, level in zip(layers, names, strict=True):
        outlines = levels.get(level)
        listed = outlines.names if outlines else names[level]
        values = metrics.take([row_of[level, name] for name in listed]).columns
        rows = pa.table([pa.array([level] * len(listed)), pa.array(listed), *values], headings)
        if outlines:
            rows = rows.append_column(GEOMETRY, _multipolygons(to_wkb(outlines.shapes)))
            styled = (name for name in _STYLED if name in heading_of)
            package.styles += [
                rate_style(layer, prefix + name.replace("/", " "), heading_of[name]) for name in styled
            ]
        package.write(layer, rows.schema, [rows], outlines.crs if outlines else None)


def _write_objects(package: _Package, run: RunData, attributes: ObjectAttributes | None) -> None:
    if attributes and run.config.get("object", {}).get("dissolve"):
        package.notes.append("A shape that `dissolve` joined has the attributes of one of its parts")
    for layer in ["objects", *[_POINTS] * (run.overall("object").get("geometry") == "point")]:
        _write_stored(package, run, "objects", layer, attributes)
        package.styles.append(outcome_style(layer, layer == _POINTS))


def _write_tiles(package: _Package, run: RunData) -> None:
    if not (points := run.overall("pixel")["at"]):
        package.notes.append("The layer of tiles is empty: set `pixel.thresholds` to have them counted")
    _write_stored(package, run, "tiles", "tiles", None)
    for point in points:
        cut = point["threshold"]
        f1 = "(2.0 * tp / nullif(2 * tp + fp + fn, 0))"
        package.styles.append(
            rate_style("tiles", f"{_weighting(run)}F1 at {cut:g}", f1, f"threshold = {cut!r}")
        )


def _write_stored(
    package: _Package, run: RunData, name: str, layer: str, attributes: ObjectAttributes | None
) -> None:
    """A table of the run as a layer."""
    added = list(zip(attributes.names, attributes.types, strict=True)) if attributes else []
    stored = run.tables.stored[name]
    kept = [column for column in stored.schema if column.name != "geometry"]
    wanted = [
        *(column.name.removeprefix(COLUMN_PREFIX) for column in kept),
        *(heading for heading, _ in added),
    ]
    headings = _distinct(wanted)
    package.notes += [
        f"The column `{old}` is `{new}` in the layer {layer}, where its name is taken"
        for old, new in zip(wanted, headings, strict=True)
        if old != new
    ]
    types = [getattr(column.type, "value_type", column.type) for column in kept] + [kind for _, kind in added]
    schema = pa.schema([*zip(headings, types, strict=True), (GEOMETRY, pa.binary())])

    def rows(batch: pa.Table) -> pa.Table:
        batch = batch.filter(
            pc.equal(pc.starts_with(batch["geometry"], _POINT), layer == _POINTS).fill_null(True)
        )
        more = attributes.columns(batch) if attributes else []
        columns = [*batch.drop_columns("geometry").columns, *more, _multipolygons(batch["geometry"])]
        return pa.table(columns, schema.names)

    package.write(layer, schema, map(rows, _batches(run, name, stored.schema.names)), table_crs(stored))


def _batches(run: RunData, name: str, columns: Sequence[str]) -> Iterator[pa.Table]:
    for group in run.tables.batches(name, columns):
        yield from (group.slice(first, BATCH_ROWS) for first in range(0, len(group), BATCH_ROWS))


def _multipolygons(wkb: pa.Array | pa.ChunkedArray) -> pa.Array:
    wkb = wkb.cast(pa.binary())
    wrapped = pc.binary_join_element_wise(_MULTIPOLYGON_OF_ONE, wkb, b"")
    return pc.if_else(pc.starts_with(wkb, _POLYGON), wrapped, wkb)


def _plain(name: str) -> str:
    """A name that needs no quotes in SQL or in QGIS's expressions."""
    return re.sub(r"\W", "_", name)


def _distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each that is taken. A GeoPackage ignores letter case."""
    taken, distinct = {"fid", GEOMETRY}, []
    for name in names:
        tries = (name if number == 1 else f"{name}_{number}" for number in count(1))
        distinct.append(next(text for text in tries if text.lower() not in taken))
        taken.add(distinct[-1].lower())
    return distinct
