import re

import geopandas
import numpy as np
from sklearn.metrics import jaccard_score

import scenescore
from scenescore.report.comparison_phrases import difference_texts
from scenescore.report.terminal.summary import summary_text
from support.factories import UTM, pixel_box, write_raster


def test_of_many_scenes_those_with_the_most_errors_are_listed(score, tmp_path):
    files = [
        write_raster(tmp_path / f"s{i:02}.tif", (np.arange(16) < i).astype("uint8")[None]) for i in range(15)
    ]
    text = summary_text(score([{"prediction": file, "background": True} for file in files]))
    listed = [line.split()[0] for line in text.splitlines() if line.startswith("  s")]
    assert listed == [f"s{i:02}" for i in range(14, 2, -1)]
    assert "and 3 more scenes, none worse" in text


def test_a_tuned_threshold_gives_its_counts_as_printed_and_a_rare_false_alarm_is_not_0():
    scores, truth = np.zeros((1000, 1000), np.uint8), np.zeros((1000, 1000), bool)
    scores[0, :11], truth[0, :10] = 129, True
    text = summary_text(scenescore.evaluate(scores, truth, targets={"recall": [1]}))
    printed = float(text.partition("Best F1 0.952 at ")[2].split()[0])
    [point] = scenescore.evaluate(scores, truth, pixel={"thresholds": [printed]}).summary["overall"]["pixel"][
        "at"
    ]
    assert (point["tp"], point["fp"]) == (10, 1)
    assert text.endswith("1e-06")


def test_a_small_clear_difference_does_not_look_like_0():
    small, large = ({"difference": 2 * unit, "interval": [unit, 3 * unit]} for unit in (1e-5, 1e-2))
    assert difference_texts(small) == ("+0.000020", "+0.000010 to +0.000030")
    assert difference_texts(large) == ("+0.0200", "+0.0100 to +0.0300")


def test_with_classes_each_column_says_whether_it_is_pooled_or_a_mean():
    labels = np.repeat([0, 0, 0, 0, 0, 0, 1, 2], 2).reshape(4, 4)
    chosen = np.where(np.arange(16).reshape(4, 4) == 13, 0, labels)
    scores, truth = (np.eye(3)[each].transpose(2, 0, 1) for each in (chosen, labels))
    text = summary_text(scenescore.evaluate(scores * 0.9, truth > 0, classes=["road", "house", "shed"]))
    heading, _, overall, road = (
        re.split(r"\s\s+", line.strip()) for line in text[text.index("pooled ROC") :].splitlines()[:4]
    )
    mean, pooled = (jaccard_score(labels.ravel(), chosen.ravel(), average=how) for how in ("macro", "micro"))
    assert heading[1:2] + heading[-2:] == ["class-mean pixel AP", "pooled IoU", "mean IoU"]
    assert (overall[-2:], road[-1]) == ([f"{pooled:.3f}", f"{mean:.3f}"], "–")
    assert f"By argmax: mean IoU {mean:.3f}, accuracy 0.938" in text


def test_objects_give_cocos_twelve_by_name_and_their_distances_in_metres():
    truth, found = (
        geopandas.GeoDataFrame({"score": [0.9]}, geometry=[pixel_box(x, 0, x + 10, 10)], crs=UTM)
        for x in (0, 1)
    )
    options = {"protocol": "coco", "outlines": True}
    text = " ".join(summary_text(scenescore.evaluate(found, truth[["geometry"]], object=options)).split())
    assert "COCO statistics of boxes: AP 0.700 AP50 1.000 AP75 1.000" in text
    assert "matched IoU 0.818, panoptic quality 0.818, positional RMSE 1.00 m" in text
    assert "PoLiS 0.50 m, Hausdorff 1.00 m" in text
    assert "Built area: truth 100 m², predicted 100 m², bias +0.0%" in text
    assert "for `object.min_score`" in text
    by_distance = summary_text(scenescore.evaluate(found, truth[["geometry"]], object={"max_distance": 3}))
    assert "centroid distance 3 m" in by_distance
