"""Files that are read by box or by row group, with the sizes at which that starts turned down."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import geopandas
import numpy as np
import pytest
import shapely

from scenescore.config.schema import Source
from scenescore.io import retries
from scenescore.io.session import current_session, join_session, open_session
from scenescore.io.vector import geoparquet, indexed, loaded
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.formats import open_layer
from support.factories import NORTH, UTM, WEST, write_vector
from support.servers import web_server
from support.vector_reads import header, read, refusal

CORNERS = np.random.default_rng(0).uniform(0, 1000, (3000, 2)) + np.array([WEST, NORTH])
BOXES = np.hstack([CORNERS, CORNERS + 9])
TABLE = geopandas.GeoDataFrame({"score": np.arange(3000.0)}, geometry=shapely.box(*BOXES.T), crs=UTM)
WINDOWS = [
    (WEST + x, NORTH + y, WEST + x + 400, NORTH + y + 400) for x in (0, 400, 800, 5000) for y in (0, 700)
]
PARQUET = {"plain": {}, "covering": {"write_covering_bbox": True}, "arrow": {"geometry_encoding": "geoarrow"}}


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(indexed, "MOST_LOADED", 10)
    monkeypatch.setattr(loaded, "_FEWEST_INDEXED", 10)


@pytest.fixture(autouse=True)
def session():
    """A run's session keeps what has been read."""
    with open_session():
        yield


@pytest.fixture
def decoded_groups(monkeypatch):
    groups, rows = [], geoparquet._File.group_rows

    def recorded(file, group, *more):
        groups.append(group)
        return rows(file, group, *more)

    monkeypatch.setattr(geoparquet._File, "group_rows", recorded)
    return groups


def check_windows(path, **keys):
    everything = read(path, **keys)
    assert sorted(map(tuple, everything.shapes.bounds)) == sorted(map(tuple, BOXES))
    token = current_session().token

    def read_window(window):
        with join_session(token):
            return read(path, bounds=window, **keys)

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(read_window, WINDOWS))
    for window, features in zip(WINDOWS, found, strict=True):
        expected = shapely.intersects(shapely.box(*everything.shapes.bounds.T), shapely.box(*window))
        assert features.ids.tolist() == everything.ids[expected].tolist()
        assert (features.shapes.bounds == everything.shapes.bounds[expected]).all()
        if features.scores is not None:
            assert (features.shapes.bounds == BOXES[features.scores.astype(int)]).all()


@pytest.mark.parametrize("ending", ["gpkg", "fgb", "shp"])
@pytest.mark.parametrize("options", [{}, {"SPATIAL_INDEX": "NO"}])
@pytest.mark.parametrize("score_column", ["score", "none"])
def test_a_window_gives_its_share_of_the_whole(tmp_path, ending, options, score_column):
    TABLE.to_file(path := tmp_path / f"a.{ending}", **options)
    check_windows(path, score_column=score_column)
    assert header(path, score_column=score_column).extent == pytest.approx(TABLE.total_bounds, abs=1)


@pytest.mark.parametrize("layout", PARQUET)
def test_row_groups_in_no_order_are_decoded_at_most_twice(tmp_path, monkeypatch, decoded_groups, layout):
    monkeypatch.setattr(geoparquet, "ROW_GROUP_CACHE_BYTES", 0)
    TABLE.to_parquet(path := tmp_path / "a.parquet", row_group_size=1100, **PARQUET[layout])
    read(path, bounds=WINDOWS[-1])
    decoded_groups.clear()
    check_windows(path)
    assert np.bincount(decoded_groups).max() <= 3  # with the read of everything


@pytest.mark.parametrize("layout", ["covering", "arrow"])
def test_only_the_row_groups_that_a_window_meets_are_read(tmp_path, decoded_groups, layout):
    by_x = TABLE.iloc[np.argsort(BOXES[:, 0])]
    by_x.to_parquet(path := tmp_path / "a.parquet", row_group_size=300, **PARQUET[layout])
    assert header(path).extent == tuple(TABLE.total_bounds)
    for _ in range(2):
        assert (
            len(read(path, bounds=(WEST + 950, NORTH, WEST + 2000, NORTH + 2000)))
            == (BOXES[:, 2] >= WEST + 950).sum()
        )
    assert decoded_groups == [0, 9]  # the first is looked into for a polygon


