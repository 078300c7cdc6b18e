"""Repeated and dissolved features."""

import geopandas
import pytest
import shapely

from scenescore.errors import InputError
from support.factories import pixel_box, write_vector
from support.object_runs import ObjectRun, boxes, shape_scene

HOUSES = [pixel_box(20 * i, 0, 20 * i + 10, 10) - pixel_box(20 * i + 6, 0, 20 * i + 10, 3) for i in range(12)]


def with_keys(scene, role, **keys):
    return scene | {role: {"path": scene[role], **keys}}


def rewritten(house):
    """The same outline, from another vertex and the other way round."""
    ring = house.exterior.coords[:-1]
    return shapely.Polygon((ring[2:] + ring[:2])[::-1])


@pytest.mark.parametrize("crs", [None, 4326])
def test_a_repeated_truth_counts_once(tmp_path, crs):
    houses = [*HOUSES, pixel_box(0, 50, 777, 480)]  # long enough to gain vertices in another CRS
    truth = write_vector(tmp_path / "t.gpkg", [*houses, HOUSES[0], *map(rewritten, houses[9:])], to_crs=crs)
    scene = {"truth": truth, "prediction": write_vector(tmp_path / "p.gpkg", houses)}
    run = ObjectRun(tmp_path, scene)
    assert (run.counts, "dropped 5 repeated footprints" in run.notes) == ((13, 0, 0), True)
    assert ObjectRun(tmp_path, with_keys(scene, "truth", duplicates="keep")).counts == (13, 0, 5)


@pytest.mark.parametrize("protocol", ["coco", "voc", "spacenet"])
def test_a_reference_protocol_needs_to_be_told(tmp_path, protocol):
    scene, options = shape_scene(tmp_path, HOUSES + HOUSES[:2], HOUSES), {"protocol": protocol}
    with pytest.raises(InputError, match="duplicates: drop"):
        ObjectRun(tmp_path, scene, object=options)
    for word, misses in (("drop", 0), ("keep", 2)):
        run = ObjectRun(tmp_path, with_keys(scene, "truth", duplicates=word), object=options)
        assert run.counts == (12, 0, misses)


@pytest.mark.parametrize("scores", [None, [0.5] * 13])
def test_a_repeated_detection_stops_the_run(tmp_path, scores):
    scene = shape_scene(tmp_path, HOUSES, [*HOUSES, rewritten(HOUSES[3])], scores)
    with pytest.raises(InputError, match="duplicates: keep"):
        ObjectRun(tmp_path, scene)
    assert ObjectRun(tmp_path, with_keys(scene, "prediction", duplicates="drop")).counts == (12, 0, 0)
    assert ObjectRun(tmp_path, with_keys(scene, "prediction", duplicates="keep")).counts == (12, 1, 0)


def test_another_score_class_or_scene_is_no_repeat(tmp_path):
    assert ObjectRun(tmp_path, shape_scene(tmp_path, HOUSES, HOUSES + HOUSES[:1])).counts == (12, 1, 0)
    table = tmp_path / "boxes.csv"
    rows = ["a.png,house", "a.png,shed", "b.png,house"]
    table.write_text("image_path,class,xmin,ymin,xmax,ymax\n" + "".join(f"{row},1,1,9,9\n" for row in rows))
    scene = {"truth": str(table), "prediction": str(table)}
    assert ObjectRun(tmp_path, scene, classes=["house", "shed"]).counts == (3, 0, 0)


@pytest.mark.parametrize("role", ["truth", "prediction"])
@pytest.mark.parametrize("features", [1, 2, 4])
def test_dissolved_features_stop_the_run(tmp_path, role, features):
    dissolved = [shapely.MultiPolygon(HOUSES[i::features]) for i in range(features)]
    sides = (dissolved, HOUSES) if role == "truth" else (HOUSES, dissolved)
    scene = shape_scene(tmp_path, *sides)
    with pytest.raises(InputError, match="explode: true"):
        ObjectRun(tmp_path, scene)
    assert ObjectRun(tmp_path, with_keys(scene, role, explode=True)).counts == (12, 0, 0)
    assert ObjectRun(tmp_path, with_keys(scene, role, explode=False)).counts[0] == 0


def test_one_dissolved_file_among_good_ones_is_named(tmp_path):
    for name in "abc":
        write_vector(tmp_path / f"t/{name}.gpkg", HOUSES)
        write_vector(tmp_path / f"p/{name}.gpkg", [shapely.MultiPolygon(HOUSES)] if name == "b" else HOUSES)
    with pytest.raises(InputError, match=r"b\.gpkg: the prediction has a feature of 12 parts"):
        ObjectRun(
            tmp_path, {"truth": str(tmp_path / "t/{id}.gpkg"), "prediction": str(tmp_path / "p/{id}.gpkg")}
        )


def test_a_building_of_several_parts_or_with_specks_is_sound(tmp_path):
    houses = [shapely.MultiPolygon(HOUSES[:3]), *HOUSES[3:]]
    assert ObjectRun(tmp_path, shape_scene(tmp_path, houses, houses)).counts == (10, 0, 0)
    speckled = shapely.MultiPolygon([HOUSES[0], *boxes((12, 0, 12.5, 0.5), (14, 0, 14.5, 0.5))])
    assert ObjectRun(tmp_path, shape_scene(tmp_path, HOUSES[:1], [speckled])).counts == (1, 0, 0)


def test_real_footprints_are_sound(shared_data, tmp_path):
    path = str(shared_data / "osm/monaco_buildings.gpkg")
    run = ObjectRun(tmp_path, {"truth": path, "prediction": path})
    outlines = geopandas.read_file(path).make_valid(method="structure", keep_collapsed=False)
    assert run.counts == ((outlines.area > 0).sum(), 0, 0)
