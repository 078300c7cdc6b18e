import json
import shutil

import geopandas
import numpy as np
import pytest
import shapely

import scenescore
from scenescore.report.terminal.comparison import comparison_text
from support.correlated import coverage, lots, pixels, shapes, simulated_runs
from support.factories import NORTH, UTM, WEST, pixel_box, write_raster, write_vector

RNG = np.random.default_rng(0)
BUILT, LOGITS = lots(RNG, 768, 3, 0, (2.0, 3.0))
(TRUTH, WEAK), (_, STRONG) = (shapes(BUILT, own) for own in LOGITS)
(MASK, WEAK_SCORES), (_, STRONG_SCORES) = (pixels(RNG, BUILT, own) for own in LOGITS)
CORNER = geopandas.GeoDataFrame(geometry=[pixel_box(-50, -50, -20, -20)], crs=UTM)


def compared(view, *results):
    return scenescore.compare(results)["pairs"][0][view]


def test_a_better_model_is_better_and_dominates():
    weak, strong = (scenescore.evaluate(scores, MASK) for scores in (WEAK_SCORES, STRONG_SCORES))
    found = compared("pixel", weak, strong)
    gap = strong.summary["overall"]["pixel"]["roc_auc"] - weak.summary["overall"]["pixel"]["roc_auc"]
    assert (found["differences"]["roc_auc"]["difference"], found["dominance"]) == (gap, "other")
    assert found["differences"]["f1"]["verdict"] == "better"
    back = compared("pixel", strong, weak)
    assert (back["differences"]["f1"]["verdict"], back["dominance"]) == ("worse", "baseline")
    same = compared("pixel", weak, weak)
    assert (same["differences"]["f1"]["interval"], same["dominance"]) == ([0, 0], "equal")
    assert same["differences"]["f1"]["verdict"] == "same"


def test_paired_limits_cover_the_true_difference():
    _, (shares, _) = coverage(80, "pixel", paired=True, side=640, scenes=1, reach=2, scene_spread=0)
    assert 0.90 <= np.mean(list(shares.values())) <= 0.98


def test_pairing_is_tighter_than_either_runs_own_interval_and_ranks_the_scenes():
    runs = simulated_runs(0, "object", 256, 16, 3, 0.5, skills=(2.5, 2.7))
    found = compared("object", *runs)
    assert (
        np.ptp(found["differences"]["f1"]["interval"])
        < np.ptp(runs[0].summary["overall"]["object"]["interval"]["f1"]) / 2
    )
    at = [{name: own["object"]["at"][0] for name, own in run.summary["scenes"].items()} for run in runs]
    changes = {name: sum(at[1][name][key] - at[0][name][key] for key in ("fp", "fn")) for name in at[0]}
    assert all(scene["change"] == changes[scene["scene"]] for scene in found["scenes"])
    assert [abs(one["change"]) for one in found["scenes"]] == sorted(map(abs, changes.values()))[:-11:-1]


