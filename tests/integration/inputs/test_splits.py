"""`include` and `exclude` pick an entry's scenes."""

import json
import os
import subprocess
import sys
import unicodedata

import pytest

import scenescore
from support.quarters import TRUTH, pixel_counts, refusal, scene_ids, write_houses, write_quarters


@pytest.fixture
def pair(tmp_path):
    found, masks = write_quarters(tmp_path / "found"), write_quarters(tmp_path / "masks", TRUTH)
    return f"{found}/{{id}}.tif", f"{masks}/{{id}}.tif"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("val.txt", "nw\nse"),
        ("val.txt", "\ufeffnw \r\n\r\n# the south\r\nse\r\nnw\r\n"),
        ("val.txt", "./images/val/nw.jpg\rC:\\data\\se.JPG\r"),
        ("val.txt", "nw, se\n"),
        ("val.csv", 'Image ID;\n"nw";\n;\n"se";\n'),
        ("val.csv", ",file_name\n0,nw.png\n1,se.png\n"),
        ("val.csv", "city,ImageId\nOslo,nw\nRome,se\n"),
        ("val.json", '["nw", "se"]'),
        ("val.json", '{"images": [{"id": 1, "file_name": "nw.jpg"}, {"id": 2, "file_name": "val/se.jpg"}]}'),
    ],
)
def test_files_of_ids_as_users_save_them(tmp_path, pair, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert scene_ids(*pair, include=tmp_path / name) == ["nw", "se"]
    assert scene_ids(*pair, exclude=tmp_path / name) == ["ne", "sw"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"id,split\nnw,val\nse,train\n", "several columns"),
        (b"nw  1\nse -1\n", "nothing else on its line"),
        (b"NW\n", "the scene is called 'nw'"),
        ("nw\nse\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_files_of_ids_stop_the_run(tmp_path, pair, content, words):
    (tmp_path / "val.txt").write_bytes(content)
    assert words in refusal(*pair, exclude=tmp_path / "val.txt")


def test_scenes_that_are_left_out_raise_nothing(tmp_path, pair):
    (tmp_path / "found/ne.tif").write_text("no raster")
    (tmp_path / "masks/sw.tif").unlink()
    assert (
        pixel_counts(*pair, include=["nw", "se"]) == pixel_counts(*pair, exclude=["ne", "sw"]) == (130, 3, 70)
    )
    assert pixel_counts(*pair, include=["nw", "ne"], exclude="ne", image=pair[1]) == (50, 3, 50)
    assert pixel_counts(pair[0], write_houses(tmp_path), exclude=["ne"], mosaic=True) == (200, 3, 100)
    assert "`truth` is absent" in refusal(*pair, include=["sw"])


def test_ids_that_name_no_scene(tmp_path, pair):
    assert "1 id that no scene has (north)" in refusal(*pair, include=["nw", "north"])
    assert "no scene has" in refusal(*pair, exclude="splits/trian")
    assert "no such file" in refusal(*pair, exclude=tmp_path / "absent.txt")
    assert "lists no scene" in refusal(*pair, include=[])
    assert "no scene is left" in refusal(*pair, include="nw", exclude="nw")
    assert "north" in "".join(scenescore.evaluate(*pair, exclude=["north"]).summary["notes"])


def test_an_id_names_the_scenes_of_every_tag_unless_it_has_one(tmp_path, pair):
    for year in (2020, 2021):
        write_quarters(tmp_path / f"years/{year}")
    inputs = f"{tmp_path}/years/{{year}}/{{id}}.tif", pair[1]
    assert scene_ids(*inputs, include="nw", mosaic=False) == ["2020/nw", "2021/nw"]
    kept = scene_ids(*inputs, include=["nw", "2020/se"], exclude=["2021/sw"], mosaic=False)
    assert kept == ["2020/nw", "2020/se", "2021/nw"]


def test_coco_images_by_id_and_by_file_name(tmp_path):
    images = [
        {"id": n, "file_name": name, "width": 50, "height": 50}
        for n, name in enumerate(("a.jpg", "val/3.jpg", "c.jpg"), 1)
    ]
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [5, 5, 9, 9]} for n in (1, 2, 3)]
    truth, found = tmp_path / "truth.json", tmp_path / "found.json"
    truth.write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "b"}]})
    )
    found.write_text(json.dumps([box | {"score": 0.9} for box in boxes]))
    assert scene_ids(found, truth, include=[1, "3.jpg"]) == ["1", "2"]
    assert scene_ids(found, truth, exclude=["c", "train/3.jpg"]) == ["1", "2"]
    assert "the file name of another" in refusal(found, truth, exclude=[3])
    assert scene_ids(found, {"path": truth, "scene_column": "image_id"}, exclude=[3]) == ["1", "2"]
    assert "no scene has" in refusal(found, truth, include=["1.jpg"])


def test_a_file_of_a_folder_is_no_scene(tmp_path, pair):
    folder, houses = str(tmp_path / "found"), write_houses(tmp_path)
    for path, name in ((folder, "ne"), (f"{folder}/*.tif", "ne.tif")):
        assert f"`{pair[0]}`, and set `mosaic: true`" in refusal(path, houses, exclude=[name], mosaic=True)
    assert pixel_counts(folder, houses, exclude=["north"]) == (260, 3, 140)


@pytest.mark.parametrize(
    "name", ["Evora_1", "Évora-1", "Évora 1", "Ã‰vora_1", "?vora_1", "Évora_1_pred", "found/Évora_1_pred.tif"]
)
def test_a_near_miss_stops_the_run(tmp_path, name):
    write_quarters(tmp_path / "found", name="{}_pred.tif")
    (tmp_path / "found/ne_pred.tif").rename(tmp_path / "found/Évora_1_pred.tif")
    inputs = f"{tmp_path}/found/{{id}}_pred.tif", write_houses(tmp_path)
    assert "the scene is called 'Évora_1'" in refusal(*inputs, exclude=[name])
    assert scene_ids(*inputs, exclude=["Évora_1", "Évora_2"]) == ["nw", "se", "sw"]


def test_a_tag_is_no_scene(tmp_path, pair):
    assert "a tag's value" in refusal(f"{tmp_path}/{{kind}}/{{id}}.tif", pair[1], exclude=["found"])


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accented_ids_under_an_ascii_locale(tmp_path, pair, form):
    (tmp_path / "found/ne.tif").rename(tmp_path / "found" / unicodedata.normalize(form, "Évora.tif"))
    (tmp_path / "bad.txt").write_text("Évora\n", encoding="utf-8")
    scene = {"prediction": pair[0], "truth": write_houses(tmp_path), "exclude": str(tmp_path / "bad.txt")}
    config = {"scenes": [scene], "report": False, "output": str(tmp_path / "run")}
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(
        [sys.executable, "-c", f"import scenescore; scenescore.run({config})"], env=ascii_only, check=True
    )
    assert sorted(json.loads((tmp_path / "run/summary.json").read_text())["scenes"]) == ["nw", "se", "sw"]
