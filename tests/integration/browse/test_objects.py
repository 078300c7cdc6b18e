"""The browser's counts and lists against the run's own numbers."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

import scenescore
from support import ROOT
from support.factories import NORTH, UTM, WEST, pixel_box, write_vector
from support.object_runs import boxes, counts, shape_scene

CLASSES = ["house", "shed"]


def town(folder, name, seed, top):
    """Buildings of two classes and many sizes, with crowded, misplaced and misnamed detections."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 150, (40, 2)) + np.array([0, top])
    truths, labels = np.hstack([corners, corners + rng.uniform(4, 16, (40, 2))]), rng.integers(0, 2, 40)
    aimed = rng.integers(0, 40, 60)
    found, named = truths[aimed] + rng.normal(0, 0.8, (60, 4)), labels[aimed] ^ (rng.random(60) < 0.25)
    scores = rng.integers(1, 10, 60).astype(np.float32) / 10
    sides = {"truth": (truths, labels, {}), "prediction": (found, named, {"score": scores})}
    return {"id": name} | {
        role: {
            "path": write_vector(
                folder / f"{name}-{role}.parquet", boxes(*edges), use=np.take(CLASSES, label), **more
            ),
            "class_column": "use",
        }
        for role, (edges, label, more) in sides.items()
    }


@pytest.fixture
def config(tmp_path):
    wards = boxes((-20, -20, 70, 400), (70, -20, 200, 400), (40, 50, 120, 260))
    regions = {
        "path": write_vector(tmp_path / "wards.parquet", wards, ward=["west", "east", "core"]),
        "by": "ward",
    }
    scenes = [town(tmp_path, "a", 1, 0), town(tmp_path, "b", 2, 200)]
    return {"scenes": scenes, "classes": CLASSES, "regions": regions, "report": False}


def test_the_slider_and_every_filter_count_as_a_run_at_that_score_does(config, browse, tmp_path, monkeypatch):
    monkeypatch.setattr("scenescore.results.table_files.GROUP_ROWS", 37)
    client = browse(scenescore.run(config | {"object": {"min_score": 0.2}}, output=tmp_path / "run"))
    assert client.ask("run")["views"]["object"]["scores"][0] == 0.2
    for threshold in (0.2, 0.7):  # the file's 0.7 is a float32, and so under 0.7
        summary = scenescore.run(
            config | {"object": {"min_score": threshold}}, output=tmp_path / "cut"
        ).summary
        parts = [({}, summary["overall"])]
        parts += [({"scene": name}, both) for name, both in summary["scenes"].items()]
        parts += [({"class": name}, both) for name, both in summary["classes"].items()]
        parts += [
            ({"level": "ward", "region": name}, both) for name, both in summary["groups"]["ward"].items()
        ]
        for filters, both in parts:
            assert client.counts(threshold=threshold, **filters) == counts(both["object"]), filters
        for size, row in enumerate(summary["overall"]["object"]["by_size"]):
            assert client.counts(threshold=threshold, size=size) == (row["tp"], row["fp"], row["fn"])


def test_the_gallery_lists_each_cell_kind_and_error_once(config, browse, tmp_path):
    run = scenescore.run(config, output=tmp_path / "run")
    client, overall = browse(run), run.summary["overall"]["object"]
    cells = [[client.ask("listing", true=a, predicted=b)["total"] for b in range(3)] for a in range(3)]
    assert cells == overall["confusion"]["counts"]
    assert cells[0][1] > 0
    for show, side in (("fp", "false_positives"), ("fn", "misses")):
        for kind, number in overall["errors"][side].items():
            assert client.ask("listing", show=show, kind=kind)["total"] == number

    cards, (_, fp, fn) = client.cards(), counts(overall)
    assert len({card["item"] for card in cards}) == len(cards) == fp + fn
    scores, areas = [card["score"] for card in cards[:fp]], [card["area"] for card in cards[fp:]]
    assert scores == sorted(scores, reverse=True)
    assert areas == sorted(areas, reverse=True)
    assert client.ask("listing", low=0.3, high=0.6)["total"] == sum(0.25 < score < 0.65 for score in scores)
    whole = np.add(client.ask("extent"), [-1e5, -1e5, 1e5, 1e5])
    assert np.sum(client.ask("drawing", box=whole)["heat"]["cells"], axis=0)[2:].tolist() == [0, fp, fn]

    Path(config["regions"]["path"]).unlink()
    client, west = browse(run), {"level": "ward", "region": "west"}
    assert client.counts(**west) == counts(run.summary["groups"]["ward"]["west"]["object"])
    assert client.ask("listing", **west)["remark"] is None


def test_a_run_without_its_regions_outlines_says_when_their_file_has_changed(score, browse, tmp_path):
    def write_wards(border):
        halves = boxes((0, 0, border, 50), (border, 0, 99, 50))
        return write_vector(tmp_path / "wards.parquet", halves, city=["x", "y"], ward=["old", "old"])

    houses = boxes((0, 0, 10, 10), (20, 0, 30, 10), (60, 0, 70, 10))
    run = score(
        shape_scene(tmp_path, houses, houses[:1]), regions={"path": write_wards(50), "by": ["city", "ward"]}
    )
    summary = json.loads((run.folder / "summary.json").read_text())
    summary["run"]["tables"].remove("regions")  # as in format 1
    (run.folder / "summary.json").write_text(json.dumps(summary))
    objects = run.folder / "objects.parquet"
    pq.write_table(pq.read_table(objects).drop_columns(["region_city", "region_ward"]), objects)
    ward = {"level": "ward", "region": "x / old"}
    assert browse(run).counts(**ward) == (1, 0, 1)
    write_wards(15)
    assert "1 / 0 / 1 in x / old, but 1 / 0 / 0" in browse(run).ask("listing", **ward)["remark"]