def test_the_same_truth_in_another_file_order_and_crs_pairs_building_by_building(cli, tmp_path):
    truths = TRUTH, TRUTH.sample(frac=1, random_state=0)
    for name, found, truth, crs in zip(
        ("weak", "strong"), (WEAK, STRONG), truths, (UTM, "EPSG:4326"), strict=True
    ):
        prediction = write_vector(
            tmp_path / f"{name}.parquet", found.geometry, to_crs=crs, score=list(found.score)
        )
        own = write_vector(tmp_path / f"{name}-truth.gpkg", truth.geometry)
        scenescore.evaluate(prediction, own, object={"geometry": "box"}, output=tmp_path / name, report=False)
    status, output, _ = cli("compare", "weak", "strong", "--output", "both")
    before, after = (BUILT & (own > 0) for own in LOGITS)
    assert status == 0 and f"{(after & ~before).sum()} gained, {(before & ~after).sum()} lost" in output
    stored = json.loads((tmp_path / "both" / "comparison.json").read_text())
    assert stored == scenescore.compare([tmp_path / "weak", tmp_path / "strong"])
    assert stored["pairs"][0]["object"]["differences"]["recall"]["verdict"] == "better"
    gained = geopandas.read_parquet(tmp_path / "both" / "buildings.parquet").query("change == 'gained'")
    lots_gained = np.column_stack([NORTH - gained.centroid.y, gained.centroid.x - WEST]) // 16
    assert sorted(lots_gained.tolist()) == np.argwhere(after & ~before).tolist()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"truth": np.roll(MASK, 1, axis=1)}, "truth differs"),
        ({"prediction": WEAK_SCORES[:-1], "truth": MASK[:-1]}, "grids differ"),
        ({"ignore": np.eye(768, dtype=bool)}, "valid areas differ"),
        ({"pixel": {"ignore_boundary": 1}}, "`pixel.ignore_boundary` differs"),
        ({"classes": ["house"]}, "`classes` differs"),
        ({"views": "object"}, "share no view"),
    ],
)
def test_pixel_runs_that_differ_are_refused(change, reason):
    same = {"prediction": WEAK_SCORES, "truth": MASK}
    with pytest.raises(scenescore.InputError, match=reason):
        scenescore.compare([scenescore.evaluate(**same), scenescore.evaluate(**same | change)])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"truth": TRUTH[1:]}, "truth differs"),
        ({"truth": TRUTH.set_geometry(TRUTH.translate(1, 0))}, "truth differs"),
        ({"truth": TRUTH.set_geometry(TRUTH.scale(1.1, 1.1))}, "truth differs"),
        ({"ignore": CORNER}, "valid areas differ"),
        ({"object": {"protocol": "spacenet"}}, "`object.protocol` differs"),
        ({"object": {"iou_thresholds": 0.6}}, "`object.iou_thresholds` differs"),
        ({"prediction": WEAK.set_geometry(shapely.buffer(WEAK.geometry, 1))}, "object.geometry: box"),
    ],
)
def test_object_runs_that_differ_are_refused(change, reason):
    same = {"prediction": WEAK, "truth": TRUTH}
    with pytest.raises(scenescore.InputError, match=reason):
        scenescore.compare([scenescore.evaluate(**same), scenescore.evaluate(**same | change)])


def test_a_run_without_detections_or_scores_can_be_compared():
    runs = [scenescore.evaluate(found, TRUTH) for found in (WEAK, WEAK[:0], WEAK[["geometry"]])]
    none, unscored, _ = (pair["object"] for pair in scenescore.compare(runs)["pairs"])
    assert none["buildings"]["lost"] == runs[0].summary["overall"]["object"]["at"][0]["tp"]
    assert none["differences"]["precision"]["verdict"] is None
    assert (unscored["dominance"], unscored["differences"]["f1"]["difference"]) == (None, 0)


def test_scenes_pair_by_their_truth_when_ids_come_from_the_predictions(cli, tmp_path):
    def run(model, parts):
        scenes = [
            {
                "prediction": write_raster(tmp_path / f"{model}-{part}.tif", WEAK_SCORES[part : part + 99]),
                "truth": write_raster(tmp_path / f"{part}.tif", MASK[part : part + 99]),
            }
            for part in parts
        ]
        scenescore.run({"scenes": scenes, "report": False}, output=tmp_path / model / "run")
        return f"{model}/run"

    status, output, _ = cli("compare", run("a", [100, 200]), run("b", [200, 100]))
    assert status == 0 and "b/run against a/run" in output and "curves are the same" in output
    for parts in ([100], [100, 300]):
        status, _, errors = cli("compare", "a/run", run("c", parts))
        assert status == 2 and "scenes differ" in errors


def test_wrong_arguments(cli, tmp_path):
    scenescore.evaluate(WEAK, TRUTH, output=tmp_path / "a", report=False)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for arguments, message in (
        (["a"], "2 to 12 runs"),
        (["a", "nowhere"], "no finished run"),
        (["a", "b", "--output", "b"], "holds a run"),
    ):
        status, _, errors = cli("compare", *arguments)
        assert status == 2 and message in errors


