"""However a run is cut into parts and partitions, every object has the outcome that one task gives it."""

import shutil

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize

import scenescore
from scenescore.errors import InputError
from scenescore.stages import match
from scenescore.stages.match import gathering, large_scenes, matching
from support.factories import METRE_GRID, pixel_box, write_raster, write_vector
from support.partitions import assert_same_run, use_partitions

SIDE = 400
RULES = [
    {},
    {"iou_thresholds": [0.3, 0.5, 0.75], "min_score": 0.4, "min_area": 30},
    {"max_distance": 9},
    {"max_detections": 60},
    {"protocol": "coco", "max_detections": 100},
    {"protocol": "voc"},
    {"geometry": "box"},
]


def town(rng):
    """Terraces, lone houses and long sheds, with detections that straddle, merge, split and repeat them."""
    truths, found = [], []
    for _ in range(14):
        x, y, width = *rng.uniform(0, SIDE - 20, 2), rng.uniform(5, 9)
        houses = [
            pixel_box(x + i * width, y, x + (i + 1) * width, y + 10) for i in range(rng.integers(1, 25))
        ]
        angle, pivot = rng.uniform(0, 360), houses[0].centroid
        houses = [shapely.affinity.rotate(house, angle, pivot) for house in houses]
        truths += houses
        shift = rng.choice([0.5, width / 3, width / 2])
        found += [
            shapely.affinity.translate(house, *rng.normal(shift, 0.7, 2))
            for house in houses
            if rng.random() < 0.9
        ]
        found += [shapely.MultiPolygon(houses[:3]).convex_hull, houses[-1].buffer(-1), houses[-1].buffer(0.5)]
    for _ in range(3):
        shed = shapely.affinity.rotate(
            pixel_box(40, (y := rng.uniform(50, 350)), 360, y + 2), rng.uniform(0, 180)
        )
        truths.append(shed)
        found += [shed.buffer(0.3)] if rng.random() < 0.6 else []
    return [list(rng.permutation(np.array(shapes, object))) for shapes in (truths, found)]


def write_shards(folder, shapes, count, repeated, **columns):
    """Each file also repeats the first few shapes of the next."""
    for number, rows in enumerate(np.array_split(np.arange(len(shapes)), count)):
        rows = np.arange(rows[0], min(rows[-1] + 1 + repeated, len(shapes)))
        values = {name: np.array(column)[rows] for name, column in columns.items()}
        write_vector(folder / f"{number}.parquet", [shapes[row] for row in rows], **values)
    return folder


def both_ways(objects, *inputs, **config):
    """A run in one task, and the same in partitions, with how many tasks matched each round's objects."""
    whole, rounds, partition_tasks = scenescore.evaluate(*inputs, **config), [], match.rounds.partition_tasks

    def counted(*arguments):
        rounds.append(len(tasks := list(partition_tasks(*arguments))))
        return tasks

    with pytest.MonkeyPatch.context() as patch:
        use_partitions(patch, objects)
        patch.setattr(match.rounds, "partition_tasks", counted)
        return whole, scenescore.evaluate(*inputs, **config), rounds


@pytest.mark.parametrize("rules", RULES, ids=lambda rules: "-".join(rules) or "default")
@settings(max_examples=4)
@given(
    seed=st.integers(0, 10**6),
    objects=st.integers(15, 150),
    shards=st.integers(1, 4),
    with_classes=st.booleans(),
)
def test_partitions_change_no_outcome(tmp_path_factory, rules, seed, objects, shards, with_classes):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("town")
    truths, found = town(rng)

    def classes(shapes):
        return {"class": rng.choice(["house", "shop"], len(shapes), p=[0.85, 0.15])}

    truth = write_shards(folder / "truth", truths, shards, 3, **classes(truths))
    scores = rng.integers(1, 20, len(found)) / 20  # with many ties
    prediction = write_shards(folder / "found", found, shards, 3, score=scores, **classes(found))
    districts = [pixel_box(-200, -200, 230, 600), pixel_box(170, -200, 600, 600)]
    config = {
        "aoi": write_vector(
            folder / "aoi.parquet", [pixel_box(0, 0, SIDE, SIDE).centroid.buffer(SIDE * 0.6)]
        ),
        "regions": {
            "path": write_vector(folder / "regions.parquet", districts, name=["west", "east"]),
            "by": "name",
        },
        "targets": {"precision": [0.5]},
        **({"classes": ["house", "shop"]} if with_classes else {}),
    }
    whole, parted, rounds = both_ways(objects, prediction, truth, object=rules, **config)
    assert rounds[0] > 1 and rounds[1] >= 1
    assert whole.summary["overall"]["object"]["truths"] > 50
    assert_same_run(parted, whole)


