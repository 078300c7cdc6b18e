"""Points as truths and detections, under `object.max_distance`."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

import scenescore
from scenescore.errors import InputError
from scenescore.io.vector import indexed
from support.factories import NORTH, UTM, WEST, pixel_box, write_raster, write_vector
from support.partitions import assert_same_run, use_partitions

HOUSES = [pixel_box(20 * n, 10, 20 * n + 10, 20) for n in range(4)]
FOUND = [pixel_box(3, 10, 13, 20), pixel_box(20, 14, 30, 24), pixel_box(40, 40, 50, 50)]
POINTS = list(shapely.centroid(HOUSES))
NEAR = {"max_distance": 5}


def counts(result):
    at = result.summary["overall"]["object"]["at"][0]
    return at["tp"], at["fp"], at["fn"]


@pytest.fixture
def scene(tmp_path):
    return {
        "prediction": write_vector(tmp_path / "found.parquet", FOUND, score=[0.9, 0.8, 0.7]),
        "truth": write_vector(tmp_path / "points.parquet", POINTS),
    }


def saved(folder, name):
    frame, path = gpd.GeoDataFrame(geometry=POINTS, crs=UTM).to_crs(4326), folder / name
    if name == "arrow.parquet":
        frame.to_parquet(path, geometry_encoding="geoarrow")
    elif name == "wkt.csv":
        frame.to_wkt(rounding_precision=-1).to_csv(path)
        return {"path": path, "crs": "EPSG:4326"}
    elif name == "columns.csv":
        frame.get_coordinates().rename(columns={"x": "Lon", "y": "Lat"})[["Lat", "Lon"]].to_csv(path)
    elif name == "shards":
        write_vector(path / "a.parquet", POINTS[:1]), write_vector(path / "b.parquet", POINTS[1:])
    else:
        write_vector(path, POINTS, to_crs=4326)
    return path


@pytest.mark.parametrize("most_loaded", [50_000, 0])
@pytest.mark.parametrize(
    "name",
    "a.gpkg a.geojson a.geojsonl a.shp a.fgb a.parquet arrow.parquet wkt.csv columns.csv shards".split(),  # noqa: SIM905
)
def test_every_format_whole_or_in_parts(score, scene, tmp_path, monkeypatch, name, most_loaded):
    monkeypatch.setattr(indexed, "MOST_LOADED", most_loaded)
    if not most_loaded:
        use_partitions(monkeypatch, 100)
    result = score(scene | {"truth": saved(tmp_path, name)}, object=NEAR)
    assert counts(result) == (2, 1, 2)
    assert result.summary["overall"]["object"]["position_rmse"] == pytest.approx(12.5**0.5, rel=1e-3)


def test_nothing_that_needs_an_area_is_a_number():
    found, truth = (gpd.GeoDataFrame(geometry=shapes, crs=UTM) for shapes in (FOUND, POINTS))
    for sides, expected in (((found, truth), (2, 1, 2)), ((truth, found), (2, 2, 1))):
        result = scenescore.evaluate(*sides, object=NEAR)
        overall, rows = result.summary["overall"]["object"], result.tables["objects"].to_pylist()
        assert counts(result) == expected
        assert {overall["built_area"], overall["by_size"], overall["at"][0]["matched_iou"]} == {None}
        assert {row[name] for row in rows for name in ("iou", "covered", "partner_covered")} == {None}
        assert [shapely.from_wkb(row["geometry"]) for row in rows if row["area"] is None] == POINTS


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({}, "object.max_distance"),
        ({"object": NEAR | {"min_area": 5}}, "object.min_area"),
        ({"object": NEAR | {"outlines": True}}, "object.outlines"),
        ({"object": NEAR | {"dissolve": True}}, "object.dissolve"),
        ({"object": NEAR | {"protocol": "coco"}}, "object.protocol"),
    ],
)
def test_what_needs_an_area_stops(score, scene, config, key):
    with pytest.raises(InputError, match=key):
        score(scene, **config)


def test_a_raster_is_scored_in_the_object_view_alone(score, scene, tmp_path):
    mask = np.zeros((30, 80), np.uint8)
    mask[10:20, :10], mask[:, 60:] = 1, 9
    scene["prediction"] = {"path": write_raster(tmp_path / "mask.tif", mask), "nodata": 9}
    with pytest.raises(InputError, match=r"views: \[object\]"):
        score(scene, object=NEAR)
    result = score(scene, object=NEAR, views=["object"])
    assert counts(result) == (1, 0, 2)
    assert result.summary["overall"]["object"]["coverage"] == 0.75


def test_points_are_no_area(score, scene):
    with pytest.raises(InputError, match="no polygon"):
        score(scene | {"aoi": scene["truth"]}, object=NEAR)


def test_points_among_polygons_are_skipped_as_before(score, scene, tmp_path):
    scene["truth"] = write_vector(tmp_path / "mixed.gpkg", [HOUSES[0], *POINTS[1:]])
    assert counts(score(scene, object=NEAR)) == (1, 2, 0)


def test_multipoints(score, scene, tmp_path):
    path = write_vector(tmp_path / "multi.geojson", [shapely.MultiPoint([POINTS[0], POINTS[2]])])
    with pytest.raises(InputError, match="explode"):
        score(scene | {"truth": path}, object=NEAR)
    for explode, expected in ((True, (1, 2, 1)), (False, (1, 2, 0))):
        assert counts(score(scene | {"truth": {"path": path, "explode": explode}}, object=NEAR)) == expected


def test_a_point_on_a_border_counts_once(score, scene, tmp_path):
    halves = [pixel_box(-5, 0, 25, 60), pixel_box(25, 0, 60, 60)]
    scenes = [
        scene | {"id": str(n), "aoi": write_vector(tmp_path / f"{n}.parquet", [half])}
        for n, half in enumerate(halves)
    ]
    assert score(scenes, object=NEAR).summary["overall"]["object"]["truths"] == 3


def test_partitions_change_nothing(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    xy = random.random((2, 150, 2)) * 150 + [WEST, NORTH]
    areas = [shapely.box(WEST + x, NORTH, WEST + x + 70, NORTH + 140) for x in (0, 70)]
    scene = {
        "prediction": write_vector(tmp_path / "a.parquet", shapely.points(xy[0]), score=random.random(150)),
        "truth": write_vector(tmp_path / "b.parquet", shapely.points(xy[1])),
        "aoi": (path := write_vector(tmp_path / "areas.parquet", areas, name=["west", "east"])),
    }
    config = {"scenes": [scene], "object": NEAR, "regions": {"path": path, "by": "name"}, "report": False}
    whole = scenescore.run(config | {"output": tmp_path / "whole"})
    west = whole.summary["groups"]["name"]["west"]["object"]
    assert west["truths"] == shapely.contains_xy(areas[0], xy[1]).sum()
    use_partitions(monkeypatch, 40)
    assert_same_run(scenescore.run(config | {"output": tmp_path / "parts"}), whole)


def test_compare_pairs_points_across_crss_and_refuses_moved_ones(scene, tmp_path):
    def run(name, **inputs):
        config = {"scenes": [scene | inputs | {"id": "a"}], "object": NEAR, "output": tmp_path / name}
        return scenescore.run(config | {"report": False})

    first = run("first")
    other = run("other", prediction=write_vector(tmp_path / "all.parquet", HOUSES, to_crs=4326))
    moved = run("moved", truth={"path": scene["truth"], "shift": [0.5, 0]})
    (pair,) = scenescore.compare([first, other], tmp_path / "both")["pairs"]
    assert pair["object"]["buildings"] == {"gained": 2, "lost": 0, "both": 2, "neither": 0}
    with pytest.raises(InputError, match="their truth differs"):
        scenescore.compare([first, moved])
