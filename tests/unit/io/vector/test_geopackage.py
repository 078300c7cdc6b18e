"""Our reader of plain GeoPackages, against GDAL's."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.geos import to_geos
from scenescore.io.session import open_session
from scenescore.io.vector import geopackage, geopackage_blobs, indexed, ogr, table
from support.factories import UTM

SQUARES = [shapely.box(10 * i, 7 * (i % 5), 10 * i + 5, 7 * (i % 5) + 5) for i in range(40)]
WINDOW = (95, 0, 152, 20)
KINDS = [
    shapely.box(0, 0, 5, 5),
    shapely.box(0, 0, 5, 5).difference(shapely.box(1, 1, 2, 2)),
    shapely.MultiPolygon([shapely.box(0, 0, 2, 2), shapely.box(3, 3, 5, 5)]),
    shapely.force_3d(shapely.box(0, 0, 4, 3), 9),
    shapely.Polygon([(0, 0), (4, 4), (4, 0), (0, 4)]),
    shapely.GeometryCollection([shapely.Point(1, 1), shapely.box(2, 2, 4, 4)]),
]
WITHOUT_AREA = [None, shapely.Polygon(), shapely.Point(1, 1), shapely.LineString([(0, 0), (3, 1)])]


@pytest.fixture(autouse=True, params=[5, 1000], ids=["by box", "whole"])
def small_limits(request, monkeypatch):
    monkeypatch.setattr(indexed, "MOST_LOADED", request.param)
    monkeypatch.setattr(table, "PART_ROWS", 9)
    monkeypatch.setattr(geopackage, "BATCH_ROWS", 7)


def written(path, shapes=SQUARES, crs=UTM, edits="", **columns):
    geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs).to_file(path, layer="a")
    with closing(sqlite3.connect(path)) as database:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            database.create_function(name, 1, lambda blob: None)  # the triggers then leave the index alone
        database.executescript(edits)
    return Source(path=path)


def as_lists(features):
    return [array.tolist() for array in (features.ids, *features.shapes.arrays)]


def outcome(reader, source, box):
    """All that a run can see of the file: whole, by box, and part by part."""
    try:
        with open_session():
            layer, file = reader.open_layer(source), reader.open_table(source)
            whole, near, boxes = layer.select(None), layer.select([box]), np.array([box], float)
            parts = [rows for span in file.spans(None) for rows in file.rows(span, None)]
            near_parts = [rows for span in file.spans(boxes) for rows in file.rows(span, boxes)]
    except InputError as error:
        return error.cause
    return {
        "crs": layer.header.crs,
        "whole": [*as_lists(whole), whole.skipped.tolist(), whole.repaired.tolist()],
        "near": as_lists(near.take(shapely.intersects(to_geos(near.shapes), shapely.box(*box)))),
        "parts": [id_ for rows in parts for id_ in rows.ids.tolist()],
        "near parts": [id_ for rows in near_parts for id_ in rows.ids[rows.shapes.intersects(box)].tolist()],
    }


def is_ours(source):
    return type(geopackage.open_table(source)).__module__ == geopackage.__name__


@settings(max_examples=25, deadline=None)
@given(st.data())
def test_any_layer_reads_as_it_does_through_gdal(tmp_path_factory, data):
    kinds = st.sampled_from(data.draw(st.sampled_from([KINDS[:2], KINDS, KINDS + WITHOUT_AREA])))
    places = st.tuples(*[st.floats(0, 60)] * 2)
    shapes = [
        shape and shapely.affinity.translate(shape, *place)
        for shape, place in data.draw(st.lists(st.tuples(kinds, places), max_size=30))
    ]
    ids = data.draw(st.lists(st.integers(0, 10**6), min_size=len(shapes), max_size=len(shapes), unique=True))
    columns = {"fid": np.array(ids, np.int64)} if data.draw(st.booleans()) else {"rowid": [7] * len(shapes)}
    crs = data.draw(st.sampled_from([UTM, "EPSG:4326", "EPSG:2193"]))
    source = written(tmp_path_factory.mktemp("any") / "a #?%.gpkg", shapes, crs, **columns)
    x, y = data.draw(places)
    box = x, y, x + 12, y + 12
    assert outcome(geopackage, source, box) == outcome(ogr, source, box)


VIEW = """
CREATE VIEW v AS SELECT fid, geom FROM a WHERE fid > 9;
UPDATE gpkg_contents SET table_name = 'v'; UPDATE gpkg_geometry_columns SET table_name = 'v';
"""
OTHER_KEY = """
CREATE TABLE b (fid {}, geom POLYGON){}; INSERT INTO b SELECT fid * 3, geom FROM a; DROP TABLE a;
UPDATE gpkg_contents SET table_name = 'b'; UPDATE gpkg_geometry_columns SET table_name = 'b';
"""
EDITS = {
    "deleted rows": "DELETE FROM a WHERE fid IN (1, 12, 13)",
    "deleted rows that the index lists": "DROP TRIGGER rtree_a_geom_delete; DELETE FROM a WHERE fid = 13",
    "a row that the index lacks": "DELETE FROM rtree_a_geom WHERE id = 12",
    "a moved index": "UPDATE rtree_a_geom SET minx = minx + 500, maxx = maxx + 500",
    "a low count": "UPDATE gpkg_ogr_contents SET feature_count = 20",
    "a view": VIEW,
    "a text key": OTHER_KEY.format("TEXT PRIMARY KEY", ""),
    "a falling key": OTHER_KEY.format("INTEGER PRIMARY KEY DESC", ""),
    "no rowid": OTHER_KEY.format("INTEGER PRIMARY KEY", " WITHOUT ROWID"),
    "no key": OTHER_KEY.format("INTEGER", ""),
    "a code that isn't the id": "UPDATE gpkg_spatial_ref_sys SET organization_coordsys_id = 3857",
    "another authority": "UPDATE gpkg_spatial_ref_sys SET organization = 'NONE'",
    "a blob of another kind": "UPDATE a SET geom = substr(geom, 41) WHERE fid = 13",
    "a blob that is cut short": "UPDATE a SET geom = substr(geom, 1, 70) WHERE fid = 13",
    "text for a shape": "UPDATE a SET geom = 'POLYGON ((0 0, 1 0, 1 1, 0 0))' WHERE fid = 13",
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_reads_as_it_does_through_gdal(tmp_path, edit):
    source = written(tmp_path / "a.gpkg", edits=EDITS[edit])
    assert outcome(geopackage, source, WINDOW) == outcome(ogr, source, WINDOW)


@pytest.mark.parametrize("room", [0, 2**28])
@pytest.mark.parametrize("edit", ["deleted rows that the index lists", "a blob that is cut short"])
def test_boxes_give_the_same_whether_or_not_the_file_is_held_in_memory(tmp_path, monkeypatch, edit, room):
    monkeypatch.setattr(geopackage_blobs, "MOST_BYTES", room)
    monkeypatch.setattr(geopackage_blobs, "LEAST_ASKED", 0.3)
    monkeypatch.setattr(indexed, "MOST_LOADED", 5)
    monkeypatch.setattr(indexed, "PROBED_ROWS", 2)
    source = written(tmp_path / "a.gpkg", edits=f"{EDITS[edit]}; DELETE FROM a WHERE fid BETWEEN 18 AND 33")
    boxes = [(0, 0, 60, 40), (135, 0, 400, 40), (500, 0, 600, 40), (55, 0, 115, 40)]
    boxes += [] if "short" in edit else [WINDOW]
    with open_session():
        ours, gdals = geopackage.open_layer(source), ogr.open_layer(source)
        for box in boxes:
            assert as_lists(ours.select([box])) == as_lists(gdals.select([box]))


def test_a_curve_is_refused(tmp_path):
    arc = b"\1\x0a\0\0\0\1\0\0\0\1\x08\0\0\0\3\0\0\0" + np.array([0.0, 0, 2, 0, 0, 0]).tobytes()
    edit = f"UPDATE a SET geom = CAST(substr(geom, 1, 40) || x'{arc.hex()}' AS BLOB) WHERE fid = 13"
    assert "curve" in outcome(geopackage, written(tmp_path / "a.gpkg", edits=edit), WINDOW)


def test_a_file_that_is_cut_short_is_left_to_gdal(tmp_path):
    source = written(path := tmp_path / "a.gpkg")
    assert is_ours(source)
    path.write_bytes(path.read_bytes()[:-100])
    assert geopackage._plain_table(source) is None


def test_unsaved_edits_are_read(tmp_path):
    source = written(path := tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode = WAL; DELETE FROM a WHERE fid > 30")
        assert outcome(geopackage, source, WINDOW)["parts"] == list(range(1, 31))


def test_a_plain_file_is_read_without_gdal_or_pandas(tmp_path):
    written(path := tmp_path / "a.gpkg", name=["house"] * len(SQUARES))
    script = (
        "import sys; from scenescore.config.schema import Source\n"
        "from scenescore.io.vector import geopackage\n"
        f"geopackage.indexed.MOST_LOADED = {indexed.MOST_LOADED}\n"
        "print(len(geopackage.open_layer(Source(path=sys.argv[1])).select(None)), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "40 False\n"
