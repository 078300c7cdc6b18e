import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

import scenescore
from support.correlated import lots, shapes
from support.factories import pixel_box, write_raster, write_vector
from support.object_runs import shape_scene

WANTED = {"precision": [0.8], "recall": [0.7], "false_positive_rate": [0.02]}


def noisy(seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random((90, 90)) < 0.2
    return truth, 1 / (1 + np.exp(-(rng.standard_normal(truth.shape) + 2.5 * truth - 1)))


def points(metrics):
    return [target["point"] for target in metrics["targets"]]


def test_each_is_the_best_point_of_scikit_learns_curves():
    truth, scores = noisy()
    scores = (scores * 255).astype(np.uint8)
    found = points(scenescore.evaluate(scores, truth, targets=WANTED).summary["overall"]["pixel"])
    precision, recall, _ = precision_recall_curve(truth.ravel(), scores.ravel())
    false_rate, true_rate, _ = roc_curve(truth.ravel(), scores.ravel(), drop_intermediate=False)
    assert found[0]["recall"] == recall[precision >= 0.8].max()
    assert found[1]["precision"] == precision[recall >= 0.7].max()
    assert found[2]["recall"] == true_rate[false_rate <= 0.02].max()


@pytest.mark.parametrize(
    ("store", "keys"),
    [
        (lambda s: (s * 255).astype("uint8"), {}),
        (lambda s: s.astype("float16"), {}),
        (lambda s: s.astype("float32"), {}),
        (lambda s: s, {}),
        (lambda s: (s * 10_000).astype("uint16"), {"scale": 1e-4}),
        (lambda s: (s * 100).astype("float32"), {"scale": 0.01}),
        (lambda s: np.log(s / (1 - s)).astype("float32"), {"activation": "sigmoid"}),
        (lambda s: np.log(s / (1 - s)).astype("float32"), {}),
    ],
)
def test_a_reported_threshold_gives_the_reported_counts(store, keys):
    truth, scores = noisy()
    prediction = {"data": store(scores), **keys}
    found = points(scenescore.evaluate(prediction, truth, targets=WANTED).summary["overall"]["pixel"])
    again = scenescore.evaluate(prediction, truth, pixel={"thresholds": [one["threshold"] for one in found]})
    assert [
        {key: point[key] for key in found[0]} for point in again.summary["overall"]["pixel"]["at"]
    ] == found


def test_groups_and_classes_have_their_own(score, tmp_path):
    scenes = []
    for seed, city in enumerate(["a", "b"]):
        truth, scores = (np.stack(pair) for pair in zip(noisy(seed), noisy(seed + 5), strict=True))
        files = {"truth": truth.astype("uint8"), "prediction": (scores * 255).astype("uint8")}
        scene = {role: write_raster(tmp_path / role / f"{city}.tif", one) for role, one in files.items()}
        scenes.append({**scene, "tags": {"city": city}})
    summary = score(scenes, classes=["house", "shed"], targets=WANTED).summary
    alone = score(scenes[1], classes=["house", "shed"], targets=WANTED).summary
    assert points(summary["groups"]["city"]["b"]["pixel"]) == points(alone["overall"]["pixel"])
    truth, scores = noisy(6)
    shed = scenescore.evaluate((scores * 255).astype("uint8"), truth, targets=WANTED).summary
    assert points(alone["classes"]["shed"]["pixel"]) == points(shed["overall"]["pixel"])


def test_an_object_threshold_is_a_min_score_that_gives_its_counts(score, tmp_path):
    built, [logits] = lots(np.random.default_rng(0), 512, 3, 0)
    truth, found = shapes(built, logits)
    scene = shape_scene(tmp_path, truth.geometry, found.geometry, found.score, tags={"city": "a"})
    summary = score(scene, targets={"precision": 0.97, "recall": [0.5, 1]}).summary
    *met, unmet = points(summary["overall"]["object"])
    assert unmet is None and met[0]["precision"] >= 0.97 and met[1]["recall"] >= 0.5
    assert points(summary["groups"]["city"]["a"]["object"]) == [*met, None]
    for point in met:
        at = score(scene, object={"min_score": point.pop("threshold")}).summary["overall"]["object"]["at"][0]
        assert point.items() <= at.items()


def test_ground_that_no_shape_covers_is_no_threshold(score, tmp_path):
    scene = shape_scene(tmp_path, [pixel_box(0, 0, 10, 10)], [pixel_box(0, 0, 5, 10)])
    image = write_raster(tmp_path / "image.tif", np.ones((20, 20), "uint8"))
    summary = score({**scene, "image": image}, views="pixel", targets={"recall": [0.5, 0.9]}).summary
    half, most = points(summary["overall"]["pixel"])
    assert (half["threshold"], half["tp"], most) == (0.9, 50, None)


def test_objects_have_no_false_positive_rate(score, tmp_path):
    shapes_file = write_vector(tmp_path / "a.geojson", [pixel_box(0, 0, 10, 10)])
    with pytest.raises(scenescore.InputError, match="true negatives"):
        score({"prediction": shapes_file, "truth": shapes_file}, targets={"false_positive_rate": 0.1})
