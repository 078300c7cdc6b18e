import numpy as np
import pytest
import shapely
from sklearn.metrics import average_precision_score

from scenescore.errors import InputError
from scenescore.objects import pairs
from support.factories import NORTH, UTM, WEST, pixel_box, write_vector
from support.object_runs import ObjectRun, boxes, counts, shape_scene

L_SHAPE = pixel_box(0, 0, 20, 20) - pixel_box(4, 4, 20, 20)


def strips(*spans):
    return [shapely.box(start, 0, end, 10) for start, end in spans]


@pytest.mark.parametrize(
    ("truths", "detections", "spacenet", "coco", "voc"),
    [
        (strips((0, 20)), strips((0, 10)), (0, 1, 1), (1, 0, 0), (1, 0, 0)),
        (strips((0, 10), (2, 12)), strips((0, 10), (0.5, 10.5)), (2, 0, 0), (2, 0, 0), (1, 1, 1)),
        (strips((0, 10), (4, 14)), strips((2, 12), (-1, 9)), (1, 1, 1), (2, 0, 0), (1, 1, 1)),
        (strips((0, 10)), strips((9, 19), (0, 10)), (1, 1, 0), (1, 1, 0), (1, 1, 0)),
        ([shapely.box(0, 0, 4, 5)], [shapely.box(0, 0, 4, 5)], (0, 0, 1), (1, 0, 0), (1, 0, 0)),
    ],
)
def test_where_the_protocols_differ(tmp_path, truths, detections, spacenet, coco, voc):
    scene = shape_scene(tmp_path, truths, detections, crs=None)
    for protocol, expected in {"spacenet": spacenet, "coco": coco, "voc": voc}.items():
        assert ObjectRun(tmp_path, scene, object={"protocol": protocol}).counts == expected


@pytest.mark.parametrize(
    ("crs", "x", "y", "unit"), [(UTM, 736_000.1, 9_722_000.7, 0.3), (4326, -84.4, 33.7, 3e-6)]
)
def test_a_half_is_a_half_and_a_copy_is_whole(tmp_path, crs, x, y, unit):
    def placed(width):
        turned = [shapely.affinity.rotate(shapely.box(0, 0, width, 13), 7 * i, (0, 0)) for i in range(50)]
        moved = [shapely.affinity.translate(shape, 99.1 * i, 0) for i, shape in enumerate(turned)]
        return shapely.transform(moved, lambda xy: xy * unit + (x, y))

    scene = shape_scene(tmp_path, placed(22), placed(11), crs=crs)
    assert ObjectRun(tmp_path, scene).counts == (50, 0, 0)
    assert ObjectRun(tmp_path, scene, object={"protocol": "spacenet"}).counts == (0, 50, 50)
    run = ObjectRun(
        tmp_path, shape_scene(tmp_path, placed(22), placed(22), crs=crs), object={"iou_thresholds": 1}
    )
    assert (run.counts, set(run.column("truth", "iou"))) == ((50, 0, 0), {1})


@pytest.mark.parametrize("seed", range(3))
def test_default_equals_a_plain_greedy_pass_with_geos(tmp_path, seed):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 60, (60, 2)) + np.array([WEST, NORTH])
    truths = shapely.buffer(shapely.points(centres), 5, quad_segs=2)
    found = shapely.buffer(
        shapely.points(rng.choice(centres, 90) + rng.normal(0, 1.5, (90, 2))), 5, quad_segs=3
    )
    scores = rng.integers(0, 9, 90) / 8
    run = ObjectRun(
        tmp_path, shape_scene(tmp_path, truths, found, scores), object={"iou_thresholds": [0.6, 0.3]}
    )
    iou = shapely.area(shapely.intersection(found[:, None], truths)) / shapely.area(
        shapely.union(found[:, None], truths)
    )
    for level, point in enumerate(run.overall["at"]):
        free, hit = iou.copy(), np.zeros(90, bool)
        for detection in np.argsort(-scores, kind="stable"):
            if free[detection].max() >= point["iou_threshold"]:
                hit[detection], free[:, free[detection].argmax()] = True, 0
        assert counts(run.overall, level) == (hit.sum(), 90 - hit.sum(), 60 - hit.sum())
        assert point["average_precision"] == pytest.approx(
            average_precision_score(hit, scores) * hit.sum() / 60
        )
        if level == 0:
            assert run.column("detection", "outcome") == np.where(hit, "tp", "fp").tolist()
            f1 = {cut: 2 * hit[scores >= cut].sum() / ((scores >= cut).sum() + 60) for cut in set(scores)}
            best = run.overall["best_f1"]
            assert best["f1"] == f1[best["threshold"]] == max(f1.values())


