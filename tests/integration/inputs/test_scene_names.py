"""Scene names that can be read in two ways, and runs that differ only in their inputs."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely

import scenescore
from scenescore.config.loading import load_config
from scenescore.errors import InputError
from scenescore.scenes.plan import plan_scenes
from support.factories import UTM, pixel_box, write_raster, write_vector
from support.object_runs import ObjectRun


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(prediction, truth, **keys):
    return ObjectRun(Path.cwd(), {"prediction": prediction, "truth": truth, **keys}).counts


def saved(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def annotation(image_id, place, **fields):
    """The building of the image at this place in the truth. Those of two images never overlap."""
    return {"image_id": image_id, "category_id": 1, "bbox": [10 * place, 0, 5, 5]} | fields


def coco(files, name="t.json"):
    images = [{"id": place + 1, "file_name": file} for place, file in enumerate(files)]
    return saved(name, {"images": images, "annotations": [annotation(i + 1, i) for i in range(len(files))]})


def results(ids, files=None):
    named = [{"file_name": file} for file in files] if files else [{}] * len(ids)
    return saved("p.json", [annotation(n, i, score=0.5, **named[i]) for i, n in enumerate(ids)])


def table(name, names, column="image_path"):
    rows = (f"{image},{10 * i},0,{10 * i + 5},5\n" for i, image in enumerate(names))
    return saved(name, f"{column},xmin,ymin,xmax,ymax\n" + "".join(rows))


def split_by(path, column):
    return {"path": path, "scene_column": column}


@pytest.mark.parametrize("files", [["1.jpg", "3.jpg", "2.jpg"], ["002.jpg", "003.jpg", "001.jpg"]])
def test_results_that_fit_ids_and_names_differently_need_a_word(files):
    numbers = [int(file[:-4]) for file in files]
    with pytest.raises(InputError, match=r"`scene_column: image_id`.*`file_name`"):
        counts(results(numbers), coco(files))
    assert counts(results(numbers, files), "t.json") == (3, 0, 0)
    assert counts(results([1, 2, 3]), split_by("t.json", "image_id")) == (3, 0, 0)
    assert counts(split_by("p.json", "image_id"), "t.json") == (3, 0, 0)


def test_results_that_fit_one_way_need_none():
    assert counts(results([101, 102]), coco(["000101.jpg", "000102.jpg"])) == (2, 0, 0)
    assert counts(results([1, 2]), "t.json") == (2, 0, 0)
    assert counts("p.json", coco(["001.jpg", "002.jpg"])) == (2, 0, 0)


@pytest.mark.parametrize("missing", ["error", "background", "skip"])
@pytest.mark.parametrize("names", [["x", "y"], ["1", "100"]])
def test_misspelt_scenes_stop_whatever_missing_says(missing, names):
    truth = {"path": table("t.csv", ["001", "100"]), "missing": missing}
    with pytest.raises(InputError, match=rf"{names[0]}.*001(.|\n)*spell"):
        counts(table("p.csv", names), truth)


def test_images_show_that_a_model_fired_only_on_background():
    for name in "ab":
        write_raster(
            Path(f"i/{name}.png"), np.zeros((9, 9), np.uint8), driver="PNG", crs=None, transform=None
        )
    truth = {"path": table("t.csv", "a"), "missing": "background"}
    assert counts(table("p.csv", "b"), truth, image="i/{id}.png") == (0, 1, 1)


FILES = ["a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg"]


@pytest.mark.parametrize("found", [1, 3, 4])
@pytest.mark.parametrize("root", ["", "/data/"])
def test_folders_tell_equal_stems_apart(found, root):
    files, expected = [root + file for file in FILES[:found]], (found, 0, 4 - found)
    assert counts(results([3, 4, 1, 2][:found], files), coco(FILES)) == expected
    assert counts(table("p.csv", files), "t.json") == counts("p.csv", table("t.csv", FILES)) == expected


def test_ids_tell_apart_what_paths_cannot():
    assert counts(results([1, 2, 3, 4], ["1.jpg", "2.jpg"] * 2), coco(FILES)) == (4, 0, 0)


def test_an_ignore_file_goes_by_folders_too():
    ignore = {"images": [{"id": 3, "file_name": FILES[0]}], "annotations": [annotation(3, 0)]}
    assert counts(results([1, 2, 3, 4]), coco(FILES), ignore=saved("i.json", ignore)) == (3, 0, 0)


@pytest.mark.parametrize("column", ["id", "source", "survey"])
def test_a_column_of_names_on_both_sides_needs_a_word(column):
    with pytest.raises(InputError, match=f"`scene_column: {column}`"):
        counts(table("p.csv", "bbaa", column), table("t.csv", "aabb", column))
    assert counts(split_by("p.csv", column), split_by("t.csv", column)) == (0, 4, 4)
    assert counts(split_by("p.csv", "none"), split_by("t.csv", "none")) == (4, 0, 0)


@pytest.mark.parametrize(("column", "names"), [("label", "aabb"), ("id", "abcd"), ("source", "aaaa")])
def test_classes_row_ids_and_constants_name_no_images(column, names):
    assert counts(table("p.csv", names, column), table("t.csv", names, column)) == (4, 0, 0)


def test_geojson_whose_pixels_pass_for_degrees():
    def geojson(name, images, size):
        shapes = [shapely.box(2 * size * i, 0, 2 * size * i + size, size).__geo_interface__ for i in (0, 1)]
        rows = zip(shapes, images, strict=True)
        return saved(name, {"features": [{"geometry": s, "properties": {"image_id": i}} for s, i in rows]})

    assert counts(geojson("small-p.geojson", "ba", 1e-4), geojson("small-t.geojson", "ab", 1e-4)) == (2, 0, 0)
    with pytest.raises(InputError, match=r"`scene_column: image_id`.*`crs: none`"):
        counts(geojson("p.json", "ba", 10), geojson("t.json", "ab", 10))
    advised = (split_by(name, "image_id") | {"crs": "none"} for name in ("p.json", "t.json"))
    assert counts(*advised) == (0, 2, 2)


def test_a_mostly_blank_image_tag_on_the_map_names_no_scenes():
    houses = [pixel_box(10 * i, 0, 10 * i + 5, 5) for i in range(3)]
    rows = (f'"{house.wkt}",{tag}\n' for house, tag in zip(houses, ["x.jpg", "", ""], strict=True))
    truth = {"path": saved("t.csv", "wkt,image\n" + "".join(rows)), "crs": UTM}
    assert counts(write_vector(Path("p.gpkg"), houses), truth) == (3, 0, 0)
    with pytest.raises(InputError, match="`scene_column: none`"):
        counts(table("blank.csv", ["a", ""]), "blank.csv")


def cities(names, pattern="{city}_{id}", truth=None):
    for name in names:
        write_vector(Path(f"p/{name}.parquet"), [pixel_box(0, 0, 5, 5)])
    entry = {"prediction": f"p/{pattern}.parquet", "truth": truth or f"p/{pattern}.parquet"}
    return sorted(scene.tags["city"] for scene in plan_scenes(load_config({"scenes": [entry]})).scenes)


@pytest.mark.parametrize(
    ("names", "pattern"),
    [(["san_jose_1", "san_diego_2"], "{city}_{id}"), (["img_1_vegas", "img_2_vegas"], "{id}_{city}")],
)
def test_names_that_group_in_two_ways_stop(names, pattern):
    with pytest.raises(InputError, match="an entry for each `city`"):
        cities(names, pattern)


def test_ordinary_names_give_their_tags():
    assert cities(["vegas_img_12", "vegas_img_13", "paris_1_2", "paris_2_2"]) == ["paris"] * 2 + ["vegas"] * 2


def test_another_pattern_settles_where_the_id_begins():
    for name in ("pre_1", "post_1"):
        write_vector(Path(f"t/{name}.parquet"), [pixel_box(0, 0, 5, 5)])
    assert cities(["vegas_pre_1", "vegas_post_1"], truth="t/{id}.parquet") == ["vegas"] * 2


def test_a_default_folder_belongs_to_all_inputs_and_their_keys():
    for layer in "ab":
        geopandas.GeoSeries([pixel_box(0, 0, 5, 5)], crs=UTM).to_file("two.gpkg", layer=layer)

    def run(last, **keys):
        scenes = [
            {"id": str(i), "prediction": {"path": "two.gpkg", "layer": layer}, "background": True, **keys}
            for i, layer in enumerate("aaaaaaa" + last)
        ]
        return scenescore.run({"scenes": scenes, "report": False}).folder

    assert run("a") == run("a")
    for last, keys in (("b", {}), ("a", {"aoi": {"path": "two.gpkg", "layer": "a"}})):
        with pytest.raises(InputError, match="--overwrite"):
            run(last, **keys)
