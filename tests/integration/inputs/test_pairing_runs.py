"""Which prediction goes with which truth: names against ids, and scenes that only an image knows of."""

import json
from pathlib import Path

import numpy as np
import pytest

from scenescore.config.loading import load_config
from scenescore.errors import InputError
from scenescore.scenes.plan import plan_scenes
from support.factories import pixel_box, write_raster, write_vector

SIDE = 40
STEMS = ["2", "3", "1"]  # of the images with the ids 1, 2 and 3
PERFECT = 3, 0, 0


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def box(number):
    """The one building of the image with this id. Those of two images never overlap."""
    return [8 * number, 4, 4, 4]


def result(number, **fields):
    return {"image_id": number, "category_id": 1, "bbox": box(number), "score": 0.9} | fields


def coco(stems=STEMS, name="t.json", annotated=None):
    numbered = list(enumerate(stems, 1))
    images = [{"id": n, "file_name": f"{stem}.png", "width": SIDE, "height": SIDE} for n, stem in numbered]
    boxes = [{"image_id": n, "category_id": 1, "bbox": box(n)} for n in annotated or dict(numbered)]
    return text(name, {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "house"}]})


def picture(name, number=None):
    values = np.zeros((SIDE, SIDE), np.uint8)
    if number:
        values[4:8, 8 * number : 8 * number + 4] = 1
    return write_raster(Path(name), values, driver="PNG", crs=None, transform=None)


def files(ending, names, folder="p"):
    """A file for each image, in the order of their ids."""
    for number, name in enumerate(names, 1):
        path, left = f"{folder}/{name}.{ending}", 8 * number
        sides = f"<xmin>{left}</xmin><ymin>4</ymin><xmax>{left + 4}</xmax><ymax>8</ymax>"
        if ending == "png":
            picture(path, number)
        elif ending == "txt":
            text(path, f"0 {(left + 2) / SIDE} 0.15 0.1 0.1\n")
        else:
            text(
                path, f"<annotation><object><name>house</name><bndbox>{sides}</bndbox></object></annotation>"
            )
    return f"{folder}/{{id}}.{ending}"


def table(names, name="p.csv"):
    rows = (f"{image},{8 * n},4,{8 * n + 4},8\n" for n, image in enumerate(names, 1))
    return text(name, "image_id,xmin,ymin,xmax,ymax\n" + "".join(rows))


def by_id(path):
    return {"path": path, "scene_column": "image_id"}


def plan(entry):
    return plan_scenes(load_config({"scenes": [entry]}))


@pytest.fixture
def counts(score):
    def run(prediction, truth, **keys):
        summary = score({"prediction": prediction, "truth": truth, **keys}, views=["object"]).summary
        return tuple(summary["overall"]["object"]["at"][0][key] for key in ("tp", "fp", "fn"))

    return run


@pytest.mark.parametrize("ending", ["txt", "xml", "png"])
def test_file_names_outrank_ids_in_either_role(counts, ending):
    pattern = files(ending, STEMS)
    assert counts(pattern, coco()) == counts("t.json", pattern) == PERFECT
    assert plan({"prediction": pattern, "truth": "t.json"}).paired_by == {0: "COCO file names"}


def test_a_single_file_goes_to_the_image_of_its_name(counts):
    files("txt", STEMS)
    assert counts("p/2.txt", coco()) == (1, 0, 0)


def test_files_named_by_id(counts):
    pattern = files("txt", "123")
    assert counts(pattern, coco("abc")) == counts(pattern, by_id(coco())) == PERFECT
    assert plan({"prediction": pattern, "truth": by_id("t.json")}).paired_by == {0: "COCO image ids"}


@pytest.mark.parametrize("stems", ["012", ["002", "003", "001"]])
def test_ids_that_fit_better_than_the_names_they_contradict_need_a_word(counts, stems):
    with pytest.raises(InputError, match="`scene_column: image_id`"):
        counts(files("txt", "123"), coco(stems))
    assert counts("p/{id}.txt", by_id("t.json")) == counts(files("txt", stems, "named"), "t.json") == PERFECT


def test_a_column_of_numbers_that_fit_both_ways_needs_a_word(counts):
    with pytest.raises(InputError, match=r"`scene_column: image_id`.*with its ending"):
        counts(table(STEMS), coco())
    assert counts(table("123"), by_id("t.json")) == PERFECT
    assert counts(table(f"{stem}.png" for stem in STEMS), "t.json") == PERFECT


def test_results_pair_by_id_unless_they_name_their_files(counts):
    assert counts(text("p.json", [result(n) for n in (1, 2, 3)]), by_id(coco())) == PERFECT
    named = [result(n, image_id=int(stem), file_name=f"{stem}.png") for n, stem in enumerate(STEMS, 1)]
    assert counts(text("named.json", named), "t.json") == PERFECT
    assert counts("named.json", files("xml", STEMS)) == PERFECT


def test_results_of_other_files_do_not_pair_by_id(counts):
    results = text("p.json", [result(n, file_name=f"other{n}.png") for n in (1, 2, 3)])
    with pytest.raises(InputError, match="`scene_column: image_id`"):
        counts(results, coco())
    assert counts(by_id(results), "t.json") == PERFECT
    results = text("some.json", [result(1, file_name="2.png"), result(2, file_name="other.png")])
    with pytest.raises(InputError, match=r"doesn't name 1 scene \(other\)"):
        counts(results, "t.json")


