"""Each building counts once: across borders, under areas as wide as the world, and despite near copies."""

import geopandas
import numpy as np
import pytest
import shapely

from scenescore.errors import InputError
from support.factories import UTM, pixel_box, write_vector
from support.object_runs import ObjectRun, boxes, counts, shape_scene

QUARTERS = {"a": (0, 0, 50, 50), "b": (50, 0, 100, 50), "c": (0, 50, 50, 100), "d": (50, 50, 100, 100)}
HALVED, ON_THE_CORNER, MOSTLY_OUTSIDE, WHOLE = boxes(
    (45, 10, 55, 20), (44, 44, 54, 54), (45, 96, 55, 106), (10, 10, 20, 20)
)
HOUSES = [HALVED, ON_THE_CORNER, MOSTLY_OUTSIDE, WHOLE]


def quartered(folder, detections):
    for name, edges in QUARTERS.items():
        write_vector(folder / f"aoi/{name}.parquet", [pixel_box(*edges)])
    return shape_scene(folder, HOUSES, detections) | {"aoi": str(folder / "aoi/{id}.parquet")}


@pytest.mark.parametrize("protocol", ["default", "voc"])
@pytest.mark.parametrize(
    ("detections", "expected"),
    [(HOUSES, (3, 0, 0)), ([WHOLE], (1, 0, 2)), (boxes((45, 70, 55, 80), (10, 45, 20, 55)), (0, 2, 3))],
)
def test_a_shape_across_borders_counts_once(tmp_path, protocol, detections, expected):
    assert (
        ObjectRun(tmp_path, quartered(tmp_path, detections), object={"protocol": protocol}).counts == expected
    )


def test_the_owner_does_not_depend_on_the_order_of_entries(tmp_path):
    scene = quartered(tmp_path, [WHOLE])
    entries = [scene | {"id": name, "aoi": scene["aoi"].format(id=name)} for name in QUARTERS]
    for order in (entries, entries[::-1]):
        scenes = ObjectRun(tmp_path, order).summary["scenes"]
        assert {name: one["object"]["truths"] for name, one in scenes.items()} == {
            "a": 3,
            "b": 0,
            "c": 0,
            "d": 0,
        }


def test_each_model_has_every_building(tmp_path):
    scene = quartered(tmp_path, HOUSES)
    write_vector(tmp_path / "p/good.parquet", HOUSES), write_vector(tmp_path / "p/poor.parquet", [WHOLE])
    scene |= {"prediction": str(tmp_path / "p/{model}.parquet"), "mosaic": False}
    models = ObjectRun(tmp_path, scene).summary["groups"]["model"]
    assert {name: counts(one["object"]) for name, one in models.items()} == {
        "good": (3, 0, 0),
        "poor": (1, 0, 2),
    }


def test_areas_wider_than_the_projection(tmp_path):
    houses = boxes((0, 0, 9, 9), (100, 0, 109, 9), (200, 0, 209, 9))
    scene, world = shape_scene(tmp_path, houses, houses[:2]), shapely.box(-180, -85, 180, 85)
    first, second, _ = geopandas.GeoSeries(houses, crs=UTM).buffer(5).to_crs(4326)

    def area(name, shape):
        return write_vector(tmp_path / f"{name}.gpkg", [shape], crs=4326)

    whole = ObjectRun(tmp_path, scene | {"aoi": area("world", world)})
    assert (whole.counts, whole.overall["area_km2"]) == ((2, 0, 1), None)
    holed = area("holed", world - first)
    assert ObjectRun(tmp_path, scene | {"ignore": holed}).counts == (1, 0, 0)
    assert ObjectRun(tmp_path, scene | {"aoi": holed}).counts == (1, 0, 1)
    assert ObjectRun(tmp_path, scene | {"aoi": holed, "ignore": area("second", second)}).counts == (0, 0, 1)


def test_a_copy_that_went_through_degrees_is_a_repeat(tmp_path):
    houses = [pixel_box(20 * i, 0, 20 * i + 9, 9) for i in range(30)]
    copies = geopandas.GeoSeries(houses, crs=UTM).to_crs(4326).to_crs(UTM).reverse()
    assert not np.array_equal(copies.bounds, shapely.bounds(houses))
    assert ObjectRun(tmp_path, shape_scene(tmp_path, [*houses, *copies], houses)).counts == (30, 0, 0)


def test_other_outlines_with_the_same_bounds_are_no_repeats(tmp_path):
    corners = shapely.get_coordinates(WHOLE)[:4]
    shapes = [WHOLE, *(shapely.Polygon(np.delete(corners, i, axis=0)) for i in range(4))]
    shapes.append(pixel_box(10.001, 10, 20, 20))
    assert ObjectRun(tmp_path, shape_scene(tmp_path, shapes, [WHOLE])).counts == (1, 0, 5)


def test_a_polygonized_empty_mask_is_no_detection(tmp_path):
    scene = shape_scene(tmp_path, [WHOLE, HALVED], [WHOLE])
    empty = write_vector(tmp_path / "empty.gpkg", [pixel_box(0, 0, 100, 100)], value=[0.0])
    with pytest.raises(InputError, match=r"`where: value <> 0`.*`missing: empty`"):
        ObjectRun(tmp_path, scene | {"prediction": empty})
    advised = {"path": empty, "where": "value <> 0", "missing": "empty"}
    assert ObjectRun(tmp_path, scene | {"prediction": advised}).counts == (0, 0, 2)
    cadastre = write_vector(tmp_path / "cadastre.gpkg", [WHOLE, HALVED], value=[0, 90_000])
    assert ObjectRun(tmp_path, scene | {"truth": cadastre}).counts == (1, 0, 1)


def test_a_chip_whose_only_building_has_two_parts(tmp_path):
    write_vector(tmp_path / "a.parquet", [shapely.MultiPolygon([WHOLE, HALVED])])
    write_vector(tmp_path / "b.parquet", HOUSES)
    pattern = str(tmp_path / "{id}.parquet")
    assert ObjectRun(tmp_path, {"truth": pattern, "prediction": pattern}).counts == (5, 0, 0)
