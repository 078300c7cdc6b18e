"""Fractions and `pixel.min_cover`, on pixels of 10 m."""

import json
import re

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine
from sklearn import metrics as sk
from tests.support.factories import METRE_GRID, pixel_box, write_raster, write_vector

import scenescore
from scenescore.errors import InputError

COARSE = METRE_GRID @ Affine.scale(10)
RNG = np.random.default_rng(0)
HOUSES = [pixel_box(x, y, x + w, y + h) for x, y, w, h in RNG.integers([0, 0, 2, 2], [52, 52, 9, 9], (40, 4))]
NOISE = RNG.uniform(-0.1, 0.1, (6, 6))


def covered(shapes, grid=COARSE):
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    cells = [
        [shapely.Polygon([grid @ (c + x, r + y) for x, y in corners]) for c in range(6)] for r in range(6)
    ]
    return shapely.area(shapely.intersection(cells, shapely.union_all(shapes))) / 100


TRUE = covered(HOUSES)
FOUND = np.clip(TRUE + NOISE, 0, 1)


def expected(found, true):
    found, true = found.ravel(), true.ravel()
    shared = np.minimum(found, true).sum()
    values = {
        "mean_absolute_error": sk.mean_absolute_error(true, found),
        "rmse": sk.root_mean_squared_error(true, found),
        "bias": (found - true).mean(),
        "r2": sk.r2_score(true, found),
        "jaccard": shared / np.maximum(found, true).sum(),
        "precision": shared / found.sum(),
        "recall": shared / true.sum(),
    }
    return pytest.approx(values, abs=1e-6)


@pytest.fixture
def fraction(tmp_path):
    def write(values, name="shares", transform=COARSE, profile=None, **keys):
        path = write_raster(tmp_path / f"{name}.tif", values, transform=transform, **profile or {})
        return {"path": path, "kind": "fraction", **keys}

    return write


@pytest.fixture
def scene(tmp_path, fraction):
    return {
        "prediction": fraction(FOUND),
        "truth": write_vector(tmp_path / "houses.gpkg", HOUSES + HOUSES[:5]),
    }


def pixel(result):
    return result.summary["overall"]["pixel"]


@pytest.mark.parametrize("grid", [COARSE, COARSE @ Affine.rotation(20)])
def test_fractions_are_those_of_geos_and_scikit_learn_in_any_tiles(score, scene, fraction, grid):
    scene["prediction"], true = fraction(FOUND, transform=grid), covered(HOUSES, grid)
    whole, tiled = (pixel(score(scene, tiles={"size": size})) for size in (6, 2))
    assert whole == tiled
    assert whole["fraction"] == expected(FOUND, true)
    areas = [whole["built_area"][side] for side in ("truth", "predicted")]
    assert areas == pytest.approx([100 * true.sum(), 100 * FOUND.sum()], rel=1e-3)


def test_a_perfect_raster_is_perfect_by_every_measure(score, scene, fraction):
    found = pixel(score(scene | {"prediction": fraction(TRUE.astype("f4"))}))
    assert (found["at"][0]["f1"], found["roc_auc"], found["fraction"]["jaccard"]) == pytest.approx((1, 1, 1))


def test_regions_and_gates_have_fractions(score, scene, tmp_path):
    halves = write_vector(
        tmp_path / "halves.gpkg", [pixel_box(x, 0, x + 30, 60) for x in (0, 30)], n=["w", "e"]
    )
    result = score(scene, regions={"path": halves, "by": "n"}, require="groups.n.w.pixel.fraction.r2 > 0")
    assert result.summary["groups"]["n"]["e"]["pixel"]["fraction"] == expected(FOUND[:, 3:], TRUE[:, 3:])
    assert result.passed


@pytest.mark.parametrize(
    ("grid", "error"),
    [(METRE_GRID @ Affine.translation(-3, -7), 1e-8), (METRE_GRID @ Affine.rotation(90), 0.02)],
)
def test_a_finer_mask_is_averaged(score, scene, tmp_path, grid, error):
    grid = grid @ Affine.translation(0, -65) if grid.b else grid
    mask = rasterize(HOUSES, (70, 70), transform=grid, dtype="uint8")
    scene["truth"] = write_raster(tmp_path / "mask.tif", mask, transform=grid)
    whole, tiled = (pixel(score(scene, tiles={"size": size}))["fraction"] for size in (6, 4))
    assert whole == tiled
    assert whole["mean_absolute_error"] == pytest.approx(np.abs(FOUND - TRUE).mean(), abs=error)


