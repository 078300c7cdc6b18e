"""Metrics over scenes, tags, regions, classes and background scenes."""

import numpy as np
import pytest
import shapely

from scenescore.errors import InputError
from scenescore.stages.match import gathering as object_gathering
from support.factories import pixel_box, write_raster, write_vector
from support.object_runs import ObjectRun, boxes, counts, shape_scene

ROW = boxes(*((x, 0, x + 8, 8) for x in range(0, 60, 10)))


def test_background_scenes_count_and_a_clean_one_is_clean(tmp_path):
    image = write_raster(tmp_path / "image.tif", np.zeros((100, 100), np.uint8))
    scenes = [
        shape_scene(tmp_path, ROW[:2], ROW[:2], [0.8, 0.6], name="town", image=image, tags={"land": "built"}),
        shape_scene(tmp_path, [], ROW[:1], [0.7], name="rocks", image=image, tags={"land": "wild"}),
        shape_scene(tmp_path, [], [], name="sand", image=image, tags={"land": "wild"}),
    ]
    run = ObjectRun(tmp_path, scenes)
    assert (run.counts, run.ap) == ((2, 1, 0), pytest.approx((1 + 2 / 3) / 2))
    assert run.overall["at"][0]["false_alarms_per_km2"] == pytest.approx(1 / 0.03, rel=1e-3)
    assert [scene["background"] for scene in run.summary["scenes"].values()] == [False, True, True]
    assert run.summary["scenes"]["sand"]["object"]["at"][0]["f1"] is None
    background = run.summary["background"]["object"]
    assert (background["scenes"], background["clean"], background["false_positives"]) == (2, 1, 1)
    assert background["false_positives_per_km2"] == pytest.approx(50, rel=1e-3)
    assert background["without"]["mean_average_precision"] == 1
    groups = run.summary["groups"]["land"]
    assert {name: counts(group["object"]) for name, group in groups.items()} == {
        "built": (2, 0, 0),
        "wild": (0, 1, 0),
    }


@pytest.mark.parametrize("protocol", ["default", "voc", "coco"])
def test_scene_order_changes_nothing(tmp_path, protocol):
    scenes = [
        shape_scene(tmp_path, ROW[:count], ROW[1:], [0.5] * 5, name=f"chip{count}") for count in (1, 4, 6, 2)
    ]
    forward, backward = (
        ObjectRun(tmp_path, some, object={"protocol": protocol}) for some in (scenes, scenes[::-1])
    )
    assert forward.overall == backward.overall
    assert forward.summary["scenes"] == backward.summary["scenes"]


def test_regions_keep_a_match_together_and_count_a_border_once(tmp_path):
    truths, found = boxes((11, 0, 27, 8), (16, 20, 24, 28)), boxes((13, 0, 29, 8), (30, 30, 38, 38))
    districts = boxes((-9, -9, 20, 10), (-9, 10, 20, 99), (20, -9, 99, 99), (200, 0, 300, 99))
    regions = write_vector(tmp_path / "regions.gpkg", districts, name=["west", "west", "east", "far"])
    image = write_raster(tmp_path / "image.tif", np.zeros((40, 50), np.uint8))
    run = ObjectRun(
        tmp_path, shape_scene(tmp_path, truths, found, image=image), regions={"path": regions, "by": "name"}
    )
    groups = {name: group["object"] for name, group in run.summary["groups"]["name"].items()}
    assert {name: counts(group) for name, group in groups.items()} == {"west": (1, 0, 0), "east": (0, 1, 1)}
    assert [groups[name]["area_km2"] for name in ("west", "east")] == pytest.approx(
        [800e-6, 1200e-6], rel=1e-3
    )


def labelled(folder, true_classes, found_classes):
    scores = np.linspace(0.9, 0.4, len(found_classes))
    truths, found = ROW[: len(true_classes)], ROW[: len(found_classes)]
    return {
        "truth": write_vector(folder / "truth.parquet", truths, **{"class": true_classes}),
        "prediction": write_vector(folder / "found.parquet", found, score=scores, **{"class": found_classes}),
    }


