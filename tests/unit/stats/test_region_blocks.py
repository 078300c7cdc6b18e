import numpy as np

from scenescore.stats.region_blocks import RegionBlocks


def test_a_regions_blocks_are_as_few_as_will_do():
    # Doubling these 6 × 6 squares would leave nine, which is too few.
    points, blocks = np.indices((6, 6)).reshape(2, -1).T * 64.0 + 32, RegionBlocks()
    blocks.count(0, points, "EPSG:32629", np.tile([4, 0, 1], (36, 1)))
    found = blocks.intervals(0, {"at": [{"recall": 0.8}]}, "object")
    assert found["interval"] and found["interval_basis"]["blocks"] == 11
