"""Each output says how the inputs were read, what was compared, and how much of the truth was covered."""

import json
from pathlib import Path

import numpy as np
import shapely

from support.factories import pixel_box, write_raster, write_vector

HOUSES = [pixel_box(4 + 20 * i, 10 + 50 * j, 14 + 20 * i, 20 + 50 * j) for i in range(4) for j in range(2)]


def test_a_raster_says_its_units_its_nodata_and_its_coverage(cli, tmp_path):
    scores = np.random.default_rng(0).integers(1, 200, (100, 100), "uint8")
    scores[50:] = 255
    write_raster(tmp_path / "p" / "a.tif", scores, nodata=255)
    write_vector(tmp_path / "t" / "a.gpkg", HOUSES)
    Path("c.yaml").write_text(
        "scenes: [{prediction: 'p/{id}.tif', truth: 't/{id}.gpkg'}]\nviews: [pixel, object]"
    )
    checked = cli("check", "c.yaml")[1]
    assert "uint8, ignoring nodata 255" in checked and "t/{id}.gpkg: 8 outlines" in checked
    printed, page = cli("run", "c.yaml")[1], Path("runs/c/report.html").read_text()
    for text in (printed, page):
        assert "scores, uint8 as value / 255, 5,000 pixels (50.0%) ignored as nodata 255" in text
        assert text.count("Coverage 50.0%") == 2 and "paired by" in text
    prediction, truth = json.loads(Path("runs/c/summary.json").read_text())["read_as"]["inputs"]
    assert (prediction["kind"], prediction["ignored_pixels"], truth["shapes"]) == ("scores", 5000, 8)


def test_shapes_say_their_score_column_and_whether_boxes_were_compared(cli, tmp_path):
    outlines = shapely.buffer(HOUSES, 2)
    write_vector(tmp_path / "p.gpkg", outlines[:5], Confidence=[0.9] * 5)
    write_vector(tmp_path / "t.gpkg", outlines)
    for geometry, word in (("auto", "outlines"), ("box", "boxes")):
        files = "--prediction", "p.gpkg", "--truth", "t.gpkg"
        printed = cli("run", *files, "--set", f"object.geometry={geometry}", "--set", "report=false")[1]
        assert "5 outlines, scores from `Confidence`" in printed
        assert f"Object view, {word} at IoU 0.5" in printed and "Coverage" not in printed
