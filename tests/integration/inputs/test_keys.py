"""Keys without effect, and a `where` that nothing meets, on every input."""

from pathlib import Path

import numpy as np
import pytest

from scenescore.config.loading import load_config
from scenescore.errors import InputError
from scenescore.scenes.plan import plan_scenes
from support.factories import pixel_box, write_raster, write_vector

TYPO = {"path": "a.gpkg", "where": "status = 'Built'"}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vector(Path("a.gpkg"), [pixel_box(1, 1, 3, 3)], status=["built"], score=[0.5])
    write_raster(Path("a.tif"), np.pad(np.ones((2, 2), np.uint8), 1))


def plan(role="truth", source="a.gpkg", **config):
    entry = {"prediction": "a.gpkg", "truth": "a.gpkg", "image": "a.tif"}
    if role == "regions":
        config["regions"] = source | {"by": "status"}
    else:
        entry[role] = source
    return plan_scenes(load_config({"scenes": [entry], **config}))


@pytest.mark.parametrize(
    ("role", "name", "keys"),
    [
        ("prediction", "a.gpkg", {"kind": "scores"}),
        ("prediction", "a.tif", {"kind": "labels", "scale": 2}),
        ("prediction", "a.tif", {"kind": "instances", "activation": "sigmoid"}),
        ("prediction", "a.tif", {"duplicates": "drop"}),
        ("truth", "a.gpkg", {"score_column": "score"}),
        ("truth", "a.gpkg", {"nodata_means": "background"}),
        ("image", "a.tif", {"kind": "labels"}),
        ("aoi", "a.tif", {"kind": "scores"}),
        ("aoi", "a.gpkg", {"class_column": "status"}),
        ("ignore", "a.gpkg", {"duplicates": "keep"}),
        ("regions", "a.gpkg", {"scene_column": "status"}),
        ("regions", "a.gpkg", {"missing": "skip"}),
    ],
)
def test_a_key_without_effect_is_refused(role, name, keys):
    *others, last = keys
    with pytest.raises(InputError, match=f"`{last}` has no meaning"):
        plan(role, {"path": name, **keys})
    assert plan(role, {"path": name, **{key: keys[key] for key in others}}).scenes


@pytest.mark.parametrize(("view", "key"), [("object", "threshold"), ("pixel", "resolution")])
def test_an_option_without_effect_is_refused_only_in_a_view_that_is_scored(view, key):
    with pytest.raises(InputError, match=f"{view}.{key}"):
        plan(**{view: {key: 0.5}})
    other = "pixel" if view == "object" else "object"
    assert plan(views=[other], **{view: {key: 0.5}}).views == (other,)


@pytest.mark.parametrize("role", ["prediction", "truth", "aoi", "ignore", "regions"])
def test_a_condition_that_nothing_meets_is_refused(role):
    with pytest.raises(InputError, match=f"no feature of the {role} meets `where: status = 'Built'`"):
        plan(role, TYPO)
    assert plan(role, TYPO | {"where": "status = 'built'"}).scenes


@pytest.mark.parametrize(("view", "missed"), [("pixel", 4), ("object", 1)])
@pytest.mark.parametrize("path", ["a.gpkg", "{id}.gpkg"])
def test_a_model_without_a_high_score_is_still_a_result(score, view, missed, path):
    def run(**keys):
        prediction = {"path": path, "where": "score > 0.99", **keys}
        return score({"prediction": prediction, "truth": "a.tif"}, views=[view]).summary["overall"][view]

    with pytest.raises(InputError, match="`missing: empty`"):
        run()
    point = run(missing="empty")["at"][0]
    assert (point["tp"], point["fp"], point["fn"]) == (0, 0, missed)


def test_missing_on_a_pattern_does_not_hide_a_misspelt_condition(score):
    with pytest.raises(InputError, match="a pattern that matches no file"):
        plan("prediction", TYPO | {"path": "{id}.gpkg", "missing": "empty"})
    entry = {"prediction": {"path": "{id}.fgb", "missing": "empty"}, "truth": "{id}.gpkg"}
    assert score(entry).summary["overall"]["object"]["at"][0]["fn"] == 1
