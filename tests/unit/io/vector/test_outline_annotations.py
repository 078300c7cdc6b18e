"""YOLO's outlines, DOTA, xBD and LabelMe."""

import base64
import io
import json
import math

import numpy as np
import pytest
import shapely
from PIL import Image

from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef, Grid
from support.vector_reads import areas, header, read, refusal, saved

IMAGE = Grid(100, 200, Georef(None))
TRIANGLE, DIAMOND, BOX = "0 0 0.5 0 0 0.5", "0.5 0 1 0.5 0.5 1 0 0.5", "0.5 0.5 0.1 0.2"
SQUARE = "10 10 30 10 30 30 10 30"


@pytest.mark.parametrize(
    ("lines", "keys", "sizes", "scores"),
    [
        ([TRIANGLE, DIAMOND], {}, [2500, 10000], None),
        ([f"{TRIANGLE} 0.9", f"{DIAMOND} 1"], {}, [2500, 10000], [0.9, 1]),
        ([f"{TRIANGLE} 0.9 1", f"{DIAMOND} 0.8 7"], {}, [2500, 10000], [0.9, 0.8]),
        ([f"{BOX} 0.9 2"], {}, [400], [0.9]),
        ([f"{DIAMOND} 3"], {"score_column": "none"}, [10000], None),
        (["0 0 1 0 0 1"] * 2, {}, [10000] * 2, None),
        (["0 0 1 0 0 1"], {"score_column": "none"}, [10000], None),
        ([f"{BOX} 0.9 1"], {"score_column": "last"}, [400], [0.9]),
        ([BOX, TRIANGLE, BOX, DIAMOND], {}, [400, 2500, 400, 10000], None),
        (["0.5 0.5 0.5 0.51 0.7", "0.6", f"{DIAMOND} 0.8"], {}, [10000], [0.8]),
        (["0.1 0.1 0.2 0.1 0.3 0.1 0.7"], {}, [], []),
        (["0.1 0.1 0.1 0.1", DIAMOND], {"geometry_column": "bbox"}, [200, 10000], None),
        (["0.1 0.1 0.1 0.1", DIAMOND], {"geometry_column": "segmentation"}, [10000], None),
    ],
)
def test_yolo_lines_are_told_apart(tmp_path, lines, keys, sizes, scores):
    path = saved(tmp_path / "a.txt", "".join(f"0 {line}\n" for line in lines))
    features = read(path, image=IMAGE, **keys)
    assert areas(features) == pytest.approx(sizes)
    assert (None if features.scores is None else features.scores.tolist()) == scores
    assert len(features.skipped) == len(lines) - len(sizes)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.txt", f"0 {BOX} 0.9 1", "`score_column: last`"),
        ("a.txt", f"0 {DIAMOND} 3", "track ids"),
        ("a.txt", f"0 {DIAMOND} 0.9\n0 {TRIANGLE}", "line 2 has 7 values"),
        ("a.txt", f"0 0.1 0.1 0.1 0.1\n0 {DIAMOND}", "`geometry_column: bbox`"),
        ("a.txt", "house\nshed", "line 1 has 1 values"),
        ("a.txt", f"{SQUARE} 3 0", "`format: dota`"),
        ("a.txt", f"{SQUARE} house 0.9", "`score_column: last`"),
        ("a.txt", f"gsd:1\n{SQUARE} tennis court 0", "line 2 has 11 values"),
        ("Task1_house.txt", f"P1 0,9 {SQUARE}", "line 1 has '0,9'"),
        ("a.json", '{"features": {"other": []}}', "xBD's `xy`"),
        ("a.json", '{"features": {"xy": [{"wkt": "POLYGON ((0 0"}]}}', "not valid WKT"),
    ],
)
def test_doubts_and_faults_are_named(tmp_path, name, text, words):
    assert words in refusal(saved(tmp_path / name, text), image=IMAGE)