@pytest.mark.parametrize("ending", ["gpkg", "fgb", "parquet"])
def test_a_large_file_of_points_or_cut_short_is_refused(tmp_path, ending):
    assert "no polygon" in refusal(write_vector(tmp_path / f"points.{ending}", TABLE.centroid))
    write_vector(path := tmp_path / f"cut.{ending}", TABLE.geometry)
    path.write_bytes(path.read_bytes()[:-5000])
    assert "can't be read" in refusal(path, bounds=WINDOWS[0])


def test_a_stale_extent_in_a_geopackage_hides_nothing(tmp_path):
    TABLE.to_file(path := tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE gpkg_contents SET min_x = 0, max_x = 1")
    check_windows(path, score_column="none")


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM rtree_a_geom WHERE id > 2000",
        "DELETE FROM rtree_a_geom WHERE id = 1234",
        "DELETE FROM rtree_a_geom",
        "UPDATE rtree_a_geom SET minx = minx - 500, maxx = maxx - 500",
        "UPDATE gpkg_ogr_contents SET feature_count = 20",
        "UPDATE gpkg_ogr_contents SET feature_count = 5000",
    ],
)
def test_a_stale_index_or_count_in_a_geopackage_hides_nothing(tmp_path, edit):
    TABLE.to_file(path := tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(edit)
    check_windows(path)


def test_one_moved_feature_is_found_in_a_geopackage_without_triggers(tmp_path):
    TABLE.to_file(path := tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {name}")
        database.execute("UPDATE rtree_a_geom SET minx = 0, maxx = 1 WHERE id = 1234")
    check_windows(path)


def test_a_sound_geopackage_is_read_by_box_whatever_its_columns_are_called(tmp_path):
    TABLE.assign(rowid=7).to_file(path := tmp_path / "a.gpkg")
    assert isinstance(open_layer(Source(path=path)), indexed.Indexed)
    check_windows(path, score_column="none")


def test_a_remote_geopackage_is_read_past_its_stated_count(tmp_path):
    TABLE.to_file(path := tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = 5")
    with web_server(tmp_path) as server, open_session():
        assert len(read(f"{server.url}/a.gpkg")) == len(TABLE)


@pytest.mark.parametrize("ending", ["gpkg", "fgb", "parquet", "geojson"])
def test_the_header_tells_whether_any_row_meets_where(tmp_path, ending):
    path = write_vector(tmp_path / f"a.{ending}", TABLE.geometry, score=TABLE.score)
    assert header(path, where="score < 0").where_unmet
    assert not header(path, where="score = 2999").where_unmet


def test_a_remote_flatgeobuf_survives_a_break_in_any_transfer(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_DELAYS", (0, 0, 0))
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    TABLE.to_file(tmp_path / "0.fgb")
    expected = read(tmp_path / "0.fgb", bounds=WINDOWS[0]).ids.tolist()
    with web_server(tmp_path) as server, open_session():
        read(f"{server.url}/0.fgb", bounds=WINDOWS[0])
        for request in range(1, len(server.order())):
            (tmp_path / f"{request}.fgb").hardlink_to(tmp_path / "0.fgb")  # a name that nothing has cached
            server.order("cut", after=request, times=1)
            assert read(f"{server.url}/{request}.fgb", bounds=WINDOWS[0]).ids.tolist() == expected


def test_the_cache_makes_a_value_once_and_drops_the_least_recent():
    cache, made = Cache(budget=25, keep=1), []

    def get(key):
        return cache.get(key, lambda: made.append(key) or SimpleNamespace(nbytes=10))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(get, "aaaaaaaa"))
    for key in "bacab":
        get(key)
    assert made == list("abcb")
