"""Matched IoU, panoptic quality, totals, positions and outlines, against GEOS and worked examples."""

import json

import numpy as np
import pytest
import shapely
from rasterio.features import rasterize
from shapely.affinity import rotate, scale, translate

from scenescore.errors import InputError
from scenescore.objects.outlines import OUTLINE_METRICS
from scenescore.stats.influence import stored_influences
from support.factories import METRE_GRID, NORTH, WEST, pixel_box, write_raster, write_vector
from support.object_runs import boxes, shape_scene
from support.partitions import assert_same_run, use_partitions

OUTLINES = {"outlines": True}
UTM_SCALE = 0.9996  # on the zone's central meridian, where the shapes lie


def building(rng, x, y):
    """A ragged ring of 3 to 150 vertices, which may have a courtyard or an outhouse."""
    count = rng.choice([3, 4, 7, 20, 150])
    angles = (np.arange(count) + rng.uniform(0, 0.5, count)) * 2 * np.pi / count
    points = rng.uniform(7, 9, count) * np.exp(1j * angles)
    shape = shapely.Polygon(np.column_stack([points.real * 1.3, points.imag]))
    if rng.random() < 0.3:
        shape -= shapely.box(-1, -1, *rng.uniform(0.2, 1, 2))
    if rng.random() < 0.3:
        shape |= shapely.box(13, 0, 15, rng.uniform(1, 2))
    return translate(shape.reverse() if rng.random() < 0.5 else shape, x, y)


def town(seed, count=40):
    """Truths, and a detection for each."""
    rng, truths, found = np.random.default_rng(seed), [], []
    for i in range(count):
        x, y, size, angle = WEST + i % 8 * 90, NORTH - i // 8 * 90, rng.uniform(0.3, 2), rng.uniform(0, 360)
        for shapes, centre in ((truths, (x, y)), (found, (x + rng.normal(), y + rng.normal()))):
            shapes.append(rotate(scale(building(rng, *centre), size, size, origin=centre), angle, centre))
    return np.array(truths), np.array(found)


def vertices(shape):
    rings = shapely.get_rings(shapely.get_parts(shape))
    return shapely.points(np.concatenate([shapely.get_coordinates(ring)[:-1] for ring in rings]))


def directions(shape):
    """Of GEOS's smallest rectangle. A triangle has several, each on one of its sides."""
    hull = shape.convex_hull
    sides = np.diff(shapely.get_coordinates(hull) @ [1, 1j])
    angles = np.angle(sides, deg=True)
    areas = np.array([rotate(hull, -angle).envelope.area for angle in angles])
    assert areas.min() == pytest.approx(shapely.oriented_envelope(hull).area)
    return angles[areas < areas.min() * (1 + 1e-6)]


def by_geos(truth, found):
    truth, found = (
        scale(translate(shape, -WEST, -NORTH), *[1 / UTM_SCALE] * 2, origin=(0, 0))
        for shape in (truth, found)
    )
    iou, true, drawn = (truth & found).area / (truth | found).area, vertices(truth), vertices(found)
    return {
        "iou": iou,
        "centroid_distance": truth.centroid.distance(found.centroid),
        "polis": (
            shapely.distance(true, found.boundary).mean() + shapely.distance(drawn, truth.boundary).mean()
        )
        / 2,
        "hausdorff": shapely.hausdorff_distance(truth.boundary, found.boundary),
        "c_iou": iou * (1 - abs(len(drawn) - len(true)) / (len(drawn) + len(true))),
        "vertex_ratio": len(drawn) / len(true),
        "rotation": np.abs((np.subtract.outer(directions(truth), directions(found)) + 45) % 90 - 45),
    }


def overall(result):
    return result.summary["overall"]["object"]


