"""Real files whose answers are published, or were computed with other tools."""

import csv

import pytest

from scenescore.errors import InputError
from support.object_runs import ObjectRun, counts


def pair(folder, prediction, truth):
    return {"prediction": str(folder / prediction), "truth": str(folder / truth)}


def test_spacenet_2_by_chip(shared_data, tmp_path):
    folder = shared_data / "spacenet2"
    scene = pair(folder, "SN2_sample_preds.csv", "SN2_sample_truth.csv")
    run = ObjectRun(tmp_path, scene, object={"protocol": "spacenet"})
    assert run.counts == (87, 57, 82)
    with open(folder / "SN2_test_results_full.csv") as file:
        published = {
            row["imageID"]: tuple(int(row[name]) for name in ("TruePos", "FalsePos", "FalseNeg"))
            for row in csv.DictReader(file)
        }
    assert {name: counts(scene["object"]) for name, scene in run.summary["scenes"].items()} == published
    assert run.summary["scenes"]["AOI_5_Khartoum_img463"]["background"]


def test_cocos_twelve(shared_data, tmp_path):
    scene = pair(
        shared_data / "coco", "instances_val2014_fakebbox100_results.json", "sampled_gts_bbox_area.json"
    )
    published = "503647 696973 571667 593252 557991 489363 386813 593680 595353 654764 603130 553744"
    found = ObjectRun(tmp_path, scene, object={"protocol": "coco"}).overall["coco"]
    assert found == pytest.approx([int(digits) / 1e6 for digits in published.split()], abs=6e-7)


def as_csv(source, target, header, row):
    target.mkdir()
    for file in source.glob("*.txt"):
        rows = [row(*line.split()) for line in file.read_text().splitlines() if line.strip()]
        (target / f"{file.stem}.csv").write_text("\n".join([header, *(",".join(map(str, r)) for r in rows)]))
    return str(target / "{id}.csv")


def both_precisions(run):
    return [
        point[name] for point in run.overall["at"] for name in ("average_precision", "average_precision_11")
    ]


def test_voc_cats(shared_data, tmp_path):
    folder = shared_data / "voc-cats"
    header = "class,score,xmin,ymin,xmax,ymax"
    found = as_csv(folder / "dets_classname_abs_xyx2y2", tmp_path / "found", header, lambda *row: row)
    scene = {"prediction": found, "truth": str(folder / "gts_vocpascal_format/{id}.xml")}
    run = ObjectRun(tmp_path, scene, object={"protocol": "voc", "iou_thresholds": [0.5, 0.75]})
    assert both_precisions(run) == pytest.approx([0.8958333, 0.8863636, 0.5097222, 0.4924242], abs=1e-7)


def test_vocs_worked_example(shared_data, tmp_path):
    def corners(*row):
        left, top, width, height = map(int, row[-4:])
        return *row[:-4], left, top, left + width, top + height

    folder, edges = shared_data / "voc-worked-example", "xmin,ymin,xmax,ymax"
    scene = {
        "prediction": as_csv(folder / "detections", tmp_path / "found", f"class,score,{edges}", corners),
        "truth": as_csv(folder / "groundtruths", tmp_path / "truth", f"class,{edges}", corners),
    }
    run = ObjectRun(tmp_path, scene, object={"protocol": "voc", "iou_thresholds": 0.3})
    assert both_precisions(run) == pytest.approx([0.2456866804, 0.2683982683], abs=1e-10)


@pytest.mark.parametrize(
    ("model", "geometry", "expected", "ap"),
    [
        ("ensemble.geojson", "auto", (1150, 1058, 661), 0.4637920169),
        ("ensemble.geojson", "polygon", (1032, 1176, 779), 0.4192993067),
        ("model-02.json", "auto", (946, 585, 865), 0.3860782930),
        ("model-02.json", "polygon", (914, 617, 897), 0.3844419186),
        ("model-05.json", "auto", (878, 390, 933), 0.3876651163),
        ("model-05.json", "polygon", (708, 560, 1103), 0.2674324223),
    ],
)
def test_cameroon(shared_data, tmp_path, model, geometry, expected, ap):
    run = ObjectRun(
        tmp_path, pair(shared_data / "cameroon", model, "truth.geojson"), object={"geometry": geometry}
    )
    assert (run.counts, run.ap) == (expected, pytest.approx(ap, abs=1e-10))
    assert ("envelopes" in run.notes) == (geometry == "auto")


@pytest.mark.parametrize("protocol", ["default", "spacenet"])
def test_ventura(shared_data, tmp_path, protocol):
    scene = pair(shared_data / "ventura", "ventura_class_801_pred.geojson", "ventura_class_801.geojson")
    truth = {"path": scene["truth"], "crs": "EPSG:3857"}
    with pytest.raises(InputError, match="explode"):
        ObjectRun(tmp_path, scene | {"truth": truth})
    run = ObjectRun(tmp_path, scene | {"truth": truth | {"explode": True}}, object={"protocol": protocol})
    assert (run.counts, run.ap) == ((249, 58, 72), None)


@pytest.mark.parametrize("protocol", ["default", "spacenet"])
def test_atlanta(shared_data, tmp_path, protocol):
    scene = pair(shared_data / "atlanta", "pred.geojson", "gt.geojson")
    assert ObjectRun(tmp_path, scene, object={"protocol": protocol}).counts == (8, 20, 20)
