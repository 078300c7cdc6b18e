"""Flat metrics, and tables of runs in each format."""

import csv
import html
import re
from pathlib import Path

import numpy as np
import pytest

import scenescore
from support import ROOT

OLD = ROOT / "tests/support/stored_runs/format-1"
NAMES = ["=1+1", "007", "a|b <i>*c*</i>\\", "[x] 5% $&#_{}~^--\nz"]
TRUTH = np.array([[1, 1, 2, 3], [4, 0, 0, 0]], np.uint8)
FOUND = np.array([[1, 0, 2, 3], [4, 1, 0, 0]], np.uint8)


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def with_classes():
    values = {name: label for label, name in enumerate(NAMES, start=1)}
    found, truth = ({"data": data, "values": values} for data in (FOUND, TRUTH))
    return scenescore.evaluate(found, truth, classes=NAMES)


def test_flat_names_lead_to_the_summarys_numbers():
    result = scenescore.load(OLD)
    metrics, (pixel, objects) = result.metrics(), result.summary["overall"].values()
    assert {type(value) for value in metrics.values()} == {int, float}
    assert all(re.fullmatch(r"[\w./-]+", name) for name in metrics), "MLflow takes no other character"
    assert metrics["pixel/iou"] == metrics["pixel/at_0.5/iou"] == pixel["at"][0]["iou"]
    assert metrics["pixel/at_0.8/relaxed/f1"] == pixel["at"][1]["relaxed"]["f1"]
    assert metrics["object/at_0.75/tp"] == objects["at"][1]["tp"]
    assert metrics["pixel/interval/f1/high"] == pixel["interval"]["f1"][1]
    assert metrics["pixel/targets/precision_0.9/point/tp"] == pixel["targets"][0]["point"]["tp"]
    country = result.summary["groups"]["setting"]["country"]["pixel"]["at"][0]
    assert metrics["groups/setting/country/pixel/fp"] == country["fp"]
    assert "groups/setting/country/pixel/recall" not in metrics


def test_a_csv_has_every_row_at_full_precision(cli):
    assert cli("export", OLD, "--output", "all.csv")[0] == 0
    result, rows = scenescore.load(OLD), rows_of("all.csv")
    assert [row["scope"] for row in rows] == ["overall", "group", "group", "scene", "scene"]
    overall = {name: value for name, value in result.metrics().items() if not name.startswith("groups/")}
    assert {name: float(rows[0][name]) for name in overall} == overall
    for row in rows[3:]:
        point = result.summary["scenes"][row["name"]]["object"]["at"][1]
        assert int(row["object/at_0.75/fp"]) == point["fp"]
        assert (float(row["object/at_0.75/recall"]) if row["object/at_0.75/recall"] else None) == point[
            "recall"
        ]


def test_rows_and_columns_can_be_chosen(cli):
    choice = "--rows", "overall", "--rows", "setting=town", "--columns", "object/f1,pixel/at_*/iou"
    cli("export", OLD, "--output", "some.csv", *choice)
    rows = rows_of("some.csv")
    assert [row["name"] for row in rows] == ["", "town"]
    ends = ["object/interval/f1/low", "object/interval/f1/high"]
    assert list(rows[0])[4:] == ["object/f1", *ends, "pixel/at_0.5/iou", "pixel/at_0.8/iou"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "t.xlsx"], ".csv, .gpkg, .md, .tex"),
        (["--output", "t.md", "--columns", "iou"], "did you mean pixel/iou?"),
        (["--output", "t.md", "--rows", "scene=nowhere"], "no run has rows for `scene=nowhere`"),
        (["--output", "t.md", "--rows", "class"], "no run has rows for `class`"),
        (["--output", "mine.csv"], "--overwrite"),
    ],
)
def test_a_refused_export_writes_nothing(cli, arguments, message):
    Path("mine.csv").write_text("mine")
    status, _, errors = cli("export", OLD, *arguments)
    assert status == 2
    assert message in errors
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"mine.csv": "mine"}


