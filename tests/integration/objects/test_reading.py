"""Annotations, frames and grids on their way into the object view."""

import json
from threading import current_thread, main_thread

import numpy as np
import pyproj
import pytest
import shapely

from scenescore.errors import InputError
from scenescore.geometry import overlap
from support.factories import pixel_box, write_raster, write_vector
from support.object_runs import ObjectRun, boxes, shape_scene


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", np.zeros((40, 50), np.uint8))


def voc_file(path, *objects):
    edges = "<xmin>{1}</xmin><ymin>{2}</ymin><xmax>{3}</xmax><ymax>{4}</ymax>"
    each = f"<object><name>{{0}}</name><bndbox>{edges}</bndbox></object>"
    path.write_text(f"<annotation>{''.join(each.format(*one) for one in objects)}</annotation>")
    return str(path)


def test_only_boxes_in_pixels_count_from_one(tmp_path, image):
    scene = {
        "truth": voc_file(tmp_path / "truth.xml", ("house", 10, 20, 13, 23)),
        "prediction": write_vector(tmp_path / "found.gpkg", boxes((9, 19, 13, 23)), score=[0.9]),
        "image": image,
    }
    assert ObjectRun(tmp_path, scene, object={"protocol": "voc"}).column("truth", "iou") == [1]
    assert ObjectRun(tmp_path, scene).column("truth", "iou") == [9 / 16]


def test_yolo_detections_meet_footprints_on_the_map(tmp_path, image):
    (tmp_path / "found.txt").write_text("0 0.3 0.25 0.2 0.25 0.9\n0 0.8 0.8 0.1 0.1 0.4\n")
    footprint = pixel_box(10, 5, 20, 15) - pixel_box(12, 7, 20, 15)
    truth = write_vector(tmp_path / "truth.gpkg", [footprint], to_crs=4326)
    run = ObjectRun(tmp_path, {"prediction": str(tmp_path / "found.txt"), "truth": truth, "image": image})
    assert (run.counts, run.column("truth", "iou")) == ((1, 1, 0), [pytest.approx(1)])
    assert run.column("truth", "area") == pytest.approx([36], rel=1e-3)


def test_voc_takes_the_classes_of_both_sides(tmp_path):
    (tmp_path / "found.csv").write_text(
        "class,score,xmin,ymin,xmax,ymax\nhouse,0.8,1,1,9,9\nshed,0.9,1,1,9,9\n"
    )
    scene = {
        "truth": voc_file(tmp_path / "t.xml", ("house", 1, 1, 9, 9)),
        "prediction": str(tmp_path / "found.csv"),
    }
    run = ObjectRun(tmp_path, scene, object={"protocol": "voc"})
    assert (run.counts, run.ap, list(run.summary["classes"])) == ((1, 1, 0), 1, ["house", "shed"])


def test_coco_boxes_or_outlines_are_compared_when_asked(tmp_path):
    own = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 20, 20]}
    dataset = {
        "images": [{"id": 1, "file_name": "a.png", "width": 50, "height": 50}],
        "categories": [{"id": 1, "name": "house"}],
        "annotations": [own | {"id": 1, "area": 200, "segmentation": [[0, 0, 20, 0, 0, 20]]}],
    }
    (tmp_path / "truth.json").write_text(json.dumps(dataset))
    (tmp_path / "found.json").write_text(
        json.dumps([own | {"score": 1, "segmentation": [[0, 0, 20, 0, 20, 20]]}])
    )
    scene = {"truth": str(tmp_path / "truth.json"), "prediction": str(tmp_path / "found.json")}
    for geometry, iou in (("box", 1), ("polygon", 1 / 3)):
        run = ObjectRun(tmp_path, scene, object={"protocol": "coco", "geometry": geometry})
        assert run.column("truth", "iou") == [pytest.approx(iou)]


def test_the_pixel_views_own_grid_changes_no_object_result(tmp_path):
    scene = shape_scene(tmp_path, boxes((0, 0, 3, 3), (9, 0, 19, 9)), boxes((0, 0, 3, 3), (30, 0, 39, 9)))
    options = {"object": {"protocol": "spacenet"}}
    both = ObjectRun(tmp_path, scene, views=["pixel", "object"], pixel={"resolution": 2}, **options)
    assert both.overall == ObjectRun(tmp_path, scene, **options).overall


def test_a_bow_tie_is_one_repaired_building(tmp_path):
    bow_tie = [shapely.Polygon([(0, 0), (9, 9), (9, 0), (0, 9)])]
    run = ObjectRun(tmp_path, shape_scene(tmp_path, bow_tie, bow_tie, crs=None))
    assert (run.counts, run.column("truth", "area")) == ((1, 0, 0), [40.5])
    assert "repaired 1 invalid footprint" in run.notes


