"""YOLO lines that are no outlines, though their numbers pair up."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.vector import read_header


def count(path, line, **keys):
    path.write_text(line)
    return read_header(Source(path=str(path), score_column="none", **keys)).count


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 .6 .5 .1 .2 .58 .45 .62 .55 0 0", "keypoints"),
        ("0 .6 .5 .1 .2 .58 .45 1 .62 .55 1", "keypoints"),
        ("0 .6 .5 .1 .2 .58 .45 .62 .55 .6 .5 .61 .48 .8 .5", "keypoints"),  # the last strays from the box
        ("0 .6 .5 .1 .2 .87 1", "track id"),
        ("0 .1 .1 .2 .1 .2 .2 .1 .2 .87 1", "track id"),
    ],
)
def test_they_stop_until_the_config_says_outlines(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        count(tmp_path / "a.txt", line)
    assert count(tmp_path / "a.txt", line, geometry_column="segmentation") == 1


def test_turned_boxes_and_outlines_on_the_edge_pass(tmp_path):
    random = np.random.default_rng(0)
    for x, y, width, height, angle in random.random((300, 5)) ** 2 * [0.8, 0.8, 0.1, 0.1, 360] + 0.02:
        turned = affinity.rotate(shapely.box(x, y, x + width, y + height), angle)
        line = " ".join(map(str, shapely.get_coordinates(turned)[:4].ravel()))
        assert count(tmp_path / "a.txt", f"0 {line}") == 1
    for line in ("0 .4 .9 .5 .95 .4 1", "0 .4 1 .4 .9 .5 .9 .5 1"):
        assert count(tmp_path / "a.txt", line) == 1