def test_points_are_listed_placed_and_marked(score, browse, tmp_path):
    houses = boxes((0, 0, 10, 10), (20, 0, 30, 10), (60, 0, 70, 10))
    points = shapely.centroid(houses)
    client = browse(score(shape_scene(tmp_path, points[:2], houses[1:]), object={"max_distance": 3}))
    assert (client.counts(), client.counts(threshold=0.95)) == ((1, 1, 1), (0, 0, 2))
    miss = client.ask("item", item=client.cards(show="fn")[0]["item"])
    longitude, latitude = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(
        *points[0].coords[0]
    )
    assert (miss["area"], miss["coordinate"][0]) == (None, f"{latitude:.6f}, {longitude:.6f}")
    assert len(client.ask("drawing", box=client.ask("extent"))["shapes"]) == 4
    client.mark(miss, "label")
    [feature] = client.ask("marks.geojson")["features"]
    assert feature["geometry"] == {
        "type": "Point",
        "coordinates": pytest.approx([longitude, latitude], abs=1e-9),
    }
    assert feature["properties"]["current"]


def test_an_error_has_its_partner_iou_and_a_coordinate_on_its_roof(score, browse, tmp_path):
    yard = pixel_box(0, 0, 30, 30).difference(pixel_box(5, 5, 25, 25))
    client = browse(
        score(shape_scene(tmp_path, [yard], [pixel_box(0, 0, 30, 5)]), object={"geometry": "polygon"})
    )
    alarm, miss = (client.ask("item", item=card["item"]) for card in client.cards())
    assert (miss["partner"]["item"], alarm["partner"]["item"]) == (alarm["item"], miss["item"])
    assert miss["iou"] == pytest.approx(150 / 500)
    latitude, longitude = map(float, miss["coordinate"][0].split(","))
    assert yard.contains(shapely.Point(pyproj.Transformer.from_crs(4326, UTM).transform(latitude, longitude)))
    rings = next(shape["rings"] for shape in miss["shapes"] if shape["item"] == miss["item"])
    assert [(min(ring[::2]), min(ring[1::2])) for ring in rings] == [(WEST, -NORTH), (WEST + 5, 5 - NORTH)]


def test_the_parts_of_a_feature_keep_their_own_matches(score, browse, tmp_path):
    parts = boxes((0, 0, 10, 10), (20, 0, 30, 10))
    scene = shape_scene(tmp_path, [shapely.MultiPolygon(parts)], parts, [0.9, 0.4])
    client = browse(score(scene | {"truth": {"path": scene["truth"], "explode": True}}))
    (miss,) = client.cards(threshold=0.5)
    assert (miss["kind"], (miss["box"][0] + miss["box"][2]) / 2) == ("under_threshold", WEST + 25)


def test_two_runs_list_the_buildings_gained_and_lost(browse, tmp_path, monkeypatch):
    monkeypatch.setattr("scenescore.browse.runs._MOST_OBJECTS", 0)  # each swap opens its run anew
    truths = boxes(*((20 * i, 0, 20 * i + 10, 10 + i) for i in range(4)))
    runs = [
        scenescore.run(
            {"scenes": [shape_scene(tmp_path, order, found)], "report": False}, output=tmp_path / name
        )
        for name, order, found in (("old", truths, truths[:2]), ("new", truths[::-1], truths[1:]))
    ]
    client = browse(*runs)
    for shown in (0, 1):
        areas = [
            [round(card["area"]) for card in client.cards(run=shown, show=show)]
            for show in ("gained", "lost")
        ]
        assert [sorted(side) for side in areas] == [[120, 130], [100]]
    assert (client.counts(run=0), client.counts()) == ((2, 0, 2), (3, 0, 1))


def test_a_run_of_format_1_opens_without_its_inputs(browse):
    folder = ROOT / "tests" / "support" / "stored_runs" / "format-1"
    client, overall = browse(folder), scenescore.load(folder).summary["overall"]
    assert client.counts() == counts(overall["object"])
    at = overall["pixel"]["at"][0]
    assert [at[key] for key in ("threshold", "tp", "fp", "fn")] in client.ask("listing", view="pixel")[
        "points"
    ]
    assert client.ask("drawing", box=client.ask("extent"), width=2000)["shapes"]


def test_a_run_without_any_object_opens(score, browse, tmp_path):
    client = browse(score({"prediction": write_vector(tmp_path / "none.gpkg", []), "background": True}))
    assert (client.counts(), client.cards(), client.ask("extent")) == ((0, 0, 0), [], None)
    assert client.ask("drawing")["shapes"] == []
    assert client.ask("run")["views"]["object"]["scores"] is None
