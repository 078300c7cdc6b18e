"""The edges of the valid area, and what the prediction's nodata hides."""

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from rasterio.transform import Affine

from scenescore.geometry.edges import split_long_edges
from scenescore.geometry.geos import from_geos, to_geos
from support.factories import UTM, write_raster, write_vector
from support.object_runs import ObjectRun, boxes, shape_scene


@pytest.mark.parametrize("role", ["aoi", "ignore"])
def test_a_detection_that_is_mostly_outside_is_no_false_alarm(tmp_path, role):
    found = boxes((1, 1, 9, 9), (38, 1, 48, 9), (33, 20, 43, 29))
    scene = shape_scene(tmp_path, boxes((1, 1, 9, 9), (40, 1, 50, 9)), found)
    scene[role] = write_vector(
        tmp_path / "a.gpkg", boxes((0, 0, 40, 40) if role == "aoi" else (40, 0, 80, 40))
    )
    run = ObjectRun(tmp_path, scene)
    assert (run.counts, run.column("detection", "kind")) == (
        (1, 1, 0),
        [None, "cut_by_edge", "on_background"],
    )


@pytest.mark.parametrize("size", [16, 64])
@pytest.mark.parametrize("kind", ["scores", "instances"])
@pytest.mark.parametrize("form", ["shapes", "mask"])
def test_so_is_a_rasters_detection(tmp_path, form, kind, size):
    ids, left = np.zeros((40, 60), np.uint8), np.zeros((40, 60), np.uint8)
    ids[1:9, 1:9], ids[1:9, 38:48], ids[20:29, 33:43], left[:, :40] = 1, 2, 3, 1
    values = ids if kind == "instances" else (ids > 0) * np.float32(0.9)
    scene = {
        "prediction": {"path": write_raster(tmp_path / "p.tif", values), "kind": kind},
        "truth": write_vector(tmp_path / "t.gpkg", boxes((1, 1, 9, 9), (40, 1, 50, 9))),
        "aoi": write_raster(tmp_path / "a.tif", left)
        if form == "mask"
        else write_vector(tmp_path / "a.gpkg", boxes((0, 0, 40, 40))),
    }
    run = ObjectRun(tmp_path, scene, tiles={"size": size})
    assert run.counts == (1, 1, 0)
    assert run.column("detection", "kind") == [None, "cut_by_edge", "on_background"]


def test_sample_cells_give_the_precision_of_the_whole_town(shared_data, tmp_path):
    town, rng = geopandas.read_file(shared_data / "osm/porto_buildings.gpkg"), np.random.default_rng(0)
    shifts = np.repeat(rng.normal(0, 1, (len(town), 2)), shapely.get_num_coordinates(town.geometry.values), 0)
    found = shapely.transform(town.geometry.to_numpy(), lambda xy: xy + shifts)
    scene = shape_scene(tmp_path, town.geometry, found, crs=town.crs)
    left, low, right, high = town.total_bounds
    x, y = np.mgrid[left:right:200, low:high:200].reshape(2, -1)
    samples = []
    for east, north in np.ndindex(2, 2):  # four samples that together are the town, so that none is lucky
        cells = shapely.box(x + 100 * east, y + 100 * north, x + 100 * east + 100, y + 100 * north + 100)
        aoi = write_vector(tmp_path / f"{east}{north}.gpkg", cells, crs=town.crs)
        samples.append(ObjectRun(tmp_path, scene | {"aoi": aoi}).counts)
    (tp, fp, fn), whole = np.sum(samples, axis=0), ObjectRun(tmp_path, scene).overall["at"][0]
    assert 0.7 < whole["precision"] < 0.95
    assert [tp / (tp + fp), tp / (tp + fn)] == pytest.approx([whole["precision"], whole["recall"]], abs=0.01)


def test_split_edges_keep_the_shape_whatever_the_window():
    shapes = np.array(
        [shapely.Point(0, 0).buffer(900, 2) - shapely.box(-99, -99, 99, 99), shapely.box(0, 0, 1, 1)]
    )
    whole = split_long_edges(from_geos(shapes), 7)
    assert shapely.hausdorff_distance(to_geos(whole), shapes).max() < 1e-9
    assert shapely.get_num_coordinates(to_geos(whole)).tolist() == [
        shapely.get_num_coordinates(shape.segmentize(7)) for shape in shapes
    ]
    window = (50, 50, 800, 500)
    near = split_long_edges(from_geos(shapely.reverse(shapes)), 7, window)
    inside = [
        {tuple(p) for p in s.xy if shapely.box(*window).covers(shapely.Point(p))} for s in (whole, near)
    ]
    assert inside[0] == inside[1]
    assert len(near.xy) < len(whole.xy) / 4


