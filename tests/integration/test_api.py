import tracemalloc

import dask.array
import geopandas
import numpy as np
import pytest
import rioxarray
import xarray as xr
from sklearn.metrics import average_precision_score, roc_auc_score

import scenescore
from scenescore import InputError
from support.factories import UTM, pixel_box, write_raster, write_vector

BOXES = [(4, 6, 20, 18), (40, 30, 70, 50)]


@pytest.fixture
def truth():
    mask = np.zeros((60, 80), np.uint8)
    for left, top, right, bottom in BOXES:
        mask[top:bottom, left:right] = 1
    return mask


@pytest.fixture
def scores(truth):
    return (truth * 90 + np.random.default_rng(0).integers(0, 160, truth.shape)).astype(np.uint8)


@pytest.fixture
def footprints():
    return geopandas.GeoDataFrame(geometry=[pixel_box(*box) for box in BOXES], crs=UTM)


def counts(result):
    point = result.summary["overall"]["pixel"]["at"][0]
    return [point[name] for name in ("tn", "fp", "fn", "tp")]


def expected(detected, truth):
    return np.bincount((detected + 2 * truth).ravel(), minlength=4).tolist()


def test_arrays_score_as_scikit_learn_does_and_write_nothing(scores, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = scenescore.evaluate(scores, truth, pixel={"thresholds": np.array([0.3])})
    pixel = result.summary["overall"]["pixel"]
    assert pixel["roc_auc"] == pytest.approx(roc_auc_score(truth.ravel(), scores.ravel()))
    assert pixel["average_precision"] == pytest.approx(average_precision_score(truth.ravel(), scores.ravel()))
    assert counts(result) == expected(scores / 255 >= 0.3, truth)
    assert result.folder is None
    assert not list(tmp_path.iterdir())


def test_every_form_of_input_gives_the_same_counts(scores, truth, footprints, tmp_path):
    path = write_raster(tmp_path / "scores.tif", scores)
    labelled = rioxarray.open_rasterio(path).load()
    predictions = [path, tmp_path / "scores.tif", {"path": path}, labelled, labelled.squeeze().chunk(32)]
    truths = [truth, truth.astype(bool), footprints, footprints.to_crs(4326).geometry, {"data": footprints}]
    for prediction, one in zip(predictions * 2, truths + truths[::-1], strict=True):
        assert counts(scenescore.evaluate(prediction, one)) == expected(scores >= 128, truth)


@pytest.mark.parametrize("key", ["data", "path"])
def test_long_form_around_an_array(scores, truth, key):
    result = scenescore.evaluate({key: scores, "scale": 0.004}, truth)
    assert counts(result) == expected(scores >= 125, truth)


def test_aoi_ignore_regions_and_masked_arrays(scores, truth, footprints, tmp_path):
    aoi = geopandas.GeoDataFrame({"name": ["west"]}, geometry=[pixel_box(0, 0, 50, 60)], crs=UTM)
    ignore = np.zeros(truth.shape, bool)
    ignore[:10] = True
    result = scenescore.evaluate(
        np.ma.masked_equal(scores, 7),
        footprints,
        image=write_raster(tmp_path / "image.tif", scores),
        aoi=aoi,
        ignore=ignore,
        regions={"data": aoi, "by": "name"},
    )
    kept = scores[10:, :50] != 7
    assert counts(result) == expected(scores[10:, :50][kept] >= 128, truth[10:, :50][kept])
    assert result.summary["groups"]["name"]["west"]["pixel"]["at"][0]["tp"] == counts(result)[3]


def test_data_changed_in_place_gives_the_new_answer(scores, truth, footprints, tmp_path):
    labelled = rioxarray.open_rasterio(write_raster(tmp_path / "scores.tif", scores)).load()
    before = counts(scenescore.evaluate(labelled, footprints))
    labelled.values[:, :30] = 255
    footprints.loc[1, "geometry"] = pixel_box(*BOXES[0])
    truth[30:] = 0
    assert (
        counts(scenescore.evaluate(labelled, footprints)) == expected(labelled.values >= 128, truth) != before
    )


def test_a_dask_array_is_never_in_memory_whole():
    scores = xr.DataArray(dask.array.full((8192, 16384), 200, "uint8", chunks=1024) + 1, dims=("y", "x"))
    scenescore.evaluate(scores[:9, :9], background=True)  # imports are not what is measured
    tracemalloc.start()
    try:
        result = scenescore.evaluate(scores, background=True, cluster={"kind": "local", "cores": 1})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert counts(result) == [0, scores.size, 0, 0]
    assert peak < scores.nbytes / 3


def test_shapes_against_shapes(footprints):
    detections = footprints.assign(score=[0.9, 0.8], geometry=[pixel_box(*BOXES[0]), pixel_box(0, 40, 9, 49)])
    result = scenescore.evaluate(detections, footprints, require=["overall.object.truths >= 3"])
    point = result.summary["overall"]["object"]["at"][0]
    assert (point["tp"], point["fp"], point["fn"]) == (1, 1, 1)
    assert (result.pixel, result.tiles, result.passed) == (None, None, False)


def test_output_writes_a_run_that_loads(scores, truth, tmp_path):
    result = scenescore.evaluate(scores, truth, id="chip", output=tmp_path / "run", report=False, maps=True)
    stored = scenescore.load(tmp_path / "run")
    assert stored.summary == result.summary
    assert stored.pixel.identical(result.pixel)
    assert (result.folder / "maps" / "chip.tif").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": None}, "background: true"),
        ({"truth": 3.5}, "type float"),
        ({"truth": {"nodata": 3}}, "`path` or `data`"),
        ({"truth": np.zeros((5, 5))}, "same size"),
        ({"truth": np.zeros((2, 2, 60, 80))}, "shape"),
        ({"pixle": {}}, "did you mean `pixel`"),
        ({"maps": True}, "give `output`"),
        ({"scenes": []}, "scenescore.run"),
    ],
)
def test_wrong_arguments_are_explained(scores, truth, arguments, message):
    with pytest.raises(InputError, match=message):
        scenescore.evaluate(scores, **{"truth": truth, **arguments})


@pytest.mark.parametrize("name", ["report.html", "curves.png", "tiles.parquet", "maps/scores.tif"])
def test_a_users_file_is_refused_before_scoring(score, scores, tmp_path, monkeypatch, name):
    own = tmp_path / "run" / name
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    monkeypatch.setattr("scenescore.stages.run.scan_run", None)
    with pytest.raises(InputError, match=name):
        score(
            {"prediction": write_raster(tmp_path / "scores.tif", scores), "background": True},
            report=True,
            maps=True,
        )
    assert own.read_text() == "mine"


def test_resumed_tasks_are_reported(scores, footprints, tmp_path, monkeypatch, capsys):
    truth = write_vector(tmp_path / "truth.geojson", footprints.geometry)
    scenes = [{"prediction": write_raster(tmp_path / f"{i}.tif", scores), "truth": truth} for i in range(3)]
    config = {"scenes": scenes, "output": tmp_path / "run", "report": False}
    with monkeypatch.context() as patch:
        patch.setattr("scenescore.stages.write.write_run", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            scenescore.run(config)
    scenescore.run(config, progress=True)
    assert "Resumed 3 tasks" in capsys.readouterr().err
