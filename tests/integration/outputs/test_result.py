import geopandas
import numpy as np
import pytest
import shapely
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

import scenescore
from support.factories import UTM, pixel_box, write_raster, write_vector

ODD = "<b>$a&b$</b>"


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Two scenes and two classes, where a scene and a class share the name `house`."""
    folder = tmp_path_factory.mktemp("result")
    truth = np.zeros((2, 40, 40), np.uint8)
    truth[0, 2:12, 2:12] = truth[1, 20:30, 20:36] = 1
    footprints = write_vector(
        folder / "truth.geojson",
        [pixel_box(2, 2, 12, 12), pixel_box(20, 20, 36, 30)],
        **{"class": ["house", "shed"]},
    )
    rng = np.random.default_rng(1)
    scores = {
        name: (truth * 110 + rng.integers(0, 130, truth.shape)).astype("uint8") for name in ("house", ODD)
    }
    scenes = [
        {
            "id": name,
            "prediction": write_raster(folder / f"{i}.tif", own),
            "truth": footprints,
            "tags": {"city": name},
        }
        for i, (name, own) in enumerate(scores.items())
    ]
    config = {"scenes": scenes, "classes": ["house", "shed"], "object": {"iou_thresholds": [0.5, 0.9]}}
    return scenescore.run(config | {"report": False}, output=folder / "run"), scores, truth


def test_each_curve_can_be_picked_and_is_scikit_learns(scored):
    result, scores, truth = scored
    both, truths = np.stack(list(scores.values())), np.stack([truth, truth])
    for labels, own, true in [
        ({"scope": "overall"}, both, truths),
        ({"scene": "house"}, both[0], truth),
        ({"class_name": "house"}, both[:, 0], truths[:, 0]),
        ({"tag": "city", "value": ODD}, both[1], truth),
    ]:
        curve = result.pixel.sel(labels)
        rates, recalls, thresholds = roc_curve(true.ravel(), own.ravel() / 255, drop_intermediate=False)
        found = [curve.false_positive_rate, curve.recall, curve.threshold]
        np.testing.assert_allclose(found, [rates[1:], recalls[1:], thresholds[1:]])


def test_object_curves_end_at_the_summarys_counts(scored):
    result = scored[0]
    for point in result.summary["overall"]["object"]["at"]:
        last = result.object.sel(scope="overall", iou_threshold=point["iou_threshold"]).isel(point=-1)
        for name in ("tp", "fp", "fn", "precision", "recall", "f1"):
            assert last[name].item() == pytest.approx(point[name])
    assert "tn" not in result.object


@pytest.mark.parametrize("name", ["tiles", "objects"])
def test_layers_are_the_stored_files(scored, name):
    layer, stored = getattr(scored[0], name), geopandas.read_parquet(scored[0].folder / f"{name}.parquet")
    assert layer.crs == UTM
    assert list(layer.columns) == list(stored.columns)
    assert layer.geom_equals(stored).all()


def test_no_detections_give_empty_curves():
    truth = geopandas.GeoSeries([shapely.box(0, 0, 5, 5)])
    result = scenescore.evaluate(truth[:0], truth)
    assert result.object.sizes == {"point": 0}
    assert result.objects.outcome.tolist() == ["fn"]


def test_plots_draw_on_the_axes_given(scored):
    left, right = Figure().subplots(1, 2)
    assert scored[0].plot_roc(ax=left) is left
    assert scored[0].plot_pr(ax=right, view="object") is right
    assert (left.get_xlabel(), right.get_xlabel()) == ("False positive rate", "Recall")
    with pytest.raises(scenescore.InputError, match="true negatives"):
        scored[0].plot_roc(ax=left, view="object")


def test_displays_are_short_and_names_stay_text(scored):
    assert repr(scored[0]).startswith("<scenescore.Result: 2 scenes; pixel pooled ROC AUC 0.9")
    assert len(repr(scored[0])) < 160
    page = scored[0]._repr_html_()
    assert "&lt;b&gt;$a&amp;b$&lt;/b&gt;" in page
    assert "<b>" not in page
