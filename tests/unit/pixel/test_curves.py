import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import expit
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from scenescore.curves import Curve, pixel_point
from scenescore.pixel.areas import curve_metrics, error_bound_by_bin
from scenescore.pixel.binning import rebinned, refined_edges
from scenescore.pixel.histogram import exact_histogram, merge_histograms
from scenescore.pixel.scores import Scaling, scores_from

WIDE = {
    "saturated": lambda logits: expit(8 * logits),
    "logits": lambda logits: logits,
    "crowded": lambda logits: 0.5 + np.tanh(logits / 3) * 1e-4,
    "ties": lambda logits: np.round(expit(logits), 1),
    "huge and infinite": lambda logits: np.where(abs(logits) > 3, logits * np.inf, logits * 1e30),
}


def sample(seed, shape=(60, 70)):
    random = np.random.default_rng(seed)
    labels = (random.random(shape) < 0.3).astype(np.uint8)
    return random.normal(labels * 1.5 - 1, 1.5), labels


def tally_of(stored, labels, edges=None):
    scores = scores_from(stored, Scaling(stored.dtype.name))
    return scores.histogram(labels, (slice(0, len(labels)), slice(0, labels.shape[1])), edges)


def assert_within_bound(metrics, stored, labels):
    ranks = np.unique(stored, return_inverse=True)[1].ravel()  # scikit-learn refuses infinity
    for name, oracle in (("roc_auc", roc_auc_score), ("average_precision", average_precision_score)):
        assert abs(metrics[name] - oracle(labels.ravel(), ranks)) <= metrics["error_bound"][name] + 1e-12


@given(st.integers(0, 10**6), st.sampled_from(list(WIDE)), st.sampled_from(["float32", "float64"]))
def test_wide_scores_stay_within_their_bound(seed, kind, dtype):
    logits, labels = sample(seed)
    stored = WIDE[kind](logits).astype(dtype)
    histogram = tally_of(stored, labels)
    metrics, curve = curve_metrics(histogram, 50)
    assert_within_bound(metrics, stored, labels)
    assert curve.tp.tolist() == [int(labels[stored >= cut].sum()) for cut in curve.thresholds]

    closer, _ = curve_metrics(
        tally_of(stored, labels, refined_edges(histogram, error_bound_by_bin(histogram))), 50
    )
    assert_within_bound(closer, stored, labels)
    assert max(closer["error_bound"].values()) < 1e-4


@given(st.integers(0, 10**6), st.sampled_from(["uint8", "int8", "uint16", "int16", "float16"]))
def test_narrow_scores_are_exact(seed, dtype):
    logits, labels = sample(seed)
    stored = (logits * 10).astype(np.int64 if "int" in dtype else float).astype(dtype)
    metrics, _ = curve_metrics(tally_of(stored, labels), 50)
    assert metrics["error_bound"] == {"roc_auc": 0, "average_precision": 0}
    assert_within_bound(metrics, stored, labels)
    precision, recall, _ = precision_recall_curve(labels.ravel(), stored.ravel().astype(float))
    assert metrics["best_f1"]["f1"] == pytest.approx(
        (2 * precision * recall / (precision + recall + 1e-300)).max()
    )


def test_a_float_mask_has_no_error():
    logits, labels = sample(1)
    metrics, _ = curve_metrics(tally_of((logits > 0).astype("float32"), labels), 50)
    assert metrics["error_bound"] == {"roc_auc": 0, "average_precision": 0}


@pytest.mark.parametrize(("label", "precision"), [(0, None), (1, 1.0)])
def test_one_class_has_no_roc(label, precision):
    logits, labels = sample(2)
    metrics, _ = curve_metrics(tally_of(logits, np.full_like(labels, label)), 50)
    assert (metrics["roc_auc"], metrics["average_precision"]) == (None, precision)


def test_pr_area_integrates_the_davis_goadrich_interpolation():
    pixels = np.array([[1970, 10], [25, 5], [5, 5]])
    metrics, _ = curve_metrics(exact_histogram(np.array([0.1, 0.5, 0.9]), pixels), 50)
    tp, fp = [0, 5, 10, 20], [0, 5, 30, 2000]
    area, _ = quad(lambda x: x / (x + np.interp(x, tp, fp)), 0, 20, points=tp)
    assert metrics["pr_auc"] == pytest.approx(area / 20, abs=1e-10)


def test_counts_past_32_bits_do_not_overflow():
    pixels = np.array([[9, 1], [2, 3], [1, 7]])
    small, _ = curve_metrics(exact_histogram(np.arange(3.0), pixels), 50)
    large, _ = curve_metrics(merge_histograms([exact_histogram(np.arange(3.0), pixels * 2**39)] * 2), 50)
    for name in ("roc_auc", "average_precision", "pr_auc"):
        assert large[name] == pytest.approx(small[name], abs=1e-12)
    assert large["best_f1"]["tp"] == small["best_f1"]["tp"] * 2**40
    point = pixel_point(0.5, *np.array([7, 1, 4, 11]) * 2**40)
    assert point["mcc"] == pytest.approx(math.sqrt(Fraction(73**2, 8 * 11 * 12 * 15)))


@given(st.integers(0, 10**6))
def test_tallies_merge_and_coarsen_alike_in_any_grouping(seed):
    logits, labels = sample(seed)
    whole = tally_of(logits, labels).coarsened(64)
    rows = [tally_of(logits[i : i + 20], labels[i : i + 20]).coarsened(64) for i in (40, 0, 20)]
    merged = merge_histograms(rows).coarsened(64)
    assert len(whole) <= 64
    for name in ("keys", "scores", "pixels"):
        assert np.array_equal(getattr(whole, name), getattr(merged, name))


def test_an_exact_tally_falls_into_the_same_bins_as_floats():
    logits, labels = sample(3)
    stored = expit(logits).astype("float16")
    exact, wide = rebinned(tally_of(stored, labels), None), tally_of(stored.astype("float32"), labels)
    assert np.array_equal(exact.keys, wide.keys)
    assert np.array_equal(exact.pixels, wide.pixels)


def test_thinning_keeps_the_ends_and_the_shape():
    logits, labels = sample(4, (500, 500))
    thresholds, tp, fp = tally_of(logits, labels).cumulative()
    kept = Curve(thresholds, tp, fp).thinning(200)
    assert (kept[0], kept[-1]) == (0, len(tp) - 1)
    assert len(kept) <= 200
    assert np.abs(np.interp(fp, fp[kept], tp[kept]) - tp).max() < 0.01 * tp[-1]
