from functools import cache

import numpy as np
import pytest
from scipy.stats import hypergeom

from scenescore.browse.corrected import Verdicts, corrected_rates


@pytest.mark.parametrize(
    ("errors", "drawn", "seen"), [(50, 10, 3), (50, 10, 0), (30, 25, 25), (400_000, 80, 31)]
)
def test_the_ends_are_where_the_hypergeometric_tails_reach_their_share(errors, drawn, seen):
    estimate, low, high = Verdicts(errors, drawn - seen, seen, 0).wrong_labels(0.95)
    assert estimate == errors * seen / drawn
    assert hypergeom.sf(seen - 1, errors, low, drawn) > 0.025
    assert hypergeom.cdf(seen, errors, high, drawn) > 0.025
    assert low == 0 or hypergeom.sf(seen - 1, errors, low - 1, drawn) <= 0.025
    assert high == errors or hypergeom.cdf(seen, errors, high + 1, drawn) <= 0.025


def test_a_full_review_leaves_only_the_unsure_in_doubt():
    rates = corrected_rates(60, Verdicts(40, 25, 10, 5), Verdicts(20, 12, 8, 0))
    assert rates == {"precision": [0.7, 0.7, 0.75], "recall": [70 / 82, 70 / 82, 75 / 87]}


def test_a_rate_waits_for_the_samples_that_it_needs():
    assert corrected_rates(5, Verdicts(5, 0, 0, 0), Verdicts(5, 1, 0, 0)) == {
        "precision": None,
        "recall": None,
    }
    assert corrected_rates(5, Verdicts(0, 0, 0, 0), Verdicts(5, 0, 0, 0)) == {
        "precision": [1, 1, 1],
        "recall": None,
    }
    assert corrected_rates(0, Verdicts(0, 0, 0, 0), Verdicts(0, 0, 0, 0)) == {
        "precision": None,
        "recall": None,
    }


@pytest.mark.parametrize(("real", "absent", "drawn"), [(180, 30, 25), (9, 2, 15)])
def test_the_intervals_hold_the_true_rates_95_times_in_100(real, absent, drawn):
    tp, fp, fn, rng = 500, 300, 200, np.random.default_rng(1)
    truth = {"precision": (tp + real) / (tp + fp), "recall": (tp + real) / (tp + real + fn - absent)}
    rates = cache(
        lambda a, b: corrected_rates(tp, Verdicts(fp, drawn - a, a, 0), Verdicts(fn, drawn - b, b, 0))
    )
    draws = (
        rng.hypergeometric(wrong, n - wrong, drawn, 1000).tolist() for wrong, n in ((real, fp), (absent, fn))
    )
    reviews = list(map(rates, *draws))
    for name, value in truth.items():
        estimate, low, high = np.array([review[name] for review in reviews]).T
        assert np.mean((low <= value) & (value <= high)) >= 0.95
        assert estimate.mean() == pytest.approx(value, abs=0.003)
        assert np.median(high - low) < 0.2