@pytest.mark.parametrize("shift", [0, 14])
def test_intervals_and_the_label_offset_of_a_sampled_town_are_the_same(tmp_path, monkeypatch, shift):
    monkeypatch.setattr("scenescore.stats.object_blocks.SAMPLED_TRUTHS", 300)
    monkeypatch.setattr("scenescore.stats.offset.SCENE_SAMPLES", (32, 200))
    rng = np.random.default_rng(shift)
    corners = rng.permutation(np.mgrid[:40, :40].reshape(2, -1).T) * 40 + rng.uniform(0, 5, (1600, 2))
    truths = [pixel_box(x, y, x + 10, y + 10) for x, y in corners]
    found = [
        shapely.affinity.translate(house, *rng.normal([shift + 2, 0], 1)).buffer(0.1, 1) for house in truths
    ]
    inputs = (
        write_vector(tmp_path / "p.parquet", found, score=rng.random(1600)),
        write_vector(tmp_path / "t.parquet", truths),
    )
    whole, parted, _ = both_ways(250, *inputs)
    assert whole.summary["overall"]["object"]["interval"]
    assert whole.summary["scenes"]["p"]["object"]["label_offset"]["east"] == pytest.approx(shift + 2, abs=0.3)
    assert_same_run(parted, whole)


def test_a_detection_over_the_whole_town_is_settled_with_all_that_it_touches(tmp_path):
    truths, found = town(np.random.default_rng(1))
    found.append(pixel_box(-300, -300, 700, 700))
    inputs = (
        write_vector(tmp_path / "p.parquet", found, score=np.linspace(1, 0, len(found))),
        write_vector(tmp_path / "t.parquet", truths),
    )
    whole, parted, rounds = both_ways(40, *inputs)
    assert rounds[1:] == [1, 0]
    assert_same_run(parted, whole)


@pytest.mark.parametrize("truth_kind", ["shapes", "mask", "instances"])
def test_objects_from_rasters_take_the_same_road(tmp_path, monkeypatch, truth_kind):
    monkeypatch.setattr("scenescore.stages.tasks.TASK_SIDES", (128,))
    rng = np.random.default_rng(5)
    corners = np.mgrid[:20, :20].reshape(2, -1).T * 20 + rng.uniform(0, 6, (400, 2))
    truths = [pixel_box(x, y, x + 10, y + 10) for x, y in corners]
    found = [
        (shapely.affinity.translate(house, *rng.normal(0, 2.5, 2)), rng.uniform(0.5, 1)) for house in truths
    ]
    scores = (
        rasterize(found, (SIDE, SIDE), transform=METRE_GRID, dtype="float32") * 0.8
        + rng.uniform(0.1, 0.2, (SIDE, SIDE))
    ).astype("float32")
    scores[300:340, 50:200] = np.nan
    ids = rasterize(
        zip(truths, range(1, 401), strict=True), (SIDE, SIDE), transform=METRE_GRID, dtype="uint16"
    )
    truth = {
        "shapes": lambda: write_vector(tmp_path / "t.parquet", truths),
        "mask": lambda: write_raster(tmp_path / "t.tif", (ids > 0).astype("uint8")),
        "instances": lambda: {"path": write_raster(tmp_path / "t.tif", ids), "kind": "instances"},
    }[truth_kind]()
    ignore = write_vector(tmp_path / "ignore.parquet", [pixel_box(205, 0, 255, 150)])
    config = {"views": ["object"], "tiles": {"size": 64}, "ignore": ignore}
    whole, parted, rounds = both_ways(60, write_raster(tmp_path / "p.tif", scores), truth, **config)
    assert rounds[0] > 5 and whole.summary["overall"]["object"]["coverage"] < 1
    assert_same_run(parted, whole)


