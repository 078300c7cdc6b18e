"""The pixel view from files to summary, against scikit-learn, GDAL and SciPy."""

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from scipy.ndimage import distance_transform_edt
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from scenescore import InputError
from support.factories import METRE_GRID, NORTH, WEST, pixel_box, write_raster, write_vector


def counts(point):
    return [point[name] for name in ("tp", "fp", "fn", "tn")]


def expected_counts(truth, detected):
    return (
        confusion_matrix(truth.ravel(), detected.ravel(), labels=[False, True]).ravel()[[3, 1, 2, 0]].tolist()
    )


def town(seed, shape=(150, 170), count=25):
    """Footprints, their mask and a noisy model's logits."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, 1, (count, 2)) * (shape[1], -shape[0]) + (WEST, NORTH)
    footprints = shapely.buffer(shapely.points(centres), random.uniform(3, 10, count), quad_segs=2)
    truth = rasterize(footprints, shape, transform=METRE_GRID).astype(bool)
    return footprints, truth, random.normal(truth * 3.0 - 2, 1.5)


def without_timing(summary):
    return {key: value for key, value in summary.items() if key != "run"}


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_tiles_workers_and_scene_order_change_nothing(tmp_path, score, dtype):
    scenes = []
    for seed in range(3):
        footprints, _, logits = town(seed, (380, 300 + seed), 90)
        stored = (expit(logits) * (255 if dtype == "uint8" else 1)).astype(dtype)
        prediction = write_raster(tmp_path / f"{seed}.tif", stored)
        truth = write_vector(tmp_path / f"{seed}.gpkg", footprints)
        scenes.append({"prediction": prediction, "truth": truth, "tags": {"side": seed % 2}})
    pixel = {"thresholds": [0.3, 0.5], "tolerance": 2, "ignore_boundary": 1}
    first = score(scenes, pixel=pixel)
    for size, cores, order in [(37, 1, 1), (128, 3, -1), (301, 2, -1)]:
        other = score(scenes[::order], pixel=pixel, tiles={"size": size}, cluster={"cores": cores})
        assert without_timing(other.summary) == without_timing(first.summary)
        tiles = other.tables["tiles"].to_pandas().query("threshold == 0.5")
        assert counts(tiles.sum(numeric_only=True)) == counts(first.summary["overall"]["pixel"]["at"][1])


def test_tiles_of_one_pixel_give_the_same(tmp_path, score):
    footprints, truth, logits = town(1, (34, 35), 2)
    scene = {
        "prediction": write_raster(tmp_path / "p.tif", expit(logits)),
        "truth": write_vector(tmp_path / "t.gpkg", footprints),
    }
    pixel = score(scene, tiles={"size": 1}).summary["overall"]["pixel"]
    assert pixel == score(scene).summary["overall"]["pixel"]
    assert counts(pixel["at"][0]) == expected_counts(truth, logits >= 0)


def test_scenes_of_different_types_pool_their_pixels(tmp_path, score):
    truths, scores, scenes = [], [], []
    for seed, dtype in enumerate(["uint8", "float32", "float16"]):
        _, truth, logits = town(seed)
        divisor = 255 if dtype == "uint8" else 1
        stored = (expit(logits) * divisor).astype(dtype)
        np.save(tmp_path / f"{seed}.npy", stored)
        mask = write_raster(tmp_path / f"t{seed}.tif", truth.astype("uint8"))
        scenes.append(
            {
                "prediction": tmp_path / f"{seed}.npy",
                "truth": mask,
                "tags": {"wide": "y" if seed == 1 else "n"},
            }
        )
        truths.append(truth), scores.append(stored.astype(float) / divisor)
    summary = score(scenes).summary
    for found, members in [(summary["overall"], [0, 1, 2]), (summary["groups"]["wide"]["n"], [0, 2])]:
        truth, values = np.ravel([truths[i] for i in members]), np.ravel([scores[i] for i in members])
        pixel = found["pixel"]
        assert counts(pixel["at"][0]) == expected_counts(truth, values >= 0.5)
        assert abs(pixel["roc_auc"] - roc_auc_score(truth, values)) <= pixel["error_bound"]["roc_auc"] + 1e-12
    assert summary["scenes"]["2"]["pixel"]["error_bound"]["average_precision"] == 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_crowded_scores_get_a_closer_look(tmp_path, score, dtype):
    footprints, truth, logits = town(5)
    stored = (0.5 + np.tanh(logits / 4) * 1e-4).astype(dtype)
    prediction, labels = (
        write_raster(tmp_path / "p.tif", stored),
        write_vector(tmp_path / "t.gpkg", footprints),
    )
    summary = score({"prediction": prediction, "truth": labels}, tiles={"size": 64}).summary
    pixel = summary["overall"]["pixel"]
    assert summary["run"]["passes"] == 2
    assert max(pixel["error_bound"].values()) <= 1e-4
    exact = average_precision_score(truth.ravel(), stored.ravel().astype(float))
    assert abs(pixel["average_precision"] - exact) <= pixel["error_bound"]["average_precision"] + 1e-12


@pytest.mark.parametrize("distance", [1, 1.5, 3])
def test_margins_equal_a_distance_transform_of_the_whole_scene(tmp_path, score, distance):
    footprints, truth, logits = town(6)
    detected = logits >= 1
    scene = {
        "prediction": write_raster(tmp_path / "p.tif", detected.astype("uint8")),
        "truth": write_vector(tmp_path / "t.gpkg", footprints),
    }
    near_building, near_background, near_detected = (
        distance_transform_edt(~mask) <= distance for mask in (truth, ~truth, detected)
    )
    clear = ~(near_building & near_background)
    pixel = score(scene, pixel={"ignore_boundary": distance}, tiles={"size": 23}).summary["overall"]["pixel"]
    assert counts(pixel["at"][0]) == expected_counts(truth[clear], detected[clear])
    assert pixel["ignored_pixels"] == (~clear).sum()
    [point] = score(scene, pixel={"tolerance": distance}, tiles={"size": 23}).summary["overall"]["pixel"][
        "at"
    ]
    assert counts(point) == expected_counts(truth, detected)
    assert point["relaxed"]["precision"] == near_building[detected].mean()
    assert point["relaxed"]["recall"] == near_detected[truth].mean()


def test_aoi_ignore_and_regions_choose_the_ground(tmp_path, score):
    footprints, truth, logits = town(7)
    cloud = np.zeros(truth.shape, "uint8")
    cloud[40:60] = 1
    scene = {
        "prediction": write_raster(tmp_path / "p.tif", expit(logits)),
        "truth": write_vector(tmp_path / "t.gpkg", footprints),
        "aoi": write_vector(tmp_path / "aoi.geojson", [pixel_box(10, 5, 160, 140)], to_crs=4326),
        "ignore": write_raster(tmp_path / "cloud.tif", cloud),
    }
    districts = [pixel_box(0, 0, 70, 150), pixel_box(70, 0, 400, 150)]
    regions = {"path": write_vector(tmp_path / "r.gpkg", districts, name=["west", "east"]), "by": "name"}
    summary = score(scene, regions=regions, tiles={"size": 50}).summary
    ground = np.zeros(truth.shape, bool)
    ground[5:140, 10:160] = cloud[5:140, 10:160] == 0
    west = np.arange(170) < 70
    by_region = summary["groups"]["name"]
    for found, kept in [
        (summary["overall"], ground),
        (by_region["west"], ground & west),
        (by_region["east"], ground & ~west),
    ]:
        assert counts(found["pixel"]["at"][0]) == expected_counts(truth[kept], logits[kept] >= 0)
    assert by_region["west"]["pixel"]["ignored_pixels"] == (~ground & west).sum()


def test_classes_are_scored_against_the_rest(tmp_path, score):
    random = np.random.default_rng(8)
    labels = random.integers(0, 4, (6, 7)).repeat(10, 0).repeat(10, 1).astype("uint8")
    logits = random.normal((labels == np.arange(4)[:, None, None]) * 2.0).astype("float32")
    scene = {
        "prediction": {
            "path": write_raster(tmp_path / "p.tif", logits),
            "band": [2, 3],
            "activation": "softmax",
        },
        "truth": {"path": write_raster(tmp_path / "t.tif", labels), "values": {"house": 1, "shed": 2}},
    }
    summary = score(scene, classes=["house", "shed"], pixel={"thresholds": 0.3}, tiles={"size": 32}).summary
    shares = softmax(logits.astype(float), axis=0)[1:3]
    each = [average_precision_score(labels.ravel() == k + 1, shares[k].ravel()) for k in (0, 1)]
    assert [
        summary["classes"][name]["pixel"]["average_precision"] for name in ("house", "shed")
    ] == pytest.approx(each, abs=1e-4)
    overall = summary["overall"]["pixel"]
    assert overall["average_precision"] == pytest.approx(np.mean(each), abs=1e-4)
    assert counts(overall["at"][0]) == expected_counts(np.array([labels == 1, labels == 2]), shares >= 0.3)
    predicted = np.where(shares.max(axis=0) >= 0.3, shares.argmax(axis=0), 2)
    true = np.array([2, 0, 1, 2])[labels]
    assert overall["confusion"]["counts"] == confusion_matrix(true.ravel(), predicted.ravel()).tolist()


def test_a_label_raster_meets_a_class_column(tmp_path, score):
    boxes = [pixel_box(0, 0, 2, 1), pixel_box(2, 0, 4, 1), pixel_box(0, 1, 4, 2)]
    truth = write_vector(tmp_path / "t.gpkg", boxes, Class=["house", "shed", "tent"])
    labels = write_raster(tmp_path / "p.tif", np.array([[1, 2, 2, 2], [0, 0, 7, 1]], "uint8"))
    scene = {"prediction": {"path": labels, "values": [1, 2]}, "truth": truth}
    confusion = score(scene, classes=["house", "shed"]).summary["overall"]["pixel"]["confusion"]
    assert confusion == {
        "labels": ["house", "shed", "background"],
        "counts": [[1, 1, 0], [0, 2, 0], [1, 0, 3]],
    }
    with pytest.raises(InputError, match="share no listed class"):
        score(scene, classes=["Haus", "Schuppen"])
    with pytest.raises(InputError, match="`values"):
        score({"prediction": labels, "truth": truth}, classes=["house", "shed"])


def test_scored_shapes_burn_their_highest_score(tmp_path, score):
    scene = {
        "prediction": write_vector(
            tmp_path / "p.gpkg", [pixel_box(0, 0, 3, 1), pixel_box(0, 0, 1, 1)], score=[0.2, 0.9]
        ),
        "truth": write_vector(tmp_path / "t.gpkg", [pixel_box(0, 0, 2, 1)]),
        "image": write_raster(tmp_path / "i.tif", np.zeros((3, 1, 5), "uint8")),
    }
    pixel = score(scene, views="pixel").summary["overall"]["pixel"]
    assert counts(pixel["at"][0]) == [1, 0, 1, 3]
    assert pixel["roc_auc"] == pytest.approx(roc_auc_score([1, 1, 0, 0, 0], [0.9, 0.2, 0.2, 0, 0]))


def test_background_scenes_count_and_are_reported_apart(tmp_path, score):
    marked = np.zeros((4, 4), "uint8")
    marked[0, :3] = 1
    prediction, blank = write_raster(tmp_path / "p.tif", marked), write_raster(tmp_path / "z.tif", marked * 0)
    summary = score(
        [
            {
                "id": "town",
                "prediction": prediction,
                "truth": write_vector(tmp_path / "t.gpkg", [pixel_box(0, 0, 3, 1)]),
            },
            {"id": "empty layer", "prediction": prediction, "truth": write_vector(tmp_path / "e.gpkg", [])},
            {"id": "desert", "prediction": blank, "background": True},
        ]
    ).summary
    empty, desert = summary["scenes"]["empty layer"], summary["scenes"]["desert"]
    assert counts(empty["pixel"]["at"][0]) == [0, 3, 0, 13]
    assert (empty["pixel"]["at"][0]["recall"], empty["pixel"]["roc_auc"], empty["clean"]) == (
        None,
        None,
        False,
    )
    assert (desert["clean"], desert["pixel"]["at"][0]["f1"]) == (True, None)
    background = summary["background"]
    assert (background["scenes"], background["clean"]) == (2, 1)
    # On its central meridian a UTM metre is 1 / 0.9996 true metres.
    assert background["pixel"]["false_positives_per_km2"] == pytest.approx(3 / 32e-6 * 0.9996**2)
    assert [background["pixel"][pool]["at"][0]["precision"] for pool in ("with", "without")] == [0.5, 1]


def test_a_repaired_footprint_keeps_both_lobes_and_is_noted_once(tmp_path, score):
    bow_tie = shapely.Polygon(np.array([(0, 0), (40, -20.1), (40, 0), (0, -20.1)]) + np.array([WEST, NORTH]))
    scene = {
        "prediction": write_raster(tmp_path / "p.tif", np.ones((20, 40), "uint8")),
        "truth": write_vector(tmp_path / "t.gpkg", [bow_tie]),
    }
    summary = score(scene, tiles={"size": 1}).summary
    expected = rasterize([shapely.make_valid(bow_tie)], (20, 40), transform=METRE_GRID).sum()
    assert summary["overall"]["pixel"]["truth_pixels"] == expected
    assert "p: repaired 1 invalid footprint" in summary["notes"]


def test_truth_around_the_scene_but_not_on_it_is_an_error(tmp_path, score):
    truth = write_vector(tmp_path / "t.gpkg", [pixel_box(-30, -30, -20, -20), pixel_box(20, 20, 30, 30)])
    with pytest.raises(InputError, match="does not touch its scene"):
        score({"prediction": write_raster(tmp_path / "p.tif", np.ones((4, 4), "uint8")), "truth": truth})
