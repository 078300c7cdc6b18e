"""A layer read part by part gives what it gives when it is read at once."""

import gzip
import pickle
import zipfile

import geopandas
import numpy as np
import pytest
import shapely

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.execution.fingerprints import fingerprint
from scenescore.geometry.features import concat_features
from scenescore.geometry.grid import Georef
from scenescore.io.session import open_session
from scenescore.io.vector import (
    Vector,
    geoparquet,
    indexed,
    read_features,
    read_header,
    read_part,
    shard_of,
    shards,
    split_layer,
    streamed,
    table,
    text_files,
)
from scenescore.io.vector.boxes import may_meet
from support.factories import NORTH, UTM, WEST

COUNT = 5000
CORNERS = np.column_stack([WEST + np.arange(COUNT) % 100 * 20.0, NORTH + np.arange(COUNT) // 100 * 20.0])
BOUNDS = np.hstack([CORNERS, CORNERS + 9])
TABLE = geopandas.GeoDataFrame({"score": np.arange(COUNT) + 0.5}, geometry=shapely.box(*BOUNDS.T), crs=UTM)
CELLS = np.array([[x, y, x + 45, y + 45] for x, y in ((5, 5), (902, 25), (412, 865))]) + [WEST, NORTH] * 2
GEOREF = Georef(UTM)
ENDINGS = (
    "parquet",
    "gpkg",
    "fgb",
    "shp",
    "csv",
    "csv.gz",
    "geojsonl",
    "geojson",
    "gpkg.zip",
    "fgb.gz",
    "sqlite",
)


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(indexed, "MOST_LOADED", 10)
    monkeypatch.setattr(table, "PART_ROWS", 1000)
    monkeypatch.setattr(geoparquet, "PART_ROWS", 1000)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(shards, "MOST_READ_BYTES", 0)
    with open_session():
        yield


def write(path, rows=TABLE):
    path.parent.mkdir(exist_ok=True)
    degrees = rows.to_crs(4326)
    if path.suffix in (".gz", ".zip"):
        plain = write(path.with_suffix(""), rows)
        if path.suffix == ".gz":
            path.write_bytes(gzip.compress(plain.read_bytes(), 1))
        else:
            with zipfile.ZipFile(path, "w") as archive:
                archive.write(plain, f"export/{plain.name}")
        plain.unlink()
    elif path.suffix == ".parquet":
        rows.to_parquet(path, write_covering_bbox=True, row_group_size=500)
    elif path.suffix == ".csv":
        degrees.assign(latitude=0, longitude=0).to_wkt(rounding_precision=-1).to_csv(path, index=False)
    else:
        options = {"COORDINATE_PRECISION": 15} if "json" in path.suffix else {}
        driver = "SQLite" if path.suffix == ".sqlite" else None
        (degrees if options else rows).to_file(path, driver, **options)
    return path


def by_parts(vector, boxes=None):
    parts = pickle.loads(pickle.dumps(split_layer(vector, GEOREF, boxes)))
    return concat_features([batch for part in parts for batch in read_part(part, GEOREF, boxes)])


def in_cells():
    return np.flatnonzero(shapely.intersects(TABLE.geometry, shapely.union_all(shapely.box(*CELLS.T))))


@pytest.mark.parametrize("ending", ENDINGS)
def test_parts_hold_every_feature_once_and_boxes_pick_theirs(tmp_path, ending):
    vector = Vector(Source(path=write(tmp_path / f"a.{ending}")))
    found, whole = by_parts(vector), read_features(vector, GEOREF)
    assert (np.diff(found.ids) > 0).all() and found.ids.tolist() == whole.ids.tolist()
    assert (found.shapes.xy == whole.shapes.xy).all()
    assert found.shapes.bounds[np.argsort(found.scores)] == pytest.approx(BOUNDS, abs=1e-6, rel=0)
    assert len(split_layer(vector, GEOREF, None)) == (5 if ending in ENDINGS[:4] else 1)

    picked = by_parts(vector, CELLS)
    assert set(in_cells()) <= set(picked.scores.astype(int)) and len(picked) < 200
    assert (whole.scores[np.searchsorted(whole.ids, picked.ids)] == picked.scores).all()
    assert not len(by_parts(vector, CELLS + 9000))


@pytest.mark.parametrize("explode", [None, True])
def test_a_folder_of_every_format_is_one_layer(tmp_path, explode):
    for number, ending in enumerate(ENDINGS[:10]):
        write(tmp_path / f"{number}.{ending}", TABLE[500 * number :][:500])
    vector = Vector(source := Source(path=tmp_path, explode=explode, where="score > 3"))
    found = by_parts(vector)
    assert found.ids.tolist() == read_features(vector, GEOREF).ids.tolist() == sorted(set(found.ids))
    assert sorted(found.scores) == TABLE.score[3:].tolist()
    assert (shard_of(source, found.ids) == found.scores // 500).all()
    for cell in CELLS:
        expected = found.ids[found.shapes.intersects(cell)]
        assert read_features(vector, GEOREF, tuple(cell)).ids.tolist() == expected.tolist()


def test_shards_and_row_groups_far_from_the_boxes_are_no_parts(tmp_path):
    for number in range(2):
        write(tmp_path / f"{number}.parquet", TABLE[2500 * number :][:2500])
    [part] = split_layer(Vector(Source(path=tmp_path)), GEOREF, CELLS[2:] - [0, 50, 0, 50])
    assert (part.vector.source.path, part.span) == (str(tmp_path / "1.parquet"), (1500, 2000))


def test_a_part_depends_on_its_file_alone(tmp_path):
    def prints():
        with open_session():
            return [fingerprint(part) for part in split_layer(Vector(Source(path=tmp_path)), GEOREF, None)]

    write(tmp_path / "a.parquet", TABLE[:50]), write(tmp_path / "b.parquet", TABLE[50:90])
    before = prints()
    write(tmp_path / "b.parquet", TABLE[50:99])
    assert [old == new for old, new in zip(before, prints(), strict=True)] == [True, False]


@pytest.mark.parametrize("ending", ["parquet", "csv.gz", "gpkg"])
@pytest.mark.parametrize("broken", [0, 5])
def test_a_corrupt_shard_fails_its_part_and_no_other(tmp_path, ending, broken):
    paths = [write(tmp_path / f"{number}.{ending}", TABLE[100 * number :][:100]) for number in range(6)]
    paths[broken].write_bytes(paths[broken].read_bytes()[:900])
    parts = split_layer(Vector(Source(path=tmp_path)), GEOREF, None)
    with pytest.raises(InputError) as caught:
        list(read_part(parts.pop(broken), GEOREF, None))
    assert caught.value.where == str(paths[broken])
    assert sum(len(batch) for part in parts for batch in read_part(part, GEOREF, None)) == 500


def test_a_shard_without_scores_is_refused_even_if_planning_did_not_open_it(tmp_path):
    for number in range(6):
        write(tmp_path / f"{number}.csv", TABLE[:5] if number < 5 else TABLE[:5].drop(columns="score"))
    assert read_header(Source(path=tmp_path)).estimated
    with pytest.raises(InputError, match=r"5\.csv: it lacks scores"):
        by_parts(Vector(Source(path=tmp_path)))
    assert len(by_parts(Vector(Source(path=tmp_path, score_column="none")))) == 30


def test_a_large_folder_shows_that_nothing_meets_where(tmp_path):
    write(tmp_path / "a.parquet", TABLE[:50]), write(tmp_path / "b.csv", TABLE[50:90])
    assert read_header(Source(path=tmp_path, where="score > 90")).where_unmet
    assert not read_header(Source(path=tmp_path, where="score > 89")).where_unmet


def test_a_stream_in_no_order_is_decoded_once_for_all_windows(tmp_path, monkeypatch):
    vector = Vector(Source(path=write(tmp_path / "a.csv.gz", TABLE.sample(frac=1, random_state=0))))
    decodings, decoded = [], streamed._decoded
    monkeypatch.setattr(streamed, "_decoded", lambda *given: decodings.append(1) or decoded(*given))
    monkeypatch.setattr(streamed, "_SLOT_VERTICES", 8000)
    header = read_header(vector.source)
    assert header.estimated and header.count == pytest.approx(COUNT, rel=0.1) and not decodings
    found = np.concatenate([read_features(vector, GEOREF, tuple(cell)).scores for cell in CELLS])
    assert sorted(found.astype(int)) == in_cells().tolist() and len(decodings) == 1


def test_deleted_records_of_a_shapefile_shift_no_part(tmp_path):
    path = write(tmp_path / "a.shp")
    records = bytearray(path.with_suffix(".dbf").read_bytes())
    start, width = (int.from_bytes(records[at : at + 2], "little") for at in (8, 10))
    for row in (deleted := (3, 999, 1000, 4999)):
        records[start + row * width] = ord("*")
    path.with_suffix(".dbf").write_bytes(records)
    assert by_parts(Vector(Source(path=path))).ids.tolist() == np.delete(np.arange(COUNT), deleted).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_bounds_meet_boxes_as_geos_says(seed):
    random = np.random.default_rng(seed)
    bounds, boxes = (
        np.hstack(
            [corner := random.integers(0, 900, (count, 2)), corner + random.integers(0, size, (count, 2))]
        )
        for count, size in ((2000, 9), (40, 20 + 90 * seed))
    )
    hits = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.box(*bounds.T))[0]
    assert np.flatnonzero(may_meet(bounds, boxes)).tolist() == sorted(set(hits))
