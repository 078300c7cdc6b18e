import json

import numpy as np
import pytest
import shapely
from pycocotools.mask import encode

from scenescore.config.schema import ObjectOptions, Source
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef
from scenescore.io.vector import read_features, read_scenes, source_to_compare
from scenescore.io.vector.vector import Vector
from support.vector_reads import areas, header, read, refusal, saved

MASK = {"counts": [22, 3, 17, 3, 555], "size": [20, 30]}  # columns 1 and 2, rows 2 to 4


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
    vector = Vector(Source(path=path), class_ids=(("7", "house"),))
    features, starts = read_scenes(vector, ["10", "100", "9"], Georef(None))
    assert (features.scores.tolist(), starts.tolist()) == ([0.1, 0.3, 0.2], [0, 2, 2, 3])
    assert features.labels.tolist() == ["house"] * 3


def test_outlines_are_read_unless_boxes_are_preferred(truth):
    triangles = [[1, 2, 5, 2, 5, 4], [1, 6, 5, 6, 5, 8]]
    path = truth(
        *(annotation(segmentation=one) for one in (triangles, triangles[0], [])),
        annotation(iscrowd=1, segmentation=MASK),
    )
    outlines = read(path)
    assert areas(outlines) == outlines.stated_area.tolist() == [8, 4, 24, 6]
    assert not header(path).box_format and not outlines.repaired.any()
    boxes = source_to_compare(Source(path=path), ObjectOptions(geometry="box"))
    assert areas(read_features(Vector(boxes), Georef(None))) == [24] * 4


def test_a_mask_gives_the_box_that_its_annotation_lacks(truth):
    path = truth(annotation(segmentation=MASK), annotation(segmentation=MASK, bbox=None))
    assert read(path, geometry_column="bbox").shapes.bounds.tolist() == [[1, 2, 5, 8], [1, 2, 3, 5]]


def test_masks_become_valid_outlines_of_their_pixels(truth):
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:20, :30]
    masks = [(rows + columns) % 2 == 0, *(rng.random((20, 30)) < share for share in np.linspace(0, 1, 21))]
    written = []
    for number, mask in enumerate(masks):
        if number % 2:
            counts = encode(np.asfortranarray(mask, "uint8"))["counts"].decode()
        else:
            changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
            counts = np.diff(changes, prepend=0, append=600).tolist()
            counts[1:2] = [1, 0, counts[1] - 1]  # a run may be written in two pieces
        written.append(annotation(segmentation={"size": [20, 30], "counts": counts}))
    outlines = to_geos(read(truth(*written)).shapes)
    for outline, mask in zip(outlines, masks, strict=True):
        assert outline.area == mask.sum() and (outline.is_valid or not mask.any())
        assert (shapely.contains_xy(outline, columns + 0.5, rows + 0.5) == mask).all()


def test_the_masks_of_one_image_share_a_size(tmp_path):
    results = [annotation(segmentation=MASK), annotation(segmentation=MASK | {"size": [30, 20]})]
    assert "features 0 and 1 differ in `size`" in refusal(saved(tmp_path / "a.json", json.dumps(results)))


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"image_id": 3}, "image 3, which `images` doesn't list"),
        ({"bbox": [1, 2, 3]}, "no `bbox` of four numbers"),
        ({"bbox": [1, 2, -3, 4]}, "negative width"),
        ({"bbox": [1, 2, float("nan"), 4]}, "feature 1 is malformed"),
        ({"segmentation": [[1, 2, 3, 4, 5]]}, "odd number"),
        ({"segmentation": [[0] * 10 + [1] * 20] * 20}, "feature 1 lists a mask's pixels"),
        (
            {"segmentation": MASK | {"size": [30, 20]}},
            "feature 1 has 20 × 30 pixels, and its image has 30 × 20",
        ),
        ({"segmentation": MASK | {"size": [10**9, 10**9]}}, "feature 1 claims 1,000,000,000 × 1,000,000,000"),
        ({"segmentation": MASK | {"size": [20.5, 30]}}, "feature 1 has no `size`"),
        ({"segmentation": MASK | {"size": [20]}}, "feature 1 is malformed"),
        ({"segmentation": {"counts": [600]}}, "feature 1 has no `size`"),
        ({"segmentation": MASK | {"counts": ""}}, "feature 1 add up to 0 pixels"),
        ({"segmentation": MASK | {"counts": [22, 3]}}, "feature 1 add up to 25 pixels"),
        ({"segmentation": MASK | {"counts": [601, -1]}}, "feature 1 has -1 among"),
        *(
            ({"segmentation": MASK | {"counts": text}}, "feature 1 has `counts` that are not")
            for text in ("b'hb0'", "hb", "O", "hé0", "o" * 20 + "0")
        ),
        ({"score": 0.5}, "feature 0 has nothing in the column 'score'"),
    ],
)
def test_faults_are_named(truth, wrong, cause):
    assert cause in refusal(truth(annotation(), annotation() | wrong))


def test_no_results_are_no_detections(tmp_path):
    assert len(read(saved(tmp_path / "a.json", "[]"), scene="9")) == 0