def test_cameroon(shared_data):
    folder = shared_data / "cameroon"
    models = "ensemble.geojson", "model-02.json", "model-05.json"
    comparison = scenescore.compare(
        [scenescore.evaluate(folder / name, folder / "truth.geojson") for name in models]
    )
    pairs = [pair["object"] for pair in comparison["pairs"]]
    assert [one["differences"]["average_precision"]["verdict"] for one in pairs] == [
        "worse",
        "worse",
        "unclear",
    ]
    assert [one["buildings"]["gained"] - one["buildings"]["lost"] for one in pairs] == [
        946 - 1150,
        878 - 1150,
        878 - 946,
    ]
    assert [one["ends_sooner"] for one in pairs] == [None, "other", "other"]
    assert "score floors differ" in comparison["notes"][0]


def test_runs_compare_at_the_iou_thresholds_that_they_share():
    def run(found, ious):
        return scenescore.evaluate(
            found.set_geometry(found.translate(1, 0)), TRUTH, object={"iou_thresholds": ious}
        )

    weak, strong = run(WEAK, [0.5, 0.9, 0.6]), run(STRONG, [0.5, 0.6])
    narrowed, alike = (compared("object", baseline, strong) for baseline in (weak, run(WEAK, [0.5, 0.6])))
    mean, expected = (found["differences"].pop("mean_average_precision") for found in (narrowed, alike))
    assert narrowed == alike
    assert (mean["difference"], mean["interval"]) == (pytest.approx(expected["difference"]), None)

    strict = run(STRONG, [0.9])
    comparison = scenescore.compare([weak, strict])
    found = comparison["pairs"][0]["object"]
    assert found["differences"]["f1"]["baseline"] == weak.overall("object")["at"][1]["f1"]
    assert (found["differences"]["f1"]["interval"], found["buildings"], found["scenes"]) == (None, None, [])
    assert "put 0.9 first" in comparison["notes"][-1]


def test_a_curve_that_ends_sooner_does_not_cross():
    right = TRUTH[:100].assign(score=0.9)
    noisy = TRUTH[:300].assign(score=np.linspace(1, 0, 300))
    noisy = noisy.set_geometry(
        [
            shape if i % 2 else pixel_box(-20 - 9 * i, 0, -12 - 9 * i, 8)
            for i, shape in enumerate(noisy.geometry)
        ],
        crs=UTM,
    )
    comparison = scenescore.compare([scenescore.evaluate(found, TRUTH) for found in (right, noisy)])
    found, text = comparison["pairs"][0]["object"], comparison_text(comparison)
    assert (found["dominance"], found["ends_sooner"]) == ("neither", "baseline")
    assert "run 1 is nowhere lower" in text and "cross" not in text


def test_a_metric_that_one_run_lacks_and_one_of_which_less_is_better():
    moved = STRONG.set_geometry(STRONG.translate(1, 0))
    runs = scenescore.evaluate(WEAK, TRUTH), scenescore.evaluate(moved, TRUTH, object={"outlines": True})
    comparison = scenescore.compare(runs)
    polis, rmse = map(
        comparison["pairs"][0]["object"]["differences"].get, ("outlines.polis", "position_rmse")
    )
    assert (polis["baseline"], polis["other"], polis["difference"]) == (None, pytest.approx(0.5, 0.01), None)
    assert (rmse["difference"], rmse["better"]) == (pytest.approx(1, 0.01), "lower")
    text = comparison_text(comparison)
    assert text.startswith("Object view: run 2 leads run 1: AP@0.5")
    assert "positional RMSE (m)" in text and "(lower is better)" in text


def test_three_buildings_gained_prove_nothing():
    hits = np.flatnonzero(BUILT[LOGITS[0] > 0])
    runs = [scenescore.evaluate(found, TRUTH) for found in (WEAK.drop(hits[[0, 100, 200]]), WEAK)]
    found = compared("object", *runs)
    assert (found["buildings"]["gained"], found["differences"]["recall"]["verdict"]) == (3, "unclear")