def test_only_the_shards_that_an_area_of_scattered_cells_touches_are_read(tmp_path, monkeypatch):
    for column in range(5):
        houses = [pixel_box(column * 100 + x, 0, column * 100 + x + 8, 8) for x in range(0, 90, 10)]
        write_vector(tmp_path / "layer" / f"{column}.parquet", houses)
    aoi = write_vector(tmp_path / "aoi.parquet", [pixel_box(-1, -1, 29, 9), pixel_box(399, -1, 419, 9)])
    read, read_part = [], large_scenes.read_part
    monkeypatch.setattr(
        large_scenes, "read_part", lambda part, *rest: read.append(part.shard) or read_part(part, *rest)
    )
    use_partitions(monkeypatch, 100)
    metrics = scenescore.evaluate(tmp_path / "layer", tmp_path / "layer", aoi=aoi).summary["overall"][
        "object"
    ]
    assert (metrics["truths"], metrics["at"][0]["tp"], sorted(read)) == (5, 5, [0, 0, 4, 4])


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    truths, found = town(np.random.default_rng(2))
    prediction = write_shards(tmp_path / "found", found, 20, 0, score=np.linspace(1, 0, len(found)))
    scene = {"prediction": prediction, "truth": write_shards(tmp_path / "truth", truths, 20, 0)}
    config = {"scenes": [scene], "output": tmp_path / "run", "report": False}
    expected = scenescore.run(config | {"output": tmp_path / "whole"})
    use_partitions(monkeypatch, 20)
    return config, expected


def test_a_corrupt_shard_is_named_and_the_others_are_not_read_again(sharded, tmp_path, monkeypatch):
    (config, expected), shard = sharded, tmp_path / "truth" / "13.parquet"
    content = shard.read_bytes()
    shard.write_bytes(content[:100] + bytes(len(content) - 200) + content[-100:])
    with pytest.raises(InputError, match=r"13\.parquet"):
        scenescore.run(config)
    assert not (tmp_path / "run" / "summary.json").exists()
    shard.write_bytes(content)
    read, read_part = [], large_scenes.read_part
    monkeypatch.setattr(
        large_scenes,
        "read_part",
        lambda part, *rest: read.append(part.vector.source.path) or read_part(part, *rest),
    )
    assert_same_run(scenescore.run(config), expected)
    assert read == [str(shard)]
    assert not (tmp_path / "run" / ".scenescore" / "scratch").exists()


@pytest.mark.parametrize("loses_scratch", [False, True])
def test_a_run_that_was_cut_short_does_not_match_again(sharded, tmp_path, monkeypatch, loses_scratch):
    config, expected = sharded
    config["cluster"] = {"scratch": tmp_path / "scratch"}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("scenescore.stages.run.summarize", lambda *_: 1 / 0)
        scenescore.run(config)
    if loses_scratch:
        shutil.rmtree(tmp_path / "scratch")
    matched, matcher = [], matching.match
    monkeypatch.setattr(matching, "match", lambda *given: matched.append(1) or matcher(*given))
    assert_same_run(scenescore.run(config), expected)
    assert len(matched) > 10 if loses_scratch else len(matched) <= 2
    assert not list((tmp_path / "scratch").iterdir())


def test_a_truncated_scratch_file_stops_the_run(sharded, tmp_path, monkeypatch):
    config, expected = sharded
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("scenescore.stages.run.summarize", lambda *_: 1 / 0)
        patch.setattr("scenescore.execution.scratch._FEW_BYTES", 0)
        scenescore.run(config)
    for file in (tmp_path / "run" / ".scenescore" / "scratch").glob("*/*"):
        file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"(?s)cut short.*--fresh"):
        scenescore.run(config)
    assert_same_run(scenescore.run(config, fresh=True), expected)