@pytest.mark.parametrize(("seed", "crs"), [(0, None), (1, "EPSG:4326"), (2, "EPSG:3857"), (3, "EPSG:2240")])
def test_every_measure_is_that_of_geos_in_true_metres(score, tmp_path, seed, crs):
    truths, found = town(seed)
    scene = {
        role: {"path": write_vector(tmp_path / f"{role}.parquet", shapes, to_crs=crs), "explode": False}
        for role, shapes in (("truth", truths), ("prediction", found))
    }
    result = score(scene, object=OUTLINES | {"iou_thresholds": [0.4, 0.7]})
    metrics, rows, expected = overall(result), result.objects, list(map(by_geos, truths, found))
    ious = np.array([pair["iou"] for pair in expected])
    for row in rows.itertuples():
        pair = expected[row.id]
        for name in ("centroid_distance", *OUTLINE_METRICS):
            if pair["iou"] >= 0.4:
                assert np.abs(getattr(row, name) - pair[name]).min() < 1e-3, (row.id, name)
            else:
                assert np.isnan(getattr(row, name))
    for point in metrics["at"]:
        passed = ious[ious >= point["iou_threshold"]]
        assert 5 < len(passed) < len(ious)
        assert (point["matched_iou"], point["panoptic_quality"]) == pytest.approx(
            (passed.mean(), passed.sum() / len(ious)), rel=1e-5
        )
    matched = rows.query("role == 'truth' and outcome == 'tp'")
    assert metrics["position_rmse"] == pytest.approx((matched.centroid_distance**2).mean() ** 0.5)
    for size in ({"min_area": 0, "max_area": None} | metrics, *metrics["by_size"]):
        chosen = matched[matched["area"].between(size["min_area"], size["max_area"] or np.inf)]
        means = {name: chosen[name].mean() if len(chosen) else None for name in OUTLINE_METRICS}
        assert size["outlines"] == pytest.approx({"matches": len(chosen), **means})
    true, drawn = (shapely.area(shapes).sum() / UTM_SCALE**2 for shapes in (truths, found))
    assert metrics["built_area"] == pytest.approx(
        {"truth": true, "predicted": drawn, "bias": drawn / true - 1}, rel=1e-5
    )


def test_a_shifted_square_in_pixels_whatever_vertices_repeat(score, tmp_path):
    truth = shapely.Polygon([(0, 0), (10, 0), (10, 0), (10, 10), (0, 10), (0, 0), (0, 0)])
    scene = shape_scene(tmp_path, [truth, shapely.box(50, 0, 60, 10)], [shapely.box(1, 0, 11, 10)], crs=None)
    metrics = overall(score(scene, object=OUTLINES))
    assert metrics["outlines"] == pytest.approx(
        {"matches": 1, "polis": 0.5, "hausdorff": 1, "c_iou": 9 / 11, "vertex_ratio": 1, "rotation": 0}
    )
    assert metrics["at"][0]["panoptic_quality"] == pytest.approx(9 / 11 / 1.5)
    assert metrics["count"] == {"truth": 2, "predicted": 1, "bias": -0.5}
    assert metrics["built_area"] == {"truth": 200, "predicted": 100, "bias": -0.5}


@pytest.mark.parametrize("protocol", ["default", "voc"])
def test_the_built_area_of_adjacent_scenes_adds_up(score, tmp_path, protocol):
    rng = np.random.default_rng(0)
    truths = [building(rng, WEST + x, NORTH - y) for x in range(20, 280, 27) for y in range(20, 280, 23)]
    found = [translate(shape, *rng.normal(0, 1, 2)) for shape in truths[5:]]
    whole = shape_scene(tmp_path, truths, found)
    west, south, east, north = shapely.total_bounds([*truths, *found])
    xs, ys = np.linspace(west - 1, east + 1, 5), np.linspace(south - 1, north + 1, 4)
    cells = [shapely.box(xs[i], ys[j], xs[i + 1], ys[j + 1]) for i in range(4) for j in range(3)]
    scenes = [
        whole | {"id": f"cell-{number}", "aoi": write_vector(tmp_path / f"{number}.parquet", [cell])}
        for number, cell in enumerate(cells)
    ]
    result = score(scenes, object={"protocol": protocol})
    assert (result.objects.kind == "cut_by_edge").sum() > 20
    areas = overall(result)["built_area"]
    expected = [shapely.area(shapes).sum() / UTM_SCALE**2 for shapes in (truths, found)]
    assert [areas["truth"], areas["predicted"]] == pytest.approx(expected, rel=1e-5)


def test_ignored_objects_are_in_no_total_and_cut_ones_in_no_outline(score, tmp_path):
    truths = boxes((0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 42, 2), (60, 0, 70, 10))
    found = boxes((0, 1, 10, 11), (20, 2, 30, 12), (40, 0, 42, 2), (60, 0, 70, 10))
    aoi = write_vector(tmp_path / "aoi.parquet", boxes((2, -50, 100, 50)))
    scene = shape_scene(tmp_path, truths, found, [0.9, 0.9, 0.9, 0.1], aoi=aoi)
    metrics = overall(score(scene, object=OUTLINES | {"min_area": 10, "min_score": 0.5}))
    assert metrics["count"] == pytest.approx({"truth": 3, "predicted": 2, "bias": -1 / 3})
    assert metrics["built_area"]["bias"] == pytest.approx(180 / 280 - 1)
    assert metrics["at"][0]["matched_iou"] == pytest.approx((9 / 11 + 8 / 12) / 2)
    assert metrics["position_rmse"] == pytest.approx(2.5**0.5 / UTM_SCALE)
    assert (metrics["outlines"]["matches"], metrics["outlines"]["polis"]) == pytest.approx((1, 1 / UTM_SCALE))


