"""Every threshold that is shown gives the counts that are shown, when it is copied into a config."""

import re
from dataclasses import replace

import geopandas
import numpy as np
import pytest

import scenescore
from scenescore.report.html.script_data import listed_sets, view_data
from scenescore.report.terminal.summary import summary_text
from scenescore.report.thresholds import ShortThresholds
from scenescore.results.table_files import Tables
from support.factories import UTM, pixel_box, write_raster

RANDOM = np.random.default_rng(0)
TRUTH = (RANDOM.random((60, 60)) < 0.3).astype(np.uint8)
NOISY = (0.3 * TRUTH + RANDOM.random(TRUTH.shape) * 0.7).clip(0, 1)
# Rounding puts scores on short numbers, just beside which float32 and float16 then store them.
PREDICTIONS = {
    "bytes": (np.rint(NOISY * 255).astype(np.uint8), {}),
    "float32": (NOISY.astype(np.float32), {}),
    "rounded float32": (NOISY.round(2).astype(np.float32), {}),
    "logits": ((8 * NOISY - 4).astype(np.float32), {"activation": "sigmoid"}),
    "scaled floats": ((NOISY * 100).round().astype(np.float32), {"scale": 0.01}),
    "percent": ((NOISY * 100).astype(np.uint8), {"scale": 0.01}),
}


def stops(result, view):
    """For each of the page's curves: its name, and a threshold's text with TP and FP at each stop."""
    return {
        curve["label"]: curve["stops"]
        for curve in view_data(result, view, listed_sets(result, view))["curves"]
    }


def without_ranges(result):
    """As format 1 stored it."""
    return replace(
        result, tables=Tables({k: v for k, v in result.tables.stored.items() if "thresholds" not in k})
    )


def printed(result):
    text = summary_text(result)
    return re.search(r"Best F1 \S+ at (\S+) for", text)[1], re.search(r"at least 0.9 +(\S+)", text)[1]


def tuned(overall):
    return [(point["tp"], point["fp"]) for point in (overall["best_f1"], overall["targets"][0]["point"])]


@pytest.mark.parametrize("kind", PREDICTIONS)
def test_pixel_thresholds(kind, score, tmp_path):
    values, reading = PREDICTIONS[kind]
    scenes = [
        {
            "id": name,
            "prediction": {"path": write_raster(tmp_path / f"{name}.tif", values[rows]), **reading},
            "truth": write_raster(tmp_path / f"{name}-truth.tif", TRUTH[rows]),
        }
        for name, rows in (("north", np.s_[:40]), ("south", np.s_[40:]))
    ]
    result = score(scenes, targets={"precision": [0.9]})
    shown = [
        ("overall", text, *counts)
        for text, counts in zip(printed(result), tuned(result.overall("pixel")), strict=True)
    ]
    for run in (result, without_ranges(result)):
        for name, each in stops(run, "pixel").items():
            shown += [(name, *stop) for stop in each[:: len(each) // 8]]
    thresholds = list(dict.fromkeys(float(text) for _, text, _, _ in shown))
    again = score(scenes, pixel={"thresholds": thresholds}).summary
    for name, text, tp, fp in shown:
        point = again["scenes"].get(name, again["overall"])["pixel"]["at"][thresholds.index(float(text))]
        assert (point["tp"], point["fp"]) == (tp, fp), text


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_stored_score_just_under_its_number_is_shown_as_that_number(dtype):
    scores = np.array([[0.1, 0.6, 0.7, 0.9]], dtype)
    short = ShortThresholds(scenescore.evaluate(scores, scores > 0.65), "pixel")
    assert [short.text(float(score)) for score in scores[0]] == ["0", "0.6", "0.7", "0.9"]


def test_bytes_need_three_digits_at_most():
    result = scenescore.evaluate(PREDICTIONS["bytes"][0], TRUTH)
    assert max(len(text) for text, _, _ in stops(result, "pixel")["overall"]) == len("0.123")


def test_object_thresholds():
    boxes = np.array([pixel_box(12 * i, 0, 12 * i + 8, 8) for i in range(16)])
    near_misses = [float(np.float32(0.7)), 0.69, float(np.float32(0.3)), 0.3000001, 0.5, 0.5, 0.58, 2e-9]
    scores = np.append(near_misses, RANDOM.random(8))
    found = geopandas.GeoDataFrame({"score": scores}, geometry=boxes, crs=UTM)
    truth = found[(scores > 0.55) | (np.arange(16) % 3 == 0)][["geometry"]]
    result = scenescore.evaluate(found, truth, targets={"precision": [0.9]})
    shown = {
        (text, *counts) for text, counts in zip(printed(result), tuned(result.overall("object")), strict=True)
    }
    shown |= set(stops(result, "object")["overall"])
    assert {"0.7", "0.6", "0.5", "0"} <= {text for text, _, _ in shown}
    for text, tp, fp in shown:
        again = scenescore.evaluate(found, truth, object={"min_score": float(text)})
        [point] = again.overall("object")["at"]
        assert (point["tp"], point["fp"]) == (tp, fp), text