def test_400_perfect_buildings_in_one_image(tmp_path):
    houses = boxes(*((x, y, x + 8, y + 8) for x in range(0, 200, 10) for y in range(0, 200, 10)))
    scene = shape_scene(tmp_path, houses, houses)
    for protocol in ("default", "coco", "voc", "spacenet"):
        run = ObjectRun(tmp_path, scene, object={"protocol": protocol})
        assert (run.counts, run.overall["mean_average_precision"]) == ((400, 0, 0), 1)


def test_no_detections_and_no_truth_are_results(tmp_path):
    house = boxes((0, 0, 9, 9))
    run = ObjectRun(tmp_path, shape_scene(tmp_path, house, []))
    assert (run.counts, run.ap, run.overall["at"][0]["precision"]) == ((0, 0, 1), 0, None)
    run = ObjectRun(tmp_path, shape_scene(tmp_path, [], house))
    assert (run.counts, run.ap, run.overall["at"][0]["recall"]) == ((0, 1, 0), None, None)
    for options in ({}, {"protocol": "coco"}, {"max_distance": 3}):
        run = ObjectRun(tmp_path, shape_scene(tmp_path, [], []), object=options)
        assert (run.counts, run.overall["at"][0]["f1"], run.overall["best_f1"]) == ((0, 0, 0), None, None)


def test_a_huge_box_and_a_tiny_box_both_fail(tmp_path):
    houses = boxes((0, 0, 10, 10), (20, 0, 30, 10))
    run = ObjectRun(tmp_path, shape_scene(tmp_path, houses, boxes((-99, -99, 99, 99), (4, 4, 5, 5))))
    assert (run.counts, run.ap) == ((0, 2, 2), 0)


def test_each_error_has_its_kind(tmp_path):
    truths = boxes(*((x, 0, x + 10, 10) for x in (0, 100, 200, 212, 300, 400)))
    spans = (0, 10), (1, 11), (106, 116), (200, 222), (300, 304), (306, 310), (500, 510)
    run = ObjectRun(tmp_path, shape_scene(tmp_path, truths, boxes(*((a, 0, b, 10) for a, b in spans))))
    kinds = [None, "duplicate", "poorly_placed", "merged", "split", "split", "on_background"]
    assert run.column("detection", "kind") == kinds
    assert run.column("truth", "kind") == [None, "poorly_placed", "merged", "merged", "split", "missed"]
    for side, role in (("false_positives", "detection"), ("misses", "truth")):
        errors = run.overall["errors"][side]
        assert errors == {kind: run.column(role, "kind").count(kind) for kind in errors}
    ids = run.column("truth", "id")
    assert run.column("detection", "partner") == [*(ids[i] for i in (0, 0, 1, 2, 4, 4)), None]
    shares = [run.column("detection", name)[3] for name in ("iou", "covered", "partner_covered")]
    assert shares == pytest.approx([10 / 22, 10 / 22, 1])


def test_auto_geometry_is_decided_for_the_whole_run(tmp_path):
    boxed = shape_scene(tmp_path, [L_SHAPE], [L_SHAPE.envelope], name="boxed")
    outlined = shape_scene(tmp_path, [L_SHAPE], [L_SHAPE], name="outlined")
    run = ObjectRun(tmp_path, boxed)
    assert (run.counts, run.overall["geometry"], "envelopes" in run.notes) == ((1, 0, 0), "box", True)
    assert ObjectRun(tmp_path, boxed, object={"geometry": "polygon"}).counts == (0, 1, 1)
    assert ObjectRun(tmp_path, [boxed, outlined]).counts == (1, 1, 1)
    assert ObjectRun(tmp_path, [boxed, outlined], object={"geometry": "box"}).counts == (2, 0, 0)


def test_min_score_cuts_the_counts_and_not_the_curve(tmp_path):
    houses = boxes((0, 0, 9, 9), (20, 0, 29, 9), (40, 0, 49, 9))
    scene = shape_scene(tmp_path, houses, houses, np.float32([0.9, 0.7, 0.2]))
    run = ObjectRun(tmp_path, scene, object={"min_score": 0.7})
    assert (run.counts, run.ap) == ((2, 0, 1), 1)
    assert run.column("detection", "kind") == [None, None, "below_min_score"]
    assert run.table("object_curves")["tp"].to_pylist()[:3] == [1, 2, 3]


def test_without_scores_there_are_counts_and_no_ap(tmp_path):
    house = boxes((0, 0, 9, 9))
    scene = shape_scene(tmp_path, house, house + boxes((0, 0, 9, 8)), None)
    run = ObjectRun(tmp_path, scene)
    assert (run.counts, run.ap, run.overall["best_f1"]) == ((1, 1, 0), None, None)
    assert run.column("detection", "outcome") == ["tp", "fp"]
    with pytest.raises(InputError, match="min_score"):
        ObjectRun(tmp_path, scene, object={"min_score": 0.5})
    with pytest.raises(InputError, match="score_column"):
        ObjectRun(tmp_path, [scene, shape_scene(tmp_path, house, house, name="scored")])


