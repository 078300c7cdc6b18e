"""The coco protocol against pycocotools."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.object_runs import ObjectRun

SIDES = [8, 16, 30, 32, 34, 64, 90, 96, 100]  # with areas on the edges of the size ranges


def random_files(folder, seed):
    """Boxes on a coarse lattice, so that overlaps and scores tie, with crowds, and some past the image."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(40)[:8].tolist()
    truths, found = [], []
    for image in ids[1:]:
        for _ in range(rng.integers(0, 14)):
            box = [*(rng.integers(0, 6, 2) * 8).tolist(), *[int(rng.choice(SIDES))] * 2]
            own = {"image_id": image, "category_id": int(rng.integers(1, 4))}
            area, crowd = box[2] * box[3] * rng.choice([1, 0.8]), int(rng.random() < 0.15)
            truths.append(own | {"id": len(truths) + 1, "bbox": box, "area": area, "iscrowd": crowd})
            for _ in range(rng.integers(0, 5)):
                moved = (box + rng.integers(-1, 2, 4) * rng.choice([0, 2, 8])).tolist()
                other = {"category_id": int(rng.integers(1, 5))} if rng.random() < 0.2 else {}
                found.append(own | other | {"bbox": moved, "score": int(rng.integers(1, 8)) / 8})
    found += [{"image_id": ids[0], "category_id": 1, "bbox": [500, 500, 9, 9], "score": 0.5}]
    rng.shuffle(found)
    dataset = {
        "info": {},
        "images": [
            {"id": image, "file_name": f"{99 - image}.png", "width": 99, "height": 99} for image in ids
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate("dcba", 1)],
        "annotations": truths,
    }
    (folder / "truth.json").write_text(json.dumps(dataset))
    (folder / "found.json").write_text(json.dumps(found))
    names = {"truth": "truth.json", "prediction": "found.json"}
    return {role: {"path": str(folder / name), "duplicates": "keep"} for role, name in names.items()}


def reference(scene, **params):
    truth = COCO(scene["truth"]["path"])
    evaluation = COCOeval(truth, truth.loadRes(scene["prediction"]["path"]), "bbox")
    vars(evaluation.params).update(params)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return [None if value == -1 else pytest.approx(value, abs=1e-12) for value in evaluation.stats]


@pytest.mark.parametrize("seed", range(12))
def test_the_twelve_statistics_with_crowds_and_ties(tmp_path, seed):
    scene = random_files(tmp_path, seed)
    assert ObjectRun(tmp_path, scene, object={"protocol": "coco"}).overall["coco"] == reference(scene)


def test_each_class_has_its_own_twelve(tmp_path):
    scene = random_files(tmp_path, 0)
    classes = ObjectRun(tmp_path, scene, object={"protocol": "coco"}).summary["classes"]
    for number, name in enumerate("dcb", 1):
        assert classes[name]["object"]["coco"] == reference(scene, catIds=[number])


def test_detections_are_capped_only_when_asked(tmp_path):
    scene = random_files(tmp_path, 0)
    dataset = json.loads((tmp_path / "truth.json").read_text())
    own = {"image_id": dataset["images"][0]["id"], "category_id": 1, "area": 4, "iscrowd": 0}
    dataset["annotations"] = [
        own | {"id": i + 1, "bbox": [i % 15 * 3, i // 15 * 3, 2, 2]} for i in range(150)
    ]
    (tmp_path / "truth.json").write_text(json.dumps(dataset))
    (tmp_path / "found.json").write_text(json.dumps([one | {"score": 0.5} for one in dataset["annotations"]]))
    assert ObjectRun(tmp_path, scene, object={"protocol": "coco"}).overall["mean_average_precision"] == 1
    capped = ObjectRun(tmp_path, scene, object={"protocol": "coco", "max_detections": 100})
    assert capped.overall["coco"] == reference(scene)
    assert capped.column("detection", "kind").count("over_max_detections") == 50


def test_the_order_of_two_datasets_changes_nothing(tmp_path):
    entries = []
    for seed in range(2):
        (folder := tmp_path / str(seed)).mkdir()
        entries.append(random_files(folder, seed))
        for path in (Path(file["path"]) for file in entries[-1].values()):
            text = re.sub(
                r'("image_id": |{"id": )(\d+)(?!\d*, "name")', rf"\g<1>{seed + 1}0\2", path.read_text()
            )
            path.write_text(text.replace(".png", f"-{seed}.png"))
    one, other = (ObjectRun(tmp_path, own, object={"protocol": "coco"}) for own in (entries, entries[::-1]))
    assert one.overall["coco"] == other.overall["coco"]
