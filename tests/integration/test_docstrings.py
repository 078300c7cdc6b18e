"""Every public function and class has an example in its docstring, and the examples hold."""

import doctest
import inspect
from functools import cached_property

import matplotlib
import numpy as np
import pytest

import scenescore
from support.factories import pixel_box, write_raster, write_vector

PUBLIC = {name: getattr(scenescore, name) for name in scenescore.__all__}
PUBLIC |= {
    f"Result.{name}": member.func if isinstance(member, cached_property) else member
    for name, member in vars(scenescore.Result).items()
    if not name.startswith("_")
}


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """Two buildings, found with scores of 0.9 and 0.6, a false alarm of 0.8, and a run of them."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    scores = np.full((40, 40), 0.1, np.float32)
    scores[2:12, 2:12], scores[2:12, 20:30], scores[28:33, 28:33] = 0.9, 0.6, 0.8
    write_raster(tmp_path / "scores.tif", scores)
    write_raster(tmp_path / "image.tif", (scores * 200).astype(np.uint8))
    write_vector(tmp_path / "buildings.gpkg", [pixel_box(2, 2, 12, 12), pixel_box(20, 2, 30, 12)])
    views = ["pixel", "object"]
    scenescore.evaluate(
        "scores.tif", "buildings.gpkg", image="image.tif", views=views, output="runs/first", report=False
    )


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_holds(name, example_files):
    text = inspect.getdoc(PUBLIC[name])
    assert "Examples\n--------" in text
    examples = doctest.DocTestParser().get_doctest(text, {"scenescore": scenescore}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert tried and not failed
