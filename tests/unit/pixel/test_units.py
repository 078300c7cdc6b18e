"""What stored values mean, from files to counts."""

import numpy as np
import pytest

from scenescore import InputError
from support.factories import write_raster


@pytest.fixture
def scene(tmp_path):
    """A row of scores against a row of truth. Further keys go to the prediction's long form."""

    def make(values, dtype, truth=(0, 0, 1, 1), name="p", file_nodata=None, truth_nodata=None, **keys):
        prediction = write_raster(tmp_path / f"{name}.tif", np.array([values], dtype), nodata=file_nodata)
        mask = write_raster(tmp_path / f"{name}-truth.tif", np.array([truth], "uint8"), nodata=truth_nodata)
        return {"prediction": {"path": prediction, **keys}, "truth": mask}

    return make


def first_counts(result):
    point = result.summary["overall"]["pixel"]["at"][0]
    return [point[name] for name in ("tp", "fp", "fn", "tn")]


@pytest.mark.parametrize(
    ("values", "dtype", "keys", "thresholds"),
    [
        ([0, 0, 0, 1], "uint8", {}, None),
        ([0, 0, 0, 1], "int64", {}, None),
        ([0, 1, 127, 128], "uint8", {}, None),
        ([0, 1, 127, 255], "int32", {}, None),
        ([0, 1, 50, 51 + 50], "uint8", {}, [101 / 255]),
        ([-0.0005, 0.1, 0.49, 1.0005], "float32", {}, None),
        ([0, 0.1, 0.69999, 0.7], "float32", {}, [0.7]),
        ([0, 1, 49, 50], "uint8", {"scale": 0.01}, None),
        ([0, 1, 56, 57], "uint8", {"scale": 0.01}, [0.57]),
        ([0, 1, 6999, 7000], "uint16", {"scale": float(np.float32(1e-4))}, [0.7]),
        ([100, 90, 51, 50], "uint8", {"scale": -0.01, "offset": 1}, None),
        ([0, 1, 49, 50], "uint8", {}, [50]),
        ([0, 1, 127, 200], "uint8", {"scale": 1}, [128]),
        ([-5, -1, -0.01, 0], "float32", {"activation": "sigmoid"}, None),
        ([-50, -10, -1, 0], "int8", {"activation": "sigmoid"}, None),
        ([-5, -1, 0.4, 3], "float32", {}, [0.5]),
    ],
)
def test_only_the_last_pixel_meets_the_threshold(score, scene, values, dtype, keys, thresholds):
    assert first_counts(score(scene(values, dtype, **keys), pixel={"thresholds": thresholds})) == [1, 0, 1, 2]


def test_units_come_from_the_whole_run(score, scene):
    faint = [scene([0, 1, 1, 1], "uint8", name=f"faint{i}") for i in range(8)]
    result = score([*faint[:1], scene([0, 0, 200, 255], "uint8"), *faint[1:]])
    assert first_counts(result) == [2, 0, 16, 18]
    assert result.summary["run"]["score_units"] == "value / 255"


def test_logits_have_curves_and_no_default_threshold(score, scene):
    summary = score(scene([0.9, 0.2, 1.5, 1.5], "float32"), tiles={"size": 2}).summary
    pixel = summary["overall"]["pixel"]
    assert (pixel["roc_auc"], pixel["at"], pixel["best_f1"]["threshold"]) == (1, [], 1.5)
    assert summary["scenes"]["p"]["pixel"]["at"] == []
    assert any("thresholds" in note and "scale" in note for note in summary["notes"])


@pytest.mark.parametrize(
    ("values", "dtype", "threshold"),
    [([0, 1, 50, 100], "uint8", 0.5), ([0, 1, 50, 99.5], "float32", 0.5), ([0, 1, 50, 255], "uint8", 128)],
)
def test_a_threshold_in_other_units_is_refused(score, scene, values, dtype, threshold):
    with pytest.raises(InputError, match="`scale"):
        score(scene(values, dtype), pixel={"thresholds": [threshold]})


def test_percent_and_probabilities_are_not_pooled(score, scene):
    with pytest.raises(InputError, match=r"(?s)can't be pooled.*`scale`"):
        score([scene([0, 1, 50, 100], "uint8"), scene([0, 0.1, 0.5, 1], "float32", name="q")])


def test_nodata_0_on_a_mask_is_background(score, scene):
    assert first_counts(score(scene([0, 255, 0, 255], "uint8", file_nodata=0, truth_nodata=0))) == [
        1,
        1,
        1,
        1,
    ]


def test_nodata_0_on_graded_scores_needs_a_word(score, scene):
    values = [0, 30, 90, 255]
    with pytest.raises(InputError, match=r"`nodata: none`.*`nodata: 0`"):
        score(scene(values, "uint8", file_nodata=0), tiles={"size": 1})
    assert first_counts(score(scene(values, "uint8", file_nodata=0, nodata="none"))) == [1, 0, 1, 2]
    assert first_counts(score(scene(values, "uint8", file_nodata=0, nodata=0))) == [1, 0, 1, 1]
    assert first_counts(score(scene([1, 30, 90, 255], "uint8", file_nodata=0))) == [1, 0, 1, 2]


def test_a_truth_mask_of_0_1_and_255_needs_a_word(score, scene):
    entry = scene([0, 1, 1, 1], "uint8", truth=[0, 255, 1, 1])
    with pytest.raises(InputError, match=r"`values`.*`nodata`"):
        score(entry, tiles={"size": 2})
    for keys, expected in [
        ({"nodata": 255}, [2, 0, 0, 1]),
        ({"values": 1}, [2, 1, 0, 1]),
        ({"values": "nonzero"}, [3, 0, 0, 1]),
    ]:
        assert first_counts(score({**entry, "truth": {"path": entry["truth"], **keys}})) == expected


def test_a_scene_of_nothing_but_nan_is_a_result_with_a_note(score, scene):
    summary = score(scene([np.nan] * 4, "float32")).summary
    assert (summary["overall"]["pixel"]["ignored_pixels"], summary["overall"]["pixel"]["roc_auc"]) == (
        4,
        None,
    )
    assert not summary["scenes"]["p"]["background"]
    assert any("no pixel is scored" in note for note in summary["notes"])
