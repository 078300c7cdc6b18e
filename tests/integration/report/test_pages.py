"""The pages, as a browser shows them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyproj
import pytest

import scenescore
from scenescore.report.html import write_report
from scenescore.results.scene_rows import SceneRows
from scenescore.scenes.scene import Plan
from support.browsers import in_both_browsers
from support.factories import NORTH, UTM, WEST, pixel_box, write_raster, write_vector

HOSTILE = ["</script><b>", "$x^$", "\"'><img src=x onerror=alert(1)>", "<!--<script>{{ 7*7 }}"]
BOTH = ["pixel", "object"]
RANDOM = np.random.default_rng(1)
TRUTH = np.kron(RANDOM.random((8, 8)) < 0.3, np.pad(np.ones((8, 8), np.uint8), 2))
SCORES = [
    (TRUTH * lift + np.kron(RANDOM.integers(0, 150, (24, 24)), np.ones((4, 4)))).astype(np.uint8)
    for lift in (100, 40, 80, 60)
]


def run_town(folder, scores=SCORES, **config):
    truth = write_raster(folder / "truth.tif", TRUTH)
    scenes = [
        {
            "id": name,
            "prediction": write_raster(folder / f"{i}.tif", own),
            "truth": truth,
            "tags": {"<b>": name},
        }
        for i, (name, own) in enumerate(zip(HOSTILE, scores, strict=True))
    ]
    return scenescore.run({"scenes": scenes, "views": BOTH, **config}, output=folder / "<b>run")


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    require = ["overall.pixel.roc_auc >= 0.5", "overall.object.at[0].f1 > 0.99"]
    return run_town(tmp_path_factory.mktemp("town"), targets={"precision": [0.9]}, require=require)


def matrix(page, view):
    cells = page.locator(f"#{view} [data-count]").all()
    return {cell.get_attribute("data-count"): int(cell.inner_text().replace(",", "")) for cell in cells}


def column(page, view, position):
    return page.locator(f"#{view} .sets tbody tr + tr td:nth-child({position})").all_inner_texts()


def test_the_slider_shows_the_exact_counts_of_its_threshold(town, visit):
    page = visit(town.folder / "report.html")
    slider, output = page.locator("#pixel-slider"), page.locator("#pixel output")
    assert output.inner_text() == "0.5"
    for name, scores in (("overall", np.stack(SCORES)), (HOSTILE[1], SCORES[1])):
        page.select_option("#pixel select", label=name)
        true, thresholds = np.broadcast_to(TRUTH == 1, scores.shape), []
        for position in np.linspace(0, int(slider.get_attribute("max")), 5).astype(int):
            slider.fill(str(position))
            thresholds.append(float(output.inner_text()))
            found = scores / 255 >= thresholds[-1]
            masks = {"tp": found & true, "fn": ~found & true, "fp": found & ~true, "tn": ~found & ~true}
            assert matrix(page, "pixel") == {key: mask.sum() for key, mask in masks.items()}
        assert thresholds == sorted(set(thresholds))


def test_marks_lead_to_the_summarys_points_and_tuned_ones_say_so(town, visit):
    page = visit(town.folder / "report.html")
    for view in BOTH:
        overall = town.summary["overall"][view]
        points = {"as counted": overall["at"][0], "best F1": overall["best_f1"]}
        points["precision ≥ 0.9"] = overall["targets"][0]["point"]
        for label, point in points.items():
            page.click(f"#{view} .jumps button:text-is('{label}')")
            shown = matrix(page, view)
            assert shown == {key: point[key] for key in shown}
            assert ("tuned" in page.inner_text(f"#{view} .state")) == (label != "as counted")
        assert "tuned on this data" in page.inner_text(f"#{view} .targets")


def test_the_charts_answer_to_the_pointer_the_log_axis_and_the_hull(town, visit):
    page = visit(town.folder / "report.html")
    before = matrix(page, "pixel")
    page.click("#pixel [data-space=roc]", position={"x": 300, "y": 20})
    assert matrix(page, "pixel")["fp"] > before["fp"]
    page.check("#pixel .log")
    assert "10⁻²" in page.text_content("#pixel [data-space=roc]")
    page.check("#pixel input.hull")
    assert page.locator("#pixel .chart .line.hull").count() == 2


def test_the_verdict_comes_first_and_objects_have_no_roc(town, visit):
    page = visit(town.folder / "report.html", width=360)
    assert "Failed: 1 of 2" in page.inner_text("#require h2")
    assert "overall.object.at[0].f1 > 0.99" in page.locator("#require li").first.inner_text()
    overall, objects = (town.summary["overall"][view] for view in BOTH)
    assert page.inner_text("[data-metric=roc_auc]").split()[2:] == [f"{overall['roc_auc']:.3f}"]
    assert f"No intervals: {overall['interval_basis']['reason']}" in page.inner_text(".verdict")
    low, high = objects["interval"]["recall"]
    shown = page.locator("[data-metric=recall]").last.inner_text().split()
    assert shown[1:] == [f"{objects['at'][0]['recall']:.3f}", f"{low:.3f}–{high:.3f}"]
    assert page.locator("#object [data-space=roc], #object [data-count=tn]").count() == 0
    assert "connected pixels that score at least 0.5" in page.locator(".verdict").last.inner_text()
    assert "no ROC curve" in page.inner_text("#object")
    filled = [one for one in overall["calibration"]["bins"] if one["count"]]
    assert page.locator("#pixel .calibration circle").count() == len(filled)


def test_the_table_sorts_and_its_names_open_their_curves(town, visit):
    page = visit(town.folder / "report.html")
    scenes = {name: scene["pixel"] for name, scene in town.summary["scenes"].items()}
    rising = sorted(scenes, key=lambda name: scenes[name]["roc_auc"])
    for expected in (rising[::-1], rising):
        page.click("#pixel .sets th button:text-is('ROC AUC')")
        assert column(page, "pixel", 1) == expected
    page.locator("#pixel .sets button.link").nth(1).click()
    assert matrix(page, "pixel")["fp"] == scenes[rising[0]]["at"][0]["fp"]


@in_both_browsers
def test_a_chosen_scene_shows_its_errors_and_survives_back(town, visit, browser):
    page = visit(town.folder / "report.html")
    assert town.summary["run"]["date"] in page.inner_text("header") and "truth.tif" in page.inner_text(
        "header"
    )
    worst = max(
        HOSTILE, key=lambda name: sum(map(town.summary["scenes"][name]["pixel"]["at"][0].get, ("fp", "fn")))
    )
    point = town.summary["scenes"][worst]["pixel"]["at"][0]
    page.locator(".worst button").first.press("Enter")
    card = page.locator("#pixel .chosen-scene:focus")
    assert f"{point['fp']:,} false, {point['fn']:,} missed" in card.inner_text()
    assert "scenescore browse '<b>run'" in card.inner_text()
    assert set(card.locator(".chip .scene").all_inner_texts()) == {worst}
    # Playwright loses track of a page that Firefox goes back to, but a reload also restores the menus.
    if browser.browser_type.name == "firefox":
        page.reload()
    else:
        page.goto("about:blank")
        page.go_back()
    assert page.inner_text("#pixel option:checked") == worst
    assert matrix(page, "pixel")["fp"] == point["fp"]


@in_both_browsers
def test_maps_and_chips_answer_the_keyboard(town, visit):
    page = visit(town.folder / "report.html", width=360)
    panel = page.locator("#pixel .map .panel").first
    wrong = (SCORES[HOSTILE.index(panel.locator(".scene").inner_text())] >= 128) != TRUTH
    panel.locator("canvas").click(position={"x": 3, "y": 3}, force=True)
    page.keyboard.press("ArrowRight")
    assert sum(map(int, re.findall(r"\d+", panel.locator(".counts").inner_text()))) == wrong[:32, 32:64].sum()
    degrees = pyproj.Transformer.from_crs(UTM, "EPSG:4326").transform(WEST + 48, NORTH - 16)
    assert panel.locator(".place").inner_text() == "{:.5f}, {:.5f}".format(*degrees)

    tag = page.locator("#pixel .map button.tag:text-is('2')")
    tag.press("Enter")
    page.keyboard.press("ArrowLeft")
    first = page.locator("#pixel .worst-errors .chip").first
    assert page.locator("dialog .place").all_inner_texts() == first.locator(".place").all_inner_texts()
    assert page.locator("dialog .chip").bounding_box()["width"] > 1.5 * first.bounding_box()["width"]
    page.keyboard.press("Escape")
    assert tag.evaluate("node => node === document.activeElement")
    assert "goes on to the right" in page.inner_text("#pixel .sets")
    assert page.evaluate("[0.8997, 0.9, 0.9004, 0.99996].map((x) => rate(x))") == [
        "0.8997",
        "0.900",
        "0.900",
        "0.99996",
    ]


def test_names_stay_text(town, visit):
    page = visit(town.folder / "report.html")
    assert page.inner_text("h1") == "<b>run"
    assert sorted(column(page, "object", 1)) == sorted(HOSTILE)
    assert sorted(page.locator("#pixel .panels .scene").all_inner_texts()) == sorted(HOSTILE)
    assert set(HOSTILE) <= set(page.locator("#pixel .explorer .legend span").all_inner_texts())
    assert set(page.locator(".chips .scene").all_inner_texts()) <= set(HOSTILE)
    page.click("#object .sets .tabs button:text-is('group')")
    assert sorted(column(page, "object", 1)) == sorted(f"<b>: {name}" for name in HOSTILE)
    assert (page.locator("script").count(), page.locator("img, .scene *, h1 *").count()) == (2, 0)


def test_ten_thousand_scenes_make_a_small_page(town, visit, tmp_path):
    names = [*town.scenes.ids, *(f"{'a long name ' * 20}{i}" for i in range(10_000))]
    rows = town.tables["scenes"].take(
        [*range(len(town.scenes)), *[town.scenes.ids.index(HOSTILE[0])] * 10_000]
    )
    rows = SceneRows(rows.set_column(0, "scene", pa.array(names)))
    larger = replace(
        town, summary=town.summary | {"scenes": rows.results()}, tables=town.tables | {"scenes": rows.table}
    )
    write_report(larger, tmp_path, Plan((), tuple(BOTH), None, ()))
    assert (tmp_path / "report.html").stat().st_size < 10e6
    page = visit(tmp_path / "report.html")
    assert page.locator("*").count() < 4000
    page.click("#pixel .next")
    assert page.inner_text("#pixel .pager span") == "16–30 of 10,004"
    page.fill("#pixel [type=search]", "NAME 9999")
    assert [name[-9:] for name in column(page, "pixel", 1)] == ["name 9999"]
    page.locator("#pixel .sets button.link").last.click()
    assert "doesn't hold its curves" in page.inner_text("#pixel .chosen-scene")
    assert "scenescore browse" in page.inner_text("#pixel .chosen-scene")


def shapes(folder, name, count, **columns):
    boxes = [pixel_box(12 * i, 0, 12 * i + 8, 8) for i in range(count)]
    return write_vector(folder / f"{name}.gpkg", boxes, **columns)


def raster(folder, values):
    return write_raster(folder / "scores.tif", values)


ODD_RUNS = {
    "No threshold is set": lambda f: {
        "prediction": raster(f, SCORES[0] / 10 - 9),
        "truth": shapes(f, "t", 2),
    },
    "no building to find": lambda f: {"prediction": raster(f, SCORES[0]), "background": True},
    "1 of 1 clean": lambda f: {"prediction": raster(f, 0 * TRUTH), "background": True},
    "no false alarm and no miss": lambda f: {"prediction": raster(f, TRUTH), "truth": str(f / "scores.tif")},
    "No pixel was scored": lambda f: {"prediction": raster(f, TRUTH * np.nan), "background": True},
    "there is no background": lambda f: {
        "prediction": raster(f, SCORES[0][:8, :8] / 255),
        "truth": shapes(f, "t", 1),
    },
    "finds 2 of 3 buildings": lambda f: {"prediction": shapes(f, "p", 2), "truth": shapes(f, "t", 3)},
    "detections have no scores": lambda f: {"prediction": shapes(f, "p", 1), "truth": shapes(f, "t", 1)},
    "A mask has one threshold": lambda f: {"prediction": raster(f, TRUTH), "truth": shapes(f, "t", 2)},
    "nothing was detected": lambda f: {"prediction": shapes(f, "p", 0), "truth": shapes(f, "t", 3)},
    "raises 0 false alarms": lambda f: {"prediction": shapes(f, "p", 0), "background": True},
}


@pytest.mark.parametrize("words", ODD_RUNS)
def test_an_odd_run_is_told_in_words(words, visit, tmp_path):
    result = scenescore.run({"scenes": [ODD_RUNS[words](tmp_path)]}, output=tmp_path / "run")
    text = visit(result.folder / "report.html").inner_text("main")
    assert words in " ".join(text.split())
    assert not {"NaN", "nan", "None", "null", "undefined"} & set(text.split())


def test_classes_and_shifted_labels_are_shown(visit, tmp_path):
    places = [(20 * (i % 8), 20 * (i // 8)) for i in range(64)]
    labels = {"class": [HOSTILE[i % 2] for i in range(64)]}
    truth, prediction = (
        write_vector(
            tmp_path / f"{x}.gpkg", [pixel_box(a + x, b, a + x + 12, b + 12) for a, b in places], **labels
        )
        for x in (0, 2)
    )
    config = {"scenes": [{"prediction": prediction, "truth": truth}], "classes": HOSTILE[:2]}
    page = visit(scenescore.run(config, output=tmp_path / "run").folder / "report.html")
    assert page.locator(".confusion tbody tr").first.inner_text().split() == [HOSTILE[0], "32", "0", "0"]
    assert "No gates" in page.inner_text(".ungated")
    assert page.inner_text(".offsets tbody").split()[1:7] == [
        "systematic",
        "2.00",
        "m",
        "+2.00",
        "m",
        "+0.00",
    ]


@pytest.fixture(scope="module")
def compared(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("better")
    other = run_town(folder, [np.maximum(scores, TRUTH * 200) for scores in SCORES], report=False)
    return scenescore.compare([town.folder, other.folder], folder / "compared"), folder / "compared"


@in_both_browsers
def test_a_comparison_overlays_the_runs_and_pictures_what_was_gained(compared, visit):
    comparison, folder = compared
    page = visit(folder / "comparison.html", width=360)
    before, after = (run["name"] for run in comparison["runs"])
    assert page.locator(".lead").last.inner_text().startswith(f"{after} leads {before}")
    chips = page.locator("[data-side=gained] .chip")
    assert chips.count() == min(comparison["pairs"][0]["object"]["buildings"]["gained"], 6) > 0
    for outcome, picture in zip(("fn", "tp"), chips.first.locator(".pictures > span").all(), strict=True):
        assert picture.locator(f".backdrop, .subject.truth.{outcome}").count() == 2
    for view in BOTH:
        assert page.locator(f"#{view} [data-space=pr] .line.run").count() == 2
        gap = comparison["pairs"][0][view]["differences"]["recall"]
        row = page.inner_text(f"#{view} .difference tr:has(td:text-is('recall'))")
        assert f"{gap['difference']:+.4f}" in row
        assert (gap["verdict"] or "–") in row
    assert "<b>run" in page.inner_text("h1")
    assert (folder / "comparison.png").read_bytes().startswith(b"\x89PNG")
