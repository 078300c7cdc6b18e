"""Accuracy, mean IoU, boundary IoU, argmax, scene means and built area, against independent oracles."""

import numpy as np
import pytest
from pyproj import Geod, Transformer
from rasterio.transform import Affine
from scipy.ndimage import binary_erosion, gaussian_filter
from scipy.special import softmax
from sklearn.metrics import accuracy_score, confusion_matrix, jaccard_score

from scenescore import InputError
from support.factories import pixel_box, write_raster, write_vector

NAMES = ["house", "shed"]


def blobs(random, shape):
    """Smooth scores from 0 to 1."""
    field = gaussian_filter(random.normal(size=shape), 5)
    return (0.5 + field / np.abs(field).max() / 2).astype("float32")


def labelled(seed, shape=(40, 50), bands=3):
    random = np.random.default_rng(seed)
    labels = random.choice(3, shape, p=[0.7, 0.2, 0.1]).astype("uint8")
    logits = np.eye(bands)[labels].transpose(2, 0, 1) * 2 + random.normal(size=(bands, *shape))
    return labels, logits.astype("float32")


def pixel(result):
    return result.summary["overall"]["pixel"]


def assert_as_sklearn(found, truth, chosen):
    expected = accuracy_score(truth, chosen), jaccard_score(truth, chosen, average="macro")
    assert (found["accuracy"], found["mean_iou"]) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_boundary_iou_is_scipys_at_any_tile_size(tmp_path, score, seed):
    random, shape = np.random.default_rng(seed), (70, 85)
    scores, width = blobs(random, shape), int(random.integers(1, 8))
    truth, valid = np.roll(scores, 2, axis=1) > 0.5, blobs(random, shape) > 0.25
    scene = {
        "prediction": write_raster(tmp_path / "p.tif", np.where(valid, scores, np.nan)),
        "truth": write_raster(tmp_path / "t.tif", truth.astype("uint8")),
    }
    options = {"thresholds": [0.6, 0.4], "boundary_width": width, "tolerance": seed}
    result = score(scene, pixel=options, tiles={"size": int(random.integers(9, 60))})

    def band(mask):
        return mask & ~binary_erosion(mask, np.ones((3, 3)), width)

    for point in pixel(result)["at"]:
        detected = scores >= point["threshold"]
        assert point["boundary_iou"] == jaccard_score(
            band(truth & valid)[valid], band(detected & valid)[valid]
        )
        assert_as_sklearn(point, truth[valid], detected[valid])


def test_with_classes_each_pixel_counts_once_at_each_threshold(tmp_path, score):
    labels, logits = labelled(0)
    scores = softmax(logits, axis=0)[1:]
    scene = {
        "prediction": write_raster(tmp_path / "p.tif", scores),
        "truth": {"path": write_raster(tmp_path / "t.tif", labels), "values": [1, 2]},
    }
    result = score(scene, classes=NAMES, pixel={"thresholds": [0.4, 0.2, 0.7, 0.4]}, tiles={"size": 23})
    for point in pixel(result)["at"]:
        chosen = (scores.argmax(0) + 1) * (scores.max(0) >= point["threshold"])
        assert_as_sklearn(point, labels.ravel(), chosen.ravel())
    matrix = confusion_matrix(labels.ravel(), chosen.ravel(), labels=[1, 2, 0])
    assert pixel(result)["confusion"]["counts"] == matrix.tolist()
    built = pixel(result)["built_area"]
    assert built["bias"] == pytest.approx(np.count_nonzero(chosen) / np.count_nonzero(labels) - 1)
    # No band speaks for the background, so the highest band would call all of it a building.
    assert pixel(result)["argmax"] is None
    assert any("no `argmax`" in note for note in result.summary["notes"])


