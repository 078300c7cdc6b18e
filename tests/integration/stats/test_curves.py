"""Calibration, the convex hull, dominance and the digest, each against direct computation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss, roc_curve

import scenescore
from scenescore.curves import Curve
from scenescore.stats.dominance import dominance
from support.factories import pixel_box
from support.object_runs import shape_scene


def overconfident():
    rng = np.random.default_rng(0)
    scores = rng.beta(0.5, 1.2, (200, 200))
    return scores, rng.random(scores.shape) < 0.1 + 0.7 * scores


def assert_calibration(found, truth, scores, tolerance):
    observed, mean_score = calibration_curve(truth, scores, n_bins=10, strategy="uniform")
    counts = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], scores))
    assert found["brier"] == pytest.approx(brier_score_loss(truth, scores), abs=tolerance)
    error = counts @ np.abs(observed - mean_score) / len(scores)
    assert found["expected_calibration_error"] == pytest.approx(error, abs=tolerance)
    assert [one["observed"] for one in found["bins"]] == pytest.approx(observed, abs=100 * tolerance)
    assert [one["mean_score"] for one in found["bins"]] == pytest.approx(mean_score, abs=100 * tolerance)


@pytest.mark.parametrize(("dtype", "unit", "tolerance"), [("uint8", 255, 1e-12), ("float32", 1, 1e-4)])
def test_pixel_calibration(dtype, unit, tolerance):
    scores, truth = overconfident()
    stored = (scores * unit).astype(dtype)
    found = scenescore.evaluate(stored, truth).summary["overall"]["pixel"]["calibration"]
    assert_calibration(found, truth.ravel(), stored.ravel().astype(float) / unit, tolerance)


def test_object_calibration(score, tmp_path):
    scores, right = (one[0] for one in overconfident())
    boxes = np.array([pixel_box(20 * i, 0, 20 * i + 10, 10) for i in range(len(scores))])
    found = score(shape_scene(tmp_path, boxes[right], boxes, scores)).summary["overall"]["object"][
        "calibration"
    ]
    assert_calibration(found, right, scores, 1e-12)


def test_masks_and_logits_have_no_calibration():
    scores, truth = overconfident()
    for prediction in (scores > 0.5, (scores > 0.5).astype("float32"), scores * 8 - 4):
        assert scenescore.evaluate(prediction, truth).summary["overall"]["pixel"]["calibration"] is None


def test_objects_traced_from_a_raster_have_no_calibration():
    overall = scenescore.evaluate(*overconfident(), views=["pixel", "object"]).summary["overall"]
    assert overall["pixel"]["calibration"]
    assert overall["object"]["calibration"] is None


def test_the_hull_is_qhulls_and_its_pr_curve_that_of_isotonic_scores():
    scores, truth = overconfident()
    stored = (scores * 255).astype("uint8")
    result = scenescore.evaluate(stored, truth)
    metrics, corners = result.summary["overall"]["pixel"], result.tables["pixel_hull"].to_pylist()
    hull = ConvexHull([*zip(*roc_curve(truth.ravel(), stored.ravel())[:2], strict=True), (1, 0)])
    assert metrics["achievable"]["roc_auc"] == pytest.approx(hull.volume, abs=1e-12)
    assert len(corners) == len(hull.vertices) - 2
    assert all(one["tp"] == truth[stored / 255 >= one["threshold"]].sum() for one in corners)
    pooled = (
        IsotonicRegression().fit_transform(stored.ravel().astype(float), truth.ravel()).reshape(truth.shape)
    )
    best = scenescore.evaluate(pooled, truth).summary["overall"]["pixel"]["pr_auc"]
    assert metrics["achievable"]["pr_auc"] == pytest.approx(best, abs=1e-6)
    assert best > metrics["pr_auc"]


@given(st.permutations([0] * 5 + [1] * 4), st.permutations([0] * 5 + [1] * 4))
def test_dominance_is_fewer_false_alarms_before_every_hit(one, other):
    curves = [Curve(None, np.cumsum(hits), np.cumsum(1 - np.array(hits))) for hits in (one, other)]
    before, after = (fp[np.array(hits, bool)] for hits, (_, _, fp) in zip((one, other), curves, strict=True))
    names = {
        (True, True): "equal",
        (True, False): "baseline",
        (False, True): "other",
        (False, False): "neither",
    }
    assert dominance(*curves, 4) == names[all(before <= after), all(after <= before)]


def test_the_digest_ignores_tiles_and_sees_one_moved_pixel():
    scores, truth = overconfident()
    scores[5:9, 70:90] = np.nan

    def digests(scores, truth, size=None):
        [row] = scenescore.evaluate(scores, truth, tiles={"size": size}).tables["pixel_ground"].to_pylist()
        return row["truth_digest"], row["ground_digest"]

    whole = digests(scores, truth)
    assert digests(scores, truth, 37) == digests(1 - scores, truth, 64) == whole
    moved = truth.copy()
    moved[0, [truth[0].argmax(), truth[0].argmin()]] ^= True
    assert digests(scores, moved)[0] != whole[0]
    assert digests(np.roll(scores, 32, axis=1), truth)[1] != whole[1]
