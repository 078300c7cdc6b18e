"""Planning, from a config to its scenes: pairing, placing and the rules for shared files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import shapely
from rasterio.transform import Affine

from scenescore.config.loading import load_config
from scenescore.errors import InputError
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.reproject import metres_per_unit
from scenescore.scenes.extents import truth_off_scene_error
from scenescore.scenes.headers import in_this_thread
from scenescore.scenes.plan import plan_scenes
from support.factories import METRE_GRID, NORTH, UTM, WEST, pixel_box, write_raster, write_vector

GRID = Grid(8, 8, Georef(UTM, tuple(METRE_GRID)[:6]))
PATTERNS = {"prediction": "p/{id}.tif", "truth": "t/{id}.gpkg"}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chip(name, col=0, side=8, **profile):
    placed = {"transform": METRE_GRID @ Affine.translation(col, 0)}
    return write_raster(Path(name), np.ones((side, side), np.uint8), **placed | profile)


def picture(name, side=8):
    return chip(name, side=side, driver="PNG", crs=None, transform=None)


def shapes(name, *boxes, **options):
    return write_vector(Path(name), [pixel_box(*box) for box in boxes or [(1, 1, 3, 3)]], **options)


def voc(name, side=8):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(
        f"<annotation><size><width>{side}</width><height>{side}</height></size><object><name>house</name>"
        "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></object></annotation>"
    )
    return name


def coco(detected=(10,)):
    box = {"category_id": 7, "bbox": [1, 1, 2, 2]}
    images = [{"id": n, "file_name": f"img{n}.png", "width": 8, "height": 8} for n in (10, 9, 100)]
    annotations = [{"id": 1, "image_id": 10, "area": 4, **box}]
    categories = [{"id": 7, "name": "house"}]
    Path("t.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    Path("p.json").write_text(json.dumps([{"image_id": n, "score": 0.5, **box} for n in detected]))
    return {"prediction": "p.json", "truth": "t.json"}


def plan(*entries, mapper=in_this_thread, **config):
    return plan_scenes(load_config({"scenes": list(entries), **config}), mapper)


def fault(*entries, **config):
    with pytest.raises(InputError) as raised:
        plan(*entries, **config)
    return str(raised.value)


def ids(planned):
    return [scene.id for scene in planned.scenes]


def test_plain_scenes():
    planned = plan(
        {"prediction": chip("scores.v2.tif"), "truth": shapes("t.gpkg"), "tags": {"city": "A"}},
        {"id": "../no", "prediction": chip("b.tif"), "background": True},
    )
    first, second = pickle.loads(pickle.dumps(planned)).scenes
    assert (first.id, first.entry, first.grid, first.tags) == ("scores.v2", 0, GRID, {"city": "A"})
    assert (second.id, second.entry, second.truth) == ("../no", 1, None)
    assert (planned.views, planned.classes, planned.notes) == (("pixel",), None, ())


def test_ids_are_unique():
    entries = [{"prediction": chip(f"{folder}/s.tif"), "background": True} for folder in "ab"]
    assert "same id: s" in fault(*entries)
    assert ids(plan(*({"id": n, "prediction": f"{n}/{{id}}.tif", "background": True} for n in "ab"))) == [
        "a/s",
        "b/s",
    ]


@pytest.mark.parametrize(
    ("raster", "config", "views"),
    [
        (True, {"object": {}}, ("pixel", "object")),
        (True, {"views": ["object"], "pixel": {}}, ("object",)),
        (False, {}, ("object",)),
        (False, {"pixel": {"resolution": 1}}, ("pixel", "object")),
    ],
)
def test_views(raster, config, views):
    prediction = chip("p.tif") if raster else shapes("p.gpkg")
    assert plan({"prediction": prediction, "truth": shapes("t.gpkg")}, **config).views == views


def test_every_fault_comes_in_one_go():
    Path("zero.geojson").touch()
    chip("p/a.tif"), shapes("t/b.gpkg"), chip("p/c.tif"), shapes("t/c.gpkg")
    message = fault(
        {"prediction": "absent.tif", "truth": "zero.geojson"},
        {"prediction": chip("far.tif", 900), "truth": shapes("near.gpkg")},
        PATTERNS,
        {"prediction": "none/{id}.tif", "background": True},
        regions={"path": "districts.gpkg", "by": "name"},
    )
    assert message.startswith("7 faults")
    for name in ("absent.tif", "zero.geojson", "near.gpkg", "p/{id}", "t/{id}", "none/{id}", "districts"):
        assert name in message


def test_a_fault_of_every_scene_is_not_listed_for_each():
    message = fault(*({"prediction": f"absent{number}.tif", "background": True} for number in range(35)))
    assert message.count("Fix:") == 10
    assert message.endswith("absent29.tif and 5 more.")


def test_a_shared_file_is_described_once():
    asked = []

    def mapper(function, batches, remote):
        asked.extend(Path(source.path).name for batch in batches for _, source in batch)
        return map(pickle.loads(pickle.dumps(function)), batches)

    chip("p/a.tif"), chip("p/b.tif", 8)
    plan({"prediction": "p/{id}.tif", "truth": shapes("t.gpkg")}, mapper=mapper)
    assert sorted(asked) == ["a.tif", "b.tif", "t.gpkg"]


def test_placeholders_become_tags():
    for city, name in (("B", "007"), ("A", "no")):
        chip(f"p/{city}/{name}.tif"), shapes(f"t/{name}.gpkg"), chip(f"i/{city}.tif")
    entry = {"prediction": "p/{city}/{id}.tif", "truth": "t/{id}.gpkg", "image": "i/{city}.tif"}
    found = [
        (s.id, s.tags, Path(s.truth.source.path).stem, Path(s.image.source.path).stem)
        for s in plan(entry).scenes
    ]
    assert found == [("007", {"city": "B"}, "007", "B"), ("no", {"city": "A"}, "no", "A")]
    chip("p/A/007.tif")
    assert ids(plan(entry | {"mosaic": False})) == ["A/007", "A/no", "B/007"]


def test_both_sides_in_one_folder():
    chip("d/a.tif"), chip("d/a_truth.tif")
    assert ids(plan({"prediction": "d/{id}.tif", "truth": "d/{id}_truth.tif"})) == ["a"]


def test_an_id_on_either_side_makes_a_scene():
    for name in ("p/both.gpkg", "t/both.gpkg", "p/unlabelled.gpkg", "t/undetected.gpkg"):
        shapes(name)

    def entry(prediction, truth):
        return {
            "prediction": {"path": "p/{id}.gpkg", "missing": prediction},
            "truth": {"path": "t/{id}.gpkg", "missing": truth},
        }

    message = fault(entry("error", "error"))
    assert all(
        text in message for text in ("unlabelled", "undetected", "missing: empty", "missing: background")
    )
    planned = plan(entry("empty", "background"))
    sides = [(scene.id, bool(scene.prediction), bool(scene.truth)) for scene in planned.scenes]
    assert sides == [("both", True, True), ("undetected", False, True), ("unlabelled", True, False)]
    assert "undetected" in planned.notes[0] and "unlabelled" in planned.notes[1]
    assert ids(plan(entry("skip", "skip"))) == ["both"]
    assert "no meaning" in fault(entry("background", "error"))


def test_an_absent_raster_is_never_empty():
    assert "no meaning" in fault(PATTERNS | {"prediction": {"path": "p/{id}.tif", "missing": "empty"}})


def test_a_plain_file_may_be_missing_too():
    entry = {"prediction": {"path": "p.gpkg", "missing": "empty"}, "truth": shapes("t.gpkg")}
    assert [(scene.id, scene.prediction) for scene in plan(entry).scenes] == [("p", None)]
    assert "no scene is left" in fault(entry | {"prediction": {"path": "p.gpkg", "missing": "skip"}})
    entry = {"prediction": chip("p.tif"), "truth": {"path": "no.gpkg", "missing": "background"}}
    assert [scene.truth for scene in plan(entry).scenes] == [None]


def test_an_absent_mask_is_an_error_unless_the_config_says_what_it_means():
    chip("p/a.tif"), shapes("t/a.gpkg")
    assert "`ignore` is absent" in fault(PATTERNS | {"ignore": "clouds/{id}.tif"})
    assert (
        plan(PATTERNS | {"ignore": {"path": "clouds/{id}.tif", "missing": "empty"}}).scenes[0].ignore is None
    )


def test_truth_that_no_prediction_uses_is_noted():
    chip("p/A/1.tif"), shapes("t/A.gpkg"), shapes("t/B.gpkg")
    planned = plan({"prediction": "p/{city}/{id}.tif", "truth": "t/{city}.gpkg"})
    assert ids(planned) == ["1"] and planned.notes == ("no scene uses the `truth` of B",)


def test_coco_scenes_keep_the_order_of_image_ids():
    scenes = plan(coco()).scenes
    assert [(scene.id, scene.truth.scene) for scene in scenes] == [("9", "9"), ("10", "10"), ("100", "100")]
    assert [scene.prediction is not None for scene in scenes] == [False, True, False]
    assert scenes[1].prediction.class_ids == (("7", "house"),)
    assert scenes[1].grid == scenes[1].truth.image == Grid(8, 8, Georef(None))
    assert ids(plan(coco(detected=()))) == ["9", "10", "100"]
    assert "doesn't name 1 scene (11)" in fault(coco(detected=(10, 11)))


def test_coco_meets_files_by_their_names():
    entry = coco()
    for number in (9, 10, 100):
        picture(f"i/img{number}.png")
    assert Path(plan(entry | {"image": "i/{id}.png"}).scenes[1].image.source.path).name == "img10.png"
    scenes = plan(entry | {"prediction": "i/{id}.png"}).scenes
    assert [(scene.id, scene.truth.scene) for scene in scenes][:2] == [("img9", "9"), ("img10", "10")]
    (scene,) = plan(entry | {"prediction": "i/img10.png"}).scenes
    assert scene.truth.scene == "10"
    assert "would count in each" in fault(entry | {"prediction": picture("other.png")})


def test_spacenet_chips(shared_data):
    folder = shared_data / "spacenet2"
    sides = {"prediction": "*pred*.csv", "truth": "*truth*.csv"}
    scenes = plan({role: str(next(folder.glob(name))) for role, name in sides.items()}).scenes
    assert len(scenes) == 6 and all(scene.id == scene.truth.scene and not scene.grid for scene in scenes)


def test_a_raster_without_georeferencing_takes_its_partners_grid():
    for entry in (
        {"prediction": picture("a.png"), "truth": chip("t.tif")},
        {"prediction": chip("a.tif"), "truth": picture("t.png")},
        {"prediction": "a.png", "truth": "t.png", "image": "a.tif"},
    ):
        planned = plan(entry)
        scene = planned.scenes[0]
        assert scene.grid == scene.prediction.grid == scene.truth.grid == GRID
        assert scene.truth.stored_grid is None and "takes the grid" in planned.notes[0]
    for prediction in ("a.tif", "a.png"):
        assert "9 × 9 pixels" in fault({"prediction": prediction, "truth": picture("big.png", 9)})


def test_masks_come_to_the_scenes_grid_and_the_image_keeps_its_own():
    other = chip("other.tif", 3)
    scene = plan(
        {"prediction": chip("p.tif"), **dict.fromkeys(("truth", "aoi", "ignore", "image"), other)}
    ).scenes[0]
    assert scene.truth.grid == scene.aoi.grid == scene.ignore.grid == GRID != scene.image.grid


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_no_crs_on_one_side_names_crs():
    for prediction, truth in (
        (chip("a.tif"), shapes("bare.gpkg", crs=None)),
        (chip("bare.tif", crs=None), shapes("t.gpkg")),
        ("a.tif", "bare.tif"),
        ("bare.gpkg", "t.gpkg"),
    ):
        assert "`crs`" in fault({"prediction": prediction, "truth": truth})
    assert plan({"prediction": {"path": "bare.tif", "crs": UTM}, "truth": "t.gpkg"}).scenes[0].grid == GRID


def test_the_grid_of_shape_predictions():
    entry = {"prediction": shapes("p.gpkg", (1.2, 1.2, 3, 3)), "truth": shapes("t.gpkg", (2, 2, 6.1, 5))}
    assert plan(entry).scenes[0].grid is None
    assert "`pixel.resolution`" in fault(entry, views=["pixel"])
    assert plan(entry | {"truth": chip("t.tif")}).scenes[0].grid == GRID
    assert plan(entry | {"truth": chip("t.tif", 2), "image": chip("i.tif")}).scenes[0].grid == GRID
    over_shapes = Grid(8, 11, Georef(UTM, (0.5, 0, WEST + 1, 0, -0.5, NORTH - 1)))
    assert plan(entry, pixel={"resolution": 0.5}).scenes[0].grid == over_shapes
    assert (
        plan(entry | {"aoi": shapes("aoi.gpkg", (0, 0, 8, 8))}, pixel={"resolution": 1}).scenes[0].grid
        == GRID
    )
    assert "limit" in fault(entry, pixel={"resolution": 1e-9})
    assert "`image`" in fault(entry | {"ignore": "i.tif"})


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:2240"])
def test_resolution_is_in_metres_on_the_ground(crs):
    entry = {"prediction": shapes("p.gpkg", to_crs=crs), "truth": shapes("t.gpkg")}
    frame = plan(entry, pixel={"resolution": 0.5}).scenes[0].grid.georef
    assert np.hypot(*metres_per_unit(frame, np.zeros((1, 2)))[0]) == pytest.approx([0.5, 0.5], rel=0.01)


def test_annotations_are_placed_through_their_image():
    entry = {"prediction": shapes("p.gpkg"), "truth": voc("t.xml")}
    assert "`image`" in fault(entry)
    assert plan(entry | {"image": chip("i.tif")}).scenes[0].truth.image == GRID
    assert plan(entry | {"prediction": "i.tif"}).scenes[0].truth.image == GRID
    assert "16 × 16" in fault({"prediction": "i.tif", "truth": voc("big.xml", 16)})


def test_yolo_takes_its_size_and_class_names_from_the_scene():
    voc("t/a.xml")
    Path("t/a.txt").write_text("1 0.5 0.5 0.2 0.2 0.9\n")
    Path("t/classes.txt").write_text("shed\nhouse\n")
    (scene,) = plan({"prediction": "t/{id}.txt", "truth": "t/{id}.xml"}, classes=["shed", "house"]).scenes
    assert scene.prediction.image == scene.grid and scene.prediction.class_ids[1] == ("1", "house")
    assert "`image`" in fault({"prediction": "t/a.txt", "background": True})


def test_yolo_numbers_are_not_taken_for_coco_ids():
    Path("img10.txt").write_text("7 0.5 0.5 0.2 0.2 0.9\n")
    assert plan(coco() | {"prediction": "img10.txt"}).scenes[0].prediction.class_ids == ()


def test_one_annotation_is_not_drawn_on_several_images():
    chip("p/a.tif"), chip("p/b.tif", 8)
    entry = {"prediction": "p/{id}.tif", "truth": voc("t.xml")}
    assert "pixels of one image" in fault(entry)
    assert "pixels of one image" in fault(entry | {"prediction": coco(detected=(9, 10))["prediction"]})
    assert ids(plan(entry | {"image": "p/a.tif"})) == ["a", "b"]


def test_shape_predictions_that_share_truth_need_their_ground():
    for number, name in enumerate("ab"):
        shapes(f"p/{name}.gpkg"), chip(f"i/{name}.tif", 8 * number)
        shapes(f"aoi/{name}.gpkg", (4 * number, 0, 4 * number + 4, 8))
    entry = {"prediction": "p/{id}.gpkg", "truth": shapes("t.gpkg")}
    assert "`image` or an `aoi`" in fault(entry)
    assert "`image` or an `aoi`" in fault(*(entry | {"prediction": f"p/{name}.gpkg"} for name in "ab"))
    assert (
        ids(plan(entry | {"image": "i/{id}.tif"}))
        == ids(plan(entry | {"aoi": "aoi/{id}.gpkg"}))
        == ["a", "b"]
    )


def test_one_prediction_is_not_counted_for_each_truth_file():
    for name, left in (("a", 0), ("b", 4)):
        shapes(f"t/{name}.gpkg"), shapes(f"aoi/{name}.gpkg", (left, 0, left + 4, 8))
    entry = PATTERNS | {"prediction": chip("p.tif")}
    assert "would count in each" in fault(entry)
    assert ids(plan(entry | {"aoi": "aoi/{id}.gpkg"})) == ["a", "b"]


def test_truth_must_touch_one_of_its_scenes():
    chip("p/a.tif", 100), chip("p/b.tif", 200)
    entry = {"prediction": "p/{id}.tif", "truth": shapes("t.gpkg", to_crs="EPSG:4326")}
    message = fault(entry)
    assert all(text in message for text in ("none of its 2", "-86.9999", "EPSG:4326", "500100", UTM, "`crs`"))
    assert "touches none" in fault(entry | {"truth": chip("t.tif")})
    assert "the aoi touches none" in fault({"prediction": "p/{id}.tif", "background": True, "aoi": "t.gpkg"})
    chip("p/c.tif")
    scenes = plan(entry).scenes
    assert str(truth_off_scene_error(scenes[0].truth, scenes[:2])) == message


def test_truth_of_the_whole_world_touches_a_town():
    world = write_vector(Path("t.gpkg"), [shapely.box(-179, -80, 179, 80)], crs="EPSG:4326")
    assert ids(plan({"prediction": chip("p.tif"), "truth": world})) == ["p"]


def test_shapes_far_from_each_other_are_not_one_scene():
    truth = write_vector(Path("t.geojson"), [shapely.box(33.439, -87, 33.44, -86.999)], crs="EPSG:4326")
    assert "x comes first" in fault({"prediction": shapes("p.gpkg"), "truth": truth})
    assert ids(plan({"prediction": "p.gpkg", "truth": shapes("near.gpkg", (5000, 0, 5002, 2))})) == ["p"]


@pytest.mark.parametrize(("overlap", "needs_a_word"), [(0, False), (1, False), (2, True), (100, True)])
def test_overlap_of_over_one_percent_needs_mosaic(overlap, needs_a_word):
    chip("p/a.tif", side=100), chip("p/b.tif", 100 - overlap, side=100)
    entry = {"prediction": "p/{id}.tif", "truth": shapes("t.gpkg")}
    if needs_a_word:
        assert "`mosaic: true`" in fault(entry)
    assert ids(plan(entry | ({"mosaic": False} if needs_a_word else {}))) == ["a", "b"]
    (scene,) = plan(entry | {"mosaic": True, "id": "town"}).scenes
    assert (scene.id, scene.grid.width) == ("town", 200 - overlap)


def test_a_mosaic_for_each_tag_with_its_masks_and_images():
    for date in ("2020", "2021"):
        chip(f"p/{date}/a.tif"), chip(f"p/{date}/b.tif", 6)
    chip("t/a.tif"), chip("t/b.tif", 6)
    entry = {"prediction": "p/{date}/{id}.tif", "truth": "t/{id}.tif", "image": "t/{id}.tif", "mosaic": True}
    scenes = plan(entry).scenes
    assert [(scene.id, scene.tags) for scene in scenes] == [
        (date, {"date": date}) for date in ("2020", "2021")
    ]
    assert scenes[0].grid == scenes[0].truth.grid == scenes[0].image.grid and scenes[0].grid.width == 14
    shapes("t/a.gpkg"), shapes("t/b.gpkg", (7, 1, 9, 3))
    assert "their own `truth`" in fault(entry | {"truth": "t/{id}.gpkg"})
    assert "joins rasters" in fault(entry | {"prediction": "t/{id}.gpkg"})


@pytest.mark.parametrize(
    ("role", "name", "keys"),
    [
        ("prediction", "a.tif", {"where": "a = 1"}),
        ("prediction", "a.tif", {"values": 1, "scale": 2}),
        ("prediction", "a.gpkg", {"scale": 0.01}),
        ("truth", "a.tif", {"offset": 0}),
        ("truth", "a.gpkg", {"nodata": 0}),
        ("image", "a.tif", {"values": 1}),
    ],
)
def test_a_key_without_effect_is_refused(role, name, keys):
    entry = {"prediction": {"path": shapes("a.gpkg"), "scale": 1}, "truth": chip("a.tif")}
    assert plan(entry).scenes
    assert f"`{[*keys][-1]}` has no meaning" in fault(entry | {role: {"path": name, **keys}})


def test_labels_without_their_classes_show_in_the_header():
    assert "`values" in fault({"prediction": chip("a.tif"), "background": True}, classes=["house", "shed"])


def test_resolution_covers_only_a_scenes_own_shapes():
    path = shapes("p.gpkg", (0, 0, 8, 8), (900, 0, 904, 2), tile=["a", "b"])
    entry = {"prediction": {"path": path, "scene_column": "tile"}, "background": True}
    assert [scene.grid.window.shape for scene in plan(entry, pixel={"resolution": 1}).scenes] == [
        (8, 8),
        (2, 4),
    ]


def test_regions():
    entry = {"prediction": chip("p.tif"), "background": True}
    regions = {"path": shapes("r.gpkg", zone=["north"]), "by": "zone"}
    assert plan(entry, regions=regions).regions.file.source.by == "zone"
    assert "district" in fault(entry, regions=regions | {"by": "district"})
    assert "crs" in fault(entry | {"prediction": picture("p.png")}, regions=regions)
