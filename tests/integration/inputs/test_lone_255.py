"""Integer scores whose 255 may be nodata that the file doesn't declare."""

import numpy as np
import pytest

from scenescore.errors import InputError
from support.factories import write_raster


def row(path, values):
    return write_raster(path, np.array([values], np.uint8))


@pytest.mark.parametrize("views", [["pixel"], ["object"]])
@pytest.mark.parametrize("values", [[0, 1], range(101)])
def test_255_above_a_mask_or_percent_is_ambiguous(tmp_path, score, values, views):
    entry = {"prediction": row(tmp_path / "p.tif", [*values, 255]), "background": True}
    with pytest.raises(InputError, match=r"p\.tif(.|\n)*`nodata: 255`.*`scale"):
        score(entry, views=views, tiles={"size": 2})


def test_a_mask_of_ones_is_not_pooled_with_one_of_255(tmp_path, score):
    row(tmp_path / "p/ones.tif", [0, 1])
    row(tmp_path / "p/full.tif", [0, 255])
    with pytest.raises(InputError, match=r"full\.tif(.|\n)*`values: nonzero`"):
        score({"prediction": str(tmp_path / "p/{id}.tif"), "background": True})


@pytest.mark.parametrize(
    ("values", "keys", "detected", "rest"),
    [
        ([0, 1, 1, 255], {"nodata": 255}, 2, 1),
        ([0, 1, 1, 255], {"values": "nonzero"}, 3, 1),
        ([0, 1, 1, 255], {"scale": 0.003921568627451}, 1, 3),
        ([0, 0, 0, 255], {}, 1, 3),
        ([0, 1, 90, 255], {}, 1, 3),
        ([*range(16), 255], {}, 1, 16),
        ([*range(102), 255], {}, 1, 102),
    ],
)
def test_255_whose_meaning_is_plain(tmp_path, score, values, keys, detected, rest):
    result = score({"prediction": {"path": row(tmp_path / "p.tif", values), **keys}, "background": True})
    point = result.summary["overall"]["pixel"]["at"][0]
    assert (point["fp"], point["tn"]) == (detected, rest)
