import numpy as np
import pytest
from rasterio.transform import Affine
from tests.support.factories import NORTH, WEST, pixel_box, write_raster, write_vector

from scenescore import InputError


def test_built_area_is_estimated_from_exact_shares(score, tmp_path):
    grid = Affine(8, 0, WEST, 0, -8, NORTH)
    shares = write_raster(tmp_path / "f.tif", np.full((2, 8), 0.125, "f4"), transform=grid)
    truth = write_vector(tmp_path / "t.gpkg", [pixel_box(left, 3, left + 10, 13) for left in (3, 19, 35)])
    cells = write_vector(tmp_path / "c.gpkg", [pixel_box(x, 0, x + 16, 16) for x in (0, 32, 48)], s=["a"] * 3)
    scene = {"prediction": {"path": shares, "kind": "fraction"}, "truth": truth}
    result = score(scene, sample={"path": cells, "by": "s", "sizes": {"a": 30}})
    found = result.summary["overall"]["pixel"]["estimates"]
    assert found["built_area"]["value"] == pytest.approx(2000, rel=2e-3)
    assert found["built_area_bias"]["value"] == pytest.approx(30 * 32 / 2000 - 1, rel=1e-3)


def test_pixels_that_a_cell_cuts_need_no_truth_beyond_it(score, tmp_path):
    # All the land is built on and found, but it is labelled only in the cells.
    grid = Affine(8, 0, WEST, 0, -8, NORTH)
    shares = write_raster(tmp_path / "f.tif", np.ones((5, 10), "f4"), transform=grid)
    cells = write_vector(tmp_path / "c.gpkg", [pixel_box(x, 3, x + 24, 27) for x in (3, 42)], s=["a"] * 2)
    scene = {"prediction": {"path": shares, "kind": "fraction"}, "truth": cells}
    sample = {"path": cells, "by": "s", "sizes": {"a": 30}}
    pixel = score(scene, sample=sample).overall("pixel")
    assert pixel["estimates"]["built_area"]["value"] == pytest.approx(30 * 24**2, rel=2e-3)
    assert pixel["estimates"]["built_area_bias"]["value"] == pytest.approx(0, abs=1e-6)
    assert pixel["fraction"]["jaccard"] == pytest.approx(1)
    small = write_vector(tmp_path / "s.gpkg", [pixel_box(x, 3, x + 8, 11) for x in (3, 42)], s=["a"] * 2)
    with pytest.raises(InputError, match="no whole pixel"):
        score(scene, sample=sample | {"path": small}, output=tmp_path / "small")
