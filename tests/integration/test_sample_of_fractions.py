import numpy as np
import pytest
from rasterio.transform import Affine
from tests.support.factories import NORTH, WEST, pixel_box, write_raster, write_vector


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