def test_classes_are_matched_apart_and_confused_together(tmp_path):
    scene = labelled(
        tmp_path, ["house", "house", "shed", "shed", "car"], ["house", "shed", "shed", "car", "house", "barn"]
    )
    run = ObjectRun(tmp_path, scene, classes=["house", "shed", "barn"])
    classes = {name: one["object"] for name, one in run.summary["classes"].items()}
    assert [counts(one) for one in classes.values()] == [(1, 1, 1), (1, 1, 1), (0, 1, 0)]
    assert [one["mean_average_precision"] for one in classes.values()] == [0.5, 0.25, None]
    assert (run.counts, run.ap) == ((2, 3, 2), 0.375)
    assert run.overall["confusion"] == {
        "labels": ["house", "shed", "barn", "background"],
        "counts": [[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 1, 0]],
    }
    assert run.column("truth", "kind") == [None, "wrong_class", None, "missed"]
    assert ObjectRun(tmp_path, scene).counts == (5, 1, 0)


def test_class_names_that_cannot_meet_are_an_error(tmp_path):
    with pytest.raises(InputError, match="share no listed class"):
        ObjectRun(tmp_path, labelled(tmp_path, ["house"], ["0"]), classes=["house", "shed"])
    with pytest.raises(InputError, match="class_column"):
        ObjectRun(tmp_path, shape_scene(tmp_path, ROW, ROW), classes=["house", "shed"])


def test_a_score_band_for_each_class(tmp_path):
    scores = np.zeros((2, 10, 30), np.float32)
    scores[0, :8, :8] = scores[1, :8, 10:18] = scores[1, :8, 20:28] = 0.8
    scene = labelled(tmp_path, ["house", "house", "shed"], []) | {
        "prediction": write_raster(tmp_path / "p.tif", scores)
    }
    run = ObjectRun(tmp_path, scene, classes=["house", "shed"])
    assert run.overall["confusion"]["counts"] == [[1, 1, 0], [0, 1, 0], [0, 0, 0]]


def test_a_multipart_feature_is_one_object_unless_exploded(tmp_path):
    feature = shapely.MultiPolygon([ROW[0] - pixel_box(2, 2, 6, 6), ROW[1]])
    scene = shape_scene(tmp_path, [feature], [feature])
    for explode, expected in ((False, 1), (True, 2)):
        both = {role: {"path": scene[role], "explode": explode} for role in ("truth", "prediction")}
        assert ObjectRun(tmp_path, both).counts == (expected, 0, 0)


def test_long_curves_are_thinned_to_exact_points(tmp_path):
    rng = np.random.default_rng(0)
    found = np.array(boxes(*((x, y, x + 8, y + 8) for x in range(0, 600, 10) for y in range(0, 600, 10))))
    scores = rng.random(len(found))
    real = rng.random(len(found)) < scores
    curves = ObjectRun(tmp_path, shape_scene(tmp_path, found[real], found, scores)).table("object_curves")
    points = [point for point in curves.to_pylist() if point["scope"] == "overall"]
    assert 500 < len(points) <= 2000
    for point in points[::37] + points[-1:]:
        above = scores >= point["threshold"]
        assert (point["tp"], point["fp"], point["fn"]) == (
            (above & real).sum(),
            (above & ~real).sum(),
            (~above & real).sum(),
        )
    assert points[-1]["recall"] == 1


def test_many_scenes_and_large_ones_are_spread_without_change(tmp_path, monkeypatch):
    scenes = [shape_scene(tmp_path, ROW[: i % 6], ROW[i % 4 :], name=f"chip{i}") for i in range(9)]
    packed = ObjectRun(tmp_path, scenes, cluster={"cores": 1})
    rows = packed.table("objects").to_pylist()
    monkeypatch.setattr(object_gathering, "_MANY_SHAPES", 3)
    apart = ObjectRun(tmp_path, scenes, cluster={"cores": 3})
    assert (apart.summary["scenes"], apart.table("objects").to_pylist()) == (packed.summary["scenes"], rows)
    assert packed.counts[0] == sum(max(i % 6 - i % 4, 0) for i in range(9))
