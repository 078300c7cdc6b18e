from urllib.error import HTTPError

import geopandas
import pytest
import shapely

from support.factories import UTM, pixel_box, write_vector
from support.object_runs import boxes, shape_scene

ROW = boxes(*((20 * i, 0, 20 * i + 10, 10 + i) for i in range(12)))


def verdicts(client):
    return {round(card["area"]): card["verdict"] for card in client.cards(show="marked")}


def test_marks_follow_their_objects_through_a_rerun_and_no_others(score, browse, tmp_path):
    whole = pixel_box(0, 50, 20, 70)
    corner, mirrored = (whole.difference(pixel_box(x, 50, x + 10, 60)) for x in (0, 10))
    client = browse(score(shape_scene(tmp_path, ROW[:2], [ROW[2], ROW[3], corner], [0.5] * 3)))
    cards = {round(card["area"]): card for card in client.cards()}
    given = {100: "label", 110: "model", 120: "unsure", 130: "label", 300: "label"}
    for area, verdict in given.items():
        client.mark(cards[area], verdict)
    assert verdicts(client) == given

    # The rows move, a ring turns round, a miss is found, and a new outline has an old one's bounds and area.
    found = [mirrored, shapely.reverse(ROW[3]), ROW[1], ROW[4], ROW[2]]
    client = browse(score(shape_scene(tmp_path, ROW[1::-1], found, [0.5] * 5)))
    assert verdicts(client) == {100: "label", 120: "unsure", 130: "label"}
    assert client.ask("item", item=cards[120]["item"])["verdict"] == "unsure"

    (tmp_path / "marks.geojson").write_bytes(client.raw("marks.geojson"))
    exported = geopandas.read_file(tmp_path / "marks.geojson").to_crs(UTM)
    assert exported["verdict"].tolist() == list(given.values())
    assert exported["current"].tolist() == [True, False, True, True, False]
    assert shapely.hausdorff_distance(exported.geometry.to_numpy(), [*ROW[:4], corner]).max() < 1e-6


def test_a_mark_keeps_to_its_scene_unless_the_only_one_was_renamed(score, browse, tmp_path):
    def rerun(*names):
        client = browse(
            score(
                [shape_scene(tmp_path, ROW[:1], ROW[1:2], name=name, tags={"date": name}) for name in names]
            )
        )
        return client, [card["scene"] for card in client.cards(show="marked")]

    client, _ = rerun("old")
    client.mark(client.cards(show="fn")[0], "label")
    assert rerun("new")[1] == ["new"]
    assert rerun("new", "old")[1] == ["old"]


def test_marks_outlive_a_change_of_crs_but_not_of_their_outline(score, browse, tmp_path):
    def rerun(crs, truths):
        truth = write_vector(tmp_path / "truth.parquet", truths, to_crs=crs)
        found = write_vector(tmp_path / "found.parquet", ROW[3:5], to_crs=crs, score=[0.5, 0.7])
        return browse(score({"truth": truth, "prediction": found}))

    client = rerun(UTM, ROW[:3])
    for card in client.cards():
        client.mark(card, "label")
    client = rerun("EPSG:4326", [ROW[0], ROW[1], shapely.affinity.translate(ROW[2], 0.1)])
    assert verdicts(client) == dict.fromkeys((100, 110, 130, 140), "label")
    cards = client.cards(show="marked", sort="smallest")
    client.mark(cards[0], "model")
    client.mark(cards[1], None)
    client = rerun(UTM, ROW[:3])
    assert verdicts(client) == {100: "model", 120: "label", 130: "label", 140: "label"}
    assert len(client.ask("marks.geojson")["features"]) == 4


def test_a_server_reads_the_marks_that_others_add_or_put_in_place(score, browse, tmp_path):
    run = score(shape_scene(tmp_path, ROW[:3], ROW[3:4]))
    client, log = browse(run), run.folder / "marks.jsonl"
    for card in client.cards(sort="smallest"):
        client.mark(card, "model")
    lines = log.read_bytes().splitlines(keepends=True)
    assert len(verdicts(client)) == 4
    log.write_bytes(lines[2])
    assert verdicts(client) == {120: "model"}
    with log.open("ab") as other_server:
        other_server.write(lines[0])
    assert verdicts(client) == {100: "model", 120: "model"}


def test_a_line_that_a_crash_cut_short_loses_no_other_mark(score, browse, tmp_path):
    run = score(shape_scene(tmp_path, ROW[:3], ROW[3:4]))
    client = browse(run)
    cards = client.cards(sort="smallest")
    client.mark(cards[0], "model")
    client.mark(cards[1], "model")
    client.mark(cards[1], None)
    with (run.folder / "marks.jsonl").open("ab") as log:
        log.write(b'{"key":"00')
    browse(run).mark(cards[2], "label")
    client = browse(run)
    assert verdicts(client) == {100: "model", 120: "label"}
    assert "1 of its lines" in client.ask("drawing")["remarks"][0]


def test_only_an_unbroken_run_of_marks_from_the_random_order_corrects_the_rates(score, browse, tmp_path):
    client = browse(score(shape_scene(tmp_path, ROW[:2], ROW)))
    cards = client.cards(sort="random")

    def review():
        found = client.ask("listing", sort="random")["review"]
        return found["samples"]["fp"]["label"], found["next"], found["precision"]

    for card in cards:
        client.mark(card, "label")
    assert review() == (0, 0, None)
    for card in cards[:2] + cards[3:]:
        client.mark(card, "label", sort="random")
    assert review()[:2] == (2, 2)
    client.mark(cards[2], "label", sort="random")
    client.mark(cards[0], "model")
    assert review() == (9, 10, [11 / 12] * 3)

    with pytest.raises(HTTPError) as refusal:
        client.mark(client.cards(show="tp")[0], "label")
    assert b"is no error" in refusal.value.read()
