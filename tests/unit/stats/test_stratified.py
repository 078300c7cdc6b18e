from itertools import combinations

import numpy as np
import pytest
from scipy.stats import t

from scenescore.stats.stratified import population_estimates, student_quantile


@pytest.mark.parametrize("freedom", [1, 2, 3, 4.5, 10, 1000])
def test_students_quantile_is_scipys(freedom):
    assert student_quantile(freedom) == pytest.approx(t.ppf(0.975, freedom), rel=1.5e-3)


def test_over_all_samples_the_total_and_its_variance_are_unbiased():
    houses, zeros = np.array([0, 3, 4, 9, 20, 1]), np.zeros(3, int)
    design = {"stratum": zeros, "stratum_size": zeros + 6, "fp": zeros, "fn": zeros}
    found = [
        population_estimates(design | {"tp": houses[list(drawn)]}, True, False)["count"]
        for drawn in combinations(range(6), 3)
    ]
    values = [estimate["value"] for estimate in found]
    assert np.mean(values) == pytest.approx(houses.sum())
    assert np.mean([estimate["standard_error"] ** 2 for estimate in found]) == pytest.approx(np.var(values))