@pytest.mark.parametrize("role", ["aoi", "ignore", "regions"])
@pytest.mark.parametrize("reach", [0.15, 3, 40])
def test_an_edge_follows_its_parallel_in_both_views(score, tmp_path, role, reach):
    x, y = pyproj.Transformer.from_crs(4326, UTM, always_xy=True).transform(-87, 60)
    transform = Affine(1, 0, x - 50, 0, -1, y + 40.2)
    mask = np.zeros((100, 100), np.uint8)
    mask[35:39, 10:20] = mask[41:45, 30:40] = mask[41:45, 50:60] = 1
    scene = {"prediction": write_raster(tmp_path / "m.tif", mask, transform=transform), "background": True}
    south = write_vector(
        tmp_path / "s.gpkg", [shapely.box(-87 - reach, 59.9, -87 + reach, 60)], crs=4326, n=["s"]
    )
    config = {"regions": {"path": south, "by": "n"}} if role == "regions" else {}
    for size in (32, 100):
        keys = {} if config else {role: south}
        summary = score(scene | keys, views=["pixel", "object"], tiles={"size": size}, **config).summary
        metrics = summary["groups"]["n"]["s"] if config else summary["overall"]
        expected = (4000, 1) if role == "ignore" else (6000, 2)
        assert (metrics["pixel"]["background_pixels"], metrics["object"]["detections"]) == expected


def test_a_long_edge_is_straight_in_its_crs_without_a_grid(tmp_path):
    x, y = pyproj.Transformer.from_crs(4326, UTM, always_xy=True).transform(-87, 60)
    houses = [shapely.box(x, y + north, x + 9, y + north + 9) for north in (-12, 3)]
    scene = shape_scene(tmp_path, houses, houses)
    aoi = write_vector(tmp_path / "aoi.gpkg", [shapely.box(-89, 59, -85, 60)], crs=4326)
    assert ObjectRun(tmp_path, scene | {"aoi": aoi}).counts == (1, 0, 0)
    world = write_vector(tmp_path / "world.gpkg", [shapely.box(-180, -90, 180, 90)], crs=4326)
    assert ObjectRun(tmp_path, scene | {"aoi": world}).counts == (2, 0, 0)


HOUSES = (2, 2, 8, 8), (17, 12, 27, 18), (30, 2, 36, 8), (30, 30, 36, 36), (38, 20, 48, 26)


def scores_with_nodata(path, first_column):
    scores = np.full((40, 40), 0.1, np.float32)
    scores[2:8, 2:8], scores[:, first_column:] = 0.9, np.nan
    return write_raster(path, scores)


@pytest.mark.parametrize("size", [16, 64])
def test_coverage_is_the_share_of_truths_that_nodata_leaves(tmp_path, size):
    truth = write_vector(tmp_path / "t.gpkg", boxes(*HOUSES), to_crs=4326)
    scene = {"prediction": scores_with_nodata(tmp_path / "p.tif", 20), "truth": truth}
    halves = write_vector(tmp_path / "r.gpkg", boxes((0, 0, 40, 10), (0, 10, 40, 40)), half=["top", "bottom"])
    run = ObjectRun(tmp_path, scene, tiles={"size": size}, regions={"path": halves, "by": "half"})
    assert (run.counts, run.overall["coverage"]) == (
        (1, 0, 0),
        1 / 4,
    )  # the last house is mostly off the grid
    groups = run.summary["groups"]["half"]
    assert {name: group["object"]["coverage"] for name, group in groups.items()} == {"top": 0.5, "bottom": 0}
    ignore = write_vector(tmp_path / "i.gpkg", boxes((28, 28, 40, 40)))
    assert ObjectRun(tmp_path, scene | {"ignore": ignore}, tiles={"size": size}).overall["coverage"] == 1 / 3


def test_a_scene_whose_buildings_are_all_under_nodata_is_not_background(tmp_path):
    mask = np.zeros((40, 40), np.uint8)
    mask[30:36, 30:36] = 1
    prediction = scores_with_nodata(tmp_path / "p.tif", 20)
    scenes = [
        {"id": "shapes", "truth": write_vector(tmp_path / "t.gpkg", boxes(HOUSES[3]))},
        {"id": "mask", "truth": write_raster(tmp_path / "t.tif", mask)},
        {"id": "empty", "background": True},
    ]
    found = ObjectRun(tmp_path, [scene | {"prediction": prediction} for scene in scenes]).summary["scenes"]
    assert {name: (scene["background"], scene["object"]["coverage"]) for name, scene in found.items()} == {
        "shapes": (False, 0),
        "mask": (False, 0),
        "empty": (True, None),
    }


def test_coverage_by_class_and_of_shapes(tmp_path):
    scores = np.full((2, 40, 40), 0.1, np.float32)
    scores[:, :, 20:] = np.nan
    truth = write_vector(tmp_path / "t.gpkg", boxes(*HOUSES[:4]), **{"class": ["a", "a", "b", "unlisted"]})
    scene = {"prediction": write_raster(tmp_path / "p.tif", scores), "truth": truth}
    classes = ObjectRun(tmp_path, scene, classes=["a", "b"]).summary["classes"]
    assert [classes[name]["object"]["coverage"] for name in "ab"] == [0.5, 0]
    assert ObjectRun(tmp_path, {"prediction": truth, "truth": truth}).overall["coverage"] == 1
