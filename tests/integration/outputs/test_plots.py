import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import scenescore
from scenescore.errors import InputError
from scenescore.report.plots import plot_pr, plot_roc, save_curves
from support.factories import write_raster

IDS = ["$x^$", "_first", "</script><b>", r"50%\$ 東京"]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("plots"), np.random.default_rng(0)
    truth = np.kron(random.random((6, 6)) < 0.3, np.ones((6, 6), np.uint8))
    scenes = [
        {
            "id": name,
            "prediction": write_raster(folder / f"{i}.tif", truth * 0.3 + random.random(truth.shape) * 0.6),
            "truth": write_raster(folder / "truth.tif", truth),
            "tags": {"half": str(i // 2)},
        }
        for i, name in enumerate(IDS)
    ]
    return scenescore.run(
        {"scenes": scenes, "views": ["pixel", "object"], "report": False}, output=folder / "run"
    )


def names(ax):
    return [text.get_text().split(" (")[0] for text in ax.get_legend().get_texts()]


def test_the_line_and_the_operating_point_are_the_summarys(result):
    overall, ax = result.summary["overall"]["pixel"], plot_roc(result, Figure().subplots())
    drawn = {line.get_label().split(" (")[0]: line.get_data() for line in ax.lines}
    assert np.trapezoid(*drawn["overall"][::-1]) == pytest.approx(overall["roc_auc"], abs=1e-3)
    assert np.ravel(drawn["threshold 0.5"]).tolist() == [
        overall["at"][0][rate] for rate in ("false_positive_rate", "recall")
    ]
    assert {"chance", "best F1, tuned on this data"} <= drawn.keys()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_ids_stay_text(result):
    ax = plot_pr(result, Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [name.strip().replace(r"\$", "$") for name in names(ax)[1:5]] == IDS


def test_runs_can_be_laid_over_each_other_or_split_by_a_tag(result):
    ax = Figure().subplots()
    for label in ("old", "new"):
        plot_roc(result, ax, label=label, log=True)
    assert sorted(names(ax)) == ["chance", "new", "old"]
    assert ax.get_xscale() == "log"
    assert names(plot_pr(result, Figure().subplots(), view="object", by="half"))[1:3] == [
        "half: 0",
        "half: 1",
    ]


def test_an_object_roc_and_an_unknown_grouping_are_explained(result):
    with pytest.raises(InputError, match="true negatives"):
        plot_roc(result, view="object")
    with pytest.raises(InputError, match="scene, class, half"):
        plot_pr(result, by="city")


def test_the_picture_ignores_the_users_style_and_leaves_it_alone(result, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}), warnings.catch_warnings():
        warnings.simplefilter("error")
        save_curves(result, tmp_path / "curves.png")
        assert matplotlib.rcParams["text.usetex"]
    assert Image.open(tmp_path / "curves.png").getpixel((0, 0))[:3] == (255, 255, 255)


def test_a_pooled_curve_says_that_its_ap_is_a_mean_over_classes():
    truth = np.eye(2, dtype=bool)[:, None].repeat(2, axis=1)
    scores = np.array([[[0.9, 0.1]], [[0.8, 0.2]]]).repeat(2, axis=1)
    result = scenescore.evaluate(scores, truth, classes=["house", "shed"])
    legend = result.plot_pr(Figure().subplots(), by="class").get_legend()
    labels = [text.get_text() for text in legend.get_texts()]
    assert labels[:3] == [
        "overall (class-mean pixel AP 0.750)",
        "house (pixel AP 1.000)",
        "shed (pixel AP 0.500)",
    ]
