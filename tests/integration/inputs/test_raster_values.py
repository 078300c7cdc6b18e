"""What a raster's values and markers mean. Each refusal is checked along with the advice that it gives."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.features import shapes as gdal_shapes
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter

import scenescore
from scenescore.errors import InputError
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Window, cut
from scenescore.objects.tile_components import Instances, components_in_tile, merge_components, stitch
from scenescore.scenes.validate.raster_layout import SceneLayout
from scenescore.scenes.validate.rasters import RasterReading
from scenescore.stages import run as stages
from support.factories import METRE_GRID, pixel_box, write_raster, write_vector

SIDE = 64
CORNERS = [(row, col) for row in range(4, SIDE, 16) for col in range(4, SIDE, 16)]


def squares(corners, values=None, side=8, dtype="uint8"):
    array = np.zeros((SIDE, SIDE), dtype)
    for (row, col), value in zip(corners, [1] * len(corners) if values is None else values, strict=True):
        array[row : row + side, col : col + side] = value
    return array


# Sixteen houses of 64 pixels. The model misses the bottom row of four and marks one patch of 9 pixels.
TRUTH = squares(CORNERS)
MASK = squares(CORNERS[:12]) | squares([(13, 13)], side=3)
RIGHT = {"pixel": (768, 9, 256), "object": (12, 1, 4)}
NOISE = np.random.default_rng(1).integers(-20, 21, MASK.shape)
GRADED = (np.where(MASK, 200, 25) + NOISE).astype("uint8")
BOTTOM = np.arange(SIDE)[:, None] >= 48

each_view = pytest.mark.parametrize(("view", "size"), [("pixel", 64), ("pixel", 23), ("object", 23)])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def raster(name, values, **profile):
    return write_raster(Path(name), values, **profile)


def picture(name, values):
    Image.fromarray(values).save(name)
    return name


def houses(name="t.gpkg", corners=CORNERS, **columns):
    return write_vector(Path(name), [pixel_box(c, r, c + 8, r + 8) for r, c in corners], **columns)


def summary(entry, view="pixel", size=64, **config):
    scenes = [entry] if isinstance(entry, dict) else entry
    config = {"scenes": scenes, "views": [view], "tiles": {"size": size}, "report": False, **config}
    return scenescore.run(config, overwrite=True).summary


def counts(entry, view="pixel", size=64, **config):
    point = summary(entry, view, size, **config)["overall"][view]["at"][0]
    return point["tp"], point["fp"], point["fn"]


def advised(entry, role, keys, view="pixel", size=64, file=""):
    """The counts with the keys, after checking that the run stops without them and names them."""
    with pytest.raises(InputError) as refusal:
        summary(entry, view, size)
    assert file in refusal.value.where
    for key, value in keys.items():
        assert f"`{key}: {value}`" in refusal.value.fix or f"`{key}`" in refusal.value.fix
    return counts(entry | {role: {"path": entry[role], **keys}}, view, size)


@each_view
@pytest.mark.parametrize(
    ("first", "step", "dtype"),
    [(1, 1, "uint8"), (3, 17, "uint8"), (140, 1, "uint8"), (70_000, 913, "float32")],
)
def test_object_ids_are_not_scores(view, size, first, step, dtype):
    ids = squares(CORNERS[:12], first + step * np.arange(12), dtype=dtype)
    entry = {"prediction": raster("p.tif", ids), "truth": houses()}
    expected = (768, 0, 256) if view == "pixel" else (12, 0, 4)
    assert advised(entry, "prediction", {"kind": "instances"}, view, size) == expected


@each_view
@pytest.mark.parametrize(("house", "road", "dtype"), [(1, 2, "uint8"), (1, 2, "float32"), (76, 150, "uint8")])
def test_a_class_map_is_not_scores(view, size, house, road, dtype):
    labels = (MASK * house).astype(dtype)
    labels[:2] = labels[-2:] = road
    entry = {"prediction": raster("p.tif", labels), "truth": houses()}
    assert advised(entry, "prediction", {"values": house}, view, size) == RIGHT[view]


@each_view
@pytest.mark.parametrize("road", [0, 2])
def test_labels_among_graded_files(view, size, road):
    labels = MASK.copy()
    labels[:2] = road
    graded, odd = ({"prediction": raster(f"{n}.tif", v), "truth": houses(f"{n}.gpkg")} for n, v in
                   (("a", GRADED), ("b", labels)))  # fmt: skip
    with pytest.raises(InputError, match=r"(?s)b\.tif.*`values: 1`"):
        summary([graded, odd], view, size)
    odd["prediction"] = {"path": "b.tif", "values": 1}
    assert counts([graded, odd], view, size) == tuple(2 * count for count in RIGHT[view])


def test_faint_peaks_among_graded_files_are_scores():
    raster("p/graded.tif", GRADED), houses("t/graded.gpkg")
    for peak in (2, 3, 5, 9, 20, 60):
        bump = gaussian_filter(squares(CORNERS[5:6], dtype=float), 2)
        raster(f"p/{peak}.tif", np.rint(bump / bump.max() * peak).astype("uint8")), houses(f"t/{peak}.gpkg")
    assert counts({"prediction": "p/{id}.tif", "truth": "t/{id}.gpkg"}) == (768, 9, 256 + 6 * 1024)


def test_a_score_for_each_object_is_scores():
    scores = squares(CORNERS[:12], [255, 255, 251, 240, 233, 219, 204, 190, 171, 160, 142, 90])
    assert counts({"prediction": raster("p.tif", scores), "truth": houses()}) == (704, 0, 320)


@pytest.mark.parametrize(
    ("values", "fill", "keys"),
    [
        ((GRADED / 255).astype("float32"), -9999, {}),
        ((GRADED / 255).astype("float32"), -1, {}),
        ((GRADED / 255).astype("float32"), 255, {}),
        (GRADED.astype("uint16"), 65535, {}),
        (MASK.astype("int16"), -32768, {}),
        ((GRADED / 2.55).astype("uint8"), 255, {"scale": 0.01}),
        ((GRADED / 25.5 - 5).astype("float32"), -9999, {"activation": "sigmoid"}),
    ],
)
@pytest.mark.parametrize("view", ["pixel", "object"])
def test_an_undeclared_fill_is_not_a_score(values, fill, keys, view):
    prediction = {"path": raster("p.tif", np.where(BOTTOM, values.dtype.type(fill), values)), **keys}
    entry = {"prediction": prediction, "truth": houses()}
    with pytest.raises(InputError, match=f"`nodata: {fill}`"):
        summary(entry, view, 23)
    assert counts(entry | {"prediction": prediction | {"nodata": fill}}, view) == (*RIGHT[view][:2], 0)


def test_a_mask_of_255_pools_with_probabilities():
    raster("p/a.tif", MASK * 255), raster("p/b.tif", (GRADED / 255).astype("float32"))
    houses("t/a.gpkg"), houses("t/b.gpkg")
    assert counts({"prediction": "p/{id}.tif", "truth": "t/{id}.gpkg"}) == (1536, 18, 512)


def test_jpeg_masks_are_restored_and_other_jpeg_labels_refused():
    prediction, truth = picture("p.png", MASK * 255), picture("t.jpg", TRUTH * 255)
    for keys in ({}, {"values": "nonzero"}, {"values": 255}):
        assert counts({"prediction": prediction, "truth": {"path": truth, **keys}}) == RIGHT["pixel"]
    entry = {"prediction": picture("p.jpg", MASK * 255), "truth": truth}
    assert advised(entry, "prediction", {"kind": "labels"}) == RIGHT["pixel"]
    for labels in (TRUTH * 3, np.where(BOTTOM, np.uint8(100), TRUTH * 255)):
        with pytest.raises(InputError, match="lossless"):
            summary({"prediction": prediction, "truth": picture("labels.jpg", labels)})


def test_colours_pick_classes_and_the_rest_is_noted():
    colours = np.full((SIDE, SIDE, 3), 255, "uint8")
    colours[TRUTH > 0] = 0, 0, 255
    truth = {"path": picture("t.png", colours), "values": {"house": "#0000FF"}}
    result = summary({"prediction": picture("p.png", MASK), "truth": truth}, classes=["house"])
    assert result["overall"]["pixel"]["at"][0]["tp"] == 768
    assert any("label #ffffff" in note for note in result["notes"])


def test_unlisted_classes_of_shapes_are_noted_in_the_pixel_view():
    truth = houses(**{"class": ["house"] * 15 + ["shed"]})
    notes = summary({"prediction": raster("p.tif", MASK), "truth": truth}, classes=["house"])["notes"]
    assert any(note.endswith("left out: shed") for note in notes)


def test_values_that_never_occur_are_noted():
    truth = {"path": raster("t.tif", TRUTH * 255), "values": 1}
    notes = summary({"prediction": raster("p.tif", MASK), "truth": truth})["notes"]
    assert any("none of its `values`, and 255" in note for note in notes)


def hide_background(name, mask, marker):
    if marker == "alpha":
        return raster(name, [mask, mask * 255], alpha="yes")
    if marker == "nan":
        return raster(name, np.where(mask, 1, np.nan).astype("float32"))
    return raster(name, np.where(mask, 1, marker).astype("int16"), nodata=marker)


@each_view
@pytest.mark.parametrize("role", ["prediction", "truth"])
@pytest.mark.parametrize("marker", [-9999, 255, "nan", "alpha"])
def test_a_marker_may_be_the_background_of_one_file(view, size, role, marker):
    for name in "ab":
        raster(f"prediction/{name}.tif", MASK), raster(f"truth/{name}.tif", TRUTH)
    hide_background(f"{role}/b.tif", MASK if role == "prediction" else TRUTH, marker)
    entry = {"prediction": "prediction/{id}.tif", "truth": "truth/{id}.tif"}
    found = advised(entry, role, {"nodata_means": "background"}, view, size, "b.tif")
    assert found == tuple(2 * count for count in RIGHT[view])


def test_ignore_is_believed():
    entry = {"prediction": hide_background("p.tif", MASK, "nan"), "truth": houses()}
    assert advised(entry, "prediction", {"nodata_means": "ignore"}) == (768, 9, 0)


@pytest.mark.parametrize("keys", [{}, {"activation": "sigmoid"}, {"scale": 0.5, "offset": 0.5}])
def test_hidden_background_scores_zero_in_any_units(keys):
    scores = np.where(MASK, GRADED / 255, np.nan).astype("float32")
    entry = {"prediction": {"path": raster("p.tif", scores), **keys}, "truth": houses()}
    with pytest.raises(InputError, match="`nodata_means: background`"):
        summary(entry)
    entry["prediction"]["nodata_means"] = "background"
    assert counts(entry, pixel={"thresholds": [0.01]}) == RIGHT["pixel"]


@each_view
@pytest.mark.parametrize("role", ["prediction", "truth"])
def test_nodata_may_be_the_buildings(view, size, role):
    entry = {"prediction": raster("p.tif", MASK), "truth": raster("t.tif", TRUTH)}
    entry[role] = raster("odd.tif", (MASK if role == "prediction" else TRUTH) * 255, nodata=255)
    assert advised(entry, role, {"nodata": "none"}, view, size, "odd.tif") == RIGHT[view]


@each_view
@pytest.mark.parametrize("level", [260, 400])
def test_nodata_may_be_the_top_score(view, size, level):
    scores = np.clip(np.where(MASK, level, 25) + NOISE, 0, 255).astype("uint8")
    entry = {"prediction": raster("p.tif", scores, nodata=255), "truth": houses()}
    assert advised(entry, "prediction", {"nodata": "none"}, view, size) == RIGHT[view]


@pytest.mark.parametrize("role", ["aoi", "ignore"])
def test_nodata_may_be_the_inside_of_an_area(role):
    inside = np.broadcast_to(BOTTOM if role == "ignore" else ~BOTTOM, MASK.shape).astype("uint8")
    entry = {"prediction": raster("p.tif", MASK), "truth": houses()}
    hidden = raster("a.tif", inside * 255, nodata=255)
    assert advised(entry | {role: hidden}, role, {"nodata": "none"}) == (768, 9, 0)
    filled = raster("b.tif", np.where(inside, 1, -9999).astype("int16"))
    assert advised(entry | {role: filled}, role, {"nodata": -9999}) == (768, 9, 0)
    assert counts(entry | {role: hide_background("c.tif", inside, "nan")}) == (768, 9, 0)


@each_view
@pytest.mark.parametrize("values", [MASK * 0, MASK, np.where(MASK, 234 + NOISE, 25 + NOISE).astype("uint8")])
def test_a_collar_is_a_gap(view, size, values):
    entry = {"prediction": raster("p.tif", np.where(BOTTOM, np.uint8(255), values), nodata=255)}
    expected = (*RIGHT[view][:2], 0) if values.any() else (0, 0, RIGHT[view][0])
    assert counts(entry | {"truth": houses()}, view, size) == expected


@pytest.mark.parametrize("options", [{}, {"ignore_boundary": 2, "tolerance": 3}])
def test_coverage_is_the_share_of_truth_with_a_prediction(options):
    scores = (GRADED / 255).astype("float32")
    west = write_vector(Path("west.gpkg"), [pixel_box(0, 0, 32, 64)])
    scenes = [
        {"prediction": raster("a.tif", np.where(BOTTOM, np.nan, scores)), "truth": houses(), "aoi": west},
        {"prediction": raster("b.tif", np.where(TRUTH, np.nan, 0.1)), "truth": houses("u.gpkg")},
        {"prediction": raster("c.tif", scores), "background": True},
    ]
    result = summary(scenes, size=23, pixel=options)
    assert [result["scenes"][name]["pixel"]["coverage"] for name in "abc"] == [0.75, 0, None]
    assert result["overall"]["pixel"]["coverage"] == 6 / 24
    assert [result["scenes"][name]["background"] for name in "abc"] == [False, False, True]


@pytest.mark.parametrize("role", ["prediction", "truth"])
@pytest.mark.parametrize("size", [5, 64])
def test_touching_instances_stay_apart(role, size):
    terrace = [(20, col) for col in range(4, 52, 8)]
    entry = {"prediction": houses(corners=terrace), "truth": "t.gpkg"}
    entry[role] = {"path": raster("ids.tif", squares(terrace, range(1, 7))), "kind": "instances"}
    assert counts(entry, "object", size, object={"iou_thresholds": 0.99}) == (6, 0, 0)


@pytest.mark.parametrize("size", [1, 7, 30])
@pytest.mark.parametrize("joins_parts", [True, False])
def test_instances_equal_gdal_polygons(size, joins_parts):
    ids, whole = np.random.default_rng(2).integers(0, 5, (30, 30)).astype("int32"), Window(0, 0, 30, 30)
    tiles = [
        components_in_tile(window, None, None, [Instances(ids[window.slices_in(whole)], joins_parts)])
        for window in cut(whole, (size, size))
    ]
    found = to_geos(stitch(merge_components(tiles[::-1]).truth).shapes)
    parts = [(shapely.geometry.shape(part), value) for part, value in gdal_shapes(ids, ids > 0)]
    expected = [part for part, _ in parts]
    if joins_parts:
        expected = [shapely.union_all([part for part, value in parts if value == n]) for n in range(1, 5)]
    assert len(found) == len(expected) and shapely.is_valid(found).all()
    assert all(shapely.equals(shape, found).sum() == 1 for shape in expected)


def test_layouts_do_not_depend_on_tiles():
    random, whole = np.random.default_rng(3), Window(0, 0, 700, 1100)
    values = random.integers(0, 4000, (70, 110)).repeat(10, 0).repeat(10, 1)
    valid = random.random(whole.shape) < 0.9
    layouts = [SceneLayout(whole), SceneLayout(whole)]
    for layout, size in zip(layouts, (2048, 101), strict=True):
        for window in cut(whole, (size, size)):
            layout.add_valid(window, valid[window.slices_in(whole)])
            layout.add_values(window, values[window.slices_in(whole)], valid[window.slices_in(whole)])
    assert np.array_equal(layouts[0].boxes, layouts[1].boxes)
    assert all(map(np.array_equal, layouts[0].lines, layouts[1].lines))
    assert layouts[0].footprints() == layouts[1].footprints()


@pytest.mark.parametrize("options", [{}, {"ignore_boundary": 2, "tolerance": 3}])
def test_the_scan_says_how_each_input_was_read(monkeypatch, options):
    scans, scan_run = [], stages.scan_run
    monkeypatch.setattr(stages, "scan_run", lambda *given: scans.append(scan_run(*given)) or scans[-1])
    entry = {
        "prediction": raster("p.tif", np.where(BOTTOM, np.uint8(255), GRADED), nodata=255),
        "truth": {"path": raster("t.tif", squares(CORNERS, range(1, 17))[:60]), "kind": "instances"},
        "aoi": raster("a.tif", np.ones_like(MASK)),
    }
    summary(entry, size=23, pixel=options)
    assert scans[0].rasters == {
        (0, "prediction"): RasterReading("scores", 4096, 1024),
        (0, "truth"): RasterReading("instances", 4096, 256),
        (0, "aoi"): RasterReading("mask", 4096, 0),
    }


def test_pieces_of_a_mosaic_may_reuse_ids():
    ids = squares(CORNERS, [1, 2, 1, 2, 3, 4, 3, 4, 5, 6, 5, 6, 7, 8, 7, 8])
    for col in (0, 32):
        raster(f"p/{col}.tif", ids[:, col : col + 32], transform=METRE_GRID @ Affine.translation(col, 0))
    entry = {"prediction": {"path": "p/{id}.tif", "kind": "instances"}, "truth": houses(), "mosaic": True}
    assert counts(entry, "object", 23) == (16, 0, 0)