def test_boxes_match_by_envelopes_and_are_outlined_as_drawn(score, tmp_path):
    truth = rotate(pixel_box(0, 0, 30, 10) - pixel_box(10, 0, 30, 5), 20)
    metrics = overall(score(shape_scene(tmp_path, [truth], [truth.envelope]), object=OUTLINES))
    assert (metrics["at"][0]["matched_iou"], metrics["position_rmse"]) == pytest.approx((1, 0), abs=1e-8)
    expected = by_geos(truth, truth.envelope)
    for name in OUTLINE_METRICS:
        assert metrics["outlines"][name] == pytest.approx(np.min(expected[name]), rel=1e-5)


def test_perfect_boxes_saved_in_another_crs_are_in_position(score, tmp_path):
    truths = [translate(shape, 250_000) for shape in town(4, 12)[0]]
    scene = {
        "truth": {"path": write_vector(tmp_path / "truth.parquet", truths), "explode": False},
        "prediction": write_vector(tmp_path / "found.parquet", shapely.envelope(truths), to_crs="EPSG:4326"),
    }
    metrics = overall(score(scene))
    assert (metrics["geometry"], metrics["at"][0]["tp"]) == ("box", 12)
    assert metrics["position_rmse"] < 1e-3


def test_a_traced_outline_has_a_vertex_at_each_step_whatever_the_tiles(score, tmp_path):
    truth = rotate(pixel_box(20, 50, 140, 90), 30)
    mask = rasterize([truth], (160, 160), transform=METRE_GRID, dtype="uint8")
    scene = {
        "prediction": write_raster(tmp_path / "mask.tif", mask),
        "truth": write_vector(tmp_path / "truth.parquet", [truth]),
    }
    whole, tiled = (
        overall(score(scene, views=["object"], object=OUTLINES, tiles={"size": size}))["outlines"]
        for size in (512, 64)
    )
    padded = np.pad(mask, 1).astype(int)
    corners = (padded[1:, 1:] + padded[:-1, 1:] + padded[1:, :-1] + padded[:-1, :-1]) % 2
    assert whole == tiled
    assert whole["vertex_ratio"] == corners.sum() / 4
    assert whole["rotation"] < 0.5


def test_distance_matching_has_a_position_and_no_panoptic_quality(score, tmp_path):
    scene = shape_scene(tmp_path, boxes((0, 0, 2, 2), (50, 0, 52, 2)), boxes((3, 4, 5, 6), (50, 0, 52, 2)))
    metrics = overall(score(scene, object={"max_distance": 6}))
    assert metrics["position_rmse"] == pytest.approx(12.5**0.5 / UTM_SCALE)
    assert (metrics["at"][0]["matched_iou"], metrics["at"][0]["panoptic_quality"]) == (0.5, None)


def test_metres_and_pixels_are_never_pooled(score, tmp_path):
    shapes = boxes((0, 0, 10, 10)), boxes((1, 0, 11, 10))
    scenes = [
        shape_scene(tmp_path, *shapes, name="map"),
        shape_scene(tmp_path, *shapes, crs=None, name="chip"),
    ]
    result = score(scenes, object=OUTLINES)
    metrics = overall(result)
    assert [metrics["built_area"], metrics["position_rmse"], metrics["outlines"]["polis"]] == [None] * 3
    assert metrics["outlines"]["c_iou"] == pytest.approx(9 / 11)
    assert result.summary["scenes"]["chip"]["object"]["position_rmse"] == 1


def classed_town(folder, seed, name="town"):
    rng, (truths, found) = np.random.default_rng(seed), town(seed)
    labels = rng.choice(["house", "shop"], len(truths), p=[0.8, 0.2])
    found_labels = np.where(rng.random(len(labels)) < 0.1, "shed", labels)
    return {
        role: {
            "path": write_vector(folder / f"{name}-{role}.parquet", shapes, **{"class": names}),
            "explode": False,
        }
        for role, shapes, names in (("truth", truths, labels), ("prediction", found, found_labels))
    }


def panoptic_quality(rows, weights):
    """Kirillov et al.'s equation 1 for each class that has an object, and then the mean."""
    halves = (rows.iou * (rows.outcome == "tp") * weights).groupby(rows["class"], observed=True).sum()
    return (halves / weights.groupby(rows["class"], observed=True).sum()).mean()


