import math

import numpy as np
import pytest

from scenescore.objects.sums import add_up, terms_of, value_of


def summed(terms, into):
    return add_up(terms, np.arange(len(into)), into, into.max() + 1)


def test_a_sum_is_the_same_however_its_terms_are_grouped():
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10 ** rng.uniform(-6, 9, 20_000)
    totals = {
        value_of(
            summed(
                summed(terms_of(rng.permutation(values)), rng.permutation(20_000) % parts),
                np.zeros(parts, int),
            )
        ).item()
        for parts in (1, 2, 37, 5000)
    }
    assert len(totals) == 1
    assert totals.pop() == pytest.approx(math.fsum(values), rel=1e-15)


def test_nan_adds_nothing_and_a_huge_total_does_not_overflow():
    terms = terms_of(np.array([np.nan, 0.25, 1e19, 1e19]))
    assert value_of(summed(terms, np.array([0, 0, 1, 1]))).tolist() == [0.25, 2e19]
