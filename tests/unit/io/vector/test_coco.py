import json

import pytest

from scenescore.config.schema import Source
from scenescore.geometry.grid import Georef
from scenescore.io.vector import prefer_boxes, read_features, read_scenes
from scenescore.io.vector.vector import Vector
from support.vector_reads import areas, header, read, refusal, saved

MASK = {"counts": "abc", "size": [9, 9]}


def annotation(image_id=10, **more):
    return {"image_id": image_id, "category_id": 7, "bbox": [1, 2, 4, 6], **more}


@pytest.fixture
def truth(tmp_path):
    def write(*annotations):
        images = [
            {"id": i, "file_name": f"val\\town {i}.tif", "height": 20, "width": 30} for i in (10, 9, 100)
        ]
        categories = [{"id": 7, "name": "house"}, {"id": 0, "name": "shed"}]
        document = {"images": images, "categories": categories, "annotations": annotations}
        return saved(tmp_path / "truth.json", json.dumps(document))

    return write


def test_truth_lists_its_images_and_classes(truth):
    path = truth(annotation(area=5), annotation(9, iscrowd=1, segmentation=MASK, category_id=0))
    described, features = header(path), read(path)
    assert described.scene_names == ("9", "10", "100")
    assert (described.scene_aliases["town 9"], described.image_sizes["100"]) == ("9", (20, 30))
    assert (described.class_names, described.box_format, described.has_scores) == (
        ("house", "shed"),
        True,
        False,
    )
    assert features.shapes.bounds.tolist() == [[1, 2, 5, 8]] * 2
    assert features.labels.tolist() == ["house", "shed"]
    assert (features.crowd.tolist(), features.stated_area.tolist()) == ([False, True], [5, 24])


def test_results_meet_the_truths_names_and_keep_boxes_without_area(tmp_path):
    results = [annotation(score=0.1), annotation("9", score=0.2), annotation(score=0.3, bbox=[1, 1, 0, 5])]
    path = saved(tmp_path / "results.json", json.dumps(results))
    assert header(path).scene_names == ("9", "10")
    vectors = [Vector(Source(path=path), name, None, (("7", "house"),)) for name in ("10", "100", "9")]
    features, starts = read_scenes(vectors, [Georef(None)] * 3)
    assert (features.scores.tolist(), starts.tolist()) == ([0.1, 0.3, 0.2], [0, 2, 2, 3])
    assert features.labels.tolist() == ["house"] * 3


def test_scenes_of_several_files_are_read_in_turn(truth, tmp_path):
    many = Source(path=truth(annotation(), annotation(9), annotation(9)))
    one = Source(path=saved(tmp_path / "one.json", json.dumps([annotation(1)])))
    vectors = [Vector(many, "9"), Vector(one), Vector(many, "10")]
    features, starts = read_scenes(vectors, [Georef(None)] * 3)
    assert (features.ids.tolist(), starts.tolist()) == ([1, 2, 0, 0], [0, 2, 3, 4])


def test_outlines_are_read_unless_boxes_are_preferred(truth):
    triangles = [[1, 2, 5, 2, 5, 4], [1, 6, 5, 6, 5, 8]]
    path = truth(
        *(annotation(segmentation=one) for one in (triangles, triangles[0], [])),
        annotation(iscrowd=1, segmentation=MASK),
    )
    outlines = read(path)
    assert areas(outlines) == outlines.stated_area.tolist() == [8, 4, 24, 24]
    assert not header(path).box_format and not outlines.repaired.any()
    assert areas(read_features(prefer_boxes(Vector(Source(path=path))), Georef(None))) == [24] * 4


def test_a_run_length_mask_is_refused_unless_its_box_is_asked_for(truth):
    path = truth(annotation(), annotation(segmentation=MASK))
    assert "feature 1 is a run-length mask" in refusal(path)
    assert areas(read(path, geometry_column="bbox")) == [24, 24]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"image_id": 3}, "image 3, which `images` doesn't list"),
        ({"bbox": [1, 2, 3]}, "no `bbox` of four numbers"),
        ({"bbox": [1, 2, -3, 4]}, "negative width"),
        ({"bbox": [1, 2, float("nan"), 4]}, "feature 1 is malformed"),
        ({"segmentation": [[1, 2, 3, 4, 5]]}, "odd number"),
        ({"score": 0.5}, "feature 0 has nothing in the column 'score'"),
    ],
)
def test_faults_are_named(truth, wrong, cause):
    assert cause in refusal(truth(annotation(), annotation() | wrong))


def test_no_results_are_no_detections(tmp_path):
    assert len(read(saved(tmp_path / "a.json", "[]"), scene="9")) == 0
