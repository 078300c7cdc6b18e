import numpy as np
import pytest

from scenescore.pixel.scores import Scaling, scores_from


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "float16", "float32"])
@pytest.mark.parametrize("part", [np.s_[0:6, 0:2500], np.s_[1:5, 3:2054], np.s_[2:3, 5:10]])
def test_a_histogram_counts_what_numpy_does_on_quiet_and_busy_stretches(dtype, part):
    rng = np.random.default_rng(0)
    stored = rng.integers(0, 4, (6, 2500))
    stored[0], stored[1] = 3, 0
    labels = np.zeros(stored.shape, np.uint8)
    stored[2:][rng.random((4, 2500)) < 0.05] = rng.integers(4, 120)
    stored[3, 900:1100] = rng.integers(0, 256, 200)
    labels[1, 700:900], labels[1, 1200:1500] = 1, 2
    labels[2:] = rng.choice(4, (4, 2500), p=[0.94, 0.02, 0.02, 0.02])
    stored = stored.astype(dtype)

    histogram = scores_from(stored, Scaling(dtype)).histogram(labels, part)

    stored, labels = stored[part], labels[part]
    values = np.unique(stored[labels < 2])
    assert histogram.scores.tolist() == [[value, value] for value in values]
    assert histogram.pixels.tolist() == [
        [np.sum((stored == value) & (labels == label)) for label in (0, 1)] for value in values
    ]