def test_finer_fractions_are_averaged_and_coarser_ones_refused(score, fraction):
    finer = fraction(covered(HOUSES).repeat(3, 0).repeat(3, 1), "finer", COARSE @ Affine.scale(1 / 3))
    assert pixel(score({"prediction": fraction(FOUND), "truth": finer}))["fraction"] == expected(FOUND, TRUE)
    with pytest.raises(InputError, match="larger than the prediction's"):
        score({"prediction": finer, "truth": fraction(FOUND)})


def test_footprints_against_true_fractions(score, scene, fraction):
    found = pixel(score({"prediction": scene["truth"], "truth": fraction(FOUND * 100, scale=0.01)}))
    assert found["fraction"] == expected(TRUE, FOUND)


@pytest.mark.parametrize("as_mask", [False, True])
def test_pixels_that_are_cut_or_have_no_value_are_left_out(score, scene, fraction, tmp_path, as_mask):
    for role, shape in (("aoi", pixel_box(0, 0, 58, 60)), ("ignore", pixel_box(0, 0, 60, 2))):
        mask = rasterize([shape], (60, 60), transform=METRE_GRID, dtype="uint8")
        path = tmp_path / f"{role}.{'tif' if as_mask else 'gpkg'}"
        scene[role] = write_raster(path, mask) if as_mask else write_vector(path, [shape])
    scene["prediction"] = fraction(np.where(np.arange(6) == 0, -9, FOUND), profile={"nodata": -9})
    assert pixel(score(scene))["fraction"] == expected(FOUND[1:, 1:5], TRUE[1:, 1:5])


def test_each_class_has_its_fractions(score, fraction, tmp_path):
    truth = write_vector(tmp_path / "two.gpkg", HOUSES, **{"class": ["a"] * 25 + ["b"] * 15})
    found, true = np.array([FOUND, FOUND / 2]), np.array([covered(HOUSES[:25]), covered(HOUSES[25:])])
    result = score({"prediction": fraction(found, band=[1, 2]), "truth": truth}, classes=["a", "b"])
    assert result.summary["classes"]["b"]["pixel"]["fraction"] == expected(found[1], true[1])
    assert pixel(result)["fraction"] == expected(found, true)


@pytest.mark.parametrize("role", ["prediction", "truth"])
@pytest.mark.parametrize(
    ("values", "fix"),
    [
        ((FOUND * 200).astype("u1"), "`scale: 0.01` if it holds percent"),
        (np.where(TRUE > 0, TRUE, -1), "list -1 under its `nodata`"),
        (np.where(TRUE > 0, TRUE, np.nan), "nodata_means: background"),
    ],
)
def test_values_that_are_no_shares_stop_the_run(score, fraction, role, values, fix):
    scene = {"prediction": fraction(TRUE), "truth": fraction(TRUE), role: fraction(values, "odd")}
    with pytest.raises(InputError, match=fix):
        score(scene)


def test_fractions_have_no_objects(score, scene):
    with pytest.raises(InputError, match=r"views: \[pixel\]"):
        score(scene, views=["pixel", "object"])


def test_min_cover_gives_the_curves_the_map_and_the_mask(score, scene, cli, tmp_path):
    del scene["prediction"]["kind"]
    result, built = score(scene, pixel={"min_cover": 0.25}, maps=True), TRUE > 0.2499
    assert pixel(result)["roc_auc"] == pytest.approx(sk.roc_auc_score(built.ravel(), FOUND.ravel()), abs=1e-4)
    with rasterio.open(next((tmp_path / "run/maps").glob("*.tif"))) as outcomes:
        assert (outcomes.read(1) == 2 * built + (FOUND >= 0.5)).all()
    like = scene["prediction"]["path"]
    assert (scenescore.rasterize(scene["truth"], like, min_cover=0.25) == built).all()
    printed = cli("rasterize", scene["truth"], "--like", like, "--output", "m.tif", "--min-cover", 0.25)[1]
    assert f" {built.sum()} building pixels" in printed


def test_scored_shapes_cover_a_pixel_at_each_threshold(score, scene, tmp_path):
    scores, thresholds = np.linspace(0, 1, len(HOUSES)), [0.2, 0.5, 0.8]
    shapes = write_vector(tmp_path / "found.gpkg", HOUSES, score=scores)
    scene |= {"prediction": shapes, "image": scene["prediction"]["path"]}
    points = pixel(score(scene, views="pixel", pixel={"min_cover": 0.25, "thresholds": thresholds}))["at"]
    wanted = [(covered(np.array(HOUSES)[scores >= least]) > 0.2499).sum() for least in thresholds]
    assert [(point["tp"], point["fp"]) for point in points] == [(count, 0) for count in wanted]


