import math

import numpy as np
import pytest

from scenescore.curves import fewest_digits


@pytest.mark.parametrize(
    ("above", "up_to", "expected"),
    [
        (128 / 255, 129 / 255, 0.505),
        (127 / 255, 128 / 255, 0.5),
        (0.5, 0.58, 0.58),
        (0.2, 0.3, 0.3),
        (-3.27, -3.14, -3.2),
        (-math.inf, 0.37, 0),
        (-math.inf, -3.14, -4),
        (1180, 1234.5, 1200),
        (1.1e-9, 2.34e-9, 2e-9),
        (0.3, 0.1 + 0.2, 0.1 + 0.2),
        (math.nan, 0.123456, 0.123456),
        (0, math.inf, math.inf),
    ],
)
def test_known_ranges(above, up_to, expected):
    assert fewest_digits(above, up_to) == expected


def test_no_number_in_the_range_has_fewer_decimals():
    rng = np.random.default_rng(0)
    for above, width in zip(rng.uniform(0.1, 0.8, 200), 10 ** rng.uniform(-4, -1, 200), strict=True):
        grids = (np.arange(10**decimals) / 10**decimals for decimals in range(1, 5))
        inside = (grid[(grid > above) & (grid <= above + width)] for grid in grids)
        assert fewest_digits(above, above + width) == next(found[-1] for found in inside if len(found))
