"""Whole runs on shapes and annotations as projects really have them, against counts worked out by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely

from scenescore.errors import InputError
from support.factories import NORTH, WEST, pixel_box, write_raster, write_vector

BOTH_VIEWS = ["pixel", "object"]
HOUSE = pixel_box(2, 2, 8, 8)
PERFECT = (36, 0, 0, 364), (1, 0, 0)


@pytest.fixture(autouse=True)
def mask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster(Path("p.tif"), np.pad(np.ones((6, 6), np.uint8), (2, 12)))


def text(name, content):
    Path(name).write_text(content, encoding="utf-8")
    return name


def counts(result):
    points = (result.summary["overall"][view]["at"][0] for view in BOTH_VIEWS)
    return tuple(tuple(point[key] for key in ("tp", "fp", "fn", "tn") if key in point) for point in points)


def test_two_squares_and_a_courtyard_against_themselves(score):
    shape = shapely.MultiPolygon([HOUSE - pixel_box(4, 4, 6, 6), pixel_box(10, 2, 13, 5)])
    path = write_vector(Path("t.gpkg"), [shape])
    whole = {"path": path, "explode": False}
    entry = {"prediction": whole, "truth": whole, "image": "p.tif"}
    assert counts(score(entry, views=BOTH_VIEWS)) == ((41, 0, 0, 359), (1, 0, 0))


def test_only_polygons_are_scored(score):
    point = shapely.Point(WEST, NORTH)
    others = [None, point, shapely.LineString([point, (WEST + 9, NORTH - 9)])]
    truth = write_vector(Path("t.gpkg"), [*others, shapely.GeometryCollection([HOUSE, point])])
    result = score({"prediction": "p.tif", "truth": truth}, views=BOTH_VIEWS)
    assert counts(result) == PERFECT and "skipped 3 truth features" in str(result.summary["notes"])
    with pytest.raises(InputError, match="no polygon"):
        score({"prediction": "p.tif", "truth": write_vector(Path("none.gpkg"), others)})


def test_an_annotation_without_objects_is_background(score):
    truth = text("t.xml", "<annotation><size><width>20</width><height>20</height></size></annotation>")
    result = score({"prediction": "p.tif", "truth": truth}, views=BOTH_VIEWS)
    assert counts(result) == ((0, 36, 0, 364), (0, 1, 0))
    background = result.summary["background"]
    assert (background["scenes"], background["clean"], background["pixel"]["false_positives"]) == (1, 0, 36)


def test_a_geojson_of_0_bytes_is_named(cli):
    status, _, errors = cli("run", "--prediction", "p.tif", "--truth", text("blank.geojson", ""))
    assert status == 2 and "blank.geojson" in errors and "0 bytes" in errors


def test_a_condition_must_leave_some_truth(score):
    for name, status in (("a", "built"), ("b", "planned")):
        write_vector(Path(f"t/{name}.gpkg"), [HOUSE], status=[status])

    def run(where):
        truths = ({"path": f"t/{name}.gpkg", "where": where} for name in "ab")
        return score(
            [{"id": one["path"], "prediction": "p.tif", "truth": one} for one in truths], views=BOTH_VIEWS
        )

    assert counts(run("status = 'built'")) == ((36, 36, 0, 728), (1, 1, 0))
    with pytest.raises(InputError, match="no feature of the truth meets `where: status = 'Built'`"):
        run("status = 'Built'")


@pytest.mark.parametrize("view", BOTH_VIEWS)
@pytest.mark.parametrize("spelling", ["Caf\u00e9", "cafe\u0301", "caf\u00e9."])
def test_a_class_in_another_spelling_is_not_background(score, view, spelling):
    names = {"class": ["caf\u00e9", spelling]}
    truth = write_vector(Path("t.gpkg"), [HOUSE, pixel_box(10, 2, 13, 5)], **names)
    with pytest.raises(InputError, match="look like one class"):
        score({"prediction": "p.tif", "truth": truth}, views=[view], classes=["caf\u00e9"])
    result = score(
        {"prediction": truth, "truth": truth, "image": "p.tif"}, views=[view], classes=names["class"]
    )
    assert set(result.summary["classes"]) == set(names["class"])


@pytest.mark.parametrize("box", ["0.1,0.1,0.4,0.4", "10.5001,12.2001,10.5002,12.2002"])
def test_shares_and_degrees_are_not_taken_for_pixels(score, box):
    truth = text("t.csv", f"xmin,ymin,xmax,ymax\n{box}\n")
    with pytest.raises(InputError, match="less than one pixel across"):
        score({"prediction": "p.tif", "truth": truth})
    result = score(
        {"prediction": "p.tif", "truth": {"path": truth, "crs": "none"}},
        views=BOTH_VIEWS,
        pixel={"min_cover": 0.5},
    )
    assert counts(result)[1] == (0, 1, 1)


@pytest.mark.parametrize(("column", "ending"), [("tile", ""), ("source", ".tif")])
def test_boxes_of_several_images_are_not_taken_for_one_images(score, column, ending):
    def run(**keys):
        rows = {"prediction": ("9,9,12,12", "2,2,8,8"), "truth": ("2,2,8,8", "9,9,12,12")}
        table = f"{column},xmin,ymin,xmax,ymax\na{ending},{{}}\nb{ending},{{}}\n"
        entry = {
            role: {"path": text(f"{role}.csv", table.format(*own)), **keys} for role, own in rows.items()
        }
        return score(entry).summary["overall"]["object"]["at"][0]["tp"]

    with pytest.raises(InputError, match=f"`scene_column: {column}`"):
        run()
    assert (run(scene_column=column), run(scene_column="none")) == (0, 2)


def test_coco_whose_whole_numbers_have_a_point(score):
    house = {"image_id": 1.0, "category_id": 1.0, "bbox": [2.0, 2.0, 6.0, 6.0], "iscrowd": 0.0}
    truth = text("t.json", json.dumps({"images": [{"id": 1.0}], "annotations": [house]}))
    assert counts(score({"prediction": "p.tif", "truth": truth}, views=BOTH_VIEWS)) == PERFECT
