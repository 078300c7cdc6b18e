"""Run-length masks and `geometry: mask`, against pycocotools and counted pixels."""

import json

import numpy as np
import pytest
import shapely
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from scenescore.errors import InputError
from scenescore.stages.match import gathering
from support.factories import pixel_box, write_raster, write_vector

HEIGHT, WIDTH = 110, 130


def encoded(mask):
    return {
        "size": list(mask.shape),
        "counts": coco.encode(np.asfortranarray(mask, "uint8"))["counts"].decode(),
    }


def files(folder, truths, found, images=1, classes=("building",), size=(HEIGHT, WIDTH)):
    dataset = {
        "info": {},
        "images": [{"id": image, "height": size[0], "width": size[1]} for image in range(images)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "annotations": [
            {"id": number, "image_id": 0, "category_id": 1} | truth for number, truth in enumerate(truths, 1)
        ],
    }
    (folder / "truth.json").write_text(json.dumps(dataset))
    results = [{"image_id": 0, "category_id": 1, "score": 0.5} | result for result in found]
    (folder / "prediction.json").write_text(json.dumps(results))
    return {
        role: {"path": str(folder / f"{role}.json"), "duplicates": "keep"} for role in ("truth", "prediction")
    }


def random_files(folder, seed, with_boxes):
    """Polygons that may cross themselves and the edge, and masks with holes, specks or no pixels."""
    rng = np.random.default_rng(seed)

    def segmentation(ring, as_mask):
        polygons = [ring.round(1).ravel().tolist()]
        if not as_mask:
            return polygons
        pixels = coco.decode(coco.frPyObjects(polygons, HEIGHT, WIDTH))[..., 0] > 0
        return encoded((pixels ^ (rng.random(pixels.shape) < rng.choice([0, 0.002]))) & (rng.random() > 0.1))

    truths, found = [], []
    for _ in range(30):
        radius, angles = rng.choice([1, 8, 25, 70]), np.arange(7) * 0.9 + rng.normal(0, 0.5, 7)
        ring = rng.uniform(0, HEIGHT, 2) + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        owner = {"image_id": int(rng.integers(4)), "category_id": int(rng.integers(1, 3))}
        crowd = int(rng.random() < 0.15)
        stated = {"area": 2.5 * radius**2, "iscrowd": crowd, "bbox": [*ring.min(0), *np.ptp(ring, axis=0)]}
        truths.append(owner | stated | {"segmentation": segmentation(ring, crowd or rng.random() < 0.3)})
        for _ in range(rng.integers(4)):
            moved = ring + rng.normal(0, 0.08 * radius, ring.shape)
            result = {"segmentation": segmentation(moved, not with_boxes or rng.random() < 0.5)}
            result |= {"bbox": [*moved.min(0), *np.ptp(moved, axis=0)]} if with_boxes else {}
            found.append(owner | result | {"score": int(rng.integers(1, 9)) / 8})
    return files(folder, truths, found, 5, ("house", "shed"))


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.parametrize("with_boxes", [False, True])
@pytest.mark.parametrize(("seed", "geometry"), [(0, "auto"), (1, "auto"), (2, "mask"), (3, "box")])
def test_the_twelve_statistics(tmp_path, score, seed, geometry, with_boxes):
    scene = random_files(tmp_path, seed, with_boxes)
    truth = COCO(scene["truth"]["path"])
    evaluation = COCOeval(
        truth, truth.loadRes(scene["prediction"]["path"]), "bbox" if geometry == "box" else "segm"
    )
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    overall = score(scene, object={"protocol": "coco", "geometry": geometry}).summary["overall"]["object"]
    assert overall["geometry"] == geometry.replace("auto", "mask")
    assert [-1 if value is None else value for value in overall["coco"]] == pytest.approx(
        evaluation.stats, abs=1e-9
    )


def test_masks_are_the_same_in_any_packs(tmp_path, score, monkeypatch):
    scene = random_files(tmp_path, 0, with_boxes=False)
    whole = score(scene, object={"protocol": "coco"})
    monkeypatch.setattr(gathering, "_SHARED_SCENES_PER_PACK", 2)
    packed = score(scene, object={"protocol": "coco"})
    for key in ("overall", "notes"):
        assert packed.summary[key] == whole.summary[key]
    assert packed.tables["objects"] == whole.tables["objects"]


def counts(result, view):
    return [result.summary["overall"][view]["at"][0][key] for key in ("tp", "fp", "fn")]


def test_both_views_and_the_table_have_holes_corners_and_empty_masks(tmp_path, score):
    yard, inner, corners, crowd, empty = np.zeros((5, 12, 12), bool)
    yard[:7, :7], yard[2:5, 2:5], inner[3, 3], crowd[8:, :2] = True, False, True, True
    corners[10, 10] = corners[11, 11] = True
    truths = [
        {"segmentation": encoded(mask), "iscrowd": mask is crowd} for mask in (yard, inner, corners, crowd)
    ]
    found = [{"segmentation": encoded(mask)} for mask in (yard, corners, crowd, empty)]
    scene = files(tmp_path, truths, found, size=(12, 12))
    result = score(scene, views=["pixel", "object"], object={"protocol": "coco"})
    assert (counts(result, "pixel"), counts(result, "object")) == ([42, 0, 1], [2, 1, 1])
    shapes = result.objects.query("role == 'detection'").geometry.tolist()
    assert shapes[0].equals(shapely.box(0, 0, 7, 7) - shapely.box(2, 2, 5, 5))
    assert shapes[1].equals(shapely.box(10, 10, 11, 11) | shapely.box(11, 11, 12, 12))
    assert shapes[3].area == 0


def test_masks_without_pixels_are_no_repeats_of_each_other(tmp_path, score):
    empty = [{"segmentation": encoded(np.zeros((HEIGHT, WIDTH)))}] * 2
    scene = {role: file["path"] for role, file in files(tmp_path, empty, empty).items()}
    assert counts(score(scene, object={"protocol": "coco"}), "object") == [0, 2, 2]


@pytest.mark.parametrize("geometry", ["mask", "box"])
def test_a_mask_without_pixels_is_near_nothing(tmp_path, score, geometry):
    empty, middle = np.zeros((2, HEIGHT, WIDTH))
    middle[50:60, 60:70] = 1
    sides = [
        [{"segmentation": encoded(mask), "image_id": image} for image, mask in enumerate(masks)]
        for masks in ([empty, middle, empty, middle], [middle, empty, empty, middle])
    ]
    result = score(files(tmp_path, *sides, images=4), object={"max_distance": 9, "geometry": geometry})
    assert counts(result, "object") == [1, 3, 3]


def test_each_image_keeps_its_size_among_images_without_results(tmp_path, score):
    """The truth reaches past the narrow images, where its mask ends."""
    widths, mask = [8, 4, 8, 4, 8, 4], np.ones((4, 8))
    truths = [{"segmentation": [[0, 0, 8, 0, 8, 4, 0, 4]], "image_id": image} for image in range(6)]
    found = [{"segmentation": encoded(mask[:, : widths[image]]), "image_id": image} for image in (1, 2, 4, 5)]
    scene = files(tmp_path, truths, found)
    dataset = json.loads((tmp_path / "truth.json").read_text())
    dataset["images"] = [{"id": image, "height": 4, "width": width} for image, width in enumerate(widths)]
    (tmp_path / "truth.json").write_text(json.dumps(dataset))
    rows = score(scene, object={"protocol": "coco"}).objects.query("role == 'truth'")
    assert rows["area"].tolist() == [4 * width for width in widths]
    assert rows["iou"].tolist() == [0, 1, 1, 0, 1, 1]


def test_a_result_of_another_size_than_its_image_is_named(tmp_path, score):
    scene = files(tmp_path, [{"bbox": [0, 0, 4, 4]}], [{"segmentation": encoded(np.ones((28, 28)))}])
    with pytest.raises(InputError, match=r"prediction.json.*feature 0 has 28 × 28 pixels.*130 × 110"):
        score(scene)


def test_footprints_become_the_pixels_of_their_scene(tmp_path, score):
    scene = {
        "prediction": write_vector(tmp_path / "p.gpkg", [pixel_box(0.6, 0.6, 3.4, 3.4)]),
        "truth": write_vector(
            tmp_path / "t.gpkg", [pixel_box(1.4, 1.4, 2.6, 2.6), pixel_box(4, 4, 4.2, 4.2)]
        ),
    }
    options = {"geometry": "mask", "iou_thresholds": [1]}
    with pytest.raises(InputError, match="give the scene an `image`"):
        score(scene, object=options)
    scene["image"] = write_raster(tmp_path / "i.tif", np.zeros((3, 6, 6), "uint8"))
    assert counts(score(scene, object=options), "object") == [1, 0, 1]


@pytest.mark.parametrize("protocol", ["coco", "voc"])
def test_one_class_under_two_numbers_is_one_class(tmp_path, score, protocol):
    box = {"bbox": [1, 1, 9, 9]}
    result = score(files(tmp_path, [box], [box | {"category_id": 0}]), object={"protocol": protocol})
    assert counts(result, "object") == [1, 0, 0]
    assert any("'building' and the prediction's is '0'" in note for note in result.summary["notes"])


def test_categories_that_count_from_0_beside_a_truth_from_1_are_noted(tmp_path, score):
    boxes = [{"bbox": [1, 1, 9, 9]}, {"bbox": [21, 1, 9, 9]}]
    truths, found = ([box | {"category_id": at} for at, box in enumerate(boxes, first)] for first in (1, 0))
    result = score(files(tmp_path, truths, found, classes=("house", "shed")), object={"protocol": "coco"})
    assert counts(result, "object") == [0, 2, 2]
    assert any(note.startswith("the truth lists no class 0,") for note in result.summary["notes"])


@pytest.mark.parametrize("category", [0, 2])
def test_a_truth_that_lists_two_classes_keeps_them_apart(tmp_path, score, category):
    box = {"bbox": [1, 1, 9, 9]}
    scene = files(tmp_path, [box], [box | {"category_id": category}], classes=("house", "shed"))
    with pytest.raises(InputError, match="share no listed class"):
        score(scene, object={"protocol": "coco"})


def test_a_note_says_why_segmentations_are_compared_as_boxes(tmp_path, score):
    mask = np.tri(HEIGHT, WIDTH, dtype="uint8")
    results = tmp_path / "results.json"
    results.write_text(json.dumps([{"image_id": 1, "score": 1, "segmentation": encoded(mask)}]))
    truth = tmp_path / "1.txt"
    truth.write_text("0 0 110 110 0 110 0 50 building 0\n")
    scene = {"prediction": str(results), "truth": str(tmp_path / "{id}.txt")}
    notes = score(scene, object={"protocol": "coco"}).summary["notes"]
    assert any(note.startswith("only one side is COCO segmentations") for note in notes)
    assert not any("upright" in note for note in notes)
