"""Whole runs on shapes that lie elsewhere than their scenes, or on both sides of the antimeridian."""

from pathlib import Path

import numpy as np
import pytest
import shapely

from scenescore.errors import InputError
from support.factories import NORTH, WEST, pixel_box, write_raster, write_vector

HOUSE = pixel_box(1, 1, 3, 3)
FAR_HOUSE = pixel_box(200_001, 1, 200_003, 3)
EACH_VIEW = pytest.mark.parametrize("view", ["pixel", "object"])


@pytest.fixture(autouse=True)
def chips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        write_raster(Path(f"p/{name}.tif"), np.pad(np.ones((2, 2), np.uint8), 1))


def many(name, *shapes):
    return {"path": write_vector(Path(name), shapes, chip=["a", "b"]), "scene_column": "chip"}


def counts(result, view):
    point = result.summary["overall"][view]["at"][0]
    return point["tp"], point["fp"], point["fn"]


@EACH_VIEW
def test_a_scenes_share_of_a_file_must_touch_it(score, view):
    entry = {"prediction": "p/{id}.tif", "truth": many("t.gpkg", HOUSE, pixel_box(9, 1, 11, 3))}
    with pytest.raises(InputError, match=r"does not touch its scene.*500009.* b covers"):
        score(entry, views=[view])


@pytest.mark.parametrize("keys", [{}, {"aoi": "aoi.gpkg"}])
def test_a_scenes_share_of_a_file_must_be_near_its_detections(score, keys):
    write_vector(Path("aoi.gpkg"), [pixel_box(0, 0, 4, 4)])
    entry = {"prediction": many("p.gpkg", HOUSE, HOUSE), "truth": many("t.gpkg", HOUSE, FAR_HOUSE)}
    with pytest.raises(InputError, match=r"t\.gpkg.*700001"):
        score(entry | keys)


@EACH_VIEW
def test_map_coordinates_are_not_taken_for_pixels(score, view):
    rows = (f"{name}.tif,{WEST + 1},{NORTH - 3},{WEST + 3},{NORTH - 1}\n" for name in "ab")
    Path("t.csv").write_text("filename,xmin,ymin,xmax,ymax\n" + "".join(rows))
    with pytest.raises(InputError, match=r"touches none of its 2 scenes(.|\n)*`crs`"):
        score({"prediction": "p/{id}.tif", "truth": "t.csv"}, views=[view])
    entry = {"prediction": "p/{id}.tif", "truth": {"path": "t.csv", "crs": "EPSG:32616"}}
    assert counts(score(entry, views=[view]), view) == ({"pixel": 8, "object": 2}[view], 0, 0)


def test_one_box_off_its_image_is_no_fault_of_the_file(score):
    Path("t.csv").write_text("filename,xmin,ymin,xmax,ymax\na.tif,1,1,3,3\nb.tif,9,1,11,3\n")
    assert counts(score({"prediction": "p/{id}.tif", "truth": "t.csv"}), "pixel") == (4, 4, 0)


@EACH_VIEW
@pytest.mark.parametrize("detections", [(HOUSE, FAR_HOUSE), (pixel_box(9, 1, 11, 3),) * 2])
def test_detections_that_lie_elsewhere_are_not_scored_as_misses(score, view, detections):
    for name, shape in zip("ab", detections, strict=True):
        write_vector(Path(f"d/{name}.gpkg"), [shape])
    with pytest.raises(InputError, match="the prediction does not touch its scene"):
        score({"prediction": "d/{id}.gpkg", "truth": "p/{id}.tif"}, views=[view])


@pytest.mark.parametrize("prediction", ["p/a.tif", "t.gpkg"])
@pytest.mark.parametrize("role", ["ignore", "regions"])
def test_areas_in_the_wrong_zone_are_not_passed_over(score, role, prediction):
    def run(shape, crs):
        entry = {"prediction": prediction, "truth": write_vector(Path("t.gpkg"), [HOUSE])}
        path = write_vector(Path(f"{crs}.gpkg"), [shape], crs=crs, name=["x"])
        if role == "ignore":
            return score(entry | {"ignore": path}, views=["object"])
        return score(entry, views=["object"], regions={"path": path, "by": "name"})

    with pytest.raises(InputError, match=rf"the `{role}` file does not touch(.|\n)*`crs`"):
        run(HOUSE, 32617)
    assert counts(run(pixel_box(5000, 0, 5004, 4), 32616), "object") == (1, 0, 0)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32760"])
@pytest.mark.parametrize("with_aoi", [False, True])
def test_a_grid_by_resolution_crosses_the_antimeridian(score, crs, with_aoi):
    def write(name, edges, to_crs=None):
        boxes = [shapely.box(west, -16.8, east, -16.7999) for west, east in edges]
        return write_vector(Path(name), boxes, crs="EPSG:4326", to_crs=to_crs)

    houses = (179.9997, 179.9998), (-179.9998, -179.9997)
    entry = {"prediction": write("p.gpkg", houses, crs), "truth": write("t.gpkg", houses)}
    if with_aoi:
        entry["aoi"] = write("aoi.gpkg", [(179.9997, 180), (-180, -179.9997)])
    result = score(entry, views=["pixel", "object"], pixel={"resolution": 0.1})
    house = 10.66 * 11.07 / 0.1**2  # 0.0001° each way is that many metres at this latitude
    assert counts(result, "pixel") == (pytest.approx(2 * house, rel=0.02), 0, 0)
    assert result.summary["overall"]["pixel"]["background_pixels"] == pytest.approx(4 * house, rel=0.2)
    assert counts(result, "object") == (2, 0, 0)
