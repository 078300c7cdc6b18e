import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from scenescore.curves import Curve
from scenescore.report.series import Series, between, chance_line

OUTCOMES = st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=2, max_size=60).filter(
    lambda rows: len({true for _, true in rows}) == 2
)


def curve_of(view, rows):
    scores, true = map(np.array, zip(*rows, strict=True))
    thresholds = np.unique(scores)[::-1].astype(float)
    tp, fp = ((side & (scores >= thresholds[:, None])).sum(axis=1) for side in (true, ~true))
    sizes = {"truth_pixels": tp[-1], "background_pixels": fp[-1]} if view == "pixel" else {"truths": tp[-1]}
    return Series(view, sizes, Curve(thresholds, tp, fp)), true, scores


def test_pr_points_are_joined_as_in_davis_and_goadrichs_table():
    sizes = {"truth_pixels": 20, "background_pixels": 2000}
    curve = Series("pixel", sizes, Curve(np.array([0.9, 0.5]), np.array([5, 10]), np.array([5, 30])))
    drawn = np.interp([0.25, 0.3, 0.35, 0.4, 0.45, 0.5], *curve.line("pr"))
    assert drawn == pytest.approx([0.5, 0.375, 0.318, 0.286, 0.265, 0.25], abs=1e-3)


@given(OUTCOMES)
def test_the_roc_line_encloses_the_auc(rows):
    curve, true, scores = curve_of("pixel", rows)
    x, y = curve.line("roc")
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(true, scores))


@given(OUTCOMES)
def test_object_steps_are_upright_and_enclose_the_ap(rows):
    curve, true, scores = curve_of("object", rows)
    x, y = curve.line("pr")
    assert np.trapezoid(y, x) == pytest.approx(average_precision_score(true, scores))
    for space in ("pr", "alarms"):
        assert not np.prod(np.diff(curve.line(space)), axis=0).any()


@given(OUTCOMES)
def test_interpolation_keeps_every_exact_point(rows):
    curve = curve_of("pixel", rows)[0].points
    assert set(zip(curve.tp, curve.fp, strict=True)) <= set(zip(*between(curve.tp, curve.fp), strict=True))


def test_chance_is_the_diagonal_and_the_prevalence_and_objects_have_none():
    rows = [(3, True), (2, False), (1, False), (1, False)]
    pixels, objects = curve_of("pixel", rows)[0], curve_of("object", rows)[0]
    np.testing.assert_allclose(*chance_line("roc", pixels))
    np.testing.assert_allclose(chance_line("pr", pixels)[1], 0.25)
    assert chance_line("pr", objects) is None
