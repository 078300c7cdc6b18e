"""`object.dissolve`, against GEOS's union."""

import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from shapely import affinity, box

import scenescore
from scenescore.errors import InputError
from support.factories import METRE_GRID, UTM, write_raster
from support.partitions import assert_same_run, use_partitions

X, Y = METRE_GRID.c, METRE_GRID.f
HOUSES = [box(10 * n, -35, 10 * n + 10, -20) for n in range(6)]
BLOCK = [box(0, -35, 60, -20)]


def layer(shapes, **columns):
    return gpd.GeoDataFrame(columns, geometry=gpd.GeoSeries(shapes, crs=UTM).translate(X, Y))


def counts(result):
    at = result.summary["overall"]["object"]["at"][0]
    return at["tp"], at["fp"], at["fn"]


def rows(result, role):
    found = [row for row in result.tables["objects"].to_pylist() if row["role"] == role]
    return [row | {"geometry": shapely.from_wkb(row["geometry"])} for row in found]


@pytest.fixture
def saved(tmp_path):
    def save(**inputs):
        for role, given in inputs.items():
            if isinstance(given, gpd.GeoDataFrame):
                inputs[role] = tmp_path / f"{role}.parquet"
                given.to_parquet(inputs[role])
        return inputs

    return save


@pytest.fixture
def joined(score, saved):
    def run(prediction, truth, scene=(), classes=None, **options):
        inputs = saved(prediction=prediction, truth=truth, **dict(scene))
        return score(inputs, object={"dissolve": True, **options}, classes=classes)

    return run


@pytest.mark.parametrize("geometry", ["auto", "polygon", "box"])
def test_a_block_matches_its_houses_on_either_side(joined, geometry):
    assert counts(joined(layer(BLOCK), layer(HOUSES), geometry=geometry)) == (1, 0, 0)
    assert counts(joined(layer(HOUSES), layer(BLOCK), geometry=geometry)) == (1, 0, 0)


def test_a_note_names_the_key_when_most_errors_are_merges(score, saved):
    notes = score(saved(prediction=layer(BLOCK), truth=layer(HOUSES))).summary["notes"]
    assert any("object.dissolve" in note for note in notes)
    notes = score(saved(prediction=layer(HOUSES), truth=layer(BLOCK))).summary["notes"]
    assert any("detections are split" in note for note in notes)
    notes = score(saved(prediction=layer(HOUSES[:1]), truth=layer(HOUSES))).summary["notes"]
    assert not any("object.dissolve" in note for note in notes)


@pytest.mark.parametrize(
    ("other", "objects"),
    [
        (box(10, 10, 20, 20), 2),
        (box(9.97, 9.97, 20, 20), 2),
        (shapely.Polygon([(10, 5), (20, 0), (20, 10)]), 2),
        (box(10.2, 0, 20, 10), 2),
        (box(10.05, 0, 20, 10), 1),
        (box(10, 9, 20, 19), 1),
        (box(8, 8, 20, 20), 1),
        (box(4, 4, 4.1, 4.1), 1),
    ],
)
def test_walls_and_overlaps_join_and_corners_do_not(joined, other, objects):
    truth = layer([affinity.rotate(shape, 20, (0, 0)) for shape in (box(0, 0, 10, 10), other)])
    assert len(rows(joined(layer(BLOCK), truth), "truth")) == objects


def test_rounded_walls_leave_no_sliver_and_a_courtyard_stays(joined):
    ring = [box(0, 0, 30, 9), box(1, 9, 9, 21), box(21, 9, 29, 21), box(0, 21, 30, 30)]
    exact = layer([affinity.rotate(shape, 33, (0, 0)) for shape in ring])
    degrees = exact.to_crs(4326)
    degrees.geometry = shapely.transform(degrees.geometry.to_numpy(), lambda xy: xy.round(7))
    (truth,) = rows(joined(exact, degrees.set_crs(4326)), "truth")
    assert len(truth["geometry"].interiors) == 1
    assert truth["iou"] > 0.995