def test_images_and_masks_go_by_file_name_where_results_go_by_id(counts):
    results = by_id(text("p.json", [result(n) for n in (1, 2, 3)]))
    masks = files("png", STEMS, "m")
    scenes = plan({"prediction": results, "truth": coco(), "image": masks}).scenes
    assert [Path(scene.image.source.path).stem for scene in scenes] == STEMS
    assert counts(results, "t.json", aoi=masks) == PERFECT
    assert counts(results, "t.json", ignore=table([f"{STEMS[0]}.png"], "i.csv")) == (2, 0, 0)
    assert counts(results, "t.json", ignore=coco(name="i.json", annotated=[1])) == (2, 0, 0)


def test_an_ignore_file_must_name_one_of_its_scenes(counts):
    with pytest.raises(InputError, match="`scene_column: none`"):
        counts(files("txt", STEMS), coco(), ignore=table(["x.png"]))
    assert counts("p/{id}.txt", "t.json", ignore={"path": "p.csv", "scene_column": "none"}) == (2, 0, 0)


def test_one_files_shapes_are_not_matched_on_several_images(counts):
    boxes, images = text("one.csv", "xmin,ymin,xmax,ymax\n8,4,12,8\n"), files("png", "abc", "i")
    with pytest.raises(InputError, match=r"count in each(.|\n)*`scene_column`"):
        counts(boxes, files("xml", "abc"), image=images)
    with pytest.raises(InputError, match=r"different images.*`scene_column`"):
        counts("p/{id}.xml", boxes, image=images)


def test_an_image_without_other_files_is_a_scene(score):
    def run(prediction, truth):
        entry = {
            "prediction": {"path": "p/{id}.txt", "missing": prediction},
            "truth": {"path": "t/{id}.txt", "missing": truth},
            "image": "i/{id}.png",
        }
        return score(entry).summary

    files("txt", "a"), files("txt", "a", "t"), files("png", "abc", "i")
    with pytest.raises(InputError, match=r"(?s)\(b, c\).*`missing: empty`.*\(b, c\).*`missing: background`"):
        run("error", "error")
    background = run("empty", "background")["background"]
    assert (background["scenes"], background["clean"]) == (2, 2)
    assert list(run("error", "skip")["scenes"]) == list(run("skip", "error")["scenes"]) == ["a"]


def test_a_coco_truth_says_which_images_of_a_folder_are_scenes():
    entry = {
        "prediction": text("p.json", [result(1)]),
        "truth": coco("ab"),
        "image": files("png", "abc", "i"),
    }
    assert [scene.id for scene in plan(entry).scenes] == ["1", "2"]
    scenes = plan(entry | {"truth": {"path": "t.json", "missing": "background"}}).scenes
    assert [(scene.id, scene.prediction, scene.truth) for scene in scenes[2:]] == [("c", None, None)]


def test_buildings_in_an_aoi_without_detections_are_missed(counts):
    houses = [pixel_box(1, 1, 3, 3), pixel_box(11, 1, 13, 3)]
    for name, left in (("a", 0), ("b", 10)):
        write_vector(Path(f"cells/{name}.gpkg"), [pixel_box(left, 0, left + 10, 10)])
    write_vector(Path("p/a.gpkg"), houses[:1]), write_vector(Path("t.gpkg"), houses)
    with pytest.raises(InputError, match="`missing: empty`"):
        counts("p/{id}.gpkg", "t.gpkg", aoi="cells/{id}.gpkg")
    assert counts({"path": "p/{id}.gpkg", "missing": "empty"}, "t.gpkg", aoi="cells/{id}.gpkg") == (1, 0, 1)


def test_each_model_misses_the_images_on_which_it_found_nothing(score):
    text("p/good.json", [result(1), result(2)]), text("p/poor.json", [result(1)])
    files("txt", "ab", "p/good"), files("txt", "a", "p/poor")
    for prediction in ("p/{model}.json", {"path": "p/{model}/{id}.txt", "missing": "empty"}):
        models = score({"prediction": prediction, "truth": coco("abc"), "mosaic": False}).summary["groups"][
            "model"
        ]
        assert {name: group["object"]["at"][0]["fn"] for name, group in models.items()} == {
            "good": 1,
            "poor": 2,
        }


def test_the_plan_tells_what_was_read():
    planned = plan({"prediction": text("p.json", [result(1), result(1)]), "truth": files("xml", "12", "t")})
    told = {
        key: (list(read.counts.values()), read.score_column, read.boxes)
        for key, read in planned.shapes.items()
    }
    assert told == {(0, "prediction"): ([2], "score", True), (0, "truth"): ([1, 1], None, True)}
    for prediction, truth, phrase in (
        ("t/{id}.xml", "t/{id}.xml", "the `{id}` in the file names"),
        ("t/1.xml", "t/2.xml", "as listed"),
        (by_id(table("12")), "t/{id}.xml", "the column `image_id`"),
    ):
        assert plan({"prediction": prediction, "truth": truth}).paired_by == {0: phrase}