def test_panoptic_quality_is_the_mean_over_classes_in_any_partitions(score, tmp_path, monkeypatch):
    halves = write_vector(
        tmp_path / "halves.parquet", boxes((-99, -99, 310, 999), (310, -99, 999, 999)), name=["west", "east"]
    )
    scene = classed_town(tmp_path, 5)
    config = {
        "classes": ["house", "shop", "shed", "barn"],
        "object": OUTLINES | {"min_detection_area": 30},
        "regions": {"path": halves, "by": "name"},
        "require": ["overall.object.outlines.polis < 0.01", "classes.shop.object.built_area.bias < 9"],
    }
    result = score(scene, **config)
    rows, summary = result.objects, result.summary
    west = rows[rows.geometry.centroid.x < WEST + 310]
    for metrics, chosen in (
        (overall(result), rows),
        (summary["groups"]["name"]["west"]["object"], west),
        (summary["classes"]["shop"]["object"], rows[rows["class"] == "shop"]),
    ):
        assert metrics["at"][0]["panoptic_quality"] == pytest.approx(
            panoptic_quality(chosen, chosen.id * 0 + 1)
        )
        assert metrics["at"][0]["matched_iou"] == pytest.approx(chosen.iou[chosen.outcome == "tp"].mean())
        assert metrics["built_area"]["predicted"] == pytest.approx(
            chosen["area"][chosen.role == "detection"].sum()
        )
    assert summary["classes"]["barn"]["object"]["at"][0]["panoptic_quality"] is None
    assert [gate["passed"] for gate in summary["require"]["lines"]] == [False, True]
    use_partitions(monkeypatch, 15)
    assert_same_run(score(scene, **config, output=tmp_path / "parts"), result)


def test_a_scenes_influence_on_each_quality_is_its_slope(score, tmp_path):
    rng, scenes = np.random.default_rng(6), []
    for number in range(20):
        labels = {"class": rng.choice(["house", "shop"], 4, p=[0.7, 0.3])}
        truths = boxes(*((30 * i, 0, 30 * i + 10, 10) for i in range(4)))
        found = [translate(shape, rng.uniform(0, 5)) for shape in truths]
        paths = (
            write_vector(tmp_path / f"{number}-{role}.parquet", shapes, **labels)
            for role, shapes in enumerate((truths, found))
        )
        scenes.append({"id": f"{number:02}", **dict(zip(("truth", "prediction"), paths, strict=True))})
    result = score(scenes, classes=["house", "shop"])
    rows, terms = result.objects, stored_influences(result.tables["object_blocks"]).terms

    def qualities(step):
        weights, hits = 1 + step * (rows.scene == "00"), rows.outcome == "tp"
        return np.array([np.average(rows.iou[hits], weights=weights[hits]), panoptic_quality(rows, weights)])

    for name, slope in zip(
        ("matched_iou", "panoptic_quality"), (qualities(1e-5) - qualities(0)) / 1e-5, strict=True
    ):
        influence, size = terms[name]
        assert influence[0] / size.sum() == pytest.approx(slope, rel=1e-3)
        low, high = overall(result)["interval"][name]
        assert low < overall(result)["at"][0][name] < high


def test_coco_must_be_told_which_outlines_to_measure(score, tmp_path):
    wedge = {"image_id": 1, "category_id": 1, "segmentation": [[2, 2, 40, 9, 9, 30]]}
    images, categories = (
        [{"id": 1, "file_name": "a.png", "width": 50, "height": 50}],
        [{"id": 1, "name": "house"}],
    )
    (tmp_path / "truth.json").write_text(
        json.dumps({"images": images, "categories": categories, "annotations": [wedge | {"id": 1}]})
    )
    (tmp_path / "found.json").write_text(
        json.dumps([wedge | {"score": 1, "segmentation": [[2, 2, 40, 9, 25, 21, 9, 30]]}])
    )
    scene = {"truth": tmp_path / "truth.json", "prediction": tmp_path / "found.json"}
    with pytest.raises(InputError, match=r"object\.geometry: polygon"):
        score(scene, object=OUTLINES | {"protocol": "coco"})
    metrics = overall(score(scene, object=OUTLINES | {"protocol": "coco", "geometry": "polygon"}))
    assert metrics["outlines"]["vertex_ratio"] == pytest.approx(4 / 3)


def test_a_gate_on_outlines_asks_for_them(score, tmp_path):
    scene = shape_scene(tmp_path, boxes((0, 0, 9, 9)), boxes((0, 0, 9, 9)))
    with pytest.raises(InputError, match=r"object\.outlines: true"):
        score(scene, require=["overall.object.outlines.polis < 1"])
