"""A second look at the pixels' scores leaves the object view as it is."""

import numpy as np

from support.factories import pixel_box, write_raster, write_vector


def test_detections_outlast_a_second_pass(tmp_path, score):
    scores = (0.25 + np.random.default_rng(0).random((20, 20)) * 1e-6).astype(np.float32)
    scores[2:8, 2:8] = 0.9
    truth = write_vector(tmp_path / "t.gpkg", [pixel_box(2, 2, 8, 8), pixel_box(10, 10, 18, 18)])
    scene = {"prediction": write_raster(tmp_path / "p.tif", scores), "truth": truth}
    summary = score(scene, views=["pixel", "object"]).summary
    assert summary["run"]["passes"] > 1
    assert summary["overall"]["object"]["at"][0]["tp"] == 1
