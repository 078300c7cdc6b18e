import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, roc_auc_score

import scenescore
from scenescore.stats.influence import estimates, stored_influences
from support.correlated import coverage, lots, pixels, shapes, simulated_runs
from support.factories import UTM, pixel_box, write_raster, write_vector
from support.object_runs import shape_scene


@pytest.mark.parametrize("view", ["pixel", "object"])
@pytest.mark.parametrize(
    "ground",
    [
        {"side": 640, "scenes": 1, "reach": 2, "scene_spread": 0},
        {"side": 160, "scenes": 16, "reach": 3, "scene_spread": 0.5},
    ],
    ids=["one scene", "chips"],
)
def test_limits_cover_the_true_value_on_correlated_errors(view, ground):
    [(shares, given)] = coverage(100, view, **ground)
    assert given > 0.9
    assert 0.90 <= np.mean(list(shares.values())) <= 0.98


def chips(folder, count, classes=1, dtype="uint8"):
    rng, scenes, arrays = np.random.default_rng(3), [], []
    for number in range(count):
        made = [
            pixels(rng, built, logits) for built, [logits] in (lots(rng, 96, 3, 0.5) for _ in range(classes))
        ]
        truth, scores = np.swapaxes(made, 0, 1)
        scores = scores if dtype == "uint8" else ((scores + rng.random(scores.shape)) / 256).astype(dtype)
        files = {"truth": truth, "prediction": scores}
        scenes.append(
            {role: write_raster(folder / role / f"{number:02}.tif", one) for role, one in files.items()}
        )
        arrays.append((truth.reshape(classes, -1), scores.reshape(classes, -1)))
    return scenes, np.array([one[0] for one in arrays]), np.array([one[1] for one in arrays])


def slope(metric, blocks, block):
    """How a metric moves with one block's weight."""
    weights = np.ones(blocks)
    weights[block] += 1e-4
    return (metric(weights) - metric(np.ones(blocks))) / 1e-4


@pytest.mark.parametrize(("classes", "dtype"), [(1, "uint8"), (1, "float32"), (2, "uint8")])
def test_a_blocks_pull_is_the_slope_of_scikit_learns_weighted_metric(score, tmp_path, classes, dtype):
    scenes, truth, scores = chips(tmp_path, 24, classes, dtype)
    result = score(scenes, **({"classes": ["house", "shed"]} if classes > 1 else {}))
    terms = stored_influences(result.tables["pixel_blocks"]).terms

    def auc(weights):
        return roc_auc_score(truth.ravel(), scores.ravel(), sample_weight=weights.repeat(truth[0].size))

    def ap(weights):
        each = weights.repeat(truth.shape[2])
        sides = ((truth[:, c].ravel(), scores[:, c].ravel()) for c in range(classes))
        return np.mean([average_precision_score(*side, sample_weight=each) for side in sides])

    for name, metric in (("roc_auc", auc), ("average_precision", ap)):
        influence, size = terms[name]
        block = np.abs(influence).argmax()
        assert influence[block] / size.sum() == pytest.approx(slope(metric, 24, block), rel=0.02)


def test_a_scenes_pull_on_object_ap_is_its_slope():
    [result] = simulated_runs(0, "object", 128, 20, 3, 0.5)
    rows = result.tables["objects"].to_pandas()
    found, truths = rows[rows.role == "detection"], rows[rows.role == "truth"]

    def ap(weights):
        own, hit = weights[found.scene.astype(int)], found.outcome == "tp"
        recall = own[hit].sum() / weights[truths.scene.astype(int)].sum()
        return average_precision_score(hit, found.score, sample_weight=own) * recall

    influence, size = stored_influences(result.tables["object_blocks"]).terms["average_precision"]
    assert np.sort(influence / size.sum()) == pytest.approx(
        sorted(slope(ap, 20, i) for i in range(20)), abs=2e-4
    )


def test_limits_ignore_tiles_and_scene_order(score, tmp_path):
    rng, scenes = np.random.default_rng(1), []
    for name, side in (("b", 512), ("a", 384), ("c", 400)):
        built, [logits] = lots(rng, side, 3, 0.2)
        scores = (pixels(rng, built, logits)[1] + rng.random((side, side))) / 256
        truth = write_vector(tmp_path / f"{name}.parquet", shapes(built, logits)[0].geometry)
        scenes.append(
            {"prediction": write_raster(tmp_path / f"{name}.tif", scores.astype("float32")), "truth": truth}
        )
    keys = {"views": ["pixel", "object"], "object": {"iou_thresholds": [0.3, 0.35]}}
    one, other = score(scenes, **keys), score(scenes[::-1], tiles={"size": 100}, **keys)
    for view in keys["views"]:
        metrics = one.summary["overall"][view]
        assert metrics["interval"] == other.summary["overall"][view]["interval"]
        for name, value in estimates(metrics, view).items():
            assert metrics["interval"][name][0] < value < metrics["interval"][name][1]


@pytest.mark.parametrize(
    ("side", "built", "reason"),
    [
        (300, np.s_[::9], "too little area"),
        (1024, np.s_[:200, :200], "only 4 of the 10"),
        (1024, np.s_[:0], "no building"),
    ],
)
def test_too_few_blocks_give_a_reason(side, built, reason):
    truth = np.zeros((side, side), np.uint8)
    truth[built] = 1
    metrics = scenescore.evaluate(np.random.default_rng(0).random(truth.shape), truth).summary["overall"][
        "pixel"
    ]
    assert metrics["interval"] is None
    assert reason in metrics["interval_basis"]["reason"]


def test_ground_that_is_not_scored_makes_no_blocks():
    rng = np.random.default_rng(0)
    scores = rng.random((1024, 1024))
    scores[128:] = np.nan
    metrics = scenescore.evaluate(scores, rng.random(scores.shape) < 0.2).summary["overall"]["pixel"]
    assert (metrics["interval"], metrics["interval_basis"]["blocks"]) == (None, 8)


def test_a_run_without_errors_gets_wilsons_limits(score, tmp_path):
    boxes = [pixel_box(x, y, x + 10, y + 10) for x in range(0, 800, 100) for y in range(0, 500, 100)]
    limits = score(shape_scene(tmp_path, boxes, boxes)).summary["overall"]["object"]["interval"]
    assert limits["recall"] == pytest.approx(
        tuple(binomtest(40, 40).proportion_ci(method="wilson")), abs=1e-6
    )


def test_object_blocks_follow_the_truth_whatever_the_prediction(score, tmp_path):
    built, logits = lots(np.random.default_rng(2), 1024, 3, 0, (2.5, 1))
    truth = write_vector(tmp_path / "truth.parquet", shapes(built, logits[0])[0].geometry)
    held = []
    for own, crs in zip(logits, (UTM, "EPSG:4326"), strict=True):
        found = shapes(built, own)[1]
        prediction = write_vector(tmp_path / "found.parquet", found.geometry, to_crs=crs, score=found.score)
        table = score({"prediction": prediction, "truth": truth}).tables["object_blocks"].to_pydict()
        held.append(
            {block: count for block, count in zip(table["block"], table["truths"], strict=True) if count}
        )
    assert held[0] == held[1]
