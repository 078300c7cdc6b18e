"""What `tune` prints is what a run gives, and no run in its search does better."""

import itertools
import json
import shlex

import numpy as np
import pytest
import yaml
from rasterio.features import rasterize

import scenescore
from scenescore.errors import InputError
from scenescore.stages import scan_task
from support.factories import METRE_GRID, pixel_box, write_raster, write_vector
from support.partitions import use_partitions

SIDE = 48
HOUSES = [pixel_box(left, 4, left + 10, 14) for left in (4, 18, 32)]
RULES = [
    {},
    {"protocol": "coco", "max_detections": 4},
    {"protocol": "voc", "min_area": 20, "min_score": 0.6},
    {"protocol": "spacenet", "threshold": 0.33},
    {"max_distance": 3, "min_detection_area": 7.5},
    {"iou_thresholds": [0.2, 0.5], "max_detections": 3, "geometry": "box"},
]


def counts(point):
    return point["tp"], point["fp"], point["fn"]


def run_counts(config, **options):
    (scene,) = config["scenes"]
    rest = {key: value for key, value in config.items() if key != "scenes"}
    result = scenescore.evaluate(**scene, **rest | {"object": config.get("object", {}) | options})
    return counts(result.summary["overall"]["object"]["at"][0])


def keys(setting):
    return {key: setting[key] for key in ("threshold", "min_detection_area", "min_score")}


def f1(tp, fp, fn):
    return 2 * tp / (2 * tp + fp + fn)


def random_boxes(rng, count):
    corners, sizes = rng.integers(-2, SIDE - 4, (count, 2)), rng.integers(3, 10, (count, 2))
    return np.hstack([corners, corners + sizes])


def ragged_scores(rng, boxes):
    """Plateaus on the boxes, with holes and specks that differ at each threshold."""
    scores = np.zeros((SIDE, SIDE))
    for left, top, right, bottom in boxes.clip(0):
        scores[top:bottom, left:right] = rng.uniform(0.3, 0.9)
    return (scores + rng.normal(0, 0.12, scores.shape)).clip(0, 1)


def random_config(folder, seed, is_raster):
    """Two classes, an `aoi` that cuts objects, and several tiles."""
    rng, names = np.random.default_rng(seed), np.array(["house", "shed"])
    boxes, labels = random_boxes(rng, 14), np.arange(14) % 2
    truth = write_vector(folder / "truth.fgb", [pixel_box(*box) for box in boxes], **{"class": names[labels]})
    scene = {"truth": truth, "aoi": write_vector(folder / "aoi.fgb", [pixel_box(3, 2, 43, 60)])}
    if is_raster:
        bands = np.array(
            [ragged_scores(rng, np.vstack([boxes[labels == k], random_boxes(rng, 3)])) for k in (0, 1)]
        )
        stored = bands.astype("float32") if seed % 2 else (bands * 255).astype("uint8")
        scene["prediction"] = {"path": write_raster(folder / "scores.tif", stored), "band": [1, 2]}
    else:
        found = np.vstack([np.tile(boxes, (3, 1)) + rng.uniform(-1.2, 1.2, (42, 4)), random_boxes(rng, 8)])
        columns = {"class": names[np.arange(50) % 2], "score": rng.integers(1, 30, 50).astype("float32") / 30}
        scene["prediction"] = write_vector(
            folder / "found.fgb", [pixel_box(*box) for box in found], **columns
        )
    return {"scenes": [scene], "classes": list(names), "views": ["object"], "tiles": {"size": 25}}


@pytest.mark.parametrize("is_raster", [True, False])
@pytest.mark.parametrize("seed", range(len(RULES)))
def test_each_setting_gives_its_counts_in_a_run(tmp_path, seed, is_raster):
    config = random_config(tmp_path, seed, is_raster) | {"object": dict(RULES[seed])}
    if not is_raster:
        config["object"].pop("threshold", None)
    tuned = scenescore.tune(config, thresholds=[0.25, 0.7] if is_raster else ())
    assert counts(tuned["current"]) == run_counts(config)
    for setting in tuned["by_threshold"]:
        assert counts(setting) == run_counts(config, **keys(setting))
    assert tuned["best"]["f1"] == max(setting["f1"] for setting in tuned["by_threshold"])
    assert tuned["best"]["f1"] >= tuned["current"]["f1"]