def test_argmax_gives_the_bands_of_no_class_to_the_background(tmp_path, score):
    labels, logits = labelled(1, bands=4)
    logits = logits.round()  # many ties
    logits[:, :3], labels[-2:] = np.nan, 255
    scene = {
        "prediction": {
            "path": write_raster(tmp_path / "p.tif", logits),
            "activation": "softmax",
            "band": [3, 2],
        },
        "truth": {"path": write_raster(tmp_path / "t.tif", labels, nodata=255), "values": [2, 1]},
    }
    gate = "overall.pixel.argmax.iou.shed > 0.1"
    result = score(scene, classes=["shed", "house"], tiles={"size": 17}, require=[gate])
    truth, chosen = labels[3:-2].ravel(), logits.argmax(0)[3:-2].ravel() % 3
    argmax, order = pixel(result)["argmax"], [2, 1, 0]
    assert_as_sklearn(argmax, truth, chosen)
    assert list(argmax["iou"]) == argmax["confusion"]["labels"] == ["shed", "house", "background"]
    assert list(argmax["iou"].values()) == jaccard_score(truth, chosen, labels=order, average=None).tolist()
    assert argmax["confusion"]["counts"] == confusion_matrix(truth, chosen, labels=order).tolist()
    assert result.summary["require"]["passed"]


def test_classes_that_cover_the_truth_get_no_second_background(tmp_path, score):
    labels, logits = labelled(2)
    logits = logits * 30 + 40  # the sigmoid rounds most of these to 1
    scene = {
        "prediction": {"path": write_raster(tmp_path / "p.tif", logits), "activation": "sigmoid"},
        "truth": {"path": write_raster(tmp_path / "t.tif", labels), "values": [0, 1, 2]},
    }
    classes = ["background", *NAMES]
    result = score(scene, classes=classes)
    [only] = result.summary["scenes"].values()
    assert pixel(result)["built_area"] is only["pixel"]["built_area"] is None
    houses = result.summary["classes"]["house"]["pixel"]["built_area"]["truth"]
    assert houses == pytest.approx(np.sum(labels == 1), rel=1e-3)
    argmax = pixel(result)["argmax"]
    assert_as_sklearn(argmax, labels.ravel(), logits.argmax(0).ravel())
    assert list(argmax["iou"]) == classes
    scene["prediction"] = write_raster(tmp_path / "q.tif", scores := softmax(logits / 30, axis=0))
    chosen = np.where(scores.max(0) >= 0.5, scores.argmax(0), 3)
    expected = jaccard_score(labels.ravel(), chosen.ravel(), labels=[0, 1, 2], average="macro")
    assert pixel(score(scene, classes=classes))["at"][0]["mean_iou"] == pytest.approx(expected)