def test_a_dissolved_truth_beside_a_sound_one_stops_the_run(tmp_path, monkeypatch):
    houses = [pixel_box(x, y, x + 5, y + 5) for x in range(0, 200, 10) for y in range(0, 100, 10)]
    blocks = [shapely.MultiPolygon(houses[first : first + 5]) for first in range(0, 100, 5)]
    for name, truths in (("a", houses), ("b", blocks)):
        write_vector(tmp_path / "truth" / f"{name}.parquet", truths)
        write_vector(tmp_path / "found" / f"{name}.parquet", houses)
    use_partitions(monkeypatch, 50)
    with pytest.raises(InputError, match="explode"):
        scenescore.evaluate(tmp_path / "found/{id}.parquet", tmp_path / "truth/{id}.parquet", mosaic=False)


def test_footprints_under_nodata_that_only_share_their_bounds_are_two(tmp_path):
    scores = np.zeros((40, 40), "float32")
    scores[2:8, 2:8], scores[20:] = 0.9, np.nan
    corners = shapely.get_coordinates(pixel_box(10, 25, 20, 35))
    truths = [pixel_box(2, 2, 8, 8), shapely.Polygon(corners[:3]), *[shapely.Polygon(corners[2:])] * 2]
    inputs = write_raster(tmp_path / "p.tif", scores), write_vector(tmp_path / "t.parquet", truths)
    whole, parted, _ = both_ways(50, *inputs, views=["object"])
    assert whole.summary["overall"]["object"]["coverage"] == 1 / 3
    assert_same_run(parted, whole)


def test_one_outline_under_two_classes_is_no_repeat_and_classes_between_cells_are_not_listed(tmp_path):
    houses = [pixel_box(x, 0, x + 8, 8) for x in (0, 0, 50, 100)]
    truth = write_vector(tmp_path / "t.parquet", houses, **{"class": ["house", "shop", "barn", "house"]})
    aoi = write_vector(tmp_path / "aoi.parquet", [pixel_box(-1, -1, 9, 9), pixel_box(99, -1, 109, 9)])
    for columns in ({}, {"class": ["shop", "barn", "house"]}):
        found = write_vector(tmp_path / "p.parquet", houses[1:], score=[0.9, 0.8, 0.7], **columns)
        whole, parted, _ = both_ways(50, found, truth, aoi=aoi, object={"protocol": "coco"})
        assert whole.summary["overall"]["object"]["truths"] == 3
        assert_same_run(parted, whole)


def test_a_detection_that_its_own_shard_repeats_stops_the_run_whatever_other_shards_hold(
    tmp_path, monkeypatch
):
    house = pixel_box(0, 0, 8, 8)
    for name, copies in (("a", 1), ("b", 2)):
        write_vector(tmp_path / "found" / f"{name}.parquet", [house] * copies, score=[0.5] * copies)
    for _ in range(2):
        with pytest.raises(InputError, match="duplicates"):
            scenescore.evaluate(tmp_path / "found", write_vector(tmp_path / "t.parquet", [house]))
        use_partitions(monkeypatch, 50)


def test_small_scenes_are_read_and_matched_in_tasks_of_bounded_size(tmp_path, monkeypatch):
    rng = np.random.default_rng(3)
    for number in range(70):
        houses = [pixel_box(x, number * 20, x + 8, number * 20 + 8) for x in range(0, 50, 10)]
        write_vector(tmp_path / "truth" / f"{number}.parquet", houses)
        found = [shapely.affinity.translate(house, rng.uniform(0, 5)) for house in houses]
        write_vector(tmp_path / "found" / f"{number}.parquet", found, score=rng.integers(1, 9, 5) / 10)
    inputs = tmp_path / "found/{id}.parquet", tmp_path / "truth/{id}.parquet"
    whole = scenescore.evaluate(*inputs, object={"protocol": "voc"})
    use_partitions(monkeypatch, 100)
    monkeypatch.setattr(gathering, "LARGE_SCENE", 11)
    packs, read_pack = [], gathering.read_pack
    monkeypatch.setattr(
        gathering, "read_pack", lambda rules, pack: packs.append(len(pack.scenes)) or read_pack(rules, pack)
    )
    assert_same_run(scenescore.evaluate(*inputs, object={"protocol": "voc"}), whole)
    assert sum(packs) == 70 and len(packs) > 60
