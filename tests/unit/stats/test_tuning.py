import pytest

from scenescore.pixel.units import Span, decide_units
from scenescore.stats.tuning import thresholds_for


@pytest.mark.parametrize(
    ("family", "low", "high", "ends"),
    [
        ("integer", 0, 255, (0.05, 0.95)),
        ("float", -14.2, 9.1, (-2.9, 2.9)),
        ("float", -1, 1, (-0.9, 0.9)),
        ("float", -0.1, 2.4, (0.15, 2.85)),
        ("integer", 0, 98, (5, 95)),
        ("integer", -128, 127, (-180, 180)),
    ],
)
def test_thresholds_span_the_scores_in_their_units(family, low, high, ends):
    thresholds = thresholds_for(decide_units({family: Span((low, "a.tif"), (high, "a.tif"))}))
    assert (thresholds[0], thresholds[-1], len(thresholds)) == (*ends, 11)