@pytest.mark.parametrize("is_raster", [True, False])
def test_partitions_and_tiles_change_nothing(tmp_path, monkeypatch, is_raster):
    config, thresholds = random_config(tmp_path, 7, is_raster), [0.3] if is_raster else ()
    config["object"] = {"max_detections": 5}
    whole = scenescore.tune(config | {"tiles": {}}, thresholds=thresholds)
    use_partitions(monkeypatch, 20)
    assert scenescore.tune(config, thresholds=thresholds) == whole


def test_scenes_of_shapes_count_at_every_threshold(tmp_path):
    scenes = []
    for name, is_raster in ("raster", True), ("shapes", False):
        (tmp_path / name).mkdir()
        config = random_config(tmp_path / name, 3, is_raster)
        scenes.append(config["scenes"][0] | {"id": name})
    config["scenes"] = scenes
    for setting in scenescore.tune(config, thresholds=[0.7])["by_threshold"]:
        run = scenescore.run(config | {"object": keys(setting), "report": False}, output=tmp_path / "run")
        assert counts(run.summary["overall"]["object"]["at"][0]) == counts(setting)


def test_no_run_of_a_full_grid_is_better(tmp_path):
    scores = np.zeros((30, SIDE), "float32")
    scores[4:14, 4:28], scores[4:14, 4:14], scores[4:14, 18:28] = 0.55, 0.8, 0.8  # two houses with a bridge
    scores[4:14, 32:42], scores[20:22, 2:4], scores[18:28, 20:30] = 0.8, 0.95, 0.65
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores),
        "truth": write_vector(tmp_path / "truth.fgb", HOUSES),
    }
    config = {"scenes": [scene], "views": ["object"]}
    tuned = scenescore.tune(config, thresholds=[0.6])
    grid = itertools.product((0.5, 0.6), (0, 50, 150), (None, 0.7, 0.78, 0.9))
    runs = {
        values: run_counts(config, **dict(zip(keys(tuned["best"]), values, strict=True))) for values in grid
    }
    for setting in tuned["by_threshold"]:
        assert setting["f1"] == pytest.approx(
            max(f1(*found) for values, found in runs.items() if values[0] == setting["threshold"])
        )
    assert tuned["settings"] == [
        "object.threshold=0.6",
        "object.min_detection_area=5",
        "object.min_score=0.8",
    ]
    assert counts(tuned["best"]) == (3, 0, 0)
    assert tuned["at_edge"]


@pytest.mark.parametrize("options", [{}, {"max_detections": 1}])
def test_removing_a_small_detection_frees_its_truth_and_its_place(tmp_path, options):
    found = write_vector(
        tmp_path / "found.fgb", [pixel_box(4, 4, 14, 8 if options else 10), HOUSES[0]], score=[0.9, 0.8]
    )
    other = [pixel_box(30, 30, 38, 38)] * (not options)
    scenes = [{"id": "a", "prediction": found, "truth": write_vector(tmp_path / "truth.fgb", HOUSES[:1])}]
    if other:  # a false alarm that only the area can remove, along with the first detection
        scenes.append(
            {
                "id": "b",
                "prediction": write_vector(tmp_path / "b.fgb", other, score=[0.95]),
                "background": True,
            }
        )
    tuned = scenescore.tune({"scenes": scenes, "object": options})
    assert counts(tuned["best"]) == (1, 0, 0)
    assert tuned["settings"] == [
        f"object.min_detection_area={50 if options else 70}",
        "object.min_score=null",
    ]


@pytest.mark.parametrize(
    ("values", "source"),
    [
        (np.uint8([0, 255]), {}),
        (np.uint8([0, 1]), {"kind": "labels"}),
        (np.uint16([0, 7]), {"kind": "instances"}),
    ],
)
def test_masks_and_ids_have_only_an_area_to_tune(tmp_path, values, source):
    mask = rasterize([HOUSES[0], pixel_box(20, 20, 24, 24)], (SIDE, SIDE), transform=METRE_GRID)
    stored = values[mask]
    stored[20:] += (stored[20:] > 0) * values.dtype.type(source.get("kind") == "instances")
    prediction = {"path": write_raster(tmp_path / "mask.tif", stored), **source}
    config = {"scenes": [{"prediction": prediction, "truth": write_vector(tmp_path / "truth.fgb", HOUSES)}]}
    tuned = scenescore.tune(config)
    assert tuned["settings"] == ["object.min_detection_area=20"]
    assert (counts(tuned["current"]), counts(tuned["best"])) == ((1, 1, 2), (1, 0, 2))
    with pytest.raises(InputError, match="no threshold changes"):
        scenescore.tune(config, thresholds=[0.3])


