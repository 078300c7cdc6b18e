"""Runs with hundreds of classes or tag values, against plain NumPy and scikit-learn."""

import numpy as np
import pytest
import rasterio
from sklearn.metrics import average_precision_score, confusion_matrix

import scenescore
from scenescore.stages import tasks


def write(path, array, col=0):
    grid = rasterio.Affine(1, 0, 500_000 + col, 0, -1, 5_000_000)
    profile = {"crs": "EPSG:32633", "transform": grid, "dtype": array.dtype}
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *array.shape[::-1], 1, **profile) as file:
        file.write(array, 1)
    return str(path)


@pytest.mark.parametrize(("count", "threshold"), [(40, 0.5), (40, 0), (1000, 0.5)])
def test_classes_that_most_tiles_lack_are_counted_exactly(tmp_path, count, threshold):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, count + 1, (6, 6)) * (rng.random((6, 6)) < 0.7)
    guesses = np.where(rng.random((6, 6)) < 0.6, cells, rng.integers(0, count + 1, (6, 6)))
    truth, labels = (np.kron(values, np.ones((16, 16))).astype(np.uint16) for values in (cells, guesses))
    labels = np.roll(labels, 3, axis=1)
    scene = {"prediction": write(tmp_path / "p.tif", labels), "truth": write(tmp_path / "t.tif", truth)}
    classes = [str(label) for label in range(1, count + 1)]
    config = {"scenes": [scene], "classes": classes, "tiles": {"size": 48}, "report": False}
    summary = scenescore.run(
        {**config, "pixel": {"thresholds": [threshold]}}, output=tmp_path / "run"
    ).summary

    for label in range(1, count + 1):
        true, found = truth == label, (labels == label) >= threshold
        point = summary["classes"][str(label)]["pixel"]["at"][0]
        wanted = [int(mask.sum()) for mask in (true & found, ~true & found, true & ~found, ~true & ~found)]
        assert [point[key] for key in ("tp", "fp", "fn", "tn")] == wanted
    overall = summary["overall"]["pixel"]
    assert overall["truth_pixels"] + overall["background_pixels"] == count * truth.size
    predicted = labels if threshold else np.maximum(labels, 1)  # the first class wins a tie at a score of 0
    matrix = confusion_matrix(truth.ravel(), predicted.ravel(), labels=[*range(1, count + 1), 0])
    assert overall["confusion"]["counts"] == matrix.tolist()
    [of_scene] = summary["scenes"].values()
    assert of_scene["pixel"].get("confusion") == (overall["confusion"] if count < 256 else None)


@pytest.mark.parametrize("many_groups", [2, 256])
def test_groups_finish_on_workers_and_on_the_driver_alike(tmp_path, monkeypatch, many_groups):
    monkeypatch.setattr(tasks, "MANY_GROUPS", many_groups)
    rng, scenes = np.random.default_rng(1), []
    truths = (rng.random((24, 16, 16)) < 0.3).astype(np.uint8)
    scores = (rng.integers(0, 40, truths.shape) / 64 + truths / 4).astype(np.float32)
    values = {"sheet": np.arange(24), "pair": np.arange(24) % 12, "run": np.arange(24) // 5}
    for chip in range(24):
        files = {
            role: write(tmp_path / role / f"{chip}.tif", arrays[chip], 16 * chip)
            for role, arrays in (("prediction", scores), ("truth", truths))
        }
        scenes.append({"id": f"{chip:02}", **files, "tags": {tag: str(values[tag][chip]) for tag in values}})
    config = {"scenes": scenes, "targets": {"recall": [1.0]}, "report": False}
    groups = scenescore.run(config, output=tmp_path / "run").summary["groups"]

    for tag, of_chips in values.items():
        assert set(groups[tag]) == set(map(str, of_chips))
        for value, group in groups[tag].items():
            truth, score = (arrays[of_chips == int(value)].ravel() for arrays in (truths, scores))
            assert group["pixel"]["average_precision"] == pytest.approx(average_precision_score(truth, score))
            assert group["pixel"]["targets"][0]["point"]["threshold"] == score[truth > 0].min()


def test_the_larger_tasks_of_a_very_large_run_give_the_same_result(tmp_path, monkeypatch):
    rng = np.random.default_rng(2)
    truth = np.kron(rng.random((30, 41)) < 0.2, np.ones((10, 10))).astype(np.uint8)
    scores = (rng.integers(0, 140, truth.shape) + 110 * truth).astype(np.uint8)
    scene = {"prediction": write(tmp_path / "p.tif", scores), "truth": write(tmp_path / "t.tif", truth)}
    config = {"scenes": [scene], "tiles": {"size": 32}, "report": False}
    usual = scenescore.run(config, output=tmp_path / "usual").summary["overall"]
    monkeypatch.setattr(tasks, "TASK_SIDES", (64,))
    monkeypatch.setattr(tasks, "ENOUGH_TASKS", 3)
    assert scenescore.run(config, output=tmp_path / "grown").summary["overall"] == usual