def test_negatives_leave_out_the_pixels_that_count_as_buildings(score, cli, tmp_path):
    scores = np.array([[0.9, 0, 0, 0.6]], "f4")
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores, transform=METRE_GRID @ Affine.scale(40)),
        "truth": write_vector(tmp_path / "hut.gpkg", [pixel_box(1, 1, 11, 11)]),
        "image": write_raster(tmp_path / "image.tif", np.ones((40, 160), "u1")),
    }
    score(scene, pixel={"min_cover": 0.05})
    assert cli("negatives", "run", "--top", 1, "--size", 8, "--output", "chips")[0] == 0
    with rasterio.open(next((tmp_path / "chips").rglob("*.tif"))) as chip:
        assert chip.bounds.left > METRE_GRID.c + 100


@pytest.mark.parametrize("size", [1, 6])
def test_footprints_that_burn_no_pixel(score, tmp_path, size):
    huts, slivers = (
        [pixel_box(x, 8, x + 4, 12) for x in (8, 18)],
        [pixel_box(0, y, 1, y + 5) for y in (9, 19, 29)],
    )
    houses = [pixel_box(x, 31, x + 8, 39) for x in (11, 21)]
    mask = write_raster(tmp_path / "mask.tif", np.eye(6, dtype="u1"), transform=COARSE)

    def run(shapes):
        return score(
            {"prediction": mask, "truth": write_vector(tmp_path / "t.gpkg", shapes)}, tiles={"size": size}
        )

    assert "2 of 4 footprints hold no pixel's centre" in json.dumps(run(huts + slivers + houses).summary)
    with pytest.raises(InputError, match=r"pixel\.min_cover.*kind: fraction"):
        run(huts + houses[:1])


def test_objects_are_the_same_with_the_pixel_view_and_a_crowd(score, tmp_path):
    boxes = [([2, 2, 6, 6], 0), ([10, 10, 9, 9], 1)]
    truth = {
        "images": [{"id": 1, "file_name": "found.tif", "width": 20, "height": 20}],
        "categories": [{"id": 1, "name": "building"}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": 1, "bbox": box, "iscrowd": crowd}
            for n, (box, crowd) in enumerate(boxes, 1)
        ],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    mask = np.zeros((20, 20), "u1")
    mask[2:8, 2:8] = mask[12:16, 12:16] = 1
    scene = {"prediction": write_raster(tmp_path / "found.tif", mask), "truth": tmp_path / "truth.json"}
    alone, beside = (score(scene, views=views) for views in (["object"], ["pixel", "object"]))
    assert alone.summary["overall"]["object"] == beside.summary["overall"]["object"]
    assert pixel(beside)["ignored_pixels"] == 81


def test_fractions_lead_the_terminal_the_report_and_the_tables(scene, fraction, cli, tmp_path):
    for name, values in (("noisy", FOUND), ("perfect", TRUE)):
        config = {
            "scenes": [scene | {"prediction": fraction(values)}],
            "output": name,
            "report": name == "noisy",
        }
        (tmp_path / "run.yaml").write_text(json.dumps(config, default=str))
        printed = cli("run", "run.yaml")[1]
    assert printed.index("continuous Jaccard") < printed.index("F1")
    assert 'data-metric="fraction.r2"' in (tmp_path / "noisy/report.html").read_text()
    assert "continuous Jaccard" in cli("compare", "noisy", "perfect")[1].splitlines()[0]
    cli("export", "noisy", "perfect", "--output", "table.md")
    assert "RMSE" in (tmp_path / "table.md").read_text()
    bins = scenescore.load(tmp_path / "noisy").plot_density().collections[0].get_array()
    assert bins.sum() == np.count_nonzero(FOUND + TRUE)


@pytest.mark.parametrize("missed", [1, 3])
def test_a_finer_mask_is_judged_as_its_footprints_are(tmp_path, missed):
    houses = [pixel_box(x, 12, x + 3, 14) for x in (11, 21, 31)][:missed]
    houses += [pixel_box(x, 32, x + 6, 38) for x in (12, 22)]
    mask = write_raster(
        tmp_path / "mask.tif", rasterize(houses, (60, 60), transform=METRE_GRID, dtype="uint8")
    )
    found = write_raster(tmp_path / "found.tif", FOUND, transform=COARSE)
    counted = f"{missed} of {missed + 2} .* hold no pixel's centre"
    for truth in (mask, write_vector(tmp_path / "houses.gpkg", houses)):
        if missed == 1:
            assert re.search(counted, " ".join(scenescore.evaluate(found, truth).summary["notes"]))
            continue
        with pytest.raises(InputError, match=counted):
            scenescore.evaluate(found, truth)
        assert (
            scenescore.evaluate(found, truth, pixel={"min_cover": 0.05}).overall("pixel")["truth_pixels"] == 5
        )