@pytest.mark.parametrize(
    ("convert", "source", "has_default"),
    [
        (lambda scores: (16 * scores - 8).astype("float32"), {"scale": 1}, False),
        (lambda scores: (16 * scores - 8).astype("float32"), {"activation": "sigmoid"}, True),
        (lambda scores: (10_000 * scores).astype("uint16"), {"scale": 1}, False),
    ],
)
def test_the_printed_line_reproduces_scores_in_any_units(
    cli, tmp_path, monkeypatch, convert, source, has_default
):
    rng = np.random.default_rng(0)
    boxes = random_boxes(rng, 12)
    prediction = {
        "path": str(write_raster(tmp_path / "scores.tif", convert(ragged_scores(rng, boxes)))),
        **source,
    }
    truth = str(write_vector(tmp_path / "truth.fgb", [pixel_box(*box) for box in boxes]))
    config = {"scenes": [{"prediction": prediction, "truth": truth}], "views": ["pixel"], "report": False}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    reads, read_tile = [], scan_task.read_tile
    monkeypatch.setattr(scan_task, "read_tile", lambda *given: reads.append(1) or read_tile(*given))

    status, output, _ = cli("tune", "config.yaml", "--set", "object.iou_thresholds=0.4")
    assert (status, len(reads)) == (0, 2)  # the sample, and the scan
    assert ("as configured" in output) == has_default
    assert "tuned on this data" in output
    assert not (tmp_path / "runs").exists()

    line = shlex.split(output.splitlines()[-1])
    assert cli("run", "config.yaml", "--set", "object.iou_thresholds=0.4", *line)[0] == 0
    point = json.loads((tmp_path / "runs/config/summary.json").read_text())["overall"]["object"]["at"][0]
    (best,) = (row.split() for row in output.splitlines() if row.startswith("best"))
    assert tuple(map(int, best[4:7])) == counts(point)
    assert point["tp"] > 0


def test_ties_keep_the_configs_threshold_and_filter_nothing(tmp_path):
    scores = rasterize(HOUSES, (SIDE, SIDE), transform=METRE_GRID).astype("float32") * 0.99
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores),
        "truth": write_vector(tmp_path / "truth.fgb", HOUSES),
    }
    tuned = scenescore.tune({"scenes": [scene], "object": {"min_score": 0.2, "min_detection_area": 3}})
    assert tuned["settings"] == [
        "object.threshold=0.5",
        "object.min_detection_area=0",
        "object.min_score=null",
    ]
    assert not tuned["at_edge"]
    for thresholds, cause in ([128], "0 to 1"), ([float("nan")], "finite"):
        with pytest.raises(InputError, match=cause):
            scenescore.tune({"scenes": [scene]}, thresholds=thresholds)
    with pytest.raises(InputError, match="no truth counts"):
        scenescore.tune({"scenes": [{"prediction": scene["prediction"], "background": True}]})


@pytest.mark.parametrize("has_lone_pixels", [False, True])
def test_thresholds_in_the_backgrounds_noise_are_searched_only_when_named(tmp_path, has_lone_pixels):
    built = rasterize(HOUSES, (SIDE, SIDE), transform=METRE_GRID)
    built[3::8, 3::8] |= has_lone_pixels
    scores = (0.7 * built + np.random.default_rng(0).uniform(0, 0.25, built.shape)).astype("float32")
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores),
        "truth": write_vector(tmp_path / "truth.gpkg", HOUSES),
    }
    for named, lowest in [((), 0.3), ((0.1,), 0.1)]:
        tuning = scenescore.tune({"scenes": [scene]}, thresholds=named)
        assert tuning["by_threshold"][0]["threshold"] == lowest
        assert counts(tuning["best"]) == (3, 0, 0)