def test_names_stay_text(with_classes, tmp_path):
    for ending in ("csv", "md", "tex"):
        scenescore.export_runs(with_classes, tmp_path / f"t.{ending}", rows="class", columns="pixel/iou")
    assert [row["name"] for row in rows_of(tmp_path / "t.csv")] == ["'=1+1", *NAMES[1:]]

    lines = (tmp_path / "t.md").read_text().splitlines()[2:6]
    cells = [re.fullmatch(r"\| ((?:\\.|[^\\|<>*_\[$~])*?) +\| +[\d.]+ \|", line)[1] for line in lines]
    shown = [html.unescape(re.sub(r"\\(.)", r"\1", cell)) for cell in cells]
    assert shown == ["class: " + name.replace("\n", "\\n") for name in NAMES]

    latex = (tmp_path / "t.tex").read_text()
    assert (
        r"{[}x{]} 5\% \$\&\#\_\{\}\textasciitilde{}\textasciicircum{}-{}-\textbackslash{}nz & 1.000" in latex
    )
    assert r"a\textbar{}b \textless{}i\textgreater{}{*}c{*}" in latex


def test_pooled_rates_and_class_means_are_labelled(with_classes, tmp_path):
    scenescore.export_runs(with_classes, tmp_path / "t.md", columns=["pixel/iou", "pixel/average_precision"])
    heading, _, overall, *_ = (tmp_path / "t.md").read_text().splitlines()
    assert "IoU (pooled)" in heading
    assert "AP (class mean)" in heading
    assert f"{4 / 6:.3f}" in overall


def test_headings_and_captions_say_what_was_measured(tmp_path):
    scores, shape = np.array([[[0.9, 0, 0]], [[0, 0, 0.8]]]), {"views": "object", "classes": ["1", "2"]}
    runs = [
        scenescore.evaluate(scores, np.array([[1, 0, 2]]), object={"iou_thresholds": ious}, **shape)
        for ious in (0.50000001, [0.50000001, 0.75])
    ]
    with pytest.warns(UserWarning, match="same basis|differs"):
        scenescore.export_runs(
            runs, tmp_path / "t.md", columns="object/panoptic_quality,object/mean_average_precision"
        )
    text = (tmp_path / "t.md").read_text()
    assert "panoptic quality (class mean)" in text
    assert "AP@0.5 or AP@0.5,0.75" in text
    assert "from an IoU of 0.50000001." in text
    assert "compared as boxes under the default protocol" in text


def test_a_papers_table_has_no_row_for_an_only_class(tmp_path):
    scenescore.export_runs(scenescore.evaluate(FOUND > 0, TRUTH > 0, classes=["roof"]), tmp_path / "t.md")
    assert "roof" not in (tmp_path / "t.md").read_text()


def test_unlike_runs_are_marked(tmp_path):
    scores, truth = np.array([[0.9, 0.6], [0.7, 0.1]]), np.array([[1, 1], [0, 0]])
    first, moved = scenescore.evaluate(scores, truth), scenescore.evaluate(scores, truth[::-1])
    strict = scenescore.evaluate(scores, truth, pixel={"thresholds": 0.8125})
    for ending in ("csv", "md"):
        with pytest.warns(UserWarning, match="run 1 and run 2: .* their truth differs"):
            scenescore.export_runs([first, moved, strict, moved], tmp_path / f"t.{ending}")
    assert [row["basis"] for row in rows_of(tmp_path / "t.csv")] == ["1", "2", "1", "2"]
    assert all(part in (tmp_path / "t.md").read_text() for part in ("Basis", "truth differs", "0.8125"))
    scenescore.export_runs([first, strict], tmp_path / "alike.csv")
    assert "basis" not in rows_of(tmp_path / "alike.csv")[0]


def test_the_caption_gives_only_the_thresholds_that_apply(cli):
    cli("export", OLD, "--output", "t.md", "--columns", "pixel/iou,object/at_0.75/f1")
    assert "from a score of 0.5" in Path("t.md").read_text()
    assert "IoU of 0.5" not in Path("t.md").read_text()


@pytest.mark.parametrize(("view", "key"), [("object", "iou_thresholds"), ("pixel", "boundary_width")])
def test_rules_that_compare_works_around_are_named(view, key, tmp_path):
    values = {"iou_thresholds": ([0.5], [0.5, 0.75]), "boundary_width": (1, 2)}[key]
    runs = [scenescore.evaluate(FOUND > 0, TRUTH > 0, **{view: {key: value}}) for value in values]
    with pytest.warns(UserWarning, match=f"`{view}.{key}` differs"):
        scenescore.export_runs(runs, tmp_path / "t.csv")