def test_weak_small_and_unlike_detections_bridge_nothing(joined):
    shapes, truth = [HOUSES[0], box(10, -30, 20, -29), HOUSES[2]], [HOUSES[0], HOUSES[2]]
    found = layer(shapes, score=[0.8, 0.1, 0.9])
    (whole,) = rows(joined(found, layer(truth)), "detection")
    assert (whole["id"], whole["score"]) == (0, 0.9)
    assert counts(joined(found, layer(truth), min_score=0.5)) == (2, 0, 0)
    assert counts(joined(found, layer(truth), min_detection_area=20)) == (2, 0, 0)
    named = layer(shapes, **{"class": list("aba")}), layer(truth, **{"class": list("aa")})
    assert counts(joined(*named, classes=["a", "b"])) == (2, 1, 0)


def test_min_area_and_the_edge_judge_the_joined_shape(joined):
    assert counts(joined(layer(BLOCK), layer(HOUSES), min_area=200)) == (1, 0, 0)
    assert counts(joined(layer(BLOCK), layer(HOUSES), min_area=1000)) == (0, 0, 0)
    result = joined(layer(BLOCK), layer(HOUSES), {"aoi": layer([box(-5, -50, 22, 0)])})
    assert counts(result) == (1, 0, 0)
    assert rows(result, "truth")[0]["iou"] == pytest.approx(1)


def test_instances_join_along_a_pixel_but_not_across_one(joined, tmp_path):
    ids = np.zeros((8, 12), np.uint16)
    ids[1:4, 1:4], ids[3:6, 4:6], ids[6:8, 6:8], ids[1:4, 7:9] = 1, 2, 3, 4
    fine = METRE_GRID @ METRE_GRID.scale(0.05)
    raster = {"path": write_raster(tmp_path / "ids.tif", ids, transform=fine), "kind": "instances"}
    assert counts(joined(raster, raster)) == (3, 0, 0)


def test_masks_join_but_not_with_a_crowd_or_across_a_pixel(joined, tmp_path):
    def strip(left, right, **keys):
        ring = [left, 10, right, 10, right, 30, left, 30]
        return {"id": left, "image_id": 1, "category_id": 1, "segmentation": [ring], **keys}

    truth = {
        "images": [{"id": 1, "file_name": "a.png", "width": 100, "height": 50}],
        "categories": [{"id": 1, "name": "house"}],
        "annotations": [strip(1, 10), strip(10, 20), strip(20, 60, iscrowd=1), strip(70, 80), strip(81, 90)],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "found.json").write_text(json.dumps([strip(1, 20, score=0.9)]))
    result = joined(tmp_path / "found.json", tmp_path / "truth.json", protocol="coco", geometry="mask")
    assert counts(result) == (1, 0, 2)


def test_tune_joins_the_truth_and_refuses_detections_that_touch(saved):
    def tune(shapes):
        scene = saved(prediction=layer(shapes, score=[0.9] * len(shapes)), truth=layer(HOUSES))
        return scenescore.tune({"scenes": [scene], "object": {"dissolve": True}})

    assert tune(BLOCK)["best"]["f1"] == 1
    with pytest.raises(InputError, match="6 detections touch"):
        tune(HOUSES)


@pytest.mark.parametrize(("seed", "options"), [(0, {"min_score": 0.2}), (1, {"max_detections": 20})])
def test_partitions_change_nothing_and_geos_agrees(joined, monkeypatch, tmp_path, seed, options):
    random = np.random.default_rng(seed)
    cells = np.argwhere(random.random((2, 18, 18)) < 0.45)
    paths, unions = [], []
    for side, gap in ((0, 0.04), (1, 0)):
        x, y = random.permutation(cells[cells[:, 0] == side, 1:] * 8.0).T
        shapes = layer(shapely.box(x, y, x + 8 - gap, y + 8 - gap))
        if not side:
            shapes["score"] = random.random(len(x))
        shapes.to_parquet(path := tmp_path / f"{side}.parquet")
        paths.append(path)
        unions.append(shapely.get_parts(shapes.union_all()))
    whole = joined(*paths, geometry="polygon", **options)
    truths = [row["geometry"] for row in rows(whole, "truth")]
    assert len(truths) == len(unions[1])
    assert all(shapely.equals(unions[1], truth).any() for truth in truths)
    use_partitions(monkeypatch, 40)
    scene = dict(zip(("prediction", "truth"), paths, strict=True))
    config = {"scenes": [scene], "object": {"dissolve": True, "geometry": "polygon", **options}}
    assert_same_run(scenescore.run(config | {"output": tmp_path / "parts", "report": False}), whole)