@pytest.mark.parametrize("heading", ["", "imagesource:GoogleEarth\r\ngsd:null\r\n"])
def test_dota_labels(tmp_path, heading):
    features = read(saved(tmp_path / "a.txt", f"{heading}{SQUARE} house 1\r\n5 0 10 5 5 10 0 5 shed\r\n"))
    assert (areas(features), features.labels.tolist()) == ([400, 50], ["house", "shed"])
    assert features.difficult.tolist() == [True, False]
    assert not len(read(saved(tmp_path / "b.txt", heading)))


def test_dota_labels_may_hold_scores_or_numbered_classes(tmp_path):
    features = read(saved(tmp_path / "a.txt", f"{SQUARE} 3 0.9"), format="dota", score_column="last")
    assert (features.labels.tolist(), features.scores.tolist()) == (["3"], [0.9])


def test_two_sets_of_dota_results_are_not_mixed(tmp_path):
    for model in "ab":
        (tmp_path / model).mkdir()
        saved(tmp_path / model / "Task1_house.txt", f"007 0.9 {SQUARE}")
    assert header(tmp_path / "a").scene_names == ("007",)
    assert "several files of one class" in refusal(tmp_path)


def shape(kind, points, label="house", **keys):
    return {"label": label, "points": points, "shape_type": kind, "group_id": None, "flags": {}, **keys}


def encoded(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def labelme(tmp_path, *shapes, **keys):
    return saved(tmp_path / "a.json", json.dumps({"version": "5.4.1", "shapes": shapes, **keys}))


def test_labelme_shapes_and_groups(tmp_path):
    path = labelme(
        tmp_path,
        shape("rectangle", [[20, 20], [10, 10]], group_id=0),
        shape("point", [[5, 5]], group_id=0),
        shape("circle", [[50, 50], [53, 54]]),
        shape("polygon", [[15, 10], [25, 10], [25, 20], [15, 20]], group_id=0),
        shape(None, [[0, 0], [4, 0], [0, 4]], "shed", group_id=0),
        imageData=encoded(np.zeros((100, 200), np.uint8)),
    )
    features = read(path)
    assert areas(features) == pytest.approx([150, 25 * math.pi, 8], rel=5e-4)
    assert (features.ids.tolist(), features.skipped.tolist()) == ([0, 2, 4], [1])
    assert features.labels.tolist() == ["house", "house", "shed"]
    assert header(path, format="labelme").image_sizes == {None: (100, 200)}


def test_a_labelme_mask_covers_exactly_its_pixels(tmp_path):
    mask = np.random.default_rng(0).random((9, 12)) < 0.6
    features = read(labelme(tmp_path, shape("mask", [[30, 20], [41, 28]], mask=encoded(mask.view(np.uint8)))))
    rows, cols = np.nonzero(mask)
    [outline] = to_geos(features.shapes)
    assert outline.equals(shapely.union_all(shapely.box(cols + 30, rows + 20, cols + 31, rows + 21)))


@pytest.mark.parametrize(
    ("drawn", "words"),
    [
        (shape("point", [[1, 1]]), "only points and lines"),
        (shape("rectangle", [[0, 0], [2, 2]], "__ignore__"), "marks no object"),
        (shape("cuboid", [[0, 0], [2, 2]]), "'cuboid'"),
        (shape("mask", [[0, 0], [2, 2]], mask="abcd"), "no picture"),
        (shape("mask", [[0, 0], [2, 2]], mask=encoded(np.ones((9, 9), np.uint8))), "9 × 9"),
    ],
)
def test_labelme_refusals(tmp_path, drawn, words):
    assert words in refusal(labelme(tmp_path, drawn))


def test_where_says_which_of_labelmes_reserved_labels_count(tmp_path):
    corners = [[0, 0], [2, 2]]
    path = labelme(tmp_path, shape("rectangle", corners, "__ignore__"), shape("rectangle", corners))
    assert read(path, where="label NOT IN ('__ignore__', '_background_')").ids.tolist() == [1]
    assert "marks no object" in refusal(path, where="shape_type <> 'point'")