def test_scene_means_leave_out_and_count_the_undefined(tmp_path, score):
    scenes, sheds = [], []
    for seed in range(4):
        labels, logits = labelled(seed, (10 + 9 * seed, 20))
        chosen = logits.argmax(0).astype("uint8")
        if seed == 0:
            labels[:], chosen[:] = 0, 0
        else:
            sheds.append(jaccard_score(labels.ravel() == 2, chosen.ravel() == 2))
        files = {
            role: {"path": write_raster(tmp_path / f"{role}{seed}.tif", values), "values": [1, 2]}
            for role, values in (("truth", labels), ("prediction", chosen))
        }
        scenes.append({**files, "tags": {"half": seed // 2}})
    summary = score(scenes, classes=NAMES, require=["overall.pixel.scene_mean.undefined.iou < 2"]).summary
    points = [scene["pixel"]["at"][0] for scene in summary["scenes"].values()]
    means = summary["overall"]["pixel"]["scene_mean"]
    assert (means["scenes"], means["undefined"]["iou"], means["undefined"]["mean_iou"]) == (4, 1, 0)
    assert means["iou"] == pytest.approx(np.mean([point["iou"] for point in points[1:]]))
    assert means["mean_iou"] == pytest.approx(np.mean([point["mean_iou"] for point in points]))
    assert summary["classes"]["shed"]["pixel"]["scene_mean"]["iou"] == pytest.approx(np.mean(sheds))
    assert summary["groups"]["half"]["0"]["pixel"]["scene_mean"]["f1"] == points[1]["f1"]
    assert summary["require"]["passed"]


def test_a_gate_on_boundary_iou_needs_its_width(tmp_path, score):
    mask = write_raster(tmp_path / "t.tif", np.eye(8, dtype="uint8"))
    with pytest.raises(InputError, match=r"pixel\.boundary_width"):
        score({"prediction": mask, "truth": mask}, require=["overall.pixel.at[0].boundary_iou > 0.5"])


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(0.01, 0, 10, 0, -0.01, 65)),
        ("EPSG:3857", Affine(30, 0, 1e6, 0, -30, 8e6)),
        ("EPSG:3857", Affine(0.5, 0, 1e6, 0, -0.5, 8e6)),
        ("EPSG:32633", Affine(400, 90, 7e5, 90, -400, 5e6)),
        ("EPSG:2263", Affine(3, 0, 1e6, 0, -3, 2e5)),
    ],
)
def test_built_area_is_on_the_ellipsoid_at_any_tile_size(tmp_path, score, crs, transform):
    def true_area(left, top, right, bottom):
        ring = np.array(pixel_ring(left, top, right, bottom)).T
        lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(
            *np.reshape(transform, (3, 3))[:2] @ [*ring, np.ones(ring.shape[1])]
        )
        return abs(Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)[0])

    truth, found = np.zeros((2, 200, 150), "uint8")
    truth[5:70, 10:90], found[120:199, 60:140] = 1, 1
    scene = {
        role: write_raster(tmp_path / f"{role}.tif", values, crs=crs, transform=transform)
        for role, values in (("truth", truth), ("prediction", found))
    }
    whole, tiled = pixel(score(scene)), pixel(score(scene, tiles={"size": 67}, pixel={"ignore_boundary": 2}))
    assert (whole["built_area"], whole["area_km2"]) == (tiled["built_area"], tiled["area_km2"])
    areas = whole["built_area"]["truth"], whole["built_area"]["predicted"], whole["area_km2"] * 1e6
    boxes = (10, 5, 90, 70), (60, 120, 140, 199), (0, 0, 150, 200)
    assert areas == pytest.approx([true_area(*box) for box in boxes], rel=3e-5)


def pixel_ring(left, top, right, bottom):
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
    return np.linspace(corners[:-1], corners[1:], 200, endpoint=False, axis=1).reshape(-1, 2)


def test_regions_have_their_areas(tmp_path, score):
    truth = np.zeros((40, 40), "uint8")
    truth[15:25, :10] = 1
    scene = {
        "truth": write_raster(tmp_path / "t.tif", truth),
        "prediction": write_raster(tmp_path / "p.tif", np.roll(truth, 3, axis=0)),
    }
    halves = [pixel_box(0, 0, 40, 20), pixel_box(0, 20, 40, 40)]
    regions = {"path": write_vector(tmp_path / "r.gpkg", halves, name=["north", "south"]), "by": "name"}
    south = score(scene, regions=regions, tiles={"size": 16}).summary["groups"]["name"]["south"]["pixel"]
    assert south["built_area"] == pytest.approx({"truth": 50, "predicted": 80, "bias": 0.6}, rel=1e-3)
    assert (south["area_km2"], south["scene_mean"]) == (pytest.approx(800e-6, rel=1e-3), None)


