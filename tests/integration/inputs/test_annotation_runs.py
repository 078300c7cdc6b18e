"""Whole runs on DOTA's and xBD's layouts."""

import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from shapely.affinity import rotate, translate

from scenescore import InputError
from support.factories import UTM, pixel_box, write_raster, write_vector

AS_DOTAS_KIT = {"protocol": "voc", "geometry": "polygon", "iou_thresholds": [0.50000001]}


def corners(shape):
    return " ".join(map(str, shapely.get_coordinates(shape)[:4].ravel()))


def counts(result, view):
    point = result.summary["overall"][view]["at"][0]
    return point["tp"], point["fp"], point["fn"]


def eleven_point_ap(truths, detections):
    """By the rules of DOTA's kit, with GEOS for the overlaps."""
    taken, hits = set(), []
    for image, _, shape in sorted(detections, key=lambda detection: -detection[1]):
        overlaps = [(at == image) * (shape & true).area / (shape | true).area for at, true, _ in truths]
        best = int(np.argmax(overlaps))
        if overlaps[best] <= 0.5:
            hits.append(False)
        elif not truths[best][2]:
            hits.append(best not in taken)
            taken.add(best)
    recall = np.cumsum(hits) / sum(not difficult for *_, difficult in truths)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.mean([precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1)])


@pytest.mark.parametrize("results", ["results", "results/Task1_*.txt", "results/Task1_{class}.txt"])
def test_the_documented_settings_give_the_ap_of_dotas_kit(tmp_path, score, results):
    random, labels, wanted = np.random.default_rng(1), {"P0": "", "P1": "", "P2": "", "P3": ""}, {}
    for folder in ("labels", "results"):
        (tmp_path / folder).mkdir()
    for row, name in enumerate(["house", "storage-tank"]):
        shapes = [rotate(shapely.box(40 * i, 50 * row, 40 * i + 20, 50 * row + 9), 17 * i) for i in range(14)]
        truths = [(f"P{i % 2}", shape, i % 5 == 4) for i, shape in enumerate(shapes)]
        found = [(at, random.random(), translate(s, *random.normal(0, 2, 2))) for at, s, _ in truths * 2]
        # These upright boxes overlap by exactly a half, and by more if they counted from 1.
        truths.append(("P2", shapely.box(0, 50 * row, 10, 50 * row + 10), False))
        found.append(("P2", 0.99, shapely.box(0, 50 * row, 10, 50 * row + 5)))
        for image, shape, difficult in truths:
            labels[image] += f"{corners(shape)} {name} {int(difficult)}\n"
        lines = [f"{image} {confidence} {corners(shape)}\n" for image, confidence, shape in found]
        (tmp_path / f"results/Task1_{name}.txt").write_text("".join(lines))
        wanted[name] = eleven_point_ap(truths, found)
    (tmp_path / "results/Task1_bridge.txt").touch()
    for image, text in labels.items():
        (tmp_path / f"labels/{image}.txt").write_text(f"imagesource:GF\ngsd:0.5\n{text}")
    scene = {"prediction": f"{tmp_path}/{results}", "truth": f"{tmp_path}/labels/{{id}}.txt"}
    summary = score(scene, object=AS_DOTAS_KIT).summary
    assert list(summary["scenes"]) == list(labels)
    got = {
        name: views["object"]["at"][0]["average_precision_11"] for name, views in summary["classes"].items()
    }
    assert got == pytest.approx(wanted)


@pytest.mark.parametrize("kind", ["png", "tif", "gpkg"])
def test_xbd_is_read_in_pixels_or_on_the_map_as_the_prediction_needs(tmp_path, score, kind):
    for name, boxes in {"a": [(2, 2, 8, 8), (10, 10, 15, 15)], "b": []}.items():
        on_map = gpd.GeoSeries([pixel_box(*box) for box in boxes], crs=UTM).to_crs(4326)
        lists = {"xy": [shapely.box(*box) for box in boxes], "lng_lat": on_map}
        features = {
            key: [
                {"properties": {"subtype": s}, "wkt": g.wkt}
                for s, g in zip(["destroyed", "no-damage"], shapes, strict=False)
            ]
            for key, shapes in lists.items()
        }
        document = {"features": features, "metadata": {"width": 20, "height": 20}}
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
        mask, path = np.zeros((20, 20), np.uint8), tmp_path / f"{name}.{kind}"
        mask[2:8, 2:8] = 1
        if kind == "gpkg":
            write_vector(path, [pixel_box(2, 2, 8, 8)])
        else:
            write_raster(
                path, mask, **({"driver": "PNG", "crs": None, "transform": None} if kind == "png" else {})
            )
    scene = {"prediction": f"{tmp_path}/{{id}}.{kind}", "truth": f"{tmp_path}/{{id}}.json"}
    assert counts(score(scene, views=["object"]), "object") == (1, 1, 1)
    if kind != "gpkg":
        assert counts(score(scene, classes=["destroyed"]), "pixel") == (36, 36, 0)


def test_the_command_line_takes_an_image_and_an_aoi(tmp_path, cli):
    (tmp_path / "t.txt").write_text("0 0.1 0.1 0.4 0.1 0.1 0.4\n0 0.6 0.6 0.9 0.6 0.6 0.9\n")
    (tmp_path / "p.txt").write_text("0 0.1 0.1 0.4 0.1 0.1 0.4 0.9\n")
    write_raster(tmp_path / "i.tif", np.zeros((20, 20), np.uint8))
    write_vector(tmp_path / "aoi.gpkg", [pixel_box(0, 0, 10, 10)])
    files = "--prediction", "p.txt", "--truth", "t.txt", "--image", "i.tif", "--aoi", "aoi.gpkg"
    assert cli("run", *files, "--output", "out", "--set", "report=no")[0] == 0
    assert json.loads((tmp_path / "out/summary.json").read_text())["overall"]["object"]["at"][0]["f1"] == 1
    assert "in the config's scenes" in cli("run", "config.yaml", "--image", "i.tif")[2]


def test_the_advice_for_yolos_numbers_beside_names_works(tmp_path, score):
    (truth := tmp_path / "t.txt").write_text("0 0 4 0 4 4 0 4 shed 0\n5 5 9 5 9 9 5 9 house 0\n")
    (found := tmp_path / "p.txt").write_text("1 0.2 0.2 0.4 0.4 0.9\n0 0.7 0.7 0.4 0.4 0.8\n")
    image = write_raster(tmp_path / "image.tif", np.zeros((10, 10), "uint8"))
    scene = {"prediction": str(found), "truth": str(truth), "image": image}
    with pytest.raises(InputError, match="in the order of their numbers"):
        score(scene, object={"protocol": "voc"})
    assert counts(score(scene, object={"protocol": "voc"}, classes=["house", "shed"]), "object") == (2, 0, 0)