def test_scenes_in_different_crss_share_one_layer(tmp_path):
    house = boxes((0, 0, 9, 9))
    scenes = [
        {"prediction": write_vector(tmp_path / f"{crs}.gpkg", house, to_crs=crs), "background": True}
        for crs in (32616, 3857)
    ]
    one, other = shapely.from_wkb(ObjectRun(tmp_path, scenes).column("detection", "geometry"))
    assert one.equals_exact(other, 1e-9)
    assert one.centroid.x == pytest.approx(-87, abs=1e-3)


def test_every_faulty_scene_is_named(tmp_path):
    parts = [shapely.MultiPolygon(boxes((0, 0, 5, 5), (9, 0, 15, 5)))]
    scenes = [shape_scene(tmp_path, parts, parts, name=f"chip{i}") for i in range(8)]
    with pytest.raises(InputError) as error:
        ObjectRun(tmp_path, scenes, cluster={"cores": 1})
    assert all(f"chip{i}-truth" in str(error.value) for i in range(8))


def test_overlaps_run_on_the_engines_workers(tmp_path, monkeypatch):
    houses = [pixel_box(9 * i, 0, 9 * i + 1, 1).buffer(3, quad_segs=i + 1) for i in range(40)]
    scene = shape_scene(tmp_path, houses, shapely.transform(houses, lambda xy: xy + 0.5))
    whole = ObjectRun(tmp_path, scene).column("truth", "iou")
    monkeypatch.setattr(overlap, "_WORTH_CUTTING", 20_000)
    monkeypatch.setattr(overlap, "_TASK_COST", 50_000)
    threads, by_edges = [], overlap._by_edges
    monkeypatch.setattr(overlap, "_by_edges", lambda task: threads.append(current_thread()) or by_edges(task))
    in_parts = ObjectRun(tmp_path, scene, cluster={"cores": 2}).column("truth", "iou")
    assert in_parts == pytest.approx(whole, abs=1e-9)
    assert len(threads) > 1 and main_thread() not in threads


def around_the_antimeridian(west):
    """Three houses in degrees, the middle one on it. Longitudes run from `west`."""
    houses = [shapely.box(x - 1e-4, -16, x + 1e-4, -15.9999) for x in (179.999, 180, 180.001)]
    return shapely.transform(houses, lambda xy: np.column_stack([(xy[:, 0] - west) % 360 + west, xy[:, 1]]))


@pytest.mark.parametrize(("truth", "prediction"), [(-180, 0), (0, -180), (-180, -180)])
@pytest.mark.parametrize("with_aoi", [False, True])
def test_longitudes_past_180_meet_negative_ones(tmp_path, truth, prediction, with_aoi):
    scene = shape_scene(tmp_path, *map(around_the_antimeridian, (truth, prediction)), crs="EPSG:4326")
    if with_aoi:
        halves = [shapely.box(179.9, -17, 180, -15), shapely.box(-180, -17, -179.9, -15)]
        scene["aoi"] = write_vector(tmp_path / "aoi.gpkg", halves, crs="EPSG:4326")
    run = ObjectRun(tmp_path, scene)
    assert run.counts == (3, 0, 0)
    assert run.column("truth", "area") == pytest.approx([236.9] * 3, rel=1e-3)


def test_a_layer_in_degrees_keeps_a_house_on_the_antimeridian_whole(tmp_path):
    house = around_the_antimeridian(0)[1:2]
    files = [write_vector(tmp_path / f"{crs}.gpkg", house, crs=4326, to_crs=crs) for crs in (32760, 32701)]
    run = ObjectRun(tmp_path, [{"prediction": file, "background": True} for file in files])
    assert shapely.area(shapely.from_wkb(run.column("detection", "geometry"))) == pytest.approx([2e-8] * 2)


@pytest.mark.parametrize("crs", [4326, 3857])
def test_a_countrys_ground_has_its_true_area(tmp_path, crs):
    country = shapely.box(10, 45, 20, 55) - shapely.box(11, 52, 15, 54)
    house = write_vector(tmp_path / "house.gpkg", [shapely.box(15, 50, 15.001, 50.001)], crs=4326, to_crs=crs)
    aoi = write_vector(tmp_path / "aoi.gpkg", [country], crs=4326)
    true, _ = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(country.segmentize(0.01))
    run = ObjectRun(tmp_path, {"prediction": house, "truth": house, "aoi": aoi})
    assert run.overall["area_km2"] == pytest.approx(abs(true) / 1e6, rel=1e-4)


def test_shapes_of_unlisted_classes_are_noted(tmp_path):
    houses = boxes((0, 0, 9, 9), (20, 0, 29, 9), (40, 0, 49, 9))
    truth = write_vector(tmp_path / "truth.gpkg", houses, **{"class": ["house", "shed", None]})
    run = ObjectRun(tmp_path, {"prediction": truth, "truth": truth}, classes=["house"])
    assert "footprints of a class that `classes` doesn't list are left out: (blank)" in run.notes
    assert "shed" in run.notes