@pytest.mark.parametrize(("dtype", "top"), [("float32", 1), ("uint8", 254)])
def test_a_small_region_is_counted_as_one_that_spans_its_tile(tmp_path, score, dtype, top):
    labels, logits = (each.repeat(12, -1).repeat(12, -2) for each in labelled(4, (8, 10)))
    stored = (softmax(np.roll(logits, 1, axis=2), axis=0) * top).astype(dtype)
    stored[:, 14:17] = 255
    scene = {
        "truth": {"path": write_raster(tmp_path / "t.tif", labels), "values": [1, 2]},
        "prediction": {"path": write_raster(tmp_path / "p.tif", stored, nodata=255), "band": [2, 3]},
    }
    small, (height, width) = pixel_box(17, 5, 103, 79), labels.shape
    # These corners hold no pixel's centre.
    corners = [pixel_box(0, 0, 0.2, 0.2), pixel_box(width - 0.2, height - 0.2, width, height)]
    path = write_vector(tmp_path / "r.gpkg", [small, small, *corners], name=["small", *["wide"] * 3])
    margins = {"tolerance": 2, "boundary_width": 3, "ignore_boundary": 1}
    result = score(scene, classes=["a", "b"], pixel=margins, regions={"path": path, "by": "name"})
    by_name = result.summary["groups"]["name"]
    assert by_name["small"]["pixel"]["at"][0]["tp"] > 0
    assert by_name["small"] == by_name["wide"]


def test_pixels_without_a_crs_are_never_added_to_square_metres(tmp_path, score):
    mask = np.eye(8, dtype="uint8")
    np.save(bare := tmp_path / "bare.npy", mask)
    placed = write_raster(tmp_path / "placed.tif", mask)
    alone = pixel(score({"prediction": bare, "truth": bare}))
    assert (alone["built_area"]["truth"], alone["area_unit"], alone["area_km2"]) == (8, "px2", None)
    mixed = pixel(score([{"prediction": path, "truth": path} for path in (bare, placed)]))
    assert (mixed["built_area"], mixed["area_unit"], mixed["area_km2"]) == (None, None, None)


@pytest.mark.parametrize(("dtype", "top"), [("float32", 1), ("uint8", 255)])
def test_a_spare_band_is_background_only_if_it_completes_the_probabilities(tmp_path, score, dtype, top):
    labels, logits = labelled(4)
    stored = (softmax(logits, axis=0) * top).astype(dtype)
    truth = {"path": write_raster(tmp_path / "t.tif", labels), "values": [1, 2]}

    def argmax(name):
        prediction = {"path": write_raster(tmp_path / name, stored), "band": [2, 3]}
        return pixel(score({"prediction": prediction, "truth": truth}, classes=NAMES, tiles={"size": 32}))[
            "argmax"
        ]

    assert_as_sklearn(argmax("background.tif"), labels.ravel(), stored.argmax(0).ravel())
    stored[0] = stored[0, ::-1]
    assert argmax("other.tif") is None


def test_intervals_are_as_wide_as_a_jackknife_over_blocks_says(tmp_path, score):
    labels, logits = labelled(3, (128, 128 * 20))
    logits[0] += np.random.default_rng(0).normal(size=20).repeat(128).astype("float32") / 3
    scene = {
        "prediction": {
            "path": write_raster(tmp_path / "p.tif", logits),
            "activation": "softmax",
            "band": [2, 3],
        },
        "truth": {"path": write_raster(tmp_path / "t.tif", labels), "values": [1, 2]},
    }
    found = pixel(score(scene, classes=NAMES, pixel={"boundary_width": 1, "thresholds": [0.5, 0.1]}))
    scores = softmax(logits, axis=0)[1:]
    choices = {"argmax_": logits.argmax(0), "": (scores.argmax(0) + 1) * (scores.max(0) >= 0.5)}
    for prefix, chosen in choices.items():
        blocks = np.array([np.bincount(pairs.ravel()) for pairs in np.hsplit(labels * 3 + chosen, 10)])
        rest = (blocks.sum(0) - blocks).reshape(-1, 3, 3)
        right = rest.diagonal(axis1=1, axis2=2)
        accuracy, ious = right.sum(1) / rest.sum((1, 2)), right / (rest.sum(1) + rest.sum(2) - right)
        for name, values in (("accuracy", accuracy), ("mean_iou", ious.mean(1))):
            low, high = found["interval"][prefix + name]
            assert low < values.mean() < high
            assert 3 < (high - low) / (3 * values.std()) < 7
    low, high = found["interval"]["boundary_iou"]
    assert low < found["at"][0]["boundary_iou"] < high