def test_small_objects_are_ignored_with_their_matches(tmp_path):
    truths = boxes((0, 0, 4, 4), (20, 0, 24, 4), (40, 0, 45, 5), (40, 0, 44, 4))
    run = ObjectRun(
        tmp_path,
        shape_scene(tmp_path, truths, boxes((0, 0, 5, 5), (60, 0, 63, 3), (40, 0, 44, 4))),
        object={"min_area": 20},
    )
    assert (run.counts, run.overall["ignored_truths"]) == ((1, 0, 0), 3)
    assert run.column("detection", "kind") == ["on_ignored_truth", "too_small", None]


def test_small_detections_are_removed_before_caps_and_the_truth_stays(tmp_path):
    truths = boxes((0, 0, 4, 4), (20, 0, 25, 5))
    scene = shape_scene(tmp_path, truths, boxes((0, 0, 4, 4), (60, 0, 63, 3), (20, 0, 25, 5)))
    run = ObjectRun(tmp_path, scene, object={"min_detection_area": 20, "max_detections": 1})
    assert (run.counts, run.overall["ignored_detections"]) == ((1, 0, 1), 0)
    assert run.column("detection", "outcome") == ["tp"]


@pytest.mark.parametrize("protocol", ["default", "voc"])
@pytest.mark.parametrize(("least", "expected"), [(90, (1, 0, 0)), (110, (0, 0, 1))])
def test_a_cut_detection_is_removed_by_its_whole_area(tmp_path, protocol, least, expected):
    house = boxes((0, 0, 10, 10))
    aoi = write_vector(tmp_path / "aoi.gpkg", boxes((4, -5, 50, 50)))
    scene = shape_scene(tmp_path, house, house) | {"aoi": aoi}
    run = ObjectRun(tmp_path, scene, object={"min_detection_area": least, "protocol": protocol})
    assert run.counts == expected


def test_counts_by_size(tmp_path):
    truths = boxes((0, 0, 4, 4), (20, 0, 32, 12), (40, 0, 52, 12))
    run = ObjectRun(tmp_path, shape_scene(tmp_path, truths, boxes((20, 0, 29, 10), (70, 0, 76, 6))))
    filled = {
        size["min_area"]: (size["tp"], size["fp"], size["fn"])
        for size in run.overall["by_size"]
        if size["f1"] is not None
    }
    assert filled == {0: (0, 0, 1), 25: (0, 1, 0), 100: (1, 0, 1)}


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "EPSG:2240"])
def test_distances_and_areas_are_true_metres(tmp_path, crs):
    truths = boxes((0, 0, 2, 2), (100, 0, 102, 2), (200, 0, 202, 2), (300, 0, 302, 2))
    found = boxes((4.9, 0, 6.9, 2), (100, 4.9, 102, 6.9), (205.1, 0, 207.1, 2), (300, 5.1, 302, 7.1))
    scene = {
        "truth": write_vector(tmp_path / "truth.parquet", truths),
        "prediction": write_vector(tmp_path / "found.parquet", found, to_crs=crs),
    }
    run = ObjectRun(tmp_path, scene, object={"max_distance": 5})
    assert run.column("truth", "outcome") == ["tp", "tp", "fn", "fn"]
    assert run.column("truth", "area") == pytest.approx([4 / 0.9996**2] * 4, rel=1e-5)


def test_a_detection_takes_the_nearest_centroid(tmp_path):
    scene = shape_scene(tmp_path, strips((0, 2), (5, 7)), strips((3, 5), (-3, -1)), crs=None)
    assert ObjectRun(tmp_path, scene, object={"max_distance": 3}).counts == (2, 0, 0)


def test_difficult_truths_count_only_outside_voc(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    (tmp_path / "truth.xml").write_text(
        f"<annotation><object><name>a</name><difficult>1</difficult>{box}</object></annotation>"
    )
    (tmp_path / "found.csv").write_text("score,xmin,ymin,xmax,ymax\n0.9,1,1,9,9\n0.8,1,1,9,9\n")
    scene = {"truth": str(tmp_path / "truth.xml"), "prediction": str(tmp_path / "found.csv")}
    assert ObjectRun(tmp_path, scene, object={"protocol": "voc"}).counts == (0, 0, 0)
    run = ObjectRun(tmp_path, scene)
    assert (run.counts, "difficult" in run.notes) == ((1, 1, 0), True)


def test_too_many_pairs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_PAIRS", 100)
    pile = boxes(*((0, 0, 9, 9 + i) for i in range(60)))
    with pytest.raises(InputError, match="limit"):
        ObjectRun(tmp_path, shape_scene(tmp_path, pile, pile))
